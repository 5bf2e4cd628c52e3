//! Where a model runs, and how much memory is free there.

use crate::{
    config::Config,
    cpu::Cpu,
    cuda::Cuda,
    fault::is_out_of_memory,
    kernels::{self, cuda::Gpu},
    neutral::Neutral,
};
use candle_core::DType;
use domain::{Error, Result, error::Context, words::size};
use std::{
    str::FromStr,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Device {
    #[default]
    Cpu,
    /// Metal's code on the CPU. It is slow, and is there to be checked.
    CpuNeutral,
    Cuda(usize),
    Metal,
}

pub enum Opened {
    Cpu(Cpu),
    Cuda(Cuda),
    Neutral(Neutral),
}

/// GPU memory that this process's models hold. The next run will have it back.
static HELD: AtomicU64 = AtomicU64::new(0);

/// Counts memory as held until it is dropped.
pub struct Hold(u64);

impl Hold {
    pub fn new(bytes: u64) -> Self {
        HELD.fetch_add(bytes, Relaxed);
        Self(bytes)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        HELD.fetch_sub(self.0, Relaxed);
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
    /// The first GPU that can be used, or else the CPU and the reason why no GPU can.
    pub fn detect() -> (Self, Option<String>) {
        if cfg!(feature = "metal") {
            return (Self::Metal, None);
        }
        Gpu::find(0).map_or_else(|reason| (Self::Cpu, Some(reason)), |_| (Self::Cuda(0), None))
    }

    /// Whether the machine seems meant to have an NVIDIA GPU.
    pub fn has_nvidia_driver() -> bool {
        Gpu::has_driver()
    }

    /// The NVIDIA GPUs that this process may use.
    pub fn all_cuda() -> Result<Vec<Self>> {
        Ok((0..Gpu::count().map_err(Error::Input)?).map(Self::Cuda).collect())
    }

    /// For a bug report.
    pub fn description(self) -> Result<String> {
        let Self::Cuda(index) = self else { return Ok(self.backend().into()) };
        let Gpu { name, capability, total_bytes, driver, nvrtc, .. } = Gpu::find(index).map_err(unusable)?;
        let [capability, driver, nvrtc] =
            [(capability / 10, capability % 10), driver, nvrtc].map(|(major, minor)| format!("{major}.{minor}"));
        let versions = format!("compute capability {capability}, a driver for CUDA {driver}, NVRTC {nvrtc}");
        Ok(format!("cuda:{index}, the {name} with {} ({versions})", size(total_bytes)))
    }

    /// The code path that computes on it.
    pub fn backend(self) -> &'static str {
        match self {
            Self::Cpu => kernels::backend(),
            Self::CpuNeutral => "cpu-neutral",
            Self::Cuda(_) => "cuda",
            Self::Metal => "metal",
        }
    }

    pub fn is_gpu(self) -> bool {
        matches!(self, Self::Cuda(_) | Self::Metal)
    }

    /// A caller who awaits this many generations together keeps it busy.
    pub fn rows_at_once(self) -> usize {
        if self.is_gpu() { 192 } else { 48 }
    }

    /// With a cache of `slots` tokens. CUDA's stream belongs to a thread, so use the result on this one.
    pub(crate) fn open(self, config: Config, dtype: DType, slots: usize) -> Result<Opened> {
        const NO_ROOM: &str = "cannot set the cache aside; lower THROUGHLINE_CACHE_MB";
        match self {
            Self::Cpu => Cpu::new(config, slots).map(Opened::Cpu).or_failure(NO_ROOM),
            Self::Cuda(index) => match Cuda::open(Gpu::find(index).map_err(unusable)?, config, dtype, slots) {
                Ok((backend, _)) => Ok(Opened::Cuda(backend)),
                Err(error) if is_out_of_memory(&error) => Err(error).or_failure(NO_ROOM),
                Err(error) => Err(unusable(error)),
            },
            _ => Neutral::new(config, self.candle()?, dtype, slots).map(Opened::Neutral).or_failure(NO_ROOM),
        }
    }

    /// For timing products alone, which needs no check of the kernels.
    pub(crate) fn open_for_timing(self, config: Config, dtype: DType) -> Result<Opened> {
        let Self::Cuda(index) = self else { return self.open(config, dtype, 1) };
        Cuda::unchecked(Gpu::find(index).map_err(unusable)?, config, dtype).map(Opened::Cuda).map_err(unusable)
    }

    /// What a model could have, once this process has let go of those that it holds.
    pub fn free_bytes(self) -> Result<u64> {
        let free = match (self, self.candle()?) {
            (Self::Cuda(index), _) => Gpu::find(index).and_then(|gpu| gpu.free_bytes()).map_err(unusable)?,
            #[cfg(feature = "metal")]
            (_, candle_core::Device::Metal(gpu)) => {
                let most = gpu.device().recommended_max_working_set_size();
                most.saturating_sub(gpu.device().current_allocated_size()) as u64
            }
            _ => return Ok(free_main_memory()),
        };
        Ok(free + HELD.load(Relaxed))
    }

    /// What a model could have once every other process has let go of a CUDA device. `None` for other devices.
    pub fn bytes_when_idle(self) -> Result<Option<u64>> {
        /// The driver's own, and the contexts of a server and its worker.
        const RESERVED: u64 = 1_500_000_000;
        let Self::Cuda(index) = self else { return Ok(None) };
        Ok(Some(Gpu::find(index).map_err(unusable)?.total_bytes.saturating_sub(RESERVED)))
    }

    fn candle(self) -> Result<candle_core::Device> {
        match self {
            Self::Metal => candle_core::Device::new_metal(0).map_err(unusable),
            _ => Ok(candle_core::Device::Cpu),
        }
    }
}

fn unusable(reason: impl std::fmt::Display) -> Error {
    Error::Input(format!("cannot use the GPU: {reason} (THROUGHLINE_DEVICE=cpu does without it)"))
}

fn free_main_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    if system.total_memory() == 0 {
        // The system does not say, so nothing can be refused.
        return 1 << 50;
    }
    let own = sysinfo::get_current_pid().ok().and_then(|id| {
        let memory = ProcessRefreshKind::nothing().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, memory);
        Some(system.process(id)?.memory())
    });
    // A container's own count of free memory leaves out cached files, which give way when asked.
    let contained = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(contained) + own.unwrap_or(0)
}
