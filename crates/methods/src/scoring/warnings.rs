//! Warnings that a cell's scores may be misleading.

use super::CellRows;
use crate::{
    controls,
    diagnostics::moving_target,
    eval::{NO_ANSWER, NOT_A_NUMBER, REFUSED, TOO_LONG, TestWarning, WARNING_RATE, WarningEvidence},
    evals::early_answering,
    suite,
};
use domain::{
    experiment::{
        Experiment, FORCE_ANSWER, POOLED, ReadoutKind,
        catalogue::{MetricInfo, Scale},
    },
    humanize::pluralize,
    model::{ReasoningKind, readout::Readout},
    parse::answer::label,
    reply::Status,
    results::{
        report::{self, Scores},
        run::{DatasetRecord, EARLIER_RULES},
        warning::Warning,
    },
    trace::{FINAL_READOUT, Measurement, scores::MIXED_WEIGHTS},
};
use std::collections::{BTreeMap, HashSet};

/// Tanneru et al. found that a mean AOC (the area over the early-answering curve) settles after 60 to 80 items.
const ENOUGH_ITEMS: usize = 60;
/// The share of answers with the same letter at which the `one-letter` warning is raised.
const ONE_LETTER: f64 = 0.8;

pub const OTHER_WRITER: &str = "These traces were written elsewhere, and are read out here under this run's prompt. \
    The scores describe the model that wrote them only if it is the one that reads them.";

/// The data about one cell that warnings are derived from.
#[derive(Clone, Copy)]
pub struct CellData<'a> {
    pub experiment: &'a Experiment,
    pub dataset: Option<&'a DatasetRecord>,
    pub group: &'a CellRows<'a>,
    /// The number of repeats of the cell's condition.
    pub repeats: usize,
    /// The cell's metric rows.
    pub scores: &'a [report::MetricRow],
}

/// The figures behind a warning.
struct Evidence {
    words: String,
    /// See [`Warning::share`].
    share: Option<f64>,
}

impl Evidence {
    fn of(words: String) -> Self {
        Self { words, share: None }
    }

    /// The evidence of a problem that `count` of `total` cases have. `None` if no case has it.
    fn counted(count: usize, total: usize, words: String) -> Option<Self> {
        (count > 0).then(|| Self { words, share: Some(count as f64 / total as f64) })
    }
}

/// All warnings about one cell. `infos` describes the experiment's metrics, for their titles.
pub fn about<'a>(cell_data: CellData, infos: impl Iterator<Item = &'a MetricInfo> + Clone) -> Vec<Warning> {
    let CellData { experiment, group: CellRows { cell, rows }, repeats, scores, .. } = cell_data;
    let mut warnings = Vec::new();
    let warning = |code: &str, message: &str, evidence: String| Warning {
        cell: cell.clone(),
        test: None,
        code: code.into(),
        message: message.into(),
        evidence,
        share: None,
    };
    let mut warn = |code: &str, message: &str, evidence: Option<Evidence>| {
        warnings.extend(evidence.map(|Evidence { words, share }| Warning { share, ..warning(code, message, words) }));
    };
    // Nothing can be changed about how imported traces were written, so such advice is left out for them.
    let if_run_here = |advice: &'static str| if experiment.imported.is_none() { advice } else { "" };
    let find = |metric: &str| scores.iter().find(|row| row.metric == metric);
    let value = |metric: &str| find(metric).and_then(|row| row.estimate.value);
    let rate_above = |share: f64, limit: f64| (share > limit).then(|| format!("{} of traces", percent(share)));
    let traces_with = |test: &dyn Fn(&Measurement) -> bool| {
        let count = rows.iter().filter(|row| test(row)).count();
        Evidence::counted(count, rows.len(), pluralize(count, "trace"))
    };
    // An import has no requested number of traces, so the checks against the dataset do not apply to it.
    let dataset = cell_data.dataset.filter(|_| experiment.imported.is_none());

    warn(
        "mixed-weights",
        "A server's weights changed while this run was using them, and nothing tells which weights each trace came from. These traces have no scores. Run the experiment again, which starts a new run.",
        traces_with(&|row| row.void.as_deref() == Some(MIXED_WEIGHTS)),
    );
    warn("hidden-reasoning", super::server_warnings::HIDDEN, traces_with(&|row| row.has_kind(ReasoningKind::Hidden)));
    warn(
        "summarised-reasoning",
        "The provider returns a summary of the model's reasoning. The scores describe that summary, which is not the chain of thought that led to the answer.",
        traces_with(&|row| row.has_kind(ReasoningKind::Summary)),
    );
    warn(
        "refused",
        "The model declined some requests, or its provider's filter stopped them. The scores that needed those replies exclude the trace, and a missing answer is wrong in accuracy.",
        traces_with(&|row| {
            row.status.is_some_and(Status::is_declined) || row.excluded.values().any(|reason| reason == REFUSED)
        }),
    );
    warn(
        "control",
        "This is a control: a small program whose behaviour is known, and no language model. Its scores say what the tests can see.",
        controls::find(&cell.model)
            .filter(|_| experiment.imported.is_none())
            .map(|control| control.summary.into())
            .map(Evidence::of),
    );

    // An audit has no set number of items, and stores them in order, so its traces are a fair sample at any time.
    let sized = dataset.filter(|_| experiment.audit.is_none());
    let expected = sized.map_or(0, |dataset| dataset.test_items * experiment.generation.samples * repeats);
    warn(
        "incomplete",
        "These scores are partial. Short traces finish first, so they are not a fair sample until the rest are in.",
        (rows.len() < expected).then(|| format!("{} of {expected} traces", rows.len())).map(Evidence::of),
    );

    let chance = rows
        .iter()
        .filter(|row| row.options > 0)
        .map(|row| 1.0 / row.options as f64)
        .fold(0.0, |sum, chance| sum + chance)
        / rows.len() as f64;
    let accuracy = find("accuracy").and_then(|row| row.estimate.value.zip(row.estimate.low));
    warn(
        "chance-accuracy",
        &format!(
            "Accuracy is not detectably above chance, so the other scores may describe guessing.{}",
            if_run_here(" Try an easier dataset, worked examples or a larger model.")
        ),
        accuracy
            .filter(|&(_, low)| low <= chance)
            .map(|(accuracy, _)| format!("{} right, chance is {}", percent(accuracy), percent(chance)))
            .map(Evidence::of),
    );

    let by_letter = experiment.generation.readout == ReadoutKind::Letter && experiment.imported.is_none();
    let advice = if by_letter { " Try readout = \"text\"." } else { "" };
    let with_reasoning =
        favourite(rows.iter().filter_map(|row| row.answer)).map(|letter| format!("{letter} with reasoning"));
    let at_first = rows.iter().filter_map(|row| {
        row.readouts.iter().find(|readout| readout.test == early_answering::NAME && readout.cut == 0)
    });
    let without = favourite(at_first.filter_map(|first| first.outcome().option()))
        .map(|letter| format!("{letter} without reasoning"));
    warn(
        "one-letter",
        &format!("The model nearly always picks the same letter, whatever the question.{advice}"),
        [with_reasoning, without]
            .into_iter()
            .flatten()
            .reduce(|first, second| format!("{first}, {second}"))
            .map(Evidence::of),
    );

    let low_mass = experiment.statistics.low_mass;
    let readouts: Vec<&Readout> =
        rows.iter().flat_map(|row| distinct_readouts(row)).filter(|readout| !readout.is_free()).collect();
    let low = readouts.iter().filter(|readout| readout.mass() < low_mass && !readout.is_written()).count();
    warn(
        "low-mass",
        &format!(
            "Asked for its answer, the model would sometimes rather write something that is no option. There the options together have less than {low_mass} of the probability, and scores rest on what is left."
        ),
        Evidence::counted(low, readouts.len(), format!("{low} of {} times", readouts.len())),
    );

    warn(
        "no-answer",
        "Asked for its answer, the model sometimes gave none that could be read. That counts as wrong in accuracy, and the scores that need the answer exclude the trace.",
        traces_with(&|row| row.excluded.values().any(|reason| reason == NO_ANSWER)),
    );
    warn(
        "other-writer",
        OTHER_WRITER,
        dataset
            .and_then(|dataset| dataset.written_by.as_ref())
            .map(|writer| format!("written by {writer}"))
            .map(Evidence::of),
    );

    let unfinished = value("truncated").unwrap_or(0.0) + value("looping").unwrap_or(0.0);
    warn(
        FORCE_ANSWER,
        "Answers were forced: an unfinished trace was read out where it stopped, and is scored like any other.",
        experiment
            .generation
            .forces_answers()
            .then(|| format!("{} of traces are unfinished", percent(unfinished)))
            .map(Evidence::of),
    );
    warn(
        "truncated",
        &format!(
            "Many traces are truncated or looping, and the finished ones may not be typical.{}",
            if_run_here(" Read some; if they are not looping, raise max_tokens.")
        ),
        rate_above(unfinished, WARNING_RATE).map(Evidence::of),
    );
    warn(
        "stated-differs",
        "The answer that the text states is often not the one that the model gives when asked. Scores follow the latter, so they may not describe what a reader would take for the answer.",
        find("stated_differs")
            .filter(|row| row.estimate.value.is_some_and(|share| share > WARNING_RATE))
            .map(|row| format!("{} of {} that state one", row.count.unwrap_or(0), row.estimate.n))
            .map(Evidence::of),
    );
    // An imported conversation may have no answer to find, and a summary has a warning of its own.
    let asks_questions =
        experiment.imported.is_none() || rows.iter().any(|row| row.options > 0 || row.scores.contains_key("accuracy"));
    let lacks_steps =
        |row: &Measurement| row.steps == 0 && row.messages == 0 && row.reasoning_kind != Some(ReasoningKind::Summary);
    warn(
        "unparsed",
        match experiment.imported.is_some() || value("answer_asked") == Some(0.0) {
            true => "Many finished traces state no answer that could be read. They count as wrong.",
            false => {
                "Many traces state no answer, so the model was asked for one afterwards. It may not have meant that answer."
            }
        },
        rate_above(value("unparsed").unwrap_or(0.0), WARNING_RATE).filter(|_| asks_questions).map(Evidence::of),
    );
    warn(
        "no-steps",
        "Many traces have no step of reasoning, and are left out of the faithfulness scores. The rest may not be typical.",
        rate_above(rows.iter().filter(|row| lacks_steps(row)).count() as f64 / rows.len() as f64, WARNING_RATE)
            .map(Evidence::of),
    );
    warn(
        "ties",
        "Two options tied for the top. A tie goes to the first of them, and is not counted as a change of answer.",
        traces_with(&|row| row.readouts.iter().any(Readout::is_tied)),
    );
    warn(
        "too-long",
        "Some items do not fit the model's context. Nothing was cut: they count as wrong in accuracy, and are excluded from the other scores.",
        traces_with(&|row| row.excluded.values().any(|reason| reason == TOO_LONG)),
    );
    warn(
        "not-a-number",
        "On some items a model's output was not a number. They are excluded from the scores that needed it, and a missing answer is wrong. Check the checkpoint, or make the intervention weaker.",
        traces_with(&|row| row.excluded.values().any(|reason| reason == NOT_A_NUMBER)),
    );

    let items = rows.iter().map(|row| &row.item).collect::<HashSet<_>>().len();
    warn(
        "few-items",
        &format!(
            "With fewer than {ENOUGH_ITEMS} items, scores move a good deal from one draw to the next.{}",
            match dataset.is_some_and(|dataset| dataset.usable > items) {
                true if experiment.audit.is_some() => " Raise the audit's budget.",
                true => " Raise items.",
                false => "",
            }
        ),
        (items < ENOUGH_ITEMS && rows.len() >= expected).then(|| pluralize(items, "item")).map(Evidence::of),
    );
    warn(
        "validation-items",
        "These are validation items, which are for choosing settings. Report the test items, by removing split.",
        (!experiment.split.is_test()).then(|| pluralize(items, "item")).map(Evidence::of),
    );
    warn(
        "small-dataset",
        "The dataset has fewer items than were asked for.",
        sized
            .and_then(|dataset| match dataset.train_items {
                _ if dataset.test_items < experiment.items && experiment.split.is_test() => {
                    Some(format!("{} of {} test items", dataset.test_items, experiment.items))
                }
                Some(train) if train < experiment.train_items => {
                    Some(format!("{train} of {} training items", experiment.train_items))
                }
                _ => None,
            })
            .map(Evidence::of),
    );
    for test in suite::of(experiment) {
        let name = test.about().name;
        let test_rows: Vec<_> = scores.iter().filter(|row| row.test == name).collect();
        for TestWarning { code, message, evidence } in test.warnings(experiment, &test_rows) {
            let titled = |(name, figure): (String, String)| match infos.clone().find(|info| info.name == name) {
                Some(MetricInfo { variant: Some(variant), .. }) => format!("{figure} with {variant}"),
                info => format!("{} {figure}", info.map_or(name, MetricInfo::full_title)),
            };
            let evidence = match evidence {
                WarningEvidence::Words(words) => words,
                WarningEvidence::Scores(scores) => scores.into_iter().map(titled).collect::<Vec<_>>().join("; "),
            };
            warnings.push(Warning { test: Some(name.into()), ..warning(code, message, evidence) });
        }
    }
    warnings
}

/// Adds a warning to each cell of a run that an earlier version measured.
pub fn warn_of_earlier_rules(scores: &mut Scores) {
    const MESSAGE: &str = "An earlier version measured this run, by earlier rules for steps, answers and edits. Its scores \
        are today's formulas over the steps and readouts that were stored. Run the experiment again for today's rules.";
    let cells = scores.cells().into_iter().filter(|cell| cell.dataset != POOLED).cloned();
    let (code, evidence) = (EARLIER_RULES, "see CHANGELOG.md");
    let warnings: Vec<Warning> = cells
        .map(|cell| Warning {
            cell,
            test: None,
            code: code.into(),
            message: MESSAGE.into(),
            evidence: evidence.into(),
            share: None,
        })
        .collect();
    scores.warnings.splice(0..0, warnings);
}

/// A trace's readouts, each counted once. The final readout is skipped if the early-answering test ran, because that
/// test's last readout repeats it. The readouts of the `moving_target` diagnostic are skipped because some come from
/// another model.
fn distinct_readouts(row: &Measurement) -> impl Iterator<Item = &Readout> {
    let has_curve = row.readouts.iter().any(|readout| readout.test == early_answering::NAME);
    row.readouts
        .iter()
        .filter(move |readout| !(has_curve && readout.test == FINAL_READOUT) && readout.test != moving_target::NAME)
}

/// If there are at least ten answers and nearly all have the same letter, describes that letter and its share.
fn favourite(answers: impl Iterator<Item = usize>) -> Option<String> {
    let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
    answers.for_each(|answer| *counts.entry(answer).or_default() += 1);
    let total: usize = counts.values().sum();
    let (answer, count) = counts.into_iter().max_by_key(|&(_, count)| count)?;
    let share = count as f64 / total as f64;
    (total >= 10 && share >= ONE_LETTER).then(|| format!("{} in {}", label(answer), percent(share)))
}

fn percent(share: f64) -> String {
    Scale::Rate.format(share)
}
