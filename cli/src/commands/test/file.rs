//! What a test file holds. A key that is not known is a fault, so that no expectation passes by being misspelt.

use std::collections::BTreeMap;
use std::path::Path;

use cameleer_runtime_agent::yaml::{Located, read_yaml};
use cameleer_runtime_agent::{Fault, Origin};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::expect::Expect;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Item {
    test: Located<Test>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Test {
    pub(super) name: String,
    pub(super) routes: Vec<String>,
    pub(super) policy: Option<String>,
    #[serde(default)]
    pub(super) properties: BTreeMap<String, Option<String>>,
    pub(super) steps: Vec<Located<Step>>,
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
    pub(super) prompt: Option<String>,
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
    let at = |line| Origin::File(path.into(), line);
    let mut tests = Vec::new();
    for Item { test: Located(line, test) } in read_yaml::<Vec<Item>>(path)?.into_iter().flatten() {
        if test.name.trim().is_empty() {
            return Err(at(line).fault("the test's `name` is empty").hint("say what the test shows"));
        }
        if test.steps.is_empty() {
            return Err(at(line).fault(format!("the test `{}` has no steps", test.name)));
        }
        if let Some(Located(line, _)) = test.steps.iter().find(|Located(_, step)| step.actions().len() != 1) {
            return Err(
                at(*line).fault("a step needs exactly one of send, callTool, approve, deny and compensate")
            );
        }
        tests.push(test);
    }
    Ok(tests)
}
