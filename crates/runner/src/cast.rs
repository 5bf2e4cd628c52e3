//! The models of one run, each wrapped in the response cache. Local models are loaded when they are first needed.

use crate::{
    Workbench,
    grid::Grid,
    inputs::Inputs,
    memo::Memoised,
    plan::with_model,
    questions::Questions,
    remotes::{Connected, unchecked},
    tracker::Tracker,
    wave::Turn,
    workshop::LocalWorkshop,
};
use domain::{
    Result,
    model::{Embedder, Model},
    results::run::Run,
};
use engine::{Bert, Checkpoint, LocalModel, Options};
use methods::{ModelRoles, controls};
use remote::{RemoteModel, Signature};
use std::{cell::Cell, collections::BTreeMap, sync::Arc};
use store::Lease;

/// A remote model, the signature of its weights, and how many tokens it had computed when the weights were last
/// checked.
type Watched = (Arc<Memoised<RemoteModel>>, Signature, Cell<u64>);

pub struct Cast<'a> {
    workbench: &'a Workbench,
    run: &'a Run,
    tracker: &'a Tracker,
    pub grid: Grid,
    pub questions: Arc<[Questions]>,
    /// The local models that have not been loaded yet.
    checkpoints: BTreeMap<String, (Checkpoint, Options)>,
    loaded: BTreeMap<String, Arc<Memoised<LocalModel>>>,
    remotes: BTreeMap<String, Watched>,
    embedder: Option<Memoised<Bert>>,
}

impl<'a> Cast<'a> {
    pub fn new(workbench: &'a Workbench, run: &'a Run, inputs: Inputs, tracker: &'a Tracker) -> Self {
        let Inputs { checkpoints, remotes, embedder, questions, .. } = inputs;
        let memoised = |(name, Connected { remote, signature })| {
            let used = Cell::new(remote.work().tokens_computed);
            (name, (Arc::new(Memoised::new(remote, workbench.store.clone())), signature, used))
        };
        let (remotes, embedder) = (
            remotes.into_iter().map(memoised).collect(),
            embedder.map(|model| Memoised::new(model, workbench.store.clone())),
        );
        let grid = Grid::of(&run.spec.experiment);
        Self { workbench, run, tracker, grid, questions, checkpoints, loaded: BTreeMap::new(), remotes, embedder }
    }

    /// Loads a tested model, the judge and the writer, and starts to count their work.
    pub async fn enter(&mut self, name: &String) -> Result<()> {
        for needed in self.run.spec.experiment.role_models().into_iter().chain([name]) {
            let Some((checkpoint, options)) = self.checkpoints.remove(needed) else { continue };
            self.tracker.begin(format!("Loading {needed}"));
            let model = with_model(needed, move || LocalModel::load(checkpoint, options)).await?;
            self.loaded.insert(needed.clone(), Arc::new(Memoised::new(model, self.workbench.store.clone())));
        }
        for (remote, ..) in self.remotes.values() {
            self.workbench.store.cache_response(&unchecked(&remote.card().fingerprint), true).await?;
        }
        if let Some(model) = self.loaded.get(name) {
            self.recall_limits(model).await?;
        } else if let Some((model, ..)) = self.remotes.get(name) {
            self.recall_limits(model).await?;
        }
        self.tracker.begin(format!("Measuring {name}"));
        let local = self.loaded.values().map(|model| Arc::clone(model) as Arc<dyn Model>);
        self.tracker.meter(local.chain(self.remotes.values().map(|(model, ..)| Arc::clone(model) as _)).collect());
        Ok(())
    }

    /// Tells the response cache which token limits the latest other runs used with this model, so that it can reuse
    /// their finished replies.
    async fn recall_limits(&self, model: &Memoised<impl Model>) -> Result<()> {
        const MOST: usize = 8;
        let (own, mut limits) = (self.run.spec.experiment.generation.decoding(model.card())?.max_tokens, Vec::new());
        let runs = self.workbench.runs().await?.into_iter().filter(|run| run.id != self.run.id);
        let records = runs.flat_map(|run| run.provenance).flat_map(|provenance| provenance.models);
        for decoding in records
            .filter(|record| record.card.fingerprint == model.card().fingerprint)
            .flat_map(|record| record.decoding)
        {
            let more = decoding.max_tokens as isize - own as isize;
            limits.extend((limits.len() < MOST && !limits.contains(&more)).then_some(more));
        }
        model.other_limits.get_or_init(|| limits);
        Ok(())
    }

    /// Returns a tested model, ready to evaluate. Call [`Self::activate`] for the model first.
    pub fn turn<'b>(&'b self, name: &'b String, shift: Option<&'b Lease>) -> Turn<'b> {
        let (Self { workbench, run, tracker, grid, questions, .. }, experiment) = (self, &self.run.spec.experiment);
        // A programmed control answers faster than a cache lookup, so it bypasses the cache.
        let named = |name: &String| match (controls::find(name), self.remotes.get(name)) {
            (Some(control), _) => control as &dyn Model,
            (None, Some((remote, ..))) => &**remote,
            (None, None) => &*self.loaded[name],
        };
        let [judge, writer] = [&experiment.judge, &experiment.writer].map(|name| name.as_ref().map(named));
        let words =
            (experiment.embedder.as_deref() == Some(controls::WORDS)).then_some(&controls::Words as &dyn Embedder);
        let embedder = self.embedder.as_ref().map(|embedder| embedder as &dyn Embedder).or(words);
        let local = self.loaded.get(name).map(|model| &**model);
        // Keep twice as many traces in flight as the server takes requests, so that it is not idle while a trace is
        // scored and stored.
        let at_once = run
            .spec
            .endpoints
            .get(name)
            .map_or(workbench.rows_at_once(), |endpoint| 2 * endpoint.connection.concurrency);
        Turn {
            workshop: LocalWorkshop { workbench, run, cells: &grid.cells, name, local, tracker, shift },
            model: named(name),
            aides: ModelRoles { judge, writer, embedder, at_most: false },
            grid,
            questions,
            at_once,
        }
    }

    /// Unloads a tested model, since the next one may need all the memory. Then checks that no server's weights
    /// changed.
    pub async fn leave(&mut self, name: &String) -> Result<()> {
        self.tracker.meter(Vec::new());
        if !self.run.spec.experiment.role_models().contains(&name) {
            unload(self.loaded.remove(name)).await;
        }
        self.check_servers().await?;
        for (remote, ..) in self.remotes.values() {
            self.workbench.store.forget_response(&unchecked(&remote.card().fingerprint)).await?;
        }
        Ok(())
    }

    /// Fails if the weights have changed on any server that was used since its last check.
    pub async fn check_servers(&self) -> Result<()> {
        for (name, (remote, signature, used)) in &self.remotes {
            let signature = Some(signature).filter(|_| remote.work().tokens_computed > used.get());
            self.workbench.confirm(name, &self.run.spec.endpoints[name], &remote.model, signature).await?;
            used.set(remote.work().tokens_computed);
        }
        Ok(())
    }

    pub async fn dismiss(self) {
        for model in self.loaded.into_values() {
            unload(Some(model)).await;
        }
    }
}

async fn unload(model: Option<Arc<Memoised<LocalModel>>>) {
    if let Some(unloaded) = model.map(|model| model.model.unloaded()) {
        unloaded.await;
    }
}
