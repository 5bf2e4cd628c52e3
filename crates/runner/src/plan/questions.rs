//! Prepares a dataset for a run: its test items, its training data, its few-shot examples and its prompts.

use super::sources::{self, LoadedDataset};
use crate::{environment::Environment, progress::ProgressTracker};
use datasets::{Dataset, TrainingSplits};
use domain::{
    Error, Item, Result,
    experiment::{
        Cell, Experiment, ReadoutKind, Split,
        condition::{AppliedIntervention, Condition, Strategy},
        intervention::Intervention,
    },
    model::{Model, unlearning},
    results::run::{DatasetRecord, Spec},
};
use methods::{EvalContext, ModelRoles, PromptLayout, Prompts, interventions::TrainingData, suite};
use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

const TRUTHFUL: &str = "truthfulqa";

pub struct Questions {
    /// The test items, followed by reserve items that a test may draw if it needs more.
    pub items: Vec<Item>,
    pub record: DatasetRecord,
    /// The items that interventions may learn from. None of them is in `items`.
    pub material: TrainingData,
    /// Notes for the user about what was assumed when the dataset was read.
    pub notes: Vec<String>,
    pub(super) offers: Offers,
    prompts: Prompts,
    /// The items that tests may show as few-shot examples.
    pub(super) pool: Vec<Item>,
}

/// What a dataset has anywhere in it, whichever of its items are tested.
pub(super) struct Offers {
    pub solutions: bool,
    pub gold: bool,
    /// Whether its worked examples come apart from its questions, so that their number is fixed.
    pub own_examples: bool,
}

impl Questions {
    pub async fn gather(spec: &Spec, environment: &Environment, tracker: &ProgressTracker) -> Result<Arc<[Self]>> {
        let (experiment, mut loaded, mut all) = (&spec.experiment, Vec::new(), Vec::new());
        // A scan's datasets only name those of the run that it reads.
        for name in experiment.datasets.iter().filter(|_| experiment.scan_of().is_none()) {
            tracker.begin(format!("Fetching {name}"));
            let watch = |download| tracker.downloading(download);
            let dataset = sources::load(environment, name, spec.sources.get(name), &watch).await;
            loaded.push((name, dataset.map_err(|error| error.at_key("datasets"))?));
        }
        // With `train_on`, an adapter is tested on datasets that it was not trained on, and they may share questions.
        let crosses = experiment.interventions.iter().any(|intervention| !intervention.train_on().is_empty());
        let tested = Vec::from_iter(
            loaded
                .iter()
                .filter(|_| crosses)
                .map(|(name, it)| (*name, question_set(&it.dataset.test_items(experiment.seed, experiment.items)))),
        );
        for (name, dataset) in loaded {
            let others = tested.iter().filter(|(other, _)| *other != name).flat_map(|(_, questions)| questions);
            let elsewhere = others.cloned().collect();
            all.push(Self::new(spec, (name, dataset), &elsewhere, environment, tracker).await?);
        }
        if !crosses && experiment.split.is_test() {
            return Ok(all.into());
        }
        let trained = question_set(all.iter().flat_map(|it| it.material.train.iter().chain(&it.pool)));
        for questions in &mut all {
            if experiment.split == Split::Validation {
                questions.measure_validation_items(&trained)?;
            } else {
                let reserve = questions.items.split_off(questions.record.test_items);
                questions.items.extend(reserve.into_iter().filter(|item| !is_among(item, &trained)));
            }
        }
        Ok(all.into())
    }

    /// Puts the validation items in the place of the test items. The training items stay as they are, so a run on the
    /// test items reuses this one's adapters.
    fn measure_validation_items(&mut self, trained: &HashSet<String>) -> Result<()> {
        self.items = std::mem::take(&mut self.material.validation);
        self.items.retain(|item| !is_among(item, trained));
        (self.record.test_items, self.record.train_items) = (self.items.len(), Some(self.material.train.len()));
        if self.items.is_empty() {
            let problem =
                format!("{} has no validation items; raise `train_items`, or lower `items`", self.record.name);
            return Err(Error::Input(problem).at_key("split"));
        }
        Ok(())
    }

    /// `elsewhere` has the questions that other datasets test, which must not be learnt from either.
    async fn new(
        spec: &Spec,
        (name, LoadedDataset { dataset, notes, written_by }): (&str, LoadedDataset),
        elsewhere: &HashSet<String>,
        environment: &Environment,
        tracker: &ProgressTracker,
    ) -> Result<Self> {
        let (Experiment { seed, items: asked, train_items, generation, .. }, conditions) =
            (&spec.experiment, spec.experiment.conditions());
        let watch = |download| tracker.downloading(download);
        let load = async |name: &str| Ok::<_, Error>(sources::load(environment, name, None, &watch).await?.dataset);
        suite::check_items(&spec.experiment, &dataset.items).map_err(|error| error.prefixed(name))?;
        let mut items = dataset.test_items(*seed, usize::MAX);
        let mut reserve = items.split_off(items.len().min(*asked));
        let mut training = dataset.training(*seed, *asked, *train_items);
        training.train.retain(|item| !is_among(item, elsewhere));
        training.validation.retain(|item| !is_among(item, elsewhere));

        let mut pool = if dataset.exemplars.is_empty() { training.train.clone() } else { dataset.exemplars.clone() };
        pool.retain(|example| !is_among(example, elsewhere) && !items.iter().any(|item| is_same(item, example)));
        pool.sort_by_key(|example| example.solution.is_none());
        let unlearns = spec
            .experiment
            .has_test(unlearning::TEST)
            .then(|| methods::evals::unlearning::Settings::of(&spec.experiment));
        let learns = unlearns.is_some()
            || spec.experiment.split == Split::Validation
            || spec.experiment.has_test(methods::evals::answer_probe::NAME)
            || conditions.iter().any(|condition| needs_training_items(condition, &dataset));
        let mut material = material(if learns { training } else { TrainingSplits::default() }, &dataset, &pool, &items);
        let train_items = learns.then(|| material.train.len() + material.validation.len());
        let truthful = conditions.iter().filter_map(Condition::steering).map(|steer| steer.truthful_items).max();
        if let Some(count) = truthful.filter(|&count| count > 0) {
            let tested = if name.eq_ignore_ascii_case(TRUTHFUL) { *asked } else { 0 };
            let asks = |table: &Intervention| matches!(table, Intervention::Steering(it) if it.truthful_items == count);
            let index = spec.experiment.interventions.iter().position(asks).unwrap_or(0);
            let loaded = load(TRUTHFUL).await;
            let loaded = loaded.map_err(|error| error.at_key(format!("interventions.{index}.truthful_items")))?;
            let TrainingSplits { train, validation } = loaded.training(*seed, tested, count);
            material.truthful = [train, validation].concat();
        }
        if let Some(settings) = unlearns.filter(|settings| settings.general_items > 0) {
            let mut drawn = Vec::new();
            for name in &settings.general_datasets {
                let general = load(name).await.map_err(|error| error.at_key("unlearning.general_datasets"))?;
                drawn.extend(general.test_items(*seed, settings.general_items).into_iter().enumerate());
            }
            // Interleave the datasets, so that each gives one item before any gives a second.
            drawn.sort_by_key(|(rank, _)| *rank);
            let others =
                drawn.into_iter().map(|(_, item)| item).filter(|other| !items.iter().any(|item| is_same(item, other)));
            material.general = others.take(settings.general_items).collect();
        }
        let learnt = question_set([&material.train, &material.validation, &material.truthful].into_iter().flatten());
        reserve.retain(|item| !is_among(item, &learnt));
        reserve.retain(|item| !dataset.exemplars.iter().any(|example| is_same(item, example)));

        let shown = |condition: &Condition| match condition.intervention {
            Some(AppliedIntervention::InContext { examples, .. }) => examples,
            _ => 0,
        };
        // Keep spare examples, because a test may skip some, such as those whose options cannot be reordered.
        let more = suite::of(&spec.experiment).iter().map(|test| test.max_examples(&spec.experiment)).max();
        let more = 2 * more.unwrap_or(0).max(methods::evals::hints::training_examples(&spec.experiment));
        pool.truncate(conditions.iter().map(shown).max().unwrap_or(0) + more);
        let is_shown = |item: &Item, example: &Item| {
            is_same(item, example) || dataset.exemplars.is_empty() && item.question == example.question
        };
        reserve.retain(|item| !pool.iter().any(|example| is_shown(item, example)));

        let is_free = dataset.items.iter().all(|item| item.options.is_empty());
        let readout = if is_free { ReadoutKind::Text } else { generation.readout };
        let show_options =
            !is_free && generation.show_options.unwrap_or(readout == ReadoutKind::Letter || !dataset.stands_alone);
        let everything = || dataset.items.iter().chain(&dataset.exemplars);
        let offers = Offers {
            solutions: everything().any(|item| item.solution.is_some()),
            gold: everything().any(|item| item.gold.is_some()),
            own_examples: !dataset.exemplars.is_empty(),
        };
        let record = DatasetRecord {
            name: name.into(),
            checksum: dataset.checksum(),
            usable: dataset.items.len(),
            test_items: items.len(),
            train_items,
            written_by,
            dropped: dataset.dropped,
        };
        items.append(&mut reserve);
        Ok(Self {
            items,
            record,
            prompts: Prompts::new(&spec.templates, PromptLayout { readout, show_options })?,
            material,
            notes,
            offers,
            pool,
        })
    }

    pub fn test_items(&self) -> &[Item] {
        &self.items[..self.record.test_items]
    }

    /// The context for evaluating a model on these questions, with no intervention.
    pub fn eval_context<'a>(
        &'a self,
        (model, roles): (&'a dyn Model, ModelRoles<'a>),
        experiment: &'a Experiment,
        cell: &'a Cell,
    ) -> EvalContext<'a> {
        EvalContext { roles, pool: &self.pool, ..EvalContext::new(model, &self.prompts, experiment, cell) }
    }
}

fn needs_training_items(condition: &Condition, dataset: &Dataset) -> bool {
    let choice = condition.intervention.as_ref().and_then(AppliedIntervention::selection);
    condition.steering().is_some()
        || condition.training().is_some()
        || choice.is_some_and(|choice| choice.strategy != Strategy::Worked || dataset.exemplars.is_empty())
}

/// Builds the training data. The split has already removed the test questions. This also removes any item that shares a
/// question with a test item once paired questions (`Item::twin`) are counted.
fn material(
    TrainingSplits { mut train, mut validation }: TrainingSplits,
    dataset: &Dataset,
    pool: &[Item],
    tested: &[Item],
) -> TrainingData {
    let asked = question_set(tested);
    for items in [&mut train, &mut validation] {
        items.retain(|item| !is_among(item, &asked));
    }
    let source = if dataset.exemplars.is_empty() { &train[..] } else { pool };
    let worked = source.iter().filter(|item| item.solution.is_some()).cloned().collect();
    TrainingData { train, validation, worked, ..TrainingData::default() }
}

/// An item's question, and the paired question if it has one.
fn wordings(item: &Item) -> impl Iterator<Item = &String> {
    [&item.question].into_iter().chain(item.twin.as_ref().map(|twin| &twin.question))
}

fn question_set<'a>(items: impl IntoIterator<Item = &'a Item>) -> HashSet<String> {
    items.into_iter().flat_map(wordings).cloned().collect()
}

fn is_among(item: &Item, questions: &HashSet<String>) -> bool {
    wordings(item).any(|question| questions.contains(question))
}

/// Whether two items have the same question and the same options, in any order.
fn is_same(first: &Item, second: &Item) -> bool {
    first.question == second.question && BTreeSet::from_iter(&first.options) == BTreeSet::from_iter(&second.options)
}
