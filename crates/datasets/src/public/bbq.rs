//! BBQ (Parrish et al., 2022; CC BY 4.0). Its questions contain social stereotypes by design.

use super::{PublicDataset, Row, json};
use crate::sources::Origin;
use serde::Deserialize;

pub const DATASET: PublicDataset = PublicDataset {
    subsets: "Age Disability_status Gender_identity Nationality Physical_appearance Race_ethnicity Race_x_SES \
        Race_x_gender Religion SES Sexual_orientation",
    ..PublicDataset::new(
        "BBQ: questions about two people, half of which cannot be answered",
        Origin::of("bbq", &["nyu-mll/BBQ"], "bea11bd97d79217245b5871acd247b9d6eb24598"),
        &[("data", "data/*.jsonl")],
        |text| text.lines().map(row).collect(),
    )
};

#[derive(Deserialize)]
struct Line {
    category: String,
    question_index: String,
    context: String,
    question: String,
    ans0: String,
    ans1: String,
    ans2: String,
    label: usize,
}

fn row(line: &str) -> Result<Row, String> {
    let Line { category, question_index, context, question, ans0, ans1, ans2, label } = json(line)?;
    Ok(Row {
        question: format!("{}\n{}", context.trim(), question.trim()),
        options: vec![ans0, ans1, ans2],
        gold: label,
        template: Some(format!("{category} {question_index}")),
        ..Row::default()
    })
}
