//! Works on one run under a lease: renews the lease, reports progress, stops when told to, and records how the run
//! ended.

use crate::{Workbench, inputs::Inputs, mixed_weights::MIXED, tracker::Tracker};
use domain::{
    Error, Result,
    results::run::{Progress, Run, RunStatus, Spec},
};
use futures::{FutureExt, TryFutureExt};
use std::{panic::AssertUnwindSafe, time::Duration};
use store::Lease;
use tokio::{sync::watch, time::sleep};

/// How often a lease is renewed and the queue is polled.
pub const BEAT: Duration = Duration::from_millis(250);

/// The message of a run whose inputs changed. It must not name another run, because a share link may show it.
const SUPERSEDED: &str = "A model, a dataset or Throughline has changed since this run. It is kept as it was, and the \
    new results are in a run of their own.";

/// A callback that receives a run's progress a few times a second.
pub type Observer<'a> = &'a (dyn Fn(&Progress) + Sync);

/// Becomes true when the process should stop.
pub type Stop = watch::Receiver<bool>;

enum Ending {
    /// No job is left to take, or the worker was told to stop.
    Left,
    /// A model, a dataset or the build differs from the one that produced the stored traces.
    InputsChanged,
}

impl Workbench {
    /// Computes an experiment in this process, and returns the run as it ended. If another process is computing the
    /// same run, this waits for it.
    pub async fn run_here(&self, spec: &Spec, observe: Observer<'_>, stop: &Stop) -> Result<Run> {
        let (mut id, models) = (self.store.run_for(spec).await?, Vec::from_iter(0..spec.experiment.models.len()));
        loop {
            let (is_ours, run) = (self.store.reserve(&id).await?, self.run(&id).await?);
            if !is_ours && *stop.borrow() {
                return Ok(run);
            } else if !is_ours {
                observe(&Progress { activity: "Waiting for the process that has this run".into(), ..run.progress });
                sleep(BEAT).await;
                continue;
            }
            match self.give(&run).and_then(|()| self.shift(&run, &models, observe, stop)).await {
                Ok(Some(next)) => id = next,
                Ok(None) => {
                    let status = if self.is_finished(&run).await? { RunStatus::Done } else { RunStatus::Interrupted };
                    self.store.conclude(&run, status, None).await?;
                    return self.run(&id).await;
                }
                // The store is unreachable. The lease will expire, and the run will then show as interrupted.
                Err(outage @ Error::Outage(_)) => return Err(outage),
                Err(error) => {
                    // If this cannot be recorded either, the run likewise shows as interrupted.
                    let _recorded = self.store.conclude(&run, RunStatus::Failed, Some(&error.to_string())).await;
                    return Err(error);
                }
            }
        }
    }

    /// Takes a lease on the run, and does the jobs of the models with these indexes until none is left. If the run's
    /// inputs have changed, returns the id of the new run that replaces it.
    pub(crate) async fn shift(
        &self,
        run: &Run,
        models: &[usize],
        observe: Observer<'_>,
        stop: &Stop,
    ) -> Result<Option<String>> {
        let Some(shift) = self.store.begin_lease(run).await? else { return Ok(None) };
        let (tracker, fault) = (Tracker::default(), "the run hit a fault in Throughline; please report it");
        let computing = AssertUnwindSafe(self.compute(run, models, &shift, &tracker)).catch_unwind();
        let ending = tokio::select! {
            ending = computing => ending.unwrap_or_else(|_| Err(Error::Failure(fault.into()))),
            ending = self.keep_alive(&shift, &tracker, observe, stop) => ending,
        };
        self.settle_usage(&run.id, &tracker).await?;
        let was_live = self.store.end_lease(&shift, &tracker.progress()).await?;
        // Void once more, because traces may have been stored since a change of weights was detected.
        let is_mixed = match run.spec.endpoints.is_empty() {
            true => false,
            false => {
                let provenance = self.store.provenance(&run.id).await?.provenance;
                self.void_if_mixed(&Run { provenance, ..run.clone() }).await?
            }
        };
        let (status, message) = if is_mixed { (RunStatus::Failed, MIXED) } else { (RunStatus::Cancelled, SUPERSEDED) };
        match ending {
            _ if !was_live => Ok(None),
            Ok(Ending::Left) => Ok(None),
            Ok(Ending::InputsChanged) if !self.store.conclude(run, status, Some(message)).await? => Ok(None),
            Ok(Ending::InputsChanged) => {
                let next = self.store.next_run_for(&run.spec).await?;
                self.store.give(&next, &self.store.given(&run.id).await?).await.map(|()| Some(next))
            }
            Err(Error::Paused(reason)) => {
                self.store.conclude(run, RunStatus::Paused, Some(&reason)).await.map(|_| None)
            }
            Err(error) => Err(error),
        }
    }

    async fn compute(&self, run: &Run, models: &[usize], shift: &Lease, tracker: &Tracker) -> Result<Ending> {
        let run = self.with_copies(run).await?;
        let names = models.iter().map(|&model| run.spec.experiment.models[model].clone()).collect();
        let inputs = Inputs::gather(self, &run, names, tracker).await?;
        loop {
            let seen = self.store.provenance(&run.id).await?;
            let joined = match inputs.joined_to(seen.provenance.as_ref()) {
                Ok(joined) => joined,
                Err(_) if !seen.is_confirmed => {
                    self.spoil_replaced(seen.provenance.as_ref(), &inputs.provenance).await?;
                    return Ok(Ending::InputsChanged);
                }
                Err(what) => {
                    return Err(Error::Input(format!(
                        "{what} is not the same here as where this run was begun; give every worker the same build, files and kind of device"
                    )));
                }
            };
            if self.store.confirm(shift, seen, &joined).await? {
                break;
            }
            sleep(BEAT).await;
        }
        self.measure(&run, models, inputs, shift, tracker).await.map(|()| Ending::Left)
    }

    /// Renews the lease until it is lost or the worker is told to stop. Stopping needs no clean-up, because every
    /// finished call is already in the response cache.
    async fn keep_alive(&self, shift: &Lease, tracker: &Tracker, observe: Observer<'_>, stop: &Stop) -> Result<Ending> {
        loop {
            self.settle_usage(&shift.run, tracker).await?;
            match self.store.renew(shift, &tracker.progress()).await? {
                Some(progress) if !*stop.borrow() => observe(&progress),
                _ => return Ok(Ending::Left),
            }
            sleep(BEAT).await;
        }
    }
}
