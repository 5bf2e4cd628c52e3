//! Finds, validates and fingerprints a model's files before any weight is loaded.

use super::metadata::ModelMetadata;
use crate::{
    backends::Device,
    files::{FileStamp, hash},
    weights::Weights,
};
use domain::{Result, model::ModelCard};
use rayon::prelude::*;

/// The version of the CPU backend's arithmetic, which is part of the fingerprint. Raise it when a change to the engine
/// changes any result, so that stale responses are not served from the response cache.
const NUMERICS: u32 = 3;

/// The version of the other backends' arithmetic. Raise it when a change alters any of their results.
const NON_CPU_NUMERICS: u32 = 4;

/// A model whose files have been validated and hashed, and are ready to load.
pub struct Checkpoint {
    pub(crate) metadata: ModelMetadata,
    pub(crate) weights: Weights,
    /// A hash of the configuration, the tokenizer and the weights.
    digest: String,
    /// A hash of the weights alone.
    pub(crate) weights_digest: String,
}

impl Checkpoint {
    pub fn open(mut metadata: ModelMetadata) -> Result<Self> {
        let (settings, shards) = (metadata.files.settings(), metadata.files.shards()?);
        let weights = match metadata.weights.take() {
            Some(weights) => weights,
            None => metadata.inspect()?,
        };
        let files = [&settings[..], &shards].concat();
        let hashes = files.into_par_iter().map(hash).collect::<Result<Vec<_>>>()?;
        metadata.stamps.iter().try_for_each(FileStamp::check)?;
        weights.check_unchanged()?;
        let weights_digest = domain::seed::digest(&&hashes[settings.len()..]);
        Ok(Self {
            digest: domain::seed::digest(&(hashes, &metadata.tokenizer.digest)),
            weights_digest,
            metadata,
            weights,
        })
    }

    /// The model's card on `device`. Its fingerprint covers the files, the backend with its type of cache, and the
    /// version of the arithmetic.
    pub fn card(&self, device: Device) -> ModelCard {
        let numerics = if device == Device::Cpu { NUMERICS } else { NON_CPU_NUMERICS };
        let card = self.metadata.card(device);
        ModelCard { fingerprint: domain::seed::digest(&(numerics, &card.backend, &self.digest)), ..card }
    }
}
