//! A run's traces as a stream of bytes, a few traces at a time.

mod columns;

use crate::{Workbench, parcels::adapter_of};
use datasets::transcripts::{FORMAT_VERSION, Protocol};
use domain::{
    Answer, Result,
    catalogue::{MetricInfo, TestInfo},
    error::Context,
    experiment::Experiment,
    run::{Run, Spec},
    table::inert,
    trace::{Place, Trace},
};
use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use methods::suite;
use schemars::JsonSchema;
use serde::Serialize;
use std::{collections::HashSet, sync::Arc};

const COLUMNS: [&str; 15] = [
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

/// One trace, with all that it takes to score it again.
#[derive(Serialize, JsonSchema)]
pub struct Line {
    /// What a script names it by.
    id: String,
    #[serde(flatten)]
    trace: Trace,
    protocol: Protocol,
    /// It rises only if a field comes to mean something else.
    format_version: u32,
}

pub type Bytes = BoxStream<'static, Result<Vec<u8>>>;

impl Workbench {
    pub async fn export_jsonl(&self, id: &str) -> Result<Bytes> {
        Ok(self.written(self.run(id).await?, json_line))
    }

    pub async fn export_csv(&self, id: &str) -> Result<Bytes> {
        let run = self.run(id).await?;
        let metrics = self.taken_metrics(&run).await?;
        let header = csv_line(COLUMNS.into_iter().map(String::from).chain(metrics.iter().map(|name| inert(name))));
        let rows = self.written(run, move |line| csv_line(csv_fields(line, &metrics)));
        Ok(stream::iter([header]).chain(rows).boxed())
    }

    pub async fn export_parquet(&self, id: &str) -> Result<Bytes> {
        let run = self.run(id).await?;
        let writer = columns::Writer::new(&self.taken_metrics(&run).await?)?;
        let row = |line: Line| {
            let json = serde_json::to_string(&line).or_failure("cannot write JSON")?;
            Ok(columns::Row { json, id: line.id, trace: line.trace })
        };
        let rows = self.lines(run).map_ok(move |lines| stream::iter(lines).map(row)).try_flatten();
        let start = Some((writer, rows.chunks(columns::ROWS_IN_GROUP)));
        let parts = stream::try_unfold(start, |state| async move {
            let Some((mut writer, mut groups)) = state else { return Ok(None) };
            Ok(Some(match groups.next().await {
                Some(rows) => (writer.add(&rows.into_iter().collect::<Result<Vec<_>>>()?)?, Some((writer, groups))),
                None => (writer.finish()?, None),
            }))
        });
        Ok(parts.boxed())
    }

    /// As JSON Lines, the training traces that the run is paused for, until a user's score of them is sent.
    pub async fn wanted(&self, id: &str, name: &str) -> Result<Bytes> {
        let ids = self.store.unscored(id, &format!("{}.{name}", domain::own::TEST)).await?;
        let writer = LineWriter::of(self, self.run(id).await?);
        let line = move |id: String| {
            let writer = Arc::clone(&writer);
            async move {
                let trace = writer.workbench.trace_by_id(&writer.run.id, &id).await?;
                json_line(&writer.line(id, trace).await?)
            }
        };
        Ok(stream::iter(ids).then(line).boxed())
    }

    fn written(&self, run: Run, write: impl Fn(&Line) -> Result<Vec<u8>> + Send + 'static) -> Bytes {
        self.lines(run).map(move |lines| Ok(lines?.iter().map(&write).collect::<Result<Vec<_>>>()?.concat())).boxed()
    }

    fn lines(&self, run: Run) -> BoxStream<'static, Result<Vec<Line>>> {
        let (traces, writer) = (self.store.traces(&run.id), LineWriter::of(self, run));
        let lines = move |traces: Vec<(Place, Trace)>| {
            let writer = Arc::clone(&writer);
            async move {
                let mut lines = Vec::new();
                for (place, trace) in traces {
                    lines.push(writer.line(place.id(), trace).await?);
                }
                Ok(lines)
            }
        };
        traces.and_then(lines).boxed()
    }

    /// The scores that some trace has, or has a reason for lacking, in the report's order. With no trace, all.
    async fn taken_metrics(&self, run: &Run) -> Result<Vec<String>> {
        let (mut taken, mut pages) = (HashSet::new(), self.store.bare_measurements(&run.id));
        while let Some(rows) = pages.try_next().await? {
            taken.extend(rows.into_iter().flat_map(|(_, row)| row.scores.into_keys().chain(row.excluded.into_keys())));
        }
        let is_taken = |name: &String| taken.is_empty() || taken.contains(name) || domain::own::name_of(name).is_some();
        let infos = suite::infos(&run.spec.experiment).into_iter().flat_map(|test| test.metrics);
        Ok(infos.filter(|info| info.inputs.is_empty()).map(|info| info.name).filter(is_taken).collect())
    }
}

struct LineWriter {
    workbench: Workbench,
    run: Run,
    tests: Vec<TestInfo>,
}

impl LineWriter {
    fn of(workbench: &Workbench, run: Run) -> Arc<Self> {
        Arc::new(Self { workbench: workbench.clone(), tests: suite::infos(&run.spec.experiment), run })
    }

    async fn line(&self, id: String, mut trace: Trace) -> Result<Line> {
        if let Some(adapter) = adapter_of(&mut trace) {
            self.workbench.relocate(adapter).await?;
        }
        let (protocol, trace) = self.workbench.shown((protocol(&trace, &self.run, &self.tests), trace))?;
        Ok(Line { protocol, id, trace, format_version: FORMAT_VERSION })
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
    let Experiment { seed, statistics, judge, writer, settings, own, generation, .. } = experiment;
    let has = |info: &MetricInfo| {
        trace.findings.scores.contains_key(&info.name) || trace.findings.excluded.contains_key(&info.name)
    };
    let taken = tests.iter().filter(|test| experiment.has(&test.name) && test.metrics.iter().any(has));
    let tests = taken.map(|test| (test.name.clone(), settings.get(&test.name).cloned().unwrap_or_default())).collect();
    let answers = provenance.as_ref().and_then(|provenance| provenance.protocols.get(&trace.cell.model).cloned());
    let (judge, writer, own) = (judge.clone(), writer.clone(), own.clone());
    let (unfinished, steps) = (Some(generation.unfinished), Some(generation.steps));
    let earlier_rules = provenance.as_ref().is_some_and(|provenance| provenance.earlier_rules);
    Protocol {
        seed: *seed,
        statistics: *statistics,
        judge,
        writer,
        answers,
        unfinished,
        steps,
        earlier_rules,
        tests,
        own,
    }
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
        FORMAT_VERSION.to_string(),
    ];
    let scores = metrics.iter().map(|metric| trace.findings.scores.get(metric).map(f64::to_string).unwrap_or_default());
    fields.into_iter().chain(scores).collect()
}

pub fn csv_line(fields: impl IntoIterator<Item = String>) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(fields).or_failure("cannot write CSV")?;
    writer.into_inner().or_failure("cannot write CSV")
}
