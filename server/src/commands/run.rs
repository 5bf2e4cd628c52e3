//! `run` and `report`.

use super::{note, open, output, progress::Meter, stop_on_signal, table};
use domain::{Error, Result, run::RunStatus};
use runner::{Workbench, spec};
use std::path::Path;

#[derive(Clone, Copy)]
pub enum Style {
    Table,
    Json,
}

impl Style {
    pub fn json_if(asked: bool) -> Self {
        if asked { Self::Json } else { Self::Table }
    }
}

pub async fn execute(experiment: &Path, style: Style) -> Result<()> {
    let spec = spec::read(experiment)?;
    let (workbench, stop) = (open().await?, stop_on_signal()?);
    let meter = Meter::new();
    let run = workbench.run_here(&spec, &|progress| meter.show(progress), &stop).await?;
    drop(meter);
    if run.status != RunStatus::Done {
        return Err(Error::Failure(format!(
            "run {} is {} after {} of {} traces. All finished work is kept; repeat the command to resume",
            run.id,
            run.status.name(),
            run.progress.done,
            run.progress.total
        )));
    }
    report(&workbench, &run.id, style).await
}

pub async fn report(workbench: &Workbench, id: &str, style: Style) -> Result<()> {
    let (run, report) = (workbench.run(id).await?, workbench.report(id).await?);
    match style {
        Style::Table => output::print(table::scores(&run, &report.scores))?,
        Style::Json => output::print_json(&report)?,
    }
    run.message.iter().for_each(|message| note(format!("note: {message}")));
    for dataset in run.provenance.iter().flat_map(|provenance| &provenance.datasets) {
        super::datasets::note_dropped(&dataset.name, dataset.usable, &dataset.dropped);
    }
    for (message, warnings) in report.scores.warnings_by_message() {
        note(format!("warning: {message}"));
        for warning in warnings {
            note(format!("  {}: {}", run.spec.experiment.describe(&warning.cell), warning.evidence));
        }
    }
    Ok(())
}
