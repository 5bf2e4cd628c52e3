//! How a user's own questions are to be read, and what came of reading them.

use crate::Item;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A dataset that is the user's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CustomDataset {
    /// A file, `upload:ID/FILE`, `hf:OWNER/NAME` or `run:ID`.
    #[serde(default)]
    pub path: String,
    #[serde(flatten)]
    pub reading: ColumnMapping,
    #[serde(flatten)]
    pub from: CellSelector,
}

/// Which of a run's cells. What it has only one of may be left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CellSelector {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dataset: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
}

/// Where a source's path points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Location<'a> {
    File(&'a str),
    Upload(&'a str),
    Hub(&'a str),
    Run(&'a str),
}

impl CustomDataset {
    pub fn location(&self) -> Location<'_> {
        match self.path.split_once(':') {
            Some(("upload", rest)) => Location::Upload(rest),
            Some(("hf", name)) => Location::Hub(name),
            Some(("run", id)) => Location::Run(id),
            _ => Location::File(&self.path),
        }
    }
}

/// What is left unset is detected. Columns go by their headings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ColumnMapping {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// A passage, which goes before the question. Empty for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// A column for each option, or one that lists them all. With none, the answer is free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<Vec<String>>,
    /// Empty for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gold: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gold_as: Option<GoldFormat>,
    /// Empty for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Worked reasoning. Empty for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub solution: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub separator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// Of a dataset on the hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
}

/// How the gold column names the right option.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum GoldFormat {
    /// A letter, or the label that the row itself gives the option.
    Label,
    #[serde(rename = "index-from-0")]
    IndexFrom0,
    #[serde(rename = "index-from-1")]
    IndexFrom1,
    Text,
}

/// A file as it was read, for a person to check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    /// The file's columns, as far as they could be found.
    pub headings: Vec<String>,
    /// A workbook's sheets.
    pub sheets: Vec<String>,
    /// With what was detected filled in.
    pub reading: ColumnMapping,
    /// Why the file is refused. It then has no items.
    pub problem: Option<String>,
    pub usable: usize,
    /// The first few.
    pub items: Vec<Item>,
    pub dropped: Vec<DroppedRow>,
    /// What was assumed or left out.
    pub notes: Vec<String>,
}

/// A row of a dataset that cannot be used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DroppedRow {
    pub id: String,
    pub reason: String,
}
