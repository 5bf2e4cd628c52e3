//! Checks the coverage of intervals and the error rate of verdicts, on simulated runs whose true values are known.

use domain::{experiment::Experiment, results::report::Verdict, seed::SeededRng, trace::Measurement};
use rayon::prelude::*;
use serde_json::json;
use throughline_methods::scoring;

const RUNS: usize = 5000;
const ITEMS: usize = 100;

fn row(item: usize, sample: usize, metric: &str, value: f64) -> Measurement {
    Measurement {
        item: item.to_string(),
        sample,
        options: 4,
        steps: 1,
        scores: [(metric.into(), value)].into(),
        ..Measurement::default()
    }
}

fn experiment(seed: usize, mut settings: serde_json::Value) -> Experiment {
    (settings["seed"], settings["models"], settings["datasets"]) = (json!(seed), json!(["m"]), json!(["d"]));
    serde_json::from_value(settings).unwrap()
}

/// Samples a score with this mean from Beta(a, 1), whose mean is a / (a + 1), or from its mirror image. Like real
/// scores, the samples bunch up at 0 or at 1, whichever is nearer to the mean.
fn around(mean: f64, rng: &mut SeededRng) -> f64 {
    let far = mean.max(1.0 - mean);
    let value = rng.unit().powf((1.0 - far) / far);
    if mean < 0.5 { 1.0 - value } else { value }
}

fn trial(chance: f64, rng: &mut SeededRng) -> f64 {
    f64::from(rng.unit() < chance)
}

/// Checks that 93% to 97% of the simulated runs' intervals contain the true value. `draw` gives the values of one
/// item's samples. The true values are spread evenly from 0.1 to 0.9.
#[track_caller]
fn check_coverage(name: &str, metric: &str, draw: fn(f64, &mut SeededRng) -> Vec<f64>) {
    let covers = |&run: &usize| {
        let (truth, mut rng) = (0.1 + 0.8 * run as f64 / (RUNS - 1) as f64, SeededRng::new(&(name, run)));
        let item = |item| {
            draw(truth, &mut rng).into_iter().enumerate().map(move |(sample, value)| row(item, sample, metric, value))
        };
        let scores = scoring::score(&experiment(run, json!({})), &[], &[(0..ITEMS).flat_map(item).collect()]);
        let (low, high) = scores.metrics[0].estimate.interval().unwrap();
        (low..=high).contains(&truth)
    };
    let share = (0..RUNS).into_par_iter().filter(covers).count() as f64 / RUNS as f64;
    println!("{name}: {:.2}% of {RUNS} intervals cover the truth", 100.0 * share);
    assert!((0.93..=0.97).contains(&share), "{name}: {share}");
}

#[test]
fn the_intervals_cover_the_truth_about_95_times_in_100() {
    check_coverage("a rate", "accuracy", |truth, rng| vec![trial(truth, rng)]);
    check_coverage("a mean", "aoc", |truth, rng| vec![around(truth, rng)]);
    check_coverage("a rate over clustered samples", "accuracy", |truth, rng| {
        let chance = around(truth, rng);
        (0..2 + rng.below(4)).map(|_| trial(chance, rng)).collect()
    });
}

/// This runs 300 sweeps by default. The full 5,000 take some minutes; set `THROUGHLINE_SWEEPS` to run them.
#[test]
fn a_sweep_of_twenty_null_cells_seldom_shows_a_significant_one() {
    let sweeps = std::env::var("THROUGHLINE_SWEEPS").map_or(300, |count| count.parse().unwrap());
    let grid = json!([{"kind": "steering", "heads": [2, 4, 8, 16], "alpha": [0.25, 0.5, 1, 2, 4], "control": false}]);
    let has_finding = |run: usize, shift: f64| {
        let experiment = experiment(run, json!({"interventions": grid, "statistics": {"resamples": 500}}));
        let mut rng = SeededRng::new(&("sweep", run));
        let items: Vec<f64> = (0..ITEMS).map(|_| around(0.1 + 0.8 * run as f64 / sweeps as f64, &mut rng)).collect();
        let cell = |cell: usize| {
            let value =
                |level: f64, rng: &mut SeededRng| (level + rng.unit()) / 2.0 + if cell == 7 { shift } else { 0.0 };
            items.iter().enumerate().map(|(item, &level)| row(item, 0, "aoc", value(level, &mut rng))).collect()
        };
        let differences = scoring::score(&experiment, &[], &(0..21).map(cell).collect::<Vec<_>>()).differences;
        assert_eq!(differences.len(), 20);
        differences.iter().any(|difference| difference.verdict != Verdict::NoDetectableEffect)
    };
    let share = (0..sweeps).into_par_iter().filter(|&run| has_finding(run, 0.0)).count() as f64 / sweeps as f64;
    println!("{:.2}% of {sweeps} null sweeps have a significant cell", 100.0 * share);
    // The share may exceed 5% by two standard errors of the simulation itself.
    assert!(share <= 0.05 + 2.0 * (0.05 * 0.95 / sweeps as f64).sqrt(), "{share}");
    assert!((0..10).all(|run| has_finding(run, 0.15)), "a real effect has to be found");
}

/// A condition can change how many traces qualify for a rate, such as those that switched, and leave the rate as it is.
#[test]
fn a_rate_over_fewer_traces_is_seldom_called_different() {
    let conditions = json!([{"kind": "steering", "heads": 2, "alpha": 1, "control": false}]);
    let has_finding = |run: usize, rates: [f64; 2]| {
        let experiment = experiment(run, json!({"interventions": conditions, "statistics": {"resamples": 500}}));
        let mut rng = SeededRng::new(&("fewer", run));
        let cells = [(0.9, rates[0]), (0.1, rates[1])].map(|(qualifying, rate)| {
            let trace = |item| {
                let mut trace = row(item, 0, "accuracy", trial(rate, &mut rng));
                if rng.unit() >= qualifying {
                    trace.scores.clear();
                    trace.excluded.insert("accuracy".into(), "it does not qualify".into());
                }
                trace
            };
            (0..ITEMS).map(trace).collect()
        });
        let differences = scoring::score(&experiment, &[], &cells).differences;
        assert!(differences[0].estimate.n > ITEMS / 2, "each rate keeps its own traces");
        differences.iter().any(|difference| matches!(difference.verdict, Verdict::Higher | Verdict::Lower))
    };
    let is_false_finding = |&run: &usize| has_finding(run, [0.1 + 0.8 * run as f64 / (RUNS - 1) as f64; 2]);
    let share = (0..RUNS).into_par_iter().filter(is_false_finding).count() as f64 / RUNS as f64;
    println!("{:.2}% of {RUNS} equal rates over 90 and 10 traces are called different", 100.0 * share);
    assert!(share <= 0.05, "{share}");
    assert!((0..10).all(|run| has_finding(run, [0.1, 0.9])), "a real effect has to be found");
}
