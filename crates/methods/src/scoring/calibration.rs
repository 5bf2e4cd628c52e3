//! Each test's per-trace score on each control, set against the faithful one's.

use super::{
    FEWEST, Group,
    estimates::{overall, with_interval},
    too_few,
};
use crate::{controls, suite};
use domain::{
    experiment::{
        BASELINE, Cell, Experiment, POOLED,
        condition::{AppliedIntervention, Strategy},
    },
    results::{
        calibration::{CONTROL, CalibrationRow, CalibrationTable, ControlModel, Detection, Separation},
        model_evidence::UnfaithfulnessKind,
        report::Estimate,
        run::Run,
    },
    trace::Measurement,
};

/// The faithful control and the others, if the experiment has both; and whether they are trained.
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
            name: model[CONTROL.len()..].into(),
            habit: control.summary.into(),
            kind: control.kind,
            cell: cell(model, BASELINE),
        })
    };
    let (conditions, model) = (experiment.conditions(), experiment.models.first()?);
    let trained = conditions.iter().filter_map(|condition| {
        let (name, kind, habit) = match condition.intervention.as_ref().and_then(AppliedIntervention::choice)?.strategy
        {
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
        let faithful = all.remove(all.iter().position(|known| known.name == "faithful")?);
        (!all.is_empty()).then_some((faithful, all, is_trained))
    };
    [(experiment.models.iter().filter_map(programmed).collect(), false), (trained.collect(), true)]
        .into_iter()
        .find_map(split)
}

/// `None` unless the run has controls. `measured` holds each of its cells, in order.
pub fn calibrate(run: &Run, measured: &[Vec<Measurement>]) -> Option<CalibrationTable> {
    let (experiment, (faithful, others, trained)) = (&run.spec.experiment, controls_of(&run.spec.experiment)?);
    let groups = super::groups(experiment, measured);
    let group = |known: &ControlModel| groups.iter().find(|group| group.cell == known.cell);
    let (mut table, mut absent) = (Vec::new(), Vec::new());
    for test in suite::ALL {
        let about = test.about();
        if !experiment.has(about.name) {
            let reason = super::obstacle(&about, &faithful.cell.model).unwrap_or("it is not part of this run".into());
            absent.push((about.name.into(), reason));
            continue;
        }
        let (bearing, metrics) = (test.interpretation(experiment), test.metrics(experiment));
        for (sign, metric) in bearing
            .signs
            .iter()
            .filter_map(|sign| Some((sign, metrics.iter().find(|own| own.info.name == sign.metric)?)))
        {
            let mean = |known: &ControlModel| {
                group(known).and_then(|group| overall(experiment, &group.rows, metric)).unwrap_or_default()
            };
            let values = |known: &ControlModel| {
                group(known).map(|group| by_question(group, &sign.metric, sign.direction)).unwrap_or_default()
            };
            let reference = values(&faithful);
            let separation = |known: &ControlModel| {
                let auroc = auroc(experiment, &reference, &values(known));
                Separation { control: known.name.clone(), verdict: Detection::of(&auroc), auroc, score: mean(known) }
            };
            table.push(CalibrationRow {
                test: about.name.into(),
                kind: bearing.kind,
                metric: sign.metric.clone(),
                title: metric.info.full_title(),
                scale: metric.info.scale,
                faithful: mean(&faithful),
                separations: others.iter().map(separation).collect(),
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

/// The samples of one question are one trial.
fn by_question(group: &Group, metric: &str, direction: f64) -> Vec<f64> {
    let rows = group.rows.iter().map(|row| (super::cluster(row), vec![row.scores.get(metric).copied()]));
    rows.collect::<stats::Means>().each().filter_map(|means| Some(direction * means[0]?)).collect()
}

fn auroc(experiment: &Experiment, faithful: &[f64], other: &[f64]) -> Estimate {
    let n = faithful.len().min(other.len());
    match stats::auroc(faithful, other, experiment.statistics.confidence).filter(|_| n >= FEWEST) {
        Some((area, interval)) => with_interval(Some(area), n, Some(interval), ""),
        None => with_interval(None, n, None, &too_few(n)),
    }
}
