//! OLMo's QK-norm, which normalises all of a token's queries as one vector, and its keys as another. Norms of single
//! heads are instead fused into each backend's attention.

use crate::backends::{Backend, HeadNorms, TrainingBackend};
use candle_core::{Result, Tensor};

/// `projected` and the result are [token, queries ‖ keys ‖ values].
pub fn forward<B: Backend>(backend: &B, norms: &HeadNorms<B::Vector>, projected: &B::Rows) -> Result<B::Rows> {
    let [queries, keys, values] = split(backend, projected)?;
    join(backend, [backend.norm(&queries, &norms.query)?, backend.norm(&keys, &norms.key)?, values])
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
    join(backend, [grad_queries, backend.norm_backward(&grad_keys, &keys, &norms.key)?, grad_values])
}

fn split<B: Backend>(backend: &B, x: &B::Rows) -> Result<[B::Rows; 3]> {
    let (heads, x) = (backend.config().heads, backend.tensor(x)?);
    let columns = |first: usize, count: usize| backend.rows(&x.narrow(1, first * heads.width, count * heads.width)?);
    Ok([
        columns(0, heads.query)?,
        columns(heads.query, heads.key_value)?,
        columns(heads.query + heads.key_value, heads.key_value)?,
    ])
}

fn join<B: Backend>(backend: &B, parts: [B::Rows; 3]) -> Result<B::Rows> {
    backend.rows(&Tensor::cat(&parts.iter().map(|part| backend.tensor(part)).collect::<Result<Vec<_>>>()?, 1)?)
}
