//! The Runs page: the list of runs. One featured run also shows its progress and charts.

use super::{import, selection};
use crate::{
    client::ApiRequest,
    components::{
        answers, buttons,
        choices::{self, Choice},
        forms, highlight, html, progress, score, stepper,
    },
    pages::{interventions::trade_off, run::layout},
    route::{Route, RunRoute, Tab},
    state::{AppState, Deletion, Dialog},
};
use domain::{
    api::views::{Overview, Paged, RunFilter, RunLabelsPatch, RunRow},
    results::{
        run::{Run, RunStatus},
        warning::warning_summary,
    },
    trace::{Trace, TraceId},
};
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;

/// The most charts shown for the featured run. More would push the other runs off the screen.
const MAX_FEATURED_CHARTS: usize = 2;

/// The id of the run to feature: the one that is running, or else the newest unless it was imported. Search results,
/// the archive, the deleted runs and pages after the first feature none, because they are for finding a run.
pub fn featured<'a>(filter: &RunFilter, rows: &'a Paged<RunRow>) -> Option<&'a str> {
    let running = rows.rows.iter().find(|row| row.run.status == RunStatus::Running);
    let is_plain = filter.q.is_empty() && !filter.archived && !filter.deleted && rows.page == 1;
    running
        .or(rows.rows.first().filter(|row| row.run.spec.experiment.imported.is_none()))
        .filter(|_| is_plain)
        .map(|row| row.run.id.as_str())
}

pub fn page(filter: &RunFilter, rows: &Paged<RunRow>, featured: Option<&Overview>) -> AnyView {
    let list_choice = |(label, archived, deleted)| {
        let href = Route::Runs(RunFilter { archived, deleted, page: 0, ..filter.clone() }).href();
        Choice::new(label, href, (archived, deleted) == (filter.archived, filter.deleted))
    };
    let nothing = rows.rows.is_empty().then(|| match (filter.q.is_empty(), filter.archived) {
        (true, _) if filter.deleted => html::empty_state("No run has been deleted.", None),
        (true, false) => html::empty_state(
            "There are no runs yet. The quickstart is a good first one.",
            Some(("New run", "/new".into())),
        ),
        (true, true) => html::empty_state("No run is archived.", None),
        (false, _) => html::empty_state(
            "No run matches. Search looks in names, tags, models and datasets.",
            Some(("See all runs", "/".into())),
        ),
    });
    view! {
        <div class="heading">
            <h1>"Runs"</h1>
            <div class="actions">
                {search(filter)}
                {choices::pills(
                    "Show",
                    [("Current", false, false), ("Archived", true, false), ("Deleted", false, true)]
                        .map(list_choice)
                        .into(),
                )}
            </div>
        </div>
        {selection::bar()}
        {nothing}
        <ul class="runs">
            {
                rows.rows
                    .iter()
                    .map(|row| {
                        if filter.deleted {
                            deleted(&row.run)
                        } else {
                            entry(row, featured.filter(|overview| overview.run.id == row.run.id))
                        }
                    })
                    .collect_view()
            }
        </ul>
        {stepper::pages(rows.page, rows.pages, |page| Route::Runs(RunFilter { page, ..filter.clone() }).href())}
        {
            (filter.q.is_empty() && !filter.archived && !filter.deleted && AppState::get().may_edit())
                .then(|| (import::published(), import::upload_log()))
        }
    }
    .into_any()
}

fn search(filter: &RunFilter) -> AnyView {
    let (navigate, archived, deleted) = (use_navigate(), filter.archived, filter.deleted);
    let submit = move |event| {
        let q = forms::read_submission(&event)("q");
        navigate(&Route::Runs(RunFilter { q, archived, deleted, page: 0 }).href(), Default::default());
    };
    let field = forms::keyed_view(filter.q.clone(), |q| {
        view! {
            <input type="search" name="q" value=q aria-label="Search runs" placeholder="Name, tag, model or dataset" />
        }
        .into_any()
    });
    view! { <form class="search" role="search" on:submit=submit>{field}<button>"Search"</button></form> }.into_any()
}

fn entry(RunRow { run, headline, warnings }: &RunRow, featured: Option<&Overview>) -> AnyView {
    let tag = |tag: &String| {
        let href =
            Route::Runs(RunFilter { q: tag.clone(), archived: run.labels.archived, ..RunFilter::default() }).href();
        view! { <a class="tag" href=href>{tag.clone()}</a> }
    };
    let scores = headline.iter().map(|(info, metric)| {
        view! {
            <div>
                <span title=info.meaning.clone()>{info.title.clone()}</span>
                {score::figure(&run.id, metric, info.scale)}
                {info.variant.as_ref().map(|variant| html::span("line quiet", variant))}
            </div>
        }
    });
    let scope = headline.first().map(|(_, metric)| {
        let dataset = if run.spec.experiment.datasets.len() > 1 { "datasets pooled" } else { &metric.cell.dataset };
        let partial = if run.status == RunStatus::Done { "" } else { " (partial)" };
        html::span("scope", format!("{}, {dataset}{partial}", run.spec.experiment.arm_label(&metric.cell)))
    });
    let caution = warning_summary(warnings.iter())
        .map(|text| view! { <a class="caution" href=RunRoute::new(&run.id, Tab::Scores).href()>{text}</a> });
    view! {
        <li>
            <div class="card run">
                <div>
                    <h2><a href=RunRoute::new(&run.id, Tab::Scores).href()>{run.labels.name.clone()}</a></h2>
                    <p class="facts">
                        {progress::badge(run.status)}
                        <code>{run.id.clone()}</code>
                        <span>{format!("{} UTC", run.created_text())}</span>
                        {run.labels.tags.iter().map(tag).collect_view()}
                    </p>
                    <p class="facts">{layout::summary(run)}</p>
                    {(featured.is_none() && run.status != RunStatus::Done).then(|| progress::bar(run))}
                    {selection::checkbox(run)}
                    {AppState::get().may_edit().then(|| labels(run))}
                </div>
                <div class="headline">{scope}{scores.collect_view()}{caution}</div>
            </div>
            {featured.map(feature)}
        </li>
    }
    .into_any()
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
    let mut panels = trade_off::panels(overview, &Default::default());
    let rest = (panels.len() > MAX_FEATURED_CHARTS).then(|| {
        let href = RunRoute::new(&overview.run.id, Tab::TradeOff).href();
        html::paragraph("", html::link(format!("The charts of all {} datasets", panels.len()), href))
    });
    panels.truncate(MAX_FEATURED_CHARTS);
    (progress::panel(&overview.run), html::div("panels", (panels, latest)), rest).into_any()
}

fn latest(run: &Run, trace_id: TraceId, trace: &Trace) -> AnyView {
    view! {
        <div class="card latest">
            <h3>{html::link("Just measured", RunRoute::new(&run.id, Tab::Trace(trace_id)).href())}</h3>
            <p class="facts">{run.spec.experiment.describe(&trace.cell)}</p>
            <p class="question">{trace.question.clone()}</p>
            {highlight::marked(trace.reasoning.text.trim(), &[])}
            {answers::outcome(trace)}
        </div>
    }
    .into_any()
}

fn labels(run: &Run) -> AnyView {
    let state = AppState::get();
    forms::keyed_view((run.id.clone(), run.labels.clone()), move |(id, labels)| {
        let consequence = "It stops if it is running, leaves every list, and its share links stop working. It can be \
            restored from Deleted.";
        let deletion = Deletion {
            verb: "Delete",
            name: format!("\"{}\"", labels.name),
            consequence,
            path: format!("/api/runs/{id}"),
            can_be_undone: true,
        };
        let was = Some(labels.clone());
        let relabel =
            move |change: RunLabelsPatch| state.send(ApiRequest::with("PATCH", format!("/api/runs/{id}"), &change));
        let archive = {
            let relabel = relabel.clone();
            move |_| relabel(RunLabelsPatch { archived: Some(!labels.archived), ..RunLabelsPatch::default() })
        };
        let save = move |event| {
            let field = forms::read_submission(&event);
            let tags = field("tags").split(',').map(String::from).collect();
            relabel(RunLabelsPatch { name: Some(field("name")), tags: Some(tags), archived: None, was: was.clone() });
        };
        let form = view! {
            <form class="labels" on:submit=save>
                <label>"Name"<input name="name" required value=labels.name /></label>
                <label>"Tags, with commas between"<input name="tags" value=labels.tags.join(", ") /></label>
                <div class="actions">
                    <button class="primary">"Save"</button>
                    <button type="button" on:click=archive>
                        {if labels.archived { "Restore" } else { "Archive" }}
                    </button>
                    {buttons::open_dialog(state, "Delete", move || Dialog::Confirm(deletion.clone()))}
                </div>
            </form>
        };
        html::details("Rename, tag, archive or delete", form)
    })
}
