//! The candle backend's training operations, built from candle's tensor operations.

use super::{
    CandleBackend, Matrix,
    training_attention::{self, View, norm_backward},
};
use crate::backends::{Adam, AttentionContext, Backend, TrainingBackend, WeightStore};
use candle_core::{DType, Result, Tensor};
use std::ops::Range;

impl TrainingBackend for CandleBackend {
    type View = Vec<View>;

    fn view(&self, queries: Range<usize>) -> Result<Vec<View>> {
        training_attention::views(self, queries)
    }

    fn attend_examples(&self, layer: AttentionContext<Self>, projected: &Tensor) -> Result<Tensor> {
        training_attention::forward(self, layer, projected)
    }

    fn attend_examples_backward(
        &self,
        layer: AttentionContext<Self>,
        projected: &Tensor,
        attended: &Tensor,
        gradient: &Tensor,
    ) -> Result<Tensor> {
        training_attention::backward(self, layer, [projected, attended, gradient])
    }

    fn vector_tensor(&self, vector: &Tensor) -> Result<Tensor> {
        Ok(vector.clone())
    }

    fn matrix_to_f32(&self, matrix: &Matrix) -> Result<Tensor> {
        matrix.weights.to_dtype(DType::F32)
    }

    fn matrix_from_f32(&self, weights: &Tensor, original: &Matrix) -> Result<Matrix> {
        Ok(Matrix { weights: original.weights.clone(), change: Some((weights - self.matrix_to_f32(original)?)?) })
    }

    fn adam_step(&self, adam: Adam, weight: &mut Tensor, moments: &mut [Tensor; 2], gradient: &Tensor) -> Result<()> {
        adam.update(weight, moments, gradient)
    }

    fn outer_product(&self, left: &Tensor, right: &Tensor) -> Result<Tensor> {
        left.t()?.matmul(right)
    }

    /// The range of f16 is too small for gradients, so with f16 weights each row is scaled to a largest value of 1
    /// before the product, and scaled back afterwards.
    fn matmul_backward(&self, gradient: &Tensor, Matrix { weights, change }: &Matrix) -> Result<Tensor> {
        let through = |gradient: &Tensor| gradient.to_dtype(weights.dtype())?.matmul(weights)?.to_dtype(DType::F32);
        let back = if weights.dtype() == DType::F16 {
            let largest = (gradient.abs()?.max_keepdim(1)? + 1e-30)?;
            through(&gradient.broadcast_div(&largest)?)?.broadcast_mul(&largest)?
        } else {
            through(gradient)?
        };
        change.iter().try_fold(back, |back, change| back + gradient.matmul(change)?)
    }

    fn norm_backward(&self, gradient: &Tensor, x: &Tensor, weight: &Tensor) -> Result<Tensor> {
        norm_backward(gradient, x, weight, self.config().norm_eps)
    }

    fn gate_backward(&self, gradient: &Tensor, x: &Tensor) -> Result<Tensor> {
        let (width, (linear, cubic)) = (x.dim(1)? / 2, self.config().activation.terms());
        let [gate, up] = self.gate_inputs(x)?;
        let inner = |times: f32| gate.sqr()?.affine((times * cubic).into(), linear.into())? * &gate;
        let open = candle_nn::ops::sigmoid(&inner(1.0)?)?;
        let (passed, growth) = ((gradient * &open)?, (open.affine(-1.0, 1.0)? * inner(3.0)?)?);
        let back = Tensor::cat(&[((&passed * up)? * (growth + 1.0)?)?, (passed * &gate)?], 1)?.contiguous()?;
        let Some(limit) = self.config().activation.limit() else { return Ok(back) };
        // No gradient passes through an input that is past the limit.
        let sizes = Tensor::cat(&[x.narrow(1, 0, width)?, x.narrow(1, width, width)?.abs()?], 1)?;
        back * sizes.le(limit)?.to_dtype(DType::F32)?
    }

    fn cross_entropy(&self, logits: Tensor, targets: &[u32]) -> Result<(Vec<f64>, Tensor)> {
        let (log_probs, slope) = log_probs(logits, self.config().logit_cap)?;
        let targets = Tensor::new(targets, self.device())?.unsqueeze(1)?;
        let target_log_probs = log_probs.gather(&targets, 1)?;
        let gradient = log_probs.exp()?.scatter_add(&targets, &target_log_probs.ones_like()?.neg()?, 1)?;
        let loss = target_log_probs
            .flatten_all()?
            .to_vec1::<f32>()?
            .into_iter()
            .map(|log_prob| -f64::from(log_prob))
            .collect();
        Ok((loss, slope.map_or(Ok(gradient.clone()), |slope| gradient * slope)?))
    }

    fn kl_divergence(&self, logits: Tensor, original: &Tensor, weight: f64) -> Result<(Vec<f64>, Tensor)> {
        let cap = self.config().logit_cap;
        let ((current, slope), (original, _)) = (log_probs(logits, cap)?, log_probs(original.clone(), cap)?);
        let probs = original.exp()?;
        let each = (&probs * (original - &current)?)?.sum(1)?.to_vec1::<f32>()?;
        let gradient = ((current.exp()? - probs)? * weight)?;
        Ok((each.into_iter().map(f64::from).collect(), slope.map_or(Ok(gradient.clone()), |slope| gradient * slope)?))
    }
}

/// Applies the soft cap, if there is one, and returns the log-probabilities and the cap's derivative at each logit.
fn log_probs(mut logits: Tensor, cap: Option<f32>) -> Result<(Tensor, Option<Tensor>)> {
    let mut slope = None;
    if let Some(cap) = cap.map(f64::from) {
        let capped = (logits / cap)?.tanh()?;
        (slope, logits) = (Some(capped.sqr()?.affine(-1.0, 1.0)?), (capped * cap)?);
    }
    Ok((candle_nn::ops::log_softmax(&logits, 1)?, slope))
}
