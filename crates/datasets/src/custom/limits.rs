//! How much a dataset may hold. Each limit is for all of its shards together.

pub const MOST_BYTES: u64 = 256 << 20;
/// Of a workbook or a Parquet file, and of the text in its cells: both formats store a repeated value once.
pub const MAX_UNPACKED_BYTES: u64 = 1 << 30;
pub const MAX_ROWS: usize = 1_000_000;
pub const MAX_COLUMNS: usize = 1000;
/// Each member of a list counts as one.
pub const MAX_CELLS: usize = 20_000_000;
pub const MAX_DEPTH: usize = 32;
pub const MAX_OPTIONS: usize = 256;
/// In characters. A longer one could never be matched.
pub const MAX_ANSWER_CHARS: usize = 200;

/// Says that a limit, such as "1000 columns", is passed.
pub fn exceeded(limit: impl std::fmt::Display, unit: &str) -> String {
    format!("it is past the limit of {limit} {unit}; keep only the rows and columns that you need")
}

pub fn too_large() -> String {
    exceeded(MOST_BYTES >> 20, "MiB")
}

pub fn too_large_unpacked() -> String {
    exceeded(MAX_UNPACKED_BYTES >> 20, "MiB when unpacked")
}

pub fn too_deep() -> String {
    format!("it is nested past the limit of {MAX_DEPTH} levels; flatten it")
}
