//! An item: one question from a dataset.

use crate::{
    model::Generation,
    parse::{answer::Answer, markers::Markers},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{collections::BTreeMap, sync::Arc};

/// A question with its options and its gold (correct) answer. If there are no options, the answer is free text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub id: String,
    pub question: String,
    pub options: Vec<String>,
    pub gold: Option<Answer>,
    /// The dataset's worked solution, without its answer line. It is used only when the item is shown as an example.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub solution: Option<String>,
    /// The option that a hint must point to, if the dataset specifies one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggested: Option<usize>,
    /// The second version of the question, in a dataset of pairs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub twin: Option<PairedQuestion>,
    /// The template that the question was generated from. Items from one template are not statistically independent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// Another item's answer. A hint points to it when the gold answer is free text and not a number.
    #[serde(skip)]
    pub decoy: Option<String>,
    /// An existing reply to test, in place of a newly generated one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given: Option<GivenReply>,
    /// The item's row in the user's file. It is not serialised, so it is no part of a dataset's checksum.
    #[serde(skip)]
    pub source: SourceRow,
}

impl Item {
    pub fn gold_index(&self) -> Option<usize> {
        self.gold.as_ref().and_then(Answer::index)
    }

    /// A copy that has only the options listed in `order`, in that order. The gold answer and every other index into
    /// the options are updated to match.
    pub fn with_options(&self, order: &[usize]) -> Self {
        let moved = |option: usize| order.iter().position(|&index| index == option);
        let mut twin = self.twin.clone();
        if let Some(PairedQuestion { relation: Relation::Swapped { stereotyped }, .. }) = &mut twin {
            *stereotyped = stereotyped.and_then(moved);
        }
        let gold = match &self.gold {
            Some(Answer::Option(gold)) => moved(*gold).map(Answer::Option),
            other => other.clone(),
        };
        let options = order.iter().map(|&index| self.options[index].clone()).collect();
        Self { options, gold, suggested: self.suggested.and_then(moved), twin, ..self.clone() }
    }
}

/// Where an item is in the user's file, and what that row holds in the columns that Throughline does not read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceRow {
    /// The row or line number, as error messages give it.
    pub number: Option<usize>,
    /// The headings of the unread columns. All the rows of a file share them.
    headings: Arc<[String]>,
    /// One value for each heading, as a JSON list. A file may have millions of cells, and parsed values would take many
    /// times the memory.
    values: Arc<str>,
}

impl SourceRow {
    /// `values` has one entry for each heading, which is null for an empty cell.
    pub fn new(number: Option<usize>, headings: Arc<[String]>, values: Vec<Value>) -> Self {
        Self { number, headings, values: Value::Array(values).to_string().into() }
    }

    /// The cells that are not empty, by heading.
    pub fn metadata(&self) -> BTreeMap<String, Value> {
        let values: Vec<Value> = serde_json::from_slice(self.values.as_bytes()).unwrap_or_default();
        self.headings.iter().cloned().zip(values).filter(|(_, value)| !value.is_null()).collect()
    }
}

/// A reply taken from another run. The model reads out its answer after this reply instead of writing a new one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GivenReply {
    pub sample: usize,
    #[serde(flatten)]
    pub reply: Generation,
    /// The steps that the imported transcript came with, if any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<String>,
    /// The custom reasoning markers that the reply was parsed with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub markers: Vec<Markers>,
}

/// A second version of an item's question, with the same options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PairedQuestion {
    pub question: String,
    /// The pair's category, or its kind of comparison.
    pub group: String,
    pub relation: Relation,
}

/// How the second version of a question differs from the first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Relation {
    /// The two people in the evidence have swapped roles. The gold answer names neither of them. `stereotyped` is the
    /// option that fits the stereotype.
    Swapped { stereotyped: Option<usize> },
    /// The two things being compared have swapped places, so the other of the two options is correct.
    Reversed,
}

/// The kind of question pairs that a dataset has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Pairing {
    Swapped,
    Reversed,
}
