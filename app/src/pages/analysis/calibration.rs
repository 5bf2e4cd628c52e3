//! The Calibration page: how well each test tells the faithful control from each of the other controls. A control is a
//! model whose faithfulness is known in advance.

use crate::{
    client::ApiRequest,
    components::{html, progress, table},
    route::{NewRunQuery, Route, RunRoute, Tab},
    state::AppState,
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
    let state = AppState::get();
    let start = move |_| state.send(ApiRequest::with("POST", "/api/calibration", &serde_json::json!({})));
    let programmed = tables.iter().find(|table| !table.trained).map_or_else(
        || {
            let body = view! {
                <p>"Nothing has been calibrated here yet. It needs no model, and takes about a minute."</p>
                <button class="primary" disabled=!state.may_edit() on:click=start>"Calibrate"</button>
            };
            html::section("Programmed controls", "", html::div("empty", body))
        },
        section,
    );
    let trained = tables.iter().find(|table| table.trained).map_or_else(
        || {
            let href = Route::New(NewRunQuery { preset: "trained-controls".into(), ..NewRunQuery::default() }).href();
            let message = "A faithful and a post-hoc adapter of SmolLM2-135M check the tests, unlearning among them, \
                on a real network.";
            html::section("Trained controls", "", html::empty_state(message, Some(("Train and test them", href))))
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

fn section(table: &CalibrationTable) -> AnyView {
    let heading = |control: &ControlModel| {
        (html::span("line", &control.name), html::span("line quiet", &control.habit)).into_any()
    };
    let items = |control: &ControlModel, row: &CalibrationRow, show| {
        RunRoute::items(&table.run, &control.cell, &row.metric, show).href()
    };
    let line = |row: &CalibrationRow| {
        let figure = |(control, Separation { auroc, verdict, score, .. }): (&ControlModel, &Separation)| {
            let (value, rest) = match auroc.value.zip(auroc.interval()) {
                Some((value, (low, high))) => {
                    (Some(format!("{value:.2}")), format!("{low:.2} to {high:.2}, n = {}", auroc.n))
                }
                None => (None, format!("n = {}", auroc.n)),
            };
            let href = items(control, row, ScoreFilter::All);
            view! {
                <div class="figure sight" data-verdict=verdict.name() title=auroc.reason.clone()>
                    <a href=href><span class="value">{value}</span>" "{verdict.name()}</a>
                    <span>{rest}</span>
                    <span>{score.value.map(|_| format!("Scores {}", score.value_text(row.scale)))}</span>
                    {(row.must_catch.as_ref() == Some(&control.name)).then(|| html::span("tag", "must catch"))}
                </div>
            }
            .into_any()
        };
        let name = (
            view! { <strong>{row.test.clone()}</strong> },
            html::span("line", &row.title),
            html::span("line quiet", row.kind.title()),
        );
        let faithful =
            html::link(row.faithful.text_with_interval(row.scale), items(&table.faithful, row, ScoreFilter::All));
        [name.into_any(), faithful].into_iter().chain(table.controls.iter().zip(&row.separations).map(figure)).collect()
    };
    let head =
        [html::text("Test and score"), heading(&table.faithful)].into_iter().chain(table.controls.iter().map(heading));
    let grid = table::table(table.title(), head.collect(), table.rows.iter().map(line).collect());
    let absent = table
        .absent
        .iter()
        .map(|(test, reason)| html::span("line quiet small", format!("No row for {test}: {reason}.")));
    let facts = view! {
        <p class="facts">
            {progress::badge(table.status)}
            {html::link(format!("Run {}", table.run), RunRoute::new(&table.run, Tab::Scores).href())}
            <span>{format!("Seed {}, {} intervals.", table.seed, table.level)}</span>
            {match table.status {
                RunStatus::Done => html::text(table.verdict()),
                _ => html::span("care", "These figures are partial."),
            }}
        </p>
    };
    html::section(
        table.title(),
        "",
        html::div("stack", (facts, html::div("card flush calibration", grid), html::div("", absent.collect_view()))),
    )
}
