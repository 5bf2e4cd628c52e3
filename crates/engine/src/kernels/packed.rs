//! The matrix product, with the weight packed once into the order in which the kernel reads it.

use super::{values, with_values};
use candle_core::{CpuStorage, CustomOp1, DType, Device, Layout, Result, Shape, Tensor, bail};
use half::bf16;
use rayon::prelude::*;

/// A panel is this many outputs. It holds one line of weights for each input.
pub const PANEL: usize = 16;

/// A block of this many input values stays in a core's L2 cache while the panels stream past.
const VALUES_PER_BLOCK: usize = 64 * 1024;

/// One input's weights for a panel's outputs.
pub trait Line: Copy + Send + Sync {
    fn pack(weights: [f32; PANEL]) -> Self;
    fn unpack(&self) -> [f32; PANEL];
}

/// Word i holds output i in its low half and output i + 8 in its high half, so a shift and a mask widen all sixteen.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub struct Bf16Line([u32; PANEL / 2]);

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct F32Line([f32; PANEL]);

impl Line for Bf16Line {
    fn pack(weights: [f32; PANEL]) -> Self {
        Self(std::array::from_fn(|word| weights[word].to_bits() >> 16 | weights[word + 8].to_bits() & 0xffff_0000))
    }

    #[inline(always)]
    fn unpack(&self) -> [f32; PANEL] {
        std::array::from_fn(|index| {
            f32::from_bits(if index < 8 { self.0[index] << 16 } else { self.0[index - 8] & 0xffff_0000 })
        })
    }
}

impl Line for F32Line {
    fn pack(weights: [f32; PANEL]) -> Self {
        Self(weights)
    }

    #[inline(always)]
    fn unpack(&self) -> [f32; PANEL] {
        self.0
    }
}

/// An [output, input] weight. As an operation it maps [row, input] to [row, output], summing in f32.
pub struct Packed {
    lines: Lines,
    outputs: usize,
    inputs: usize,
}

/// [panel, input]. bf16 weights stay bf16, which is exact and halves the memory to be read.
enum Lines {
    Bf16(Vec<Bf16Line>),
    F32(Vec<F32Line>),
}

/// Multiplies [row, input] by one panel, into one stretch of each row's output. The next panel is for prefetching.
type Kernel<L> = fn(x: &[f32], panel: &[L], next: &[L], outputs: &mut [&mut [f32]], column: usize);

impl Packed {
    pub fn new(weight: &Tensor) -> Result<Self> {
        let (outputs, inputs) = weight.dims2()?;
        let lines = match weight.dtype() {
            DType::BF16 => {
                let widen = |value: bf16| f32::from_bits(u32::from(value.to_bits()) << 16);
                Lines::Bf16(with_values(weight, |weight| pack(weight, inputs, widen))?)
            }
            _ => Lines::F32(with_values(&weight.to_dtype(DType::F32)?, |weight| {
                pack(weight, inputs, |value: f32| value)
            })?),
        };
        Ok(Self { lines, outputs, inputs })
    }

    /// The weight's own rows, as an embedding looks them up: [index, input].
    pub fn rows(&self, indexes: &[u32]) -> Result<Tensor> {
        let mut rows = Vec::with_capacity(indexes.len() * self.inputs);
        for index in indexes.iter().map(|&index| index as usize) {
            let panel = index / PANEL * self.inputs..(index / PANEL + 1) * self.inputs;
            match &self.lines {
                Lines::Bf16(lines) => rows.extend(lines[panel].iter().map(|line| line.unpack()[index % PANEL])),
                Lines::F32(lines) => rows.extend(lines[panel].iter().map(|line| line.unpack()[index % PANEL])),
            }
        }
        Tensor::from_vec(rows, (indexes.len(), self.inputs), &Device::Cpu)
    }

    fn product<L: Line>(&self, x: &[f32], lines: &[L], kernel: Kernel<L>) -> Vec<f32> {
        let Self { outputs, inputs, .. } = *self;
        let rows = x.len() / inputs;
        let mut result = vec![0.0; rows * outputs];
        // Each task owns some panels, and so one stretch of every row. A few per thread even out interruptions.
        let panels_per_task = outputs.div_ceil(PANEL).div_ceil(4 * rayon::current_num_threads());
        let mut stretches: Vec<Vec<&mut [f32]>> = Vec::new();
        stretches.resize_with(outputs.div_ceil(panels_per_task * PANEL), || Vec::with_capacity(rows));
        for row in result.chunks_exact_mut(outputs) {
            stretches
                .iter_mut()
                .zip(row.chunks_mut(panels_per_task * PANEL))
                .for_each(|(task, stretch)| task.push(stretch));
        }
        let rows_per_block = rows.div_ceil(rows.div_ceil((VALUES_PER_BLOCK / inputs).max(24)));
        stretches.par_iter_mut().enumerate().for_each(|(task, stretches)| {
            for (x, stretches) in x.chunks(rows_per_block * inputs).zip(stretches.chunks_mut(rows_per_block)) {
                let mut panels = lines[task * panels_per_task * inputs..].chunks_exact(inputs).peekable();
                for column in (0..panels_per_task).map(|panel| panel * PANEL) {
                    let Some(panel) = panels.next() else { break };
                    kernel(x, panel, panels.peek().unwrap_or(&panel), stretches, column);
                }
            }
        });
        result
    }
}

impl CustomOp1 for Packed {
    fn name(&self) -> &'static str {
        "packed-product"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let (rows, inputs) = layout.shape().dims2()?;
        if inputs != self.inputs || rows == 0 {
            bail!("cannot multiply {rows} rows of {inputs} by a weight of {} inputs", self.inputs);
        }
        let x = values(storage, layout)?;
        let result = match &self.lines {
            #[cfg(target_arch = "x86_64")]
            Lines::Bf16(lines) if super::has_avx2() => self.product(x, lines, super::product_avx2::kernel),
            #[cfg(target_arch = "x86_64")]
            Lines::F32(lines) if super::has_avx2() => self.product(x, lines, super::product_avx2::kernel),
            Lines::Bf16(lines) => self.product(x, lines, plain_kernel),
            Lines::F32(lines) => self.product(x, lines, plain_kernel),
        };
        Ok((CpuStorage::F32(result), (rows, self.outputs).into()))
    }
}

fn pack<T: Copy + Sync, L: Line>(weight: &[T], inputs: usize, widen: impl Fn(T) -> f32 + Sync) -> Vec<L> {
    let lines = weight.len().div_ceil(PANEL * inputs) * inputs;
    let line = |index: usize| {
        let first = index / inputs * PANEL * inputs + index % inputs;
        L::pack(std::array::from_fn(|output| weight.get(first + output * inputs).map_or(0.0, |&value| widen(value))))
    };
    (0..lines).into_par_iter().map(line).collect()
}

/// Writes a panel's sums into a row's stretch. The last panel may reach past its end.
#[inline(always)]
pub fn write(sums: &[f32; PANEL], stretch: &mut [f32], column: usize) {
    match stretch[column..].first_chunk_mut() {
        Some(whole) => *whole = *sums,
        None => stretch[column..].iter_mut().zip(sums).for_each(|(output, sum)| *output = *sum),
    }
}

fn plain_kernel<L: Line>(x: &[f32], panel: &[L], _next: &[L], outputs: &mut [&mut [f32]], column: usize) {
    const ROWS: usize = 4;
    let inputs = panel.len();
    for (x, outputs) in x.chunks(ROWS * inputs).zip(outputs.chunks_mut(ROWS)) {
        // A short tile repeats its last row, so that the loop below has one shape for the compiler to vectorise.
        let rows: [&[f32]; ROWS] = std::array::from_fn(|row| &x[row.min(outputs.len() - 1) * inputs..][..inputs]);
        let mut sums = [[0.0; PANEL]; ROWS];
        for (input, line) in panel.iter().enumerate() {
            let weights = line.unpack();
            for (sums, row) in sums.iter_mut().zip(rows) {
                sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += row[input] * weight);
            }
        }
        sums.iter().zip(outputs).for_each(|(sums, stretch)| write(sums, stretch, column));
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::testing::{assert_close, random},
        *,
    };

    fn matrix(rows: usize, columns: usize, seed: usize) -> Result<Tensor> {
        Tensor::from_vec(random(rows * columns, seed), (rows, columns), &Device::Cpu)
    }

    fn flat(tensor: &Tensor) -> Result<Vec<f32>> {
        tensor.flatten_all()?.to_vec1()
    }

    #[test]
    fn the_product_and_its_plain_twin_equal_candles() -> Result<()> {
        for dtype in [DType::BF16, DType::F16, DType::F32] {
            for (rows, inputs, outputs) in [(1, 1, 1), (2, 7, 16), (7, 33, 17), (16, 64, 300), (61, 2900, 40)] {
                let (x, weight) = (matrix(rows, inputs, 0)?, matrix(outputs, inputs, 1)?.to_dtype(dtype)?);
                let packed = Packed::new(&weight)?;
                let expected = flat(&x.matmul(&weight.to_dtype(DType::F32)?.t()?)?)?;
                assert_close(&flat(&x.apply_op1_no_bwd(&packed)?)?, &expected, 2e-4);
                let plain = match &packed.lines {
                    Lines::Bf16(lines) => packed.product(&flat(&x)?, lines, plain_kernel),
                    Lines::F32(lines) => packed.product(&flat(&x)?, lines, plain_kernel),
                };
                assert_close(&plain, &expected, 2e-4);
            }
        }
        Ok(())
    }

    #[test]
    fn a_row_has_the_same_bits_in_any_batch() -> Result<()> {
        let (x, packed) = (matrix(23, 70, 0)?, Packed::new(&matrix(50, 70, 1)?.to_dtype(DType::BF16)?)?);
        let together = x.apply_op1_no_bwd(&packed)?;
        for rows in 1..23 {
            assert_eq!(flat(&x.narrow(0, 1, rows)?.apply_op1_no_bwd(&packed)?)?, flat(&together.narrow(0, 1, rows)?)?);
        }
        Ok(())
    }
}
