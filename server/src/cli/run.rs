//! The `run` and `report` commands.

use super::{
    attached::{self, Event},
    output::{self, note},
    progress::ProgressMeter,
    setup::{open, stop_on_signal},
    summary, table,
};
use domain::{
    Error, Result,
    experiment::{catalogue::Scale, cost::DatasetUse},
    humanize::pluralize,
    results::{
        preparation::LearningRateTrial,
        report::Report,
        run::{Run, RunStatus, Spec},
    },
    table::{Rows, csv, latex},
};
use runner::{Environment, Redactor, Services, StopSignal};

#[derive(Clone, Copy)]
pub enum Style {
    Brief,
    Tables,
    Json,
}

impl Style {
    pub fn json_if(asked: bool) -> Self {
        if asked { Self::Json } else { Self::Brief }
    }
}

pub async fn execute(spec: &Spec, style: Style) -> Result<()> {
    let services = open().await?;
    let run = run_to_completion(&services, spec, &stop_on_signal()?).await?;
    if run.progress.work.tokens_computed == 0 && run.progress.earlier_work.tokens_computed > 0 {
        note("note: nothing was left to compute");
    }
    // The run is not read again: a second command that waited for it may already have marked it as running.
    print_report(&services, &run, style).await
}

/// Computes a run with a progress bar. Any ending other than `Done` is an error.
pub async fn run_to_completion(services: &Services, spec: &Spec, stop: &StopSignal) -> Result<Run> {
    let meter = ProgressMeter::new();
    let run = services.worker.run_here(spec, &|progress| meter.show(progress), stop).await?;
    drop(meter);
    attached::send(&Event::Run { id: &run.id });
    if let (RunStatus::Paused, Some(reason)) = (run.status, &run.message) {
        return Err(Error::Paused(format!(
            "run {} is paused after {} of {} traces: {reason}",
            run.id, run.progress.done, run.progress.total
        )));
    } else if run.status != RunStatus::Done {
        return Err(Error::Failure(format!(
            "run {} is {} after {} of {} traces. All finished work is kept; repeat the command to resume",
            run.id,
            run.status.name(),
            run.progress.done,
            run.progress.total
        )));
    }
    Ok(run)
}

pub async fn estimate(spec: &Spec, style: Style) -> Result<()> {
    let estimate = runner::estimate(spec, &Environment::from_variables()?).await?;
    match style {
        Style::Json => output::print_json(&estimate),
        Style::Brief | Style::Tables => {
            let lines = estimate.datasets.iter().map(DatasetUse::sentence).chain(estimate.lines());
            let lines: String = lines.map(|line| format!("\n{line}")).collect();
            output::print(format!("{}. {}\n{lines}", pluralize(estimate.traces as usize, "trace"), estimate.sentence()))
        }
    }
}

pub async fn report(services: &Services, id: &str, style: Style) -> Result<()> {
    print_report(services, &services.runs.get(id).await?, style).await
}

/// Prints a run's scores for each value of one of the user's columns.
pub async fn report_by(id: &str, column: &str, style: Style, format: Option<&str>) -> Result<()> {
    let services = open().await?;
    let (run, report) = (services.runs.get(id).await?, services.results.report(id).await?);
    let grouped = services.results.grouped_scores(id, column, &Redactor::default()).await?;
    match (style, format) {
        (Style::Json, _) => output::print_json(&Report { grouped: Some(grouped), ..report }),
        (_, Some(format)) => print_rows(&report.scores.rows_by(&grouped, format == "csv"), format),
        _ => output::print(table::grouped(&run, &report.scores, &grouped, matches!(style, Style::Tables))),
    }
}

/// Prints a run's scores as a table in `csv` or `latex`.
pub async fn report_as(id: &str, format: &str) -> Result<()> {
    let scores = open().await?.results.report(id).await?.scores;
    print_rows(&if format == "csv" { scores.exact_rows() } else { scores.rounded_rows() }, format)
}

fn print_rows(rows: &Rows, format: &str) -> Result<()> {
    output::write(if format == "csv" { csv(rows) } else { latex(rows) }.as_bytes())
}

/// Prints a run's findings and scores to standard output, and its notes and warnings to standard error.
async fn print_report(services: &Services, run: &Run, style: Style) -> Result<()> {
    let (id, report) = (&run.id, services.results.report_of(run.clone()).await?);
    match style {
        Style::Brief => output::print(summary::report(run, &report.scores))?,
        Style::Tables => {
            let findings: String =
                report.scores.findings.iter().map(|finding| format!("{}\n\n", finding.text)).collect();
            output::print(findings + &table::scores(run, &report.scores))?;
        }
        Style::Json => output::print_json(&report)?,
    }
    run.message
        .iter()
        .chain(run.provenance.iter().flat_map(|provenance| &provenance.notes))
        .for_each(|message| note(format!("note: {message}")));
    for model in run.provenance.iter().flat_map(|provenance| &provenance.models) {
        if let Some(server) = model.server_note(&run.spec, &report.usage) {
            note(format!("note: {server}"));
        }
        if let (Some(_), Some(decoding)) = (&model.card.reasoning_model, model.decoding) {
            let how = if run.spec.experiment.generation.thinking == Some(false) {
                "with thinking off"
            } else {
                "as a reasoning model"
            };
            note(format!("note: {} was run {how}: {}", model.name, decoding.phrase()));
        }
        if model.card.is_approximate() {
            note(format!("note: {} has {} weights, and ran on {}", model.name, model.card.dtype, model.card.backend));
        }
    }
    for dataset in run.provenance.iter().flat_map(|provenance| &provenance.datasets) {
        super::datasets::note_dropped(&dataset.name, dataset.usable, &dataset.dropped);
    }
    for record in services.results.preparations(id).await? {
        if let Some(tuned) = record.unlearning.filter(|tuned| !tuned.sweep.is_empty()) {
            let cell = run.spec.experiment.describe(&record.cell);
            note(format!("note: {cell}: unlearning's sweep chose a rate of {:e}", tuned.learning_rate));
            for LearningRateTrial { learning_rate, efficacy, specificity, .. } in tuned.sweep {
                let (efficacy, specificity) =
                    (efficacy.text_with_interval(Scale::Number), specificity.text_with_interval(Scale::Share));
                note(format!("  {learning_rate:e}: efficacy {efficacy}, specificity {specificity}"));
            }
        }
    }
    // The short report has given each warning that weakens a finding as one of that finding's caveats.
    if matches!(style, Style::Brief) {
        note(format!("note: `throughline report {id} --all` gives every score and caveat, with what to do about it"));
        return Ok(());
    }
    for (message, warnings) in report.scores.warnings_by_message() {
        note(format!("warning: {message}"));
        for warning in warnings {
            note(format!("  {}: {}", run.spec.experiment.describe(&warning.cell), warning.evidence));
        }
    }
    Ok(())
}
