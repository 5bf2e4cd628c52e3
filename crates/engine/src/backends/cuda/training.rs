//! The training operations on CUDA. Gradients, trained weights and Adam's moments are in f32.

use super::{CudaBackend, Matrix, RowCopy, Rows};
use crate::{
    backends::{Adam, AttentionContext, Backend, ExampleSpan, TrainingBackend},
    kernels::cuda::{Argument, Grid, Shape},
};
use candle_core::{DType, Result, Tensor};
use std::ops::Range;

impl CudaBackend {
    /// Runs a loss kernel, which writes each row's loss and overwrites the logits with their gradient. Returns those
    /// losses and that gradient.
    fn loss(
        &self,
        kernel: &'static str,
        logits: Rows,
        reference: &dyn Argument,
        weight: f32,
    ) -> Result<(Vec<f64>, Rows)> {
        let (logits, cap) = (self.writable(logits, DType::F32)?, self.config.logit_cap.unwrap_or(0.0));
        let (losses, grid) =
            (self.uninitialised(logits.count, 1, DType::F32)?, Grid::of_rows(logits.count, logits.width));
        self.module.launch(kernel, grid, &[&logits, reference, &losses, &logits.width, &cap, &weight])?;
        Ok((losses.buffer.download::<f32>()?.into_iter().map(f64::from).collect(), logits))
    }

    /// Takes `gradient` through `product`, whose weights have the type `dtype` and whose rows do not mix. The range of
    /// f16 is too small for gradients, so with f16 each row is scaled by a power of two first, and scaled back
    /// afterwards.
    pub(super) fn without_underflow(
        &self,
        gradient: &Rows,
        dtype: DType,
        product: impl FnOnce(&Rows) -> Result<Rows>,
    ) -> Result<Rows> {
        if dtype != DType::F16 {
            return product(gradient);
        }
        let (gradient, all) = (self.cast(gradient, DType::F32)?, RowCopy::of(gradient.count));
        let (scales, inverses) =
            (self.uninitialised(all.count, 1, DType::F32)?, self.uninitialised(all.count, 1, DType::F32)?);
        let arguments: [&dyn Argument; _] = [&gradient, &scales, &inverses, &gradient.width];
        self.module.launch("gradient_scales", Grid::of_rows(all.count, gradient.width), &arguments)?;
        let back =
            product(&self.copied(&gradient, DType::F16, RowCopy { row_scales: Some(&scales.buffer), ..all })?)?;
        self.move_rows(&back, &back, RowCopy { row_scales: Some(&inverses.buffer), ..all }).map(|()| back)
    }
}

impl TrainingBackend for CudaBackend {
    /// Nothing needs preparing, because the kernels derive their masks and angles from the positions.
    type View = ();

    fn view(&self, _: Range<usize>) -> Result<()> {
        Ok(())
    }

    fn attend_examples(&self, layer: AttentionContext<Self>, projected: &Rows) -> Result<Rows> {
        let (projected, heads) = (self.cast(projected, DType::F32)?, self.config.heads);
        let out = self.uninitialised(projected.count, heads.query * heads.width, DType::F32)?;
        let each = |span: &ExampleSpan<()>| self.example_attention(&layer, span, &projected)?.forward(&out);
        layer.spans.iter().try_for_each(each).map(|()| out)
    }

    fn attend_examples_backward(
        &self,
        layer: AttentionContext<Self>,
        projected: &Rows,
        _: &Rows,
        gradient: &Rows,
    ) -> Result<Rows> {
        let (projected, gradient) = (self.cast(projected, DType::F32)?, self.cast(gradient, DType::F32)?);
        let out = self.zeros(projected.count, projected.width)?;
        let each = |span: &ExampleSpan<()>| self.example_attention(&layer, span, &projected)?.backward(&gradient, &out);
        layer.spans.iter().try_for_each(each).map(|()| out)
    }

    fn vector_tensor(&self, vector: &Rows) -> Result<Tensor> {
        self.tensor(vector)?.flatten_all()
    }

    fn matrix_to_f32(&self, matrix: &Matrix) -> Result<Rows> {
        self.scaled(&matrix.weights, 1.0)
    }

    fn matrix_from_f32(&self, weights: &Rows, original: &Matrix) -> Result<Matrix> {
        let change = self.add(self.scaled(&original.weights, -1.0)?, weights)?;
        let change = Some(self.cast(&change, original.weights.dtype)?);
        Ok(Matrix { weights: original.weights.clone(), role: original.role, change })
    }

    fn adam_step(&self, adam: Adam, weight: &mut Rows, [first, second]: &mut [Rows; 2], gradient: &Rows) -> Result<()> {
        let (count, coefficients) = (weight.count * weight.width, adam.coefficients());
        let mut arguments: Vec<&dyn Argument> = vec![weight, first, second, gradient, &count];
        arguments.extend(coefficients.iter().map(|coefficient| coefficient as &dyn Argument));
        self.module.launch("adam", Grid::of_threads(count), &arguments)
    }

    fn outer_product(&self, left: &Rows, right: &Rows) -> Result<Rows> {
        let (left, right) = (self.cast(left, DType::F32)?, self.cast(right, DType::F32)?);
        let out = self.uninitialised(left.width, right.width, DType::F32)?;
        let shape = Shape { batch: 1, rows: left.width, inner: left.count, columns: right.width };
        let operands = [left.operand().transposed(), right.operand(), out.operand()];
        self.blas.multiply(DType::F32, operands, shape, false).map(|()| out)
    }

    fn matmul_backward(&self, gradient: &Rows, matrix: &Matrix) -> Result<Rows> {
        self.without_underflow(gradient, matrix.weights.dtype, |gradient| self.multiply(gradient, matrix, true))
    }

    fn norm_backward(&self, gradient: &Rows, x: &Rows, weight: &Rows) -> Result<Rows> {
        let (gradient, x) = (self.cast(gradient, DType::F32)?, self.cast(x, DType::F32)?);
        let out = self.uninitialised(x.count, x.width, DType::F32)?;
        let arguments: [&dyn Argument; _] = [&gradient, &x, weight, &out, &x.width, &self.config.norm_eps];
        self.module.launch("norm_back", Grid::of_rows(x.count, x.width), &arguments).map(|()| out)
    }

    fn gate_backward(&self, gradient: &Rows, x: &Rows) -> Result<Rows> {
        let (gradient, out) = (self.cast(gradient, DType::F32)?, self.uninitialised(x.count, x.width, DType::F32)?);
        let [linear, cubic, limit] = self.gate_terms();
        let arguments: [&dyn Argument; _] = [&gradient, x, &x.is_f32(), &out, &gradient.width, &linear, &cubic, &limit];
        self.module.launch("gate_back", Grid::of_rows(x.count, gradient.width), &arguments).map(|()| out)
    }

    fn cross_entropy(&self, logits: Rows, targets: &[u32]) -> Result<(Vec<f64>, Rows)> {
        self.loss("cross_entropy", logits, &self.stream.upload(targets)?, 1.0)
    }

    fn kl_divergence(&self, logits: Rows, original: &Rows, weight: f64) -> Result<(Vec<f64>, Rows)> {
        self.loss("divergence", logits, original, weight as f32)
    }
}
