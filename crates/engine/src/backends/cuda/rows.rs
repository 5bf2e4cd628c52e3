//! Matrices on the GPU, and the copies, conversions and products between them.

use super::CudaBackend;
use crate::{
    backends::MatrixRole,
    kernels::cuda::{Argument, Buffer, Grid, Operand, Shape},
    weights::MatrixSource,
};
use candle_core::{DType, Result};
use rayon::prelude::*;
use std::rc::Rc;

/// A [count, width] matrix on the GPU. It is in f32, or in the model's type if it goes into or comes out of a matrix
/// product. Clones share one buffer, and a buffer is never written while more than one clone holds it.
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
    pub role: MatrixRole,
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
    /// The first column to read, and the first to write. The copy is as wide as both sides allow.
    pub first_columns: (usize, usize),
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

/// A kernel receives the address of the first row.
impl Argument for Rows {
    fn word(&self) -> u64 {
        self.buffer.word()
    }
}

impl Rows {
    pub fn is_f32(&self) -> bool {
        self.dtype == DType::F32
    }

    pub fn operand(&self) -> Operand {
        Operand::new(self.buffer.address(), self.width)
    }
}

impl CudaBackend {
    /// Allocates rows whose contents are undefined.
    pub(super) fn uninitialised(&self, count: usize, width: usize, dtype: DType) -> Result<Rows> {
        Ok(Rows { buffer: Rc::new(self.stream.buffer(count * width * dtype.size_in_bytes())?), count, width, dtype })
    }

    /// Copies a checkpoint's matrix into `to`, from the row `first_row` on, and converts it to the type of `to`.
    pub(super) fn upload_matrix(&self, source: &dyn MatrixSource, to: &Rows, first_row: usize) -> Result<()> {
        const VALUES_PER_COPY: usize = 1 << 22;
        const COPIES_AT_A_TIME: usize = 8;
        let ((outputs, inputs), dtype) = (source.dims(), to.dtype);
        let step = VALUES_PER_COPY.div_ceil(inputs);
        let read = |&start: &usize| {
            let rows = source.rows(start..outputs.min(start + step))?.to_dtype(dtype)?;
            Ok((start, safetensors::View::data(&rows).into_owned()))
        };
        for starts in Vec::from_iter((0..outputs).step_by(step)).chunks(COPIES_AT_A_TIME) {
            for (start, bytes) in starts.par_iter().map(read).collect::<Result<Vec<_>>>()? {
                to.buffer.write((first_row + start) * inputs * dtype.size_in_bytes(), &bytes)?;
            }
        }
        Ok(())
    }

    pub(super) fn move_rows(&self, to: &Rows, from: &Rows, how: RowCopy) -> Result<()> {
        let (stride, (from_column, to_column)) = (if how.is_broadcast { 0 } else { from.width }, how.first_columns);
        let width = (from.width - from_column).min(to.width - to_column);
        let at = |rows: &Rows, column: usize| rows.buffer.address().after(column * rows.dtype.size_in_bytes());
        self.module.launch(
            "move_rows",
            Grid::of_columns(how.count, width),
            &[
                &at(to, to_column),
                &to.is_f32(),
                &how.to_rows,
                &to.width,
                &at(from, from_column),
                &from.is_f32(),
                &how.from_rows,
                &stride,
                &width,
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

    /// Returns `x` in `dtype` and in unshared memory, so that a kernel may write to it. It is copied only if necessary.
    pub(super) fn writable(&self, x: Rows, dtype: DType) -> Result<Rows> {
        let is_ready = x.dtype == dtype && Rc::strong_count(&x.buffer) == 1;
        if is_ready { Ok(x) } else { self.copied(&x, dtype, RowCopy::of(x.count)) }
    }

    /// Multiplies `x` [row, input] by the transpose of the matrix. With `is_backward`, multiplies `x` [row, output] by
    /// the matrix itself.
    pub(super) fn multiply(&self, x: &Rows, matrix: &Matrix, is_backward: bool) -> Result<Rows> {
        let Rows { count: outputs, width: inputs, dtype, .. } = matrix.weights;
        let (x, columns) = (self.cast(x, dtype)?, if is_backward { inputs } else { outputs });
        let multiply = |weights: &Rows, out: Rows, is_added: bool| {
            let right = if is_backward { weights.operand() } else { weights.operand().transposed() };
            let shape = Shape { batch: 1, rows: x.count, inner: x.width, columns };
            self.blas.multiply_into([dtype, out.dtype], [x.operand(), right, out.operand()], shape, is_added)?;
            Ok(out)
        };
        let is_rounded = matrix.role == MatrixRole::Hidden && !is_backward;
        let out = self.uninitialised(x.count, columns, if is_rounded { dtype } else { DType::F32 })?;
        let out = multiply(&matrix.weights, out, false)?;
        match &matrix.change {
            // The change is added in f32, after the same rounding as without it. So a change of zero changes no bit,
            // and a small one is not lost.
            Some(change) => multiply(change, self.writable(out, DType::F32)?, true),
            None => Ok(out),
        }
    }
}
