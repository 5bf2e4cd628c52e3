//! Estimates an experiment's tokens, time and memory, without downloading or loading weights.

use super::{
    planner::{LocalPlan, Plan, Purpose, locate_embedder, plan_models, run_on_model_files},
    questions::Questions,
};
use crate::{environment::Environment, progress::ProgressTracker};
use domain::{
    Result,
    experiment::cost::{CostEstimate, DatasetUse, ModelEstimate, RemoteEstimate, TokenDemand},
    model::endpoint::Usage,
    results::run::Spec,
};
use engine::Speed;

/// Fails for the same reasons as the run would before it loads a model: a missing input, an unsupported model, a
/// condition that is sure to fail, or too little memory.
pub async fn estimate(spec: &Spec, environment: &Environment) -> Result<CostEstimate> {
    let (experiment, tracker) = (&spec.experiment, ProgressTracker::default());
    let questions = Questions::gather(spec, environment, &tracker).await?;
    let Plan { local, remote, .. } =
        plan_models(spec, &questions, Purpose::Run, chrono::Utc::now(), environment, &tracker).await?;
    locate_embedder(spec, environment, &tracker).await?;
    let mut models = Vec::new();
    for LocalPlan { name, metadata, decoding, stays_loaded, demand, budget, .. } in local {
        let (model, device) = (name.clone(), environment.engine().device);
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
            })
        });
        models.push(timed.await?);
    }
    let items: usize = questions.iter().map(|questions| questions.test_items().len()).sum();
    let traces = items * experiment.models.len() * experiment.traces_per_item();
    let remote = remote.into_iter().map(|(model, prompt_format, TokenDemand { requests, sent, generated, .. })| {
        let [requests, prompt_tokens, completion_tokens] =
            [requests, sent, generated].map(|count| count.round() as u64);
        RemoteEstimate {
            model,
            protocol: prompt_format.protocol,
            usage: Usage { requests, retries: 0, prompt_tokens, completion_tokens },
        }
    });
    let datasets = questions.iter().map(|Questions { record, .. }| DatasetUse {
        name: record.name.clone(),
        usable: record.usable,
        tested: record.test_items,
        training: record.train_items.unwrap_or(0),
    });
    Ok(CostEstimate::of(traces as u64, models, remote.collect(), datasets.collect()))
}
