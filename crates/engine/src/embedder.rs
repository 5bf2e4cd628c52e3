//! Sentence embeddings, from a BERT model whose token vectors are averaged, as the MiniLM models' are. On the CPU.

use crate::{
    fault::{contained, unanswered},
    files::hash,
};
use candle_core::{DType, Device, Tensor};
use candle_transformers::models::bert::{BertModel, Config};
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
use tokenizer::Folder;
use tokenizers::Tokenizer;

/// What these models were trained on. A longer text is read in windows, where their own library would cut it.
const WINDOW: usize = 256;

/// One step is compared with many others, so this many vectors are kept.
const MOST_KEPT: usize = 4096;

pub struct Bert {
    pub card: ModelCard,
    network: Arc<Network>,
}

struct Network {
    model: BertModel,
    tokenizer: Tokenizer,
    window: usize,
    kept: Mutex<HashMap<String, Vec<f32>>>,
}

impl Bert {
    /// Refuses another kind of model from its `config.json` alone.
    pub fn check_config(folder: &Path) -> Result<Config> {
        let json = Folder(folder.into()).required_json("config.json")?;
        if json["model_type"] != "bert" {
            return Err(Error::Input(format!(
                "an embedder must be a BERT model, such as {}",
                domain::experiment::EMBEDDER
            )));
        }
        serde_json::from_value(json).or_input("its config.json is not supported")
    }

    pub fn load(folder: &Path) -> Result<Self> {
        let (config, folder) = (Self::check_config(folder)?, Folder(folder.into()));
        let [tokens, weights] = ["tokenizer.json", "model.safetensors"].map(|name| folder.required(name));
        let (tokens, weights) = (tokens?, weights?);
        let mut tokenizer = Tokenizer::from_file(&tokens).or_input("cannot read its tokenizer.json")?;
        tokenizer.with_padding(None).with_truncation(None).or_input("cannot read its tokenizer.json")?;
        let tensors = candle_core::safetensors::load(&weights, &Device::Cpu).or_input("cannot read its weights")?;
        let model = BertModel::load(candle_nn::VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu), &config);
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
        Ok(Self { card, network: Arc::new(Network { model, tokenizer, window, kept: Mutex::default() }) })
    }
}

impl Network {
    /// Of length 1.
    fn embed(&self, text: &str) -> Result<Vec<f32>> {
        let kept = || self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(vector) = kept().get(text) {
            return Ok(vector.clone());
        }
        let encoding = self.tokenizer.encode_fast(text, true).or_failure("cannot tokenise")?;
        let [opening, words @ .., closing] = encoding.get_ids() else {
            return Err(Error::Input("the embedder's tokenizer adds no [CLS] and [SEP]; name another embedder".into()));
        };
        let summed = |words: &[u32]| {
            let ids = Tensor::new([&[*opening], words, &[*closing]].concat(), &Device::Cpu)?.unsqueeze(0)?;
            self.model.forward(&ids, &ids.zeros_like()?, None)?.sum((0, 1))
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
        let (vector, mut kept): (Vec<f32>, _) = (sum.iter().map(|value| value / length).collect(), kept());
        if kept.len() >= MOST_KEPT {
            kept.clear();
        }
        kept.insert(text.into(), vector.clone());
        Ok(vector)
    }
}

#[async_trait::async_trait]
impl Embedder for Bert {
    async fn embed(&self, text: &str) -> Result<Vec<f32>> {
        let (network, text, (reply, vector)) = (Arc::clone(&self.network), text.to_string(), oneshot::channel());
        // A panic in rayon's global pool would end the process.
        rayon::spawn_fifo(move || _ = reply.send(contained(|| network.embed(&text))));
        vector.await.map_err(unanswered)?
    }
}
