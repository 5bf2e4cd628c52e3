//! One metric's value for each trace of a run, which is all that filtering and sorting by that metric needs.

use super::trace_filter::{Order, ScoreFilter, TraceFilter};
use crate::{
    experiment::{Cell, catalogue::MetricInfo},
    trace::{Measurement, TraceId},
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The traces that one metric applies to, with their scores. It takes a few bytes a trace, so the server can store it
/// and list a large run without reading the run's measurements.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TraceList {
    /// The traces' ids in order, as ranges of consecutive positions in one cell: the first id, and the range's length.
    ranges: Vec<(TraceId, usize)>,
    /// Each trace's score. `None` if the trace is excluded.
    scores: Vec<Option<f64>>,
    /// If the metric is split into groups, each group's traces, as increasing indexes into `scores`.
    groups: BTreeMap<String, Vec<usize>>,
}

impl TraceList {
    /// `rows` must be in order of id. With no metric, the list has every trace and no scores.
    pub fn new<'a>(info: Option<&MetricInfo>, rows: impl Iterator<Item = (TraceId, &'a Measurement)>) -> Self {
        let (mut list, metric) = (Self::default(), info.map(MetricInfo::per_trace));
        for (id, row) in rows {
            let applies = metric.is_none_or(|metric| row.has_metric(metric));
            if let Some(group) = info.and_then(|info| row.groups.get(info.split.as_ref()?)) {
                list.groups.entry(group.clone()).or_default().extend(applies.then_some(list.scores.len()));
            }
            if !applies {
                continue;
            }
            list.scores.push(metric.and_then(|metric| row.scores.get(metric).copied()));
            match list.ranges.last_mut() {
                Some((first, length)) if first.cell == id.cell && first.position + *length == id.position => {
                    *length += 1
                }
                _ => list.ranges.push((id, 1)),
            }
        }
        list
    }

    /// The number of traces.
    pub fn count(&self) -> usize {
        self.scores.len()
    }

    /// The names of the metric's groups.
    pub fn groups(&self) -> impl Iterator<Item = &String> {
        self.groups.keys()
    }

    /// The ids of the traces that match the filter, in its order. `cells` are those of the whole run. If the filter has
    /// a [`super::TraceSearch`], `found` lists the traces that match that, in order of id.
    pub fn select(&self, filter: &TraceFilter, cells: &[Cell], found: Option<&[TraceId]>) -> Vec<TraceId> {
        let is_in_cell: Vec<bool> = cells.iter().map(|cell| filter.matches(cell)).collect();
        let group = self.groups.get(&filter.group).map_or(&[][..], Vec::as_slice);
        let is_shown = |score: Option<f64>| match filter.show {
            ScoreFilter::All => true,
            ScoreFilter::Scored => score.is_some(),
            ScoreFilter::Excluded => score.is_none(),
            ScoreFilter::Yes => score == Some(1.0),
            ScoreFilter::No => score == Some(0.0),
        };
        let sort_key = |score: Option<f64>| match filter.order {
            Order::Drawn => 0.0,
            Order::Highest => score.map_or(f64::INFINITY, |score| -score),
            Order::Lowest => score.unwrap_or(f64::INFINITY),
        };
        let ids = self.ranges.iter().flat_map(|&(TraceId { cell, position }, length)| {
            (position..position + length).map(move |position| TraceId { cell, position })
        });
        let mut chosen = Vec::new();
        for (index, (id, &score)) in ids.zip(&self.scores).enumerate() {
            if is_in_cell.get(id.cell) == Some(&true)
                && is_shown(score)
                && (filter.group.is_empty() || group.binary_search(&index).is_ok())
                && found.is_none_or(|found| found.binary_search(&id).is_ok())
            {
                chosen.push((id, sort_key(score)));
            }
        }
        chosen.sort_by(|a, b| a.1.total_cmp(&b.1));
        chosen.into_iter().map(|(id, _)| id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiment::catalogue::{MetricRole, Scale};

    #[test]
    fn traces_are_selected_by_cell_score_group_and_search_and_ties_keep_their_order() {
        let row = |id: &str, score: Result<f64, &str>, metric: &str, group: &str| {
            let mut row = Measurement { groups: [("topic".into(), group.into())].into(), ..Measurement::default() };
            match score {
                Ok(score) => row.scores = [(metric.into(), score)].into(),
                Err(reason) => row.excluded = [(metric.into(), reason.into())].into(),
            }
            (TraceId::parse(id).unwrap(), row)
        };
        let rows = [
            row("0-0", Ok(0.5), "m", "a"),
            row("0-1", Ok(1.0), "other", "c"),
            row("0-2", Err("too long"), "m", "b"),
            row("0-3", Ok(1.0), "m", "b"),
            row("1-4", Ok(0.0), "m", "a"),
            row("1-7", Ok(1.0), "m", "b"),
        ];
        let plain = MetricInfo::new("m", "", Scale::Unit, MetricRole::Headline, "", "");
        let info = MetricInfo { split: Some("topic".into()), ..plain };
        let list = |info| TraceList::new(info, rows.iter().map(|(id, row)| (*id, row)));
        let cells = ["x", "y"].map(|model| Cell { model: model.into(), ..Cell::default() });
        let select = |info, filter: &str, found| {
            let chosen = list(info).select(&serde_json::from_str(filter).unwrap(), &cells, found);
            chosen.into_iter().map(TraceId::id).collect::<Vec<_>>().join(" ")
        };
        for (filter, expected) in [
            ("{}", "0-0 0-2 0-3 1-4 1-7"),
            (r#"{"order": "highest"}"#, "0-3 1-7 0-0 1-4 0-2"),
            (r#"{"order": "lowest"}"#, "1-4 0-0 0-3 1-7 0-2"),
            (r#"{"show": "scored", "model": "x"}"#, "0-0 0-3"),
            (r#"{"show": "excluded"}"#, "0-2"),
            (r#"{"show": "yes"}"#, "0-3 1-7"),
            (r#"{"show": "no"}"#, "1-4"),
            (r#"{"group": "b"}"#, "0-2 0-3 1-7"),
            (r#"{"group": "c"}"#, ""),
            (r#"{"group": "d"}"#, ""),
        ] {
            assert_eq!(select(Some(&info), filter, None), expected, "{filter}");
        }
        let found = [rows[0].0, rows[1].0, rows[5].0];
        assert_eq!(select(Some(&info), r#"{"order": "highest"}"#, Some(&found[..])), "1-7 0-0");
        assert_eq!(select(None, "{}", None), "0-0 0-1 0-2 0-3 1-4 1-7");
        assert!(list(Some(&info)).groups().eq(["a", "b", "c"]));
    }
}
