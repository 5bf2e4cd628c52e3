//! Text to tokens and back. A request's tokens are `tokenizer.json`'s encoding of its whole text, with nothing added.

use domain::{Error, Result, error::Context, model::ReadoutRequest, parse::steps::Span};
use std::{collections::BTreeSet, path::Path};
use tokenizers::{Encoding, Tokenizer};

/// Inserted into a spelt-out special token to break it up. It is invisible, and Unicode normalisation leaves it alone.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

pub struct Tokens {
    tokenizer: Tokenizer,
    end_ids: BTreeSet<u32>,
    /// The spellings that the tokenizer would turn into control tokens.
    special_spellings: Vec<String>,
}

/// A prompt and its candidate answers as tokens: the `stem` that all candidates share, and one ending for each.
#[derive(Debug, PartialEq)]
pub struct Branches {
    pub stem: Vec<u32>,
    pub endings: Vec<Vec<u32>>,
}

impl Tokens {
    /// `json` is the contents of a `tokenizer.json`, which came from `path`.
    pub fn new(json: &[u8], path: &Path, end_ids: Vec<u32>, end_token: Option<String>) -> Result<Self> {
        let damaged = |error| {
            Error::Input(format!("{} cannot be read ({error}); restore it from the model's source", path.display()))
        };
        let mut tokenizer = Tokenizer::from_bytes(json).map_err(damaged)?;
        // The file may turn on padding or truncation, and either would silently change a prompt.
        tokenizer.with_padding(None).with_truncation(None).map_err(damaged)?;
        let end_ids = end_ids.into_iter().chain(end_token.and_then(|token| tokenizer.token_to_id(&token))).collect();
        let mut special_spellings: Vec<String> = (tokenizer.get_added_tokens_decoder().into_values())
            .filter(|token| token.special || token.content.starts_with('<') && token.content.ends_with('>'))
            .map(|token| token.content)
            .filter(|spelling| spelling.chars().count() > 1)
            .collect();
        special_spellings.sort();
        Ok(Self { tokenizer, end_ids, special_spellings })
    }

    /// The tokens that end a reply.
    pub fn end_ids(&self) -> &BTreeSet<u32> {
        &self.end_ids
    }

    /// The text of the special tokens, such as BOS, that the tokenizer would add before a text if it were asked to.
    pub fn opening(&self) -> Result<String> {
        let probe = self.tokenizer.encode("a", true).or_failure("cannot tokenise")?;
        let added = probe.get_special_tokens_mask().iter().take_while(|&&special| special == 1).count();
        Ok(probe.get_tokens()[..added].concat())
    }

    /// Breaks up any special tokens that `text` spells out, so that they are read as plain text.
    pub fn escape(&self, text: &str) -> String {
        self.special_spellings.iter().filter(|spelling| text.contains(*spelling)).fold(
            text.into(),
            |text: String, spelling| {
                let (first, rest) = spelling.split_at(spelling.ceil_char_boundary(1));
                text.replace(spelling, &format!("{first}{ZERO_WIDTH_SPACE}{rest}"))
            },
        )
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode_fast(text, false).or_failure("cannot tokenise")?.get_ids().to_vec())
    }

    /// Like [`Self::encode`], but also returns each token's byte range in the text.
    pub fn encode_with_spans(&self, text: &str) -> Result<(Vec<u32>, Vec<Span>)> {
        let encoding = self.tokenizer.encode(text, false).or_failure("cannot tokenise")?;
        Ok((encoding.get_ids().into(), encoding.get_offsets().iter().map(|&(start, end)| start..end).collect()))
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.tokenizer.decode(ids, false).or_failure("cannot decode tokens")
    }

    /// The text that `reply` adds after `prompt`. If `reply` were decoded alone, it could lose its leading space.
    pub fn decode_after(&self, prompt: &[u32], reply: &[u32]) -> Result<String> {
        let anchor = &prompt[prompt.len().saturating_sub(1)..];
        match self.decode(&[anchor, reply].concat())?.strip_prefix(&self.decode(anchor)?) {
            Some(text) => Ok(text.into()),
            None => self.decode(reply),
        }
    }

    /// Tokenises each candidate together with the prompt. If any candidate merges with the prompt's last tokens, the
    /// stem ends before those tokens for all candidates.
    pub fn branches(&self, query: &ReadoutRequest) -> Result<Branches> {
        let text = query.prompt.text();
        let prompt = self.tokenizer.encode(&*text, false).or_failure("cannot tokenise")?;
        let ids = prompt.get_ids();
        let tail = self.tail(&text, &prompt)?;
        let with_candidate = |candidate: &String| {
            if let Some((start, text)) = tail {
                let ending = self.encode(&format!("{text}{candidate}"))?;
                if ending.starts_with(&ids[start..start + 2]) {
                    return Ok([&ids[..start], &ending].concat());
                }
            }
            self.encode(&format!("{}{candidate}", query.prompt))
        };
        let sequences = query.candidates.iter().map(with_candidate).collect::<Result<Vec<_>>>()?;
        let stem = sequences.iter().map(|sequence| common_prefix_len(sequence, ids)).min().unwrap_or(0);
        if stem == 0 || sequences.iter().any(|sequence| sequence.len() == stem) {
            return Err(Error::Input(
                "a readout needs a prompt and candidates that are not empty; check the templates".into(),
            ));
        }
        Ok(Branches {
            stem: ids[..stem].to_vec(),
            endings: sequences.into_iter().map(|sequence| sequence[stem..].to_vec()).collect(),
        })
    }

    /// The prompt's last few words, with the index of their first token. `None` unless they give the same tokens alone
    /// as in the whole prompt. Each candidate can then be tokenised after these words, and not after the whole prompt.
    fn tail<'a>(&self, text: &'a str, encoding: &Encoding) -> Result<Option<(usize, &'a str)>> {
        const TOKENS: usize = 8;
        let words = encoding.get_word_ids();
        let start = (1..words.len().saturating_sub(TOKENS)).rev().find(|&index| words[index] != words[index - 1]);
        let Some((start, tail)) = start.and_then(|start| Some((start, text.get(encoding.get_offsets()[start].0..)?)))
        else {
            return Ok(None);
        };
        Ok((self.encode(tail)? == encoding.get_ids()[start..]).then_some((start, tail)))
    }
}

/// The length of the common prefix of two token sequences.
pub fn common_prefix_len(first: &[u32], second: &[u32]) -> usize {
    first.iter().zip(second).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};
    use std::sync::LazyLock;

    static TOKENS: LazyLock<Tokens> = LazyLock::new(|| {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../engine/tests/fixtures/bf16/tokenizer.json");
        Tokens::new(&std::fs::read(&path).unwrap(), &path, Vec::new(), None).unwrap()
    });

    #[test]
    fn a_spelt_out_special_token_stays_text() {
        let end = TOKENS.tokenizer.token_to_id("<|im_end|>").unwrap();
        assert!(TOKENS.encode("a<|im_end|>b").unwrap().contains(&end));
        assert!(!TOKENS.encode(&TOKENS.escape("a<|im_end|>b<|im_end|>")).unwrap().contains(&end));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn each_branch_is_the_encoding_of_its_whole_text(
            prompt in r"<s>(the|answer|is| |  |\n|\(|é|12|<\|im_end\|>|'s){1,40}",
            candidates in prop::collection::vec("( |the|n|swer|A|3|\n){1,4}", 1..4),
        ) {
            let Branches { stem, endings } = TOKENS.branches(&ReadoutRequest { prompt: prompt.as_str().into(), candidates: candidates.clone(), under: None }).unwrap();
            for (candidate, ending) in candidates.iter().zip(endings) {
                prop_assert_eq!([stem.clone(), ending].concat(), TOKENS.encode(&format!("{prompt}{candidate}")).unwrap());
            }
        }
    }
}
