//! Where training stands: the adapter, Adam's moments and the losses so far. Saved and restored, it goes on to the
//! same bits.

use super::adam::Adam;
use crate::adapter::{Adapter, replace_file};
use candle_core::{Device, Result, Tensor};
use std::{collections::HashMap, path::Path};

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

    pub fn save(&mut self, path: &Path) -> domain::Result<()> {
        replace_file(path, |path| {
            let losses = ("losses".into(), Tensor::new(self.losses.as_slice(), &Device::Cpu)?);
            let tensors = self.tensors().map(|(name, tensor)| (name, tensor.clone()));
            candle_core::safetensors::save(&tensors.chain([losses]).collect::<HashMap<_, _>>(), path)
        })
    }

    /// Changes nothing unless the file is whole, and is of a state like this one.
    pub fn restore(&mut self, path: &Path) -> Result<()> {
        let Ok(saved) = candle_core::safetensors::load(path, &Device::Cpu) else { return Ok(()) };
        let fits = self.tensors().all(|(name, tensor)| saved.get(&name).is_some_and(|own| own.dims() == tensor.dims()));
        if let Some(losses) = saved.get("losses").filter(|_| fits) {
            self.losses = losses.to_vec1()?;
            for (name, tensor) in self.tensors() {
                *tensor = saved[&name].to_device(tensor.device())?;
            }
        }
        Ok(())
    }

    fn tensors(&mut self) -> impl Iterator<Item = (String, &mut Tensor)> {
        (0..)
            .map(|index: usize| index.to_string())
            .zip(self.adapter.factors_mut().chain(self.moments.iter_mut().flatten()))
    }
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
