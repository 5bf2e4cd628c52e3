//! Matrices on the GPU, and the copies, conversions and products between them.

use super::Cuda;
use crate::kernels::cuda::{Buffer, Grid, Operand, Shape};
use candle_core::{DType, Result};
use std::rc::Rc;

/// [count, width], in f32 or in the model's type. The second is for what goes straight into a product.
/// A clone shares the memory, which is not written again while it is shared.
#[derive(Clone)]
pub struct Rows {
    pub buffer: Rc<Buffer>,
    pub count: usize,
    pub width: usize,
    pub dtype: DType,
}

/// [output, input]
pub struct Matrix {
    pub weights: Rows,
    /// What unlearning has added to them. Kept apart, it is not lost to their rounding.
    pub change: Option<Rows>,
}

/// One copy of rows. The default is all of them, in order and as they are.
#[derive(Clone, Copy, Default)]
pub struct Move<'a> {
    /// How many, with the indexes of the rows to read and of those to write.
    pub count: usize,
    pub from_rows: Option<&'a Buffer>,
    pub to_rows: Option<&'a Buffer>,
    /// Every row is read from the first.
    pub is_broadcast: bool,
    pub scale: Option<f32>,
    pub row_scales: Option<&'a Buffer>,
    pub is_added: bool,
}

impl Move<'_> {
    pub fn of(count: usize) -> Self {
        Self { count, ..Self::default() }
    }
}

impl Rows {
    pub fn operand(&self) -> Operand {
        Operand::new(self.buffer.address(), self.width)
    }
}

impl Cuda {
    /// Its contents are undefined.
    pub(super) fn blank(&self, count: usize, width: usize, dtype: DType) -> Result<Rows> {
        Ok(Rows { buffer: Rc::new(self.stream.buffer(count * width * dtype.size_in_bytes())?), count, width, dtype })
    }

    pub(super) fn move_rows(&self, to: &Rows, from: &Rows, how: Move) -> Result<()> {
        let stride = if how.is_broadcast { 0 } else { from.width };
        self.module.launch(
            "move_rows",
            Grid::of_columns(how.count, to.width),
            &[
                &*to.buffer,
                &(to.dtype == DType::F32),
                &how.to_rows,
                &*from.buffer,
                &(from.dtype == DType::F32),
                &how.from_rows,
                &stride,
                &to.width,
                &how.scale.unwrap_or(1.0),
                &how.row_scales,
                &how.is_added,
            ],
        )
    }

    /// Into new rows.
    pub(super) fn copied(&self, from: &Rows, dtype: DType, how: Move) -> Result<Rows> {
        let to = self.blank(how.count, from.width, dtype)?;
        self.move_rows(&to, from, how).map(|()| to)
    }

    /// With no copy if it has that type.
    pub(super) fn cast(&self, x: &Rows, dtype: DType) -> Result<Rows> {
        if x.dtype == dtype { Ok(x.clone()) } else { self.copied(x, dtype, Move::of(x.count)) }
    }

    /// In f32, and in memory that nothing else has.
    pub(super) fn writable(&self, x: Rows) -> Result<Rows> {
        let is_ready = x.dtype == DType::F32 && Rc::strong_count(&x.buffer) == 1;
        if is_ready { Ok(x) } else { self.copied(&x, DType::F32, Move::of(x.count)) }
    }

    /// `x` [row, input] times the matrix's transpose; or, going back, `x` [row, output] times the matrix.
    pub(super) fn multiply(&self, x: &Rows, matrix: &Matrix, is_back: bool) -> Result<Rows> {
        let Rows { count: outputs, width: inputs, dtype, .. } = matrix.weights;
        let (x, columns) = (self.cast(x, dtype)?, if is_back { inputs } else { outputs });
        let out = self.blank(x.count, columns, DType::F32)?;
        for (index, part) in [&matrix.weights].into_iter().chain(&matrix.change).enumerate() {
            let right = if is_back { part.operand() } else { part.operand().transposed() };
            let shape = Shape { batch: 1, rows: x.count, inner: x.width, columns };
            self.blas.multiply(dtype, [x.operand(), right, out.operand()], shape, index > 0)?;
        }
        Ok(out)
    }
}
