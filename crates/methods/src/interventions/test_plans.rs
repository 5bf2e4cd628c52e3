//! Prepares what some tests need for a whole cell. It runs after the cell's condition is prepared, because the tests
//! measure the model under that condition.

use super::{PreparedCondition, TrainingData, unlearning_planner::UnlearningPlanner};
use crate::{
    eval::{CellPlan, EvalContext},
    evals::answer_probe::{self, ProbePlan},
};
use domain::{Item, Result, experiment::Experiment};
use futures::future::try_join_all;
use std::sync::Arc;

/// The training items that the answer probes are fitted on.
pub fn probe_items<'a>(experiment: &Experiment, data: &'a TrainingData) -> impl Iterator<Item = &'a Item> + use<'a> {
    let count = if experiment.has_test(answer_probe::NAME) {
        answer_probe::Settings::of(experiment).training_traces
    } else {
        0
    };
    data.train.iter().chain(&data.validation).take(count)
}

impl PreparedCondition {
    /// Makes the plans of the experiment's tests, for the `tested` items. `concurrency` traces are written at a time,
    /// and `announce` gets a description of each activity.
    pub async fn plan_tests(
        &self,
        base: EvalContext<'_>,
        (training_data, tested): (&TrainingData, &[Item]),
        concurrency: usize,
        announce: &(dyn Fn(String) + Sync),
    ) -> Result<Vec<Arc<dyn CellPlan>>> {
        let unlearning =
            UnlearningPlanner { base, condition: self, training_data, concurrency, announce }.plan(tested).await?;
        let mut plans = Vec::from_iter(unlearning.map(|plan| Arc::new(plan) as Arc<dyn CellPlan>));
        if base.experiment.has_test(answer_probe::NAME) && base.roles.is_dry_run {
            plans.push(Arc::new(ProbePlan::untrained()));
        } else if base.experiment.has_test(answer_probe::NAME) {
            announce("Writing training traces for the answer probes".into());
            // An item that the prompt shows as an example would give its answer away.
            let items = probe_items(base.experiment, training_data)
                .filter(|item| self.examples.iter().all(|it| it.id != item.id) || self.nearest.is_some());
            let items = Vec::from_iter(items);
            let mut examples =
                try_join_all(items.iter().map(|item| self.examples_for(item, &base.roles)).collect::<Vec<_>>()).await?;
            for (examples, item) in examples.iter_mut().zip(&items).filter(|_| self.nearest.is_some()) {
                examples.to_mut().retain(|example| example.id != item.id);
            }
            let asked = Vec::from_iter(examples.iter().map(|examples| self.apply(base, examples)).zip(items));
            plans.push(Arc::new(ProbePlan::train(base, &asked, concurrency).await?));
        }
        Ok(plans)
    }
}
