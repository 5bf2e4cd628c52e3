//! A text to train on, as tokens.

use crate::{ModelMetadata, config::Config};
use domain::{Error, Result};
use std::ops::Range;
use tokenizer::shared_start;

/// A prompt, and a reply that is learnt or unlearned.
pub struct Example {
    pub tokens: Vec<u32>,
    /// The first token of the reply.
    pub reply: usize,
    /// The prompt's last token, or the one that it became.
    pub steered_from: usize,
}

impl Example {
    pub fn new(outline: &ModelMetadata, prompt: &str, reply: &str, end: Option<u32>) -> Result<Self> {
        let (alone, mut tokens) =
            (outline.tokenizer.tokens.encode(prompt)?, outline.tokenizer.tokens.encode(&format!("{prompt}{reply}"))?);
        tokens.extend(end);
        outline.check_tokens(tokens.iter())?;
        Self::after(&alone, tokens, outline.config.context)
    }

    pub fn after(prompt: &[u32], tokens: Vec<u32>, limit: usize) -> Result<Self> {
        let reply = shared_start(prompt, &tokens);
        match tokens.len() {
            tokens if tokens > limit => Err(Error::TooLong { tokens, limit }),
            all if reply == 0 || reply == all => Err(Error::Input("an example needs a prompt and a reply".into())),
            _ => Ok(Self { tokens, reply, steered_from: reply.min(prompt.len() - 1) }),
        }
    }

    pub fn given(&self) -> &[u32] {
        &self.tokens[..self.tokens.len() - 1]
    }

    /// How many of its first tokens are computed alike in both. None of them is steered, or predicts its reply.
    pub fn shared_with(&self, other: &Self, config: &Config) -> usize {
        let is_long = |example: &Self| example.given().len() > config.long_after();
        let alike = shared_start(self.given(), other.given());
        let most = self.steered_from.min(other.steered_from).min(self.reply - 1);
        if is_long(self) == is_long(other) { alike.min(most) } else { 0 }
    }

    pub fn reply_tokens(&self) -> Range<usize> {
        self.reply..self.tokens.len()
    }
}
