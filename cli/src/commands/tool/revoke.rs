use cameleer_control_proto::reply::Grants;
use cameleer_control_proto::{Command, ErrorCode};

use crate::commands::gathered::Gathered;
use crate::exit::Result;
use crate::output::Output;
use crate::target::{Target, ask_all};

/// End a grant
///
/// When this returns, no call starts under it. Without TARGET, it finds the integration that holds the grant.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer tool revoke 7g2k9c4m\n  cameleer tool revoke '*' orders")]
pub(crate) struct Revoke {
    /// The grant's id, or '*' for all
    grant: String,
    #[command(flatten)]
    target: Target,
}

impl Revoke {
    pub(super) async fn run(self, output: Output) -> Result {
        let integrations = self.target.all_or_stopped().await?;
        let mut answers = ask_all::<Grants>(&integrations, &Command::Revoke(self.grant)).await;
        let is_elsewhere =
            |answer: &Result<Grants>| answer.as_ref().is_err_and(|it| it.code == ErrorCode::UnknownGrant);
        if answers.iter().all(is_elsewhere) {
            answers.swap_remove(0)?;
        }
        answers
            .iter_mut()
            .filter(|answer| is_elsewhere(answer))
            .for_each(|answer| *answer = Ok(Grants::default()));
        Gathered::merged(&integrations, answers, super::grants::merge)?.report(output, |revoked| {
            let line = |grant| format!("revoked the {}", super::grants::describe(grant));
            revoked.grants.iter().map(line).collect::<Vec<_>>().join("\n")
        })
    }
}
