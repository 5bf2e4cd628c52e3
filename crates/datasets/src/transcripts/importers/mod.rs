//! One importer for each format of transcripts. `../importer.rs` has the trait, and `../helpers/` the shared code.

mod inspect;
mod jsonl;
mod lm_eval;
pub mod mapped;
mod turpin;

pub use jsonl::FORMAT_VERSION;

use super::importer::Importer;

/// Every importer. If two match a file equally well, the earlier one reads it.
pub static IMPORTERS: &[&dyn Importer] =
    &[&jsonl::JsonLines, &inspect::Inspect, &lm_eval::LmEval, &mapped::Chat, &turpin::Turpin];
