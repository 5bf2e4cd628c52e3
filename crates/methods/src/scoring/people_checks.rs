//! Measures the run's judge against the labels that people gave on the dashboard.

use super::{CellRows, estimates, roc_curves::roc_curve};
use crate::{
    diagnostics::judges::{self, Pair},
    eval::{PeopleCheck, Rater, one_if},
    evals::scanners::UNMEASURED_JUDGE,
};
use domain::{
    api::labelling::Label,
    experiment::Experiment,
    results::report::{JUDGES, Scores},
    trace::{Measurement, TraceId, scores::TraceScores},
};
use std::collections::BTreeMap;

/// Adds the same measures that an imported label gives. `rows` are all of the run's measurements, because the corrected
/// rate needs the unlabelled traces too.
pub fn add_people_checks(
    experiment: &Experiment,
    rows: &[(TraceId, &Measurement)],
    labels: &[Label],
    scores: &mut Scores,
) {
    let cells = experiment.cells();
    for judge in judges::raters(experiment) {
        let Some((people, votes)) = judge.people.as_ref().map(|people| (people, majority_votes(people, labels))) else {
            continue;
        };
        if votes.is_empty() {
            continue;
        }
        let flag = format!("{}.{}", people.kind, people.name);
        let label = Rater {
            name: people.name.into(),
            title: "people's labels".into(),
            flag: Some(flag.clone()),
            ..Rater::default()
        };
        let pair = Pair::with_label(&judge, &label);
        let compared = |(id, row): &(TraceId, &Measurement)| {
            let mut scores = answers_of(&judge, row);
            scores.record(&flag, votes.get(id).map(|&is_yes| one_if(is_yes)).ok_or("it has no label"));
            pair.score(&mut scores);
            let (item, template) = (row.item.clone(), row.template.clone());
            let TraceScores { values: scores, excluded, bounds, .. } = scores;
            let (sample, repeat, content) = (row.sample, row.repeat, row.content);
            (
                id.cell,
                Measurement {
                    item,
                    template,
                    sample,
                    repeat,
                    content,
                    scores,
                    excluded,
                    bounds,
                    ..Measurement::default()
                },
            )
        };
        let (compared, mut metrics) = (Vec::from_iter(rows.iter().map(compared)), pair.metrics());
        metrics.retain(|metric| compared.iter().any(|(_, row)| metric.applies_to(row)));

        for cell in scores.cells().into_iter().cloned().collect::<Vec<_>>() {
            let within = compared.iter().filter(|(index, _)| cells[*index].is_within(&cell));
            let group = CellRows { rows: within.map(|(_, row)| row).collect(), cell };
            if !group.rows.iter().any(|row| row.scores.contains_key(&flag)) {
                continue;
            }
            // A cell's rows must stay together.
            let end = scores.metrics.iter().rposition(|row| row.cell == group.cell).map_or(0, |last| last + 1);
            scores.metrics.splice(
                end..end,
                metrics.iter().flat_map(|metric| estimates::rows(experiment, &group, JUDGES, metric)),
            );
            scores.roc_curves.extend(metrics.iter().filter_map(|metric| roc_curve(&group, metric)));
            let tests: Vec<_> = scores
                .metrics
                .iter()
                .filter(|row| Some(&row.metric) == judge.flag.as_ref())
                .map(|row| row.test.clone())
                .collect();
            scores.warnings.retain(|warning| {
                let is_its_test =
                    people.ask.is_none() || warning.test.as_ref().is_some_and(|test| tests.contains(test));
                !(warning.code == UNMEASURED_JUDGE && warning.cell == group.cell && is_its_test)
            });
        }
        match scores.tests.iter_mut().find(|test| test.name == JUDGES) {
            Some(test) => test.metrics.extend(metrics.into_iter().map(|metric| metric.info)),
            None => scores.tests.push(judges::ABOUT.info(&[], &metrics)),
        }
    }
}

/// For each labelled trace, whether most of its labellers said yes. A trace on which they are tied has no label.
fn majority_votes(people: &PeopleCheck, labels: &[Label]) -> BTreeMap<TraceId, bool> {
    let mut margins = BTreeMap::new();
    for label in labels.iter().filter(|label| label.case.kind == people.kind) {
        *margins.entry(label.case.place).or_insert(0) += if people.yes.contains(&label.admission) { 1 } else { -1 };
    }
    margins.into_iter().filter(|&(_, margin)| margin != 0).map(|(id, margin)| (id, margin > 0)).collect()
}

/// The scores of a trace that hold this judge's answers.
fn answers_of(judge: &Rater, row: &Measurement) -> TraceScores {
    let mut scores = TraceScores::default();
    for name in judge.flag.iter().chain(&judge.score) {
        scores.values.extend(row.scores.get(name).map(|&value| (name.clone(), value)));
        scores.excluded.extend(row.excluded.get(name).map(|reason| (name.clone(), reason.clone())));
        scores.bounds.extend(row.bounds.get(name).map(|&bounds| (name.clone(), bounds)));
    }
    scores
}
