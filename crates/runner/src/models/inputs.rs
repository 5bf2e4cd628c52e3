//! Fetches and checks all of a run's datasets and models up front, so that a bad input fails the run before any
//! computing.

use super::remotes::{ConnectedRemote, connect};
use crate::{
    context::Context,
    environment::BUILD,
    plan::{
        audit_costs::AuditCosts,
        planner::{LocalPlan, Plan, Purpose, about_model, locate_embedder, plan_models, run_on_model_files},
        questions::Questions,
        scan::ScanSample,
    },
    progress::ProgressTracker,
    time_left::CellTasks,
};
use domain::{
    Error, Result,
    error::Context as _,
    experiment::{Cell, Decoding},
    model::{
        Model,
        endpoint::{Protocol, ServerProbe},
    },
    results::run::{ModelRecord, Provenance, Run},
};
use engine::{BertEmbedder, Checkpoint, LoadOptions};
use fetch::Snapshot;
use methods::{controls, suite};
use std::{collections::BTreeMap, sync::Arc};

pub struct RunInputs {
    pub provenance: Provenance,
    /// The local models, by name.
    pub checkpoints: BTreeMap<String, (Checkpoint, LoadOptions)>,
    pub remotes: BTreeMap<String, ConnectedRemote>,
    pub embedder: Option<BertEmbedder>,
    /// The questions of each dataset, in the experiment's order.
    pub questions: Arc<[Questions]>,
    /// The size of the work in each cell of the tested models. A programmed control's cells are not listed.
    pub tasks: BTreeMap<Cell, CellTasks>,
    pub audit_costs: AuditCosts,
}

impl RunInputs {
    /// Fetches the run's datasets, the models named in `tested`, and the judge, writer and embedder that they need.
    pub async fn gather(
        context: &Context,
        run: &Run,
        tested: Vec<String>,
        purpose: Purpose,
        tracker: &ProgressTracker,
    ) -> Result<Self> {
        let (mut spec, environment) = (run.spec.clone(), &*context.environment);
        spec.experiment.models = if spec.experiment.scan_of().is_some() { Vec::new() } else { tested };
        let spec = &spec;
        let today = run.created.parse().or_failure("cannot read the run's date")?;
        let questions = Questions::gather(spec, environment, tracker).await?;
        let scanned = ScanSample::draw(&context.store, &run.spec.experiment).await?;
        let Plan { local, remote, tasks, audit_costs } =
            plan_models(spec, (&questions, scanned), purpose, today, environment, tracker).await?;
        let located = locate_embedder(spec, environment, tracker).await?;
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
        for (name, prompt_format, _) in remote {
            let endpoint = &spec.endpoints[&name];
            let connected = connect(&context.store, run, &name, endpoint, prompt_format, tracker).await?;
            if purpose == Purpose::Run && spec.experiment.models.contains(&name) {
                if let Some(served) = &connected.remote.card.served {
                    suite::check_reasoning(&spec.experiment, served).map_err(|error| about_model(&name, error))?;
                }
                if spec.experiment.adapters().next().is_some() && !connected.remote.loads_adapters() {
                    let problem = "of servers, only vLLM can load an adapter; serve the adapted model, and name that";
                    return Err(about_model(&name, Error::Input(problem.into())));
                }
            }
            let (card, revision) = (connected.remote.card.clone(), endpoint.revision.clone());
            let decoding = spec.experiment.models.contains(&name).then(|| spec.experiment.generation.decoding(&card));
            let mut decoding = decoding.transpose().map_err(|error| about_model(&name, error))?;
            if card.served.as_ref().is_some_and(|served| served.ignores_temperature) {
                // The server applies its own sampling settings. We cannot know them, so we record plain sampling.
                decoding = decoding.map(|asked| Decoding { temperature: 1.0, top_p: 1.0, top_k: 0, ..asked });
            }
            models.push(ModelRecord { name: name.clone(), revision, card, decoding, parameters: None });
            remotes.insert(name, connected);
        }
        for LocalPlan { name, metadata, decoding, options, snapshot, .. } in local {
            let revision = with_weights(&name, snapshot).await?;
            let parameters = Some(metadata.parameters());
            let checkpoint = run_on_model_files(&name, move || Checkpoint::open(metadata)).await?;
            models.push(ModelRecord {
                name: name.clone(),
                revision,
                card: checkpoint.card(options.device),
                decoding,
                parameters,
            });
            checkpoints.insert(name, (checkpoint, options));
        }
        if let Some((name, folder, snapshot)) = located {
            let revision = with_weights(&name, snapshot).await?;
            let bert = embedder.insert(run_on_model_files(&name, move || BertEmbedder::load(&folder)).await?);
            models.push(ModelRecord { name, revision, card: bert.card.clone(), decoding: None, parameters: None });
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
                parameters: None,
            });
        }
        let datasets = questions.iter().map(|questions| questions.record.clone()).collect();
        // An unreadable adapter is no error here, since a script may ask only for the other conditions.
        let digest = |name: &String| engine::adapter_digest(spec.folders.get(name)?.as_ref()).ok();
        let adapters =
            spec.experiment.adapters().map(|name| (name.clone(), digest(name).unwrap_or_default())).collect();
        let protocol = |model: &ModelRecord| {
            (
                model.name.clone(),
                model.card.served.as_ref().map_or(Protocol::Exact.name().into(), ServerProbe::describe_protocol),
            )
        };
        let protocols = models.iter().filter(|model| model.decoding.is_some()).map(protocol).collect();
        let notes = questions.iter().flat_map(|questions| questions.notes.clone()).collect();
        let mut provenance = Provenance {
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
        if let Some(scanned) = spec.experiment.scan_of() {
            let theirs = context.store.run(&scanned.run).await?.provenance;
            provenance.protocols = theirs.map(|theirs| theirs.protocols).unwrap_or_default();
            provenance.source = Some(format!("The traces of run {}", scanned.run));
        }
        Ok(Self { provenance, checkpoints, remotes, embedder, questions, tasks, audit_costs })
    }

    /// Merges these inputs' provenance (the build, models and datasets used) with the stored one, `earlier`, which may
    /// list models that only other workers have. If the two conflict, the error names what changed, and new traces must
    /// not be added to the run.
    pub fn merged_with(&self, earlier: Option<&Provenance>) -> Result<Provenance, String> {
        let (mut joined, Some(earlier)) = (self.provenance.clone(), earlier) else {
            return Ok(self.provenance.clone());
        };
        if joined.build != earlier.build {
            return Err("the build of Throughline".into());
        } else if let Some(name) = self.changed_since(earlier) {
            return Err(format!("`{name}`"));
        }
        for model in &earlier.models {
            match joined.models.iter_mut().find(|record| record.name == model.name) {
                Some(record) => record.decoding = record.decoding.or(model.decoding),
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
        let differs = |hash: &(&String, &String)| !known.contains(hash) && known.iter().any(|other| other.0 == hash.0);
        hashes(&self.provenance).into_iter().find(differs).map(|(name, _)| name)
    }
}
