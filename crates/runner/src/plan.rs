//! Each model that a run needs, with what will be asked of it and the memory that it gets. Weights may not be here yet.

use crate::{Environment, costs::Costing, questions::Questions, spec::abilities, tracker::Tracker};
use chrono::{DateTime, Utc};
use domain::{
    Error, Result,
    calibration::is_control,
    error::Context,
    estimate::Demand,
    experiment::{Decoding, EMBEDDER, Experiment},
    intervention::Intervention,
    run::Spec,
};
use engine::{Bert, Budget, Lessons, Options, Outline};
use fetch::Snapshot;
use methods::{Aide, controls, interventions, suite};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

/// A judge or a writer leaves the rest of the device to the tested model: its cache holds this many of its requests.
const AIDE_REQUESTS: usize = 16;

pub struct Planned {
    pub name: String,
    pub outline: Outline,
    /// How it writes traces, if it is tested.
    pub decoding: Option<Decoding>,
    /// A judge or a writer stays loaded while the tested models come and go.
    pub stays: bool,
    pub demand: Demand,
    pub budget: Budget,
    pub options: Options,
    pub snapshot: Option<Snapshot>,
}

/// The judge and the writer, then the tested models; each model once. A control needs no plan.
pub async fn models(
    spec: &Spec,
    questions: &Arc<[Questions]>,
    today: DateTime<Utc>,
    environment: &Environment,
    tracker: &Tracker,
) -> Result<Vec<Planned>> {
    let (experiment, mut outlines, mut snapshots) = (&spec.experiment, Vec::new(), Vec::new());
    let aides = experiment.aides();
    let names = aides.iter().copied().chain(experiment.models.iter().filter(|name| !aides.contains(name)));
    for name in names.filter(|name| !is_control(name)) {
        let (folder, snapshot) = locate(spec, name, engine::check_config, environment, tracker).await?;
        outlines.push((name.clone(), with_model(name, move || Outline::open(&folder, today)).await?));
        snapshots.push(snapshot);
    }
    for name in &experiment.models {
        suite::infos(experiment).iter().try_for_each(|test| suite::admit(test, name, abilities(name)))?;
        interventions::admit(experiment, name, abilities(name))?;
    }
    let (experiment, questions, options) = (experiment.clone(), Arc::clone(questions), environment.engine);
    let planning = move || divide(&experiment, &questions, outlines, snapshots, options);
    tokio::task::spawn_blocking(planning).await.or_failure("planning stopped")?
}

fn divide(
    experiment: &Experiment,
    questions: &[Questions],
    outlines: Vec<(String, Outline)>,
    snapshots: Vec<Option<Snapshot>>,
    mut options: Options,
) -> Result<Vec<Planned>> {
    let (mut demands, mut lessons) = (vec![Demand::default(); outlines.len()], vec![0; outlines.len()]);
    for (index, (name, _)) in outlines.iter().enumerate().filter(|(_, (name, _))| experiment.models.contains(name)) {
        for questions in questions {
            let costing = Costing { experiment, questions, outlines: &outlines, tested: index, device: options.device };
            lessons[index] = lessons[index].max(costing.add_to(&mut demands).map_err(|error| about(name, error))?);
        }
    }
    for control in experiment.models.iter().filter_map(|name| controls::find(name)).filter(|_| !outlines.is_empty()) {
        for questions in questions {
            Costing { experiment, questions, outlines: &outlines, tested: 0, device: options.device }
                .add_for(control, &mut demands)?;
        }
    }
    let rank = |own: &Intervention| if let Intervention::FineTune(own) = own { own.lora.rank } else { 0 };
    let rank = experiment.interventions.iter().map(rank).max().unwrap_or(0);
    let retained = experiment.has(domain::unlearning::TEST).then(|| suite::unlearning::Settings::of(experiment).retain);
    // A judge reads whole traces, which a rehearsal's are shorter than.
    let (is_shared, longest_trace) =
        (outlines.len() > 1, demands.iter().map(|demand| demand.longest).max().unwrap_or(0));
    let mut plans = Vec::new();
    for (((name, outline), snapshot), (demand, lesson)) in
        outlines.into_iter().zip(snapshots).zip(demands.into_iter().zip(lessons))
    {
        let stays = is_shared && experiment.aides().contains(&&name);
        let longest = demand.longest + if experiment.judge.as_ref() == Some(&name) { longest_trace } else { 0 };
        // The item with the most characters may not be the one with the most tokens.
        let longest = longest + longest.min(1024) / 4;
        let retained = retained.filter(|_| experiment.models.contains(&name));
        let lesson = (lesson + lesson.min(1024) / 4).max(retained.map_or(0, |_| longest));
        let lessons = (lesson > 0).then_some(Lessons { longest: lesson, rank, retained });
        let own = Options {
            longest,
            lessons,
            most_cached: stays.then_some(AIDE_REQUESTS * longest.min(512) + longest),
            ..options
        };
        let budget = Budget::new(&outline, &own).map_err(|error| about(&name, error))?;
        if stays {
            options.free_bytes = Some(budget.memory.free.saturating_sub(budget.memory.total()));
        }
        let decoding =
            experiment.models.contains(&name).then(|| experiment.generation.decoding(&outline.card(own.device)));
        let decoding = decoding.transpose().map_err(|error| about(&name, error))?;
        plans.push(Planned { name, outline, decoding, stays, demand, budget, options: own, snapshot });
    }
    Ok(plans)
}

/// The embedder's name and its files but the weights, if a test needs it.
pub async fn embedder(
    spec: &Spec,
    environment: &Environment,
    tracker: &Tracker,
) -> Result<Option<(String, PathBuf, Option<Snapshot>)>> {
    let experiment = &spec.experiment;
    if !suite::calls_on(experiment, Aide::Embedder) || experiment.embedder.as_deref().is_some_and(is_control) {
        return Ok(None);
    }
    let (name, vet) =
        (experiment.embedder.as_deref().unwrap_or(EMBEDDER), |folder: &Path| Bert::check_config(folder).map(drop));
    let (folder, snapshot) = locate(spec, name, vet, environment, tracker).await?;
    vet(&folder).map_err(|error| about(name, error))?;
    Ok(Some((name.into(), folder, snapshot)))
}

async fn locate(
    spec: &Spec,
    name: &str,
    vet: fn(&Path) -> Result<()>,
    environment: &Environment,
    tracker: &Tracker,
) -> Result<(PathBuf, Option<Snapshot>)> {
    tracker.begin(format!("Fetching {name}"));
    if let Some(folder) = spec.folders.get(name) {
        return Ok((folder.into(), None));
    }
    let vet = |folder: &Path| vet(folder).map_err(|error| about(name, error));
    let snapshot = environment.hub.describe(name, vet, &|download| tracker.downloading(download)).await?;
    Ok((snapshot.folder.clone(), Some(snapshot)))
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
