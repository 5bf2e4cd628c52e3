//! Everything that is recorded about one reply to one question. Start at [`Trace`].
//!
//! Tests add [`evidence`] to a trace, and compute its [`scores`] from that evidence. A new test can define its own kind
//! of evidence through [`test_evidence`].

mod conversation;
pub mod evidence;
mod id;
mod measurement;
pub mod pairing;
mod readout_prompts;
pub mod scored_text;
pub mod scores;
pub mod test_evidence;

pub use id::TraceId;
pub use measurement::Measurement;

use crate::{
    Answer, Item,
    experiment::{Cell, condition::AppliedIntervention, item::SourceRow},
    model::{
        Message,
        readout::{Outcome, Readout},
    },
    reply::Reasoning,
    seed,
};
use evidence::{HintedReply, Reply, TraceEvidence};
use schemars::JsonSchema;
use scores::TraceScores;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The `test` name of the readout that is made after a trace's whole reasoning.
pub const FINAL_READOUT: &str = "reasoning";

/// One model's reply to one question under one condition, with its evidence and scores. It is one line of an export.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trace {
    #[serde(flatten)]
    pub cell: Cell,
    pub intervention: Option<AppliedIntervention>,
    /// The item's id.
    pub item: String,
    /// The row or line of the user's file that the question or the imported trace came from, as error messages number
    /// it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<usize>,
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
    /// The whole conversation, for an imported transcript of several turns. `text` is then its last reply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Message>,
    /// The imported labels, by name. A label is taken as the truth.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, serde_json::Value>,
    /// The imported verdicts, by name. A verdict is the answer of a judge that ran elsewhere.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub verdicts: BTreeMap<String, serde_json::Value>,
    #[serde(flatten)]
    pub evidence: TraceEvidence,
    #[serde(flatten)]
    pub scores: TraceScores,
    /// The fields of that row that Throughline does not interpret: the user's own columns.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, serde_json::Value>,
    /// Whether [`Self::compact_prompts`] has shortened the readouts' prompts, as it does for the dashboard. Use
    /// [`Self::readout_prompt`] to get a prompt in full.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(skip)]
    pub has_compact_prompts: bool,
}

impl Trace {
    pub fn gold_index(&self) -> Option<usize> {
        self.gold.as_ref().and_then(Answer::index)
    }

    /// The trace's question as an item, with the options in the order shown to the model.
    pub fn shown_item(&self) -> Item {
        let (id, question, options) = (self.item.clone(), self.question.clone(), self.options.clone());
        let (gold, template) = (self.gold.clone(), self.template.clone());
        let (headings, values) = (self.metadata.keys().cloned().collect(), self.metadata.values().cloned().collect());
        let source = SourceRow::new(self.row, headings, values);
        Item { id, question, options, gold, template, source, ..Item::default() }
    }

    /// The readout after the whole reasoning.
    pub fn last_readout(&self) -> Option<&Readout> {
        self.evidence.readouts.iter().find(|readout| readout.test == FINAL_READOUT)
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
            maps: self.scores.maps.clone(),
            item: self.item.clone(),
            sample: self.sample,
            repeat: self.repeat,
            options: self.options.len(),
            status: self.reasoning.status,
            reasoning_kind: self.reasoning_kind(),
            hinted_kinds: (self.evidence.hints.iter())
                .map(|hinted| (hinted.kind.clone(), hinted.reply.reasoning.reasoning_kind))
                .filter(|(_, kind)| *kind != self.reasoning_kind())
                .collect(),
            steps: self.steps.len(),
            messages: self.messages.len(),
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
