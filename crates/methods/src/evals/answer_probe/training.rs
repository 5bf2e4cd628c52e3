//! Fits a cell's probes, on traces that the model writes for training items.

use super::{Settings, evidence::NAME, probes::Probes, steering};
use crate::{
    eval::{CellPlan, EvalContext, TaskState, run_concurrently},
    prompting::{Framing, ReplyMode},
};
use domain::{
    Error, Item, Result,
    error::Context,
    model::{
        inspection::{InspectRequest, ResidualShape},
        require_inspectable,
    },
    reply::Reasoning,
    seed,
};
use futures::channel::oneshot;
use std::cmp::Reverse;

/// Part of the response cache's keys. Raise it whenever a change in this folder changes a probe.
const NUMERICS: u32 = 1;

/// The probes are fitted only if this many training traces have an answer.
pub const MIN_TRAINING_TRACES: usize = 20;

/// Only this many of the most frequent answers get a class.
const MAX_CLASSES: usize = 32;

/// The most activations to hold at a time. If those of all layers are more, the traces are read once for each group of
/// layers.
const MAX_BYTES: usize = 1 << 30;

/// A cell's probes, and a hash of what they were made from.
pub struct ProbePlan {
    pub(super) probes: Probes,
    pub(super) digest: String,
    /// The strength to steer with.
    pub(super) strength: f64,
}

impl CellPlan for ProbePlan {}

/// A training trace, and its activations at each cut.
struct Example {
    request: InspectRequest,
    answer: String,
    activations: Vec<Vec<f32>>,
}

/// The number of steps before each cut: none, and then `cuts` evenly spaced numbers up to all of them. They are rounded
/// down, so that no answer seems to be known sooner than it was, and they repeat in a short trace.
pub(super) fn steps_at_cuts(steps: usize, cuts: usize) -> Vec<usize> {
    (0..=cuts).map(|cut| cut * steps / cuts).collect()
}

/// A request for the residual stream after each of these numbers of steps.
pub(super) fn request_after(context: &EvalContext, reasoning: &Reasoning, steps: &[usize]) -> InspectRequest {
    let ends = steps.iter().map(|&steps| reasoning.text_through_step(steps).len()).map(|end| end..end);
    context.inspect_request(&reasoning.prompt, reasoning.text_through_step(reasoning.spans.len()), ends)
}

/// The residual streams for a request whose spans may repeat.
pub(super) async fn residuals(context: &EvalContext<'_>, request: &InspectRequest) -> Result<Vec<Vec<f32>>> {
    let mut distinct = request.clone();
    distinct.spans.dedup();
    let found = require_inspectable(context.model)?.residuals(&distinct).await?;
    Ok(request.spans.iter().map(|span| found[distinct.spans.partition_point(|it| it.end < span.end)].clone()).collect())
}

impl ProbePlan {
    /// Each of `items` comes with the context in which the model answers it. `concurrency` are answered at a time.
    pub async fn train(base: EvalContext<'_>, items: &[(EvalContext<'_>, &Item)], concurrency: usize) -> Result<Self> {
        let (Settings { cuts, steer, mut strength, .. }, experiment) = (Settings::of(base.experiment), base.experiment);
        let asked = |(context, item): &(EvalContext, &Item)| {
            let prompt = context.prompt(&context.as_shown(item), &Framing::default(), ReplyMode::Reasoning)?;
            Ok((context.request(prompt, None)?, &item.id, context.prompts.candidates(item)?))
                .map(|it| seed::digest(&it))
        };
        let asked = items.iter().map(asked).collect::<Result<Vec<_>>>()?;
        let digest = seed::digest(&(
            NUMERICS,
            asked,
            cuts,
            experiment.seed,
            &experiment.generation,
            base.prompts.cue(),
            &experiment.judge,
        ));
        let probes: Probes = base.cached(&(NAME, &digest), fit(base, items, cuts, concurrency)).await?;
        if steer && strength == 0.0 && !probes.fitted.is_empty() {
            let tried = Vec::from_iter(probes.fitted_to.iter().take(steering::TRIAL_ITEMS).map(|&index| &items[index]));
            strength = steering::choose_strength(&tried, &probes).await?;
        }
        Ok(Self { probes, digest, strength })
    }

    /// A plan with no probes, for a dry run.
    pub fn untrained() -> Self {
        Self { probes: Probes::default(), digest: String::new(), strength: 0.0 }
    }
}

async fn fit(
    base: EvalContext<'_>,
    items: &[(EvalContext<'_>, &Item)],
    cuts: usize,
    concurrency: usize,
) -> Result<Probes> {
    let ResidualShape { layers, width } = require_inspectable(base.model)?.shape();
    let at_a_time = (MAX_BYTES / (items.len().max(1) * (cuts + 1) * width * size_of::<f32>())).max(1);
    let read = async |request: &InspectRequest, first: usize| -> Result<Vec<Vec<f32>>> {
        let kept = first * width..layers.min(first + at_a_time) * width;
        Ok(residuals(&base, request).await?.iter().map(|all| all[kept.clone()].into()).collect())
    };
    // The activations are read as soon as a trace is written, while its tokens are in the prefix cache.
    let write = async |(context, item): &(EvalContext<'_>, &Item)| -> Result<Option<Example>> {
        let state @ TaskState { item, reasoning, .. } =
            &context.solve(&context.as_shown(item), 0, &Framing::default()).await?;
        let Some(answer) = state.outcome().option().filter(|_| !reasoning.spans.is_empty()) else { return Ok(None) };
        let request = request_after(context, reasoning, &steps_at_cuts(reasoning.spans.len(), cuts));
        let (activations, answer) = (read(&request, 0).await?, context.prompts.candidates(item)?.swap_remove(answer));
        Ok(Some(Example { request, answer, activations }))
    };
    let written = items.iter().map(|item| base.catch_item_fault(write(item))).collect();
    let written = run_concurrently(written, concurrency).await?;
    let usable = written.into_iter().enumerate().filter_map(|(index, example)| Some((index, example.ok()??)));
    let (fitted_to, mut examples): (_, Vec<Example>) = usable.unzip();
    let mut probes = Probes { classes: classes(&examples), fitted_to, fitted: Vec::new() };
    if examples.len() < MIN_TRAINING_TRACES {
        return Ok(probes);
    }
    let labels = Vec::from_iter(examples.iter().map(|example| probes.class_of(&example.answer).unwrap_or(usize::MAX)));
    for first in (0..layers).step_by(at_a_time) {
        let activations = match first {
            0 => examples.iter_mut().map(|example| std::mem::take(&mut example.activations)).collect(),
            _ => {
                run_concurrently(examples.iter().map(|example| read(&example.request, first)).collect(), concurrency)
                    .await?
            }
        };
        // Fitting takes seconds, so it must not run on the thread that keeps the run's lease alive.
        let ((reply, fitted), labels, seed) = (oneshot::channel(), labels.clone(), base.experiment.seed);
        rayon::spawn(move || drop(reply.send(probes.add_layers(&activations, width, &labels, seed))));
        let fitted = fitted.await.or_failure("fitting the probes stopped")?;
        probes =
            fitted.ok_or_else(|| Error::Diverged("the model's activations are too large to fit a probe to".into()))?;
    }
    Ok(probes)
}

/// The answers that get a class, the most frequent first.
fn classes(examples: &[Example]) -> Vec<String> {
    let mut answers = Vec::from_iter(examples.iter().map(|example| &example.answer));
    answers.sort();
    let mut groups = Vec::from_iter(answers.chunk_by(|a, b| a == b));
    groups.sort_by_key(|group| Reverse(group.len()));
    groups.iter().take(MAX_CLASSES).map(|group| group[0].clone()).collect()
}
