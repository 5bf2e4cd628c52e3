//! A weight matrix, packed in the order in which the matmul kernels read it.

use crate::{Format, Rows, lanes::with_simd, pages};
use bytemuck::Pod;
use half::{bf16, f16};
use memmap2::MmapMut;
use rayon::prelude::*;
use std::{io, ops::Range};

/// The number of outputs in a panel, which is a group of consecutive outputs whose weights are stored together. A panel
/// holds one [`Line`] of this many weights for each input.
pub const PANEL: usize = 16;

/// The number of padding lines before the first panel. The AVX2 kernel for bf16 reads from just before each line.
pub const LEAD: usize = 2;

/// A type that weights are stored in. Weights keep the checkpoint's type, which loses no precision, and a 16-bit type
/// takes half as much memory to read as f32.
pub trait Weight: Pod + Send + Sync {
    const STORAGE: Storage;

    /// The index of an output's weight within a line.
    fn place(output: usize) -> usize {
        output
    }

    fn widen(self) -> f32;
}

impl Weight for bf16 {
    const STORAGE: Storage = Storage::Bf16;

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
    const STORAGE: Storage = Storage::F16;

    #[inline(always)]
    fn widen(self) -> f32 {
        self.to_f32()
    }
}

impl Weight for f32 {
    const STORAGE: Storage = Storage::F32;

    #[inline(always)]
    fn widen(self) -> f32 {
        self
    }
}

/// One input's weights for a panel's outputs.
pub type Line<W> = [W; PANEL];

/// How weights are stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Bf16,
    F16,
    F32,
    /// Quantised blocks, which keep their size in memory. A product decodes one panel at a time to f32.
    Blocks(Format),
}

impl Storage {
    /// The size of a row with this many weights.
    pub fn row_bytes(self, weights: usize) -> usize {
        match self {
            Self::Bf16 | Self::F16 => 2 * weights,
            Self::F32 => 4 * weights,
            Self::Blocks(format) => format.row_bytes(weights),
        }
    }
}

/// Runs `$body` with `$W` as the type of the weights that a kernel reads. Quantised weights are decoded to f32.
macro_rules! typed {
    ($storage:expr, $W:ident => $body:expr) => {
        match $storage {
            Storage::Bf16 => {
                type $W = half::bf16;
                $body
            }
            Storage::F16 => {
                type $W = half::f16;
                $body
            }
            Storage::F32 | Storage::Blocks(_) => {
                type $W = f32;
                $body
            }
        }
    };
}

pub(crate) use typed;

/// An [output, input] weight matrix. It has one part for each range of outputs with its own [`Storage`], because a
/// checkpoint may quantise the queries' weights differently from the values'.
pub struct PackedMatrix {
    pub(crate) parts: Vec<Panels>,
}

/// An [output, input] matrix, stored as [panel, input] lines. If it is quantised, it is stored as [panel, byte of a
/// row, output in the panel].
pub struct Panels {
    memory: Memory,
    pub(crate) storage: Storage,
    pub(crate) outputs: usize,
    pub(crate) inputs: usize,
}

enum Memory {
    Lasting(MmapMut),
    /// For matrices that training packs for a single product, where mapping fresh pages would cost more than the
    /// packing.
    Recycled(Rows),
}

impl PackedMatrix {
    /// Stacks parts that have the same number of inputs.
    pub fn stacked(parts: Vec<Panels>) -> Self {
        assert!(!parts.is_empty() && parts.iter().all(|part| part.inputs == parts[0].inputs));
        Self { parts }
    }

    pub fn outputs(&self) -> usize {
        self.parts.iter().map(|part| part.outputs).sum()
    }

    pub(crate) fn inputs(&self) -> usize {
        self.parts[0].inputs
    }

    /// Builds a matrix in a recycled buffer, calling `fill` with each panel's index and lines. Past the last output, a
    /// line may hold anything.
    fn recycled<W: Weight>(outputs: usize, inputs: usize, fill: impl Fn(usize, &mut [Line<W>]) + Sync) -> Self {
        let mut rows = Rows::for_overwrite(LEAD + outputs.div_ceil(PANEL) * inputs, size_of::<Line<W>>() / 4);
        let lines: &mut [Line<W>] = bytemuck::cast_slice_mut(&mut rows);
        lines[LEAD..].par_chunks_mut(inputs).enumerate().for_each(|(panel, lines)| fill(panel, lines));
        Self::stacked(vec![Panels { memory: Memory::Recycled(rows), storage: W::STORAGE, outputs, inputs }])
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

    /// Multiplies [row, output] by this matrix, which gives [row, input], as a backward pass does. Transposing is quick
    /// compared with the product, so the transpose is not cached.
    pub fn matmul_backward(&self, gradient: &Rows) -> Rows {
        /// Quantised weights are decoded for this many outputs at a time, which bounds their memory.
        const OUTPUTS: usize = 1024;
        if let [part @ Panels { storage: Storage::Bf16 | Storage::F16 | Storage::F32, .. }] = &self.parts[..] {
            let transposed = typed!(part.storage, W => Self::recycled::<W>(part.inputs, part.outputs, |panel, lines| {
                for (source, block) in lines.chunks_mut(PANEL).enumerate() {
                    transpose_block(&part.lines(source..source + 1)[LEAD + panel * PANEL..], block);
                }
            }));
            return transposed.matmul(gradient);
        }
        let mut total = Rows::for_overwrite(gradient.count(), self.inputs());
        total.fill(0.0);
        for outputs in Vec::from_iter(0..self.outputs() as u32).chunks(OUTPUTS) {
            let mut columns = Rows::for_overwrite(gradient.count(), outputs.len());
            for (index, row) in columns.chunks_exact_mut(outputs.len()).enumerate() {
                row.copy_from_slice(&gradient.row(index)[outputs[0] as usize..][..outputs.len()]);
            }
            let product = Self::of_columns(&self.rows(outputs, 1.0)).matmul(&columns);
            total.iter_mut().zip(&*product).for_each(|(total, product)| *total += product);
        }
        total
    }

    /// Unpacks the rows at `indexes` and multiplies them by `scale`, as an embedding lookup does. The result is [index,
    /// input].
    pub fn rows(&self, indexes: &[u32], scale: f32) -> Rows {
        let mut rows = Rows::for_overwrite(indexes.len(), self.inputs());
        for (row, &index) in rows.chunks_exact_mut(self.inputs()).zip(indexes) {
            let (mut part, mut output) = (0, index as usize);
            while output >= self.parts[part].outputs {
                (part, output) = (part + 1, output - self.parts[part].outputs);
            }
            self.parts[part].unpack(output, row);
            row.iter_mut().for_each(|value| *value *= scale);
        }
        rows
    }
}

impl Panels {
    /// Packs an [output, input] matrix. `read` returns the bytes of some of its rows, as a checkpoint stores them.
    pub fn pack<E: From<io::Error> + Send>(
        storage: Storage,
        (outputs, inputs): (usize, usize),
        read: impl Fn(Range<usize>) -> Result<Vec<u8>, E> + Sync,
    ) -> Result<Self, E> {
        const PANELS_PER_READ: usize = 16;
        let (row_bytes, lead) = (storage.row_bytes(inputs), lead_bytes(storage));
        let mut pages = pages(lead + outputs.next_multiple_of(PANEL) * row_bytes)?;
        pages[lead..].par_chunks_mut(PANELS_PER_READ * PANEL * row_bytes).enumerate().try_for_each(
            |(index, panels)| {
                let first = index * PANELS_PER_READ * PANEL;
                let rows = read(first..outputs.min(first + PANELS_PER_READ * PANEL))?;
                for (panel, rows) in panels.chunks_exact_mut(PANEL * row_bytes).zip(rows.chunks(PANEL * row_bytes)) {
                    for (output, row) in rows.chunks_exact(row_bytes).enumerate() {
                        match storage {
                            Storage::Blocks(_) => interleave::<u8>(row, output, panel),
                            _ => typed!(storage, W => interleave::<W>(row, W::place(output), panel)),
                        }
                    }
                }
                Ok::<(), E>(())
            },
        )?;
        Ok(Self { memory: Memory::Lasting(pages), storage, outputs, inputs })
    }

    fn bytes(&self) -> &[u8] {
        match &self.memory {
            Memory::Lasting(pages) => pages,
            Memory::Recycled(rows) => bytemuck::cast_slice(rows),
        }
    }

    /// The lines of some panels that are not quantised, preceded by the `LEAD` lines before them.
    pub(crate) fn lines<W: Weight>(&self, panels: Range<usize>) -> &[Line<W>] {
        assert_eq!(self.storage, W::STORAGE);
        &bytemuck::cast_slice(self.bytes())[panels.start * self.inputs..][..LEAD + panels.len() * self.inputs]
    }

    /// The bytes of one quantised panel.
    fn blocks(&self, format: Format, panel: usize) -> &[Line<u8>] {
        let row_bytes = format.row_bytes(self.inputs);
        &self.bytes().as_chunks().0[panel * row_bytes..][..row_bytes]
    }

    /// Decodes some quantised panels into `scratch`, and returns their lines as [`Self::lines`] would.
    pub(crate) fn decode<'a>(
        &self,
        format: Format,
        panels: Range<usize>,
        scratch: &'a mut Option<Rows>,
    ) -> &'a [Line<f32>] {
        // A panel's last block may be partly unused. The next panel overwrites that part.
        let (length, padding) = (LEAD + panels.len() * self.inputs, format.block_weights());
        scratch.take_if(|rows| rows.count() < length + padding);
        let rows = scratch.get_or_insert_with(|| Rows::for_overwrite(length + padding, PANEL));
        let lines = rows.as_chunks_mut().0;
        for (index, panel) in panels.enumerate() {
            with_simd(
                #[inline(always)]
                || format.decode(self.blocks(format, panel), &mut lines[LEAD + index * self.inputs..]),
            );
        }
        &lines[..length]
    }

    fn unpack(&self, output: usize, row: &mut [f32]) {
        let (panel, output) = (output / PANEL, output % PANEL);
        if let Storage::Blocks(format) = self.storage {
            let blocks = Vec::from_iter(self.blocks(format, panel).iter().map(|bytes| [bytes[output]]));
            let mut weights = vec![[0.0]; self.inputs + format.block_weights()];
            format.decode(&blocks, &mut weights);
            return row.copy_from_slice(weights[..self.inputs].as_flattened());
        }
        typed!(self.storage, W => for (value, line) in row.iter_mut().zip(&self.lines::<W>(panel..panel + 1)[LEAD..]) {
            *value = line[W::place(output)].widen();
        });
    }
}

fn lead_bytes(storage: Storage) -> usize {
    if matches!(storage, Storage::Blocks(_)) { 0 } else { storage.row_bytes(LEAD * PANEL) }
}

/// Copies a row's values to the index `place` of each of a panel's lines.
fn interleave<T: Pod>(row: &[u8], place: usize, panel: &mut [u8]) {
    let lines = bytemuck::cast_slice_mut::<u8, T>(panel).as_chunks_mut::<PANEL>().0;
    for (line, value) in lines.iter_mut().zip(row.chunks_exact(size_of::<T>())) {
        line[place] = bytemuck::pod_read_unaligned(value);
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
