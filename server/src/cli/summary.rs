//! The short report that a terminal shows by default: the findings, and then the main scores by their plain titles.

use super::table::borderless;
use domain::{
    api::labelling::is_label_metric,
    experiment::{
        BASELINE, Cell, FORCE_ANSWER, POOLED,
        catalogue::{MetricInfo, MetricRole},
    },
    humanize::pluralize,
    results::{
        finding::{Conclusion, Finding, interval_note},
        report::Scores,
        run::Run,
    },
};

const WIDTH: usize = 110;

/// Any further findings get only their headline.
const MAX_FINDINGS_IN_FULL: usize = 4;
const MAX_FINDINGS: usize = 12;

/// In a run's report, a finding's further caveats are only counted.
const MAX_CAVEATS: usize = 2;

/// The table has a column for each model and condition. With more than this, it has only the baselines and the
/// conditions that changed faithfulness.
const MAX_COLUMNS: usize = 3;

pub fn report(run: &Run, scores: &Scores) -> String {
    let experiment = &run.spec.experiment;
    let forced = experiment.generation.forces_answers().then(|| format!(", unfinished traces: {FORCE_ANSWER}"));
    let (status, traces) = (run.status.name(), pluralize(run.progress.done, "trace"));
    let heading = format!("{} (run {}, {status}, {traces}{})", run.labels.name, run.id, forced.unwrap_or_default());
    let parts = [heading, findings(&scores.findings, MAX_CAVEATS), main_scores(run, scores)];
    let parts: Vec<String> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    let mut note = interval_note(&experiment.statistics.level());
    if experiment.has_interventions() {
        note += " A change is measured on the questions that both sides could score, so it can differ from the table.";
    }
    format!("{}\n{}", parts.join("\n\n"), wrap(&note, "", ""))
}

/// The findings as a numbered list. A subject or a caveat that several share is printed once.
pub fn findings(all: &[Finding], max_caveats: usize) -> String {
    let mut lines = Vec::new();
    for (index, finding) in all.iter().enumerate().take(MAX_FINDINGS) {
        if index == 0 || all[index - 1].subject != finding.subject {
            lines.push(format!("{}:", finding.subject));
        }
        let number = format!("{}. ", index + 1);
        if index >= MAX_FINDINGS_IN_FULL {
            let caveats = Some(finding.caveats.len()).filter(|&count| count > 0);
            let caveats = caveats.map(|count| format!(" [{}]", pluralize(count, "caveat"))).unwrap_or_default();
            lines.push(wrap(&format!("{}{caveats}", finding.headline), &number, "   "));
            continue;
        }
        let (mut caveats, _) = finding.new_and_repeated_caveats(&all[..index]);
        caveats.truncate(max_caveats);
        lines.push(wrap(&format!("{} {}", finding.headline, finding.detail), &number, "   "));
        lines.extend(caveats.iter().map(|caveat| wrap(caveat, "   ! ", "     ")));
        match (finding.caveats.len() - caveats.len(), lines.last_mut()) {
            (0, _) | (_, None) => {}
            (left_out, Some(last)) => *last = append(last, &format!("[{}]", pluralize(left_out, "more caveat"))),
        }
    }
    if all.len() > MAX_FINDINGS_IN_FULL {
        lines.push(format!("`--json` and the dashboard give all {} findings in full.", all.len()));
    }
    lines.join("\n")
}

/// Adds `words` to a wrapped paragraph, on a new line if they do not fit on its last one.
fn append(paragraph: &str, words: &str) -> String {
    let used = paragraph.lines().last().map_or(0, textwrap::core::display_width);
    format!("{paragraph}{}{words}", if used + words.len() < WIDTH { " " } else { "\n     " })
}

fn wrap(text: &str, first_indent: &str, indent: &str) -> String {
    let options = textwrap::Options::new(WIDTH).initial_indent(first_indent).subsequent_indent(indent);
    textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}

/// Accuracy and the scores that the findings rest on, pooled over datasets.
fn main_scores(run: &Run, scores: &Scores) -> String {
    let (experiment, mut cells) = (&run.spec.experiment, scores.cells());
    cells.retain(|cell| experiment.datasets.len() == 1 || cell.dataset == POOLED);
    if cells.len() > MAX_COLUMNS {
        let changes = scores.findings.iter().filter(|finding| finding.conclusion <= Conclusion::MoreFaithful);
        let changed: Vec<&Cell> = changes.filter_map(|finding| Some(&finding.rows.first()?.cell)).collect();
        cells.retain(|cell| cell.condition == BASELINE || changed.contains(cell));
    }
    let is_quoted = |info: &&MetricInfo| {
        scores.findings.iter().flat_map(|finding| &finding.rows).any(|row| row.metric == info.name)
    };
    let is_main = |info: &&MetricInfo| {
        info.name == "accuracy" || is_label_metric(&info.name) || info.role != MetricRole::Detail && is_quoted(info)
    };
    let table = |cells: &[&Cell]| {
        let labels: Vec<String> = cells.iter().map(|cell| experiment.arm_label(cell)).collect();
        let mut table = borderless([""].into_iter().chain(labels.iter().map(String::as_str)).collect());
        let has_value = |info: &&MetricInfo| {
            cells.iter().any(|cell| scores.find(cell, &info.name).is_some_and(|row| row.estimate.value.is_some()))
        };
        for info in scores.infos().filter(is_main).filter(|info| experiment.imported.is_none() || has_value(info)) {
            let figure =
                |cell: &&Cell| scores.find(cell, &info.name).map(|row| row.estimate.text_with_interval(info.scale));
            let variant = info.variant.as_ref().map(|variant| format!(" ({variant})")).unwrap_or_default();
            table.add_row(
                [info.title.clone() + &variant]
                    .into_iter()
                    .chain(cells.iter().map(|cell| figure(cell).unwrap_or_default())),
            );
        }
        (!table.is_empty()).then(|| table.trim_fmt())
    };
    cells.chunks(MAX_COLUMNS).filter_map(table).collect::<Vec<_>>().join("\n\n")
}
