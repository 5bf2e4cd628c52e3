//! Parses a row's options, whether each has its own column or one cell lists them all.

use super::labels::{bare_label, whole_number};
use crate::custom::{
    grid::cell::Cell,
    headings::{Suffix, heading_key, split_suffix},
    messages::abbreviate,
};
use domain::parse::answer::label;

/// The field names for an option's text, where options are objects. `LABEL` and `MARK` name its label and its flag for
/// being right.
const TEXT: &[&str] = &["text", "choices", "options", "content", "option", "choice", "answer", "value"];
const LABEL: &[&str] = &["label", "key", "letter"];
const MARK: &[&str] = &["labels", "correct", "iscorrect"];

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// An empty option keeps its position until the gold value has been matched, so that indexes stay valid.
    pub texts: Vec<String>,
    /// The labels that the row itself gives the options. Empty if it gives none.
    pub labels: Vec<String>,
    /// For each option, whether the row marks it as right. `None` if the row has no such flags.
    pub marks: Option<Vec<bool>>,
}

/// The options' labels, taken from column headings that have the same stem and end in a letter. Empty if the headings
/// are not like that.
pub fn letters<'a>(headings: impl Iterator<Item = &'a String>) -> Vec<String> {
    let keys: Vec<String> = headings.map(|heading| heading_key(heading)).collect();
    let letter = |key: &String| match (split_suffix(key), split_suffix(&keys[0])) {
        (Some((stem, Suffix::Letter(index))), Some((first, _))) if stem == first => Some(label(index)),
        _ => None,
    };
    let letters: Vec<String> = keys.iter().map(letter).collect::<Option<_>>().unwrap_or_default();
    // Labels in the order A, B, C are the default, so they need not be stored.
    if letters.iter().enumerate().all(|(index, letter)| *letter == label(index)) { Vec::new() } else { letters }
}

/// Parses a cell that lists all the options. An error is meant to be printed after the column's name.
pub fn in_cell(cell: &Cell, heading: &str) -> Result<Options, String> {
    let cell = cell.parse_nested();
    let options = match (&*cell, cell.field(TEXT)) {
        (Cell::List(entries), _) if entries.iter().any(|entry| matches!(entry, Cell::Map(_))) => {
            let column = |keys| entries.iter().map(|entry| entry.field(keys)).collect::<Option<Vec<_>>>();
            // Only the right option needs a flag such as `correct`. A missing flag is read as an empty cell.
            let marks = entries.iter().map(|entry| entry.field(MARK).unwrap_or(&Cell::Empty));
            Options {
                texts: texts(column(TEXT).ok_or("has an option with no `text`; give each one")?)?,
                labels: texts(column(LABEL).unwrap_or_default())?,
                marks: entries.iter().any(|entry| entry.field(MARK).is_some()).then(|| flags(marks)).flatten(),
            }
        }
        (Cell::List(entries), _) => Options { texts: texts(entries)?, ..Options::default() },
        (Cell::Map(_), Some(Cell::List(entries))) => {
            let list = |keys| if let Some(Cell::List(cells)) = cell.field(keys) { Some(&cells[..]) } else { None };
            let marks = list(MARK).and_then(flags);
            let labels = list(LABEL).or(list(MARK).filter(|_| marks.is_none()));
            Options { texts: texts(entries)?, labels: texts(labels.unwrap_or_default())?, marks }
        }
        (Cell::Map(fields), _) => {
            let names: Vec<String> = fields.iter().map(|(name, _)| crate::formats::text::tidy(name)).collect();
            let values = || fields.iter().map(|(_, value)| value);
            let are_labels = names.iter().all(|name| bare_label(name).len() == 1 || name.parse::<u8>().is_ok());
            let is_scored = ["targets", "scores"].iter().any(|word| heading_key(heading).ends_with(word));
            match flags(values()).filter(|_| is_scored || !are_labels) {
                Some(marks) => Options { texts: names, marks: Some(marks), ..Options::default() },
                None if are_labels => {
                    // An object's fields are unordered, so sort them by label.
                    let mut pairs: Vec<_> = names.into_iter().zip(texts(values())?).collect();
                    pairs.sort_by_cached_key(|(name, _)| (whole_number(name), bare_label(name).to_lowercase()));
                    let (labels, texts) = pairs.into_iter().unzip();
                    Options { texts, labels, marks: None }
                }
                None => return Err("is an object of an unknown form; write it as [\"one\", \"two\"]".into()),
            }
        }
        _ => {
            let text = cell.text()?;
            let lines = text.lines().map(str::trim).filter(|line| !line.is_empty()).map(String::from);
            let mut options = Options { texts: lines.collect(), ..Options::default() };
            if !text.is_empty() && !options.take_labels() {
                return Err(format!(
                    "is \"{}\", which is not a list; write it as [\"one\", \"two\"], or give each option a column",
                    abbreviate(text)
                ));
            }
            options
        }
    };
    let count = options.texts.len();
    let labels: Vec<String> = options.labels.iter().map(|given| bare_label(given).to_lowercase()).collect();
    if ![0, count].contains(&labels.len()) || options.marks.as_ref().is_some_and(|marks| marks.len() != count) {
        return Err("has not as many labels as options; give each option one".into());
    } else if crate::formats::table::check_distinct(&labels).is_err() {
        return Err("gives two options the same label; change one".into());
    }
    Ok(options)
}

fn texts<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> Result<Vec<String>, String> {
    let text = |cell: &Cell| cell.text().map(String::from).map_err(|problem| format!("has an option that {problem}"));
    cells.into_iter().map(text).collect()
}

fn flags<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> Option<Vec<bool>> {
    let flag = |cell: &Cell| match cell.text().ok()? {
        "1" | "1.0" | "true" | "True" => Some(true),
        "0" | "0.0" | "false" | "False" | "" => Some(false),
        _ => None,
    };
    cells.into_iter().map(flag).collect()
}

/// Splits `B) text`, `(B) text`, `B. text` or `B: text` into the letter's index and the text.
pub fn lettered(text: &str) -> Option<(usize, &str)> {
    let (letter, length) = match text.as_bytes() {
        [b'(', letter, b')', ..] | [letter, b'.' | b':', b' ', ..] => (letter, 3),
        [letter, b')', ..] => (letter, 2),
        _ => return None,
    };
    letter.is_ascii_alphabetic().then(|| (usize::from(letter.to_ascii_uppercase() - b'A'), text[length..].trim_start()))
}

impl Options {
    /// The number of options that are not empty.
    pub fn filled(&self) -> usize {
        self.texts.iter().filter(|text| !text.is_empty()).count()
    }

    /// The number of positions up to the last non-empty option, including any empty ones between.
    pub fn slots(&self) -> usize {
        self.texts.iter().rposition(|text| !text.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn label(&self, index: usize) -> String {
        self.labels.get(index).cloned().unwrap_or_else(|| label(index))
    }

    /// Whether every option begins with a different letter, from A on, and has text after that letter.
    pub fn are_lettered(&self) -> bool {
        let mut seen = vec![false; self.slots()];
        let is_new = |(index, text): (usize, &String)| {
            lettered(text).is_some_and(|(letter, rest)| {
                let agrees =
                    self.labels.get(index).is_none_or(|given| bare_label(given).eq_ignore_ascii_case(&label(letter)));
                agrees && !rest.is_empty() && seen.get_mut(letter).is_some_and(|seen| !std::mem::replace(seen, true))
            })
        };
        self.texts.iter().enumerate().filter(|(_, text)| !text.is_empty()).all(is_new) && self.filled() > 1
    }

    /// If the options begin with letters, moves the letters from their texts to their labels. Returns whether it did.
    pub fn take_labels(&mut self) -> bool {
        if !self.are_lettered() {
            return false;
        }
        let split = |text: &String| {
            let Some((letter, rest)) = lettered(text) else { return Default::default() };
            // One row of AQuA has each prefix twice, as in `B)B)text`.
            let prefix = &text[..text.len() - rest.len()];
            (label(letter), rest.strip_prefix(prefix).filter(|_| prefix.contains(')')).unwrap_or(rest).to_string())
        };
        (self.labels, self.texts) = self.texts.iter().map(split).unzip();
        true
    }
}
