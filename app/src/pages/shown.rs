//! What the tabs that chart one cell's scores share.

use super::frame;
use crate::{
    chart::{Axis, Plot, Point, Series},
    parts::{self, choices, choices::Arms, score},
    route::At,
};
use domain::{
    catalogue::{MetricInfo, TestInfo},
    experiment::Cell,
    report::Scores,
    view::{Overview, Show},
};
use leptos::prelude::*;

/// One cell's scores, to be drawn.
pub(super) struct Shown<'a> {
    pub run: &'a str,
    pub scores: &'a Scores,
    pub cell: Cell,
}

impl Shown<'_> {
    /// A tab about some tests, which are named with the words for one of them.
    pub fn page(
        at: &At,
        Overview { run, scores, .. }: &Overview,
        (tests, one): (&[&str], &str),
        lead: &'static str,
        body: fn(&Shown) -> AnyView,
    ) -> AnyView {
        let (experiment, shown) = (&run.spec.experiment, Shown { run: &run.id, scores, cell: at.filter.cell() });
        if !tests.iter().any(|test| experiment.has(test)) {
            return frame::not_run(run, one);
        }
        view! {
            <div class="filters">{choices::cell_pills(at, experiment, Arms::One, &experiment.datasets)}</div>
            {parts::lead(lead)}
            {score::warnings_folded(run, scores, |cell| cell.is_within(&shown.cell))}
            {scores.find(&shown.cell, "accuracy").map_or_else(|| score::none_yet(run), |_| body(&shown))}
        }
        .into_any()
    }

    fn href(&self, metric: &str) -> String {
        At::items(self.run, &self.cell, metric, Show::Scored).href()
    }

    pub fn point(&self, metric: &str, x: f64, words: &str) -> Option<Point> {
        let (estimate, info) = (&self.scores.find(&self.cell, metric)?.estimate, self.scores.info(metric)?);
        Point::of(estimate, info.scale, x, words, self.href(metric))
    }

    pub fn chart(title: &str, axes: (Axis, Axis), series: Vec<Series>, notes: AnyView) -> AnyView {
        let labels = [axes.0.label.clone(), axes.1.label.clone()];
        Plot::new(title, axes, series, &[&labels[0], &labels[1], "Traces"]).view(notes)
    }

    /// The test's summary, and the scores whose names end in one of `listed`. `before` introduces each variant.
    pub fn notes(&self, test: &TestInfo, before: &str, listed: &[&str]) -> AnyView {
        let findings = test.metrics.chunk_by(|a, b| a.variant == b.variant).map(|chunk| {
            let listed = chunk.iter().filter(|info| listed.iter().any(|ending| info.name.ends_with(ending)));
            let finding = |info: &MetricInfo| {
                Some(score::finding(info, &self.scores.find(&self.cell, &info.name)?.estimate, self.href(&info.name)))
            };
            score::findings_of(
                chunk[0].variant.as_ref().map(|variant| format!("{before}{variant}")),
                listed.filter_map(finding).collect(),
            )
        });
        (parts::span("quiet small", &test.summary), findings.collect_view()).into_any()
    }
}
