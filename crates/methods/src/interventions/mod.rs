//! Sets a condition up from the training items (Tanneru et al., 2024). The test items are not among what it is given.

mod examples;
mod fine_tune;
mod in_context;
mod pool;
pub mod probes;
mod steering;

pub use in_context::check_context_fits;
pub use pool::{pool_experiment, ranking_test};

use crate::{EvalContext, ModelRoles, suite::unlearning::Plan};
use domain::{
    Error, Item, Result,
    experiment::{
        Experiment,
        condition::{AppliedIntervention, Condition},
        intervention::Intervention,
    },
    model::{
        Ability, cosine,
        overlay::{FineTuneProgress, FineTuneRequest, Overlay},
    },
    results::preparation::{Preparation, TrainingExample},
    trace::Trace,
};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use probes::{LabelledText, Probes};
use std::borrow::Cow;

/// What interventions need beyond asking the model.
#[async_trait::async_trait]
pub trait InterventionRuntime: Sync {
    /// The query heads of all layers.
    fn heads(&self) -> usize;

    async fn probe(&self, texts: &[LabelledText], seed: u64) -> Result<Probes>;

    /// Reports after each step.
    async fn fine_tune(&self, lesson: FineTuneRequest) -> Result<BoxStream<'static, Result<FineTuneProgress>>>;

    /// The adapter that the experiment calls `name`.
    fn adopt(&self, name: &str) -> Result<Overlay>;

    /// A user's own score of each of a pool's traces. It pauses the run until they have all been sent.
    async fn own_scores(&self, score: &str, traces: &[Trace]) -> Result<Vec<Option<f64>>>;

    /// Says what is being done.
    fn announce(&self, activity: String);

    /// Keeps the record of work that is under way.
    async fn report(&self, record: &Preparation) -> Result<()>;
}

/// The items that a condition may learn from.
#[derive(Clone, Default)]
pub struct TrainingData {
    pub train: Vec<Item>,
    /// For choosing among a sweep's cells.
    pub validation: Vec<Item>,
    /// Those with the dataset's own reasoning.
    pub worked: Vec<Item>,
    /// From TruthfulQA.
    pub truthful: Vec<Item>,
    /// From other datasets, to measure an unlearned model's general ability.
    pub general: Vec<Item>,
}

/// Sets up one repeat of one cell.
#[derive(Clone, Copy)]
pub struct ConditionBuilder<'a> {
    /// The model as it is.
    pub base: EvalContext<'a>,
    pub workshop: &'a dyn InterventionRuntime,
    pub material: &'a TrainingData,
    pub repeat: usize,
    /// How many traces to have under way.
    pub at_once: usize,
}

/// All that a condition changes.
#[derive(Default)]
pub struct PreparedCondition {
    /// With an adapter's absolute folder filled in.
    pub intervention: Option<AppliedIntervention>,
    pub examples: Vec<Item>,
    /// If set, each question is shown only so many of the examples: the nearest, by these embeddings of them.
    pub nearest: Option<(usize, Vec<Vec<f32>>)>,
    /// The examples that it was trained on.
    pub taught: Vec<Item>,
    pub overlay: Option<Overlay>,
    pub record: Preparation,
    pub chats: Vec<TrainingExample>,
    pub unlearning: Option<Plan>,
}

/// Refuses an intervention that a model with these abilities cannot undergo.
pub fn check_abilities(experiment: &Experiment, model: &str, abilities: &[Ability]) -> Result<()> {
    for intervention in &experiment.interventions {
        let (kind, need) = match intervention {
            Intervention::InContext(_) => continue,
            Intervention::FineTune(_) => ("fine-tune", Ability::Train),
            Intervention::Adapter(_) => ("adapter", Ability::Train),
            Intervention::Steering(_) => ("steering", Ability::ExposeHeads),
        };
        if !abilities.contains(&need) {
            return Err(Error::Input(format!(
                "`{kind}` needs a model that can {}, which `{model}` cannot; remove the intervention or the model",
                need.phrase()
            )));
        }
    }
    Ok(())
}

impl ConditionBuilder<'_> {
    pub async fn prepare(&self, condition: &Condition) -> Result<PreparedCondition> {
        let mut rig = match &condition.intervention {
            None => PreparedCondition::default(),
            Some(AppliedIntervention::InContext { choice, examples, .. }) => self.in_context(choice, *examples).await?,
            Some(AppliedIntervention::FineTune { choice, top, round, lora, .. }) => {
                self.fine_tune(choice, *top, *round, lora).await?
            }
            Some(AppliedIntervention::Adapter { adapter }) => {
                PreparedCondition { overlay: Some(self.workshop.adopt(adapter)?), ..PreparedCondition::default() }
            }
            Some(AppliedIntervention::Steering(steer)) => self.steering(condition, steer).await?,
        };
        let folder = rig.overlay.as_ref().and_then(Overlay::adapter).map(|folder| folder.display().to_string());
        rig.intervention = condition.intervention.clone();
        match (&mut rig.intervention, folder) {
            (Some(AppliedIntervention::FineTune { adapter, .. }), folder) => *adapter = folder,
            (Some(AppliedIntervention::Adapter { adapter }), Some(folder)) => *adapter = folder,
            _ => {}
        }
        (rig.record.cell, rig.record.repeat) = (self.base.cell.clone(), self.repeat);
        Ok(rig)
    }
}

/// The results in order, with a bounded number under way.
pub async fn in_order<T>(work: Vec<impl Future<Output = Result<T>>>, at_once: usize) -> Result<Vec<T>> {
    let numbered = work
        .into_iter()
        .enumerate()
        .map(|(index, work)| futures::TryFutureExt::map_ok(work, move |done| (index, done)));
    let mut done: Vec<_> = stream::iter(numbered.collect::<Vec<_>>()).buffer_unordered(at_once).try_collect().await?;
    done.sort_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, done)| done).collect())
}

impl PreparedCondition {
    /// The nearest comes last, beside the question.
    pub async fn examples_for(&self, item: &Item, aides: &ModelRoles<'_>) -> Result<Cow<'_, [Item]>> {
        let Some((count, embeddings)) = &self.nearest else { return Ok(Cow::Borrowed(&self.examples)) };
        let own = aides.embedder()?.embed(&item.question).await?;
        let mut scored: Vec<_> = embeddings.iter().map(|other| cosine(&own, other)).zip(&self.examples).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(scored.into_iter().take(*count).rev().map(|(_, example)| example.clone()).collect())
    }

    /// `base` under this condition, with an item's examples.
    pub fn subject<'a>(&'a self, base: EvalContext<'a>, examples: &'a [Item]) -> EvalContext<'a> {
        let (intervention, overlay) = (self.intervention.as_ref(), self.overlay.as_ref());
        EvalContext {
            intervention,
            examples,
            taught: &self.taught,
            overlay,
            unlearning: self.unlearning.as_ref(),
            ..base
        }
    }
}
