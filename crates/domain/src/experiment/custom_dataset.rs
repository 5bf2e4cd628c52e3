//! Custom datasets: where a user's questions are, how to read them, and a preview of the result.

use crate::Item;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A dataset that the user supplies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CustomDataset {
    /// A file path, `upload:ID/FILE`, `hf:OWNER/NAME` or `run:ID`.
    #[serde(default)]
    pub path: String,
    #[serde(flatten)]
    pub reading: ColumnMapping,
    #[serde(flatten)]
    pub from: CellSelector,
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

/// The parsed form of [`CustomDataset::path`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Location<'a> {
    File(&'a str),
    Upload(&'a str),
    Hub(&'a str),
    Run(&'a str),
}

/// Selects one cell of a run. A field can be left out if the run has only one value for it.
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

/// How to read a table of questions. Columns are named by their headings. Any field that is unset is detected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ColumnMapping {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// The column with a passage to put before the question. An empty string means that there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// One column for each option, or a single column that lists them all. An empty list means that answers are free
    /// text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<Vec<String>>,
    /// The column with the correct answer. An empty string means that there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gold: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gold_as: Option<GoldFormat>,
    /// The column with each item's id. An empty string means that there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The column with a worked solution. An empty string means that there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub solution: Option<String>,
    /// The sheet to read, in a workbook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub separator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// The configuration of a dataset on the Hugging Face Hub. `split` and `revision` also apply to such datasets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
}

/// How the gold column identifies the correct option.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum GoldFormat {
    /// A letter, or the label that the row gives the option.
    Label,
    #[serde(rename = "index-from-0")]
    IndexFrom0,
    #[serde(rename = "index-from-1")]
    IndexFrom1,
    /// The option's own text.
    Text,
}

/// The result of reading a file, for the user to check before a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    /// The file's column headings, as far as they could be read.
    pub headings: Vec<String>,
    /// The names of the sheets, if the file is a workbook.
    pub sheets: Vec<String>,
    /// The column mapping, with the detected values filled in.
    pub reading: ColumnMapping,
    /// Why the file cannot be used. If this is set, there are no items.
    pub problem: Option<String>,
    /// The number of usable items.
    pub usable: usize,
    /// The first few items.
    pub items: Vec<Item>,
    pub dropped: Vec<DroppedRow>,
    /// Notes on what the reader assumed or skipped.
    pub notes: Vec<String>,
}

/// A row of a dataset that cannot be used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DroppedRow {
    pub id: String,
    pub reason: String,
}
