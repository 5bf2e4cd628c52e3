//! The [`Runs`] service: lists, queues, cancels and labels runs.
//!
//! Everything here that takes a path or a URL from a caller checks it against the access policy first.

mod audit;
mod inputs;
mod queue;

use crate::{
    config::{AccessPolicy, Allowlist, stored},
    context::Context,
};
use domain::{
    Result,
    api::{people::validate_line, views::RunLabelsPatch},
    results::run::Run,
};
use std::sync::Arc;

/// Manages runs on behalf of a user. It computes nothing itself.
#[derive(Clone)]
pub struct Runs {
    context: Context,
    /// On a shared server, the models, servers and files that a request may use.
    allowlist: Option<Arc<Allowlist>>,
    /// Held from checking the queue's length until the new run has joined the queue.
    queueing: Arc<tokio::sync::Mutex<()>>,
}

impl Runs {
    pub(crate) fn new(context: Context, allowlist: Option<Arc<Allowlist>>) -> Self {
        Self { context, allowlist, queueing: Arc::default() }
    }

    /// Decides what the experiments and datasets in a request may use.
    pub fn policy(&self) -> AccessPolicy<'_> {
        AccessPolicy::of_server(self.allowlist.as_deref())
    }

    pub async fn get(&self, id: &str) -> Result<Run> {
        self.context.store.run(id).await
    }

    /// Every run that has not been deleted, newest first.
    pub async fn list(&self) -> Result<Vec<Run>> {
        self.context.store.runs().await
    }

    /// Changes a run's name, its tags or whether it is archived.
    pub async fn relabel(&self, id: &str, mut change: RunLabelsPatch) -> Result<Run> {
        change.name = change.name.map(|name| validate_line("the run a name", &name, 1000)).transpose()?;
        if let Some(tags) = &mut change.tags {
            *tags = tags.iter().map(|tag| tag.trim().to_string()).filter(|tag| !tag.is_empty()).collect();
            tags.sort();
            tags.dedup();
        }
        self.context.store.relabel(id, &change).await
    }

    /// Stops a run and hides it. [`Self::restore`] undoes this.
    pub async fn delete(&self, id: &str) -> Result<Run> {
        self.context.store.delete(id).await
    }

    pub async fn restore(&self, id: &str) -> Result<Run> {
        self.context.store.restore(id).await
    }

    /// Checks that a stored run may be resumed, or have its models called by a script.
    ///
    /// A shared server applies its allowlist, whoever wrote the experiment. Without an allowlist, the user's own
    /// experiments may use anything, but one from a bundle may use only what is public or came in the bundle.
    pub(crate) async fn admit(&self, run: &Run) -> Result<()> {
        self.policy().admit(&run.spec)?;
        if !run.spec.from_bundle {
            return Ok(());
        }
        if self.allowlist.is_none() {
            let given = self.context.store.artifact_keys(&run.id).await?;
            stored::confine(&run.id, &run.spec, |folder| given.contains_key(folder))?;
        }
        stored::check_runnable(&run.spec).map_err(|error| error.prefixed(format!("run {}", run.id)))
    }
}
