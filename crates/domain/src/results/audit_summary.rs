//! Says how an audit spent its budget.

use super::{report::Scores, run::Run};
use crate::{
    experiment::audit::MIN_TRACES,
    humanize::{format_count, format_duration, join_with_and, pluralize},
};

impl Run {
    /// A few sentences on the items that each test took, and the tests that took none. `None` unless this is an audit.
    pub fn audit_summary(&self, scores: &Scores) -> Option<String> {
        let (experiment, work) = (&self.spec.experiment, self.progress.total_work());
        let items = |test: &String| {
            let rows = scores.metrics.iter().filter(|row| row.test == *test);
            rows.map(|row| row.estimate.n + row.excluded).max()
        };
        let taken = Vec::from_iter(experiment.tests.iter().filter_map(|test| Some(format!("{test} {}", items(test)?))));
        let left_out = Vec::from_iter(
            experiment.tests.iter().filter(|test| items(test).unwrap_or(0) < MIN_TRACES).map(String::as_str),
        );
        let ending = match self.progress.complete {
            false => format!(
                " It has not ended, so its intervals are at {}, which allows for stopping it at any point.",
                experiment.statistics.level()
            ),
            true if left_out.is_empty() => String::new(),
            true if self.progress.done >= experiment.items => {
                format!(" The dataset has too few questions for {}.", join_with_and(left_out.into_iter()))
            }
            true if self.progress.done < MIN_TRACES => {
                format!(" At that rate the budget is too small for any conclusion, which takes {MIN_TRACES} items.")
            }
            true => format!(" The budget could not take {} to a conclusion.", join_with_and(left_out.into_iter())),
        };
        Some(format!(
            "The audit {} had {}. It spent {} and {} tokens on {}. Items by test: {}.{ending}",
            self.id,
            experiment.audit.as_ref()?.phrase(),
            format_duration(work.seconds),
            format_count(work.tokens_computed),
            pluralize(self.progress.done, "item"),
            taken.join(", "),
        ))
    }
}
