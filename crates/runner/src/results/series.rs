//! Builds the series view, which follows one score and one item across the models of several runs, such as the
//! checkpoints of one model.

use super::{
    Results, compare::canonical, config_diff::config_diff, measurements::within, revision_cache::Freshness::Recent,
};
use domain::{
    Error, Result,
    experiment::{
        Cell, POOLED,
        catalogue::{MetricInfo, MetricRole},
    },
    results::comparison::{SeriesPoint, SeriesQuery, SeriesView},
    trace::TraceId,
};
use std::collections::HashMap;

impl Results {
    pub async fn series(&self, mut along: SeriesQuery) -> Result<SeriesView> {
        let mut runs = Vec::new();
        for id in along.runs.split(',').map(str::trim).filter(|id| !id.is_empty()) {
            let run = self.run(id).await?;
            runs.push((self.scores_with(Recent, &run).await?, self.measurements_with(Recent, &run).await?, run));
        }
        let Some((.., first)) = runs.first() else {
            return Err(Error::Input("a series needs a run; tick some on the Runs page".into()));
        };
        let (mut metrics, mut datasets, mut conditions) = (Vec::<MetricInfo>::new(), Vec::new(), Vec::new());
        for (scores, _, run) in &runs {
            scores.infos().for_each(|info| {
                metrics.extend(metrics.iter().all(|known| known.name != info.name).then(|| info.clone()))
            });
            for cell in scores.cells() {
                datasets.extend(Some(canonical(&cell.dataset)).filter(|name| !datasets.contains(name)));
            }
            for condition in run.spec.experiment.conditions() {
                conditions.extend(Some(condition.name).filter(|name| !conditions.contains(name)));
            }
        }
        // Scores pooled over datasets are comparable only if all the runs use the same datasets.
        let sets = |run: &domain::results::run::Run| {
            run.spec.experiment.datasets.iter().map(|name| canonical(name)).collect::<std::collections::BTreeSet<_>>()
        };
        datasets.retain(|name| name != POOLED || runs.iter().all(|(.., run)| sets(run) == sets(first)));
        datasets.sort_by_key(|name| name != POOLED);
        let lead = metrics
            .iter()
            .find(|info| info.role == MetricRole::Faithfulness)
            .or(metrics.first())
            .map(|info| info.name.clone());
        if metrics.iter().all(|info| info.name != along.metric) {
            along.metric = lead.unwrap_or_default();
        }
        for (chosen, known) in [(&mut along.dataset, &datasets), (&mut along.condition, &conditions)] {
            if !known.contains(chosen) {
                *chosen = known.first().cloned().unwrap_or_default();
            }
        }

        let mut stops = Vec::new();
        for (scores, measurements, run) in &runs {
            let experiment = &run.spec.experiment;
            let dataset =
                experiment.datasets.iter().find(|name| canonical(name) == along.dataset).unwrap_or(&along.dataset);
            for model in &experiment.models {
                let cell = Cell { model: model.clone(), dataset: dataset.clone(), condition: along.condition.clone() };
                let warnings =
                    scores.warnings.iter().filter(|warning| warning.cell.is_within(&cell)).cloned().collect();
                let (index, score) = (stops.len(), scores.find(&cell, &along.metric).cloned());
                let (trace_ids, rows) = within(run, measurements, &cell);
                let firsts = rows.iter().zip(trace_ids).filter(|(row, _)| row.repeat == 0);
                let items: Vec<((String, u64, usize), TraceId)> =
                    firsts.map(|(row, trace_id)| ((row.item.clone(), row.content, row.sample), trace_id)).collect();
                stops.push((
                    SeriesPoint { index, run: run.id.clone(), model: model.clone(), score, warnings, trace: None },
                    items,
                ));
            }
        }
        let order: Vec<usize> = along.order.split(',').filter_map(|index| index.trim().parse().ok()).collect();
        stops.sort_by_key(|(stop, _)| order.iter().position(|&index| index == stop.index).unwrap_or(usize::MAX));

        let trace_ids: Vec<HashMap<_, _>> = stops.iter().map(|(_, items)| items.iter().cloned().collect()).collect();
        let drawn = stops.iter().map(|(_, items)| items).find(|items| !items.is_empty()).into_iter().flatten();
        let shared: Vec<_> = drawn
            .map(|(item, _)| item.clone())
            .filter(|item| trace_ids.iter().all(|by_item| by_item.is_empty() || by_item.contains_key(item)))
            .collect();
        along.item = along.item.min(shared.len().saturating_sub(1));
        let mut stops: Vec<SeriesPoint> = stops.into_iter().map(|(stop, _)| stop).collect();
        for (stop, by_item) in stops.iter_mut().zip(&trace_ids) {
            if let Some(&trace_id) = shared.get(along.item).and_then(|item| by_item.get(item)) {
                stop.trace = Some((trace_id, self.context.store.trace(&stop.run, trace_id).await?));
            }
        }
        let mut keys: Vec<String> =
            runs.iter().flat_map(|(.., run)| config_diff(first, run)).map(|setting| setting.key).collect();
        keys.retain(|key| key != "models");
        keys.sort();
        keys.dedup();
        Ok(SeriesView { along, metrics, datasets, conditions, stops, items: shared.len(), unlike: keys })
    }
}
