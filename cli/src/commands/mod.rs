//! One file for each command, with its arguments, its help and what it does.

mod audit;
mod completions;
mod console;
mod doctor;
mod gathered;
mod guard;
mod hook;
mod init;
mod log;
mod login;
mod logout;
mod moment;
mod policy;
mod ps;
mod run;
mod stop;
mod store;
mod test;
mod tool;
mod validate;

use std::time::Duration;

use crate::exit::Result;
use crate::output::Output;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    Run(run::Run),
    Guard(guard::Guard),
    Doctor(doctor::Doctor),
    Wrap(run::Wrap),
    Hook(hook::Hook),
    Local(run::Local),
    Login(login::Login),
    Logout(logout::Logout),
    Ps(ps::Ps),
    Stop(stop::Stop),
    Log(log::Log),
    Console(console::Console),
    /// See, call, switch and approve the tools of a running integration
    #[command(subcommand, after_long_help = tool::EXAMPLES)]
    Tool(tool::Command),
    /// Write, check and apply the rules for all tools
    #[command(subcommand, after_long_help = policy::EXAMPLES)]
    Policy(policy::Command),
    /// Read, verify and prove what is on record
    #[command(subcommand, after_long_help = audit::EXAMPLES)]
    Audit(audit::Command),
    /// Back up, restore or move what an integration has stored
    #[command(subcommand, after_long_help = store::EXAMPLES)]
    Store(store::Command),
    Init(init::Init),
    Validate(validate::Validate),
    Test(test::Test),
    Completions(completions::Completions),
}

impl Command {
    pub(crate) async fn run(self, output: Output) -> Result {
        match self {
            Self::Run(command) => Box::pin(command.run(output)).await,
            Self::Guard(command) => command.run(output),
            Self::Doctor(command) => Box::pin(command.run(output)).await,
            Self::Wrap(command) => Box::pin(command.run(output)).await,
            Self::Hook(command) => command.run().await,
            Self::Local(command) => Box::pin(command.run(output)).await,
            Self::Login(command) => command.run(output).await,
            Self::Logout(command) => command.run(output).await,
            Self::Ps(command) => command.run(output).await,
            Self::Stop(command) => command.run(output).await,
            Self::Log(command) => command.run(output).await,
            Self::Console(command) => command.run(output).await,
            Self::Tool(command) => command.run(output).await,
            Self::Policy(command) => command.run(output).await,
            Self::Audit(command) => command.run(output).await,
            Self::Store(command) => command.run(output).await,
            Self::Init(command) => command.run(output),
            Self::Validate(command) => Box::pin(command.run(output)).await,
            Self::Test(command) => Box::pin(command.run(output)).await,
            Self::Completions(command) => command.run(),
        }
    }

    /// Whether it is worth a thread for each core.
    pub(crate) fn serves(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Wrap(_) | Self::Local(_) | Self::Test(_))
    }

    /// Whether stdout carries a protocol, which not even an error may disturb.
    pub(crate) fn owns_stdout(&self) -> bool {
        matches!(self, Self::Wrap(_)) || matches!(self, Self::Run(run) if run.mcp_stdio)
    }
}

/// A duration on the command line. It needs a unit: `--for 30` must not mean 30 ms.
fn duration(text: &str) -> std::result::Result<Duration, String> {
    if text.trim().bytes().all(|byte| byte.is_ascii_digit()) {
        return Err("it needs a unit, as in 30s, 15m, 2h or 7d".into());
    }
    cameleer_runtime_agent::parse_duration(text)
}
