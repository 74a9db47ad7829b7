use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cameleer_control_proto::reply::Status;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::Redaction;
use super::tree::Redactor;
use crate::call::ToolResult;
use crate::limits::JsonLimits;
use crate::options::Setting;
use proptest::prelude::*;

const LIMITS: JsonLimits = JsonLimits { depth: 64, values: 1000 };
const KEY: &str = "sk-ant-a1a1a1a1a1a1a1a1a1a1";

fn redacted(kinds: &str, text: &str) -> String {
    let redaction = Redaction::parse(&Setting::new("redact", kinds)).unwrap();
    let has_secret = Redaction::default().with_secrets(&mut text.into(), LIMITS) > 0;
    assert!(
        !has_secret || Redaction::default().may_find_in(text),
        "the quick look misses a secret in {text}"
    );
    let mut text = text.to_owned();
    Redactor::new(&redaction.0, LIMITS).string(&mut text);
    text
}

fn redact_result(result: &mut ToolResult) -> usize {
    let redaction = Redaction::parse(&Setting::new("redact", "all")).unwrap();
    let mut redactor = Redactor::new(&redaction.0, LIMITS);
    redactor.result(result);
    redactor.count
}
#[test]
fn each_kind_is_replaced_under_its_name() {
    let key = format!("sk-ant-{}", "a1".repeat(10));
    for (text, expected) in [
        (key.as_str(), "[REDACTED:secret]"),
        ("a -----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY----- b", "a [REDACTED:secret] b"),
        ("to zoë@example.co.uk.", "to [REDACTED:email]."),
        ("4111 1111 1111 1111 123", "[REDACTED:creditCard] 123"),
        ("DE89370400440532013000, DE89 3704 0044 0532 0130 00", "[REDACTED:iban], [REDACTED:iban]"),
        ("123-45-6789 at 192.0.2.17", "[REDACTED:ssn] at [REDACTED:ipv4]"),
        ("+1 (555) 010-0199 or 06.12.34.56.78", "[REDACTED:phone] or [REDACTED:phone]"),
        ("2030-01-31 555-010-0199 12:30", "2030-01-31 [REDACTED:phone] 12:30"),
        (r#"{"mobile":491511234567}"#, r#"{"mobile":"[REDACTED:phone]"}"#),
        ("see TCK-4111111111111111", "see [REDACTED:ticket]"),
    ] {
        assert_eq!(redacted("all,regex:ticket=TCK-[0-9]+", text), expected);
    }
}

#[test]
fn dates_times_and_amounts_are_not_phone_numbers() {
    for text in [
        "2030-01-31",
        "2030-01-31 12:30:45.123456789",
        "2030-01-31T12:30:45-05:00",
        "31.01.2030 09:15 - 10:45",
        "1234567.89",
        "89014103211118510720",
        "1.000000000000000001",
        "550e8400-e29b-41d4-a716-446655440000",
        r#"{"created":1735689600,"size":104857600}"#,
    ] {
        assert_eq!(redacted("all", text), text);
    }
}

#[test]
fn json_stays_valid_and_hides_nothing_in_escapes() {
    let text = r#"{"card": 4111111111111111, "to": "a\u0040b.example", "x@b.example": 1, "y@b.example": 2}"#;
    let mut result = ToolResult::new(Status::Completed, text);
    result.structured = serde_json::from_str(text).ok();
    result.content =
        vec![json!({"type": "text", "text": "a@b.example"}), json!({"type": "image", "data": "0123456789"})];
    assert_eq!(redact_result(&mut result), 5);
    let expected = json!({"card": "[REDACTED:creditCard]", "to": "[REDACTED:email]", "[REDACTED:email]": 1, "[REDACTED:email]#4": 2});
    assert_eq!(
        (serde_json::from_str(&result.text).ok(), result.structured),
        (Some(expected.clone()), Some(expected))
    );
    assert_eq!(
        (&result.content[0]["text"], &result.content[1]["data"]),
        (&json!("[REDACTED:email]"), &json!("0123456789"))
    );
}

#[test]
fn what_is_escaped_is_found_as_it_reads() {
    for (text, expected) in [
        (r#"got {"a": "key:\nKEY"}"#, r#"got {"a": "key:\n[REDACTED:secret]"}"#),
        (r#"got "\t123-45-6789""#, r#"got "\t[REDACTED:ssn]""#),
        (r#"got "\\nzo\\u00eb@example.com""#, r#"got "\\n[REDACTED:email]""#),
        ("\x1b[31mKEY", "\x1b[31m[REDACTED:secret]"),
        ("?next=k%3DKEY", "?next=k%3D[REDACTED:secret]"),
        ("to bob%40example.com, bob&#64;example.com", "to [REDACTED:email], [REDACTED:email]"),
        ("4111\u{a0}1111\u{202f}1111\u{a0}1111", "[REDACTED:creditCard]"),
        ("123\u{2011}45\u{2011}6789", "[REDACTED:ssn]"),
        (
            "{\"n\": 4111111111111111}\r\nplain KEY\n[ 1 ]\n",
            "{\"n\":\"[REDACTED:creditCard]\"}\r\nplain [REDACTED:secret]\n[ 1 ]\n",
        ),
        (r#"{"a": "KEY", "a": 1}"#, r#"{"a":1}"#),
    ] {
        assert_eq!(redacted("all", &text.replace("KEY", KEY)), expected);
    }
}

#[test]
fn a_secret_is_found_by_its_name() {
    for (text, expected) in [
        (r#"{"password": "x", "user": "ann"}"#, r#"{"password":"HIDDEN","user":"ann"}"#),
        (r#"[{"name": "DB_PASS", "value": 1234}]"#, r#"[{"name":"DB_PASS","value":"HIDDEN"}]"#),
        (r#"got {"clientSecret": "a \"b\" c"}"#, r#"got {"clientSecret": "HIDDEN"}"#),
        ("postgres://app:p@w@db/orders", "postgres://app:HIDDEN@db/orders"),
        ("Authorization: Basic dXNlcjpw\nAccept: */*", "Authorization: HIDDEN\nAccept: */*"),
        ("?access_token=abc&page_token=def", "?access_token=HIDDEN&page_token=def"),
        ("db.password = hunter2\nport = 1", "db.password = HIDDEN\nport = 1"),
        ("<password>x</password>", "<password>HIDDEN</password>"),
        (r#"{"max_tokens": 5, "nextPageToken": "n", "key": "K-1", "password": null}"#, ""),
        ("http://example.com:8080/a?to=b", ""),
        (
            r#"{"password":{"value":"x"},"secrets":{"db":"y"}}"#,
            r#"{"password":{"value":"HIDDEN"},"secrets":{"db":"HIDDEN"}}"#,
        ),
        (r#"[{"Name":"DB_PASSWORD","Value":"x"}]"#, r#"[{"Name":"DB_PASSWORD","Value":"HIDDEN"}]"#),
        (r#"[["Authorization","Basic dXNl"]]"#, r#"[["Authorization","HIDDEN"]]"#),
        (r#"result: {"api_keys": ["x"]}"#, r#"result: {"api_keys": [HIDDEN]}"#),
        ("Uid=a;Pwd={x;y};Port=1", "Uid=a;Pwd={HIDDEN};Port=1"),
        ("<password><![CDATA[x]]></password>", "<password><![CDATA[HIDDEN]]></password>"),
        (r#"<add key="DbPassword" value="x"/>"#, r#"<add key="DbPassword" value="HIDDEN"/>"#),
        ("- name: DB_PASSWORD\n  value: x\n- name: a", "- name: DB_PASSWORD\n  value: HIDDEN\n- name: a"),
        ("postgres://app:p/w@db", "postgres://app:HIDDEN@db"),
        ("password: |\n  x\n  y\nport: 1", "password: |\n  HIDDEN\nport: 1"),
        ("got {'password': b'x'}", "got {'password': b'HIDDEN'}"),
        ("DB_PASSWORD=ab&cd;ef\npassword: correct horse", "DB_PASSWORD=HIDDEN\npassword: HIDDEN"),
        ("with password=it's-x and more", "with password=HIDDEN and more"),
        ("Cookie: a=1; b=2", "Cookie: HIDDEN"),
        ("Name=a;AccountKey=x==;Suffix=b", "Name=a;AccountKey=HIDDEN;Suffix=b"),
        (
            r#"{"SecretString":"x","secret_key_base":"y"}"#,
            r#"{"SecretString":"HIDDEN","secret_key_base":"HIDDEN"}"#,
        ),
        (r#"{"input_cost_per_token":0.002,"token":"USDC","hasPassword":1,"nextPageToken":"eyJa.b.c"}"#, ""),
        ("http://localhost:3000?email=bob@example.com if password == expected", ""),
    ] {
        let expected =
            if expected.is_empty() { text.into() } else { expected.replace("HIDDEN", "[REDACTED:secret]") };
        assert_eq!(redacted("secret", text), expected);
    }
}

#[test]
fn a_blob_of_text_is_redacted() {
    let mut result = ToolResult::new(Status::Completed, "a file");
    let blob = |text: &str| json!({"type": "resource", "resource": {"blob": BASE64_STANDARD.encode(text)}});
    result.content = vec![blob(KEY)];
    redact_result(&mut result);
    assert_eq!(result.content, [blob("[REDACTED:secret]")]);
}

#[test]
fn each_key_without_an_end_is_redacted_by_itself() {
    let text = "-----BEGIN PRIVATE KEY-----\nabc\n.".repeat(20_000);
    assert_eq!(redacted("secret", &text), "[REDACTED:secret].".repeat(20_000));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(3), ..Default::default() })]

    #[test]
    fn json_at_any_depth_stays_valid_and_keeps_no_secret(
        before in "[a-zé\\\\%\"]{0,3}[\n\t \u{a0}\"=]",
        secret in prop::sample::select(&[KEY, "123-45-6789", "zoë@example.com", "4111 1111 1111 1111"][..]),
        layers in 1..6_usize,
    ) {
        let wrap = |text: String, _| json!({"inner": text}).to_string();
        let mut text = redacted("all", &(0..layers).fold(format!("{before}{secret} "), wrap));
        for _ in 0..layers {
            text = serde_json::from_str::<Value>(&text).unwrap()["inner"].as_str().unwrap().into();
        }
        prop_assert!(text.contains("[REDACTED:") && !text.contains(&secret[4..]), "{text}");
    }
}
