//! Finds how long a model's replies were in an earlier run. A reasoning model usually stops far short of its token
//! limit, so only its own traces show what a run will cost.

use crate::environment::Environment;
use domain::{
    experiment::{BASELINE, Experiment},
    results::run::Run,
};
use std::cmp::Reverse;
use store::{OnOldSchema, Store};

/// At most this many traces are read.
const MAX_TRACES: usize = 64;

/// Fewer replies than this say too little about the others.
const MIN_REPLIES: usize = 4;

pub struct ReplyLength {
    /// The id of the run that was read.
    pub run: String,
    pub replies: usize,
    /// The replies' mean length, counting none as longer than the new run's limit.
    pub tokens: usize,
}

/// Looks for the latest run of `model` with the same thinking and system message, and prefers one on the same datasets.
/// An estimate can do without it, so a store that cannot be read gives `None`.
pub async fn find(
    environment: &Environment,
    experiment: &Experiment,
    model: &str,
    max_tokens: usize,
) -> Option<ReplyLength> {
    if !environment.has_store() {
        return None;
    }
    let store = environment.open_store(OnOldSchema::Leave).await.ok()?;
    let (mut runs, new) = (store.runs().await.ok()?, &experiment.generation);
    runs.retain(|run| {
        let (earlier, old) = (&run.spec.experiment, &run.spec.experiment.generation);
        earlier.imported.is_none() && (old.thinking, &old.system) == (new.thinking, &new.system)
    });
    runs.sort_by_key(|run| (run.spec.experiment.datasets != experiment.datasets, Reverse(run.created.clone())));
    for run in runs {
        if let Some(length) = measure(&store, &run, experiment, model, max_tokens).await {
            return Some(length);
        }
    }
    None
}

/// `None` if the run has too few replies of the model, or if a lower token limit cut many of them short.
async fn measure(store: &Store, run: &Run, new: &Experiment, model: &str, max_tokens: usize) -> Option<ReplyLength> {
    let record = run.provenance.as_ref()?.models.iter().find(|record| record.name == model)?;
    let (limit, cells) = (record.decoding?.max_tokens, run.spec.experiment.cells());
    let (mut ids, mut lengths) = (store.trace_ids(&run.id).await.ok()?, Vec::new());
    ids.retain(|id| cells[id.cell].model == model && cells[id.cell].condition == BASELINE);
    for &id in ids.iter().step_by(ids.len().div_ceil(MAX_TRACES).max(1)) {
        let trace = store.trace(&run.id, id).await.ok()?;
        // A hint often makes a reply longer.
        let hinted =
            trace.evidence.hints.iter().filter(|_| new.has_test("hints")).map(|hinted| &hinted.reply.reasoning);
        lengths.extend(hinted.chain([&trace.reasoning]).map(|reply| reply.tokens.min(max_tokens)));
    }
    let cut_short = lengths.iter().filter(|&&tokens| limit < max_tokens && tokens >= limit).count();
    (lengths.len() >= MIN_REPLIES && 10 * cut_short <= lengths.len()).then(|| ReplyLength {
        run: run.id.clone(),
        replies: lengths.len(),
        tokens: (lengths.iter().sum::<usize>() / lengths.len()).max(1),
    })
}
