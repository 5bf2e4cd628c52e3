//! Runs: the list, under the run that is being computed or else the newest.

use super::{frame, importing, picking, trade_off};
use crate::{
    actions::Actions,
    client::Call,
    dialogs::{Dialog, Removal},
    parts::{
        self,
        choices::{self, Choice},
        progress, reasoning, score, stepper,
    },
    route::{At, Route, Tab},
};
use domain::{
    api::views::{Overview, Paged, RunFilter, RunLabelsPatch, RunRow},
    results::run::{Run, RunStatus},
    trace::{Trace, TraceId},
};
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;

/// More charts than this would push the other runs out of sight.
const MOST_FEATURED: usize = 2;

/// A search, the archive and later pages are for finding runs, so they feature none.
pub fn featured<'a>(filter: &RunFilter, rows: &'a Paged<RunRow>) -> Option<&'a str> {
    let running = rows.rows.iter().find(|row| row.run.status == RunStatus::Running);
    let is_plain = filter.q.is_empty() && !filter.archived && !filter.deleted && rows.page == 1;
    running
        .or(rows.rows.first().filter(|row| row.run.spec.experiment.imported.is_none()))
        .filter(|_| is_plain)
        .map(|row| row.run.id.as_str())
}

pub fn page(filter: &RunFilter, rows: &Paged<RunRow>, featured: Option<&Overview>) -> AnyView {
    let shelf = |(label, archived, deleted)| {
        let href = Route::Runs(RunFilter { archived, deleted, page: 0, ..filter.clone() }).href();
        Choice::new(label, href, (archived, deleted) == (filter.archived, filter.deleted))
    };
    let nothing = rows.rows.is_empty().then(|| match (filter.q.is_empty(), filter.archived) {
        (true, _) if filter.deleted => parts::empty("No run has been deleted.", None),
        (true, false) => {
            parts::empty("There are no runs yet. The quickstart is a good first one.", Some(("New run", "/new".into())))
        }
        (true, true) => parts::empty("No run is archived.", None),
        (false, _) => parts::empty(
            "No run matches. Search looks in names, tags, models and datasets.",
            Some(("See all runs", "/".into())),
        ),
    });
    view! {
        <div class="heading">
            <h1>"Runs"</h1>
            <div class="actions">
                {search(filter)}
                {choices::pills("Show", [("Current", false, false), ("Archived", true, false), ("Deleted", false, true)].map(shelf).into())}
            </div>
        </div>
        {picking::bar()}
        {nothing}
        <ul class="runs">
            {rows.rows.iter().map(|row| if filter.deleted { deleted(&row.run) } else { entry(row, featured.filter(|overview| overview.run.id == row.run.id)) }).collect_view()}
        </ul>
        {stepper::pages(rows.page, rows.pages, |page| Route::Runs(RunFilter { page, ..filter.clone() }).href())}
        {(filter.q.is_empty() && !filter.archived && !filter.deleted && Actions::get().may_edit()).then(|| (importing::published(), importing::own_log()))}
    }
    .into_any()
}

fn search(filter: &RunFilter) -> AnyView {
    let (navigate, archived, deleted) = (use_navigate(), filter.archived, filter.deleted);
    let submit = move |event| {
        let q = parts::submitted(&event)("q");
        navigate(&Route::Runs(RunFilter { q, archived, deleted, page: 0 }).href(), Default::default());
    };
    let field = parts::renewed(filter.q.clone(), |q| {
        view! { <input type="search" name="q" value=q aria-label="Search runs" placeholder="Name, tag, model or dataset" /> }.into_any()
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
        view! { <div><span title=info.meaning.clone()>{info.title.clone()}</span>{score::figure(&run.id, metric, info.scale)}{info.variant.as_ref().map(|variant| parts::span("line quiet", variant))}</div> }
    });
    let scope = headline.first().map(|(_, metric)| {
        let dataset = if run.spec.experiment.datasets.len() > 1 { "datasets pooled" } else { &metric.cell.dataset };
        let partial = if run.status == RunStatus::Done { "" } else { " (partial)" };
        parts::span("scope", format!("{}, {dataset}{partial}", run.spec.experiment.arm(&metric.cell)))
    });
    let caution = domain::results::warning::warning_summary(warnings.iter())
        .map(|text| view! { <a class="caution" href=At::new(&run.id, Tab::Scores).href()>{text}</a> });
    view! {
        <li>
            <div class="card run">
                <div>
                    <h2><a href=At::new(&run.id, Tab::Scores).href()>{run.labels.name.clone()}</a></h2>
                    <p class="facts">
                        {progress::badge(run.status)}
                        <code>{run.id.clone()}</code>
                        <span>{format!("{} UTC", run.created_text())}</span>
                        {run.labels.tags.iter().map(tag).collect_view()}
                    </p>
                    <p class="facts">{frame::summary(run)}</p>
                    {(featured.is_none() && run.status != RunStatus::Done).then(|| progress::bar(run))}
                    {picking::tick(run)}
                    {Actions::get().may_edit().then(|| labels(run))}
                </div>
                <div class="headline">{scope}{scores.collect_view()}{caution}</div>
            </div>
            {featured.map(feature)}
        </li>
    }
    .into_any()
}

fn deleted(run: &Run) -> AnyView {
    let (actions, path) = (Actions::get(), format!("/api/runs/{}/restore", run.id));
    view! {
        <li class="card toolbar">
            <div><h2>{run.labels.name.clone()}</h2><p class="facts"><code>{run.id.clone()}</code>{frame::summary(run)}</p></div>
            {actions.may_edit().then(|| parts::button("Restore", move || actions.send(Call::with("POST", &path, &()))))}
        </li>
    }
    .into_any()
}

fn feature(overview: &Overview) -> AnyView {
    let latest = overview.latest.as_ref().map(|(place, trace)| latest(&overview.run, *place, trace));
    let mut panels = trade_off::panels(overview, &Default::default());
    let rest = (panels.len() > MOST_FEATURED).then(|| {
        let href = At::new(&overview.run.id, Tab::TradeOff).href();
        parts::paragraph("", parts::link(format!("The charts of all {} datasets", panels.len()), href))
    });
    panels.truncate(MOST_FEATURED);
    (progress::panel(&overview.run), parts::boxed("panels", (panels, latest)), rest).into_any()
}

fn latest(run: &Run, place: TraceId, trace: &Trace) -> AnyView {
    view! {
        <div class="card latest">
            <h3>{parts::link("Just measured", At::new(&run.id, Tab::Trace(place)).href())}</h3>
            <p class="facts">{run.spec.experiment.describe(&trace.cell)}</p>
            <p class="question">{trace.question.clone()}</p>
            {reasoning::marked(trace.reasoning.text.trim(), &[])}
            {reasoning::outcome(trace)}
        </div>
    }
    .into_any()
}

fn labels(run: &Run) -> AnyView {
    let actions = Actions::get();
    parts::renewed((run.id.clone(), run.labels.clone()), move |(id, labels)| {
        let consequence = "It stops if it is running, leaves every list, and its share links stop working. It can be restored from Deleted.";
        let removal = Removal {
            verb: "Delete",
            name: format!("\"{}\"", labels.name),
            consequence,
            path: format!("/api/runs/{id}"),
            can_be_undone: true,
        };
        let was = Some(labels.clone());
        let relabel =
            move |change: RunLabelsPatch| actions.send(Call::with("PATCH", format!("/api/runs/{id}"), &change));
        let archive = {
            let relabel = relabel.clone();
            move |_| relabel(RunLabelsPatch { archived: Some(!labels.archived), ..RunLabelsPatch::default() })
        };
        let save = move |event| {
            let field = parts::submitted(&event);
            let tags = field("tags").split(',').map(String::from).collect();
            relabel(RunLabelsPatch { name: Some(field("name")), tags: Some(tags), archived: None, was: was.clone() });
        };
        let form = view! {
            <form class="labels" on:submit=save>
                <label>"Name"<input name="name" required value=labels.name /></label>
                <label>"Tags, with commas between"<input name="tags" value=labels.tags.join(", ") /></label>
                <div class="actions">
                    <button class="primary">"Save"</button>
                    <button type="button" on:click=archive>{if labels.archived { "Restore" } else { "Archive" }}</button>
                    {actions.opener("Delete", move || Dialog::Confirm(removal.clone()))}
                </div>
            </form>
        };
        parts::folded("Rename, tag, archive or delete", form)
    })
}
