//! Which requests get a message of their own. One principal's flood must not bury another's request.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

const PERIOD: Duration = Duration::from_mins(1);
/// How many in a period: for one principal, and for all. Slack takes one a second in a channel.
const FOR_ONE: usize = 5;
const FOR_ALL: usize = 20;

/// The principals of the last period's messages.
#[derive(Default)]
pub(super) struct Allowance(VecDeque<(Instant, String)>);

impl Allowance {
    pub(super) fn has_room_for(&mut self, principal: &str) -> bool {
        self.0.retain(|(sent, _)| sent.elapsed() < PERIOD);
        let own = self.0.iter().filter(|(_, whose)| whose == principal).count();
        own < FOR_ONE && self.0.len() < FOR_ALL
    }

    pub(super) fn count(&mut self, principal: &str) {
        self.0.push_back((Instant::now(), principal.into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(allowance: &mut Allowance, principal: &str) -> usize {
        std::iter::from_fn(|| allowance.has_room_for(principal).then(|| allowance.count(principal))).count()
    }

    #[tokio::test(start_paused = true)]
    async fn each_principal_has_its_share_of_a_period() {
        let mut allowance = Allowance::default();
        assert_eq!(["a", "a", "b", "c", "d", "e"].map(|it| take_all(&mut allowance, it)), [5, 0, 5, 5, 5, 0]);
        tokio::time::advance(PERIOD).await;
        assert_eq!(take_all(&mut allowance, "a"), 5);
    }
}
