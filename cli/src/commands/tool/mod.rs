mod accept;
mod approvals;
mod approve;
mod call;
mod calls;
mod compensate;
mod deny;
mod disable;
mod enable;
mod list;
mod search;
mod servers;
mod show;
mod switch;

use cameleer_control_proto::reply::{CallReply, Status};
use cameleer_control_proto::{self as proto, Error, platform, text};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) use self::call::arguments;
pub(super) use self::servers::render as render_servers;
use crate::client::Integration;
use crate::exit::{Exit, Result};
use crate::output::{self, Output};
use crate::target::{Target, ask_all};

pub(super) const EXAMPLES: &str = "\
Examples:
  cameleer tool list
  cameleer tool disable refund --reason 'paying twice'
  cameleer tool approvals
  cameleer tool approve k3f9";

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    List(list::List),
    Disable(disable::Disable),
    Enable(enable::Enable),
    Approvals(approvals::Approvals),
    Approve(approve::Approve),
    Deny(deny::Deny),
    Show(show::Show),
    Call(call::Call),
    Calls(calls::Calls),
    Compensate(compensate::Compensate),
    Search(search::Search),
    Accept(accept::Accept),
    Servers(servers::Servers),
}

impl Command {
    pub(crate) async fn run(self, output: Output) -> Result {
        match self {
            Self::List(command) => command.run(output).await,
            Self::Disable(command) => command.run(output).await,
            Self::Enable(command) => command.run(output).await,
            Self::Approvals(command) => command.run(output).await,
            Self::Approve(command) => command.run(output).await,
            Self::Deny(command) => command.run(output).await,
            Self::Show(command) => command.run(output).await,
            Self::Call(command) => command.run(output).await,
            Self::Calls(command) => command.run(output).await,
            Self::Compensate(command) => command.run(output).await,
            Self::Search(command) => command.run(output).await,
            Self::Accept(command) => command.run(output).await,
            Self::Servers(command) => command.run(output).await,
        }
    }
}

/// What several integrations answered, as one document.
#[derive(Serialize)]
struct Gathered<T> {
    #[serde(flatten)]
    all: T,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<Failure>,
    #[serde(skip)]
    is_several: bool,
}

#[derive(Serialize)]
struct Failure {
    integration: String,
    error: Error,
}

impl<T: DeserializeOwned + Serialize + Default> Gathered<T> {
    /// Asks every integration that matches. One that fails does not hide the others.
    async fn ask(target: &Target, command: &proto::Command, merge: impl Fn(&mut T, T)) -> Result<Self> {
        Self::of(&target.all().await?, command, merge).await
    }

    async fn of(
        integrations: &[Integration],
        command: &proto::Command,
        merge: impl Fn(&mut T, T),
    ) -> Result<Self> {
        Self::merged(integrations, ask_all(integrations, command).await, merge)
    }

    fn merged(
        integrations: &[Integration],
        answers: Vec<Result<T>>,
        merge: impl Fn(&mut T, T),
    ) -> Result<Self> {
        let mut gathered = Self { all: T::default(), errors: Vec::new(), is_several: integrations.len() > 1 };
        for (integration, answer) in integrations.iter().zip(answers) {
            match answer {
                Ok(answer) => merge(&mut gathered.all, answer),
                Err(error) if gathered.is_several => {
                    gathered.errors.push(Failure { integration: integration.name().into(), error })
                }
                Err(error) => return Err(error),
            }
        }
        Ok(gathered)
    }

    fn report(&self, output: Output, for_people: impl FnOnce(&T) -> String) -> Result {
        output.report(self, |it| for_people(&it.all))?;
        self.errors.iter().filter(|_| !output.json).for_each(|failure| output::complain(&failure.error));
        Ok(self.errors.iter().map(|failure| Exit::from(&failure.error)).max().unwrap_or(Exit::Done))
    }
}

/// Prints how a call ended: its result or its handle on stdout, and a failure on stderr.
fn report_call(reply: &CallReply, output: Output) -> Result {
    output.report(reply, |reply| {
        if reply.duplicate && reply.status == Status::Completed {
            output::note(
                "this is the recorded result of the same call made earlier; the tool did not run again",
            );
        }
        if !reply.dropped_arguments.is_empty() {
            let names = reply.dropped_arguments.join(", ");
            output::warn(&format!("the tool does not have these arguments, so they were ignored: {names}"));
        }
        if let Some(handle) = &reply.handle {
            output::note(&format!(
                "`cameleer tool show {handle}` prints the call; `approve` and `deny` decide it"
            ));
        }
        if matches!(reply.status, Status::Error | Status::Denied) {
            output::failure(&reply.text);
            return String::new();
        }
        text::readable(reply.text.trim_end_matches('\n'))
    })?;
    Ok(reply.status.into())
}

/// The name that a decision is recorded under.
fn approver(given: Option<String>) -> Option<String> {
    let behind_sudo = || std::env::var("SUDO_USER").ok().filter(|name| !name.is_empty());
    given.or_else(behind_sudo).or_else(|| Some(platform::user_name(platform::own_uid())))
}
