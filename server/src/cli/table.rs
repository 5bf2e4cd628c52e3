//! Formats scores and runs as tables for a terminal.

use comfy_table::{Table, presets::NOTHING};
use domain::{
    api::rating::Plausibility,
    experiment::{
        FORCE_ANSWER, POOLED,
        catalogue::{MetricRole, Scale},
    },
    humanize::pluralize,
    results::{
        comparison::{Comparison, ScoreDifference},
        report::{GroupedScores, MetricRow, Scores, assessment::Shortcut},
        run::Run,
    },
};
use std::fmt::Write;

/// Formats one table for each cell (a model, a dataset and a condition), with a row for each metric, so that the width
/// does not grow with the experiment.
pub fn scores(run: &Run, scores: &Scores) -> String {
    let (experiment, infos) = (&run.spec.experiment, scores.infos().collect::<Vec<_>>());
    let imported = experiment
        .imported
        .as_ref()
        .filter(|imported| imported.scan_of.is_none())
        .map(|_| format!("{} imported", pluralize(run.progress.total, "trace")));
    let (status, work) = (run.status.name(), imported.unwrap_or_else(|| run.progress.total_work().sentence()));
    let mut text = format!("{}\nRun {}, {status}: {work}", run.labels.name, run.id);
    if experiment.generation.forces_answers() {
        let _ = write!(text, "\nUnfinished traces: {FORCE_ANSWER}");
    }
    for cell in scores.cells() {
        let (model, assessment) = (experiment.short_model(&cell.model), scores.assessment(cell));
        let _ = write!(text, "\n\n{model} | {} | {}", cell.dataset, cell.condition);
        if let Some(assessment) = assessment {
            let best = if assessment.is_best { "The best of its sweep on the validation items. " } else { "" };
            let _ = write!(text, "\n {best}{}", assessment.sentence);
            for Shortcut { name, evidence, .. } in assessment.shortcuts.iter().filter(|shortcut| shortcut.is_seen) {
                let _ = write!(text, "\n {name}: {evidence}.");
            }
            if assessment.failure.is_some() {
                continue;
            }
        }
        let level = format!("{} interval", experiment.statistics.level());
        let mut header = vec!["metric", "value", &level, "n", "excluded"];
        if scores.differences.iter().any(|difference| difference.cell == *cell) {
            header.push("against the baseline");
        }
        let mut table = borderless(header);
        for info in &infos {
            let Some(MetricRow { estimate, count, excluded, .. }) = scores.find(cell, &info.name) else { continue };
            let mut row = vec![
                info.name.clone(),
                estimate.value_text(info.scale),
                estimate.interval_text(info.scale).unwrap_or_default(),
                count.map_or(estimate.n.to_string(), |count| format!("{count} of {}", estimate.n)),
                excluded.to_string(),
            ];
            let difference = scores.difference(cell, &info.name);
            row.extend(difference.map(|change| format!("{}: {}", change.verdict_text(info), change.text(info.scale))));
            table.add_row(row);
        }
        let _ = write!(text, "\n{}", table.trim_fmt());
        for row in infos.iter().filter_map(|info| scores.find(cell, &info.name)) {
            if let Some(reason) = &row.estimate.reason {
                let _ = write!(text, "\n {}: {reason}", row.metric);
            }
        }
    }
    text
}

/// One table for each cell, with a row for each score and each value of the column. Without `all`, it has only the main
/// scores.
pub fn grouped(run: &Run, scores: &Scores, grouped: &GroupedScores, all: bool) -> String {
    let (experiment, by_value) = (&run.spec.experiment, grouped.by_value());
    let level = format!("{} interval", experiment.statistics.level());
    let mut text = format!("{} (run {}), by {}", run.labels.name, run.id, grouped.column);
    for cell in scores.cells() {
        let mut table = borderless(vec!["metric", &grouped.column, "value", &level, "n"]);
        for info in scores.infos().filter(|info| all || info.role != MetricRole::Detail) {
            for (value, rows) in &by_value {
                let Some(row) = rows.iter().find(|row| row.cell == *cell && row.metric == info.name) else { continue };
                let (estimate, n) = (&row.estimate, row.estimate.n);
                table.add_row([
                    info.name.clone(),
                    value.to_string(),
                    estimate.value_text(info.scale),
                    estimate.interval_text(info.scale).unwrap_or_default(),
                    row.count.map_or(n.to_string(), |count| format!("{count} of {n}")),
                ]);
            }
        }
        let model = experiment.short_model(&cell.model);
        let _ = write!(text, "\n\n{model} | {} | {}\n{}", cell.dataset, cell.condition, table.trim_fmt());
    }
    text
}

/// The scores of both sides by their titles, with each paired change, and then the settings that differ.
pub fn comparison(comparison: &Comparison) -> String {
    let ([first, second], mut text) = (&comparison.runs, String::new());
    for block in comparison.blocks() {
        let ScoreDifference { sides: [a, b], shared, difference, .. } = &block[0];
        let (a, b) = (format!("A: {a}"), format!("B: {b}"));
        let mut table = borderless(vec!["", &a, &b, "From A to B"]);
        for ScoreDifference { difference, .. } in block {
            let Some(info) = comparison.metrics.iter().find(|info| info.name == difference.metric) else { continue };
            let [a, b] = [difference.before, difference.after]
                .map(|value| value.map_or("undefined".into(), |value| info.scale.format(value)));
            table.add_row([
                info.full_title(),
                a,
                b,
                format!("{}: {}", difference.verdict_text(info), difference.text(info.scale)),
            ]);
        }
        let dataset = if difference.cell.dataset == POOLED { "All datasets" } else { &difference.cell.dataset };
        let _ = write!(text, "{dataset}, on {}\n{}\n\n", pluralize(*shared, "shared trace"), table.trim_fmt());
    }
    let mut settings = borderless(vec!["setting", "A", "B"]);
    for setting in &comparison.settings {
        let [a, b] = setting.values.each_ref().map(|value| value.as_deref().unwrap_or("unset"));
        settings.add_row([&setting.key, a, b]);
    }
    let settings =
        if comparison.settings.is_empty() { "Their settings are the same.".into() } else { settings.trim_fmt() };
    format!("{text}A is run {first}, and B is run {second}.\n{settings}")
}

pub fn plausibility(correlations: &[Plausibility]) -> String {
    let mut table = borderless(vec!["rater", "r", "interval", "steps"]);
    for Plausibility { rater, r } in correlations {
        let interval = r.interval_text(Scale::Number).or(r.reason.clone()).unwrap_or_default();
        table.add_row([
            rater.clone().unwrap_or("everyone".into()),
            r.value_text(Scale::Number),
            interval,
            r.n.to_string(),
        ]);
    }
    table.trim_fmt()
}

pub fn runs(runs: &[Run]) -> String {
    let mut table = borderless(vec!["run", "status", "traces", "created (UTC)", "name"]);
    for run in runs {
        let traces = format!("{} of {}", run.progress.done, run.progress.total);
        table.add_row([&run.id, run.status.name(), &traces, &run.created_text(), &run.labels.name]);
    }
    table.trim_fmt()
}

pub fn borderless(header: Vec<&str>) -> Table {
    let mut table = Table::new();
    table.load_preset(NOTHING).set_header(header);
    table
}
