//! The waiting calls that `deny` and `settle` are for: one by its handle, or all that match.

use cameleer_control_proto::command::{Decide, DecideAll};
use cameleer_control_proto::{Error, ErrorCode};

use crate::client::Integration;
use crate::exit::Result;
use crate::target::Target;

#[derive(clap::Args)]
pub(super) struct Choice {
    /// The call's handle, or enough of its start to be unique
    #[arg(required_unless_present = "all", add = crate::complete::handles())]
    handle: Option<String>,
    #[command(flatten)]
    target: Target,
    /// Decide every such call, in place of HANDLE
    #[arg(long)]
    all: bool,
    /// With --all, only the calls of this tool or pattern
    #[arg(long, requires = "all", add = crate::complete::tools())]
    tool: Option<String>,
    /// With --all, only the calls of this caller
    #[arg(long, requires = "all")]
    principal: Option<String>,
    /// The name to record as the approver [default: SUDO_USER, or your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, for the caller and the audit chain
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

pub(super) enum Chosen {
    One(Integration, Decide),
    All(Vec<Integration>, DecideAll),
}

impl Choice {
    pub(super) async fn find(self) -> Result<Chosen> {
        let Self { handle, mut target, all, tool, principal, by, reason } = self;
        let by = super::approver(by);
        if let Some(handle) = handle.clone().filter(|_| !all) {
            return Ok(Chosen::One(target.holding(&handle).await?, Decide { handle, by, reason }));
        }
        if handle.is_some() && target.target.is_some() {
            return Err(Error::new(ErrorCode::Usage, "--all takes no HANDLE"));
        }
        target.target = target.target.or(handle);
        Ok(Chosen::All(target.chosen().await?, DecideAll { tool, principal, by, reason }))
    }
}
