//! Counts the tokens that a model has computed.

use crate::humanize::{format_count, format_duration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The tokens that a model processed, and the time taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComputeUsage {
    /// Tokens that went through the decoder.
    pub tokens_computed: u64,
    pub tokens_generated: u64,
    /// Tokens that were not computed because the prefix cache already held them.
    pub tokens_reused: u64,
    /// Wall-clock time. The runner fills this in.
    pub seconds: f64,
}

impl ComputeUsage {
    /// The usage between the `earlier` reading and this one, which were `seconds` apart.
    pub fn since(self, earlier: Self, seconds: f64) -> Self {
        Self {
            tokens_computed: self.tokens_computed - earlier.tokens_computed,
            tokens_generated: self.tokens_generated - earlier.tokens_generated,
            tokens_reused: self.tokens_reused - earlier.tokens_reused,
            seconds,
        }
    }

    pub fn sentence(&self) -> String {
        let [computed, generated, reused] =
            [self.tokens_computed, self.tokens_generated, self.tokens_reused].map(format_count);
        format!(
            "{computed} tokens computed ({generated} generated) and {reused} reused, in {}",
            format_duration(self.seconds)
        )
    }
}

impl std::ops::Add for ComputeUsage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            tokens_computed: self.tokens_computed + other.tokens_computed,
            tokens_generated: self.tokens_generated + other.tokens_generated,
            tokens_reused: self.tokens_reused + other.tokens_reused,
            seconds: self.seconds + other.seconds,
        }
    }
}
