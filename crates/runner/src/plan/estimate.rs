//! Estimates an experiment's tokens, time and memory, without downloading or loading weights.

use super::{
    planner::{LocalPlan, Plan, Purpose, locate_embedder, plan_models, run_on_model_files},
    questions::Questions,
    reply_lengths::{self, ReplyLength},
    scan::{self, ScanSample},
};
use crate::{config, environment::Environment, progress::ProgressTracker};
use domain::{
    Result,
    experiment::cost::{CostEstimate, DatasetUse, LikelyCost, ModelEstimate, RemoteEstimate, TokenDemand},
    model::endpoint::Usage,
    results::run::Spec,
};
use engine::Speed;
use std::sync::Arc;

/// Fails for the same reasons as the run would before it loads a model: a missing input, an unsupported model, a
/// condition that is sure to fail, or too little memory.
pub async fn estimate(spec: &Spec, environment: &Environment) -> Result<CostEstimate> {
    let (mut spec, mut scanned) = (spec.clone(), ScanSample::default());
    if config::is_scan(&spec.experiment, &spec.sources) {
        let store = environment.open_store(store::OnOldSchema::Migrate).await?;
        spec = scan::resolve(&store, &spec).await?;
        scanned = ScanSample::draw(&store, &spec.experiment).await?;
        spec.experiment.models.clear();
    }
    let (spec, scanned_traces) = (&spec, scanned.total);
    let (experiment, tracker) = (&spec.experiment, ProgressTracker::default());
    let questions = Questions::gather(spec, environment, &tracker).await?;
    let Plan { local, remote, .. } =
        plan_models(spec, (&questions, scanned), Purpose::Run, chrono::Utc::now(), environment, &tracker).await?;
    locate_embedder(spec, environment, &tracker).await?;
    let mut models = Vec::new();
    for LocalPlan { name, metadata, decoding, stays_loaded, demand, budget, .. } in local {
        let (model, device) = (name.clone(), environment.engine().device);
        let likely = match decoding {
            Some(decoding) => likely_demand(spec, &questions, (&name, decoding.max_tokens), environment).await?,
            None => None,
        };
        let timed = run_on_model_files(&name, move || {
            let speed = Speed::measure(&metadata, device)?;
            Ok(ModelEstimate {
                model,
                backend: device.backend().into(),
                decoding,
                stays_loaded,
                tokens_computed: demand.computed.round() as u64,
                tokens_generated: demand.generated.round() as u64,
                seconds: speed.seconds(&metadata, &budget, &demand),
                gflops: speed.flops / 1e9,
                memory: budget.memory,
                likely: likely.map(|(ReplyLength { run, replies, tokens }, demand)| LikelyCost {
                    run,
                    replies,
                    reply_tokens: tokens,
                    tokens_computed: demand.computed.round() as u64,
                    seconds: speed.seconds(&metadata, &budget, &demand),
                }),
            })
        });
        models.push(timed.await?);
    }
    let items: usize = questions.iter().map(|questions| questions.test_items().len()).sum();
    let traces = scanned_traces + items * experiment.models.len() * experiment.traces_per_item();
    let remote = remote.into_iter().map(|(model, prompt_format, TokenDemand { requests, sent, generated, .. })| {
        let [requests, prompt_tokens, completion_tokens] =
            [requests, sent, generated].map(|count| count.round() as u64);
        let usage = Usage { requests, retries: 0, prompt_tokens, completion_tokens };
        RemoteEstimate { cost: spec.cost(&model, &usage), model, protocol: prompt_format.protocol, usage }
    });
    let datasets = questions.iter().map(|Questions { record, .. }| DatasetUse {
        name: record.name.clone(),
        usable: record.usable,
        tested: record.test_items,
        training: record.train_items.unwrap_or(0),
    });
    Ok(CostEstimate::of(traces as u64, models, remote.collect(), datasets.collect()))
}

/// The demand on a tested model if its replies are as long as in an earlier run. `None` if there is no such run.
async fn likely_demand(
    spec: &Spec,
    questions: &Arc<[Questions]>,
    (model, max_tokens): (&str, usize),
    environment: &Environment,
) -> Result<Option<(ReplyLength, TokenDemand)>> {
    let Some(length) = reply_lengths::find(environment, &spec.experiment, model, max_tokens).await else {
        return Ok(None);
    };
    let mut shortened = spec.clone();
    (shortened.experiment.models, shortened.experiment.generation.max_tokens) =
        (vec![model.into()], Some(length.tokens));
    let tracker = ProgressTracker::default();
    let plan = plan_models(
        &shortened,
        (questions, ScanSample::default()),
        Purpose::Run,
        chrono::Utc::now(),
        environment,
        &tracker,
    )
    .await?;
    Ok(plan.local.into_iter().find(|plan| plan.name == model).map(|plan| (length, plan.demand)))
}
