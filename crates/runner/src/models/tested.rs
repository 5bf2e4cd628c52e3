//! A tested model that is ready to evaluate: it can prepare conditions, and build the context that tests run in.

use super::runtime::LocalRuntime;
use crate::plan::{grid::Grid, questions::Questions};
use domain::{Result, experiment::Cell, model::Model};
use methods::{
    EvalContext, ModelRoles,
    interventions::{ConditionBuilder, PreparedCondition},
};

/// The index of a cell (one model, dataset and condition), and the index of one of its repeats. Each repeat prepares
/// the cell's condition separately.
pub type CellRepeat = (usize, usize);

/// A loaded model, with everything that is needed to evaluate it on a run's questions.
pub struct TestedModel<'a> {
    pub runtime: LocalRuntime<'a>,
    pub model: &'a dyn Model,
    pub roles: ModelRoles<'a>,
    pub grid: &'a Grid,
    pub questions: &'a [Questions],
    /// How many traces to evaluate concurrently.
    pub at_once: usize,
}

impl TestedModel<'_> {
    /// The questions of a cell's dataset.
    pub fn questions_of(&self, cell: usize) -> &Questions {
        &self.questions[self.grid.dataset(cell)]
    }

    /// The context for evaluating a cell, before its condition is applied.
    pub fn base_context(&self, cell: usize) -> EvalContext<'_> {
        let experiment = &self.runtime.run.spec.experiment;
        self.questions_of(cell).eval_context((self.model, self.roles), experiment, &self.grid.cells[cell])
    }

    /// Prepares a cell's condition: chooses its examples, trains its adapter, or finds its steering directions.
    pub async fn prepare_condition(&self, (cell, repeat): CellRepeat) -> Result<PreparedCondition> {
        let (base, material) = (self.base_context(cell), &self.questions_of(cell).material);
        let is_sibling = |other: &usize| {
            let Cell { model, condition, .. } = &self.grid.cells[*other];
            (model, condition) == (&base.cell.model, &base.cell.condition)
        };
        let siblings = (0..self.grid.cells.len()).filter(is_sibling);
        let datasets =
            Vec::from_iter(siblings.map(|other| (self.base_context(other), &self.questions_of(other).material)));
        let builder = ConditionBuilder {
            base,
            runtime: &self.runtime,
            training_data: material,
            datasets: &datasets,
            is_recorded: true,
            repeat,
            concurrency: self.at_once,
        };
        builder.prepare(self.grid.condition(cell)).await
    }
}
