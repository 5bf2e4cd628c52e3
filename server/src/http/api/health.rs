//! The routes for a load balancer and for Prometheus.

use crate::http::{
    auth::caller::Caller,
    middleware::access::Access,
    response::ApiError,
    route::{Route, internal},
    traffic::Traffic,
};
use axum::{
    Extension,
    extract::State,
    http::{HeaderName, StatusCode, header},
};
use domain::results::run::RunStatus::*;
use runner::Context;
use std::{sync::atomic::Ordering::Relaxed, time::Duration};
use store::Store;

pub fn routes() -> Vec<Route> {
    vec![internal("GET /healthz", health).open_to(Access::Anyone), internal("GET /metrics", metrics)]
}

async fn health(State(context): State<Context>) -> Result<&'static str, ApiError> {
    context.check_home()?;
    match tokio::time::timeout(Duration::from_secs(3), context.store.ping()).await {
        Ok(Ok(())) => Ok("ok\n"),
        _ => Err(ApiError(StatusCode::SERVICE_UNAVAILABLE, "the store does not answer".into())),
    }
}

async fn metrics(
    State(store): State<Store>,
    Extension(caller): Extension<Caller>,
) -> Result<([(HeaderName, &'static str); 1], String), ApiError> {
    let Traffic { responses, microseconds } = &caller.gate.traffic;
    let (runs, mut stages, mut text) = (store.runs().await?, Vec::new(), String::new());
    for run in runs.iter().filter(|run| run.status.is_active()) {
        stages.extend(store.stages(&run.id).await?);
    }
    let mut add = |name: &str, help: &str, samples: &[(String, f64)]| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        text += &format!("# HELP throughline_{name} {help}\n# TYPE throughline_{name} {kind}\n");
        samples.iter().for_each(|(labels, value)| text += &format!("throughline_{name}{labels} {value}\n"));
    };
    let (one, label) =
        (|value: f64| [(String::new(), value)], |name: &str, value: &str| format!("{{{name}=\"{value}\"}}"));
    let statuses = [Queued, Running, Done, Cancelled, Interrupted, Paused, Failed];
    let count = |status| runs.iter().filter(|run| run.status == status).count() as f64;
    add("runs", "Runs, by status.", &statuses.map(|status| (label("status", status.name()), count(status))));
    add("traces", "Traces stored in those runs.", &one(runs.iter().map(|run| run.progress.done as f64).sum()));
    let [free, held] =
        [stages.iter().map(|stage| stage.free as f64).sum(), stages.iter().map(|stage| stage.held as f64).sum()];
    add(
        "jobs",
        "Unfinished jobs of the runs that have begun.",
        &[(label("state", "free"), free), (label("state", "held"), held)],
    );
    add("workers", "Workers that are alive.", &one(store.live_workers().await?.len() as f64));
    let by_class =
        [2, 3, 4, 5].map(|class| (label("class", &format!("{class}xx")), responses[class].load(Relaxed) as f64));
    add("http_responses_total", "Responses, by class of status.", &by_class);
    add(
        "http_seconds_total",
        "Time spent on them, up to their headers.",
        &one(microseconds.load(Relaxed) as f64 / 1e6),
    );
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text))
}
