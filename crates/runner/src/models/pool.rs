//! The models of one run, each wrapped in the response cache. Local models are loaded when they are first needed.

use super::{
    inputs::RunInputs,
    mixed_weights::{unchecked_key, verify_weights},
    remotes::ConnectedRemote,
    response_cache::ResponseCache,
    runtime::LocalRuntime,
    tested::TestedModel,
};
use crate::{
    context::Context,
    plan::{grid::Grid, planner::run_on_model_files, questions::Questions},
    progress::ProgressTracker,
};
use domain::{
    Result,
    model::{Embedder, Model},
    results::run::Run,
};
use engine::{BertEmbedder, Checkpoint, LoadOptions, LocalModel};
use methods::{ModelRoles, controls};
use remote::{RemoteModel, Signature};
use std::{cell::Cell, collections::BTreeMap, sync::Arc};
use store::Lease;

/// A remote model, the signature of its weights, and how many tokens it had computed when the weights were last
/// checked.
type WatchedRemote = (Arc<ResponseCache<RemoteModel>>, Signature, Cell<u64>);

pub struct ModelPool<'a> {
    context: &'a Context,
    run: &'a Run,
    tracker: &'a ProgressTracker,
    pub grid: Grid,
    pub questions: Arc<[Questions]>,
    /// The local models that have not been loaded yet.
    checkpoints: BTreeMap<String, (Checkpoint, LoadOptions)>,
    loaded: BTreeMap<String, Arc<ResponseCache<LocalModel>>>,
    remotes: BTreeMap<String, WatchedRemote>,
    embedder: Option<ResponseCache<BertEmbedder>>,
}

impl<'a> ModelPool<'a> {
    pub fn new(context: &'a Context, run: &'a Run, inputs: RunInputs, tracker: &'a ProgressTracker) -> Self {
        let RunInputs { checkpoints, remotes, embedder, questions, .. } = inputs;
        let cached = |(name, ConnectedRemote { remote, signature })| {
            let used = Cell::new(remote.work().tokens_computed);
            (name, (Arc::new(ResponseCache::new(remote, context.store.clone())), signature, used))
        };
        let (remotes, embedder) = (
            remotes.into_iter().map(cached).collect(),
            embedder.map(|model| ResponseCache::new(model, context.store.clone())),
        );
        let grid = Grid::of(&run.spec.experiment);
        Self { context, run, tracker, grid, questions, checkpoints, loaded: BTreeMap::new(), remotes, embedder }
    }

    /// Loads a tested model, the judge and the writer, and starts to count the tokens that they compute.
    pub async fn activate(&mut self, name: &String) -> Result<()> {
        for needed in self.run.spec.experiment.role_models().into_iter().chain([name]) {
            let Some((checkpoint, options)) = self.checkpoints.remove(needed) else { continue };
            self.tracker.begin(format!("Loading {needed}"));
            let model = run_on_model_files(needed, move || LocalModel::load(checkpoint, options)).await?;
            self.loaded.insert(needed.clone(), Arc::new(ResponseCache::new(model, self.context.store.clone())));
        }
        for (remote, ..) in self.remotes.values() {
            self.context.store.cache_response(&unchecked_key(&remote.card().fingerprint), true).await?;
        }
        // A scan activates its judge, to which the experiment's [generation] does not apply.
        match (self.run.spec.experiment.tested_models().contains(name), self.loaded.get(name), self.remotes.get(name)) {
            (true, Some(model), _) => self.load_other_limits(model).await?,
            (true, _, Some((model, ..))) => self.load_other_limits(model).await?,
            _ => {}
        }
        self.tracker.begin(format!("Measuring {name}"));
        let local = self.loaded.values().map(|model| Arc::clone(model) as Arc<dyn Model>);
        self.tracker.meter(local.chain(self.remotes.values().map(|(model, ..)| Arc::clone(model) as _)).collect());
        Ok(())
    }

    /// Tells the response cache which token limits the latest other runs used with this model, so that it can reuse
    /// their finished replies.
    async fn load_other_limits(&self, model: &ResponseCache<impl Model>) -> Result<()> {
        const MAX_LIMITS: usize = 8;
        let (this_limit, mut limits) =
            (self.run.spec.experiment.generation.decoding(model.card())?.max_tokens, Vec::new());
        let runs = self.context.store.runs().await?.into_iter().filter(|run| run.id != self.run.id);
        let records = runs.flat_map(|run| run.provenance).flat_map(|provenance| provenance.models);
        for decoding in records
            .filter(|record| record.card.fingerprint == model.card().fingerprint)
            .flat_map(|record| record.decoding)
        {
            let more = decoding.max_tokens as isize - this_limit as isize;
            limits.extend((limits.len() < MAX_LIMITS && !limits.contains(&more)).then_some(more));
        }
        model.other_limits.get_or_init(|| limits);
        Ok(())
    }

    /// Returns a tested model, ready to evaluate. Call [`Self::activate`] for the model first.
    pub fn tested<'b>(&'b self, name: &'b String, lease: Option<&'b Lease>) -> TestedModel<'b> {
        let Self { context, run, tracker, grid, questions, .. } = self;
        let local = self.loaded.get(name).map(|model| &**model);
        // A batch can take hours, so a judge or a writer that uses batches needs many traces under way at once.
        let uses_batches = |role: &&String| run.spec.endpoints.get(*role).is_some_and(|served| served.connection.batch);
        let batched = run.spec.experiment.role_models().into_iter().filter(uses_batches);
        TestedModel {
            runtime: LocalRuntime { context, run, cells: &grid.cells, name, local, tracker, lease },
            model: self.named(name),
            roles: self.roles(),
            grid,
            questions,
            at_once: batched.chain([name]).map(|name| self.at_once(name)).max().unwrap_or(1),
        }
    }

    /// The judges, the writer and the embedder. Call [`Self::activate`] first.
    pub fn roles(&self) -> ModelRoles<'_> {
        let experiment = &self.run.spec.experiment;
        let [judge, second_judge, writer] = [&experiment.judge, &experiment.second_judge, &experiment.writer]
            .map(|name| name.as_ref().map(|name| self.named(name)));
        let words =
            (experiment.embedder.as_deref() == Some(controls::WORDS)).then_some(&controls::Words as &dyn Embedder);
        let embedder = self.embedder.as_ref().map(|embedder| embedder as &dyn Embedder).or(words);
        ModelRoles { judge, second_judge, writer, embedder, is_dry_run: false }
    }

    /// How many traces to work on concurrently, so as to keep this model busy.
    pub fn at_once(&self, name: &String) -> usize {
        match (self.remotes.get(name), self.loaded.get(name)) {
            // Twice as many as the server takes requests, so that it is not idle while a trace is scored and stored.
            (Some((remote, ..)), _) => 2 * remote.model.max_in_flight(),
            (None, Some(local)) => local.model.batch_size(),
            (None, None) => self.context.environment.engine().device.batch_size(),
        }
    }

    fn named(&self, name: &String) -> &dyn Model {
        // A programmed control (a scripted stand-in for a model) answers faster than a cache lookup, so it bypasses the
        // cache.
        match (controls::find(name), self.remotes.get(name)) {
            (Some(control), _) => control,
            (None, Some((remote, ..))) => &**remote,
            (None, None) => &*self.loaded[name],
        }
    }

    /// Unloads a tested model, since the next model may need all the memory, unless it is also the judge or the writer.
    /// Then checks that no server's weights changed.
    pub async fn deactivate(&mut self, name: &String) -> Result<()> {
        self.tracker.meter(Vec::new());
        if !self.run.spec.experiment.role_models().contains(&name) {
            unload(self.loaded.remove(name)).await;
        }
        self.check_servers().await?;
        for (remote, ..) in self.remotes.values() {
            self.context.store.forget_response(&unchecked_key(&remote.card().fingerprint)).await?;
        }
        Ok(())
    }

    /// Fails if the weights have changed on any server that was used since its last check.
    pub async fn check_servers(&self) -> Result<()> {
        for (name, (remote, signature, used)) in &self.remotes {
            let signature = Some(signature).filter(|_| remote.work().tokens_computed > used.get());
            verify_weights(&self.context.store, name, &self.run.spec.endpoints[name], &remote.model, signature).await?;
            used.set(remote.work().tokens_computed);
        }
        Ok(())
    }

    pub async fn unload_all(self) {
        for model in self.loaded.into_values() {
            unload(Some(model)).await;
        }
    }
}

async fn unload(model: Option<Arc<ResponseCache<LocalModel>>>) {
    if let Some(unloaded) = model.map(|model| model.model.unloaded()) {
        unloaded.await;
    }
}
