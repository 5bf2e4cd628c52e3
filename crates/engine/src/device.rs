//! Where a model runs, and how much memory is free there.

use crate::{config::Config, cpu::Cpu, kernels, neutral::Neutral};
use candle_core::DType;
use domain::{Error, Result, error::Context};
use std::{
    str::FromStr,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Device {
    Cpu,
    /// The GPUs' code on the CPU. It is slow, and is there to be checked.
    CpuNeutral,
    Cuda(usize),
    Metal,
}

pub enum Opened {
    Cpu(Cpu),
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

impl Default for Device {
    /// The GPU that this build is for, if any.
    fn default() -> Self {
        match (cfg!(feature = "cuda"), cfg!(feature = "metal")) {
            (true, _) => Self::Cuda(0),
            (_, true) => Self::Metal,
            _ => Self::Cpu,
        }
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
            Self::Cuda(_) if !cfg!(feature = "cuda") => Err("this build has no CUDA; make one with scripts/build-cuda"),
            Self::Metal if !cfg!(feature = "metal") => Err("this build has no Metal; make one with `--features metal`"),
            _ => Ok(device),
        }
    }
}

impl Device {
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
        match self {
            Self::Cpu => Cpu::new(config, slots).map(Opened::Cpu),
            _ => Neutral::new(config, self.candle()?, dtype, slots).map(Opened::Neutral),
        }
        .or_failure("cannot set the cache aside; lower THROUGHLINE_CACHE_MB")
    }

    /// What a model could have, once this process has let go of those that it holds.
    pub fn free_bytes(self) -> Result<u64> {
        let free = match self.candle()? {
            #[cfg(feature = "cuda")]
            candle_core::Device::Cuda(gpu) => {
                gpu.cuda_stream().context().mem_get_info().or_failure("cannot ask the GPU for its free memory")?.0
            }
            #[cfg(feature = "metal")]
            candle_core::Device::Metal(gpu) => {
                gpu.device().recommended_max_working_set_size().saturating_sub(gpu.device().current_allocated_size())
            }
            _ => 0,
        };
        Ok(if self.is_gpu() { free as u64 + HELD.load(Relaxed) } else { free_main_memory() })
    }

    fn candle(self) -> Result<candle_core::Device> {
        let opened = match self {
            Self::Cpu | Self::CpuNeutral => Ok(candle_core::Device::Cpu),
            Self::Cuda(index) => candle_core::Device::new_cuda(index),
            Self::Metal => candle_core::Device::new_metal(0),
        };
        opened.map_err(|error| {
            Error::Input(format!("cannot open the GPU ({error}); check its driver, or set THROUGHLINE_DEVICE=cpu"))
        })
    }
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
