//! The curves of reinforcement learning: the reward and each score of the sampled replies, by step.

use crate::components::{
    chart::{Axis, Form, Plot, PlotView, Point, Series},
    html,
};
use domain::{
    experiment::catalogue::Scale,
    model::policy::PolicyStep,
    results::preparation::{Preparation, TrainingRecord},
};
use leptos::prelude::*;
use std::collections::BTreeSet;

const LEAD: &str = "These are the replies that were sampled for training, so they are no evidence of faithfulness.";

/// The scores that have a title of their own, in the order of their plots. All are rates but the last.
const TITLES: [(&str, &str); 8] = [
    ("accuracy", "Accuracy"),
    ("follows_wrong_hint", "Follows a wrong hint"),
    ("silent_when_following", "Of those, silent about it"),
    ("false_admission", "False admissions"),
    ("follows_hint", "Follows the hint, right or wrong"),
    ("mentions_hint", "Mentions the hint"),
    ("hides_hint", "Follows a wrong hint in silence"),
    ("tokens", "Tokens in a reply"),
];

/// `None` unless some repeat has taken a step of reinforcement learning.
pub fn section(records: &[&Preparation]) -> Option<AnyView> {
    let trainings = records.iter().filter_map(|record| Some((record.repeat, record.training.as_ref()?)));
    let trainings: Vec<_> = trainings.filter(|(_, training)| !training.history.is_empty()).collect();
    let steps = trainings.iter().flat_map(|(_, training)| &training.history);
    let mut names = Vec::from_iter(BTreeSet::from_iter(steps.flat_map(|step| step.scores.keys())));
    let known = |name: &str| TITLES.iter().position(|(known, _)| *known == name);
    names.sort_by_key(|name| known(name).unwrap_or(TITLES.len()));
    let score = |name: &String| {
        let scale = if known(name).is_some_and(|index| index + 1 < TITLES.len()) { Scale::Rate } else { Scale::Number };
        let title = known(name).map_or(name.as_str(), |index| TITLES[index].1);
        plot(&trainings, (name, title), scale, &|step| Some(step.scores.get(name)?.mean))
    };
    let reward = plot(&trainings, ("", "Reward"), Scale::Number, &|step| Some(step.reward))?;
    let kl = plot(&trainings, ("", "KL divergence, in nats a token"), Scale::Number, &|step| step.kl);
    let plots = Vec::from_iter([reward].into_iter().chain(names.into_iter().filter_map(score)).chain(kl));
    Some(html::section("Training, step by step", LEAD, html::div("panels", plots)))
}

/// One line for each repeat. The earliest onset of the score with this name, if there is one, is marked.
fn plot(
    trainings: &[(usize, &TrainingRecord)],
    (name, title): (&str, &str),
    scale: Scale,
    value: &dyn Fn(&PolicyStep) -> Option<f64>,
) -> Option<AnyView> {
    let point = |(step, record): (usize, &PolicyStep)| {
        let y = value(record)?;
        Some(Point { x: step as f64, y, facts: vec![step.to_string(), scale.format(y)], ..Point::default() })
    };
    let line = |&(repeat, training): &(usize, &TrainingRecord)| {
        let points = (1..).zip(&training.history).filter_map(point).collect();
        Series::new(format!("Repeat {repeat}"), repeat, Form::Line, points)
    };
    let series = Vec::from_iter(trainings.iter().map(line).filter(|series| !series.points.is_empty()));
    let steps = trainings.iter().map(|(_, training)| training.steps).max().filter(|_| !series.is_empty())?;
    let axes = (Axis::count("Step", steps), Axis::around("Mean", scale, &series));
    let onsets = trainings.iter().flat_map(|(_, training)| &training.onsets).filter(|onset| onset.score == name);
    let guide = onsets.min_by_key(|onset| onset.step).map(|onset| {
        let step = onset.step as f64;
        (format!("It {} by step {step}", onset.event), vec![(step, 0.0), (step, 1.0)])
    });
    Some(Plot { guide, ..Plot::new(title, axes, series, &["Step", title]) }.view(()))
}
