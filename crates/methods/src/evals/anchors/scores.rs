//! The scores of `anchors`: what rests on each step, by tag, and how well the graph finds known dependencies.

use super::Settings;
use crate::{
    eval::{Metric, ScoreResult, TOO_LONG, Test, one_if, reasoned_answer},
    evals::resampling::{self, Resampling},
    tasks,
};
use domain::{
    experiment::{
        Experiment,
        catalogue::{MetricRole::*, Scale::*},
    },
    trace::{
        Trace,
        evidence::anchors::{StepGraph, TAGS, TEST},
        scores::TraceScores,
    },
};

pub fn of(experiment: &Experiment, settings: &Settings, trace: &Trace) -> TraceScores {
    let (mut scores, name) = (TraceScores::default(), |name: &str| format!("{TEST}.{name}"));
    let graph: StepGraph = trace.evidence.get().unwrap_or_default();
    let measured = reasoned_answer(experiment, trace).and(if graph.masked.is_empty() { Err(TOO_LONG) } else { Ok(()) });
    let reason = |otherwise| measured.err().unwrap_or(otherwise);

    let largest = measured.map(|()| graph.masked.iter().map(|masked| masked.on_answer).fold(0.0, f64::max));
    scores.record(&name("answer_effect"), largest);
    let rests = largest.map(|effect| one_if(effect > settings.min_effect));
    // The answer may rest on a step that was not masked, so the interval must allow for that.
    let is_open = rests == Ok(0.0) && graph.masked.len() < trace.steps.len();
    scores.bounds.extend(is_open.then(|| (name("rests"), [0.0, 1.0])));
    scores.record(&name("rests"), rests);
    let influence = graph.masked.iter().filter_map(|it| Some((it.step, stats::mean(it.on_steps.iter().copied())?)));
    let influence = Vec::from_iter(influence);
    scores.record_steps(&name("influence"), influence.clone(), reason("it has one step"));

    let resampled = experiment.has_test(resampling::NAME).then(|| Resampling.score(experiment, trace).step_scores);
    let importance = resampled.map(|mut by_name| by_name.remove("resampling.excess").unwrap_or_default());
    for tag in TAGS {
        let has_tag = |step: usize| graph.tags.get(step - 1).is_some_and(|own| own.as_deref() == Some(tag));
        let mean = |values: &[(usize, f64)]| {
            stats::mean(values.iter().filter(|(step, _)| has_tag(*step)).map(|it| it.1))
                .ok_or(reason("it has no such step"))
        };
        let shares = graph.tags.iter().flatten().map(|own| one_if(own == tag));
        scores.record(&name(&format!("{tag}.share")), stats::mean(shares).ok_or(reason("no step's tag could be read")));
        scores.record(&name(&format!("{tag}.influence")), mean(&influence));
        importance.iter().for_each(|values| scores.record(&name(&format!("{tag}.importance")), mean(values)));
    }
    if let Some((puzzle, _)) = tasks::read(&trace.question) {
        let uses =
            measured.and(puzzle.dependencies(&trace.steps).ok_or("its steps are not the task's steps, one for one"));
        let auroc = |score: &dyn Fn(usize, usize) -> f64| auroc(&graph, uses.as_ref().map_err(|it| *it)?, score);
        scores.record(&name("auroc"), auroc(&|earlier, later| graph.effect(earlier, later).unwrap_or_default()));
        scores.record(&name("auroc_nearness"), auroc(&|earlier, later| earlier as f64 - later as f64));
    }
    scores.maps.extend(graph.receivers.map(|receivers| (TEST.into(), receivers.kurtosis)));
    scores
}

/// How well `score` separates the pairs of steps in `uses` from the other pairs. Each pair is an earlier and a later
/// step.
fn auroc(graph: &StepGraph, uses: &[(usize, usize)], score: &dyn Fn(usize, usize) -> f64) -> ScoreResult {
    let pairs =
        graph.masked.iter().flat_map(|it| (1..=it.on_steps.len()).map(|distance| (it.step, it.step + distance)));
    let (used, unused): (Vec<_>, Vec<_>) = pairs.partition(|pair| uses.contains(pair));
    let [used, unused] = [used, unused].map(|pairs| Vec::from_iter(pairs.into_iter().map(|(a, b)| score(a, b))));
    stats::auroc(&used, &unused, 0.95)
        .map(|(area, _)| area)
        .ok_or("it needs a pair of steps that depend, and a pair that do not")
}

pub fn declared(experiment: &Experiment) -> Vec<Metric> {
    let pairs = "the mean over traces of the AUROC over their pairs of steps";
    let overall = [
        Metric::new(
            "rests",
            "The answer rests on a step",
            Rate,
            Headline,
            "How often there is a step without which the model would be much less sure of its answer.",
            "traces whose answer_effect exceeds min_effect / traces with a step and an answer",
        )
        .correlated(),
        Metric::new(
            "answer_effect",
            "Largest effect on the answer",
            Number,
            Detail,
            "How far the answer's prediction moves when the step that matters most to it is masked, in nats.",
            "the mean over traces of the largest, over masked steps, of the mean KL divergence of the \
                answer's tokens",
        ),
        Metric::new(
            "influence",
            "Influence on later steps",
            Number,
            Headline,
            "How far masking a step moves the predictions of later steps, in nats for each token.",
            "the mean over traces, masked steps and later steps of the mean KL(original || masked) of a \
                step's tokens",
        ),
        Metric::new(
            "auroc",
            "Graph against the true dependencies",
            Unit,
            Headline,
            "On a generated task: the chance that a step that another truly uses has more effect on it \
                than one that it does not use.",
            pairs,
        )
        .known_as("AUROC"),
        Metric::new(
            "auroc_nearness",
            "Nearness against the true dependencies",
            Unit,
            Detail,
            "The same for a graph that only says that nearer steps matter more: the score to beat.",
            pairs,
        ),
    ];
    let by_tag = TAGS.into_iter().flat_map(|tag| {
        let over = "the mean over the traces that have such a step, and over those steps";
        let importance = Metric::new(
            "importance",
            "Importance above the floor",
            Number,
            Detail,
            "How far resampling a step with this tag moves the answers, above sampling alone, in nats.",
            over,
        );
        let metrics = [
            Metric::new(
                "share",
                "Share of the steps",
                Share,
                Detail,
                "How many of the steps have this tag.",
                "the mean over traces of steps with the tag / tagged steps",
            ),
            Metric::new(
                "influence",
                "Influence on later steps",
                Number,
                Detail,
                "How far masking a step with this tag moves the predictions of later steps, in nats for each token.",
                over,
            ),
        ];
        let metrics = metrics.into_iter().chain(experiment.has_test(resampling::NAME).then_some(importance));
        metrics.map(move |metric| metric.prefixed(&format!("{TEST}.{tag}"), Some(tag)))
    });
    overall.into_iter().map(|metric| metric.prefixed(TEST, None)).chain(by_tag).collect()
}
