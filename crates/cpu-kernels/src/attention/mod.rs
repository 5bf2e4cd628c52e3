//! Causal attention for sequences of different lengths, whose keys and values are looked up by slot in a [`KvCache`].
//!
//! Positions are taken in blocks of 32, and each query keeps a running softmax over the blocks that it has seen, as in
//! FlashAttention. A block that several sequences share is read once for all their queries. Blocks begin at multiples
//! of 32 whatever the batch, so sharing one never changes a result.
//!
//! `plan` lists a pass's blocks, `cache` stores the keys and values, and `kernel` attends to one block. This file runs
//! the plan, and has the plain kernel.

mod cache;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod kernel;
mod plan;
#[cfg(test)]
mod tests;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod vector;

pub use cache::{CacheType, KvCache};
pub use plan::{AttentionPlan, visible};

use crate::{Rows, lanes, parallel::for_each_task};
use cache::{Element, HeadCache};
use plan::{BLOCK, Block};
use std::{
    ops::Range,
    sync::{Mutex, PoisonError},
};

/// The index of one token's entry in the KV cache.
pub type Slot = u32;

/// The numbers of query heads and of key-value heads in each layer, and their width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heads {
    pub query: usize,
    pub key_value: usize,
    /// The width of one head. It is not always the hidden size divided by the number of heads.
    pub width: usize,
}

impl Heads {
    /// The width of a token's queries, keys and values together.
    pub fn projected(self) -> usize {
        (self.query + 2 * self.key_value) * self.width
    }
}

/// How a query's dot product with a key becomes an attention score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scores {
    pub scale: f32,
    /// If set, a score becomes cap × tanh(score / cap).
    pub cap: Option<f32>,
}

/// One layer's attention in one pass.
#[derive(Clone, Copy)]
struct Attention<'a> {
    layer: usize,
    plan: &'a AttentionPlan,
    queries: &'a Rows,
    scores: Scores,
    sinks: Option<&'a [f32]>,
}

/// The queries of one task, and their results so far.
#[derive(Default)]
struct Queries {
    /// [query, width]
    vectors: Vec<f32>,
    /// Each query's weighted sum of the values so far, [query, width].
    outputs: Vec<f32>,
    softmaxes: Vec<Softmax>,
}

/// One query's softmax over the blocks so far.
struct Softmax {
    /// The positions that the query attends to.
    sees: Range<usize>,
    max_score: f32,
    /// The sum of exp(score - `max_score`).
    total: f32,
}

/// The keys and values of one block, and the range of a task's queries that attend to them.
struct Work<'a, E> {
    cache: HeadCache<'a, E>,
    block: &'a Block,
    queries: Range<usize>,
    scores: Scores,
    /// The block that this thread will read next, which the kernel may prefetch.
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(dead_code))]
    next: (HeadCache<'a, E>, &'a Block),
}

type Kernel<E> = fn(Work<E>, &mut Queries);

impl KvCache {
    /// Returns one layer's attention output, [token, query heads × width].
    ///
    /// Each row of `queries` begins with a token's rotated queries, [query head, width]. `sinks` has a score for each
    /// query head, which joins its softmax but has no value.
    pub fn attend(
        &self,
        layer: usize,
        plan: &AttentionPlan,
        queries: &Rows,
        scores: Scores,
        sinks: Option<&[f32]>,
    ) -> Rows {
        let attention = Attention { layer, plan, queries, scores, sinks };
        match self.cache_type {
            CacheType::F32 => attention.compute(self, fastest_kernel::<f32>(self.heads)),
            CacheType::Int16 => attention.compute(self, fastest_kernel::<i16>(self.heads)),
        }
    }
}

#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(unused_variables))]
fn fastest_kernel<E: Element>(heads: Heads) -> Kernel<E> {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if kernel::is_available(heads.width) {
        return kernel::attend;
    }
    plain_kernel
}

impl Attention<'_> {
    fn compute<E: Element>(self, cache: &KvCache, kernel: Kernel<E>) -> Rows {
        let (Heads { query, key_value, width }, groups) = (cache.heads, &self.plan.groups);
        let per_head = query / key_value;
        let mut attended = Rows::for_overwrite(self.queries.count(), query * width);
        let results: Vec<_> = attended.chunks_exact_mut(per_head * width).map(Mutex::new).collect();
        // A task is one group of tokens at one key-value head. Tasks are ordered by head, so that groups with a shared
        // prefix find its keys in the core's cache.
        let locate = |task: usize| (task / groups.len(), &groups[task % groups.len()]);
        for_each_task(key_value * groups.len(), |queries: &mut Queries, task, next_task| {
            let (head, group) = locate(task);
            queries.vectors.clear();
            queries.softmaxes.clear();
            for token in &group.tokens {
                let vectors = &self.queries.row(token.row)[head * per_head * width..][..per_head * width];
                queries.vectors.extend_from_slice(vectors);
                queries.softmaxes.extend((head * per_head..(head + 1) * per_head).map(|query_head| {
                    let (max_score, total) = self.sinks.map_or((f32::MIN, 0.0), |sinks| (sinks[query_head], 1.0));
                    Softmax { sees: token.sees.clone(), max_score, total }
                }));
            }
            queries.outputs.clear();
            queries.outputs.resize(queries.vectors.len(), 0.0);

            let (next_head, next_group) = locate(next_task.unwrap_or(task));
            let (cache, next_cache) = (cache.head(self.layer, head), cache.head(self.layer, next_head));
            for (index, block) in group.blocks.iter().enumerate() {
                let next =
                    group.blocks.get(index + 1).map_or((next_cache, &next_group.blocks[0]), |next| (cache, next));
                let range = block.tokens.start * per_head..block.tokens.end * per_head;
                kernel(Work { cache, block, queries: range, scores: self.scores, next }, queries);
            }

            let mut outputs = queries.outputs.chunks_exact(width).zip(&queries.softmaxes);
            for token in &group.tokens {
                let mut result = results[token.row * key_value + head].lock().unwrap_or_else(PoisonError::into_inner);
                for (result, (sums, softmax)) in result.chunks_exact_mut(width).zip(&mut outputs) {
                    result.iter_mut().zip(sums).for_each(|(result, sum)| *result = sum / softmax.total);
                }
            }
        });
        drop(results);
        attended
    }
}

impl Softmax {
    /// Takes in a block. Replaces the query's dot products with its keys by the weights of its values, and returns the
    /// factor for the sum over the earlier blocks. `scales` are those of the keys and of the values.
    #[inline(always)]
    fn weigh(&mut self, products: &mut [f32; BLOCK], block: &Block, scales: &[[f32; BLOCK]; 2], scores: Scores) -> f32 {
        products.iter_mut().zip(&scales[0]).for_each(|(product, scale)| *product *= scale * scores.scale);
        if let Some(cap) = scores.cap {
            lanes::cap(products, cap);
        }
        let [start, end] = [self.sees.start, self.sees.end].map(|at| at.saturating_sub(block.first).min(BLOCK) as i32);
        let is_seen = |index: usize| (index as i32 >= start) & ((index as i32) < end);
        for (index, score) in products.iter_mut().enumerate() {
            *score = if is_seen(index) { *score } else { f32::MIN };
        }
        let max_score = lanes::max(products).max(self.max_score);
        for (index, score) in products.iter_mut().enumerate() {
            let weight = lanes::exp(*score - max_score);
            *score = if is_seen(index) { weight } else { 0.0 };
        }
        let earlier = if max_score == self.max_score { 1.0 } else { lanes::exp(self.max_score - max_score) };
        (self.max_score, self.total) = (max_score, self.total * earlier + lanes::sum_of(products, |weight| weight));
        products.iter_mut().zip(&scales[1]).for_each(|(weight, scale)| *weight *= scale);
        earlier
    }
}

fn plain_kernel<E: Element>(work: Work<E>, Queries { vectors, outputs, softmaxes }: &mut Queries) {
    let Work { cache, block, queries, scores, .. } = work;
    let (width, scales, slots) = (cache.width, cache.scales(block), &block.slots[..block.length]);
    for query in queries {
        let (vector, output) = (&vectors[query * width..][..width], &mut outputs[query * width..][..width]);
        let mut weights = [0.0; BLOCK];
        for (product, &slot) in weights.iter_mut().zip(slots) {
            *product = vector.iter().zip(cache.entry(slot)).map(|(query, &key)| query * key.into()).sum();
        }
        let earlier = softmaxes[query].weigh(&mut weights, block, &scales, scores);
        output.iter_mut().for_each(|sum| *sum *= earlier);
        for (weight, &slot) in weights.iter().zip(slots) {
            output.iter_mut().zip(&cache.entry(slot)[width..]).for_each(|(sum, &value)| *sum += weight * value.into());
        }
    }
}
