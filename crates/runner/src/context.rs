//! The state that every service shares.

use crate::{artifacts::Artifacts, environment::Environment};
use domain::{Error, Result};
use std::sync::Arc;
use store::Store;

/// One installation: its store and its environment. Clones share both.
#[derive(Clone)]
pub struct Context {
    pub store: Store,
    pub environment: Arc<Environment>,
}

impl Context {
    /// Fails if the home folder or the store has been deleted since it was opened.
    pub fn check_home(&self) -> Result<()> {
        if !self.environment.home.is_dir() {
            return Err(Error::Outage(
                "the home folder has been deleted or moved, so nothing can be saved; put it back, or restore a backup and restart Throughline"
                    .into(),
            ));
        }
        self.store.check_file()
    }

    pub(crate) fn artifacts(&self) -> Artifacts<'_> {
        Artifacts { store: &self.store, environment: &self.environment }
    }
}
