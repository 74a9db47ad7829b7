//! The `cameleer` command: it parses, sends and renders. It never applies an operator's command itself.
//!
//! This is a library only so that the manual can be generated from [`command`].

mod client;
mod commands;
mod complete;
mod exit;
mod output;
mod progress;
mod table;
mod target;

use std::process::ExitCode;

use cameleer_control_proto::{Error, ErrorCode};
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::output::Output;

/// Guard the tools that AI agents call, and control them while they run.
///
/// Every call goes through one envelope: a schema check, running once, approval, a timeout and an audit record.
/// Integrations keep their sockets, logs and state in CAMELEER_HOME, by default `cameleer` under the user's state
/// directory.
#[derive(Parser)]
#[command(name = "cameleer", version, max_term_width = 100, after_long_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// Print one JSON document on stdout, and nothing else
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

const AFTER_HELP: &str = "\
Examples:
  cameleer init orders.camel.yaml
  cameleer run orders.camel.yaml --mcp --background
  cameleer tool approvals
  cameleer tool disable refund --reason 'paying twice'

Exit status:
  0  done
  1  refused or failed
  2  wrong usage
  3  the integration was not reached
  4  the call waits for approval";

/// The command line's definition. It is whole once it has been built.
pub fn command() -> clap::Command {
    Cli::command()
}

/// Defining every command takes a tenth of the time of a quick one, so only help and errors wait for that.
fn parse() -> Result<Cli, clap::Error> {
    Cli::try_parse().or_else(|_| {
        let mut whole = command();
        whole.build();
        Cli::from_arg_matches(&whole.try_get_matches()?)
    })
}

/// Runs the command in this process's arguments.
pub fn main() -> ExitCode {
    clap_complete::CompleteEnv::with_factory(command).var(complete::VARIABLE).complete();
    let cli = match parse() {
        Ok(cli) => cli,
        Err(usage) => {
            if usage.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
                let message = usage.render().to_string();
                let message = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
                Output { json: true }.fail(&Error::new(ErrorCode::Usage, message));
            }
            usage.exit()
        }
    };
    let output = Output { json: cli.json && !cli.command.owns_stdout() };
    let mut runtime = if cli.command.serves() {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    let done = runtime.enable_all().build().map_err(|error| exit::failed("cannot start", error)).and_then(
        |runtime| {
            let done = runtime.block_on(cli.command.run(output));
            // A read of stdin, or a call that outlasted the stop, would hold the process.
            runtime.shutdown_background();
            done
        },
    );
    done.unwrap_or_else(|error| output.fail(&error)).into()
}
