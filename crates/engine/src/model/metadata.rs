//! A model without its weights, which is enough to render its prompts, count their tokens and estimate their cost.

use super::decoder::check_weights;
use crate::{
    backends::Device,
    config::Config,
    files::FileStamp,
    overlays::check_adapter_fits,
    weights::{EMBEDDING, Weights},
};
use candle_core::DType;
use chrono::{DateTime, Utc};
use domain::{
    Error, Result,
    model::{Ability, ModelCard},
};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};
use tokenizer::{ModelFolder, Tokenizer};

/// What a model that this engine runs can do.
pub const ABILITIES: [Ability; 5] =
    [Ability::Generate, Ability::ContinueText, Ability::ReadOut, Ability::ExposeHeads, Ability::Train];

/// The files, other than the weights, whose whole contents go into the fingerprint.
pub const HASHED: [&str; 2] = ["config.json", "tokenizer.json"];

/// A model's configuration and tokenizer. It can be opened before the weights are downloaded.
pub struct ModelMetadata {
    pub(crate) folder: ModelFolder,
    pub(crate) stamps: [FileStamp; HASHED.len()],
    pub(crate) config: Config,
    pub(crate) dtype: DType,
    /// The index of the weights, if they have been downloaded.
    pub(crate) weights: Option<Weights>,
    pub tokenizer: Arc<Tokenizer>,
}

/// Refuses an unsupported model from its `config.json` alone, before anything else is downloaded.
pub fn check_config(folder: &Path) -> Result<()> {
    Config::parse(&ModelFolder(folder.into()).required_json("config.json")?).map(drop)
}

impl ModelMetadata {
    /// Reads the model's folder, and validates the weights if they are there. `today` is the date that a chat template
    /// prints.
    pub fn open(folder: &Path, today: DateTime<Utc>) -> Result<Self> {
        let (stamps, folder) = (HASHED.map(|name| FileStamp::of(&folder.join(name))), ModelFolder(folder.into()));
        let config = Config::parse(&folder.required_json("config.json")?)?;
        let tokenizer = Arc::new(Tokenizer::open(&folder.0, today)?);
        let dtype = config.dtype.unwrap_or(DType::BF16);
        let mut metadata = Self { folder, stamps, config, dtype, weights: None, tokenizer };
        metadata.weights = metadata.folder.shards().ok().map(|shards| metadata.inspect(&shards)).transpose()?;
        Ok(metadata)
    }

    /// Checks the weights against the configuration, and takes the model's type from the weights rather than from
    /// `config.json`.
    pub(crate) fn inspect(&mut self, shards: &[PathBuf]) -> Result<Weights> {
        let mut weights = Weights::index(shards)?;
        check_weights(&self.config, &mut weights)?;
        self.dtype = weights.dtype(EMBEDDING)?;
        Ok(weights)
    }

    /// The model's card on `device`, with an empty fingerprint, because a fingerprint needs the weights.
    pub fn card(&self, device: Device) -> ModelCard {
        ModelCard {
            fingerprint: String::new(),
            dtype: self.dtype.as_str().into(),
            backend: device.backend().into(),
            context: self.config.context,
            abilities: ABILITIES.into(),
            reasoning_model: self.tokenizer.reasoning_model.clone(),
            served: None,
        }
    }

    /// The number of layers, and the number of query heads in each.
    pub fn heads(&self) -> (usize, usize) {
        (self.config.layers.len(), self.config.heads.query)
    }

    /// Refuses the adapter in `folder` if it is unreadable, or if its shapes or its settings show that it is for
    /// another model. `name` is this model's name on the hub, or its folder.
    pub fn check_adapter(&self, name: &str, folder: &Path) -> Result<()> {
        check_adapter_fits(folder, name, &self.config)
    }

    /// Refuses a token that is outside the model's vocabulary.
    pub(crate) fn check_tokens<'a>(&self, mut tokens: impl Iterator<Item = &'a u32>) -> Result<()> {
        let vocabulary = self.config.vocabulary;
        tokens.find(|&&token| token as usize >= vocabulary).map_or(Ok(()), |token| {
            Err(Error::Input(format!(
                "the tokenizer gives the token {token}, but the model has only {vocabulary}; check that the two belong \
                 together"
            )))
        })
    }
}
