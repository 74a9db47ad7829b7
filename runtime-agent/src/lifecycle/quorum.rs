//! Who must agree before a call runs.

use super::state::Vote;
use crate::pattern::matches;

/// All of its seats must be filled. One person can fill a seat of each kind. With none, anyone's word is enough.
#[derive(Debug, Clone, Default)]
pub(crate) struct Quorum(Vec<Seats>);

#[derive(Debug, Clone)]
pub(crate) struct Seats {
    /// Its name, and its members or patterns of them. Nothing, if any verified operator will do.
    pub(crate) group: Option<(String, Vec<String>)>,
    pub(crate) count: u32,
}

impl Quorum {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// With `count` more seats that anyone may fill.
    pub(crate) fn and(mut self, count: Option<u32>) -> Self {
        self.0.extend(count.map(|count| Seats { group: None, count }));
        self
    }

    /// Whether `vote` is of any use.
    pub(crate) fn admits(&self, vote: &Vote) -> bool {
        self.0.is_empty() || self.0.iter().any(|seats| seats.admits(vote))
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|seats| Some(seats.group.as_ref()?.0.as_str()))
    }

    /// The seats that `votes` leave open.
    pub(crate) fn lacking(&self, votes: &[Vote]) -> Self {
        let open = |seats: &Seats| {
            let filled = votes.iter().filter(|vote| seats.admits(vote)).count() as u32;
            (filled < seats.count).then(|| Seats { count: seats.count - filled, ..seats.clone() })
        };
        self.0.iter().filter_map(open).collect()
    }

    /// The fewest people who could fill it.
    pub(crate) fn size(&self) -> u32 {
        self.0.iter().map(|seats| seats.count).max().unwrap_or_default()
    }
}

impl Seats {
    fn admits(&self, vote: &Vote) -> bool {
        let operator = vote.operator.as_deref().unwrap_or_default();
        self.group.as_ref().is_none_or(|(_, members)| members.iter().any(|member| matches(member, operator)))
    }
}

impl FromIterator<Seats> for Quorum {
    fn from_iter<T: IntoIterator<Item = Seats>>(seats: T) -> Self {
        Self(seats.into_iter().collect())
    }
}
