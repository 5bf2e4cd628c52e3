//! Keeps derived values in the store, so that a server that has just started need not read a whole run to show it.

use super::{Results, revision_cache::Freshness};
use crate::{environment::BUILD, redaction::Redactor};
use domain::{
    Result,
    error::Context,
    experiment::catalogue::MetricInfo,
    results::run::{Run, RunStatus},
};
use serde::{Serialize, de::DeserializeOwned};
use std::time::Duration;

/// How long a save may wait for the store, which a long import may have locked, while a reader waits for its page.
const READER_TIMEOUT: Duration = Duration::from_secs(1);

/// The same at the end of a run. It is longer, because the disk may still be busy with the run's traces.
const END_OF_RUN_TIMEOUT: Duration = Duration::from_secs(30);

/// The name under which a run's columns are stored.
pub const COLUMNS: &str = "columns";

impl Results {
    /// Derives and stores what the first pages of a run read: its scores, each metric's list of traces, and its
    /// columns. Call this when a run or an import ends. It never fails, because a page derives whatever is missing.
    pub(crate) async fn keep_for_pages(&self, run: &Run) {
        if is_settled(run) {
            let _kept = self.keep_all(run).await;
        }
    }

    async fn keep_all(&self, run: &Run) -> Result<()> {
        let (store, scores) = (&self.context.store, self.scores_without_labels(Freshness::Exact, run).await?);
        within(END_OF_RUN_TIMEOUT, store.cache_scores(run, BUILD, &scores)).await?;
        let mut infos = vec![None];
        infos.extend(self.metrics(&run.id).await?.into_iter().map(Some));
        for info in infos {
            let (name, list) = (list_name(info.as_ref()), self.derive_trace_list(run, info).await?);
            within(END_OF_RUN_TIMEOUT, store.cache_view(run, BUILD, &name, &list)).await?;
        }
        let columns = self.count_columns(run, &Redactor::default()).await?;
        within(END_OF_RUN_TIMEOUT, store.cache_view(run, BUILD, COLUMNS, &columns)).await
    }

    /// The stored value of this name for this revision of the run. If there is none, it is derived and stored.
    pub(super) async fn kept_or_derived<T: Serialize + DeserializeOwned>(
        &self,
        run: &Run,
        name: &str,
        derive: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if let Some(value) = self.context.store.cached_view(run, BUILD, name).await? {
            return Ok(value);
        }
        let value = derive.await?;
        try_to_keep(run, self.context.store.cache_view(run, BUILD, name, &value)).await;
        Ok(value)
    }
}

/// The name under which a metric's list of traces is stored, or with no metric the list of all traces.
pub fn list_name(info: Option<&MetricInfo>) -> String {
    info.map_or("traces".into(), |info| format!("traces:{}", info.name))
}

/// Runs `save` if the run has settled. Saving is optional: the reader gets the value even if the disk is full or the
/// store is locked.
pub async fn try_to_keep(run: &Run, save: impl Future<Output = Result<()>>) {
    if is_settled(run) {
        let _saved = within(READER_TIMEOUT, save).await;
    }
}

async fn within(timeout: Duration, save: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::time::timeout(timeout, save).await.or_failure("the store is busy")?
}

/// Whether the run's revision identifies its traces. An interrupted run's may not, because its process may be frozen
/// between storing a trace and raising the revision.
fn is_settled(run: &Run) -> bool {
    !run.status.is_active() && run.status != RunStatus::Interrupted
}
