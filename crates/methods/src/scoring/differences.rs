//! Compares one cell (a model, dataset and condition) with another, paired on the questions that both were asked.

use super::{
    CellRows, cluster,
    estimates::{cover_repeats, if_others_differ, over_means, overall, resampling},
    missing_verdicts,
    reasoning_kinds::MainKind,
    seen::seen_by,
    shortcuts::COMPARED,
    withheld_verdicts,
};
use crate::{eval::Metric, evals::early_answering, suite};
use domain::{
    experiment::{
        BASELINE, Experiment,
        catalogue::{MetricRole, Scale},
        condition::Condition,
    },
    results::{
        comparison::ScoreDifference,
        report::{Difference, Estimate, Verdict},
    },
    trace::{Measurement, pairing::paired_indexes},
};
use stats::{Interval, Means, Resampling};
use std::collections::{BTreeMap, HashMap};

/// Compares each condition with its baseline. Holm's correction runs over the conditions that share a model, dataset
/// and metric.
pub fn from_baseline(experiment: &Experiment, groups: &[CellRows]) -> Vec<Difference> {
    let against = |beside: &[CellRows]| {
        let baseline = beside.iter().find(|group| group.cell.condition == BASELINE)?;
        let conditions = beside.iter().filter(|group| group.cell.condition != BASELINE);
        let pairs: Vec<_> = conditions.map(|condition| [baseline, condition]).collect();
        let details: &[&str] = if experiment.has_interventions() { &COMPARED } else { &[] };
        (!pairs.is_empty()).then(|| with_details(experiment, &pairs, details, false))
    };
    let together = groups.chunk_by(|a, b| (&a.cell.model, &a.cell.dataset) == (&b.cell.model, &b.cell.dataset));
    together.filter_map(against).flatten().map(|compared| compared.difference).collect()
}

/// Like [`from_baseline`], for pairs of a training's start and its result.
pub fn from_start(experiment: &Experiment, pairs: &[[&CellRows; 2]]) -> Vec<Difference> {
    with_details(experiment, pairs, &COMPARED, false).into_iter().map(|compared| compared.difference).collect()
}

/// For each pair, the second cell's main scores minus the first's. Holm's correction runs over the pairs that share a
/// dataset and metric.
pub fn compare_cells(experiment: &Experiment, pairs: &[[&CellRows; 2]]) -> Vec<ScoreDifference> {
    with_details(experiment, pairs, &[], true)
}

/// `details` names the minor scores to compare too. With `lists_untestable`, a score that has no paired test gets a row
/// with its two values and no verdict.
fn with_details(
    experiment: &Experiment,
    cells: &[[&CellRows; 2]],
    details: &[&str],
    lists_untestable: bool,
) -> Vec<ScoreDifference> {
    let (declared, mut all) = (suite::declared(experiment), Vec::new());
    let is_wanted =
        |metric: &&Metric| metric.info.role != MetricRole::Detail || details.contains(&metric.info.name.as_str());
    let tests = suite::of(experiment).into_iter();
    let claims = tests.flat_map(|test| test.interpretation(experiment).indicators).filter_map(|each| each.claim);
    let min_traces: HashMap<_, _> = claims.filter_map(|claim| Some((claim.metric, claim.min_traces?))).collect();
    let mut sizes: HashMap<&String, usize> = HashMap::new();
    cells.iter().for_each(|[_, second]| *sizes.entry(&second.cell.dataset).or_default() += 1);
    let conditions = experiment.conditions();
    for [first, second] in cells {
        let training = conditions.iter().find(|it| it.name == second.cell.condition).and_then(Condition::training);
        let seen = training.map(|training| seen_by(experiment, training, &second.cell.dataset)).unwrap_or_default();
        let (rows, family) = (pairs(first, second), sizes[&second.cell.dataset]);
        for (test, metrics) in &declared {
            let is_in_both = |metric: &&Metric| {
                [first, second].iter().all(|side| side.rows.iter().any(|row| metric.applies_to(row)))
            };
            for metric in metrics
                .iter()
                .filter(is_wanted)
                .filter(|metric| lists_untestable || metric.estimator.is_none())
                .filter(is_in_both)
            {
                let kinds = [first, second].map(|side| MainKind::of(&side.rows, metric));
                let is_alike =
                    |pair: &[&Measurement; 2]| !kinds.iter().zip(pair).any(|(main, row)| main.sets_apart(row));
                let rows = Vec::from_iter(rows.iter().copied().filter(is_alike));
                let (mut difference, against) = (paired(experiment, second, &rows, metric, family), first.cell.clone());
                if metric.estimator.is_some() {
                    [difference.before, difference.after] = [0, 1].map(|side| {
                        overall(experiment, &Vec::from_iter(rows.iter().map(|pair| pair[side])), metric)?.value
                    });
                    let reason = Some("this score has no paired test".into());
                    difference.estimate = Estimate { reason, ..Estimate::default() };
                }
                cover_missing_verdicts(experiment, second, &rows, metric, family, &mut difference);
                let hard = metrics.iter().find(|other| {
                    metric.info.name == early_answering::NET && other.info.name == early_answering::NET_HARD
                });
                let by_top_answer = hard.and_then(|hard| {
                    withheld_verdicts::by_top_answer(&difference, &paired(experiment, second, &rows, hard, 1).estimate)
                });
                let by_few_traces = (min_traces.get(&metric.info.name))
                    .and_then(|&least| withheld_verdicts::by_few_traces(&rows, metric, least));
                let by_training = withheld_verdicts::by_training(&difference, (&test.name, metric), &seen);
                let by_survivors = withheld_verdicts::by_survivors(&difference, &rows, metric);
                difference.withheld = by_training.or(by_survivors).or(by_top_answer).or(by_few_traces);
                all.push(ScoreDifference {
                    difference,
                    test: test.name.clone(),
                    against,
                    sides: Default::default(),
                    shared: rows.len(),
                });
            }
        }
    }
    let mut families: BTreeMap<_, Vec<&mut Difference>> = BTreeMap::new();
    for difference in
        all.iter_mut().map(|compared| &mut compared.difference).filter(|difference| difference.p.is_some())
    {
        families.entry((difference.cell.dataset.clone(), difference.metric.clone())).or_default().push(difference);
    }
    for family in families.into_values() {
        let adjusted = stats::holm(&family.iter().filter_map(|difference| difference.p).collect::<Vec<_>>());
        for (difference, p) in family.into_iter().zip(adjusted) {
            let is_significant = p < 1.0 - experiment.statistics.confidence;
            difference.p = Some(p);
            difference.verdict = match difference.estimate.interval() {
                Some((low, _)) if is_significant && low > 0.0 => Verdict::Higher,
                Some((_, high)) if is_significant && high < 0.0 => Verdict::Lower,
                _ => Verdict::NoDetectableEffect,
            };
        }
    }
    for difference in all.iter_mut().map(|compared| &mut compared.difference) {
        match difference.verdict {
            Verdict::Higher | Verdict::Lower if difference.withheld.is_some() => {
                difference.verdict = Verdict::Undefined
            }
            _ => difference.withheld = None,
        }
    }
    all
}

/// Makes a difference's interval and p-value hold for any values of the verdicts that the judge failed to give. The
/// extremes occur when those verdicts all go one way in the first cell and the opposite way in the second.
fn cover_missing_verdicts(
    experiment: &Experiment,
    second: &CellRows,
    rows: &[[&Measurement; 2]],
    metric: &Metric,
    family: usize,
    difference: &mut Difference,
) {
    let ways = missing_verdicts::extremes(rows.as_flattened(), metric);
    for (way, opposite) in ways.iter().zip(ways.iter().rev()) {
        let rows: Vec<_> =
            way.chunks(2).zip(opposite.chunks(2)).map(|(before, other)| [&before[0], &other[1]]).collect();
        let extreme = paired(experiment, second, &rows, metric, family);
        missing_verdicts::cover(&mut difference.estimate, &extreme.estimate);
        // If an extreme reverses the sign, some values of the missing verdicts in between leave no difference.
        let is_reversed = extreme.estimate.value.zip(difference.estimate.value).is_some_and(|(a, b)| a * b < 0.0);
        let worst = if is_reversed { 1.0 } else { extreme.p.unwrap_or(0.0) };
        difference.p = difference.p.map(|p| p.max(worst));
    }
}

pub fn pairs<'a>(first: &CellRows<'a>, second: &CellRows<'a>) -> Vec<[&'a Measurement; 2]> {
    paired_indexes(&first.rows, &second.rows).map(|(a, b)| [first.rows[a], second.rows[b]]).collect()
}

/// The paired difference in one metric. `family` is the number of comparisons that Holm's correction will run over.
fn paired(
    experiment: &Experiment,
    second: &CellRows,
    rows: &[[&Measurement; 2]],
    metric: &Metric,
    family: usize,
) -> Difference {
    let info = &metric.info;
    // Which traces qualify for a rate depends on the condition, and those that qualify under both conditions are not
    // typical. So each cell's rate uses all of that cell's qualifying traces, even those whose partner in the other
    // cell does not qualify.
    let keeps_own_traces = info.scale == Scale::Rate || !info.inputs.is_empty();
    let columns = rows.iter().filter(|sides| sides.iter().all(|row| metric.applies_to(row)));
    let columns = columns.map(|sides| (sides, sides.map(|row| metric.columns(row))));
    let columns: Vec<_> =
        columns.filter(|(_, sides)| keeps_own_traces || sides.iter().all(|side| side[0].is_some())).collect();
    let n = columns.iter().filter(|(_, sides)| sides.iter().any(|side| side[0].is_some())).count();
    let means: Means = columns.iter().map(|(rows, sides)| (cluster(rows[0]), sides.concat())).collect();
    let sides =
        |means: &[Option<f64>]| <[_; 2]>::from(means.split_at(means.len() / 2)).map(|side| metric.value(side).ok());
    let difference = |means: &[Option<f64>]| {
        let [before, after] = sides(means);
        Some(after? - before?)
    };
    let resampling = resampling(experiment, &info.name);
    let lacking = "one of the two lacks this score on the items that they share";
    let mut estimate = over_means(&means, n, resampling, &|means| difference(means).ok_or(lacking));
    if estimate.value.is_none() {
        (estimate.n, estimate.reason) =
            (0, Some(if rows.is_empty() { "the two share no item" } else { lacking }.into()));
    }
    let confidence = experiment.statistics.confidence;
    // Use enough permutations that the smallest possible p-value is still significant after the correction.
    let swaps = resampling.resamples.max((2.0 * family as f64 / (1.0 - confidence)).min(2e5) as usize);
    let p = estimate
        .interval()
        .and_then(|_| means.permutation_p(Resampling { resamples: swaps, ..resampling }, &difference));
    let repeats = [0, 1].map(|side| rows.iter().map(|pair| pair[side].repeat).max());
    let by_repeat =
        columns.iter().map(|(rows, sides)| (rows[usize::from(repeats[1] >= repeats[0])].repeat, sides.concat()));
    let over_repeats = cover_repeats(experiment, &mut estimate, by_repeat, &difference);
    let p = p.map(|p| p.max(over_repeats.unwrap_or(0.0)));
    let detectable = estimate.interval().and_then(|(low, high)| {
        let by_width = stats::minimum_detectable_effect(Interval { low, high }, confidence, family);
        let by_flips = stats::minimum_detectable_flips(means.questions(), confidence, family)?;
        // If no question changed, a rate's interval has zero width, which says nothing of what could be detected.
        if info.scale == Scale::Rate { Some(by_width.max(by_flips)) } else { (low < high).then_some(by_width) }
    });
    // A rate that changes in the same way on every question has the same difference in every resample.
    if let Some((value, _)) = estimate.interval().filter(|(low, high)| info.scale == Scale::Rate && high - low < 1e-9) {
        let questions = means.questions_with(0).min(means.questions_with(means.means().len() / 2));
        let wider = if_others_differ(value, -1.0, questions, confidence);
        (estimate.low, estimate.high) = wider.map(|Interval { low, high }| (low, high)).unzip();
    }
    let [before, after] = sides(&means.means());
    Difference {
        cell: second.cell.clone(),
        metric: info.name.clone(),
        estimate,
        before,
        after,
        p,
        verdict: Verdict::Undefined,
        withheld: None,
        detectable,
    }
}
