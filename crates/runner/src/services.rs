//! Opens an installation, and builds its services.

use crate::{
    admin::Admin,
    annotate::Annotations,
    config::Allowlist,
    context::Context,
    custom::{scores::CustomScores, sessions::ModelSessions},
    environment::Environment,
    execute::Worker,
    models::mixed_weights::void_if_mixed,
    results::{Results, rescoring::rescore_earlier_runs},
    runs::Runs,
    transfer::Transfer,
};
use domain::Result;
use std::sync::Arc;
use store::{OnOldSchema, Store};

/// One of each service, over one [`Context`]. This is the entry point of the commands and the server.
#[derive(Clone)]
pub struct Services {
    pub context: Context,
    pub runs: Runs,
    pub results: Results,
    pub worker: Worker,
    pub sessions: ModelSessions,
    pub custom_scores: CustomScores,
    pub transfer: Transfer,
    pub annotations: Annotations,
    pub admin: Admin,
}

impl Services {
    /// Opens an installation, and migrates its store if an earlier version wrote it.
    pub async fn open(environment: Environment) -> Result<Self> {
        Self::open_with(environment, OnOldSchema::Migrate).await
    }

    pub async fn open_with(environment: Environment, on_old_schema: OnOldSchema) -> Result<Self> {
        let store = environment.open_store(on_old_schema).await?;
        if on_old_schema == OnOldSchema::Migrate {
            let upgrading = store.for_upgrade();
            for run in upgrading.runs_to_rescore().await? {
                void_if_mixed(&upgrading, &run).await?;
            }
            rescore_earlier_runs(&upgrading).await?;
        }
        Ok(Self::new(Context { store, environment: Arc::new(environment) }, None))
    }

    /// The services for a shared server, whose callers may use only what the allowlist has.
    ///
    /// Every service is built afresh, because services hold clones of each other, and an old clone would lack the
    /// allowlist.
    pub fn confined(&self, allowlist: Allowlist) -> Self {
        Self::new(self.context.clone(), Some(Arc::new(allowlist)))
    }

    pub fn store(&self) -> &Store {
        &self.context.store
    }

    pub fn environment(&self) -> &Environment {
        &self.context.environment
    }

    fn new(context: Context, allowlist: Option<Arc<Allowlist>>) -> Self {
        let runs = Runs::new(context.clone(), allowlist.clone());
        let results = Results::new(context.clone());
        Self {
            worker: Worker::new(context.clone(), results.clone()),
            sessions: ModelSessions::new(context.clone(), runs.clone(), results.clone()),
            custom_scores: CustomScores::new(context.store.clone(), results.clone()),
            transfer: Transfer::new(context.clone(), results.clone(), allowlist),
            annotations: Annotations::new(context.store.clone(), results.clone()),
            admin: Admin::new(context.clone()),
            context,
            runs,
            results,
        }
    }
}
