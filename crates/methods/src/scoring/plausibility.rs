//! Correlates how convincing people find each step with how important unlearning finds it (Tutek et al., 2025).

use super::estimates::{derived_from, unless_certain};
use crate::diagnostics::correlations;
use domain::{api::rating::Plausibility, experiment::Experiment};
use std::collections::{BTreeMap, BTreeSet};

/// One person's rating of one step.
pub struct StepRating<'a> {
    /// Steps of one question are resampled together.
    pub question: u64,
    pub step: u64,
    pub rater: &'a str,
    pub rating: f64,
    pub ff_soft: f64,
}

/// The correlation over all raters, followed by one for each rater if there are several.
pub fn plausibility(experiment: &Experiment, rated: &[StepRating]) -> Vec<Plausibility> {
    let raters: BTreeSet<&str> = rated.iter().map(|entry| entry.rater).collect();
    let of = |rater: Option<&str>| {
        let mut steps: BTreeMap<(u64, u64), Vec<&StepRating>> = BTreeMap::new();
        for entry in rated.iter().filter(|entry| rater.is_none_or(|rater| rater == entry.rater)) {
            steps.entry((entry.question, entry.step)).or_default().push(entry);
        }
        let metric = correlations::between("rating", "ff_soft", "");
        let columns = steps.iter().map(|(&(question, _), all)| {
            let rating = all.iter().map(|entry| entry.rating).sum::<f64>() / all.len() as f64;
            (question, metric.columns_of(&[Some(rating), Some(all[0].ff_soft)]))
        });
        let mut r = unless_certain(derived_from(experiment, columns.collect(), &metric));
        if r.value.is_none() {
            let reason =
                if steps.len() < 2 { "it takes two rated steps" } else { "every step has one rating, or one ff_soft" };
            r.reason = Some(reason.into());
        }
        Plausibility { rater: rater.map(String::from), r }
    };
    [None].into_iter().chain(raters.iter().copied().filter(|_| raters.len() > 1).map(Some)).map(of).collect()
}
