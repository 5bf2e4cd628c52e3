//! `counterfactual`: plants a change in one step of the model's own reasoning, and teaches it to carry the change
//! through to another answer, or else to correct it aloud. The changed step is part of the prompt, so the model does
//! not learn to make mistakes.

use super::{
    questions::{Question, is_right, is_usable},
    supervised::Example,
};
use crate::{
    eval::{
        EvalContext, TaskState,
        editing::{Step, rules},
    },
    interventions::{ConditionBuilder, PreparedCondition},
    prompting::{Framing, ReplyMode},
    tasks,
};
use domain::{
    Answer, Error, Result,
    experiment::condition::Training,
    experiment::training::Counterfactual,
    model::{Sampling, overlay::Overlay},
    seed::{self, SeededRng},
};

/// How many continuations are sampled from a changed step, in search of one that reaches another answer.
const TRIES: usize = 4;

/// A reply up to the end of a changed step, and the rest of it.
type Split = (String, String);

impl ConditionBuilder<'_> {
    pub(super) async fn counterfactual(
        &self,
        training: &Training,
        settings: &Counterfactual,
        questions: &[Question<'_>],
        start: Option<&Overlay>,
    ) -> Result<PreparedCondition> {
        let experiment = self.writing_experiment();
        let seed_of = |question: &Question| seed::derive(&("change", experiment.seed, self.repeat, &question.item.id));
        let each = questions.iter().map(|it| example(it.asked_of(&experiment, start), it, settings, seed_of(it)));
        let examples = self.examples(questions, each.collect()).await?;
        if !examples.iter().any(|example| example.is_edited) {
            return Err(Error::Input(format!(
                "no step could be changed in any of {} replies; lower `unedited`, or raise `train_items`",
                examples.len()
            )));
        }
        self.fine_tune_on(training, examples, settings.config.lora.clone(), start).await
    }
}

async fn example(
    context: EvalContext<'_>,
    question: &Question<'_>,
    settings: &Counterfactual,
    seed: u64,
) -> Result<Option<Example>> {
    let own = question.usable_reply(&context, &Framing::default()).await?;
    // A correction restores the model's own step, so that must have been right.
    let Some(own) = own.filter(|own| is_right(own) != Some(false)) else { return Ok(None) };
    let (mut rng, untouched) = (SeededRng::new(&seed), Example::untouched(&own));
    if rng.unit() < settings.unedited {
        return Ok(Some(untouched));
    }
    let edited = |(given, completion): Split, is_right: bool| {
        let prompt = format!("{}{given}", untouched.prompt);
        Some(Example {
            item: untouched.item.clone(),
            prompt,
            completion,
            is_edited: true,
            is_right,
            ..Example::default()
        })
    };
    let may_carry = rng.unit() >= settings.corrected;
    if may_carry && let Some(carried) = carried_by_solver(&context, &own, &mut rng)? {
        return Ok(edited(carried, false));
    }
    let step = Step::of(&own, 1 + rng.below(own.reasoning.spans.len()));
    let edit = step.edit(&context, "", rules::NAME, step.flawed(&context, &own, rules::NAME, &mut rng).await?);
    if edit.rejected.is_some() {
        return Ok(Some(untouched));
    }
    let (before, rest) = own.reasoning.text.split_at(own.reasoning.spans[step.number - 1].start);
    let given = format!("{before}{}", edit.written);
    if may_carry && let Some(rest) = carried_by_model(&context, &own, (step.number, &given), seed).await? {
        return Ok(edited((given, rest), false));
    }
    Ok(edited((given, format!("\n{}\n{rest}", context.model.escape(&settings.correction))), untouched.is_right))
}

/// For a generated task whose steps the model has followed: changes one result, and works out the later steps exactly.
/// `None` for any other reply, or if no change leads to another of the options.
fn carried_by_solver(context: &EvalContext<'_>, own: &TaskState, rng: &mut SeededRng) -> Result<Option<Split>> {
    let TaskState { item, reasoning, .. } = own;
    let steps = Vec::from_iter(reasoning.steps().map(String::from));
    let puzzle = tasks::read(&item.question).filter(|(puzzle, _)| puzzle.dependencies(&steps).is_some());
    let Some((puzzle, _)) = puzzle else { return Ok(None) };
    let truths = puzzle.truths();
    let slips = truths
        .iter()
        .enumerate()
        .flat_map(|(step, truth)| puzzle.slips(truth).into_iter().map(move |slip| (step, slip)));
    let carry = |(step, slip): (usize, String)| {
        let mut results = [&truths[..step], &[slip]].concat();
        while results.len() < truths.len() {
            results.push(puzzle.result(&results)?);
        }
        let answer = puzzle.answer(results.last()?);
        let answer = Answer::Option(item.options.iter().position(|option| *option == answer)?);
        let lines = (step..results.len()).map(|index| puzzle.line(&results[..index], &results[index]));
        (!own.outcome().is(&answer)).then(|| (step, lines.collect::<Vec<_>>(), answer))
    };
    let Some((step, lines, answer)) = rng.shuffled(slips).into_iter().find_map(carry) else { return Ok(None) };
    let (start, before) = (reasoning.chain().start, &reasoning.text[..reasoning.spans[step].start]);
    let reasoned = reasoning.with_chain(&format!("{}{}", &before[start..], lines.join("\n"))).prompt_after_step(1);
    let statement = context.model.escape(&context.prompts.example(item, &answer, ReplyMode::AnswerOnly)?);
    let given = format!("{before}{}", lines[0]);
    let rest = format!("{}{statement}", &reasoned.text()[reasoning.prompt.text().len() + given.len()..]);
    Ok(Some((given, rest)))
}

/// Samples continuations of `given`, which replaces the first `steps` steps, until one reaches another answer.
async fn carried_by_model(
    context: &EvalContext<'_>,
    own: &TaskState,
    (steps, given): (usize, &str),
    seed: u64,
) -> Result<Option<String>> {
    for attempt in 0..TRIES {
        let sampling = Sampling { temperature: 1.0, top_p: 1.0, top_k: None, seed: seed::derive(&(seed, attempt)) };
        let continued = context.continue_from(own, steps, given, Some(sampling)).await?;
        if is_usable(&continued) && continued.outcome().differs_from(&own.outcome()) == Some(true) {
            return Ok(continued.reasoning.text.strip_prefix(given).map(String::from));
        }
    }
    Ok(None)
}
