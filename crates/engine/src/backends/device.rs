//! Chooses the device that a model runs on, opens its backend, and reports its free memory.

use super::{candle::CandleBackend, cpu::CpuBackend, cuda::CudaBackend};
use crate::{
    config::Config,
    errors::{is_out_of_memory, out_of_memory},
    kernels::cuda::Gpu,
};
use candle_core::DType;
use domain::{Error, Result, error::Context, humanize::format_bytes};
use std::{
    str::FromStr,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// Where a model runs. It is parsed from the values of `THROUGHLINE_DEVICE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Device {
    #[default]
    Cpu,
    /// The candle backend on the CPU. It is slow, and exists so that the code for Metal can be tested on any machine.
    CpuNeutral,
    Cuda(usize),
    Metal,
}

/// The backend of any device.
pub enum AnyBackend {
    Cpu(CpuBackend),
    Cuda(CudaBackend),
    Candle(CandleBackend),
}

/// The GPU memory that this process's loaded models take. This memory counts as free, because those models are unloaded
/// before the next run loads its models.
static RESERVED_BYTES: AtomicU64 = AtomicU64::new(0);

/// Adds to `RESERVED_BYTES` until it is dropped.
pub struct GpuReservation(u64);

impl GpuReservation {
    pub fn new(bytes: u64) -> Self {
        RESERVED_BYTES.fetch_add(bytes, Relaxed);
        Self(bytes)
    }
}

impl Drop for GpuReservation {
    fn drop(&mut self) {
        RESERVED_BYTES.fetch_sub(self.0, Relaxed);
    }
}

impl FromStr for Device {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        const CHOICES: &str = "set it to cpu, cuda, cuda:N, metal or cpu-neutral";
        let device = match name.trim().to_lowercase().as_str() {
            "cpu" => Self::Cpu,
            "cpu-neutral" => Self::CpuNeutral,
            "metal" => Self::Metal,
            "cuda" => Self::Cuda(0),
            other => Self::Cuda(other.strip_prefix("cuda:").and_then(|index| index.parse().ok()).ok_or(CHOICES)?),
        };
        match device {
            Self::Metal if !cfg!(feature = "metal") => Err("this build has no Metal; make one with `--features metal`"),
            _ => Ok(device),
        }
    }
}

impl Device {
    /// Returns the first usable GPU. If there is none, returns the CPU and the reason.
    pub fn detect() -> (Self, Option<String>) {
        if cfg!(feature = "metal") {
            return (Self::Metal, None);
        }
        Gpu::find(0).map_or_else(|reason| (Self::Cpu, Some(reason)), |_| (Self::Cuda(0), None))
    }

    /// Whether NVIDIA's driver is installed, which suggests that the machine is meant to have a GPU.
    pub fn has_nvidia_driver() -> bool {
        Gpu::has_driver()
    }

    /// The NVIDIA GPUs that this process may use.
    pub fn all_cuda() -> Result<Vec<Self>> {
        Ok((0..Gpu::count().map_err(Error::Input)?).map(Self::Cuda).collect())
    }

    /// Describes the device and its driver, for a bug report.
    pub fn description(self) -> Result<String> {
        let Self::Cuda(index) = self else { return Ok(self.backend().into()) };
        let Gpu { name, capability, total_bytes, driver, nvrtc, .. } = Gpu::find(index).map_err(unusable)?;
        let [capability, driver, nvrtc] =
            [(capability / 10, capability % 10), driver, nvrtc].map(|(major, minor)| format!("{major}.{minor}"));
        let versions = format!("compute capability {capability}, a driver for CUDA {driver}, NVRTC {nvrtc}");
        Ok(format!("cuda:{index}, the {name} with {} ({versions})", format_bytes(total_bytes)))
    }

    /// The name of the code that computes on this device. It is part of a model's fingerprint.
    pub fn backend(self) -> &'static str {
        match self {
            Self::Cpu => cpu_kernels::backend(),
            Self::CpuNeutral => "cpu-neutral",
            Self::Cuda(_) => "cuda",
            Self::Metal => "metal",
        }
    }

    pub fn is_gpu(self) -> bool {
        matches!(self, Self::Cuda(_) | Self::Metal)
    }

    /// The number of concurrent generations that keeps this device busy.
    pub fn batch_size(self) -> usize {
        if self.is_gpu() { 192 } else { 48 }
    }

    /// Opens the backend with a KV cache of `slots` tokens. A CUDA stream belongs to one thread, so use the backend on
    /// the thread that opened it.
    pub(crate) fn open(self, config: Config, dtype: DType, slots: usize) -> Result<AnyBackend> {
        const NO_ROOM: &str = "cannot set the cache aside; lower THROUGHLINE_CACHE_MB";
        match self {
            Self::Cpu => CpuBackend::new(config, slots).map(AnyBackend::Cpu).or_failure(NO_ROOM),
            Self::Cuda(index) => CudaBackend::open(Gpu::find(index).map_err(unusable)?, config, dtype, slots)
                .map(|(backend, _)| AnyBackend::Cuda(backend))
                .map_err(not_opened),
            _ => CandleBackend::new(config, self.candle()?, dtype, slots).map(AnyBackend::Candle).or_failure(NO_ROOM),
        }
    }

    /// Opens the backend only to time matrix products, and so skips the check of the CUDA kernels.
    pub(crate) fn open_for_timing(self, config: Config, dtype: DType) -> Result<AnyBackend> {
        let Self::Cuda(index) = self else { return self.open(config, dtype, 1) };
        CudaBackend::unchecked(Gpu::find(index).map_err(unusable)?, config, dtype)
            .map(AnyBackend::Cuda)
            .map_err(not_opened)
    }

    /// The memory available to a model once this process has unloaded its other models.
    pub fn free_bytes(self) -> Result<u64> {
        let free = match (self, self.candle()?) {
            (Self::Cuda(index), _) => Gpu::find(index).and_then(|gpu| gpu.free_bytes()).map_err(unusable)?,
            #[cfg(feature = "metal")]
            (_, candle_core::Device::Metal(gpu)) => {
                let recommended = gpu.device().recommended_max_working_set_size();
                recommended.saturating_sub(gpu.device().current_allocated_size()) as u64
            }
            _ => return Ok(free_main_memory()),
        };
        Ok(free + RESERVED_BYTES.load(Relaxed))
    }

    /// The memory available to a model when no other process uses this CUDA device. `None` for other devices.
    pub fn bytes_when_idle(self) -> Result<Option<u64>> {
        /// Memory for the driver, and for the CUDA contexts of a server and its worker.
        const DRIVER_BYTES: u64 = 1_500_000_000;
        let Self::Cuda(index) = self else { return Ok(None) };
        Ok(Some(Gpu::find(index).map_err(unusable)?.total_bytes.saturating_sub(DRIVER_BYTES)))
    }

    fn candle(self) -> Result<candle_core::Device> {
        match self {
            Self::Metal => candle_core::Device::new_metal(0).map_err(unusable),
            _ => Ok(candle_core::Device::Cpu),
        }
    }
}

fn not_opened(error: candle_core::Error) -> Error {
    if is_out_of_memory(&error) { out_of_memory() } else { unusable(error) }
}

fn unusable(reason: impl std::fmt::Display) -> Error {
    Error::Input(format!("cannot use the GPU: {reason} (THROUGHLINE_DEVICE=cpu does without it)"))
}

fn free_main_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    if system.total_memory() == 0 {
        // The system does not report its memory, so no model is refused for lack of it.
        return 1 << 50;
    }
    let process_bytes = sysinfo::get_current_pid().ok().and_then(|id| {
        let memory = ProcessRefreshKind::nothing().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, memory);
        Some(system.process(id)?.memory())
    });
    // A container's own figure for free memory treats cached files as used, although the system reclaims them on
    // demand.
    let container_free =
        system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(container_free) + process_bytes.unwrap_or(0)
}
