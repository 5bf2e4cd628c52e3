//! The training operations on the CPU. Attention is shared with the candle backend, and the rest uses the CPU kernels.

use super::CpuBackend;
use crate::{
    backends::{
        Adam, AttentionContext, TrainingBackend, WeightStore,
        candle::training_attention::{self, View},
    },
    kernels::gradients,
};
use candle_core::{Device, Result, Tensor};
use cpu_kernels::{PackedMatrix, Rows};
use std::ops::Range;

impl TrainingBackend for CpuBackend {
    type View = Vec<View>;

    fn view(&self, queries: Range<usize>) -> Result<Vec<View>> {
        training_attention::views(self, queries)
    }

    fn attend_examples(&self, layer: AttentionContext<Self>, projected: &Rows) -> Result<Rows> {
        training_attention::forward(self, layer, projected)
    }

    fn attend_examples_backward(
        &self,
        layer: AttentionContext<Self>,
        projected: &Rows,
        attended: &Rows,
        gradient: &Rows,
    ) -> Result<Rows> {
        training_attention::backward(self, layer, [projected, attended, gradient])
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
