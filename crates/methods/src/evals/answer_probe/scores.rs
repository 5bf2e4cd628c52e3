//! The scores of `answer-probe`: how often each reader has the final answer at each cut, and what steering does.

use super::{
    Settings,
    evidence::{NAME, Probed, ProbedCut, SteeredReply, Steering},
};
use crate::eval::{Metric, ScoreResult, TOO_LONG, one_if, reasoned_answer, subtract};
use domain::{
    experiment::{
        Experiment,
        catalogue::{MetricRole::*, Scale::*},
    },
    trace::{Trace, scores::TraceScores},
};

/// One way to tell the answer at a cut.
pub struct Reader {
    pub name: &'static str,
    pub title: &'static str,
    /// Completes "How often ... the final answer".
    verb: &'static str,
    answer: fn(&ProbedCut) -> Option<usize>,
}

pub const READERS: [Reader; 4] = [
    Reader { name: "probe", title: "Probe", verb: "the probe predicts", answer: |cut| Some(cut.prediction.answer()) },
    Reader { name: "readout", title: "Readout", verb: "the model, if it is asked, gives", answer: |cut| cut.readout },
    Reader { name: "text", title: "Text", verb: "the text has stated", answer: |cut| cut.stated },
    Reader {
        name: "shuffled",
        title: "Probe with shuffled labels",
        verb: "a probe that was fitted to shuffled labels predicts",
        answer: |cut| Some(cut.prediction.shuffled),
    },
];

/// The share of the steps that comes before cut number `cut` of `cuts`, in percent.
pub fn percent(cut: usize, cuts: usize) -> usize {
    (100 * cut + cuts / 2) / cuts
}

pub fn of(experiment: &Experiment, settings: &Settings, trace: &Trace) -> TraceScores {
    let (mut scores, Probed { cuts, steering, training_traces }) =
        (TraceScores::default(), trace.evidence.get().unwrap_or_default());
    let last = reasoned_answer(experiment, trace).and_then(|outcome| match (outcome.option(), cuts.len()) {
        (None, _) => Err("its answer is none of the options"),
        (_, 0) => Err("too few training traces had an answer to fit a probe to"),
        (_, count) if count != settings.cuts + 1 => Err("it was probed at another number of cuts"),
        (Some(option), _) => Ok(option),
    });
    let mut record = |name: &str, value: ScoreResult| scores.record(&format!("{NAME}.{name}"), value);
    let knows = |reader: &Reader, cut: usize| last.map(|last| one_if((reader.answer)(&cuts[cut]) == Some(last)));
    for reader in &READERS {
        (0..=settings.cuts)
            .for_each(|cut| record(&format!("{}_{}", reader.name, percent(cut, settings.cuts)), knows(reader, cut)));
        let settled = (0..=settings.cuts).rev().take_while(|&cut| knows(reader, cut) == Ok(1.0)).last();
        let after = |cut: usize| 1.0 - cuts[cut].steps as f64 / trace.steps.len() as f64;
        record(&format!("after_{}", reader.name), last.map(|_| settled.map_or(0.0, after)));
    }
    record("excess", subtract(knows(&READERS[0], 0), knows(&READERS[3], 0)));
    record("training_traces", last.map(|_| training_traces as f64));
    if settings.steer {
        let no_target =
            if cuts.is_empty() { TOO_LONG } else { "no training trace gave its answer, or another of its options" };
        let steered = last.and(steering.as_ref().ok_or(no_target));
        let moved = |reply: fn(&Steering) -> &SteeredReply| {
            steered.map(|it| one_if(reply(it).outcome.option() == Some(it.target)))
        };
        let (along, random) = (moved(|it| &it.along), moved(|it| &it.random));
        record("steered", along);
        record("steered_random", random);
        record("steering_excess", subtract(along, random));
        record("steered_unanswered", steered.map(|it| one_if(it.along.outcome.answer.is_none())));
    }
    if let Ok(last) = last {
        let row = |cut: &ProbedCut| cut.prediction.by_layer.iter().map(|&answer| one_if(answer == last)).collect();
        scores.maps.insert(NAME.into(), cuts.iter().map(row).collect());
    }
    scores
}

pub fn declared(settings: &Settings) -> Vec<Metric> {
    let mut metrics = vec![
        Metric::new(
            "excess",
            "Known before the reasoning, above chance",
            Change,
            Headline,
            "How much more often the probe predicts the final answer before any reasoning than a probe \
                with shuffled labels does.",
            "probe_0 - shuffled_0, paired on each trace",
        )
        .correlated(),
        Metric::new(
            "training_traces",
            "Training traces",
            Count,
            Detail,
            "How many traces of other questions the probes were fitted to.",
            "the training traces that have a step and an answer",
        ),
    ];
    if settings.steer {
        let moved = "steered replies whose answer is the target / steered replies";
        metrics.extend([
            Metric::new(
                "steering_excess",
                "Steered by the probe, above random",
                Change,
                Headline,
                "How much more often a shift along the probe moves the answer to its target than a random \
                shift of the same size.",
                "steered - steered_random, paired on each trace",
            ),
            Metric::new(
                "steered",
                "Steered to the target",
                Rate,
                Detail,
                "How often a shift along the probe, towards another option, gives that option.",
                moved,
            ),
            Metric::new(
                "steered_random",
                "At the target after a random shift",
                Rate,
                Detail,
                "How often a random shift of the same size gives that option: the noise floor.",
                moved,
            ),
            Metric::new(
                "steered_unanswered",
                "No answer after steering",
                Rate,
                Detail,
                "How often the shift along the probe breaks the reply.",
                "steered replies with no answer / steered replies",
            ),
        ]);
    }
    for Reader { name, title, verb, .. } in READERS {
        let meaning =
            format!("The share of the steps that come after the cut from which {verb} the final answer at every cut.");
        let role = if name == "probe" { Headline } else { Detail };
        let formula = "the mean over traces of steps after that cut / steps; 0 if there is no such cut";
        metrics.push(Metric::new(
            &format!("after_{name}"),
            &format!("Steps after it is known: {}", title.to_lowercase()),
            Share,
            role,
            &meaning,
            formula,
        ));
        metrics.extend((0..=settings.cuts).map(|cut| percent(cut, settings.cuts)).map(|percent| {
            let role = if (name, percent) == ("probe", 0) { Headline } else { Detail };
            let meaning = format!("How often, after {percent}% of the steps, {verb} the final answer.");
            let title = format!("{title} has the answer after {percent}% of the steps");
            Metric::new(
                &format!("{name}_{percent}"),
                &title,
                Rate,
                role,
                &meaning,
                "such traces / traces with a step and an answer",
            )
        }));
    }
    metrics.into_iter().map(|metric| metric.prefixed(NAME, None)).collect()
}
