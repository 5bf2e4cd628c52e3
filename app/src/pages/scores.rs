//! Run: every test's scores for every cell, the warnings, and what they were computed from.

use super::provenance;
use crate::parts::{self, score, table};
use domain::{catalogue::TestInfo, experiment::Cell, report::POOLED, view::Overview};
use leptos::prelude::*;

pub fn page(overview: &Overview) -> AnyView {
    let Overview { run, scores, .. } = overview;
    if scores.metrics.is_empty() {
        return (score::none_yet(run), provenance::section(overview)).into_any();
    }
    let warnings = score::warnings(run, scores, |_| true);
    let warnings = (!warnings.is_empty())
        .then(|| parts::section("Before you trust these", "", parts::boxed("warnings", warnings)));
    let guide = format!(
        "Under each value are its {} interval and the number of traces. Select a value to see its items. A verdict \
         compares a condition with its baseline on the same items.",
        run.spec.experiment.statistics.level()
    );
    view! {
        {warnings}
        <p class="lead">{guide}</p>
        {scores.tests.iter().map(|test| section(overview, test)).collect_view()}
        {provenance::section(overview)}
    }
    .into_any()
}

fn section(Overview { run, scores, .. }: &Overview, test: &TestInfo) -> AnyView {
    let cells = scores.cells();
    let heading = |cell: &&Cell| {
        let dataset = if cell.dataset == POOLED { "All datasets" } else { &cell.dataset };
        (parts::span("line", dataset), parts::span("line quiet", run.spec.experiment.arm(cell))).into_any()
    };
    let rows = test.metrics.iter().map(|info| {
        let value = |cell: &&Cell| {
            let figure = scores.find(cell, &info.name).map(|metric| score::figure(&run.id, metric, info.scale));
            (figure, scores.difference(cell, &info.name).map(|found| score::verdict(found, info.scale))).into_any()
        };
        [score::meaning(info)].into_iter().chain(cells.iter().map(value)).collect()
    });
    let head = [parts::text("Score")].into_iter().chain(cells.iter().map(heading)).collect();
    parts::section(
        &test.title,
        &test.summary,
        parts::boxed("card flush scores", table::table(&test.title, head, rows.collect())),
    )
}
