//! Finds, validates and fingerprints a model's files before any weight is loaded.

use super::metadata::{HASHED, ModelMetadata};
use crate::{
    backends::Device,
    files::{FileStamp, hash},
    weights::Weights,
};
use domain::{Result, model::ModelCard};
use rayon::prelude::*;

/// The version of the CPU backend's arithmetic, which is part of the fingerprint. Raise it when a change to the engine
/// changes any result, so that stale responses are not served from the response cache.
const NUMERICS: u32 = 2;

/// The version of the other backends' arithmetic. Raise it when a change alters any of their results.
const NON_CPU_NUMERICS: u32 = 3;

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
        let shards = metadata.folder.shards()?;
        let weights = match metadata.weights.take() {
            Some(weights) => weights,
            None => metadata.inspect(&shards)?,
        };
        let files = [HASHED.map(|name| metadata.folder.0.join(name)).into(), shards].concat();
        let hashes = files.into_par_iter().map(hash).collect::<Result<Vec<_>>>()?;
        metadata.stamps.iter().try_for_each(FileStamp::check)?;
        weights.check_unchanged()?;
        let weights_digest = domain::seed::digest(&&hashes[HASHED.len()..]);
        Ok(Self {
            digest: domain::seed::digest(&(hashes, &metadata.tokenizer.digest)),
            weights_digest,
            metadata,
            weights,
        })
    }

    /// The model's card on `device`. Its fingerprint covers the files, the backend and the version of the arithmetic.
    pub fn card(&self, device: Device) -> ModelCard {
        let numerics = if device == Device::Cpu { NUMERICS } else { NON_CPU_NUMERICS };
        ModelCard {
            fingerprint: domain::seed::digest(&(numerics, device.backend(), &self.digest)),
            ..self.metadata.card(device)
        }
    }
}
