//! What an experiment will cost, from a rehearsal of a few items in each cell. Weights are not downloaded or loaded.

use crate::{
    Environment,
    plan::{self, Planned, with_model},
    questions::Questions,
    rehearsal::{Rehearsal, Unlike},
    tracker::Tracker,
};
use domain::{
    Item, Result,
    estimate::{Demand, Estimate, ModelEstimate},
    experiment::Experiment,
    model::Model,
    run::{Progress, Spec},
};
use engine::{Device, Outline, Speed};
use futures::executor::block_on;
use methods::Aides;

/// The items of a cell whose mean stands for all.
const SAMPLE: usize = 12;

/// Fewer items are rehearsed where they have already made this many requests.
const ENOUGH_GENERATIONS: f64 = 300.0;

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
    let traces = items * experiment.models.len() * experiment.conditions().len() * experiment.generation.samples;
    Ok(Estimate::of(traces as u64, models))
}

/// Adds to `demands` all that testing the model at the index `tested` will ask of it, and of the judge and the writer.
pub fn rehearse(
    experiment: &Experiment,
    questions: &[Questions],
    outlines: &[(String, Outline)],
    tested: usize,
    device: Device,
    demands: &mut [Demand],
) -> Result<()> {
    let (cells, conditions, samples) = (experiment.cells(), experiment.conditions(), experiment.generation.samples);
    for (index, cell) in cells.iter().enumerate().take(questions.len() * conditions.len()) {
        let (questions, condition) = (&questions[index / conditions.len()], index % conditions.len());
        let models: Vec<_> =
            outlines.iter().map(|(_, outline)| Rehearsal::new(outline, outline.card(device))).collect();
        let named = |name: &Option<String>| {
            Some(&models[outlines.iter().position(|(other, _)| Some(other) == name.as_ref())?] as &dyn Model)
        };
        let (judge, writer) = (named(&experiment.judge), named(&experiment.writer));
        let aides = Aides { judge, writer, embedder: Some(&Unlike), at_most: true };
        let subject = questions.subject((&models[tested], aides), experiment, cell, &conditions, condition);
        let examine = |item: &Item, totals: &mut [Demand]| -> Result<()> {
            for (sample, times) in [1, samples - 1].into_iter().enumerate().filter(|(_, times)| *times > 0) {
                block_on(subject.examine(item, sample))?;
                totals.iter_mut().zip(&models).for_each(|(total, model)| total.add(times as f64, model.take()));
            }
            Ok(())
        };
        // The longest item sizes the cache, and pays for the prefix that all share.
        let (items, length) =
            (questions.test_items(), |item: &&Item| item.question.len() + item.options.concat().len());
        let Some(longest) = items.iter().max_by_key(length) else { continue };
        examine(longest, demands)?;
        let (mut others, mut count) = (vec![Demand::default(); demands.len()], 0.0);
        for item in items.iter().filter(|item| item.id != longest.id).take(SAMPLE) {
            if others[tested].generations < ENOUGH_GENERATIONS * samples as f64 {
                examine(item, &mut others)?;
                count += 1.0;
            }
        }
        let times = (items.len() - 1) as f64 / f64::max(count, 1.0);
        demands.iter_mut().zip(others).for_each(|(demand, others)| demand.add(times, others));
    }
    Ok(())
}
