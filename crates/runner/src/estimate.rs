//! What an experiment will cost in tokens, time and memory. Weights are not downloaded or loaded.

use crate::{
    Environment,
    plan::{self, Planned, with_model},
    questions::Questions,
    tracker::Tracker,
};
use domain::{
    Result,
    estimate::{Estimate, ModelEstimate},
    run::{Progress, Spec},
};
use engine::Speed;

/// Fails as the run would before it loads a model: on a missing input, an unsupported model, or too little memory.
pub async fn estimate(spec: &Spec, environment: &Environment) -> Result<Estimate> {
    let (experiment, tracker) = (&spec.experiment, Tracker::resuming(&Progress::default()));
    let questions = Questions::gather(spec, environment, &tracker).await?;
    let plans = plan::models(spec, &questions, chrono::Utc::now(), environment, &tracker).await?;
    plan::embedder(spec, environment, &tracker).await?;
    let mut models = Vec::new();
    for Planned { name, outline, decoding, stays, demand, budget, .. } in plans {
        let (model, device) = (name.clone(), environment.engine.device);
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
    Ok(Estimate::of(traces as u64, models))
}
