//! The file formats that a custom dataset can have, and their extensions.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileFormat {
    Parquet,
    Json,
    Delimited,
    Workbook,
}

/// Whether a name ends as a file of questions does.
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
