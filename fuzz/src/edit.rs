//! Mutates an input. Most mutations replace a whole word, number or string, so JSON, XML and TOML often stay valid.

use regex::bytes::Regex;
use std::{ops::Range, sync::LazyLock};

/// Values that often break parsers, separated by `¦`.
const EDGE_CASES: &str = "¦ ¦\n¦\r¦\t¦\"¦'¦\\¦,¦é¦İ¦\u{a0}¦\u{200b}¦\u{feff}¦。¦😀¦0¦1¦2¦-1¦0.5¦255¦65536¦4294967296¦\
    9223372036854775807¦18446744073709551615¦1e308¦1e-320¦1e999¦NaN¦null¦true¦false¦\"\"¦[]¦{}¦[[]]";

/// One mutation. Any three numbers make a mutation that applies to any input.
#[derive(Clone, Copy, Debug)]
pub struct Edit {
    kind: usize,
    at: usize,
    with: usize,
}

impl From<[usize; 3]> for Edit {
    fn from([kind, at, with]: [usize; 3]) -> Self {
        Self { kind, at, with }
    }
}

impl Edit {
    pub fn apply(self, bytes: &[u8], words: &str) -> Vec<u8> {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?-u)"(?:[^"\\\n]|\\.)*"|-?[0-9][0-9.]*|[\w\x80-\xff]+"#).expect("valid pattern")
        });
        let tokens: Vec<Range<usize>> = TOKEN.find_iter(bytes).map(|token| token.range()).collect();
        let token = |number: usize| tokens.get(number % tokens.len().max(1)).cloned().unwrap_or(0..0);
        let word = |list: &str| list.split('¦').nth(self.with % list.split('¦').count()).unwrap_or_default().into();
        let (range, byte) = (token(self.at), self.at % (bytes.len() + 1));
        let line = |at: usize| {
            let start = bytes[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
            start..bytes[at..].iter().position(|&byte| byte == b'\n').map_or(bytes.len(), |end| at + end + 1)
        };
        let (range, new): (Range<usize>, Vec<u8>) = match self.kind % 10 {
            0 | 1 => (range, word(words)),
            2 | 3 => (range, word(EDGE_CASES)),
            4 => (range, bytes[token(self.with)].into()),
            5 => (range.end..range.end, word(words)),
            6 => (byte..byte, word(EDGE_CASES)),
            7 => (byte..bytes.len().min(byte + 1), vec![self.with as u8]),
            8 => (line(range.start), Vec::new()),
            _ => (line(byte).start..line(byte).start, bytes[line(token(self.with).start)].into()),
        };
        [&bytes[..range.start], &new, &bytes[range.end..]].concat()
    }
}
