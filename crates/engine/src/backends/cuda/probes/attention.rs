//! The probes of attention, for inference and for training.

use super::{Probe, ProbeRunner, Results};
use crate::{
    backends::{AttentionContext, ExampleSpan, HeadNorms, Product, TrainingBackend},
    config::QkNorm,
    scheduler::{Batch, Segment, Slot},
};
use candle_core::Result;
use std::ops::Range;

/// A sequence whose tokens are identified by `numbers`, and whose last `new` tokens are to be computed. Each number
/// maps to its own slot, scattered over the cache.
pub fn segment(numbers: &[Range<usize>], new: usize, is_long: bool) -> Segment {
    let slots = numbers.iter().cloned().flatten().map(|number| (number * 37 % Probe::SLOTS) as Slot).collect();
    Segment { slots, new, is_long, hidden: 0..0 }
}

/// Three passes for the attention probe. The first computes prompts. The second decodes, and adds a short continuation,
/// after prefixes that are shared at two depths. The third has a single sequence, in slots that have been used before.
pub fn ragged_passes() -> Vec<Vec<Segment>> {
    let prompts = vec![segment(&[0..290], 290, false), segment(&[290..293], 3, false)];
    let mut branches = Vec::from_iter((300..318).map(|number| segment(&[0..290, number..number + 1], 1, false)));
    branches.extend([segment(&[0..141, 320..325], 5, false), segment(&[290..294], 1, false)]);
    vec![prompts, branches, vec![segment(&[0..290, 300..301, 291..292], 1, false)]]
}

/// One pass with two prompts, of which the second is past LongRoPE's threshold.
pub fn short_prompts() -> Vec<Segment> {
    vec![segment(&[0..9], 9, false), segment(&[9..20], 11, true)]
}

impl<B: TrainingBackend> ProbeRunner<'_, B> {
    fn head_norms(&mut self, kind: QkNorm) -> Result<Option<HeadNorms<B::Vector>>> {
        let heads = self.backend.config().heads;
        let (queries, keys) = match kind {
            QkNorm::None => return Ok(None),
            QkNorm::EachHead => (1, 1),
            QkNorm::AllHeads => (heads.query, heads.key_value),
        };
        Ok(Some(HeadNorms {
            query: self.norm_weight(queries * heads.width)?,
            key: self.norm_weight(keys * heads.width)?,
        }))
    }

    /// The sinks, if the model has them. At about `size`, they take a good share of the softmax.
    fn sinks(&mut self, size: f64) -> Result<Option<B::Vector>> {
        let values = self.values(self.backend.config().heads.query, size, size / 3.0);
        self.backend.config().layers[0].attention.has_sinks.then(|| self.backend.vector(values)).transpose()
    }

    /// The inputs are scaled so that the attention scores spread widely, which makes one wrong key show among hundreds.
    /// With `are_products` they have a bias, and are rounded as a product is.
    pub fn attend(&mut self, passes: Vec<Vec<Segment>>, are_products: bool) -> Results {
        let (config, mut results) = (self.backend.config().clone(), Vec::new());
        let (norms, sinks) = (self.head_norms(config.layers[0].attention.qk_norm)?, self.sinks(6.0)?);
        // Products are rounded twice, so their scores spread less, to keep the rounding error as small.
        let spread = if are_products { 3.0 } else { 6.0 };
        let size = (spread / f64::from(config.scores.scale) / (config.heads.width as f64).sqrt()).sqrt();
        let width = config.heads.projected();
        let bias = self.values(width, 0.0, size / 3.0);
        let bias = self.backend.vector(bias)?;
        for segments in passes {
            let tokens = segments.iter().map(|segment| segment.new).sum();
            let pass = self.backend.plan(Batch { tokens: vec![0; tokens], segments, ..Batch::default() })?;
            for layer in 0..config.layers.len() {
                let projected = match are_products {
                    false => Product::without_bias(self.rows(tokens, width, size)?),
                    true => Product { rows: self.rounded_rows(tokens, width, size)?, bias: Some(&bias) },
                };
                let heads = self.backend.attend(layer, projected, norms.as_ref(), sinks.as_ref(), &pass)?;
                results.extend(self.read(&[&heads])?);
            }
        }
        Ok(results)
    }

    /// Attends over two examples, the second of which shares its first five tokens with the first.
    pub fn training_attention(&mut self) -> Results {
        // In training, a norm over all heads is applied before attention, with the row-wise kernels.
        let kind = Some(self.backend.config().layers[0].attention.qk_norm).filter(|&kind| kind == QkNorm::EachHead);
        let (norms, sinks) = (self.head_norms(kind.unwrap_or(QkNorm::None))?, self.sinks(2.0)?);
        let (heads, mut results) = (self.backend.config().heads, Vec::new());
        let spans = [ExampleSpan::new(&*self.backend, 0, 0..40)?, ExampleSpan::new(&*self.backend, 5, 40..48)?];
        for index in 0..self.backend.config().layers.len() {
            let (projected, gradient) =
                (self.rows(48, heads.projected(), 2.0)?, self.rows(48, heads.query * heads.width, 1.0)?);
            let layer = || AttentionContext { index, norms: norms.as_ref(), sinks: sinks.as_ref(), spans: &spans };
            let attended = self.backend.attend_examples(layer(), &projected)?;
            results.extend(self.read(&[
                &attended,
                &self.backend.attend_examples_backward(layer(), &projected, &attended, &gradient)?,
            ])?);
        }
        Ok(results)
    }
}
