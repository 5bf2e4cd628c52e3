//! Hashes and random streams that depend on nothing but what they are given.

use rand_pcg::{Pcg64Mcg, rand_core::RngCore};
use serde::Serialize;
use sha2::{Digest, Sha256};

/// The SHA-256 of a value's JSON, in hex.
pub fn digest(value: &impl Serialize) -> String {
    hex::encode(hash(value))
}

/// A seed that depends on `key` alone, such as `("shuffle", seed, item_id)`.
pub fn derive(key: &impl Serialize) -> u64 {
    hash(key).iter().take(8).fold(0, |seed, &byte| seed << 8 | u64::from(byte))
}

fn hash(value: &impl Serialize) -> [u8; 32] {
    Sha256::digest(serde_json::to_vec(value).expect("keys are plain data")).into()
}

/// Only the generator's raw words are used, so that a library update cannot change a published split.
pub struct Stream(Pcg64Mcg);

impl Stream {
    pub fn new(key: &impl Serialize) -> Self {
        Self(Pcg64Mcg::new(u128::from(derive(key)) << 64 | 0xcafe_f00d_d15e_a5e5))
    }

    /// Uniform in `0..bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.0.next_u64()) * bound as u128) >> 64) as usize
    }

    /// Uniform in `[0, 1)`.
    pub fn unit(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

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
    fn a_shuffle_puts_each_value_first_equally_often() {
        let mut firsts = [0; 4];
        for seed in 0..4000 {
            firsts[Stream::new(&seed).shuffled(0..4)[0]] += 1;
        }
        assert!(firsts.iter().all(|count| (900..1100).contains(count)), "{firsts:?}");
    }
}
