//! Where training stands: the adapter, Adam's moments and the losses so far. Saved and restored, it goes on to the
//! same bits.

use super::adam::Adam;
use crate::{adapter::Adapter, files};
use candle_core::{Device, Result, Tensor};
use domain::error::Context;
use sha2::{Digest, Sha256};
use std::{collections::BTreeMap, fs, path::Path};

const FILE: &str = "state.safetensors";
const LOSSES: &str = "losses";
const CHECKSUM: &str = "checksum";

/// A longer gradient is cut to this length.
const LONGEST_GRADIENT: f64 = 1.0;

pub struct State {
    pub adapter: Adapter,
    /// For each factor, the running means of its gradient and of that one's square.
    moments: Vec<[Tensor; 2]>,
    /// Of each step, before its update.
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

    /// One step of Adam, from a loss and its gradients that are summed over `tokens`.
    pub fn update(&mut self, loss: f64, gradients: &[Tensor], tokens: usize, rate: f64) -> Result<()> {
        self.losses.push(loss / tokens as f64);
        let length =
            over_all(gradients.iter(), |gradient| gradient.sqr()?.sum_all())?.sum::<f64>().sqrt() / tokens as f64;
        let scale = (LONGEST_GRADIENT / (length + 1e-6)).min(1.0) / tokens as f64;
        let adam = Adam { step: self.losses.len(), rate, weight_decay: 0.0 };
        for ((factor, moments), gradient) in self.adapter.factors_mut().zip(&mut self.moments).zip(gradients) {
            adam.update(factor, moments, &(gradient * scale)?)?;
        }
        Ok(())
    }

    /// The largest root mean square of a factor. NaN if any value is.
    pub fn size(&self) -> Result<f64> {
        let squares = over_all(self.adapter.factors(), |factor| factor.sqr()?.mean_all())?;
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

    /// Changes nothing unless the file is as it was saved, and is of a state like this one.
    pub fn restore(&mut self, folder: &Path) -> Result<()> {
        let Ok(saved) = candle_core::safetensors::load(folder.join(FILE), &Device::Cpu) else { return Ok(()) };
        let mut saved = BTreeMap::from_iter(saved);
        let is_sound = saved.remove(CHECKSUM).and_then(|own| own.to_vec1::<u8>().ok()) == Some(checksum(&saved));
        let fits = self.tensors().all(|(name, tensor)| saved.get(&name).is_some_and(|own| own.dims() == tensor.dims()));
        if let Some(losses) = saved.get(LOSSES).filter(|_| is_sound && fits) {
            self.losses = losses.to_vec1()?;
            for (name, tensor) in self.tensors() {
                *tensor = saved[&name].to_device(tensor.device())?;
            }
        }
        Ok(())
    }

    pub fn discard(folder: &Path) {
        // Where it stays, it only takes room.
        let _ = fs::remove_file(folder.join(FILE));
    }

    fn tensors(&mut self) -> impl Iterator<Item = (String, &mut Tensor)> {
        (0..)
            .map(|index: usize| index.to_string())
            .zip(self.adapter.factors_mut().chain(self.moments.iter_mut().flatten()))
    }
}

/// The format has none of its own, so damaged values would pass for weights.
fn checksum(tensors: &BTreeMap<String, Tensor>) -> Vec<u8> {
    let add = |hasher: Sha256, (name, tensor): (&String, &Tensor)| {
        hasher.chain_update(name).chain_update(tensor.dtype().as_str()).chain_update(safetensors::View::data(tensor))
    };
    tensors.iter().fold(Sha256::new(), add).finalize().to_vec()
}

/// One number for each tensor, fetched from the device together.
fn over_all<'a>(
    tensors: impl Iterator<Item = &'a Tensor>,
    number: fn(&Tensor) -> Result<Tensor>,
) -> Result<impl Iterator<Item = f64>> {
    Ok(Tensor::stack(&tensors.map(number).collect::<Result<Vec<_>>>()?, 0)?
        .to_vec1::<f32>()?
        .into_iter()
        .map(f64::from))
}
