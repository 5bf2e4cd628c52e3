//! A model without its weights: enough to write its prompts, count their tokens, and know what it will cost.

use crate::{
    config::Config,
    decoder::check_weights,
    files::Stamp,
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
use tokenizer::{Folder, Tokenizer};

/// What a model that this engine runs can do.
pub const ABILITIES: [Ability; 5] =
    [Ability::Generate, Ability::ContinueText, Ability::ReadOut, Ability::ExposeHeads, Ability::Train];

/// The files beside the weights that a fingerprint covers whole.
pub const HASHED: [&str; 2] = ["config.json", "tokenizer.json"];

pub struct ModelMetadata {
    pub(crate) folder: Folder,
    pub(crate) stamps: [Stamp; HASHED.len()],
    pub(crate) config: Config,
    pub(crate) dtype: DType,
    /// Their index, if they are here yet.
    pub(crate) weights: Option<Weights>,
    pub tokenizer: Arc<Tokenizer>,
}

/// Refuses an unsupported model from its `config.json` alone, before anything else is downloaded.
pub fn check_config(folder: &Path) -> Result<()> {
    Config::parse(&Folder(folder.into()).required_json("config.json")?).map(drop)
}

impl ModelMetadata {
    /// `today` is the date that a chat template prints.
    pub fn open(folder: &Path, today: DateTime<Utc>) -> Result<Self> {
        let (stamps, folder) = (HASHED.map(|name| Stamp::of(&folder.join(name))), Folder(folder.into()));
        let config = Config::parse(&folder.required_json("config.json")?)?;
        let tokenizer = Arc::new(Tokenizer::open(&folder.0, today)?);
        let dtype = config.dtype.unwrap_or(DType::BF16);
        let mut outline = Self { folder, stamps, config, dtype, weights: None, tokenizer };
        outline.weights = outline.folder.shards().ok().map(|shards| outline.inspect(&shards)).transpose()?;
        Ok(outline)
    }

    /// Checks the weights against the configuration, and takes their word for their type.
    pub(crate) fn inspect(&mut self, shards: &[PathBuf]) -> Result<Weights> {
        let mut weights = Weights::index(shards)?;
        check_weights(&self.config, &mut weights)?;
        self.dtype = weights.dtype(EMBEDDING)?;
        Ok(weights)
    }

    /// Without the fingerprint, which needs the weights.
    pub fn card(&self, device: crate::Device) -> ModelCard {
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

    /// Its layers, and the query heads in each.
    pub fn heads(&self) -> (usize, usize) {
        (self.config.layers.len(), self.config.heads.query)
    }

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
