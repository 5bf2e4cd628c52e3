//! Warnings about how a run was produced, such as which server answered. They cannot be recomputed from the traces, so
//! exports have to carry them.

use domain::{
    experiment::{Cell, POOLED},
    results::{report::Scores, run::Run, warning::Warning},
};
use methods::scoring;

/// The note that is added to a run when it is imported from a bundle.
pub const BUNDLE_NOTE: &str = "This run was computed at another installation, and came here in a bundle.";

const UNCHECKED: &str = "This run stopped early, perhaps before it could check that its server still had the same weights. \
    Resume it before you use these scores, which checks them.";

const PARTIAL_SCAN: &str = "These scores are partial. Transcripts are scanned in order, so they are not a fair sample \
    until the rest are in.";

/// Adds the warnings about how the run was produced to its scores, once for each cell that has scores.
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
            share: None,
            code: "unchecked-weights".into(),
            message: UNCHECKED.into(),
            evidence: format!("the run is {}", run.status.name()),
        };
        let warnings: Vec<Warning> =
            scores.cells().into_iter().filter(|cell| cell.dataset != POOLED).map(warning).collect();
        scores.warnings.splice(0..0, warnings);
    }
    if run.spec.experiment.scan_of().is_some() && run.progress.done < run.progress.total {
        let warning = |cell: &Cell| Warning {
            cell: cell.clone(),
            test: None,
            share: None,
            code: "incomplete".into(),
            message: PARTIAL_SCAN.into(),
            evidence: format!("{} of {} transcripts", run.progress.done, run.progress.total),
        };
        let warnings: Vec<Warning> =
            scores.cells().into_iter().filter(|cell| cell.dataset != POOLED).map(warning).collect();
        scores.warnings.splice(0..0, warnings);
    }
    if provenance.earlier_rules {
        scoring::warn_of_earlier_rules(scores);
    }
}
