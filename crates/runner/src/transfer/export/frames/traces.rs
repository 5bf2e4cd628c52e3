//! The table with a row for each trace.
//!
//! Most of a stored trace is its tests' evidence, which this table does not show. It is skipped without being parsed.

use crate::{
    output::{ByteStream, to_json},
    transfer::export::{
        parquet::{self, Column, named},
        trace_columns::{self, TraceRow},
    },
};
use domain::{
    Answer, Result,
    api::custom_test::custom_metric_name,
    experiment::{Cell, catalogue::MetricInfo},
    model::{Input, ReasoningKind},
    reply::{Reasoning, Status},
    trace::{Trace, TraceId},
};

use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use store::Store;

/// The fields of a stored trace that the table shows.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    model: String,
    dataset: String,
    condition: String,
    item: String,
    row: Option<usize>,
    sample: usize,
    repeat: usize,
    question: String,
    options: Vec<String>,
    gold: Option<Answer>,
    answer: Option<Answer>,
    stated_answer: Option<Answer>,
    status: Option<Status>,
    reasoning_kind: Option<ReasoningKind>,
    prompt: Input,
    text: String,
    steps: Vec<String>,
    scores: BTreeMap<String, f64>,
    void: Option<String>,
    metadata: BTreeMap<String, Value>,
}

/// A column of scores.
struct Metric {
    name: String,
    /// The values of a custom score, by trace id. They are stored apart from the traces.
    custom: Option<BTreeMap<String, Option<f64>>>,
}

struct Row {
    id: String,
    /// A trace that has only the [`Fields`], less those below.
    trace: Trace,
    prompt: String,
    /// A value for each of the score columns.
    scores: Vec<Option<f64>>,
    /// The user's own columns, as JSON.
    metadata: Option<String>,
}

impl TraceRow for Row {
    fn id(&self) -> &str {
        &self.id
    }

    fn trace(&self) -> &Trace {
        &self.trace
    }
}

impl Row {
    fn new(trace_id: TraceId, fields: Fields, metrics: &[Metric]) -> Result<Self> {
        let Fields { model, dataset, condition, item, row, sample, repeat, question, options, gold, answer, .. } =
            fields;
        let Fields { stated_answer, status, reasoning_kind, prompt, text, steps, scores, void, metadata, .. } = fields;
        let trace = Trace {
            cell: Cell { model, dataset, condition },
            item,
            row,
            sample,
            repeat,
            question,
            options,
            gold,
            answer,
            steps,
            reasoning: Reasoning { text, stated_answer, status, reasoning_kind, ..Reasoning::default() },

            ..Trace::default()
        };
        let metadata = (!metadata.is_empty()).then(|| to_json(&metadata)).transpose()?;
        let id = trace_id.id();
        let score = |Metric { name, custom }: &Metric| match custom {
            Some(values) => values.get(&id).copied().flatten().filter(|_| void.is_none()),
            None => scores.get(name).copied(),
        };
        Ok(Self { scores: metrics.iter().map(score).collect(), id, trace, prompt: prompt.to_string(), metadata })
    }
}

pub async fn stream(store: &Store, run: &str, infos: &[&MetricInfo]) -> Result<ByteStream> {
    let (mut columns, mut metrics) = (trace_columns::content(|row: &Row| &row.prompt), Vec::new());
    for (index, MetricInfo { name, .. }) in infos.iter().enumerate() {
        let custom =
            if custom_metric_name(name).is_some() { Some(store.custom_scores(run, name).await?) } else { None };
        metrics.push(Metric { name: name.clone(), custom });
        columns.push((name.clone(), Column::number(move |row: &Row| row.scores[index])));
    }
    columns.extend(named([
        ("reasoning_kind", Column::text(|row: &Row| Some(row.trace.reasoning.reasoning_kind?.name()))),
        ("row", Column::Integer(|row| row.trace.row)),
        ("metadata", Column::text(|row: &Row| row.metadata.as_deref())),
    ]));
    let row = move |trace_id, fields| {
        let row = Row::new(trace_id, fields, &metrics)?;
        let bytes =
            row.prompt.len() + 2 * row.trace.reasoning.text.len() + row.metadata.as_ref().map_or(0, String::len);
        Ok((row, bytes))
    };
    parquet::stream(columns, store.map_trace_fields(run, row))
}
