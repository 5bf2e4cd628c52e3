//! Attention over the cache in a few large operations for each layer, however many rows the pass has.

use super::tiles;
use crate::{
    config::{Config, Heads, Reach},
    scheduler::Batch,
};
use candle_core::{D, DType, Device, Result, Tensor};
use candle_nn::{ops::softmax_last_dim, rotary_emb::rope_thd};

/// A pass as one kind of layer sees it.
pub struct View {
    /// Each [token, pair].
    pub cos: Tensor,
    pub sin: Tensor,
    launches: Vec<Launch>,
    /// For each token, its place among all the launches' queries.
    places: Tensor,
}

/// [`tiles::Launch`], on the device.
struct Launch {
    tiles: usize,
    queries: Tensor,
    slots: Tensor,
    /// [1, tile × query, 1, column]
    mask: Tensor,
}

impl View {
    pub fn new(batch: &Batch, reach: &Reach, heads: Heads, device: &Device) -> Result<Self> {
        let tokens = batch.tokens.len();
        let planned = tiles::launches(&batch.runs, reach.window, heads);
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
        let angles = reach.rope.angles(batch);
        Ok(Self {
            cos: Tensor::from_vec(angles.cos, (tokens, angles.pairs), device)?,
            sin: Tensor::from_vec(angles.sin, (tokens, angles.pairs), device)?,
            launches: planned.into_iter().map(upload).collect::<Result<_>>()?,
            places: Tensor::new(places, device)?,
        })
    }

    /// `queries` are [token, query head, width], and `cache` is [keys' heads ‖ values' heads, slot, width].
    /// The result is [token, query heads × width]. Scores and sums are in f32.
    pub fn attend(&self, queries: &Tensor, cache: &Tensor, config: &Config) -> Result<Tensor> {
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
                softmax_last_dim(&scores.reshape((key_value, rows, group, columns))?.broadcast_add(&launch.mask)?)?;
            let mixed = weights.reshape((products, (), columns))?.matmul(&gathered.get(1)?)?;
            results.push(mixed.reshape((key_value, rows, group * width))?);
        }
        Tensor::cat(&results, 1)?.index_select(&self.places, 1)?.transpose(0, 1)?.reshape((tokens, query * width))
    }
}

/// Turns [token, head, width] by the angles [token, pair].
pub fn rotate(heads: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    let (turned, width) = (2 * cos.dim(1)?, heads.dim(2)?);
    let rotated = rope_thd(&heads.narrow(2, 0, turned)?.contiguous()?.unsqueeze(0)?, cos, sin)?;
    match width - turned {
        0 => rotated.squeeze(0),
        still => Tensor::cat(&[rotated.squeeze(0)?, heads.narrow(2, turned, still)?], 2)?.contiguous(),
    }
}
