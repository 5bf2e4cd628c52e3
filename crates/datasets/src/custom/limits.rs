//! The size limits of a custom dataset. Each limit applies to all of the dataset's shards together.

/// The size of the files on disk.
pub const MAX_BYTES: u64 = 256 << 20;
/// The unpacked size of a workbook or a Parquet file, and the total text in its cells. Both formats store a repeated
/// value once, so a small file can expand greatly.
pub const MAX_UNPACKED_BYTES: u64 = 1 << 30;
pub const MAX_ROWS: usize = 1_000_000;
pub const MAX_COLUMNS: usize = 1000;
/// Each member of a list counts as one cell.
pub const MAX_CELLS: usize = 20_000_000;
/// How deeply lists and objects may be nested.
pub const MAX_DEPTH: usize = 32;
pub const MAX_OPTIONS: usize = 256;
/// The longest gold answer for a question without options. A model's reply could never be matched to a longer one.
pub const MAX_ANSWER_CHARS: usize = 200;

/// The message for exceeding a limit, such as "1000 columns".
pub fn exceeded(limit: impl std::fmt::Display, unit: &str) -> String {
    format!("it is past the limit of {limit} {unit}; keep only the rows and columns that you need")
}

pub fn too_large() -> String {
    exceeded(MAX_BYTES >> 20, "MiB")
}

pub fn too_large_unpacked() -> String {
    exceeded(MAX_UNPACKED_BYTES >> 20, "MiB when unpacked")
}

pub fn too_deep() -> String {
    format!("it is nested past the limit of {MAX_DEPTH} levels; flatten it")
}
