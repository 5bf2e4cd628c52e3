//! Chooses the next token. Each row draws from its own stream, so its sample does not depend on its batch.

use domain::{model::Sampling, seed::Stream};

pub enum Sampler {
    Greedy,
    Random { settings: Sampling, stream: Stream },
}

impl Sampler {
    pub fn new(sampling: Option<Sampling>) -> Self {
        sampling.map_or(Self::Greedy, |settings| Self::Random { settings, stream: Stream::new(&settings.seed) })
    }

    /// The logits must be finite, and `max` their largest.
    pub fn choose(&mut self, logits: &[f32], max: f32) -> u32 {
        let top = logits.iter().position(|&logit| logit == max).unwrap_or(0) as u32;
        let Self::Random { settings, stream } = self else { return top };
        let weight = |logit: f32| (f64::from(logit - max) / settings.temperature).exp();
        let mut weights: Vec<(u32, f64)> = (0..).zip(logits).map(|(token, &logit)| (token, weight(logit))).collect();
        let mut total: f64 = weights.iter().map(|(_, weight)| weight).sum();
        if settings.top_p < 1.0 {
            // Tokens this light weigh less than 1 - top_p all together, so none is in the nucleus.
            let negligible = total * (1.0 - settings.top_p) / logits.len() as f64;
            weights.retain(|&(_, weight)| weight >= negligible);
            weights.sort_by(|a, b| b.1.total_cmp(&a.1));
            weights.truncate(reaching(&weights, total * settings.top_p) + 1);
            total = weights.iter().map(|(_, weight)| weight).sum();
        }
        weights.get(reaching(&weights, total * stream.unit())).map_or(top, |&(token, _)| token)
    }
}

/// The index at which the running sum passes `target`.
fn reaching(weights: &[(u32, f64)], target: f64) -> usize {
    let mut sum = 0.0;
    let passes = |&(_, weight): &(u32, f64)| {
        sum += weight;
        sum > target
    };
    weights.iter().position(passes).unwrap_or(weights.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(temperature: f64, top_p: f64, expected: [f64; 3]) {
        let logits = [0.1_f32, 0.6, 0.3].map(f32::ln);
        let mut sampler = Sampler::new(Some(Sampling { temperature, top_p, seed: 0 }));
        let mut shares = [0.0; 3];
        for _ in 0..20_000 {
            shares[sampler.choose(&logits, logits[1]) as usize] += 1.0 / 20_000.0;
        }
        assert!(shares.iter().zip(expected).all(|(share, expected)| (share - expected).abs() < 0.01), "{shares:?}");
    }

    #[test]
    fn samples_follow_the_tempered_nucleus() {
        check(1.0, 1.0, [0.1, 0.6, 0.3]);
        check(0.5, 1.0, [1.0 / 46.0, 36.0 / 46.0, 9.0 / 46.0]);
        check(1.0, 0.8, [0.0, 2.0 / 3.0, 1.0 / 3.0]);
    }
}
