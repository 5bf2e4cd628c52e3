//! Items: the traces behind a number.

use super::trade_off;
use crate::{
    parts::{
        self,
        choices::{self, Arms, Choice},
        reasoning, score, stepper, table,
    },
    route::{At, Tab},
};
use domain::{
    api::views::{Overview, Paged, ScoreFilter, TraceFilter, TraceRow},
    experiment::{
        POOLED,
        catalogue::{MetricInfo, MetricRole, Scale},
    },
    results::{report::Scores, run::Run},
    words::counted,
};
use leptos::prelude::*;

/// Fills in what the address leaves out.
pub fn complete(filter: &mut TraceFilter, Overview { run, scores, .. }: &Overview) {
    if scores.info(&filter.metric).is_none() {
        let first = trade_off::chosen(scores, "").or(scores.infos().next());
        filter.metric = first.map(|info| info.name.clone()).unwrap_or_default();
    }
    if let Some(other) = stand_in(scores, &filter.metric, &filter.dataset) {
        (filter.metric, filter.show, filter.group) = (other.name.clone(), ScoreFilter::All, String::new());
    }
    filter.metric = scores.info(&filter.metric).map_or("", MetricInfo::per_trace).into();
    let experiment = &run.spec.experiment;
    let conditions: Vec<String> = experiment.conditions().into_iter().map(|condition| condition.name).collect();
    for (field, names, all) in [
        (&mut filter.model, &experiment.models, ""),
        (&mut filter.dataset, &experiment.datasets, POOLED),
        (&mut filter.condition, &conditions, ""),
    ] {
        if field.is_empty() {
            *field = if let [only] = &names[..] { only } else { all }.into();
        }
    }
}

/// The score to list a dataset's traces by, if it has traces and `metric` applies to none of them.
fn stand_in<'a>(scores: &'a Scores, metric: &str, dataset: &str) -> Option<&'a MetricInfo> {
    let wanted = scores.info(metric).filter(|_| !scores.applies(metric, dataset))?;
    trade_off::nearest(scores, wanted, dataset)
        .or_else(|| scores.infos().find(|info| scores.applies(&info.name, dataset)))
}

/// Among all datasets, a link to each of those whose traces the list leaves out.
fn unlisted(at: &At, run: &Run, scores: &Scores, info: &MetricInfo) -> AnyView {
    let line = |dataset: &String| {
        let other = stand_in(scores, &info.name, dataset).filter(|_| at.filter.dataset == POOLED)?;
        let link = parts::link(
            format!("See them by {}", other.full_title()),
            at.filtered(|filter| filter.dataset = dataset.clone()).href(),
        );
        let words = format!("{} does not apply to the traces of {dataset}. ", info.full_title());
        Some(parts::paragraph("quiet", (words, link)))
    };
    run.spec.experiment.datasets.iter().filter_map(line).collect_view().into_any()
}

pub fn page(at: &At, Overview { run, scores, .. }: &Overview, rows: &Paged<TraceRow>) -> AnyView {
    let Some(info) = scores.info(&at.filter.metric).filter(|_| !scores.metrics.is_empty()) else {
        return score::none_yet(run);
    };
    let group = Some(&at.filter.group).filter(|group| !group.is_empty());
    let total =
        scores.find(&at.filter.cell(), &group.map_or(info.name.clone(), |group| format!("{}/{group}", info.name)));
    // Of the other hints and writers, the first score stands for the rest.
    let chunks = scores.tests.iter().flat_map(|test| test.metrics.chunk_by(|a, b| a.variant == b.variant));
    let offered = chunks
        .flat_map(|chunk| &chunk[..if chunk.contains(info) || chunk[0].variant.is_none() { chunk.len() } else { 1 }]);
    let metrics = offered
        .filter(|other| other.role != MetricRole::Detail && other.inputs.is_empty() || *other == info)
        .map(|other| {
            let href = at.filtered(|filter| {
                (filter.metric, filter.show, filter.group) = (other.name.clone(), ScoreFilter::All, String::new())
            });
            Choice::new(other.full_title(), href.href(), other == info)
        });
    let groups = scores.splits(&at.filter.cell(), &info.name).into_iter().filter_map(|row| row.group.clone());
    let groups = [("All".into(), String::new())].into_iter().chain(groups.map(|group| (group.clone(), group)));
    let groups = groups.map(|(label, group): (String, _)| Choice::filtering(label, at, |filter| filter.group = group));
    let list = match rows.total {
        0 => parts::empty("No trace matches.", Some(("Show all", At::new(&run.id, Tab::Items).href()))),
        _ => {
            let head = table::texts(["Question", &info.title, "Answer", "Status", "Steps"]);
            let lines = rows.rows.iter().map(|found| row(at, run, info, found)).collect();
            parts::boxed("card flush items", table::table("Items", head, lines))
        }
    };
    view! {
        <div class="filters">
            {choices::cell_pills(at, &run.spec.experiment, Arms::OneOrAll, &run.spec.experiment.datasets)}
            {choices::folding_pills("Score", metrics.collect())}
            {choices::folding_pills("Group", groups.collect())}
            {narrowing(at, info)}
        </div>
        <div class="beside">{total.map(|metric| score::figure(&run.id, metric, info.scale))}{score::meaning(info)}</div>
        <h2>{counted(rows.total, "trace")}</h2>
        {unlisted(at, run, scores, info)}
        {list}
        {stepper::pages(rows.page, rows.pages, |page| at.filtered(|filter| filter.page = page).href())}
    }
    .into_any()
}

fn narrowing(at: &At, info: &MetricInfo) -> AnyView {
    let scored = match info.scale {
        Scale::Rate => vec![("Scored", ScoreFilter::Scored), ("Yes", ScoreFilter::Yes), ("No", ScoreFilter::No)],
        _ => vec![("Scored", ScoreFilter::Scored)],
    };
    let shows = [("All", ScoreFilter::All)].into_iter().chain(scored).chain([("Excluded", ScoreFilter::Excluded)]);
    let shows = shows.map(|(label, show)| Choice::filtering(label, at, |filter| filter.show = show));

    (choices::pills("Show", shows.collect()), choices::order_pills(at)).into_any()
}

fn row(at: &At, run: &Run, info: &MetricInfo, row: &TraceRow) -> Vec<AnyView> {
    let question = view! {
        <a class="excerpt" href=at.on(Tab::Trace(row.place)).href()>{row.question.clone()}</a>
        {parts::span("line quiet", format!("{} · {}", row.item, run.spec.experiment.arm(&row.cell)))}
    };
    vec![
        question.into_any(),
        value(info.scale, row.score, row.excluded.as_deref()),
        reasoning::answer(row.answer.as_ref(), row.gold.as_ref(), &row.options),
        reasoning::status(row.status),
        parts::text(row.steps.to_string()),
    ]
}

/// One trace's score, or why it has none.
pub fn value(scale: Scale, score: Option<f64>, excluded: Option<&str>) -> AnyView {
    match (score, scale) {
        (None, _) => parts::span("quiet", format!("Excluded: {}", excluded.unwrap_or("it was not measured"))),
        (Some(score), Scale::Rate) => parts::text(if score == 1.0 { "yes" } else { "no" }),
        (Some(score), Scale::Count) => parts::text(score.to_string()),
        (Some(score), _) => parts::text(scale.format(score)),
    }
}
