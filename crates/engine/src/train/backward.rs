//! A pass over whole examples, forwards and backwards.
//!
//! The backward pass is written out, and not left to candle: that way it takes no gradient of a frozen weight, uses
//! the backend's own product, and keeps only the activations that there is room for.

use super::{
    Attending, Example, Learner,
    layout::{Layout, Targets},
};
use crate::{
    adapter::LowRanks,
    backend::Backend,
    config::Config,
    decoder::{Decoder, Norms, Proj},
};
use candle_core::Result;
use std::collections::BTreeMap;

/// The floats of one token's [`Tape`] in one layer.
pub fn tape_width(config: &Config) -> usize {
    let Config { hidden, intermediate, heads, parts, .. } = *config;
    heads.projected() + heads.query * heads.width + 2 * intermediate + hidden * if parts.output_norms { 3 } else { 1 }
}

/// What lies over the model's own weights.
pub struct Worn<'a, B: Learner> {
    pub low_ranks: Option<&'a LowRanks<B>>,
    /// For each layer that is steered, one row of all the heads' shifts.
    pub shifts: Option<&'a BTreeMap<usize, B::Rows>>,
    /// In place of each layer's `down_proj`.
    pub downs: Option<&'a [B::Matrix]>,
}

impl<B: Learner> Clone for Worn<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B: Learner> Copy for Worn<'_, B> {}

/// Whose gradients are taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Trained {
    /// Each product has two: that of its `down`, and of its `up` transposed.
    Adapter,
    Downs,
}

pub type Totals<B> = BTreeMap<(usize, Proj), Vec<<B as Backend>::Rows>>;

pub struct Pass<'a, B: Learner> {
    decoder: &'a Decoder<B>,
    on: &'a B,
    worn: Worn<'a, B>,
    pub layout: Layout<'a, B::View>,
}

/// What the forward pass leaves for the backward one.
pub struct Forward<B: Learner> {
    /// Each layer's input, and its tape if there was room.
    layers: Vec<(B::Rows, Option<Tape<B>>)>,
    stream: B::Rows,
    states: B::Rows,
}

/// What a layer's backward pass needs beside its input.
struct Tape<B: Learner> {
    projected: B::Rows,
    heads: B::Rows,
    /// The stream after attention.
    middle: B::Rows,
    gate_up: B::Rows,
    /// Attention's result and the MLP's, where a norm follows them.
    unnormed: [Option<B::Rows>; 2],
}

impl<'a, B: Learner> Pass<'a, B> {
    pub fn new(decoder: &'a Decoder<B>, worn: Worn<'a, B>, examples: &[&'a Example]) -> Result<Self> {
        Ok(Self { decoder, on: &decoder.backend, worn, layout: Layout::new(&decoder.backend, examples)? })
    }

    pub fn forward(&self, tape_bytes: usize) -> Result<Forward<B>> {
        let (on, count, tokens) = (self.on, self.decoder.layers.len(), self.layout.tokens());
        let first_kept = count.saturating_sub(tape_bytes / (tokens.len() * tape_width(on.config()) * size_of::<f32>()));
        let (mut stream, mut layers) = (on.embed(&tokens, &self.decoder.embed_tokens)?, Vec::new());
        for index in 0..count {
            let (output, tape) = self.layer(index, &stream)?;
            layers.push((std::mem::replace(&mut stream, output), (index >= first_kept).then_some(tape)));
        }
        Ok(Forward { layers, states: on.norm(&stream, &self.decoder.norm)?, stream })
    }

    /// Uncapped.
    pub fn logits(&self, forward: &Forward<B>, positions: &[u32]) -> Result<B::Rows> {
        self.on.product(&self.on.select(&forward.states, positions)?, self.decoder.head())
    }

    /// The summed loss, and the gradient of the final states. `of` gives the loss of each chunk's logits, and their
    /// gradient, from its number and its tokens.
    pub fn loss(
        &self,
        forward: &Forward<B>,
        targets: &Targets,
        of: impl Fn(usize, B::Rows, &[u32]) -> Result<(f64, B::Rows)>,
    ) -> Result<(f64, B::Rows)> {
        let (on, tokens) = (self.on, self.layout.rows());
        let (mut loss, mut gradient) = (0.0, on.zeros(tokens, on.config().hidden)?);
        for (chunk, (positions, tokens)) in targets.chunks().enumerate() {
            let (own, of_logits) = of(chunk, self.logits(forward, positions)?, tokens)?;
            gradient = on.add_at(gradient, positions, &on.product_back(&of_logits, self.decoder.head())?)?;
            loss += own;
        }
        Ok((loss, gradient))
    }

    /// From the gradient of the final states, adds those of the trained weights to `totals`.
    pub fn backward(
        &self,
        forward: Forward<B>,
        of_states: &B::Rows,
        trained: Trained,
        totals: &mut Totals<B>,
    ) -> Result<()> {
        let mut gradient = self.on.norm_back(of_states, &forward.stream, &self.decoder.norm)?;
        for (index, (input, tape)) in forward.layers.into_iter().enumerate().rev() {
            let tape = tape.map_or_else(|| self.layer(index, &input).map(|(_, tape)| tape), Ok)?;
            gradient = self.layer_back(index, (&input, &tape), gradient, trained, totals)?;
        }
        Ok(())
    }

    fn weight(&self, index: usize, proj: Proj) -> &B::Matrix {
        let own = &self.decoder.layers[index].linears[proj as usize].weight;
        self.worn.downs.filter(|_| proj == Proj::Down).map_or(own, |downs| &downs[index])
    }

    fn layer(&self, index: usize, input: &B::Rows) -> Result<(B::Rows, Tape<B>)> {
        let (on, layer) = (self.on, &self.decoder.layers[index]);
        let project = |proj: Proj, x: &B::Rows| {
            let y = layer.linears[proj as usize].apply_with(on, x, self.weight(index, proj))?;
            match self.worn.low_ranks.and_then(|all| all.get(&(index, proj))) {
                Some(low_rank) => on.add(y, &low_rank.apply(on, x)?),
                None => Ok(y),
            }
        };
        let join = |norms: &Norms<B>, stream: &B::Rows, update: B::Rows| match &norms.after {
            Some(weight) => Result::Ok((on.add(on.norm(&update, weight)?, stream)?, Some(update))),
            None => Ok((on.add(update, stream)?, None)),
        };
        let projected = project(Proj::Qkv, &on.norm(input, &layer.attention_norms.before)?)?;
        let heads = on.attend_parts(self.attending(index), &projected)?;
        let attended = project(Proj::O, self.steered(index, &heads)?.as_ref().unwrap_or(&heads))?;
        let (middle, attended) = join(&layer.attention_norms, input, attended)?;
        let gate_up = project(Proj::GateUp, &on.norm(&middle, &layer.mlp_norms.before)?)?;
        let (output, fed) = join(&layer.mlp_norms, &middle, project(Proj::Down, &on.gate(&gate_up)?)?)?;
        Ok((output, Tape { projected, heads, middle, gate_up, unnormed: [attended, fed] }))
    }

    /// Shifted from each prompt's last token on, if this layer is steered.
    fn steered(&self, index: usize, heads: &B::Rows) -> Result<Option<B::Rows>> {
        let Some(shift) = self.worn.shifts.and_then(|shifts| shifts.get(&index)) else { return Ok(None) };
        let (on, tokens) = (self.on, self.layout.steered());
        on.add_at(on.scaled(heads, 1.0)?, &tokens, &on.select(shift, &vec![0; tokens.len()])?).map(Some)
    }

    /// From the gradient of the layer's output to that of its input.
    fn layer_back(
        &self,
        index: usize,
        (input, tape): (&B::Rows, &Tape<B>),
        gradient: B::Rows,
        trained: Trained,
        totals: &mut Totals<B>,
    ) -> Result<B::Rows> {
        let (on, layer) = (self.on, &self.decoder.layers[index]);
        let mut count = |proj: Proj, more: Vec<B::Rows>| {
            let sums = match totals.remove(&(index, proj)) {
                Some(earlier) => {
                    earlier.into_iter().zip(&more).map(|(sum, more)| on.add(sum, more)).collect::<Result<_>>()?
                }
                None => more,
            };
            totals.insert((index, proj), sums);
            Result::Ok(())
        };
        // Only a trained weight's gradient needs the product's input, so that is computed again, and only then.
        let mut project = |proj: Proj, gradient: &B::Rows, x: &dyn Fn() -> Result<B::Rows>| {
            let back = on.product_back(gradient, self.weight(index, proj))?;
            if (trained, proj) == (Trained::Downs, Proj::Down) {
                count(proj, vec![on.outer(gradient, &x()?)?])?;
            }
            let Some(low_rank) = self.worn.low_ranks.and_then(|all| all.get(&(index, proj))) else { return Ok(back) };
            let of_inner = on.product_back(gradient, &low_rank.up)?;
            if trained == Trained::Adapter {
                let x = x()?;
                count(proj, vec![on.outer(&of_inner, &x)?, on.outer(&on.product(&x, &low_rank.down)?, gradient)?])?;
            }
            on.add(back, &on.product_back(&of_inner, &low_rank.down)?)
        };
        let unjoin = |norms: &Norms<B>, unnormed: &Option<B::Rows>, gradient: &B::Rows| {
            norms.after.as_ref().zip(unnormed.as_ref()).map(|(weight, x)| on.norm_back(gradient, x, weight)).transpose()
        };
        let (mlp, attention) = (&layer.mlp_norms, &layer.attention_norms);

        let of_fed = unjoin(mlp, &tape.unnormed[1], &gradient)?;
        let of_gated = project(Proj::Down, of_fed.as_ref().unwrap_or(&gradient), &|| on.gate(&tape.gate_up))?;
        if (trained, index) == (Trained::Downs, 0) {
            // Nothing that is trained lies below, so nobody reads this.
            return Ok(gradient);
        }
        let of_normed =
            project(Proj::GateUp, &on.gate_back(&of_gated, &tape.gate_up)?, &|| on.norm(&tape.middle, &mlp.before))?;
        let gradient = on.add(gradient, &on.norm_back(&of_normed, &tape.middle, &mlp.before)?)?;

        let of_attended = unjoin(attention, &tape.unnormed[0], &gradient)?;
        let of_heads = project(Proj::O, of_attended.as_ref().unwrap_or(&gradient), &|| on.scaled(&tape.heads, 1.0))?;
        let of_projected = on.attend_parts_back(self.attending(index), &tape.projected, &tape.heads, &of_heads)?;
        let of_normed = project(Proj::Qkv, &of_projected, &|| on.norm(input, &attention.before))?;
        on.add(gradient, &on.norm_back(&of_normed, input, &attention.before)?)
    }

    fn attending(&self, index: usize) -> Attending<'_, B> {
        Attending { index, norms: self.decoder.layers[index].head_norms.as_ref(), parts: &self.layout.parts }
    }
}
