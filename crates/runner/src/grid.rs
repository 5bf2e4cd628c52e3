//! Maps trace ids to what they stand for, and divides a run's traces into stages and jobs.
//!
//! Cells are ordered by model, then dataset, then condition. Within a cell, positions are ordered by item, then sample,
//! then repeat.

use domain::{
    experiment::{
        Cell, Experiment,
        condition::{AppliedIntervention, Condition},
    },
    trace::TraceId,
};
use std::ops::Range;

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

    pub fn places(&self, cell: usize, items: Range<usize>) -> impl Iterator<Item = TraceId> + use<> {
        let per_item = self.samples * self.condition(cell).repeats();
        (items.start * per_item..items.end * per_item).map(move |position| TraceId { cell, position })
    }

    pub fn item(&self, place: TraceId) -> usize {
        place.position / self.condition(place.cell).repeats() / self.samples
    }

    pub fn sample(&self, place: TraceId) -> usize {
        place.position / self.condition(place.cell).repeats() % self.samples
    }

    pub fn repeat(&self, place: TraceId) -> usize {
        place.position % self.condition(place.cell).repeats()
    }

    /// Groups traces into stages, which are computed one after another. The baseline comes first. Then each set of
    /// examples and each adapter gets a stage, so that it has the KV cache to itself. Last, all of a dataset's steered
    /// cells form one stage, ordered by item, because they share each item's prompt.
    pub fn waves(&self, mut places: Vec<TraceId>) -> Vec<Vec<TraceId>> {
        let wave = |place: &TraceId| match self.condition(place.cell) {
            Condition { intervention: None, .. } => (0, 0, 0, 0),
            own if own.steer().is_some() => (2, 0, self.dataset(place.cell), 0),
            _ => (1, place.cell % self.conditions.len(), self.dataset(place.cell), self.repeat(*place)),
        };
        places.sort_by_key(|place| (wave(place), self.item(*place)));
        places.chunk_by(|a, b| wave(a) == wave(b)).map(<[_]>::to_vec).collect()
    }

    /// Splits a stage into jobs. A stage that trains an adapter stays one job, or every worker would train that
    /// adapter.
    pub fn parts(&self, wave: &[TraceId]) -> Vec<Vec<TraceId>> {
        const FEWEST_ITEMS: usize = 4;
        const MOST_PARTS: usize = 256;
        let Some(&last) = wave.last() else { return Vec::new() };
        let items = match self.condition(last.cell).intervention {
            Some(AppliedIntervention::FineTune { .. }) => usize::MAX,
            _ => FEWEST_ITEMS.max(self.item(last).div_ceil(MOST_PARTS)),
        };
        wave.chunk_by(|&a, &b| self.item(a) / items == self.item(b) / items).map(<[_]>::to_vec).collect()
    }
}
