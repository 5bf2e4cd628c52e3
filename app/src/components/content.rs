//! Renders the [`Content`] that tests and charts build on the server.

use super::{answers, chart::PlotView, html, markup, score, table};
use crate::route::RunRoute;
use domain::{
    api::views::ScoreFilter,
    experiment::Cell,
    results::{
        content::{Content, Style},
        plot::ScoreLink,
        report::Scores,
    },
};
use leptos::prelude::*;

/// A run's scores, and the cell (model, dataset and condition) for which a [`Content`]'s metric names are looked up.
pub struct CellScores<'a> {
    pub run: &'a str,
    pub scores: &'a Scores,
    pub cell: &'a Cell,
}

/// Renders the content. Without a `cell`, as on a trace's page, references to scores render nothing.
pub fn view(content: &Content, cell: Option<&CellScores>) -> AnyView {
    let each = |contents: &[Content]| Vec::from_iter(contents.iter().map(|content| view(content, cell)));
    match content {
        Content::Text(text, style) => styled(text, *style),
        Content::Answer { answer, gold, options } => answers::answer(answer.as_ref(), gold.as_ref(), options),
        Content::Folded { summary, body } => html::details(summary, each(body)),
        Content::Table { label, head, rows } => {
            table::table(label, table::texts(head), rows.iter().map(|row| each(row)).collect())
        }
        Content::Group(contents) => each(contents).into_any(),
        Content::Grid(contents) => html::div("panels", each(contents)),
        Content::Section { title, lead, body } => {
            html::section(title, lead, html::div("card flush groups", view(body, cell)))
        }
        Content::Plot { plot, notes } => {
            let mut plot = plot.clone();
            for point in plot.series.iter_mut().flat_map(|series| &mut series.points) {
                if let Some((ScoreLink { metric, group }, cell)) = point.score.take().zip(cell) {
                    point.href = cell.traces_behind(&metric).filtered(|filter| filter.group = group).href();
                }
            }
            plot.view(each(notes))
        }
        Content::Score(metric) => cell.and_then(|cell| cell.figure(metric)).into_any(),
        Content::ScoreList { heading, metrics } => {
            score::titled_list(heading.clone(), metrics.iter().filter_map(|metric| cell?.line(metric)).collect())
        }
    }
}

fn styled(text: &str, style: Style) -> AnyView {
    match style {
        Style::Plain => html::text(text),
        Style::Quiet => html::span("quiet", text),
        Style::QuietLine => html::span("line quiet", text),
        Style::Caption => html::span("quiet small", text),
        Style::Step => markup::written(text),
        Style::Verbatim => html::verbatim(text),
        Style::Code => view! { <code>{text.to_string()}</code> }.into_any(),
    }
}

impl CellScores<'_> {
    fn traces_behind(&self, metric: &str) -> RunRoute {
        RunRoute::items(self.run, self.cell, metric, ScoreFilter::Scored)
    }

    fn figure(&self, metric: &str) -> Option<AnyView> {
        let (row, info) = (self.scores.find(self.cell, metric)?, self.scores.info(metric)?);
        Some(match &row.estimate.reason {
            Some(reason) if row.estimate.value.is_none() => html::details("undefined", reason.clone()),
            _ => score::figure(self.run, row, info.scale),
        })
    }

    fn line(&self, metric: &str) -> Option<AnyView> {
        let (row, info) = (self.scores.find(self.cell, metric)?, self.scores.info(metric)?);
        Some(score::list_item(info, &row.estimate, self.traces_behind(metric).href()))
    }
}
