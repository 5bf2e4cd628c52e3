//! Erases a passage from a copy of every layer's `down_proj` (Tutek et al., 2025). The model's own are only read.

use super::{
    Example, Learner,
    adam::Adam,
    backward::{Pass, Totals, Trained, Worn, passes},
};
use crate::{
    Outline,
    decoder::{Decoder, Proj},
};
use candle_core::{Result, Tensor};
use domain::{
    Error,
    steps::Span,
    unlearning::{MOST_RETAINED, Npo, Passage, Unlearn},
};
use rayon::prelude::*;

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
pub struct Eraser {
    lesson: Forgetting,
    updates: usize,
    /// Each layer's `down_proj` in f32, and Adam's moments.
    layers: Vec<(Tensor, [Tensor; 2])>,
    /// The loss's, at these weights.
    gradients: Totals,
    /// The targets' summed log-probability, and the retained positions' log-probabilities by pass and chunk.
    original: (f64, Vec<Vec<Tensor>>),
}

/// A passage's tokens, and the indexes of those that overlap one of `words`.
pub fn tokenised(outline: &Outline, passage: &Passage, words: &[Span]) -> domain::Result<(Example, Vec<usize>)> {
    let (before, (tokens, spans)) = (passage.prompt.len(), outline.tokens.encode_with_spans(&passage.text())?);
    outline.check_tokens(tokens.iter())?;
    let first = spans.iter().position(|span| span.end > before + passage.start).filter(|&first| first > 0);
    let first = first.ok_or_else(|| Error::Input("a step to unlearn needs a prompt and some text".into()))?;
    let overlaps =
        |token: &Span| words.iter().any(|word| token.start < before + word.end && token.end > before + word.start);
    let targets = (first..tokens.len()).filter(|&index| overlaps(&spans[index])).collect();
    let example = Example::after(&outline.tokens.encode(&passage.prompt)?, tokens, outline.config.context)?;
    Ok((Example { reply: first, ..example }, targets))
}

impl Forgetting {
    pub fn new(outline: &Outline, Unlearn { forget, words, retain, npo, .. }: &Unlearn) -> domain::Result<Self> {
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

impl Eraser {
    pub fn new<B: Learner>(decoder: &Decoder<B>, lesson: Forgetting) -> Result<Self> {
        let copied = |layer: &crate::decoder::Layer<B>| {
            let weight = decoder.backend.widened(&layer.linears[Proj::Down as usize].weight)?;
            let zeros = weight.zeros_like()?;
            Ok((weight, [zeros.clone(), zeros]))
        };
        let layers = decoder.layers.iter().map(copied).collect::<Result<_>>()?;
        Ok(Self { lesson, updates: 0, layers, gradients: Totals::new(), original: Default::default() })
    }

    /// The weights as they stand, for the backend's product.
    pub fn downs<B: Learner>(&self, on: &B) -> Result<Vec<B::Matrix>> {
        self.layers.iter().map(|(weight, _)| on.holding(weight)).collect()
    }

    /// One step of AdamW along the gradient that `evaluate` left. The rate falls linearly.
    pub fn update(&mut self) -> Result<()> {
        let Npo { learning_rate, iterations, weight_decay, .. } = self.lesson.npo;
        let rate = learning_rate * (1.0 - self.updates as f64 / iterations as f64);
        self.updates += 1;
        let (adam, is_cpu) = (Adam { step: self.updates, rate, weight_decay }, self.layers[0].0.device().is_cpu());
        let work: Vec<_> = self.layers.iter_mut().zip(std::mem::take(&mut self.gradients).into_values()).collect();
        let update =
            |((weight, moments), gradient): (&mut (Tensor, _), Vec<Tensor>)| adam.update(weight, moments, &gradient[0]);
        // A GPU's stream belongs to one thread.
        if is_cpu { work.into_par_iter().try_for_each(update) } else { work.into_iter().try_for_each(update) }
    }

    /// With `worn` holding its `downs`. Unless the last update has been made, it also takes the loss's gradient.
    pub fn evaluate<B: Learner>(&mut self, decoder: &Decoder<B>, worn: Worn<B>, tape_bytes: usize) -> Result<Standing> {
        let (on, Forgetting { forget, targets, others, npo, .. }) = (&decoder.backend, &self.lesson);
        let (is_last, examples) = (self.updates == npo.iterations, [forget]);
        let pass = Pass::new(decoder, worn, &examples)?;
        let forward = pass.forward(if is_last { 0 } else { tape_bytes })?;
        let (surprise, of_surprise) =
            pass.loss(&forward, &pass.predicting([targets.iter().copied()]), |_, logits, tokens| {
                on.cross_entropy(logits, tokens)
            })?;
        let mut whole = surprise;
        for (positions, tokens) in pass.predicting([others.iter().copied()]).chunks() {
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
        let gradient = on.rows(&(on.tensor(&of_surprise)? * -slope)?)?;
        pass.backward(forward, &gradient, Trained::Downs, &mut self.gradients)?;

        let retained: usize = self.lesson.retain.iter().map(|example| example.given().len()).sum();
        let loss = Some(forgetting + self.retain(decoder, worn, tape_bytes)?);
        Ok(Standing { loss, log_prob, tokens_computed: tokens_computed + retained })
    }

    /// The weighted mean of KL(original ‖ now) over the retained positions. It adds its gradient to the other's.
    fn retain<B: Learner>(&mut self, decoder: &Decoder<B>, worn: Worn<B>, tape_bytes: usize) -> Result<f64> {
        let (on, examples, mut loss) = (&decoder.backend, Vec::from_iter(&self.lesson.retain), 0.0);
        let positions: usize = examples.iter().map(|example| example.reply_tokens().len()).sum();
        let weight = self.lesson.npo.retain_weight / positions as f64;
        for (index, together) in passes(on, &examples).into_iter().enumerate() {
            let pass = Pass::new(decoder, worn, together)?;
            let targets = pass.predicting(together.iter().map(|example| example.reply_tokens()));
            // These are the original's, at which the divergence and its gradient are zero.
            if self.updates == 0 {
                let forward = pass.forward(0)?;
                let own =
                    targets.chunks().map(|(positions, _)| Ok(log_probs(on, &pass.logits(&forward, positions)?)?.0));
                self.original.1.push(own.collect::<Result<_>>()?);
                continue;
            }
            let forward = pass.forward(tape_bytes)?;
            let (own, gradient) = pass.loss(&forward, &targets, |chunk, logits, _| {
                let ((now, slope), original) = (log_probs(on, &logits)?, &self.original.1[index][chunk]);
                let probs = original.exp()?;
                let each = (&probs * (original - &now)?)?.sum(1)?.to_vec1::<f32>()?;
                let gradient = ((now.exp()? - probs)? * weight)?;
                let gradient = slope.map_or(Ok(gradient.clone()), |slope| gradient * slope)?;
                Ok((weight * each.into_iter().map(f64::from).sum::<f64>(), on.rows(&gradient)?))
            })?;
            pass.backward(forward, &gradient, Trained::Downs, &mut self.gradients)?;
            loss += own;
        }
        Ok(loss)
    }
}

fn log_probs<B: Learner>(on: &B, logits: &B::Rows) -> Result<(Tensor, Option<Tensor>)> {
    super::learner::log_probs(on.tensor(logits)?, on.config().logit_cap)
}
