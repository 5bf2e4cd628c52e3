//! The Groups tab: a run's scores for each value of one of the user's own columns.

use crate::{
    components::{
        choices::{self, Choice},
        filters::{self, CellChoice},
        html, score, table,
    },
    route::RunRoute,
};
use domain::{
    api::views::{ColumnValues, Overview, TraceFilter},
    experiment::catalogue::{MetricInfo, MetricRole},
    results::report::{GroupedScores, MetricRow},
    trace::FINAL_READOUT,
};
use leptos::prelude::*;

/// Leaves only the columns that divide the traces into a few groups, and chooses the first unless the address has one.
pub fn fill_defaults(filter: &mut TraceFilter, overview: &Overview, columns: &mut Vec<ColumnValues>) {
    columns.retain(|column| !column.has_more && column.values.len() > 1);
    if columns.iter().all(|column| column.name != filter.column) {
        filter.column = columns
            .iter()
            .min_by_key(|column| (column.name.contains('.'), column.values.len()))
            .map_or("", |column| &column.name)
            .into();
    }
    filters::fill_default_cell(filter, overview, None, FINAL_READOUT);
}

pub fn page(
    route: &RunRoute,
    Overview { run, scores, .. }: &Overview,
    columns: &[ColumnValues],
    grouped: Option<&GroupedScores>,
) -> AnyView {
    let Some(grouped) = grouped else {
        return html::empty_state("No column of your file divides these traces into a few groups.", None);
    };
    let (experiment, cell, by_value) = (&run.spec.experiment, route.filter.cell(), grouped.by_value());
    let find = |rows: &[MetricRow], info: &MetricInfo| {
        rows.iter().find(|row| row.cell == cell && row.metric == info.name).cloned()
    };
    let has_value = |info: &&MetricInfo| {
        by_value.values().any(|rows| find(rows, info).is_some_and(|row| row.estimate.value.is_some()))
    };
    let line = |info: &MetricInfo| {
        let figure = |(&value, rows): (&&String, &Vec<MetricRow>)| {
            let href = |show| {
                let mut items = RunRoute::items(&run.id, &cell, &info.name, show);
                items.filter.column.clone_from(&grouped.column);
                items.filter.value = if value == GroupedScores::NO_VALUE { String::new() } else { value.clone() };
                items.href()
            };
            find(rows, info).map(|row| score::figure_to(href, &row, info.scale)).into_any()
        };
        [score::meaning(info)].into_iter().chain(by_value.iter().map(figure)).collect()
    };
    let lines = scores.infos().filter(|info| info.role != MetricRole::Detail).filter(has_value).map(line).collect();
    let head = table::texts(["Score"].into_iter().chain(by_value.keys().map(|value| value.as_str())));
    let column = |ColumnValues { name, .. }: &ColumnValues| {
        Choice::filtering(name, route, |filter| filter.column.clone_from(name))
    };
    view! {
        <div class="filters">
            {filters::cell_pills(route, experiment, CellChoice::One, &experiment.datasets)}
            {choices::collapsible_pills("Column", columns.iter().map(column).collect())}
        </div>
        {html::lead(format!(
            "The scores for each value of {}. Among many groups, some intervals fail to overlap by chance alone.",
            grouped.column
        ))}
        {html::div("card flush scores", table::table(format!("Scores by {}", grouped.column), head, lines))}
    }
    .into_any()
}
