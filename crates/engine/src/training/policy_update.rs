//! One step of GRPO. It reads the policy from the previous step's folder and writes the next step's, so a killed
//! process loses only the step that it was taking.

use super::{
    TRAINING,
    example::Example,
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
    model::policy::{Policy, PolicyStep, PolicyTraining, Rollout, RolloutGroup},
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
        let (config, PolicyTraining { lora, seed, start, kl_weight, steps, checkpoints, .. }) =
            (decoder.backend.config(), &self.training);
        let (done, [from, to]) = (self.history.len() - 1, &self.folders);
        let mut state = State::starting(&decoder.backend, lora, *seed, start.as_ref())?;
        let start = start.is_some().then(|| state.adapter.clone());
        state.restore(from, done).or_failure(TRAINING)?;
        if state.losses.len() != done {
            // Without this file, a resumed run starts from an earlier step.
            State::discard(from);
            return Err(Error::Failure(format!("the state of training step {done} is damaged; resume the run")));
        }

        let tokens = reply_tokens(&self.groups);
        if tokens == 0 {
            return Err(Error::Input("no question of a training step got a reply that fits the context".into()));
        }
        let adapters = (&state.adapter, start.as_ref());
        let PolicyGradients { gradients, kl, log_ratio } =
            shrinking_tape(tape_bytes, |tape| grpo::gradients(decoder, adapters, &self.groups, *kl_weight, tape))
                .map_err(failed_in(TRAINING))?;
        computed(gradients.tokens_computed as u64);
        // Without a KL term the starting model has read no reply, so it reads one group's for this check.
        let sample = &self.groups[self.groups.iter().position(|group| !group.is_empty()).unwrap_or_default()..][..1];
        let distance_on_sample = |adapters: (&Adapter, Option<&Adapter>)| {
            Ok::<_, Error>(distance(
                grpo::log_ratio(decoder, adapters, &sample[0]).map_err(failed_in(TRAINING))?,
                sample,
            ))
        };
        let drift = if *kl_weight > 0.0 { distance(log_ratio, &self.groups) } else { distance_on_sample(adapters)? };
        if !gradients.loss.is_finite() || drift > MAX_LOG_RATIO {
            return Err(Error::Diverged(format!(
                "training diverged: after step {done} of {steps} the model is {drift:.1} nats a token from where it \
                 started; lower `learning_rate`, or raise `kl_weight`"
            )));
        }

        let (before, is_last) = (state.adapter.clone(), done + 1 == *steps);
        let mut evidence = state.step(&gradients, tokens, (lora.learning_rate, *steps))?;
        // The next step's replies would show that this one broke the model, but this adapter is tested before that.
        if evidence.is_none() && (is_last || checkpoints.contains(&(done + 1))) {
            let reach = drift.max(0.0) + distance_on_sample((&before, Some(&state.adapter)))?;
            evidence = (reach.is_nan() || reach > MAX_LOG_RATIO).then(|| {
                format!(
                    "step {} of {steps} took the model about {reach:.1} nats a token from where it started",
                    done + 1
                )
            });
        }
        if let Some(evidence) = evidence {
            return Err(Error::Input(format!("training diverged: {evidence}; lower `learning_rate`")));
        }
        self.history[done].kl = (*kl_weight > 0.0).then_some(kl / tokens as f64);
        if !is_last {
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

fn reply_tokens(groups: &[Vec<WeightedReply>]) -> usize {
    groups.iter().flatten().map(|reply| reply.copies * reply.example.reply_tokens().len()).sum()
}

/// Turns a sum of log-ratios over the groups' tokens into nats a token.
fn distance(log_ratio: f64, groups: &[Vec<WeightedReply>]) -> f64 {
    let replies: usize = groups.iter().flatten().map(|reply| reply.copies).sum();
    log_ratio / reply_tokens(groups).max(MIN_REPLY_TOKENS * replies) as f64
}
