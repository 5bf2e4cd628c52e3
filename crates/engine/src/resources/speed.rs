//! Estimates how long some work will take, from the device's measured speed and a count of the arithmetic and the
//! memory traffic.

use super::budget::Budget;
use crate::{
    backends::{AnyBackend, Backend, Device, MatrixRole},
    config::Config,
    errors::{failed_in, out_of_memory},
    layers::{active_weights, expert_weights, matrix_sizes},
    model::ModelMetadata,
};
use candle_core::{DType, Tensor};
use domain::{Result, experiment::cost::TokenDemand};
use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

/// How long a measured speed is reused. A speed that is measured while a run keeps the device busy is too low, so
/// measurements expire quickly.
const CACHE_LIFETIME: Duration = Duration::from_secs(60);

/// A device's measured speed at matrix products.
#[derive(Clone, Copy)]
pub struct Speed {
    device: Device,
    /// Floating-point operations per second, in a product of many rows.
    pub flops: f64,
    /// Bytes of weights read per second, in a product of one row.
    bytes_per_second: f64,
}

impl Speed {
    /// Measures the device. This takes a few tenths of a second, plus a few seconds the first time that the CUDA
    /// kernels are compiled. If a GPU is too full to measure, the result is its last measured speed, or else an H100's.
    pub fn measure(metadata: &ModelMetadata, device: Device) -> Result<Self> {
        type DeviceAndDtype = (Device, &'static str);
        static CACHE: Mutex<BTreeMap<DeviceAndDtype, (Instant, Speed)>> = Mutex::new(BTreeMap::new());
        let (mut cache, key) =
            (CACHE.lock().unwrap_or_else(PoisonError::into_inner), (device, metadata.dtype.as_str()));
        if let Some((_, speed)) = cache.get(&key).filter(|(since, _)| since.elapsed() < CACHE_LIFETIME) {
            return Ok(*speed);
        }
        let speed = device.open_for_timing(metadata.config.clone(), metadata.dtype).and_then(|backend| {
            match backend {
                AnyBackend::Cpu(backend) => Self::time(&backend, device, metadata.dtype),
                AnyBackend::Cuda(backend) => Self::time(&backend, device, metadata.dtype),
                AnyBackend::Candle(backend) => Self::time(&backend, device, metadata.dtype),
            }
            .map_err(failed_in("cannot measure the device's speed"))
        });
        let speed = match speed {
            // A run holds nearly all of the GPU's memory. That is no reason to refuse an estimate for the next one.
            Err(error) if error == out_of_memory() => {
                let h100 = Self { device, flops: 713e12, bytes_per_second: 2.73e12 };
                return Ok(cache.get(&key).map_or(h100, |&(_, earlier)| earlier));
            }
            outcome => outcome?,
        };
        cache.insert(key, (Instant::now(), speed));
        Ok(speed)
    }

    /// Times products with a matrix that is larger than the device's caches.
    fn time(backend: &impl Backend, device: Device, dtype: DType) -> candle_core::Result<Self> {
        let (outputs, inputs, rows) = if device.is_gpu() { (32_768, 4096, 2048) } else { (32_768, 1024, 48) };
        let ones = Tensor::ones((1, inputs), dtype, &candle_core::Device::Cpu)?.broadcast_as((outputs, inputs))?;
        let matrix = backend.matrix(&ones, MatrixRole::Hidden)?;
        let fastest = |rows: usize| {
            let x = backend.embed(&vec![0; rows], &matrix)?;
            (0..4).try_fold(f64::INFINITY, |fastest, _| {
                let started = Instant::now();
                backend.fetch(&backend.matmul(&x, &matrix)?, &[(0, 0)])?;
                candle_core::Result::Ok(fastest.min(started.elapsed().as_secs_f64()))
            })
        };
        Ok(Self {
            device,
            flops: 2.0 * (rows * outputs * inputs) as f64 / fastest(rows)?,
            bytes_per_second: (outputs * inputs * dtype.size_in_bytes()) as f64 / fastest(1)?,
        })
    }

    /// The estimated time for this model to compute `demand`.
    pub fn seconds(&self, metadata: &ModelMetadata, budget: &Budget, demand: &TokenDemand) -> f64 {
        /// The time for norms, gates and hand-offs between threads, as a fraction of the matrix products' time.
        const OVERHEAD: f64 = 0.15;
        /// The seconds to launch one layer's kernels: first on CUDA (ten kernels), and second on candle (a few dozen).
        const LAUNCH_SECONDS: (f64, f64) = (4e-5, 3e-4);
        let config @ Config { heads, layers, .. } = &metadata.config;
        let generations = demand.generations.max(1.0);
        let (prompt, written) = (demand.prompt_tokens / generations, (demand.generated - demand.alone) / generations);
        let seen = prompt + written / 2.0;
        let rows = (budget.limits.slots as f64 / (prompt + written).max(1.0))
            .min(self.device.batch_size() as f64)
            .min(generations)
            .max(1.0);
        let passes = (demand.generated - demand.alone) / rows + demand.alone;

        let head = (config.vocabulary * config.hidden) as f64;
        // The backward pass through frozen weights costs about as much as the forward one.
        let products = 2.0
            * ((demand.computed + demand.trained) * active_weights(config)
                + (demand.generated + demand.scored + 2.0 * demand.trained) * head)
            / self.flops;
        // A pass reads only the experts that at least one of its rows is routed to.
        let experts = layers.iter().find_map(|layer| layer.mlp.experts());
        let unread = experts.map_or(0.0, |experts| (1.0 - experts.active as f64 / experts.count as f64).powf(rows));
        let read = 1.0 - unread * expert_weights(config) / (matrix_sizes(config).sum::<f64>() + head);
        let waiting = passes * read * budget.memory.weights as f64 / self.bytes_per_second;
        let attention =
            4.0 * demand.computed * seen * (layers.len() * heads.query * heads.width) as f64 / (self.flops / 2.0);
        let cache = demand.generated * seen * budget.bytes_per_token as f64 / self.bytes_per_second;
        let rest = match self.device {
            Device::Cpu => attention + cache / 2.0,
            Device::Cuda(_) => attention + cache + passes * layers.len() as f64 * LAUNCH_SECONDS.0,
            // The candle backend moves each key and value several times: to gather, convert and multiply it.
            _ => attention + 7.0 * cache + passes * layers.len() as f64 * LAUNCH_SECONDS.1,
        };
        // A small pass is bound by reading the weights, and a large one by arithmetic. `hypot` is a smooth maximum of
        // the two.
        products.hypot(waiting) * (1.0 + OVERHEAD) + rest
    }
}
