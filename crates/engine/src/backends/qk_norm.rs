//! OLMo's QK-norm, which normalises all of a token's queries as one vector, and its keys as another. Norms of single
//! heads are instead fused into each backend's attention.

use super::{Backend, HeadNorms, Product, TrainingBackend, WeightStore};
use crate::config::QkNorm;
use candle_core::Result;

type MaybeNorms<'a, B> = Option<&'a HeadNorms<<B as WeightStore>::Vector>>;

/// The start of `Backend::attend`, for a backend that fuses neither the bias nor this norm. Returns the projections
/// after both, and the norms that remain to be applied to each head.
pub fn before_heads<'a, B: Backend>(
    backend: &B,
    layer: usize,
    projected: Product<B>,
    norms: MaybeNorms<'a, B>,
) -> Result<(B::Rows, MaybeNorms<'a, B>)> {
    let projected = projected.biased(backend)?;
    match (norms, backend.config().layers[layer].attention.qk_norm) {
        (Some(norms), QkNorm::AllHeads) => Ok((forward(backend, norms, &projected)?, None)),
        _ => Ok((projected, norms)),
    }
}

/// `projected` and the result are [token, queries ‖ keys ‖ values].
pub fn forward<B: Backend>(backend: &B, norms: &HeadNorms<B::Vector>, projected: &B::Rows) -> Result<B::Rows> {
    let [queries, keys, values] = split(backend, projected)?;
    backend.join_columns(&[backend.norm(&queries, &norms.query)?, backend.norm(&keys, &norms.key)?, values])
}

/// Takes the gradient of the result of [`forward`], and returns the gradient of `projected`.
pub fn backward<B: TrainingBackend>(
    backend: &B,
    norms: &HeadNorms<B::Vector>,
    projected: &B::Rows,
    gradient: &B::Rows,
) -> Result<B::Rows> {
    let ([queries, keys, _], [grad_queries, grad_keys, grad_values]) =
        (split(backend, projected)?, split(backend, gradient)?);
    let grad_queries = backend.norm_backward(&grad_queries, &queries, &norms.query)?;
    backend.join_columns(&[grad_queries, backend.norm_backward(&grad_keys, &keys, &norms.key)?, grad_values])
}

fn split<B: Backend>(backend: &B, x: &B::Rows) -> Result<[B::Rows; 3]> {
    let heads = backend.config().heads;
    let columns = |first: usize, count: usize| backend.columns(x, first * heads.width..(first + count) * heads.width);
    Ok([
        columns(0, heads.query)?,
        columns(heads.query, heads.key_value)?,
        columns(heads.query + heads.key_value, heads.key_value)?,
    ])
}
