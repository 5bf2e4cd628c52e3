//! Loads the compiled kernels onto a GPU, and launches them.

use super::{Address, Buffer, KernelVariant, Stream, stream::failed};
use candle_core::{Error, Result};
use cudarc::driver::{result, sys};
use rustc_hash::FxHashMap;
use std::{
    cell::RefCell,
    ffi::{CString, c_void},
    rc::Rc,
};

/// No kernel has more parameters than this, and none of them is larger than 8 bytes.
const MAX_PARAMETERS: usize = 16;

pub struct Module {
    stream: Rc<Stream>,
    handle: sys::CUmodule,
    functions: RefCell<FxHashMap<&'static str, sys::CUfunction>>,
}

/// The shape of a kernel launch.
#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: (usize, usize),
    pub threads: usize,
    /// The dynamic shared memory for each block. It must be the same at every launch of a given kernel.
    pub shared_bytes: usize,
}

impl Grid {
    const THREADS: usize = 256;

    pub fn of_blocks(blocks: (usize, usize), threads: usize) -> Self {
        Self { blocks, threads, shared_bytes: 0 }
    }

    pub fn of_threads(count: usize) -> Self {
        Self::of_blocks((count.div_ceil(Self::THREADS), 1), Self::THREADS)
    }

    pub fn of_warps(count: usize) -> Self {
        Self::of_threads(32 * count)
    }

    /// One block for each row, with one thread for every four columns, up to 512 threads.
    pub fn of_rows(rows: usize, width: usize) -> Self {
        Self::of_blocks((rows, 1), width.div_ceil(4).next_multiple_of(32).min(512))
    }

    /// One thread for every four columns of each row.
    pub fn of_columns(rows: usize, width: usize) -> Self {
        let threads = width.div_ceil(4).next_multiple_of(32).min(Self::THREADS);
        Self::of_blocks((rows, width.div_ceil(4 * threads)), threads)
    }
}

/// A kernel's argument, in the low bytes of a word. GPUs and their hosts are little-endian.
pub trait Argument {
    fn word(&self) -> u64;
}

/// Passed to a parameter of the type `int` or `Index`.
impl Argument for usize {
    fn word(&self) -> u64 {
        *self as u64
    }
}

impl Argument for bool {
    fn word(&self) -> u64 {
        (*self).into()
    }
}

impl Argument for f32 {
    fn word(&self) -> u64 {
        self.to_bits().into()
    }
}

impl Argument for Address {
    fn word(&self) -> u64 {
        self.0
    }
}

impl Argument for Buffer {
    fn word(&self) -> u64 {
        self.address().0
    }
}

/// A pointer that may be null.
impl<T: Argument> Argument for Option<&T> {
    fn word(&self) -> u64 {
        self.map_or(0, T::word)
    }
}

impl Module {
    pub fn load(stream: Rc<Stream>, variant: KernelVariant) -> Result<Self> {
        let compiled = variant.compiled()?;
        // SAFETY: the cubin is valid because NVRTC produced it, and the driver copies it before the call returns.
        let handle = unsafe { result::module::load_data(compiled.cubin.as_ptr().cast()) }.map_err(failed)?;
        Ok(Self { stream, handle, functions: RefCell::default() })
    }

    pub fn launch(&self, name: &'static str, grid: Grid, arguments: &[&dyn Argument]) -> Result<()> {
        let Grid { blocks: (x, y), threads, shared_bytes } = grid;
        if x * y == 0 {
            return Ok(());
        }
        let function = self.function(name, shared_bytes)?;
        let mut words = [0; MAX_PARAMETERS];
        for (index, argument) in arguments.iter().enumerate() {
            words[index] = argument.word();
        }
        let mut pointers = words.each_mut().map(|word| std::ptr::from_mut(word).cast::<c_void>());
        let (blocks, threads) = ((x as u32, y as u32, 1), (threads as u32, 1, 1));
        self.stream.count(1, 0);
        // SAFETY: `pointers` has a pointer into `words` for each parameter that a kernel can have, and the driver
        // copies the values before the call returns, while `words` is alive.
        unsafe {
            result::launch_kernel(function, blocks, threads, shared_bytes as u32, self.stream.handle, &mut pointers)
        }
        .map_err(|error| match failed(error) {
            Error::Msg(report) => Error::Msg(format!("{report} on launching {name}")),
            out_of_memory => out_of_memory,
        })
    }

    fn function(&self, name: &'static str, shared_bytes: usize) -> Result<sys::CUfunction> {
        if let Some(function) = self.functions.borrow().get(name) {
            return Ok(*function);
        }
        let max_shared = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let c_name = CString::new(name).map_err(Error::wrap)?;
        // SAFETY: `self.handle` is a valid module, because it is unloaded only when `self` is dropped.
        let function = unsafe { result::module::get_function(self.handle, c_name) }.map_err(failed)?;
        // SAFETY: `function` is valid, because the driver has just returned it from this loaded module.
        unsafe { result::function::set_function_attribute(function, max_shared, shared_bytes as i32) }
            .map_err(failed)?;
        self.functions.borrow_mut().insert(name, function);
        Ok(function)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        let _ = self.stream.wait();
        // SAFETY: the wait above lets the module's kernels finish, and this `Module` is the handle's only owner.
        let _ = unsafe { result::module::unload(self.handle) };
    }
}
