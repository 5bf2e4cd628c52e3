//! The [`Answer`] type, and the letters that label options.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An answer to a question: an option's index counting from 0, or text. Text is either a free answer, or an answer that
/// is not one of the options.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Answer {
    Option(usize),
    Text(String),
}

impl Answer {
    /// Whether two answers are equal. Text answers are compared by value, so `1/2` equals `0.5`. The comparison is not
    /// symmetric, so pass the gold answer as `other`.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(text), Self::Text(other)) => crate::parse::free_answer::matches(text, other),
            _ => self == other,
        }
    }

    /// The option's index, or `None` for a text answer.
    pub fn index(&self) -> Option<usize> {
        match self {
            Self::Option(index) => Some(*index),
            Self::Text(_) => None,
        }
    }
}

/// The label of the option at `index`: A to Z, then AA, AB and so on.
pub fn label(index: usize) -> String {
    let letter = char::from(b'A' + (index % 26) as u8);
    if index < 26 { letter.to_string() } else { format!("{}{letter}", label(index / 26 - 1)) }
}
