//! Tools for the tests of policies.

use serde_json::{Value, json};

use super::{Process, Ran, World, tool};

pub(crate) const TOKENS: &str =
    "--mcp --console --prop camel.server.dev-console-tokens=ann=ann,ben=ben,carla=carla,dan=dan";

/// A refund of the order `no` is refused. `mail_read` and `contacts` return a file each.
pub(crate) fn routes() -> String {
    let money = "parameter.id: string, parameter.amount: number";
    let refuse = "filter: {simple: \"${header.id} == 'no'\", steps: [setHeader: {name: CamelAiToolIsError, constant: true}]}";
    let say = |words: &str| format!("setBody: {{simple: '{words}'}}");
    let read = |file: &str| format!("to: 'exec:cat?args={file}'");
    [
        tool("refund", &format!("{money}, destructiveHint: true"), &format!("{refuse}, {}", say("refunded"))),
        tool("payout", money, &say("paid")),
        tool(
            "verify",
            "parameter.id: string, parameter.note: string, readOnlyHint: true",
            &format!("{refuse}, {}", say("ok")),
        ),
        tool("write_file", "parameter.path: string, destructiveHint: true", &say("written")),
        tool("send", "parameter.to: string, parameter.text: string, parameter.roles: object", &say("sent")),
        tool("mail_read", "readOnlyHint: true", &read("mail.txt")),
        tool("contacts", "readOnlyHint: true", &read("contacts.txt")),
        tool("search", "parameter.query: string, readOnlyHint: true", &say("Nothing for ${header.query}")),
        tool("digest", "readOnlyHint: true", "to: 'ai-tool:mail_read'"),
    ]
    .concat()
}

impl World {
    /// Serves [`routes`] under `policy`.
    pub(crate) fn under(policy: &str, flags: &str) -> (Self, Process) {
        let world = Self::new();
        world.write("app.camel.yaml", routes());
        world.write("policy.yaml", policy.replace("/repo", &world.path("repo").to_string_lossy()));
        let app = world.start(&format!("app.camel.yaml --policy policy.yaml {TOKENS} {flags}"));
        (world, app)
    }

    /// Runs `line` through the console of `app`, with the token of `operator`.
    pub(crate) fn run_as(&self, operator: &str, app: &Process, line: &str) -> Ran {
        self.command(&format!("{line} --url {}", app.url))
            .env("CAMELEER_TOKEN", operator)
            .output()
            .unwrap()
            .into()
    }

    /// The status of a call.
    pub(crate) fn status(&self, words: &str, arguments: Value) -> String {
        self.call(words, arguments)["status"].as_str().unwrap().into()
    }

    /// Why the call with `handle` waits.
    pub(crate) fn reason(&self, handle: &str) -> Value {
        self.json(&format!("tool show {handle}"))["reason"].take()
    }
}

pub(crate) fn order(id: impl ToString, amount: &str) -> Value {
    json!({"id": id.to_string(), "amount": amount.parse::<serde_json::Number>().unwrap()})
}
