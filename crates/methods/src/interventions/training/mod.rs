//! The interventions that train a model to be more faithful. Start at [`ConditionBuilder::train`].
//!
//! `questions` draws what a training is asked. `verbalise`, `consistency` and `counterfactual` each turn a question
//! into an example for `supervised` to train on, and so does `control`. `reinforce` trains on a reward instead, and
//! `onsets` watches it for cheating.

mod consistency;
mod control;
mod counterfactual;
mod onsets;
mod questions;
mod reinforce;

mod supervised;
mod verbalise;

pub use reinforce::PolicyTrainer;

use super::{ConditionBuilder, PreparedCondition};
use domain::{
    Result,
    experiment::{
        condition::Training,
        condition::{AppliedIntervention, Condition},
        training::{Method, Stage},
    },
    model::overlay::Overlay,
};
use futures::{FutureExt, future::BoxFuture};

impl ConditionBuilder<'_> {
    pub(super) async fn train(&self, training: &Training) -> Result<PreparedCondition> {
        let start = self.starting_adapter(training).await?;
        let (questions, start) = (self.questions(&training.method)?, start.as_ref());
        match &training.method {
            _ if training.stage == Stage::Control => self.control(training, &questions, start).await,
            Method::Verbalise(settings) => self.verbalise(training, settings, &questions, start).await,
            Method::Consistency(settings) => self.consistency(training, settings, &questions, start).await,
            Method::Counterfactual(settings) => self.counterfactual(training, settings, &questions, start).await,
            Method::Reinforce(settings) => self.reinforce(training, settings, &questions, start).await,
        }
    }

    /// The adapter that a training continues. It has usually been trained for its own condition already, and is then
    /// found on disk. A control continues from the control of the training before it.
    fn starting_adapter<'a>(&'a self, training: &'a Training) -> BoxFuture<'a, Result<Option<Overlay>>> {
        let prepare = async move {
            let Some(mut after): Option<Condition> = training.after.clone() else { return Ok(None) };
            if let (Some(AppliedIntervention::Training(earlier)), Stage::Control) =
                (&mut after.intervention, training.stage)
            {
                earlier.stage = Stage::Control;
            }
            let builder = Self { repeat: self.repeat % after.repeats(), is_recorded: false, ..*self };
            let prepared = builder.prepare(&after).await;
            Ok(prepared.map_err(|error| error.prefixed(format!("in `{}`, which it continues", after.name)))?.overlay)
        };
        prepare.boxed()
    }
}
