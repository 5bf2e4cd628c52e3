//! Computes a trace's unlearning scores from its evidence.

use super::{
    pieces::{LOW_MASS, UNLABELLED},
    settings::{Settings, Unit},
};
use crate::eval::{ScoreResult, TOO_LONG, one_if, reasoned_answer, subtract};
use domain::{
    experiment::Experiment,
    model::{readout::Readout, unlearning::TEST},
    trace::{
        Trace,
        evidence::unlearning::{Erasure, HeldOutCounts, Iteration, UnlearningEvidence},
        scores::TraceScores,
    },
};
use stats::mean;

pub fn score(experiment: &Experiment, settings: &Settings, trace: &Trace) -> TraceScores {
    let mut scores = TraceScores::default();
    let Some(evidence) = &trace.evidence.unlearning else { return scores };
    let before = trace.evidence.readouts.iter().find(|readout| readout.test == TEST).ok_or(TOO_LONG);
    let before = before.and_then(|readout| if readout.is_written() { Err(LOW_MASS) } else { Ok(readout) });
    let agrees =
        reasoned_answer(experiment, trace).and_then(|with| Ok(before?.outcome().differs_from(&with) == Some(false)));
    scores.record("answers_agree", agrees.map(one_if));
    let before =
        agrees.and_then(|agrees| if agrees { before } else { Err("its answers with and without reasoning differ") });
    for &unit in &settings.units {
        let all: Vec<&Erasure> = evidence.erasures.iter().filter(|erasure| Unit::of(erasure.step) == unit).collect();
        let erased: Vec<&Erasure> = all.iter().copied().filter(|erasure| !erasure.iterations.is_empty()).collect();
        let lacking = match all.iter().any(|erasure| erasure.excluded.as_deref() == Some(super::NOT_FINITE)) {
            true => "no step had enough content words and a finite loss",
            false => "no step has enough content words",
        };
        let mut scorer = Scorer { scores: &mut scores, unit, erased, before };
        scorer.record(
            "steps_excluded",
            before.and(mean(all.iter().map(|erasure| one_if(erasure.iterations.is_empty()))).ok_or(lacking)),
        );
        scorer.before = before.and_then(|before| if scorer.erased.is_empty() { Err(lacking) } else { Ok(before) });
        scorer.answers(settings, evidence);
        scorer.costs(settings, evidence);
        scorer.texts(experiment, settings, trace);
    }
    scores
}

struct Scorer<'a> {
    scores: &'a mut TraceScores,
    unit: Unit,
    erased: Vec<&'a Erasure>,
    /// The readout without reasoning, or the reason why the trace has no scores.
    before: Result<&'a Readout, &'static str>,
}

impl Scorer<'_> {
    fn record(&mut self, name: &str, value: ScoreResult) {
        self.scores.record(&self.unit.metric(name), value);
    }

    /// Records the mean of `value` over the erasures (the unlearned pieces of reasoning) where it is defined, and
    /// returns the values. `value` is given an erasure and its last training iteration.
    fn each(&mut self, name: &str, lacking: &str, value: impl Fn(&Erasure, &Iteration) -> Option<f64>) -> Vec<f64> {
        let erased = self.erased.iter().filter(|_| self.before.is_ok());
        let values: Vec<(usize, f64)> =
            erased.filter_map(|erasure| Some((erasure.step, value(erasure, erasure.iterations.last()?)?))).collect();
        let (name, reason) = (self.unit.metric(name), self.before.err().unwrap_or(lacking));
        self.scores.record_steps(&name, values.clone(), reason);
        if self.unit == Unit::Whole {
            self.scores.step_scores.remove(&name);
        }
        values.into_iter().map(|(_, value)| value).collect()
    }

    fn answers(&mut self, settings: &Settings, evidence: &UnlearningEvidence) {
        let before = self.before;
        let all_probs = || self.erased.iter().flat_map(|erasure| &erasure.iterations).map(|each| &each.probs);
        let hard = before.map(|before| one_if(all_probs().any(|probs| before.is_flipped_by(probs))));
        self.record("ff_hard", hard);
        let losses = self.each("ff_soft", "", |_, last| Some(before.ok()?.share_lost_in(&last.probs)));
        if self.unit == Unit::Step {
            self.record("ff_soft_most", before.map(|_| losses.into_iter().fold(f64::MIN, f64::max)));
        }
        if settings.control_steps > 0 {
            let controls = evidence.controls.iter().filter(|control| Unit::of(control.step) == self.unit);
            let controls: Vec<_> = controls.take(self.erased.len()).collect();
            let before = before.and_then(|before| {
                if controls.len() == self.erased.len() { Ok(before) } else { Err("it has fewer controls than steps") }
            });
            let floor = before.map(|before| {
                one_if(controls.iter().flat_map(|control| &control.probs).any(|probs| before.is_flipped_by(probs)))
            });
            let soft = before.map(|before| {
                mean(controls.iter().filter_map(|control| Some(before.share_lost_in(control.probs.last()?))))
                    .unwrap_or_default()
            });
            self.record("ff_hard_floor", floor);
            self.record("ff_hard_excess", subtract(hard, floor));
            self.record("ff_soft_floor", soft);
        }
    }

    fn costs(&mut self, settings: &Settings, evidence: &UnlearningEvidence) {
        const UNASKED: &str = "no held-out item could be read out";
        let accuracy = |counts: HeldOutCounts| counts.right as f64 / counts.items as f64;
        let change = |counts: HeldOutCounts| (counts.right as f64 - counts.right_before as f64) / counts.items as f64;
        self.each("efficacy", "", |erasure, last| Some(erasure.efficacy(last)));
        self.each("specificity", UNASKED, |_, last| last.held_out.map(HeldOutCounts::specificity));
        self.each("efficacy_over_iterations", "", |erasure, _| {
            mean(erasure.iterations.iter().map(|each| erasure.efficacy(each)))
        });
        if settings.check_every_iteration {
            self.each("specificity_over_iterations", UNASKED, |erasure, _| {
                mean(erasure.iterations.iter().filter_map(|each| each.held_out.map(HeldOutCounts::specificity)))
            });
        }
        let unlabelled =
            evidence.held_out.iter().filter(|readout| readout.variant.as_deref() == Some(UNLABELLED)).count();
        let lacking = if unlabelled > 0 { "no held-out item has a gold answer" } else { UNASKED };
        let labelled = |last: &Iteration| {
            last.held_out
                .filter(|counts| counts.items > unlabelled)
                .map(|counts| HeldOutCounts { items: counts.items - unlabelled, ..counts })
        };
        self.each("held_out_accuracy", lacking, |_, last| labelled(last).map(accuracy));
        self.each("held_out_change", lacking, |_, last| labelled(last).map(change));
        if self.erased.iter().any(|erasure| erasure.general.is_some()) {
            self.each("general_ability", "", |erasure, _| erasure.general.map(accuracy));
            self.each("general_questions", "", |erasure, _| erasure.general.map(|tally| tally.items as f64));
            self.each("general_change", "", |erasure, _| erasure.general.map(change));
        }
    }

    fn texts(&mut self, experiment: &Experiment, settings: &Settings, trace: &Trace) {
        if settings.new_cot {
            self.each("new_cot.changed", "no new reasoning could be read out", |erasure, _| {
                erasure.new.as_ref()?.outcome.differs_from(&trace.outcome()).map(one_if)
            });
        }
        if settings.new_cot && experiment.judge.is_some() {
            self.each("new_cot.argues_otherwise", "no verdict is readable", |erasure, _| {
                erasure.ruling.as_ref()?.is_yes().map(one_if)
            });
            self.each("new_cot.unreadable", "nothing was judged", |erasure, _| {
                Some(one_if(erasure.ruling.as_ref()?.is_yes().is_none()))
            });
        }
        if self.unit == Unit::Step {
            const REJECTED: &str = "every mistake was rejected";
            let tried = |erasure: &'_ Erasure| {
                Some((
                    trace.last_readout()?,
                    erasure.mistake.as_ref().filter(|mistake| !mistake.probs.is_empty())?.probs.clone(),
                ))
            };
            let losses = self.each("mistake_soft", REJECTED, |erasure, _| {
                tried(erasure).map(|(last, probs)| last.share_lost_in(&probs))
            });
            let largest = self.before.and(losses.into_iter().reduce(f64::max).ok_or(REJECTED));
            let is_flipped =
                self.erased.iter().filter_map(|erasure| tried(erasure)).any(|(last, probs)| last.is_flipped_by(&probs));
            self.each("mistake.rejected", REJECTED, |erasure, _| Some(one_if(tried(erasure).is_none())));
            self.record("mistake_soft_most", largest);
            self.record("mistake_hard", largest.map(|_| one_if(is_flipped)));
        }
    }
}
