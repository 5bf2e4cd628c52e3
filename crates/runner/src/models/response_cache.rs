//! The response cache. It wraps a model, and stores each call's result under a hash of everything that decides it.
//!
//! Resuming a run is therefore just running it again: the finished calls are cache hits.

use domain::{
    Result,
    model::{
        ComputeUsage, Embedder, GenerateRequest, Generation, Input, Message, Model, ModelCard, ReadoutRequest,
        TrainableModel,
        inspection::{Computation, InspectRequest, InspectableModel, ResidualShape},
        readout::Readout,
        require_inspectable, require_trainable,
        unlearning::{Passage, UnlearnRequest, UnlearnResult},
    },
    parse::steps::Span,
    seed::digest,
};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError, Weak},
};
use store::Store;

pub struct ResponseCache<M> {
    pub model: M,
    store: Store,
    /// A lock for each key in flight, so that a second caller with the same key waits for the first one's result.
    in_flight: Mutex<HashMap<String, Weak<KeyLock>>>,
    /// The token limits that other runs used with this model, each as an offset from this run's limit.
    pub other_limits: OnceLock<Vec<isize>>,
}

type KeyLock = tokio::sync::Mutex<()>;

impl<M> ResponseCache<M> {
    pub fn new(model: M, store: Store) -> Self {
        Self { model, store, in_flight: Mutex::default(), other_limits: OnceLock::new() }
    }

    fn key_lock(&self, key: &str) -> Arc<KeyLock> {
        let mut in_flight = self.in_flight.lock().unwrap_or_else(PoisonError::into_inner);
        if in_flight.len() == in_flight.capacity() {
            in_flight.retain(|_, key_lock| key_lock.strong_count() > 0);
        }
        let key_lock = in_flight.get(key).and_then(Weak::upgrade).unwrap_or_default();
        in_flight.insert(key.into(), Arc::downgrade(&key_lock));
        key_lock
    }

    /// Returns the stored result for `key_parts`, or computes and stores it. The parts are the kind of call, the
    /// model's fingerprint and the request.
    pub async fn call<T: Serialize + DeserializeOwned>(
        &self,
        key_parts: (&str, &String, &impl Serialize),
        compute: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let key = digest(&key_parts);
        let _guard = self.key_lock(&key).lock_owned().await;
        if let Some(result) = self.store.cached_response(&key).await? {
            return Ok(result);
        }
        self.store.cache_response(&key, compute.await?).await
    }
}

impl<M: Model> ResponseCache<M> {
    /// The model's part of a cache key. For a server, it also covers the version of the rules that accept replies.
    fn model_key(&self) -> String {
        let ModelCard { fingerprint, served, .. } = self.card();
        if served.is_some() { digest(&(fingerprint, remote::VALIDATION_VERSION)) } else { fingerprint.clone() }
    }

    /// Looks in the cache for `request` under the token limits of other runs. A reply that ended by itself, without
    /// being cut off, is the same under any limit that it fits.
    async fn finished_under_other_limit(&self, request: &GenerateRequest) -> Result<Option<Generation>> {
        let limits = self
            .other_limits
            .get()
            .into_iter()
            .flatten()
            .filter_map(|&more| request.max_tokens.checked_add_signed(more));
        for (max_tokens, stops_loops) in limits.flat_map(|limit| [(limit, false), (limit, true)]).collect::<Vec<_>>() {
            let key =
                digest(&("generate", self.model_key(), GenerateRequest { max_tokens, stops_loops, ..request.clone() }));
            let cached = self.store.cached_response::<Generation>(&key).await?;
            if let Some(reply) =
                cached.filter(|reply| !reply.cut_short && !reply.refused && reply.tokens < request.max_tokens)
            {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }
}

#[async_trait::async_trait]
impl<M: Model> Model for ResponseCache<M> {
    fn card(&self) -> &ModelCard {
        self.model.card()
    }

    fn render(&self, messages: &[Message]) -> Result<Input> {
        self.model.render(messages)
    }

    fn render_thinking(&self, messages: &[Message], thinking: bool) -> Result<Input> {
        self.model.render_thinking(messages, thinking)
    }

    fn escape(&self, text: &str) -> String {
        self.model.escape(text)
    }

    fn count_tokens(&self, text: &str) -> Result<usize> {
        self.model.count_tokens(text)
    }

    async fn generate(&self, request: &GenerateRequest) -> Result<Generation> {
        let compute = async {
            match self.finished_under_other_limit(request).await? {
                Some(reply) => Ok(reply),
                None => self.model.generate(request).await,
            }
        };
        self.call(("generate", &self.model_key(), request), compute).await
    }

    async fn read_out(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
        self.call(("read out", &self.model_key(), query), self.model.read_out(query)).await
    }

    async fn choice_probs(&self, query: &ReadoutRequest) -> Result<Readout> {
        if self.card().served.is_none() {
            return Ok(Readout::of(&self.read_out(query).await?));
        }
        self.call(("weigh", &self.model_key(), query), self.model.choice_probs(query)).await
    }

    async fn log_probs(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
        self.call(("log probs", &self.model_key(), query), self.model.log_probs(query)).await
    }

    fn trainable(&self) -> Option<&dyn TrainableModel> {
        self.model.trainable().map(|_| self as &dyn TrainableModel)
    }

    fn inspectable(&self) -> Option<&dyn InspectableModel> {
        self.model.inspectable().map(|_| self as &dyn InspectableModel)
    }

    fn work(&self) -> ComputeUsage {
        self.model.work()
    }
}

#[async_trait::async_trait]
impl<M: Model> InspectableModel for ResponseCache<M> {
    fn shape(&self) -> ResidualShape {
        self.model.inspectable().map(InspectableModel::shape).unwrap_or_default()
    }

    async fn residuals(&self, request: &InspectRequest) -> Result<Vec<Vec<f32>>> {
        require_inspectable(&self.model)?.residuals(request).await
    }

    async fn masking_effects(&self, request: &InspectRequest, masked: &[usize]) -> Result<Vec<Vec<f64>>> {
        require_inspectable(&self.model)?.masking_effects(request, masked).await
    }

    async fn attention_received(&self, request: &InspectRequest, gap: usize) -> Result<Vec<Vec<Vec<f64>>>> {
        require_inspectable(&self.model)?.attention_received(request, gap).await
    }

    async fn cached(&self, key: &str, compute: Computation<'_>) -> Result<serde_json::Value> {
        self.call(("inspect", &self.card().fingerprint, &key), compute).await
    }
}

#[async_trait::async_trait]
impl<M: Model> TrainableModel for ResponseCache<M> {
    fn count_targets(&self, passage: &Passage, words: &[Span]) -> Result<usize> {
        require_trainable(&self.model)?.count_targets(passage, words)
    }

    async fn unlearn(&self, request: &UnlearnRequest) -> Result<Option<UnlearnResult>> {
        self.call(
            ("unlearn", &self.card().fingerprint, &(engine::TRAINING_NUMERICS, request)),
            require_trainable(&self.model)?.unlearn(request),
        )
        .await
    }
}

#[async_trait::async_trait]
impl Embedder for ResponseCache<engine::BertEmbedder> {
    async fn embed(&self, text: &str) -> Result<Vec<f32>> {
        self.call(("embed", &self.model.card.fingerprint, &text), self.model.embed(text)).await
    }

    async fn similarity(&self, first: &str, second: &str) -> Result<f64> {
        self.call(("similarity", &self.model.card.fingerprint, &[first, second]), self.model.similarity(first, second))
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use domain::{
        model::{
            Sampling,
            endpoint::Endpoint,
            overlay::{HeadShift, Overlay},
            unlearning::Npo,
        },
        parse::markers::Markers,
        seed::digest_of_bytes,
    };
    use serde_json::{Value, json};

    /// Fails the test if a request misses the cache.
    struct Offline(ModelCard);

    #[async_trait::async_trait]
    impl Model for Offline {
        fn card(&self) -> &ModelCard {
            &self.0
        }

        fn render(&self, messages: &[Message]) -> Result<Input> {
            Ok(Input::chat(messages.to_vec()))
        }

        fn escape(&self, text: &str) -> String {
            text.into()
        }

        fn count_tokens(&self, text: &str) -> Result<usize> {
            Ok(text.len())
        }

        async fn generate(&self, request: &GenerateRequest) -> Result<Generation> {
            panic!("the key has changed: {}", json!(request))
        }

        async fn read_out(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
            panic!("the key has changed: {}", json!(query))
        }

        fn trainable(&self) -> Option<&dyn TrainableModel> {
            Some(self)
        }

        fn work(&self) -> ComputeUsage {
            ComputeUsage::default()
        }
    }

    #[async_trait::async_trait]
    impl TrainableModel for Offline {
        fn count_targets(&self, _: &Passage, words: &[Span]) -> Result<usize> {
            Ok(words.len())
        }

        async fn unlearn(&self, request: &UnlearnRequest) -> Result<Option<UnlearnResult>> {
            panic!("the key has changed: {}", json!(request))
        }
    }

    /// Builds a model whose cache holds each value under the SHA-256 of the text beside it.
    async fn cached(is_served: bool, entries: &[(String, Value)]) -> (ResponseCache<Offline>, tempfile::TempDir) {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).await.unwrap();
        for (hashed, value) in entries {
            store.cache_response(&digest_of_bytes(hashed.as_bytes()), value.clone()).await.unwrap();
        }
        let endpoint: Endpoint = serde_json::from_value(json!({ "url": "http://localhost", "name": "m" })).unwrap();
        let card = remote::PromptFormat::of(&endpoint, None).card(&endpoint);
        let card = ModelCard { fingerprint: "f".into(), served: card.served.filter(|_| is_served), ..card };
        (ResponseCache::new(Offline(card), store), home)
    }

    fn reply(text: &str) -> Value {
        json!({ "text": text, "tokens": 1, "cut_short": false })
    }

    // Users have paid for what is stored under these keys. If one of these tests fails, give the changed field its old
    // name with `#[serde(rename)]`, or skip a new field while it has its default. Never change the expected text.

    #[tokio::test]
    async fn a_local_models_keys_never_change() {
        let shifts = digest_of_bytes(br#"[{"layer":1,"head":2,"shift":[0.5]}]"#);
        let under = format!(r#""under":{{"overlay":{{"digest":"{shifts}"}},"from":1}}"#);
        let sampling = r#""sampling":{"temperature":0.6,"top_p":0.95,"top_k":20,"seed":7},"stop":["x"]"#;
        let flags = r#""markers":[{"open":"<a>","close":"</a>"}],"stops_loops":true,"is_verdict":true"#;
        let unlearn = concat!(
            r#"["unlearn","f",[3,{"forget":{"prompt":"Q","reply":"R","start":0},"words":[],"retain":[],"npo":{"#,
            r#""learning_rate":0.5,"iterations":1,"beta":0.1,"retain_weight":1.0,"weight_decay":0.0},"overlay":null,"#,
            r#""checks":[],"write":null}]]"#,
        );
        let entries = [
            (r#"["generate","f",{"prompt":"Q","max_tokens":9,"sampling":null,"stop":[]}]"#.into(), reply("plain")),
            (format!(r#"["generate","f",{{"prompt":"Q","max_tokens":9,{sampling},{under},{flags}}}]"#), reply("full")),
            (format!(r#"["read out","f",{{"prompt":"Q","candidates":["A"],{under}}}]"#), json!([0.25])),
            (r#"["log probs","f",{"prompt":"Q","candidates":["A"]}]"#.into(), json!([-2.0])),
            (unlearn.into(), json!({ "log_prob": -3.0, "iterations": [], "written": null })),
        ];
        let (model, _home) = cached(false, &entries).await;

        let under = Some(Overlay::steering(vec![HeadShift { layer: 1, head: 2, shift: vec![0.5] }]).request_for("Q"));
        let plain = GenerateRequest { prompt: "Q".into(), max_tokens: 9, ..GenerateRequest::default() };
        let markers: Markers = serde_json::from_value(json!({ "open": "<a>", "close": "</a>" })).unwrap();
        let full = GenerateRequest {
            sampling: Some(Sampling { temperature: 0.6, top_p: 0.95, top_k: Some(20), seed: 7 }),
            stop: vec!["x".into()],
            under: under.clone(),
            markers: vec![markers],
            stops_loops: true,
            is_verdict: true,
            ..plain.clone()
        };
        assert_eq!(model.generate(&plain).await.unwrap().text, "plain");
        assert_eq!(model.generate(&full).await.unwrap().text, "full");
        let query = ReadoutRequest { prompt: "Q".into(), candidates: vec!["A".into()], under };
        assert_eq!(model.choice_probs(&query).await.unwrap().probs, [0.25]);
        assert_eq!(model.log_probs(&ReadoutRequest { under: None, ..query }).await.unwrap(), [-2.0]);
        let request = UnlearnRequest {
            forget: Passage { prompt: "Q".into(), reply: "R".into(), start: 0 },
            npo: Npo { learning_rate: 0.5, iterations: 1, beta: 0.1, retain_weight: 1.0, weight_decay: 0.0 },
            words: Vec::new(),
            retain: Vec::new(),
            overlay: None,
            checks: Vec::new(),
            write: None,
        };
        assert_eq!(model.unlearn(&request).await.unwrap().unwrap().log_prob, -3.0);
    }

    #[tokio::test]
    async fn a_chat_servers_keys_never_change() {
        let (source, prompt) = (digest_of_bytes(br#"["f",2]"#), r#""prompt":"\n⟦user⟧\nQ\n⟦assistant⟧\nSo""#);
        let entries = [
            (
                format!(r#"["generate","{source}",{{{prompt},"max_tokens":9,"sampling":null,"stop":[]}}]"#),
                reply("paid"),
            ),
            (format!(r#"["weigh","{source}",{{{prompt},"candidates":["A"]}}]"#), json!(Readout::of(&[0.25]))),
        ];
        let (model, _home) = cached(true, &entries).await;

        let prompt = model.render(&[Message::user("Q")]).unwrap().with_reply("So");
        let request = GenerateRequest { prompt: prompt.clone(), max_tokens: 9, ..GenerateRequest::default() };
        assert_eq!(model.generate(&request).await.unwrap().text, "paid");
        let query = ReadoutRequest { prompt, candidates: vec!["A".into()], under: None };
        assert_eq!(model.choice_probs(&query).await.unwrap().probs, [0.25]);
    }
}
