//! Packs training examples into passes, and maps each example's tokens to the rows of its pass.

use super::example::Example;
use crate::backends::{ExampleSpan, TrainingBackend};
use candle_core::Result;

/// Logits are computed for this many positions at a time.
pub const POSITIONS: usize = 256;

/// The limit on the tokens of a training pass. The limit decides the order in which gradients are summed, so results
/// would vary between runs if it depended on the free memory.
pub fn tokens_per_pass(is_gpu: bool) -> usize {
    if is_gpu { 2048 } else { 1024 }
}

/// Splits the examples into passes, in order. An example that exceeds the limit gets a pass to itself.
pub fn passes<'a, 'b>(backend: &impl TrainingBackend, examples: &'a [&'b Example]) -> Vec<&'a [&'b Example]> {
    pack(backend, examples, |_, _| 0)
}

/// Like [`passes`], but a prefix that the examples of a pass share counts once towards the limit.
pub fn passes_sharing_prefixes<'a, 'b>(
    backend: &impl TrainingBackend,
    examples: &'a [&'b Example],
) -> Vec<&'a [&'b Example]> {
    pack(backend, examples, |example, first| example.shared_with(first, backend.config()))
}

/// `free` gives the number of an example's tokens that take no room beside the first example of its pass.
fn pack<'a, 'b>(
    backend: &impl TrainingBackend,
    mut rest: &'a [&'b Example],
    free: impl Fn(&Example, &Example) -> usize,
) -> Vec<&'a [&'b Example]> {
    let mut passes = Vec::new();
    while let [first, others @ ..] = rest {
        let mut room = tokens_per_pass(backend.is_gpu()).checked_sub(first.given().len());
        let fits = |example: &&&Example| {
            room = room.and_then(|room| room.checked_sub(example.given().len() - free(example, first)));
            room.is_some()
        };
        let packed;
        (packed, rest) = rest.split_at(1 + others.iter().take_while(fits).count());
        passes.push(packed);
    }
    passes
}

/// Some examples packed end to end, with no padding. A prefix that an example shares with the first one is computed
/// once.
pub struct Layout<'a, V> {
    examples: Vec<&'a Example>,
    pub spans: Vec<ExampleSpan<V>>,
}

/// The rows of a pass at which the loss is taken, and the token that each should predict.
#[derive(Default)]
pub struct Targets {
    positions: Vec<u32>,
    tokens: Vec<u32>,
}

impl<'a, V> Layout<'a, V> {
    pub fn new(backend: &impl TrainingBackend<View = V>, examples: &[&'a Example]) -> Result<Self> {
        let (mut spans, mut start) = (Vec::new(), 0);
        for (index, example) in examples.iter().enumerate() {
            let shared = if index == 0 { 0 } else { example.shared_with(examples[0], backend.config()) };
            let end = start + example.given().len() - shared;
            spans.push(ExampleSpan::new(backend, shared, std::mem::replace(&mut start, end)..end)?);
        }
        Ok(Self { examples: examples.into(), spans })
    }

    fn each(&self) -> impl Iterator<Item = (&ExampleSpan<V>, &'a Example)> {
        self.spans.iter().zip(self.examples.iter().copied())
    }

    pub fn rows(&self) -> usize {
        self.spans.last().map_or(0, |span| span.rows.end)
    }

    /// The token of each row.
    pub fn tokens(&self) -> Vec<u32> {
        self.each().flat_map(|(span, example)| &example.given()[span.shared..]).copied().collect()
    }

    /// The rows that steering applies to: those from each prompt's last token on.
    pub fn steered(&self) -> Vec<u32> {
        self.each().flat_map(|(span, example)| span.row(example.steered_from)..span.rows.end as u32).collect()
    }

    /// The targets for predicting some reply tokens. `chosen` gives those tokens' indexes for each example.
    pub fn predicting(&self, chosen: impl IntoIterator<Item = impl IntoIterator<Item = usize>>) -> Targets {
        let mut targets = Targets::default();
        for ((span, example), indexes) in self.each().zip(chosen) {
            for index in indexes {
                targets.positions.push(span.row(index - 1));
                targets.tokens.push(example.tokens[index]);
            }
        }
        targets
    }
}

impl Targets {
    /// Splits the rows and their target tokens into even chunks of at most [`POSITIONS`].
    pub fn chunks(&self) -> impl Iterator<Item = (&[u32], &[u32])> {
        let size = self.positions.len().div_ceil(self.positions.len().div_ceil(POSITIONS).max(1)).max(1);
        self.positions.chunks(size).zip(self.tokens.chunks(size))
    }
}
