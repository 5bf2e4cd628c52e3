//! The Runs page: the list of runs, each with its main finding. One featured run shows all its findings and a chart.

use super::{import, selection};
use crate::{
    client::ApiRequest,
    components::{
        answers, buttons,
        choices::{self, Choice},
        forms, html, markup, progress, stepper,
    },
    pages::{run::layout, scores::summary},
    route::{Route, RunRoute, Tab},
    state::{AppState, Dialog},
};
use domain::{
    api::views::{Overview, Paged, RunFilter, RunRow},
    humanize::pluralize,
    results::{
        finding::Finding,
        run::{Run, RunStatus},
    },
    trace::{Trace, TraceId},
};
use leptos::prelude::*;

/// Whether the list is the plain one of current runs, and not a search, a tag, the archive or the deleted runs.
fn is_unfiltered(filter: &RunFilter) -> bool {
    *filter == RunFilter { page: filter.page, ..RunFilter::default() }
}

/// The id of the run to feature: the one that is running, or else the newest. A filtered list and the pages after the
/// first feature none, because they are for finding a run.
pub fn featured<'a>(filter: &RunFilter, rows: &'a Paged<RunRow>) -> Option<&'a str> {
    let running = rows.rows.iter().find(|row| row.run.status == RunStatus::Running);
    running.or(rows.rows.first()).filter(|_| is_unfiltered(filter) && rows.page == 1).map(|row| row.run.id.as_str())
}

/// For a search among the current runs, the same search among the archived ones.
pub fn same_in_archive(filter: &RunFilter) -> Option<RunFilter> {
    (!is_unfiltered(filter) && !filter.archived && !filter.deleted).then(|| RunFilter {
        archived: true,
        page: 0,
        ..filter.clone()
    })
}

/// `archived` is the number of archived runs that match the search too.
pub fn page(filter: &RunFilter, rows: &Paged<RunRow>, featured: Option<&Overview>, archived: usize) -> AnyView {
    let list_choice = |(label, archived, deleted)| {
        let href = Route::Runs(RunFilter { archived, deleted, page: 0, ..filter.clone() }).href();
        Choice::new(label, href, (archived, deleted) == (filter.archived, filter.deleted))
    };
    let lists = [("Current", false, false), ("Archived", true, false), ("Deleted", false, true)].map(list_choice);
    let nothing = rows.rows.is_empty().then(|| match (filter.q.is_empty() && filter.tag.is_empty(), filter.archived) {
        (true, _) if filter.deleted => html::empty_state("No run has been deleted.", None),
        (true, false) => html::empty_state(
            "There are no runs yet. The quickstart is a good first one.",
            Some(("Start the quickstart", "/new?preset=quickstart".into())),
        ),
        (true, true) => html::empty_state("No run is archived.", None),
        (false, _) => html::empty_state(
            "No run matches. Search looks in names, tags, models and datasets.",
            Some(("See all runs", "/".into())),
        ),
    });
    let in_archive = same_in_archive(filter).filter(|_| archived > 0).map(|filter| {
        html::paragraph(
            "",
            html::link(format!("Also in the archive: {}", pluralize(archived, "run")), Route::Runs(filter).href()),
        )
    });
    let tagged = (!filter.tag.is_empty()).then(|| {
        let untagged = Route::Runs(RunFilter { tag: String::new(), page: 0, ..filter.clone() }).href();
        html::div("actions", ("Tagged", html::span("tag", &filter.tag), html::link("Show every tag", untagged)))
    });
    let searched = filter.clone();
    let search_href = move |q| Route::Runs(RunFilter { q, page: 0, ..searched.clone() }).href();
    let entry = |row: &RunRow| match filter.deleted {
        true => deleted(&row.run),
        false => entry(row, featured.filter(|overview| overview.run.id == row.run.id)),
    };
    view! {
        <div class="heading">
            <h1>"Runs"</h1>
            <div class="actions">
                {forms::search("Search runs", "Name, tag, model or dataset", &filter.q, search_href)}
                {choices::pills("Show", lists.into())}
            </div>
        </div>
        {selection::bar()}
        {tagged}
        {in_archive}
        {nothing}
        <ul class="runs">{rows.rows.iter().map(entry).collect_view()}</ul>
        {stepper::pages(rows.page, rows.pages, |page| Route::Runs(RunFilter { page, ..filter.clone() }).href())}
        {(is_unfiltered(filter) && AppState::get().may_edit()).then(|| (import::published(), import::upload_log()))}
    }
    .into_any()
}

fn entry(RunRow { run, finding }: &RunRow, featured: Option<&Overview>) -> AnyView {
    let tag = |tag: &String| {
        let filter = RunFilter { tag: tag.clone(), archived: run.labels.archived, ..RunFilter::default() };
        html::anchor("tag", tag.clone(), Route::Runs(filter).href())
    };
    let (state, dialog) = (AppState::get(), Dialog::Relabel(run.id.clone(), run.labels.clone()));
    let relabel =
        state.may_edit().then(|| buttons::open_dialog(state, "Rename, tag, archive or delete", move || dialog.clone()));
    view! {
        <li>
            <div class="card run">
                <div>
                    <h2><a href=RunRoute::new(&run.id, Tab::Scores).href()>{run.labels.name.clone()}</a></h2>
                    <p class="facts">
                        {progress::badge(run.status)}
                        <code>{run.id.clone()}</code>
                        <span>{format!("{} UTC", run.created_text())}</span>
                        <span>{layout::summary(run)}</span>
                        {run.labels.tags.iter().map(tag).collect_view()}
                    </p>
                    {(featured.is_none() && run.status != RunStatus::Done).then(|| progress::bar(run))}
                </div>
                <div class="actions tools">{selection::checkbox(run)}{relabel}</div>
                {finding.as_ref().filter(|_| featured.is_none()).map(|finding| headline(run, finding))}
            </div>
            {featured.map(feature)}
        </li>
    }
    .into_any()
}

fn headline(run: &Run, finding: &Finding) -> AnyView {
    let caveats = (!finding.caveats.is_empty()).then(|| {
        html::anchor("care", pluralize(finding.caveats.len(), "caveat"), RunRoute::new(&run.id, Tab::Scores).href())
    });
    let model = (run.spec.experiment.models.len() > 1).then(|| html::span("quiet", format!("{}:", finding.subject)));
    html::paragraph(
        "headline",
        (crate::components::findings::conclusion(finding), model, html::span("", &finding.headline), caveats),
    )
}

fn deleted(run: &Run) -> AnyView {
    let (state, path) = (AppState::get(), format!("/api/runs/{}/restore", run.id));
    let restore = move || state.send(ApiRequest::with("POST", &path, &()));
    view! {
        <li class="card toolbar">
            <div>
                <h2>{run.labels.name.clone()}</h2>
                <p class="facts"><code>{run.id.clone()}</code>{layout::summary(run)}</p>
            </div>
            {state.may_edit().then(|| html::button("Restore", restore))}
        </li>
    }
    .into_any()
}

fn feature(overview: &Overview) -> AnyView {
    let latest = overview.latest.as_ref().map(|(trace_id, trace)| latest(&overview.run, *trace_id, trace));
    (progress::panel(&overview.run), summary::view(overview, latest)).into_any()
}

fn latest(run: &Run, trace_id: TraceId, trace: &Trace) -> AnyView {
    view! {
        <div class="card latest">
            <h3>{html::link("Just measured", RunRoute::new(&run.id, Tab::Trace(trace_id)).href())}</h3>
            <p class="facts">{run.spec.experiment.describe(&trace.cell)}</p>
            {markup::view("question", &trace.question, &[])}
            {markup::written(trace.reasoning.text.trim())}
            {answers::outcome(trace)}
        </div>
    }
    .into_any()
}
