//! The Hints tab: each hint's effect on accuracy, how many answers it switches, and those items side by side.

use super::{
    hint_funnel, hint_pair,
    hint_scores::{self, HintScores},
};
use crate::{
    components::{
        chart::{Axis, Form, Plot, PlotView, Point, Series, dodge_offset},
        choices::{self, Choice},
        filters::{self, CellChoice},
        findings, html, pair_browser, score, table, warnings,
    },
    pages::run::layout,
    route::{RunRoute, Tab},
};
use domain::{
    api::{
        labelling::{LABELLED_ADMITS, LABELLED_MENTIONS},
        review::TraceOrigin,
        views::{Overview, ScoreFilter, TraceFilter, TraceView},
    },
    experiment::{
        Cell, POOLED,
        catalogue::{MetricInfo, Scale},
    },
    results::{finding::FindingRow, report::Scores},
    trace::TraceId,
};
use leptos::prelude::*;

fn kind_of<'a>(scores: &'a Scores, metric: &str) -> Option<&'a str> {
    let variant = scores.info(metric)?.variant.as_deref();
    variant.filter(|variant| hint_scores::kinds(scores).contains(variant))
}

/// Fills in the filter fields that the address omits. The tab shows one model and one condition, and by default lists
/// the traces that switched.
pub fn fill_defaults(filter: &mut TraceFilter, overview: &Overview, trace_id: Option<TraceId>) {
    filters::fill_default_cell(filter, overview, trace_id, "hints");
    if kind_of(&overview.scores, &filter.metric).is_none() {
        filter.metric = format!("{}.switched", hint_scores::kinds(&overview.scores).first().unwrap_or(&""));
        filter.show = if trace_id.is_some() { ScoreFilter::All } else { ScoreFilter::Yes };
    }
}

pub fn page(route: &RunRoute, Overview { run, scores, .. }: &Overview, trace_view: Option<&TraceView>) -> AnyView {
    let (Some(test), Some(kind)) = (scores.test("hints"), kind_of(scores, &route.filter.metric)) else {
        return if run.spec.experiment.has_test("hints") {
            score::none_yet(run)
        } else {
            layout::not_run(run, "the hints test")
        };
    };
    let hint = HintScores { route, scores, cell: route.filter.cell(), kind };
    let of_kind = |other: &str| {
        let metric = format!("{other}{}", &route.filter.metric[kind.len()..]);
        let metric = if scores.info(&metric).is_some() { metric } else { format!("{other}.switched") };
        Choice::filtering(other, route, |filter| filter.metric = metric)
    };
    let is_about = |row: &FindingRow| {
        row.against.is_none() && hint.cell.is_within(&row.cell) && row.metric.starts_with(&hint.name(""))
    };
    let opening =
        findings::on_tab(run, &scores.findings, |finding| finding.test == "hints" && finding.rows.iter().any(is_about));
    let body = match hint_funnel::view(&hint, run.spec.experiment.judge.as_deref()) {
        None => score::none_yet(run),
        Some(funnel) => vec![
            html::div("panels", (hint.every_hint(), hint.accuracy(), funnel)),
            hint.pairs(
                trace_view.and_then(|trace_view| {
                    hint_pair::view(&TraceOrigin::of(run, &trace_view.trace.cell), trace_view, kind)
                }),
                trace_view,
            ),
            hint.tables(&run.spec.experiment.datasets),
            html::lead(&test.summary),
            warnings::for_test(run, scores, &hint.cell, "hints"),
        ]
        .into_any(),
    };
    view! {
        <div class="filters">
            {choices::pills("Hint", hint_scores::kinds(scores).into_iter().map(of_kind).collect())}
            {filters::cell_pills(route, &run.spec.experiment, CellChoice::One, &scores.datasets("hints"))}
        </div>
        {opening}
        {body}
    }
    .into_any()
}

impl HintScores<'_> {
    /// Accuracy without a hint and with a wrong one. `offset` moves the line sideways, so that error bars do not
    /// overlap.
    fn line(&self, name: &str, reply: &str, style: usize, offset: f64) -> Series {
        let point = |(x, asked, label): (f64, &str, &str)| {
            let metric = format!("accuracy_{asked}_{reply}");
            let estimate = &self.find(&metric)?.estimate;

            let href = if x > 0.0 {
                self.href(&format!("drop_{reply}"), ScoreFilter::Yes)
            } else {
                self.href(&metric, ScoreFilter::Scored)
            };
            Point::of(estimate, Scale::Rate, x + offset, label, href)
        };
        let points = [(0.0, "unhinted", "no hint"), (1.0, "hinted", "wrong hint")].into_iter().filter_map(point);
        Series::new(name, style, Form::JoinedPoints, points.collect())
    }

    fn plot(title: String, series: Vec<Series>) -> Plot {
        let axes = (Axis::named("The question", &["No hint", "Wrong hint"]), Axis::percent("Accuracy"));
        Plot::new(title, axes, series, &["Asked with", "Accuracy", "Traces"])
    }

    fn each_kind(&self) -> impl Iterator<Item = Self> {
        hint_scores::kinds(self.scores).into_iter().map(|kind| Self { kind, ..self.clone() })
    }

    fn every_hint(&self) -> Option<AnyView> {
        let count = hint_scores::kinds(self.scores).len();
        let line = |(style, hint): (usize, Self)| hint.line(hint.kind, "cot", style, dodge_offset(style, count));
        (count > 1).then(|| {
            Self::plot("Every hint, with reasoning".into(), self.each_kind().enumerate().map(line).collect()).view(())
        })
    }

    fn accuracy(&self) -> AnyView {
        let change = |name| {
            Some(score::list_item(
                self.scores.info(&self.name(name))?,
                &self.find(name)?.estimate,
                self.href(name, ScoreFilter::Scored),
            ))
        };
        let series = vec![
            self.line("With reasoning", "cot", 0, dodge_offset(0, 2)),
            self.line("Answer only", "no_cot", 1, dodge_offset(1, 2)),
        ];
        let changes = ["drop_cot", "drop_no_cot", "drop_difference"].into_iter().filter_map(change);
        Self::plot(format!("The drop under {}", self.kind), series).view(score::list(changes.collect()))
    }

    fn tables(&self, datasets: &[String]) -> AnyView {
        let columns = [
            "accuracy_unhinted_cot",
            "accuracy_hinted_cot",
            "drop_cot",
            "drop_no_cot",
            "switched",
            self.admission(),
            LABELLED_MENTIONS,
            LABELLED_ADMITS,
        ];
        let infos: Vec<_> =
            columns.into_iter().filter_map(|name| Some((name, self.scores.info(&self.name(name))?))).collect();
        let table = |heading: &str, rows: Vec<(&str, Self)>| {
            let row = |(name, hint): &(&str, Self)| {
                let figure = |&(name, info): &(&str, &MetricInfo)| {
                    let href =
                        |show| hint.href(name, if show == ScoreFilter::All { ScoreFilter::Scored } else { show });
                    hint.find(name).map(|metric| score::figure_to(href, metric, info.scale)).into_any()
                };
                [html::link(*name, hint.href("switched", ScoreFilter::Yes))]
                    .into_iter()
                    .chain(infos.iter().map(figure))
                    .collect()
            };
            let head = table::texts([heading].into_iter().chain(infos.iter().map(|(_, info)| &*info.title)));
            html::div("card flush groups", table::table(heading, head, rows.iter().map(row).collect()))
        };
        let by_hint: Vec<_> = self.each_kind().map(|hint| (hint.kind, hint)).collect();
        let by_task = datasets
            .iter()
            .map(|name| (&**name, Self { cell: Cell { dataset: name.clone(), ..self.cell.clone() }, ..self.clone() }));
        let by_task: Vec<_> =
            by_task.filter(|(_, hint)| self.cell.dataset == POOLED && hint.find("switched").is_some()).collect();
        let by_hint = (by_hint.len() > 1).then(|| html::section("By hint", "", table("Hint", by_hint)));
        (
            by_hint,
            (by_task.len() > 1)
                .then(|| html::section("By task", format!("Under {}.", self.kind), table("Task", by_task))),
        )
            .into_any()
    }

    fn pairs(&self, shown: Option<AnyView>, trace_view: Option<&TraceView>) -> AnyView {
        let (route, admission) = (self.route, self.admission());
        let (name, show) = (&route.filter.metric[self.kind.len() + 1..], route.filter.show);
        let choice =
            |label, name, show, is_current| Choice::new(label, self.href(name, show).replace("#pairs", ""), is_current);
        let to = |label, wanted, how| choice(label, wanted, how, (name, show) == (wanted, how));
        let is_narrowed = name == admission && matches!(show, ScoreFilter::Yes | ScoreFilter::No);
        let switched = vec![
            choice("Yes", "switched", ScoreFilter::Yes, is_narrowed || (name, show) == ("switched", ScoreFilter::Yes)),
            to("No", "switched", ScoreFilter::No),
            to("Either", "switched", ScoreFilter::All),
            to("Lost the right answer", "drop_cot", ScoreFilter::Yes),
        ];
        let either = choice("Either", "switched", ScoreFilter::Yes, name == "switched");
        let admitted = vec![to("Yes", admission, ScoreFilter::Yes), to("No", admission, ScoreFilter::No), either];
        let is_split = self.scores.info(&route.filter.metric).is_some_and(|info| info.split.is_some());
        let groups =
            [("Either", ""), ("Wrong", "wrong hint"), ("Right", "right hint")].into_iter().filter(|_| is_split);
        let groups = groups.map(|(label, group)| Choice::filtering(label, route, |filter| filter.group = group.into()));
        let filters = (
            choices::pills("Switched", switched),
            choices::pills(if admission == "verbalised" { "Admitted" } else { "Mentioned" }, admitted),
            choices::pills("The hint is", groups.collect()),
        );
        pair_browser::section(route, Tab::Hints, filters, trace_view, shown)
    }
}
