//! Detects that a server's weights changed during a run, and voids the scores of the traces that may be affected.

use domain::{
    Error, Result,
    model::endpoint::Endpoint,
    results::run::{Provenance, Run},
    trace::scores::MIXED_WEIGHTS,
};
use futures::TryStreamExt;
use remote::{RemoteModel, Signature};
use store::{PERMANENT_PREFIX, Store};

/// The message of a run with voided traces. It must not name another run, because the holder of a share link to this
/// run may read the message.
pub const MIXED_MESSAGE: &str = "A server's weights changed during this run, so the traces that used them have no scores. Running \
    the experiment again puts new results in a run of their own.";

/// In every incomplete run, voids the scores of traces that used weights which changed. Complete runs are skipped,
/// because they passed a check of their weights when they ended.
async fn void_mixed_runs(store: &Store) -> Result<()> {
    for run in store.runs().await?.into_iter().chain(store.deleted_runs().await?) {
        void_if_mixed(store, &run).await?;
    }
    Ok(())
}

/// Voids the run's affected traces, and returns whether it used weights that changed. This is idempotent, so it is
/// safe to interrupt.
pub async fn void_if_mixed(store: &Store, run: &Run) -> Result<bool> {
    let (experiment, mut changed) = (&run.spec.experiment, Vec::new());
    let models = run.provenance.iter().flat_map(|provenance| &provenance.models);
    for model in models.filter(|model| model.card.served.is_some() && !run.progress.complete).collect::<Vec<_>>() {
        let has_changed = store.cached_response::<bool>(&changed_key(&model.card.fingerprint)).await?.is_some();
        changed.extend(has_changed.then_some(&model.name));
    }
    if changed.is_empty() {
        return Ok(false);
    }
    // A judge or a writer contributes to every model's traces.
    let touches_all = experiment.role_models().iter().any(|role_model| changed.contains(role_model));
    let mut pages = store.traces(&run.id);
    while let Some(mut page) = pages.try_next().await? {
        page.retain(|(_, trace)| trace.scores.void.is_none() && (touches_all || changed.contains(&&trace.cell.model)));
        page.iter_mut().for_each(|(_, trace)| trace.scores.make_void(MIXED_WEIGHTS));
        store.rewrite_traces(&run.id, page).await?;
    }
    store.mark_rewritten(&run.id, MIXED_MESSAGE).await.map(|()| true)
}

/// Fails if the server's weights no longer match `signature`, which was measured from the server earlier, and then
/// invalidates everything that was cached for those weights. The server is probed a second time before a mismatch
/// counts. With no signature, this only checks whether a change was detected earlier.
pub async fn verify_weights(
    store: &Store,
    name: &str,
    endpoint: &Endpoint,
    remote: &RemoteModel,
    signature: Option<&Signature>,
) -> Result<()> {
    let has_changed = store.cached_response::<bool>(&changed_key(&remote.card.fingerprint)).await?.is_some();
    for _ in (0..2).filter(|_| !has_changed) {
        match signature {
            Some(signature)
                if !signature.matches(&remote.measure_signature().await?, endpoint.connection.tolerance) => {}
            _ => return Ok(()),
        }
    }
    invalidate(store, &remote.card.fingerprint).await?;
    Err(Error::Failure(format!(
        "model `{name}` no longer answers the probes as it did at the start, so its traces may mix two sets of \
         weights, and get no scores; run the experiment again, which starts afresh. If the server is only noisy, raise `tolerance`"
    )))
}

/// Invalidates a server's old weights if its fingerprint differs between `recorded` and `now`, and the old weights were
/// last used without a final check. The weights may then have changed while the run was still using them.
pub async fn invalidate_replaced(store: &Store, recorded: Option<&Provenance>, now: &Provenance) -> Result<()> {
    for old in recorded.map_or(&[][..], |recorded| &recorded.models) {
        let fingerprint = &old.card.fingerprint;
        let is_replaced = now.models.iter().any(|new| new.name == old.name && new.card.fingerprint != *fingerprint);
        if is_replaced && store.cached_response::<bool>(&unchecked_key(fingerprint)).await?.is_some() {
            invalidate(store, fingerprint).await?;
        }
    }
    Ok(())
}

/// Records that nothing cached under this fingerprint may be used again, and voids the traces that used it.
pub async fn invalidate(store: &Store, fingerprint: &str) -> Result<()> {
    store.cache_response(&changed_key(fingerprint), true).await?;
    void_mixed_runs(store).await?;
    store.forget_response(&unchecked_key(fingerprint)).await
}

/// The cache key of the flag that says that these weights changed while they were in use.
pub fn changed_key(fingerprint: &str) -> String {
    format!("{PERMANENT_PREFIX}spoilt:{fingerprint}")
}

/// The cache key of the flag that says that these weights are in use, or were used without a final check.
pub fn unchecked_key(fingerprint: &str) -> String {
    format!("{PERMANENT_PREFIX}unchecked:{fingerprint}")
}
