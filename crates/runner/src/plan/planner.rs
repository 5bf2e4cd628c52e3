//! Plans each model that a run needs: what will be asked of it, and how much memory it gets. This needs no weights.

use super::{
    audit_costs::AuditCosts,
    costs::{ConditionTokens, CostEstimator},
    dataset_checks,
    dry_run::ModelInfo,
    model_checks,
    questions::Questions,
    scan::ScanSample,
};
use crate::{
    environment::Environment,
    progress::ProgressTracker,
    time_left::{CellTasks, Task, TaskKind},
};
use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use domain::{
    Error, Result,
    error::Context,
    experiment::{
        Cell, DEFAULT_EMBEDDER, Decoding, Experiment,
        condition::{AppliedIntervention, Condition},
        cost::TokenDemand,
        intervention::Intervention,
    },
    model::{
        Model,
        endpoint::{Endpoint, Protocol},
    },
    results::{calibration::is_control, run::Spec},
    seed,
};
use engine::{BertEmbedder, Budget, LoadOptions, ModelMetadata, TrainingNeeds};
use fetch::Snapshot;
use methods::{ModelRole, controls, suite};
use remote::PromptFormat;
use std::{
    collections::BTreeMap,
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
    /// The size of each cell's work, from which the time left is estimated.
    pub tasks: BTreeMap<Cell, CellTasks>,
    pub audit_costs: AuditCosts,
}

/// What a plan is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To compute every condition. An experiment is refused if any of them is sure to fail.
    Run,
    /// To answer a user's script about a stored run, which may have failed conditions beside those that it asks for.
    Script,
}

/// For a scan, `spec` must have no `models` and `questions` must be empty, because only the judges are planned.
pub async fn plan_models(
    spec: &Spec,
    (questions, scanned): (&Arc<[Questions]>, ScanSample),
    purpose: Purpose,
    today: DateTime<Utc>,
    environment: &Environment,
    tracker: &ProgressTracker,
) -> Result<Plan> {
    let (experiment, mut models, mut local_files) = (&spec.experiment, Vec::new(), Vec::new());
    let date = experiment.generation.date.as_ref().and_then(|date| date.parse::<NaiveDate>().ok());
    let today = date.map_or(today, |date| date.and_time(NaiveTime::MIN).and_utc());
    if purpose == Purpose::Run {
        questions.iter().try_for_each(|questions| dataset_checks::check(experiment, questions))?;
    }
    for control in experiment.models.iter().filter_map(|name| controls::find(name)) {
        experiment.generation.decoding(control.card())?;
    }
    let role_models = experiment.role_models();
    let names = role_models.iter().copied().chain(experiment.models.iter().filter(|name| !role_models.contains(name)));
    for name in names.filter(|name| !is_control(name)).cloned() {
        let key = experiment.key_of_model(&name);
        let at_key = |error: Error| error.at_key(key);
        if let Some(endpoint) = spec.endpoints.get(&name) {
            let prompt_format =
                load_prompt_format(&name, endpoint, today, environment, tracker).await.map_err(at_key)?;
            models.push(ModelInfo { name, card: prompt_format.card(endpoint), prompt_format });
            local_files.push(None);
        } else {
            let (folder, snapshot) =
                locate(spec, &name, engine::check_config, environment, tracker).await.map_err(at_key)?;
            let metadata =
                run_on_model_files(&name, move || ModelMetadata::open(&folder, today)).await.map_err(at_key)?;
            let metadata = metadata.with_cache_type(environment.cache_type);
            let prompt_format =
                PromptFormat { tokenizer: Some(Arc::clone(&metadata.tokenizer)), protocol: Protocol::Exact };
            models.push(ModelInfo { name, card: metadata.card(environment.engine().device), prompt_format });
            local_files.push(Some((metadata, snapshot)));
        }
    }
    let (spec, questions, options) = (spec.clone(), Arc::clone(questions), environment.engine());
    let planning = move || {
        for (model, files) in models.iter().zip(&local_files) {
            if purpose == Purpose::Run && spec.experiment.models.contains(&model.name) {
                let metadata = files.as_ref().map(|(metadata, _)| metadata);
                model_checks::check(&spec, model, metadata, &questions)
                    .map_err(|error| about_model(&model.name, error))?;
            }
        }
        let mut demands = vec![TokenDemand::default(); models.len()];
        scanned.add_demand(&spec, &models, &mut demands)?;
        allocate(&spec.experiment, &questions, (models, demands), local_files, options)
    };
    tokio::task::spawn_blocking(planning).await.or_failure("planning stopped")?
}

/// Estimates each model's demand, and divides the device's memory among the local ones. `local_files` has `None` for a
/// remote model.
fn allocate(
    experiment: &Experiment,
    questions: &[Questions],
    (models, mut demands): (Vec<ModelInfo>, Vec<TokenDemand>),
    local_files: Vec<Option<(ModelMetadata, Option<Snapshot>)>>,
    mut options: LoadOptions,
) -> Result<Plan> {
    let mut longest_examples = vec![0; models.len()];
    let blame = |name: &str, error| about_model(name, error).at_key(experiment.key_of_model(name));
    let (mut cell_tokens, mut audit_costs) = (vec![Vec::new(); models.len()], AuditCosts::default());
    for (index, ModelInfo { name, .. }) in
        models.iter().enumerate().filter(|(_, model)| experiment.models.contains(&model.name))
    {
        for questions in questions {
            let estimator = CostEstimator { experiment, questions, models: &models, tested: index };
            let (tokens, longest_example) = estimator.add_to(&mut demands).map_err(|error| blame(name, error))?;
            longest_examples[index] = longest_examples[index].max(longest_example);
            cell_tokens[index].extend(tokens);
            if experiment.audit.is_some() {
                audit_costs = AuditCosts::rehearse(estimator).map_err(|error| blame(name, error))?;
            }
        }
    }
    for control in experiment.models.iter().filter_map(|name| controls::find(name)).filter(|_| !models.is_empty()) {
        for questions in questions {
            CostEstimator { experiment, questions, models: &models, tested: 0 }
                .add_for_control(control, &mut demands)?;
        }
    }
    let rank = experiment.interventions.iter().filter_map(Intervention::lora).map(|lora| lora.rank).max().unwrap_or(0);
    let retained = experiment
        .has_test(domain::model::unlearning::TEST)
        .then(|| methods::evals::unlearning::Settings::of(experiment).retain);
    // A judge reads whole traces, and real traces are longer than those of a dry run. So `longest_trace` is added to
    // the judge's longest sequence below.
    let (is_shared, longest_trace) =
        (local_files.iter().flatten().count() > 1, demands.iter().map(|demand| demand.longest).max().unwrap_or(0));
    let mut plan = Plan { local: Vec::new(), remote: Vec::new(), tasks: BTreeMap::new(), audit_costs };
    for ((ModelInfo { name, prompt_format, .. }, local), ((demand, longest_example), tokens)) in
        models.into_iter().zip(local_files).zip(demands.into_iter().zip(longest_examples).zip(cell_tokens))
    {
        let Some((metadata, snapshot)) = local else {
            plan.tasks.extend(cell_tasks(experiment, &name, &tokens, None));
            plan.remote.push((name, prompt_format, demand));
            continue;
        };
        let stays_loaded = is_shared && experiment.role_models().contains(&&name);
        let longest = demand.longest
            + if experiment.scan_of().is_none() && experiment.judges().any(|judge| *judge == name) {
                longest_trace
            } else {
                0
            };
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
        let budget = Budget::new(&metadata, &model_options).map_err(|error| blame(&name, error))?;
        plan.tasks.extend(cell_tasks(experiment, &name, &tokens, Some(budget.memory.weights)));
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

/// The tasks of one model's cells. `tokens` has an entry for each dataset and condition. `weight_bytes` is `None` for a
/// remote model.
fn cell_tasks(
    experiment: &Experiment,
    model: &str,
    tokens: &[ConditionTokens],
    weight_bytes: Option<u64>,
) -> Vec<(Cell, CellTasks)> {
    // A token takes time in proportion to the model's size, so the speed of one local model predicts that of the next.
    let (kind, scale) = match weight_bytes {
        Some(bytes) => (TaskKind::Local, bytes.div_ceil(1 << 20) as f64),
        None => (TaskKind::Remote(model.into()), 1.0),
    };
    let tasks = |(cell, (condition, tokens)): (Cell, (&Condition, &ConditionTokens))| {
        // Examples and adapters change the length of replies. Steered replies, and those that a preparation writes, are
        // about as long as the baseline's.
        let task = |kind: &TaskKind, is_like_baseline: bool, tokens: f64| Task {
            kind: kind.clone(),
            group: seed::derive(&(model, &cell.dataset, is_like_baseline)),
            size: (scale * tokens).ceil() as u64,
        };
        let trains = condition.intervention.as_ref().is_some_and(AppliedIntervention::trains);
        let preparation = task(if trains { &TaskKind::Training } else { &kind }, true, tokens.preparation);
        let trace = task(&kind, condition.intervention.is_none() || condition.steering().is_some(), tokens.trace);
        (cell, CellTasks { preparation, trace })
    };
    let cells = experiment.cells().into_iter().filter(|cell| cell.model == model);
    cells.zip(experiment.conditions().iter().cycle().zip(tokens)).map(tasks).collect()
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
    let located = locate(spec, name, validate, environment, tracker).await;
    let (folder, snapshot) = located.map_err(|error| error.at_key("embedder"))?;
    validate(&folder).map_err(|error| about_model(name, error).at_key("embedder"))?;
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
