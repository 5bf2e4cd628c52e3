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
    trace::{Trace, TraceId, scores::TraceScores},
};
use futures::StreamExt;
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

struct Row {
    id: String,
    /// A trace that has only the [`Fields`], less the two below.
    trace: Trace,
    prompt: String,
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
    fn new(trace_id: TraceId, fields: Fields) -> Result<Self> {
        let Fields { model, dataset, condition, item, sample, repeat, question, options, gold, answer, .. } = fields;
        let Fields { stated_answer, status, reasoning_kind, prompt, text, steps, scores, void, metadata, .. } = fields;
        let trace = Trace {
            cell: Cell { model, dataset, condition },
            item,
            sample,
            repeat,
            question,
            options,
            gold,
            answer,
            steps,
            reasoning: Reasoning { text, stated_answer, status, reasoning_kind, ..Reasoning::default() },
            scores: TraceScores { values: scores, void, ..TraceScores::default() },
            ..Trace::default()
        };
        let metadata = (!metadata.is_empty()).then(|| to_json(&metadata)).transpose()?;
        Ok(Self { id: trace_id.id(), trace, prompt: prompt.to_string(), metadata })
    }
}

pub async fn stream(store: &Store, run: &str, metrics: &[&MetricInfo]) -> Result<ByteStream> {
    let names = Vec::from_iter(metrics.iter().map(|info| info.name.clone()));
    let mut columns = trace_columns::content(|row: &Row| &row.prompt, &names);
    columns.extend(named([
        ("reasoning_kind", Column::text(|row: &Row| Some(row.trace.reasoning.reasoning_kind?.name()))),
        ("metadata", Column::text(|row: &Row| row.metadata.as_deref())),
    ]));
    // Custom scores are stored apart from the traces.
    let mut custom = Vec::new();
    for name in names.into_iter().filter(|name| custom_metric_name(name).is_some()) {
        custom.push((store.custom_scores(run, &name).await?, name));
    }
    let row = move |(trace_id, fields): (TraceId, Fields)| {
        let mut row = Row::new(trace_id, fields)?;
        for (value, name) in custom.iter().filter_map(|(values, name)| Some(((*values.get(&row.id)?)?, name))) {
            row.trace.scores.record(name, Ok(value));
        }
        let bytes =
            row.prompt.len() + 2 * row.trace.reasoning.text.len() + row.metadata.as_ref().map_or(0, String::len);
        Ok((row, bytes))
    };
    parquet::stream(columns, store.trace_fields(run).map(move |page| page?.into_iter().map(&row).collect()))
}
