//! `cameleer hook` carries a coding agent's event to an integration, and the verdict back.

pub(super) mod dialects;
mod gateway;

use std::path::{Path, PathBuf};
use std::time::Duration;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::hook::{self, Event, Verdict, Workplace};
use cameleer_control_proto::platform::{self, ProcessId};
use cameleer_control_proto::{Command, Error, ErrorCode, text};
use regex::bytes::{Captures, Regex};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, timeout_at};

use self::dialects::{Answer, Dialect, Heard};
use super::guard;
use super::run::{CODING_AGENTS, start_unless_running};
use crate::client::Integration;
use crate::exit::{self, Exit, Result};
use crate::output;
use crate::target::Target;

/// For all but the wait. Every client runs the tool if its hook takes too long.
const TIME_TO_WORK: Duration = Duration::from_secs(8);
const LARGEST_EVENT: u64 = 64 << 20;
/// The client starts a shell, which may start a script of the user's.
const GENERATIONS: usize = 3;

/// Guard one call of a coding agent's own tools. The client's event is on stdin
///
/// This is what `cameleer guard` writes into a client's settings. With no objection it grants nothing, so the client asks what
/// it would have asked. If it cannot get an answer, it denies the call.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer hook claude-code\n  cameleer hook codex team --wait 2m")]
pub(crate) struct Hook {
    /// The client that runs the hook
    #[arg(value_parser = hook::CLIENTS)]
    client: String,
    /// A running integration [default: coding-agents, which is started when it is needed]
    #[arg(add = crate::complete::integrations())]
    target: Option<String>,
    /// How long to wait for an operator. Leave 10s of the hook's timeout [default: what the client's usual timeout leaves]
    #[arg(long, value_name = "DURATION", value_parser = super::duration)]
    wait: Option<Duration>,
    /// The folder to use in place of CAMELEER_HOME
    #[arg(long, value_name = "FOLDER")]
    home: Option<PathBuf>,
}

impl Hook {
    pub(crate) async fn run(self) -> Result {
        let dialect = dialects::named(&self.client).expect("every client has a dialect");
        let wait = self.wait.unwrap_or(dialect.usual_timeout() - Duration::from_secs(10));
        let started = Instant::now();
        let heard = match in_time(started + TIME_TO_WORK, read_event()).await {
            Ok(event) => dialect.read(&event),
            Err(error) => Err(error.message),
        };
        let heard = match heard {
            Ok(Some(heard)) => heard,
            Ok(None) => return Ok(Exit::Done),
            Err(problem) => {
                // This status blocks the tool in every client, if there are words with it.
                let denial = self.failure(&problem);
                output::failure(&denial);
                dialect
                    .answer(&Answer::Deny(denial))
                    .into_iter()
                    .try_for_each(|it| output::print(it).map(drop))?;
                return Ok(Exit::Usage);
            }
        };

        let is_before = matches!(heard.event, Event::Before { .. });
        let patience = if is_before { wait + TIME_TO_WORK } else { TIME_TO_WORK };
        let answer = match in_time(started + patience, self.consult(dialect, heard, started + wait)).await {
            Ok(answer) if is_before => answer,
            Err(error) if is_before => Answer::Deny(self.failure(&error.to_string())),
            Ok(_) => Answer::Noted,
            Err(error) => {
                output::complain(&error);
                Answer::Noted
            }
        };
        dialect
            .answer(&answer)
            .into_iter()
            .try_for_each(|answer| output::print(text::json(&answer)).map(drop))?;
        Ok(Exit::Done)
    }

    async fn consult(&self, dialect: &dyn Dialect, heard: Heard, deadline: Instant) -> Result<Answer> {
        let Heard { conversation, folder, project, mut event, imported } = heard;
        let client = client_process();
        if let Some((other, _)) = &client
            && other.name() != dialect.name()
            && guard::has_hook(*other)
        {
            // That client runs the hooks in this one's settings too, and has one of its own.
            return Ok(Answer::NoObjection);
        }
        let process = client.map(|(_, process)| process);
        if let (Event::Before { can_ask, .. }, Some(process)) = (&mut event, &process) {
            *can_ask &= dialect.is_attended(&process.arguments());
        }
        let folder = std::path::absolute(folder.unwrap_or_else(|| ".".into())).unwrap_or_default();
        let project =
            project.map(PathBuf::from).filter(|it| it.is_absolute()).unwrap_or_else(|| folder.clone());

        let home = self.home.clone().map_or_else(crate::target::home, |folder| Ok(Home::at(folder)))?;
        let integration = self.integration(&home).await?;
        if let Some(imported) = imported.filter(|_| matches!(event, Event::Before { .. }))
            && gateway::will_see(&imported, dialect.name(), &project, &home, &integration).await
        {
            return Ok(Answer::NoObjection);
        }
        let spelt = |path: &Path| path.components().collect::<PathBuf>().to_string_lossy().into_owned();
        let workplace = Workplace { project: spelt(&project), folder: spelt(&folder) };
        let hook = hook::Hook { client: self.client.clone(), process, conversation, workplace, event };
        decide(&integration, hook, deadline).await
    }

    async fn integration(&self, home: &Home) -> Result<Integration> {
        match self.target.as_deref().filter(|target| *target != CODING_AGENTS) {
            Some(target) => Target { target: Some(target.into()), url: None }.one_in(home),
            None => Ok(Integration::local(home, start_unless_running(home, CODING_AGENTS).await?)),
        }
    }

    /// The user reads this too, often only through the model.
    fn failure(&self, problem: &str) -> String {
        let name = self.target.as_deref().unwrap_or(CODING_AGENTS);
        let restart = if name == CODING_AGENTS {
            format!("`cameleer stop {name} --force` makes the next call start it afresh")
        } else {
            format!("`{name}` must be running")
        };
        format!(
            "Cameleer could not check this call, so it did not run: {problem}. Tell the user: {restart}, \
             `cameleer log {name}` says what is wrong, and `cameleer guard --undo {}` removes the hook.",
            self.client
        )
    }
}

/// Sends the event, and waits for an operator until `deadline` if the call must.
async fn decide(integration: &Integration, hook: hook::Hook, deadline: Instant) -> Result<Answer> {
    let send = async |event: Event| {
        let hook = hook::Hook { event, ..hook.clone() };
        integration.send::<Verdict>(&Command::Hook(hook.into())).await
    };
    loop {
        let verdict = match (send(hook.event.clone()).await, &hook.event) {
            // The result is too large, and the ending must still be recorded.
            (Err(error), Event::After { call, outcome, .. }) if error.code == ErrorCode::BadRequest => {
                send(Event::After { call: call.clone(), outcome: *outcome, result: None }).await?
            }
            (verdict, _) => verdict?,
        };
        let (handle, text) = match verdict {
            Verdict::GoOn => return Ok(Answer::NoObjection),
            Verdict::Ask(reason) => return Ok(Answer::Ask(format!("Cameleer asks because {reason}."))),
            Verdict::Deny(text) => return Ok(Answer::Deny(text)),
            Verdict::Wait { handle, text } => (handle, text),
        };
        loop {
            if Instant::now() >= deadline {
                return Ok(Answer::Deny(text));
            }
            match send(Event::Wait(handle.clone())).await? {
                Verdict::Wait { .. } => tokio::time::sleep(Duration::from_millis(20)).await,
                Verdict::Deny(text) => return Ok(Answer::Deny(text)),
                Verdict::GoOn | Verdict::Ask(_) => break,
            }
        }
    }
}

async fn read_event() -> Result<Value> {
    let unreadable = "the client's event cannot be read";
    let mut bytes = Vec::new();
    let read = tokio::io::stdin().take(LARGEST_EVENT).read_to_end(&mut bytes).await;
    read.map_err(|error| exit::failed(unreadable, error))?;
    let event = serde_json::from_slice(&bytes).or_else(|_| serde_json::from_slice(&without_halves(&bytes)));
    event.map_err(|error| exit::failed(unreadable, error))
}

/// A client in JavaScript that cuts a text may leave half a surrogate pair, which is no Unicode.
fn without_halves(json: &[u8]) -> Vec<u8> {
    let escapes = Regex::new(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)").expect("it is a pattern");
    let mend =
        |found: &Captures<'_>| if found.get(1).is_some() { br"\ufffd".to_vec() } else { found[0].to_vec() };
    escapes.replace_all(json, mend).into_owned()
}

async fn in_time<T>(deadline: Instant, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout_at(deadline, work)
        .await
        .unwrap_or_else(|_| Err(Error::new(ErrorCode::NoAnswer, "it took too long")))
}

/// Nothing, if a person or a test runs the hook.
fn client_process() -> Option<(&'static dyn Dialect, ProcessId)> {
    ProcessId::lineage(platform::parent_pid()).take(GENERATIONS).find_map(|process| {
        let arguments = process.arguments();
        let mut names =
            arguments.iter().filter(|it| !it.starts_with('-')).filter_map(|it| Path::new(it).file_stem());
        let program = names.find(|name| *name != "node")?.to_string_lossy().to_lowercase();
        let is_it =
            |dialect: &&dyn Dialect| program.split([' ', '-']).next() == dialect.name().split('-').next();
        dialects::ALL.into_iter().find(is_it).map(|dialect| (dialect, process))
    })
}
