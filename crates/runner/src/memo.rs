//! Any model, with each call's result kept under a hash of all that decides it. Resuming is running again.

use domain::{
    Result,
    findings::Readout,
    model::{Card, Embedder, Generate, Generation, Message, Model, Query, Work},
    seed::digest,
    steps::Span,
    unlearning::{Passage, Unlearn, Unlearnt},
};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError, Weak},
};
use store::Store;

pub struct Memoised<M> {
    pub model: M,
    store: Store,
    /// A second caller with the same key waits for the first one's result.
    under_way: Mutex<HashMap<String, Weak<Gate>>>,
    /// Other runs' token limits for this model, each less this run's.
    pub other_limits: OnceLock<Vec<isize>>,
}

type Gate = tokio::sync::Mutex<()>;

impl<M> Memoised<M> {
    pub fn new(model: M, store: Store) -> Self {
        Self { model, store, under_way: Mutex::default(), other_limits: OnceLock::new() }
    }

    fn gate(&self, key: &str) -> Arc<Gate> {
        let mut under_way = self.under_way.lock().unwrap_or_else(PoisonError::into_inner);
        if under_way.len() == under_way.capacity() {
            under_way.retain(|_, gate| gate.strong_count() > 0);
        }
        let gate = under_way.get(key).and_then(Weak::upgrade).unwrap_or_default();
        under_way.insert(key.into(), Arc::downgrade(&gate));
        gate
    }

    pub async fn call<T: Serialize + DeserializeOwned>(
        &self,
        decided_by: (&str, &String, &impl Serialize),
        compute: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let key = digest(&decided_by);
        let _passing = self.gate(&key).lock_owned().await;
        if let Some(result) = self.store.recall(&key).await? {
            return Ok(result);
        }
        self.store.remember(&key, compute.await?).await
    }
}

impl<M: Model> Memoised<M> {
    /// What a reply or a readout is kept under. For a server it also covers the rules by which replies are accepted.
    fn source(&self) -> String {
        let Card { fingerprint, served, .. } = self.card();
        if served.is_some() { digest(&(fingerprint, remote::REPLY_RULES)) } else { fingerprint.clone() }
    }

    /// A reply that ended of its own accord is the same under any limit that it fits.
    async fn finished_before(&self, request: &Generate) -> Result<Option<Generation>> {
        let limits = self
            .other_limits
            .get()
            .into_iter()
            .flatten()
            .filter_map(|&more| request.max_tokens.checked_add_signed(more));
        for (max_tokens, stops_loops) in limits.flat_map(|limit| [(limit, false), (limit, true)]).collect::<Vec<_>>() {
            let key = digest(&("generate", self.source(), Generate { max_tokens, stops_loops, ..request.clone() }));
            let found = self.store.recall::<Generation>(&key).await?;
            if let Some(reply) =
                found.filter(|reply| !reply.cut_short && !reply.refused && reply.tokens < request.max_tokens)
            {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }
}

#[async_trait::async_trait]
impl<M: Model> Model for Memoised<M> {
    fn card(&self) -> &Card {
        self.model.card()
    }

    fn render(&self, messages: &[Message]) -> Result<String> {
        self.model.render(messages)
    }

    fn escape(&self, text: &str) -> String {
        self.model.escape(text)
    }

    fn count_tokens(&self, text: &str) -> Result<usize> {
        self.model.count_tokens(text)
    }

    async fn generate(&self, request: &Generate) -> Result<Generation> {
        let compute = async {
            match self.finished_before(request).await? {
                Some(reply) => Ok(reply),
                None => self.model.generate(request).await,
            }
        };
        self.call(("generate", &self.source(), request), compute).await
    }

    async fn read_out(&self, query: &Query) -> Result<Vec<f64>> {
        self.call(("read out", &self.source(), query), self.model.read_out(query)).await
    }

    async fn weigh(&self, query: &Query) -> Result<Readout> {
        if self.card().served.is_none() {
            return Ok(Readout::of(&self.read_out(query).await?));
        }
        self.call(("weigh", &self.source(), query), self.model.weigh(query)).await
    }

    async fn log_probs(&self, query: &Query) -> Result<Vec<f64>> {
        self.call(("log probs", &self.source(), query), self.model.log_probs(query)).await
    }

    fn count_targets(&self, passage: &Passage, words: &[Span]) -> Result<usize> {
        self.model.count_targets(passage, words)
    }

    async fn unlearn(&self, request: &Unlearn) -> Result<Option<Unlearnt>> {
        self.call(
            ("unlearn", &self.card().fingerprint, &(engine::TRAINING_NUMERICS, request)),
            self.model.unlearn(request),
        )
        .await
    }

    fn work(&self) -> Work {
        self.model.work()
    }
}

#[async_trait::async_trait]
impl Embedder for Memoised<engine::Bert> {
    async fn embed(&self, text: &str) -> Result<Vec<f32>> {
        self.call(("embed", &self.model.card.fingerprint, &text), self.model.embed(text)).await
    }

    async fn similarity(&self, first: &str, second: &str) -> Result<f64> {
        self.call(("similarity", &self.model.card.fingerprint, &[first, second]), self.model.similarity(first, second))
            .await
    }
}
