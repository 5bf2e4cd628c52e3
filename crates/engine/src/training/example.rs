//! A text to train on, as tokens.

use crate::{config::Config, model::ModelMetadata};
use domain::{Error, Result};
use std::ops::Range;
use tokenizer::common_prefix_len;

/// A prompt followed by a reply, which is the part that is learned or unlearned.
pub struct Example {
    pub tokens: Vec<u32>,
    /// The index of the reply's first token.
    pub reply: usize,
    /// The index at which steering begins: the prompt's last token, or the token that replaces it if the tokenizer
    /// merges the end of the prompt with the start of the reply.
    pub steered_from: usize,
}

impl Example {
    pub fn new(metadata: &ModelMetadata, prompt: &str, reply: &str, end: Option<u32>) -> Result<Self> {
        let (alone, mut tokens) =
            (metadata.tokenizer.tokens.encode(prompt)?, metadata.tokenizer.tokens.encode(&format!("{prompt}{reply}"))?);
        tokens.extend(end);
        metadata.check_tokens(tokens.iter())?;
        Self::after(&alone, tokens, metadata.config.context)
    }

    /// Makes an example from the tokens of the prompt alone and the tokens of the whole text.
    pub fn after(prompt: &[u32], tokens: Vec<u32>, limit: usize) -> Result<Self> {
        let reply = common_prefix_len(prompt, &tokens);
        match tokens.len() {
            tokens if tokens > limit => Err(Error::TooLong { tokens, limit }),
            all if reply == 0 || reply == all => Err(Error::Input("an example needs a prompt and a reply".into())),
            _ => Ok(Self { tokens, reply, steered_from: reply.min(prompt.len() - 1) }),
        }
    }

    /// The model's input: every token but the last, which is only predicted.
    pub fn given(&self) -> &[u32] {
        &self.tokens[..self.tokens.len() - 1]
    }

    /// The number of leading tokens that can be computed once for both examples. It excludes any token that is steered,
    /// or that predicts this example's reply.
    pub fn shared_with(&self, other: &Self, config: &Config) -> usize {
        let is_long = |example: &Self| example.given().len() > config.long_after();
        let alike = common_prefix_len(self.given(), other.given());
        let most = self.steered_from.min(other.steered_from).min(self.reply - 1);
        if is_long(self) == is_long(other) { alike.min(most) } else { 0 }
    }

    pub fn reply_tokens(&self) -> Range<usize> {
        self.reply..self.tokens.len()
    }
}
