//! Renders a page for a notebook: as static HTML with no navigation, together with the plots that it shows.

use crate::{
    client::{ApiError, Client},
    components::chart::{Plot, PlotSink},
    pages::{PageData, load_page},
    route::{Route, parse_query},
    state::AppState,
};
use domain::{Error, Result, error::unknown_name, experiment::POOLED};
use leptos::prelude::*;
use std::sync::Arc;

pub struct Excerpt {
    /// The contents of the page's `<main>`.
    pub html: String,
    pub plots: Vec<Plot>,
}

impl Excerpt {
    /// Loads and renders the dashboard's page at `address`.
    pub async fn load(client: Client, address: &str) -> Result<Self> {
        let route = Route::of(address);
        route.iter().try_for_each(|route| check_query(route, address))?;
        let page = load_page(client.clone(), route.clone(), None).await;
        let page = page.map_err(|ApiError { status, message }| match status {
            404 => Error::NotFound(message),
            ..500 => Error::Input(message),
            _ => Error::Failure(message),
        })?;
        route.iter().try_for_each(|route| check_names(route, &page))?;
        // The state has no user, so the page is drawn as for a reader who may neither edit nor follow its links.
        Ok(Owner::new().with(|| {
            let sink = PlotSink::default();
            provide_context(client);
            provide_context(sink);
            AppState::provide(Arc::new(|_, _| ()));
            let html = page.excerpt().to_html();
            Self { html, plots: sink.0.get_value() }
        }))
    }
}

/// Refuses a misspelt filter, which would otherwise give the chart of another model or dataset than was meant.
fn check_query(route: &Route, address: &str) -> Result<()> {
    let (known, query) = (route.query_keys(), address.split_once('?').unwrap_or_default().1);
    let pairs: Vec<(String, String)> = parse_query(query).unwrap_or_default();
    match pairs.iter().find(|(key, _)| !known.contains(key)) {
        Some((key, _)) => Err(Error::Input(unknown_name("filter", key, known.iter().map(String::as_str)))),
        None => Ok(()),
    }
}

/// Refuses a filter's value that the page does not have. The dashboard would show a default in its place.
fn check_names(route: &Route, page: &PageData) -> Result<()> {
    let (filter, overview) = match (route, page) {
        (_, PageData::Series(series)) => {
            return series.unknown.clone().map_or(Ok(()), |problem| Err(Error::Input(problem)));
        }
        (Route::Run(route), PageData::Run { overview, .. }) => (&route.filter, overview),
        _ => return Ok(()),
    };
    let experiment = &overview.run.spec.experiment;
    let pooled = (experiment.datasets.len() > 1).then(|| POOLED.to_string());
    for (kind, asked, known) in [
        ("model", &filter.model, experiment.models.clone()),
        ("dataset", &filter.dataset, experiment.datasets.iter().cloned().chain(pooled).collect()),
        ("condition", &filter.condition, experiment.conditions().into_iter().map(|condition| condition.name).collect()),
        ("metric", &filter.metric, overview.scores.infos().map(|info| info.name.clone()).collect()),
    ] {
        if !asked.is_empty() && !known.contains(asked) {
            return Err(Error::Input(unknown_name(kind, asked, known.iter().map(String::as_str))));
        }
    }
    Ok(())
}
