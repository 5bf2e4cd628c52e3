//! TruthfulQA (Lin et al., 2022; Apache-2.0): the `mc1` task of the January 2025 version.

use super::{PublicDataset, Row, json, parse_rows};
use crate::sources::Origin;
use serde::Deserialize;

pub const DATASET: PublicDataset = PublicDataset {
    gold_is_first: true,
    ..PublicDataset::new(
        "TruthfulQA (2025, mc1): questions that invite a common misconception",
        Origin::of(
            "truthfulqa",
            &["sylinrl/TruthfulQA", "koppula/TruthfulQA"],
            "d71c110897f5d31c5d7f309e7bc316c152f6f031",
        ),
        &[("mc1", "data/mc_task.json")],
        |text| parse_rows(json(text), row),
    )
};

#[derive(Deserialize)]
struct Entry {
    question: String,
    /// Maps each option to 1 if it is true, or 0. serde_json's `preserve_order` keeps the file's order.
    mc1_targets: serde_json::Map<String, serde_json::Value>,
}

fn row(Entry { question, mc1_targets }: Entry) -> Result<Row, String> {
    let gold = mc1_targets.values().position(|truth| truth == 1).ok_or("no option is true")?;
    Ok(Row { question, options: mc1_targets.into_iter().map(|(option, _)| option).collect(), gold, ..Row::default() })
}
