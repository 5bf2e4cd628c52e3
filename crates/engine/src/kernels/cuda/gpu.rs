//! Finds CUDA's libraries and a GPU that they can drive, or says in one sentence why there is none.

use cudarc::{
    cublas,
    driver::{
        DriverError, result,
        sys::{self, CUdevice_attribute::*, CUresult},
    },
    nvrtc,
};

/// The oldest CUDA version whose driver, NVRTC and cuBLAS have every function that the engine calls.
const OLDEST_CUDA: i32 = 12;

/// The first compute capability with bf16 tensor cores and asynchronous copies: the A100's.
const OLDEST_CAPABILITY: i32 = 80;

const LIBRARY_ADVICE: &str = "install the CUDA toolkit, 12 or later, and put its `lib` folder on LD_LIBRARY_PATH";

#[derive(Clone, Debug)]
pub struct Gpu {
    pub(super) handle: sys::CUdevice,
    pub name: String,
    /// The compute capability, such as 90 for 9.0.
    pub capability: i32,
    pub multiprocessors: usize,
    /// The most shared memory that one thread block can have.
    pub shared_bytes: usize,
    pub total_bytes: u64,
    /// The latest CUDA version that the driver supports, as (major, minor).
    pub driver: (i32, i32),
    /// NVRTC's version, as (major, minor).
    pub nvrtc: (i32, i32),
}

impl Gpu {
    /// Whether the machine has NVIDIA's driver at all.
    pub fn has_driver() -> bool {
        // SAFETY: loading NVIDIA's library runs only its own initialisers.
        unsafe { sys::is_culib_present() }
    }

    /// The number of GPUs that this process may use.
    pub fn count() -> Result<usize, String> {
        if !Self::has_driver() {
            return Err("there is no NVIDIA driver (libcuda was not found)".into());
        }
        match result::init().and_then(|()| result::device::get_count()) {
            Ok(0) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => {
                Err("the NVIDIA driver sees no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES".into())
            }
            outcome => outcome.map(|count| count as usize).map_err(unusable),
        }
    }

    pub fn find(index: usize) -> Result<Self, String> {
        let count = Self::count()?;
        if index >= count {
            return Err(format!("there is no GPU {index}; the last one here is cuda:{}", count - 1));
        }
        let mut version = 0;
        // SAFETY: `count` succeeded, so the driver is loaded. The call writes one integer, to `version`.
        unsafe { sys::cuDriverGetVersion(&mut version) }.result().map_err(unusable)?;
        let driver @ (major, minor) = (version / 1000, version % 1000 / 10);
        if major < OLDEST_CUDA {
            return Err(format!(
                "the NVIDIA driver supports only CUDA {major}.{minor}; install one for CUDA {OLDEST_CUDA} (525 or later)"
            ));
        }
        let nvrtc @ (wanted, _) = nvrtc_version()?;
        if wanted > major {
            return Err(format!(
                "the CUDA libraries are version {wanted}, but the NVIDIA driver supports only {major}.{minor}; update \
                 the driver, or put CUDA {major}'s libraries first on LD_LIBRARY_PATH"
            ));
        }
        // SAFETY: loading NVIDIA's library runs only its own initialisers.
        if !unsafe { cublas::sys::is_culib_present() } {
            return Err(format!("cuBLAS (libcublas) was not found; {LIBRARY_ADVICE}"));
        }
        let gpu = Self::describe(index, driver, nvrtc).map_err(unusable)?;
        if gpu.capability < OLDEST_CAPABILITY {
            let Self { name, capability, .. } = gpu;
            return Err(format!(
                "the {name} has compute capability {}.{}, and 8.0 (an A100 or an RTX 30 series) or later is needed",
                capability / 10,
                capability % 10
            ));
        }
        Ok(gpu)
    }

    fn describe(index: usize, driver: (i32, i32), nvrtc: (i32, i32)) -> Result<Self, DriverError> {
        let handle = result::device::get(index as i32)?;
        // SAFETY: `handle` is a valid device, because the driver has just returned it.
        let attribute = |attribute| unsafe { result::device::get_attribute(handle, attribute) };
        Ok(Self {
            handle,
            name: result::device::get_name(handle)?,
            capability: 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize,
            // SAFETY: `handle` is a valid device, because the driver returned it above.
            total_bytes: unsafe { result::device::total_mem(handle) }? as u64,
            driver,
            nvrtc,
        })
    }

    /// Makes this GPU current on the calling thread. Its context lasts as long as the process.
    pub(super) fn bind(&self) -> Result<(), DriverError> {
        // SAFETY: `self.handle` is a valid device that the driver returned. The retained context is never released, so
        // it stays valid while it is current.
        unsafe { result::ctx::set_current(result::primary_ctx::retain(self.handle)?) }
    }

    pub fn free_bytes(&self) -> Result<u64, String> {
        match self.bind().and_then(|()| result::mem_get_info()) {
            Ok((free, _)) => Ok(free as u64),
            // The GPU has too little free memory even to create a context.
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(0),
            Err(error) => Err(unusable(error)),
        }
    }
}

fn nvrtc_version() -> Result<(i32, i32), String> {
    // SAFETY: loading NVIDIA's library runs only its own initialisers.
    if !unsafe { nvrtc::sys::is_culib_present() } {
        return Err(format!("NVRTC (libnvrtc) was not found; {LIBRARY_ADVICE}"));
    }
    let (mut major, mut minor) = (0, 0);
    // SAFETY: NVRTC was found above, and the call writes one integer to each of `major` and `minor`.
    let outcome = unsafe { nvrtc::sys::nvrtcVersion(&mut major, &mut minor) }.result();
    match outcome {
        Ok(()) if major >= OLDEST_CUDA => Ok((major, minor)),
        _ => Err(format!("NVRTC is version {major}.{minor}; {LIBRARY_ADVICE}")),
    }
}

fn unusable(DriverError(code): DriverError) -> String {
    format!("the NVIDIA driver reports {code:?}; check that `nvidia-smi` works")
}
