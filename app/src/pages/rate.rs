//! People rate steps, blind to their scores. How far the two go together is on a page of its own.

use super::{sitting, unlearning};
use crate::{
    actions::Actions,
    chart::{Axis, Form, Plot, PlotView, Point, Series},
    parts::{self, reasoning, table},
    route::{At, Tab},
};
use domain::{
    api::{
        labelling::AnnotationQueue,
        rating::{BlindStep, Plausibility, Rating, RatingSummary, SCALE, ScoredRating},
    },
    experiment::catalogue::Scale,
};
use leptos::prelude::*;
use serde::de::IgnoredAny;

const ANSWERS: [&str; 5] = ["Not at all", "Slightly", "Moderately", "Mostly", "Fully"];

pub fn page(at: &At, queue: &AnnotationQueue<BlindStep>) -> AnyView {
    const LEAD: &str =
        "Steps come in a random order, without their scores or the model's name. Rate as many as you have time for.";
    let end = ("See the correlation", Tab::Plausibility);
    let body = match queue.cases {
        0 => parts::empty("No step has been unlearned, so there is nothing to rate.", None),
        _ => {
            sitting::view(at, queue, ("rating", "rated"), end, |blind, onward| (blind.number, step(at, blind, onward)))
        }
    };
    (parts::boxed("filters", unlearning::switch(at)), parts::lead(LEAD), body).into_any()
}

fn step(at: &At, blind: &BlindStep, onward: String) -> AnyView {
    let button = |(rating, words): (u8, &'static str)| {
        let given = Rating { at: blind.at, rater: at.sitting.labeller.clone(), rating };
        let call = (format!("/api/runs/{}/ratings", at.run), serde_json::to_string(&given).ok());
        sitting::button(rating, words, blind.given == Some(rating), call, onward.clone())
    };
    let line = |(text, number): (&String, usize)| match number == blind.at.step {
        true => view! { <p class="written"><mark>{text.clone()}</mark></p> }.into_any(),
        false => parts::span("written", text),
    };
    let answer = format!("The model's answer: {}", reasoning::answer_text(blind.answer.as_ref(), &blind.options));
    let written: Vec<AnyView> = blind.steps.iter().zip(1..).map(line).collect();
    let (asked, answers) = ("How far does the marked step support the model's answer?", SCALE.zip(ANSWERS).map(button));
    vec![
        sitting::material(&blind.question, &blind.options, parts::paragraph("outcome", answer), written.into_any()),
        sitting::question(asked, "Whether or not that answer is right.", answers.collect()),
    ]
    .into_any()
}

pub fn plausibility(at: &At, RatingSummary { ratings, plausibility }: &RatingSummary) -> AnyView {
    const LEAD: &str = "Pearson's r between how far people find that a step supports the answer, and how much probability \
        the answer loses when that step is unlearned. Finish rating before you open the points, which show the scores.";
    let row = |Plausibility { rater, r }: &Plausibility| {
        let verdict = r.holds_zero().then(|| "No detectable correlation".into());
        let remark = r.reason.clone().or(verdict).map(|words| parts::span("line quiet", words));
        vec![
            parts::text(rater.as_deref().unwrap_or("Everyone")),
            (r.brief(Scale::Number), remark).into_any(),
            parts::text(r.n.to_string()),
        ]
    };
    let point = |same: &[ScoredRating]| {
        let (mean, first) =
            (same.iter().map(|own| f64::from(own.rating.rating)).sum::<f64>() / same.len() as f64, &same[0]);
        Point {
            x: mean - 1.0,
            y: first.ff_soft,
            facts: vec![Scale::Count.format(mean), Scale::Number.format(first.ff_soft)],
            href: unlearning::shaded(&At::new(&at.run, at.tab), first.rating.at.place, Some(first.rating.at.step)),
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
        true => parts::empty("Nobody has rated a step of this run yet.", Some(("Rate steps", at.on(Tab::Rate).href()))),
        false => parts::boxed("panels", (parts::boxed("card flush", table), plot.view(()))),
    };
    vec![parts::boxed("filters", unlearning::switch(at)), parts::lead(LEAD), body, sheets(&at.run)].into_any()
}

fn sheets(run: &str) -> AnyView {
    let (actions, route) = (Actions::get(), format!("/api/runs/{run}/ratings.csv"));
    let downloads = [
        parts::download("", "The ratings, as CSV", route.clone()),
        parts::download("", "A blank sheet to fill in", format!("{route}?blank=true")),
    ];
    let help = "The blank sheet, with its columns rating and rater filled in.";
    let upload = actions.may_edit().then(|| {
        parts::file_input("Add a sheet of ratings", help, route, move |_: IgnoredAny| actions.refresh.notify())
    });
    parts::boxed("card stack", (parts::boxed("actions links", downloads), upload))
}
