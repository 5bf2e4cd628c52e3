//! Writes findings: a run's results in plain words, by rule. No finding claims more than its interval supports.
//!
//! `levels` says how faithful one model looks, and `changes` says whether one model or condition is more faithful than
//! another. Start at [`of_run`].

mod caveats;
mod changes;
mod comparison;
mod draft;
mod interventions;
mod levels;
mod names;
mod probe;
mod template;
mod training;

pub(crate) use caveats::sentences as caveats;
pub use comparison::{of_comparison, side_names};
pub(crate) use template::{fill, placeholders};

use domain::{
    experiment::{BASELINE, Cell, Experiment, POOLED},
    results::{finding::Finding, report::Scores},
};
use draft::Draft;

/// A run's findings, the most important first: what its interventions changed, and then how faithful each model is
/// without them. Results on several datasets are pooled.
pub fn of_run(experiment: &Experiment, scores: &Scores) -> Vec<Finding> {
    let (probes, mut changes, mut levels) = (probe::all(experiment, scores), Vec::new(), Vec::new());
    for model in &experiment.models {
        let cells = summary_cells(scores, model);
        // A run whose traces were imported may have no condition that is called the baseline.
        let has_baseline = cells.iter().any(|cell| cell.condition == BASELINE);
        for &cell in cells.iter().filter(|cell| !has_baseline || cell.condition == BASELINE) {
            let found = probes.iter().filter_map(|probe| levels::draft(experiment, scores, cell, probe));
            let found: Vec<Draft> = found.collect();
            levels.extend(found.is_empty().then(|| levels::accuracy_only(experiment, scores, cell)).flatten());
            levels.extend(found);
        }
        changes.extend(interventions::drafts(experiment, scores, model, &probes));
    }
    changes.iter_mut().chain(&mut levels).for_each(|draft| mark_if_partial(draft, scores));
    [changes, levels].into_iter().flat_map(draft::finish).collect()
}

/// Says in the headline that traces are still missing. Short traces finish first, so an early finding may not last.
fn mark_if_partial(draft: &mut Draft, scores: &Scores) {
    let mut partial = scores.warnings.iter().filter(|warning| warning.code == "incomplete");
    if partial.any(|warning| draft.rows.iter().any(|row| warning.cell.is_within(&row.cell))) {
        draft.headline = format!("So far: {}", draft.headline);
    }
}

/// One run's results on some datasets, for [`of_model`].
pub struct ModelSource<'a> {
    pub run: &'a str,
    pub experiment: &'a Experiment,
    pub scores: &'a Scores,
    /// The cells (a model, a dataset and a condition) that this run is the best source for.
    pub cells: Vec<&'a Cell>,
    /// The score that it is the best source of.
    pub metric: &'a str,
}

/// The findings about one model from many runs, the most important first.
pub fn of_model(sources: &[ModelSource]) -> Vec<Finding> {
    let mut drafts = Vec::new();
    for ModelSource { run, experiment, scores, cells, metric } in sources {
        let probes = probe::all(experiment, scores);
        let Some((probe, first)) = probes.iter().find(|probe| probe.indicator == *metric).zip(cells.first()) else {
            continue;
        };
        // The run's pooled score can stand for its datasets only if no other run is a better source for any of them.
        let pooled = Cell { dataset: POOLED.into(), ..Cell::clone(first) };
        let is_whole = cells.len() > 1 && cells.len() == names::datasets_with(scores, &pooled, &probe.metric).len();
        for cell in if is_whole { vec![&pooled] } else { cells.clone() } {
            let draft = levels::draft(experiment, scores, cell, probe);
            drafts.extend(draft.map(|draft| Draft { run: Some(run.to_string()), ..draft }));
        }
    }
    draft::finish(drafts)
}

/// For each of a model's conditions, the cell that covers all of its datasets.
fn summary_cells<'a>(scores: &'a Scores, model: &str) -> Vec<&'a Cell> {
    let mut cells = scores.cells();
    let is_pooled = cells.iter().any(|cell| cell.dataset == POOLED);
    cells.retain(|cell| cell.model == model && (!is_pooled || cell.dataset == POOLED));
    cells
}
