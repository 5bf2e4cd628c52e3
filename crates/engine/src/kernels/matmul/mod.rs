//! Matrix multiplication on the CPU. This file divides a product among the threads, chooses the kernel, and has the
//! plain kernel; `avx2` and `avx512` have the fast ones.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;

use super::{
    Rows,
    packed::{LEAD, Line, PANEL, PackedMatrix, Weight, typed},
    parallel::for_each_task,
};
use candle_core::DType;
use half::{bf16, f16};
use std::marker::PhantomData;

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

impl PackedMatrix {
    /// Multiplies [row, input] by this matrix's transpose, which gives [row, output]. Sums are in f32.
    pub fn matmul(&self, x: &Rows) -> Rows {
        #[cfg(target_arch = "x86_64")]
        if super::has_avx2() {
            // AVX-512 helps only large products. With few rows every kernel is bound by memory, and with few outputs
            // its wider tasks would leave threads idle.
            let is_large =
                x.count() >= avx512::TILE_ROWS && self.outputs >= avx512::PANELS * PANEL * rayon::current_num_threads();
            return match is_large && avx512::is_available() {
                true => typed!(self.dtype, W => self.matmul_with::<W>(x, avx512::kernel, avx512::PANELS)),
                false => typed!(self.dtype, W => self.matmul_with::<W>(x, avx2::kernel, 1)),
            };
        }
        typed!(self.dtype, W => self.matmul_with::<W>(x, plain_kernel, 1))
    }

    /// Runs `kernel` over the whole product, `together` panels at a time.
    fn matmul_with<W: Weight>(&self, x: &Rows, kernel: Kernel<W>, together: usize) -> Rows {
        let (outputs, inputs, count) = (self.outputs, self.inputs, x.count());
        assert!(x.width() == inputs && count > 0);
        let mut result = Rows::for_overwrite(count, outputs);
        let whole =
            Target { first: result.as_mut_ptr(), rows: count, columns: outputs, stride: outputs, result: PhantomData };
        let rows_per_block = count.div_ceil(count.div_ceil((VALUES_PER_BLOCK / inputs).max(48)));
        let (panels, width) = (outputs.div_ceil(PANEL), together * PANEL);
        let groups = panels.div_ceil(together);
        for_each_task(count.div_ceil(rows_per_block) * groups, |(), task, next| {
            let (row, column) = (task / groups * rows_per_block, task % groups * width);
            let rows = rows_per_block.min(count - row);
            // SAFETY: both ranges are clipped to the result, and no two tasks have the same rows and panels.
            let target = unsafe { whole.part(row, rows, column, width.min(outputs - column)) };
            let firsts = [task, next.unwrap_or(task)].map(|task| task % groups * together);
            let [current, next] = firsts.map(|first| self.panels(first, together.min(panels - first)));
            kernel(&x[row * inputs..][..rows * inputs], current, next, target);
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
        super::testing::{assert_close, can_test, flat, random, rows_of, tensor_of},
        *,
    };
    use candle_core::Result;

    #[test]
    fn the_product_and_its_plain_twin_equal_candles() -> Result<()> {
        // Without AVX2, `matmul` is the plain kernel too.
        can_test("AVX2 matmul", crate::kernels::has_avx2());
        for dtype in [DType::BF16, DType::F16, DType::F32] {
            for (rows, inputs, outputs) in
                [(1, 1, 1), (2, 7, 16), (7, 33, 17), (16, 64, 300), (29, 35, 830), (61, 2900, 40)]
            {
                let x = rows_of(&random(rows * inputs, 0), inputs);
                let weight = tensor_of(&random(outputs * inputs, 1), inputs).to_dtype(dtype)?;
                let packed = PackedMatrix::new(&weight)?;
                let expected = flat(tensor_of(&x, inputs).matmul(&weight.to_dtype(DType::F32)?.t()?)?);
                assert_close(&packed.matmul(&x), &expected, 2e-4);
                assert_close(&typed!(dtype, W => packed.matmul_with::<W>(&x, plain_kernel, 1)), &expected, 2e-4);
                let back = flat(tensor_of(&expected, outputs).matmul(&weight.to_dtype(DType::F32)?)?);
                assert_close(&packed.transposed().matmul(&rows_of(&expected, outputs)), &back, 1e-3);
            }
        }
        Ok(())
    }

    #[test]
    fn a_weight_is_the_same_packed_by_rows_or_by_columns() -> Result<()> {
        let (x, weight) = (rows_of(&random(9 * 37, 0), 37), tensor_of(&random(21 * 37, 1), 37));
        let expected = PackedMatrix::new(&weight)?.matmul(&x);
        assert_eq!(*PackedMatrix::of_rows(&rows_of(&flat(weight.clone()), 37)).matmul(&x), *expected);
        assert_eq!(*PackedMatrix::of_columns(&rows_of(&flat(weight.t()?), 21)).matmul(&x), *expected);
        Ok(())
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn the_avx2_kernel_equals_the_plain_one_and_the_avx512_kernel_gives_the_same_bits() -> Result<()> {
        let has_avx512 = can_test("AVX-512 matmul", avx512::is_available());
        if !can_test("AVX2 matmul", crate::kernels::has_avx2()) {
            return Ok(());
        }
        for dtype in [DType::BF16, DType::F16, DType::F32] {
            for (rows, inputs, outputs) in [(1, 1, 1), (9, 7, 32), (17, 33, 49), (61, 2900, 100)] {
                let x = rows_of(&random(rows * inputs, 0), inputs);
                let packed = PackedMatrix::new(&tensor_of(&random(outputs * inputs, 1), inputs).to_dtype(dtype)?)?;
                let with_avx2 = typed!(dtype, W => packed.matmul_with::<W>(&x, avx2::kernel, 1));
                assert_close(&with_avx2, &typed!(dtype, W => packed.matmul_with::<W>(&x, plain_kernel, 1)), 1e-3);
                if has_avx512 {
                    let with_avx512 = typed!(dtype, W => packed.matmul_with::<W>(&x, avx512::kernel, avx512::PANELS));
                    assert_eq!(*with_avx512, *with_avx2);
                }
            }
        }
        Ok(())
    }

    #[test]
    fn a_row_has_the_same_bits_in_any_batch() -> Result<()> {
        let (x, weight) = (random(23 * 70, 0), tensor_of(&random(850 * 70, 1), 70).to_dtype(DType::BF16)?);
        let packed = PackedMatrix::new(&weight)?;
        let together = packed.matmul(&rows_of(&x, 70));
        for rows in 1..23 {
            assert_eq!(*packed.matmul(&rows_of(&x[70..][..rows * 70], 70)), together[850..][..rows * 850]);
        }
        Ok(())
    }
}
