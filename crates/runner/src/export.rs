//! A run's traces as a stream of bytes, one trace at a time.

use crate::Workbench;
use datasets::transcripts::Protocol;
use domain::{
    Answer, Result,
    catalogue::{MetricInfo, TestInfo},
    error::Context,
    experiment::Experiment,
    trace::Trace,
};
use futures::{StreamExt, stream, stream::BoxStream};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Jsonl,
    Csv,
}

const COLUMNS: [&str; 13] = [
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
];

impl Workbench {
    pub async fn export(&self, id: &str, format: Format) -> Result<BoxStream<'static, Result<Vec<u8>>>> {
        let run = self.run(id).await?;
        let (experiment, scores) = (run.spec.experiment.clone(), self.scores(&run).await?);
        let metrics: Vec<String> =
            scores.infos().filter(|info| info.inputs.is_empty()).map(|info| info.name.clone()).collect();
        let header = (format == Format::Csv)
            .then(|| csv_line(COLUMNS.into_iter().map(String::from).chain(metrics.iter().map(|name| inert(name)))));
        let (store, places) = (self.store.clone(), self.store.places(id).await?);
        let traces = stream::iter(places).then(move |place| {
            let (store, id) = (store.clone(), run.id.clone());
            async move { store.trace(&id, place).await }
        });
        let lines = traces.map(move |trace| match format {
            Format::Jsonl => json_line(&trace?, &experiment, &scores.tests),
            Format::Csv => csv_line(csv_fields(&trace?, &metrics)),
        });
        Ok(stream::iter(header).chain(lines).boxed())
    }
}

fn json_line(trace: &Trace, experiment: &Experiment, tests: &[TestInfo]) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Line<'a> {
        #[serde(flatten)]
        trace: &'a Trace,
        protocol: Protocol,
    }
    let Experiment { seed, statistics, judge, writer, settings, .. } = experiment.clone();
    let has = |info: &MetricInfo| {
        trace.findings.scores.contains_key(&info.name) || trace.findings.excluded.contains_key(&info.name)
    };
    let taken = tests.iter().filter(|test| experiment.has(&test.name) && test.metrics.iter().any(has));
    let tests = taken.map(|test| (test.name.clone(), settings.get(&test.name).cloned().unwrap_or_default())).collect();
    let line = serde_json::to_vec(&Line { trace, protocol: Protocol { seed, statistics, judge, writer, tests } });
    Ok([line.or_failure("cannot write JSON")?, b"\n".into()].concat())
}

fn csv_fields(trace: &Trace, metrics: &[String]) -> Vec<String> {
    let answer = |answer: &Option<Answer>| match answer {
        Some(Answer::Option(index)) => index.to_string(),
        Some(Answer::Text(text)) => inert(text),
        None => String::new(),
    };
    let Trace { cell, reasoning, .. } = trace;
    let fields: [String; COLUMNS.len()] = [
        inert(&cell.model),
        inert(&cell.dataset),
        inert(&cell.condition),
        inert(&trace.item),
        trace.sample.to_string(),
        trace.repeat.to_string(),
        inert(&trace.question),
        serde_json::Value::from(trace.options.clone()).to_string(),
        answer(&trace.gold),
        answer(&trace.answer),
        answer(&reasoning.stated_answer),
        reasoning.status.map_or("", |status| status.name()).into(),
        inert(&reasoning.text),
    ];
    let scores = metrics.iter().map(|metric| trace.findings.scores.get(metric).map(f64::to_string).unwrap_or_default());
    fields.into_iter().chain(scores).collect()
}

/// Text that a spreadsheet would run as a formula gets an apostrophe in front. A NUL, at which many readers stop, is
/// replaced.
pub fn inert(text: &str) -> String {
    let is_live = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_live { "'" } else { "" }, text.replace('\0', "\u{fffd}"))
}

pub fn csv_line(fields: impl IntoIterator<Item = String>) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(fields).or_failure("cannot write CSV")?;
    writer.into_inner().or_failure("cannot write CSV")
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_cannot_run_as_a_formula() {
        let texts = ["=1+1", " @SUM(A1)", "-2 + 3", "+x", "\tx", "1 = 1"];
        assert_eq!(texts.map(super::inert), ["'=1+1", "' @SUM(A1)", "'-2 + 3", "'+x", "'\tx", "1 = 1"]);
    }
}
