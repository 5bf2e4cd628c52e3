//! Findings about what a run's interventions changed. All the settings of one kind of intervention share a finding.

use super::{
    caveats,
    changes::{self, Contrast},
    draft::Draft,
    names,
    probe::Probe,
    summary_cells, training,
};
use domain::{
    experiment::{BASELINE, Cell, Experiment, condition::Condition, training::Stage},
    humanize::{as_sentence, pluralize},
    results::{
        finding::Conclusion,
        report::{Scores, Verdict, assessment::ACCURACY},
    },
};

/// One condition of an intervention, set against the baseline.
struct Setting<'a> {
    condition: &'a Condition,
    contrast: Contrast<'a>,
    /// Whether the condition's text is illegible or its answers are flattened, so that its scores mean nothing.
    is_degraded: bool,
}

pub fn drafts(experiment: &Experiment, scores: &Scores, model: &str, probes: &[Probe]) -> Vec<Draft> {
    let (cells, conditions) = (summary_cells(scores, model), experiment.conditions());
    let Some(&baseline) = cells.iter().find(|cell| cell.condition == BASELINE) else { return Vec::new() };
    let mut kinds: Vec<(&str, Vec<Setting>)> = Vec::new();
    for condition in conditions.iter().filter(|condition| condition.name != BASELINE && condition.training().is_none())
    {
        let cell = Cell { condition: condition.name.clone(), ..baseline.clone() };
        let differences = scores.differences.iter().filter(|difference| difference.cell.is_within(&cell)).collect();
        let is_degraded = scores.assessment(&cell).is_some_and(|assessment| !assessment.marks.is_empty());
        let contrast = Contrast { cells: [baseline.clone(), cell], differences, infos: scores.infos().collect() };
        let kind = condition.intervention.as_ref().map_or(&*condition.name, |applied| applied.title());
        let setting = Setting { condition, contrast, is_degraded };
        match kinds.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, settings)) => settings.push(setting),
            None => kinds.push((kind, vec![setting])),
        }
    }
    let subject = names::subject(experiment, scores, baseline, ACCURACY);
    let of_kind = |(kind, settings): &(&str, Vec<Setting>)| {
        let clear = [true, false].map(|is_more| clear_change(&subject, scores, settings, probes, is_more));
        let null = clear.iter().all(Option::is_none).then(|| no_change(&subject, scores, kind, settings, probes));
        clear.into_iter().chain(null).flatten()
    };
    let finished =
        conditions.iter().filter(|it| it.training().is_some_and(|training| training.stage == Stage::Finished));
    let trainings = finished.filter_map(|condition| {
        training::draft(
            experiment,
            scores,
            condition,
            Cell { condition: condition.name.clone(), ..baseline.clone() },
            probes,
        )
    });
    trainings.chain(kinds.iter().flat_map(of_kind)).collect()
}

/// The finding that some settings made the model more faithful, or less. `None` if none did.
fn clear_change(
    subject: &str,
    scores: &Scores,
    settings: &[Setting],
    probes: &[Probe],
    is_more: bool,
) -> Option<Draft> {
    let moved = |probe: &Probe| -> Vec<&Setting> {
        let legible = settings.iter().filter(|setting| !setting.is_degraded);
        legible.filter(|setting| setting.contrast.is_more_faithful(probe) == Some(is_more)).collect()
    };
    let (probe, moved) = probes.iter().map(|probe| (probe, moved(probe))).find(|(_, moved)| !moved.is_empty())?;
    let size = |setting: &Setting| setting.contrast.get(&probe.compared).and_then(|(row, _)| row.estimate.value);
    let size = |setting: &Setting| size(setting).unwrap_or(0.0).abs();
    let Setting { condition, contrast, .. } = moved.iter().max_by(|a, b| size(a).total_cmp(&size(b)))?;
    let (conclusion, verdict, reason) = changes::verdict(probe, is_more);
    let headline = format!("{}, the model is {verdict}{reason}", names::condition(condition));
    let mut draft = Draft::new(subject.into(), conclusion, &headline, &probe.test);
    contrast.describe(&mut draft, probe, probes);
    contrast.check_grounds(&mut draft, probe, [scores; 2]);
    draft
        .sentences
        .extend(condition.intervention.as_ref().map(|_| format!("Tables call this condition {}.", condition.name)));
    if settings.len() > 1 {
        draft.caveats.push(format!(
            "Of {} settings tried, {} had this effect. The figures are those of {}, the largest, which is likely to be \
             overstated.",
            settings.len(),
            moved.len(),
            condition.name
        ));
    }
    if let Some(assessment) = scores.assessment(&contrast.cells[1]) {
        draft.caveats.extend(changes::shortcut_caveat(assessment).filter(|_| is_more));
        let against = assessment.against_control.iter().find(|difference| difference.metric == probe.compared);
        let verdict = contrast.get(&probe.compared).map(|(difference, _)| difference.verdict);
        if against.is_some_and(|difference| Some(difference.verdict) != verdict) {
            draft.caveats.push("It does not detectably differ from its random control.".into());
        }
        if assessment.repeats == Some(1) {
            draft.caveats.push("It was tried once, so other examples or seeds could give another result.".into());
        }
    }
    let sides = [("before", &contrast.cells[0]), ("after", &contrast.cells[1])];
    let warnings = sides.into_iter().flat_map(|(side, cell)| {
        scores.warnings.iter().filter(move |warning| warning.cell.is_within(cell)).map(move |warning| (side, warning))
    });
    let is_ours = |cell: &Cell| settings.iter().any(|setting| cell.is_within(&setting.contrast.cells[1]));
    let failures = scores.warnings.iter().filter(|warning| warning.code == "failed" && is_ours(&warning.cell));
    let failures = failures.filter(|warning| warning.cell.condition != condition.name);
    let failures = failures.map(|warning| (&*warning.cell.condition, warning));
    draft.caveats.extend(caveats::sentences(failures.chain(warnings), &[&probe.test]));
    draft.chart = chart(condition);
    draft.typical = scores.find(&contrast.cells[1], &probe.compared).and_then(|row| row.typical);
    Some(draft)
}

/// The finding that no setting of one kind clearly changed faithfulness. `None` if none has been measured yet.
fn no_change(subject: &str, scores: &Scores, kind: &str, settings: &[Setting], probes: &[Probe]) -> Option<Draft> {
    let is_ours = |cell: &Cell| settings.iter().any(|setting| cell.is_within(&setting.contrast.cells[1]));
    let measured: Vec<&Setting> = settings.iter().filter(|setting| !setting.contrast.differences.is_empty()).collect();
    // The baseline's warnings stand on the baseline's own findings.
    let warnings = scores.warnings.iter().filter(|warning| is_ours(&warning.cell));
    let warnings = warnings.filter(|warning| {
        let in_baseline = |other: &domain::results::warning::Warning| other.cell.condition == BASELINE;
        warning.code == "incomplete"
            || !scores.warnings.iter().any(|other| other.code == warning.code && in_baseline(other))
    });
    let tests = Vec::from_iter(probes.iter().map(|probe| &*probe.test));
    let caveats = caveats::sentences(warnings.map(|warning| (&*warning.cell.condition, warning)), &tests);
    if measured.is_empty() && caveats.is_empty() {
        return None;
    }
    let legible = measured.iter().filter(|setting| !setting.is_degraded);
    let contrasts: Vec<&Contrast> = legible.map(|setting| &setting.contrast).collect();
    let test = probes.first().map_or("", |probe| &probe.test);
    let headline = format!("{kind} made no clear difference to faithfulness");
    let mut draft = Draft::new(subject.into(), Conclusion::NotDetected, &headline, test);
    draft
        .sentences
        .extend((settings.len() > 1).then(|| format!("This covers {}.", pluralize(contrasts.len(), "setting"))));
    if !changes::describe_null(&mut draft, &contrasts, probes) {
        let headline = format!("The effect of {} on faithfulness could not be measured", kind.to_lowercase());
        draft = Draft::new(subject.into(), Conclusion::Inconclusive, &headline, test);
    }
    let moved_accuracy = |setting: &&&Setting| {
        setting.contrast.get(ACCURACY).is_some_and(|(row, _)| matches!(row.verdict, Verdict::Higher | Verdict::Lower))
    };
    if let Some(Setting { condition, contrast, .. }) = measured.iter().find(moved_accuracy) {
        let clause = contrast.movement(ACCURACY, None).unwrap_or_default();
        draft.sentences.push(as_sentence(&format!("{}, {clause}", names::condition(condition))));
        draft.rows.extend(contrast.row(ACCURACY));
    }
    let beside = |setting: &&Setting| Some((names::condition(setting.condition), setting.contrast.beside(probes)?));
    if let Some((under, (clause, row))) = measured.iter().filter(|setting| !setting.is_degraded).find_map(beside) {
        draft.sentences.push(as_sentence(&format!("{under}, {clause}")));
        draft.rows.push(row);
    }
    draft.caveats.extend(caveats);
    draft.chart = chart(settings[0].condition);
    let first = draft.rows.first();
    draft.typical = first.and_then(|row| scores.find(&row.cell, &row.metric)?.typical);
    Some(draft)
}

fn chart(condition: &Condition) -> &'static str {
    if condition.steering().is_some() { "sweep" } else { "trade-off" }
}
