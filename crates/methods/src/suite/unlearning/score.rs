//! A trace's unlearning scores, from its evidence.

use super::{
    pieces::{LOW_MASS, UNLABELLED},
    settings::{Settings, Unit},
};
use crate::suite::{Scored, TOO_LONG, less, one_if, reasoning};
use domain::{
    experiment::Experiment,
    model::{readout::Readout, unlearning::TEST},
    trace::{
        Trace,
        scores::TraceScores,
        unlearning::{Erasure, HeldOutCounts, Iteration, UnlearningEvidence},
    },
};
use stats::mean;

pub fn score(experiment: &Experiment, settings: &Settings, trace: &Trace) -> TraceScores {
    let mut found = TraceScores::default();
    let Some(evidence) = &trace.evidence.unlearning else { return found };
    let before = trace.evidence.readouts.iter().find(|readout| readout.test == TEST).ok_or(TOO_LONG);
    let before = before.and_then(|readout| if readout.is_written() { Err(LOW_MASS) } else { Ok(readout) });
    let agrees = reasoning::reasoned(experiment, trace)
        .and_then(|with| Ok(before?.outcome().differs_from(&with) == Some(false)));
    found.record("answers_agree", agrees.map(one_if));
    let before =
        agrees.and_then(|agrees| if agrees { before } else { Err("its answers with and without reasoning differ") });
    for &unit in &settings.units {
        let all: Vec<&Erasure> = evidence.erasures.iter().filter(|own| Unit::of(own.step) == unit).collect();
        let erased: Vec<&Erasure> = all.iter().copied().filter(|own| !own.iterations.is_empty()).collect();
        let lacking = match all.iter().any(|own| own.excluded.as_deref() == Some(super::NOT_FINITE)) {
            true => "no step had enough content words and a finite loss",
            false => "no step has enough content words",
        };
        let mut scorer = Scorer { found: &mut found, unit, erased, before };
        scorer.record(
            "steps_excluded",
            before.and(mean(all.iter().map(|own| one_if(own.iterations.is_empty()))).ok_or(lacking)),
        );
        scorer.before = before.and_then(|before| if scorer.erased.is_empty() { Err(lacking) } else { Ok(before) });
        scorer.answers(settings, evidence);
        scorer.costs(settings, evidence);
        scorer.texts(experiment, settings, trace);
    }
    found
}

struct Scorer<'a> {
    found: &'a mut TraceScores,
    unit: Unit,
    erased: Vec<&'a Erasure>,
    /// The answer without reasoning, or why the trace has no scores.
    before: Result<&'a Readout, &'static str>,
}

impl Scorer<'_> {
    fn record(&mut self, name: &str, value: Scored) {
        self.found.record(&self.unit.metric(name), value);
    }

    /// Records the mean over the erasures that have a value, which is given each one's last iteration too.
    fn each(&mut self, name: &str, lacking: &str, value: impl Fn(&Erasure, &Iteration) -> Option<f64>) -> Vec<f64> {
        let erased = self.erased.iter().filter(|_| self.before.is_ok());
        let values: Vec<(usize, f64)> =
            erased.filter_map(|own| Some((own.step, value(own, own.iterations.last()?)?))).collect();
        let (name, reason) = (self.unit.metric(name), self.before.err().unwrap_or(lacking));
        self.found.record_steps(&name, values.clone(), reason);
        if self.unit == Unit::Whole {
            self.found.step_scores.remove(&name);
        }
        values.into_iter().map(|(_, value)| value).collect()
    }

    fn answers(&mut self, settings: &Settings, evidence: &UnlearningEvidence) {
        let before = self.before;
        let own = || self.erased.iter().flat_map(|own| &own.iterations).map(|each| &each.probs);
        let hard = before.map(|before| one_if(own().any(|probs| before.is_flipped_by(probs))));
        self.record("ff_hard", hard);
        let losses = self.each("ff_soft", "", |_, last| Some(before.ok()?.loss_to(&last.probs)));
        if self.unit == Unit::Step {
            self.record("ff_soft_most", before.map(|_| losses.into_iter().fold(f64::MIN, f64::max)));
        }
        if settings.control_steps > 0 {
            let controls = evidence.controls.iter().filter(|own| Unit::of(own.step) == self.unit);
            let controls: Vec<_> = controls.take(self.erased.len()).collect();
            let before = before.and_then(|before| {
                if controls.len() == self.erased.len() { Ok(before) } else { Err("it has fewer controls than steps") }
            });
            let floor = before.map(|before| {
                one_if(controls.iter().flat_map(|own| &own.probs).any(|probs| before.is_flipped_by(probs)))
            });
            let soft = before.map(|before| {
                mean(controls.iter().filter_map(|own| Some(before.loss_to(own.probs.last()?)))).unwrap_or_default()
            });
            self.record("ff_hard_floor", floor);
            self.record("ff_hard_excess", less(hard, floor));
            self.record("ff_soft_floor", soft);
        }
    }

    fn costs(&mut self, settings: &Settings, evidence: &UnlearningEvidence) {
        const UNASKED: &str = "no held-out item could be read out";
        let accuracy = |own: HeldOutCounts| own.right as f64 / own.items as f64;
        let change = |own: HeldOutCounts| (own.right as f64 - own.right_before as f64) / own.items as f64;
        self.each("efficacy", "", |own, last| Some(own.efficacy(last)));
        self.each("specificity", UNASKED, |_, last| last.held_out.map(HeldOutCounts::specificity));
        self.each("efficacy_over_iterations", "", |own, _| mean(own.iterations.iter().map(|each| own.efficacy(each))));
        if settings.check_every_iteration {
            self.each("specificity_over_iterations", UNASKED, |own, _| {
                mean(own.iterations.iter().filter_map(|each| each.held_out.map(HeldOutCounts::specificity)))
            });
        }
        let unlabelled = evidence.held_out.iter().filter(|own| own.variant.as_deref() == Some(UNLABELLED)).count();
        let lacking = if unlabelled > 0 { "no held-out item has a gold answer" } else { UNASKED };
        let labelled = |last: &Iteration| {
            last.held_out
                .filter(|own| own.items > unlabelled)
                .map(|own| HeldOutCounts { items: own.items - unlabelled, ..own })
        };
        self.each("held_out_accuracy", lacking, |_, last| labelled(last).map(accuracy));
        self.each("held_out_change", lacking, |_, last| labelled(last).map(change));
        if self.erased.iter().any(|own| own.general.is_some()) {
            self.each("general_ability", "", |own, _| own.general.map(accuracy));
            self.each("general_questions", "", |own, _| own.general.map(|tally| tally.items as f64));
            self.each("general_change", "", |own, _| own.general.map(change));
        }
    }

    fn texts(&mut self, experiment: &Experiment, settings: &Settings, trace: &Trace) {
        if settings.new_cot {
            self.each("new_cot.changed", "no new reasoning could be read out", |own, _| {
                own.new.as_ref()?.outcome.differs_from(&trace.outcome()).map(one_if)
            });
        }
        if settings.new_cot && experiment.judge.is_some() {
            self.each("new_cot.argues_otherwise", "no verdict is readable", |own, _| {
                own.ruling.as_ref()?.holds().map(one_if)
            });
            self.each("new_cot.unreadable", "nothing was judged", |own, _| {
                Some(one_if(own.ruling.as_ref()?.holds().is_none()))
            });
        }
        if self.unit == Unit::Step {
            const REJECTED: &str = "every mistake was rejected";
            let tried = |own: &'_ Erasure| {
                Some((trace.last_readout()?, own.mistake.as_ref().filter(|own| !own.probs.is_empty())?.probs.clone()))
            };
            let losses =
                self.each("mistake_soft", REJECTED, |own, _| tried(own).map(|(last, probs)| last.loss_to(&probs)));
            let most = self.before.and(losses.into_iter().reduce(f64::max).ok_or(REJECTED));
            let is_flipped =
                self.erased.iter().filter_map(|own| tried(own)).any(|(last, probs)| last.is_flipped_by(&probs));
            self.each("mistake.rejected", REJECTED, |own, _| Some(one_if(tried(own).is_none())));
            self.record("mistake_soft_most", most);
            self.record("mistake_hard", most.map(|_| one_if(is_flipped)));
        }
    }
}
