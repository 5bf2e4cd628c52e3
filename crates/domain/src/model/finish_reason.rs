//! Interprets the finish reasons that providers report. Live servers and imported logs share these rules.

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FinishReason {
    Finished,
    /// A token limit, or the provider's check for repetition, stopped the reply.
    CutShort,
    /// The model declined to answer.
    Refused,
    /// The provider's content filter stopped the reply.
    Filtered,
}

impl FinishReason {
    /// Whether the model or its provider declined.
    pub fn is_declined(self) -> bool {
        matches!(self, Self::Refused | Self::Filtered)
    }

    /// Classifies a provider's finish reason, ignoring case and punctuation. Returns `None` for a failure and for any
    /// unknown reason, since such a reply cannot be trusted.
    pub fn parse(reason: &str) -> Option<Self> {
        let known = [
            (Self::Finished, "stop end_turn stop_sequence eos eos_token completed"),
            (
                Self::CutShort,
                "length max_tokens max_output_tokens model_length model_context_window_exceeded repetition",
            ),
            (Self::Refused, "refusal"),
            (Self::Filtered, "content_filter safety recitation blocklist prohibited_content spii"),
        ];
        let letters = |name: &str| name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
        // Google puts the filter's category after a colon.
        let reason = letters(reason.split(':').next()?);
        known
            .into_iter()
            .find(|(_, names)| names.split(' ').any(|name| letters(name) == reason))
            .map(|(finish, _)| finish)
    }
}
