//! Gives a run's interventions access to the engine, to fit probes on attention heads, fine-tune, and load adapters.

use super::{policy::LocalPolicyTrainer, response_cache::ResponseCache};
use crate::{blocking::run_blocking, context::Context, progress::ProgressTracker};
use domain::{
    Error, Result,
    api::custom_test,
    experiment::{BASELINE, Cell},
    model::{
        Model,
        overlay::{FineTuneProgress, FineTuneRequest, Overlay, OverlayKind},
        policy::PolicyTraining,
    },
    results::{
        preparation::{Preparation, TrainingExample},
        run::Run,
    },
    seed::digest,
    trace::Trace,
};
use engine::LocalModel;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use methods::interventions::{
    InterventionRuntime,
    probes::{self, LabelledText, Probes},
    training::PolicyTrainer,
};
use std::{path::Path, sync::Arc};
use store::Lease;

pub struct LocalRuntime<'a> {
    pub context: &'a Context,
    pub run: &'a Run,
    pub cells: &'a [Cell],
    pub name: &'a str,
    /// `None` for a programmed control or a remote model, which have no local weights.
    pub local: Option<&'a ResponseCache<LocalModel>>,
    pub tracker: &'a ProgressTracker,
    /// `None` when a script's request prepares the condition. The run's stored preparation is then left unchanged.
    pub lease: Option<&'a Lease>,
}

impl LocalRuntime<'_> {
    fn weights(&self) -> Result<&ResponseCache<LocalModel>> {
        self.local.ok_or_else(|| Error::Input(format!("`{}` has no weights; remove the intervention", self.name)))
    }

    /// Resolves a model or an adapter to its absolute folder. A name on the hub is returned unchanged.
    fn located<'a>(&'a self, name: &'a str) -> &'a str {
        self.run.spec.folders.get(name).map_or(name, String::as_str)
    }

    async fn fit(&self, texts: &[LabelledText], seed: u64) -> Result<Probes> {
        let model = &self.weights()?.model;
        let requests: Vec<_> = texts.iter().map(|labelled| model.head_outputs(&labelled.text)).collect();
        let outputs: Vec<_> = stream::iter(requests)
            .buffered(self.context.environment.engine().device.batch_size())
            .try_collect()
            .await?;
        let texts = texts.to_vec();
        run_blocking(move || probes::fit(&texts, &outputs, seed)).await
    }
}

#[async_trait::async_trait]
impl InterventionRuntime for LocalRuntime<'_> {
    fn heads(&self) -> usize {
        let (layers, per_layer) = self.local.map_or((0, 0), |local| local.model.metadata().heads());
        layers * per_layer
    }

    async fn probe(&self, texts: &[LabelledText], seed: u64) -> Result<Probes> {
        let (request, model) = ((probes::NUMERICS, texts, seed), self.weights()?);
        model.call(("probe", &model.card().fingerprint, &request), self.fit(texts, seed)).await
    }

    async fn fine_tune(&self, request: FineTuneRequest) -> Result<BoxStream<'static, Result<FineTuneProgress>>> {
        let (model, root) = (&self.weights()?.model, self.context.environment.trained_adapters());
        self.context.artifacts().fetch_adapter(&model.adapter_folder(&request, &root)).await?;
        let context = self.context.clone();
        let send = move |progress: FineTuneProgress| {
            let context = context.clone();
            async move {
                if let Some(folder) = progress.adapter.as_ref().and_then(Overlay::adapter) {
                    context.artifacts().send_adapter(folder).await?;
                }
                Ok(progress)
            }
        };
        Ok(model.fine_tune(self.located(self.name), request, &root)?.and_then(send).boxed())
    }

    async fn policy_trainer<'a>(
        &'a self,
        training: PolicyTraining,
        until: usize,
    ) -> Result<Box<dyn PolicyTrainer + 'a>> {
        // The templates decide how answers are read and how a judge is asked, and so the rewards.
        let training = PolicyTraining { task: digest(&(&training.task, &self.run.spec.templates)), ..training };
        let model = (&self.weights()?.model, self.located(self.name));
        Ok(Box::new(LocalPolicyTrainer::open(self.context, model, training, until).await?))
    }

    fn load_adapter(&self, name: &str) -> Result<Overlay> {
        let folder = Path::new(self.located(name));
        if self.run.spec.endpoints.contains_key(self.name) {
            let change = Arc::new(OverlayKind::Adapter(folder.into()));
            return Ok(Overlay { digest: engine::adapter_digest(folder)?, change });
        }
        self.weights()?.model.open_adapter(self.located(self.name), folder)
    }

    /// Returns each trace's value of a custom metric. If any value is missing, the unscored traces are stored for the
    /// user's script to fetch, and the run pauses.
    async fn custom_scores(&self, metric: &str, traces: &[Trace]) -> Result<Vec<Option<f64>>> {
        let (store, run) = (&self.context.store, &self.run.id);
        let as_written = |trace: &Trace| {
            let trace = Trace { cell: Cell { condition: BASELINE.into(), ..trace.cell.clone() }, ..trace.clone() };
            (format!("pool-{}", &digest(&(&trace.cell, &trace.item, trace.sample, &trace.reasoning))[..16]), trace)
        };
        let (mut pool, values) =
            (traces.iter().map(as_written).collect::<Vec<_>>(), store.custom_scores(run, metric).await?);
        if let Some(all) = pool.iter().map(|(id, _)| values.get(id).copied()).collect() {
            return Ok(all);
        }
        pool.retain(|(id, _)| !values.contains_key(id));
        store.put_pool_traces(run, metric, &pool).await?;
        let route = format!("/api/runs/{run}/scores/{}", custom_test::custom_metric_name(metric).unwrap_or(metric));
        Err(Error::Paused(format!(
            "{} training traces wait for your score `{metric}`; GET {route}/wanted lists them, PUT {route} takes their values, and then the run can be resumed",
            pool.len()
        )))
    }

    fn announce(&self, activity: String) {
        self.tracker.begin(activity);
    }

    async fn report(&self, record: &Preparation, examples: &[TrainingExample]) -> Result<()> {
        let Some(lease) = self.lease else { return Ok(()) };
        let cell = self.cells.iter().position(|cell| *cell == record.cell).unwrap_or_default();
        self.context.store.put_preparation(lease, cell, record, examples).await
    }
}
