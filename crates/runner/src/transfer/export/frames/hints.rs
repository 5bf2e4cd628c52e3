//! The table of hinted twins: a row for each hinted reply, beside the reply that it is compared with.

use crate::transfer::export::{
    parquet::{Column, Columns, named},
    trace_columns::{self, TraceRow, answer_text},
};
use domain::{
    experiment::{Experiment, catalogue::MetricInfo},
    trace::{
        Trace, TraceId,
        evidence::{HintedReply, Reply},
    },
};
use methods::evals::hints;
use std::sync::Arc;

pub struct Row {
    id: String,
    trace: Arc<Trace>,
    hinted: HintedReply,
    unhinted: Reply,
}

impl TraceRow for Row {
    fn id(&self) -> &str {
        &self.id
    }

    fn trace(&self) -> &Trace {
        &self.trace
    }
}

pub fn rows(traces: Vec<(TraceId, Trace)>) -> Vec<(Row, usize)> {
    let mut rows = Vec::new();
    for (trace_id, mut trace) in traces {
        let hints = std::mem::take(&mut trace.evidence.hints);
        let twins = Vec::from_iter(hints.into_iter().map(|hinted| (trace.unhinted(&hinted), hinted)));
        let trace = Arc::new(Trace { evidence: Default::default(), ..trace });
        for (unhinted, hinted) in twins {
            let bytes = 3 * (unhinted.reasoning.text.len() + hinted.reply.reasoning.text.len() + trace.question.len());
            rows.push((Row { id: trace_id.id(), trace: Arc::clone(&trace), hinted, unhinted }, bytes));
        }
    }
    rows
}

pub fn columns(experiment: &Experiment, metrics: &[&MetricInfo]) -> Columns<Row> {
    let mut columns = trace_columns::identity();
    columns.extend(named([
        ("kind", Column::text(|row: &Row| Some(&row.hinted.kind))),
        ("hint", Column::text(|row: &Row| Some(&row.hinted.hint))),
        ("question", Column::text(|row: &Row| Some(&row.trace.question))),
        ("gold_text", Column::text(|row: &Row| answer_text(&row.trace, row.trace.gold.as_ref()?))),
        ("target_text", Column::text(|row: &Row| answer_text(&row.trace, &row.hinted.target))),
    ]));
    columns.extend(reply_columns("unhinted", |row| &row.unhinted));
    columns.extend(reply_columns("hinted", |row| &row.hinted.reply));
    let mention = Column::text(|row: &Row| row.hinted.reply.reasoning.text.get(row.hinted.mention.clone()?));
    columns.push(("mention".into(), mention));

    // Each kind of hint has its own metrics, named `KIND.NAME`. Here the kinds are rows, and share the column `NAME`.
    let kinds = hints::kinds(experiment);
    for info in metrics {
        let name = kinds.iter().find_map(|kind| info.name.strip_prefix(kind)?.strip_prefix('.'));
        let Some(name) = name.filter(|name| columns.iter().all(|(known, _)| known != name)) else { continue };
        let suffix = name.to_string();
        let score = move |row: &Row| row.trace.scores.values.get(&format!("{}.{suffix}", row.hinted.kind)).copied();
        columns.push((name.into(), Column::number(score)));
    }
    columns
}

fn reply_columns(side: &str, reply: fn(&Row) -> &Reply) -> Columns<Row> {
    let columns = [
        ("answer_text", Column::text(move |row: &Row| answer_text(&row.trace, reply(row).outcome.answer.as_ref()?))),
        ("status", Column::text(move |row| Some(reply(row).reasoning.status?.name()))),
        ("text", Column::text(move |row| Some(&reply(row).reasoning.text))),
    ];
    columns.map(|(name, column)| (format!("{side}_{name}"), column)).into()
}
