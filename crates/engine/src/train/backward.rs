//! The loss on some examples' replies, and its gradient with respect to an adapter.
//!
//! The backward pass is written out, and not left to candle: that way it takes no gradient of a frozen weight, uses
//! the backend's own product, and keeps only the activations that there is room for.

use super::{
    Example, Learner,
    attention::{Attention, View},
};
use crate::{
    adapter::{Adapter, LowRanks},
    backend::HeadNorms,
    config::Config,
    decoder::{Decoder, Norms, Proj},
};
use candle_core::{Result, Tensor};
use rayon::prelude::*;
use std::{collections::BTreeMap, ops::Range};

/// Logits are computed for this many positions at a time.
pub const POSITIONS: usize = 256;

/// Examples go through together up to this many tokens. It decides the order of summation, so memory has no say in it.
pub fn tokens_per_pass(is_gpu: bool) -> usize {
    if is_gpu { 2048 } else { 1024 }
}

/// The floats of one token's [`Tape`] in one layer.
pub fn tape_width(config: &Config) -> usize {
    let Config { hidden, intermediate, heads, parts, .. } = *config;
    heads.projected() + heads.query * heads.width + 2 * intermediate + hidden * if parts.output_norms { 3 } else { 1 }
}

/// The summed loss, and its gradient for each of the adapter's factors, in order.
pub fn gradients<B: Learner>(
    decoder: &Decoder<B>,
    adapter: &Adapter,
    examples: &[&Example],
    tape_bytes: usize,
) -> Result<(f64, Vec<Tensor>)> {
    let (on, low_ranks) = (&decoder.backend, adapter.on(&decoder.backend)?);
    let (mut loss, mut totals, mut rest) = (0.0, Totals::new(), examples);
    while !rest.is_empty() {
        let mut room = Some(tokens_per_pass(!on.device().is_cpu()));
        let fits = |example: &&&Example| {
            room = room.and_then(|room| room.checked_sub(example.given().len()));
            room.is_some()
        };
        let together;
        (together, rest) = rest.split_at(rest.iter().take_while(fits).count().max(1));
        loss += Pass::new(decoder, &low_ranks, together)?.learn(tape_bytes, &mut totals)?;
    }
    let mut gradients = Vec::new();
    for (place, stack) in adapter.stacks() {
        let [down, up] = &totals[&place];
        for (index, pair) in stack.iter().enumerate() {
            let (rank, module) = (pair.factors[0].dim(0)?, pair.module);
            gradients.push(down.narrow(0, index * rank, rank)?);
            let own = up.narrow(0, index * rank, rank)?.narrow(1, module.first, module.outputs)?;
            gradients.push((own.t()? * adapter.scale)?);
        }
    }
    Ok((loss, gradients))
}

/// The gradients of each product's `down`, and of its `up` transposed.
type Totals = BTreeMap<(usize, Proj), [Tensor; 2]>;

/// Some examples end to end, with no padding.
struct Pass<'a, B: Learner> {
    decoder: &'a Decoder<B>,
    on: &'a B,
    low_ranks: &'a LowRanks<B>,
    examples: &'a [&'a Example],
    /// Each example's tokens, and its view for each kind of layer.
    spans: Vec<(Range<usize>, Vec<View>)>,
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
    fn new(decoder: &'a Decoder<B>, low_ranks: &'a LowRanks<B>, examples: &'a [&'a Example]) -> Result<Self> {
        let (on, mut spans, mut start) = (&decoder.backend, Vec::new(), 0);
        for tokens in examples.iter().map(|example| example.given().len()) {
            let views = on.config().reaches.iter().map(|reach| View::new(tokens, reach, on.config(), on.device()));
            spans.push((start..start + tokens, views.collect::<Result<_>>()?));
            start += tokens;
        }
        Ok(Self { decoder, on, low_ranks, examples, spans })
    }

    fn learn(&self, tape_bytes: usize, totals: &mut Totals) -> Result<f64> {
        let (on, layers) = (self.on, self.decoder.layers.len());
        let tokens: Vec<u32> = self.examples.iter().flat_map(|example| example.given()).copied().collect();
        let first_kept =
            layers.saturating_sub(tape_bytes / (tokens.len() * tape_width(on.config()) * size_of::<f32>()));
        let (mut stream, mut inputs) = (on.embed(&tokens, &self.decoder.embed_tokens)?, Vec::new());
        for index in 0..layers {
            let (output, tape) = self.forward(index, &stream)?;
            inputs.push((std::mem::replace(&mut stream, output), (index >= first_kept).then_some(tape)));
        }
        let (loss, mut gradient) = self.loss(&stream, tokens.len())?;
        for (index, (input, tape)) in inputs.into_iter().enumerate().rev() {
            let tape = tape.map_or_else(|| self.forward(index, &input).map(|(_, tape)| tape), Ok)?;
            gradient = self.backward(index, &input, &tape, gradient, totals)?;
        }
        Ok(loss)
    }

    fn forward(&self, index: usize, input: &B::Rows) -> Result<(B::Rows, Tape<B>)> {
        let (on, layer) = (self.on, &self.decoder.layers[index]);
        let project = |proj: Proj, x: &B::Rows| {
            let y = layer.linears[proj as usize].apply(on, x)?;
            match self.low_ranks.get(&(index, proj)) {
                Some(low_rank) => on.add(y, &low_rank.apply(on, x)?),
                None => Ok(y),
            }
        };
        let join = |norms: &Norms<B>, stream: &B::Rows, update: B::Rows| match &norms.after {
            Some(weight) => Result::Ok((on.add(on.norm(&update, weight)?, stream)?, Some(update))),
            None => Ok((on.add(update, stream)?, None)),
        };
        let projected = project(Proj::Qkv, &on.norm(input, &layer.attention_norms.before)?)?;
        let heads = self.attend(index, &projected, |attention, _| attention.forward())?;
        let (middle, attended) = join(&layer.attention_norms, input, project(Proj::O, &heads)?)?;
        let gate_up = project(Proj::GateUp, &on.norm(&middle, &layer.mlp_norms.before)?)?;
        let (output, fed) = join(&layer.mlp_norms, &middle, project(Proj::Down, &on.gate(&gate_up)?)?)?;
        Ok((output, Tape { projected, heads, middle, gate_up, unnormed: [attended, fed] }))
    }

    /// From the gradient of the layer's output to that of its input.
    fn backward(
        &self,
        index: usize,
        input: &B::Rows,
        tape: &Tape<B>,
        gradient: B::Rows,
        totals: &mut Totals,
    ) -> Result<B::Rows> {
        let (on, layer) = (self.on, &self.decoder.layers[index]);
        // Only an adapter's gradient needs the product's input, so that is computed again, and only then.
        let mut project = |proj: Proj, gradient: &B::Rows, x: &dyn Fn() -> Result<B::Rows>| {
            let back = on.product_back(gradient, &layer.linears[proj as usize].weight)?;
            let Some(low_rank) = self.low_ranks.get(&(index, proj)) else { return Ok(back) };
            let (x, of_inner) = (x()?, on.product_back(gradient, &low_rank.up)?);
            let outer = |thin: &B::Rows, wide: &B::Rows| on.tensor(thin)?.t()?.matmul(&on.tensor(wide)?);
            let [mut down, mut up] = [outer(&of_inner, &x)?, outer(&on.product(&x, &low_rank.down)?, gradient)?];
            if let Some(earlier) = totals.get(&(index, proj)) {
                [down, up] = [(&earlier[0] + down)?, (&earlier[1] + up)?];
            }
            totals.insert((index, proj), [down, up]);
            on.add(back, &on.product_back(&of_inner, &low_rank.down)?)
        };
        let unjoin = |norms: &Norms<B>, unnormed: &Option<B::Rows>, gradient: &B::Rows| {
            norms.after.as_ref().zip(unnormed.as_ref()).map(|(weight, x)| on.norm_back(gradient, x, weight)).transpose()
        };
        let (mlp, attention) = (&layer.mlp_norms, &layer.attention_norms);

        let of_fed = unjoin(mlp, &tape.unnormed[1], &gradient)?;
        let of_gated = project(Proj::Down, of_fed.as_ref().unwrap_or(&gradient), &|| on.gate(&tape.gate_up))?;
        let of_normed =
            project(Proj::GateUp, &on.gate_back(&of_gated, &tape.gate_up)?, &|| on.norm(&tape.middle, &mlp.before))?;
        let gradient = on.add(gradient, &on.norm_back(&of_normed, &tape.middle, &mlp.before)?)?;

        let (of_attended, heads) = (unjoin(attention, &tape.unnormed[0], &gradient)?, on.tensor(&tape.heads)?);
        let of_heads = on.tensor(&project(Proj::O, of_attended.as_ref().unwrap_or(&gradient), &|| on.rows(&heads))?)?;
        let of_projected = self.attend(index, &tape.projected, |attention, span| {
            attention.backward(&heads.narrow(0, span.start, span.len())?, &of_heads.narrow(0, span.start, span.len())?)
        })?;
        let of_normed = project(Proj::Qkv, &of_projected, &|| on.norm(input, &attention.before))?;
        on.add(gradient, &on.norm_back(&of_normed, input, &attention.before)?)
    }

    /// Joins what `compute` gives for each example.
    fn attend(
        &self,
        index: usize,
        projected: &B::Rows,
        compute: impl Fn(Attention, &Range<usize>) -> Result<Tensor> + Sync,
    ) -> Result<B::Rows> {
        let (on, config, projected) = (self.on, self.on.config(), self.on.tensor(projected)?);
        let weights = |HeadNorms { query, key }: &HeadNorms<_>| {
            Result::Ok(HeadNorms { query: on.weight(query)?, key: on.weight(key)? })
        };
        let norms = self.decoder.layers[index].head_norms.as_ref().map(weights).transpose()?;
        let own = |(span, views): &(Range<usize>, Vec<View>)| {
            let (view, projected) = (&views[config.layers[index]], projected.narrow(0, span.start, span.len())?);
            compute(Attention { config, view, norms: norms.as_ref(), projected }, span)
        };
        // A GPU's stream belongs to one thread.
        let parts: Result<Vec<Tensor>> = if on.device().is_cpu() {
            self.spans.par_iter().map(own).collect()
        } else {
            self.spans.iter().map(own).collect()
        };
        on.rows(&Tensor::cat(&parts?, 0)?)
    }

    /// The loss on the replies, and the gradient of the last layer's output.
    fn loss(&self, stream: &B::Rows, tokens: usize) -> Result<(f64, B::Rows)> {
        let Self { on, decoder, .. } = *self;
        let (mut positions, mut targets) = (Vec::new(), Vec::new());
        for (example, (span, _)) in self.examples.iter().zip(&self.spans) {
            positions.extend((span.end - example.targets().len()) as u32..span.end as u32);
            targets.extend(example.targets());
        }
        let zeros = Tensor::zeros((tokens, on.config().hidden), candle_core::DType::F32, on.device())?;
        let (states, mut gradient, mut loss) = (on.norm(stream, &decoder.norm)?, on.rows(&zeros)?, 0.0);
        let size = positions.len().div_ceil(positions.len().div_ceil(POSITIONS));
        for (positions, targets) in positions.chunks(size).zip(targets.chunks(size)) {
            let (own, of_logits) =
                on.cross_entropy(on.product(&on.select(&states, positions)?, decoder.head())?, targets)?;
            gradient = on.add_at(gradient, positions, &on.product_back(&of_logits, decoder.head())?)?;
            loss += own;
        }
        Ok((loss, on.norm_back(&gradient, stream, &decoder.norm)?))
    }
}
