//! The probes of logits and sampling.

use super::{ProbeRunner, Results, attention::segment};
use crate::{
    backends::{MatrixRole, TrainingBackend},
    sampling::{Draw, LogitsQuery, Reading, VOCAB_BLOCK, Wanted},
    scheduler::Batch,
};
use candle_core::{Device, Tensor};

impl<B: TrainingBackend> ProbeRunner<'_, B> {
    pub fn logits(&mut self) -> Results {
        let (hidden, prompt) = (self.backend.config().hidden, segment(&[3..6], 3, false));
        let (head, states) = (
            self.matrix(VOCAB_BLOCK + 9, hidden, 100.0 / (hidden as f64).sqrt(), MatrixRole::Logits)?,
            self.rows(3, hidden, 1.0)?,
        );
        let slots = [prompt.slots[2], prompt.slots[0]];
        let pass = self.backend.plan(Batch { tokens: vec![0; 3], segments: vec![prompt], ..Batch::default() })?;
        self.backend.store_states(&states, &pass)?;
        Ok(vec![self.backend.fetch(&self.backend.logits(&slots, &head)?, &[(1, 1), (0, 0), (1, 0)])?])
    }

    pub fn summarise(&mut self) -> Results {
        let logits = self.rows(2, self.backend.config().vocabulary, 8.0)?;
        let summary = self.backend.summarise(&logits, &[1.0, 0.6])?;
        Ok(vec![summary.peaks, summary.sums])
    }

    /// The logits fall steeply with a token's rank, so that rounding cannot change a sample. Tokens share a logit in
    /// pairs, which tests how ties are broken.
    pub fn read_logits(&mut self) -> Results {
        let vocabulary = self.backend.config().vocabulary;
        let logit = |token: usize| 5.0 - 0.25 * ((token * 7919 + 100) % vocabulary / 2) as f32;
        let logits = Tensor::from_iter((0..2 * vocabulary).map(logit), &Device::Cpu)?.reshape((2, vocabulary))?;
        let settings = [(None, 1.0), (None, 0.8), (Some(5), 1.0), (Some(9), 0.7)];
        let samples =
            settings.repeat(3).into_iter().map(|(top_k, top_p)| Draw { top_k, top_p, uniform: self.rng.unit() });
        let mut queries = Vec::from_iter(samples.map(|draw| LogitsQuery { position: 1, wanted: Wanted::Sample(draw) }));
        let likely = (0..vocabulary).find(|&token| logit(token) > 4.0).unwrap_or(0) as u32;
        queries.extend([Wanted::TopToken, Wanted::LogProb(likely)].map(|wanted| LogitsQuery { position: 0, wanted }));
        let readings = self.backend.read_logits(&self.backend.rows(&logits)?, &[1.0, 0.6], &queries)?;
        // The check allows a relative error, which could hide a token id that is slightly off. So each bit of the id is
        // returned as 0 or 1, and a wrong token differs by 1 in at least one value.
        let values = |reading| match reading {
            Reading::Token(token) => Vec::from_iter((0..24).map(|bit| (token >> bit & 1) as f32)),
            Reading::LogProb(log_prob) => vec![log_prob as f32],
        };
        Ok(vec![readings.into_iter().flatten().flat_map(values).collect()])
    }
}
