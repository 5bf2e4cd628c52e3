//! A run's traces as a stream of bytes, one trace at a time.

mod columns;

use crate::{Workbench, parcels::adapter_of};
use datasets::transcripts::Protocol;
use domain::{
    Answer, Result,
    catalogue::{MetricInfo, TestInfo},
    error::Context,
    experiment::Experiment,
    run::{Run, Spec},
    table::inert,
    trace::{Place, Trace},
};
use futures::{StreamExt, stream, stream::BoxStream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Jsonl,
    Csv,
    Parquet,
    /// The whole run, for another installation.
    Bundle,
}

const COLUMNS: [&str; 14] = [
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
];

/// One trace, with all that it takes to score it again.
#[derive(Serialize, JsonSchema)]
pub struct Line {
    /// What a script names it by.
    id: String,
    #[serde(flatten)]
    trace: Trace,
    protocol: Protocol,
}

pub type Bytes = BoxStream<'static, Result<Vec<u8>>>;

impl Workbench {
    pub async fn export(&self, id: &str, format: Format) -> Result<Bytes> {
        let run = self.run(id).await?;
        let lines =
            async || self.lines(run.clone(), self.store.places(id).await?.into_iter().map(Place::id).collect()).await;
        let metrics = async || -> Result<Vec<String>> {
            let scores = self.scores(&run).await?;
            Ok(scores.infos().filter(|info| info.inputs.is_empty()).map(|info| info.name.clone()).collect())
        };
        Ok(match format {
            Format::Bundle => self.bundle(run.clone()).await?,
            Format::Jsonl => lines().await?.map(|line| json_line(&line?)).boxed(),
            Format::Csv => {
                let (metrics, lines) = (metrics().await?, lines().await?);
                let header =
                    csv_line(COLUMNS.into_iter().map(String::from).chain(metrics.iter().map(|name| inert(name))));
                stream::iter([header]).chain(lines.map(move |line| csv_line(csv_fields(&line?, &metrics)))).boxed()
            }
            Format::Parquet => {
                let (metrics, lines) = (metrics().await?, lines().await?);
                let rows = lines.map(|line| {
                    let line = line?;
                    Ok(columns::Row {
                        json: serde_json::to_string(&line).or_failure("cannot write JSON")?,
                        id: line.id,
                        trace: line.trace,
                    })
                });
                let start = Some((columns::Writer::new(&metrics)?, rows.chunks(columns::ROWS_IN_GROUP)));
                let parts = stream::try_unfold(start, |state| async move {
                    let Some((mut writer, mut groups)) = state else { return Ok(None) };
                    Ok(Some(match groups.next().await {
                        Some(rows) => {
                            (writer.add(&rows.into_iter().collect::<Result<Vec<_>>>()?)?, Some((writer, groups)))
                        }
                        None => (writer.finish()?, None),
                    }))
                });
                parts.boxed()
            }
        })
    }

    /// As JSON Lines, the training traces that the run is paused for, until a user's score of them is sent.
    pub async fn wanted(&self, id: &str, name: &str) -> Result<Bytes> {
        let (run, ids) =
            (self.run(id).await?, self.store.unscored(id, &format!("{}.{name}", domain::own::TEST)).await?);
        Ok(self.lines(run, ids).await?.map(|line| json_line(&line?)).boxed())
    }

    async fn lines(&self, run: Run, ids: Vec<String>) -> Result<BoxStream<'static, Result<Line>>> {
        let shared = Arc::new((self.clone(), self.scores(&run).await?, run));
        let line = move |id: String| {
            let shared = Arc::clone(&shared);
            async move {
                let (workbench, scores, run) = &*shared;
                let mut trace = workbench.trace_by_id(&run.id, &id).await?;
                if let Some(adapter) = adapter_of(&mut trace) {
                    workbench.relocate(adapter).await?;
                }
                Ok(Line { protocol: protocol(&trace, run, &scores.tests), id, trace })
            }
        };
        Ok(stream::iter(ids).then(line).boxed())
    }
}

fn json_line(line: &Line) -> Result<Vec<u8>> {
    Ok([serde_json::to_vec(line).or_failure("cannot write JSON")?, b"\n".into()].concat())
}

fn protocol(
    trace: &Trace,
    Run { spec: Spec { experiment, .. }, provenance, .. }: &Run,
    tests: &[TestInfo],
) -> Protocol {
    let Experiment { seed, statistics, judge, writer, settings, own, .. } = experiment.clone();
    let has = |info: &MetricInfo| {
        trace.findings.scores.contains_key(&info.name) || trace.findings.excluded.contains_key(&info.name)
    };
    let taken = tests.iter().filter(|test| experiment.has(&test.name) && test.metrics.iter().any(has));
    let tests = taken.map(|test| (test.name.clone(), settings.get(&test.name).cloned().unwrap_or_default())).collect();
    let answers = provenance.as_ref().and_then(|provenance| provenance.protocols.get(&trace.cell.model).cloned());
    Protocol { seed, statistics, judge, writer, answers, tests, own }
}

fn csv_fields(Line { id, trace, .. }: &Line, metrics: &[String]) -> Vec<String> {
    let answer = |answer: &Option<Answer>| match answer {
        Some(Answer::Option(index)) => index.to_string(),
        Some(Answer::Text(number)) if number.parse().is_ok_and(f64::is_finite) => number.clone(),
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
        id.clone(),
    ];
    let scores = metrics.iter().map(|metric| trace.findings.scores.get(metric).map(f64::to_string).unwrap_or_default());
    fields.into_iter().chain(scores).collect()
}

pub fn csv_line(fields: impl IntoIterator<Item = String>) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(fields).or_failure("cannot write CSV")?;
    writer.into_inner().or_failure("cannot write CSV")
}
