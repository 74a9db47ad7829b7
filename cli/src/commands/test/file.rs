//! What a test file holds. A key that is not known is a fault, so that no expectation passes by being misspelt.

use std::collections::BTreeMap;
use std::path::Path;

use cameleer_runtime_agent::{Fault, Origin, read_text};
use serde::Deserialize;
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use super::expect::Expect;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Item {
    test: Test,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Test {
    pub(super) name: String,
    pub(super) routes: Vec<String>,
    #[serde(default)]
    pub(super) properties: BTreeMap<String, Option<String>>,
    pub(super) steps: Vec<Spanned<Step>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Step {
    pub(super) send: Option<Send>,
    pub(super) call_tool: Option<CallTool>,
    pub(super) approve: Option<Decide>,
    pub(super) deny: Option<Decide>,
    pub(super) compensate: Option<Compensate>,
    #[serde(default)]
    pub(super) expect: Expect,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Send {
    pub(super) to: String,
    #[serde(default)]
    pub(super) body: Value,
    #[serde(default)]
    pub(super) headers: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct CallTool {
    pub(super) name: String,
    #[serde(default)]
    pub(super) arguments: Map<String, Value>,
    pub(super) call_id: Option<String>,
    pub(super) conversation: Option<String>,
    pub(super) principal: Option<String>,
    pub(super) approved_by: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Decide {
    pub(super) tool: Option<String>,
    pub(super) by: Option<String>,
    pub(super) reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Compensate {
    pub(super) conversation: String,
}

impl Step {
    /// The names of its actions, of which it must have one.
    pub(super) fn actions(&self) -> Vec<&'static str> {
        let given = [
            self.send.is_some(),
            self.call_tool.is_some(),
            self.approve.is_some(),
            self.deny.is_some(),
            self.compensate.is_some(),
        ];
        ["send", "callTool", "approve", "deny", "compensate"]
            .into_iter()
            .zip(given)
            .filter_map(|(name, is_given)| is_given.then_some(name))
            .collect()
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<Test>, Fault> {
    let at = |line: u64| Origin::File(path.into(), line as usize);
    let text = std::fs::File::open(path)
        .and_then(read_text)
        .map_err(|error| at(0).fault(format!("cannot read it: {error}")))?;
    // `no` and `on` are words, as in YAML 1.2.
    let documents = serde_saphyr::from_multiple_with_options::<Vec<Item>>(
        &text,
        serde_saphyr::options! { strict_booleans: true },
    );
    let documents = documents.map_err(|error| {
        let message = error.without_snippet().to_string();
        at(error.location().map_or(0, |location| location.line()))
            .fault(message.split(" at line ").next().unwrap_or_default())
    })?;
    let tests: Vec<_> = documents.into_iter().flatten().map(|item| item.test).collect();
    if let Some(test) = tests.iter().find(|test| test.steps.is_empty()) {
        return Err(at(0).fault(format!("the test `{}` has no steps", test.name)));
    }
    match tests.iter().flat_map(|test| &test.steps).find(|step| step.value.actions().len() != 1) {
        Some(step) => Err(at(step.referenced.line())
            .fault("a step needs exactly one of send, callTool, approve, deny and compensate")),
        None => Ok(tests),
    }
}
