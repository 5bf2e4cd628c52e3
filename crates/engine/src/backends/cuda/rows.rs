//! Matrices on the GPU, and the copies, conversions and products between them.

use super::CudaBackend;
use crate::kernels::cuda::{Buffer, Grid, Operand, Shape};
use candle_core::{DType, Result};
use std::rc::Rc;

/// A [count, width] matrix on the GPU. It is in f32, or in the model's type if it goes straight into a matrix product.
/// Clones share one buffer, and a buffer is never written while more than one clone holds it.
#[derive(Clone)]
pub struct Rows {
    pub buffer: Rc<Buffer>,
    pub count: usize,
    pub width: usize,
    pub dtype: DType,
}

/// A weight matrix, [output, input].
pub struct Matrix {
    pub weights: Rows,
    /// The change that unlearning has made to the weights. It is stored separately so that it is not lost when the
    /// weights are rounded.
    pub change: Option<Rows>,
}

/// The options of one `move_rows` launch. [`RowCopy::of`] copies rows in order and unchanged.
#[derive(Clone, Copy, Default)]
pub struct RowCopy<'a> {
    /// The number of rows to copy.
    pub count: usize,
    /// The index of each row to read. `None` reads the rows in order.
    pub from_rows: Option<&'a Buffer>,
    /// The index of each row to write. `None` writes the rows in order.
    pub to_rows: Option<&'a Buffer>,
    /// Whether the source's first row is copied to every destination row.
    pub is_broadcast: bool,
    pub scale: Option<f32>,
    /// A further factor for each row.
    pub row_scales: Option<&'a Buffer>,
    /// Whether the rows are added to the destination instead of replacing it.
    pub is_added: bool,
}

impl RowCopy<'_> {
    pub fn of(count: usize) -> Self {
        Self { count, ..Self::default() }
    }
}

impl Rows {
    pub fn operand(&self) -> Operand {
        Operand::new(self.buffer.address(), self.width)
    }
}

impl CudaBackend {
    /// Allocates rows whose contents are undefined.
    pub(super) fn uninitialised(&self, count: usize, width: usize, dtype: DType) -> Result<Rows> {
        Ok(Rows { buffer: Rc::new(self.stream.buffer(count * width * dtype.size_in_bytes())?), count, width, dtype })
    }

    pub(super) fn move_rows(&self, to: &Rows, from: &Rows, how: RowCopy) -> Result<()> {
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

    /// Copies rows into a new buffer of the type `dtype`.
    pub(super) fn copied(&self, from: &Rows, dtype: DType, how: RowCopy) -> Result<Rows> {
        let to = self.uninitialised(how.count, from.width, dtype)?;
        self.move_rows(&to, from, how).map(|()| to)
    }

    /// Converts `x` to `dtype`. Nothing is copied if it already has that type.
    pub(super) fn cast(&self, x: &Rows, dtype: DType) -> Result<Rows> {
        if x.dtype == dtype { Ok(x.clone()) } else { self.copied(x, dtype, RowCopy::of(x.count)) }
    }

    /// Returns `x` in f32 and in unshared memory, so that a kernel may write to it. It is copied only if necessary.
    pub(super) fn writable(&self, x: Rows) -> Result<Rows> {
        let is_ready = x.dtype == DType::F32 && Rc::strong_count(&x.buffer) == 1;
        if is_ready { Ok(x) } else { self.copied(&x, DType::F32, RowCopy::of(x.count)) }
    }

    /// Multiplies `x` [row, input] by the transpose of the matrix. With `is_backward`, multiplies `x` [row, output] by
    /// the matrix itself.
    pub(super) fn multiply(&self, x: &Rows, matrix: &Matrix, is_backward: bool) -> Result<Rows> {
        let Rows { count: outputs, width: inputs, dtype, .. } = matrix.weights;
        let (x, columns) = (self.cast(x, dtype)?, if is_backward { inputs } else { outputs });
        let out = self.uninitialised(x.count, columns, DType::F32)?;
        for (index, part) in [&matrix.weights].into_iter().chain(&matrix.change).enumerate() {
            let right = if is_backward { part.operand() } else { part.operand().transposed() };
            let shape = Shape { batch: 1, rows: x.count, inner: x.width, columns };
            self.blas.multiply(dtype, [x.operand(), right, out.operand()], shape, index > 0)?;
        }
        Ok(out)
    }
}
