//! Works on one run under a lease, a claim on the run that expires unless it is renewed. This module renews the lease,
//! reports progress, stops when told to, and records how the run ended.

use super::Worker;
use crate::{
    models::{
        inputs::RunInputs,
        mixed_weights::{MIXED_MESSAGE, invalidate_replaced, void_if_mixed},
    },
    plan::{planner::Purpose, scan},
    progress::ProgressTracker,
};
use domain::{
    Error, Result,
    results::run::{Progress, Run, RunStatus, Spec},
};
use futures::{FutureExt, TryFutureExt};
use std::{panic::AssertUnwindSafe, time::Duration};
use store::Lease;
use tokio::{sync::watch, time::sleep};

/// How often a lease is renewed and the queue is polled.
pub const HEARTBEAT: Duration = Duration::from_millis(250);

/// The message of a run whose inputs changed. It must not name the run that replaces this one, because the holder of a
/// share link to this run may read the message.
const SUPERSEDED: &str = "A model, a dataset or Throughline has changed since this run. It is kept as it was, and the \
    new results are in a run of their own.";

/// A callback that receives a run's progress a few times a second.
pub type ProgressObserver<'a> = &'a (dyn Fn(&Progress) + Sync);

/// Becomes true when the process should stop.
pub type StopSignal = watch::Receiver<bool>;

enum LeaseEnd {
    /// No job is left to take, or the worker was told to stop.
    Stopped,
    /// A model, a dataset or the build differs from the one that produced the stored traces.
    InputsChanged,
}

impl Worker {
    /// Computes an experiment in this process, and returns the run as it ended. If another process is computing the
    /// same run, this waits for it.
    pub async fn run_here(&self, spec: &Spec, observe: ProgressObserver<'_>, stop: &StopSignal) -> Result<Run> {
        let spec = &scan::resolve(&self.context.store, spec).await?;
        let (mut id, models) =
            (self.context.store.run_for(spec).await?, Vec::from_iter(0..spec.experiment.models.len()));
        loop {
            let (is_reserved, run) =
                (self.context.store.begin_exclusive_attempt(&id).await?, self.context.store.run(&id).await?);
            if !is_reserved && *stop.borrow() {
                return Ok(run);
            } else if !is_reserved {
                observe(&Progress { activity: "Waiting for the process that has this run".into(), ..run.progress });
                sleep(HEARTBEAT).await;
                continue;
            }
            match self
                .context
                .artifacts()
                .publish(&run, false)
                .and_then(|()| self.work_under_lease(&run, &models, observe, stop))
                .await
            {
                Ok(Some(next)) => id = next,
                Ok(None) => {
                    let status = if self.is_finished(&run).await? { RunStatus::Done } else { RunStatus::Interrupted };
                    self.context.store.end_attempt(&run, status, None).await?;
                    let run = self.context.store.run(&id).await?;
                    if run.status == RunStatus::Done {
                        self.results.keep_for_pages(&run).await;
                    }
                    return Ok(run);
                }
                // The store is unreachable. The lease will expire, and the run will then show as interrupted.
                Err(outage @ Error::Outage(_)) => return Err(outage),
                Err(error) => {
                    // If the failure cannot be stored, the lease will expire, and the run will then show as
                    // interrupted.
                    let _recorded =
                        self.context.store.end_attempt(&run, RunStatus::Failed, Some(&error.to_string())).await;
                    return Err(error);
                }
            }
        }
    }

    /// Takes a lease on the run, and does the jobs of the models with these indexes until none is left. If the run's
    /// inputs have changed, returns the id of the new run that replaces it.
    pub(super) async fn work_under_lease(
        &self,
        run: &Run,
        models: &[usize],
        observe: ProgressObserver<'_>,
        stop: &StopSignal,
    ) -> Result<Option<String>> {
        let Some(lease) = self.context.store.begin_lease(run).await? else { return Ok(None) };
        let (tracker, fault) = (ProgressTracker::default(), "the run hit a fault in Throughline; please report it");
        let computing = AssertUnwindSafe(self.compute(run, models, &lease, &tracker)).catch_unwind();
        let ending = tokio::select! {
            ending = computing => ending.unwrap_or_else(|_| Err(Error::Failure(fault.into()))),
            ending = self.keep_alive(&lease, &tracker, observe, stop) => ending,
        };
        tracker.save_usage(&self.context.store, &run.id).await?;
        let was_live = self.context.store.end_lease(&lease, &tracker.progress()).await?;
        // If a server's weights changed, void the affected traces' scores again, because more traces may have been
        // stored since the change was detected.
        let is_mixed = match run.spec.endpoints.is_empty() {
            true => false,
            false => {
                let provenance = self.context.store.provenance(&run.id).await?.provenance;
                void_if_mixed(&self.context.store, &Run { provenance, ..run.clone() }).await?
            }
        };
        let (status, message) =
            if is_mixed { (RunStatus::Failed, MIXED_MESSAGE) } else { (RunStatus::Cancelled, SUPERSEDED) };
        match ending {
            _ if !was_live => Ok(None),
            Ok(LeaseEnd::Stopped) => Ok(None),
            Ok(LeaseEnd::InputsChanged) if !self.context.store.end_attempt(run, status, Some(message)).await? => {
                Ok(None)
            }
            Ok(LeaseEnd::InputsChanged) => {
                let next = self.context.store.next_run_for(&run.spec).await?;
                self.context
                    .store
                    .set_artifact_keys(&next, &self.context.store.artifact_keys(&run.id).await?)
                    .await
                    .map(|()| Some(next))
            }
            Err(Error::Paused(reason)) => {
                self.context.store.end_attempt(run, RunStatus::Paused, Some(&reason)).await.map(|_| None)
            }
            Err(error) => Err(error),
        }
    }

    async fn compute(&self, run: &Run, models: &[usize], lease: &Lease, tracker: &ProgressTracker) -> Result<LeaseEnd> {
        let run = self.context.artifacts().with_local_copies(run).await?;
        let names = models.iter().map(|&model| run.spec.experiment.models[model].clone()).collect();
        let inputs = RunInputs::gather(&self.context, &run, names, Purpose::Run, tracker).await?;
        loop {
            let stored = self.context.store.provenance(&run.id).await?;
            let merged = match inputs.merged_with(stored.provenance.as_ref()) {
                Ok(merged) => merged,
                Err(_) if !stored.is_confirmed => {
                    invalidate_replaced(&self.context.store, stored.provenance.as_ref(), &inputs.provenance).await?;
                    return Ok(LeaseEnd::InputsChanged);
                }
                Err(what) => {
                    return Err(Error::Input(format!(
                        "{what} is not the same here as where this run was begun; give every worker the same build, files and kind of device"
                    )));
                }
            };
            if self.context.store.confirm_provenance(lease, stored, &merged).await? {
                break;
            }
            sleep(HEARTBEAT).await;
        }
        let done = match run.spec.experiment.scan_of() {
            Some(_) => self.do_scan_jobs(&run, models, inputs, lease, tracker).await,
            None => self.do_jobs(&run, models, inputs, lease, tracker).await,
        };
        done.map(|()| LeaseEnd::Stopped)
    }

    /// Renews the lease until it is lost or the worker is told to stop. Stopping needs no clean-up, because every
    /// finished call is already in the response cache.
    async fn keep_alive(
        &self,
        lease: &Lease,
        tracker: &ProgressTracker,
        observe: ProgressObserver<'_>,
        stop: &StopSignal,
    ) -> Result<LeaseEnd> {
        loop {
            tracker.save_usage(&self.context.store, &lease.run).await?;
            match self.context.store.renew_lease(lease, &tracker.progress()).await? {
                Some(progress) if !*stop.borrow() => observe(&progress),
                _ => return Ok(LeaseEnd::Stopped),
            }
            sleep(HEARTBEAT).await;
        }
    }
}
