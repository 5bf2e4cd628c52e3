//! Does the jobs of a scan: copies each trace of the scanned run, has the judges read it, and stores the copy.

use super::Worker;
use crate::{
    models::{inputs::RunInputs, pool::ModelPool},
    plan::scan,
    progress::ProgressTracker,
    time_left::{Task, TaskKind},
};
use domain::{Error, Result, results::run::Run, trace::TraceId};
use futures::{StreamExt, TryStreamExt, future::OptionFuture, stream};
use methods::{eval::scan::ScanContext, suite};
use std::{collections::BTreeSet, sync::Arc};
use store::{FINAL_STAGE, Job, Lease};

/// A model's traces are divided into at most this many jobs, of at least this many traces each.
const MAX_JOBS: usize = 256;
const MIN_TRACES: usize = 16;

impl Worker {
    /// Queues the missing jobs for the traces of the models with these indexes, and does jobs until none is free.
    pub(super) async fn do_scan_jobs(
        &self,
        run: &Run,
        models: &[usize],
        inputs: RunInputs,
        lease: &Lease,
        tracker: &ProgressTracker,
    ) -> Result<()> {
        let (store, experiment) = (&self.context.store, &run.spec.experiment);
        let (Some(source), Some(judge)) = (experiment.scan_of(), &experiment.judge) else {
            return Err(Error::Failure("a scan has no judge; please report this".into()));
        };
        let (selected, cells, prompts) =
            (scan::trace_ids(store, experiment).await?, experiment.cells(), scan::prompts(&run.spec)?);
        let stored: BTreeSet<TraceId> = store.trace_ids(&run.id).await?.into_iter().collect();
        let task = Task { kind: TaskKind::Remote(judge.clone()), group: 0, size: 1 };
        tracker.expect(selected.len());
        tracker.expect_tasks(Some(vec![(&task, selected.len() - stored.len())]));

        let mut pool = ModelPool::new(&self.context, run, inputs, tracker);
        pool.activate(judge).await?;
        tracker.begin(format!("Scanning with {judge}"));
        let context = ScanContext { roles: pool.roles(), prompts: &prompts, experiment };
        let at_once = experiment.judges().map(|judge| pool.at_once(judge)).max().unwrap_or(1);
        let scan_trace = async |trace_id: TraceId| -> Result<()> {
            let trace = suite::for_scanning(experiment, store.trace(&source.run, trace_id).await?);
            store.add_trace(lease, trace_id, tracker.time(Some(&task), suite::scan(context, trace)).await?).await?;
            tracker.finish(trace_id);
            Ok(())
        };

        let mut jobs = Vec::new();
        for &model in models {
            let own: Vec<TraceId> =
                selected.iter().copied().filter(|id| cells[id.cell].model == experiment.models[model]).collect();
            let parts: Vec<Vec<TraceId>> = own
                .chunks(own.len().div_ceil(MAX_JOBS).max(MIN_TRACES))
                .map(|part| part.iter().copied().filter(|id| !stored.contains(id)).collect())
                .collect();
            let due =
                (0..parts.len()).filter(|&part| !parts[part].is_empty()).map(|part| Job { model, stage: 0, part });
            let closing = (0..experiment.datasets.len()).map(|part| Job { model, stage: FINAL_STAGE, part });
            store.add_jobs(lease, &due.chain(closing).collect::<Vec<_>>()).await?;
            jobs.push((model, parts));
        }
        store.expire_leases(&lease.run, Some(lease)).await?;
        // One stream runs through every model's jobs, so that the judge is not idle between them. The trace that drops the
        // last `Arc` of its job finishes that job.
        let claimed = stream::iter(&jobs).flat_map(|(model, parts)| {
            let claim = async move |()| Ok::<_, Error>(store.claim_job(lease, *model, 0).await?.map(|job| (job, ())));
            let steps = move |job: Job| {
                let shared = Arc::new(job);
                let ids = parts[job.part].iter().copied().map(Some).chain([None]);
                stream::iter(Vec::from_iter(ids.map(|id| Ok((id, Arc::clone(&shared))))))
            };
            stream::try_unfold((), move |()| claim(())).map_ok(steps).try_flatten()
        });
        let step = async |(trace_id, job): (Option<TraceId>, Arc<Job>)| {
            OptionFuture::from(trace_id.map(&scan_trace)).await.transpose()?;
            OptionFuture::from(Arc::into_inner(job).map(|job| store.finish_job(lease, job))).await.unwrap_or(Ok(()))
        };
        let scanned = claimed.try_for_each_concurrent(at_once, step).await;
        if scanned.is_err() {
            let _recorded = tokio::time::timeout(super::jobs::LAST_CHECK_TIMEOUT, pool.deactivate(judge)).await;
            return scanned;
        }

        // A scan has no scores across traces, so a closing job only marks that the judges' weights were checked.
        pool.deactivate(judge).await?;
        for &model in models {
            // A job that another worker gave up is left to this worker's next lease.
            while super::jobs::next_stage(&store.stages(&run.id).await?, model) == Some(FINAL_STAGE)
                && let Some(job) = store.claim_job(lease, model, FINAL_STAGE).await?
            {
                store.finish_job(lease, job).await?;
            }
        }
        pool.unload_all().await;
        Ok(())
    }
}
