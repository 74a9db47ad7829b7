//! What this process has done with each tool's calls, for the metrics and the page's plots.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::Instant;

use cameleer_control_proto::audit::{Decision, Entry, Outcome};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::lock;

/// How many minutes a plot shows.
pub(crate) const MINUTES: usize = 30;

pub(crate) type Labels = Vec<(&'static str, String)>;

pub(crate) struct Stats {
    pub(crate) calls: Family<Labels, Counter>,
    pub(crate) outcomes: Family<Labels, Counter>,
    pub(crate) durations: Family<Labels, Histogram, fn() -> Histogram>,
    tools: Mutex<HashMap<String, ToolStats>>,
    started: Instant,
}

/// One tool's members of the families, so that a call need not build their labels.
#[derive(Default)]
struct ToolStats {
    calls: BTreeMap<Decision, Counter>,
    outcomes: BTreeMap<Outcome, Counter>,
    durations: Option<Histogram>,
    /// A ring of minutes, each with its number.
    recent: [(usize, Activity); MINUTES],
}

#[derive(Clone, Copy, Default, serde::Serialize)]
pub(crate) struct Activity {
    calls: u32,
    /// Those that failed or were refused.
    errors: u32,
}

impl Default for Stats {
    fn default() -> Self {
        let (calls, outcomes, tools) = Default::default();
        // From 1 ms to a little over a minute.
        let durations = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(0.001, 4.0, 9))) as fn() -> Histogram,
        );
        Self { calls, outcomes, durations, tools, started: Instant::now() }
    }
}

impl Stats {
    /// Counts an answer. `tool` must be a published name or empty, so that no caller can add labels.
    pub(crate) fn count(&self, tool: &str, record: &Entry) {
        let minute = self.minute();
        let mut tools = lock(&self.tools);
        let stats = match tools.get_mut(tool) {
            Some(stats) => stats,
            None => tools.entry(tool.into()).or_default(),
        };
        let counter = |family: &Family<Labels, Counter>, name, value: &dyn ToString| {
            family.get_or_create(&vec![("tool", tool.into()), (name, value.to_string())]).clone()
        };
        stats
            .calls
            .entry(record.decision)
            .or_insert_with(|| counter(&self.calls, "decision", &record.decision))
            .inc();
        if let Some((outcome, millis)) = record.outcome.zip(record.duration_ms) {
            stats
                .outcomes
                .entry(outcome)
                .or_insert_with(|| counter(&self.outcomes, "outcome", &outcome))
                .inc();
            let durations = stats
                .durations
                .get_or_insert_with(|| self.durations.get_or_create(&vec![("tool", tool.into())]).clone());
            durations.observe(millis as f64 / 1000.0);
        }

        let is_error = match record.decision {
            Decision::Allowed
            | Decision::Approved
            | Decision::Cached
            | Decision::Compensate
            | Decision::ApprovalRequired => {
                record.outcome.is_some_and(|outcome| outcome != Outcome::Completed)
            }
            _ => true,
        };
        let slot = &mut stats.recent[minute % MINUTES];
        let Activity { calls, errors } = if slot.0 == minute { slot.1 } else { Activity::default() };
        *slot = (minute, Activity { calls: calls + 1, errors: errors + u32::from(is_error) });
    }

    /// The last minutes of `tool`, this one last. It is empty if the tool was never called.
    pub(crate) fn recent(&self, tool: &str) -> Vec<Activity> {
        let now = self.minute();
        let tools = lock(&self.tools);
        let Some(stats) = tools.get(tool) else { return Vec::new() };
        let activity = |minute: usize| {
            Some(stats.recent[minute % MINUTES]).filter(|slot| slot.0 == minute).unwrap_or_default().1
        };
        (now + 1 - MINUTES..=now).map(activity).collect()
    }

    /// It starts high enough for a whole plot to lie before it.
    fn minute(&self) -> usize {
        self.started.elapsed().as_secs() as usize / 60 + MINUTES
    }
}
