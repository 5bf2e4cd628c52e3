//! The training operations on the CPU.

use super::{
    CpuBackend,
    training_attention::{self, Attention, View},
};
use crate::{
    backends::{Adam, AttentionContext, TrainingBackend, WeightStore},
    kernels::gradients,
};
use candle_core::{Device, Result, Tensor};
use cpu_kernels::{PackedMatrix, Rows};
use std::ops::Range;

impl TrainingBackend for CpuBackend {
    type View = View;

    fn view(&self, queries: Range<usize>) -> Result<View> {
        Ok(training_attention::view(self.config(), queries))
    }

    fn attend_examples(&self, layer: AttentionContext<Self>, projected: &Rows) -> Result<Rows> {
        Ok(Attention::new(self.config(), layer, projected).forward())
    }

    fn attend_examples_backward(
        &self,
        layer: AttentionContext<Self>,
        projected: &Rows,
        attended: &Rows,
        gradient: &Rows,
    ) -> Result<Rows> {
        Ok(Attention::new(self.config(), layer, projected).backward(attended, gradient))
    }

    fn vector_tensor(&self, vector: &Vec<f32>) -> Result<Tensor> {
        Tensor::new(vector.as_slice(), &Device::Cpu)
    }

    fn matrix_to_f32(&self, matrix: &PackedMatrix) -> Result<Rows> {
        Ok(matrix.rows(&Vec::from_iter(0..matrix.outputs() as u32), 1.0))
    }

    fn matrix_from_f32(&self, weights: &Rows, _: &PackedMatrix) -> Result<PackedMatrix> {
        Ok(PackedMatrix::of_rows(weights))
    }

    fn adam_step(&self, adam: Adam, weight: &mut Rows, [first, second]: &mut [Rows; 2], gradient: &Rows) -> Result<()> {
        adam.update_values(weight, [first, second], gradient);
        Ok(())
    }

    fn outer_product(&self, left: &Rows, right: &Rows) -> Result<Rows> {
        Ok(gradients::outer_product(left, right))
    }

    fn matmul_backward(&self, gradient: &Rows, matrix: &PackedMatrix) -> Result<Rows> {
        Ok(matrix.matmul_backward(gradient))
    }

    fn norm_backward(&self, gradient: &Rows, x: &Rows, weight: &Vec<f32>) -> Result<Rows> {
        Ok(gradients::norm(gradient, x, weight, self.config().norm_eps))
    }

    fn gate_backward(&self, gradient: &Rows, x: &Rows) -> Result<Rows> {
        Ok(gradients::gate(gradient, x, self.config().activation))
    }

    fn cross_entropy(&self, logits: Rows, targets: &[u32]) -> Result<(Vec<f64>, Rows)> {
        Ok(gradients::cross_entropy(logits, targets, self.config().logit_cap))
    }

    fn kl_divergence(&self, logits: Rows, original: &Rows, weight: f64) -> Result<(Vec<f64>, Rows)> {
        Ok(gradients::kl_divergence(logits, original, weight as f32, self.config().logit_cap))
    }
}
