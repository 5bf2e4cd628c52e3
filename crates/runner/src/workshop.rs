//! Gives a run's interventions access to the engine: head probes, fine-tuning and adapters.

use crate::{Workbench, derived::computed, memo::Memoised, tracker::Tracker};
use domain::{
    Error, Result,
    experiment::Cell,
    model::{
        Model,
        overlay::{FineTuneProgress, FineTuneRequest, Overlay},
    },
    results::{preparation::Preparation, run::Run},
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
};
use store::Lease;

pub struct LocalWorkshop<'a> {
    pub workbench: &'a Workbench,
    pub run: &'a Run,
    pub cells: &'a [Cell],
    pub name: &'a str,
    /// `None` for a programmed control or a remote model, which have no local weights.
    pub local: Option<&'a Memoised<LocalModel>>,
    pub tracker: &'a Tracker,
    /// `None` when a script's request prepares the condition. The run's stored preparation is then left unchanged.
    pub shift: Option<&'a Lease>,
}

impl LocalWorkshop<'_> {
    fn weights(&self) -> Result<&Memoised<LocalModel>> {
        self.local.ok_or_else(|| Error::Input(format!("`{}` has no weights; remove the intervention", self.name)))
    }

    /// Resolves a model or an adapter to its absolute folder. A name on the hub is returned unchanged.
    fn located<'a>(&'a self, name: &'a str) -> &'a str {
        self.run.spec.folders.get(name).map_or(name, String::as_str)
    }

    async fn fit(&self, texts: &[LabelledText], seed: u64) -> Result<Probes> {
        let model = &self.weights()?.model;
        let watched: Vec<_> = texts.iter().map(|own| model.head_outputs(&own.text)).collect();
        let outputs: Vec<_> = stream::iter(watched).buffered(self.workbench.rows_at_once()).try_collect().await?;
        let texts = texts.to_vec();
        computed(move || probes::fit(&texts, &outputs, seed)).await
    }
}

#[async_trait::async_trait]
impl InterventionRuntime for LocalWorkshop<'_> {
    fn heads(&self) -> usize {
        let (layers, per_layer) = self.local.map_or((0, 0), |local| local.model.metadata().heads());
        layers * per_layer
    }

    async fn probe(&self, texts: &[LabelledText], seed: u64) -> Result<Probes> {
        let (request, model) = ((probes::NUMERICS, texts, seed), self.weights()?);
        model.call(("probe", &model.card().fingerprint, &request), self.fit(texts, seed)).await
    }

    async fn fine_tune(&self, lesson: FineTuneRequest) -> Result<BoxStream<'static, Result<FineTuneProgress>>> {
        let (model, root) = (&self.weights()?.model, self.workbench.trained_adapters());
        self.workbench.fetch_adapter(&model.folder_for(&lesson, &root)).await?;
        let workbench = self.workbench.clone();
        let send = move |tuning: FineTuneProgress| {
            let workbench = workbench.clone();
            async move {
                if let Some(folder) = tuning.adapter.as_ref().and_then(Overlay::adapter) {
                    workbench.send_adapter(folder).await?;
                }
                Ok(tuning)
            }
        };
        Ok(model.fine_tune(self.located(self.name), lesson, &root)?.and_then(send).boxed())
    }

    fn adopt(&self, name: &str) -> Result<Overlay> {
        self.weights()?.model.adopt(self.located(self.name), self.located(name).as_ref())
    }

    async fn own_scores(&self, score: &str, traces: &[Trace]) -> Result<Vec<Option<f64>>> {
        self.workbench.pool_scores(&self.run.id, score, traces).await
    }

    fn announce(&self, activity: String) {
        self.tracker.begin(activity);
    }

    async fn report(&self, record: &Preparation) -> Result<()> {
        let Some(shift) = self.shift else { return Ok(()) };
        let cell = self.cells.iter().position(|cell| *cell == record.cell).unwrap_or_default();
        self.workbench.store.put_preparation(shift, cell, record, &[]).await
    }
}
