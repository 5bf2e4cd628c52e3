//! [`LocalModel`], the engine's implementation of the `Model` trait. Its async methods send commands to the worker
//! thread, which owns the weights. `unlearning` drives the steps of an unlearning, `policy` asks for those of
//! reinforcement learning, and `inspection` asks for activations.

mod inspection;
mod policy;
mod unlearning;

use crate::{
    backends::{AnyBackend, GpuReservation, TrainingBackend},
    errors::{catch_panic, request_dropped},
    model::{Checkpoint, Decoder, ModelMetadata},
    overlays::{BaseModel, check_adapter},
    resources::{Budget, LoadOptions},
    training::{self, FineTuner, Folders},
    weights::Weights,
    worker::{Command, Request, WeightVersion, Worker},
};
use domain::{
    Error, Result,
    error::Context,
    model::{
        ComputeUsage, GenerateRequest, Generation, Input, Message, Model, ModelCard, ReadoutRequest, TrainableModel,
        inspection::InspectableModel,
        overlay::{FineTuneProgress, FineTuneRequest, Overlay, OverlayRequest},
        unlearning::{Passage, UnlearnRequest, UnlearnResult},
    },
    parse::steps::Span,
    seed::digest,
};
use futures::{FutureExt, Stream, channel::oneshot, future::Shared};
use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, mpsc},
};

/// A model that is loaded in this process. Requests that are awaited together are batched.
pub struct LocalModel {
    card: ModelCard,
    batch_size: usize,
    metadata: Arc<ModelMetadata>,
    weights_digest: String,
    commands: mpsc::Sender<Command>,
    work: Arc<Mutex<ComputeUsage>>,
    unloaded: Shared<oneshot::Receiver<()>>,
    /// Allows one unlearning at a time, because the memory budget has room for only one copy of the matrices that
    /// unlearning changes.
    unlearning_lock: futures::lock::Mutex<()>,
}

/// What the worker thread needs in order to load the model and serve it.
struct WorkerInit {
    metadata: Arc<ModelMetadata>,
    weights: Weights,
    budget: Budget,
    work: Arc<Mutex<ComputeUsage>>,
    inbox: mpsc::Receiver<Command>,
}

impl WorkerInit {
    fn serve_on(self, backend: impl TrainingBackend, on_loaded: impl FnOnce()) -> Result<()> {
        let Self { metadata, weights, budget, work, inbox } = self;
        let decoder = Decoder::load(backend, weights.clone());
        // A changed file is the likeliest cause of a failure to load, so that error is reported first.
        let decoder = weights.check_unchanged().and(decoder)?;
        on_loaded();
        Worker::new(decoder, budget, metadata, work).serve(inbox);
        Ok(())
    }
}

impl LocalModel {
    /// Starts the worker thread, and blocks until it has read the weights. A model that cannot fit in memory is refused
    /// before the thread starts.
    pub fn load(checkpoint: Checkpoint, options: LoadOptions) -> Result<Self> {
        let (card, device) = (checkpoint.card(options.device), options.device);
        let Checkpoint { metadata, weights, weights_digest, .. } = checkpoint;
        let (budget, metadata, work) = (Budget::new(&metadata, &options)?, Arc::new(metadata), Arc::default());
        let ((commands, inbox), (report, loaded), (on_unloaded, unloaded)) =
            (mpsc::channel(), mpsc::channel(), oneshot::channel());
        let batch_size = budget.limits.busy_rows.min(device.batch_size());
        let init = WorkerInit { metadata: Arc::clone(&metadata), weights, budget, work: Arc::clone(&work), inbox };
        let run_worker = move || {
            let (Budget { memory, limits, .. }, metadata) = (&init.budget, &init.metadata);
            let _until_it_ends =
                (on_unloaded, device.is_gpu().then(|| GpuReservation::new(memory.weights + memory.cache)));
            let on_loaded = || _ = report.send(Ok(()));
            let opened = catch_panic(|| device.open(metadata.config.clone(), metadata.dtype, limits.slots));
            let served = catch_panic(|| match opened? {
                AnyBackend::Cpu(backend) => init.serve_on(backend, on_loaded),
                AnyBackend::Cuda(backend) => init.serve_on(backend, on_loaded),
                AnyBackend::Candle(backend) => init.serve_on(backend, on_loaded),
            });
            // `load` is still waiting for this message only if loading failed.
            let _ = report.send(served);
        };
        // The worker runs on one of the pool's own threads, so a parallel kernel starts without first waking another
        // thread. Without a panic handler, a panic that escaped would end the process.
        let pool = rayon::ThreadPoolBuilder::new().thread_name(|index| format!("engine-{index}")).panic_handler(drop);
        pool.build().or_failure("cannot start the engine's threads")?.spawn(run_worker);
        loaded.recv().map_err(request_dropped)??;
        Ok(Self {
            card,
            batch_size,
            metadata,
            weights_digest,
            commands,
            work,
            unloaded: unloaded.shared(),
            unlearning_lock: Default::default(),
        })
    }

    /// A future that completes once the model has been dropped and its memory is free.
    pub fn unloaded(&self) -> impl Future<Output = ()> + use<> {
        self.unloaded.clone().map(drop)
    }

    /// The number of traces to evaluate at a time. More than keep the device busy would only delay a run's first
    /// results.
    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    pub fn metadata(&self) -> &ModelMetadata {
        &self.metadata
    }

    /// Returns the PEFT adapter in `folder` as an overlay, or refuses it if it is for another model. `name` is this
    /// model's name on the hub, or its folder.
    pub fn open_adapter(&self, name: &str, folder: &Path) -> Result<Overlay> {
        check_adapter(folder, &self.base(name), &self.metadata.config)
    }

    /// Trains a LoRA adapter in its own folder under `root`, resuming from any state that is saved there. The stream
    /// reports progress after each step, and dropping it stops the training.
    pub fn fine_tune(
        &self,
        name: &str,
        request: FineTuneRequest,
        root: &Path,
    ) -> Result<impl Stream<Item = Result<FineTuneProgress>> + use<>> {
        let state = self.adapter_folder(&FineTuneRequest { stop_after: None, ..request.clone() }, root);
        let last_good = root.join(&digest(&("last good", state.file_name().map(|name| name.to_string_lossy())))[..24]);
        let folders = Folders { adapter: self.adapter_folder(&request, root), state, last_good };
        let (fine_tuner, reports) = FineTuner::new(&self.metadata, self.base(name), request, folders)?;
        self.send(Command::FineTune(Box::new(fine_tuner)))?;
        Ok(reports)
    }

    /// The folder under `root` for the adapter that `request` trains.
    pub fn adapter_folder(&self, request: &FineTuneRequest, root: &Path) -> PathBuf {
        root.join(&digest(&(training::NUMERICS, &self.card.fingerprint, request))[..24])
    }

    fn base(&self, name: &str) -> BaseModel {
        BaseModel {
            name: name.into(),
            weights: self.weights_digest.clone(),
            has_vision_tower: self.metadata.files.has_vision_tower(),
        }
    }

    fn send(&self, command: Command) -> Result<()> {
        self.commands.send(command).map_err(request_dropped)
    }

    /// Applies the chat template to a conversation, since the worker takes only text.
    fn as_text(&self, prompt: &Input, overlay: &Option<OverlayRequest>) -> Result<Input> {
        if matches!(prompt, Input::Messages(_)) && overlay.as_ref().is_some_and(|overlay| overlay.from > 0) {
            // Steering starts at a byte offset in the prompt, which has a meaning only in the rendered text.
            return Err(Error::Failure("a steered prompt was not rendered first; please report this".into()));
        }
        self.metadata.tokenizer.prompt_text(prompt).map(Input::Text)
    }

    async fn generate_with(&self, request: &GenerateRequest, version: WeightVersion) -> Result<Generation> {
        let mut request = GenerateRequest { prompt: self.as_text(&request.prompt, &request.under)?, ..request.clone() };
        request.stop.extend(self.metadata.tokenizer.stop());
        let (reply, generation) = oneshot::channel();
        self.send(Command::Infer(Request::Generate(request, reply), version))?;
        generation.await.map_err(request_dropped)?
    }

    async fn log_probs_with(&self, query: &ReadoutRequest, version: WeightVersion) -> Result<Vec<f64>> {
        let (replies, awaited): (Vec<_>, Vec<_>) = query.candidates.iter().map(|_| oneshot::channel()).unzip();
        let query = ReadoutRequest { prompt: self.as_text(&query.prompt, &query.under)?, ..query.clone() };
        self.send(Command::Infer(Request::ReadOut(query, replies), version))?;
        let mut log_probs = Vec::new();
        for log_prob in awaited {
            log_probs.push(log_prob.await.map_err(request_dropped)??);
        }
        Ok(log_probs)
    }
}

#[async_trait::async_trait]
impl Model for LocalModel {
    fn card(&self) -> &ModelCard {
        &self.card
    }

    fn render(&self, messages: &[Message]) -> Result<Input> {
        self.metadata.tokenizer.render(messages).map(Input::Text)
    }

    fn render_thinking(&self, messages: &[Message], thinking: bool) -> Result<Input> {
        self.metadata.tokenizer.render_thinking(messages, thinking).map(Input::Text)
    }

    fn escape(&self, text: &str) -> String {
        self.metadata.tokenizer.escape(text)
    }

    fn count_tokens(&self, text: &str) -> Result<usize> {
        self.metadata.tokenizer.count_tokens(text)
    }

    async fn generate(&self, request: &GenerateRequest) -> Result<Generation> {
        self.generate_with(request, WeightVersion::Original).await
    }

    async fn read_out(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
        Ok(self.log_probs(query).await?.into_iter().map(f64::exp).collect())
    }

    async fn log_probs(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
        self.log_probs_with(query, WeightVersion::Original).await
    }

    fn trainable(&self) -> Option<&dyn TrainableModel> {
        Some(self)
    }

    fn inspectable(&self) -> Option<&dyn InspectableModel> {
        Some(self)
    }

    fn work(&self) -> ComputeUsage {
        *self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait::async_trait]
impl TrainableModel for LocalModel {
    fn count_targets(&self, passage: &Passage, words: &[Span]) -> Result<usize> {
        Ok(training::tokenised(&self.metadata, passage, words)?.1.len())
    }

    async fn unlearn(&self, request: &UnlearnRequest) -> Result<Option<UnlearnResult>> {
        self.run_unlearning(request).await
    }
}
