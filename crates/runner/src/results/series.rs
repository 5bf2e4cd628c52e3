//! Loads the runs and the traces of the series view, which follows one score and one item across several models, such
//! as the checkpoints of one model.

use super::{Results, compare::canonical, config_diff::config_diff, revision_cache::Freshness::Recent};
use domain::{
    Error, Result,
    results::comparison::{EACH_ADAPTER, SeriesQuery, SeriesRun, SeriesView},
};

impl Results {
    pub async fn series(&self, along: SeriesQuery) -> Result<SeriesView> {
        let mut runs = Vec::new();
        for id in along.runs.split(',').map(str::trim).filter(|id| !id.is_empty()) {
            let run = self.run(id).await?;
            runs.push((self.scores_with(Recent, &run).await?, self.measurements_with(Recent, &run).await?, run));
        }
        let Some((.., first)) = runs.first() else {
            return Err(Error::Input("a series needs a run; tick some on the Runs page".into()));
        };
        let sources = runs.iter().map(|(scores, rows, run)| SeriesRun { run, scores, rows: rows.with_ids().collect() });
        let (mut view, shown) = SeriesView::of(along, &sources.collect::<Vec<_>>(), &canonical);
        for (stop, trace_id) in view.stops.iter_mut().zip(shown) {
            if let Some(trace_id) = trace_id {
                stop.trace = Some((trace_id, self.context.store.trace(&stop.run, trace_id).await?));
            }
        }
        view.unlike = runs.iter().flat_map(|(.., run)| config_diff(first, run)).map(|setting| setting.key).collect();
        let varied = if view.along.condition == EACH_ADAPTER { "interventions" } else { "models" };
        // The points are named by their judges and their limits on reasoning.
        const NAMED: [&str; 4] = ["models", "judge", "generation.max_tokens", "generation.thinking"];
        view.unlike.retain(|key| !NAMED.contains(&key.as_str()) && key != varied);
        view.unlike.sort();
        view.unlike.dedup();
        Ok(view)
    }
}
