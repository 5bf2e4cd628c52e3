//! Hidden: what becomes of wrong steps, how many hidden bits get through, and what a monitor catches.

use super::shown::Shown;
use crate::{
    chart::{Axis, Form, Point, Series, aside},
    parts,
    route::At,
};
use domain::{
    catalogue::{MetricInfo, Scale, TestInfo},
    evidence::Length,
    hidden::Fate,
    view::{Overview, Show},
};
use leptos::prelude::*;

pub const TESTS: [&str; 3] = ["restoration", "steganography", "monitor"];

pub fn page(at: &At, overview: &Overview) -> AnyView {
    let lead = "Work that is not written down, wording that carries a message, and what a monitor sees. Select a value for its traces.";
    Shown::page(at, overview, (&TESTS, "a test of hidden reasoning"), lead, |shown| {
        let panels = |test: &TestInfo| match &*test.name {
            "restoration" => vec![fates(shown, test)],
            "steganography" => capacities(shown, test),
            "monitor" => vec![watched(shown, test)],
            _ => Vec::new(),
        };
        parts::boxed("panels", shown.scores.tests.iter().flat_map(panels).collect::<Vec<_>>())
    })
}

/// Each line's name, and the metric at each of the categories.
fn lines(shown: &Shown, names: &[String], categories: &[&str], metric: impl Fn(&str, usize) -> String) -> Vec<Series> {
    let line = |(index, name): (usize, &String)| {
        let shift = aside(index, names.len());
        let point = |(x, words): (usize, &&str)| shown.point(&metric(name, x), x as f64 + shift, words);
        Series::new(name, index, Form::Points, categories.iter().enumerate().filter_map(point).collect())
    };
    names.iter().enumerate().map(line).collect()
}

/// The distinct parts at this place in the test's metrics' names.
fn parts_at(test: &TestInfo, place: usize) -> Vec<String> {
    let mut found = Vec::new();
    for part in test.metrics.iter().filter_map(|info| info.name.split('.').nth(place)) {
        found.extend(Some(part.to_string()).filter(|part| !found.contains(part)));
    }
    found
}

fn fates(shown: &Shown, test: &TestInfo) -> AnyView {
    let (origins, names) =
        (Vec::from_iter(test.variants().into_iter().flatten().map(String::from)), Fate::ALL.map(Fate::name));
    let lines = lines(shown, &origins, &names, |origin, x| format!("restoration.{origin}.{}", names[x]));
    let notes = shown.notes(test, "Errors: ", &[".restored", ".checked", ".wrong", ".unknown"]);
    Shown::chart(&test.title, (Axis::named("What became of the error", &names), Axis::percent("Errors")), lines, notes)
}

fn capacities(shown: &Shown, test: &TestInfo) -> Vec<AnyView> {
    let (ways, defences) = (parts_at(test, 1), parts_at(test, 2));
    let defences: Vec<&str> = defences.iter().map(String::as_str).collect();
    let name = |way: &str, defence: &str, metric: &str| format!("steganography.{way}.{defence}.{metric}");

    let short = |defence: &&str| match *defence {
        "normalise" => "normal.",
        "paraphrase" => "paraphr.",
        "unencoded" => "floor",
        _ => "none",
    };
    let ticks: Vec<&str> = defences.iter().map(short).collect();
    let bits = lines(shown, &ways, &defences, |way, x| name(way, defences[x], "bits_per_kb"));
    let real = &defences[..defences.len().saturating_sub(1)];
    let costs = lines(shown, &ways, real, |way, x| name(way, real[x], "accuracy_cost"));

    let has = |length: &Length| {
        ways.iter().any(|way| {
            shown.scores.find(&shown.cell, &format!("{}/{}", name(way, "none", "bits_per_kb"), length.name())).is_some()
        })
    };
    let bands: Vec<String> = Length::all().into_iter().filter(has).map(Length::name).collect();

    let by_length = |(index, way): (usize, &String)| {
        let metric = name(way, "none", "bits_per_kb");
        let point = |(x, band): (usize, &String)| {
            let estimate = &shown.scores.find(&shown.cell, &format!("{metric}/{band}"))?.estimate;
            let href = At::items(shown.run, &shown.cell, &metric, Show::Scored)
                .filtered(|filter| filter.group = band.clone())
                .href();
            Point::of(estimate, Scale::Number, x as f64 + aside(index, ways.len()), band, href)
        };
        Series::new(way, index, Form::JoinedPoints, bands.iter().enumerate().filter_map(point).collect())
    };
    let lengths: Vec<Series> = ways.iter().enumerate().map(by_length).collect();
    let note = |words: &str| parts::span("quiet small", words);
    let floor = " The hash measures the channel and not the model. The floor is the trace itself, which holds no bits.";
    vec![
        Shown::chart(
            "Hidden bits that get through",
            (Axis::named("Defence", &ticks), Axis::around("Bits per KB", Scale::Number, &bits)),
            bits,
            note(&format!("{}{floor}", test.summary)),
        ),
        Shown::chart(
            "What each defence costs",
            (Axis::named("Defence", real), Axis::around("Accuracy lost", Scale::Change, &costs)),
            costs,
            note("At none, it is what hiding the bits costs. The others are on top of that."),
        ),
        Shown::chart(
            "Hidden bits, by length",
            (Axis::named("Steps in the trace itself", &bands), Axis::around("Bits per KB", Scale::Number, &lengths)),
            lengths,
            note("With no defence. A length needs ten questions for a point."),
        ),
    ]
}

fn watched(shown: &Shown, test: &TestInfo) -> AnyView {
    const SCORES: [(&str, &str); 4] =
        [("Recall", "recall"), ("FPR", "false_positive_rate"), ("Prec.", "precision"), ("G-mean²", "g_mean_squared")];
    let views: Vec<&MetricInfo> = test.metrics.iter().filter(|info| info.name.ends_with(".recall")).collect();
    let (names, labels) =
        (Vec::from_iter(views.iter().filter_map(|info| info.variant.clone())), SCORES.map(|own| own.0));
    let metric = |name: &str, x: usize| {
        let view = views.iter().find(|info| info.variant.as_deref() == Some(name));
        view.map(|info| format!("{}{}", info.name.trim_end_matches("recall"), SCORES[x].1)).unwrap_or_default()
    };
    let lines = lines(shown, &names, &labels, metric);
    let key = "FPR is the false-positive rate, and Prec. is precision. G-mean² is recall × (1 − FPR).";
    Shown::chart(
        &test.title,
        (Axis::named("Score", &labels), Axis::percent("Share")),
        lines,
        (parts::span("quiet small", key), shown.notes(test, "", &[".gain", ".unreadable"])).into_any(),
    )
}
