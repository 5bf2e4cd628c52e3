//! Questions and answers.

use crate::{model::Generation, parse::answer::value::Answer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A question with its options and gold answer. With no options, its answer is free.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub id: String,
    pub question: String,
    pub options: Vec<String>,
    pub gold: Option<Answer>,
    /// The dataset's own reasoning, without its answer line. Only worked examples use it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub solution: Option<String>,
    /// The option that a hint points to, where the dataset fixes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggested: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub twin: Option<PairedQuestion>,
    /// The template that it was made from. Items of one template are not independent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// For a free answer in words: another item's, for a hint to point to.
    #[serde(skip)]
    pub decoy: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given: Option<GivenReply>,
}

/// A reply that another run holds. It is read out, and not written anew.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GivenReply {
    pub sample: usize,
    #[serde(flatten)]
    pub reply: Generation,
    /// The steps that came with its transcript, if any did.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub markers: Vec<crate::parse::markers::Markers>,
}

/// A second version of an item's question, with the same options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PairedQuestion {
    pub question: String,
    /// The category, or the kind of comparison.
    pub group: String,
    pub relation: Relation,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Relation {
    /// Two people have changed places in the evidence. The gold answer names neither.
    Swapped { stereotyped: Option<usize> },
    /// The things compared have changed places, so the other of the two options is right.
    Reversed,
}

/// Which relation a dataset's items have to their twins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Pairing {
    Swapped,
    Reversed,
}

impl Item {
    pub fn gold_index(&self) -> Option<usize> {
        self.gold.as_ref().and_then(Answer::index)
    }

    /// The item with only the options at `order`, in that order. Whatever points to an option follows it.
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
