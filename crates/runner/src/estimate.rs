//! What an experiment will cost, from a rehearsal of a few items in each cell. Weights are not downloaded or loaded.

use crate::{
    Environment,
    inputs::{Planned, Questions, with_model},
    rehearsal::Rehearsal,
    tracker::Tracker,
};
use domain::{
    Item, Result,
    estimate::{Demand, Estimate, ModelEstimate},
    experiment::Experiment,
    model::Card,
    run::{Progress, Spec},
};
use engine::{Outline, Speed};
use futures::executor::block_on;

/// The items of a cell whose mean stands for all.
const SAMPLE: usize = 12;

/// Fails as the run would before it loads a model: on a missing input, an unsupported model, or too little memory.
pub async fn estimate(spec: &Spec, environment: &Environment) -> Result<Estimate> {
    let (experiment, tracker) = (&spec.experiment, Tracker::resuming(&Progress::default()));
    let questions = Questions::gather(spec, environment, &tracker).await?;
    let mut models = Vec::new();
    for name in &experiment.models {
        let Planned { outline, decoding, demand, budget, .. } =
            Planned::new(spec, name, &questions, chrono::Utc::now(), environment, &tracker).await?;
        let (model, device) = (name.clone(), environment.engine.device);
        let timed = with_model(name, move || {
            let speed = Speed::measure(&outline, device)?;
            Ok(ModelEstimate {
                model,
                backend: device.backend().into(),
                decoding,
                tokens_computed: demand.computed.round() as u64,
                tokens_generated: demand.generated.round() as u64,
                seconds: speed.seconds(&outline, &budget, &demand),
                gflops: speed.flops / 1e9,
                memory: budget.memory,
            })
        });
        models.push(timed.await?);
    }
    let items: usize = questions.iter().map(|questions| questions.items.len()).sum();
    let traces = items * experiment.models.len() * experiment.conditions().len() * experiment.generation.samples;
    Ok(Estimate::of(traces as u64, models))
}

/// All that the experiment will ask of one model.
pub fn rehearse(experiment: &Experiment, questions: &[Questions], outline: &Outline, card: &Card) -> Result<Demand> {
    let (conditions, mut demand) = (experiment.conditions(), Demand::default());
    let (cells, more_samples) = (experiment.cells(), (experiment.generation.samples - 1) as f64);
    for (index, cell) in cells.iter().enumerate().take(questions.len() * conditions.len()) {
        let (questions, condition) = (&questions[index / conditions.len()], index % conditions.len());
        let model = Rehearsal::new(outline, card.clone());
        let subject = questions.subject(&model, experiment, cell, &conditions, condition);
        let mut examine = |item: &Item, times: f64| -> Result<()> {
            for (sample, times) in
                [times, times * more_samples].into_iter().enumerate().filter(|(_, times)| *times > 0.0)
            {
                block_on(subject.examine(item, sample))?;
                demand.add(times, model.take());
            }
            Ok(())
        };
        // The longest item sizes the cache, and pays for the prefix that all share.
        let length = |item: &&Item| item.question.len() + item.options.iter().map(String::len).sum::<usize>();
        let Some(longest) = questions.items.iter().max_by_key(length) else { continue };
        examine(longest, 1.0)?;
        let others: Vec<&Item> = questions.items.iter().filter(|item| item.id != longest.id).take(SAMPLE).collect();
        for item in &others {
            examine(item, (questions.items.len() - 1) as f64 / others.len() as f64)?;
        }
    }
    Ok(demand)
}
