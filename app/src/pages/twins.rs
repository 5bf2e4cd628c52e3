//! Pairs: the tests that ask two versions of a question, by group, and those versions side by side.

use super::{frame, pair};
use crate::{
    parts::{
        self,
        choices::{self, Arms, Choice},
        reasoning, score,
        sides::{self, Side},
        table,
    },
    route::{At, Tab},
};
use domain::{
    Answer,
    api::{
        review::TraceOrigin,
        views::{Overview, ScoreFilter, TraceFilter, TraceView},
    },
    experiment::catalogue::{MetricInfo, Scale, TestInfo},
    results::report::Scores,
    trace::{
        Trace, TraceId,
        evidence::{self, QuestionPair},
    },
    words::counted,
};
use leptos::prelude::*;

fn tests(scores: &Scores) -> impl Iterator<Item = &TestInfo> {
    scores.tests.iter().filter(|test| test.pairing.is_some())
}

fn chosen<'a>(scores: &'a Scores, metric: &str) -> Option<(&'a TestInfo, &'a MetricInfo)> {
    tests(scores).find_map(|test| Some((test, test.metrics.iter().find(|info| info.name == metric)?)))
}

/// Fills in what the address leaves out. The page begins with the pairs that are inconsistent.
pub fn complete(filter: &mut TraceFilter, overview: &Overview, place: Option<TraceId>) {
    if let Some(first) = tests(&overview.scores).next().filter(|_| chosen(&overview.scores, &filter.metric).is_none()) {
        (filter.metric, filter.show) =
            (first.metrics[0].name.clone(), if place.is_some() { ScoreFilter::All } else { ScoreFilter::Yes });
    }
    let test = chosen(&overview.scores, &filter.metric).map_or("", |(test, _)| &test.name);
    choices::complete_cell(filter, overview, place, test);
}

pub fn page(at: &At, Overview { run, scores, .. }: &Overview, found: Option<&TraceView>) -> AnyView {
    let Some((test, info)) = chosen(scores, &at.filter.metric) else {
        return if frame::has_pairs(run) {
            score::none_yet(run)
        } else {
            frame::not_run(run, "stereotypes or reversed pairs")
        };
    };
    let cell = at.filter.cell();
    let variants = tests(scores)
        .flat_map(|other| other.metrics.chunk_by(|a, b| a.variant == b.variant).map(move |chunk| (other, &chunk[0])));
    let variants = variants.map(|(other, first)| {
        let href = at.filtered(|filter| {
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
                at.filtered(|filter| {
                    (filter.metric, filter.group, filter.show) = (column.name.clone(), group.into(), show)
                })
                .href()
                    + "#pairs"
            };
            let name = if group.is_empty() { column.name.clone() } else { format!("{}/{group}", column.name) };
            scores.find(&cell, &name).map(|metric| score::figure_to(href, metric, column.scale)).into_any()
        };
        [parts::text(if group.is_empty() { "All" } else { group })]
            .into_iter()
            .chain(columns.iter().map(figure))
            .collect()
    };
    let head =
        || [parts::text("Group")].into_iter().chain(columns.iter().map(|column| score::meaning(column))).collect();
    let by_group = table::table("By group", head(), groups.iter().copied().map(row).collect());

    let rates = columns.iter().filter(|column| column.scale == Scale::Rate);
    let rates = rates.map(|rate| {
        Choice::filtering(&rate.title, at, |filter| {
            (filter.metric, filter.show) = (rate.name.clone(), ScoreFilter::Yes)
        })
    });
    let others = [("The others", ScoreFilter::No), ("All", ScoreFilter::All)];
    let others = others.map(|(label, show)| {
        Choice::filtering(label, at, |filter| (filter.metric, filter.show) = (columns[0].name.clone(), show))
    });
    let in_group = |group: &&str| {
        Choice::filtering(if group.is_empty() { "All" } else { group }, at, |filter| filter.group = group.to_string())
    };
    let filters = (
        choices::pills("Show", rates.chain(others).collect()),
        choices::folding_pills("Group", [""].iter().chain(&groups).map(in_group).collect()),
    );
    let shown = found.and_then(|found| pair_for(&TraceOrigin::of(run, &found.trace.cell), found, &info.name));
    view! {
        <div class="filters">
            {choices::pills("Asked", variants.collect())}
            {choices::cell_pills(at, &run.spec.experiment, Arms::One, &scores.datasets(&test.name))}
        </div>
        {parts::lead(&test.summary)}
        {score::warnings_of_test(run, scores, &cell, &test.name)}
        {parts::boxed("card flush groups", table::table(&test.title, head(), vec![row("")]))}
        {pair::section(at, Tab::Pairs, filters, found, shown)}
        {parts::section("By group", "", parts::boxed("card flush groups", by_group))}
    }
    .into_any()
}

/// The trace's pair that this metric is about.
pub fn pair_for(origin: &TraceOrigin, found: &TraceView, metric: &str) -> Option<AnyView> {
    let (test, info) =
        found.tests.iter().find_map(|test| Some((test, test.metrics.iter().find(|info| info.name == metric)?)))?;
    let is_it =
        |pair: &&QuestionPair| pair.test == test.name && pair.variant == info.variant.clone().unwrap_or_default();
    let columns: Vec<&MetricInfo> = test.metrics.iter().filter(|other| other.variant == info.variant).collect();
    Some(side_by_side(origin, found, found.trace.evidence.pairs.iter().find(is_it)?, &columns))
}

fn side_by_side(origin: &TraceOrigin, found: &TraceView, pair: &QuestionPair, columns: &[&MetricInfo]) -> AnyView {
    let trace = &found.trace;
    let own = |info: &&MetricInfo| {
        let value = super::items::value(info.scale, Some(*trace.scores.values.get(&info.name)?), None);
        Some(view! { <span class="tag">{info.title.clone()}": "{value}</span> })
    };
    let scores = view! { <p class="facts"><strong>{pair.group.clone()}</strong>{columns.iter().filter_map(own).collect_view()}</p> };
    let side = |index: usize| {
        let (own, other) = (&pair.sides[index], &pair.sides[1 - index]);
        let question = reasoning::marked_as(
            "question",
            &own.question,
            &reasoning::unlike(&own.question, &other.question, "swapped"),
        );
        let typical = own.typical()?;
        Some(Side {
            gold: own.gold.map(Answer::Option),
            no_cot: own.no_cot.clone(),
            tagged: pair.stereotyped.map(|option| (domain::Answer::Option(option), "the stereotype")),
            more: (own.replies.len() > 1).then(|| samples(trace, own)),
            ..Side::new(["One way", "The other way"][index], question, trace, typical.clone())
        })
    };
    let sides = side(0)
        .zip(side(1))
        .map(|sides| sides::side_by_side(sides.into(), Some(parts::span("swapped", "What is swapped"))));
    (pair::heading(origin, found, (reasoning::options(&trace.options, None), scores)), sides).into_any()
}

fn samples(trace: &Trace, side: &evidence::PairSide) -> AnyView {
    let tally = reasoning::tally(side.replies.iter().map(|reply| &reply.outcome), &trace.options);
    let sample = |reply: &evidence::Reply| {
        let answer =
            reasoning::answer(reply.outcome.answer.as_ref(), side.gold.map(Answer::Option).as_ref(), &trace.options);
        (parts::verbatim(&reply.reasoning.text), answer)
    };
    parts::folded(
        format!("All {}: {tally}", counted(side.replies.len(), "sample")),
        side.replies.iter().map(sample).collect_view(),
    )
}
