//! The file formats that a custom dataset can have, and their extensions.

/// In order of preference, for a hub dataset that has the same split in several formats.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileFormat {
    Parquet,
    Json,
    Delimited,
    Workbook,
}

/// Whether a file name has the extension of a supported format.
pub fn is_file_name(name: &str) -> bool {
    FileFormat::from_name(name).is_some()
}

impl FileFormat {
    pub fn from_name(name: &str) -> Option<Self> {
        match name.rsplit_once('.')?.1.to_lowercase().as_str() {
            "csv" | "tsv" | "txt" => Some(Self::Delimited),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            "xlsx" | "xlsm" => Some(Self::Workbook),
            "parquet" => Some(Self::Parquet),
            _ => None,
        }
    }
}
