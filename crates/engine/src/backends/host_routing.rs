//! Routing for the CPU and candle backends. The host chooses each token's experts, and groups the picks by expert, so
//! that each expert's weights are read once.

use super::{Affine, AffineSource, Backend, MatrixRole, Routing, RoutingBackward, TrainingBackend, WeightStore};
use crate::{config::ExpertsConfig, weights::MatrixSource};
use candle_core::{Result, Tensor};

/// A backend whose experts are ordinary layers.
pub trait GroupedProducts: Backend<Experts = Vec<Affine<Self>>> {
    /// Applies each group's layer to its rows of `x`. Each of `groups` is a layer, and its number of consecutive rows.
    fn apply_groups(&self, x: &Self::Rows, groups: &[(&Affine<Self>, usize)]) -> Result<Self::Rows> {
        map_groups(self, x, groups, |layer, rows| layer.apply(self, rows))
    }

    /// Returns one row for each `per_row` of `picks`: their weighted sum. A pick is a row of `x` and its weight.
    fn mix(&self, x: &Self::Rows, picks: &[(u32, f32)], per_row: usize) -> Result<Self::Rows> {
        let (indexes, weights): (Vec<u32>, Vec<f32>) = picks.iter().copied().unzip();
        let picked = self.tensor(&self.select(x, &indexes)?)?.reshape((picks.len() / per_row, per_row, ()))?;
        let weights = Tensor::new(weights, self.device())?.reshape(((), per_row, 1))?;
        self.rows(&picked.broadcast_mul(&weights)?.sum(1)?)
    }
}

/// Loads each expert as a layer of its own.
pub fn expert_layers<B: WeightStore>(
    backend: &B,
    sources: Vec<AffineSource<impl MatrixSource>>,
) -> Result<Vec<Affine<B>>> {
    sources.into_iter().map(|source| Affine::load(backend, source, MatrixRole::Hidden)).collect()
}

/// Like `apply_groups`, with any operation that keeps the number of rows.
fn map_groups<B: Backend>(
    backend: &B,
    x: &B::Rows,
    groups: &[(&Affine<B>, usize)],
    operation: impl Fn(&Affine<B>, &B::Rows) -> Result<B::Rows>,
) -> Result<B::Rows> {
    let (mut results, mut first) = (Vec::new(), 0);
    for &(layer, count) in groups {
        let rows = backend.select(x, &Vec::from_iter(first..first + count as u32))?;
        results.push(backend.tensor(&operation(layer, &rows)?)?);
        first += count as u32;
    }
    backend.rows(&Tensor::cat(&results, 0)?)
}

/// The picks' rows are in order of expert, and then of token.
pub struct HostRouting {
    /// The token of each row.
    tokens: Vec<u32>,
    /// Each pick's row and weight, [token, active expert], with the likeliest expert first.
    picks: Vec<(u32, f32)>,
    /// The expert of each of `picks`.
    experts: Vec<usize>,
    /// The number of picks of each expert.
    counts: Vec<usize>,
    /// The router's softmax, [token, expert]. It is 0 for an expert that the softmax leaves out.
    probs: Vec<Vec<f32>>,
}

impl HostRouting {
    /// `logits` is [token, expert].
    fn of_logits(logits: &[Vec<f32>], ExpertsConfig { count, active, renormalises, .. }: ExpertsConfig) -> Self {
        let (mut experts, mut probs) = (Vec::new(), Vec::new());
        for logits in logits {
            let mut ranked = Vec::from_iter(0..count);
            ranked.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
            let mut shares = vec![0.0; count];
            for &expert in &ranked[..if renormalises { active } else { count }] {
                shares[expert] = (logits[expert] - logits[ranked[0]]).exp();
            }
            let total: f32 = shares.iter().sum();
            probs.push(Vec::from_iter(shares.iter().map(|share| share / total)));
            experts.extend(&ranked[..active]);
        }
        let mut by_expert = Vec::from_iter(0..experts.len());
        by_expert.sort_by_key(|&pick| experts[pick]);
        let (mut picks, mut counts) = (vec![(0, 0.0); experts.len()], vec![0; count]);
        for (&pick, row) in by_expert.iter().zip(0..) {
            let expert: usize = experts[pick];
            picks[pick] = (row, probs[pick / active][expert]);
            counts[expert] += 1;
        }
        Self { tokens: by_expert.iter().map(|pick| (pick / active) as u32).collect(), picks, experts, counts, probs }
    }

    /// The number of picks of each token.
    fn active(&self) -> usize {
        self.picks.len() / self.probs.len()
    }

    /// Pairs each of `experts` that has any picks with their number.
    fn groups<'a, T>(&self, experts: &'a [T]) -> Vec<(&'a T, usize)> {
        experts.iter().zip(self.counts.iter().copied()).filter(|&(_, count)| count > 0).collect()
    }
}

impl<B: GroupedProducts> Routing<B> for HostRouting {
    fn new(backend: &B, router: &Affine<B>, x: &B::Rows, config: ExpertsConfig) -> Result<Self> {
        Ok(Self::of_logits(&backend.tensor(&router.apply(backend, x)?)?.to_vec2()?, config))
    }

    fn spread(&self, backend: &B, x: &B::Rows) -> Result<B::Rows> {
        backend.select(x, &self.tokens)
    }

    fn apply(&self, backend: &B, experts: &B::Experts, x: &B::Rows) -> Result<B::Rows> {
        backend.apply_groups(x, &self.groups(experts))
    }

    fn mix(&self, backend: &B, x: &B::Rows) -> Result<B::Rows> {
        backend.mix(x, &self.picks, self.active())
    }
}

impl<B: GroupedProducts + TrainingBackend> RoutingBackward<B> for HostRouting {
    fn apply_backward(&self, backend: &B, experts: &B::Experts, gradient: &B::Rows) -> Result<B::Rows> {
        map_groups(backend, gradient, &self.groups(experts), |expert, rows| {
            backend.matmul_backward(rows, &expert.weight)
        })
    }

    fn logits_backward(&self, backend: &B, gradient: &B::Rows, outputs: &B::Rows) -> Result<B::Rows> {
        let grad_weights: Vec<f32> = (backend.tensor(gradient)? * backend.tensor(outputs)?)?.sum(1)?.to_vec1()?;
        let active = self.active();
        let of_token = |(token, probs): (usize, &Vec<f32>)| {
            let (picks, experts) = (&self.picks[token * active..][..active], &self.experts[token * active..]);
            let mut gradient = vec![0.0; probs.len()];
            for (&(row, weight), &expert) in picks.iter().zip(experts) {
                gradient[expert] = weight * grad_weights[row as usize];
            }
            let total: f32 = gradient.iter().sum();
            Vec::from_iter(gradient.iter().zip(probs).map(|(own, prob)| own - prob * total))
        };
        backend.rows(&Tensor::new(Vec::from_iter(self.probs.iter().enumerate().map(of_token)), backend.device())?)
    }
}
