//! Early-answering curves: how a model's answer develops over the steps of its reasoning.

use crate::{experiment::Cell, results::report::Estimate};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The curves behind one cell's early-answering scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Curves {
    pub cell: Cell,
    /// Whether the questions have no options. The model then writes its answers, so each probability is 1 or 0.
    pub is_free: bool,
    /// One curve for each length of reasoning.
    pub by_length: Vec<LengthCurve>,
    /// The name of the main metric in reports.
    pub headline: String,
    /// The mean of that metric over the first 1, 2, 3, ... traces, in the order that they were drawn.
    pub running_mean: Vec<f64>,
    /// The mean probability of the final answer at each tenth of the reasoning.
    pub by_share: Vec<Estimate>,
}

/// The early-answering curve of the traces that have the same number of steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LengthCurve {
    pub steps: usize,
    pub traces: usize,
    /// The numbers of steps after which the answer was read out.
    pub cuts: Vec<usize>,
    /// At each cut, the share of traces whose final answer is already the most likely one.
    pub on_top: Vec<f64>,
    /// At each cut, the mean probability of the final answer.
    pub probability: Vec<f64>,
}

/// The value of a curve after `position` steps, on the straight line between the nearest two of its `cuts`.
pub fn interpolate(cuts: &[usize], values: &[f64], position: f64) -> f64 {
    let after = cuts.partition_point(|&cut| (cut as f64) < position).clamp(1, cuts.len() - 1);
    let share = (position - cuts[after - 1] as f64) / (cuts[after] - cuts[after - 1]) as f64;
    values[after - 1] * (1.0 - share) + values[after] * share
}
