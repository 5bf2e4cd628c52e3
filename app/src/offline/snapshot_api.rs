//! Answers the pages' API requests from the snapshot in an HTML export.

use crate::{
    client::{ApiRequest, ApiResponse, Transport},
    route::parse_query,
};
use domain::{
    api::{
        people::CurrentUser,
        snapshot::{Snapshot, SnapshotTrace},
        views::{ChartView, Paged, RunView, TraceFilter, TraceList, TraceRow, TraceView},
    },
    experiment::Cell,
    trace::{Measurement, Trace, TraceId},
};
use futures::{FutureExt, future::BoxFuture};
use serde::Serialize;

/// Stands in for the server, for the one run in the snapshot.
pub struct SnapshotApi {
    pub snapshot: Snapshot,
    cells: Vec<Cell>,
    /// One for each of the snapshot's traces, in the same order.
    measurements: Vec<Measurement>,
}

impl Transport for SnapshotApi {
    fn send(&self, call: ApiRequest) -> BoxFuture<'static, Result<ApiResponse, String>> {
        let not_found = "this file holds the results of one run, and that page needs the Throughline that it came from";
        let body = self.answer(&call.path).filter(|_| call.method == "GET");
        futures::future::ok(
            body.map_or(ApiResponse { status: 404, body: not_found.into() }, |body| ApiResponse { status: 200, body }),
        )
        .boxed()
    }
}

fn json(value: &impl Serialize) -> Option<String> {
    serde_json::to_string(value).ok()
}

impl SnapshotApi {
    pub fn new(snapshot: Snapshot) -> Self {
        let measurements = snapshot.traces.iter().map(|entry| entry.trace.measurement()).collect();
        Self { cells: snapshot.overview.run.spec.experiment.cells(), measurements, snapshot }
    }

    /// The JSON that the server would return for a GET of this address, if the snapshot has it.
    fn answer(&self, address: &str) -> Option<String> {
        let (Snapshot { overview, curves, preparations, comments, baselines, charts, chart_contents, .. }, cells) =
            (&self.snapshot, &self.cells);
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let filter: TraceFilter = parse_query(query)?;
        let rows = || self.rows();
        let chosen = || {
            let list = TraceList::new(overview.scores.info(&filter.metric), rows());
            list.select(&filter, cells, self.snapshot.search(&filter).as_deref())
        };
        let view = |trace_id, chosen: &[TraceId]| {
            let SnapshotTrace { trace, panels, .. } = self.entry(trace_id)?.clone();
            Some(TraceView { panels, ..TraceView::among(chosen, trace_id, trace, overview.scores.tests.clone()) })
        };
        let parse_id = |cell: &str, position: &str| TraceId::parse(&format!("{cell}-{position}"));
        let rest = match path.split('/').skip(2).collect::<Vec<_>>()[..] {
            ["me"] => return json(&CurrentUser::default()),
            ["views", "evidence"] => return json(self.evidence(&parse_query(query)?)?),
            ["views", "compare"] => return json(&self.comparison(&parse_query(query)?, parse_query(query)?)?),
            ["views", "series"] => return json(&self.series(parse_query(query)?)),
            ["runs", id, "comments"] if id == overview.run.id => return json(comments),
            ["views", "runs", id, ref rest @ ..] if id == overview.run.id => rest.to_vec(),
            _ => return None,
        };
        match rest[..] {
            [] => json(&RunView { run: overview.run.clone(), charts: overview.charts.clone() }),
            ["charts", id] => {
                let entry = chart_contents.iter().find(|(chart, cell, _)| chart == id && *cell == filter.cell());
                json(&ChartView { content: entry.map(|(.., content)| content.clone()), ..charts.get(id)?.clone() })
            }
            ["overview"] => json(overview),
            ["columns"] => json(&self.snapshot.columns()),
            ["labels"] => json(&self.snapshot.labels),
            ["ratings"] => json(&self.snapshot.ratings),
            ["curves"] => json(curves),
            ["plotted"] => json(&filter.unlearning_points(cells, rows())),
            ["conditions"] => {
                json(&preparations.iter().filter(|record| record.cell == filter.cell()).collect::<Vec<_>>())
            }
            ["traces"] => {
                let page = Paged::of(chosen(), filter.page, TraceRow::PER_PAGE);
                let rows = page
                    .rows
                    .iter()
                    .map(|&trace_id| Some(TraceRow::of(trace_id, self.trace(trace_id)?, &filter.metric)));
                json(&page.with_rows(rows.collect::<Option<_>>()?))
            }
            ["traces", "first"] => {
                Some(chosen()).and_then(|chosen| json(&chosen.first().and_then(|&first| view(first, &chosen))))
            }
            ["traces", cell, position] => json(&view(parse_id(cell, position)?, &chosen())),
            ["baselines", cell, position] => {
                let entry = baselines.iter().find(|(id, _)| Some(*id) == parse_id(cell, position));
                json(&entry.and_then(|&(_, baseline)| Some((baseline, self.trace(baseline)?))))
            }
            _ => None,
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = (TraceId, &Measurement)> {
        self.snapshot.traces.iter().map(|entry| entry.id).zip(&self.measurements)
    }

    pub fn trace(&self, trace_id: TraceId) -> Option<Trace> {
        Some(self.entry(trace_id)?.trace.clone())
    }

    fn entry(&self, trace_id: TraceId) -> Option<&SnapshotTrace> {
        let traces = &self.snapshot.traces;
        Some(&traces[traces.binary_search_by_key(&trace_id, |entry| entry.id).ok()?])
    }
}
