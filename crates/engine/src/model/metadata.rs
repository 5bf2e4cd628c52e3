//! A model without its weights, which is enough to render its prompts, count their tokens and estimate their cost.

use super::{
    decoder::check_weights,
    files::{Description, ModelFiles},
};
use crate::{
    backends::Device,
    config::{CacheType, Config, Quantisation},
    files::FileStamp,
    layers,
    overlays::check_adapter_fits,
    weights::{Quantised, WeightSource, Weights},
};
use candle_core::DType;
use chrono::{DateTime, Utc};
use cpu_kernels::Format;
use domain::{
    Error, Result,
    model::{
        Ability, ModelCard, WITH_16_BIT_CACHE,
        inspection::ResidualShape,
        overlay::{Lora, PROJECTIONS},
    },
};
use std::{path::Path, sync::Arc};
use tokenizer::Tokenizer;

/// What a model that this engine runs can do.
pub const ABILITIES: [Ability; 5] =
    [Ability::Generate, Ability::ContinueText, Ability::ReadOut, Ability::ExposeHeads, Ability::Train];

/// A model's configuration and tokenizer. It can be opened before the weights are downloaded.
pub struct ModelMetadata {
    pub(crate) files: ModelFiles,
    pub(crate) stamps: Vec<FileStamp>,
    pub(crate) config: Config,
    /// The type of the weights that are not quantised.
    pub(crate) dtype: DType,
    pub(crate) quantised: Option<Quantised>,
    /// The index of the weights, if they have been downloaded.
    pub(crate) weights: Option<Weights>,
    pub tokenizer: Arc<Tokenizer>,
}

impl ModelMetadata {
    /// Reads a model's folder or GGUF file, and validates the weights if they are there. `today` is the date that a
    /// chat template prints.
    pub fn open(path: &Path, today: DateTime<Utc>) -> Result<Self> {
        let files = ModelFiles::at(path);
        let stamps = files.settings().iter().map(|file| FileStamp::of(file)).collect();
        let Description { config, listed, tokenizer } = files.describe()?;
        let (dtype, quantised) = match listed {
            Some(listed) => (listed.dtype, listed.quantised()),
            None => (config.dtype.unwrap_or(DType::BF16), expected_quantised(&config)),
        };
        let tokenizer = Arc::new(Tokenizer::new(tokenizer, today)?);
        let mut metadata = Self { files, stamps, config, dtype, quantised, weights: None, tokenizer };
        metadata.weights = metadata.files.shards().is_ok().then(|| metadata.inspect()).transpose()?;
        Ok(metadata)
    }

    /// Checks the weights against the configuration, and takes the model's type from the weights rather than from
    /// `config.json`.
    pub(crate) fn inspect(&mut self) -> Result<Weights> {
        /// A GGUF file gives Llama 3's rope scaling as this tensor, which has a divisor for each frequency.
        const ROPE_DIVISORS: &str = "rope_freqs.weight";
        let mut weights = self.files.index(&self.config)?;
        if weights.contains(ROPE_DIVISORS) {
            let divisors = weights.vector(ROPE_DIVISORS, self.config.heads.width / 2)?;
            self.config.attention_kinds.iter_mut().for_each(|kind| kind.rope.divide(&divisors));
        }
        check_weights(&self.config, &mut weights)?;
        (self.dtype, self.quantised) = (weights.dtype, weights.quantised());
        Ok(weights)
    }

    /// Overrides how the CPU backend stores keys and values. `None` keeps the model's default.
    pub fn with_cache_type(mut self, cache_type: Option<CacheType>) -> Self {
        self.config.cache_type = cache_type.unwrap_or(self.config.cache_type);
        self
    }

    /// The model's card on `device`, with an empty fingerprint, because a fingerprint needs the weights.
    pub fn card(&self, device: Device) -> ModelCard {
        ModelCard {
            fingerprint: String::new(),
            dtype: self.quantised.as_ref().map_or(self.dtype.as_str(), |quantised| &quantised.formats).into(),
            backend: match (device, self.config.cache_type) {
                (Device::Cpu, CacheType::Int16) => format!("{}{WITH_16_BIT_CACHE}", device.backend()),
                _ => device.backend().into(),
            },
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

    /// The number of weights in the model's matrices, which is all but a few thousand of its parameters.
    pub fn parameters(&self) -> u64 {
        let Config { vocabulary, hidden, tied_embeddings, .. } = self.config;
        crate::layers::matrix_sizes(&self.config).sum::<f64>() as u64
            + (vocabulary * hidden * (2 - usize::from(tied_embeddings))) as u64
    }

    pub fn residual_shape(&self) -> ResidualShape {
        ResidualShape { layers: self.config.layers.len(), width: self.config.hidden }
    }

    /// Refuses the adapter in `folder` if it is unreadable, or if its shapes or its settings show that it is for
    /// another model. `name` is this model's name on the hub, or its folder.
    pub fn check_adapter(&self, name: &str, folder: &Path) -> Result<()> {
        check_adapter_fits(folder, name, &self.config)
    }

    /// Refuses a model that unlearning cannot train.
    pub fn check_unlearning(&self) -> Result<()> {
        const REFUSAL: &str = "unlearning trains each layer's one `down_proj`, but a mixture of experts has one for each \
            expert, and only the experts that a step passes through would be changed; remove `unlearning` from `tests`, \
            or choose a dense model";
        if self.config.has_experts() { Err(Error::Input(REFUSAL.into())) } else { Ok(()) }
    }

    /// Refuses to train an adapter on projections that adapters cannot change in this model.
    pub fn check_lora(&self, lora: &Lora) -> Result<()> {
        let of_mlp = lora.projections.iter().find(|name| PROJECTIONS[4..].contains(&name.as_str()));
        of_mlp.filter(|_| self.config.has_experts()).map_or(Ok(()), |name| {
            Err(Error::Input(format!(
                "in a mixture of experts, adapters change only attention; remove `{name}` from `projections`, and keep \
                 any of q_proj, k_proj, v_proj and o_proj"
            )))
        })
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

/// The format and the size of quantised weights that have not been downloaded. The rest are taken to have 16 bits.
fn expected_quantised(config: &Config) -> Option<Quantised> {
    let in_layers: f64 = layers::matrix_sizes(config).sum();
    let (format, quantised) = match config.quantisation? {
        Quantisation::Fp8 => (Format::Fp8, in_layers),
        Quantisation::Mxfp4 => (Format::Mxfp4, layers::expert_weights(config)),
    };
    let embeddings = (config.vocabulary * config.hidden) as f64 * if config.tied_embeddings { 1.0 } else { 2.0 };
    let blocks = quantised / format.block_weights() as f64;
    Some(Quantised {
        formats: format.name().into(),
        bytes: blocks * format.block_bytes() as f64 + 2.0 * (in_layers - quantised + embeddings),
        mxfp4_expert_weights: if format == Format::Mxfp4 { quantised } else { 0.0 },
    })
}
