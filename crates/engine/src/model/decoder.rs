//! The decoder-only transformer that serves every family and device. Its fields are named after the checkpoint's keys.

use crate::{
    backends::{AffineSource, Backend, MatrixRole, WeightStore},
    config::Config,
    layers::{DecoderLayer, InferenceHooks, Loader, normed},
    sampling::{LogitsQuery, Reading},
    scheduler::{Batch, Slot},
    weights::{EMBEDDING, MatrixSource, WeightSource, Weights},
};
use domain::Result;

const LM_HEAD: &str = "lm_head.weight";

pub struct Decoder<B: WeightStore> {
    pub backend: B,
    pub embed_tokens: B::Matrix,
    pub layers: Vec<DecoderLayer<B>>,
    pub norm: B::Vector,
    /// `None` if the output matrix is tied to the embedding.
    lm_head: Option<B::Matrix>,
}

impl<B: WeightStore> Decoder<B> {
    pub fn load(backend: B, weights: impl WeightSource) -> Result<Self> {
        let mut loader = Loader { backend, weights };
        let Config { vocabulary, hidden, tied_embeddings, logit_scale, .. } = *loader.config();
        let layers = (0..loader.config().layers.len())
            .map(|index| DecoderLayer::load(&mut loader, index))
            .collect::<Result<_>>()?;
        // Scaling the final norm scales the logits.
        let norm = loader.norm("model.norm", hidden, logit_scale)?;
        let embedding = loader.weights.stacked(&[(EMBEDDING.into(), vocabulary)], hidden)?;
        let (embed_tokens, lm_head) = if tied_embeddings {
            (loader.matrix(&embedding, MatrixRole::Logits)?, None)
        } else {
            let head = loader.weights.stacked(&[(LM_HEAD.into(), vocabulary)], hidden)?;
            (loader.matrix(&embedding, MatrixRole::Hidden)?, Some(loader.matrix(&head, MatrixRole::Logits)?))
        };
        loader.weights.finish()?;
        Ok(Self { backend: loader.backend, embed_tokens, layers, norm, lm_head })
    }
}

impl<B: Backend> Decoder<B> {
    /// Computes the batch's new tokens, and stores their keys, values and final hidden states in their cache slots.
    /// Returns those states too.
    pub fn forward(&mut self, batch: Batch, hooks: &mut impl InferenceHooks<B>) -> candle_core::Result<B::Rows> {
        let backend = &mut self.backend;
        let mut residual = backend.embed(&batch.tokens, &self.embed_tokens)?; // [token, hidden]
        let pass = backend.plan(batch)?;
        let mut input = normed(backend, &residual, self.layers[0].input_norm())?;
        for (index, layer) in self.layers.iter().enumerate() {
            let next_norm = self.layers.get(index + 1).map_or(Some(&self.norm), DecoderLayer::input_norm);
            let (output, output_normed) = layer.forward(backend, hooks, &pass, (residual, input), next_norm)?;
            let is_changed;
            (residual, is_changed) = hooks.edit_residual(backend, index, output)?;
            input = if is_changed { normed(backend, &residual, next_norm)? } else { output_normed };
        }
        backend.store_states(&input, &pass).map(|()| input)
    }

    /// The output matrix, which turns a final hidden state into logits.
    pub fn head(&self) -> &B::Matrix {
        self.lm_head.as_ref().unwrap_or(&self.embed_tokens)
    }

    /// Computes the logits at some cached positions, each a slot and a temperature, and answers `queries` about them.
    /// Returns `None` if any logit is NaN or infinite.
    pub fn read_logits(
        &self,
        positions: &[(Slot, f32)],
        queries: &[LogitsQuery],
    ) -> candle_core::Result<Option<Vec<Reading>>> {
        let (slots, temperatures): (Vec<Slot>, Vec<f32>) = positions.iter().copied().unzip();
        self.backend.read_logits(&self.backend.logits(&slots, self.head())?, &temperatures, queries)
    }
}

/// Checks that the weights have exactly the names, shapes and types that the configuration implies.
///
/// If a model with tied embeddings also stores a copy of its embedding, the copy is removed from `weights` here, so
/// that loading need not compare the two again.
pub fn check_weights(config: &Config, weights: &mut Weights) -> Result<()> {
    if config.tied_embeddings {
        let embedding = weights.clone().stacked(&[(EMBEDDING.into(), config.vocabulary)], config.hidden)?;
        weights.drop_copy(LM_HEAD, &embedding)?;
    }
    Decoder::load(NullStore(config), weights.clone()).map(drop)
}

/// Discards every weight, so that loading into it only validates a checkpoint.
struct NullStore<'a>(&'a Config);

impl WeightStore for NullStore<'_> {
    type Matrix = ();
    type Vector = ();
    type Experts = ();

    fn config(&self) -> &Config {
        self.0
    }

    fn matrix(&self, _: &dyn MatrixSource, _: MatrixRole) -> candle_core::Result<()> {
        Ok(())
    }

    fn experts(&self, _: Vec<AffineSource<impl MatrixSource>>) -> candle_core::Result<()> {
        Ok(())
    }

    fn vector(&self, _: Vec<f32>) -> candle_core::Result<()> {
        Ok(())
    }
}
