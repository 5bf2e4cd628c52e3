//! The GPU benchmark behind `doctor --device`. It checks the CUDA kernels in the `shapes` of some published models, and
//! times a model of Llama-3-8B's shape, and the experts of two others, on random weights.
//!
//! `timing` uses the same scheduler, decoder and sampler as a real run, and leaves out only the tokenizer and the
//! store.

pub mod shapes;
mod timing;
mod workload;

pub use timing::Benchmark;
pub use workload::{WORKLOADS, Workload, slots_for};

use crate::{
    backends::{CudaBackend, Device, KernelCheck},
    config::Config,
    errors::{failed_in, failed_on_device},
    kernels::cuda::Gpu,
    resources::CUDA_TOKENS_PER_PASS,
};
use candle_core::DType;
use domain::{Error, Result, humanize::format_bytes};
use shapes::LLAMA_8B;
use timing::Ceiling;
use workload::{layer_weights, values_per_key};

/// One line of the report.
pub struct ReportLine {
    pub name: String,
    pub has_passed: bool,
    pub message: String,
}

/// What to check and time.
pub struct BenchmarkPlan<'a> {
    /// The models in whose shapes the kernels are checked, with their names. Those with experts are timed too.
    pub checked: Vec<(&'a str, Config)>,
    /// The model that runs the workloads, and a description of it.
    pub timed: (String, Config),
    pub workloads: &'a [Workload],
    /// The numbers of tokens with which experts are timed: those of a decoding step, and of a prompt.
    pub expert_tokens: (usize, usize),
}

/// Runs the benchmark, and passes each line of the report to `emit` as soon as it is measured. On a GPU that is too
/// small for all 32 layers, the model has fewer.
pub fn benchmark_gpu(device: Device, emit: &mut dyn FnMut(ReportLine) -> Result<()>) -> Result<()> {
    let Device::Cuda(index) = device else {
        return Err(Error::Input(format!("this checks CUDA's kernels, but the device is {}", device.backend())));
    };
    let (gpu, whole) = (Gpu::find(index).map_err(Error::Input)?, LLAMA_8B.with_layers(32)?);
    let (free, slots) = (gpu.free_bytes().map_err(Error::Input)?, slots_for(&WORKLOADS));
    let layer = 2.0 * (layer_weights(&whole) + slots as f64 * values_per_key(&whole));
    let others = 2e9 + 2.0 * ((2 * whole.vocabulary + slots) * whole.hidden) as f64;
    let layers = (((free as f64 - others) / layer) as usize).min(32);
    if layers == 0 {
        return Err(Error::Input(format!(
            "timing the GPU needs {} of its memory, but {} is free; stop other programs on it",
            format_bytes((others + layer) as u64),
            format_bytes(free)
        )));
    }
    // Four layers include each model's every kind of attention.
    let checked = shapes::ALL.iter().map(|shape| Ok((shape.name, shape.with_layers(4)?))).collect::<Result<_>>()?;
    let timed = (format!("{}'s shape with {layers} of its 32 layers", LLAMA_8B.name), LLAMA_8B.with_layers(layers)?);
    let expert_tokens = (device.batch_size(), CUDA_TOKENS_PER_PASS);
    BenchmarkPlan { checked, timed, workloads: &WORKLOADS, expert_tokens }.run(&gpu, emit)
}

impl BenchmarkPlan<'_> {
    pub fn run(&self, gpu: &Gpu, emit: &mut dyn FnMut(ReportLine) -> Result<()>) -> Result<()> {
        for dtype in [DType::F16, DType::BF16] {
            self.check_kernels(gpu, dtype)?.into_iter().try_for_each(&mut *emit)?;
        }
        let mut emit_passed =
            |name: &str, message: String| emit(ReportLine { name: name.into(), has_passed: true, message });
        let open = |config: &Config, slots: usize| {
            let (backend, _) =
                CudaBackend::open(gpu.clone(), config.clone(), DType::BF16, slots).map_err(failed_on_device)?;
            Benchmark::new(backend, slots)
        };

        let mut bench = open(&self.timed.1, slots_for(self.workloads))?;
        let ceiling @ Ceiling { bytes_per_second, flops } = bench.ceiling().map_err(failed_on_device)?;
        emit_passed(
            "limit",
            format!("cuBLAS reads {:.2} TB/s and multiplies at {:.0} TFLOP/s", bytes_per_second / 1e12, flops / 1e12),
        )?;
        emit_passed("model", format!("{}, in bf16, with random weights", self.timed.0))?;
        self.workloads.iter().try_for_each(|&workload| bench.report(workload, ceiling, &mut emit_passed))?;
        drop(bench);

        for (name, config) in self.checked.iter().filter(|(_, config)| config.has_experts()) {
            let one_layer = Config { layers: config.layers[..1].into(), ..config.clone() };
            let speeds = open(&one_layer, 1)?.report_experts(self.expert_tokens, ceiling).map_err(failed_on_device)?;
            emit_passed("experts", format!("{name}'s shape: {speeds}"))?;
        }
        Ok(())
    }

    /// Checks the kernels in every model's shape, and returns a line for each kernel's worst result.
    fn check_kernels(&self, gpu: &Gpu, dtype: DType) -> Result<Vec<ReportLine>> {
        let mut worst: Vec<(KernelCheck, &str)> = Vec::new();
        for (name, config) in &self.checked {
            let doing = format!("in {} and {name}'s shape", dtype.as_str());
            let (_, checks) = CudaBackend::open(gpu.clone(), config.clone(), dtype, 1).map_err(failed_in(&doing))?;
            for check in checks {
                match worst.iter_mut().find(|(other, _)| other.kernel == check.kernel) {
                    Some(entry) if check.error > entry.0.error => *entry = (check, name),
                    Some(_) => {}
                    None => worst.push((check, name)),
                }
            }
        }
        let line = |(check, name): (KernelCheck, &str)| ReportLine {
            name: "kernel".into(),
            has_passed: check.has_passed(),
            message: format!("in {}, at worst ({name}), {}", dtype.as_str(), check.message()),
        };
        Ok(worst.into_iter().map(line).collect())
    }
}
