//! Chooses each token's experts from the router's logits, and groups the tokens by expert.

use crate::config::ExpertsConfig;

/// An assignment is one token going through one expert. Assignments are numbered by expert, and then by token.
pub struct Routing {
    /// The token of each assignment.
    pub tokens: Vec<u32>,
    /// Each token's assignments and their weights, [token, active expert], with the likeliest expert first.
    pub picks: Vec<(u32, f32)>,
    /// The expert of each pick.
    experts: Vec<usize>,
    /// The number of assignments of each expert.
    counts: Vec<usize>,
    /// The router's softmax, [token, expert]. It is 0 for an expert that the softmax leaves out.
    probs: Vec<Vec<f32>>,
}

impl Routing {
    /// `logits` is [token, expert].
    pub fn new(logits: &[Vec<f32>], ExpertsConfig { count, active, renormalises, .. }: ExpertsConfig) -> Self {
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
        for (&pick, assignment) in by_expert.iter().zip(0..) {
            let expert: usize = experts[pick];
            picks[pick] = (assignment, probs[pick / active][expert]);
            counts[expert] += 1;
        }
        Self { tokens: by_expert.iter().map(|pick| (pick / active) as u32).collect(), picks, experts, counts, probs }
    }

    /// Pairs each of `experts` that has any assignments with their number.
    pub fn groups<'a, T>(&self, experts: &'a [T]) -> Vec<(&'a T, usize)> {
        experts.iter().zip(self.counts.iter().copied()).filter(|&(_, count)| count > 0).collect()
    }

    /// Takes the gradient of each assignment's weight, and returns the gradient of the logits.
    pub fn backward(&self, grad_weights: &[f32]) -> Vec<Vec<f32>> {
        let active = self.picks.len() / self.probs.len();
        let of_token = |(token, probs): (usize, &Vec<f32>)| {
            let (picks, experts) = (&self.picks[token * active..][..active], &self.experts[token * active..]);
            let mut gradient = vec![0.0; probs.len()];
            for (&(assignment, weight), &expert) in picks.iter().zip(experts) {
                gradient[expert] = weight * grad_weights[assignment as usize];
            }
            let total: f32 = gradient.iter().sum();
            gradient.iter().zip(probs).map(|(own, prob)| own - prob * total).collect()
        };
        self.probs.iter().enumerate().map(of_token).collect()
    }
}
