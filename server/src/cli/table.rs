//! Formats scores and runs as tables for a terminal.

use comfy_table::{Table, presets::NOTHING};
use domain::{
    api::rating::Plausibility,
    experiment::{
        Cell, FORCE_ANSWER, POOLED,
        catalogue::{MetricRole, Scale},
    },
    humanize::pluralize,
    results::{
        comparison::{Comparison, ScoreDifference},
        report::{MetricRow, Scores, assessment::Shortcut},
        run::Run,
    },
};
use std::fmt::Write;

/// With more datasets or conditions than this, the brief report omits their tables, which would scroll the summary out
/// of sight.
const MAX_TABLES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Only the main scores. With more than `MAX_TABLES` datasets, only the tables pooled over all datasets are shown.
    /// With more than `MAX_TABLES` conditions, each condition gets a summary sentence in place of a table.
    Main,
    All,
}

/// Formats one table for each cell (a model, a dataset and a condition), with a row for each metric, so that the width
/// does not grow with the experiment.
pub fn scores(run: &Run, scores: &Scores, detail: Detail) -> String {
    let (experiment, is_many) = (&run.spec.experiment, |count: usize| detail == Detail::Main && count > MAX_TABLES);
    let is_shown = |cell: &Cell| !is_many(experiment.datasets.len()) || cell.dataset == POOLED;
    let is_brief = is_many(experiment.conditions().len());
    // An imported run shows the `Detail` metrics too, because they may include the figures that the authors of the
    // imported data published.
    let has_details = detail == Detail::All || experiment.imported.is_some();
    let infos: Vec<_> = scores.infos().filter(|info| has_details || info.role != MetricRole::Detail).collect();
    let imported = experiment.imported.as_ref().map(|_| format!("{} imported", pluralize(run.progress.total, "trace")));
    let (status, work) = (run.status.name(), imported.unwrap_or_else(|| run.progress.total_work().sentence()));
    let mut text = format!("{}\nRun {}, {status}: {work}", run.labels.name, run.id);
    if experiment.generation.forces_answers() {
        let _ = write!(text, "\nUnfinished traces: {FORCE_ANSWER}");
    }
    for cell in scores.cells().into_iter().filter(|cell| is_shown(cell)) {
        let (model, assessment) = (experiment.short_model(&cell.model), scores.assessment(cell));
        let _ = write!(text, "\n\n{model} | {} | {}", cell.dataset, cell.condition);
        if let Some(assessment) = assessment {
            let best = if assessment.is_best { "The best of its sweep on the validation items. " } else { "" };
            let _ = write!(text, "\n {best}{}", assessment.sentence);
            for Shortcut { name, evidence, .. } in assessment.shortcuts.iter().filter(|shortcut| shortcut.is_seen) {
                let _ = write!(text, "\n {name}: {evidence}.");
            }
            if assessment.failure.is_some() || is_brief {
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
            row.extend(difference.map(|change| format!("{}: {}", change.verdict.label(), change.text(info.scale))));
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

pub fn comparison(comparison: &Comparison) -> String {
    let ([first, second], mut settings) = (&comparison.runs, borderless(vec!["setting", "A", "B"]));
    for setting in &comparison.settings {
        let [a, b] = setting.values.each_ref().map(|value| value.as_deref().unwrap_or("unset"));
        settings.add_row([&setting.key, a, b]);
    }
    let settings =
        if comparison.settings.is_empty() { "Their settings are the same.".into() } else { settings.trim_fmt() };
    let mut text = format!("A is run {first}, and B is run {second}.\n{settings}");
    for block in comparison.blocks() {
        let mut table = borderless(vec!["metric", "A", "B", "B less A"]);
        for ScoreDifference { difference, .. } in block {
            let Some(info) = comparison.metrics.iter().find(|info| info.name == difference.metric) else { continue };
            let [a, b] = [difference.before, difference.after]
                .map(|value| value.map_or("undefined".into(), |value| info.scale.format(value)));
            table.add_row([
                info.name.clone(),
                a,
                b,
                format!("{}: {}", difference.verdict.label(), difference.text(info.scale)),
            ]);
        }
        let (ScoreDifference { against: a, shared, .. }, b) = (&block[0], &block[0].difference.cell);
        let arms = format!("A: {} | {}\nB: {} | {}", a.model, a.condition, b.model, b.condition);
        let _ =
            write!(text, "\n\n{}, on {}\n{arms}\n{}", b.dataset, pluralize(*shared, "shared trace"), table.trim_fmt());
    }
    text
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
