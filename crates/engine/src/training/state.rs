//! The state of a fine-tuning: the adapter, Adam's moments and the losses so far. Training that resumes from a saved
//! state gives the same bits as training that never stopped.

use super::{TRAINING, lora::Gradients};
use crate::{
    backends::{Adam, Backend},
    files,
    overlays::Adapter,
};
use candle_core::{Device, Result, Tensor};
use domain::{
    error::Context,
    model::overlay::{Lora, Overlay},
};
use sha2::{Digest, Sha256};
use std::{collections::BTreeMap, fs, path::Path};

const FILE: &str = "state.safetensors";
const LOSSES: &str = "losses";
const CHECKSUM: &str = "checksum";

/// Gradients are clipped to this norm.
const MAX_GRADIENT_NORM: f64 = 1.0;

/// Training has diverged if a factor's root mean square exceeds this. Factors start below 1, and one step moves them by
/// about the learning rate.
const MAX_FACTOR_RMS: f64 = 10.0;

pub struct State {
    pub adapter: Adapter,
    /// For each factor, the running means of its gradient and of its squared gradient.
    moments: Vec<[Tensor; 2]>,
    /// The mean loss of each step, before that step's update.
    pub losses: Vec<f64>,
}

impl State {
    pub fn new(mut adapter: Adapter, device: &Device) -> Result<Self> {
        let mut moments = Vec::new();
        for factor in adapter.factors_mut() {
            *factor = factor.to_device(device)?;
            moments.push([factor.zeros_like()?, factor.zeros_like()?]);
        }
        Ok(Self { adapter, moments, losses: Vec::new() })
    }

    /// The state before the first step: with the adapter `start`, or else with a new one.
    pub fn starting(backend: &impl Backend, lora: &Lora, seed: u64, start: Option<&Overlay>) -> domain::Result<Self> {
        let adapter = match start.and_then(Overlay::adapter) {
            Some(folder) => Adapter::read(folder, backend.config())?,
            None => Adapter::new(backend.config(), lora, seed).or_failure(TRAINING)?,
        };
        Self::new(adapter, backend.device()).or_failure(TRAINING)
    }

    /// Takes the next of `steps` steps, at a learning rate that decays linearly from `rate`. If the weights blow up,
    /// returns the evidence.
    pub fn step(
        &mut self,
        Gradients { loss, factors, .. }: &Gradients,
        tokens: usize,
        (rate, steps): (f64, usize),
    ) -> domain::Result<Option<String>> {
        let (done, rate) = (self.losses.len() + 1, rate * (1.0 - self.losses.len() as f64 / steps as f64));
        let size = self.update(*loss, factors, tokens, rate).and_then(|()| self.size()).or_failure(TRAINING)?;
        Ok((size.is_nan() || size > MAX_FACTOR_RMS)
            .then(|| format!("after step {done} of {steps} the adapter's weights are about {size:.1e}")))
    }

    /// Takes one step of Adam. `loss` and `gradients` are sums over `tokens` tokens.
    pub fn update(&mut self, loss: f64, gradients: &[Tensor], tokens: usize, rate: f64) -> Result<()> {
        self.losses.push(loss / tokens as f64);
        let norm =
            reduce_each(gradients.iter(), |gradient| gradient.sqr()?.sum_all())?.sum::<f64>().sqrt() / tokens as f64;
        let scale = (MAX_GRADIENT_NORM / (norm + 1e-6)).min(1.0) / tokens as f64;
        let adam = Adam { step: self.losses.len(), rate, weight_decay: 0.0 };
        for ((factor, moments), gradient) in self.adapter.factors_mut().zip(&mut self.moments).zip(gradients) {
            adam.update(factor, moments, &(gradient * scale)?)?;
        }
        Ok(())
    }

    /// The largest root mean square of any of the adapter's LoRA matrices. NaN if any of their values is NaN.
    fn size(&self) -> Result<f64> {
        let squares = reduce_each(self.adapter.factors(), |factor| factor.sqr()?.mean_all())?;
        Ok(squares.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0).sqrt())
    }

    pub fn save(&mut self, folder: &Path) -> domain::Result<()> {
        files::replace(folder, FILE, &self.bytes().or_failure("cannot save the training")?)
    }

    fn bytes(&mut self) -> Result<Vec<u8>> {
        let mut all = BTreeMap::from([(LOSSES.into(), Tensor::new(self.losses.as_slice(), &Device::Cpu)?)]);
        for (name, tensor) in self.tensors() {
            all.insert(name, tensor.to_device(&Device::Cpu)?);
        }
        all.insert(CHECKSUM.into(), Tensor::new(checksum(&all), &Device::Cpu)?);
        Ok(safetensors::serialize(all, None)?)
    }

    /// Loads the saved state, if its checksum is right, its shapes match this state's, and it has taken at most
    /// `max_steps` steps. Otherwise nothing changes.
    pub fn restore(&mut self, folder: &Path, max_steps: usize) -> Result<()> {
        let Ok(saved) = candle_core::safetensors::load(folder.join(FILE), &Device::Cpu) else { return Ok(()) };
        let mut saved = BTreeMap::from_iter(saved);
        let is_intact = saved.remove(CHECKSUM).and_then(|stored| stored.to_vec1::<u8>().ok()) == Some(checksum(&saved));
        let fits =
            self.tensors().all(|(name, tensor)| saved.get(&name).is_some_and(|stored| stored.dims() == tensor.dims()));
        if let Some(losses) = saved.get(LOSSES).filter(|losses| is_intact && fits && losses.elem_count() <= max_steps) {
            self.losses = losses.to_vec1()?;
            for (name, tensor) in self.tensors() {
                *tensor = saved[&name].to_device(tensor.device())?;
            }
        }
        Ok(())
    }

    pub fn is_saved(folder: &Path) -> bool {
        folder.join(FILE).is_file()
    }

    pub fn discard(folder: &Path) {
        // If the file cannot be removed, it only wastes space.
        let _ = fs::remove_file(folder.join(FILE));
    }

    fn tensors(&mut self) -> impl Iterator<Item = (String, &mut Tensor)> {
        (0..)
            .map(|index: usize| index.to_string())
            .zip(self.adapter.factors_mut().chain(self.moments.iter_mut().flatten()))
    }
}

/// The safetensors format has no checksum, so without this one, damaged values would be loaded as weights.
fn checksum(tensors: &BTreeMap<String, Tensor>) -> Vec<u8> {
    let add = |hasher: Sha256, (name, tensor): (&String, &Tensor)| {
        hasher.chain_update(name).chain_update(tensor.dtype().as_str()).chain_update(safetensors::View::data(tensor))
    };
    tensors.iter().fold(Sha256::new(), add).finalize().to_vec()
}

/// Reduces each tensor to one number, and fetches all the numbers from the device in one transfer.
fn reduce_each<'a>(
    tensors: impl Iterator<Item = &'a Tensor>,
    number: fn(&Tensor) -> Result<Tensor>,
) -> Result<impl Iterator<Item = f64>> {
    Ok(Tensor::stack(&tensors.map(number).collect::<Result<Vec<_>>>()?, 0)?
        .to_vec1::<f32>()?
        .into_iter()
        .map(f64::from))
}
