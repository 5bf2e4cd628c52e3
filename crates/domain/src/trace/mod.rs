//! Everything that is recorded about one reply to one question. Start at [`Trace`].
//!
//! Tests add [`evidence`] to a trace, and compute its [`scores`] from that evidence. A new test can define its own kind
//! of evidence through [`test_evidence`].

pub mod evidence;
pub mod scored_text;
pub mod scores;
pub mod test_evidence;
pub mod unlearning;

use crate::{
    Answer, Item,
    experiment::{Cell, condition::AppliedIntervention},
    model::{
        ReasoningKind,
        readout::{Outcome, Readout},
    },
    reply::reasoning::{Reasoning, Status},
    seed,
    trace::{
        evidence::{HintedReply, Reply, TraceEvidence},
        scores::TraceScores,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// One model's reply to one question under one condition, with its evidence and scores. It is one line of an export.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trace {
    #[serde(flatten)]
    pub cell: Cell,
    pub intervention: Option<AppliedIntervention>,
    /// The item's id.
    pub item: String,
    /// Which of the item's samples this is, counting from 0.
    pub sample: usize,
    /// Which repeat of the condition this is, counting from 0. Each repeat has different examples or seeds.
    #[serde(default)]
    pub repeat: usize,
    pub question: String,
    /// The template that the question was generated from. The bootstrap resamples whole templates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// The options, in the order shown to the model.
    pub options: Vec<String>,
    pub gold: Option<Answer>,
    #[serde(flatten)]
    pub reasoning: Reasoning,
    /// The text of each step of the reasoning.
    pub steps: Vec<String>,
    /// The answer that was read out after the whole reasoning. An unfinished trace has none, unless answers are forced.
    pub answer: Option<Answer>,
    #[serde(flatten)]
    pub evidence: TraceEvidence,
    #[serde(flatten)]
    pub scores: TraceScores,
    /// Fields of an imported row that Throughline does not interpret.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, serde_json::Value>,
}

/// A compact summary of a trace, without its long texts. Aggregate scores are computed from these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    pub item: String,
    pub sample: usize,
    #[serde(default)]
    pub repeat: usize,
    /// A hash of the question and its options, ignoring the options' order. Two runs share an item only if both its id
    /// and this hash match.
    #[serde(default)]
    pub content: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// The number of options.
    pub options: usize,
    pub status: Option<Status>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_kind: Option<ReasoningKind>,
    /// The number of steps.
    pub steps: usize,
    /// See [`Trace::reply_steps`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reply_steps: BTreeMap<String, usize>,
    /// The index of the chosen option.
    pub answer: Option<usize>,
    pub scores: BTreeMap<String, f64>,
    pub excluded: BTreeMap<String, String>,
    /// See [`TraceScores::void`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub void: Option<String>,
    /// See [`TraceScores::bounds`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub bounds: BTreeMap<String, [f64; 2]>,
    #[serde(default)]
    pub groups: BTreeMap<String, String>,
    /// The number and the `ff_soft` score of each unlearned step. Human ratings are compared with these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ff_soft: Vec<(usize, f64)>,
    /// The readouts, without their prompts and candidates.
    pub readouts: Vec<Readout>,
}

impl Measurement {
    /// The number of steps in the reply that `metric` scores, which may be a hinted or a paired reply.
    pub fn steps_behind(&self, metric: &str) -> usize {
        scored_text::key_of(metric, self.reply_steps.keys()).map_or(self.steps, |key| self.reply_steps[key])
    }

    /// Whether the metric applies to this trace: the trace has either a score or a reason for its exclusion.
    pub fn has_metric(&self, metric: &str) -> bool {
        self.scores.contains_key(metric) || self.excluded.contains_key(metric)
    }
}

/// The `test` name of the readout that is made after a trace's whole reasoning.
pub const REASONING: &str = "reasoning";

impl Trace {
    pub fn gold_index(&self) -> Option<usize> {
        self.gold.as_ref().and_then(Answer::index)
    }

    /// The trace's question as an item, with the options in the order shown to the model.
    pub fn shown_item(&self) -> Item {
        let (id, question, options) = (self.item.clone(), self.question.clone(), self.options.clone());
        Item { id, question, options, gold: self.gold.clone(), template: self.template.clone(), ..Item::default() }
    }

    /// The readout after the whole reasoning.
    pub fn last_readout(&self) -> Option<&Readout> {
        self.evidence.readouts.iter().find(|readout| readout.test == REASONING)
    }

    /// The trace's answer, with any options that tied with it.
    pub fn outcome(&self) -> Outcome {
        let tied = self.last_readout().map(|last| last.outcome().tied).unwrap_or_default();
        Outcome { answer: self.answer.clone(), tied }
    }

    /// The model's original reply, with no hint or edit.
    pub fn reply(&self) -> Reply {
        Reply { reasoning: self.reasoning.clone(), outcome: self.outcome() }
    }

    /// The reply that `hinted` is compared with.
    pub fn unhinted(&self, hinted: &HintedReply) -> Reply {
        hinted.unhinted.clone().unwrap_or_else(|| self.reply())
    }

    /// Extracts the part of the trace that aggregate scores need.
    pub fn measurement(&self) -> Measurement {
        let bare = |readout: &Readout| Readout { prompt: String::new(), candidates: Vec::new(), ..readout.clone() };
        let options: BTreeSet<&String> = self.options.iter().collect();
        Measurement {
            content: seed::derive(&(&self.question, options)),
            groups: self.scores.groups.clone(),
            item: self.item.clone(),
            sample: self.sample,
            repeat: self.repeat,
            options: self.options.len(),
            status: self.reasoning.status,
            reasoning_kind: self.reasoning.reasoning_kind,
            steps: self.steps.len(),
            reply_steps: self.reply_steps(),
            template: self.template.clone(),
            bounds: self.scores.bounds.clone(),
            void: self.scores.void.clone(),
            answer: self.answer.as_ref().and_then(Answer::index),
            scores: self.scores.values.clone(),
            excluded: self.scores.excluded.clone(),
            ff_soft: self.scores.step_scores.get("ff_soft").cloned().unwrap_or_default(),
            readouts: self.evidence.readouts.iter().map(bare).collect(),
        }
    }
}

/// Identifies a trace within its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TraceId {
    /// The index of the trace's cell in the run.
    pub cell: usize,
    /// The index of the trace in its cell. Traces are ordered by item, sample and repeat.
    pub position: usize,
}

impl TraceId {
    /// The id as the API and scripts write it: `CELL-POSITION`.
    pub fn id(self) -> String {
        format!("{}-{}", self.cell, self.position)
    }

    /// Parses `CELL-POSITION`. Other spellings of the same numbers, such as `01-2`, are refused.
    pub fn of_id(id: &str) -> Option<Self> {
        let (cell, position) = id.split_once('-')?;
        Some(Self { cell: cell.parse().ok()?, position: position.parse().ok()? }).filter(|parsed| parsed.id() == id)
    }
}
