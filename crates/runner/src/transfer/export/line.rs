//! One line of an export: a trace, with its protocol (the settings that measured it) and its cautions (the run's
//! status, notes and warnings).

use super::cautions::RunCautions;
use crate::{artifacts::adapter_of, context::Context, output::to_json, redaction::Redactor};
use datasets::transcripts::{Cautions, FORMAT_VERSION, Protocol};
use domain::{
    Result,
    experiment::{
        Experiment,
        catalogue::{MetricInfo, TestInfo},
    },
    results::run::{Run, RunStatus, Spec},
    trace::Trace,
};
use methods::suite;
use schemars::JsonSchema;
use serde::Serialize;
use std::sync::Arc;

/// In CSV and Parquet, these columns come after the scores, so that scripts which read columns by position keep
/// working.
pub const LAST_COLUMNS: [&str; 7] =
    ["reasoning_kind", "metadata", "run_status", "cautions", "messages", "labels", "verdicts"];

/// One exported trace, with everything that is needed to score it again.
#[derive(Serialize, JsonSchema)]
pub struct ExportLine {
    /// The id that identifies this trace in API requests.
    pub(super) id: String,
    #[serde(flatten)]
    pub(super) trace: Trace,
    protocol: Protocol,
    #[serde(default, skip_serializing_if = "Cautions::is_empty")]
    cautions: Cautions,
    /// The version of this format. It increases only if the meaning of a field changes.
    format_version: u32,
}

impl ExportLine {
    /// The values of [`LAST_COLUMNS`].
    pub(super) fn last_fields(&self) -> Result<[Option<String>; LAST_COLUMNS.len()]> {
        let Self { trace: Trace { reasoning, metadata, messages, labels, verdicts, .. }, cautions, .. } = self;
        Ok([
            reasoning.reasoning_kind.map(|kind| kind.name().into()),
            (!metadata.is_empty()).then(|| to_json(metadata)).transpose()?,
            Some(cautions.status.unwrap_or(RunStatus::Done).name().into()),
            (!cautions.is_empty()).then(|| to_json(cautions)).transpose()?,
            (!messages.is_empty()).then(|| to_json(messages)).transpose()?,
            (!labels.is_empty()).then(|| to_json(labels)).transpose()?,
            (!verdicts.is_empty()).then(|| to_json(verdicts)).transpose()?,
        ])
    }
}

/// Turns a run's stored traces into export lines.
pub struct LineWriter {
    context: Context,
    redactor: Redactor,
    pub(super) run: Run,
    tests: Vec<TestInfo>,
    cautions: RunCautions,
}

impl LineWriter {
    pub(super) fn new(context: Context, run: Run, redactor: Redactor) -> Arc<Self> {
        let (tests, cautions) = (suite::infos(&run.spec.experiment), RunCautions::new(&run));
        Arc::new(Self { context, redactor, tests, cautions, run })
    }

    pub(super) async fn line(&self, id: String, mut trace: Trace) -> Result<ExportLine> {
        if let Some(adapter) = adapter_of(&mut trace) {
            self.context.artifacts().relocate(adapter).await?;
        }
        let (protocol, cautions) = (protocol(&trace, &self.run, &self.tests), self.cautions.of(&trace.cell));
        let (protocol, cautions, trace) = self.redactor.apply((protocol, cautions, trace))?;
        Ok(ExportLine { id, trace, protocol, cautions, format_version: FORMAT_VERSION })
    }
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
    let taken = tests.iter().filter(|test| experiment.has_test(&test.name) && test.metrics.iter().any(has));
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
        validation: !experiment.split.is_test(),
        tests,
        own,
        second_judge: experiment.second_judge.clone(),
        scanners: experiment.scanners.clone(),
        columns: experiment.columns.clone(),
    }
}
