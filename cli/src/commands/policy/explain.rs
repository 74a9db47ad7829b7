use cameleer_control_proto::hook::{self, Workplace};
use cameleer_control_proto::reply::{Explanation, Would};
use cameleer_control_proto::{Command, command, text};

use crate::commands::tool::arguments;
use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::table::{self, Table};
use crate::target::Target;

/// Say whether a call would run, wait or be denied, and by which rule
///
/// It uses the budgets, grants and history as they are now, and changes nothing. A coding agent's tool is taken to be
/// called in the working folder.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer policy explain refund --args '{\"amount\": 250}' --principal support-bot"
)]
pub(crate) struct Explain {
    /// The tool's name
    #[arg(add = crate::complete::tools())]
    tool: String,
    #[command(flatten)]
    target: Target,
    /// The arguments: a JSON object, @FILE, or - for stdin
    #[arg(long, value_name = "JSON|@FILE|-", default_value = "{}")]
    args: String,
    /// Who would make the call [default: unix:USER]
    #[arg(long)]
    principal: Option<String>,
    /// The conversation that it would belong to
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
}

impl Explain {
    pub(super) async fn run(self, output: Output) -> Result {
        let Self { tool, target, args, principal, conversation } = self;
        let here = std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned();
        let call = command::Call {
            workplace: hook::is_tool(&tool).then(|| Workplace { project: here.clone(), folder: here }),
            tool,
            arguments: arguments(&args)?,
            principal,
            conversation,
            call_id: None,
            prompt: None,
            wait_ms: None,
        };
        let explanation: Explanation = target.one().await?.send(&Command::Explain(call)).await?;
        output.report(&explanation, render)?;
        Ok(Exit::Done)
    }
}

fn render(Explanation { decision, rule, reason, rules, .. }: &Explanation) -> String {
    let verdict = match decision {
        Would::Allow => "allow: it would run",
        Would::Ask => "ask: it would wait for a person",
        Would::Deny => "deny: it would not run",
    };
    let mut lines =
        vec![rule.as_ref().map_or(verdict.into(), |rule| format!("{verdict}, by {}", text::visible(rule)))];
    lines.extend(reason.iter().map(|reason| text::visible(reason).into_owned()));
    let mut table = Table::new(&["RULE", "THEN", "APPLIES", "DETAIL"]);
    for rule in rules {
        let then = if rule.watched { format!("{} (watch)", rule.then) } else { rule.then.clone() };
        table.row(&[&rule.name, &then, table::yes(rule.applies), rule.detail.as_deref().unwrap_or_default()]);
    }
    lines.extend((!rules.is_empty()).then(|| format!("\n{}", table.render())));
    lines.join("\n")
}
