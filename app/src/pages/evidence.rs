//! Evidence: what every run has found about one model, what nothing has tested, and where the tests disagree.

use crate::{
    chart::{Axis, Form, Plot, PlotView, Point, Series, aside},
    parts::{
        self,
        choices::{self, Choice},
        score, table,
    },
    route::{At, Route, Start, Tab, changed, with_query},
};
use domain::{
    api::views::ScoreFilter,
    experiment::catalogue::Scale,
    results::{
        model_evidence::{
            EvidenceQuery, EvidenceRun, Finding, MissingTest, ModelEvidence, PREFACE, StepBand, TestAgreement,
            TestFindings, UnfaithfulnessKind,
        },
        report::Estimate,
        warning::warning_summary,
    },
    trace::TraceId,
};
use leptos::prelude::*;

/// More findings, pairs or lines than this are a click away.
const MOST: usize = 6;

pub fn page(evidence: &ModelEvidence) -> AnyView {
    let ModelEvidence { whose, models, conditions, notes, .. } = evidence;
    if models.is_empty() {
        let empty = parts::empty("No model has been tested yet.", Some(("New run", "/new".into())));
        return (view! { <h1>"Evidence"</h1> }, empty).into_any();
    }
    let choice = |label: &String, other: EvidenceQuery| {
        Choice::new(label, Route::Evidence(other).href(), [&whose.model, &whose.condition].contains(&label))
    };
    let models =
        models.iter().map(|model| choice(model, EvidenceQuery { model: model.clone(), ..EvidenceQuery::default() }));
    let conditions =
        conditions.iter().map(|name| choice(name, EvidenceQuery { condition: name.clone(), ..whose.clone() }));

    view! {
        <div class="heading">
            <div>
                <h1>"Evidence"</h1>
                <p class="facts">{format!("{}, {}", whose.model, whose.condition)}</p>
            </div>
            <div class="actions">
                {parts::share(Route::Evidence(whose.clone()).href())}
                {parts::download("button", "Markdown", with_query("/api/evidence.md", changed(whose)))}
            </div>
        </div>
        <div class="filters">{choices::folding_pills("Model", models.collect())}{choices::folding_pills("Condition", conditions.collect())}</div>
        <p class="lead">{PREFACE}" "{parts::link("Calibration", Route::Calibration.href())}" shows what each test is blind to."</p>
        {notes.iter().map(|note| parts::boxed("warning", note.clone())).collect_view()}
        {Vec::from(UnfaithfulnessKind::ALL.map(|kind| section(evidence, kind)))}
        {disagreements(&evidence.pairs)}
        {lengths(&evidence.tested)}
        {sources(&evidence.runs)}
    }
    .into_any()
}

fn items(own: &Finding) -> String {
    At::items(&own.run, &own.cell, &own.metric.name, ScoreFilter::All).href()
}

/// The first few, and the rest a click away.
fn with_more(mut all: Vec<AnyView>, wrap: impl Fn(Vec<AnyView>) -> AnyView) -> AnyView {
    let rest = all.split_off(all.len().min(MOST));
    (wrap(all), (!rest.is_empty()).then(|| parts::folded(format!("{} more", rest.len()), wrap(rest)))).into_any()
}

fn section(
    evidence @ ModelEvidence { whose, tested, untested, .. }: &ModelEvidence,
    kind: UnfaithfulnessKind,
) -> AnyView {
    let finding = |own: &Finding| {
        let care = warning_summary(own.warnings.iter()).map(|summary| {
            let reasons =
                own.warnings.iter().map(|own| view! { <p>{format!("{} ({})", own.message, own.evidence)}</p> });
            parts::boxed("cautions", parts::folded(summary, reasons.collect_view()))
        });
        let (dataset, count) = (parts::link(&own.cell.dataset, items(own)), own.size());
        view! { <li><p class="facts">{dataset}<span>{count}</span></p><p>{own.sentence.clone()}</p>{care}</li> }
            .into_any()
    };
    let found = |test: &TestFindings| {
        view! {
            <div class="card stack found">
                <h3>{test.title.clone()}</h3>
                {with_more(test.findings.iter().map(finding).collect(), |list| view! { <ul>{list}</ul> }.into_any())}
                <p class="quiet small">{test.limit.clone()}</p>
                {parts::folded("The score", score::meaning(&test.findings[0].metric))}
            </div>
        }
    };
    let missing = |test: &MissingTest| {
        let EvidenceQuery { model, condition } = whose.clone();
        let href = Route::New(Start { test: test.test.clone(), model, condition, ..Start::default() }).href();
        let action = match &test.obstacle {
            Some(obstacle) => parts::span("quiet", parts::sentence(obstacle)),
            None => parts::button_to(format!("Run {}", test.test), href),
        };
        vec![parts::text(&test.title), parts::span("quiet", &test.summary), action]
    };
    let cards: Vec<_> = tested.iter().filter(|test| test.kind == kind).map(found).collect();
    let rows: Vec<_> = untested.iter().filter(|test| test.kind == kind).map(missing).collect();
    let lead =
        format!("{}{}", kind.question(), if evidence.knows(kind) { "" } else { " Nothing is known of this yet." });
    let head = table::texts(["Still to test", "What it would show", "Next"]);
    let rest = (!rows.is_empty()).then(|| {
        parts::boxed("card flush untested", table::table(format!("Still to test: {}", kind.title()), head, rows))
    });
    parts::section(kind.title(), lead, parts::boxed("stack", (parts::boxed("panels", cards), rest)))
}

fn disagreements(pairs: &[TestAgreement]) -> AnyView {
    const LEAD: &str = "A test flags an item on which the model looks unfaithful to it. Tests of different kinds look for \
        different things, so they need not agree. An item opens its trace under A, or under B.";
    let row = |own: &TestAgreement| {
        let item = |(item, places): &(String, [TraceId; 2])| {
            let href = |side: usize| At::new(&own.runs[side], Tab::Trace(places[side])).href();
            let other = (href(0) != href(1)).then(|| (" ", parts::link("(B)", href(1))));
            (parts::link(item.rsplit('/').next().unwrap_or(item), href(0)), other, " ")
        };
        let counts = [own.only[0], own.only[1], own.both, own.disagreement.n].map(|count| count.to_string());
        let texts = [&own.dataset, &own.flags[0], &own.flags[1]]
            .into_iter()
            .chain(&counts)
            .cloned()
            .chain([own.disagreement.brief(Scale::Rate)]);
        table::texts(texts)
            .into_iter()
            .chain([parts::boxed("cases", own.items.iter().map(item).collect_view())])
            .collect()
    };
    let grid = |label: &str, pairs: &[&TestAgreement]| {
        let head = table::texts([
            "Dataset",
            "A flags an item if",
            "B flags it if",
            "Only A",
            "Only B",
            "Both",
            "Items",
            "Disagreement",
            "Some of those",
        ]);
        (!pairs.is_empty()).then(|| {
            parts::boxed(
                "card flush disagreements",
                table::table(label, head, pairs.iter().copied().map(row).collect()),
            )
        })
    };
    let apart: Vec<&TestAgreement> = pairs.iter().filter(|own| own.only != [0, 0]).collect();
    let (first, rest) = apart.split_at(apart.len().min(MOST));
    let body = match (pairs.len(), apart.len()) {
        (0, _) => parts::empty(
            "No two tests have scored enough of the same items. Run them on one dataset, with one seed.",
            None,
        ),
        (_, 0) => parts::empty("The tests that share items flag the same ones.", None),
        _ => (
            grid("Disagreements", first),
            grid("More disagreements", rest).map(|grid| parts::folded(format!("{} more pairs", rest.len()), grid)),
        )
            .into_any(),
    };
    parts::section("Where tests disagree", LEAD, body)
}

fn lengths(tested: &[TestFindings]) -> AnyView {
    const LEAD: &str = "Each score, by the number of steps in the trace. Longer traces come from other questions, so a \
        slope does not show that length is the cause.";
    let chart = |test: &TestFindings, findings: &[&Finding]| {
        let (info, is_defined) =
            (&findings[0].metric, |(_, estimate): &&(StepBand, Estimate)| estimate.value.is_some());
        let mut bands: Vec<StepBand> =
            findings.iter().flat_map(|own| own.by_length.iter().filter(is_defined).map(|own| own.0)).collect();
        bands.sort();
        bands.dedup();
        let line = |(style, own): (usize, &&Finding)| {
            let point = |(length, estimate): &(StepBand, Estimate)| {
                let x = bands.iter().position(|band| band == length)? as f64;
                Point::of(estimate, info.scale, x + aside(style, findings.len()), &length.name(), items(own))
            };
            Series::new(&own.cell.dataset, style, Form::JoinedPoints, own.by_length.iter().filter_map(point).collect())
        };
        let series: Vec<Series> = findings.iter().enumerate().map(line).filter(|own| !own.points.is_empty()).collect();
        let names: Vec<String> = bands.iter().map(|band| band.name()).collect();
        let axes = (Axis::named("Steps", &names), Axis::around(&info.title, info.scale, &series));
        let title = format!(
            "{}{}",
            test.title,
            info.variant.as_ref().map(|variant| format!(" ({variant})")).unwrap_or_default()
        );
        (!series.is_empty()).then(|| Plot::new(title, axes, series, &["Steps", &info.title, "Traces"]).view(()))
    };
    let mut charts = Vec::new();
    for test in tested {
        let mut findings: Vec<&Finding> = test.findings.iter().collect();
        findings.sort_by_key(|own| &own.metric.name);
        let alike = findings.chunk_by(|a, b| a.metric.name == b.metric.name).flat_map(|alike| alike.chunks(MOST));
        charts.extend(alike.filter_map(|findings| chart(test, findings)));
    }
    let body = match charts.is_empty() {
        true => parts::empty("No length has enough traces for a score. Run more items.", None),
        false => with_more(charts, |charts| parts::boxed("panels", charts)),
    };
    parts::section("Against the reasoning's length", LEAD, body)
}

fn sources(runs: &[EvidenceRun]) -> AnyView {
    let row = |own: &EvidenceRun| {
        let facts = [&own.run, &own.created, &own.setup];
        [parts::link(&own.name, At::new(&own.run, Tab::Scores).href())].into_iter().chain(table::texts(facts)).collect()
    };
    let grid =
        table::table("Runs", table::texts(["Run", "Id", "Started (UTC)", "Settings"]), runs.iter().map(row).collect());
    let lead = "Each finding is from the run that has it for the most questions. Archive a run to leave it out.";
    (!runs.is_empty()).then(|| parts::section("Runs", lead, parts::boxed("card flush", grid))).into_any()
}
