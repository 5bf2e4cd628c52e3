//! Fetches and checks all of a run's datasets and models, so that a fault in any shows before the first is computed.

use crate::{Environment, estimate::rehearse, tracker::Tracker};
use chrono::{DateTime, Utc};
use domain::{
    Error, Item, Result,
    error::Context,
    estimate::Demand,
    experiment::{Applied, Cell, Condition, Decoding, Experiment, ReadoutKind},
    model::Model,
    run::{DatasetRecord, ModelRecord, Provenance, Spec},
};
use engine::{Budget, Checkpoint, Options, Outline};
use fetch::Snapshot;
use methods::{Layout, Prompts, Subject, in_context, suite};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub struct Inputs {
    pub provenance: Provenance,
    /// In the experiment's order, as are the next.
    pub checkpoints: Vec<(Checkpoint, Options)>,
    pub questions: Arc<[Questions]>,
}

/// One dataset, ready to be asked.
pub struct Questions {
    pub items: Vec<Item>,
    prompts: Prompts,
    /// For each condition.
    examples: Vec<Vec<Item>>,
    record: DatasetRecord,
}

/// A model that can take the experiment and fits the device. Its weights may not be here yet.
pub struct Planned {
    pub outline: Outline,
    pub decoding: Decoding,
    pub demand: Demand,
    pub budget: Budget,
    options: Options,
    snapshot: Option<Snapshot>,
}

impl Inputs {
    pub async fn gather(
        spec: &Spec,
        today: DateTime<Utc>,
        environment: &Environment,
        tracker: &Tracker,
    ) -> Result<Self> {
        let questions = Questions::gather(spec, environment, tracker).await?;
        let mut plans = Vec::new();
        for name in &spec.experiment.models {
            plans.push(Planned::new(spec, name, &questions, today, environment, tracker).await?);
        }
        let (mut models, mut checkpoints) = (Vec::new(), Vec::new());
        for (name, Planned { outline, decoding, options, snapshot, .. }) in spec.experiment.models.iter().zip(plans) {
            if let Some(snapshot) = &snapshot {
                tracker.begin(format!("Fetching {name}"));
                environment.hub.add_weights(name, snapshot, &|download| tracker.downloading(download)).await?;
            }
            tracker.begin(format!("Checking {name}"));
            let checkpoint = with_model(name, move || Checkpoint::open(outline)).await?;
            let (revision, card) = (snapshot.map(|snapshot| snapshot.commit), checkpoint.card(options.device));
            models.push(ModelRecord { name: name.clone(), revision, card, decoding: Some(decoding) });
            checkpoints.push((checkpoint, options));
        }
        let datasets = questions.iter().map(|questions| questions.record.clone()).collect();
        Ok(Self {
            provenance: Provenance { build: env!("THROUGHLINE_BUILD").into(), models, datasets },
            checkpoints,
            questions,
        })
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

impl Questions {
    pub async fn gather(spec: &Spec, environment: &Environment, tracker: &Tracker) -> Result<Arc<[Self]>> {
        let mut all = Vec::new();
        for name in &spec.experiment.datasets {
            tracker.begin(format!("Fetching {name}"));
            all.push(Self::new(spec, name, environment, tracker).await?);
        }
        Ok(all.into())
    }

    async fn new(spec: &Spec, name: &str, environment: &Environment, tracker: &Tracker) -> Result<Self> {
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
        let record = DatasetRecord {
            name: name.into(),
            checksum: dataset.checksum(),
            usable: dataset.items.len(),
            dropped: dataset.dropped,
            test_items: items.len(),
            train_items: training.map(|training| training.train.len() + training.validation.len()),
        };
        Ok(Self { items, prompts: Prompts::new(&spec.templates, Layout { readout, show_options })?, examples, record })
    }

    /// A model on these questions, under the condition at that index.
    pub fn subject<'a>(
        &'a self,
        model: &'a dyn Model,
        experiment: &'a Experiment,
        cell: &'a Cell,
        conditions: &'a [Condition],
        condition: usize,
    ) -> Subject<'a> {
        let intervention = conditions[condition].intervention.as_ref();
        Subject { model, prompts: &self.prompts, experiment, cell, intervention, examples: &self.examples[condition] }
    }
}

impl Planned {
    pub async fn new(
        spec: &Spec,
        name: &str,
        questions: &Arc<[Questions]>,
        today: DateTime<Utc>,
        environment: &Environment,
        tracker: &Tracker,
    ) -> Result<Self> {
        tracker.begin(format!("Fetching {name}"));
        let (folder, snapshot) = match spec.folders.get(name) {
            Some(folder) => (PathBuf::from(folder), None),
            None => {
                let vet = |folder: &Path| engine::check_config(folder).map_err(|error| about(name, error));
                let snapshot = environment.hub.describe(name, vet, &|download| tracker.downloading(download)).await?;
                (snapshot.folder.clone(), Some(snapshot))
            }
        };
        for test in suite::infos(&spec.experiment) {
            suite::admit(&test, name, &engine::ABILITIES)?;
        }
        let (experiment, questions, options) = (spec.experiment.clone(), Arc::clone(questions), environment.engine);
        with_model(name, move || {
            let outline = Outline::open(&folder, today)?;
            let card = outline.card(options.device);
            let decoding = experiment.generation.decoding(&card)?;
            let demand = rehearse(&experiment, &questions, &outline, &card)?;
            // The item with the most characters may not be the one with the most tokens.
            let options = Options { longest: demand.longest + demand.longest.min(1024) / 4, ..options };
            Ok(Self { budget: Budget::new(&outline, &options)?, outline, decoding, demand, options, snapshot })
        })
        .await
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
