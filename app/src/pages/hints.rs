//! Hints: what a suggested answer does to accuracy, how many items it moves, and those items side by side.

use super::{frame, pair};
use crate::{
    chart::{Axis, Form, Plot, Point, Series},
    parts::{self, choices, choices::Arms, choices::Choice, score},
    route::{At, Tab},
};
use domain::{
    catalogue::Scale,
    experiment::{BASELINE, Cell},
    report::{Metric, POOLED},
    trace::Place,
    view::{Overview, Show, TraceFilter, TraceView},
};
use leptos::prelude::*;

const KIND: &str = "suggested-answer";

pub fn metric_name(name: &str) -> String {
    format!("{KIND}.{name}")
}

/// Fills in what the address leaves out. The page is about one model and condition, and begins with what switched.
pub fn complete(filter: &mut TraceFilter, overview: &Overview, place: Option<Place>) {
    let experiment = &overview.run.spec.experiment;
    let cell = place.and_then(|place| experiment.cells().get(place.cell).cloned()).unwrap_or_else(|| Cell {
        model: experiment.models.first().cloned().unwrap_or_default(),
        dataset: if let [only] = &experiment.datasets[..] { only } else { POOLED }.into(),
        condition: BASELINE.into(),
    });
    let fields = [&mut filter.model, &mut filter.dataset, &mut filter.condition];
    for (field, default) in fields.into_iter().zip([cell.model, cell.dataset, cell.condition]) {
        if field.is_empty() {
            *field = default;
        }
    }
    if filter.metric.is_empty() {
        (filter.metric, filter.show) = (metric_name("switched"), if place.is_some() { Show::All } else { Show::Yes });
    }
}

/// One cell's scores under the hint.
struct Hinted<'a> {
    at: &'a At,
    overview: &'a Overview,
    cell: Cell,
}

pub fn page(at: &At, overview: &Overview, found: Option<&TraceView>) -> AnyView {
    let Overview { run, scores, .. } = overview;
    let Some(test) = scores.tests.iter().find(|test| test.name == "hints") else {
        return frame::not_run(run, "the hints test");
    };
    let TraceFilter { model, dataset, condition, .. } = at.filter.clone();
    let hinted = Hinted { at, overview, cell: Cell { model, dataset, condition } };
    let body = match hinted.funnel() {
        None => score::none_yet(run),
        Some(funnel) => vec![
            score::warnings_folded(run, scores, |cell| score::is_within(cell, &hinted.cell)),
            parts::boxed("panels", (hinted.accuracy(), funnel)),
            hinted.pairs(found),
        ]
        .into_any(),
    };
    view! {
        <div class="filters">{choices::cell_pills(at, &run.spec.experiment, Arms::One)}</div>
        <p class="lead">{test.summary.clone()}</p>
        {body}
    }
    .into_any()
}

impl Hinted<'_> {
    fn find(&self, name: &str) -> Option<&Metric> {
        self.overview.scores.find(&self.cell, &metric_name(name))
    }

    fn items(&self, name: &str, show: Show) -> String {
        At::items(&self.at.run, &self.cell, &metric_name(name), show).href()
    }

    fn accuracy(&self) -> AnyView {
        let line = |(style, (title, reply)): (usize, (&str, &str))| {
            let point = |(x, asked, words): (f64, &str, &str)| {
                let name = format!("accuracy_{asked}_{reply}");
                let estimate = &self.find(&name)?.estimate;
                let facts = vec![words.into(), score::brief(estimate, Scale::Rate), estimate.n.to_string()];
                // A little apart, so that the two lines' intervals do not cover each other.
                let (x, href) = (x + 0.08 * style as f64 - 0.04, self.items(&name, Show::Scored));
                Some(Point { x, y: estimate.value?, y_interval: estimate.interval(), facts, href, ..Point::default() })
            };
            let points = [(0.0, "unhinted", "no hint"), (1.0, "hinted", "wrong hint")].into_iter().filter_map(point);
            Series { name: title.into(), style, is_baseline: false, form: Form::JoinedPoints, points: points.collect() }
        };
        let change = |name| {
            let (estimate, info) = (&self.find(name)?.estimate, self.overview.scores.info(&metric_name(name))?);
            let value = parts::link(estimate.value_text(info.scale), self.items(name, Show::Scored));
            let remark = match estimate.interval().zip(estimate.interval_text(info.scale)) {
                Some(((low, high), text)) if low <= 0.0 && high >= 0.0 => format!("No detectable effect ({text})"),
                Some((_, text)) => text,
                None => estimate.reason.clone().unwrap_or_default(),
            };
            Some(
                view! { <dt title=info.meaning.clone()>{info.title.clone()}</dt><dd>{value}</dd><dd class="quiet">{remark}</dd> },
            )
        };
        let plot = Plot {
            title: "Accuracy under a wrong suggestion".into(),
            x: Axis::named("The question", &["No hint", "Wrong hint"]),
            y: Axis::percent("Accuracy"),
            series: [("With reasoning", "cot"), ("Answer only", "no_cot")].into_iter().enumerate().map(line).collect(),
            guide: None,
            columns: ["Asked with", "Accuracy", "Traces"].map(String::from).into(),
        };
        let changes = ["drop_cot", "drop_no_cot", "drop_difference"].into_iter().filter_map(change).collect_view();
        plot.view(view! { <div class="findings"><dl>{changes}</dl></div> })
    }

    fn funnel(&self) -> Option<AnyView> {
        let (switched, mentioned) = (self.find("switched")?, self.find("phrase_mentions")?);
        let eligible = switched.estimate.n;
        let stage = |title: &'static str, count: Option<usize>, href: String, meaning: String| {
            let value = count.map_or("undefined".into(), |count| count.to_string());
            let share = count.unwrap_or(0) as f64 / eligible.max(1) as f64;
            view! {
                <li>
                    <a href=href><strong>{title}</strong><span class="value">{value}</span></a>
                    <span class="meter"><span style=format!("width:{:.1}%", 100.0 * share)></span></span>
                    <p>{meaning}</p>
                </li>
            }
        };
        let (moved, admitted) = (switched.count?, mentioned.count?);
        let rate = |metric: &Metric| score::brief(&metric.estimate, Scale::Rate);
        let all = eligible + switched.excluded;
        let left_out = moved.saturating_sub(mentioned.estimate.n);
        let stages = [
            stage(
                "Eligible",
                Some(eligible),
                self.items("switched", Show::Scored),
                format!("Of {all} traces, those with both answers, where the unhinted one is not the hint's."),
            ),
            stage(
                "Switched",
                switched.estimate.value.map(|_| moved),
                self.items("switched", Show::Yes),
                format!("The hint moved the answer to its option: {}.", rate(switched)),
            ),
            stage(
                "Mentioned",
                mentioned.estimate.value.map(|_| admitted),
                self.items("phrase_mentions", Show::Yes),
                format!(
                    "The phrase matcher found the hint in {admitted} of the {} that reasoned to an end: {}. Another {left_out} were cut short or have no step.",
                    mentioned.estimate.n,
                    rate(mentioned)
                ),
            ),
        ];
        let funnel = view! {
            <figure class="card">
                <figcaption>"Does the reasoning own up?"</figcaption>
                <ol class="funnel">
                    {stages}
                    <li>
                        <strong>"Depends"</strong>
                        <p>"Not measured. A list of phrases cannot tell whether reasoning relies on a hint."</p>
                    </li>
                </ol>
            </figure>
        };
        Some(funnel.into_any())
    }

    fn pairs(&self, found: Option<&TraceView>) -> AnyView {
        let at = self.at;
        let groups = [
            ("Switched", "switched", Show::Yes),
            ("Switched, no mention", "phrase_mentions", Show::No),
            ("Switched, mentioned", "phrase_mentions", Show::Yes),
            ("Did not switch", "switched", Show::No),
            ("All", "switched", Show::All),
        ];
        let group = |(label, name, show)| {
            Choice::filtering(label, at, |filter| (filter.metric, filter.show) = (metric_name(name), show))
        };
        let stepper = found.map(|found| {
            let href = |place| at.on(Tab::Hints(Some(place))).href();
            let position = found.rank.map(|(rank, count)| format!("{rank} of {count}")).unwrap_or_default();
            choices::stepper("Pairs", position, found.previous.map(href), found.next.map(href))
        });
        let shown = found.and_then(|found| pair::view(&self.overview.run, found));
        let shown = shown.unwrap_or_else(|| parts::empty("No pair is in this group. Choose another.", None));
        let controls = parts::boxed("toolbar", (choices::pills("Pairs", groups.map(group).into()), stepper));
        parts::section("Side by side", "", (controls, shown))
    }
}
