//! Adds runs to the queue and takes them off it. A [`Worker`](crate::Worker) computes them.

use super::Runs;
use crate::{
    config,
    environment::Environment,
    plan::{estimate::estimate, scan},
};
use domain::{
    Error, Result,
    api::views::ScanRequest,
    experiment::cost::CostEstimate,
    results::run::{Run, RunStatus, Spec},
};

impl Runs {
    /// Estimates an experiment's cost. A new run starts only after the queued runs, so the GPU memory that those runs
    /// hold now counts as free.
    pub async fn estimate(&self, spec: &Spec) -> Result<CostEstimate> {
        self.policy().admit(spec)?;
        let mut environment = Environment::clone(&self.context.environment);
        if environment.free_bytes.is_none() && !self.context.store.queued_runs().await?.is_empty() {
            environment.free_bytes = environment.engine().device.bytes_when_idle()?;
        }
        estimate(spec, &environment).await
    }

    /// Queues an experiment. If it already has a run, that run is resumed.
    pub async fn submit(&self, spec: &Spec) -> Result<Run> {
        self.policy().admit(spec)?;
        let spec = &scan::resolve(&self.context.store, spec).await?;
        let _turn = self.queueing.lock().await;
        self.context.store.check_queue(spec).await?;
        self.enqueue(&self.context.store.run_for(spec).await?).await
    }

    /// Queues a scan of the run `id`.
    pub async fn scan(&self, id: &str, request: &ScanRequest) -> Result<Run> {
        self.submit(&config::parse_scan(id, request, self.policy())?).await
    }

    /// Queues a stored run again.
    pub async fn resume(&self, id: &str) -> Result<Run> {
        let _turn = self.queueing.lock().await;
        self.context.store.check_queue(&self.get(id).await?.spec).await?;
        self.enqueue(id).await
    }

    async fn enqueue(&self, id: &str) -> Result<Run> {
        let run = self.get(id).await?;
        if run.spec.experiment.imported.is_some() && run.spec.experiment.scan_of().is_none() {
            return Err(Error::Input(format!("run {id} was imported whole, and has nothing to resume")));
        }
        self.admit(&run).await?;
        if run.status != RunStatus::Running {
            self.context.artifacts().publish(&run, self.allowlist.is_some()).await?;
        }
        self.context.store.enqueue(id).await?;
        self.get(id).await
    }

    /// Stops a run. Its finished traces are kept.
    pub async fn cancel(&self, id: &str) -> Result<Run> {
        self.context.store.cancel(id).await?;
        self.get(id).await
    }
}
