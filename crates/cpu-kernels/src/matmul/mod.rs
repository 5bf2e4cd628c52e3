//! Matrix multiplication. This file divides a product among the threads, chooses the kernel, and has the plain kernel;
//! `avx2`, `avx512` and `neon` have the fast ones.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(test)]
mod tests;

use crate::{
    Rows,
    packed::{LEAD, Line, PANEL, PackedMatrix, Panels, Storage, Weight, typed},
    parallel::for_each_task,
};
use std::{marker::PhantomData, ops::Range};

/// The input rows are split into blocks of about this many values, so that a block stays in a core's L2 cache while it
/// is multiplied by each panel (the weights of 16 outputs) in turn.
const VALUES_PER_BLOCK: usize = 64 * 1024;

/// Multiplies `x`, [row, input], by the weights in `panels`, which begins with `LEAD` extra lines that are not
/// multiplied. `next` holds the panels that this thread will use next, which the kernel may prefetch.
type Kernel<W> = fn(x: &[f32], panels: &[Line<W>], next: &[Line<W>], target: Target);

/// A rectangle of the result that one kernel call writes: some rows, and the columns of some panels.
pub struct Target<'a> {
    first: *mut f32,
    rows: usize,
    columns: usize,
    stride: usize,
    result: PhantomData<&'a mut [f32]>,
}

// SAFETY: writing needs `&mut Target`, so threads that share a `&Target` cannot write through it. They can only call
// `part`, whose caller guarantees that the parts do not overlap.
unsafe impl Sync for Target<'_> {}

impl Target<'_> {
    /// # Safety
    /// The requested rectangle must lie inside `self`, and must not overlap any other part that is in use.
    unsafe fn part(&self, row: usize, rows: usize, column: usize, columns: usize) -> Self {
        // SAFETY: the caller guarantees that the rectangle lies inside `self`, so the offset stays within the result.
        Self { first: unsafe { self.first.add(row * self.stride + column) }, rows, columns, ..*self }
    }

    #[cfg(target_arch = "x86_64")]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Writes one row of sums. At the matrix's edge the target has fewer columns than `sums`, and the rest are dropped.
    #[inline(always)]
    pub fn write<const N: usize>(&mut self, row: usize, sums: &[f32; N]) {
        assert!(row < self.rows);
        // SAFETY: the row is inside this target, and nothing else writes these columns of it.
        let cells = unsafe { std::slice::from_raw_parts_mut(self.first.add(row * self.stride), self.columns) };
        match cells.first_chunk_mut() {
            Some(whole) => *whole = *sums,
            None => cells.iter_mut().zip(sums).for_each(|(cell, sum)| *cell = *sum),
        }
    }
}

/// The instructions that a kernel uses.
#[derive(Clone, Copy)]
enum Instructions {
    Plain,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

/// The kernel for these instructions and this type of weight.
macro_rules! kernel {
    ($instructions:expr, $W:ty) => {
        match $instructions {
            Instructions::Plain => plain_kernel::<$W> as Kernel<$W>,
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => avx2::kernel::<$W>,
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512 => avx512::kernel::<$W>,
            #[cfg(target_arch = "aarch64")]
            Instructions::Neon => neon::kernel::<$W>,
        }
    };
}

impl Instructions {
    /// The fastest that this processor has, for a product with this many rows and outputs.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    fn fastest(rows: usize, outputs: usize) -> Self {
        #[cfg(target_arch = "x86_64")]
        if crate::has_avx2() {
            // AVX-512 helps only large products. With few rows every kernel is bound by memory, and with few outputs
            // its wider tasks would leave threads idle.
            let is_large =
                rows >= avx512::TILE_ROWS && outputs >= avx512::PANELS * PANEL * rayon::current_num_threads();
            return if is_large && avx512::is_available() { Self::Avx512 } else { Self::Avx2 };
        }
        #[cfg(target_arch = "aarch64")]
        if cfg!(target_feature = "neon") {
            return Self::Neon;
        }
        Self::Plain
    }

    /// The number of panels that the kernel takes at a time.
    fn panels(self) -> usize {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => avx512::PANELS,
            _ => 1,
        }
    }
}

/// The product of one block of input rows with one part of a matrix. It has one task for each call of the kernel.
struct Block<'a> {
    part: &'a Panels,
    rows: Range<usize>,
    /// The result's column for the part's first output.
    column: usize,
    first_task: usize,
}

impl PackedMatrix {
    /// Multiplies [row, input] by this matrix's transpose, which gives [row, output]. Sums are in f32.
    pub fn matmul(&self, x: &Rows) -> Rows {
        matmul_groups(x, &[(self, x.count())])
    }
}

/// Like [`PackedMatrix::matmul`], but consecutive groups of rows each have their own matrix, as in a mixture of
/// experts. Each of `groups` is a matrix and its number of rows. All the matrices have the same shape.
pub fn matmul_groups(x: &Rows, groups: &[(&PackedMatrix, usize)]) -> Rows {
    multiply(x, groups, Instructions::fastest(x.count() / groups.len(), groups[0].0.outputs()))
}

fn multiply(x: &Rows, groups: &[(&PackedMatrix, usize)], instructions: Instructions) -> Rows {
    let (outputs, inputs, together) = (groups[0].0.outputs(), x.width(), instructions.panels());
    let (mut blocks, mut tasks, mut end) = (Vec::new(), 0, 0);
    for &(matrix, count) in groups {
        assert!((matrix.outputs(), matrix.inputs()) == (outputs, inputs) && count > 0);
        let rows_per_block = count.div_ceil(count.div_ceil((VALUES_PER_BLOCK / inputs).max(48)));
        end += count;
        for row in (end - count..end).step_by(rows_per_block) {
            let mut column = 0;
            for part in &matrix.parts {
                blocks.push(Block { part, rows: row..end.min(row + rows_per_block), column, first_task: tasks });
                (column, tasks) = (column + part.outputs, tasks + part.outputs.div_ceil(together * PANEL));
            }
        }
    }
    assert_eq!(end, x.count());
    let locate = |task: usize| {
        let block = &blocks[blocks.partition_point(|block| block.first_task <= task) - 1];
        let first = (task - block.first_task) * together;
        (block, first..block.part.outputs.div_ceil(PANEL).min(first + together))
    };

    let mut result = Rows::for_overwrite(end, outputs);
    let whole =
        Target { first: result.as_mut_ptr(), rows: end, columns: outputs, stride: outputs, result: PhantomData };
    for_each_task(tasks, |scratch, task, next| {
        let (Block { part, rows, column, .. }, panels) = locate(task);
        let (first, end) = (panels.start * PANEL, part.outputs.min(panels.end * PANEL));
        // SAFETY: the rows are among the result's, and the columns among the part's, which are among the result's. No
        // two tasks have the same rows and panels.
        let target = unsafe { whole.part(rows.start, rows.len(), column + first, end - first) };
        let x = &x[rows.start * inputs..rows.end * inputs];
        if let Storage::Blocks(format) = part.storage {
            let lines = part.decode(format, panels, scratch);
            return kernel!(instructions, f32)(x, lines, lines, target);
        }
        let next = next.map(locate).filter(|(next, _)| next.part.storage == part.storage);
        let (next_part, next_panels) = next.map_or((*part, panels.clone()), |(next, panels)| (next.part, panels));
        typed!(part.storage, W => kernel!(instructions, W)(x, part.lines(panels), next_part.lines(next_panels), target));
    });
    result
}

fn plain_kernel<W: Weight>(x: &[f32], panel: &[Line<W>], _next: &[Line<W>], mut target: Target) {
    const ROWS: usize = 4;
    let inputs = panel.len() - LEAD;
    for (tile, x) in x.chunks(ROWS * inputs).enumerate() {
        let count = x.len() / inputs;
        // A short tile repeats its last row, so that the loop below has one shape for the compiler to vectorise.
        let rows: [&[f32]; ROWS] = std::array::from_fn(|row| &x[row.min(count - 1) * inputs..][..inputs]);
        let mut sums = [[0.0; PANEL]; ROWS];
        for (input, line) in panel[LEAD..].iter().enumerate() {
            let weights: [f32; PANEL] = std::array::from_fn(|output| line[W::place(output)].widen());
            for (sums, row) in sums.iter_mut().zip(rows) {
                sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += row[input] * weight);
            }
        }
        sums[..count].iter().enumerate().for_each(|(row, sums)| target.write(tile * ROWS + row, sums));
    }
}
