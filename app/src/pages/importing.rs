//! On the Runs page: making a run from published transcripts, or from a log of the user's own.

use crate::{
    actions::Actions,
    client::Call,
    parts,
    route::{At, Tab},
};
use domain::{api::views::Release, results::run::Run};
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;

pub fn published() -> AnyView {
    let (actions, navigate) = (Actions::get(), use_navigate());
    let fetch = move |_| {
        let (navigate, call) =
            (navigate.clone(), Call::with("POST", "/api/imports", &Release { release: "turpin".into() }));
        actions
            .send_then(call, move |run: Run| navigate(&At::new(&run.id, Tab::Hints(None)).href(), Default::default()));
    };
    view! {
        <div class="card toolbar">
            <div>
                <h2>"Explore a large model's unfaithful reasoning"</h2>
                <p class="quiet">"GPT-3.5's transcripts from Turpin et al. (2023): a download of 35 MB, with no GPU or key."</p>
            </div>
            <button disabled=move || actions.is_busy() on:click=fetch>
                {move || if actions.is_busy() { "Working…" } else { "Import the transcripts" }}
            </button>
        </div>
    }
    .into_any()
}

pub fn own_log() -> AnyView {
    let navigate = use_navigate();
    let open = move |run: Run| navigate(&At::new(&run.id, Tab::Scores).href(), Default::default());
    let help = "From Inspect (.eval or .json), lm-evaluation-harness (samples_….jsonl), or an export of Throughline's.";
    parts::boxed("card stack", parts::file_input("Import a log of your own", help, "/api/imports/file".into(), open))
}
