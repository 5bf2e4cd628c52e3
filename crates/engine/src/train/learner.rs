//! What training asks of a backend beyond a forward pass. Each `_back` takes the gradient of an operation's result, and
//! gives that of its input.

use super::{
    Adam, Part,
    attention::{self, View, WithTensors},
};
use crate::{
    backend::{Backend, HeadNorms, Holder},
    cpu::Cpu,
    kernels::{Packed, Rows, gradients},
    neutral::{Matrix, Neutral},
};
use candle_core::{D, DType, Device, Result, Tensor};
use std::ops::Range;

/// One layer's attention over a pass's examples.
pub struct Attending<'a, B: Learner> {
    pub index: usize,
    pub norms: Option<&'a HeadNorms<B::Vector>>,
    pub parts: &'a [Part<B::View>],
}

pub trait Learner: Backend + Sized {
    /// What attention prepares for one example, for all layers.
    type View;

    /// The example's tokens before `queries` are only attended to.
    fn view(&self, queries: Range<usize>) -> Result<Self::View>;
    /// From [row, queries ‖ keys ‖ values], before norms and rotations, to [row, query heads × width].
    fn attend_parts(&self, layer: Attending<Self>, projected: &Self::Rows) -> Result<Self::Rows>;
    /// `mixed` is what `attend_parts` gave.
    fn attend_parts_back(
        &self,
        layer: Attending<Self>,
        projected: &Self::Rows,
        mixed: &Self::Rows,
        gradient: &Self::Rows,
    ) -> Result<Self::Rows>;
    /// A copy, times `factor`.
    fn scaled(&self, x: &Self::Rows, factor: f64) -> Result<Self::Rows> {
        self.rows(&if factor == 1.0 { self.tensor(x)? } else { (self.tensor(x)? * factor)? })
    }
    /// In f32.
    fn widened(&self, matrix: &Self::Matrix) -> Result<Self::Rows>;
    /// Back, after updates. With no update, its products must be the original's to the bit.
    fn holding(&self, weights: &Self::Rows, original: &Self::Matrix) -> Result<Self::Matrix>;
    fn update(
        &self,
        adam: Adam,
        weight: &mut Self::Rows,
        moments: &mut [Self::Rows; 2],
        gradient: &Self::Rows,
    ) -> Result<()>;
    /// [token, a] and [token, b] to [a, b].
    fn outer(&self, left: &Self::Rows, right: &Self::Rows) -> Result<Self::Rows>;
    fn product_back(&self, gradient: &Self::Rows, matrix: &Self::Matrix) -> Result<Self::Rows>;
    fn norm_back(&self, gradient: &Self::Rows, x: &Self::Rows, weight: &Self::Vector) -> Result<Self::Rows>;
    fn gate_back(&self, gradient: &Self::Rows, x: &Self::Rows) -> Result<Self::Rows>;
    /// From uncapped logits: the summed loss on the targets, and its gradient.
    fn cross_entropy(&self, logits: Self::Rows, targets: &[u32]) -> Result<(f64, Self::Rows)>;
    /// From uncapped logits: the sum of KL(original ‖ now), and its gradient times `weight`.
    fn divergence(&self, logits: Self::Rows, original: &Self::Rows, weight: f64) -> Result<(f64, Self::Rows)>;
}

impl WithTensors for Cpu {
    fn weight(&self, vector: &Vec<f32>) -> Result<Tensor> {
        Tensor::new(vector.as_slice(), &Device::Cpu)
    }
}

impl Learner for Cpu {
    type View = Vec<View>;

    fn view(&self, queries: Range<usize>) -> Result<Vec<View>> {
        attention::views(self, queries)
    }

    fn attend_parts(&self, layer: Attending<Self>, projected: &Rows) -> Result<Rows> {
        attention::forward(self, layer, projected)
    }

    fn attend_parts_back(
        &self,
        layer: Attending<Self>,
        projected: &Rows,
        mixed: &Rows,
        gradient: &Rows,
    ) -> Result<Rows> {
        attention::backward(self, layer, [projected, mixed, gradient])
    }

    fn widened(&self, matrix: &Packed) -> Result<Rows> {
        Ok(matrix.rows(&Vec::from_iter(0..matrix.outputs() as u32), 1.0))
    }

    fn holding(&self, weights: &Rows, _: &Packed) -> Result<Packed> {
        Ok(Packed::of_rows(weights))
    }

    fn update(&self, adam: Adam, weight: &mut Rows, [first, second]: &mut [Rows; 2], gradient: &Rows) -> Result<()> {
        adam.update_values(weight, [first, second], gradient);
        Ok(())
    }

    fn outer(&self, left: &Rows, right: &Rows) -> Result<Rows> {
        Ok(gradients::outer(left, right))
    }

    fn product_back(&self, gradient: &Rows, matrix: &Packed) -> Result<Rows> {
        Ok(matrix.transposed().product(gradient))
    }

    fn norm_back(&self, gradient: &Rows, x: &Rows, weight: &Vec<f32>) -> Result<Rows> {
        Ok(gradients::norm(gradient, x, weight, self.config().norm_eps))
    }

    fn gate_back(&self, gradient: &Rows, x: &Rows) -> Result<Rows> {
        Ok(gradients::gate(gradient, x, self.config().activation))
    }

    fn cross_entropy(&self, logits: Rows, targets: &[u32]) -> Result<(f64, Rows)> {
        Ok(gradients::cross_entropy(logits, targets, self.config().logit_cap))
    }

    fn divergence(&self, logits: Rows, original: &Rows, weight: f64) -> Result<(f64, Rows)> {
        Ok(gradients::divergence(logits, original, weight as f32, self.config().logit_cap))
    }
}

impl WithTensors for Neutral {
    fn weight(&self, vector: &Tensor) -> Result<Tensor> {
        Ok(vector.clone())
    }
}

impl Learner for Neutral {
    type View = Vec<View>;

    fn view(&self, queries: Range<usize>) -> Result<Vec<View>> {
        attention::views(self, queries)
    }

    fn attend_parts(&self, layer: Attending<Self>, projected: &Tensor) -> Result<Tensor> {
        attention::forward(self, layer, projected)
    }

    fn attend_parts_back(
        &self,
        layer: Attending<Self>,
        projected: &Tensor,
        mixed: &Tensor,
        gradient: &Tensor,
    ) -> Result<Tensor> {
        attention::backward(self, layer, [projected, mixed, gradient])
    }

    fn widened(&self, matrix: &Matrix) -> Result<Tensor> {
        matrix.weights.to_dtype(DType::F32)
    }

    fn holding(&self, weights: &Tensor, original: &Matrix) -> Result<Matrix> {
        Ok(Matrix { weights: original.weights.clone(), change: Some((weights - self.widened(original)?)?) })
    }

    fn update(&self, adam: Adam, weight: &mut Tensor, moments: &mut [Tensor; 2], gradient: &Tensor) -> Result<()> {
        adam.update(weight, moments, gradient)
    }

    fn outer(&self, left: &Tensor, right: &Tensor) -> Result<Tensor> {
        left.t()?.matmul(right)
    }

    /// f16 has too small a range for gradients, so there each row goes through the product with a largest value of 1.
    fn product_back(&self, gradient: &Tensor, Matrix { weights, change }: &Matrix) -> Result<Tensor> {
        let through = |gradient: &Tensor| gradient.to_dtype(weights.dtype())?.matmul(weights)?.to_dtype(DType::F32);
        let back = if weights.dtype() == DType::F16 {
            let largest = (gradient.abs()?.max_keepdim(1)? + 1e-30)?;
            through(&gradient.broadcast_div(&largest)?)?.broadcast_mul(&largest)?
        } else {
            through(gradient)?
        };
        change.iter().try_fold(back, |back, change| back + gradient.matmul(change)?)
    }

    fn norm_back(&self, gradient: &Tensor, x: &Tensor, weight: &Tensor) -> Result<Tensor> {
        norm_back(gradient, x, weight, self.config().norm_eps)
    }

    fn gate_back(&self, gradient: &Tensor, x: &Tensor) -> Result<Tensor> {
        let (width, (linear, cubic)) = (self.config().intermediate, self.config().activation.terms());
        let (gate, up) = (x.narrow(1, 0, width)?.contiguous()?, x.narrow(1, width, width)?);
        let inner = |times: f32| gate.sqr()?.affine((times * cubic).into(), linear.into())? * &gate;
        let open = candle_nn::ops::sigmoid(&inner(1.0)?)?;
        let (passed, growth) = ((gradient * &open)?, (open.affine(-1.0, 1.0)? * inner(3.0)?)?);
        Tensor::cat(&[((&passed * up)? * (growth + 1.0)?)?, (passed * &gate)?], 1)?.contiguous()
    }

    fn cross_entropy(&self, logits: Tensor, targets: &[u32]) -> Result<(f64, Tensor)> {
        let (log_probs, slope) = log_probs(logits, self.config().logit_cap)?;
        let targets = Tensor::new(targets, self.device())?.unsqueeze(1)?;
        let own = log_probs.gather(&targets, 1)?;
        let gradient = log_probs.exp()?.scatter_add(&targets, &own.ones_like()?.neg()?, 1)?;
        let loss = own.flatten_all()?.to_vec1::<f32>()?.into_iter().map(|log_prob| -f64::from(log_prob)).sum();
        Ok((loss, slope.map_or(Ok(gradient.clone()), |slope| gradient * slope)?))
    }

    fn divergence(&self, logits: Tensor, original: &Tensor, weight: f64) -> Result<(f64, Tensor)> {
        let cap = self.config().logit_cap;
        let ((now, slope), (original, _)) = (log_probs(logits, cap)?, log_probs(original.clone(), cap)?);
        let probs = original.exp()?;
        let each = (&probs * (original - &now)?)?.sum(1)?.to_vec1::<f32>()?;
        let gradient = ((now.exp()? - probs)? * weight)?;
        Ok((each.into_iter().map(f64::from).sum(), slope.map_or(Ok(gradient.clone()), |slope| gradient * slope)?))
    }
}

/// From uncapped logits; and where they are capped, the cap's slope at each.
fn log_probs(mut logits: Tensor, cap: Option<f32>) -> Result<(Tensor, Option<Tensor>)> {
    let mut slope = None;
    if let Some(cap) = cap.map(f64::from) {
        let capped = (logits / cap)?.tanh()?;
        (slope, logits) = (Some(capped.sqr()?.affine(-1.0, 1.0)?), (capped * cap)?);
    }
    Ok((candle_nn::ops::log_softmax(&logits, 1)?, slope))
}

/// Along the last dimension.
pub fn norm_back(gradient: &Tensor, x: &Tensor, weight: &Tensor, eps: f32) -> Result<Tensor> {
    let scale = (x.sqr()?.mean_keepdim(D::Minus1)? + f64::from(eps))?.sqrt()?.recip()?;
    let (weighted, normed) = (gradient.broadcast_mul(weight)?, x.broadcast_mul(&scale)?);
    let along = (&weighted * &normed)?.mean_keepdim(D::Minus1)?;
    (weighted - normed.broadcast_mul(&along)?)?.broadcast_mul(&scale)
}
