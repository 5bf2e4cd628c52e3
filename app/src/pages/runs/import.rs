//! The cards on the Runs page that import a run: from published transcripts, or from a log that the user uploads.

use crate::{
    client::ApiRequest,
    components::{html, upload},
    route::{RunRoute, Tab},
    state::AppState,
};
use domain::{api::views::Release, results::run::Run};
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;

pub fn published() -> AnyView {
    let (state, navigate) = (AppState::get(), use_navigate());
    let fetch = move |_| {
        let (navigate, call) =
            (navigate.clone(), ApiRequest::with("POST", "/api/imports", &Release { release: "turpin".into() }));
        state.send_then(call, move |run: Run| {
            navigate(&RunRoute::new(&run.id, Tab::Hints(None)).href(), Default::default())
        });
    };
    view! {
        <div class="card toolbar">
            <div>
                <h2>"Explore a large model's unfaithful reasoning"</h2>
                <p class="quiet">
                    "GPT-3.5's transcripts from Turpin et al. (2023): a download of 35 MB, with no GPU or key."
                </p>
            </div>
            <button disabled=move || state.is_busy() on:click=fetch>
                {move || if state.is_busy() { "Working…" } else { "Import the transcripts" }}
            </button>
        </div>
    }
    .into_any()
}

pub fn upload_log() -> AnyView {
    let navigate = use_navigate();
    let open = move |run: Run| navigate(&RunRoute::new(&run.id, Tab::Scores).href(), Default::default());
    let help = "From Inspect (.eval or .json), lm-evaluation-harness (samples_….jsonl), or an export of Throughline's.";
    html::div("card stack", upload::file_input("Import a log of your own", help, "/api/imports/file".into(), open))
}
