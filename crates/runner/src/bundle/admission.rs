//! Whether a stored run may be resumed, or asked for replies and readouts.

use crate::{Workbench, spec::stored};
use domain::{Result, results::run::Run};

impl Workbench {
    /// A shared server allows what its owner offers, whoever wrote the experiment. Elsewhere the user's own experiments
    /// may name anything, and a bundle's only what is public or came with it.
    pub(crate) async fn admit(&self, run: &Run) -> Result<()> {
        self.reach().admit(&run.spec)?;
        if !run.spec.from_bundle {
            return Ok(());
        }
        if self.offer.is_none() {
            let given = self.store.given(&run.id).await?;
            stored::confine(&run.id, &run.spec, |folder| given.contains_key(folder))?;
        }
        stored::check_runnable(&run.spec).map_err(|error| error.about(format!("run {}", run.id)))
    }
}
