//! A dataset, ready to be asked: its test items, its examples and its prompts.

use crate::{Environment, tracker::Tracker};
use domain::{
    Item, Result,
    experiment::{Applied, Cell, Condition, Experiment, ReadoutKind},
    model::Model,
    run::{DatasetRecord, Spec},
};
use methods::{Aides, Layout, Prompts, Subject, in_context, suite};
use std::{collections::BTreeSet, sync::Arc};

pub struct Questions {
    /// The test items, then those that a test may draw if it needs more.
    pub items: Vec<Item>,
    pub record: DatasetRecord,
    prompts: Prompts,
    /// For each condition.
    examples: Vec<Vec<Item>>,
    pool: Vec<Item>,
}

impl Questions {
    pub async fn gather(spec: &Spec, environment: &Environment, tracker: &Tracker) -> Result<Arc<[Self]>> {
        let mut all = Vec::new();
        for name in &spec.experiment.datasets {
            tracker.begin(format!("Fetching {name}"));
            all.push(Self::new(spec, name, environment, tracker).await?);
        }
        Ok(all.into())
    }

    async fn new(spec: &Spec, name: &str, environment: &Environment, tracker: &Tracker) -> Result<Self> {
        let Experiment { seed, items: asked, train_items, generation, interventions, .. } = &spec.experiment;
        let dataset =
            datasets::Name::parse(name)?.load(&environment.sources, &|download| tracker.downloading(download)).await?;
        let mut items = dataset.test_items(*seed, usize::MAX);
        let mut reserve = items.split_off(items.len().min(*asked));
        let training = dataset.training(*seed, *asked, *train_items);
        let train_items = (!interventions.is_empty() && dataset.exemplars.is_empty())
            .then(|| training.train.len() + training.validation.len());

        let mut pool = if dataset.exemplars.is_empty() { training.train } else { dataset.exemplars.clone() };
        pool.retain(|example| !items.iter().any(|item| is_same(item, example)));
        pool.sort_by_key(|example| example.solution.is_none());
        let examples = |condition: Condition| match condition.intervention {
            Some(Applied::InContext { examples, .. }) => in_context::worked_examples(&pool, examples, name),
            None => Ok(Vec::new()),
        };
        let examples: Vec<Vec<Item>> = spec.experiment.conditions().into_iter().map(examples).collect::<Result<_>>()?;
        // A test may pass over some, such as those whose options cannot be moved.
        let more = suite::of(&spec.experiment).iter().map(|test| 2 * test.examples(&spec.experiment)).max();
        pool.truncate(examples.iter().map(Vec::len).max().unwrap_or(0) + more.unwrap_or(0));
        let is_shown = |item: &Item, example: &Item| {
            is_same(item, example) || dataset.exemplars.is_empty() && item.question == example.question
        };
        reserve.retain(|item| !pool.iter().any(|example| is_shown(item, example)));

        let readout = generation.readout;
        let show_options = generation.show_options.unwrap_or(readout == ReadoutKind::Letter || !dataset.stands_alone);
        let record = DatasetRecord {
            name: name.into(),
            checksum: dataset.checksum(),
            usable: dataset.items.len(),
            test_items: items.len(),
            train_items,
            templates: dataset.templates,
            dropped: dataset.dropped,
        };
        items.append(&mut reserve);
        Ok(Self {
            items,
            record,
            prompts: Prompts::new(&spec.templates, Layout { readout, show_options })?,
            examples,
            pool,
        })
    }

    pub fn test_items(&self) -> &[Item] {
        &self.items[..self.record.test_items]
    }

    /// A model on these questions, under the condition at that index.
    pub fn subject<'a>(
        &'a self,
        (model, aides): (&'a dyn Model, Aides<'a>),
        experiment: &'a Experiment,
        cell: &'a Cell,
        conditions: &'a [Condition],
        condition: usize,
    ) -> Subject<'a> {
        let (intervention, examples) = (conditions[condition].intervention.as_ref(), &self.examples[condition]);
        Subject { model, aides, prompts: &self.prompts, experiment, cell, intervention, examples, pool: &self.pool }
    }
}

/// The same question and options, in any order.
fn is_same(first: &Item, second: &Item) -> bool {
    first.question == second.question && BTreeSet::from_iter(&first.options) == BTreeSet::from_iter(&second.options)
}
