//! The entry point of an exported page. Its one run is in the file, and its address is after the `#`.

use crate::{
    Call, Client, Reply, Source,
    actions::Offline,
    route::{At, Route, Tab},
    shell::content,
};
use domain::{
    api::{
        people::CurrentUser,
        review::minute,
        snapshot::Snapshot,
        views::{ChartView, Paged, RunView, TraceFilter, TraceRow, TraceView},
    },
    experiment::Cell,
    results::content::Content,
    trace::{Measurement, Trace, TraceId},
};
use futures::{FutureExt, future::BoxFuture};
use leptos::{ev, prelude::*, wasm_bindgen::JsCast, web_sys::Element};
use serde::Serialize;
use std::collections::BTreeMap;

#[wasm_bindgen::prelude::wasm_bindgen]
pub fn open_snapshot(json: Vec<u8>) -> Result<(), String> {
    console_error_panic_hook::set_once();
    let snapshot: Snapshot = serde_json::from_slice(&json).map_err(|error| error.to_string())?;
    let run = &snapshot.overview.run;
    let (home, note) = (At::new(&run.id, Tab::Scores), format!("An export of a run begun at {}", minute(&run.created)));
    let measurements = snapshot.traces.iter().map(|(_, trace, _)| trace.measurement()).collect();
    let source = Embedded { cells: run.spec.experiment.cells(), measurements, snapshot };
    leptos::mount::mount_to_body(move || {
        provide_context(Client::new(source));
        provide_context(Offline);
        let (hash, href) = (follow_links(), home.href());
        let route =
            Memo::new(move |_| match hash.read().split('#').nth(1).filter(|address| address.starts_with('/')) {
                Some(address) if address != "/" => Route::of(address),
                _ => Some(Route::Run(home.clone())),
            });
        content(route, move |_| {
            (view! { <a class="brand" href=href.clone()>"Throughline"</a> }, crate::parts::span("facts", &note))
                .into_any()
        })
    });
    Ok(())
}

/// Turns a click on one of our links into a change of the fragment, which it gives as a signal.
fn follow_links() -> RwSignal<String> {
    let current = || window().location().hash().unwrap_or_default();
    let hash = RwSignal::new(current());
    let _for_ever = window_event_listener(ev::hashchange, move |_| hash.set(current()));
    let _for_ever = window_event_listener(ev::click, |event| {
        let link = event.target().and_then(|target| target.dyn_into::<Element>().ok()?.closest("a[href]").ok()?);
        let Some((link, href)) = link.and_then(|link| link.get_attribute("href").map(|href| (link, href))) else {
            return;
        };
        event.prevent_default();
        if href.starts_with('/') {
            let _shown = window().location().set_hash(&href);
        }
        match href.split_once('#').and_then(|(_, id)| document().get_element_by_id(id)) {
            Some(target) => target.scroll_into_view(),
            None if link.has_attribute("noscroll") => {}
            None => window().scroll_to_with_x_and_y(0.0, 0.0),
        }
    });
    hash
}

struct Embedded {
    snapshot: Snapshot,
    cells: Vec<Cell>,
    /// One for each trace.
    measurements: Vec<Measurement>,
}

impl Source for Embedded {
    fn send(&self, call: Call) -> BoxFuture<'static, Result<Reply, String>> {
        let absent = "this file holds the results of one run, and that page needs the Throughline that it came from";
        let answer = self.answer(&call.path).filter(|_| call.method == "GET");
        futures::future::ok(
            answer.map_or(Reply { status: 404, body: absent.into() }, |body| Reply { status: 200, body }),
        )
        .boxed()
    }
}

fn json(value: &impl Serialize) -> Option<String> {
    serde_json::to_string(value).ok()
}

impl Embedded {
    /// As the server's route of this address would.
    fn answer(&self, address: &str) -> Option<String> {
        let (Snapshot { overview, curves, preparations, comments, baselines, charts, chart_contents, .. }, cells) =
            (&self.snapshot, &self.cells);
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let filter: TraceFilter = serde_urlencoded::from_str(query).ok()?;
        let rows = || self.snapshot.traces.iter().map(|(place, ..)| *place).zip(&self.measurements);
        let chosen = || filter.choose(cells, &overview.scores.tests, rows());
        let view = |place, chosen: &[TraceId]| {
            let (_, trace, panels) = self.entry(place)?.clone();
            Some(TraceView { panels, ..TraceView::among(chosen, place, trace, overview.scores.tests.clone()) })
        };
        let place = |cell: &str, position: &str| TraceId::of_id(&format!("{cell}-{position}"));
        let rest = match path.split('/').skip(2).collect::<Vec<_>>()[..] {
            ["me"] => return json(&CurrentUser::default()),
            ["runs", id, "comments"] if id == overview.run.id => return json(comments),
            ["views", "runs", id, ref rest @ ..] if id == overview.run.id => rest.to_vec(),
            _ => return None,
        };
        match rest[..] {
            [] => json(&RunView { run: overview.run.clone(), charts: overview.charts.clone() }),
            ["charts", id] => {
                let found = chart_contents.iter().find(|(chart, cell, _)| chart == id && *cell == filter.cell());
                json(&ChartView { content: found.map(|(.., content)| content.clone()), ..charts.get(id)?.clone() })
            }
            ["overview"] => json(overview),
            ["curves"] => json(curves),
            ["plotted"] => json(&filter.plot(cells, rows())),
            ["conditions"] => json(&preparations.iter().filter(|own| own.cell == filter.cell()).collect::<Vec<_>>()),
            ["traces"] => {
                let page = Paged::of(chosen(), filter.page, TraceRow::PER_PAGE);
                let rows = page.rows.iter().map(|&place| Some(TraceRow::of(place, self.trace(place)?, &filter.metric)));
                json(&page.with_rows(rows.collect::<Option<_>>()?))
            }
            ["traces", "first"] => {
                Some(chosen()).and_then(|chosen| json(&chosen.first().and_then(|&first| view(first, &chosen))))
            }
            ["traces", cell, position] => json(&view(place(cell, position)?, &chosen())),
            ["baselines", cell, position] => {
                let found = baselines.iter().find(|(own, _)| Some(*own) == place(cell, position));
                json(&found.and_then(|&(_, baseline)| Some((baseline, self.trace(baseline)?))))
            }
            _ => None,
        }
    }

    fn trace(&self, place: TraceId) -> Option<Trace> {
        Some(self.entry(place)?.1.clone())
    }

    fn entry(&self, place: TraceId) -> Option<&(TraceId, Trace, BTreeMap<String, Content>)> {
        let traces = &self.snapshot.traces;
        Some(&traces[traces.binary_search_by_key(&place, |(own, ..)| *own).ok()?])
    }
}
