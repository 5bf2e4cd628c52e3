//! Measures how much attention each passage receives from later passages, in every head.
//!
//! The inference kernels never hold attention weights. So this uses training's forward pass, one layer at a time, and
//! computes the weights again from each layer's queries and keys.

use super::text::InspectedText;
use crate::{
    backends::TrainingBackend,
    model::Decoder,
    overlays::TrainingOverlays,
    training::{Example, TrainingPass},
};
use candle_core::Result;

/// See `InspectableModel::attention_received`.
pub fn attention_received<B: TrainingBackend>(
    decoder: &Decoder<B>,
    overlays: TrainingOverlays<B>,
    InspectedText { tokens, spans, overlay }: &InspectedText,
    gap: usize,
) -> Result<Vec<Vec<Vec<f64>>>> {
    // An example's last token is not computed, so any token will do there.
    let steered_from = overlay.as_ref().map_or(0, |(_, from)| *from);
    let example = Example { tokens: [tokens, &[0][..]].concat(), reply: 1, steered_from };
    let (config, receiving) = (decoder.backend.config(), spans.len().saturating_sub(gap));
    let mut received = vec![vec![vec![0.0; receiving]; config.heads.query]; config.layers.len()];
    TrainingPass::new(decoder, overlays, &[&example])?.each_attention_row(|layer, row| {
        let sender = spans.partition_point(|span| span.end <= row.query);
        if !spans.get(sender).is_some_and(|span| span.contains(&row.query)) {
            return;
        }
        let totals = received[layer][row.head].iter_mut().zip(spans).enumerate();
        for (index, (total, span)) in totals.take((sender + 1).saturating_sub(gap)) {
            let [start, end] = [span.start, span.end].map(|key| key.saturating_sub(row.first_key));
            let pairs = span.len().max(1) * spans[sender].len() * (receiving - index);
            *total += f64::from(row.weights[start..end].iter().sum::<f32>()) / pairs as f64;
        }
    })?;
    Ok(received)
}
