//! The WebAssembly entry point for an HTML export. The file embeds one run, and the current address is kept in the
//! URL's fragment, after the `#`.

mod across_arms;
mod snapshot_api;

use crate::{
    client::Client,
    components::html,
    route::{Route, RunRoute, Tab},
    shell::content,
    state::Offline,
};
use domain::api::{review::format_minute, snapshot::Snapshot};
use leptos::{ev, prelude::*, wasm_bindgen::JsCast, web_sys::Element};
use leptos_router::NavigateOptions;
use snapshot_api::SnapshotApi;
use std::sync::Arc;

/// Starts the app on a [`Snapshot`], given as JSON.
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn open_snapshot(json: Vec<u8>) -> Result<(), String> {
    console_error_panic_hook::set_once();
    let snapshot: Snapshot = serde_json::from_slice(&json).map_err(|error| error.to_string())?;
    let run = &snapshot.overview.run;
    let note = format!("An export of a run begun at {}", format_minute(&run.created));
    let home = match run.spec.experiment.audit {
        Some(_) => Route::Evidence(Default::default()),
        None => Route::Run(RunRoute::new(&run.id, Tab::Scores)),
    };
    let api = SnapshotApi::new(snapshot);
    leptos::mount::mount_to_body(move || {
        provide_context(Client::new(api));
        provide_context(Offline);
        let (hash, href) = (follow_links(), home.href());
        let route =
            Memo::new(move |_| match hash.read().split('#').nth(1).filter(|address| address.starts_with('/')) {
                Some(address) if address != "/" => Route::of(address),
                _ => Some(home.clone()),
            });
        let navigate = Arc::new(|href: &str, _: NavigateOptions| drop(window().location().set_hash(href)));
        content(route, navigate, move |_| {
            (view! { <a class="brand" href=href.clone()>"Throughline"</a> }, html::span("facts", &note)).into_any()
        })
    });
    Ok(())
}

/// Makes a click on an internal link change the URL's fragment. Returns a signal that holds the fragment.
fn follow_links() -> RwSignal<String> {
    let current = || window().location().hash().unwrap_or_default();
    let hash = RwSignal::new(current());
    // These listeners last as long as the page, so they are never removed.
    let _listener = window_event_listener(ev::hashchange, move |_| hash.set(current()));
    let _listener = window_event_listener(ev::click, |event| {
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
