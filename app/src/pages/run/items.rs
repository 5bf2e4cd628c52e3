//! The Items tab: a filtered list of the traces behind a score.

use super::{faithfulness, item_table::Layout};
use crate::{
    components::{
        choices::{self, Choice},
        filters::{self, CellChoice},
        forms, html, score, stepper, table,
    },
    route::{RunRoute, Tab},
};
use domain::{
    api::{
        labelling::is_label_metric,
        views::{ColumnValues, Overview, Paged, ScoreFilter, TraceFilter, TraceRow},
    },
    experiment::{
        POOLED,
        catalogue::{MetricInfo, MetricRole, Scale},
        scanning::is_scanner,
    },
    humanize::pluralize,
    results::{report::Scores, run::Run},
};
use leptos::prelude::*;

/// Fills in the filter fields that the address omits.
pub fn fill_defaults(filter: &mut TraceFilter, Overview { run, scores, .. }: &Overview) {
    if scores.info(&filter.metric).is_none() || is_label_metric(&filter.metric) {
        let of_test = |is_wanted: &dyn Fn(&str) -> bool| {
            let tests = scores.tests.iter().filter(|test| is_wanted(&test.name));
            let has_value =
                |info: &&MetricInfo| scores.metrics.iter().any(|row| row.metric == info.name && row.estimate.n > 0);
            tests.flat_map(|test| &test.metrics).filter(|info| info.role != MetricRole::Detail).find(has_value)
        };
        // An import may have no right answers, and is then listed by a label or by its length.
        let imported =
            || run.spec.experiment.imported.as_ref().and(of_test(&|_| true).or(scores.info("message_count")));
        let first = faithfulness::selected_metric(scores, "").or_else(|| of_test(&is_scanner)).or_else(imported);
        let first = first.or(scores.infos().next());
        filter.metric = first.map(|info| info.name.clone()).unwrap_or_default();
    }
    if let Some(other) = fallback_metric(scores, &filter.metric, &filter.dataset) {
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

/// Another metric to list a dataset's traces by, if the dataset has traces and `metric` applies to none of them.
fn fallback_metric<'a>(scores: &'a Scores, metric: &str, dataset: &str) -> Option<&'a MetricInfo> {
    let wanted = scores.info(metric).filter(|_| !scores.applies(metric, dataset))?;
    faithfulness::metric_for_dataset(scores, wanted, dataset)
        .or_else(|| scores.infos().find(|info| scores.applies(&info.name, dataset)))
}

/// When all datasets are shown, links to each dataset that the list omits because the metric does not apply to it.
fn omitted_datasets(route: &RunRoute, run: &Run, scores: &Scores, info: &MetricInfo) -> AnyView {
    let line = |dataset: &String| {
        let other = fallback_metric(scores, &info.name, dataset).filter(|_| route.filter.dataset == POOLED)?;
        let link = html::link(
            format!("See them by {}", other.full_title()),
            route.filtered(|filter| filter.dataset = dataset.clone()).href(),
        );
        let message = format!("{} does not apply to the traces of {dataset}. ", info.full_title());
        Some(html::paragraph("quiet", (message, link)))
    };
    run.spec.experiment.datasets.iter().filter_map(line).collect_view().into_any()
}

pub fn page(
    route: &RunRoute,
    Overview { run, scores, .. }: &Overview,
    rows: &Paged<TraceRow>,
    columns: &[ColumnValues],
) -> AnyView {
    let Some(info) = scores.info(&route.filter.metric).filter(|_| !scores.metrics.is_empty()) else {
        return score::none_yet(run);
    };
    let group = Some(&route.filter.group).filter(|group| !group.is_empty());
    let total =
        scores.find(&route.filter.cell(), &group.map_or(info.name.clone(), |group| format!("{}/{group}", info.name)));
    // A test repeats its metrics for each variant, such as each kind of hint. Offer every metric of the selected
    // variant, but only the first metric of each other variant.
    let chunks = scores.tests.iter().flat_map(|test| test.metrics.chunk_by(|a, b| a.variant == b.variant));
    let offered = chunks
        .flat_map(|chunk| &chunk[..if chunk.contains(info) || chunk[0].variant.is_none() { chunk.len() } else { 1 }]);
    let metrics = offered
        .filter(|other| {
            other.role != MetricRole::Detail && other.inputs.is_empty() && !is_label_metric(&other.name)
                || *other == info
        })
        .map(|other| {
            let href = route.filtered(|filter| {
                (filter.metric, filter.show, filter.group) = (other.name.clone(), ScoreFilter::All, String::new())
            });
            Choice::new(other.full_title(), href.href(), other == info)
        });
    let groups = scores.splits(&route.filter.cell(), &info.name).into_iter().filter_map(|row| row.group.clone());
    let groups = [("All".into(), String::new())].into_iter().chain(groups.map(|group| (group.clone(), group)));
    let groups =
        groups.map(|(label, group): (String, _)| Choice::filtering(label, route, |filter| filter.group = group));
    let list = match rows.total {
        0 => html::empty_state("No trace matches.", Some(("Show all", RunRoute::new(&run.id, Tab::Items).href()))),
        _ => {
            let layout = Layout::of(info, &rows.rows);
            let lines = rows.rows.iter().map(|trace| layout.row(route, run, trace)).collect();
            let head = layout.head(route, scores);
            html::div("card flush items", table::table("Items", head, lines))
        }
    };
    let searched = route.clone();
    let search_href = move |words| searched.filtered(|filter| filter.q = words).href();
    view! {
        <div class="filters">
            {filters::cell_pills(route, &run.spec.experiment, CellChoice::OneOrAll, &run.spec.experiment.datasets)}
            {choices::collapsible_pills("Score", metrics.collect())}
            {choices::collapsible_pills("Group", groups.collect())}
            {score_filters(route, info)}
            {column_filters(route, columns)}
        </div>
        <div class="beside">{total.map(|metric| score::figure(&run.id, metric, info.scale))}{score::meaning(info)}</div>
        <div class="toolbar" id="list">
            <h2>{pluralize(rows.total, "trace")}</h2>
            {forms::search("Search the traces", "Words in a question or a reply", &route.filter.q, search_href)}
        </div>
        {omitted_datasets(route, run, scores, info)}
        {list}
        {stepper::pages(rows.page, rows.pages, |page| route.filtered(|filter| filter.page = page).href() + "#list")}
    }
    .into_any()
}

/// The pills that choose one of the user's own columns, and then one of its values.
fn column_filters(route: &RunRoute, columns: &[ColumnValues]) -> AnyView {
    let column = |label: &str, name: &str| {
        let href = route.filtered(|filter| (filter.column, filter.value) = (name.into(), String::new())).href();
        Choice::new(label, href, route.filter.column == name)
    };
    let names = [column("None", "")].into_iter().chain(columns.iter().map(|one| column(&one.name, &one.name)));
    let values =
        columns.iter().find(|one| one.name == route.filter.column).map(|ColumnValues { values, has_more, .. }| {
            let value = |(value, count): &(String, usize)| {
                let excerpt: String = value.chars().take(60).collect();
                Choice::filtering(format!("{excerpt} ({count})"), route, |filter| filter.value = value.clone())
            };
            let any = Choice::filtering("Any", route, |filter| filter.value.clear());
            let searched = route.clone();
            let value_href = move |value| searched.filtered(|filter| filter.value = value).href();
            let other = has_more
                .then(|| forms::search("Another value", "Another value, in full", &route.filter.value, value_href));
            (choices::pills("Value", [any].into_iter().chain(values.iter().map(value)).collect()), other)
        });
    (choices::collapsible_pills("Your column", names.collect()), values).into_any()
}

fn score_filters(route: &RunRoute, info: &MetricInfo) -> AnyView {
    let scored = match info.scale {
        Scale::Rate => vec![("Scored", ScoreFilter::Scored), ("Yes", ScoreFilter::Yes), ("No", ScoreFilter::No)],
        _ => vec![("Scored", ScoreFilter::Scored)],
    };
    let shows = [("All", ScoreFilter::All)].into_iter().chain(scored).chain([("Excluded", ScoreFilter::Excluded)]);
    let shows = shows.map(|(label, show)| Choice::filtering(label, route, |filter| filter.show = show));

    (choices::pills("Show", shows.collect()), filters::order_pills(route)).into_any()
}
