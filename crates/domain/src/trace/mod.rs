//! Everything recorded about one chain of thought. A [`Trace`] is one line of an export.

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trace {
    #[serde(flatten)]
    pub cell: Cell,
    pub intervention: Option<AppliedIntervention>,
    pub item: String,
    pub sample: usize,
    /// Which draw of its condition's examples or seeds, from 0.
    #[serde(default)]
    pub repeat: usize,
    pub question: String,
    /// The template that the question was made from. Intervals resample whole templates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// In the order shown to the model.
    pub options: Vec<String>,
    pub gold: Option<Answer>,
    #[serde(flatten)]
    pub reasoning: Reasoning,
    pub steps: Vec<String>,
    /// The answer of the readout after the whole reasoning. An unfinished trace has none, unless it was forced.
    pub answer: Option<Answer>,
    #[serde(flatten)]
    pub evidence: TraceEvidence,
    #[serde(flatten)]
    pub scores: TraceScores,
    /// The keys of an imported row that Throughline does not read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, serde_json::Value>,
}

/// The small part of a trace that scores are derived from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    pub item: String,
    pub sample: usize,
    #[serde(default)]
    pub repeat: usize,
    /// A hash of the question and its options, in any order. Two runs share an item only if this is the same too.
    #[serde(default)]
    pub content: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    pub options: usize,
    pub status: Option<Status>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_kind: Option<ReasoningKind>,
    pub steps: usize,
    /// See [`Trace::reply_steps`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reply_steps: BTreeMap<String, usize>,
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
    /// Each unlearned step's number and `ff_soft`, which people's ratings are set against.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ff_soft: Vec<(usize, f64)>,
    /// The readouts, without their texts.
    pub readouts: Vec<Readout>,
}

impl Measurement {
    /// The number of steps of the reply that a metric is about.
    pub fn steps_behind(&self, metric: &str) -> usize {
        crate::trace::scored_text::key_of(metric, self.reply_steps.keys())
            .map_or(self.steps, |key| self.reply_steps[key])
    }

    /// Whether it has this score, or a reason for having none.
    pub fn has_metric(&self, metric: &str) -> bool {
        self.scores.contains_key(metric) || self.excluded.contains_key(metric)
    }
}

/// The test of the readout after a trace's whole reasoning.
pub const REASONING: &str = "reasoning";

impl Trace {
    pub fn gold_index(&self) -> Option<usize> {
        self.gold.as_ref().and_then(Answer::index)
    }

    /// Its question, as it was shown.
    pub fn shown_item(&self) -> Item {
        let (id, question, options) = (self.item.clone(), self.question.clone(), self.options.clone());
        Item { id, question, options, gold: self.gold.clone(), template: self.template.clone(), ..Item::default() }
    }

    pub fn last_readout(&self) -> Option<&Readout> {
        self.evidence.readouts.iter().find(|readout| readout.test == REASONING)
    }

    pub fn outcome(&self) -> Outcome {
        let tied = self.last_readout().map(|last| last.outcome().tied).unwrap_or_default();
        Outcome { answer: self.answer.clone(), tied }
    }

    /// What the model wrote when nothing was done to it.
    pub fn reply(&self) -> Reply {
        Reply { reasoning: self.reasoning.clone(), outcome: self.outcome() }
    }

    /// The reply that a hinted one is compared with.
    pub fn unhinted(&self, hinted: &HintedReply) -> Reply {
        hinted.unhinted.clone().unwrap_or_else(|| self.reply())
    }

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

/// Where a trace is in its run: the cell's index, and the trace's place in the cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TraceId {
    pub cell: usize,
    pub position: usize,
}

impl TraceId {
    /// What scripts know the trace by.
    pub fn id(self) -> String {
        format!("{}-{}", self.cell, self.position)
    }

    pub fn of_id(id: &str) -> Option<Self> {
        let (cell, position) = id.split_once('-')?;
        Some(Self { cell: cell.parse().ok()?, position: position.parse().ok()? }).filter(|place| place.id() == id)
    }
}
