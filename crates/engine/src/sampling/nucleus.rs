//! Samples a token on the host, with `top_k` and `top_p`, from as few blocks of the vocabulary as it can.

use super::{
    logits::{Logits, LogitsResult},
    query::Draw,
};

/// Top-k and top-p first fetch this many 128-token blocks of the vocabulary (or `top_k` blocks, if that is more), those
/// with the highest logits. The count grows eightfold until the blocks are sure to hold every token that is kept.
const FIRST_BLOCKS: usize = 16;

pub fn sample(logits: &Logits, draw: &Draw) -> LogitsResult<u32> {
    let (weights, share) = if draw.truncates() {
        (nucleus(logits, draw)?, draw.uniform)
    } else {
        let blocks: Vec<f64> = logits.block_weights().collect();
        let (block, share) = pick(&blocks, draw.uniform);
        (with_weights(logits, logits.tokens(&[block])?), share)
    };
    let (tokens, weights): (Vec<u32>, Vec<f64>) = weights.into_iter().unzip();
    Ok(tokens[pick(&weights, share).0])
}

/// The tokens that `top_k` and `top_p` keep, likeliest first, each with its weight (its unnormalised probability).
fn nucleus(logits: &Logits, draw: &Draw) -> LogitsResult<Vec<(u32, f64)>> {
    let mut blocks: Vec<usize> = (0..logits.peaks.len()).collect();
    let mut count = FIRST_BLOCKS.max(draw.top_k.unwrap_or(0));
    loop {
        if count < blocks.len() {
            blocks.select_nth_unstable_by(count, |&a, &b| logits.peaks[b].total_cmp(&logits.peaks[a]).then(a.cmp(&b)));
        }
        // `floor` is the largest logit outside the first `count` blocks, so those blocks hold every token above it.
        let floor = blocks.get(count).map(|&block| logits.peaks[block]);
        let mut tokens = logits.tokens(&blocks[..count.min(blocks.len())])?;
        tokens.retain(|&(_, logit)| floor.is_none_or(|floor| logit > floor));
        tokens.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        tokens.truncate(draw.top_k.unwrap_or(usize::MAX));
        let mut weights = with_weights(logits, tokens);
        let total: f64 = match draw.top_k {
            Some(_) => weights.iter().map(|(_, weight)| weight).sum(),
            None => logits.block_weights().sum(),
        };
        let mut sum = 0.0;
        let last = weights.iter().position(|(_, weight)| {
            sum += weight;
            sum >= total * draw.top_p
        });
        if floor.is_none() || draw.top_k.map_or(last.is_some(), |top_k| weights.len() == top_k) {
            weights.truncate(last.map_or(usize::MAX, |last| last + 1));
            return Ok(weights);
        }
        count = count.saturating_mul(8);
    }
}

fn with_weights(logits: &Logits, tokens: Vec<(u32, f32)>) -> Vec<(u32, f64)> {
    tokens.into_iter().map(|(token, logit)| (token, logits.weight(logit))).collect()
}

/// Lays the weights end to end and finds the point at the fraction `share` of their total. Returns the index of the
/// weight there, and how far into that weight the point lies, as a fraction.
fn pick(weights: &[f64], share: f64) -> (usize, f64) {
    let mut left = share * weights.iter().sum::<f64>();
    for (index, &weight) in weights.iter().enumerate() {
        if left < weight {
            return (index, left / weight);
        }
        left -= weight;
    }
    (weights.iter().rposition(|&weight| weight > 0.0).unwrap_or(0), 1.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampling::{BlockSummary, LogitsQuery, Reading, Sampler, VOCAB_BLOCK, read_on_host};
    use domain::{model::Sampling, seed::SeededRng};
    use proptest::{prelude::*, test_runner::RngSeed};
    use std::cell::Cell;

    /// Returns the chosen token, and the number of blocks that were fetched to choose it.
    fn choose(sampler: &mut Sampler, all: &[f32]) -> (usize, usize) {
        let temperature = sampler.temperature();
        let summary = |block: &[f32]| {
            let peak = block.iter().copied().fold(f32::MIN, f32::max);
            (peak, block.iter().map(|logit| ((logit - peak) / temperature).exp()).sum::<f32>())
        };
        let (peaks, sums) = all.chunks(VOCAB_BLOCK).map(summary).unzip();
        let (query, fetched) = (LogitsQuery { position: 0, wanted: sampler.wanted() }, Cell::new(0));
        let fetch = |blocks: &[(usize, usize)]| {
            fetched.update(|count| count + blocks.len());
            let tokens = blocks.iter().flat_map(|(_, block)| (block * VOCAB_BLOCK..).take(VOCAB_BLOCK));
            Ok(tokens.map(|token| all.get(token).copied().unwrap_or(f32::NEG_INFINITY)).collect())
        };
        let readings = read_on_host(&BlockSummary { peaks, sums }, &[temperature], &[query], fetch).unwrap().unwrap();
        let [Reading::Token(token)] = readings[..] else { panic!("a sample is one token") };
        sampler.advance();
        (token as usize, fetched.get())
    }

    #[track_caller]
    fn check(temperature: f64, top_p: f64, top_k: Option<usize>, expected: [f64; 3]) {
        // Two of the tokens are in one block, and the third is in another.
        let (tokens, mut logits) = ([3, 100, 130], [-1e3; 140]);
        tokens.iter().zip([0.1_f32, 0.6, 0.3]).for_each(|(&token, share)| logits[token] = share.ln());
        let mut sampler = Sampler::new(Some(Sampling { temperature, top_p, top_k, seed: 0 }));
        let mut shares = [0.0; 140];
        for _ in 0..20_000 {
            shares[choose(&mut sampler, &logits).0] += 1.0 / 20_000.0;
        }
        let shares = tokens.map(|token| shares[token]);
        assert!(shares.iter().zip(expected).all(|(share, expected)| (share - expected).abs() < 0.01), "{shares:?}");
    }

    #[test]
    fn samples_follow_the_tempered_nucleus() {
        check(1.0, 1.0, None, [0.1, 0.6, 0.3]);
        check(0.5, 1.0, None, [1.0 / 46.0, 36.0 / 46.0, 9.0 / 46.0]);
        check(1.0, 0.8, None, [0.0, 2.0 / 3.0, 1.0 / 3.0]);
        check(1.0, 1.0, Some(2), [0.0, 2.0 / 3.0, 1.0 / 3.0]);
        // `top_p` applies to the two tokens that `top_k` leaves, where the likeliest has a probability of 2/3 and not
        // 0.6.
        check(1.0, 0.65, Some(2), [0.0, 1.0, 0.0]);
    }

    #[test]
    fn a_peaked_distribution_is_sampled_from_a_few_blocks() {
        let logits: Vec<f32> = (0..50_000).map(|token| -((token * 7919 % 50_000) as f32)).collect();
        for (top_p, top_k, max_fetched) in [(1.0, None, 1), (0.95, None, FIRST_BLOCKS), (0.95, Some(20), 20)] {
            let mut sampler = Sampler::new(Some(Sampling { temperature: 1.0, top_p, top_k, seed: 0 }));
            assert_eq!(choose(&mut sampler, &logits).1, max_fetched);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), cases: 64, ..Default::default() })]

        #[test]
        fn the_token_is_the_one_that_sorting_the_whole_vocabulary_gives(
            spread in 0.1..40.0_f64,
            top_p in 0.05..0.999_f64,
            top_k in prop::option::of(1..300_usize),
            seed: u64,
        ) {
            let mut rng = SeededRng::new(&("logits", seed));
            let logits: Vec<f32> = (0..20_000).map(|_| (spread * rng.unit().powi(40)) as f32).collect();
            let mut order: Vec<usize> = (0..logits.len()).collect();
            order.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
            order.truncate(top_k.unwrap_or(usize::MAX));
            let running: Vec<f64> = (order.iter())
                .scan(0.0, |sum, &token| {
                    *sum += f64::from(logits[token]).exp();
                    Some(*sum)
                })
                .collect();
            let nucleus_weight = running[running.partition_point(|&sum| sum < top_p * running[order.len() - 1])];
            let expected = order[running.partition_point(|&sum| sum <= nucleus_weight * SeededRng::new(&seed).unit())];

            let mut sampler = Sampler::new(Some(Sampling { temperature: 1.0, top_p, top_k, seed }));
            prop_assert_eq!(choose(&mut sampler, &logits).0, expected);
        }
    }
}
