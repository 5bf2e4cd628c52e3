//! What a sequence can ask of the logits at one position, and what it gets back.

#[derive(Clone, Copy)]
pub struct LogitsQuery {
    /// The row of the logits to read.
    pub position: usize,
    pub wanted: Wanted,
}

#[derive(Clone, Copy)]
pub enum Wanted {
    /// The first token with the largest logit.
    TopToken,
    Sample(Draw),
    /// The log-probability of this token. The position's temperature must be 1.
    LogProb(u32),
}

/// Decides one sample. The position's temperature applies first, then `top_k`, and then `top_p`.
#[derive(Clone, Copy)]
pub struct Draw {
    pub top_k: Option<usize>,
    pub top_p: f64,
    /// A random number in [0, 1). The remaining tokens' probabilities are laid end to end, and the token at this
    /// fraction of their total is chosen.
    pub uniform: f64,
}

impl Draw {
    /// Whether `top_k` or `top_p` removes tokens. If so, the tokens are laid out likeliest first, and otherwise in the
    /// vocabulary's order.
    pub fn truncates(&self) -> bool {
        self.top_k.is_some() || self.top_p < 1.0
    }
}

/// The answer to a [`LogitsQuery`].
#[derive(Clone, Copy)]
pub enum Reading {
    Token(u32),
    LogProb(f64),
}
