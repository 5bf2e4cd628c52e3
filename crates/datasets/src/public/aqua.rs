//! AQuA-RAT (Ling et al., 2017; Apache-2.0). Its `.json` files are JSON Lines.

use super::{Pinned, Public, Row, letter_index};
use domain::{answer::last_statement, item::label};
use serde::Deserialize;

pub const DATASET: Public = Public {
    name: "aqua",
    summary: "AQuA-RAT: algebra word problems with five options",
    repositories: &["google-deepmind/AQuA"],
    commit: "26b64ed1f22208c6742f47df547dfd65088ec30d",
    files: &[
        Pinned {
            part: "dev",
            path: "dev.json",
            sha256: "4a52301d8a49ae0b286f8e697f9c5da1b109b247b825b47b4c6de34312dceec5",
        },
        Pinned {
            part: "test",
            path: "test.json",
            sha256: "de41581881ef95c5588c44ddc701c77fd480839241dd422a0d181262af24520c",
        },
    ],
    read: |text| text.lines().map(row).collect(),
    gold_is_first: false,
    has_solutions: true,
};

#[derive(Deserialize)]
struct Line {
    question: String,
    options: Vec<String>,
    rationale: String,
    correct: String,
}

fn row(line: &str) -> Result<Row, String> {
    let Line { question, options, rationale, correct } =
        serde_json::from_str(line).map_err(|error| error.to_string())?;
    // One row has each prefix twice.
    let unlabelled =
        |(index, option): (usize, &String)| option.trim().trim_start_matches(&format!("{})", label(index))).to_string();
    let options: Vec<String> = options.iter().enumerate().map(unlabelled).collect();
    Ok(Row { question, solution: solution(&rationale, &options), options, gold: letter_index(&correct)? })
}

/// The rationale before the line that gives the answer. One without such a line is not used.
fn solution(rationale: &str, options: &[String]) -> Option<String> {
    let statement = last_statement(rationale, options)?;
    let working = rationale[..rationale[..statement.span.start].rfind('\n')?].trim();
    (!working.is_empty()).then(|| working.into())
}
