//! One step of GRPO. It reads the policy from the previous step's folder and writes the next step's, so a killed
//! process loses only the step that it was taking.

use super::{
    example::Example,
    fine_tuner::{MAX_FACTOR_RMS, TRAINING},
    grpo::{self, PolicyGradients, WeightedReply},
    memory::shrinking_tape,
    state::State,
};
use crate::{
    backends::TrainingBackend,
    errors::failed_in,
    model::{Decoder, ModelMetadata},
    overlays::{Adapter, BaseModel, check_adapter},
};
use domain::{
    Error, Result,
    error::Context,
    model::{
        overlay::Overlay,
        policy::{Policy, PolicyStep, PolicyTraining, Rollout, RolloutGroup},
    },
};
use std::path::PathBuf;

/// A policy has diverged if the starting model finds its tokens this many nats less likely, on average.
const MAX_LOG_RATIO: f64 = 5.0;

/// In that average, replies count as at least this long. A model that has learnt to stop at once differs by one
/// unlikely token, and is not broken.
const MIN_REPLY_TOKENS: usize = 8;

pub struct PolicyUpdate {
    pub training: PolicyTraining,
    pub base: BaseModel,
    /// The folder of the policy that wrote the rollouts, and the folder for the updated one.
    pub folders: [PathBuf; 2],
    /// The steps so far, ending with this one.
    pub history: Vec<PolicyStep>,
    pub groups: Vec<Vec<WeightedReply>>,
}

/// Tokenises a group's prompt, and merges its identical replies.
pub fn tokenised_group(metadata: &ModelMetadata, group: &RolloutGroup) -> Result<Vec<WeightedReply>> {
    let (prompt, mut replies) = (metadata.tokenizer.tokens.encode(&group.prompt)?, Vec::new());
    for Rollout { token_ids, advantage } in &group.rollouts {
        let tokens = [&prompt[..], token_ids].concat();
        metadata.check_tokens(tokens.iter())?;
        // The last token is only predicted, so it needs no room in the context.
        grpo::add_reply(&mut replies, Example::after(&prompt, tokens, metadata.config.context + 1)?, *advantage);
    }
    Ok(replies)
}

impl PolicyUpdate {
    /// Takes the step. `computed` receives the number of tokens that it computed.
    ///
    /// The error is [`Error::Diverged`] if the policy that wrote the rollouts is already broken.
    pub fn take<B: TrainingBackend>(
        mut self,
        decoder: &Decoder<B>,
        tape_bytes: &mut usize,
        computed: impl Fn(u64),
    ) -> Result<Policy> {
        let (config, PolicyTraining { lora, seed, start, kl_weight, steps, .. }) =
            (decoder.backend.config(), &self.training);
        let (done, [from, to]) = (self.history.len() - 1, &self.folders);
        let start =
            start.as_ref().and_then(Overlay::adapter).map(|folder| Adapter::read(folder, config)).transpose()?;
        let adapter = start.clone().map_or_else(|| Adapter::new(config, lora, *seed), Ok).or_failure(TRAINING)?;
        let mut state = State::new(adapter, decoder.backend.device()).or_failure(TRAINING)?;
        state.restore(from, done).or_failure(TRAINING)?;
        if state.losses.len() != done {
            // Without this file, a resumed run starts from an earlier step.
            State::discard(from);
            return Err(Error::Failure(format!("the state of training step {done} is damaged; resume the run")));
        }

        let tokens: usize = self.groups.iter().flatten().map(|it| it.copies * it.example.reply_tokens().len()).sum();
        if tokens == 0 {
            return Err(Error::Input("no question of a training step got a reply that fits the context".into()));
        }
        let adapters = (&state.adapter, start.as_ref());
        let PolicyGradients { gradients, kl, log_ratio } =
            shrinking_tape(tape_bytes, |tape| grpo::gradients(decoder, adapters, &self.groups, *kl_weight, tape))
                .map_err(failed_in(TRAINING))?;
        computed(gradients.tokens_computed as u64);
        let replies: usize = self.groups.iter().flatten().map(|it| it.copies).sum();
        let distance = log_ratio / tokens.max(MIN_REPLY_TOKENS * replies) as f64;
        if !gradients.loss.is_finite() || distance > MAX_LOG_RATIO {
            return Err(Error::Diverged(format!(
                "training diverged: after step {done} of {steps} the model is {distance:.1} nats a token from where it \
                 started; lower `learning_rate`, or raise `kl_weight`"
            )));
        }

        let rate = lora.learning_rate * (1.0 - done as f64 / *steps as f64);
        let updated = state.update(gradients.loss, &gradients.factors, tokens, rate);
        let size = updated.and_then(|()| state.size()).or_failure(TRAINING)?;
        if size.is_nan() || size > MAX_FACTOR_RMS {
            return Err(Error::Input(format!(
                "training diverged: after step {} of {steps} the adapter's weights are about {size:.1e}; lower \
                 `learning_rate`",
                done + 1
            )));
        }
        self.history[done].kl = (*kl_weight > 0.0).then_some(kl / tokens as f64);
        if done + 1 < *steps {
            state.save(to)?;
        }
        state.adapter.save(to, &self.base, &state.losses, &self.history)?;
        Ok(Policy {
            adapter: Some(check_adapter(to, &self.base, config)?),
            losses: state.losses,
            history: self.history,
        })
    }
}
