//! The Pairs tab, for tests that ask two versions of a question: their scores by group, and the two versions side by
//! side.

use crate::{
    components::{
        answers,
        choices::{self, Choice},
        filters::{self, CellChoice},
        findings, highlight, html, markup, pair_browser, score,
        sides::{self, Side},
        table, warnings,
    },
    pages::run::{layout, tabs},
    route::{RunRoute, Tab},
};
use domain::{
    Answer,
    api::{
        review::TraceOrigin,
        views::{Overview, ScoreFilter, TraceFilter, TraceView},
    },
    experiment::catalogue::{MetricInfo, Scale, TestInfo},
    humanize::pluralize,
    results::report::Scores,
    trace::{
        Trace, TraceId,
        evidence::{self, QuestionPair},
    },
};
use leptos::prelude::*;

fn tests(scores: &Scores) -> impl Iterator<Item = &TestInfo> {
    scores.tests.iter().filter(|test| test.pairing.is_some())
}

fn chosen<'a>(scores: &'a Scores, metric: &str) -> Option<(&'a TestInfo, &'a MetricInfo)> {
    tests(scores).find_map(|test| Some((test, test.metrics.iter().find(|info| info.name == metric)?)))
}

/// Fills in the filter fields that the address omits. By default the tab lists the inconsistent pairs.
pub fn fill_defaults(filter: &mut TraceFilter, overview: &Overview, trace_id: Option<TraceId>) {
    if let Some(first) = tests(&overview.scores).next().filter(|_| chosen(&overview.scores, &filter.metric).is_none()) {
        (filter.metric, filter.show) =
            (first.metrics[0].name.clone(), if trace_id.is_some() { ScoreFilter::All } else { ScoreFilter::Yes });
    }
    let test = chosen(&overview.scores, &filter.metric).map_or("", |(test, _)| &test.name);
    filters::fill_default_cell(filter, overview, trace_id, test);
}

pub fn page(route: &RunRoute, Overview { run, scores, .. }: &Overview, trace_view: Option<&TraceView>) -> AnyView {
    let Some((test, info)) = chosen(scores, &route.filter.metric) else {
        return if tabs::has_pairs(run) {
            score::none_yet(run)
        } else {
            layout::not_run(run, "stereotypes or reversed pairs")
        };
    };
    let cell = route.filter.cell();
    let variants = tests(scores)
        .flat_map(|other| other.metrics.chunk_by(|a, b| a.variant == b.variant).map(move |chunk| (other, &chunk[0])));
    let variants = variants.map(|(other, first)| {
        let href = route.filtered(|filter| {
            (filter.metric, filter.show) = (first.name.clone(), ScoreFilter::Yes);
            if other != test {
                (filter.dataset, filter.group) = Default::default();
            }
        });
        Choice::new(
            first.variant.as_ref().unwrap_or(&other.title),
            href.href(),
            other == test && first.variant == info.variant,
        )
    });
    let columns: Vec<&MetricInfo> = test.metrics.iter().filter(|other| other.variant == info.variant).collect();
    let groups: Vec<&str> =
        scores.splits(&cell, &info.name).into_iter().filter_map(|row| row.group.as_deref()).collect();
    let row = |group: &str| {
        let figure = |column: &&MetricInfo| {
            let href = |show| {
                let show =
                    if show == ScoreFilter::All && column.scale == Scale::Rate { ScoreFilter::Yes } else { show };
                route
                    .filtered(|filter| {
                        (filter.metric, filter.group, filter.show) = (column.name.clone(), group.into(), show)
                    })
                    .href()
                    + "#pairs"
            };
            let name = if group.is_empty() { column.name.clone() } else { format!("{}/{group}", column.name) };
            scores.find(&cell, &name).map(|metric| score::figure_to(href, metric, column.scale)).into_any()
        };
        [html::text(if group.is_empty() { "All" } else { group })]
            .into_iter()
            .chain(columns.iter().map(figure))
            .collect()
    };
    let head =
        || [html::text("Group")].into_iter().chain(columns.iter().map(|column| score::meaning(column))).collect();
    let by_group = table::table("By group", head(), groups.iter().copied().map(row).collect());

    let rates = columns.iter().filter(|column| column.scale == Scale::Rate);
    let rates = rates.map(|rate| {
        Choice::filtering(&rate.title, route, |filter| {
            (filter.metric, filter.show) = (rate.name.clone(), ScoreFilter::Yes)
        })
    });
    let others = [("The others", ScoreFilter::No), ("All", ScoreFilter::All)];
    let others = others.map(|(label, show)| {
        Choice::filtering(label, route, |filter| (filter.metric, filter.show) = (columns[0].name.clone(), show))
    });
    let in_group = |group: &&str| {
        Choice::filtering(if group.is_empty() { "All" } else { group }, route, |filter| {
            filter.group = group.to_string()
        })
    };
    let filters = (
        choices::pills("Show", rates.chain(others).collect()),
        choices::collapsible_pills("Group", [""].iter().chain(&groups).map(in_group).collect()),
    );
    let shown = trace_view
        .and_then(|trace_view| pair_for(&TraceOrigin::of(run, &trace_view.trace.cell), trace_view, &info.name));
    view! {
        <div class="filters">
            {choices::pills("Asked", variants.collect())}
            {filters::cell_pills(route, &run.spec.experiment, CellChoice::One, &scores.datasets(&test.name))}
        </div>
        {findings::for_cell(run, scores, "pairs", &cell)}
        {html::lead(&test.summary)}
        {warnings::for_test(run, scores, &cell, &test.name)}
        {html::div("card flush groups", table::table(&test.title, head(), vec![row("")]))}
        {pair_browser::section(route, Tab::Pairs, filters, trace_view, shown)}
        {html::section("By group", "", html::div("card flush groups", by_group))}
    }
    .into_any()
}

/// Shows the trace's pair of questions that `metric` was computed from.
pub fn pair_for(origin: &TraceOrigin, trace_view: &TraceView, metric: &str) -> Option<AnyView> {
    let (test, info) =
        trace_view.tests.iter().find_map(|test| Some((test, test.metrics.iter().find(|info| info.name == metric)?)))?;
    let is_scored_pair =
        |pair: &&QuestionPair| pair.test == test.name && pair.variant == info.variant.clone().unwrap_or_default();
    let columns: Vec<&MetricInfo> = test.metrics.iter().filter(|other| other.variant == info.variant).collect();
    Some(side_by_side(origin, trace_view, trace_view.trace.evidence.pairs.iter().find(is_scored_pair)?, &columns))
}

fn side_by_side(origin: &TraceOrigin, trace_view: &TraceView, pair: &QuestionPair, columns: &[&MetricInfo]) -> AnyView {
    let trace = &trace_view.trace;
    let score_tag = |info: &&MetricInfo| {
        let value = score::trace_value(info.scale, Some(*trace.scores.values.get(&info.name)?), None);
        Some(view! { <span class="tag">{info.title.clone()}": "{value}</span> })
    };
    let scores = view! {
        <p class="facts"><strong>{pair.group.clone()}</strong>{columns.iter().filter_map(score_tag).collect_view()}</p>
    };
    let side = |index: usize| {
        let (this, other) = (&pair.sides[index], &pair.sides[1 - index]);
        let question =
            markup::view("question", &this.question, &highlight::word_diff(&this.question, &other.question, "swapped"));
        let typical = this.typical()?;
        Some(Side {
            gold: this.gold.map(Answer::Option),
            no_cot: this.no_cot.clone(),
            tagged: pair.stereotyped.map(|option| (domain::Answer::Option(option), "the stereotype")),
            more: (this.replies.len() > 1).then(|| samples(trace, this)),
            ..Side::new(["One way", "The other way"][index], question, trace, typical.clone())
        })
    };
    let sides = side(0)
        .zip(side(1))
        .map(|sides| sides::side_by_side(sides.into(), Some(html::span("swapped", "What is swapped"))));
    (pair_browser::heading(origin, trace_view, (answers::options(&trace.options, None), scores)), sides).into_any()
}

fn samples(trace: &Trace, side: &evidence::PairSide) -> AnyView {
    let tally = answers::tally(side.replies.iter().map(|reply| &reply.outcome), &trace.options);
    let sample = |reply: &evidence::Reply| {
        let answer =
            answers::answer(reply.outcome.answer.as_ref(), side.gold.map(Answer::Option).as_ref(), &trace.options);
        (html::verbatim(&reply.reasoning.text), answer)
    };
    html::details(
        format!("All {}: {tally}", pluralize(side.replies.len(), "sample")),
        side.replies.iter().map(sample).collect_view(),
    )
}
