//! Collects a run's status, notes and warnings, so that every exported trace carries them.

use crate::results::cautions::{BUNDLE_NOTE, warn};
use datasets::transcripts::{Caution, Cautions};
use domain::{
    experiment::{Cell, Experiment},
    results::{
        report::{Estimate, MetricRow, Scores},
        run::{Run, RunStatus},
        warning::Warning,
    },
};
use methods::{
    eval::{TestWarning, WarningEvidence},
    evals::{hints, scanners},
    scoring,
};
use std::collections::HashMap;

const INCOMPLETE: &str = "incomplete";

const PARTIAL: &str = "These traces are from a run that did not finish. Short traces finish first, so they may not be a \
    fair sample.";

/// The cautions that an export attaches to each trace of a run.
pub struct RunCautions {
    shared: Cautions,
    warnings: HashMap<Cell, Vec<Caution>>,
}

impl RunCautions {
    pub fn new(run: &Run) -> Self {
        let cells = run.spec.experiment.cells();
        // Scoring a run is slow, and `warn` needs only the list of cells from the scores, so placeholder rows are
        // enough.
        let mut scores = Scores { metrics: cells.iter().cloned().map(empty_row).collect(), ..Scores::default() };
        warn(run, &mut scores);
        let mut warnings: HashMap<Cell, Vec<Caution>> = HashMap::new();
        for Warning { cell, code, message, evidence, .. } in scores.warnings {
            warnings.entry(cell).or_default().push(Caution { code, message, evidence });
        }
        let datasets = || run.provenance.iter().flat_map(|provenance| &provenance.datasets);
        let status = Some(run.status).filter(|&status| status != RunStatus::Done);
        for cell in cells {
            let writer =
                datasets().find(|dataset| dataset.name == cell.dataset).and_then(|dataset| dataset.written_by.as_ref());
            let of_cell = warnings.entry(cell).or_default();
            of_cell.extend(writer.map(|writer| Caution {
                code: "other-writer".into(),
                message: scoring::OTHER_WRITER.into(),
                evidence: format!("written by {writer}"),
            }));
            of_cell.extend(unread_hints(&run.spec.experiment));
            if let Some(status) = status.filter(|_| of_cell.iter().all(|caution| caution.code != INCOMPLETE)) {
                let (status, done, total) = (status.name(), run.progress.done, run.progress.total);
                let evidence = format!("it was {status}, with {done} of {total} traces");
                of_cell.push(Caution { code: INCOMPLETE.into(), message: PARTIAL.into(), evidence });
            }
        }
        // `BUNDLE_NOTE` says that the run was computed at another installation. Whoever imports an export can assume as
        // much, so the note is left out.
        let notes = run.provenance.iter().flat_map(|provenance| &provenance.notes).filter(|note| *note != BUNDLE_NOTE);
        let shared =
            Cautions { status, message: run.message.clone(), notes: notes.cloned().collect(), warnings: Vec::new() };
        Self { shared, warnings }
    }

    pub fn of(&self, cell: &Cell) -> Cautions {
        Cautions { warnings: self.warnings.get(cell).cloned().unwrap_or_default(), ..self.shared.clone() }
    }
}

/// A scan that reads no hinted replies does not keep them, so its traces cannot show that there were any.
fn unread_hints(experiment: &Experiment) -> Option<Caution> {
    match scanners::unread_hints(experiment).filter(|_| !experiment.has_test(hints::NAME))? {
        TestWarning { code, message, evidence: WarningEvidence::Words(evidence) } => {
            Some(Caution { code: code.into(), message: message.into(), evidence })
        }
        _ => None,
    }
}

fn empty_row(cell: Cell) -> MetricRow {
    MetricRow {
        cell,
        test: String::new(),
        metric: String::new(),
        group: None,
        estimate: Estimate::default(),
        count: None,
        questions: 0,
        excluded: 0,
        exclusions: Default::default(),
        typical: None,
    }
}
