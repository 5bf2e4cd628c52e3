//! The cross-entropy loss on some examples' replies, and its gradient with respect to a LoRA adapter.

use super::{
    example::Example,
    layout::passes,
    pass::{GradientSums, Trained, TrainingPass},
};
use crate::{
    backends::TrainingBackend,
    model::Decoder,
    overlays::{Adapter, TrainingOverlays},
};
use candle_core::{Result, Tensor};

pub struct Gradients {
    /// The loss, summed over the replies' tokens.
    pub loss: f64,
    /// The loss's gradient for each of the adapter's factors, in order.
    pub factors: Vec<Tensor>,
    pub tokens_computed: usize,
}

pub fn gradients<B: TrainingBackend>(
    decoder: &Decoder<B>,
    adapter: &Adapter,
    examples: &[&Example],
    tape_bytes: usize,
) -> Result<Gradients> {
    let (backend, low_ranks) = (&decoder.backend, adapter.to_backend(&decoder.backend)?);
    let overlays = TrainingOverlays { low_ranks: Some(&low_ranks), shifts: None, downs: None };
    let (mut loss, mut tokens_computed, mut sums) = (0.0, 0, GradientSums::<B>::new());
    for packed in passes(backend, examples) {
        let (pass, replies) =
            (TrainingPass::new(decoder, overlays, packed)?, packed.iter().map(|example| example.reply_tokens()));
        let (forward, targets) = (pass.forward(tape_bytes)?, pass.layout.predicting(replies));
        let (pass_loss, gradient) =
            pass.loss(&forward, &targets, |_, logits, tokens| backend.cross_entropy(logits, tokens))?;
        pass.backward(forward, &gradient, Trained::Adapter, &mut sums)?;
        loss += pass_loss;
        tokens_computed += pass.layout.rows();
    }
    Ok(Gradients { loss, factors: factor_gradients(backend, adapter, &sums)?, tokens_computed })
}

/// Splits the gradients of the stacked factors into one for each of the adapter's factors, in order.
pub fn factor_gradients<B: TrainingBackend>(
    backend: &B,
    adapter: &Adapter,
    sums: &GradientSums<B>,
) -> Result<Vec<Tensor>> {
    let mut factors = Vec::new();
    for (id, stack) in adapter.stacks() {
        let (down, up) = (backend.tensor(&sums[&id][0])?, backend.tensor(&sums[&id][1])?);
        for (index, pair) in stack.iter().enumerate() {
            let (rank, module) = (pair.factors[0].dim(0)?, pair.module);
            factors.push(down.narrow(0, index * rank, rank)?);
            let block = up.narrow(0, index * rank, rank)?.narrow(1, module.first, module.outputs)?;
            factors.push((block.t()? * adapter.scale)?);
        }
    }
    Ok(factors)
}
