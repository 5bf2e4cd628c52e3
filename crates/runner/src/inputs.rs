//! Fetches and checks all of a run's datasets and models, so that a fault in any shows before the first is computed.

use crate::{
    Environment,
    plan::{self, Planned, with_model},
    questions::Questions,
    tracker::Tracker,
};
use chrono::{DateTime, Utc};
use domain::{
    Result,
    model::Model,
    run::{ModelRecord, Provenance, Spec},
};
use engine::{Bert, Checkpoint, Options};
use fetch::Snapshot;
use methods::controls;
use std::{collections::BTreeMap, sync::Arc};

pub const BUILD: &str = env!("THROUGHLINE_BUILD");

pub struct Inputs {
    pub provenance: Provenance,
    /// By name.
    pub checkpoints: BTreeMap<String, (Checkpoint, Options)>,
    pub embedder: Option<Bert>,
    /// In the experiment's order.
    pub questions: Arc<[Questions]>,
}

impl Inputs {
    pub async fn gather(
        spec: &Spec,
        today: DateTime<Utc>,
        environment: &Environment,
        tracker: &Tracker,
    ) -> Result<Self> {
        let questions = Questions::gather(spec, environment, tracker).await?;
        let plans = plan::models(spec, &questions, today, environment, tracker).await?;
        let located = plan::embedder(spec, environment, tracker).await?;
        let with_weights = async |name: &str, snapshot: Option<Snapshot>| -> Result<Option<String>> {
            if let Some(snapshot) = &snapshot {
                tracker.begin(format!("Fetching {name}"));
                environment.hub.add_weights(name, snapshot, &|download| tracker.downloading(download)).await?;
            }
            tracker.begin(format!("Checking {name}"));
            Ok(snapshot.map(|snapshot| snapshot.commit))
        };
        let (mut models, mut checkpoints, mut embedder) = (Vec::new(), BTreeMap::new(), None);
        for Planned { name, outline, decoding, options, snapshot, .. } in plans {
            let revision = with_weights(&name, snapshot).await?;
            let checkpoint = with_model(&name, move || Checkpoint::open(outline)).await?;
            models.push(ModelRecord { name: name.clone(), revision, card: checkpoint.card(options.device), decoding });
            checkpoints.insert(name, (checkpoint, options));
        }
        if let Some((name, folder, snapshot)) = located {
            let revision = with_weights(&name, snapshot).await?;
            let bert = embedder.insert(with_model(&name, move || Bert::load(&folder)).await?);
            models.push(ModelRecord { name, revision, card: bert.card.clone(), decoding: None });
        }
        for control in
            spec.experiment.models.iter().chain(&spec.experiment.judge).filter_map(|name| controls::find(name))
        {
            let decoding = spec
                .experiment
                .models
                .contains(&control.name)
                .then(|| spec.experiment.generation.decoding(control.card()));
            models.push(ModelRecord {
                name: control.name.clone(),
                revision: None,
                card: control.card().clone(),
                decoding: decoding.transpose()?,
            });
        }
        let datasets = questions.iter().map(|questions| questions.record.clone()).collect();
        // One that cannot be read fails its own condition, later.
        let digest = |name: &String| engine::adapter_digest(spec.folders.get(name)?.as_ref()).ok();
        let adapters =
            spec.experiment.adapters().map(|name| (name.clone(), digest(name).unwrap_or_default())).collect();
        let provenance =
            Provenance { build: BUILD.into(), models, datasets, adapters, source: None, notes: Vec::new() };
        Ok(Self { provenance, checkpoints, embedder, questions })
    }

    /// Whether traces made from `earlier` could stand beside traces made from these.
    pub fn continue_from(&self, earlier: &Provenance) -> bool {
        fn identity(provenance: &Provenance) -> Vec<&String> {
            let models = provenance.models.iter().map(|model| &model.card.fingerprint);
            models
                .chain(provenance.datasets.iter().map(|dataset| &dataset.checksum))
                .chain(provenance.adapters.values())
                .chain([&provenance.build])
                .collect()
        }
        identity(&self.provenance) == identity(earlier)
    }
}
