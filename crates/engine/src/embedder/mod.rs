//! Sentence embeddings on the CPU. [`BertEmbedder`] averages the token vectors of the BERT encoder in `bert`, as the
//! MiniLM sentence-transformers models do.

mod bert;

use crate::{
    errors::{catch_panic, request_dropped},
    files::hash,
};
use bert::{BertConfig, BertEncoder};
use candle_core::{DType, Device, Tensor};
use domain::{
    Error, Result,
    error::Context,
    model::{Embedder, ModelCard},
};
use futures::channel::oneshot;
use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};
use tokenizer::ModelFolder;
use tokenizers::Tokenizer;

/// The number of tokens that these models were trained on. A longer text is embedded in windows of this size, whereas
/// sentence-transformers would truncate it.
const WINDOW: usize = 256;

/// Each reasoning step is compared with many others, so up to this many embeddings are cached.
const MAX_CACHED: usize = 4096;

/// A BERT model that embeds texts.
pub struct BertEmbedder {
    pub card: ModelCard,
    network: Arc<Network>,
}

struct Network {
    model: BertEncoder,
    tokenizer: Tokenizer,
    window: usize,
    cache: Mutex<HashMap<String, Vec<f32>>>,
}

impl BertEmbedder {
    /// Reads `config.json` and refuses any model but BERT. It needs no weights, so it can run before they are
    /// downloaded.
    pub fn check_config(folder: &Path) -> Result<BertConfig> {
        let json = ModelFolder(folder.into()).required_json("config.json")?;
        if json["model_type"] != "bert" {
            return Err(Error::Input(format!(
                "an embedder must be a BERT model, such as {}",
                domain::experiment::DEFAULT_EMBEDDER
            )));
        }
        serde_json::from_value(json).or_input("its config.json is not supported")
    }

    pub fn load(folder: &Path) -> Result<Self> {
        let (config, folder) = (Self::check_config(folder)?, ModelFolder(folder.into()));
        let [tokens, weights] = ["tokenizer.json", "model.safetensors"].map(|name| folder.required(name));
        let (tokens, weights) = (tokens?, weights?);
        let mut tokenizer = Tokenizer::from_file(&tokens).or_input("cannot read its tokenizer.json")?;
        tokenizer.with_padding(None).with_truncation(None).or_input("cannot read its tokenizer.json")?;
        let tensors = candle_core::safetensors::load(&weights, &Device::Cpu).or_input("cannot read its weights")?;
        let model = BertEncoder::load(candle_nn::VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu), &config);
        let window = WINDOW.min(config.max_position_embeddings).max(3);
        let hashes =
            [folder.0.join("config.json"), tokens, weights].into_iter().map(hash).collect::<Result<Vec<_>>>()?;
        let card = ModelCard {
            fingerprint: domain::seed::digest(&hashes),
            dtype: DType::F32.as_str().into(),
            backend: "cpu".into(),
            context: window,
            abilities: Vec::new(),
            reasoning_model: None,
            served: None,
        };
        let model = model.or_input("its weights are not those of its config.json")?;
        Ok(Self { card, network: Arc::new(Network { model, tokenizer, window, cache: Mutex::default() }) })
    }
}

impl Network {
    /// The text's embedding, normalised to unit length.
    fn embed(&self, text: &str) -> Result<Vec<f32>> {
        let cache = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(vector) = cache().get(text) {
            return Ok(vector.clone());
        }
        let encoding = self.tokenizer.encode_fast(text, true).or_failure("cannot tokenise")?;
        let [opening, words @ .., closing] = encoding.get_ids() else {
            return Err(Error::Input("the embedder's tokenizer adds no [CLS] and [SEP]; name another embedder".into()));
        };
        let summed = |words: &[u32]| {
            let ids = Tensor::new([&[*opening], words, &[*closing]].concat(), &Device::Cpu)?.unsqueeze(0)?;
            self.model.forward(&ids)?.sum((0, 1))
        };
        let mut windows = words.chunks(self.window - 2);
        let first = summed(windows.next().unwrap_or_default());
        let sum = windows.fold(first, |sum, words| sum? + summed(words)?);
        let sum: Vec<f32> = sum.and_then(|sum| sum.to_vec1()).or_failure("cannot embed a text")?;
        let length = sum.iter().map(|value| value * value).sum::<f32>().sqrt();
        if !length.is_normal() {
            return Err(Error::Failure(
                "the embedder gave a vector that is zero or not a number; check its weights".into(),
            ));
        }
        let (vector, mut cache): (Vec<f32>, _) = (sum.iter().map(|value| value / length).collect(), cache());
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.insert(text.into(), vector.clone());
        Ok(vector)
    }
}

#[async_trait::async_trait]
impl Embedder for BertEmbedder {
    async fn embed(&self, text: &str) -> Result<Vec<f32>> {
        let (network, text, (reply, vector)) = (Arc::clone(&self.network), text.to_string(), oneshot::channel());
        // A panic in rayon's global pool would end the process, so it is caught.
        rayon::spawn_fifo(move || _ = reply.send(catch_panic(|| network.embed(&text))));
        vector.await.map_err(request_dropped)?
    }
}
