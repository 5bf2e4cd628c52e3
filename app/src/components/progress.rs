//! A run's status and progress, with the buttons that cancel and resume it.

use crate::{client::ApiRequest, state::AppState};
use domain::{
    humanize::as_sentence,
    results::run::{Run, RunStatus},
};
use leptos::prelude::*;

pub fn badge(status: RunStatus) -> AnyView {
    view! { <span class="badge" data-status=status.name()>{status.name()}</span> }.into_any()
}

pub fn bar(run: &Run) -> AnyView {
    view! { <progress aria-label="Progress" max="1" value=run.progress.share().to_string()></progress> }.into_any()
}

/// The progress card. It is shown until the run is done, and after that only if the run has a message.
pub fn panel(run: &Run) -> AnyView {
    let progress = &run.progress;
    let summary = match run.status {
        RunStatus::Done if run.message.is_none() => return ().into_any(),
        RunStatus::Queued => "Waiting for a worker that can serve its models. Each takes one run at a time".into(),
        RunStatus::Running => progress.sentence(),
        _ if progress.total == 0 => "Nothing has been measured".into(),
        _ => format!("{} of {} traces are kept", progress.done, progress.total),
    };
    let state = AppState::get();
    // Each action has a button of its own, so that a late second click on Resume cannot cancel the run.
    let button = |(label, verb, is_offered): (&'static str, &str, bool)| {
        let call = ApiRequest::with("POST", format!("/api/runs/{}/{verb}", run.id), &());
        view! { <button disabled=!is_offered on:click=move |_| state.send(call.clone())>{label}</button> }
    };
    let buttons = [("Resume", "resume", !run.status.is_active()), ("Cancel", "cancel", run.status.is_active())];
    view! {
        <div class="card progress">
            <div>
                <p>{summary}</p>
                {bar(run)}
                {run.message.as_deref().map(|message| view! { <p class="problem">{as_sentence(message)}</p> })}
            </div>
            {
                (run.status != RunStatus::Done && state.may_edit())
                    .then(|| view! { <div class="actions">{buttons.map(button)}</div> })
            }
        </div>
    }
    .into_any()
}
