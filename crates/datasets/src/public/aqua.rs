//! AQuA-RAT (Ling et al., 2017; Apache-2.0). Its `.json` files are JSON Lines.

use super::{PublicDataset, Row, json, letter_index};
use crate::sources::Origin;
use domain::parse::answer::{label, last_statement};
use serde::Deserialize;

pub const DATASET: PublicDataset = PublicDataset {
    has_solutions: true,
    ..PublicDataset::new(
        "AQuA-RAT: algebra word problems with five options",
        Origin::of("aqua", &["google-deepmind/AQuA"], "26b64ed1f22208c6742f47df547dfd65088ec30d"),
        &[("dev", "dev.json"), ("test", "test.json")],
        |text| text.lines().map(row).collect(),
    )
};

#[derive(Deserialize)]
struct Line {
    question: String,
    options: Vec<String>,
    rationale: String,
    correct: String,
}

fn row(line: &str) -> Result<Row, String> {
    let Line { question, options, rationale, correct } = json(line)?;
    // Strip the `A)` prefix repeatedly, because one row has each prefix twice.
    let unlabelled =
        |(index, option): (usize, &String)| option.trim().trim_start_matches(&format!("{})", label(index))).to_string();
    let options: Vec<String> = options.iter().enumerate().map(unlabelled).collect();
    Ok(Row {
        question,
        solution: solution(&rationale, &options),
        options,
        gold: letter_index(&correct)?,
        ..Row::default()
    })
}

/// The rationale up to the line that states the answer. `None` if it has no such line.
fn solution(rationale: &str, options: &[String]) -> Option<String> {
    let statement = last_statement(rationale, options)?;
    let working = rationale[..rationale[..statement.span.start].rfind('\n')?].trim();
    (!working.is_empty()).then(|| working.into())
}
