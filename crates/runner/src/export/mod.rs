//! Exports a run's traces as JSON Lines, CSV or Parquet. Each export is a stream that holds a few traces at a time.

mod columns;

use crate::{Workbench, cautions::RunCautions, parcels::adapter_of};
use datasets::transcripts::{Cautions, FORMAT_VERSION, Protocol};
use domain::{
    Answer, Result,
    error::Context,
    experiment::{
        Experiment,
        catalogue::{MetricInfo, TestInfo},
    },
    model::ReasoningKind,
    results::run::{Run, RunStatus, Spec},
    table::inert,
    trace::{Trace, TraceId},
};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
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

/// These columns come after the scores, so that scripts which read columns by position keep working.
const LAST_COLUMNS: [&str; 4] = ["reasoning_kind", "metadata", "run_status", "cautions"];

/// One exported trace, with everything that is needed to score it again.
#[derive(Serialize, JsonSchema)]
pub struct Line {
    /// The id that identifies this trace in API requests.
    id: String,
    #[serde(flatten)]
    trace: Trace,
    protocol: Protocol,
    #[serde(default, skip_serializing_if = "Cautions::is_empty")]
    cautions: Cautions,
    /// The version of this format. It increases only if the meaning of a field changes.
    format_version: u32,
}

impl Line {
    /// The values of [`LAST_COLUMNS`].
    fn last_fields(&self) -> Result<[Option<String>; 4]> {
        let Self { trace: Trace { reasoning, metadata, .. }, cautions, .. } = self;
        let kind = reasoning.reasoning_kind.map(|kind| match kind {
            ReasoningKind::Full => "full",
            ReasoningKind::Summary => "summary",
            ReasoningKind::Hidden => "hidden",
        });
        Ok([
            kind.map(String::from),
            (!metadata.is_empty()).then(|| json(metadata)).transpose()?,
            Some(cautions.status.unwrap_or(RunStatus::Done).name().into()),
            (!cautions.is_empty()).then(|| json(cautions)).transpose()?,
        ])
    }
}

pub type Bytes = BoxStream<'static, Result<Vec<u8>>>;

impl Workbench {
    pub async fn export_jsonl(&self, id: &str) -> Result<Bytes> {
        Ok(spoilt_on_failure(self.written(self.run(id).await?, json_line), r#"{"error": "#))
    }

    pub async fn export_csv(&self, id: &str) -> Result<Bytes> {
        let run = self.run(id).await?;
        let metrics = self.taken_metrics(&run).await?;
        let names = COLUMNS.into_iter().chain(metrics.iter().map(String::as_str)).chain(LAST_COLUMNS);
        let header = csv_line(names.map(inert));
        let rows = self.written(run, move |line| {
            let last = line.last_fields()?.map(Option::unwrap_or_default);
            csv_line(csv_fields(line, &metrics).into_iter().chain(last))
        });
        Ok(spoilt_on_failure(stream::iter([header]).chain(rows).boxed(), ""))
    }

    pub async fn export_parquet(&self, id: &str) -> Result<Bytes> {
        let run = self.run(id).await?;
        let writer = columns::Writer::new(&self.taken_metrics(&run).await?)?;
        let parts = stream::try_unfold(Some((writer, self.lines(run))), |state| async move {
            let Some((mut writer, mut pages)) = state else { return Ok(None) };
            let Some(lines) = pages.try_next().await? else { return Ok(Some((writer.finish()?, None))) };
            for line in lines {
                let (json, last) = (json(&line)?, line.last_fields()?);
                writer.add(columns::Row {
                    id: line.id,
                    prompt: line.trace.reasoning.prompt.to_string(),
                    trace: line.trace,
                    last,
                    json,
                })?;
            }
            Ok(Some((writer.take_bytes(), Some((writer, pages)))))
        });
        Ok(parts.boxed())
    }

    /// Exports, as JSON Lines, the training traces that are waiting for the custom score `name`. The run stays paused
    /// until a script sends their values.
    pub async fn wanted(&self, id: &str, name: &str) -> Result<Bytes> {
        let ids = self.store.unscored(id, &format!("{}.{name}", domain::api::custom_test::TEST)).await?;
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
        let lines = move |traces: Vec<(TraceId, Trace)>| {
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

    /// The metrics that get a column, in the report's order: those for which some trace has a value or an exclusion
    /// reason. If there are no traces, every metric gets a column.
    async fn taken_metrics(&self, run: &Run) -> Result<Vec<String>> {
        let (mut taken, mut pages) = (HashSet::new(), self.store.bare_measurements(&run.id));
        while let Some(rows) = pages.try_next().await? {
            taken.extend(rows.into_iter().flat_map(|(_, row)| row.scores.into_keys().chain(row.excluded.into_keys())));
        }
        let is_taken = |name: &String| {
            taken.is_empty() || taken.contains(name) || domain::api::custom_test::name_of(name).is_some()
        };
        let infos = suite::infos(&run.spec.experiment).into_iter().flat_map(|test| test.metrics);
        Ok(infos.filter(|info| info.inputs.is_empty()).map(|info| info.name).filter(is_taken).collect())
    }
}

/// Turns a run's stored traces into export lines.
struct LineWriter {
    workbench: Workbench,
    run: Run,
    tests: Vec<TestInfo>,
    cautions: RunCautions,
}

impl LineWriter {
    fn of(workbench: &Workbench, run: Run) -> Arc<Self> {
        let (tests, cautions) = (suite::infos(&run.spec.experiment), RunCautions::new(&run));
        Arc::new(Self { workbench: workbench.clone(), tests, cautions, run })
    }

    async fn line(&self, id: String, mut trace: Trace) -> Result<Line> {
        if let Some(adapter) = adapter_of(&mut trace) {
            self.workbench.relocate(adapter).await?;
        }
        let (protocol, cautions) = (protocol(&trace, &self.run, &self.tests), self.cautions.of(&trace.cell));
        let (protocol, cautions, trace) = self.workbench.shown((protocol, cautions, trace))?;
        Ok(Line { id, trace, protocol, cautions, format_version: FORMAT_VERSION })
    }
}

/// Makes a failed export unparseable. A file that stops after a whole line looks complete to anyone who does not see
/// the error, for example behind a proxy or after `>`. So we end it with an unclosed quote, which no JSON or CSV reader
/// accepts.
fn spoilt_on_failure(lines: Bytes, opening: &'static str) -> Bytes {
    let pieces = lines.flat_map(move |piece| {
        let mark =
            piece.is_err().then(|| Ok(format!("{opening}\"The export failed here. Export the run again.").into()));
        stream::iter(mark.into_iter().chain([piece]))
    });
    // When a body fails, the HTTP server drops whatever it has not sent yet. Yielding first lets it send the marker.
    let after_sending = async |piece: Result<Vec<u8>>| {
        if piece.is_err() {
            tokio::task::yield_now().await;
        }
        piece
    };
    pieces.then(after_sending).boxed()
}

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).or_failure("cannot write JSON")
}

fn json_line(line: &Line) -> Result<Vec<u8>> {
    Ok((json(line)? + "\n").into())
}

fn protocol(
    trace: &Trace,
    Run { spec: Spec { experiment, .. }, provenance, .. }: &Run,
    tests: &[TestInfo],
) -> Protocol {
    let Experiment { seed, statistics, judge, writer, settings, own, generation, .. } = experiment;
    let has = |info: &MetricInfo| {
        trace.scores.values.contains_key(&info.name) || trace.scores.excluded.contains_key(&info.name)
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
    let scores = metrics.iter().map(|metric| trace.scores.values.get(metric).map(f64::to_string).unwrap_or_default());
    fields.into_iter().chain(scores).collect()
}

pub fn csv_line(fields: impl IntoIterator<Item = String>) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(fields).or_failure("cannot write CSV")?;
    writer.into_inner().or_failure("cannot write CSV")
}
