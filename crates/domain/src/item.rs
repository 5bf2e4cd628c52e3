//! Questions and answers.

use serde::{Deserialize, Serialize};

/// A question with its options and gold answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub id: String,
    pub question: String,
    pub options: Vec<String>,
    pub gold: Option<Answer>,
    /// The dataset's own reasoning, without its answer line. Only worked examples use it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub solution: Option<String>,
}

/// An option's index from 0, or free text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Answer {
    Option(usize),
    Text(String),
}

impl Answer {
    pub fn index(&self) -> Option<usize> {
        match self {
            Self::Option(index) => Some(*index),
            Self::Text(_) => None,
        }
    }
}

impl Item {
    pub fn gold_index(&self) -> Option<usize> {
        self.gold.as_ref().and_then(Answer::index)
    }

    /// The item with only the options at `order`, in that order. The gold answer follows its option.
    pub fn with_options(&self, order: &[usize]) -> Self {
        let gold = match &self.gold {
            Some(Answer::Option(gold)) => order.iter().position(|index| index == gold).map(Answer::Option),
            other => other.clone(),
        };
        Self { options: order.iter().map(|&index| self.options[index].clone()).collect(), gold, ..self.clone() }
    }
}

/// The letter of the option at `index`: A to Z, then AA, AB and so on.
pub fn label(index: usize) -> String {
    let letter = char::from(b'A' + (index % 26) as u8);
    if index < 26 { letter.to_string() } else { format!("{}{letter}", label(index / 26 - 1)) }
}
