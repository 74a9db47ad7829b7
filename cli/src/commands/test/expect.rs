//! Compares what a step did with what its test expects.

use std::collections::BTreeMap;

use cameleer_routes::{Exchange, Routes, is_same_value};
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Expect {
    /// Null is an expectation too.
    #[serde(deserialize_with = "present")]
    body: Option<Value>,
    #[serde(deserialize_with = "present")]
    body_contains: Option<Value>,
    headers: Map<String, Value>,
    /// Whether the step fails, or words of its error.
    error: Value,
    status: Option<String>,
    is_error: Option<bool>,
    duplicate: Option<bool>,
    mocks: BTreeMap<String, u64>,
}

fn present<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A number equals the text that spells it, and a tree the JSON text of it.
fn is_same(expected: &Value, got: &Value) -> bool {
    let spelt = |text: &Value| text.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    match (expected, got) {
        (Value::String(expected), Value::String(got)) => expected.trim_end() == got.trim_end(),
        _ => {
            is_same_value(expected, got)
                || spelt(expected).is_some_and(|it| is_same(&it, got))
                || spelt(got).is_some_and(|it| is_same(expected, &it))
        }
    }
}

impl Expect {
    /// Everything that is not as expected. A step that fails is, unless `error` says so.
    pub(super) fn unmet(
        &self,
        done: &Result<Exchange, String>,
        is_call: bool,
        routes: &Routes,
    ) -> Vec<String> {
        let mut unmet = Vec::new();
        let mut check =
            |holds: bool, what: &str, expected: &dyn std::fmt::Display, got: &dyn std::fmt::Display| {
                unmet.extend((!holds).then(|| format!("{what}: expected {expected}, got {got}")));
            };
        let nothing = Exchange::default();
        let error = done.as_ref().err();
        let exchange = done.as_ref().unwrap_or(&nothing);
        // A call that failed has its error as its text.
        let refusal = exchange
            .headers
            .get("CamelAiToolIsError")
            .filter(|it| **it == true)
            .map(|_| text(&exchange.body));
        let got_error =
            error.or(refusal.as_ref()).map_or("none".into(), |error| Value::from(error.as_str()).to_string());
        // A call that waits or is denied has not failed, and an expected failure is expected in one of these ways.
        let has_failed = exchange.headers.get("CamelAiToolStatus").is_some_and(|it| *it == "error")
            && self.status.is_none()
            && self.is_error.is_none();
        match &self.error {
            Value::Null => check(error.is_none() && !(is_call && has_failed), "error", &"none", &got_error),
            Value::Bool(fails) => {
                check(*fails == (error.is_some() || refusal.is_some()), "error", fails, &got_error)
            }
            words => check(
                error.or(refusal.as_ref()).is_some_and(|error| error.contains(&text(words))),
                "error",
                words,
                &got_error,
            ),
        }
        let body = &exchange.body;
        self.body.iter().for_each(|expected| check(is_same(expected, body), "body", expected, body));
        let pieces = match &self.body_contains {
            Some(Value::Array(pieces)) => pieces.as_slice(),
            one => one.as_slice(),
        };
        pieces.iter().for_each(|piece| check(text(body).contains(&text(piece)), "bodyContains", piece, body));

        let named = [
            ("status", "CamelAiToolStatus", Value::from(self.status.clone())),
            ("isError", "CamelAiToolIsError", self.is_error.into()),
            ("duplicate", "CamelAiToolDuplicate", self.duplicate.into()),
        ];
        let named = named
            .into_iter()
            .filter(|(.., expected)| !expected.is_null())
            .map(|(what, header, expected)| (what.to_owned(), header, expected));
        for (what, header, expected) in named.chain(
            self.headers.iter().map(|(name, value)| (format!("header {name}"), name.as_str(), value.clone())),
        ) {
            let got = exchange.headers.get(header).unwrap_or(&Value::Null);
            check(is_same(&expected, got), &what, &expected, got);
        }
        for (uri, expected) in &self.mocks {
            let count = routes.mock_count(uri.trim_start_matches("mock:"));
            check(
                count == Some(*expected),
                uri,
                &format!("{expected} message(s)"),
                &count.map_or("no such endpoint in the routes".into(), |it| it.to_string()),
            );
        }
        unmet
    }
}
