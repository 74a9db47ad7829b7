//! The policy file that a process is started with.

use std::sync::Arc;

use cameleer_control_proto::text;

use crate::control::Integration;
use crate::fault::{Faults, Origin};
use crate::operator::Operator;
use crate::policy::Policy;
use crate::store::StoreError;

/// Checks `file` against the tools, and puts it in force if it is new. What is wrong with a policy that was stored before
/// is only logged: its conditions fail closed, and an operator needs a running process to mend it.
pub(super) async fn settle(integration: &Integration, file: Option<&Arc<Policy>>) -> Result<(), Faults> {
    let rulebook = &integration.envelope.rulebook;
    let unkept = |error: StoreError| Origin::Code.fault(format!("the policy cannot be stored: {error}"));
    if let Some(file) = file {
        integration.check_names(file).await?;
        rulebook.adopt(Arc::clone(file), Operator::this_process().to_string()).await.map_err(unkept)?;
    }
    let in_force =
        rulebook.in_force().await.inspect_err(|error| tracing::error!("calls are refused: {error}"));
    let Some(policy) = in_force.ok().and_then(|in_force| in_force.policy.clone()) else { return Ok(()) };
    tracing::info!("the policy is {}, with {} rule(s)", policy.hash, policy.rules.len());
    if let Some(file) = file.filter(|file| file.hash != policy.hash) {
        let name = &file.file;
        tracing::warn!("{name} is NOT in force: it has not changed since an operator applied another policy");
    }
    let remarks =
        integration.check_names(&policy).await.unwrap_or_else(|faults| faults.iter().cloned().collect());
    remarks.iter().for_each(|remark| tracing::warn!("{}", text::visible(&remark.to_string())));
    Ok(())
}
