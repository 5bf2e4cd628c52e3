//! How long some work will take: the device's measured speed, and a count of what a model's passes multiply and read.

use crate::{
    Budget, Device, ModelMetadata,
    backend::{Backend, Purpose},
    config::Config,
    device::Opened,
};
use candle_core::{DType, Tensor};
use domain::{Result, error::Context, experiment::cost::TokenDemand};
use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

/// A measurement taken while a run computes is low, so none is trusted for long.
const KEPT_FOR: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Speed {
    device: Device,
    /// In a product of many rows.
    pub flops: f64,
    /// Of weights, in a product of one row.
    bytes_per_second: f64,
}

impl Speed {
    /// Takes a few tenths of a second, and a few seconds more the first time that CUDA's kernels are compiled.
    pub fn measure(outline: &ModelMetadata, device: Device) -> Result<Self> {
        type DeviceAndDtype = (Device, &'static str);
        static KEPT: Mutex<BTreeMap<DeviceAndDtype, (Instant, Speed)>> = Mutex::new(BTreeMap::new());
        let (mut kept, key) = (KEPT.lock().unwrap_or_else(PoisonError::into_inner), (device, outline.dtype.as_str()));
        if let Some((_, speed)) = kept.get(&key).filter(|(since, _)| since.elapsed() < KEPT_FOR) {
            return Ok(*speed);
        }
        let speed = match device.open_for_timing(outline.config.clone(), outline.dtype)? {
            Opened::Cpu(backend) => Self::time(&backend, device, outline.dtype),
            Opened::Cuda(backend) => Self::time(&backend, device, outline.dtype),
            Opened::Neutral(backend) => Self::time(&backend, device, outline.dtype),
        };
        let speed = speed.or_failure("cannot measure the device's speed")?;
        kept.insert(key, (Instant::now(), speed));
        Ok(speed)
    }

    /// The matrix is larger than the device's caches.
    fn time(backend: &impl Backend, device: Device, dtype: DType) -> candle_core::Result<Self> {
        let (outputs, inputs, rows) = if device.is_gpu() { (32_768, 4096, 2048) } else { (32_768, 1024, 48) };
        let ones = Tensor::ones((1, inputs), dtype, &candle_core::Device::Cpu)?.broadcast_as((outputs, inputs))?;
        let matrix = backend.matrix(&ones, Purpose::Hidden)?;
        let fastest = |rows: usize| {
            let x = backend.embed(&vec![0; rows], &matrix)?;
            (0..4).try_fold(f64::INFINITY, |fastest, _| {
                let started = Instant::now();
                backend.fetch(&backend.product(&x, &matrix)?, &[(0, 0)])?;
                candle_core::Result::Ok(fastest.min(started.elapsed().as_secs_f64()))
            })
        };
        Ok(Self {
            device,
            flops: 2.0 * (rows * outputs * inputs) as f64 / fastest(rows)?,
            bytes_per_second: (outputs * inputs * dtype.size_in_bytes()) as f64 / fastest(1)?,
        })
    }

    pub fn seconds(&self, outline: &ModelMetadata, budget: &Budget, demand: &TokenDemand) -> f64 {
        /// Of the products' time: norms, gates and hand-offs.
        const OVERHEAD: f64 = 0.15;
        /// One layer's launches: ten of our own kernels, or a few dozen of candle's.
        const LAUNCH_SECONDS: (f64, f64) = (4e-5, 3e-4);
        let config @ Config { heads, layers, .. } = &outline.config;
        let generations = demand.generations.max(1.0);
        let (prompt, written) = (demand.prompt_tokens / generations, (demand.generated - demand.alone) / generations);
        let seen = prompt + written / 2.0;
        let rows = (budget.limits.slots as f64 / (prompt + written).max(1.0))
            .min(self.device.rows_at_once() as f64)
            .min(generations)
            .max(1.0);
        let passes = (demand.generated - demand.alone) / rows + demand.alone;

        let head = (config.vocabulary * config.hidden) as f64;
        // The backward pass through frozen weights costs about as much as the forward one.
        let products = 2.0
            * ((demand.computed + demand.trained) * layers.len() as f64 * config.layer_matrices().iter().sum::<f64>()
                + (demand.generated + demand.scored + 2.0 * demand.trained) * head)
            / self.flops;
        let waiting = passes * budget.memory.weights as f64 / self.bytes_per_second;
        let attention =
            4.0 * demand.computed * seen * (layers.len() * heads.query * heads.width) as f64 / (self.flops / 2.0);
        let cache = demand.generated * seen * budget.bytes_per_token as f64 / self.bytes_per_second;
        let rest = match self.device {
            Device::Cpu => attention + cache / 2.0,
            Device::Cuda(_) => attention + cache + passes * layers.len() as f64 * LAUNCH_SECONDS.0,
            // Gathering, widening and multiplying move each key and value several times.
            _ => attention + 7.0 * cache + passes * layers.len() as f64 * LAUNCH_SECONDS.1,
        };
        // A pass of few rows waits for its weights, and one of many for its arithmetic.
        products.hypot(waiting) * (1.0 + OVERHEAD) + rest
    }
}
