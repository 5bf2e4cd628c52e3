//! One value of a file, whatever its format.

use crate::{
    custom::headings::heading_key,
    formats::text::{normalise_newlines, tidy},
};

/// Numbers and booleans are text too, so that a file means the same in a format that has no types.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Cell {
    #[default]
    Empty,
    /// Its line ended before this column.
    Missing,
    /// Tidied, and never empty.
    Text(Box<str>),
    List(Box<[Cell]>),
    Map(Box<[(Box<str>, Cell)]>),
    /// What it holds in place of a value, and what to do. Only a column that is used is refused for it.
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

    /// A fault is worded to follow the column's name.
    pub fn text(&self) -> Result<&str, String> {
        match self {
            Self::Empty | Self::Missing => Ok(""),
            Self::Text(text) => Ok(text),
            Self::List(_) | Self::Map(_) => Err("holds several values; give one".into()),
            Self::Invalid(problem) => Err(format!("holds {problem}")),
        }
    }

    /// The field of an object that goes by the first of `keys`.
    pub fn field(&self, keys: &[&str]) -> Option<&Self> {
        let Self::Map(fields) = self else { return None };
        keys.iter()
            .find_map(|wanted| fields.iter().find(|(name, _)| heading_key(name) == *wanted))
            .map(|(_, cell)| cell)
    }

    /// How many values it holds, and how many bytes of text.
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
