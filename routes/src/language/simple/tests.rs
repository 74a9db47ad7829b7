use cameleer_runtime_agent::Caller;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::run::Exchange;

fn exchange() -> Exchange {
    let headers = json!({
        "id": "A-1", "amount": 100.5, "count": 3, "code": "0001", "roles": ["admin", "ops"], "a.b": "dotted",
        "blank": " ", "flag": false, "big": 9007199254740993u64,
    });
    let body = json!({"items": [{"sku": "x"}, {"sku": "y"}], "name": " Ann ", "none": null});
    Exchange { body, ..Exchange::of_call("refund", headers.as_object().unwrap().clone(), &Caller::default()) }
}

#[test]
fn expressions_give_what_camel_gives() {
    for (source, expected) in [
        ("  Order ${header.ID}\\n${header.missing}. ", json!("Order A-1\n.")),
        ("${header.amount}", json!(100.5)),
        ("$simple{in.headers[id]} ${header.a.b}", json!("A-1 dotted")),
        ("${body[items][last][sku]}${body.items[0].sku}${body[items].size()}", json!("yx2")),
        ("${body[name].trim().substring(1).toUpperCase()}", json!("NN")),
        ("${body[none]?.sku}", json!(null)),
        ("${header.id.replace('-', '}').split('\\}')[1]}", json!("1")),
        ("${header.missing} ?: ${header.blank} ?: 'n/a' left", json!("n/a left")),
        ("${header.flag ?: 7}", json!(7)),
        ("${header.count > 2 ? 'many' : header.id}", json!("many")),
        ("${${header.count} > 5 ? 'many' : ${header.id}}", json!("A-1")),
        ("${headerAs(code, Integer)}", json!(1)),
        ("${date:now:'at' yyyy}", json!(chrono::Local::now().format("at %Y").to_string())),
        (
            r#"{\n"n": ${header.missing}, "t": "a\n${header.id}", "r": ${header.roles}}"#,
            json!("{\n\"n\": null, \"t\": \"a\\nA-1\", \"r\": [\"admin\",\"ops\"]}"),
        ),
        ("[${header.id}] is not JSON", json!("[A-1] is not JSON")),
    ] {
        assert_eq!(
            Template::expression(source).unwrap().evaluate(&exchange()).unwrap(),
            expected,
            "{source}"
        );
    }
}

#[test]
fn predicates_hold_as_in_camel() {
    for (source, expected) in [
        ("${header.amount} > 100", true),
        ("${header.amount} <= 100", false),
        ("${header.amount} == '100.50'", true),
        ("${header.big} == 9007199254740992", false),
        ("${header.code} == '001'", true),
        ("${header.code} equals '001'", false),
        ("${header.missing} != 'x'", true),
        ("${header.missing} < 1", false),
        ("${header.missing} == null", true),
        ("${header.id} =~ 'a-1' && ${header.id} ~~ 'a'", true),
        ("${header.id} not in 'A-2, A-1'", false),
        ("${header.id} !startsWith 'B' && ${header.id} endsWith '1'", true),
        ("${header.id} regex '[A-Z]'", false),
        (r"${header.id} regex '[A-Z]-\d'", true),
        ("${header.count} range 1..3", true),
        ("${header.roles} contains 'admin'", true),
        ("${header.roles} contains 'adm'", false),
        ("${header.count} || ${header.count} && ${header.flag}", false),
        ("${header.count} || (${header.count} && ${header.flag})", true),
        ("${header.missing} ?: 5 == 5", true),
        ("${header.id} == 'a && b'", false),
    ] {
        assert_eq!(Predicate::parse(source).unwrap().test(&exchange()).unwrap(), expected, "{source}");
    }
}

#[test]
fn a_rule_that_cannot_be_decided_is_an_error() {
    for source in [
        "${header.missing} > 500",
        "${header.id} <= 100",
        "${header.missing} !range 1..9",
        "${header.id > 1 ? true : false}",
    ] {
        assert!(Predicate::rule(source).unwrap().test(&exchange()).is_err(), "{source}");
    }
}

#[test]
fn a_condition_that_would_always_hold_or_never_is_refused() {
    for source in [
        "${header.amount}>500",
        "${header.amount} >500",
        "${header.amount > 500}",
        "header.amount > 500",
        "${header.a} = 1",
        "${hedaer.a} == 1",
        "${header.a} == 1 &&",
        "${header.a} == 1 and ${header.b} == 2",
        "${header.a} || ${header.b} && ${header.c}",
        "${header.a} == 'open",
        "${header.a.trimm()}",
        "${header.a} range 1-9",
        "",
    ] {
        assert!(Predicate::rule(source).is_err(), "{source}");
    }
}

fn filled(template: &Template, value: &str) -> Result<String, crate::run::Exception> {
    template.render(&Exchange::default().with_header("v", value))
}

pub(crate) fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Strings that are rich in what means something to some syntax.
pub(crate) const AWKWARD: &str =
    r#"(\PC|['"\\/?#&=%.;:$*{}\[\]() \n\x00-]|\$\{body\}|\{\{k\}\}|%2e|\.\.){0,12}"#;

proptest! {
    #![proptest_config(config())]

    #[test]
    fn no_text_makes_the_parser_panic(source in r#"(\$\{|\}|header|body|date:now:|[.\[\]()'"\\?:é ]| \?: | \? | : | && | == |\PC){0,24}"#) {
        if let Ok(template) = Template::expression(&source) {
            let _ = template.evaluate(&exchange());
            let _ = (template.clone().in_url(), template.clone().in_json_path(), template.clone().in_sql(), template.words());
        }
        let _ = Predicate::parse(&source).map(|predicate| predicate.test(&exchange()));
    }

    #[test]
    fn a_value_stays_one_value_in_json(value in AWKWARD) {
        let template = Template::expression(r#"{"in": "<\"${header.v}>", "out": ${header.v}, "last": 1}"#).unwrap();
        let json: Value = serde_json::from_str(&filled(&template, &value).unwrap()).unwrap();
        let out = serde_json::from_str(&value).unwrap_or(json!(value));
        prop_assert_eq!(json, json!({"in": format!("<\"{value}>"), "out": out, "last": 1}));
    }

    #[test]
    fn a_value_stays_in_its_place_in_a_url(value in AWKWARD) {
        let template = Template::parse("http://localhost/a/${header.v}/b?q=${header.v}&r=1").unwrap().in_url().unwrap();
        let Ok(url) = filled(&template, &value) else {
            prop_assert!(["", ".", ".."].contains(&value.as_str()));
            return Ok(());
        };
        let url = url::Url::parse(&url).unwrap();
        let decode = |it| percent_encoding::percent_decode_str(it).decode_utf8().unwrap();
        prop_assert_eq!(url.host_str(), Some("localhost"));
        prop_assert_eq!(url.path_segments().unwrap().map(decode).collect::<Vec<_>>(), ["a", &value, "b"]);
        prop_assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("q".into(), value.as_str().into()), ("r".into(), "1".into())]);
    }

    #[test]
    fn a_value_stays_a_literal_in_jsonpath(value in AWKWARD) {
        prop_assume!(serde_json::from_str::<serde_json::Number>(&value).is_err());
        let tree = json!([{"k": value, &value: "found"}, {"k": "another, and longer than any value"}]);
        for source in ["$[?@.k == '${header.v}'].${header.v}", r#"$[?@.k == "${header.v}"]['${header.v}']"#, "$[?(@.k == ${header.v})][${header.v}]"] {
            let path = filled(&Template::parse(source).unwrap().in_json_path().unwrap(), &value).unwrap();
            prop_assert_eq!(serde_json_path::JsonPath::parse(&path).unwrap().query(&tree).all(), [&json!("found")]);
        }
    }
}

#[test]
fn deep_nesting_meets_a_limit() {
    for source in ["${body[".repeat(500) + &"]}".repeat(500), "(".repeat(500) + "true" + &")".repeat(500)] {
        assert!(Predicate::parse(&source).unwrap_err().contains("nested deeper"));
    }
}
