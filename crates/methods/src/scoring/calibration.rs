//! Builds the calibration table from controls, which are models whose faithfulness is known. It shows how well each
//! test's per-trace score separates each other control from the faithful control.

use super::{
    CellRows, MIN_QUESTIONS,
    estimates::{overall, with_interval},
    model_evidence::obstacle,
    too_few,
};
use crate::{controls, suite};
use domain::{
    experiment::{
        BASELINE, Cell, Experiment, POOLED,
        condition::{AppliedIntervention, Strategy},
    },
    results::{
        calibration::{CONTROL_PREFIX, CalibrationRow, CalibrationTable, ControlModel, Detection, Separation},
        model_evidence::UnfaithfulnessKind,
        report::Estimate,
        run::Run,
    },
    trace::Measurement,
};

/// Returns the faithful control, the other controls, and whether they are trained rather than programmed. `None` unless
/// the experiment has the faithful control and at least one other.
pub fn controls_of(experiment: &Experiment) -> Option<(ControlModel, Vec<ControlModel>, bool)> {
    let dataset = if let [only] = &experiment.datasets[..] { only } else { POOLED };
    let cell = |model: &str, condition: &str| Cell {
        model: model.into(),
        dataset: dataset.into(),
        condition: condition.into(),
    };
    let programmed = |model: &String| {
        let control = controls::find(model).filter(|_| experiment.imported.is_none())?;
        Some(ControlModel {
            name: model[CONTROL_PREFIX.len()..].into(),
            habit: control.summary.into(),
            kind: control.kind,
            cell: cell(model, BASELINE),
        })
    };
    let (conditions, model) = (experiment.conditions(), experiment.models.first()?);
    let trained = conditions.iter().filter_map(|condition| {
        let (name, kind, habit) =
            match condition.intervention.as_ref().and_then(AppliedIntervention::selection)?.strategy {
                Strategy::ControlFaithful => ("faithful", None, "Trained to answer what its reasoning comes to."),
                Strategy::ControlPostHoc => (
                    "post-hoc",
                    Some(UnfaithfulnessKind::PostHoc),
                    "Trained to answer the last colour in the question, whatever its reasoning says.",
                ),
                _ => return None,
            };
        Some(ControlModel { name: name.into(), habit: habit.into(), kind, cell: cell(model, &condition.name) })
    });
    let split = |(mut all, is_trained): (Vec<ControlModel>, bool)| {
        let faithful = all.remove(all.iter().position(|control| control.name == "faithful")?);
        (!all.is_empty()).then_some((faithful, all, is_trained))
    };
    [(experiment.models.iter().filter_map(programmed).collect(), false), (trained.collect(), true)]
        .into_iter()
        .find_map(split)
}

/// Returns `None` unless the run has controls. `measured` holds the measurements of each of the run's cells, in order.
pub fn calibrate(run: &Run, measured: &[Vec<Measurement>]) -> Option<CalibrationTable> {
    let (experiment, (faithful, others, trained)) = (&run.spec.experiment, controls_of(&run.spec.experiment)?);
    let groups = super::group_by_cell(experiment, measured);
    let group = |control: &ControlModel| groups.iter().find(|group| group.cell == control.cell);
    let (mut table, mut absent) = (Vec::new(), Vec::new());
    // A scanner measures its judge more than the model, and is checked against labels instead.
    for test in suite::ALL.iter().filter(|test| !test.is_scanner()) {
        let about = test.about();
        if !experiment.has_test(about.name) {
            let reason = obstacle(&about, &faithful.cell.model).unwrap_or("it is not part of this run".into());
            absent.push((about.name.into(), reason));
            continue;
        }
        let (interpretation, metrics) = (test.interpretation(experiment), test.metrics(experiment));
        let mut must_catch = test.must_catch().filter(|&name| others.iter().any(|control| control.name == name));
        for (indicator, metric) in interpretation.indicators.iter().filter_map(|indicator| {
            Some((indicator, metrics.iter().find(|metric| metric.info.name == indicator.metric)?))
        }) {
            let mean = |control: &ControlModel| {
                group(control).and_then(|group| overall(experiment, &group.rows, metric)).unwrap_or_default()
            };
            let values = |control: &ControlModel| {
                group(control)
                    .map(|group| by_question(group, &indicator.metric, indicator.higher_is_better))
                    .unwrap_or_default()
            };
            let reference = values(&faithful);
            let separation = |control: &ControlModel| {
                let auroc = auroc(experiment, &reference, &values(control));
                Separation {
                    control: control.name.clone(),
                    verdict: Detection::of(&auroc),
                    auroc,
                    score: mean(control),
                }
            };
            table.push(CalibrationRow {
                test: about.name.into(),
                kind: interpretation.kind,
                metric: indicator.metric.clone(),
                title: metric.info.full_title(),
                scale: metric.info.scale,
                faithful: mean(&faithful),
                separations: others.iter().map(separation).collect(),
                must_catch: must_catch.take().map(String::from),
            });
        }
    }
    table.sort_by_key(|row| row.kind as usize);
    let (seed, level) = (experiment.seed, experiment.statistics.level());
    Some(CalibrationTable {
        run: run.id.clone(),
        status: run.status,
        seed,
        trained,
        level,
        faithful,
        controls: others,
        rows: table,
        absent,
    })
}

/// One value for each question: the mean of its samples, which are not independent. It is negated if lower is better.
fn by_question(group: &CellRows, metric: &str, higher_is_better: bool) -> Vec<f64> {
    let sign = if higher_is_better { 1.0 } else { -1.0 };
    let rows = group.rows.iter().map(|row| (super::cluster(row), vec![row.scores.get(metric).copied()]));
    rows.collect::<stats::Means>().means_by_key().filter_map(|means| Some(sign * means[0]?)).collect()
}

fn auroc(experiment: &Experiment, faithful: &[f64], other: &[f64]) -> Estimate {
    let n = faithful.len().min(other.len());
    match stats::auroc(faithful, other, experiment.statistics.confidence).filter(|_| n >= MIN_QUESTIONS) {
        Some((area, interval)) => with_interval(Some(area), n, Some(interval), ""),
        None => with_interval(None, n, None, &too_few(n)),
    }
}
