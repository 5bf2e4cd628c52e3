//! The cards on the Runs page that import a run: from published transcripts, or from a log that the user uploads.

use crate::{
    client::ApiRequest,
    components::{html, upload},
    route::{Route, RunRoute, Tab},
    state::AppState,
};
use domain::{api::views::Release, results::run::Run};
use leptos::prelude::*;

pub fn published() -> AnyView {
    let state = AppState::get();
    let call = ApiRequest::with("POST", "/api/imports", &Release { release: "turpin".into() });
    view! {
        <div class="card toolbar">
            <div>
                <h2>"Explore a large model's unfaithful reasoning"</h2>
                <p class="quiet">
                    "GPT-3.5's transcripts from Turpin et al. (2023): a download of 35 MB, with no GPU or key."
                </p>
            </div>
            {html::button("Import the transcripts", move || state.send_then(call.clone(), open_when_imported(state)))}
        </div>
    }
    .into_any()
}

pub fn upload_log() -> AnyView {
    let state = AppState::get();
    let help = "From Inspect (.eval or .json), lm-evaluation-harness (samples_….jsonl), chat messages, or an export of Throughline's.";
    html::div(
        "card stack",
        (
            upload::file_input("Import a log of your own", help, "/api/imports/file".into(), move || {
                open_when_imported(state)
            }),
            html::paragraph("", html::link("Import any other table or JSON", Route::Import.href())),
        ),
    )
}

pub fn open_when_imported(state: AppState) -> impl FnOnce(Run) {
    let arrive = state.arrival();
    move |run| arrive(format!("Imported \"{}\".", run.labels.name), RunRoute::new(&run.id, Tab::Scores).href())
}
