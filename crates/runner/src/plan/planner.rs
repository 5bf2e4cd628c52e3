//! Plans each model that a run needs: what will be asked of it, and how much memory it gets. This needs no weights.

use super::{costs::CostEstimator, dry_run::ModelInfo, questions::Questions};
use crate::{environment::Environment, progress::ProgressTracker};
use chrono::{DateTime, Utc};
use domain::{
    Error, Result,
    error::Context,
    experiment::{DEFAULT_EMBEDDER, Decoding, Experiment, cost::TokenDemand, intervention::Intervention},
    model::endpoint::{Endpoint, Protocol},
    results::{calibration::is_control, run::Spec},
};
use engine::{BertEmbedder, Budget, LoadOptions, ModelMetadata, TrainingNeeds};
use fetch::Snapshot;
use methods::{ModelRole, controls, suite};
use remote::PromptFormat;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};
use tokenizer::Tokenizer;

/// The KV cache of a judge or a writer is sized for this many requests. The rest of the device's memory is left to the
/// tested model.
const ROLE_MODEL_REQUESTS: usize = 16;

/// The plan for one local model.
pub struct LocalPlan {
    pub name: String,
    pub metadata: ModelMetadata,
    /// The decoding settings for its traces. `None` if the model is only a judge or a writer.
    pub decoding: Option<Decoding>,
    /// Whether it stays loaded while the tested models are loaded and unloaded, as a judge or a writer does.
    pub stays_loaded: bool,
    pub demand: TokenDemand,
    pub budget: Budget,
    pub options: LoadOptions,
    pub snapshot: Option<Snapshot>,
}

/// The plans for a run's models. The judge and the writer come first, and each model appears once. Programmed controls
/// need no plan.
pub struct Plan {
    pub local: Vec<LocalPlan>,
    pub remote: Vec<(String, PromptFormat, TokenDemand)>,
}

pub async fn plan_models(
    spec: &Spec,
    questions: &Arc<[Questions]>,
    today: DateTime<Utc>,
    environment: &Environment,
    tracker: &ProgressTracker,
) -> Result<Plan> {
    let (experiment, mut models, mut local_files) = (&spec.experiment, Vec::new(), Vec::new());
    let role_models = experiment.role_models();
    let names = role_models.iter().copied().chain(experiment.models.iter().filter(|name| !role_models.contains(name)));
    for name in names.filter(|name| !is_control(name)).cloned() {
        if let Some(endpoint) = spec.endpoints.get(&name) {
            let prompt_format = load_prompt_format(&name, endpoint, today, environment, tracker).await?;
            models.push(ModelInfo { name, card: prompt_format.card(endpoint), prompt_format });
            local_files.push(None);
        } else {
            let (folder, snapshot) = locate(spec, &name, engine::check_config, environment, tracker).await?;
            let metadata = run_on_model_files(&name, move || ModelMetadata::open(&folder, today)).await?;
            let prompt_format =
                PromptFormat { tokenizer: Some(Arc::clone(&metadata.tokenizer)), protocol: Protocol::Exact };
            models.push(ModelInfo { name, card: metadata.card(environment.engine().device), prompt_format });
            local_files.push(Some((metadata, snapshot)));
        }
    }
    let (experiment, questions, options) = (experiment.clone(), Arc::clone(questions), environment.engine());
    let planning = move || allocate(&experiment, &questions, models, local_files, options);
    tokio::task::spawn_blocking(planning).await.or_failure("planning stopped")?
}

/// Estimates each model's demand, and divides the device's memory among the local ones. `local_files` has `None` for a
/// remote model.
fn allocate(
    experiment: &Experiment,
    questions: &[Questions],
    models: Vec<ModelInfo>,
    local_files: Vec<Option<(ModelMetadata, Option<Snapshot>)>>,
    mut options: LoadOptions,
) -> Result<Plan> {
    let (mut demands, mut longest_examples) = (vec![TokenDemand::default(); models.len()], vec![0; models.len()]);
    for (index, ModelInfo { name, .. }) in
        models.iter().enumerate().filter(|(_, model)| experiment.models.contains(&model.name))
    {
        for questions in questions {
            let estimator = CostEstimator { experiment, questions, models: &models, tested: index };
            longest_examples[index] =
                longest_examples[index].max(estimator.add_to(&mut demands).map_err(|error| about_model(name, error))?);
        }
    }
    for control in experiment.models.iter().filter_map(|name| controls::find(name)).filter(|_| !models.is_empty()) {
        for questions in questions {
            CostEstimator { experiment, questions, models: &models, tested: 0 }
                .add_for_control(control, &mut demands)?;
        }
    }
    let rank = |intervention: &Intervention| match intervention {
        Intervention::FineTune(fine_tune) => fine_tune.lora.rank,
        _ => 0,
    };
    let rank = experiment.interventions.iter().map(rank).max().unwrap_or(0);
    let retained = experiment
        .has_test(domain::model::unlearning::TEST)
        .then(|| methods::evals::unlearning::Settings::of(experiment).retain);
    // A judge reads whole traces, and real traces are longer than those of a dry run. So `longest_trace` is added to
    // the judge's longest sequence below.
    let (is_shared, longest_trace) =
        (local_files.iter().flatten().count() > 1, demands.iter().map(|demand| demand.longest).max().unwrap_or(0));
    let mut plan = Plan { local: Vec::new(), remote: Vec::new() };
    for ((ModelInfo { name, prompt_format, .. }, local), (demand, longest_example)) in
        models.into_iter().zip(local_files).zip(demands.into_iter().zip(longest_examples))
    {
        let Some((metadata, snapshot)) = local else {
            plan.remote.push((name, prompt_format, demand));
            continue;
        };
        let stays_loaded = is_shared && experiment.role_models().contains(&&name);
        let longest = demand.longest + if experiment.judge.as_ref() == Some(&name) { longest_trace } else { 0 };
        // Add a margin, because the item with the most characters may not have the most tokens.
        let longest = longest + longest.min(1024) / 4;
        let retained = retained.filter(|_| experiment.models.contains(&name));
        let longest_example = (longest_example + longest_example.min(1024) / 4).max(retained.map_or(0, |_| longest));
        let training = (longest_example > 0).then_some(TrainingNeeds { longest: longest_example, rank, retained });
        let model_options = LoadOptions {
            longest,
            training,
            max_cached_tokens: stays_loaded.then_some(ROLE_MODEL_REQUESTS * longest.min(512) + longest),
            ..options
        };
        let budget = Budget::new(&metadata, &model_options).map_err(|error| about_model(&name, error))?;
        if stays_loaded {
            options.free_bytes = Some(budget.memory.free.saturating_sub(budget.memory.total()));
        }
        let decoding = experiment
            .models
            .contains(&name)
            .then(|| experiment.generation.decoding(&metadata.card(model_options.device)));
        let decoding = decoding.transpose().map_err(|error| about_model(&name, error))?;
        plan.local.push(LocalPlan {
            name,
            metadata,
            decoding,
            stays_loaded,
            demand,
            budget,
            options: model_options,
            snapshot,
        });
    }
    Ok(plan)
}

/// If a test needs the embedder, fetches its files except the weights. Returns its name, its folder and its hub
/// snapshot.
pub async fn locate_embedder(
    spec: &Spec,
    environment: &Environment,
    tracker: &ProgressTracker,
) -> Result<Option<(String, PathBuf, Option<Snapshot>)>> {
    let experiment = &spec.experiment;
    if !suite::uses_role(experiment, ModelRole::Embedder) || experiment.embedder.as_deref().is_some_and(is_control) {
        return Ok(None);
    }
    let (name, validate) = (experiment.embedder.as_deref().unwrap_or(DEFAULT_EMBEDDER), |folder: &Path| {
        BertEmbedder::check_config(folder).map(drop)
    });
    let (folder, snapshot) = locate(spec, name, validate, environment, tracker).await?;
    validate(&folder).map_err(|error| about_model(name, error))?;
    Ok(Some((name.into(), folder, snapshot)))
}

async fn locate(
    spec: &Spec,
    name: &str,
    validate: fn(&Path) -> Result<()>,
    environment: &Environment,
    tracker: &ProgressTracker,
) -> Result<(PathBuf, Option<Snapshot>)> {
    tracker.begin(format!("Fetching {name}"));
    if let Some(folder) = spec.folders.get(name) {
        return Ok((folder.into(), None));
    }
    let validate = |folder: &Path| validate(folder).map_err(|error| about_model(name, error));
    let snapshot = environment.hub.describe(name, validate, &|download| tracker.downloading(download)).await?;
    Ok((snapshot.folder.clone(), Some(snapshot)))
}

/// Runs slow work on a model's files on a blocking thread, and adds the model's name to any error.
pub async fn run_on_model_files<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .or_failure("loading stopped")
        .flatten()
        .map_err(|error| about_model(name, error))
}

pub fn about_model(model: &str, error: Error) -> Error {
    error.prefixed(format!("model `{model}`"))
}

/// Builds a remote model's prompt format. This may download a tokenizer, but never calls the server.
pub async fn load_prompt_format(
    name: &str,
    endpoint: &Endpoint,
    today: DateTime<Utc>,
    environment: &Environment,
    tracker: &ProgressTracker,
) -> Result<PromptFormat> {
    let Some(source) = &endpoint.tokenizer else { return Ok(PromptFormat::of(endpoint, None)) };
    let mut folder = PathBuf::from(source);
    if !folder.is_absolute() {
        tracker.begin(format!("Fetching {source}"));
        folder = environment.hub.describe(source, |_| Ok(()), &|download| tracker.downloading(download)).await?.folder;
    }
    let tokenizer = run_on_model_files(name, move || Tokenizer::open(&folder, today)).await?;
    Ok(PromptFormat::of(endpoint, Some(Arc::new(tokenizer))))
}
