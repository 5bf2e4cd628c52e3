//! Warnings about how a run was produced, such as which server answered. They cannot be recomputed from the traces, so
//! exports have to carry them.

use crate::bundle::MOVED;
use datasets::transcripts::{Caution, Cautions};
use domain::{
    experiment::{Cell, POOLED},
    results::{
        report::{Estimate, MetricRow, Scores},
        run::{Run, RunStatus},
        warning::Warning,
    },
};
use methods::scoring;
use std::collections::HashMap;

const INCOMPLETE: &str = "incomplete";
const PARTIAL: &str = "These traces are from a run that did not finish. Short traces finish first, so they may not be a \
    fair sample.";

const UNCHECKED: &str = "This run stopped early, perhaps before it could check that its server still had the same weights. \
    Resume it before you use these scores, which checks them.";

/// Adds these warnings to a run's scores, once for each cell that has scores.
pub fn warn(run: &Run, scores: &mut Scores) {
    let Some(provenance) = &run.provenance else { return };
    scores.warnings.splice(0..0, provenance.warnings.iter().cloned());
    scoring::warn_of_servers(&run.spec.experiment, &provenance.models, scores);
    let has_server = provenance.models.iter().any(|model| model.card.served.is_some());
    let is_void = scores.warnings.iter().any(|warning| warning.code == "mixed-weights");
    if has_server && !run.progress.complete && !run.status.is_active() && !is_void {
        let warning = |cell: &Cell| Warning {
            cell: cell.clone(),
            test: None,
            code: "unchecked-weights".into(),
            message: UNCHECKED.into(),
            evidence: format!("the run is {}", run.status.name()),
        };
        let warnings: Vec<Warning> =
            scores.cells().into_iter().filter(|cell| cell.dataset != POOLED).map(warning).collect();
        scores.warnings.splice(0..0, warnings);
    }
    if provenance.earlier_rules {
        scoring::warn_of_earlier_rules(scores);
    }
}

/// The cautions that an export attaches to each trace of a run.
pub struct RunCautions {
    shared: Cautions,
    warnings: HashMap<Cell, Vec<Caution>>,
}

impl RunCautions {
    pub fn new(run: &Run) -> Self {
        let cells = run.spec.experiment.cells();
        // Scoring a run is slow, and these warnings depend only on its list of cells, so placeholder rows are enough.
        let mut scores = Scores { metrics: cells.iter().cloned().map(empty_row).collect(), ..Scores::default() };
        warn(run, &mut scores);
        let mut warnings: HashMap<Cell, Vec<Caution>> = HashMap::new();
        for Warning { cell, code, message, evidence, .. } in scores.warnings {
            warnings.entry(cell).or_default().push(Caution { code, message, evidence });
        }
        let datasets = || run.provenance.iter().flat_map(|provenance| &provenance.datasets);
        let status = Some(run.status).filter(|&status| status != RunStatus::Done);
        for cell in cells {
            let writer = datasets().find(|own| own.name == cell.dataset).and_then(|own| own.written_by.as_ref());
            let own = warnings.entry(cell).or_default();
            own.extend(writer.map(|writer| Caution {
                code: "other-writer".into(),
                message: scoring::OTHER_WRITER.into(),
                evidence: format!("written by {writer}"),
            }));
            if let Some(status) = status.filter(|_| own.iter().all(|caution| caution.code != INCOMPLETE)) {
                let (status, done, total) = (status.name(), run.progress.done, run.progress.total);
                let evidence = format!("it was {status}, with {done} of {total} traces");
                own.push(Caution { code: INCOMPLETE.into(), message: PARTIAL.into(), evidence });
            }
        }
        // Every export is read somewhere other than where it was computed, so the note about bundles is left out.
        let notes = run.provenance.iter().flat_map(|provenance| &provenance.notes).filter(|note| *note != MOVED);
        let shared =
            Cautions { status, message: run.message.clone(), notes: notes.cloned().collect(), warnings: Vec::new() };
        Self { shared, warnings }
    }

    pub fn of(&self, cell: &Cell) -> Cautions {
        Cautions { warnings: self.warnings.get(cell).cloned().unwrap_or_default(), ..self.shared.clone() }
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
    }
}
