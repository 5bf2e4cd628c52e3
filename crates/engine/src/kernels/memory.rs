//! The memory that the kernels work in: mapped pages for what lasts, and recycled buffers for activations.

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;
use std::{
    cell::RefCell,
    io,
    ops::{Deref, DerefMut},
};

/// Zeros that cost nothing until they are written. Huge pages spare attention a walk of the page tables for each row.
pub fn pages(bytes: usize) -> io::Result<MmapMut> {
    let pages = MmapMut::map_anon(bytes)?;
    // Only advice: without it the same results come a little later.
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    Ok(pages)
}

/// Aligned, so that two threads never write to one line of the processor's cache.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; 16]);

thread_local! {
    static SPARE: RefCell<Vec<Vec<CacheLine>>> = const { RefCell::new(Vec::new()) };
}

/// [row, width]. Dropped, it is kept for the next one: clearing fresh memory would idle the other threads.
pub struct Rows {
    lines: Vec<CacheLine>,
    count: usize,
    width: usize,
}

impl Rows {
    /// Its values are whatever the buffer held before.
    pub fn to_be_written(count: usize, width: usize) -> Self {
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
        // While its thread ends there is nobody to keep it for.
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(std::mem::take(&mut self.lines)));
    }
}
