//! A sequence's random draws. Each sequence has its own generator, so its sample does not depend on its batch.

use super::query::{Draw, Wanted};
use domain::{model::Sampling, seed::SeededRng};

pub enum Sampler {
    Greedy,
    /// `uniform` decides the next token. It is kept until that token is accepted, so a pass that fails can be repeated.
    Random {
        settings: Sampling,
        rng: SeededRng,
        uniform: f64,
    },
}

impl Sampler {
    pub fn new(sampling: Option<Sampling>) -> Self {
        sampling.map_or(Self::Greedy, |settings| {
            let mut rng = SeededRng::new(&settings.seed);
            Self::Random { settings, uniform: rng.unit(), rng }
        })
    }

    /// The temperature at which this sequence reads its logits.
    pub fn temperature(&self) -> f32 {
        match self {
            Self::Greedy => 0.0,
            Self::Random { settings, .. } => settings.temperature.max(1e-6) as f32,
        }
    }

    /// The query for the next token.
    pub fn wanted(&self) -> Wanted {
        match *self {
            Self::Greedy => Wanted::TopToken,
            Self::Random { settings: Sampling { top_k, top_p, .. }, uniform, .. } => {
                Wanted::Sample(Draw { top_k, top_p, uniform })
            }
        }
    }

    /// Moves on to the next draw, once a token has been accepted.
    pub fn advance(&mut self) {
        if let Self::Random { rng, uniform, .. } = self {
            *uniform = rng.unit();
        }
    }
}
