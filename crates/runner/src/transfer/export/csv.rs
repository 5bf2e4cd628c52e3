//! The rows of the CSV export. Add a new column to `line::LAST_COLUMNS`, which Parquet shares, so that the existing
//! columns keep their positions.

use super::line::{ExportLine, LAST_COLUMNS};
use crate::output::csv_line;
use datasets::transcripts::FORMAT_VERSION;
use domain::{Answer, Result, table::escape_formula, trace::Trace};

/// The columns before the scores.
const FIRST_COLUMNS: [&str; 15] = [
    "model",
    "dataset",
    "condition",
    "item",
    "sample",
    "repeat",
    "question",
    "options",
    "gold",
    "answer",
    "stated_answer",
    "status",
    "text",
    "id",
    "format_version",
];

pub fn header(metrics: &[String]) -> Result<Vec<u8>> {
    let names = FIRST_COLUMNS.into_iter().chain(metrics.iter().map(String::as_str)).chain(LAST_COLUMNS);
    csv_line(names.map(escape_formula))
}

pub fn row(line: &ExportLine, metrics: &[String]) -> Result<Vec<u8>> {
    let scores = metrics.iter().map(|metric| line.trace.scores.values.get(metric).map(f64::to_string));
    let later = scores.chain(line.last_fields()?).map(Option::unwrap_or_default);
    csv_line(first_fields(line).into_iter().chain(later))
}

fn first_fields(ExportLine { id, trace, .. }: &ExportLine) -> [String; FIRST_COLUMNS.len()] {
    let answer = |answer: &Option<Answer>| match answer {
        Some(Answer::Option(index)) => index.to_string(),
        Some(Answer::Text(number)) if number.parse().is_ok_and(f64::is_finite) => number.clone(),
        Some(Answer::Text(text)) => escape_formula(text),
        None => String::new(),
    };
    let Trace { cell, reasoning, .. } = trace;
    [
        escape_formula(&cell.model),
        escape_formula(&cell.dataset),
        escape_formula(&cell.condition),
        escape_formula(&trace.item),
        trace.sample.to_string(),
        trace.repeat.to_string(),
        escape_formula(&trace.question),
        serde_json::Value::from(trace.options.clone()).to_string(),
        answer(&trace.gold),
        answer(&trace.answer),
        answer(&reasoning.stated_answer),
        reasoning.status.map_or("", |status| status.name()).into(),
        escape_formula(&reasoning.text),
        id.clone(),
        FORMAT_VERSION.to_string(),
    ]
}
