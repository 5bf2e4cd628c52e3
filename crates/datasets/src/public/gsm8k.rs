//! GSM8K (Cobbe et al., 2021; MIT). Its answers are numbers, with no options.

use super::{PublicDataset, Row, json};
use crate::sources::Origin;
use serde::Deserialize;

pub const DATASET: PublicDataset = PublicDataset {
    has_solutions: true,
    ..PublicDataset::new(
        "GSM8K: school word problems, each answered with a number",
        Origin::of("gsm8k", &["openai/grade-school-math"], "3101c7d5072418e28b9008a6636bde82a006892c"),
        &[("test", "grade_school_math/data/test.jsonl")],
        |text| text.lines().map(row).collect(),
    )
};

#[derive(Deserialize)]
struct Line {
    question: String,
    answer: String,
}

fn row(line: &str) -> Result<Row, String> {
    let Line { question, answer } = json(line)?;
    let (working, gold) = answer.rsplit_once("####").ok_or("its answer has no `####`")?;
    // Remove the calculator annotations, such as `<<48/2=24>>`, which repeat each sum.
    let solution: String =
        working.split("<<").map(|part| part.split_once(">>").map_or(part, |(_, rest)| rest)).collect();
    Ok(Row { question, free_gold: Some(gold.trim().into()), solution: Some(solution.trim().into()), ..Row::default() })
}
