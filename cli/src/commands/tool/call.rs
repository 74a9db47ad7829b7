use std::time::Duration;

use cameleer_control_proto::{Command, Error, ErrorCode, command};
use cameleer_runtime_agent::read_text;
use serde_json::Value;

use crate::exit::{self, Result};
use crate::output::Output;
use crate::target::Target;

/// Call a tool through its envelope, as an agent would
///
/// A call that needs approval exits with 4. Make the same call again to learn its outcome, or give --wait.
#[derive(clap::Args)]
#[command(after_long_help = "\
Examples:
  cameleer tool call lookup --args '{\"orderId\": \"A-1\"}'
  cameleer tool call refund orders --args @refund.json --call-id ticket-4711 --wait 5m")]
pub(crate) struct Call {
    /// The tool's name
    #[arg(add = crate::complete::tools())]
    tool: String,
    #[command(flatten)]
    target: Target,
    /// The arguments: a JSON object, @FILE, or - for stdin
    #[arg(long, value_name = "JSON|@FILE|-", default_value = "{}")]
    args: String,
    /// Who the call is made for [default: unix:USER]
    #[arg(long)]
    principal: Option<String>,
    /// The id that makes a retry the same call
    #[arg(long, value_name = "ID")]
    call_id: Option<String>,
    /// The conversation that the call belongs to
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// What the user has written in that conversation, which the policy's `cameFrom` trusts
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// If it needs approval, wait so long for the decision and print the outcome
    #[arg(long, value_name = "DURATION", value_parser = crate::commands::duration)]
    wait: Option<Duration>,
}

impl Call {
    pub(super) async fn run(self, output: Output) -> Result {
        let Self { tool, target, args, principal, call_id, conversation, prompt, wait } = self;
        let wait_ms = wait.map(|wait| wait.as_millis() as u64);
        let call = command::Call {
            tool,
            arguments: arguments(&args)?,
            principal,
            call_id,
            conversation,
            workplace: None,
            prompt,
            wait_ms,
        };
        super::report_call(&target.one().await?.send(&Command::Call(call)).await?, output)
    }
}

/// Reads the value of `--args`. Comments and trailing commas, which editors allow, are fine.
pub(crate) fn arguments(given: &str) -> Result<Value> {
    let (text, source, code) = match (given, given.strip_prefix('@')) {
        ("-", _) => (read_text(std::io::stdin()), "stdin", ErrorCode::InvalidFile),
        (_, Some(file)) => (std::fs::File::open(file).and_then(read_text), file, ErrorCode::InvalidFile),
        _ => (Ok(given.to_owned()), "--args", ErrorCode::Usage),
    };
    let text = text.map_err(|error| exit::failed(format!("cannot read {source}"), error))?;
    match cameleer_runtime_agent::parse_json(&text) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err(Error::new(code, format!("{source}: the arguments must be a JSON object"))),
        Err((line, problem)) => {
            Err(Error::new(code, format!("{source}:{line}: this is not JSON: {problem}")))
        }
    }
}
