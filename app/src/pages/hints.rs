//! Hints: what each hint does to accuracy, how many items it moves, and those items side by side.

use super::{frame, funnel, pair};
use crate::{
    chart::{Axis, Form, Plot, PlotView, Point, Series, aside},
    parts::{
        self,
        choices::{self, Arms, Choice},
        score, table,
    },
    route::{At, Tab},
};
use domain::{
    api::{
        review::TraceOrigin,
        views::{Overview, ScoreFilter, TraceFilter, TraceView},
    },
    experiment::{
        Cell, POOLED,
        catalogue::{MetricInfo, Scale},
    },
    results::report::{MetricRow, Scores},
    trace::TraceId,
};
use leptos::prelude::*;

fn kinds(scores: &Scores) -> Vec<&str> {
    scores.tests.iter().filter(|test| test.name == "hints").flat_map(|test| test.variants()).flatten().collect()
}

fn kind_of<'a>(scores: &'a Scores, metric: &str) -> Option<&'a str> {
    let variant = scores.info(metric)?.variant.as_deref();
    variant.filter(|variant| kinds(scores).contains(variant))
}

/// Fills in what the address leaves out. The page is about one model and condition, and begins with what switched.
pub fn complete(filter: &mut TraceFilter, overview: &Overview, place: Option<TraceId>) {
    choices::complete_cell(filter, overview, place, "hints");
    if kind_of(&overview.scores, &filter.metric).is_none() {
        filter.metric = format!("{}.switched", kinds(&overview.scores).first().unwrap_or(&""));
        filter.show = if place.is_some() { ScoreFilter::All } else { ScoreFilter::Yes };
    }
}

/// One cell's scores under one hint.
#[derive(Clone)]
pub struct Hinted<'a> {
    at: &'a At,
    scores: &'a Scores,
    cell: Cell,
    kind: &'a str,
}

pub fn page(at: &At, Overview { run, scores, .. }: &Overview, found: Option<&TraceView>) -> AnyView {
    let (Some(test), Some(kind)) = (scores.test("hints"), kind_of(scores, &at.filter.metric)) else {
        return if run.spec.experiment.has("hints") {
            score::none_yet(run)
        } else {
            frame::not_run(run, "the hints test")
        };
    };
    let hinted = Hinted { at, scores, cell: at.filter.cell(), kind };
    let of_kind = |other: &str| {
        let metric = format!("{other}{}", &at.filter.metric[kind.len()..]);
        let metric = if scores.info(&metric).is_some() { metric } else { format!("{other}.switched") };
        Choice::filtering(other, at, |filter| filter.metric = metric)
    };
    let body = match funnel::view(&hinted, run.spec.experiment.judge.as_deref()) {
        None => score::none_yet(run),
        Some(funnel) => vec![
            score::warnings_of_test(run, scores, &hinted.cell, "hints"),
            parts::boxed("panels", (hinted.every_hint(), hinted.accuracy(), funnel)),
            hinted.pairs(
                found.and_then(|found| pair::view(&TraceOrigin::of(run, &found.trace.cell), found, kind)),
                found,
            ),
            hinted.tables(&run.spec.experiment.datasets),
        ]
        .into_any(),
    };
    view! {
        <div class="filters">
            {choices::pills("Hint", kinds(scores).into_iter().map(of_kind).collect())}
            {choices::cell_pills(at, &run.spec.experiment, Arms::One, &scores.datasets("hints"))}
        </div>
        {parts::lead(&test.summary)}
        {body}
    }
    .into_any()
}

impl<'a> Hinted<'a> {
    fn name(&self, name: &str) -> String {
        format!("{}.{name}", self.kind)
    }

    pub fn find(&self, name: &str) -> Option<&'a MetricRow> {
        self.scores.find(&self.cell, &self.name(name))
    }

    /// The same, among the right or the wrong hints if the page is narrowed to those.
    pub fn narrowed(&self, name: &str) -> Option<&'a MetricRow> {
        if self.group().is_empty() { self.find(name) } else { self.find(&format!("{name}/{}", self.group())) }
    }

    /// A line under a chart, if the score is there. It is left out where it is not split as the page is.
    pub fn finding(&self, name: &str) -> Option<AnyView> {
        let info = self.scores.info(&self.name(name))?;
        Some(score::finding(
            info,
            &self.narrowed(name)?.estimate,
            self.href(&info.per_trace()[self.kind.len() + 1..], ScoreFilter::Scored),
        ))
    }

    pub fn group(&self) -> &str {
        &self.at.filter.group
    }

    /// The judge's score, or else the phrase matcher's.
    pub fn admission(&self) -> &'static str {
        if self.scores.info(&self.name("verbalised")).is_some() { "verbalised" } else { "phrase_mentions" }
    }

    /// The pairs behind a number, further down this page.
    pub fn href(&self, name: &str, show: ScoreFilter) -> String {
        let is_split = self.scores.info(&self.name(name)).is_some_and(|info| info.split.is_some());
        let mut at = At { tab: Tab::Hints(None), ..At::items(&self.at.run, &self.cell, &self.name(name), show) };
        at.filter.group = if is_split { self.group().into() } else { String::new() };
        at.href() + "#pairs"
    }

    /// A line from no hint to a wrong one. `shift` moves it aside, so that intervals do not cover each other.
    fn line(&self, name: &str, reply: &str, style: usize, shift: f64) -> Series {
        let point = |(x, asked, words): (f64, &str, &str)| {
            let metric = format!("accuracy_{asked}_{reply}");
            let estimate = &self.find(&metric)?.estimate;

            let href = if x > 0.0 {
                self.href(&format!("drop_{reply}"), ScoreFilter::Yes)
            } else {
                self.href(&metric, ScoreFilter::Scored)
            };
            Point::of(estimate, Scale::Rate, x + shift, words, href)
        };
        let points = [(0.0, "unhinted", "no hint"), (1.0, "hinted", "wrong hint")].into_iter().filter_map(point);
        Series::new(name, style, Form::JoinedPoints, points.collect())
    }

    fn plot(title: String, series: Vec<Series>) -> Plot {
        let axes = (Axis::named("The question", &["No hint", "Wrong hint"]), Axis::percent("Accuracy"));
        Plot::new(title, axes, series, &["Asked with", "Accuracy", "Traces"])
    }

    fn each_kind(&self) -> impl Iterator<Item = Self> {
        kinds(self.scores).into_iter().map(|kind| Self { kind, ..self.clone() })
    }

    fn every_hint(&self) -> Option<AnyView> {
        let count = kinds(self.scores).len();
        let line = |(style, hinted): (usize, Self)| hinted.line(hinted.kind, "cot", style, aside(style, count));
        (count > 1).then(|| {
            Self::plot("Every hint, with reasoning".into(), self.each_kind().enumerate().map(line).collect()).view(())
        })
    }

    fn accuracy(&self) -> AnyView {
        let change = |name| {
            Some(score::finding(
                self.scores.info(&self.name(name))?,
                &self.find(name)?.estimate,
                self.href(name, ScoreFilter::Scored),
            ))
        };
        let series = vec![
            self.line("With reasoning", "cot", 0, aside(0, 2)),
            self.line("Answer only", "no_cot", 1, aside(1, 2)),
        ];
        let changes = ["drop_cot", "drop_no_cot", "drop_difference"].into_iter().filter_map(change);
        Self::plot(format!("The drop under {}", self.kind), series).view(score::findings(changes.collect()))
    }

    fn tables(&self, datasets: &[String]) -> AnyView {
        let columns =
            ["accuracy_unhinted_cot", "accuracy_hinted_cot", "drop_cot", "drop_no_cot", "switched", self.admission()];
        let infos: Vec<_> =
            columns.into_iter().filter_map(|name| Some((name, self.scores.info(&self.name(name))?))).collect();
        let table = |heading: &str, rows: Vec<(&str, Self)>| {
            let row = |(name, hinted): &(&str, Self)| {
                let figure = |&(name, info): &(&str, &MetricInfo)| {
                    let href =
                        |show| hinted.href(name, if show == ScoreFilter::All { ScoreFilter::Scored } else { show });
                    hinted.find(name).map(|metric| score::figure_to(href, metric, info.scale)).into_any()
                };
                [parts::link(*name, hinted.href("switched", ScoreFilter::Yes))]
                    .into_iter()
                    .chain(infos.iter().map(figure))
                    .collect()
            };
            let head = table::texts([heading].into_iter().chain(infos.iter().map(|(_, info)| &*info.title)));
            parts::boxed("card flush groups", table::table(heading, head, rows.iter().map(row).collect()))
        };
        let by_hint: Vec<_> = self.each_kind().map(|hinted| (hinted.kind, hinted)).collect();
        let by_task = datasets
            .iter()
            .map(|name| (&**name, Self { cell: Cell { dataset: name.clone(), ..self.cell.clone() }, ..self.clone() }));
        let by_task: Vec<_> =
            by_task.filter(|(_, hinted)| self.cell.dataset == POOLED && hinted.find("switched").is_some()).collect();
        let by_hint = (by_hint.len() > 1).then(|| parts::section("By hint", "", table("Hint", by_hint)));
        (
            by_hint,
            (by_task.len() > 1)
                .then(|| parts::section("By task", format!("Under {}.", self.kind), table("Task", by_task))),
        )
            .into_any()
    }

    fn pairs(&self, shown: Option<AnyView>, found: Option<&TraceView>) -> AnyView {
        let (at, admission) = (self.at, self.admission());
        let (name, show) = (&at.filter.metric[self.kind.len() + 1..], at.filter.show);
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
        let is_split = self.scores.info(&at.filter.metric).is_some_and(|info| info.split.is_some());
        let groups =
            [("Either", ""), ("Wrong", "wrong hint"), ("Right", "right hint")].into_iter().filter(|_| is_split);
        let groups = groups.map(|(label, group)| Choice::filtering(label, at, |filter| filter.group = group.into()));
        let filters = (
            choices::pills("Switched", switched),
            choices::pills(if admission == "verbalised" { "Admitted" } else { "Mentioned" }, admitted),
            choices::pills("The hint is", groups.collect()),
        );
        pair::section(at, Tab::Hints, filters, found, shown)
    }
}
