//! Fetches and checks all of a run's datasets and models, so that a fault in any shows before the first is computed.

use crate::{Environment, tracker::Tracker};
use chrono::{DateTime, Utc};
use domain::{
    Error, Item, Result,
    error::Context,
    experiment::{Applied, Condition, ReadoutKind},
    run::{DatasetRecord, ModelRecord, Provenance, Spec},
};
use engine::Checkpoint;
use methods::{Layout, Prompts, in_context, suite};
use std::path::PathBuf;

pub struct Inputs {
    pub provenance: Provenance,
    /// In the experiment's order, as are the next.
    pub checkpoints: Vec<Checkpoint>,
    pub questions: Vec<Questions>,
}

/// One dataset, ready to be asked.
pub struct Questions {
    pub items: Vec<Item>,
    pub prompts: Prompts,
    /// For each condition.
    pub examples: Vec<Vec<Item>>,
}

impl Inputs {
    pub async fn gather(
        spec: &Spec,
        today: DateTime<Utc>,
        environment: &Environment,
        tracker: &Tracker,
    ) -> Result<Self> {
        let provenance =
            Provenance { build: env!("THROUGHLINE_BUILD").into(), models: Vec::new(), datasets: Vec::new() };
        let mut inputs = Self { provenance, checkpoints: Vec::new(), questions: Vec::new() };
        for name in &spec.experiment.datasets {
            tracker.begin(format!("Fetching {name}"));
            inputs.add_dataset(spec, name, environment, tracker).await?;
        }
        for name in &spec.experiment.models {
            tracker.begin(format!("Fetching {name}"));
            inputs.add_model(spec, name, today, environment, tracker).await?;
        }
        Ok(inputs)
    }

    async fn add_dataset(
        &mut self,
        spec: &Spec,
        name: &str,
        environment: &Environment,
        tracker: &Tracker,
    ) -> Result<()> {
        let experiment = &spec.experiment;
        let dataset =
            datasets::Name::parse(name)?.load(&environment.datasets, &|download| tracker.downloading(download)).await?;
        let items = dataset.test_items(experiment.seed, experiment.items);
        let training = (!experiment.interventions.is_empty())
            .then(|| dataset.training(experiment.seed, experiment.items, experiment.train_items));
        let examples = |condition: Condition| match (condition.intervention, &training) {
            (Some(Applied::InContext { examples, .. }), Some(training)) => {
                in_context::worked_examples(&training.train, examples, name)
            }
            _ => Ok(Vec::new()),
        };
        let examples = experiment.conditions().into_iter().map(examples).collect::<Result<_>>()?;
        let readout = experiment.generation.readout;
        let show_options =
            experiment.generation.show_options.unwrap_or(readout == ReadoutKind::Letter || !dataset.stands_alone);
        self.provenance.datasets.push(DatasetRecord {
            name: name.into(),
            checksum: dataset.checksum(),
            usable: dataset.items.len(),
            dropped: dataset.dropped,
            test_items: items.len(),
            train_items: training.map(|training| training.train.len() + training.validation.len()),
        });
        self.questions.push(Questions {
            items,
            prompts: Prompts::new(&spec.templates, Layout { readout, show_options })?,
            examples,
        });
        Ok(())
    }

    async fn add_model(
        &mut self,
        spec: &Spec,
        name: &str,
        today: DateTime<Utc>,
        environment: &Environment,
        tracker: &Tracker,
    ) -> Result<()> {
        let (folder, revision) = match spec.folders.get(name) {
            Some(folder) => (PathBuf::from(folder), None),
            None => {
                let vet = |folder: &std::path::Path| engine::check_config(folder).map_err(|error| about(name, error));
                let snapshot = environment.hub.snapshot(name, vet, &|download| tracker.downloading(download)).await?;
                (snapshot.folder, Some(snapshot.commit))
            }
        };
        tracker.begin(format!("Checking {name}"));
        let checkpoint = with_model(name, move || Checkpoint::open(&folder, today)).await?;
        for test in suite::infos(&spec.experiment) {
            suite::admit(&test, name, &checkpoint.card().abilities)?;
        }
        self.provenance.models.push(ModelRecord { name: name.into(), revision, card: checkpoint.card().clone() });
        self.checkpoints.push(checkpoint);
        Ok(())
    }

    /// Whether traces made from `earlier` could stand beside traces made from these.
    pub fn continue_from(&self, earlier: &Provenance) -> bool {
        fn identity(provenance: &Provenance) -> Vec<&String> {
            let models = provenance.models.iter().map(|model| &model.card.fingerprint);
            models
                .chain(provenance.datasets.iter().map(|dataset| &dataset.checksum))
                .chain([&provenance.build])
                .collect()
        }
        identity(&self.provenance) == identity(earlier)
    }
}

/// Does slow work on a model's files away from the async threads, and names the model if it fails.
pub async fn with_model<T: Send + 'static>(name: &str, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.or_failure("loading stopped").flatten().map_err(|error| about(name, error))
}

fn about(model: &str, error: Error) -> Error {
    match error {
        Error::Input(message) => Error::Input(format!("model `{model}`: {message}")),
        other => Error::Failure(format!("model `{model}`: {other}")),
    }
}
