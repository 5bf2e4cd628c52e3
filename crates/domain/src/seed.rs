//! Deterministic hashes, seeds and random numbers. Each depends only on the key that it is given.

use rand_pcg::{
    Pcg64,
    rand_core::{RngCore, SeedableRng},
};
use serde::Serialize;
use sha2::{Digest, Sha256};

/// The SHA-256 of a value's JSON, in hex.
pub fn digest(value: &impl Serialize) -> String {
    hex::encode(hash(value))
}

/// The SHA-256 of raw bytes, in hex.
pub fn digest_of_bytes(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Derives a seed from a key such as `("shuffle", seed, item_id)`.
pub fn derive(key: &impl Serialize) -> u64 {
    hash(key).iter().take(8).fold(0, |seed, &byte| seed << 8 | u64::from(byte))
}

fn hash(value: &impl Serialize) -> [u8; 32] {
    Sha256::digest(serde_json::to_vec(value).expect("keys are plain data")).into()
}

/// A random number generator that is seeded from a key.
///
/// It takes only raw 64-bit words from the PCG library, so that an update to a library's sampling or shuffling cannot
/// change which items a published experiment draws.
pub struct SeededRng(Pcg64);

impl SeededRng {
    pub fn new(key: &impl Serialize) -> Self {
        // The hash fills the whole state, because generators that share part of their state start with correlated
        // output.
        Self(Pcg64::from_seed(hash(key)))
    }

    /// A uniform random integer in `0..bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.0.next_u64()) * bound as u128) >> 64) as usize
    }

    /// A uniform random number in `[0, 1)`.
    pub fn unit(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A sample of the standard normal distribution, by the Box-Muller transform.
    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.unit()).ln()).sqrt() * (std::f64::consts::TAU * self.unit()).cos()
    }

    /// The values in random order, by the Fisher-Yates shuffle.
    pub fn shuffled<T>(&mut self, values: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut values: Vec<T> = values.into_iter().collect();
        for last in (1..values.len()).rev() {
            values.swap(last, self.below(last + 1));
        }
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_the_sha256_of_the_json() {
        // printf '["a",1]' | sha256sum
        assert_eq!(digest(&("a", 1)), "135f17a475a61afdeeaf3759ad2e45ad1c7abb192395abe47e41fc8e395dc1a9");
    }

    #[test]
    fn each_order_of_a_shuffle_is_equally_likely() {
        let mut counts = std::collections::BTreeMap::<_, f64>::new();
        for seed in 0..120_000 {
            *counts.entry(SeededRng::new(&seed).shuffled(0..4)).or_default() += 1.0;
        }
        let chi_square: f64 = counts.values().map(|count| (count - 5000.0).powi(2) / 5000.0).sum();
        // The 99.9th percentile for 23 degrees of freedom.
        assert!(counts.len() == 24 && chi_square < 49.73, "{chi_square}");
    }
}
