//! Which examples go through together, and where each one's tokens lie among a pass's rows.

use super::{Example, Learner, attention::View};
use candle_core::{Result, Tensor};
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
        let mut room = Some(tokens_per_pass(!on.device().is_cpu()));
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
pub struct Layout<'a> {
    pub parts: Vec<Part<'a>>,
}

pub struct Part<'a> {
    example: &'a Example,
    /// So many of its tokens are the pass's first rows.
    shared: usize,
    /// Those of its other tokens.
    rows: Range<usize>,
    /// For each kind of layer.
    pub views: Vec<View>,
}

/// Some of a pass's positions, and the token that follows each.
#[derive(Default)]
pub struct Targets {
    positions: Vec<u32>,
    tokens: Vec<u32>,
}

impl<'a> Layout<'a> {
    pub fn new(on: &impl Learner, examples: &[&'a Example]) -> Result<Self> {
        let (config, mut parts, mut start) = (on.config(), Vec::<Part>::new(), 0);
        for &example in examples {
            let shared = parts.first().map_or(0, |first| example.shared_with(first.example, config));
            let own = shared..example.given().len();
            let views = config.reaches.iter().map(|reach| View::new(own.clone(), reach, config, on.device()));
            parts.push(Part { example, shared, rows: start..start + own.len(), views: views.collect::<Result<_>>()? });
            start += own.len();
        }
        Ok(Self { parts })
    }

    pub fn rows(&self) -> usize {
        self.parts.last().map_or(0, |part| part.rows.end)
    }

    /// Each row's.
    pub fn tokens(&self) -> Vec<u32> {
        self.parts.iter().flat_map(|part| &part.example.given()[part.shared..]).copied().collect()
    }

    /// The rows from each prompt's last token on.
    pub fn steered(&self) -> Vec<u32> {
        self.parts.iter().flat_map(|part| part.row(part.example.steered_from)..part.rows.end as u32).collect()
    }

    /// From the indexes of some of the tokens of each example's reply.
    pub fn predicting(&self, chosen: impl IntoIterator<Item = impl IntoIterator<Item = usize>>) -> Targets {
        let mut targets = Targets::default();
        for (part, indexes) in self.parts.iter().zip(chosen) {
            for index in indexes {
                targets.positions.push(part.row(index - 1));
                targets.tokens.push(part.example.tokens[index]);
            }
        }
        targets
    }

    /// From the gradient of each example's whole to that of the rows. Those of a shared row add up.
    pub fn gathered<B: Learner>(&self, on: &B, gradients: &[Tensor]) -> Result<B::Rows> {
        let each = || self.parts.iter().zip(gradients);
        let own = each().map(|(part, whole)| whole.narrow(0, part.shared, part.rows.len()));
        let mut total = on.rows(&Tensor::cat(&own.collect::<Result<Vec<_>>>()?, 0)?)?;
        for (part, whole) in each().filter(|(part, _)| part.shared > 0) {
            let rows = Vec::from_iter(0..part.shared as u32);
            total = on.add_at(total, &rows, &on.rows(&whole.narrow(0, 0, part.shared)?)?)?;
        }
        Ok(total)
    }
}

impl Part<'_> {
    /// Of a token that is not shared.
    fn row(&self, token: usize) -> u32 {
        (self.rows.start + token - self.shared) as u32
    }

    /// Its rows among the pass's, without the shared ones.
    pub fn own(&self, all: &Tensor) -> Result<Tensor> {
        all.narrow(0, self.rows.start, self.rows.len())
    }

    /// With them.
    pub fn whole(&self, all: &Tensor) -> Result<Tensor> {
        match self.shared {
            0 => self.own(all),
            shared => Tensor::cat(&[all.narrow(0, 0, shared)?, self.own(all)?], 0),
        }
    }
}

impl Targets {
    /// As many at a time as logits are computed for.
    pub fn chunks(&self) -> impl Iterator<Item = (&[u32], &[u32])> {
        let size = self.positions.len().div_ceil(self.positions.len().div_ceil(POSITIONS).max(1)).max(1);
        self.positions.chunks(size).zip(self.tokens.chunks(size))
    }
}
