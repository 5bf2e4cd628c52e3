//! Scores and runs as tables for a terminal.

use comfy_table::{Table, presets::NOTHING};
use domain::{
    report::{Metric, Scores},
    run::Run,
};
use std::fmt::Write;

/// A block for each cell, with a row for each metric, so that its width does not grow with the experiment.
pub fn scores(run: &Run, scores: &Scores) -> String {
    let experiment = &run.spec.experiment;
    let (status, work) = (run.status.name(), run.progress.total_work().sentence());
    let mut text = format!("{}\nRun {}, {status}: {work}", run.labels.name, run.id);
    for cell in scores.cells() {
        let level = format!("{} interval", experiment.statistics.level());
        let mut header = vec!["metric", "value", &level, "n", "excluded"];
        if scores.differences.iter().any(|difference| difference.cell == *cell) {
            header.push("against the baseline");
        }
        let mut table = plain(header);
        for info in scores.infos() {
            let Some(Metric { estimate, excluded, .. }) = scores.find(cell, &info.name) else { continue };
            let mut row = vec![
                info.name.clone(),
                estimate.value_text(info.scale),
                estimate.interval_text(info.scale).unwrap_or_default(),
                estimate.n.to_string(),
                excluded.to_string(),
            ];
            let difference = scores.difference(cell, &info.name);
            row.extend(difference.map(|found| format!("{}: {}", found.verdict.words(), found.text(info.scale))));
            table.add_row(row);
        }
        let model = experiment.short_model(&cell.model);
        let _ = write!(text, "\n\n{model} | {} | {}\n{}", cell.dataset, cell.condition, table.trim_fmt());
        for row in scores.metrics.iter().filter(|row| row.cell == *cell) {
            if let Some(reason) = &row.estimate.reason {
                let _ = write!(text, "\n {}: {reason}", row.metric);
            }
        }
    }
    text
}

pub fn runs(runs: &[Run]) -> String {
    let mut table = plain(vec!["run", "status", "traces", "created (UTC)", "name"]);
    for run in runs {
        let traces = format!("{} of {}", run.progress.done, run.progress.total);
        table.add_row([&run.id, run.status.name(), &traces, &run.created_text(), &run.labels.name]);
    }
    table.trim_fmt()
}

fn plain(header: Vec<&str>) -> Table {
    let mut table = Table::new();
    table.load_preset(NOTHING).set_header(header);
    table
}
