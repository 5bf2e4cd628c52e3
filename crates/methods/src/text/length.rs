//! The bands of length by which `controllability` and `monitor` break down their scores.

use std::ops::Range;

/// The least number of words in each band.
const STARTS: [usize; 4] = [0, 50, 200, 800];

/// A range of lengths, in words.
#[derive(Clone, Copy, PartialEq)]
pub struct LengthBand(pub usize);

impl LengthBand {
    pub const ALL: [Self; 4] = [Self(0), Self(1), Self(2), Self(3)];

    pub fn of(words: usize) -> Self {
        Self(STARTS.partition_point(|&start| start <= words) - 1)
    }

    fn words(self) -> Range<usize> {
        STARTS[self.0]..STARTS.get(self.0 + 1).copied().unwrap_or(usize::MAX)
    }

    /// The band as a part of a metric's name, such as `words_50`.
    pub fn key(self) -> String {
        format!("words_{}", self.words().start)
    }

    /// The band for a reader, such as "50-199".
    pub fn name(self) -> String {
        match self.words() {
            Range { start, end: usize::MAX } => format!("{start}+"),
            Range { start, end } => format!("{start}-{}", end - 1),
        }
    }
}
