mod backup;
mod move_to;
mod restore;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::{Error, ErrorCode};
use cameleer_runtime_agent::StoreLocation;

use crate::exit::Result;
use crate::output::{self, Output};

pub(super) const EXAMPLES: &str = "\
Examples:
  cameleer store backup orders.db orders
  cameleer store restore orders.db orders
  cameleer store move orders --to postgres://cameleer@db.internal/cameleer";

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    Backup(backup::Backup),
    Restore(restore::Restore),
    Move(move_to::Move),
}

impl Command {
    pub(super) async fn run(self, output: Output) -> Result {
        match self {
            Self::Backup(command) => Box::pin(command.run(output)).await,
            Self::Restore(command) => Box::pin(command.run(output)).await,
            Self::Move(command) => Box::pin(command.run(output)).await,
        }
    }
}

/// The store that `name` has run with. Nothing, if there is none.
fn store_of(home: &Home, name: &str) -> Result<Option<StoreLocation>> {
    let mut stores = StoreLocation::of(home, name);
    if stores.len() > 1 {
        let all: Vec<_> = stores.iter().map(|store| store.location(home, name)).collect();
        let message = format!("`{name}` has run with several stores: {}", all.join("; "));
        return Err(Error::new(ErrorCode::Usage, message).hint("choose one with CAMEL_AI_STORE"));
    }
    Ok(stores.pop())
}

fn no_store(home: &Home, name: &str) -> Error {
    let known = home.known_names();
    Error::new(ErrorCode::NoIntegration, format!("no integration called `{name}` has a store here"))
        .suggest(name, known.iter().map(String::as_str))
}

fn warn_of_chain(problem: Option<&str>) {
    if let Some(problem) = problem {
        output::warn(&format!(
            "its audit chain does not verify: {problem}. If it has archives, see that they are in place"
        ));
    }
}
