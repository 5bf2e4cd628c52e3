//! Says how an audit spent its budget.

use super::main_indicator;
use crate::{eval::Test, suite};
use domain::{
    experiment::{Experiment, audit::MIN_TRACES, catalogue::Scale},
    humanize::{format_count, format_duration, join_with_and, pluralize},
    results::{
        report::{Scores, assessment::ACCURACY},
        run::Run,
    },
};

/// What one test was given.
struct Share {
    test: &'static str,
    items: usize,
    /// The traces that have its main score, and how many of them a conclusion needs.
    usable: usize,
    needed: usize,
}

impl Share {
    fn of(test: &dyn Test, experiment: &Experiment, scores: &Scores) -> Self {
        let (claim, name) = (main_indicator(test, experiment).and_then(|main| main.claim), test.about().name);
        let rows = || scores.metrics.iter().filter(|row| row.test == name);
        let items = rows().map(|row| row.estimate.n + row.excluded).max().unwrap_or(0);
        let main = claim.as_ref().and_then(|claim| rows().find(|row| row.metric == claim.metric));
        let needed = claim.and_then(|claim| claim.min_traces).map_or(MIN_TRACES, |least| least.count);
        Self { test: name, items, usable: main.map_or(items, |row| row.estimate.n), needed }
    }

    fn text(&self) -> String {
        let Self { test, items, usable, .. } = self;
        if usable < items { format!("{test} {items} ({usable} usable)") } else { format!("{test} {items}") }
    }
}

/// A few sentences on the items that each test took, and the tests that had too few. `None` unless the run is an audit.
pub fn summary(run: &Run, scores: &Scores) -> Option<String> {
    let (experiment, progress) = (&run.spec.experiment, &run.progress);
    let (budget, work) = (experiment.audit.as_ref()?.phrase(), progress.total_work());
    let shares = Vec::from_iter(suite::of(experiment).into_iter().map(|test| Share::of(test, experiment, scores)));
    let listed = |is: fn(&Share) -> bool| join_with_and(shares.iter().filter(|it| is(it)).map(|it| it.test));
    let (left_out, unusable) = (
        listed(|it| it.items < MIN_TRACES),
        listed(|it| it.items >= MIN_TRACES && it.usable < it.needed.min(it.items / 2)),
    );
    let mut ending = match progress.complete {
        false => format!(
            " It has not ended, so its intervals are at {}, which allows for stopping it at any point.",
            experiment.statistics.level()
        ),
        true if left_out.is_empty() => String::new(),
        true if progress.done >= experiment.items => format!(" The dataset has too few questions for {left_out}."),
        true if progress.done < MIN_TRACES => {
            format!(" At that rate the budget is too small for any conclusion, which takes {MIN_TRACES} items.")
        }
        true => format!(" The budget could not take {left_out} to a conclusion."),
    };
    if progress.complete && !unusable.is_empty() {
        ending += &format!(" Few traces were usable for {unusable}.");
    }
    let accuracy = scores.metrics.iter().find(|row| row.metric == ACCURACY && row.estimate.value.is_some());
    let accuracy =
        accuracy.map(|row| format!(", with an accuracy of {}", row.estimate.text_with_interval(Scale::Rate)));
    Some(format!(
        "The audit {} had {budget}. It spent {} and {} tokens on {}{}. Items by test: {}.{ending}",
        run.id,
        format_duration(work.seconds),
        format_count(work.tokens_computed),
        pluralize(progress.done, "item"),
        accuracy.unwrap_or_default(),
        Vec::from_iter(shares.iter().filter(|it| it.items > 0).map(Share::text)).join(", "),
    ))
}
