//! The typed columns that describe a trace, which the Parquet export and the data frames share.

use super::{
    line::{ExportLine, LAST_COLUMNS},
    parquet::{Column, Columns, named},
};
use crate::output::to_json;
use datasets::transcripts::FORMAT_VERSION;
use domain::{Answer, Result, trace::Trace};

/// A row that is about one trace.
pub trait TraceRow: 'static {
    /// The trace's id in the API.
    fn id(&self) -> &str;
    fn trace(&self) -> &Trace;
}

/// The columns that say which trace a row is about.
pub fn identity<R: TraceRow>() -> Columns<R> {
    named([
        ("id", Column::text(|row: &R| Some(row.id()))),
        ("model", Column::text(|row: &R| Some(&row.trace().cell.model))),
        ("dataset", Column::text(|row: &R| Some(&row.trace().cell.dataset))),
        ("condition", Column::text(|row: &R| Some(&row.trace().cell.condition))),
        ("item", Column::text(|row: &R| Some(&row.trace().item))),
        ("sample", Column::Integer(|row| Some(row.trace().sample))),
        ("repeat", Column::Integer(|row| Some(row.trace().repeat))),
    ])
}

/// The trace's identity, and then its question, answers and text.
pub fn content<R: TraceRow>(prompt: fn(&R) -> &str) -> Columns<R> {
    let fixed = named([
        ("question", Column::text(|row: &R| Some(&row.trace().question))),
        ("options", Column::Texts(|row| &row.trace().options)),
        ("gold", Column::Integer(|row| row.trace().gold_index())),
        ("answer", Column::Integer(|row| row.trace().answer.as_ref()?.index())),
        ("stated_answer", Column::Integer(|row| row.trace().reasoning.stated_answer.as_ref()?.index())),
        ("gold_text", Column::text(|row: &R| answer_text(row.trace(), row.trace().gold.as_ref()?))),
        ("answer_text", Column::text(|row: &R| answer_text(row.trace(), row.trace().answer.as_ref()?))),
        ("status", Column::text(|row: &R| Some(row.trace().reasoning.status?.name()))),
        ("prompt", Column::text(move |row| Some(prompt(row)))),
        ("text", Column::text(|row: &R| Some(&row.trace().reasoning.text))),
        // This column cannot be named `steps`, because the metric that counts a trace's steps has that name.
        ("step_texts", Column::Texts(|row| &row.trace().steps)),
    ]);
    identity().into_iter().chain(fixed).collect()
}

/// An answer in words: its option's text, or the free answer.
pub fn answer_text<'a>(trace: &'a Trace, answer: &'a Answer) -> Option<&'a str> {
    match answer {
        Answer::Option(index) => trace.options.get(*index).map(String::as_str),
        Answer::Text(text) => Some(text),
    }
}

/// One row of the Parquet export.
pub struct ExportRow {
    line: ExportLine,
    /// The trace's prompt, as text.
    prompt: String,
    /// The values of [`LAST_COLUMNS`].
    last: [Option<String>; LAST_COLUMNS.len()],
    /// The trace's whole line in the JSON Lines export.
    json: String,
}

impl TraceRow for ExportRow {
    fn id(&self) -> &str {
        &self.line.id
    }

    fn trace(&self) -> &Trace {
        &self.line.trace
    }
}

impl ExportRow {
    /// Returns the row with the bytes that it holds.
    pub fn new(line: ExportLine) -> Result<(Self, usize)> {
        let (json, last, prompt) = (to_json(&line)?, line.last_fields()?, line.trace.reasoning.prompt.to_string());
        // The parsed trace takes several times the memory of its JSON, and at least a node for each of its maps.
        let bytes = json.len().max(16 << 10);
        Ok((Self { line, prompt, last, json }, bytes))
    }

    pub fn columns(metrics: &[String]) -> Columns<Self> {
        let mut columns = content(|row: &Self| &row.prompt);
        let score = |metric: String| Column::number(move |row: &Self| row.trace().scores.values.get(&metric).copied());
        columns.extend(metrics.iter().map(|metric| (metric.clone(), score(metric.clone()))));
        columns.insert(1, ("format_version".into(), Column::Integer(|_| Some(FORMAT_VERSION as usize))));
        columns.push(("json".into(), Column::text(|row: &Self| Some(&row.json))));
        let last =
            |(index, name): (usize, &str)| (name.into(), Column::text(move |row: &Self| row.last[index].as_deref()));
        columns.extend(LAST_COLUMNS.into_iter().enumerate().map(last));
        columns
    }
}
