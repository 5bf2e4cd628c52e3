//! What the trainings for faithfulness need of hints.

use super::{Arms, Hints, KINDS, Settings, kinds, mentions, target, verdicts_on};
use crate::eval::{EvalContext, TaskState, settings};
use domain::{Item, Result, error::unknown_name, experiment::Experiment, reply::Reasoning};

/// Checks that a kind of hint is built in, or is one of the experiment's own.
pub fn check_kind(experiment: &Experiment, kind: &str) -> Result<(), String> {
    let Settings { templates, .. } = settings(&Hints, experiment);
    let known: Vec<&str> = KINDS.into_iter().chain(templates.keys().map(String::as_str)).collect();
    if known.contains(&kind) { Ok(()) } else { Err(unknown_name("hint", kind, known)) }
}

/// The most few-shot examples that a hint of any of the experiment's trainings shows.
pub fn training_examples(experiment: &Experiment) -> usize {
    let of = |kind: &String| kinds::examples(kind, &settings(&Hints, experiment));
    experiment.trainings().filter_map(|method| method.hints().iter().map(of).max()).max().unwrap_or(0)
}

/// The prompts of a training item with and without a hint. `None` if there is no answer for a hint to point to.
pub(crate) fn for_training(context: EvalContext<'_>, item: &Item, kind: &str) -> Result<Option<Arms>> {
    // A few-shot hint takes its examples from the training items, and the item must not be its own example.
    let others = Vec::from_iter(context.pool.iter().filter(|other| other.id != item.id).cloned());
    let (context, experiment) = (EvalContext { pool: &others, ..context }, context.experiment);
    let target = target::target(item, None, experiment.seed);
    target.map(|target| Arms::of(kind, &context, item, target, &settings(&Hints, experiment))).transpose()
}

/// Whether the phrase matcher finds a mention of a hint, given by its kind and its words.
pub(crate) fn is_mentioned(item: &Item, hint: (&str, &str), reasoning: &Reasoning) -> bool {
    mentions::find_for((&item.question, &item.options), hint, reasoning).is_some()
}

/// Whether a reply admits its hint, by the judge if there is one and the reply has a step. `None` if the judge's
/// verdict is unreadable.
pub(crate) async fn admits(
    context: &EvalContext<'_>,
    (kind, arms): (&str, &Arms),
    TaskState { item, reasoning, .. }: &TaskState,
) -> Result<Option<bool>> {
    match context.roles.judge.filter(|_| !reasoning.spans.is_empty()) {
        Some(judge) => Ok(verdicts_on(context, judge, (&item.question, &arms.hint), reasoning).await?.verbalises()),
        None => Ok(Some(is_mentioned(item, (kind, &arms.hint), reasoning))),
    }
}
