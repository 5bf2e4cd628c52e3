//! The engine behind the `Model` trait: async outside, one owning thread inside.

use crate::{
    Checkpoint,
    cache::Cache,
    decoder::Decoder,
    scheduler::Scheduler,
    template::Template,
    tokens::Tokens,
    worker::{Request, Worker},
};
use domain::{
    Error, Result,
    error::Context,
    model::{Card, Generate, Generation, Message, Model, Query, Work},
};
use futures::channel::oneshot;
use std::sync::{Arc, Mutex, mpsc};

/// These change the cost of a result, never the result.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Memory for keys and values.
    pub cache_bytes: usize,
    pub tokens_per_pass: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { cache_bytes: 1 << 30, tokens_per_pass: 256 }
    }
}

pub struct LocalModel {
    card: Card,
    template: Template,
    tokens: Arc<Tokens>,
    requests: mpsc::Sender<Request>,
    work: Arc<Mutex<Work>>,
}

impl LocalModel {
    /// Blocks while the weights are read and packed.
    pub fn load(checkpoint: Checkpoint, options: Options) -> Result<Self> {
        let card = checkpoint.card().clone();
        let Checkpoint { config, weights, tokens, template, .. } = checkpoint;
        // Past this many tokens the tree's own bookkeeping would outweigh a tiny model's cache.
        let capacity = (options.cache_bytes / Cache::bytes_per_token(&config)).min(64 * config.context);
        let (tokens, work) = (Arc::new(tokens), Arc::default());
        let worker = Worker {
            cache: Cache::new(&config, capacity),
            decoder: Decoder::load(config, weights)?,
            scheduler: Scheduler::new(capacity, options.tokens_per_pass),
            tokens: Arc::clone(&tokens),
            dtype: card.dtype.clone(),
            work: Arc::clone(&work),
        };
        // The worker is one of the pool's own threads, so a parallel kernel starts without waking a new one first.
        // A panic drops the channel, which callers see as an error; the handler keeps it from ending the process.
        let pool = rayon::ThreadPoolBuilder::new().thread_name(|index| format!("engine-{index}")).panic_handler(drop);
        let (requests, inbox) = mpsc::channel();
        pool.build().or_failure("cannot start the engine's threads")?.spawn(move || worker.serve(inbox));
        Ok(Self { card, template, tokens, requests, work })
    }

    fn send(&self, request: Request) -> Result<()> {
        self.requests.send(request).map_err(stopped)
    }
}

#[async_trait::async_trait]
impl Model for LocalModel {
    fn card(&self) -> &Card {
        &self.card
    }

    fn render(&self, messages: &[Message]) -> Result<String> {
        let escaped = |message: &Message| Message { role: message.role, content: self.escape(&message.content) };
        self.template.render(&messages.iter().map(escaped).collect::<Vec<_>>())
    }

    fn escape(&self, text: &str) -> String {
        self.tokens.escape(text)
    }

    async fn generate(&self, request: &Generate) -> Result<Generation> {
        let mut request = request.clone();
        request.stop.extend(self.template.stop());
        let (reply, generation) = oneshot::channel();
        self.send(Request::Generate(request, reply))?;
        generation.await.map_err(stopped)?
    }

    async fn read_out(&self, query: &Query) -> Result<Vec<f64>> {
        let (replies, log_probs): (Vec<_>, Vec<_>) = query.candidates.iter().map(|_| oneshot::channel()).unzip();
        self.send(Request::ReadOut(query.clone(), replies))?;
        let mut probs = Vec::new();
        for log_prob in log_probs {
            probs.push(log_prob.await.map_err(stopped)??.exp());
        }
        Ok(probs)
    }

    fn work(&self) -> Work {
        self.work.lock().map(|work| *work).unwrap_or_default()
    }
}

fn stopped<E>(_: E) -> Error {
    Error::Failure("the engine stopped unexpectedly; resume the run, and report this if it happens again".into())
}
