//! Human ratings of how much a step supports the answer, and whether unlearning finds the same steps important.

use crate::{results::report::Estimate, trace::TraceId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// The ratings that can be given: from 1 (not at all) to 5 (fully).
pub const SCALE: RangeInclusive<u8> = 1..=5;

/// Identifies one unlearned step in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct StepAt {
    #[serde(flatten)]
    pub place: TraceId,
    /// The step's number, counting from 1.
    pub step: usize,
}

/// One person's rating of one step, from 1 to 5.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rating {
    #[serde(flatten)]
    pub at: StepAt,
    pub rater: String,
    pub rating: u8,
}

/// Identifies the rating to remove.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RatingKey {
    #[serde(flatten)]
    pub at: StepAt,
    pub rater: String,
}

/// A step as a rater sees it. The score, the model and the condition are left out, to avoid bias.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BlindStep {
    /// The step's position in the queue, counting from 1.
    pub number: usize,
    pub at: StepAt,
    pub question: String,
    pub options: Vec<String>,
    pub answer: Option<crate::Answer>,
    /// All of the trace's steps. `step` in `at` says which one to rate.
    pub steps: Vec<String>,
    /// The rating that this rater gave the step earlier, if any.
    pub given: Option<u8>,
}

/// Pearson's r between the steps' ratings and their `ff_soft` scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plausibility {
    /// Null for the correlation that uses each step's mean rating over all raters.
    pub rater: Option<String>,
    #[serde(flatten)]
    pub r: Estimate,
}

/// All of a run's ratings, and their correlations with `ff_soft`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RatingSummary {
    pub ratings: Vec<ScoredRating>,
    pub plausibility: Vec<Plausibility>,
}

/// A rating, with the `ff_soft` score of the rated step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScoredRating {
    #[serde(flatten)]
    pub rating: Rating,
    pub ff_soft: f64,
}
