//! The worker's loop: it polls the queue, joins the runs that it can work on, and concludes those that are over.

use super::{
    Worker,
    jobs::{is_closed, next_stage},
    lease::{HEARTBEAT, StopSignal},
};
use domain::{
    Error, Result,
    results::run::{Run, RunStatus, Spec},
};
use std::path::Path;
use store::{SkippedModel, Stage, Store};
use tokio::time::sleep;

/// A run fails once this many workers have died on one job, because the job is probably what kills them.
const MAX_DEATHS: usize = 4;

/// Which work a worker takes, and when it exits.
#[derive(Default)]
pub struct WorkerOptions {
    /// Take only these tested models, as experiments name them. If the list is empty, take any.
    pub models: Vec<String>,
    /// Exit when no queued run is left that this worker could work on.
    pub until_idle: bool,
}

/// One worker process's loop over the queue.
struct QueueLoop<'a> {
    worker: &'a Worker,
    store: &'a Store,
    id: String,
    name: String,
    options: &'a WorkerOptions,
    stop: &'a StopSignal,
    log: &'a dyn Fn(String),
}

impl Worker {
    /// Works on the queue until told to stop. A run's failure is recorded on that run, and does not stop the worker.
    /// `log` receives lines for the log.
    pub async fn work_queue(&self, options: &WorkerOptions, stop: &StopSignal, log: &dyn Fn(String)) -> Result<()> {
        let name = format!("{}:{}", gethostname::gethostname().to_string_lossy(), std::process::id());
        let queue_loop =
            QueueLoop { worker: self, store: &self.context.store, id: store::new_id()?, name, options, stop, log };
        let heartbeat = async {
            loop {
                sleep(8 * HEARTBEAT).await;
                let _next_time = self.context.store.heartbeat(&queue_loop.id, &queue_loop.name).await;
            }
        };
        // This error is not fatal. Even with a full disk, the dashboard that started this worker must keep running.
        if let Err(error) = self.context.store.heartbeat(&queue_loop.id, &queue_loop.name).await {
            log(format!("error: {error}"));
        }
        tokio::select! { () = queue_loop.work() => {}, () = heartbeat => {} }
        self.context.store.remove_worker(&queue_loop.id).await
    }

    pub(super) async fn is_finished(&self, run: &Run) -> Result<bool> {
        Ok(open_models(run, &self.context.store.stages(&run.id).await?).is_empty())
    }

    /// Concludes a queued run if it is finished, or if no worker can take it further. Returns whether it was concluded.
    async fn conclude_if_over(&self, run: &Run) -> Result<bool> {
        let (store, is_idle) = (&self.context.store, self.context.store.expire_leases(&run.id, None).await? == 0);
        let (skipped, workers, stages) =
            (store.skipped_models(&run.id).await?, store.live_workers().await?, store.stages(&run.id).await?);
        let open = open_models(run, &stages);
        let is_abandoned =
            is_idle && open.iter().all(|&model| workers.iter().all(|worker| has_skipped(&skipped, model, worker)));
        let mut reasons: Vec<&str> = skipped
            .iter()
            .filter(|skip| open.contains(&skip.model))
            .filter_map(|skip| skip.reason.as_deref())
            .collect();
        reasons.dedup();
        let failure = if open.is_empty() {
            None
        } else if stages.iter().any(|stage| stage.crashes >= MAX_DEATHS)
            || store.early_crashes(&run.id).await? >= MAX_DEATHS
        {
            Some(format!(
                "{MAX_DEATHS} workers have died on one part of it; see whether they ran out of memory, and resume it"
            ))
        } else if is_abandoned && !reasons.is_empty() {
            Some(reasons.join(". "))
        } else {
            return Ok(false);
        };
        let status = if failure.is_some() { RunStatus::Failed } else { RunStatus::Done };
        if store.end_attempt(run, status, failure.as_deref()).await? {
            self.results.keep_for_pages(&store.run(&run.id).await?).await;
        }
        Ok(true)
    }
}

/// The indexes of the models that still have unfinished jobs.
fn open_models(run: &Run, stages: &[Stage]) -> Vec<usize> {
    let experiment = &run.spec.experiment;
    (0..experiment.models.len()).filter(|&model| !is_closed(stages, model, experiment)).collect()
}

fn has_skipped(skipped: &[SkippedModel], model: usize, worker: &str) -> bool {
    skipped.iter().any(|skip| skip.model == model && skip.worker == worker)
}

impl QueueLoop<'_> {
    async fn work(&self) {
        while !*self.stop.borrow() {
            match self.poll().await {
                Ok(false) if self.options.until_idle => return,
                Ok(_) => sleep(HEARTBEAT).await,
                Err(error) => {
                    (self.log)(format!("error: {error}"));
                    sleep(8 * HEARTBEAT).await;
                }
            }
        }
    }

    /// Works on the oldest run that has a job for this worker. Returns `false` if no queued run has such a job or could
    /// get one.
    async fn poll(&self) -> Result<bool> {
        let (Self { worker, store, id, .. }, mut may_be_needed) = (self, false);
        for run in store.queued_runs().await? {
            if worker.conclude_if_over(&run).await? {
                continue;
            }
            let experiment = &run.spec.experiment;
            let (stages, skipped, mut ready) =
                (store.stages(&run.id).await?, store.skipped_models(&run.id).await?, Vec::new());
            for model in open_models(&run, &stages).into_iter().filter(|&model| !has_skipped(&skipped, model, id)) {
                let is_planned =
                    stages.iter().any(|stage| stage.model == model && stage.is_final(experiment.datasets.len()));
                // What a scan needs of a worker is its judge.
                let needed = experiment.tested_models().get(model).or(experiment.judge.as_ref());
                if !self.options.models.is_empty() && !needed.is_some_and(|name| self.options.models.contains(name)) {
                    self.skip(&run, &[model], None).await?;
                } else if let Some(missing_requirement) = self.missing_requirement(&run.spec, model) {
                    self.skip(&run, &[model], Some(missing_requirement)).await?;
                } else if !is_planned || next_stage(&stages, model).is_some() {
                    ready.push(model);
                } else {
                    // Other workers hold this model's jobs, but one of them may die and free its job.
                    may_be_needed = true;
                }
            }
            // With a local store, the worker takes all the ready models at once, so that it checks them all before
            // computing any. With a shared database it takes one, so that a model it cannot load does not keep it from
            // the other models.
            ready.truncate(if store.is_shared() { 1 } else { usize::MAX });
            if !ready.is_empty() {
                return self.join(&run, &ready).await.map(|()| true);
            }
        }
        Ok(may_be_needed)
    }

    async fn join(&self, run: &Run, models: &[usize]) -> Result<()> {
        (self.log)(format!("Working on run {}", run.id));
        match self.worker.work_under_lease(run, models, &|_| (), self.stop).await {
            Ok(Some(next)) => self.store.enqueue(&next).await,
            Ok(None) => self.worker.conclude_if_over(run).await.map(drop),
            Err(outage @ Error::Outage(_)) => Err(outage),
            Err(error) => self.skip(run, models, Some(error)).await,
        }
    }

    /// Records that this worker skips these models. The error may be specific to this machine, so the run fails only
    /// when every live worker has skipped the models.
    async fn skip(&self, run: &Run, models: &[usize], error: Option<Error>) -> Result<()> {
        let store = self.store;
        error.iter().for_each(|error| (self.log)(format!("error: {error}")));
        let reason =
            error.map(|error| if store.is_shared() { format!("on {}: {error}", self.name) } else { error.to_string() });
        for &model in models {
            store.skip_model(run, model, &self.id, reason.as_deref()).await?;
        }
        self.worker.conclude_if_over(run).await.map(drop)
    }

    /// Checks for a missing API key or model folder on this machine. With a local store there is no other worker to
    /// leave the model to, so the check is skipped and the run fails when it loads the model.
    fn missing_requirement(&self, spec: &Spec, model: usize) -> Option<Error> {
        let lacking = |name: &String| {
            let variable = spec.endpoints.get(name).and_then(|endpoint| endpoint.connection.api_key_env.as_ref());
            let key = variable
                .filter(|name| std::env::var_os(name).is_none())
                .map(|name| format!("the variable {name} is not set"));
            let folder = spec.folders.get(name).filter(|folder| !Path::new(folder).exists());
            let problem = key.or(folder.map(|folder| format!("there is no folder {folder}")))?;
            Some(Error::Input(format!("model `{name}`: {problem}; start a worker that has it")))
        };
        let needed = spec.experiment.role_models().into_iter().chain(spec.experiment.tested_models().get(model));
        needed.filter(|_| self.store.is_shared()).find_map(lacking)
    }
}
