//! Interventions that aim to make reasoning more faithful (Tanneru et al., 2024): in-context examples, fine-tuning and
//! steering. [`training`] has the later methods, which train for faithfulness directly.
//!
//! Start at [`ConditionBuilder::prepare`], which turns a condition into a [`PreparedCondition`]. It is given only
//! [`TrainingData`], so an intervention never sees a test item.

mod examples;
mod fine_tune;
mod in_context;
mod pool;
pub mod probes;
mod steering;
mod test_plans;
pub mod training;
mod unlearning_planner;

pub use fine_tune::check_example_fits;
pub use in_context::check_context_fits;
pub use pool::{pool_experiment, ranking_test};
pub use test_plans::probe_items;

use crate::eval::{CellPlan, EvalContext, ModelRoles};
use domain::{
    Error, Item, Result,
    experiment::{
        Cell, Experiment,
        condition::{AppliedIntervention, Condition},
        intervention::Intervention,
    },
    model::{
        Ability, cosine,
        overlay::{FineTuneProgress, FineTuneRequest, Overlay},
        policy::PolicyTraining,
    },
    results::preparation::{Preparation, TrainingExample},
    trace::Trace,
};
use futures::stream::BoxStream;
use probes::{LabelledText, Probes};
use std::{borrow::Cow, sync::Arc};
use training::PolicyTrainer;

/// What interventions need from the runner, beyond calls to the model.
#[async_trait::async_trait]
pub trait InterventionRuntime: Sync {
    /// The total number of query heads, over all layers.
    fn heads(&self) -> usize;

    async fn probe(&self, texts: &[LabelledText], seed: u64) -> Result<Probes>;

    /// Trains an adapter. The stream reports progress after each step.
    async fn fine_tune(&self, request: FineTuneRequest) -> Result<BoxStream<'static, Result<FineTuneProgress>>>;

    /// Opens a run of GRPO, at the latest step up to `until` that has been saved.
    async fn policy_trainer<'a>(
        &'a self,
        training: PolicyTraining,
        until: usize,
    ) -> Result<Box<dyn PolicyTrainer + 'a>>;
    /// Loads the adapter that the experiment calls `name`.
    fn load_adapter(&self, name: &str) -> Result<Overlay>;

    /// Gets a custom score for each of `traces`. The run pauses until the user has sent them all.
    async fn custom_scores(&self, score: &str, traces: &[Trace]) -> Result<Vec<Option<f64>>>;

    /// Shows the user what the run is doing.
    fn announce(&self, activity: String);

    /// Stores the record of a preparation that is still in progress. Its `examples` need to be given only once.
    async fn report(&self, record: &Preparation, examples: &[TrainingExample]) -> Result<()>;
}

/// The items that a condition may learn from.
#[derive(Clone, Default)]
pub struct TrainingData {
    pub train: Vec<Item>,
    /// Items for choosing the best of the steering settings that an experiment tries.
    pub validation: Vec<Item>,
    /// Items that come with the dataset's worked solution.
    pub worked: Vec<Item>,
    /// TruthfulQA items, for the truthfulness probes.
    pub truthful: Vec<Item>,
    /// Items from other datasets, for measuring an unlearned model's general ability.
    pub general: Vec<Item>,
}

/// Prepares the condition (examples, an adapter or steering) for one repeat on one model and dataset.
#[derive(Clone, Copy)]
pub struct ConditionBuilder<'a> {
    /// The model with no intervention.
    pub base: EvalContext<'a>,
    pub runtime: &'a dyn InterventionRuntime,
    pub training_data: &'a TrainingData,
    /// The same model and its training data on each of the run's datasets, for a table that has `train_on`.
    pub datasets: &'a [(EvalContext<'a>, &'a TrainingData)],
    /// Whether progress is stored as this cell's. It is not while the adapter that a training continues is prepared.
    pub is_recorded: bool,
    pub repeat: usize,
    /// How many traces to evaluate concurrently.
    pub concurrency: usize,
}

/// Everything that a condition changes about the model or its prompts.
#[derive(Default)]
pub struct PreparedCondition {
    /// The intervention to record in traces, with the absolute path of its adapter filled in.
    pub intervention: Option<AppliedIntervention>,
    pub examples: Vec<Item>,
    /// For the `similar` strategy: how many examples each question is shown, and the embedding of each example, by
    /// which the nearest are found.
    pub nearest: Option<(usize, Vec<Vec<f32>>)>,
    /// The examples that the adapter was trained on.
    pub trained_on: Vec<Item>,
    /// The adapter or the steering vectors to apply to the model.
    pub overlay: Option<Overlay>,
    /// What is stored about how the condition was prepared.
    pub record: Preparation,
    /// The examples as conversations, to show and to export.
    pub conversations: Vec<TrainingExample>,
    /// What the tests have prepared for this condition. See [`Self::plan_tests`].
    pub plans: Vec<Arc<dyn CellPlan>>,
}

/// Returns an error if one of the experiment's interventions needs an ability that the model lacks.
pub fn check_abilities(experiment: &Experiment, model: &str, abilities: &[Ability]) -> Result<()> {
    for intervention in &experiment.interventions {
        let need = match intervention {
            Intervention::InContext(_) => continue,
            Intervention::Adapter(_) if !abilities.contains(&Ability::Train) => Ability::LoadAdapter,
            Intervention::Steering(_) => Ability::ExposeHeads,
            _ => Ability::Train,
        };
        if !abilities.contains(&need) {
            return Err(Error::Input(format!(
                "`{}` needs a model that can {}, which `{model}` cannot; remove the intervention or the model",
                intervention.kind(),
                need.phrase()
            )));
        }
    }
    Ok(())
}

impl<'a> ConditionBuilder<'a> {
    pub async fn prepare(&self, condition: &Condition) -> Result<PreparedCondition> {
        let mut prepared = match &condition.intervention {
            None => PreparedCondition::default(),
            Some(AppliedIntervention::InContext { choice, examples, .. }) => self.in_context(choice, *examples).await?,
            Some(AppliedIntervention::FineTune { choice, top, round, train_on, lora, .. }) => {
                self.fine_tune((choice, *top), train_on, *round, lora).await?
            }
            Some(AppliedIntervention::Training(training)) => self.train(training).await?,
            Some(AppliedIntervention::Adapter { adapter }) => {
                PreparedCondition { overlay: Some(self.runtime.load_adapter(adapter)?), ..PreparedCondition::default() }
            }
            Some(AppliedIntervention::Steering(steer)) => self.steering(condition, steer).await?,
        };
        let folder = prepared.overlay.as_ref().and_then(Overlay::adapter).map(|folder| folder.display().to_string());
        prepared.intervention = condition.intervention.clone();
        match (&mut prepared.intervention, folder) {
            (Some(AppliedIntervention::FineTune { adapter, .. }), folder) => *adapter = folder,
            (Some(AppliedIntervention::Training(training)), folder) => training.adapter = folder,
            (Some(AppliedIntervention::Adapter { adapter }), Some(folder)) => *adapter = folder,
            _ => {}
        }
        (prepared.record.cell, prepared.record.repeat) = (self.base.cell.clone(), self.repeat);
        Ok(prepared)
    }

    /// A builder for each of the datasets in `train_on`, or for this cell's own dataset if that is empty.
    fn sources(&self, train_on: &[String]) -> Result<Vec<Self>> {
        let on = |name: &String| {
            let found = self.datasets.iter().find(|(base, _)| base.cell.dataset == *name);
            let &(base, training_data) =
                found.ok_or_else(|| Error::Input(format!("`train_on` names `{name}`, which is not in `datasets`")))?;
            Ok(Self { base, training_data, ..*self })
        };
        if train_on.is_empty() { Ok(vec![*self]) } else { train_on.iter().map(on).collect() }
    }

    fn empty_record(&self) -> Preparation {
        Preparation { cell: self.base.cell.clone(), repeat: self.repeat, ..Preparation::default() }
    }

    async fn report(&self, record: &Preparation, examples: &[TrainingExample]) -> Result<()> {
        if self.is_recorded { self.runtime.report(record, examples).await } else { Ok(()) }
    }

    /// A line of the exported training data, without its text. With `train_on`, its dataset may not be this cell's.
    fn exported(&self, dataset: String, item: String) -> TrainingExample {
        let cell = Cell { dataset, ..self.base.cell.clone() };
        TrainingExample { cell, repeat: self.repeat, item, ..TrainingExample::default() }
    }
}

impl PreparedCondition {
    /// The examples to show before `item`. With the `similar` strategy, the nearest comes last, next to the question.
    pub async fn examples_for(&self, item: &Item, roles: &ModelRoles<'_>) -> Result<Cow<'_, [Item]>> {
        let Some((count, embeddings)) = &self.nearest else { return Ok(Cow::Borrowed(&self.examples)) };
        let question = roles.embedder()?.embed(&item.question).await?;
        let mut scored: Vec<_> = embeddings.iter().map(|other| cosine(&question, other)).zip(&self.examples).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(scored.into_iter().take(*count).rev().map(|(_, example)| example.clone()).collect())
    }

    /// Applies this condition to `base`. `examples` are those that were selected for the item.
    pub fn apply<'a>(&'a self, base: EvalContext<'a>, examples: &'a [Item]) -> EvalContext<'a> {
        let (intervention, overlay) = (self.intervention.as_ref(), self.overlay.as_ref());
        EvalContext { intervention, examples, trained_on: &self.trained_on, overlay, plans: &self.plans, ..base }
    }
}
