//! A model's weights, found, checked and fingerprinted before any is loaded.

use crate::{
    Device, ModelMetadata,
    files::{Stamp, hash},
    outline::HASHED,
    weights::Weights,
};
use domain::{Result, model::ModelCard};
use rayon::prelude::*;

/// Part of every fingerprint. Raise it when a change to the engine changes any result, so that no memo is replayed.
const NUMERICS: u32 = 2;

/// The same, for a change that leaves the CPU backend's results as they are.
const NUMERICS_OF_OTHERS: u32 = 3;

pub struct Checkpoint {
    pub(crate) outline: ModelMetadata,
    pub(crate) weights: Weights,
    /// A hash of all its files.
    digest: String,
    /// A hash of the weights alone.
    pub(crate) weights_digest: String,
}

impl Checkpoint {
    pub fn open(mut outline: ModelMetadata) -> Result<Self> {
        let shards = outline.folder.shards()?;
        let weights = match outline.weights.take() {
            Some(weights) => weights,
            None => outline.inspect(&shards)?,
        };
        let files = [HASHED.map(|name| outline.folder.0.join(name)).into(), shards].concat();
        let hashes = files.into_par_iter().map(hash).collect::<Result<Vec<_>>>()?;
        outline.stamps.iter().try_for_each(Stamp::check)?;
        weights.check_unchanged()?;
        let weights_digest = domain::seed::digest(&&hashes[HASHED.len()..]);
        Ok(Self {
            digest: domain::seed::digest(&(hashes, &outline.tokenizer.digest)),
            weights_digest,
            outline,
            weights,
        })
    }

    pub fn card(&self, device: Device) -> ModelCard {
        let numerics = if device == Device::Cpu { NUMERICS } else { NUMERICS_OF_OTHERS };
        ModelCard {
            fingerprint: domain::seed::digest(&(numerics, device.backend(), &self.digest)),
            ..self.outline.card(device)
        }
    }
}
