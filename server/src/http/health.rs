//! The routes for a load balancer and for Prometheus.

use super::{
    access::Access,
    reply::{Bench, By, Refusal},
    routes::{Route, view},
};
use axum::{
    Extension,
    extract::State,
    http::{HeaderName, StatusCode, header},
};
use domain::results::run::RunStatus::*;
use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

pub fn routes() -> Vec<Route> {
    vec![view("GET /healthz", health).open_to(Access::Anyone), view("GET /metrics", metrics)]
}

/// Counts the responses since the server started, for `/metrics`.
#[derive(Default)]
pub struct Traffic {
    /// The counts, indexed by the first digit of the status code.
    responses: [AtomicU64; 10],
    microseconds: AtomicU64,
}

impl Traffic {
    pub fn count(&self, status: StatusCode, time: Duration) {
        self.responses[usize::from(status.as_u16() / 100)].fetch_add(1, Relaxed);
        self.microseconds.fetch_add(time.as_micros() as u64, Relaxed);
    }
}

async fn health(State(workbench): Bench) -> Result<&'static str, Refusal> {
    workbench.check_home()?;
    match tokio::time::timeout(Duration::from_secs(3), workbench.store().ping()).await {
        Ok(Ok(())) => Ok("ok\n"),
        _ => Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, "the store does not answer".into())),
    }
}

async fn metrics(
    State(workbench): Bench,
    Extension(caller): By,
) -> Result<([(HeaderName, &'static str); 1], String), Refusal> {
    let (store, Traffic { responses, microseconds }) = (workbench.store(), &caller.gate.traffic);
    let (runs, mut waves, mut text) = (store.runs().await?, Vec::new(), String::new());
    for run in runs.iter().filter(|run| run.status.is_active()) {
        waves.extend(store.stages(&run.id).await?);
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
    let [free, held] = [waves.iter().map(|own| own.free as f64).sum(), waves.iter().map(|own| own.held as f64).sum()];
    add(
        "jobs",
        "Unfinished jobs of the runs that have begun.",
        &[(label("state", "free"), free), (label("state", "held"), held)],
    );
    add("workers", "Workers that are alive.", &one(store.workers().await?.len() as f64));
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
