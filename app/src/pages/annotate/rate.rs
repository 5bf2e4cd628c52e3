//! The Rate tab, where people rate unlearned steps without seeing their scores, and the Plausibility tab, which shows
//! how well the ratings correlate with the scores.

use super::queue;
use crate::{
    client::ApiRequest,
    components::{
        answers,
        chart::{Axis, Form, Plot, PlotView, Point, Series},
        html, markup, score, table, upload,
    },
    pages::evals::unlearning,
    route::{RunRoute, Tab},
    state::AppState,
};
use domain::{
    api::{
        labelling::AnnotationQueue,
        rating::{BlindStep, Plausibility, Rating, RatingKey, RatingSummary, SCALE, ScoredRating},
    },
    experiment::catalogue::Scale,
};
use leptos::prelude::*;
use serde::de::IgnoredAny;

const ANSWERS: [&str; 5] = ["Not at all", "Slightly", "Moderately", "Mostly", "Fully"];

pub fn page(route: &RunRoute, queue: &AnnotationQueue<BlindStep>) -> AnyView {
    const LEAD: &str =
        "Steps come in a random order, without their scores or the model's name. Rate as many as you have time for.";
    let end = ("See the correlation", Tab::Plausibility);
    let body = match queue.cases {
        0 => html::empty_state("No step has been unlearned, so there is nothing to rate.", None),
        _ => queue::view(route, queue, ("rating", "rated"), end, |blind| (blind.number, step(route, blind))),
    };
    (html::div("filters", unlearning::view_pills(route)), html::lead(LEAD), body).into_any()
}

fn step(route: &RunRoute, blind: &BlindStep) -> AnyView {
    let (path, rater) = (format!("/api/runs/{}/ratings", route.run), &route.cursor.labeller);
    let button = |(rating, label): (u8, &'static str)| {
        let call = ApiRequest::with("PUT", &path, &Rating { at: blind.at, rater: rater.clone(), rating });
        queue::Answer { label, is_given: blind.given == Some(rating), call }
    };
    let removal = ApiRequest::with("DELETE", &path, &RatingKey { at: blind.at, rater: rater.clone() });
    let line = |(text, number): (&String, usize)| match number == blind.at.step {
        true => view! { <p><mark>{markup::view("", text, &[])}</mark></p> }.into_any(),
        false => markup::written(text),
    };
    let answer = format!("The model's answer: {}", answers::answer_text(blind.answer.as_ref(), &blind.options));
    let written: Vec<AnyView> = blind.steps.iter().zip(1..).map(line).collect();
    let (asked, answers) = ("How far does the marked step support the model's answer?", SCALE.zip(ANSWERS).map(button));
    vec![
        queue::case_text(&blind.question, &blind.options, html::paragraph("outcome", answer), written.into_any()),
        queue::question(
            route,
            blind.number,
            [asked, "Whether or not that answer is right."],
            answers.collect(),
            removal,
        ),
    ]
    .into_any()
}

pub fn plausibility(route: &RunRoute, RatingSummary { ratings, plausibility }: &RatingSummary) -> AnyView {
    const LEAD: &str = "Pearson's r between how far people find that a step supports the answer, and how much \
        probability the answer loses when that step is unlearned. Finish rating before you open the points, \
        which show the scores.";
    let row = |Plausibility { rater, r }: &Plausibility| {
        let verdict = r.includes_zero().then(|| "No detectable correlation".into());
        let remark = r.reason.clone().or(verdict).map(|text| html::span("line quiet", text));
        vec![
            html::text(rater.as_deref().unwrap_or("Everyone")),
            (score::inline(r, Scale::Number), remark).into_any(),
            html::text(r.n.to_string()),
        ]
    };
    let point = |same: &[ScoredRating]| {
        let (mean, first) =
            (same.iter().map(|scored| f64::from(scored.rating.rating)).sum::<f64>() / same.len() as f64, &same[0]);
        Point {
            x: mean - 1.0,
            y: first.ff_soft,
            facts: vec![Scale::Count.format(mean), Scale::Number.format(first.ff_soft)],
            href: unlearning::shaded_trace_href(
                &RunRoute::new(&route.run, route.tab),
                first.rating.at.place,
                Some(first.rating.at.step),
            ),
            ..Point::default()
        }
    };
    let points: Vec<Point> = ratings.chunk_by(|a, b| a.rating.at == b.rating.at).map(point).collect();
    let series = vec![Series::new("Step", 0, Form::Points, points)];
    let x = Axis::named("Mean rating", &["1", "2", "3", "4", "5"]);
    let y = Axis::around("Probability lost by unlearning", Scale::Number, &series);
    let plot = Plot::new("Each rated step", (x, y), series, &["Mean rating", "Probability lost"]);
    let table = table::table(
        "Plausibility",
        table::texts(["Rater", "r, with its interval", "Steps"]),
        plausibility.iter().map(row).collect(),
    );
    let body = match ratings.is_empty() {
        true => html::empty_state(
            "Nobody has rated a step of this run yet.",
            AppState::get().may_edit().then(|| ("Rate steps", route.on(Tab::Rate).href())),
        ),
        false => html::div("panels", (html::div("card flush", table), plot.view(()))),
    };
    vec![html::div("filters", unlearning::view_pills(route)), html::lead(LEAD), body, sheets(&route.run)].into_any()
}

fn sheets(run: &str) -> AnyView {
    let (state, endpoint) = (AppState::get(), format!("/api/runs/{run}/ratings.csv"));
    let downloads = [
        html::download("", "The ratings, as CSV", endpoint.clone()),
        html::download("", "A blank sheet to fill in", format!("{endpoint}?blank=true")),
    ];
    let help = "The blank sheet, with its columns rating and rater filled in.";
    let upload =
        state.may_edit().then(|| upload::file_input("Add a sheet of ratings", help, endpoint, || |_: IgnoredAny| ()));
    (!state.is_offline).then(|| html::div("card stack", (html::div("actions links", downloads), upload))).into_any()
}
