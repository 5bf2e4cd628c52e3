//! Attention over the KV cache in a few large operations for each layer, however many sequences the pass has.

use super::tiles;
use crate::{
    config::{AttentionKind, Config, Heads},
    scheduler::Batch,
};
use candle_core::{D, DType, Device, Result, Tensor};
use candle_nn::{ops::softmax_last_dim, rotary_emb::rope_thd};

/// The rotary angles and the batched attention products of one forward pass. All layers with the same kind of attention
/// (full or sliding-window) share one view.
pub struct View {
    /// The rotary cosines and sines, both [token, pair].
    pub cos: Tensor,
    pub sin: Tensor,
    launches: Vec<Launch>,
    /// For each token, its index among the queries of all the launches.
    places: Tensor,
}

/// A [`tiles::Launch`] that has been copied to the device.
struct Launch {
    tiles: usize,
    queries: Tensor,
    slots: Tensor,
    /// The attention mask, [1, tile × query, 1, column].
    mask: Tensor,
}

impl View {
    pub fn new(batch: &Batch, kind: &AttentionKind, heads: Heads, device: &Device) -> Result<Self> {
        let tokens = batch.tokens.len();
        let planned = tiles::launches(&batch.segments, kind.window, heads);
        let mut places = vec![0_u32; tokens];
        for (&token, place) in planned.iter().flat_map(|launch| &launch.queries).zip(0..) {
            places[token as usize] = place;
        }
        let upload = |tiles::Launch { tiles, queries, slots, mask }| {
            Ok(Launch {
                tiles,
                mask: Tensor::from_vec(mask, (1, queries.len(), 1, slots.len() / tiles), device)?,
                queries: Tensor::new(queries, device)?,
                slots: Tensor::new(slots, device)?,
            })
        };
        let angles = kind.rope.angles(batch.positions());
        Ok(Self {
            cos: Tensor::from_vec(angles.cos, (tokens, angles.pairs), device)?,
            sin: Tensor::from_vec(angles.sin, (tokens, angles.pairs), device)?,
            launches: planned.into_iter().map(upload).collect::<Result<_>>()?,
            places: Tensor::new(places, device)?,
        })
    }

    /// `queries` are [token, query head, width], and `cache` is [keys' heads ‖ values' heads, slot, width].
    /// The result is [token, query heads × width]. Scores and sums are in f32.
    pub fn attend(&self, queries: &Tensor, cache: &Tensor, sinks: Option<&Tensor>, config: &Config) -> Result<Tensor> {
        let (Heads { query, key_value, width }, tokens) = (config.heads, queries.dim(0)?);
        let group = query / key_value;
        let scale = config.scores.scale / config.scores.cap.unwrap_or(1.0);
        let queries =
            queries.reshape((tokens, key_value, group * width))?.transpose(0, 1)?.affine(scale.into(), 0.0)?;
        let mut results = Vec::new();
        for launch in &self.launches {
            let (products, (_, rows, _, columns)) = (key_value * launch.tiles, launch.mask.dims4()?);
            let gathered = cache.index_select(&launch.slots, 1)?.to_dtype(DType::F32)?;
            let gathered = gathered.reshape((2, products, columns, width))?;
            let queries = queries.index_select(&launch.queries, 1)?.reshape((products, (), width))?;
            let mut scores = queries.matmul(&gathered.get(0)?.transpose(D::Minus2, D::Minus1)?)?;
            if let Some(cap) = config.scores.cap {
                scores = scores.tanh()?.affine(cap.into(), 0.0)?;
            }
            let weights =
                softmax(&scores.reshape((key_value, rows, group, columns))?.broadcast_add(&launch.mask)?, sinks)?;
            let attended = weights.reshape((products, (), columns))?.matmul(&gathered.get(1)?)?;
            results.push(attended.reshape((key_value, rows, group * width))?);
        }
        Tensor::cat(&results, 1)?.index_select(&self.places, 1)?.transpose(0, 1)?.reshape((tokens, query * width))
    }
}

/// The attention weights for `scores`, which is [key-value head, query, head in its group, key]. `sinks` has a score
/// for each query head, which joins its softmax but gets no weight in the result.
pub fn softmax(scores: &Tensor, sinks: Option<&Tensor>) -> Result<Tensor> {
    let Some(sinks) = sinks else { return softmax_last_dim(scores) };
    let (key_value, queries, group, keys) = scores.dims4()?;
    let sinks = sinks.reshape((key_value, 1, group, 1))?.broadcast_as((key_value, queries, group, 1))?;
    softmax_last_dim(&Tensor::cat(&[scores, &sinks], 3)?.contiguous()?)?.narrow(3, 0, keys)?.contiguous()
}

/// Applies RoPE to `heads`, which is [token, head, width]. `cos` and `sin` are [token, pair].
pub fn rotate(heads: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    let (rotary, width) = (2 * cos.dim(1)?, heads.dim(2)?);
    let rotated = rope_thd(&heads.narrow(2, 0, rotary)?.contiguous()?.unsqueeze(0)?, cos, sin)?;
    match width - rotary {
        0 => rotated.squeeze(0),
        unrotated => Tensor::cat(&[rotated.squeeze(0)?, heads.narrow(2, rotary, unrotated)?], 2)?.contiguous(),
    }
}
