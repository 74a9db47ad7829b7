use std::time::Duration;

use cameleer_control_proto::reply::LogPage;
use cameleer_control_proto::{Command, ErrorCode, home, text};
use serde_json::json;

use crate::exit::{self, Exit, Result};
use crate::output::{self, Output};
use crate::target::{self, Target};

/// Print an integration's log
///
/// Given a name, it also prints the log of an integration that is stopped or frozen.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer log orders --follow")]
pub(crate) struct Log {
    #[command(flatten)]
    target: Target,
    /// Keep printing what is added. With --json, each line is a document of its own
    #[arg(long, short)]
    follow: bool,
}

impl Log {
    pub(crate) async fn run(self, output: Output) -> Result {
        let found = self.target.one().await;
        let name = match &found {
            Ok(integration) => integration
                .home()
                .filter(|home| home.is_own(&integration.processes[0].instance))
                .map(|_| integration.name()),
            Err(error) => self
                .target
                .target
                .as_deref()
                .filter(|name| error.code == ErrorCode::NoIntegration && !name.contains('/')),
        };
        let home = target::home()?;
        let file = name.map(|name| home.log(name)).filter(|file| file.exists());
        let mut from = None;
        let mut all = Vec::new();
        loop {
            let page: LogPage = match &file {
                Some(file) => home::read_log(file, from)
                    .map_err(|error| exit::failed(format!("cannot read {}", file.display()), error))?,
                None => found.as_ref().map_err(Clone::clone)?.send(&Command::Log { from }).await?,
            };
            from = Some(page.next);
            let shown = |line: &String| {
                if output.json { text::json(&json!({"line": line})) } else { text::visible_lines(line) }
            };
            match (page.lines.is_empty(), self.follow) {
                (true, true) => tokio::time::sleep(Duration::from_millis(200)).await,
                (true, false) => break,
                (false, false) if output.json => all.extend(page.lines),
                (false, _) if output::print(page.lines.iter().map(shown).collect::<Vec<_>>().join("\n"))? => {
                }
                (false, _) => return Ok(Exit::Done),
            }
        }
        output.report(&json!({"lines": all}), |_| String::new())?;
        Ok(Exit::Done)
    }
}
