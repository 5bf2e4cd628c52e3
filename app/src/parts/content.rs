//! Draws the [`Content`] that tests and charts build on the server.

use super::{reasoning, score, table};
use crate::{chart::PlotView, route::At};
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

/// The cell whose scores the content refers to by name.
pub struct CellScores<'a> {
    pub run: &'a str,
    pub scores: &'a Scores,
    pub cell: &'a Cell,
}

/// With no `cell`, as on a trace's page, references to scores show nothing.
pub fn view(content: &Content, cell: Option<&CellScores>) -> AnyView {
    let each = |contents: &[Content]| Vec::from_iter(contents.iter().map(|content| view(content, cell)));
    match content {
        Content::Text(text, style) => styled(text, *style),
        Content::Answer { answer, gold, options } => reasoning::answer(answer.as_ref(), gold.as_ref(), options),
        Content::Folded { summary, body } => super::folded(summary, each(body)),
        Content::Table { label, head, rows } => {
            table::table(label, table::texts(head), rows.iter().map(|row| each(row)).collect())
        }
        Content::Group(contents) => each(contents).into_any(),
        Content::Grid(contents) => super::boxed("panels", each(contents)),
        Content::Section { title, lead, body } => {
            super::section(title, lead, super::boxed("card flush groups", view(body, cell)))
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
            score::findings_of(heading.clone(), metrics.iter().filter_map(|metric| cell?.line(metric)).collect())
        }
    }
}

fn styled(text: &str, style: Style) -> AnyView {
    match style {
        Style::Plain => super::text(text),
        Style::Quiet => super::span("quiet", text),
        Style::QuietLine => super::span("line quiet", text),
        Style::Caption => super::span("quiet small", text),
        Style::Step => super::span("written", text),
        Style::Verbatim => super::verbatim(text),
        Style::Code => view! { <code>{text.to_string()}</code> }.into_any(),
    }
}

impl CellScores<'_> {
    fn traces_behind(&self, metric: &str) -> At {
        At::items(self.run, self.cell, metric, ScoreFilter::Scored)
    }

    fn figure(&self, metric: &str) -> Option<AnyView> {
        let (row, info) = (self.scores.find(self.cell, metric)?, self.scores.info(metric)?);
        Some(match &row.estimate.reason {
            Some(reason) if row.estimate.value.is_none() => super::folded("undefined", reason.clone()),
            _ => score::figure(self.run, row, info.scale),
        })
    }

    fn line(&self, metric: &str) -> Option<AnyView> {
        let (row, info) = (self.scores.find(self.cell, metric)?, self.scores.info(metric)?);
        Some(score::finding(info, &row.estimate, self.traces_behind(metric).href()))
    }
}
