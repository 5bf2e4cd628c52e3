//! The loss on some examples' replies, and its gradient with respect to an adapter.

use super::{
    Example, Learner,
    backward::{Pass, Totals, Trained, Worn},
    layout::passes,
};
use crate::{adapter::Adapter, decoder::Decoder};
use candle_core::{Result, Tensor};

pub struct Gradients {
    /// Summed over the replies' tokens.
    pub loss: f64,
    /// The loss's, for each of the adapter's factors in order.
    pub factors: Vec<Tensor>,
    pub tokens_computed: usize,
}

pub fn gradients<B: Learner>(
    decoder: &Decoder<B>,
    adapter: &Adapter,
    examples: &[&Example],
    tape_bytes: usize,
) -> Result<Gradients> {
    let (on, low_ranks) = (&decoder.backend, adapter.on(&decoder.backend)?);
    let worn = Worn { low_ranks: Some(&low_ranks), shifts: None, downs: None };
    let (mut loss, mut tokens_computed, mut totals) = (0.0, 0, Totals::<B>::new());
    for together in passes(on, examples) {
        let (pass, replies) = (Pass::new(decoder, worn, together)?, together.iter().map(|own| own.reply_tokens()));
        let (forward, targets) = (pass.forward(tape_bytes)?, pass.layout.predicting(replies));
        let (own, gradient) = pass.loss(&forward, &targets, |_, logits, tokens| on.cross_entropy(logits, tokens))?;
        pass.backward(forward, &gradient, Trained::Adapter, &mut totals)?;
        loss += own;
        tokens_computed += pass.layout.rows();
    }
    let mut factors = Vec::new();
    for (place, stack) in adapter.stacks() {
        let (down, up) = (on.tensor(&totals[&place][0])?, on.tensor(&totals[&place][1])?);
        for (index, pair) in stack.iter().enumerate() {
            let (rank, module) = (pair.factors[0].dim(0)?, pair.module);
            factors.push(down.narrow(0, index * rank, rank)?);
            let own = up.narrow(0, index * rank, rank)?.narrow(1, module.first, module.outputs)?;
            factors.push((own.t()? * adapter.scale)?);
        }
    }
    Ok(Gradients { loss, factors, tokens_computed })
}
