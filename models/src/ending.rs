//! Why a model's turn ended. Each provider has its own words for that, and no word has two meanings.

/// Why a model stopped writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// It had said all that it meant to.
    Complete,
    /// It had written as much as one turn may. The next turn has room again.
    OutputLimit,
    /// The conversation has outgrown the model, so another turn would fare no better.
    ContextLimit,
    /// The model or a filter declined.
    Refused,
    /// The provider could not make a turn of what the model wrote. A second attempt may do.
    Faulty,
}

/// The first word of each is the one that is recorded.
const WORDS: [(Ending, &[&str]); 5] = [
    (Ending::Complete, &["stop", "", "completed", "end_turn", "stop_sequence", "tool_calls", "tool_use"]),
    (Ending::OutputLimit, &["length", "max_output_tokens", "max_tokens"]),
    (Ending::ContextLimit, &["model_context_window_exceeded", "model_length"]),
    (
        Ending::Refused,
        &[
            "refusal",
            "blocklist",
            "content_filter",
            "content_filtered",
            "guardrail_intervened",
            "image_prohibited_content",
            "image_recitation",
            "image_safety",
            "language",
            "model_armor",
            "prohibited_content",
            "recitation",
            "safety",
            "sensitive",
            "spii",
        ],
    ),
    (Ending::Faulty, &["error", "abort", "insufficient_system_resource", "malformed_function_call"]),
];

impl Ending {
    /// The ending that a provider's word stands for, if the word is known.
    pub(crate) fn named(word: &str) -> Option<Self> {
        let has_word = |words: &[&str]| words.iter().any(|known| known.eq_ignore_ascii_case(word));
        WORDS.iter().find(|(_, words)| has_word(words)).map(|(ending, _)| *ending)
    }

    /// Its word in a recording.
    pub(crate) fn word(self) -> &'static str {
        WORDS.iter().find(|(ending, _)| *ending == self).map_or("", |(_, words)| words[0])
    }

    /// Whether the calls that the model finished writing may run.
    pub(crate) fn lets_calls_run(self) -> bool {
        matches!(self, Self::Complete | Self::OutputLimit)
    }
}
