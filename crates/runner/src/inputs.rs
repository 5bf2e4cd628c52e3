//! Fetches and checks all of a run's datasets and models up front, so that a bad input fails the run before any
//! computing.

use crate::{
    Workbench,
    plan::{self, Plan, Planned, with_model},
    questions::Questions,
    remotes::Connected,
    tracker::Tracker,
};
use domain::{
    Result,
    error::Context,
    experiment::Decoding,
    model::{
        Model,
        endpoint::{Protocol, ServerProbe},
    },
    results::run::{ModelRecord, Provenance, Run},
};
use engine::{Bert, Checkpoint, Options};
use fetch::Snapshot;
use methods::controls;
use std::{collections::BTreeMap, sync::Arc};

/// The version, plus a hash of the source code that decides results. `build.rs` computes it.
pub const BUILD: &str = env!("THROUGHLINE_BUILD");

pub struct Inputs {
    pub provenance: Provenance,
    /// The local models, by name.
    pub checkpoints: BTreeMap<String, (Checkpoint, Options)>,
    pub remotes: BTreeMap<String, Connected>,
    pub embedder: Option<Bert>,
    /// The questions of each dataset, in the experiment's order.
    pub questions: Arc<[Questions]>,
}

impl Inputs {
    /// Fetches the inputs that these of the run's tested models need.
    pub async fn gather(workbench: &Workbench, run: &Run, tested: Vec<String>, tracker: &Tracker) -> Result<Self> {
        let (mut spec, environment) = (run.spec.clone(), &*workbench.environment);
        spec.experiment.models = tested;
        let spec = &spec;
        let today = run.created.parse().or_failure("cannot read the run's date")?;
        let questions = Questions::gather(spec, environment, tracker).await?;
        let Plan { local, remote } = plan::models(spec, &questions, today, environment, tracker).await?;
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
        let mut remotes = BTreeMap::new();
        for (name, voice, _) in remote {
            let endpoint = &spec.endpoints[&name];
            let connected = workbench.connect(&run.id, &name, endpoint, voice, tracker).await?;
            let (card, revision) = (connected.remote.card.clone(), endpoint.revision.clone());
            let decoding = spec.experiment.models.contains(&name).then(|| spec.experiment.generation.decoding(&card));
            let mut decoding = decoding.transpose().map_err(|error| plan::about(&name, error))?;
            if card.served.as_ref().is_some_and(|served| served.ignores_temperature) {
                // The server applies its own sampling settings. We cannot know them, so we record plain sampling.
                decoding = decoding.map(|asked| Decoding { temperature: 1.0, top_p: 1.0, top_k: 0, ..asked });
            }
            models.push(ModelRecord { name: name.clone(), revision, card, decoding });
            remotes.insert(name, connected);
        }
        for Planned { name, outline, decoding, options, snapshot, .. } in local {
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
        // An unreadable adapter is no error here. It fails only its own condition, when that is prepared.
        let digest = |name: &String| engine::adapter_digest(spec.folders.get(name)?.as_ref()).ok();
        let adapters =
            spec.experiment.adapters().map(|name| (name.clone(), digest(name).unwrap_or_default())).collect();
        let protocol = |model: &ModelRecord| {
            (model.name.clone(), model.card.served.as_ref().map_or(Protocol::Exact.name().into(), ServerProbe::phrase))
        };
        let protocols = models.iter().filter(|model| model.decoding.is_some()).map(protocol).collect();
        let notes = questions.iter().flat_map(|questions| questions.notes.clone()).collect();
        let provenance = Provenance {
            build: BUILD.into(),
            models,
            datasets,
            adapters,
            protocols,
            source: None,
            earlier_rules: false,
            notes,
            warnings: Vec::new(),
        };
        Ok(Self { provenance, checkpoints, remotes, embedder, questions })
    }

    /// Merges this provenance with the stored one, which may list models that only other workers have. If the two
    /// conflict, the error names what changed, and new traces must not be added to the run.
    pub fn joined_to(&self, earlier: Option<&Provenance>) -> Result<Provenance, String> {
        let (mut joined, Some(earlier)) = (self.provenance.clone(), earlier) else {
            return Ok(self.provenance.clone());
        };
        if joined.build != earlier.build {
            return Err("the build of Throughline".into());
        } else if let Some(name) = self.changed_since(earlier) {
            return Err(format!("`{name}`"));
        }
        for model in &earlier.models {
            match joined.models.iter_mut().find(|own| own.name == model.name) {
                Some(own) => own.decoding = own.decoding.or(model.decoding),
                None => joined.models.push(model.clone()),
            }
        }
        joined.protocols.extend(earlier.protocols.clone());
        Ok(joined)
    }

    /// The name of the first model, dataset or adapter whose contents differ from those recorded in `earlier`.
    pub fn changed_since(&self, earlier: &Provenance) -> Option<&String> {
        fn hashes(provenance: &Provenance) -> Vec<(&String, &String)> {
            let models = provenance.models.iter().map(|model| (&model.name, &model.card.fingerprint));
            let datasets = provenance.datasets.iter().map(|dataset| (&dataset.name, &dataset.checksum));
            models.chain(datasets).chain(&provenance.adapters).collect()
        }
        let known = hashes(earlier);
        let differs = |own: &(&String, &String)| !known.contains(own) && known.iter().any(|other| other.0 == own.0);
        hashes(&self.provenance).into_iter().find(differs).map(|(name, _)| name)
    }
}
