//! A CUDA stream, and buffers that are allocated and freed in the order of that stream's work.

use super::Gpu;
use bytemuck::{Pod, Zeroable};
use candle_core::{Error, Result};
use cudarc::driver::{
    DriverError, result,
    sys::{self, CUresult},
};
use std::{cell::Cell, io::ErrorKind, rc::Rc};

/// An address in the GPU's memory. 0 is null.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Address(pub(super) u64);

impl Address {
    pub fn after(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

/// Counts of the work that has been queued on a stream, for the benchmark and the tests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// The number of kernel launches, matrix products and copies from the host.
    pub launches: usize,
    /// An estimate of the bytes moved: the weights and cached keys that were read, plus twice the size of each new
    /// buffer, which is written once and read once.
    pub bytes: usize,
    /// The bytes copied from the host.
    pub uploaded: usize,
}

impl Traffic {
    /// The mean traffic of `steps` steps that began at `earlier`.
    pub fn per_step_since(self, earlier: Self, steps: usize) -> Self {
        Self {
            launches: (self.launches - earlier.launches) / steps,
            bytes: (self.bytes - earlier.bytes) / steps,
            uploaded: (self.uploaded - earlier.uploaded) / steps,
        }
    }
}

/// A queue of work on one GPU. Only the thread that created it may use it.
pub struct Stream {
    pub gpu: Gpu,
    pub(super) handle: sys::CUstream,
    pool: sys::CUmemoryPool,
    traffic: Cell<Traffic>,
}

pub struct Buffer {
    stream: Rc<Stream>,
    address: Address,
    bytes: usize,
}

/// Converts a driver error. Running out of memory stays recognisable, so that the worker can retry with smaller passes.
pub(super) fn failed(DriverError(code): DriverError) -> Error {
    match code {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => out_of_memory(),
        _ => Error::Msg(format!("the GPU reports {code:?}")),
    }
}

pub(super) fn out_of_memory() -> Error {
    Error::Io(std::io::Error::new(ErrorKind::OutOfMemory, "the GPU is out of memory"))
}

impl Stream {
    pub fn new(gpu: Gpu) -> Result<Rc<Self>> {
        gpu.bind().map_err(failed)?;
        // By default the pool releases its memory at every synchronisation, and the next pass would have to map it
        // again.
        let (threshold, mut retained_bytes) = (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
        // SAFETY: `gpu.handle` is a valid device, because the driver returned it when the GPU was found.
        let pool = unsafe { result::device::get_default_mem_pool(gpu.handle) }.map_err(failed)?;
        // SAFETY: the driver reads the release threshold as a u64, and the pointer is to a live u64.
        unsafe { result::mem_pool::set_attribute(pool, threshold, (&raw mut retained_bytes).cast()) }
            .map_err(failed)?;
        let handle = result::stream::create(result::stream::StreamKind::NonBlocking).map_err(failed)?;
        Ok(Rc::new(Self { gpu, handle, pool, traffic: Cell::default() }))
    }

    /// Allocates a buffer whose contents are undefined.
    pub fn buffer(self: &Rc<Self>, bytes: usize) -> Result<Buffer> {
        // SAFETY: the stream is alive, and the buffer keeps it alive.
        let address = unsafe { result::malloc_async(self.handle, bytes.max(1)) }.map_err(failed)?;
        self.count(0, 2 * bytes);
        Ok(Buffer { stream: Rc::clone(self), address: Address(address), bytes })
    }

    pub fn zeros(self: &Rc<Self>, bytes: usize) -> Result<Buffer> {
        let buffer = self.buffer(bytes)?;
        self.count(1, 0);
        // SAFETY: the buffer was just allocated with `bytes` bytes, so the write stays inside it.
        unsafe { result::memset_d8_async(buffer.address.0, 0, bytes, self.handle) }.map_err(failed)?;
        Ok(buffer)
    }

    pub fn upload<T: Pod>(self: &Rc<Self>, values: &[T]) -> Result<Buffer> {
        let buffer = self.buffer(size_of_val(values))?;
        buffer.write(0, values)?;
        Ok(buffer)
    }

    /// Blocks until all the queued work is done.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: `self.handle` is a valid stream, because it is destroyed only when `self` is dropped.
        unsafe { result::stream::synchronize(self.handle) }.map_err(failed)
    }

    pub fn traffic(&self) -> Traffic {
        self.traffic.get()
    }

    /// Adds to the stream's traffic counts.
    pub fn count(&self, launches: usize, bytes: usize) {
        self.traffic.update(|so_far| Traffic {
            launches: so_far.launches + launches,
            bytes: so_far.bytes + bytes,
            ..so_far
        });
    }
}

impl Drop for Stream {
    /// Releases the pool's memory for other processes to use. Errors are ignored, since nothing can be done if the GPU
    /// has failed.
    fn drop(&mut self) {
        let _ = self.wait();
        // SAFETY: this `Stream` is the handle's only owner, so the handle is never used again. The pool is valid as
        // long as the GPU's context, which is never released.
        let _ = unsafe { (result::mem_pool::trim_to(self.pool, 0), result::stream::destroy(self.handle)) };
    }
}

impl Buffer {
    pub fn address(&self) -> Address {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Copies `values` into the buffer, starting at the byte `offset`.
    pub fn write<T: Pod>(&self, offset: usize, values: &[T]) -> Result<()> {
        assert!(offset + size_of_val(values) <= self.bytes);
        if values.is_empty() {
            return Ok(());
        }
        self.stream.count(1, 0);
        self.stream.traffic.update(|so_far| Traffic { uploaded: so_far.uploaded + size_of_val(values), ..so_far });
        // SAFETY: the assertion above keeps the copy inside the buffer. `values` is not pinned memory, so the driver
        // has finished reading it when the call returns, although the copy is asynchronous.
        unsafe { result::memcpy_htod_async(self.address.after(offset).0, values, self.stream.handle) }.map_err(failed)
    }

    /// Copies the buffer to the host, after waiting for the queued work.
    pub fn download<T: Pod>(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.bytes / size_of::<T>()];
        // SAFETY: `values` is no larger than the buffer, so the copy reads inside the buffer. `values` is not pinned
        // memory, so the driver has finished writing it when the call returns.
        unsafe { result::memcpy_dtoh_async(&mut values, self.address.0, self.stream.handle) }.map_err(failed)?;
        self.stream.wait().map(|()| values)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: only this stream has used the buffer, and the stream frees the buffer after all its queued work.
        let _ = unsafe { result::free_async(self.address.0, self.stream.handle) };
    }
}
