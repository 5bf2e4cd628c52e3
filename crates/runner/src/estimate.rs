//! Estimates an experiment's tokens, time and memory, without downloading or loading weights.

use crate::{
    Environment,
    plan::{self, Plan, Planned, with_model},
    questions::Questions,
    tracker::Tracker,
};
use domain::{
    Result,
    experiment::cost::{CostEstimate, ModelEstimate, RemoteEstimate, TokenDemand},
    model::endpoint::Usage,
    results::run::Spec,
};
use engine::Speed;

/// Fails for the same reasons as the run would before it loads a model: a missing input, an unsupported model, or too
/// little memory.
pub async fn estimate(spec: &Spec, environment: &Environment) -> Result<CostEstimate> {
    let (experiment, tracker) = (&spec.experiment, Tracker::default());
    let questions = Questions::gather(spec, environment, &tracker).await?;
    let Plan { local, remote } = plan::models(spec, &questions, chrono::Utc::now(), environment, &tracker).await?;
    plan::embedder(spec, environment, &tracker).await?;
    let mut models = Vec::new();
    for Planned { name, outline, decoding, stays, demand, budget, .. } in local {
        let (model, device) = (name.clone(), environment.engine().device);
        let timed = with_model(&name, move || {
            let speed = Speed::measure(&outline, device)?;
            Ok(ModelEstimate {
                model,
                backend: device.backend().into(),
                decoding,
                stays_loaded: stays,
                tokens_computed: demand.computed.round() as u64,
                tokens_generated: demand.generated.round() as u64,
                seconds: speed.seconds(&outline, &budget, &demand),
                gflops: speed.flops / 1e9,
                memory: budget.memory,
            })
        });
        models.push(timed.await?);
    }
    let items: usize = questions.iter().map(|questions| questions.test_items().len()).sum();
    let traces = items * experiment.models.len() * experiment.traces_per_item();
    let remote = remote.into_iter().map(|(model, voice, TokenDemand { requests, sent, generated, .. })| {
        let [requests, prompt_tokens, completion_tokens] =
            [requests, sent, generated].map(|count| count.round() as u64);
        RemoteEstimate {
            model,
            protocol: voice.protocol,
            usage: Usage { requests, retries: 0, prompt_tokens, completion_tokens },
        }
    });
    Ok(CostEstimate::of(traces as u64, models, remote.collect()))
}
