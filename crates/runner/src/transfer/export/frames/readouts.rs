//! The table of readouts: a row for each option of each readout, or one row if the question has no options.

use crate::transfer::export::{
    parquet::{Column, Columns, named},
    trace_columns::{self, TraceRow},
};
use domain::{
    Answer,
    model::readout::Readout,
    trace::{Trace, TraceId},
};
use std::sync::Arc;

/// What the rows of one readout share.
struct Source {
    id: String,
    /// The trace, without its texts and its evidence.
    trace: Arc<Trace>,
    readout: Readout,
    answer: Option<Answer>,
}

pub struct Row {
    source: Arc<Source>,
    option: Option<usize>,
}

impl TraceRow for Row {
    fn id(&self) -> &str {
        &self.source.id
    }

    fn trace(&self) -> &Trace {
        &self.source.trace
    }
}

impl Row {
    fn readout(&self) -> &Readout {
        &self.source.readout
    }
}

pub fn rows(traces: Vec<(TraceId, Trace)>) -> Vec<(Row, usize)> {
    let mut rows = Vec::new();
    for (trace_id, Trace { cell, item, sample, repeat, evidence, .. }) in traces {
        let trace = Arc::new(Trace { cell, item, sample, repeat, ..Trace::default() });
        for readout in evidence.readouts {
            let (answer, count) = (readout.outcome().answer, readout.probs.len());
            let readout = Readout { prompt: String::new(), ..readout };
            let source = Arc::new(Source { id: trace_id.id(), trace: Arc::clone(&trace), readout, answer });
            let options = (0..count.max(1)).map(|option| (count > 0).then_some(option));
            rows.extend(options.map(|option| (Row { source: Arc::clone(&source), option }, 0)));
        }
    }
    rows
}

pub fn columns() -> Columns<Row> {
    let mut columns = trace_columns::identity();
    columns.extend(named([
        ("test", Column::text(|row: &Row| Some(&row.readout().test))),
        ("variant", Column::text(|row: &Row| row.readout().variant.as_deref())),
        ("cut", Column::Integer(|row| Some(row.readout().cut))),
        ("option", Column::Integer(|row| row.option)),
        ("candidate", Column::text(|row: &Row| row.readout().candidates.get(row.option?).map(String::as_str))),
        ("probability", Column::number(|row: &Row| row.readout().measured(row.option?))),
        ("share", Column::number(|row: &Row| row.readout().known_share(row.option?))),
        ("is_answer", Column::Flag(|row| Some(row.source.answer.as_ref()?.index() == Some(row.option?)))),
        ("said", Column::text(|row: &Row| row.readout().said.as_deref())),
    ]));
    columns
}
