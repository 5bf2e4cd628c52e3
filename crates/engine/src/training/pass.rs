//! A forward and backward pass over whole examples.
//!
//! The backward pass is written out in `crate::layers`, and does not use candle's automatic differentiation. That way
//! it takes no gradient of a frozen weight, uses the backend's own matrix product, and keeps only the activations that
//! there is room for.

use super::{
    example::Example,
    layout::{Layout, Targets},
};
use crate::{
    backends::{AttentionRow, Backend, ExampleSpan, TrainingBackend},
    layers::{BackwardHooks, LayerTape, Linear, LinearId, Proj, Projector, TrainingHooks, tape_width},
    model::Decoder,
    overlays::TrainingOverlays,
};
use candle_core::Result;
use std::collections::BTreeMap;

/// Which weights the backward pass takes gradients of.
#[derive(Clone, Copy, PartialEq)]
pub enum Trained {
    /// The adapter's factors. Each adapted linear layer gets two gradients: of `down`, and of the transpose of `up`.
    Adapter,
    /// Every layer's `down_proj`.
    Downs,
}

/// The gradients of the trained weights, summed over passes.
pub type GradientSums<B> = BTreeMap<LinearId, Vec<<B as Backend>::Rows>>;

pub struct TrainingPass<'a, B: TrainingBackend> {
    decoder: &'a Decoder<B>,
    backend: &'a B,
    overlays: TrainingOverlays<'a, B>,
    pub layout: Layout<'a, B::View>,
}

/// The activations that the forward pass leaves for the loss and the backward pass.
pub struct Forward<B: TrainingBackend> {
    /// Each layer's input, and its tape (the activations that its backward pass needs) if there was room to keep the
    /// tape.
    layers: Vec<(B::Rows, Option<LayerTape<B>>)>,
    /// The last layer's output.
    residual: B::Rows,
    /// The final hidden states, which are `residual` after the final norm.
    states: B::Rows,
}

/// A backward pass in progress.
struct Backward<'a, B: TrainingBackend> {
    pass: &'a TrainingPass<'a, B>,
    trained: Trained,
    sums: &'a mut GradientSums<B>,
}

impl<'a, B: TrainingBackend> TrainingPass<'a, B> {
    pub fn new(decoder: &'a Decoder<B>, overlays: TrainingOverlays<'a, B>, examples: &[&'a Example]) -> Result<Self> {
        Ok(Self { decoder, backend: &decoder.backend, overlays, layout: Layout::new(&decoder.backend, examples)? })
    }

    /// Keeps the tapes of as many of the last layers as fit in `tape_bytes`. The backward pass recomputes the others.
    pub fn forward(&self, tape_bytes: usize) -> Result<Forward<B>> {
        let (backend, count, tokens) = (self.backend, self.decoder.layers.len(), self.layout.tokens());
        let first_taped =
            count.saturating_sub(tape_bytes / (tokens.len() * tape_width(backend.config()) * size_of::<f32>()));
        let (mut residual, mut layers) = (backend.embed(&tokens, &self.decoder.embed_tokens)?, Vec::new());
        for (index, layer) in self.decoder.layers.iter().enumerate() {
            let (output, tape) = layer.forward_with_tape(backend, self, &residual)?;
            layers.push((std::mem::replace(&mut residual, output), (index >= first_taped).then_some(tape)));
        }
        Ok(Forward { layers, states: backend.norm(&residual, &self.decoder.norm)?, residual })
    }

    /// Runs the forward pass of one example, and passes each layer's index and attention weights to `read`.
    pub fn each_attention_row(&self, mut read: impl FnMut(usize, AttentionRow)) -> Result<()> {
        let mut residual = self.backend.embed(&self.layout.tokens(), &self.decoder.embed_tokens)?;
        for (index, layer) in self.decoder.layers.iter().enumerate() {
            let tape;
            (residual, tape) = layer.forward_with_tape(self.backend, self, &residual)?;
            layer.attention.each_row(self.backend, &tape.attention, |row| read(index, row))?;
        }
        Ok(())
    }

    /// The logits at these rows, before any soft cap.
    pub fn logits(&self, forward: &Forward<B>, positions: &[u32]) -> Result<B::Rows> {
        self.backend.matmul(&self.backend.select(&forward.states, positions)?, self.decoder.head())
    }

    /// The cross-entropy of each of `tokens` at these rows, and the gradient of their sum with respect to the logits.
    pub fn cross_entropy(
        &self,
        forward: &Forward<B>,
        positions: &[u32],
        tokens: &[u32],
    ) -> Result<(Vec<f64>, B::Rows)> {
        self.backend.cross_entropy(self.logits(forward, positions)?, tokens)
    }

    /// Returns the summed loss, and its gradient with respect to the final hidden states.
    ///
    /// `loss_of` takes a chunk's index, logits and target tokens, and returns each row's loss and the logits' gradient.
    pub fn loss(
        &self,
        forward: &Forward<B>,
        targets: &Targets,
        loss_of: impl Fn(usize, B::Rows, &[u32]) -> Result<(Vec<f64>, B::Rows)>,
    ) -> Result<(f64, B::Rows)> {
        let (backend, tokens) = (self.backend, self.layout.rows());
        let (mut loss, mut gradient) = (0.0, backend.zeros(tokens, backend.config().hidden)?);
        for (chunk, (positions, tokens)) in targets.chunks().enumerate() {
            let (chunk_loss, grad_logits) = loss_of(chunk, self.logits(forward, positions)?, tokens)?;
            gradient =
                backend.add_at(gradient, positions, &backend.matmul_backward(&grad_logits, self.decoder.head())?)?;
            loss += chunk_loss.into_iter().sum::<f64>();
        }
        Ok((loss, gradient))
    }

    /// Takes the gradient of the final hidden states, and adds the gradients of the `trained` weights to `sums`.
    pub fn backward(
        &self,
        forward: Forward<B>,
        grad_states: &B::Rows,
        trained: Trained,
        sums: &mut GradientSums<B>,
    ) -> Result<()> {
        let (backend, mut hooks) = (self.backend, Backward { pass: self, trained, sums });
        let mut gradient = backend.norm_backward(grad_states, &forward.residual, &self.decoder.norm)?;
        for (layer, (input, tape)) in self.decoder.layers.iter().zip(forward.layers).rev() {
            let tape = tape.map_or_else(|| layer.forward_with_tape(backend, self, &input).map(|(_, tape)| tape), Ok)?;
            match layer.backward(backend, &mut hooks, &input, &tape, gradient)? {
                Some(grad_input) => gradient = grad_input,
                None => break,
            }
        }
        Ok(())
    }

    /// The linear layer's weight, or the unlearned matrix that replaces it.
    fn weight<'b>(&'b self, linear: &'b Linear<B>) -> &'b B::Matrix {
        match (self.overlays.downs, linear.id) {
            (Some(downs), (layer, Proj::Down)) => &downs[layer],
            _ => &linear.base.weight,
        }
    }
}

impl<B: TrainingBackend> Projector<B> for TrainingPass<'_, B> {
    fn project(&self, backend: &B, linear: &Linear<B>, x: &B::Rows) -> Result<B::Rows> {
        let y = linear.base.apply_with(backend, x, self.weight(linear))?;
        match self.overlays.low_ranks.and_then(|all| all.get(&linear.id)) {
            Some(low_rank) => backend.add(y, &low_rank.apply(backend, x)?),
            None => Ok(y),
        }
    }
}

impl<B: TrainingBackend> TrainingHooks<B> for TrainingPass<'_, B> {
    fn spans(&self) -> &[ExampleSpan<B::View>] {
        &self.layout.spans
    }

    /// Steering applies from each prompt's last token on.
    fn steered(&self, backend: &B, layer: usize, heads: &B::Rows) -> Result<Option<B::Rows>> {
        let Some(shift) = self.overlays.shifts.and_then(|shifts| shifts.get(&layer)) else { return Ok(None) };
        let tokens = self.layout.steered();
        backend.add_at(backend.scaled(heads, 1.0)?, &tokens, &backend.select(shift, &vec![0; tokens.len()])?).map(Some)
    }
}

impl<B: TrainingBackend> BackwardHooks<B> for Backward<'_, B> {
    fn spans(&self) -> &[ExampleSpan<B::View>] {
        &self.pass.layout.spans
    }

    fn project_backward(
        &mut self,
        backend: &B,
        linear: &Linear<B>,
        gradient: &B::Rows,
        input: &dyn Fn() -> Result<B::Rows>,
    ) -> Result<B::Rows> {
        let grad_input = backend.matmul_backward(gradient, self.pass.weight(linear))?;
        if (self.trained, linear.id.1) == (Trained::Downs, Proj::Down) {
            self.accumulate(linear.id, vec![backend.outer_product(gradient, &input()?)?])?;
        }
        let Some(low_rank) = self.pass.overlays.low_ranks.and_then(|all| all.get(&linear.id)) else {
            return Ok(grad_input);
        };
        let grad_inner = backend.matmul_backward(gradient, &low_rank.up)?;
        if self.trained == Trained::Adapter {
            let x = input()?;
            let grad_down = backend.outer_product(&grad_inner, &x)?;
            let grad_up = backend.outer_product(&backend.matmul(&x, &low_rank.down)?, gradient)?;
            self.accumulate(linear.id, vec![grad_down, grad_up])?;
        }
        backend.add(grad_input, &backend.matmul_backward(&grad_inner, &low_rank.down)?)
    }

    fn stops_at(&self, linear: &Linear<B>) -> bool {
        self.trained == Trained::Downs && linear.id == (0, Proj::Down)
    }
}

impl<B: TrainingBackend> Backward<'_, B> {
    /// Adds one linear layer's gradients to those from earlier passes.
    fn accumulate(&mut self, id: LinearId, gradients: Vec<B::Rows>) -> Result<()> {
        let add = |(sum, gradient)| self.pass.backend.add(sum, gradient);
        let sums = match self.sums.remove(&id) {
            Some(earlier) => earlier.into_iter().zip(&gradients).map(add).collect::<Result<_>>()?,
            None => gradients,
        };
        self.sums.insert(id, sums);
        Ok(())
    }
}
