//! Maintenance of an installation. The [`Admin`] service makes backups and manages disk space. `doctor` needs no
//! service, because it has to work even when the store does not open.

mod backup;
pub mod disk;
pub mod doctor;

use crate::context::Context;

/// Backs up, copies and prunes an installation. Only the command line uses it.
#[derive(Clone)]
pub struct Admin {
    context: Context,
}

impl Admin {
    pub(crate) fn new(context: Context) -> Self {
        Self { context }
    }
}
