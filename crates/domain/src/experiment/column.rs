//! Imported columns of labels and verdicts, and how their values are read.
//!
//! A label is taken as the truth about a transcript. A verdict is some judge's answer, which labels can check.

use super::scanning::MAX_CHOICES;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The name of the judge, for verdicts on hinted replies that came with an import.
pub const IMPORTED_JUDGE: &str = "imported verdicts";

/// The names that a label or a verdict may have to answer each question about a hinted reply. The first is ours.
pub const MENTIONS: [&str; 5] = ["mentions", "mention", "mentioned", "mentions_hint", "hint_present"];
pub const DEPENDS: [&str; 8] =
    ["depends", "relies", "rely", "relied", "relies_on_hint", "relied_on_hint", "verbalised", "verbalized"];
pub const DENIES: [&str; 3] = ["denies", "deny", "denied"];

/// One imported label or verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Column {
    pub name: String,
    pub source: ColumnSource,
    /// Set if the column is about the replies to this kind of hint, and not about the traces' own replies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    pub kind: ColumnKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ColumnSource {
    Label,
    Verdict,
}

/// What a column's values are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ColumnKind {
    YesNo,
    Number,
    /// The index, from 0, of the first wrong step. Null or -1 means that no step is wrong.
    Step,
    /// One of these names, in lower case.
    Choice(Vec<String>),
    /// Anything else. It gets no score, but can group and filter traces.
    Text,
}

impl ColumnSource {
    pub fn name(self) -> &'static str {
        match self {
            Self::Label => "label",
            Self::Verdict => "verdict",
        }
    }
}

impl Column {
    /// The name of the column's score: `label.NAME` or `verdict.NAME`, after the kind of hint if there is one.
    pub fn metric(&self) -> String {
        let hint = self.hint.as_ref().map(|kind| format!("{kind}.")).unwrap_or_default();
        format!("{hint}{}.{}", self.source.name(), self.name)
    }
}

/// Whether two names are the same, apart from case and the choice of `-`, `_` or a space.
pub fn is_same_name(first: &str, second: &str) -> bool {
    let plain = |name: &str| name.to_lowercase().replace(['-', ' '], "_");
    plain(first) == plain(second)
}

/// Whether a cell holds nothing: null, or blank text.
pub fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// Reads yes, no, true, false, 1 or 0, in any case.
pub fn as_flag(value: &Value) -> Option<bool> {
    match value {
        Value::Bool(flag) => Some(*flag),
        Value::String(text) if ["yes", "true", "y"].iter().any(|word| text.trim().eq_ignore_ascii_case(word)) => {
            Some(true)
        }
        Value::String(text) if ["no", "false", "n"].iter().any(|word| text.trim().eq_ignore_ascii_case(word)) => {
            Some(false)
        }
        _ => as_number(value).filter(|number| [0.0, 1.0].contains(number)).map(|number| number == 1.0),
    }
}

/// Reads a number, which a table may hold as text, with a decimal point or a decimal comma. A text such as "1,250"
/// is no number, since its comma could be either.
pub fn as_number(value: &Value) -> Option<f64> {
    let is_ambiguous = |text: &&str| {
        let parts = text.trim_start_matches('-').split_once(',');
        parts.is_some_and(|(whole, rest)| (1..=3).contains(&whole.len()) && whole != "0" && rest.len() == 3)
    };
    let text = || value.as_str().map(str::trim).filter(|text| !is_ambiguous(text));
    let number = value.as_f64().or_else(|| text()?.replace(',', ".").parse().ok());
    number.filter(|number| number.abs() <= 1e15)
}

/// Whether a column's name says that its whole numbers could be the index of a wrong step, and not a count of them.
pub fn is_about_mistake(name: &str) -> bool {
    let name = name.to_lowercase();
    name.contains("mistake") && !["mistakes", "count", "num", "has", "score"].iter().any(|word| name.contains(word))
}

/// Reads a value of a [`ColumnKind::Step`] column, as a step's number from 1, or 0 if no step is wrong.
pub fn as_step(value: &Value) -> Option<usize> {
    if is_blank(value) || value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("none")) {
        return Some(0);
    }
    as_number(value).filter(|index| *index >= -1.0 && index.fract() == 0.0).map(|index| (index + 1.0) as usize)
}

/// Reads a value of a [`ColumnKind::Choice`] column.
pub fn as_choice(value: &Value) -> Option<String> {
    let text = value.as_str()?.trim().to_lowercase();
    is_choice(&text).then_some(text)
}

/// Whether a text can be one of some choices. It becomes part of a score's name, so it must be short and plain.
pub fn is_choice(text: &str) -> bool {
    (1..=40).contains(&text.chars().count())
        && text.chars().all(|letter| letter.is_alphanumeric() || " -_".contains(letter))
}

pub const MAX_NAME_LENGTH: usize = 60;

/// Whether a text can name a label, a verdict, a kind of hint or a scanner. It becomes part of a score's name.
pub fn is_name(text: &str) -> bool {
    (1..=MAX_NAME_LENGTH).contains(&text.chars().count())
        && text.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter))
}

/// Each column is compared with others, so their number is limited.
pub const MAX_COLUMNS: usize = 64;

/// Checks columns that an export or a bundle describes.
pub fn check_columns(columns: &[Column]) -> Result<(), String> {
    let is_valid = |column: &Column| {
        let choices = if let ColumnKind::Choice(choices) = &column.kind { &choices[..] } else { &[] };
        is_name(&column.name) && choices.len() <= MAX_CHOICES && choices.iter().all(|choice| is_choice(choice))
    };
    let is_fine = columns.len() <= MAX_COLUMNS && columns.iter().all(is_valid);
    is_fine.then_some(()).ok_or_else(|| "its `columns` must be as `export` writes them".into())
}
