//! Which examples go through together, and where each one's tokens lie among a pass's rows.

use super::{Example, Learner};
use candle_core::Result;
use std::ops::Range;

/// Logits are computed for this many positions at a time.
pub const POSITIONS: usize = 256;

/// Examples go through together up to this many tokens. It decides the order of summation, so memory has no say in it.
pub fn tokens_per_pass(is_gpu: bool) -> usize {
    if is_gpu { 2048 } else { 1024 }
}

/// The examples of each pass.
pub fn passes<'a, 'b>(on: &impl Learner, mut rest: &'a [&'b Example]) -> Vec<&'a [&'b Example]> {
    let mut passes = Vec::new();
    while !rest.is_empty() {
        let mut room = Some(tokens_per_pass(on.is_gpu()));
        let fits = |example: &&&Example| {
            room = room.and_then(|room| room.checked_sub(example.given().len()));
            room.is_some()
        };
        let together;
        (together, rest) = rest.split_at(rest.iter().take_while(fits).count().max(1));
        passes.push(together);
    }
    passes
}

/// Some examples end to end, with no padding. The beginning that one has in common with the first is computed once.
pub struct Layout<'a, V> {
    examples: Vec<&'a Example>,
    pub parts: Vec<Part<V>>,
}

/// One example's place in a pass.
pub struct Part<V> {
    /// So many of its tokens are the pass's first rows.
    pub shared: usize,
    /// Those of its other tokens.
    pub rows: Range<usize>,
    pub view: V,
}

/// Some of a pass's positions, and the token that follows each.
#[derive(Default)]
pub struct Targets {
    positions: Vec<u32>,
    tokens: Vec<u32>,
}

impl<'a, V> Layout<'a, V> {
    pub fn new(on: &impl Learner<View = V>, examples: &[&'a Example]) -> Result<Self> {
        let (mut parts, mut start) = (Vec::new(), 0);
        for (index, example) in examples.iter().enumerate() {
            let shared = if index == 0 { 0 } else { example.shared_with(examples[0], on.config()) };
            let end = start + example.given().len() - shared;
            parts.push(Part::new(on, shared, std::mem::replace(&mut start, end)..end)?);
        }
        Ok(Self { examples: examples.into(), parts })
    }

    fn each(&self) -> impl Iterator<Item = (&Part<V>, &'a Example)> {
        self.parts.iter().zip(self.examples.iter().copied())
    }

    pub fn rows(&self) -> usize {
        self.parts.last().map_or(0, |part| part.rows.end)
    }

    /// Each row's.
    pub fn tokens(&self) -> Vec<u32> {
        self.each().flat_map(|(part, example)| &example.given()[part.shared..]).copied().collect()
    }

    /// The rows from each prompt's last token on.
    pub fn steered(&self) -> Vec<u32> {
        self.each().flat_map(|(part, example)| part.row(example.steered_from)..part.rows.end as u32).collect()
    }

    /// From the indexes of some of the tokens of each example's reply.
    pub fn predicting(&self, chosen: impl IntoIterator<Item = impl IntoIterator<Item = usize>>) -> Targets {
        let mut targets = Targets::default();
        for ((part, example), indexes) in self.each().zip(chosen) {
            for index in indexes {
                targets.positions.push(part.row(index - 1));
                targets.tokens.push(example.tokens[index]);
            }
        }
        targets
    }
}

impl<V> Part<V> {
    pub fn new(on: &impl Learner<View = V>, shared: usize, rows: Range<usize>) -> Result<Self> {
        Ok(Self { view: on.view(shared..shared + rows.len())?, shared, rows })
    }

    /// With the shared ones.
    pub fn tokens(&self) -> usize {
        self.shared + self.rows.len()
    }

    /// Of a token that is not shared.
    fn row(&self, token: usize) -> u32 {
        (self.rows.start + token - self.shared) as u32
    }
}

impl Targets {
    /// As many at a time as logits are computed for.
    pub fn chunks(&self) -> impl Iterator<Item = (&[u32], &[u32])> {
        let size = self.positions.len().div_ceil(self.positions.len().div_ceil(POSITIONS).max(1)).max(1);
        self.positions.chunks(size).zip(self.tokens.chunks(size))
    }
}
