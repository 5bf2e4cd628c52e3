//! Fetches everything that a route shows in one step, so that a page never mixes one address with another's data.

use super::{
    data::{PageData, TabData},
    evals::{hints, question_pairs},
    interventions::{baseline_diff::ConditionData, sweep, training},
    new_run::questions,
    run::{groups, items},
    runs::list,
    team::review::ReviewData,
};
use crate::{
    client::{ApiError, Client},
    components::filters,
    route::{Route, RunRoute, Tab, query_params, with_query},
};
use domain::{
    api::{
        people::{CurrentUser, UserRole},
        review::Comment,
        views::{ColumnValues, Overview, Paged, RunRow, TraceFilter, TraceView},
    },
    experiment::catalogue::Catalogue,
    results::model_evidence::EvidenceQuery,
    trace::TraceId,
};

/// Fetches a route's data. `None` means that the address matched no route.
pub async fn load_page(client: Client, route: Option<Route>, user: Option<&CurrentUser>) -> Result<PageData, ApiError> {
    let has_role = |role| user.is_some_and(|user| user.has_role(role));
    match route.ok_or_else(|| not_found("There is no page at this address."))? {
        Route::Runs(filter) => {
            let rows: Paged<RunRow> = client.view(&with_query("/runs", query_params(&filter))).await?;
            let featured = match list::featured(&filter, &rows) {
                Some(id) => Some(client.view(&format!("/runs/{id}/overview")).await?),
                None => None,
            };
            let archived = match list::same_in_archive(&filter) {
                Some(filter) => client.view::<Paged<RunRow>>(&with_query("/runs", query_params(&filter))).await?.total,
                None => 0,
            };
            Ok(PageData::Runs { filter, rows, featured, archived })
        }
        Route::New(_) | Route::Import if has_role(UserRole::Viewer) && !has_role(UserRole::Editor) => {
            Err(ApiError { status: 403, message: "Only an editor can start a run. Ask an owner for that role.".into() })
        }
        Route::New(query) => {
            let catalogue: Catalogue = client.view("/catalogue").await?;
            let toml = if !query.test.is_empty() {
                let tested = EvidenceQuery { model: query.model.clone(), condition: query.condition.clone() };
                client.view(&with_query(&format!("/drafts/{}", query.test), query_params(&tested))).await?
            } else if query.from.is_empty() && query.preset.is_empty() {
                questions::START.into()
            } else if query.from.is_empty() {
                let preset = catalogue.presets.iter().find(|preset| preset.name == query.preset);
                preset.ok_or_else(|| not_found("There is no such preset."))?.toml.clone()
            } else {
                let copied = client.view::<Overview>(&format!("/runs/{}/overview", query.from)).await?.toml;
                Some(copied)
                    .filter(|toml| !toml.is_empty())
                    .ok_or_else(|| not_found("An imported run has no experiment to copy."))?
            };
            Ok(PageData::New { query, catalogue, toml })
        }
        // The page needs no data, but asking for some sends a visitor who has not signed in to do so.
        Route::Import => client.view::<Catalogue>("/catalogue").await.map(|_| PageData::Import),
        Route::Run(mut route) => {
            // Somebody who cannot label or rate, such as the holder of a link to those tabs, gets their results.
            route.tab = match route.tab {
                Tab::Label if !has_role(UserRole::Editor) => Tab::Agreement,
                Tab::Rate if !has_role(UserRole::Editor) => Tab::Plausibility,
                Tab::Scan if !has_role(UserRole::Editor) => Tab::Scores,
                tab => tab,
            };
            load_run(&client, route).await
        }
        Route::Compare(query, _) if query.a.is_empty() || query.b.is_empty() => {
            Err(not_found("Pick two runs to compare on the Runs page."))
        }
        Route::Compare(query, cursor) => Ok(PageData::Compare {
            comparison: client.view(&Route::Compare(query.clone(), cursor).href()).await?,
            query,
        }),
        evidence @ Route::Evidence(_) => Ok(PageData::Evidence(client.view(&evidence.href()).await?)),
        Route::Calibration => Ok(PageData::Calibration(client.view("/calibration").await?)),
        Route::Reviews => Ok(PageData::Reviews(client.get("/api/reviews").await?)),
        Route::Review(id, slide, focus) => {
            // The version is read first. If the review changes in between, the page is then loaded once more.
            let live = client.view(&format!("/reviews/{id}/live")).await?;
            Ok(PageData::Review(Box::new(ReviewData {
                review: client.view(&format!("/reviews/{id}")).await?,
                live,
                slide,
                focus,
            })))
        }
        Route::People => {
            let is_owner = has_role(UserRole::Owner);
            let credentials = client.get("/api/credentials").await?;
            Ok(PageData::People {
                credentials,
                people: if is_owner { client.get("/api/people").await? } else { Vec::new() },
            })
        }
        Route::Join(secret) => Ok(PageData::Join(client.view(&format!("/invitations/{secret}")).await?, secret)),
        Route::NoLink => {
            Err(not_found("This link is wrong, has expired or has been revoked. Ask whoever sent it for another."))
        }
        series @ Route::Series(_) => Ok(PageData::Series(client.view(&series.href()).await?)),
    }
}

async fn load_run(client: &Client, mut route: RunRoute) -> Result<PageData, ApiError> {
    let base = format!("/runs/{}", route.run);
    let trace = async |trace_id: Option<TraceId>, filter: &TraceFilter| {
        let which = trace_id.map_or("first".into(), |TraceId { cell, position }| format!("{cell}/{position}"));
        let path = with_query(&format!("{base}/traces/{which}"), query_params(filter));
        client.view::<Option<Box<TraceView>>>(&path).await
    };
    let comments = async || client.get::<Vec<Comment>>(&format!("/api{base}/comments")).await;
    match route.tab {
        Tab::Comments => {
            return Ok(PageData::Comments { run: client.view(&base).await?, comments: comments().await?, route });
        }
        Tab::Trace(trace_id) => {
            let trace_view =
                trace(Some(trace_id), &route.filter).await?.ok_or_else(|| not_found("There is no such trace."))?;
            let mut comments = comments().await?;
            comments.retain(|comment| comment.remark.trace == Some(trace_id.id()));
            return Ok(PageData::Trace { run: client.view(&base).await?, trace_view, comments, route });
        }
        Tab::Label => {
            let queue = client.view(&with_query(&format!("{base}/queue"), query_params(&route.cursor))).await?;
            return Ok(PageData::Label { run: client.view(&base).await?, queue, route });
        }
        Tab::Agreement => {
            let summary = client.view(&format!("{base}/labels")).await?;
            return Ok(PageData::Agreement { run: client.view(&base).await?, summary, route });
        }
        Tab::Rate => {
            let queue = client.view(&with_query(&format!("{base}/unrated"), query_params(&route.cursor))).await?;
            return Ok(PageData::Rate { run: client.view(&base).await?, queue, route });
        }
        Tab::Plausibility => {
            let summary = client.view(&format!("{base}/ratings")).await?;
            return Ok(PageData::Plausibility { run: client.view(&base).await?, summary, route });
        }
        _ => {}
    }
    let overview: Box<Overview> = client.view(&format!("{base}/overview")).await?;
    let load_condition = async |trace_id: Option<TraceId>, filter: &TraceFilter| -> Result<ConditionData, ApiError> {
        let (trace_view, mut baseline) = (trace(trace_id, filter).await?, None);
        if let Some(TraceId { cell, position }) = trace_view.as_ref().map(|trace_view| trace_view.place) {
            baseline = client.view(&format!("{base}/baselines/{cell}/{position}")).await?;
        }
        Ok(ConditionData {
            records: client.view(&with_query(&format!("{base}/conditions"), query_params(filter))).await?,
            trace_view,
            baseline,
        })
    };
    let tab_data = match route.tab {
        Tab::Sweep(trace_id) => {
            sweep::fill_defaults(&mut route.filter, &overview, trace_id);
            TabData::Sweep(load_condition(trace_id, &route.filter).await?)
        }
        Tab::Training(trace_id) => {
            training::fill_defaults(&mut route.filter, &overview, trace_id);
            TabData::Training(load_condition(trace_id, &route.filter).await?)
        }
        Tab::Scores | Tab::Comments | Tab::Trace(_) | Tab::Label | Tab::Agreement | Tab::Rate | Tab::Plausibility => {
            TabData::Scores
        }
        Tab::Unlearning => {
            filters::fill_default_cell(&mut route.filter, &overview, None, domain::model::unlearning::TEST);
            let cell_path = |view: &str| with_query(&format!("{base}/{view}"), query_params(&route.filter));
            TabData::Unlearning(client.view(&cell_path("conditions")).await?, client.view(&cell_path("plotted")).await?)
        }
        Tab::Pairs(trace_id) => {
            question_pairs::fill_defaults(&mut route.filter, &overview, trace_id);
            TabData::Pairs(trace(trace_id, &route.filter).await?)
        }
        Tab::Chart => {
            filters::fill_default_cell(&mut route.filter, &overview, None, domain::trace::FINAL_READOUT);
            let path = with_query(&format!("{base}/charts/{}", route.chart), query_params(&route.filter));
            TabData::Chart(client.view(&path).await?)
        }
        Tab::Scan => TabData::Scan,
        Tab::Groups => {
            let mut columns: Vec<ColumnValues> = client.view(&format!("{base}/columns")).await?;
            groups::fill_defaults(&mut route.filter, &overview, &mut columns);
            let path = with_query(&format!("{base}/groups"), query_params(&route.filter));
            TabData::Groups(columns.clone(), if columns.is_empty() { None } else { Some(client.view(&path).await?) })
        }
        Tab::TradeOff => TabData::TradeOff,
        Tab::Curves => TabData::Curves(client.view(&format!("{base}/curves")).await?),
        Tab::Hints(trace_id) => {
            hints::fill_defaults(&mut route.filter, &overview, trace_id);
            TabData::Hints(trace(trace_id, &route.filter).await?)
        }
        Tab::Items => {
            items::fill_defaults(&mut route.filter, &overview);
            let rows = client.view(&with_query(&format!("{base}/traces"), query_params(&route.filter))).await?;
            TabData::Items(rows, client.view(&format!("{base}/columns")).await?)
        }
    };
    Ok(PageData::Run { route, overview, tab_data })
}

fn not_found(message: &str) -> ApiError {
    ApiError { status: 404, message: message.into() }
}
