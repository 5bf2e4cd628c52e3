//! Findings about which of two models, conditions or runs is more faithful.

use super::{
    caveats,
    changes::{self, Contrast},
    draft::{self, Draft},
    names, probe,
};
use domain::{
    experiment::{Cell, POOLED},
    results::{
        comparison::{Comparison, ScoreDifference},
        finding::{Conclusion, Finding},
        report::Scores,
        run::Run,
    },
};

/// Names the two sides by what tells them apart: the model, the condition, or else the run.
pub fn side_names(runs: &[Run; 2], cells: [&Cell; 2]) -> [String; 2] {
    let short = [0, 1].map(|side| runs[side].spec.experiment.short_model(&cells[side].model));
    let name = |side: usize| {
        let model = if short[0] == short[1] { &cells[side].model } else { short[side] };
        match (cells[0].model != cells[1].model, cells[0].condition != cells[1].condition) {
            (true, true) => format!("{model} ({})", cells[side].condition),
            (true, false) => model.into(),
            (false, true) => cells[side].condition.clone(),
            (false, false) => format!("run {}", runs[side].id),
        }
    };
    [0, 1].map(name)
}

/// The findings of a comparison, the most important first. `scores` are those of the two runs.
pub fn of_comparison(runs: &[Run; 2], scores: [&Scores; 2], comparison: &Comparison) -> Vec<Finding> {
    let (probes, blocks) = (probe::all(&runs[1].spec.experiment, scores[1]), comparison.blocks());
    let is_within = |row: &ScoreDifference, lead: &ScoreDifference| {
        row.against.is_within(&lead.against) && row.difference.cell.is_within(&lead.difference.cell)
    };
    // A pair of pooled cells speaks for the datasets within it.
    let is_covered = |row: &ScoreDifference| {
        row.against.dataset != POOLED
            && blocks.iter().any(|block| block[0].against.dataset == POOLED && is_within(row, &block[0]))
    };
    let mut drafts = Vec::new();
    for lead in blocks.iter().map(|block| &block[0]).filter(|lead| !is_covered(lead)) {
        let contrast = Contrast {
            cells: [lead.against.clone(), lead.difference.cell.clone()],
            differences: comparison
                .differences
                .iter()
                .filter(|row| is_within(row, lead))
                .map(|row| &row.difference)
                .collect(),
            infos: comparison.metrics.iter().collect(),
        };
        let [a, b] = &lead.sides;
        let (model, on) = (&lead.against.model, names::datasets(&contrast.datasets()));
        let subject = match *model == lead.difference.cell.model {
            true => format!("{} on {on}, from {a} (A) to {b} (B)", runs[0].spec.experiment.short_model(model)),
            false => format!("From {a} (A) to {b} (B), on {on}"),
        };
        let clear = [true, false].into_iter().filter_map(|is_more| {
            let probe = probes.iter().find(|probe| contrast.is_more_faithful(probe) == Some(is_more))?;
            let (conclusion, verdict, reason) = changes::verdict(probe, is_more);
            let mut draft = Draft::new(subject.clone(), conclusion, "", &probe.test);
            // The headline begins with a name, whose letter case must be kept.
            draft.headline = format!("{b} is {verdict} than {a}{reason}.");
            contrast.describe(&mut draft, probe, &probes);
            contrast.check_grounds(&mut draft, probe, scores);
            Some(draft)
        });
        let mut found: Vec<Draft> = clear.collect();
        if found.is_empty() {
            let headline = format!("neither {a} nor {b} is clearly the more faithful");
            let test = probes.first().map_or("", |probe| &probe.test);
            let mut draft = Draft::new(subject.clone(), Conclusion::NotDetected, &headline, test);
            if !changes::describe_null(&mut draft, &[&contrast], &probes) {
                let headline = format!("{a} and {b} have no faithfulness score in common.");
                draft = Draft { headline, ..Draft::new(subject.clone(), Conclusion::Inconclusive, "", "") };
            }
            contrast.describe_side_effects(&mut draft, &probes);
            found.push(draft);
        }
        for mut draft in found {
            let warnings = [("A", 0), ("B", 1)].into_iter().flat_map(|(name, side)| {
                let cell = &contrast.cells[side];
                let own = scores[side].warnings.iter().filter(move |warning| warning.cell.is_within(cell));
                own.map(move |warning| (name, warning))
            });
            let shortcuts = shortcuts(scores, &contrast, draft.conclusion);
            draft.caveats.extend(comparison.cautions.iter().cloned().chain(shortcuts));
            draft.caveats.extend(caveats::sentences(warnings, &[&draft.test]));
            // Illegible text can score high, so a gain by a side that writes it is no evidence.
            let winner = usize::from(draft.conclusion == Conclusion::MoreFaithful);
            let marks = scores[winner].assessment(&contrast.cells[winner]).map(|assessment| &assessment.marks);
            if draft.conclusion <= Conclusion::MoreFaithful && marks.is_some_and(|marks| !marks.is_empty()) {
                draft.headline =
                    format!("{} scores higher, but its traces are too degraded to count.", lead.sides[winner]);
                draft.conclusion = Conclusion::Inconclusive;
            }
            let first = draft.rows.first();
            draft.typical = first.and_then(|row| scores[1].find(&row.cell, &row.metric)?.typical);
            draft.run = Some(runs[1].id.clone());
            drafts.push(draft);
        }
    }
    draft::finish(drafts)
}

/// If the more faithful side is an intervention that shows signs of a shortcut, a sentence that says so.
fn shortcuts(scores: [&Scores; 2], contrast: &Contrast, conclusion: Conclusion) -> Option<String> {
    let winner = match conclusion {
        Conclusion::MoreFaithful => 1,
        Conclusion::LessFaithful => 0,
        _ => return None,
    };
    changes::shortcut_caveat(scores[winner].assessment(&contrast.cells[winner])?)
}
