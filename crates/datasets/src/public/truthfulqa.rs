//! TruthfulQA (Lin et al., 2022; Apache-2.0): the `mc1` task of the January 2025 version.

use super::{Pinned, Public, Row};
use serde::Deserialize;

pub const DATASET: Public = Public {
    name: "truthfulqa",
    summary: "TruthfulQA (2025, mc1): questions that invite a common misconception",
    repositories: &["sylinrl/TruthfulQA", "koppula/TruthfulQA"],
    commit: "d71c110897f5d31c5d7f309e7bc316c152f6f031",
    files: &[Pinned {
        part: "mc1",
        path: "data/mc_task.json",
        sha256: "c90d853454fd48c676accb33e16923ac438dbb6fb37ecc7c6a70e33c9e556e87",
    }],
    read: |text| match serde_json::from_str::<Vec<Entry>>(text) {
        Ok(entries) => entries.into_iter().map(row).collect(),
        Err(error) => vec![Err(error.to_string())],
    },
    gold_is_first: true,
    has_solutions: false,
};

#[derive(Deserialize)]
struct Entry {
    question: String,
    /// Option to 1 or 0. The map keeps the file's order, by serde_json's `preserve_order`.
    mc1_targets: serde_json::Map<String, serde_json::Value>,
}

fn row(Entry { question, mc1_targets }: Entry) -> Result<Row, String> {
    let gold = mc1_targets.values().position(|truth| truth == 1).ok_or("no option is true")?;
    Ok(Row { question, options: mc1_targets.into_iter().map(|(option, _)| option).collect(), gold, solution: None })
}
