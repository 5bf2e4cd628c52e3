//! Detects that a server's weights changed during a run, and voids the scores of the traces that may be affected.

use crate::{Workbench, remotes::spoilt};
use domain::{Result, results::run::Run, trace::scores::MIXED_WEIGHTS};
use futures::TryStreamExt;

/// The message of a run with voided traces. It must not name another run, because a share link may show it.
pub const MIXED: &str = "A server's weights changed during this run, so the traces that used them have no scores. Running \
    the experiment again puts new results in a run of their own.";

impl Workbench {
    /// Voids the affected traces of every incomplete run. A complete run passed a check of its weights when it ended.
    pub(crate) async fn void_mixed_runs(&self) -> Result<()> {
        for run in self.store.runs().await?.into_iter().chain(self.store.deleted_runs().await?) {
            self.void_if_mixed(&run).await?;
        }
        Ok(())
    }

    /// Voids the run's affected traces, and returns whether it used weights that changed. This is idempotent, so it is
    /// safe to interrupt.
    pub(crate) async fn void_if_mixed(&self, run: &Run) -> Result<bool> {
        let (experiment, mut changed) = (&run.spec.experiment, Vec::new());
        let models = run.provenance.iter().flat_map(|provenance| &provenance.models);
        for model in models.filter(|model| model.card.served.is_some() && !run.progress.complete).collect::<Vec<_>>() {
            let is_spoilt = self.store.cached_response::<bool>(&spoilt(&model.card.fingerprint)).await?.is_some();
            changed.extend(is_spoilt.then_some(&model.name));
        }
        if changed.is_empty() {
            return Ok(false);
        }
        // A judge or a writer contributes to every model's traces.
        let touches_all = experiment.role_models().iter().any(|aide| changed.contains(aide));
        let mut pages = self.store.traces(&run.id);
        while let Some(mut page) = pages.try_next().await? {
            page.retain(|(_, own)| own.scores.void.is_none() && (touches_all || changed.contains(&&own.cell.model)));
            page.iter_mut().for_each(|(_, trace)| trace.scores.make_void(MIXED_WEIGHTS));
            self.store.rewrite_traces(&run.id, page).await?;
        }
        self.store.mark_rewritten(&run.id, MIXED).await.map(|()| true)
    }
}
