//! The engine behind the `Model` trait: async outside, one owning thread inside.

use crate::{
    Budget, Checkpoint, ModelMetadata, Options,
    adapter::{self, Base},
    decoder::Decoder,
    device::{Hold, Opened},
    fault::{contained, unanswered},
    job::{Request, Weighed},
    train::{self, Course, Learner},
    weights::Weights,
    worker::{Errand, Worker},
};
use domain::{
    Error, Result,
    error::Context,
    model::{
        ComputeUsage, GenerateRequest, Generation, Input, Message, Model, ModelCard, ReadoutRequest, TrainableModel,
        overlay::{FineTuneProgress, FineTuneRequest, HeadOutputs, Overlay, OverlayRequest},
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

pub struct LocalModel {
    card: ModelCard,
    outline: Arc<ModelMetadata>,
    weights_digest: String,
    requests: mpsc::Sender<Errand>,
    work: Arc<Mutex<ComputeUsage>>,
    unloaded: Shared<oneshot::Receiver<()>>,
    /// There is room for one copy of the matrices that unlearning changes.
    pub(crate) erasing: futures::lock::Mutex<()>,
}

/// What the owning thread starts from.
struct Start {
    outline: Arc<ModelMetadata>,
    weights: Weights,
    budget: Budget,
    work: Arc<Mutex<ComputeUsage>>,
    inbox: mpsc::Receiver<Errand>,
}

impl Start {
    fn serve_on(self, backend: impl Learner, on_loaded: impl FnOnce()) -> Result<()> {
        let Self { outline, weights, budget, work, inbox } = self;
        let decoder = Decoder::load(backend, weights.clone());
        // A change is also the likeliest reason for a failure to load.
        let decoder = weights.check_unchanged().and(decoder)?;
        on_loaded();
        Worker::new(decoder, budget, outline, work).serve(inbox);
        Ok(())
    }
}

impl LocalModel {
    /// Blocks while the weights are read. A model that cannot fit is refused first.
    pub fn load(checkpoint: Checkpoint, options: Options) -> Result<Self> {
        let (card, device) = (checkpoint.card(options.device), options.device);
        let Checkpoint { outline, weights, weights_digest, .. } = checkpoint;
        let (budget, outline, work) = (Budget::new(&outline, &options)?, Arc::new(outline), Arc::default());
        let ((requests, inbox), (report, loaded), (on_unloaded, unloaded)) =
            (mpsc::channel(), mpsc::channel(), oneshot::channel());
        let start = Start { outline: Arc::clone(&outline), weights, budget, work: Arc::clone(&work), inbox };
        let own = move || {
            let (Budget { memory, limits, .. }, outline) = (&start.budget, &start.outline);
            let _until_it_ends = (on_unloaded, device.is_gpu().then(|| Hold::new(memory.weights + memory.cache)));
            let on_loaded = || _ = report.send(Ok(()));
            let opened = contained(|| device.open(outline.config.clone(), outline.dtype, limits.slots));
            let served = contained(|| match opened? {
                Opened::Cpu(backend) => start.serve_on(backend, on_loaded),
                Opened::Cuda(backend) => start.serve_on(backend, on_loaded),
                Opened::Neutral(backend) => start.serve_on(backend, on_loaded),
            });
            // Nobody listens unless loading failed.
            let _ = report.send(served);
        };
        // The worker is one of the pool's own threads, so a parallel kernel starts without waking a new one first.
        // With no handler, a panic that escaped would end the process.
        let pool = rayon::ThreadPoolBuilder::new().thread_name(|index| format!("engine-{index}")).panic_handler(drop);
        pool.build().or_failure("cannot start the engine's threads")?.spawn(own);
        loaded.recv().map_err(unanswered)??;
        Ok(Self {
            card,
            outline,
            weights_digest,
            requests,
            work,
            unloaded: unloaded.shared(),
            erasing: Default::default(),
        })
    }

    /// Ends when the model has been dropped and its memory is free.
    pub fn unloaded(&self) -> impl Future<Output = ()> + use<> {
        self.unloaded.clone().map(drop)
    }

    pub fn metadata(&self) -> &ModelMetadata {
        &self.outline
    }

    /// Every query head's output at the text's last token.
    pub async fn head_outputs(&self, text: &str) -> Result<HeadOutputs> {
        let ((reply, values), heads) = (oneshot::channel(), self.outline.config.heads);
        self.send(Errand::Ask(Request::Watch(text.into(), reply), Weighed::Original))?;
        Ok(HeadOutputs { per_layer: heads.query, width: heads.width, values: values.await.map_err(unanswered)?? })
    }

    /// The PEFT adapter in `folder`, if it is one of this model, which is known as `name`.
    pub fn adopt(&self, name: &str, folder: &Path) -> Result<Overlay> {
        adapter::adopt(folder, &self.base(name), &self.outline.config)
    }

    /// Trains an adapter in a folder of its own under `root`, or goes on from what is there. It reports after each
    /// step, and stops when the stream is dropped.
    pub fn fine_tune(
        &self,
        name: &str,
        lesson: FineTuneRequest,
        root: &Path,
    ) -> Result<impl Stream<Item = Result<FineTuneProgress>> + use<>> {
        let folder = self.folder_for(&lesson, root);
        let (course, reports) = Course::new(&self.outline, self.base(name), lesson, folder)?;
        self.send(Errand::Train(Box::new(course)))?;
        Ok(reports)
    }

    /// Where the adapter that it learns from this lesson is kept.
    pub fn folder_for(&self, lesson: &FineTuneRequest, root: &Path) -> PathBuf {
        root.join(&digest(&(train::NUMERICS, &self.card.fingerprint, lesson))[..24])
    }

    fn base(&self, name: &str) -> Base {
        let has_tower = self.outline.folder.json("config.json").is_ok_and(|json| json["vision_config"].is_object());
        Base { name: name.into(), weights: self.weights_digest.clone(), has_tower }
    }

    pub(crate) fn send(&self, errand: Errand) -> Result<()> {
        self.requests.send(errand).map_err(unanswered)
    }

    /// Applies the chat template to a conversation, since the worker takes only text.
    fn as_text(&self, prompt: &Input, overlay: &Option<OverlayRequest>) -> Result<Input> {
        if matches!(prompt, Input::Messages(_)) && overlay.as_ref().is_some_and(|overlay| overlay.from > 0) {
            // Steering starts at a byte of the prompt, which only the formatted text has.
            return Err(Error::Failure("a steered prompt was not rendered first; please report this".into()));
        }
        self.outline.tokenizer.prompt_text(prompt).map(Input::Text)
    }

    pub(crate) async fn write(&self, request: &GenerateRequest, weighed: Weighed) -> Result<Generation> {
        let mut request = GenerateRequest { prompt: self.as_text(&request.prompt, &request.under)?, ..request.clone() };
        request.stop.extend(self.outline.tokenizer.stop());
        let (reply, generation) = oneshot::channel();
        self.send(Errand::Ask(Request::Generate(request, reply), weighed))?;
        generation.await.map_err(unanswered)?
    }

    pub(crate) async fn score(&self, query: &ReadoutRequest, weighed: Weighed) -> Result<Vec<f64>> {
        let (replies, awaited): (Vec<_>, Vec<_>) = query.candidates.iter().map(|_| oneshot::channel()).unzip();
        let query = ReadoutRequest { prompt: self.as_text(&query.prompt, &query.under)?, ..query.clone() };
        self.send(Errand::Ask(Request::ReadOut(query, replies), weighed))?;
        let mut log_probs = Vec::new();
        for log_prob in awaited {
            log_probs.push(log_prob.await.map_err(unanswered)??);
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
        self.outline.tokenizer.render(messages).map(Input::Text)
    }

    fn escape(&self, text: &str) -> String {
        self.outline.tokenizer.escape(text)
    }

    fn count_tokens(&self, text: &str) -> Result<usize> {
        self.outline.tokenizer.count_tokens(text)
    }

    async fn generate(&self, request: &GenerateRequest) -> Result<Generation> {
        self.write(request, Weighed::Original).await
    }

    async fn read_out(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
        Ok(self.log_probs(query).await?.into_iter().map(f64::exp).collect())
    }

    async fn log_probs(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
        self.score(query, Weighed::Original).await
    }

    fn trainable(&self) -> Option<&dyn TrainableModel> {
        Some(self)
    }

    fn work(&self) -> ComputeUsage {
        *self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait::async_trait]
impl TrainableModel for LocalModel {
    fn count_targets(&self, passage: &Passage, words: &[Span]) -> Result<usize> {
        Ok(train::tokenised(&self.outline, passage, words)?.1.len())
    }

    async fn unlearn(&self, request: &UnlearnRequest) -> Result<Option<UnlearnResult>> {
        self.erase(request).await
    }
}
