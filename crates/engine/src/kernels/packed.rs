//! The matrix product, with the weight packed once into the order in which the kernel reads it.

use super::{Rows, pages, share::share};
use crate::weights::Source;
use bytemuck::Pod;
use candle_core::{DType, Result, WithDType};
use half::{bf16, f16};
use memmap2::MmapMut;
use rayon::prelude::*;
use std::marker::PhantomData;

/// A panel is this many outputs. It holds one line of weights for each input.
pub const PANEL: usize = 16;

/// This many lines come before the first panel, since the kernel for bf16 reads from just before each line.
pub const LEAD: usize = 2;

/// A block of this many input values stays in a core's L2 cache while the panels stream past.
const VALUES_PER_BLOCK: usize = 64 * 1024;

/// Weights keep the checkpoint's type, which is exact, and at 16 bits halves the memory to be read.
pub trait Weight: WithDType + Pod {
    /// Where in a line an output's weight is.
    fn place(output: usize) -> usize {
        output
    }

    fn widen(self) -> f32;
}

impl Weight for bf16 {
    /// Outputs 0 to 7 alternate with 8 to 15, so that a mask widens either half.
    #[inline(always)]
    fn place(output: usize) -> usize {
        output % 8 * 2 + output / 8
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }
}

impl Weight for f16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        self.to_f32()
    }
}

impl Weight for f32 {
    #[inline(always)]
    fn widen(self) -> f32 {
        self
    }
}

/// One input's weights for a panel's outputs.
pub type Line<W> = [W; PANEL];

/// An [output, input] weight, as [panel, input] lines.
pub struct Packed {
    pages: MmapMut,
    dtype: DType,
    outputs: usize,
    inputs: usize,
}

/// Multiplies [row, input] by one panel, which comes with the `LEAD` lines before it. `next` is for prefetching.
type Kernel<W> = fn(x: &[f32], panel: &[Line<W>], next: &[Line<W>], target: Target);

/// One panel's columns in some rows of a result.
pub struct Target<'a> {
    first: *mut f32,
    rows: usize,
    columns: usize,
    stride: usize,
    result: PhantomData<&'a mut [f32]>,
}

// SAFETY: a shared target writes nothing; it can only be divided, under the contract of `part`.
unsafe impl Sync for Target<'_> {}

impl Target<'_> {
    /// # Safety
    /// The part must lie inside the whole, and overlap no other that is in use.
    unsafe fn part(&self, row: usize, rows: usize, column: usize, columns: usize) -> Self {
        // SAFETY: it lies inside the whole.
        Self { first: unsafe { self.first.add(row * self.stride + column) }, rows, columns, ..*self }
    }

    /// The last panel may have fewer columns than sums.
    #[inline(always)]
    pub fn write(&mut self, row: usize, sums: &[f32; PANEL]) {
        assert!(row < self.rows);
        // SAFETY: the row is one of its own, and nothing else writes these columns of it.
        let cells = unsafe { std::slice::from_raw_parts_mut(self.first.add(row * self.stride), self.columns) };
        match cells.first_chunk_mut() {
            Some(whole) => *whole = *sums,
            None => cells.iter_mut().zip(sums).for_each(|(cell, sum)| *cell = *sum),
        }
    }
}

/// Runs `$body` with `$W` as the type of a matrix's weights.
macro_rules! typed {
    ($dtype:expr, $W:ident => $body:expr) => {
        match $dtype {
            DType::BF16 => {
                type $W = bf16;
                $body
            }
            DType::F16 => {
                type $W = f16;
                $body
            }
            _ => {
                type $W = f32;
                $body
            }
        }
    };
}

impl Packed {
    pub fn new(source: &dyn Source) -> Result<Self> {
        typed!(source.dtype(), W => Self::pack::<W>(source))
    }

    fn pack<W: Weight>(source: &dyn Source) -> Result<Self> {
        const PANELS_PER_READ: usize = 16;
        let (outputs, inputs) = source.dims();
        let mut pages = pages((LEAD + outputs.div_ceil(PANEL) * inputs) * size_of::<Line<W>>())?;
        let lines: &mut [Line<W>] = bytemuck::cast_slice_mut(&mut pages);
        lines[LEAD..].par_chunks_mut(PANELS_PER_READ * inputs).enumerate().try_for_each(|(read, lines)| {
            let first = read * PANELS_PER_READ * PANEL;
            let rows =
                source.rows(first..outputs.min(first + PANELS_PER_READ * PANEL))?.flatten_all()?.to_vec1::<W>()?;
            for (output, row) in rows.chunks_exact(inputs).enumerate() {
                let panel = &mut lines[output / PANEL * inputs..];
                panel.iter_mut().zip(row).for_each(|(line, &weight)| line[W::place(output % PANEL)] = weight);
            }
            Result::Ok(())
        })?;
        Ok(Self { pages, dtype: W::DTYPE, outputs, inputs })
    }

    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// For a backward pass. It takes about as long as a product of twenty rows, so no copy is kept.
    pub fn transposed(&self) -> Result<Self> {
        typed!(self.dtype, W => self.transpose::<W>())
    }

    fn transpose<W: Weight>(&self) -> Result<Self> {
        let (outputs, inputs) = (self.inputs, self.outputs);
        let mut pages = pages((LEAD + outputs.div_ceil(PANEL) * inputs) * size_of::<Line<W>>())?;
        let lines: &mut [Line<W>] = bytemuck::cast_slice_mut(&mut pages);
        lines[LEAD..].par_chunks_mut(inputs).enumerate().for_each(|(panel, lines)| {
            for (source, block) in lines.chunks_mut(PANEL).enumerate() {
                let from = &self.panel::<W>(source)[LEAD + panel * PANEL..];
                for (output, line) in from.iter().take(PANEL).enumerate() {
                    block.iter_mut().zip(0..PANEL).for_each(|(to, input)| to[W::place(output)] = line[W::place(input)]);
                }
            }
        });
        Ok(Self { pages, dtype: self.dtype, outputs, inputs })
    }

    /// The weight's own rows times `scale`, as an embedding looks them up: [index, input].
    pub fn rows(&self, indexes: &[u32], scale: f32) -> Rows {
        let mut rows = Rows::to_be_written(indexes.len(), self.inputs);
        for (row, &index) in rows.chunks_exact_mut(self.inputs).zip(indexes) {
            let (panel, output) = (index as usize / PANEL, index as usize % PANEL);
            typed!(self.dtype, W => for (value, line) in row.iter_mut().zip(&self.panel::<W>(panel)[LEAD..]) {
                *value = line[W::place(output)].widen() * scale;
            });
        }
        rows
    }

    /// [row, input] to [row, output], summed in f32.
    pub fn product(&self, x: &Rows) -> Rows {
        #[cfg(target_arch = "x86_64")]
        if super::has_avx2() {
            return typed!(self.dtype, W => self.product_with::<W>(x, super::product_avx2::kernel));
        }
        typed!(self.dtype, W => self.product_with::<W>(x, plain_kernel))
    }

    fn panel<W: Weight>(&self, index: usize) -> &[Line<W>] {
        &bytemuck::cast_slice(&self.pages)[index * self.inputs..][..LEAD + self.inputs]
    }

    fn product_with<W: Weight>(&self, x: &Rows, kernel: Kernel<W>) -> Rows {
        let (outputs, inputs, count) = (self.outputs, self.inputs, x.count());
        assert!(x.width() == inputs && count > 0);
        let mut result = Rows::to_be_written(count, outputs);
        let whole =
            Target { first: result.as_mut_ptr(), rows: count, columns: outputs, stride: outputs, result: PhantomData };
        let rows_per_block = count.div_ceil(count.div_ceil((VALUES_PER_BLOCK / inputs).max(48)));
        let panels = outputs.div_ceil(PANEL);
        share(count.div_ceil(rows_per_block) * panels, |(), task, next| {
            let (row, column) = (task / panels * rows_per_block, task % panels * PANEL);
            let rows = rows_per_block.min(count - row);
            // SAFETY: both ranges are cut to the result's, and each task has its own block and panel.
            let target = unsafe { whole.part(row, rows, column, PANEL.min(outputs - column)) };
            let [panel, next] = [task, next.unwrap_or(task)].map(|task| self.panel(task % panels));
            kernel(&x[row * inputs..][..rows * inputs], panel, next, target);
        });
        result
    }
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

#[cfg(test)]
mod tests {
    use super::{
        super::testing::{assert_close, flat, random, rows_of, tensor_of},
        *,
    };

    #[test]
    fn the_product_and_its_plain_twin_equal_candles() -> Result<()> {
        for dtype in [DType::BF16, DType::F16, DType::F32] {
            for (rows, inputs, outputs) in [(1, 1, 1), (2, 7, 16), (7, 33, 17), (16, 64, 300), (61, 2900, 40)] {
                let x = rows_of(&random(rows * inputs, 0), inputs);
                let weight = tensor_of(&random(outputs * inputs, 1), inputs).to_dtype(dtype)?;
                let packed = Packed::new(&weight)?;
                let expected = flat(tensor_of(&x, inputs).matmul(&weight.to_dtype(DType::F32)?.t()?)?);
                assert_close(&packed.product(&x), &expected, 2e-4);
                assert_close(&typed!(dtype, W => packed.product_with::<W>(&x, plain_kernel)), &expected, 2e-4);
                let back = flat(tensor_of(&expected, outputs).matmul(&weight.to_dtype(DType::F32)?)?);
                assert_close(&packed.transposed()?.product(&rows_of(&expected, outputs)), &back, 1e-3);
            }
        }
        Ok(())
    }

    #[test]
    fn a_row_has_the_same_bits_in_any_batch() -> Result<()> {
        let (x, weight) = (random(23 * 70, 0), tensor_of(&random(50 * 70, 1), 70).to_dtype(DType::BF16)?);
        let packed = Packed::new(&weight)?;
        let together = packed.product(&rows_of(&x, 70));
        for rows in 1..23 {
            assert_eq!(*packed.product(&rows_of(&x[70..][..rows * 70], 70)), together[50..][..rows * 50]);
        }
        Ok(())
    }
}
