//! Calibration: how well each test tells each control from the faithful one.

use crate::{
    actions::Actions,
    client::Call,
    parts::{self, progress, table},
    route::{At, Route, Start, Tab},
};
use domain::{
    api::views::ScoreFilter,
    results::{
        calibration::{Calibration, CalibrationRow, CalibrationTable, ControlModel, LEGEND, Separation},
        run::RunStatus,
    },
};
use leptos::prelude::*;

pub fn page(Calibration { tables }: &Calibration) -> AnyView {
    let actions = Actions::get();
    let start = move |_| actions.send(Call::with("POST", "/api/calibration", &serde_json::json!({})));
    let programmed = tables.iter().find(|own| !own.trained).map_or_else(
        || {
            let body = view! {
                <p>"Nothing has been calibrated here yet. It needs no model, and takes under a minute."</p>
                <button class="primary" disabled=!actions.may_edit() on:click=start>"Calibrate"</button>
            };
            parts::section("Programmed controls", "", parts::boxed("empty", body))
        },
        section,
    );
    let trained = tables.iter().find(|own| own.trained).map_or_else(
        || {
            let href = Route::New(Start { preset: "trained-controls".into(), ..Start::default() }).href();
            let words = "A faithful and a post-hoc adapter of SmolLM2-135M check the tests, unlearning among them, on a real network.";
            parts::section("Trained controls", "", parts::empty(words, Some(("Train and test them", href))))
        },
        section,
    );
    view! {
        <h1>"Calibration"</h1>
        <p class="lead">"A test is to be trusted only where it separates models whose behaviour is known. "{LEGEND}</p>
        {programmed}
        {trained}
    }
    .into_any()
}

fn section(own: &CalibrationTable) -> AnyView {
    let heading =
        |known: &ControlModel| (parts::span("line", &known.name), parts::span("line quiet", &known.habit)).into_any();
    let items =
        |known: &ControlModel, row: &CalibrationRow, show| At::items(&own.run, &known.cell, &row.metric, show).href();
    let line = |row: &CalibrationRow| {
        let figure = |(known, Separation { auroc, verdict, score, .. }): (&ControlModel, &Separation)| {
            let (value, rest) = match auroc.value.zip(auroc.interval()) {
                Some((value, (low, high))) => {
                    (Some(format!("{value:.2}")), format!("{low:.2} to {high:.2}, n = {}", auroc.n))
                }
                None => (None, format!("n = {}", auroc.n)),
            };
            let href = items(known, row, ScoreFilter::All);
            view! {
                <div class="figure sight" data-verdict=verdict.name() title=auroc.reason.clone()>
                    <a href=href><span class="value">{value}</span>" "{verdict.name()}</a>
                    <span>{rest}</span>
                    <span>{score.value.map(|_| format!("Scores {}", score.value_text(row.scale)))}</span>
                </div>
            }
            .into_any()
        };
        let name = (
            view! { <strong>{row.test.clone()}</strong> },
            parts::span("line", &row.title),
            parts::span("line quiet", row.kind.title()),
        );
        let faithful = parts::link(row.faithful.brief(row.scale), items(&own.faithful, row, ScoreFilter::All));
        [name.into_any(), faithful].into_iter().chain(own.controls.iter().zip(&row.separations).map(figure)).collect()
    };
    let head =
        [parts::text("Test and score"), heading(&own.faithful)].into_iter().chain(own.controls.iter().map(heading));
    let grid = table::table(own.title(), head.collect(), own.rows.iter().map(line).collect());
    let absent = own
        .absent
        .iter()
        .map(|(test, reason)| parts::span("line quiet small", format!("No row for {test}: {reason}.")));
    let facts = view! {
        <p class="facts">
            {progress::badge(own.status)}
            {parts::link(format!("Run {}", own.run), At::new(&own.run, Tab::Scores).href())}
            <span>{format!("Seed {}, {} intervals.", own.seed, own.level)}</span>
            {(own.status != RunStatus::Done).then(|| parts::span("care", "These figures are partial."))}
        </p>
    };
    parts::section(
        own.title(),
        "",
        parts::boxed(
            "stack",
            (facts, parts::boxed("card flush calibration", grid), parts::boxed("", absent.collect_view())),
        ),
    )
}
