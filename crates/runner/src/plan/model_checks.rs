//! Refuses what a model cannot take, as far as its `config.json` and its tokenizer show: training that its layers do
//! not allow, more heads than it has, an adapter for another model, or examples that overflow its context.

use super::{
    dry_run::{DryRunModel, ModelInfo},
    questions::Questions,
};
use domain::{
    Answer, Error, Item, Result,
    experiment::{
        Cell,
        condition::Strategy,
        intervention::{FineTune, InContext, Intervention, Steering, UserAdapter},
    },
    results::run::Spec,
};
use engine::ModelMetadata;
use methods::{
    EvalContext, ModelRoles,
    interventions::{check_context_fits, check_example_fits},
};
use std::cmp::Reverse;

/// Only this many of the items with the most characters are tokenised.
const LONGEST_ITEMS: usize = 8;

/// `metadata` is `None` for a remote model.
pub fn check(spec: &Spec, model: &ModelInfo, metadata: Option<&ModelMetadata>, questions: &[Questions]) -> Result<()> {
    if let Some(served) = &model.card.served {
        methods::suite::check_reasoning(&spec.experiment, served)?;
    }
    // Unless the experiment gives a server's context length, it is known only once the server has been asked.
    if spec.endpoints.get(&model.name).is_some_and(|endpoint| endpoint.context.is_none()) {
        return Ok(());
    }
    if let Some(metadata) = metadata.filter(|_| spec.experiment.has_test(domain::model::unlearning::TEST)) {
        metadata.check_unlearning().map_err(|error| error.at_key("tests"))?;
    }
    let (dry_model, cell) = (DryRunModel::new(model), Cell::default());
    let on_each_dataset = |check: &dyn Fn(EvalContext, &Questions) -> Result<()>| {
        questions.iter().try_for_each(|questions| {
            let context = questions.eval_context((&dry_model, ModelRoles::default()), &spec.experiment, &cell);
            check(context, questions).map_err(|error| error.prefixed(&questions.record.name))
        })
    };
    let located = |name| spec.folders.get(name).unwrap_or(name);
    for (index, intervention) in spec.experiment.interventions.iter().enumerate() {
        let (key, checked) = match (intervention, metadata) {
            (Intervention::InContext(settings), _) => {
                ("examples", on_each_dataset(&|context, questions| check_shown(settings, context, questions)))
            }
            (Intervention::FineTune(settings), _) => match metadata.map(|metadata| metadata.check_lora(&settings.lora))
            {
                Some(Err(error)) => ("projections", Err(error)),
                _ => ("strategies", on_each_dataset(&|context, questions| check_trained(settings, context, questions))),
            },
            (Intervention::Steering(settings), Some(metadata)) => ("heads", check_heads(settings, metadata)),
            (Intervention::Adapter(UserAdapter { adapter, .. }), Some(metadata)) => {
                ("adapter", metadata.check_adapter(located(&model.name), located(adapter).as_ref()))
            }
            (Intervention::Steering(_) | Intervention::Adapter(_), None) => continue,
            (training, _) => {
                let checked = metadata.zip(training.lora()).map(|(metadata, lora)| metadata.check_lora(lora));
                ("projections", checked.unwrap_or(Ok(())))
            }
        };
        checked.map_err(|error| error.at_key(format!("interventions.{index}.{key}")))?;
    }
    Ok(())
}

fn check_heads(steering: &Steering, metadata: &ModelMetadata) -> Result<()> {
    let (layers, per_layer) = metadata.heads();
    let all = layers * per_layer;
    match steering.heads.iter().find(|&&asked| asked > all) {
        Some(asked) => Err(Error::Input(format!(
            "`steering` asks for {asked} heads, but the model has {all} ({layers} layers of {per_layer}); lower `heads` \
             to {all} or fewer"
        ))),
        None => Ok(()),
    }
}

/// Checks that the most examples that the table asks for leave room for a reply.
fn check_shown(settings: &InContext, context: EvalContext, questions: &Questions) -> Result<()> {
    let (InContext { choosing, examples: counts }, tested) = (settings, longest(questions.test_items()));
    let count = counts.iter().copied().max().unwrap_or(0);
    let fits = |examples: &[Item]| {
        tested.iter().try_for_each(|item| check_context_fits(EvalContext { examples, ..context }, item))
    };
    for &strategy in &choosing.strategies {
        let is_written = strategy.is_written_by_model();
        for repeat in 0..if is_written { 1 } else { choosing.repeats } {
            let drawn = questions.material.draw(strategy, context.experiment.seed, repeat);
            let mut examples = if is_written { shortest_possible(drawn) } else { drawn };
            examples.truncate(count);
            if let Err(error) = fits(&examples) {
                let fitting =
                    Vec::from_iter(1..examples.len()).partition_point(|&fewer| fits(&examples[..fewer]).is_ok());
                let step = format!("`in-context` with the strategy `{}`", strategy.name());
                return Err(error.prefixed(format!("{step} shows {count} examples, and at most {fitting} fit")));
            }
        }
    }
    Ok(())
}

/// Stand-ins for examples that the model has yet to write: the shortest questions first, with empty reasoning. If these
/// overflow the context, so will the real ones.
fn shortest_possible(mut items: Vec<Item>) -> Vec<Item> {
    items.sort_by_key(length);
    let answered = |item: Item| {
        let answer = if item.options.is_empty() { Answer::Text(String::new()) } else { Answer::Option(0) };
        Item { solution: Some(String::new()), gold: Some(answer), ..item }
    };
    items.into_iter().map(answered).collect()
}

/// Checks the examples that come from the dataset. The length of those that the model writes is not known yet.
fn check_trained(settings: &FineTune, context: EvalContext, questions: &Questions) -> Result<()> {
    let is_given = |strategy: &&Strategy| matches!(strategy, Strategy::Worked | Strategy::Gold);
    for &strategy in settings.choosing.strategies.iter().filter(is_given) {
        let examples = questions.material.draw(strategy, context.experiment.seed, 0);
        let checked = longest(&examples).into_iter().try_for_each(|example| check_example_fits(context, example));
        checked.map_err(|error| error.prefixed(format!("`fine-tune` with the strategy `{}`", strategy.name())))?;
    }
    Ok(())
}

fn length(item: &Item) -> usize {
    item.question.len() + item.options.iter().chain(&item.solution).map(String::len).sum::<usize>()
}

fn longest(items: &[Item]) -> Vec<&Item> {
    let mut items: Vec<&Item> = items.iter().collect();
    items.sort_by_key(|item| Reverse(length(item)));
    items.truncate(LONGEST_ITEMS);
    items
}
