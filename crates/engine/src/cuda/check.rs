//! Checks every kernel on this GPU, in this model's shapes, before any result depends on it.
//!
//! The plain kernels are held to the CPU backend, and if one disagrees, the GPU is refused. Each fast kernel is held to
//! its plain twin, which rounds its inputs alike and so allows a narrower margin. If it disagrees, the twin is used.

use super::{Cuda, Fast, probes::Probe};
use crate::{config::Config, cpu::Cpu};
use candle_core::{DType, Error, Result};
use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

/// How a fast kernel compares with its twin, or some plain ones with the CPU.
#[derive(Clone, Debug)]
pub struct Finding {
    pub kernel: &'static str,
    pub is_fast: bool,
    /// The largest difference, as a share of the values' size. Infinite if a value is missing or not a number.
    pub error: f32,
    pub tolerance: f32,
}

impl Finding {
    pub fn has_passed(&self) -> bool {
        self.error <= self.tolerance
    }

    pub fn sentence(&self) -> String {
        let Self { kernel, is_fast, error, tolerance } = self;
        let reference = if *is_fast { "its twin" } else { "the CPU" };
        let found = format!("{kernel} differs from {reference} by {error:.1e}, where {tolerance:.1e} is allowed");
        if self.has_passed() { found } else { format!("{found}, so its slower twin is used; please report this") }
    }
}

type Outcome = (Vec<Fast>, Vec<Finding>);

/// The kernels to replace, and what was found. A process checks each kind of model once on each kind of GPU.
pub(super) fn kernels(on: &Cuda) -> Result<Outcome> {
    static KEPT: Mutex<BTreeMap<String, Outcome>> = Mutex::new(BTreeMap::new());
    let key = format!("{:?}", (&on.stream.gpu, on.variant.dtype, &on.config));
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if !kept.contains_key(&key) {
        let outcome = compare_all(on)?;
        for failed in outcome.1.iter().filter(|finding| !finding.has_passed()) {
            eprintln!("warning: on this GPU the kernel {}", failed.sentence());
        }
        kept.insert(key.clone(), outcome);
    }
    Ok(kept[&key].clone())
}

fn compare_all(on: &Cuda) -> Result<Outcome> {
    let (config, dtype) = (shortened(&on.config), on.variant.dtype);
    // Several times what rounding to the type gives on these inputs.
    let (from_cpu, from_twin) = match dtype {
        DType::BF16 => (1.5e-1, 3e-2),
        DType::F16 => (2e-2, 4e-3),
        _ => (1e-3, 1e-4),
    };
    let (mut replaced, mut findings) = (Vec::new(), Vec::new());
    for probe in Probe::ALL {
        // Only the kernel under test is the fast one, so a fault is never laid to another.
        let run_with = |fast: Option<Fast>| {
            let others = Fast::ALL.into_iter().filter(|&kernel| Some(kernel) != fast).collect();
            probe.run(&mut Cuda { replaced: others, ..on.with_cache(config.clone(), Probe::SLOTS)? }, dtype)
        };
        let (on_cpu, plain) = (probe.run(&mut Cpu::new(config.clone(), Probe::SLOTS)?, dtype)?, run_with(None)?);
        let (kernel, error) = (probe.name(), largest_error(&plain, &on_cpu));
        if error > from_cpu {
            return Err(Error::Msg(format!(
                "on this GPU {kernel} differs from the CPU by {error:.1e}; update the driver and the CUDA toolkit, \
                 and please report this"
            )));
        }
        findings.push(Finding { kernel, is_fast: false, error, tolerance: from_cpu });
        if let Probe::Of(fast) = probe {
            let error = largest_error(&run_with(Some(fast))?, &plain);
            findings.push(Finding { kernel: fast.names()[0], is_fast: true, error, tolerance: from_twin });
            replaced.extend((error > from_twin).then_some(fast));
        }
    }
    Ok((replaced, findings))
}

fn largest_error(found: &[Vec<f32>], expected: &[Vec<f32>]) -> f32 {
    found.iter().zip(expected).map(|(found, expected)| error(found, expected)).fold(0.0, f32::max)
}

/// One layer of each kind, with a window that the probes' sequences outgrow.
fn shortened(config: &Config) -> Config {
    let mut config = Config { layers: (0..config.reaches.len()).collect(), ..config.clone() };
    for reach in config.reaches.iter_mut().filter(|reach| reach.window != usize::MAX) {
        reach.window = reach.window.min(150);
    }
    config
}

/// Each difference is taken as a share of the expected value's size plus the root mean square of them all.
fn error(found: &[f32], expected: &[f32]) -> f32 {
    let finite = expected.iter().filter(|value| value.is_finite());
    let usual = (finite.map(|&value| f64::from(value).powi(2)).sum::<f64>() / expected.len() as f64).sqrt() as f32;
    let each = found.iter().zip(expected).filter(|(found, expected)| found != expected);
    let shares = each.map(|(found, expected)| (found - expected).abs() / (expected.abs() + usual));
    let largest = shares.map(|share| if share.is_nan() { f32::INFINITY } else { share }).fold(0.0, f32::max);
    if found.len() == expected.len() { largest } else { f32::INFINITY }
}
