//! The host's view of one position's logits: a summary of every block of the vocabulary, and the few blocks that have
//! been fetched.
//!
//! That is enough to read out a probability or to sample a token exactly, so the full logits never leave a GPU.

use std::collections::BTreeMap;

/// Logits are summarised, and fetched from the device, in blocks of this many tokens.
pub const VOCAB_BLOCK: usize = 128;

/// Two numbers for each block of the vocabulary. Both fields are [position, block].
pub struct BlockSummary {
    /// The block's largest logit.
    pub peaks: Vec<f32>,
    /// The sum of exp((logit - peak) / temperature) over the block. At a temperature of 0, it may be any number that is
    /// finite exactly when the logits are.
    pub sums: Vec<f32>,
}

/// A result, or else the blocks that must be fetched before asking again.
pub type LogitsResult<T> = Result<T, Vec<usize>>;

pub struct Logits<'a> {
    /// The largest logit of each block.
    pub peaks: &'a [f32],
    sums: &'a [f32],
    temperature: f32,
    max: f32,
    fetched: BTreeMap<usize, Vec<f32>>,
}

impl<'a> Logits<'a> {
    /// Starts from one position's summary. `None` if a logit is NaN or infinite.
    pub fn new(peaks: &'a [f32], sums: &'a [f32], temperature: f32) -> Option<Self> {
        let max = peaks.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let is_finite = max.is_finite() && sums.iter().all(|sum| sum.is_finite());
        is_finite.then(|| Self { peaks, sums, temperature, max, fetched: BTreeMap::new() })
    }

    /// Stores a block that has been fetched from the device.
    pub fn receive(&mut self, block: usize, logits: &[f32]) {
        self.fetched.insert(block, logits.into());
    }

    /// The (token, logit) pairs in these blocks.
    pub fn tokens(&self, blocks: &[usize]) -> LogitsResult<Vec<(u32, f32)>> {
        let missing: Vec<usize> = blocks.iter().copied().filter(|block| !self.fetched.contains_key(block)).collect();
        if !missing.is_empty() {
            return Err(missing);
        }
        let of = |block: &usize| ((block * VOCAB_BLOCK) as u32..).zip(self.fetched[block].iter().copied());
        Ok(blocks.iter().flat_map(of).filter(|(_, logit)| logit.is_finite()).collect())
    }

    /// The first token with the largest logit.
    pub fn top(&self) -> LogitsResult<u32> {
        let block = self.peaks.iter().position(|&peak| peak == self.max).unwrap_or(0);
        Ok(self.tokens(&[block])?.into_iter().find(|&(_, logit)| logit == self.max).map_or(0, |(token, _)| token))
    }

    /// The unnormalised probability, at this temperature, of a token with this logit.
    pub fn weight(&self, logit: f32) -> f64 {
        ((f64::from(logit) - f64::from(self.max)) / f64::from(self.temperature)).exp()
    }

    /// For each block, the sum of its tokens' unnormalised probabilities.
    pub fn block_weights(&self) -> impl Iterator<Item = f64> {
        self.peaks.iter().zip(self.sums).map(|(&peak, &sum)| self.weight(peak) * f64::from(sum))
    }

    /// The log-probability of `token`. The logits must have been summarised at a temperature of 1.
    pub fn log_prob(&self, token: u32) -> LogitsResult<f64> {
        let entry = self.tokens(&[token as usize / VOCAB_BLOCK])?.into_iter().find(|&(other, _)| other == token);
        let logit = entry.map_or(f64::NEG_INFINITY, |(_, logit)| logit.into());
        Ok(logit - f64::from(self.max) - self.block_weights().sum::<f64>().ln())
    }
}
