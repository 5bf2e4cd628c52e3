//! Checks every kernel on this GPU, in this model's shapes, before any result depends on it.
//!
//! The plain (simple, unoptimised) kernels are compared with the CPU backend, and the GPU is refused if one disagrees.
//! Each fast kernel is compared with its twin, the plain kernel for the same operation. The twin rounds its inputs as
//! the fast kernel does, which allows a tighter tolerance. If a fast kernel disagrees, its twin is used in its place.

use super::{CudaBackend, FastKernel, probes::Probe};
use crate::{
    backends::cpu::CpuBackend,
    config::{AttentionConfig, CacheType, Config, LayerConfig},
    errors::is_out_of_memory,
};
use candle_core::{DType, Error, Result};
use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

/// The result of comparing a fast kernel with its plain twin, or some plain kernels with the CPU backend.
#[derive(Clone, Debug)]
pub struct KernelCheck {
    pub kernel: &'static str,
    pub is_fast: bool,
    /// The largest relative difference. It is infinite if a value is missing or NaN.
    pub error: f32,
    pub tolerance: f32,
    /// Why the GPU would not run the kernel, if it would not.
    refusal: Option<String>,
}

impl KernelCheck {
    pub fn has_passed(&self) -> bool {
        self.error <= self.tolerance
    }

    pub fn message(&self) -> String {
        let Self { kernel, is_fast, error, tolerance, refusal } = self;
        let reference = if *is_fast { "its twin" } else { "the CPU" };
        let finding = match refusal {
            Some(refusal) => format!("{kernel} cannot run ({refusal})"),
            None => format!("{kernel} differs from {reference} by {error:.1e}, where {tolerance:.1e} is allowed"),
        };
        if self.has_passed() { finding } else { format!("{finding}, so its slower twin is used; please report this") }
    }
}

type Outcome = (Vec<FastKernel>, Vec<KernelCheck>);

/// Returns the fast kernels that failed, and the result of every comparison. The outcome is cached, so a process checks
/// each model shape only once on each GPU, whatever its number of layers.
pub(super) fn kernels(backend: &CudaBackend) -> Result<Outcome> {
    static CACHE: Mutex<BTreeMap<String, Outcome>> = Mutex::new(BTreeMap::new());
    let key = format!("{:?}", (&backend.stream.gpu, backend.variant.dtype, shortened(&backend.config, usize::MAX)));
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if !cache.contains_key(&key) {
        let outcome = compare_all(backend)?;
        for failed in outcome.1.iter().filter(|check| !check.has_passed()) {
            eprintln!("warning: on this GPU the kernel {}", failed.message());
        }
        cache.insert(key.clone(), outcome);
    }
    Ok(cache[&key].clone())
}

fn compare_all(backend: &CudaBackend) -> Result<Outcome> {
    let dtype = backend.variant.dtype;
    // Each tolerance is several times the rounding error that `dtype` causes on the probes' inputs.
    let (from_cpu, from_twin) = match dtype {
        DType::BF16 => (1.5e-1, 3e-2),
        DType::F16 => (2e-2, 4e-3),
        _ => (1e-3, 1e-4),
    };
    let (mut replaced, mut checks) = (Vec::new(), Vec::new());
    for probe in Probe::all_for(&backend.config) {
        let (config, kernel) = (shortened(&backend.config, probe.max_window()), probe.name());
        // Only the kernel under test runs in its fast form, so that an error is never blamed on another kernel.
        let run_with = |fast: Option<FastKernel>| {
            let replaced = FastKernel::ALL.into_iter().filter(|&kernel| Some(kernel) != fast).collect();
            let with_cache = backend.with_cache(config.clone(), Probe::SLOTS)?;
            probe.run(&mut CudaBackend { replaced, query_block: Probe::QUERY_BLOCK, ..with_cache }, dtype)
        };
        let plain = run_with(None).map_err(|error| failed(kernel, error))?;
        let error = largest_error(&plain, &probe.run(&mut CpuBackend::new(config.clone(), Probe::SLOTS)?, dtype)?);
        if error > from_cpu {
            return Err(unsound(&format!("{kernel} differs from the CPU by {error:.1e}")));
        }
        checks.push(KernelCheck { kernel, is_fast: false, error, tolerance: from_cpu, refusal: None });

        let Probe::Of(fast) = probe else { continue };
        if !backend.can_use(fast) {
            continue;
        }
        let kernel = fast.names()[0];
        let (error, refusal) = match run_with(Some(fast)) {
            Ok(results) => (largest_error(&results, &plain), None),
            // After a kernel crashes, CUDA fails every later call of this process, so not even the twin can run.
            Err(error) if is_out_of_memory(&error) || backend.stream.wait().is_err() => {
                return Err(failed(kernel, error));
            }
            Err(error) => (f32::INFINITY, Some(error.to_string())),
        };
        checks.push(KernelCheck { kernel, is_fast: true, error, tolerance: from_twin, refusal });
        replaced.extend((error > from_twin).then_some(fast));
    }
    Ok((replaced, checks))
}

/// Names the kernel whose check raised `error`. Running out of memory is no fault of the kernel's.
fn failed(kernel: &str, error: Error) -> Error {
    if is_out_of_memory(&error) { error } else { unsound(&format!("the check of {kernel} failed ({error})")) }
}

fn unsound(finding: &str) -> Error {
    Error::Msg(format!("on this GPU {finding}; update the driver and the CUDA toolkit, and please report this"))
}

fn largest_error(actual: &[Vec<f32>], expected: &[Vec<f32>]) -> f32 {
    actual.iter().zip(expected).map(|(actual, expected)| error(actual, expected)).fold(0.0, f32::max)
}

/// Shrinks a configuration to one layer for each kind of attention, with experts if it has any, and with sliding
/// windows of at most `max_window`. The CPU's cache is exact.
fn shortened(config: &Config, max_window: usize) -> Config {
    let first = *config.layers.iter().find(|layer| layer.mlp.experts().is_some()).unwrap_or(&config.layers[0]);
    let layer = |kind| LayerConfig { attention: AttentionConfig { kind, ..first.attention }, ..first };
    let layers = (0..config.attention_kinds.len()).map(layer).collect();
    let mut config = Config { layers, cache_type: CacheType::F32, ..config.clone() };
    for kind in config.attention_kinds.iter_mut().filter(|kind| kind.window != usize::MAX) {
        kind.window = kind.window.min(max_window);
    }
    config
}

/// The largest difference, where each is divided by the expected value's magnitude plus the root mean square of all the
/// expected values.
fn error(actual: &[f32], expected: &[f32]) -> f32 {
    let finite = expected.iter().filter(|value| value.is_finite());
    let usual = (finite.map(|&value| f64::from(value).powi(2)).sum::<f64>() / expected.len() as f64).sqrt() as f32;
    let each = actual.iter().zip(expected).filter(|(actual, expected)| actual != expected);
    let shares = each.map(|(actual, expected)| (actual - expected).abs() / (expected.abs() + usual));
    let largest = shares.map(|share| if share.is_nan() { f32::INFINITY } else { share }).fold(0.0, f32::max);
    if actual.len() == expected.len() { largest } else { f32::INFINITY }
}
