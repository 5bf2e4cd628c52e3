//! Runs GRPO on a local model, and keeps only the adapters that are still needed: the checkpoints, the current one, and
//! the one before it, in case the current one proves to be broken.

use crate::{blocking::run_blocking, context::Context};
use domain::{
    Result,
    error::Context as _,
    model::policy::{Policy, PolicyStep, PolicyTraining, RolloutGroup},
};
use engine::LocalModel;
use methods::interventions::training::PolicyTrainer;
use std::{
    fs::{self, File},
    path::PathBuf,
};

pub struct LocalPolicyTrainer<'a> {
    context: &'a Context,
    model: &'a LocalModel,
    /// The model's name on the hub, or its folder.
    name: &'a str,
    training: PolicyTraining,
    until: usize,
    policy: Policy,
    /// Two processes that took the same training's steps would remove each other's adapters.
    _lock: File,
}

impl<'a> LocalPolicyTrainer<'a> {
    /// Resumes from the latest saved step up to `until`.
    pub async fn open(
        context: &'a Context,
        (model, name): (&'a LocalModel, &'a str),
        training: PolicyTraining,
        until: usize,
    ) -> Result<Self> {
        let root = context.environment.trained_adapters();
        let (path, locks) = (model.policy_folder(&training, 0, &root).with_extension("lock"), root.clone());
        let lock = move || {
            let file = fs::create_dir_all(locks).and_then(|()| File::create(path))?;
            file.lock().map(|()| file)
        };
        let _lock = run_blocking(lock).await?.or_failure("cannot lock the training's folder")?;
        context.artifacts().fetch_adapter(&model.policy_folder(&training, until, &root)).await?;
        let policy = model.saved_policy(name, &training, until, &root);
        let trainer = Self { context, model, name, training, until, policy, _lock };
        // A run that was stopped during a step may have saved it, and removed nothing.
        trainer.remove_spent(1);
        Ok(trainer)
    }

    /// Removes the adapters that are no longer needed, from step `first` on.
    fn remove_spent(&self, first: usize) {
        let done = self.policy.history.len();
        let spent = first..if done == self.training.steps { done } else { done.saturating_sub(1) };
        for step in spent.filter(|step| !self.training.checkpoints.contains(step)) {
            // A folder that cannot be removed only wastes space.
            let _ = fs::remove_dir_all(self.folder(step));
        }
    }

    fn folder(&self, step: usize) -> PathBuf {
        self.model.policy_folder(&self.training, step, &self.context.environment.trained_adapters())
    }
}

#[async_trait::async_trait]
impl PolicyTrainer for LocalPolicyTrainer<'_> {
    fn policy(&self) -> &Policy {
        &self.policy
    }

    async fn update(&mut self, groups: &[RolloutGroup], step: PolicyStep) -> Result<()> {
        let (root, history) =
            (self.context.environment.trained_adapters(), [&self.policy.history[..], &[step]].concat());
        self.policy = self.model.update_policy(self.name, &self.training, (groups, history), &root).await?;
        let done = self.policy.history.len();
        self.remove_spent(done.saturating_sub(2));
        if done == self.until { self.context.artifacts().send_adapter(&self.folder(done)).await } else { Ok(()) }
    }

    async fn step_back(&mut self) -> Result<()> {
        let (root, step) = (self.context.environment.trained_adapters(), self.policy.history.len().saturating_sub(1));
        self.policy = self.model.saved_policy(self.name, &self.training, step, &root);
        match self.policy.history.len() {
            0 => Ok(()),
            step => self.context.artifacts().send_adapter(&self.folder(step)).await,
        }
    }
}
