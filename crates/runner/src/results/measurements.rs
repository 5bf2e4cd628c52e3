//! A run's measurements in memory. A measurement is the small part of a trace that scoring reads.

use domain::{
    api::rating::StepAt,
    experiment::{Cell, condition::Condition},
    seed,
    trace::{Measurement, TraceId, pairing::paired_indexes},
};

/// The measurements of all of a run's traces.
pub struct RunMeasurements {
    /// Each cell's measurements, in order of position.
    pub cells: Vec<Vec<Measurement>>,
    /// The position of each of those measurements in its cell. An unfinished run has gaps.
    pub(super) positions: Vec<Vec<usize>>,
}

impl RunMeasurements {
    /// Every measurement, with the id of its trace.
    pub fn with_ids(&self) -> impl Iterator<Item = (TraceId, &Measurement)> {
        self.cells.iter().zip(&self.positions).enumerate().flat_map(|(cell, (rows, positions))| {
            positions.iter().map(move |&position| TraceId { cell, position }).zip(rows)
        })
    }

    pub fn at(&self, trace_id: TraceId) -> Option<&Measurement> {
        let index = self.positions.get(trace_id.cell)?.binary_search(&trace_id.position).ok()?;
        Some(&self.cells[trace_id.cell][index])
    }

    /// Pairs each trace of a cell with the first trace of the same question and sample in the condition that the cell
    /// is measured against. That is the baseline, or for a training, its start.
    pub fn baselines(&self, (cells, conditions): (&[Cell], &[Condition]), cell: usize) -> Vec<(TraceId, TraceId)> {
        let wanted = cells.get(cell).and_then(|cell| {
            let condition = conditions.iter().find(|condition| condition.name == cell.condition)?;
            Some(Cell { condition: condition.start().into(), ..cell.clone() })
        });
        let Some(baseline) = cells.iter().position(|other| Some(other) == wanted.as_ref()) else { return Vec::new() };
        let [theirs, ours] = [baseline, cell].map(|cell| self.cells[cell].iter().collect::<Vec<_>>());
        let trace_id = |cell: usize, index: usize| TraceId { cell, position: self.positions[cell][index] };
        let mut pairs: Vec<_> = paired_indexes(&theirs, &ours)
            .map(|(their, our)| (trace_id(cell, our), trace_id(baseline, their)))
            .collect();
        pairs.dedup_by_key(|(id, _)| *id);
        pairs
    }

    /// Every unlearned step, in a fixed pseudo-random order that is unrelated to score and model.
    pub fn unlearned_steps(&self) -> Vec<StepAt> {
        let steps = self
            .with_ids()
            .flat_map(|(trace_id, row)| row.ff_soft.iter().map(move |&(step, _)| StepAt { place: trace_id, step }));
        let mut steps: Vec<StepAt> = steps.collect();
        steps.sort_by_cached_key(seed::derive);
        steps
    }

    /// The `ff_soft` score of an unlearned step. `None` if the step was not unlearned.
    pub fn ff_soft(&self, StepAt { place: trace_id, step }: StepAt) -> Option<f64> {
        self.at(trace_id)?.ff_soft.iter().find(|(number, _)| *number == step).map(|&(_, value)| value)
    }
}
