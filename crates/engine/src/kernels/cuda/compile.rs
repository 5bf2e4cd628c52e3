//! Compiles the kernels with NVRTC, for one GPU, one weight type and one head width.

use candle_core::{DType, Error, Result};
use cudarc::nvrtc::{
    result::{self, NvrtcError},
    sys,
};
use std::{
    collections::BTreeMap,
    ffi::CString,
    sync::{Arc, Mutex, PoisonError},
};

const SOURCE: &str = concat!(
    include_str!("intrinsics.cuh"),
    include_str!("common.cuh"),
    include_str!("plain.cu"),
    include_str!("rows.cu"),
    include_str!("attention.cu"),
    include_str!("routing.cu"),
    include_str!("experts.cu"),
    include_str!("overlays.cu"),
    include_str!("sampling.cu"),
    include_str!("training.cu"),
);

/// Everything that the compiled code depends on.
#[derive(Clone, Copy)]
pub struct KernelVariant {
    pub dtype: DType,
    pub head_width: usize,
    /// Only a model with experts pays for compiling their kernels.
    pub has_experts: bool,
    /// The GPU's compute capability, such as 90 for 9.0.
    pub capability: i32,
    pub shared_bytes: usize,
}

/// The sizes of `attention.cu`'s tiles.
#[derive(Clone, Copy)]
pub struct TileSizes {
    /// The number of rows in a large tile.
    pub large_rows: usize,
    /// The number of keys that a large tile processes in one step.
    large_keys: usize,
    /// The number of steps that a small tile keeps in shared memory.
    small_stages: usize,
    /// The number of small tiles in a thread block, at one warp each.
    pub small_warps: usize,
    pub shared_bytes: usize,
}

pub struct Compiled {
    pub cubin: Vec<u8>,
    /// The assembler's report, with each kernel's registers and spills.
    #[cfg_attr(not(test), expect(dead_code))]
    log: String,
}

/// The width of a head in the cache. Tensor cores take 16 columns at a time.
pub fn padded_width(head_width: usize) -> usize {
    head_width.next_multiple_of(16)
}

impl KernelVariant {
    pub fn padded_width(self) -> usize {
        padded_width(self.head_width)
    }

    /// Chooses the largest tiles whose sums fit in the registers and, where possible, that let two thread blocks share
    /// a multiprocessor. `None` if the tensor cores cannot be used.
    pub fn tile_sizes(self) -> Option<TileSizes> {
        let row_bytes = 2 * self.padded_width() + 16;
        let large_rows = if self.padded_width() <= 128 { 128 } else { 64 };
        let bytes = |keys: usize| (large_rows + 4 * keys) * row_bytes;
        let large_keys = if large_rows == 128 && 2 * bytes(64) <= self.shared_bytes { 64 } else { 32 };
        let (shared_bytes, stage_bytes) = (bytes(large_keys), 2 * 16 * row_bytes);
        let small_stages = if large_keys == 64 { 3 } else { 2 };
        let small_warps = (shared_bytes / (small_stages * stage_bytes)).min(4);
        let fits = self.dtype != DType::F32 && self.padded_width() <= 256 && shared_bytes <= self.shared_bytes;
        fits.then_some(TileSizes { large_rows, large_keys, small_stages, small_warps, shared_bytes })
    }

    /// Compiles this variant. That takes a few seconds, so the result is cached for the life of the process.
    pub fn compiled(self) -> Result<Arc<Compiled>> {
        static CACHE: Mutex<BTreeMap<Vec<String>, Arc<Compiled>>> = Mutex::new(BTreeMap::new());
        let (mut cache, options) = (CACHE.lock().unwrap_or_else(PoisonError::into_inner), self.options());
        if !cache.contains_key(&options) {
            cache.insert(options.clone(), Arc::new(compile(&options)?));
        }
        Ok(Arc::clone(&cache[&options]))
    }

    fn options(self) -> Vec<String> {
        let mut options = vec![
            format!("--gpu-architecture=sm_{}", self.capability),
            "--std=c++17".into(),
            "--ptxas-options=--verbose".into(),
            format!("-D{}", self.dtype.as_str().to_uppercase()),
            format!("-DWIDTH={}", self.head_width),
            format!("-DPADDED={}", self.padded_width()),
        ];
        options.extend(self.has_experts.then(|| "-DEXPERTS".into()));
        options.extend(self.tile_sizes().into_iter().flat_map(|sizes| {
            [
                format!("-DLARGE_GROUPS={}", sizes.large_rows / 64),
                format!("-DLARGE_KEYS={}", sizes.large_keys),
                format!("-DSMALL_STAGES={}", sizes.small_stages),
                format!("-DSMALL_WARPS={}", sizes.small_warps),
            ]
        }));
        options
    }
}

fn compile(options: &[String]) -> Result<Compiled> {
    let failed = |NvrtcError(code)| Error::Msg(format!("NVRTC reports {code:?}"));
    let source = CString::new(SOURCE).map_err(Error::wrap)?;
    let program = result::create_program(&source, Some(c"kernels.cu")).map_err(failed)?;
    // SAFETY: the program is alive until the last of these calls, and `cubin` has the size that NVRTC gives.
    let (outcome, log) = unsafe {
        let outcome = result::compile_program(program, options).and_then(|()| {
            let mut size = 0;
            sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            let mut cubin = vec![0_u8; size];
            sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result().map(|()| cubin)
        });
        (outcome, result::get_program_log(program).and_then(|log| result::destroy_program(program).map(|()| log)))
    };
    let log = String::from_utf8_lossy(bytemuck::cast_slice(&log.map_err(failed)?)).replace('\0', "");
    match outcome {
        Ok(cubin) => Ok(Compiled { cubin, log }),
        Err(_) => Err(Error::Msg(format!(
            "NVRTC cannot compile the kernels ({}); install a CUDA toolkit that knows this GPU",
            log.lines().find(|line| line.contains("error")).unwrap_or(&log).trim()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    /// Uses NVIDIA's own compiler and assembler, which need no GPU.
    #[test]
    fn every_kernel_compiles_with_no_spill() {
        // SAFETY: loading NVIDIA's library runs only its own initialisers.
        if !unsafe { sys::is_culib_present() } {
            assert!(std::env::var_os("CI").is_none(), "NVRTC is not on LD_LIBRARY_PATH");
            return writeln!(std::io::stderr(), "skipped: compiling the CUDA kernels needs NVRTC").unwrap();
        }
        let models = [(DType::BF16, 128), (DType::F16, 128), (DType::BF16, 64), (DType::BF16, 96), (DType::BF16, 256)];
        // An A100, an RTX 4090 and an H100.
        for (capability, kilobytes) in [(80, 163), (89, 99), (90, 227)] {
            for (dtype, head_width) in models.into_iter().chain([(DType::F32, 128)]) {
                // The experts' kernels do not depend on the width of a head, so once for each type is enough.
                let has_experts = head_width == 128;
                let variant =
                    KernelVariant { dtype, head_width, has_experts, capability, shared_bytes: kilobytes << 10 };
                let Compiled { log, .. } = &*variant.compiled().unwrap();
                let reports = log.matches("bytes spill stores").count();
                assert_eq!(log.contains("'attend'"), dtype != DType::F32, "{log}");
                assert_eq!(log.contains("'gather_experts'"), has_experts && dtype != DType::F32, "{log}");
                let case = format!("sm_{capability}, {dtype:?}, {head_width}");
                assert!(reports > 25 && log.matches(" 0 bytes spill stores").count() == reports, "{case}: {log}");
                assert!(!log.contains("warning"), "{log}");
                // A block of 512 threads can have 128 registers each. Only these kernels' blocks are always smaller.
                let small_blocks = ["attend'", "multiply_experts'", "gather_experts'", "adapt_down'"];
                for report in log.split("Compiling entry function '").skip(1) {
                    let registers: u32 =
                        report.split("Used ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
                    assert!(registers <= 128 || small_blocks.iter().any(|name| report.starts_with(name)), "{report}");
                }
            }
        }
    }
}
