//! From an experiment to stored measurements, and from those to everything that is shown or exported.

mod backup;
mod bundle;
mod calibration;
mod cast;
mod cautions;
mod charts;
mod compare;
mod costs;
mod derived;
mod disk;
mod doctor;
mod drafts;
mod environment;
mod estimate;
mod evidence;
mod export;
mod grid;
mod import;
mod inputs;
mod kept;
mod labelling;
mod markdown;
mod measure;
mod memo;
mod mixed_weights;
mod own_calls;
mod own_scores;
mod parcels;
mod plan;
mod preparations;
mod questions;
mod rating;
mod rating_sheets;
mod redaction;
mod rehearsal;
mod remotes;
mod rescoring;
mod series;
mod shift;
mod snapshot;
mod sources;
pub mod spec;
mod tracker;
mod unlike;
mod uploads;
mod views;
mod wave;
mod worker;
mod workshop;

pub use calibration::Calibrating;
pub use disk::{Disk, Prunable};
pub use doctor::{Check, Health, examine, examine_device};
pub use engine::Device;
pub use environment::Environment;
pub use estimate::estimate;
pub use export::{Bytes, Line};
pub use markdown::plain as markdown_text;
pub use rating_sheets::{Sheet, plausibility_of_sheet};
pub use redaction::Redaction;
pub use remotes::probe;
pub use shift::Stop;
pub use sources::Loaded;
pub use uploads::Received;
pub use worker::Duty;

use domain::{
    Error, Result,
    api::{people::one_line, views::RunLabelsPatch},
    experiment::cost::CostEstimate,
    results::run::{Run, RunStatus, Spec},
};
use spec::{Offer, Reach};
use std::{path::Path, sync::Arc};
use store::{OnOldSchema, Store};

/// One installation. Clones share it.
#[derive(Clone)]
pub struct Workbench {
    store: Store,
    environment: Arc<Environment>,
    cache: Arc<derived::Cache>,
    sessions: Arc<own_calls::Sessions>,
    /// On a shared server, all that a request may name.
    offer: Option<Arc<Offer>>,
    /// For the holder of a share link, what is taken out of exports.
    redaction: Option<Arc<Redaction>>,
    /// Held from counting the queue until a run has joined it.
    queueing: Arc<tokio::sync::Mutex<()>>,
}

impl Workbench {
    pub async fn open(environment: Environment) -> Result<Self> {
        Self::open_with(environment, OnOldSchema::Migrate).await
    }

    pub async fn open_with(environment: Environment, older: OnOldSchema) -> Result<Self> {
        let workbench = Self {
            store: environment.store(older).await?,
            environment: Arc::new(environment),
            cache: Arc::default(),
            sessions: Arc::default(),
            offer: None,
            redaction: None,
            queueing: Arc::default(),
        };
        if older == OnOldSchema::Migrate {
            let upgrading = Self { store: workbench.store.for_upgrade(), ..workbench.clone() };
            for run in upgrading.store.runs_to_rescore().await? {
                upgrading.void_if_mixed(&run).await?;
            }
            upgrading.rescore_earlier_runs().await?;
        }
        Ok(workbench)
    }

    /// The same installation, for callers who may use only what is offered.
    pub fn confined(&self, offer: Offer) -> Self {
        Self { offer: Some(Arc::new(offer)), ..self.clone() }
    }

    /// Unconfined, paths are relative to the folder that the process was started in.
    pub fn reach(&self) -> Reach<'_> {
        Reach { base: Path::new(""), offer: self.offer.as_deref() }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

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

    pub async fn run(&self, id: &str) -> Result<Run> {
        self.store.run(id).await
    }

    /// Newest first.
    pub async fn runs(&self) -> Result<Vec<Run>> {
        self.store.runs().await
    }

    /// A new run waits for those in the queue, so the GPU memory that they hold now counts as free.
    pub async fn estimate(&self, spec: &Spec) -> Result<CostEstimate> {
        self.reach().admit(spec)?;
        let mut environment = Environment::clone(&self.environment);
        if environment.free_bytes.is_none() && !self.store.queue().await?.is_empty() {
            environment.free_bytes = environment.engine().device.bytes_when_idle()?;
        }
        estimate(spec, &environment).await
    }

    /// Queues the spec's run, which is resumed if it exists.
    pub async fn submit(&self, spec: &Spec) -> Result<Run> {
        self.reach().admit(spec)?;
        let _turn = self.queueing.lock().await;
        self.store.check_queue(spec).await?;
        self.enqueue(&self.store.run_for(spec).await?).await
    }

    pub async fn resume(&self, id: &str) -> Result<Run> {
        let _turn = self.queueing.lock().await;
        self.store.check_queue(&self.run(id).await?.spec).await?;
        self.enqueue(id).await
    }

    async fn enqueue(&self, id: &str) -> Result<Run> {
        let run = self.run(id).await?;
        if run.spec.experiment.imported.is_some() {
            return Err(Error::Input(format!("run {id} was imported whole, and has nothing to resume")));
        }
        self.admit(&run).await?;
        if run.status != RunStatus::Running {
            self.give(&run).await?;
        }
        self.store.enqueue(id).await?;
        self.run(id).await
    }

    pub async fn cancel(&self, id: &str) -> Result<Run> {
        self.store.cancel(id).await?;
        self.run(id).await
    }

    pub async fn relabel(&self, id: &str, mut change: RunLabelsPatch) -> Result<Run> {
        change.name = change.name.map(|name| one_line("the run a name", &name, 1000)).transpose()?;
        if let Some(tags) = &mut change.tags {
            *tags = tags.iter().map(|tag| tag.trim().to_string()).filter(|tag| !tag.is_empty()).collect();
            tags.sort();
            tags.dedup();
        }
        self.store.relabel(id, &change).await
    }
}
