//! Plans each model that a run needs: what will be asked of it, and how much memory it gets. This needs no weights.

use crate::{Environment, costs::Costing, questions::Questions, rehearsal::Part, remotes, tracker::Tracker};
use chrono::{DateTime, Utc};
use domain::{
    Error, Result,
    error::Context,
    experiment::{Decoding, EMBEDDER, Experiment, cost::TokenDemand, intervention::Intervention},
    model::endpoint::Protocol,
    results::{calibration::is_control, run::Spec},
};
use engine::{Bert, Budget, ModelMetadata, Options, TrainingNeeds};
use fetch::Snapshot;
use methods::{ModelRole, controls, suite};
use remote::PromptFormat;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

/// The KV cache of a judge or a writer holds this many requests. The rest of the device is left to the tested model.
const AIDE_REQUESTS: usize = 16;

/// The plan for one local model.
pub struct Planned {
    pub name: String,
    pub outline: ModelMetadata,
    /// The decoding settings for its traces. `None` if the model is only a judge or a writer.
    pub decoding: Option<Decoding>,
    /// Whether it stays loaded while the tested models are loaded and unloaded, as a judge or a writer does.
    pub stays: bool,
    pub demand: TokenDemand,
    pub budget: Budget,
    pub options: Options,
    pub snapshot: Option<Snapshot>,
}

/// The plans for a run's models. The judge and the writer come first, and each model appears once. Programmed controls
/// need no plan.
pub struct Plan {
    pub local: Vec<Planned>,
    pub remote: Vec<(String, PromptFormat, TokenDemand)>,
}

pub async fn models(
    spec: &Spec,
    questions: &Arc<[Questions]>,
    today: DateTime<Utc>,
    environment: &Environment,
    tracker: &Tracker,
) -> Result<Plan> {
    let (experiment, mut parts, mut outlines) = (&spec.experiment, Vec::new(), Vec::new());
    let aides = experiment.role_models();
    let names = aides.iter().copied().chain(experiment.models.iter().filter(|name| !aides.contains(name)));
    for name in names.filter(|name| !is_control(name)).cloned() {
        if let Some(endpoint) = spec.endpoints.get(&name) {
            let voice = remotes::voice(&name, endpoint, today, environment, tracker).await?;
            parts.push(Part { name, card: voice.card(endpoint), voice });
            outlines.push(None);
        } else {
            let (folder, snapshot) = locate(spec, &name, engine::check_config, environment, tracker).await?;
            let outline = with_model(&name, move || ModelMetadata::open(&folder, today)).await?;
            let voice = PromptFormat { tokenizer: Some(Arc::clone(&outline.tokenizer)), protocol: Protocol::Exact };
            parts.push(Part { name, card: outline.card(environment.engine().device), voice });
            outlines.push(Some((outline, snapshot)));
        }
    }
    let (experiment, questions, options) = (experiment.clone(), Arc::clone(questions), environment.engine());
    let planning = move || divide(&experiment, &questions, parts, outlines, options);
    tokio::task::spawn_blocking(planning).await.or_failure("planning stopped")?
}

/// Estimates each model's demand, and divides the device's memory among the local ones. `metadata` is `None` for a
/// remote model.
fn divide(
    experiment: &Experiment,
    questions: &[Questions],
    parts: Vec<Part>,
    outlines: Vec<Option<(ModelMetadata, Option<Snapshot>)>>,
    mut options: Options,
) -> Result<Plan> {
    let (mut demands, mut lessons) = (vec![TokenDemand::default(); parts.len()], vec![0; parts.len()]);
    for (index, Part { name, .. }) in
        parts.iter().enumerate().filter(|(_, part)| experiment.models.contains(&part.name))
    {
        for questions in questions {
            let costing = Costing { experiment, questions, parts: &parts, tested: index };
            lessons[index] = lessons[index].max(costing.add_to(&mut demands).map_err(|error| about(name, error))?);
        }
    }
    for control in experiment.models.iter().filter_map(|name| controls::find(name)).filter(|_| !parts.is_empty()) {
        for questions in questions {
            Costing { experiment, questions, parts: &parts, tested: 0 }.add_for(control, &mut demands)?;
        }
    }
    let rank = |own: &Intervention| if let Intervention::FineTune(own) = own { own.lora.rank } else { 0 };
    let rank = experiment.interventions.iter().map(rank).max().unwrap_or(0);
    let retained =
        experiment.has(domain::model::unlearning::TEST).then(|| suite::unlearning::Settings::of(experiment).retain);
    // A judge reads whole traces, and real traces are longer than those of a dry run.
    let (is_shared, longest_trace) =
        (outlines.iter().flatten().count() > 1, demands.iter().map(|demand| demand.longest).max().unwrap_or(0));
    let mut plan = Plan { local: Vec::new(), remote: Vec::new() };
    for ((Part { name, voice, .. }, local), (demand, lesson)) in
        parts.into_iter().zip(outlines).zip(demands.into_iter().zip(lessons))
    {
        let Some((outline, snapshot)) = local else {
            plan.remote.push((name, voice, demand));
            continue;
        };
        let stays = is_shared && experiment.role_models().contains(&&name);
        let longest = demand.longest + if experiment.judge.as_ref() == Some(&name) { longest_trace } else { 0 };
        // Add a margin, because the item with the most characters may not have the most tokens.
        let longest = longest + longest.min(1024) / 4;
        let retained = retained.filter(|_| experiment.models.contains(&name));
        let lesson = (lesson + lesson.min(1024) / 4).max(retained.map_or(0, |_| longest));
        let lessons = (lesson > 0).then_some(TrainingNeeds { longest: lesson, rank, retained });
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
        plan.local.push(Planned { name, outline, decoding, stays, demand, budget, options: own, snapshot });
    }
    Ok(plan)
}

/// If a test needs the embedder, fetches its files except the weights. Returns its name, its folder and its hub
/// snapshot.
pub async fn embedder(
    spec: &Spec,
    environment: &Environment,
    tracker: &Tracker,
) -> Result<Option<(String, PathBuf, Option<Snapshot>)>> {
    let experiment = &spec.experiment;
    if !suite::calls_on(experiment, ModelRole::Embedder) || experiment.embedder.as_deref().is_some_and(is_control) {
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

/// Runs slow work on a model's files on a blocking thread, and adds the model's name to any error.
pub async fn with_model<T: Send + 'static>(name: &str, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.or_failure("loading stopped").flatten().map_err(|error| about(name, error))
}

pub fn about(model: &str, error: Error) -> Error {
    error.about(format!("model `{model}`"))
}
