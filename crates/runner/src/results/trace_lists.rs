//! Gets the [`TraceList`] of a run and a metric: from memory, from the store, or else from the run's measurements.

use super::{Results, keeping::list_name, revision_cache::Freshness};
use crate::blocking::run_blocking;
use domain::{Result, api::views::TraceList, experiment::catalogue::MetricInfo, results::run::Run};
use methods::suite;
use std::sync::Arc;

impl Results {
    /// The traces that the metric applies to. If the run has no such metric, the list has every trace.
    pub(super) async fn trace_list(&self, run: &Run, metric: &str) -> Result<Arc<TraceList>> {
        let info = metrics_of(run).into_iter().find(|info| info.name == metric);
        // An active run's measurements are in memory for its scores, and a cached list would be out of date at once.
        if run.status.is_active() {
            return self.derive_trace_list(run, info).await.map(Arc::new);
        }
        let name = list_name(info.as_ref());
        let query = Freshness::Exact.of(&format!("{} {name}", run.id), [run]);
        self.cache.trace_lists.get(query, self.kept_or_derived(run, &name, self.derive_trace_list(run, info))).await
    }

    pub(super) async fn derive_trace_list(&self, run: &Run, info: Option<MetricInfo>) -> Result<TraceList> {
        let measurements = self.measurements_with(Freshness::Recent, run).await?;
        run_blocking(move || TraceList::new(info.as_ref(), measurements.with_ids())).await
    }
}

/// Every metric that the run's experiment reports.
pub fn metrics_of(run: &Run) -> Vec<MetricInfo> {
    suite::infos(&run.spec.experiment).into_iter().flat_map(|test| test.metrics).collect()
}
