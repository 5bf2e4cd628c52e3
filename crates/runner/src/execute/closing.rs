//! The closing job of a model and a dataset, which runs after all of that model's other jobs. It draws more items if a
//! test needs them, and then computes the scores that depend on all the traces of a cell (one model, dataset and
//! condition).

use super::evaluator::Evaluator;
use crate::plan::audit_costs::AuditCosts;
use domain::{Result, trace::TraceId};
use futures::{future::try_join_all, stream};
use methods::suite;
use store::Job;

/// A test that needs more items gets this many at a time.
const EXTRA_ITEMS: usize = 24;

impl Evaluator<'_> {
    pub async fn close(&self, Job { model, part: dataset, .. }: Job, audit_costs: &AuditCosts) -> Result<()> {
        if let Some(audit) = &self.run.spec.experiment.audit {
            return self.score_across(0, self.audit(audit, audit_costs).await?).await;
        }
        let (grid, questions, store) = (self.model.grid, &self.model.questions[dataset], self.store);
        let (cells, mut drawn) = (grid.cells_of(model, dataset), questions.record.test_items);
        let live_cells = async || -> Result<Vec<usize>> {
            let failed = self.failed_cells().await?;
            Ok(cells.clone().filter(|cell| !failed.contains(cell)).collect())
        };
        // Another worker may have stored traces for a cell before it learnt that the cell had failed.
        self.record_failures().await?;
        // Every condition gets the same extra items, so that their traces can still be paired.
        while drawn < questions.items.len() && self.wants_more(&live_cells().await?, drawn).await? {
            let (next, stored) =
                (questions.items.len().min(drawn + EXTRA_ITEMS), store.trace_ids(&self.lease.run).await?);
            let trace_ids = live_cells().await?.into_iter().flat_map(|cell| grid.trace_ids(cell, drawn..next));
            let trace_ids: Vec<TraceId> =
                trace_ids.filter(|trace_id| stored.binary_search(trace_id).is_err()).collect();
            self.tracker.expect(stored.len() + trace_ids.len());
            for mut stage in grid.stages(trace_ids) {
                let failed = self.failed_cells().await?;
                stage.retain(|trace_id| !failed.contains(&trace_id.cell));
                self.compute(&stage, stream::iter([Ok((None, stage.clone()))])).await?;
            }
            drawn = next;
        }
        for cell in live_cells().await? {
            self.score_across(cell, drawn).await?;
        }
        Ok(())
    }

    /// Whether any test needs more items. Only the first `items` of each cell count, so that a resumed run stops at the
    /// same item as an uninterrupted one.
    async fn wants_more(&self, cells: &[usize], items: usize) -> Result<bool> {
        let (run, experiment) = (self.run, &self.run.spec.experiment);
        let tests = suite::of(experiment);
        if !tests.iter().any(|test| test.needs_more_items(experiment, &[])) {
            return Ok(false);
        }
        let measurements = self.store.measurements(&run.id).await?;
        Ok(cells.iter().any(|&cell| {
            let in_cell = measurements
                .iter()
                .filter(|(trace_id, _)| trace_id.cell == cell && self.model.grid.item(*trace_id) < items);
            let rows: Vec<_> = in_cell.map(|(_, row)| row).collect();
            tests.iter().any(|test| test.needs_more_items(experiment, &rows))
        }))
    }

    /// Computes the scores that depend on all of a cell's traces. Each repeat prepares the cell's condition anew and is
    /// in effect a different model, so repeats are scored separately.
    async fn score_across(&self, cell: usize, items: usize) -> Result<()> {
        let (store, run) = (self.store, self.run);
        let scorers: Vec<_> = suite::of(&run.spec.experiment).iter().filter_map(|test| test.cell_scorer()).collect();
        for repeat in (0..self.model.grid.condition(cell).repeats()).filter(|_| !scorers.is_empty()).collect::<Vec<_>>()
        {
            let trace_ids: Vec<TraceId> = self
                .model
                .grid
                .trace_ids(cell, 0..items)
                .filter(|&trace_id| self.model.grid.repeat(trace_id) == repeat)
                .collect();
            let mut traces = Vec::new();
            for some in trace_ids.chunks(64) {
                traces.extend(try_join_all(some.iter().map(|&trace_id| store.trace(&run.id, trace_id))).await?);
            }
            scorers.iter().for_each(|across| across(&run.spec.experiment, &mut traces));
            store.replace_traces(self.lease, trace_ids.into_iter().zip(traces).collect()).await?;
        }
        Ok(())
    }
}
