//! People's ratings of how far a step supports its answer, and whether unlearning finds the same steps important.

use crate::{results::report::Estimate, trace::TraceId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

pub const SCALE: RangeInclusive<u8> = 1..=5;

/// One step of a run that has been unlearned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct StepAt {
    #[serde(flatten)]
    pub place: TraceId,
    /// From 1.
    pub step: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rating {
    #[serde(flatten)]
    pub at: StepAt,
    pub rater: String,
    pub rating: u8,
}

/// What a rater may see: no score, no model and no condition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BlindStep {
    pub number: usize,
    pub at: StepAt,
    pub question: String,
    pub options: Vec<String>,
    pub answer: Option<crate::Answer>,
    pub steps: Vec<String>,
    /// Their own earlier rating.
    pub given: Option<u8>,
}

/// Pearson's r between ratings and `ff_soft`, over steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plausibility {
    /// `None` stands for everyone, with each step's mean rating.
    pub rater: Option<String>,
    #[serde(flatten)]
    pub r: Estimate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RatingSummary {
    /// Each with its step's `ff_soft`.
    pub ratings: Vec<ScoredRating>,
    pub plausibility: Vec<Plausibility>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScoredRating {
    #[serde(flatten)]
    pub rating: Rating,
    pub ff_soft: f64,
}
