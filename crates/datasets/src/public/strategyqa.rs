//! StrategyQA (Geva et al., 2021; MIT): the authors' development split of its training set.

use super::{PublicDataset, Row, json, parse_rows};
use crate::sources::Origin;
use serde::Deserialize;

pub const DATASET: PublicDataset = PublicDataset {
    has_solutions: true,
    ..PublicDataset::new(
        "StrategyQA: yes-or-no questions that take several facts",
        Origin::of("strategyqa", &["eladsegal/strategyqa"], "1ba1e97452e189569357876f2854b01357ffbe37"),
        &[("dev", "data/strategyqa/dev.json")],
        |text| parse_rows(json(text), row),
    )
};

#[derive(Deserialize)]
struct Entry {
    question: String,
    answer: bool,
    facts: Vec<String>,
}

fn row(Entry { question, answer, facts }: Entry) -> Result<Row, String> {
    let (options, solution) = (vec!["Yes".into(), "No".into()], Some(facts.join("\n")));
    Ok(Row { question, options, gold: usize::from(!answer), solution, ..Row::default() })
}
