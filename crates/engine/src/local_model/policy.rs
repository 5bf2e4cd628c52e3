//! Reinforcement learning on a [`LocalModel`]. The adapter after each step has a folder of its own under `root`.

use super::LocalModel;
use crate::{
    errors::request_dropped,
    overlays::Adapter,
    training::{self, PolicyUpdate, State},
    worker::Command,
};
use domain::{
    Result,
    model::policy::{Policy, PolicyStep, PolicyTraining, RolloutGroup},
    seed::digest,
};
use futures::channel::oneshot;
use std::path::{Path, PathBuf};

impl LocalModel {
    /// The folder for the adapter after this many steps.
    pub fn policy_folder(&self, training: &PolicyTraining, step: usize, root: &Path) -> PathBuf {
        root.join(&digest(&(training::NUMERICS, &self.card.fingerprint, training, step))[..24])
    }

    /// The policy after `until` steps if it is saved, or else the latest earlier one that training can continue from.
    pub fn saved_policy(&self, name: &str, training: &PolicyTraining, until: usize, root: &Path) -> Policy {
        let saved = |step: usize| {
            let folder = self.policy_folder(training, step, root);
            (step == until || State::is_saved(&folder)).then_some(())?;
            let losses = Adapter::saved_losses(&folder, &self.metadata.config)?;
            let history = Adapter::saved_history(&folder).filter(|history| history.len() == step)?;
            Some(Policy { adapter: Some(self.open_adapter(name, &folder).ok()?), losses, history })
        };
        (1..=until).rev().find_map(saved).unwrap_or(Policy { adapter: training.start.clone(), ..Policy::default() })
    }

    /// Takes one step of GRPO on `groups`, and saves the result. `history` has every step so far, ending with this one.
    pub async fn update_policy(
        &self,
        name: &str,
        training: &PolicyTraining,
        (groups, history): (&[RolloutGroup], Vec<PolicyStep>),
        root: &Path,
    ) -> Result<Policy> {
        self.metadata.check_lora(&training.lora)?;
        let update = PolicyUpdate {
            training: training.clone(),
            base: self.base(name),
            folders: [history.len() - 1, history.len()].map(|step| self.policy_folder(training, step, root)),
            history,
            groups: groups
                .iter()
                .map(|group| training::tokenised_group(&self.metadata, group))
                .collect::<Result<_>>()?,
        };
        let (reply, policy) = oneshot::channel();
        self.send(Command::UpdatePolicy(Box::new(update), reply))?;
        policy.await.map_err(request_dropped)?
    }
}
