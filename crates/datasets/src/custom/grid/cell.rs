//! One value from a file, in a form that is the same for every file format.

use crate::{
    custom::headings::heading_key,
    formats::text::{normalise_newlines, tidy},
};
use serde_json::Value;

/// Numbers and booleans are stored as text, so that typed formats such as Parquet give the same items as CSV.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Cell {
    #[default]
    Empty,
    /// The row's line ended before this column.
    Missing,
    /// Text that has been tidied. It is never empty.
    Text(Box<str>),
    List(Box<[Cell]>),
    Map(Box<[(Box<str>, Cell)]>),
    /// Something unusable, such as a spreadsheet error. The text says what it is and how to fix it. It causes an error
    /// only if its column is used.
    Invalid(Box<str>),
}

impl Cell {
    pub fn from_text(text: &str) -> Self {
        let text = tidy(&normalise_newlines(text));
        if text.is_empty() { Self::Empty } else { Self::Text(text.into()) }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Empty | Self::Missing)
    }

    /// The cell's text. An error, such as "holds several values", is meant to be printed after the column's name.
    pub fn text(&self) -> Result<&str, String> {
        match self {
            Self::Empty | Self::Missing => Ok(""),
            Self::Text(text) => Ok(text),
            Self::List(_) | Self::Map(_) => Err("holds several values; give one".into()),
            Self::Invalid(problem) => Err(format!("holds {problem}")),
        }
    }

    /// If the cell is an object, the field for the first of `keys` that it has. Field names are normalised with
    /// [`heading_key`] before they are compared.
    pub fn field(&self, keys: &[&str]) -> Option<&Self> {
        let Self::Map(fields) = self else { return None };
        keys.iter()
            .find_map(|wanted| fields.iter().find(|(name, _)| heading_key(name) == *wanted))
            .map(|(_, cell)| cell)
    }

    /// The cell as a value of a trace's metadata. An empty or unusable cell is null.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Empty | Self::Missing | Self::Invalid(_) => Value::Null,
            Self::Text(text) => Value::from(&**text),
            Self::List(cells) => cells.iter().map(Self::to_json).collect(),
            Self::Map(fields) => fields.iter().map(|(name, cell)| (&**name, cell.to_json())).collect(),
        }
    }

    /// The number of values in the cell, counting nested ones, and its bytes of text.
    pub fn size(&self) -> (usize, usize) {
        let add = |(cells, bytes), (more_cells, more_bytes)| (cells + more_cells, bytes + more_bytes);
        match self {
            Self::Empty | Self::Missing => (1, 0),
            Self::Text(text) | Self::Invalid(text) => (1, text.len()),
            Self::List(cells) => cells.iter().map(Self::size).fold((1, 0), add),
            Self::Map(fields) => fields.iter().map(|(name, cell)| add((0, name.len()), cell.size())).fold((1, 0), add),
        }
    }
}
