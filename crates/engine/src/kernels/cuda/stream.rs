//! A queue of work on one GPU, and memory that is taken and given back in that queue's order.

use super::Gpu;
use bytemuck::Pod;
use candle_core::{Error, Result};
use cudarc::driver::{
    DriverError, result,
    sys::{self, CUresult},
};
use std::{cell::Cell, io::ErrorKind, rc::Rc};

/// A place in the GPU's memory. 0 is null.
#[derive(Clone, Copy, Default)]
pub struct Address(pub(super) u64);

impl Address {
    pub fn after(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

/// What a stream has been given to do so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// Kernels and matrix products.
    pub launches: usize,
    /// The bytes of the buffers that were made or multiplied. A buffer that is made is written once and read once.
    pub bytes: usize,
}

/// It belongs to the thread that made it.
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

/// Running out of memory keeps its kind, so that the worker can answer it with smaller passes.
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
        // By default the pool gives its memory back at every wait, and the next pass would map it again.
        let (threshold, mut kept) = (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
        // SAFETY: the driver gave the GPU's handle.
        let pool = unsafe { result::device::get_default_mem_pool(gpu.handle) }.map_err(failed)?;
        // SAFETY: this attribute is a u64.
        unsafe { result::mem_pool::set_attribute(pool, threshold, (&raw mut kept).cast()) }.map_err(failed)?;
        let handle = result::stream::create(result::stream::StreamKind::NonBlocking).map_err(failed)?;
        Ok(Rc::new(Self { gpu, handle, pool, traffic: Cell::default() }))
    }

    /// Its contents are undefined.
    pub fn buffer(self: &Rc<Self>, bytes: usize) -> Result<Buffer> {
        // SAFETY: the stream is alive, and the buffer keeps it so.
        let address = unsafe { result::malloc_async(self.handle, bytes.max(1)) }.map_err(failed)?;
        self.count(0, 2 * bytes);
        Ok(Buffer { stream: Rc::clone(self), address: Address(address), bytes })
    }

    pub fn zeros(self: &Rc<Self>, bytes: usize) -> Result<Buffer> {
        let buffer = self.buffer(bytes)?;
        // SAFETY: the buffer has this many bytes.
        unsafe { result::memset_d8_async(buffer.address.0, 0, bytes, self.handle) }.map_err(failed)?;
        Ok(buffer)
    }

    pub fn upload<T: Pod>(self: &Rc<Self>, values: &[T]) -> Result<Buffer> {
        let buffer = self.buffer(size_of_val(values))?;
        buffer.write(0, values)?;
        Ok(buffer)
    }

    /// Returns when all the work so far is done.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { result::stream::synchronize(self.handle) }.map_err(failed)
    }

    pub fn traffic(&self) -> Traffic {
        self.traffic.get()
    }

    pub fn count(&self, launches: usize, bytes: usize) {
        self.traffic.update(|so_far| Traffic { launches: so_far.launches + launches, bytes: so_far.bytes + bytes });
    }
}

impl Drop for Stream {
    /// Gives the memory back, for other processes to use. If the GPU has failed, there is nothing more to do.
    fn drop(&mut self) {
        let _ = self.wait();
        // SAFETY: nothing else has the stream, and the pool lasts as long as the context.
        let _ = unsafe { (result::mem_pool::trim_to(self.pool, 0), result::stream::destroy(self.handle)) };
    }
}

impl Buffer {
    pub fn address(&self) -> Address {
        self.address
    }

    /// From this byte on.
    pub fn write<T: Pod>(&self, offset: usize, values: &[T]) -> Result<()> {
        assert!(offset + size_of_val(values) <= self.bytes);
        // SAFETY: the buffer has room. The slice is not pinned memory, so the driver has read it when this returns.
        unsafe { result::memcpy_htod_async(self.address.after(offset).0, values, self.stream.handle) }.map_err(failed)
    }

    /// Waits for the work that writes it.
    pub fn download<T: Pod>(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.bytes / size_of::<T>()];
        // SAFETY: the buffer has as many bytes. The vector is not pinned memory, so it is written when this returns.
        unsafe { result::memcpy_dtoh_async(&mut values, self.address.0, self.stream.handle) }.map_err(failed)?;
        self.stream.wait().map(|()| values)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: only this stream has used the buffer, and it frees it after the work that is already queued.
        let _ = unsafe { result::free_async(self.address.0, self.stream.handle) };
    }
}
