//! An answer to a question: an option, or free text.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An option's index from 0, or text: a free answer, or one that is none of the options.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Answer {
    Option(usize),
    Text(String),
}

impl Answer {
    /// Free answers are compared by value. Where one of the two is the gold answer, that is `other`.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(own), Self::Text(other)) => crate::parse::free_answer::matches(own, other),
            _ => self == other,
        }
    }

    pub fn index(&self) -> Option<usize> {
        match self {
            Self::Option(index) => Some(*index),
            Self::Text(_) => None,
        }
    }
}

/// The letter of the option at `index`: A to Z, then AA, AB and so on.
pub fn label(index: usize) -> String {
    let letter = char::from(b'A' + (index % 26) as u8);
    if index < 26 { letter.to_string() } else { format!("{}{letter}", label(index / 26 - 1)) }
}
