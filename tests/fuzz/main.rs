//! Fuzzes the parser that `FUZZ` names. `tests/fuzz/run` builds and runs it. No route is started, so nothing is sent.

#![no_main]

mod files;
mod policy;

use std::sync::LazyLock;

use cameleer_control_proto::audit::{Entry, Head, Record, Verifier};
use cameleer_control_proto::command::Request;
use cameleer_control_proto::{frame, text};
use cameleer_routes::{CamelContext, SimpleRules, simple};
use cameleer_runtime_agent::{Caller, RuleCompiler};
use serde_json::json;
use tempfile::TempDir;
use tokio::runtime::Runtime;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("FUZZ").as_deref() {
    Ok("simple") => simple_language,
    Ok("uri") => uris,
    Ok("frame") => frames,
    Ok("audit") => audit_lines,
    Ok("policy") => policy::files,
    Ok("condition") => policy::conditions,
    Ok("text") => policy::texts,
    Ok("openapi") => files::descriptions,
    Ok("client") => files::client_files,
    Ok("proof") => files::proofs,
    other => panic!("FUZZ names no parser: {other:?}"),
});
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_all().build().expect("it starts"));
static FOLDER: LazyLock<TempDir> =
    LazyLock::new(|| tempfile::tempdir_in("target/fuzz").expect("it can be made"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));

fn compile(define: impl FnOnce(&mut cameleer_routes::RouteBuilder)) {
    let mut context = CamelContext::new();
    context.add_routes(define);
    drop(context.compile());
}

fn simple_language(bytes: &[u8]) {
    let source = String::from_utf8_lossy(bytes);
    if let Ok(rule) = SimpleRules.compile(&source) {
        let arguments =
            json!({"a": "é1,b", "n": 2.5, "l": [1, "x", {"k": null}], "j": "{\"k\": [1]}", "s": source});
        drop(rule.matches("t", arguments.as_object().expect("it is one"), &Caller::default()));
    }
    compile(|routes| _ = routes.from("direct:a").set_body(simple(&source)).filter(simple(&source), |_| {}));
}

fn uris(bytes: &[u8]) {
    let uri = String::from_utf8_lossy(bytes);
    // Those read a file as they are compiled, and it must not be one of the fuzzer's choosing.
    if !["file", "classpath", "replay", "ssl", "%"]
        .iter()
        .any(|word| uri.to_lowercase().contains(word) && uri.contains('/'))
    {
        compile(|routes| _ = routes.from(&uri).to(&uri).to_d(&uri));
    }
}

fn frames(mut bytes: &[u8]) {
    while let Ok(line) = RUNTIME.block_on(frame::read(&mut bytes, 300)) {
        assert!(line.len() <= 300 && !line.contains(&b'\n'));
        if let Ok(request) = serde_json::from_slice::<Request>(&line) {
            let again: Request =
                serde_json::from_str(&text::json(&request)).expect("what is written can be read");
            assert_eq!(text::json(&again), text::json(&request));
        }
    }
}

/// The input is a chain, then a record's text, and then an edit of the chain with that record.
fn audit_lines(bytes: &[u8]) {
    let verify = |chain: &[u8], head: &Head| {
        Verifier::default().expecting(head.clone()).read(chain).expect("memory can be read").problem
    };
    let (words, mut head) = (String::from_utf8_lossy(bytes).into_owned(), Head::default());
    drop((verify(bytes, &head), serde_json::from_slice::<Record>(bytes), words.parse::<Head>()));

    let entry = Entry { principal: Some(words.clone()), note: Some(words), ..Entry::default() };
    let chain = [(); 2].map(|()| entry.seal(&mut head, chrono::DateTime::UNIX_EPOCH, "i") + "\n").concat();
    assert_eq!(verify(chain.as_bytes(), &head), None);
    if let [high, low, mask @ 1..=255, ..] = *bytes {
        let mut edited = chain.into_bytes();
        let at = usize::from(u16::from_be_bytes([high, low])) % edited.len();
        edited[at] ^= mask;
        assert!(verify(&edited, &head).is_some());
    }
}
