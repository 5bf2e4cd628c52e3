//! Erases a passage from a copy of every layer's `down_proj` (Tutek et al., 2025). The model's own are only read.

use super::{
    Example, Learner,
    adam::Adam,
    backward::{Pass, Totals, Trained, Worn},
    layout::passes,
};
use crate::{
    ModelMetadata,
    decoder::{Decoder, Layer, Proj},
};
use candle_core::Result;
use domain::{
    Error,
    model::unlearning::{MOST_RETAINED, Npo, Passage, UnlearnRequest},
    parse::steps::Span,
};

/// An unlearning's texts, as tokens. Each example's reply is its step.
pub struct Forgetting {
    forget: Example,
    /// The indexes of the step's tokens that are targets, and of its others.
    targets: Vec<usize>,
    others: Vec<usize>,
    retain: Vec<Example>,
    npo: Npo,
}

/// Where the weights stand.
#[derive(Clone, Copy)]
pub struct Standing {
    /// There is none after the last update.
    pub loss: Option<f64>,
    /// The mean over the step's tokens.
    pub log_prob: f64,
    pub tokens_computed: usize,
}

/// One unlearning under way.
pub struct Eraser<B: Learner> {
    lesson: Forgetting,
    updates: usize,
    /// Each layer's `down_proj` in f32, and Adam's moments.
    layers: Vec<(B::Rows, [B::Rows; 2])>,
    /// The loss's, at these weights.
    gradients: Totals<B>,
    /// The targets' summed log-probability, and the retained positions' logits by pass and chunk.
    original: (f64, Vec<Vec<B::Rows>>),
}

/// A passage's tokens, and the indexes of those that overlap one of `words`.
pub fn tokenised(outline: &ModelMetadata, passage: &Passage, words: &[Span]) -> domain::Result<(Example, Vec<usize>)> {
    let (before, (tokens, spans)) =
        (passage.prompt.len(), outline.tokenizer.tokens.encode_with_spans(&passage.text())?);
    outline.check_tokens(tokens.iter())?;
    let first = spans.iter().position(|span| span.end > before + passage.start).filter(|&first| first > 0);
    let first = first.ok_or_else(|| Error::Input("a step to unlearn needs a prompt and some text".into()))?;
    let overlaps =
        |token: &Span| words.iter().any(|word| token.start < before + word.end && token.end > before + word.start);
    let targets = (first..tokens.len()).filter(|&index| overlaps(&spans[index])).collect();
    let example = Example::after(&outline.tokenizer.tokens.encode(&passage.prompt)?, tokens, outline.config.context)?;
    Ok((Example { reply: first, ..example }, targets))
}

impl Forgetting {
    pub fn new(
        outline: &ModelMetadata,
        UnlearnRequest { forget, words, retain, npo, .. }: &UnlearnRequest,
    ) -> domain::Result<Self> {
        let (forget, targets) = tokenised(outline, forget, words)?;
        let others = forget.reply_tokens().filter(|index| targets.binary_search(index).is_err()).collect();
        let retained = |passage| {
            let (mut example, _) = tokenised(outline, passage, &[])?;
            example.tokens.truncate(example.reply + MOST_RETAINED);
            Ok(example)
        };
        Ok(Self {
            forget,
            targets,
            others,
            retain: retain.iter().map(retained).collect::<domain::Result<_>>()?,
            npo: *npo,
        })
    }
}

impl<B: Learner> Eraser<B> {
    pub fn new(decoder: &Decoder<B>, lesson: Forgetting) -> Result<Self> {
        let (on, config) = (&decoder.backend, decoder.backend.config());
        let zeros = || on.zeros(config.hidden, config.intermediate);
        let copied =
            |layer: &Layer<B>| Ok((on.widened(&layer.linears[Proj::Down as usize].weight)?, [zeros()?, zeros()?]));
        let layers = decoder.layers.iter().map(copied).collect::<Result<_>>()?;
        Ok(Self { lesson, updates: 0, layers, gradients: Totals::<B>::new(), original: (0.0, Vec::new()) })
    }

    /// The weights as they stand, for the backend's product.
    pub fn downs(&self, decoder: &Decoder<B>) -> Result<Vec<B::Matrix>> {
        let originals = decoder.layers.iter().map(|layer| &layer.linears[Proj::Down as usize].weight);
        self.layers
            .iter()
            .zip(originals)
            .map(|((weight, _), original)| decoder.backend.holding(weight, original))
            .collect()
    }

    /// One step of AdamW along the gradient that `evaluate` left. The rate falls linearly.
    pub fn update(&mut self, on: &B) -> Result<()> {
        let Npo { learning_rate, iterations, weight_decay, .. } = self.lesson.npo;
        let rate = learning_rate * (1.0 - self.updates as f64 / iterations as f64);
        self.updates += 1;
        let adam = Adam { step: self.updates, rate, weight_decay };
        let mut layers = self.layers.iter_mut().zip(std::mem::take(&mut self.gradients).into_values());
        layers.try_for_each(|((weight, moments), gradient)| on.update(adam, weight, moments, &gradient[0]))
    }

    /// With `worn` holding its `downs`. Unless the last update has been made, it also takes the loss's gradient.
    pub fn evaluate(&mut self, decoder: &Decoder<B>, worn: Worn<B>, tape_bytes: usize) -> Result<Standing> {
        let (on, Forgetting { forget, targets, others, npo, .. }) = (&decoder.backend, &self.lesson);
        let (is_last, examples) = (self.updates == npo.iterations, [forget]);
        let pass = Pass::new(decoder, worn, &examples)?;
        let forward = pass.forward(if is_last { 0 } else { tape_bytes })?;
        let (surprise, of_surprise) =
            pass.loss(&forward, &pass.layout.predicting([targets.iter().copied()]), |_, logits, tokens| {
                on.cross_entropy(logits, tokens)
            })?;
        let mut whole = surprise;
        for (positions, tokens) in pass.layout.predicting([others.iter().copied()]).chunks() {
            whole += on.cross_entropy(pass.logits(&forward, positions)?, tokens)?.0;
        }
        let (log_prob, tokens_computed) = (-whole / forget.reply_tokens().len() as f64, forget.given().len());
        if is_last {
            return Ok(Standing { loss: None, log_prob, tokens_computed });
        }
        if self.updates == 0 {
            self.original.0 = -surprise;
        }
        // With x = beta r, the loss is (2 / beta) softplus(x), and its slope in r is 2 sigmoid(x).
        let x = npo.beta * (-surprise - self.original.0);
        let (forgetting, slope) = (2.0 / npo.beta * (x.max(0.0) + (-x.abs()).exp().ln_1p()), 2.0 / (1.0 + (-x).exp()));
        let gradient = on.scaled(&of_surprise, -slope)?;
        pass.backward(forward, &gradient, Trained::Downs, &mut self.gradients)?;

        let (retaining, retained) = self.retain(decoder, worn, tape_bytes)?;
        Ok(Standing { loss: Some(forgetting + retaining), log_prob, tokens_computed: tokens_computed + retained })
    }

    /// The weighted mean of KL(original ‖ now) over the retained positions, and the tokens that it computed. It adds
    /// its gradient to the other's.
    fn retain(&mut self, decoder: &Decoder<B>, worn: Worn<B>, tape_bytes: usize) -> Result<(f64, usize)> {
        let (on, examples) = (&decoder.backend, Vec::from_iter(&self.lesson.retain));
        let (mut loss, mut computed) = (0.0, 0);
        let positions: usize = examples.iter().map(|example| example.reply_tokens().len()).sum();
        let weight = self.lesson.npo.retain_weight / positions as f64;
        for (index, together) in passes(on, &examples).into_iter().enumerate() {
            let pass = Pass::new(decoder, worn, together)?;
            let targets = pass.layout.predicting(together.iter().map(|example| example.reply_tokens()));
            computed += pass.layout.rows();
            // These are the original's, at which the divergence and its gradient are zero.
            if self.updates == 0 {
                let forward = pass.forward(0)?;
                let own = targets.chunks().map(|(positions, _)| pass.logits(&forward, positions));
                self.original.1.push(own.collect::<Result<_>>()?);
                continue;
            }
            let forward = pass.forward(tape_bytes)?;
            let (own, gradient) = pass.loss(&forward, &targets, |chunk, logits, _| {
                on.divergence(logits, &self.original.1[index][chunk], weight)
            })?;
            pass.backward(forward, &gradient, Trained::Downs, &mut self.gradients)?;
            loss += weight * own;
        }
        Ok((loss, computed))
    }
}
