use cameleer_control_proto::home::Home;
use cameleer_control_proto::reply::{self, ServerStatus};
use cameleer_control_proto::{Command, ErrorCode, platform, text};
use serde::Serialize;
use serde_json::{Value, json};

use super::{guard, run};
use crate::client::Integration;
use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::target::{Target, stopped_names};

/// Check that your clients are guarded and that everything works, and say how to mend what does not
///
/// It looks at the clients that `cameleer guard` knows, for this user and this folder, and at each running integration. It
/// changes nothing, and shows one desktop notification. It exits with 1 if something is to be mended.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer doctor\n  cameleer doctor --json | jq '.checks[] | select(.mend)'"
)]
pub(crate) struct Doctor {}

#[derive(Serialize)]
pub(super) struct Check {
    status: Status,
    subject: String,
    finding: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    mend: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Status {
    Ok,
    /// Worth knowing, and no reason to fail.
    Note,
    Problem,
}

impl Check {
    pub(super) fn ok(subject: &str, finding: impl Into<String>) -> Self {
        Self { status: Status::Ok, subject: subject.into(), finding: finding.into(), mend: None }
    }

    pub(super) fn note(subject: &str, finding: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { status: Status::Note, mend: Some(mend.into()), ..Self::ok(subject, finding) }
    }

    pub(super) fn problem(subject: &str, finding: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { status: Status::Problem, ..Self::note(subject, finding, mend) }
    }

    fn show(&self) -> String {
        let status = match self.status {
            Status::Ok => "ok",
            Status::Note => "note",
            Status::Problem => "PROBLEM",
        };
        let finding = text::visible(&format!("{status:8}{}: {}", self.subject, self.finding)).to_string();
        let mend = self.mend.as_ref().map(|mend| format!("\n{:8}-> {}", "", text::visible(mend)));
        finding + &mend.unwrap_or_default()
    }
}

impl Doctor {
    pub(crate) async fn run(self, output: Output) -> Result {
        let home = crate::target::home()?;
        let mut checks = guard::check_clients(&home)?;
        if let Err(error) = run::check_for_hooks(&home) {
            let finding = format!("it cannot start, so hooks deny every call: {}", error.message);
            checks.push(Check::problem(run::CODING_AGENTS, finding, "correct that file"));
        }
        let running = match Target::default().all().await {
            Err(error) if error.code == ErrorCode::NoIntegration => Vec::new(),
            all => all?,
        };
        for integration in &running {
            checks.extend(check_running(integration).await);
        }
        for name in &stopped_names(&home, &running) {
            for store in Integration::stopped(&home, name).await {
                checks.push(check_store(&store, false).await);
            }
        }
        for name in home.logged_names().iter().filter(|name| running.iter().all(|it| it.name() != *name)) {
            if !checks.iter().any(|check| check.status == Status::Problem && check.subject == *name) {
                checks.extend(check_last_words(&home, name));
            }
        }
        checks.push(check_desktop().await);

        let is_well = checks.iter().all(|check| check.status != Status::Problem);
        output.report(&json!({"ok": is_well, "checks": checks}), |_| {
            checks.iter().map(Check::show).collect::<Vec<_>>().join("\n")
        })?;
        Ok(if is_well { Exit::Done } else { Exit::Failed })
    }
}

async fn check_running(integration: &Integration) -> Vec<Check> {
    let name = integration.name();
    if let Err(error) = integration.greet().await {
        return vec![Check::problem(name, error.message, format!("cameleer stop {name} --force"))];
    }
    let mut checks = vec![check_store(integration, true).await];
    let imported: reply::Servers = integration.send(&Command::Servers).await.unwrap_or_default();
    for server in imported.servers {
        let finding = format!("the server {} is {}", server.name, server.status);
        checks.push(match server.status {
            ServerStatus::Down => {
                let why = server.reason.unwrap_or_default();
                Check::problem(name, format!("{finding}: {why}"), format!("cameleer log {name}"))
            }
            _ => Check::ok(name, finding),
        });
    }
    checks
}

async fn check_store(integration: &Integration, is_running: bool) -> Check {
    let name = integration.name();
    let (state, first) =
        if is_running { ("runs", format!("cameleer stop {name}; ")) } else { ("is stopped", String::new()) };
    match integration.send::<Value>(&Command::AuditHead).await {
        Ok(_) => Check::ok(name, format!("it {state}, and its store can be read")),
        Err(error) => {
            Check::problem(name, error.message, format!("{first}cameleer store restore BACKUP {name}"))
        }
    }
}

/// A fault that ends an integration as it starts is otherwise seen only by its client.
fn check_last_words(home: &Home, name: &str) -> Option<Check> {
    let file = home.log(name);
    let log = std::fs::read_to_string(&file).ok()?;
    let (_time, rest) = log.lines().last()?.split_once(' ')?;
    let error = rest.strip_prefix("ERROR ")?;
    Some(Check::problem(
        name,
        format!("its last run ended with: {error}"),
        format!("correct that and start it again, or if it is no longer used, delete {}", file.display()),
    ))
}

async fn check_desktop() -> Check {
    const SUBJECT: &str = "notifications";
    let showing = platform::notify_desktop("Cameleer", "A call that waits for you will look like this.");
    let why = match tokio::time::timeout(std::time::Duration::from_secs(5), showing).await {
        Ok(Ok(())) => return Check::ok(SUBJECT, "one has been sent to your desktop"),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the desktop does not answer".into(),
    };
    Check::note(SUBJECT, format!("none reach this desktop: {why}"), "keep `cameleer tool review` open")
}
