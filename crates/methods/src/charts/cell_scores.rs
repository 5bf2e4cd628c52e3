//! The input of a chart, with helpers that turn scores into points, plots and captions.

use domain::{
    experiment::{Cell, catalogue::TestInfo},
    results::{
        content::{Content, Style},
        plot::{Axis, Plot, Point, ScoreLink, Series},
        report::{MeanMap, Scores},
    },
};

/// A run's scores, and the cell (model, dataset and condition) to draw.
pub struct CellScores<'a> {
    pub scores: &'a Scores,
    pub cell: &'a Cell,
}

impl CellScores<'_> {
    /// The point for one score, with its interval and a link to its traces. `label` describes the position `x`. Returns
    /// `None` if the cell has no such score.
    pub fn point(&self, metric: &str, x: f64, label: &str) -> Option<Point> {
        self.group_point(metric, "", x, label)
    }

    /// Like [`Self::point`], for one of the groups that the metric is split by.
    pub fn group_point(&self, metric: &str, group: &str, x: f64, label: &str) -> Option<Point> {
        let name = if group.is_empty() { metric.into() } else { format!("{metric}/{group}") };
        let (row, info) = (self.scores.find(self.cell, &name)?, self.scores.info(metric)?);
        let score = Some(ScoreLink { metric: metric.into(), group: group.into() });
        Some(Point { score, ..Point::of(&row.estimate, info.scale, x, label, String::new())? })
    }

    /// Like [`Self::point`], for row number `row` of [`Plot::rows`].
    pub fn row_point(&self, metric: &str, row: usize, label: &str) -> Option<Point> {
        let (found, info) = (self.scores.find(self.cell, metric)?, self.scores.info(metric)?);
        let score = Some(ScoreLink { metric: metric.into(), group: String::new() });
        Some(Point { score, ..Point::in_row(&found.estimate, info.scale, row, label, String::new())? })
    }

    /// The cell's mean of the traces' maps with this name.
    pub fn map(&self, name: &str) -> Option<&MeanMap> {
        self.scores.maps.iter().find(|map| map.cell == *self.cell && map.name == name)
    }

    /// A plot of points from [`Self::point`], with `notes` under its legend.
    pub fn plot(&self, title: &str, axes: (Axis, Axis), series: Vec<Series>, notes: Vec<Content>) -> Content {
        let labels = [axes.0.label.clone(), axes.1.label.clone()];
        Content::Plot { plot: Box::new(Plot::new(title, axes, series, &[&labels[0], &labels[1], "Traces"])), notes }
    }

    /// Notes for a plot: the test's summary, and a list of its scores whose names end in one of `endings`. Each variant
    /// of the test gets a heading that starts with `prefix`.
    pub fn notes(&self, test: &TestInfo, prefix: &str, endings: &[&str]) -> Vec<Content> {
        let lists = test.metrics.chunk_by(|a, b| a.variant == b.variant).map(|infos| {
            let names = infos.iter().map(|info| info.name.clone());
            Content::ScoreList {
                heading: infos[0].variant.as_ref().map(|variant| format!("{prefix}{variant}")),
                metrics: names.filter(|name| endings.iter().any(|ending| name.ends_with(ending))).collect(),
            }
        });
        [Content::styled(Style::Caption, &test.summary)].into_iter().chain(lists).collect()
    }
}
