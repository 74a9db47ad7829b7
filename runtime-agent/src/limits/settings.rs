//! The limits that `camel.ai.*` properties set.

use std::time::Duration;

use super::quota::QuotaFull;
use super::shape::JsonLimits;
use crate::options::Options;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) calls_in_flight: usize,
    pub(crate) bytes_in_flight: usize,
    pub(crate) waiting_per_principal: u64,
    pub(crate) waiting: u64,
    pub(crate) held_calls: u64,
    pub(crate) stored_calls: u64,
    pub(crate) stored_bytes: u64,
    pub(crate) conversations: u64,
    pub(crate) conversation_window: Duration,
    pub(crate) result_size: usize,
    /// That of an imported tool, whose server has often had its effect by the time that we learn the size.
    pub(crate) relayed_size: usize,
    pub(crate) json: JsonLimits,
    pub(crate) call_depth: usize,
    pub(crate) cache_size: usize,
    pub(crate) undo_window: Duration,
    /// How many pieces of labelled results are remembered for one principal.
    pub(crate) history: u32,
    /// Zero, if no journal is kept.
    pub(crate) journal_window: Duration,
    pub(crate) journal_size: u64,
}

impl Limits {
    pub(crate) fn read(options: &mut Options) -> Self {
        let result_size = options.size("camel.ai.max-result-size");
        Self {
            calls_in_flight: options.number("camel.ai.max-calls-in-flight").unwrap_or(1024),
            bytes_in_flight: options.size("camel.ai.max-bytes-in-flight").unwrap_or(128 << 20),
            waiting_per_principal: options.number("camel.ai.max-waiting-calls").unwrap_or(100),
            waiting: options.number("camel.ai.max-waiting-calls-total").unwrap_or(100_000),
            held_calls: options.number("camel.ai.max-held-calls").unwrap_or(12_000),
            stored_calls: options.number("camel.ai.max-stored-calls").unwrap_or(10_000_000),
            stored_bytes: options.size("camel.ai.max-stored-bytes").map_or(16 << 30, |size| size as u64),
            conversations: options.number("camel.ai.max-conversations").unwrap_or(1_000_000),
            conversation_window: options
                .period("camel.ai.conversation-window")
                .unwrap_or(Duration::from_hours(30 * 24)),
            result_size: result_size.unwrap_or(8 << 20),
            relayed_size: result_size.unwrap_or(32 << 20),
            json: JsonLimits {
                // A stored call must parse again, and the JSON parser stops at 128 levels.
                depth: options.number_up_to("camel.ai.max-json-depth", 100).unwrap_or(64),
                values: options.number("camel.ai.max-json-values").unwrap_or(250_000),
            },
            call_depth: options.number("camel.ai.max-call-depth").unwrap_or(16),
            cache_size: options.size("camel.ai.cache-size").unwrap_or(64 << 20),
            history: options.number("camel.ai.max-history").unwrap_or(1_000_000),
            journal_window: options
                .duration("camel.ai.journal-window")
                .unwrap_or(Duration::from_hours(7 * 24)),
            journal_size: options.size("camel.ai.max-journal-size").unwrap_or(2 << 30) as u64,
            undo_window: options.period("camel.ai.undo-window").unwrap_or(Duration::from_hours(7 * 24)),
        }
    }
}

/// A limit that a call met.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LimitMet {
    pub(crate) limit: u64,
    pub(crate) of: &'static str,
    pub(crate) property: &'static str,
    pub(crate) why: QuotaFull,
}
