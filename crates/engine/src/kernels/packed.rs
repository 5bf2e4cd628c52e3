//! A weight matrix, packed in the order in which the matmul kernels read it.

use super::{Rows, pages};
use crate::weights::MatrixSource;
use bytemuck::Pod;
use candle_core::{DType, Result, WithDType};
use half::{bf16, f16};
use memmap2::MmapMut;
use rayon::prelude::*;

/// The number of outputs in a panel, which is a group of consecutive outputs whose weights are stored together. A panel
/// holds one [`Line`] of this many weights for each input.
pub const PANEL: usize = 16;

/// The number of padding lines before the first panel. The AVX2 kernel for bf16 reads from just before each line.
pub const LEAD: usize = 2;

/// A type that weights are stored in. Weights keep the checkpoint's type, which loses no precision, and a 16-bit type
/// takes half as much memory to read as f32.
pub trait Weight: WithDType + Pod {
    /// The index of an output's weight within a line.
    fn place(output: usize) -> usize {
        output
    }

    fn widen(self) -> f32;
}

impl Weight for bf16 {
    /// Outputs 0 to 7 alternate with outputs 8 to 15, so that a bit mask converts either half to f32.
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

/// An [output, input] weight matrix, stored as [panel, input] lines.
pub struct PackedMatrix {
    memory: Memory,
    pub(super) dtype: DType,
    pub(super) outputs: usize,
    pub(super) inputs: usize,
}

enum Memory {
    Lasting(MmapMut),
    /// For matrices that training packs for a single product, where mapping fresh pages would cost more than the
    /// packing.
    Recycled(Rows),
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

pub(super) use typed;

impl PackedMatrix {
    pub fn new(source: &dyn MatrixSource) -> Result<Self> {
        typed!(source.dtype(), W => Self::pack::<W>(source))
    }

    fn pack<W: Weight>(source: &dyn MatrixSource) -> Result<Self> {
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
        Ok(Self { memory: Memory::Lasting(pages), dtype: W::DTYPE, outputs, inputs })
    }

    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// Builds a matrix in a recycled buffer, calling `fill` with each panel's index and lines. Past the last output, a
    /// line may hold anything.
    fn recycled<W: Weight>(outputs: usize, inputs: usize, fill: impl Fn(usize, &mut [Line<W>]) + Sync) -> Self {
        let mut rows = Rows::for_overwrite(LEAD + outputs.div_ceil(PANEL) * inputs, size_of::<Line<W>>() / 4);
        let lines: &mut [Line<W>] = bytemuck::cast_slice_mut(&mut rows);
        lines[LEAD..].par_chunks_mut(inputs).enumerate().for_each(|(panel, lines)| fill(panel, lines));
        Self { memory: Memory::Recycled(rows), dtype: W::DTYPE, outputs, inputs }
    }

    /// Packs an [output, input] matrix.
    pub fn of_rows(weight: &Rows) -> Self {
        Self::recycled::<f32>(weight.count(), weight.width(), |panel, lines| {
            let rows: [_; PANEL] =
                std::array::from_fn(|output| weight.row((panel * PANEL + output).min(weight.count() - 1)));
            lines.iter_mut().enumerate().for_each(|(input, line)| *line = rows.map(|row| row[input]));
        })
    }

    /// Packs the transpose of an [input, output] matrix.
    pub fn of_columns(weight: &Rows) -> Self {
        Self::recycled::<f32>(weight.width(), weight.count(), |panel, lines| {
            for (line, row) in lines.iter_mut().zip(weight.chunks_exact(weight.width())) {
                line.iter_mut().zip(&row[panel * PANEL..]).for_each(|(to, from)| *to = *from);
            }
        })
    }

    /// The transpose, for a backward pass. Transposing is quick compared with the product, so the result is not cached.
    pub fn transposed(&self) -> Self {
        typed!(self.dtype, W => Self::recycled::<W>(self.inputs, self.outputs, |panel, lines| {
            for (source, block) in lines.chunks_mut(PANEL).enumerate() {
                transpose_block(&self.panels(source, 1)[LEAD + panel * PANEL..], block);
            }
        }))
    }

    /// Unpacks the rows at `indexes` and multiplies them by `scale`, as an embedding lookup does. The result is [index,
    /// input].
    pub fn rows(&self, indexes: &[u32], scale: f32) -> Rows {
        let mut rows = Rows::for_overwrite(indexes.len(), self.inputs);
        for (row, &index) in rows.chunks_exact_mut(self.inputs).zip(indexes) {
            let (panel, output) = (index as usize / PANEL, index as usize % PANEL);
            typed!(self.dtype, W => for (value, line) in row.iter_mut().zip(&self.panels::<W>(panel, 1)[LEAD..]) {
                *value = line[W::place(output)].widen() * scale;
            });
        }
        rows
    }

    /// The lines of `count` panels, preceded by the `LEAD` lines before them.
    pub(super) fn panels<W: Weight>(&self, first: usize, count: usize) -> &[Line<W>] {
        let lines = match &self.memory {
            Memory::Lasting(pages) => bytemuck::cast_slice(pages),
            Memory::Recycled(rows) => bytemuck::cast_slice(rows),
        };
        &lines[first * self.inputs..][..LEAD + count * self.inputs]
    }
}

/// Transposes the first `PANEL` lines of `from`, or as many as it has, into `to`.
fn transpose_block<W: Weight>(from: &[Line<W>], to: &mut [Line<W>]) {
    #[inline(always)]
    fn copy<W: Weight>(from: &[Line<W>], to: &mut [Line<W>]) {
        for (input, to) in to.iter_mut().enumerate() {
            from.iter().enumerate().for_each(|(output, line)| to[W::place(output)] = line[W::place(input)]);
        }
    }
    // In the first arm both lengths are constants, so the compiler can unroll the loops of `copy`.
    match (from.first_chunk::<PANEL>(), to.first_chunk_mut::<PANEL>()) {
        (Some(from), Some(to)) => copy(from, to),
        _ => copy(&from[..from.len().min(PANEL)], to),
    }
}
