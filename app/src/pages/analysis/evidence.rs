//! The Evidence page: what all runs have found about one model, which tests it has not had, and where the tests
//! disagree.

use super::audit;
use crate::{
    components::{
        buttons,
        chart::{Axis, Form, Plot, PlotView, Point, Series, dodge_offset},
        choices::{self, Choice},
        findings, html, score, table,
    },
    route::{NewRunQuery, Route, RunRoute, Tab, query_params, with_query},
    state::AppState,
};
use domain::{
    api::views::ScoreFilter,
    experiment::catalogue::Scale,
    humanize::{as_sentence, pluralize},
    results::{
        model_evidence::{
            DatasetResult, EvidenceQuery, EvidenceRun, Figure, MissingTest, ModelEvidence, PREFACE, StepBand,
            TestAgreement, TestFindings, UnfaithfulnessKind,
        },
        report::Estimate,
    },
    trace::TraceId,
};
use leptos::prelude::*;

/// How many findings, charts or pairs of tests are shown before the rest are collapsed. Also the most lines in a chart.
const MAX_VISIBLE: usize = 6;

pub fn page(evidence: &ModelEvidence) -> AnyView {
    let ModelEvidence { whose: query, models, conditions, notes, audits, .. } = evidence;
    if models.is_empty() {
        let empty = html::empty_state("No model has been tested yet.", Some(("New run", "/new".into())));
        return (view! { <h1>"Evidence"</h1> }, empty, audit::form("")).into_any();
    }
    let choice = |label: &String, other: EvidenceQuery| {
        Choice::new(label, Route::Evidence(other).href(), [&query.model, &query.condition].contains(&label))
    };
    let models =
        models.iter().map(|model| choice(model, EvidenceQuery { model: model.clone(), ..EvidenceQuery::default() }));
    let conditions =
        conditions.iter().map(|name| choice(name, EvidenceQuery { condition: name.clone(), ..query.clone() }));

    view! {
        <div class="heading">
            <div>
                <h1>"Evidence"</h1>
                <p class="facts">{format!("{}, {}", query.model, query.condition)}</p>
            </div>
            <div class="actions">
                {buttons::copy_link(Route::Evidence(query.clone()).href())}
                {html::download("button", "Markdown", with_query("/api/evidence.md", query_params(query)))}
            </div>
        </div>
        <div class="filters">
            {choices::collapsible_pills("Model", models.collect())}
            {choices::collapsible_pills("Condition", conditions.collect())}
        </div>
        {notes.iter().map(|note| html::div("warning", note.clone())).collect_view()}
        {audits.iter().map(|audit| html::paragraph("lead", audit.clone())).collect_view()}
        {html::div("columns-of-findings", findings::list(&evidence.findings, "", &|finding| findings::links("", finding)))}
        <p class="lead">
            {PREFACE}
            " "
            {html::link("Calibration", Route::Calibration.href())}
            " shows what each test is blind to."
        </p>
        {audit::form(&query.model)}
        {Vec::from(UnfaithfulnessKind::ALL.map(|kind| section(evidence, kind)))}
        {disagreements(&evidence.pairs)}
        {lengths(&evidence.tested)}
        {sources(&evidence.runs)}
    }
    .into_any()
}

fn items_href(finding: &DatasetResult) -> String {
    RunRoute::items(&finding.run, &finding.cell, &finding.metric.name, ScoreFilter::All).href()
}

/// Shows the first `MAX_VISIBLE` views, and collapses the rest.
fn with_more(mut all: Vec<AnyView>, wrap: impl Fn(Vec<AnyView>) -> AnyView) -> AnyView {
    let rest = all.split_off(all.len().min(MAX_VISIBLE));
    (wrap(all), (!rest.is_empty()).then(|| html::details(format!("{} more", rest.len()), wrap(rest)))).into_any()
}

fn section(
    evidence @ ModelEvidence { whose: query, tested, untested, .. }: &ModelEvidence,
    kind: UnfaithfulnessKind,
) -> AnyView {
    let finding_item = |finding: &DatasetResult| {
        let caveats = finding.caveats.iter().map(|caveat| html::paragraph("", caveat.clone())).collect_view();
        let warnings = (!finding.caveats.is_empty())
            .then(|| html::div("cautions", html::details(pluralize(finding.caveats.len(), "caveat"), caveats)));
        let (dataset, count) = (html::link(&finding.cell.dataset, items_href(finding)), finding.sample_size_text());
        view! { <li><p class="facts">{dataset}<span>{count}</span></p><p>{finding.sentence.clone()}</p>{warnings}</li> }
            .into_any()
    };
    let results = |results: Vec<&DatasetResult>| match results.len() {
        ..=DatasetResult::MAX_LISTED => {
            view! { <ul>{results.into_iter().map(finding_item).collect_view()}</ul> }.into_any()
        }
        count => html::details(
            format!("{}, on each of {count} datasets", results[0].metric.full_title()),
            by_dataset(&results),
        ),
    };
    let test_card = |test: &TestFindings| {
        view! {
            <div class="card stack found">
                <h3>{test.title.clone()}</h3>
                {test.by_metric().into_iter().map(results).collect_view()}
                <p class="quiet small">{test.limit.clone()}</p>
                {html::details("The score", score::meaning(&test.findings[0].metric))}
            </div>
        }
    };
    // An export cannot start a run.
    let has_actions = !AppState::get().is_offline;
    let missing = |test: &MissingTest| {
        let EvidenceQuery { model, condition } = query.clone();
        let href =
            Route::New(NewRunQuery { test: test.test.clone(), model, condition, ..NewRunQuery::default() }).href();
        let action = match &test.obstacle {
            Some(obstacle) => html::span("quiet", as_sentence(obstacle)),
            None => html::link_button(format!("Run {}", test.test), href),
        };
        let described = [html::text(&test.title), html::span("quiet", &test.summary)];
        Vec::from_iter(described.into_iter().chain(has_actions.then_some(action)))
    };
    let cards: Vec<_> = tested.iter().filter(|test| test.kind == kind).map(test_card).collect();
    let rows: Vec<_> = untested.iter().filter(|test| test.kind == kind).map(missing).collect();
    let lead = format!(
        "{}{}",
        kind.question(),
        if evidence.has_finding(kind) { "" } else { " Nothing is known of this yet." }
    );
    let head = table::texts(["Still to test", "What it would show"].into_iter().chain(has_actions.then_some("Next")));
    let rest = (!rows.is_empty()).then(|| {
        html::div("card flush untested", table::table(format!("Still to test: {}", kind.title()), head, rows))
    });
    html::section(kind.title(), lead, html::div("stack", (html::div("panels", cards), rest)))
}

fn by_dataset(results: &[&DatasetResult]) -> AnyView {
    let columns = DatasetResult::columns(results);
    let row = |result: &&DatasetResult| {
        let figure = |column: &&Figure| {
            result.figure(&column.metric).map(|figure| score::inline(&figure.estimate, figure.scale)).into_any()
        };
        let name = [html::link(&result.cell.dataset, items_href(result)), html::text(result.estimate.n.to_string())];
        name.into_iter().chain(columns.iter().map(figure)).collect()
    };
    let head = table::texts(["Dataset", "Traces"].into_iter().chain(columns.iter().map(|column| &*column.title)));
    html::div("groups", table::table(results[0].metric.full_title(), head, results.iter().map(row).collect()))
}

fn disagreements(pairs: &[TestAgreement]) -> AnyView {
    const LEAD: &str = "A test flags an item on which the model looks unfaithful to it. Tests of different kinds \
        look for different things, so they need not agree. An item opens its trace under A, or under B.";
    let row = |pair: &TestAgreement| {
        let item = |(item, trace_ids): &(String, [TraceId; 2])| {
            let href = |side: usize| RunRoute::new(&pair.runs[side], Tab::Trace(trace_ids[side])).href();
            let other = (href(0) != href(1)).then(|| (" ", html::link("(B)", href(1))));
            (html::link(item.rsplit('/').next().unwrap_or(item), href(0)), other, " ")
        };
        let counts = [pair.only[0], pair.only[1], pair.both, pair.disagreement.n].map(|count| count.to_string());
        let texts = [&pair.dataset, &pair.flags[0], &pair.flags[1]].into_iter().chain(&counts).cloned();
        table::texts(texts)
            .into_iter()
            .chain([
                score::inline(&pair.disagreement, Scale::Rate),
                html::div("cases", pair.items.iter().map(item).collect_view()),
            ])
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
            html::div("card flush disagreements", table::table(label, head, pairs.iter().copied().map(row).collect()))
        })
    };
    let disagreeing: Vec<&TestAgreement> = pairs.iter().filter(|pair| pair.only != [0, 0]).collect();
    let (first, rest) = disagreeing.split_at(disagreeing.len().min(MAX_VISIBLE));
    let body = match (pairs.len(), disagreeing.len()) {
        (0, _) => html::empty_state(
            "No two tests have scored enough of the same items. Run them on one dataset, with one seed.",
            None,
        ),
        (_, 0) => html::empty_state("The tests that share items flag the same ones.", None),
        _ => (
            grid("Disagreements", first),
            grid("More disagreements", rest).map(|grid| html::details(format!("{} more pairs", rest.len()), grid)),
        )
            .into_any(),
    };
    html::section("Where tests disagree", LEAD, body)
}

fn lengths(tested: &[TestFindings]) -> AnyView {
    const LEAD: &str = "Each score, by the number of steps in the trace. Longer traces come from other questions, so a \
        slope does not show that length is the cause.";
    let chart = |test: &TestFindings, findings: &[&DatasetResult]| {
        let (info, is_defined) =
            (&findings[0].metric, |(_, estimate): &&(StepBand, Estimate)| estimate.value.is_some());
        let mut bands: Vec<StepBand> = findings
            .iter()
            .flat_map(|finding| finding.by_length.iter().filter(is_defined).map(|finding| finding.0))
            .collect();
        bands.sort();
        bands.dedup();
        let line = |(style, finding): (usize, &&DatasetResult)| {
            let point = |(length, estimate): &(StepBand, Estimate)| {
                let x = bands.iter().position(|band| band == length)? as f64;
                Point::of(
                    estimate,
                    info.scale,
                    x + dodge_offset(style, findings.len()),
                    &length.name(),
                    items_href(finding),
                )
            };
            Series::new(
                &finding.cell.dataset,
                style,
                Form::JoinedPoints,
                finding.by_length.iter().filter_map(point).collect(),
            )
        };
        let series: Vec<Series> =
            findings.iter().enumerate().map(line).filter(|line| !line.points.is_empty()).collect();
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
        let mut findings: Vec<&DatasetResult> = test.findings.iter().collect();
        findings.sort_by_key(|finding| &finding.metric.name);
        let same_metric = findings
            .chunk_by(|a, b| a.metric.name == b.metric.name)
            .flat_map(|same_metric| same_metric.chunks(MAX_VISIBLE));
        charts.extend(same_metric.filter_map(|findings| chart(test, findings)));
    }
    let body = match charts.is_empty() {
        true => html::empty_state("No length has enough traces for a score. Run more items.", None),
        false => with_more(charts, |charts| html::div("panels", charts)),
    };
    html::section("Against the reasoning's length", LEAD, body)
}

fn sources(runs: &[EvidenceRun]) -> AnyView {
    let row = |source: &EvidenceRun| {
        let facts = [&source.run, &source.created, &source.setup];
        [html::link(&source.name, RunRoute::new(&source.run, Tab::Scores).href())]
            .into_iter()
            .chain(table::texts(facts))
            .collect()
    };
    let grid =
        table::table("Runs", table::texts(["Run", "Id", "Started (UTC)", "Settings"]), runs.iter().map(row).collect());
    let lead = "Each finding is from the run that has it for the most questions. Archive a run to leave it out.";
    (!runs.is_empty()).then(|| html::section("Runs", lead, html::div("card flush", grid))).into_any()
}
