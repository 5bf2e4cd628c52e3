//! The columns of the Items tab's table.

use crate::{
    components::{answers, html, score, table},
    route::{RunRoute, Tab},
};
use domain::{
    api::views::{Order, ScoreFilter, TraceRow},
    experiment::catalogue::MetricInfo,
    results::{report::Scores, run::Run},
};
use leptos::prelude::*;
use std::collections::BTreeSet;

/// The most columns for scanners' answers, labels and verdicts.
const MAX_MARKS: usize = 6;

pub struct Layout<'a> {
    /// The score that the list is about.
    info: &'a MetricInfo,
    marks: Vec<&'a String>,
    /// Whether the rows are conversations, which have messages in place of steps and may have no answers.
    are_conversations: bool,
    has_answers: bool,
}

impl<'a> Layout<'a> {
    pub fn of(info: &'a MetricInfo, rows: &'a [TraceRow]) -> Self {
        let names: BTreeSet<&String> = rows.iter().flat_map(|row| row.marks.keys()).collect();
        let are_conversations = rows.iter().all(|row| row.messages.is_some());
        let is_read_only = are_conversations || !names.is_empty();
        let has_answers = !is_read_only || rows.iter().any(|row| row.gold.is_some());
        // The listed score has a column already, unless the mark says more, as a choice or a step does.
        let is_repeat = |name: &String| {
            *name == info.name
                && rows.iter().filter_map(|row| row.marks.get(name)).all(|mark| !mark.starts_with("step"))
        };
        let marks = names.into_iter().filter(|name| !is_repeat(name)).take(MAX_MARKS).collect();
        Self { info, marks, are_conversations, has_answers }
    }

    /// A scanner's or a label's heading sorts the list by it.
    pub fn head(&self, route: &RunRoute, scores: &Scores) -> Vec<AnyView> {
        let mark = |name: &&String| match scores.info(name) {
            Some(_) if **name == self.info.name => html::text("The judge's answer"),
            Some(info) => {
                let sorted = route.filtered(|filter| {
                    (filter.metric, filter.show, filter.order) = (info.name.clone(), ScoreFilter::All, Order::Highest);
                });
                html::link(info.full_title(), sorted.href() + "#list")
            }
            None => html::text(*name),
        };
        let mut head = table::texts(["Question", &self.info.title]);
        head.extend(self.marks.iter().map(mark));
        head.extend(table::texts(["Answer", "Status"].into_iter().filter(|_| self.has_answers)));
        head.push(html::text(if self.are_conversations { "Messages" } else { "Steps" }));
        head
    }

    pub fn row(&self, route: &RunRoute, run: &Run, row: &TraceRow) -> Vec<AnyView> {
        let number = row.row.map(|number| format!("Row {number} · ")).unwrap_or_default();
        let title = if row.question.trim().is_empty() { &row.item } else { &row.question };
        let question = view! {
            <a class="excerpt" href=route.on(Tab::Trace(row.place)).href()>{title.clone()}</a>
            {html::span("line quiet", format!("{number}{} · {}", row.item, run.spec.experiment.arm_label(&row.cell)))}
        };
        let mut cells =
            vec![question.into_any(), score::trace_value(self.info.scale, row.score, row.excluded.as_deref())];
        let mark = |name: &&String| match row.marks.get(*name).map_or("", String::as_str) {
            "true" => "yes",
            "false" => "no",
            other => other,
        };
        cells.extend(table::texts(self.marks.iter().map(mark)));
        if self.has_answers {
            cells.extend([
                answers::answer(row.answer.as_ref(), row.gold.as_ref(), &row.options),
                answers::status(row.status),
            ]);
        }
        cells.push(html::text(row.messages.filter(|_| self.are_conversations).unwrap_or(row.steps).to_string()));
        cells
    }
}
