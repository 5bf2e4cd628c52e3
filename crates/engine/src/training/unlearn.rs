//! Unlearns a reasoning step with negative preference optimisation (NPO), plus a KL term that keeps the model's
//! predictions on other, retained steps (Tutek et al., 2025). It trains a copy of every layer's `down_proj`, and never
//! changes the model's own weights.

use super::{
    example::Example,
    layout::passes,
    pass::{GradientSums, Trained, TrainingPass},
};
use crate::{
    backends::{Adam, TrainingBackend},
    layers::{DecoderLayer, down_proj_shape},
    model::{Decoder, ModelMetadata},
    overlays::TrainingOverlays,
};
use candle_core::Result;
use domain::{
    Error,
    model::unlearning::{MAX_RETAINED_TOKENS, Npo, Passage, UnlearnRequest},
    parse::steps::Span,
};

/// The tokenised texts and the settings of one unlearning. Each example's reply is a reasoning step.
pub struct UnlearnData {
    forget: Example,
    /// The indexes of the step's tokens that the forget loss applies to.
    targets: Vec<usize>,
    /// The indexes of the step's remaining tokens.
    others: Vec<usize>,
    retain: Vec<Example>,
    npo: Npo,
}

/// The loss and the step's log-probability under the current weights.
#[derive(Clone, Copy)]
pub struct UnlearnStatus {
    /// `None` after the last update, when no gradient is needed.
    pub loss: Option<f64>,
    /// The mean log-probability of the step's tokens.
    pub log_prob: f64,
    pub tokens_computed: usize,
}

/// The state of an unlearning in progress.
pub struct Unlearner<B: TrainingBackend> {
    data: UnlearnData,
    updates: usize,
    /// Each layer's `down_proj` in f32, and Adam's moments.
    layers: Vec<(B::Rows, [B::Rows; 2])>,
    /// The loss's gradients at the current weights.
    gradients: GradientSums<B>,
    /// The original model's outputs: the targets' summed log-probability, and the logits at the retained positions, by
    /// pass and chunk.
    original: (f64, Vec<Vec<B::Rows>>),
}

/// Tokenises a passage. Also returns the indexes of the tokens that overlap one of `words`.
pub fn tokenised(metadata: &ModelMetadata, passage: &Passage, words: &[Span]) -> domain::Result<(Example, Vec<usize>)> {
    let (before, (tokens, spans)) =
        (passage.prompt.len(), metadata.tokenizer.tokens.encode_with_spans(&passage.text())?);
    metadata.check_tokens(tokens.iter())?;
    let first = spans.iter().position(|span| span.end > before + passage.start).filter(|&first| first > 0);
    let first = first.ok_or_else(|| Error::Input("a step to unlearn needs a prompt and some text".into()))?;
    let overlaps =
        |token: &Span| words.iter().any(|word| token.start < before + word.end && token.end > before + word.start);
    let targets = (first..tokens.len()).filter(|&index| overlaps(&spans[index])).collect();
    let example = Example::after(&metadata.tokenizer.tokens.encode(&passage.prompt)?, tokens, metadata.config.context)?;
    Ok((Example { reply: first, ..example }, targets))
}

impl UnlearnData {
    pub fn new(
        metadata: &ModelMetadata,
        UnlearnRequest { forget, words, retain, npo, .. }: &UnlearnRequest,
    ) -> domain::Result<Self> {
        metadata.check_unlearning()?;
        let (forget, targets) = tokenised(metadata, forget, words)?;
        let others = forget.reply_tokens().filter(|index| targets.binary_search(index).is_err()).collect();
        let retained = |passage| {
            let (mut example, _) = tokenised(metadata, passage, &[])?;
            example.tokens.truncate(example.reply + MAX_RETAINED_TOKENS);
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

impl<B: TrainingBackend> Unlearner<B> {
    pub fn new(decoder: &Decoder<B>, data: UnlearnData) -> Result<Self> {
        let (backend, config) = (&decoder.backend, decoder.backend.config());
        let copied = |layer: &DecoderLayer<B>| {
            let (outputs, inputs) = down_proj_shape(config);
            let zeros = || backend.zeros(outputs, inputs);
            Ok((backend.matrix_to_f32(&layer.mlp.down_proj()?.base.weight)?, [zeros()?, zeros()?]))
        };
        let layers = decoder.layers.iter().map(copied).collect::<Result<_>>()?;
        Ok(Self { data, updates: 0, layers, gradients: GradientSums::<B>::new(), original: (0.0, Vec::new()) })
    }

    /// Each layer's current `down_proj`, in the form that the backend multiplies by.
    pub fn downs(&self, decoder: &Decoder<B>) -> Result<Vec<B::Matrix>> {
        self.layers
            .iter()
            .zip(&decoder.layers)
            .map(|((weight, _), layer)| decoder.backend.matrix_from_f32(weight, &layer.mlp.down_proj()?.base.weight))
            .collect()
    }

    /// Takes one step of AdamW with the gradients that `evaluate` computed. The learning rate decays linearly.
    pub fn update(&mut self, backend: &B) -> Result<()> {
        let Npo { learning_rate, iterations, weight_decay, .. } = self.data.npo;
        let rate = learning_rate * (1.0 - self.updates as f64 / iterations as f64);
        self.updates += 1;
        let adam = Adam { step: self.updates, rate, weight_decay };
        let mut layers = self.layers.iter_mut().zip(std::mem::take(&mut self.gradients).into_values());
        layers.try_for_each(|((weight, moments), gradient)| backend.adam_step(adam, weight, moments, &gradient[0]))
    }

    /// Evaluates the current weights, and computes the loss's gradients unless the last update has been made.
    /// `overlays` must hold the matrices from [`Self::downs`]. After a failure it can be called again.
    pub fn evaluate(
        &mut self,
        decoder: &Decoder<B>,
        overlays: TrainingOverlays<B>,
        tape_bytes: usize,
    ) -> Result<UnlearnStatus> {
        self.gradients.clear();
        if self.updates == 0 {
            self.original.1.clear();
        }
        let (backend, UnlearnData { forget, targets, others, npo, .. }) = (&decoder.backend, &self.data);
        let (is_last, examples) = (self.updates == npo.iterations, [forget]);
        let pass = TrainingPass::new(decoder, overlays, &examples)?;
        let forward = pass.forward(if is_last { 0 } else { tape_bytes })?;
        let (nll, grad_nll) =
            pass.loss(&forward, &pass.layout.predicting([targets.iter().copied()]), |_, logits, tokens| {
                backend.cross_entropy(logits, tokens)
            })?;
        let mut step_nll = nll;
        for (positions, tokens) in pass.layout.predicting([others.iter().copied()]).chunks() {
            step_nll += pass.cross_entropy(&forward, positions, tokens)?.0.into_iter().sum::<f64>();
        }
        let (log_prob, tokens_computed) = (-step_nll / forget.reply_tokens().len() as f64, forget.given().len());
        if is_last {
            return Ok(UnlearnStatus { loss: None, log_prob, tokens_computed });
        }
        if self.updates == 0 {
            self.original.0 = -nll;
        }
        // Let r be the targets' log-probability minus its original value, and x = beta r. The NPO loss is (2 / beta)
        // softplus(x), and its derivative in r is 2 sigmoid(x).
        let x = npo.beta * (-nll - self.original.0);
        let (forget_loss, slope) = (2.0 / npo.beta * (x.max(0.0) + (-x.abs()).exp().ln_1p()), 2.0 / (1.0 + (-x).exp()));
        let gradient = backend.scaled(&grad_nll, -slope)?;
        pass.backward(forward, &gradient, Trained::Downs, &mut self.gradients)?;

        let (retain_loss, retained) = self.retain(decoder, overlays, tape_bytes)?;
        Ok(UnlearnStatus {
            loss: Some(forget_loss + retain_loss),
            log_prob,
            tokens_computed: tokens_computed + retained,
        })
    }

    /// Adds the gradient of the retain loss to `self.gradients`. That loss is the weighted mean of KL(original ‖
    /// current) over the retained positions. Returns the loss and the number of tokens computed.
    fn retain(
        &mut self,
        decoder: &Decoder<B>,
        overlays: TrainingOverlays<B>,
        tape_bytes: usize,
    ) -> Result<(f64, usize)> {
        let (backend, examples) = (&decoder.backend, Vec::from_iter(&self.data.retain));
        let (mut loss, mut computed) = (0.0, 0);
        let positions: usize = examples.iter().map(|example| example.reply_tokens().len()).sum();
        let weight = self.data.npo.retain_weight / positions as f64;
        for (index, packed) in passes(backend, &examples).into_iter().enumerate() {
            let pass = TrainingPass::new(decoder, overlays, packed)?;
            let targets = pass.layout.predicting(packed.iter().map(|example| example.reply_tokens()));
            computed += pass.layout.rows();
            // Before the first update the weights are the original ones, so the divergence and its gradient are zero.
            // The logits are saved as the reference.
            if self.updates == 0 {
                let forward = pass.forward(0)?;
                let logits = targets.chunks().map(|(positions, _)| pass.logits(&forward, positions));
                self.original.1.push(logits.collect::<Result<_>>()?);
                continue;
            }
            let forward = pass.forward(tape_bytes)?;
            let (divergence_sum, gradient) = pass.loss(&forward, &targets, |chunk, logits, _| {
                backend.kl_divergence(logits, &self.original.1[index][chunk], weight)
            })?;
            pass.backward(forward, &gradient, Trained::Downs, &mut self.gradients)?;
            loss += weight * divergence_sum;
        }
        Ok((loss, computed))
    }
}
