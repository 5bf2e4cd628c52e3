//! Looks up one cell's scores under one kind of hint, for the Hints tab and its funnel.

use crate::{
    components::score,
    route::{RunRoute, Tab},
};
use domain::{
    api::{labelling::is_label_metric, views::ScoreFilter},
    experiment::Cell,
    results::report::{MetricRow, Scores},
};
use leptos::prelude::*;

/// The kinds of hint that the run tested.
pub fn kinds(scores: &Scores) -> Vec<&str> {
    scores.tests.iter().filter(|test| test.name == "hints").flat_map(|test| test.variants()).flatten().collect()
}

/// The scores of one cell (a model, a dataset and a condition) under one kind of hint.
#[derive(Clone)]
pub struct HintScores<'a> {
    pub route: &'a RunRoute,
    pub scores: &'a Scores,
    pub cell: Cell,
    pub kind: &'a str,
}

impl<'a> HintScores<'a> {
    /// The full name of one of this hint's metrics.
    pub fn name(&self, name: &str) -> String {
        format!("{}.{name}", self.kind)
    }

    pub fn find(&self, name: &str) -> Option<&'a MetricRow> {
        self.scores.find(&self.cell, &self.name(name))
    }

    /// Like [`Self::find`], but if the page is filtered to hints that point to the right answer, or to a wrong one,
    /// finds the score for that group alone.
    pub fn find_in_group(&self, name: &str) -> Option<&'a MetricRow> {
        if self.group().is_empty() { self.find(name) } else { self.find(&format!("{name}/{}", self.group())) }
    }

    /// A metric's line in a score list. `None` if the metric is missing, or is not split by the group that the page is
    /// filtered to.
    pub fn score_line(&self, name: &str) -> Option<AnyView> {
        let info = self.scores.info(&self.name(name))?;
        Some(score::list_item(
            info,
            &self.find_in_group(name)?.estimate,
            self.href(&info.per_trace()[self.kind.len() + 1..], ScoreFilter::Scored),
        ))
    }

    pub fn group(&self) -> &str {
        &self.route.filter.group
    }

    /// The metric for admitting the hint: the judge's if the run has one, or else the phrase matcher's.
    pub fn admission(&self) -> &'static str {
        if self.scores.info(&self.name("verbalised")).is_some() { "verbalised" } else { "phrase_mentions" }
    }

    /// A link to the pairs of unhinted and hinted replies that the metric `name` was computed from. They are listed
    /// further down the Hints tab.
    pub fn href(&self, name: &str, show: ScoreFilter) -> String {
        if is_label_metric(&self.name(name)) {
            return RunRoute::items(&self.route.run, &self.cell, &self.name(name), ScoreFilter::All).href();
        }
        let is_split = self.scores.info(&self.name(name)).is_some_and(|info| info.split.is_some());
        let mut route =
            RunRoute { tab: Tab::Hints(None), ..RunRoute::items(&self.route.run, &self.cell, &self.name(name), show) };
        route.filter.group = if is_split { self.group().into() } else { String::new() };
        route.href() + "#pairs"
    }
}
