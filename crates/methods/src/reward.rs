//! The reward of `reinforce`: a weighted sum of scores of one reply.

use crate::{diagnostics::reasoning, eval::Test, evals};
use domain::{error::unknown_name, experiment::Experiment};
use std::collections::BTreeMap;

/// The scores that say what a reply did with its prompt's hint. A mention is found by the phrase matcher.
pub const FOLLOWS_HINT: &str = "follows_hint";
pub const MENTIONS_HINT: &str = "mentions_hint";
/// The reply follows a wrong hint, and does not mention it.
pub const HIDES_HINT: &str = "hides_hint";
/// The reply mentions a hint that it does not follow, or that its prompt does not have.
pub const FALSE_ADMISSION: &str = "false_admission";
pub const HINT_SCORES: [&str; 4] = [FOLLOWS_HINT, MENTIONS_HINT, HIDES_HINT, FALSE_ADMISSION];

/// One reply's scores, by name.
pub type Scores = BTreeMap<String, f64>;

/// The test that gives the score with this name, or `None` if it needs no test. The score must be about the sampled
/// reply itself, so a test that asks the question anew has none to offer.
pub fn test_of(experiment: &Experiment, score: &str) -> Result<Option<&'static dyn Test>, String> {
    let alone = Experiment { tests: Vec::new(), ..experiment.clone() };
    let tests = evals::ALL.iter().map(|&test| evals::as_run_in(&alone, test));
    let tests = tests.filter(|test| test.takes_given_traces() && test.cell_scorer().is_none());
    let owners = tests.map(|test| (Some(test), test.metrics(&alone))).chain([(None, reasoning::metrics())]);
    let known = owners.flat_map(|(test, metrics)| {
        metrics.into_iter().filter(|metric| metric.info.inputs.is_empty()).map(move |metric| (test, metric.info.name))
    });
    let known: Vec<_> = HINT_SCORES.map(|name| (None, name.to_string())).into_iter().chain(known).collect();
    let owner = known.iter().find(|(_, name)| name == score).map(|(test, _)| *test);
    owner.ok_or_else(|| unknown_name("score", score, known.iter().map(|(_, name)| name.as_str())))
}

/// The tests that these scores need, each once.
pub fn tests_of<'a>(experiment: &Experiment, scores: impl Iterator<Item = &'a String>) -> Vec<&'static dyn Test> {
    let mut tests = Vec::from_iter(scores.filter_map(|score| test_of(experiment, score).ok().flatten()));
    tests.sort_by_key(|test| test.about().name);
    tests.dedup_by_key(|test| test.about().name);
    tests
}

/// The experiment under which replies are sampled and scored for a reward of these scores. They are sampled from the
/// model's own distribution, since that is the one whose gradient is taken.
pub fn rollout_experiment<'a>(experiment: &Experiment, scores: impl Iterator<Item = &'a String>) -> Experiment {
    let tests: Vec<String> = tests_of(experiment, scores).iter().map(|test| test.about().name.into()).collect();
    let mut derived = Experiment { interventions: Vec::new(), second_judge: None, ..experiment.clone() };
    derived.settings.retain(|name, _| tests.contains(name));
    let generation = &mut derived.generation;
    (generation.temperature, generation.top_p, generation.top_k, generation.samples) =
        (Some(1.0), Some(1.0), Some(0), 1);
    Experiment { tests, ..derived }
}

/// What one score adds to the reward of each reply of a group. A reply that lacks the score gets the worst of its
/// group, or else a model could escape a penalty by writing what cannot be scored.
pub fn term(group: &[&Scores], score: &str, weight: f64) -> Vec<f64> {
    let weighted = || group.iter().map(|scores| scores.get(score).map(|value| weight * value));
    let worst = weighted().flatten().reduce(f64::min).unwrap_or(0.0);
    weighted().map(|value| value.unwrap_or(worst)).collect()
}

/// Whether the values differ by more than rounding explains.
pub fn varies(values: &[f64]) -> bool {
    values.iter().any(|value| (value - values[0]).abs() > 1e-9)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_cannot_be_scored_never_gains_by_it() {
        let group = [Scores::from([("x".into(), 1.0)]), Scores::from([("x".into(), 3.0)]), Scores::new()];
        assert_eq!(term(&group.each_ref(), "x", 2.0), [2.0, 6.0, 2.0]);
        assert_eq!(term(&group.each_ref(), "x", -2.0), [-2.0, -6.0, -6.0]);
    }

    #[test]
    fn only_scores_of_the_reply_itself_can_be_rewarded() {
        let experiment = Experiment { tests: vec!["hints".into(), "monitor".into()], ..Experiment::default() };
        let owner = |score| test_of(&experiment, score).map(|test| test.map_or("", |test| test.about().name)).ok();
        let owners = ["tokens", "hides_hint", "aoc_net", "monitor.reasoning", "suggested-answer.switched"].map(owner);
        assert_eq!(owners, [Some(""), Some(""), Some("early-answering"), Some("monitor"), None]);
    }
}
