//! The worker's loop: it polls the queue, joins the runs that it can work on, and concludes those that are over.

use crate::{
    Stop, Workbench,
    measure::{is_closed, next_wave},
    shift::BEAT,
};
use domain::{
    Error, Result,
    results::run::{Run, RunStatus, Spec},
};
use std::path::Path;
use store::{SkippedModel, Stage};
use tokio::time::sleep;

/// A run fails once this many workers have died on one job, because the job is probably what kills them.
const MOST_DEATHS: usize = 4;

/// Which work a worker takes, and when it exits.
#[derive(Default)]
pub struct Duty {
    /// Take only these tested models, as experiments name them. If the list is empty, take any.
    pub models: Vec<String>,
    /// Exit when no queued run is left that this worker could work on.
    pub until_idle: bool,
}

struct Worker<'a> {
    workbench: &'a Workbench,
    id: String,
    name: String,
    duty: &'a Duty,
    stop: &'a Stop,
    tell: &'a dyn Fn(String),
}

impl Workbench {
    /// Works on the queue until told to stop. A run's failure is recorded on that run, and does not stop the worker.
    /// `log` receives lines for the log.
    pub async fn work_queue(&self, duty: &Duty, stop: &Stop, tell: &dyn Fn(String)) -> Result<()> {
        let name = format!("{}:{}", gethostname::gethostname().to_string_lossy(), std::process::id());
        let worker = Worker { workbench: self, id: store::new_id()?, name, duty, stop, tell };
        let stay_known = async {
            loop {
                sleep(8 * BEAT).await;
                let _next_time = self.store.announce(&worker.id, &worker.name).await;
            }
        };
        // This error is not fatal. Even with a full disk, the dashboard that started this worker must keep running.
        if let Err(error) = self.store.announce(&worker.id, &worker.name).await {
            tell(format!("error: {error}"));
        }
        tokio::select! { () = worker.work() => {}, () = stay_known => {} }
        self.store.retire(&worker.id).await
    }

    pub(crate) async fn is_finished(&self, run: &Run) -> Result<bool> {
        Ok(open_models(run, &self.store.stages(&run.id).await?).is_empty())
    }

    /// Concludes a queued run if it is finished, or if no worker can take it further. Returns whether it was concluded.
    async fn settle(&self, run: &Run) -> Result<bool> {
        let (store, is_idle) = (&self.store, self.store.reap(&run.id, None).await? == 0);
        let (passes, workers, waves) =
            (store.skipped_models(&run.id).await?, store.workers().await?, store.stages(&run.id).await?);
        let open = open_models(run, &waves);
        let is_left =
            is_idle && open.iter().all(|&model| workers.iter().all(|worker| has_passed(&passes, model, worker)));
        let mut reasons: Vec<&str> =
            passes.iter().filter(|own| open.contains(&own.model)).filter_map(|own| own.reason.as_deref()).collect();
        reasons.dedup();
        let failure = if open.is_empty() {
            None
        } else if waves.iter().any(|wave| wave.deaths >= MOST_DEATHS)
            || store.early_deaths(&run.id).await? >= MOST_DEATHS
        {
            Some(format!(
                "{MOST_DEATHS} workers have died on one part of it; see whether they ran out of memory, and resume it"
            ))
        } else if is_left && !reasons.is_empty() {
            Some(reasons.join(". "))
        } else {
            return Ok(false);
        };
        let status = if failure.is_some() { RunStatus::Failed } else { RunStatus::Done };
        if store.conclude(run, status, failure.as_deref()).await? {
            // Compute the scores now, so that the first reader does not have to wait for them.
            self.scores(&self.run(&run.id).await?).await?;
        }
        Ok(true)
    }
}

/// The indexes of the models that still have unfinished jobs.
fn open_models(run: &Run, waves: &[Stage]) -> Vec<usize> {
    let experiment = &run.spec.experiment;
    (0..experiment.models.len()).filter(|&model| !is_closed(waves, model, experiment)).collect()
}

fn has_passed(passes: &[SkippedModel], model: usize, worker: &str) -> bool {
    passes.iter().any(|own| own.model == model && own.worker == worker)
}

impl Worker<'_> {
    async fn work(&self) {
        while !*self.stop.borrow() {
            match self.look().await {
                Ok(false) if self.duty.until_idle => return,
                Ok(_) => sleep(BEAT).await,
                Err(error) => {
                    (self.tell)(format!("error: {error}"));
                    sleep(8 * BEAT).await;
                }
            }
        }
    }

    /// Works on the oldest run that has a job for this worker. Returns `false` if no queued run has such a job or could
    /// get one.
    async fn look(&self) -> Result<bool> {
        let (Self { workbench, id, .. }, mut may_be_needed) = (self, false);
        for run in workbench.store.queue().await? {
            if workbench.settle(&run).await? {
                continue;
            }
            let (store, experiment) = (&workbench.store, &run.spec.experiment);
            let (waves, passes, mut ready) =
                (store.stages(&run.id).await?, store.skipped_models(&run.id).await?, Vec::new());
            for model in open_models(&run, &waves).into_iter().filter(|&model| !has_passed(&passes, model, id)) {
                let is_planned =
                    waves.iter().any(|own| own.model == model && own.is_closing(experiment.datasets.len()));
                if !self.duty.models.is_empty() && !self.duty.models.contains(&experiment.models[model]) {
                    self.pass(&run, &[model], None).await?;
                } else if let Some(obstacle) = self.obstacle(&run.spec, model) {
                    self.pass(&run, &[model], Some(obstacle)).await?;
                } else if !is_planned || next_wave(&waves, model).is_some() {
                    ready.push(model);
                } else {
                    // Other workers hold this model's jobs, but one of them may die and free its job.
                    may_be_needed = true;
                }
            }
            // A lone worker takes all the models at once, so that it checks them all before computing any. With a
            // shared database it takes one, so that a model it cannot load does not keep it from the others.
            ready.truncate(if store.is_shared() { 1 } else { usize::MAX });
            if !ready.is_empty() {
                return self.join(&run, &ready).await.map(|()| true);
            }
        }
        Ok(may_be_needed)
    }

    async fn join(&self, run: &Run, models: &[usize]) -> Result<()> {
        (self.tell)(format!("Working on run {}", run.id));
        match self.workbench.shift(run, models, &|_| (), self.stop).await {
            Ok(Some(next)) => self.workbench.store.enqueue(&next).await,
            Ok(None) => self.workbench.settle(run).await.map(drop),
            Err(outage @ Error::Outage(_)) => Err(outage),
            Err(error) => self.pass(run, models, Some(error)).await,
        }
    }

    /// Records that this worker skips these models. The error may be specific to this machine, so the run fails only
    /// when every worker has skipped them.
    async fn pass(&self, run: &Run, models: &[usize], error: Option<Error>) -> Result<()> {
        let store = &self.workbench.store;
        error.iter().for_each(|error| (self.tell)(format!("error: {error}")));
        let reason =
            error.map(|error| if store.is_shared() { format!("on {}: {error}", self.name) } else { error.to_string() });
        for &model in models {
            store.skip_model(run, model, &self.id, reason.as_deref()).await?;
        }
        self.workbench.settle(run).await.map(drop)
    }

    /// Checks for a missing API key or model folder on this machine. With a local store there is no other worker to
    /// leave the model to, so the check is skipped and the run fails when it loads the model.
    fn obstacle(&self, spec: &Spec, model: usize) -> Option<Error> {
        let lacking = |name: &String| {
            let variable = spec.endpoints.get(name).and_then(|endpoint| endpoint.connection.api_key_env.as_ref());
            let key = variable
                .filter(|name| std::env::var_os(name).is_none())
                .map(|name| format!("the variable {name} is not set"));
            let folder = spec.folders.get(name).filter(|folder| !Path::new(folder).is_dir());
            let problem = key.or(folder.map(|folder| format!("there is no folder {folder}")))?;
            Some(Error::Input(format!("model `{name}`: {problem}; start a worker that has it")))
        };
        let needed = spec.experiment.role_models().into_iter().chain([&spec.experiment.models[model]]);
        needed.filter(|_| self.workbench.store.is_shared()).find_map(lacking)
    }
}
