//! Memory for the kernels: mapped pages for weights and the KV cache, and recycled buffers for activations.

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;
use std::{
    cell::RefCell,
    io,
    ops::{Deref, DerefMut},
};

/// Maps zeroed memory, which costs nothing until it is written. Huge pages save attention a walk of the page tables for
/// each key that it reads.
pub fn pages(bytes: usize) -> io::Result<MmapMut> {
    let pages = MmapMut::map_anon(bytes)?;
    // Huge pages only improve speed, so a failure is ignored.
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    Ok(pages)
}

/// Buffers are made of aligned cache lines, so that two threads never write to the same line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; 16]);

thread_local! {
    static SPARE: RefCell<Vec<Vec<CacheLine>>> = const { RefCell::new(Vec::new()) };
}

/// A [row, width] matrix of activations. When it is dropped its buffer is kept for reuse, because one thread would have
/// to zero a fresh buffer while the other threads sit idle.
pub struct Rows {
    lines: Vec<CacheLine>,
    count: usize,
    width: usize,
}

impl Rows {
    /// Takes a recycled buffer without clearing it. The caller must overwrite every value.
    pub fn for_overwrite(count: usize, width: usize) -> Self {
        let needed = (count * width).div_ceil(16);
        let lines = SPARE.with_borrow_mut(|spare| {
            spare.sort_by_key(Vec::len);
            match spare.iter().position(|lines| lines.len() >= needed) {
                Some(index) => spare.remove(index),
                None => {
                    spare.pop();
                    vec![CacheLine::zeroed(); needed]
                }
            }
        });
        Self { lines, count, width }
    }

    /// Frees the buffers that this thread has kept.
    pub fn free_spare() {
        SPARE.take();
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn row(&self, index: usize) -> &[f32] {
        &self[index * self.width..][..self.width]
    }
}

impl Deref for Rows {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &bytemuck::cast_slice(&self.lines)[..self.count * self.width]
    }
}

impl DerefMut for Rows {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.count * self.width]
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        // This fails only while the thread is exiting, when the buffer can simply be freed.
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(std::mem::take(&mut self.lines)));
    }
}
