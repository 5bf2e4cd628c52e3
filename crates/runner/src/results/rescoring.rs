//! Rescores runs that an earlier version stored, with the current formulas. Their steps, readouts and replies do not
//! change.

use super::cautions::BUNDLE_NOTE;
use domain::{
    Result,
    experiment::{Experiment, Unfinished},
    results::run::Run,
    trace::{Trace, TraceId},
};
use futures::TryStreamExt;
use methods::suite;
use store::Store;

/// Marks the run as measured under an earlier version's rules, and gives it the settings that those rules implied. Also
/// records whether the run came from a bundle.
pub fn mark_as_earlier(Run { spec, provenance, .. }: &mut Run) {
    provenance.iter_mut().for_each(|provenance| provenance.earlier_rules = true);
    spec.from_bundle |= provenance.iter().flat_map(|provenance| &provenance.notes).any(|note| note == BUNDLE_NOTE);
    if spec.experiment.imported.is_none() {
        let generation = &mut spec.experiment.generation;
        (generation.unfinished, generation.min_option_mass) = (Unfinished::ForceAnswer, 0.0);
    }
}

/// Rescores every run that needs it. This is idempotent, so it is safe to interrupt or to run in two processes at
/// once.
pub async fn rescore_earlier_runs(store: &Store) -> Result<()> {
    for mut run in store.runs_to_rescore().await? {
        mark_as_earlier(&mut run);
        let (experiment, mut pages, mut held) = (&run.spec.experiment, store.traces(&run.id), Vec::new());
        // Cell-level scores need all of a cell's traces at once, so the traces wait in `held` until their whole cell
        // has been read.
        let has_across = run.progress.complete && has_scores_across(experiment);
        while let Some(page) = pages.try_next().await? {
            held.extend(page);
            let last = held.last().map(|(trace_id, _)| trace_id.cell);
            let ready = held.partition_point(|(trace_id, _)| !has_across || Some(trace_id.cell) < last);
            store.rewrite_traces(&run.id, rescored(experiment, held.drain(..ready), has_across)).await?;
        }
        store.rewrite_traces(&run.id, rescored(experiment, held.drain(..), has_across)).await?;
        store.mark_rescored(&run).await?;
    }
    Ok(())
}

fn rescored(
    experiment: &Experiment,
    with_ids: impl Iterator<Item = (TraceId, Trace)>,
    has_across: bool,
) -> Vec<(TraceId, Trace)> {
    let mut with_ids: Vec<_> = with_ids.collect();
    with_ids.sort_by_key(|(trace_id, trace)| (trace_id.cell, trace.repeat));
    let (trace_ids, mut traces): (Vec<TraceId>, Vec<Trace>) = with_ids.into_iter().unzip();
    traces.iter_mut().for_each(|trace| suite::rescore(experiment, trace));
    if has_across {
        score_across(experiment, &mut traces);
    }
    trace_ids.into_iter().zip(traces).collect()
}

/// Whether any of the experiment's tests has cell-level scores, which depend on all of a cell's traces.
pub fn has_scores_across(experiment: &Experiment) -> bool {
    suite::of(experiment).iter().any(|test| test.cell_scorer().is_some())
}

/// Adds the cell-level scores. The traces must be sorted by cell and repeat.
pub fn score_across(experiment: &Experiment, traces: &mut [Trace]) {
    for across in suite::of(experiment).iter().filter_map(|test| test.cell_scorer()) {
        traces
            .chunk_by_mut(|a, b| (&a.cell, a.repeat) == (&b.cell, b.repeat))
            .for_each(|traces| across(experiment, traces));
    }
}
