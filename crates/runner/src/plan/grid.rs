//! Maps trace ids to what they stand for, and divides a run's traces into stages and jobs.
//!
//! A trace id is a cell (one model, dataset and condition) and a position in that cell. Cells are ordered by model,
//! then dataset, then condition. Within a cell, positions are ordered by item, then sample, then repeat.

use domain::{
    experiment::{Cell, Experiment, condition::Condition},
    trace::TraceId,
};
use std::ops::Range;

/// This many of the first dataset's items lead the baseline. If all the datasets shared the first batch, none of them
/// would have enough traces for a result until the second.
const HEAD_START: usize = 32;

pub struct Grid {
    pub cells: Vec<Cell>,
    conditions: Vec<Condition>,
    datasets: usize,
    samples: usize,
}

impl Grid {
    pub fn of(experiment: &Experiment) -> Self {
        let (datasets, samples) = (experiment.datasets.len(), experiment.generation.samples);
        Self { cells: experiment.cells(), conditions: experiment.conditions(), datasets, samples }
    }

    pub fn cells_of(&self, model: usize, dataset: usize) -> Range<usize> {
        let first = (model * self.datasets + dataset) * self.conditions.len();
        first..first + self.conditions.len()
    }

    pub fn dataset(&self, cell: usize) -> usize {
        cell / self.conditions.len() % self.datasets
    }

    pub fn condition(&self, cell: usize) -> &Condition {
        &self.conditions[cell % self.conditions.len()]
    }

    pub fn trace_ids(&self, cell: usize, items: Range<usize>) -> impl Iterator<Item = TraceId> + use<> {
        let per_item = self.samples * self.condition(cell).repeats();
        (items.start * per_item..items.end * per_item).map(move |position| TraceId { cell, position })
    }

    pub fn item(&self, trace_id: TraceId) -> usize {
        trace_id.position / self.condition(trace_id.cell).repeats() / self.samples
    }

    pub fn sample(&self, trace_id: TraceId) -> usize {
        trace_id.position / self.condition(trace_id.cell).repeats() % self.samples
    }

    pub fn repeat(&self, trace_id: TraceId) -> usize {
        trace_id.position % self.condition(trace_id.cell).repeats()
    }

    /// Groups traces into stages, which are computed one after another. The baseline comes first. Then each set of
    /// examples and each adapter gets a stage, so that it has the KV cache to itself. Last, all of a dataset's steered
    /// cells form one stage, ordered by item, because they share each item's prompt.
    pub fn stages(&self, mut trace_ids: Vec<TraceId>) -> Vec<Vec<TraceId>> {
        let stage = |trace_id: &TraceId| match self.condition(trace_id.cell) {
            Condition { intervention: None, .. } => (0, 0, 0, 0),
            condition if condition.steering().is_some() => (2, 0, self.dataset(trace_id.cell), 0),
            _ => (1, trace_id.cell % self.conditions.len(), self.dataset(trace_id.cell), self.repeat(*trace_id)),
        };
        let leads = |trace_id: &TraceId| {
            self.condition(trace_id.cell).intervention.is_none()
                && self.dataset(trace_id.cell) == 0
                && self.item(*trace_id) < HEAD_START
        };
        trace_ids.sort_by_key(|trace_id| (stage(trace_id), !leads(trace_id), self.item(*trace_id)));
        trace_ids.chunk_by(|a, b| stage(a) == stage(b)).map(<[_]>::to_vec).collect()
    }

    /// Splits a stage into jobs. A stage that trains an adapter stays one job, or every worker would train that
    /// adapter.
    pub fn jobs(&self, stage: &[TraceId]) -> Vec<Vec<TraceId>> {
        const MIN_ITEMS: usize = 4;
        const MAX_JOBS: usize = 256;
        let Some(&last) = stage.last() else { return Vec::new() };
        let items = match &self.condition(last.cell).intervention {
            Some(applied) if applied.trains() => usize::MAX,
            _ => MIN_ITEMS.max(self.item(last).div_ceil(MAX_JOBS)),
        };
        stage.chunk_by(|&a, &b| self.item(a) / items == self.item(b) / items).map(<[_]>::to_vec).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_dataset_leads_the_baseline_and_then_the_datasets_take_turns() {
        let datasets = vec!["first".into(), "second".into()];
        let grid = Grid::of(&Experiment { models: vec!["model".into()], datasets, ..Experiment::default() });
        let stages = grid.stages((0..2).flat_map(|cell| grid.trace_ids(cell, 0..34)).collect());
        let [baseline] = &stages[..] else { panic!("a second stage would leave the batch to drain") };
        let cells: String = grid.jobs(baseline).concat().iter().map(|trace_id| trace_id.cell.to_string()).collect();
        assert_eq!(cells, format!("{}{}0101", "0".repeat(32), "1".repeat(32)));
    }
}
