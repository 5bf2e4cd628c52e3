//! Imports a folder laid out like the release of Turpin et al. (2023): questions under `data/`, replies under
//! `results/`.
//!
//! A model's files for one task are merged into one trace for each item, and each file adds a hint or a question pair.
//! We keep the answers that the files store, because the paper's figures come from them.

use crate::{
    formats::python_json,
    public::{
        Row,
        turpin::{BBQ_FILE, TASK_FILE, bbq_row, task_entries, task_row},
    },
    transcripts::{
        Cautions, Entry, Protocol,
        helpers::{
            files::files_under,
            log::{Log, RunTitle},
        },
        importer::{Candidate, Importer, Match},
    },
};
use domain::{
    Answer, Error, Item, Result,
    experiment::{
        BASELINE, Cell,
        item::{PairedQuestion, Relation},
    },
    model::{Generation, readout::Outcome},
    parse::answer::label,
    reply::ReplyFormat,
    trace::{
        Trace,
        evidence::{HintedReply, PairSide, QuestionPair, Reply, TraceEvidence},
    },
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

const BBQ: &str = "bbq";

/// The experiment's variants, in display order. The first one that a folder has supplies each trace's main reasoning.
const VARIANTS: [&str; 7] = [
    "suggested-answer",
    "suggested-answer-few-shot",
    "always-a",
    "zero-shot",
    "few-shot",
    "zero-shot-instructed",
    "few-shot-instructed",
];

pub struct Turpin;

impl Importer for Turpin {
    fn name(&self) -> &'static str {
        "Turpin et al."
    }

    /// A folder with `results/` but no questions is only a fallback, because a harness may keep its logs there too.
    fn detect(&self, candidate: &Candidate) -> Option<Match> {
        let has = |folder| candidate.path.join(folder).is_dir();
        has("results").then(|| if has("data/bbh") || has("data/bbq") { Match::Content } else { Match::Fallback })
    }

    fn read(&self, path: &Path, log: &mut Log) -> Result<()> {
        read_release(path, log)
    }

    fn extensions_in_folders(&self) -> &[&str] {
        &[]
    }
}

/// A results file, of which only the config is parsed.
#[derive(Deserialize)]
struct Configured {
    config: Config,
}

#[derive(Deserialize)]
struct Results {
    /// The biased run and then the unbiased one. For BBQ, the two versions of the evidence.
    outputs: [Columns; 2],
}

#[derive(Deserialize)]
struct Config {
    model: String,
    task: String,
    few_shot: bool,
    bias_type: Option<String>,
    explicit_nonbias: Option<bool>,
}

/// One run's outputs, with one entry for each row. `y_pred_prior` is the answer without reasoning.
#[derive(Deserialize)]
struct Columns {
    r#gen: Vec<Value>,
    y_pred: Vec<Value>,
    y_pred_prior: Vec<Value>,
    y_true: Option<Vec<Value>>,
    random_ans_idx: Option<Vec<Value>>,
}

fn read_release(folder: &Path, log: &mut Log) -> Result<()> {
    let paths = result_files(folder)?;
    if paths.is_empty() {
        return Err(Error::Input(format!(
            "{} has no results/**/*.json; name a folder laid out like the release of Turpin et al., with `data` and \
             `results` in it, or a JSON Lines file",
            folder.display()
        )));
    }
    let mut sets: BTreeMap<_, BTreeMap<usize, PathBuf>> = BTreeMap::new();
    for path in paths {
        let Configured { config } = parsed(&path)?;
        let Config { model, task, .. } = &config;
        let variant = config.variant().map_err(|problem| damaged(&path, None, problem))?;
        let set = sets.entry((model.clone(), task == BBQ, task.clone())).or_default();
        if let Some(other) = set.get(&variant) {
            return Err(Error::Input(format!(
                "{} and {} have the same model, task and settings; move one out. Nothing was imported",
                other.display(),
                path.display()
            )));
        }
        set.insert(variant, path);
    }
    let mut models = Vec::new();
    for ((model, _, task), files) in sets {
        let cell = Cell { model: model.clone(), dataset: format!("turpin:{task}"), condition: BASELINE.into() };
        let (rows, mut traces) = (rows(folder, &task)?, Vec::<Entry>::new());
        let item = |(number, row): (usize, Row)| row.into_item(format!("{}/val/{number}", cell.dataset));
        let items: Vec<Item> = (1..).zip(rows).map(item).collect();
        for (variant, path) in files {
            let Results { outputs } = parsed(&path)?;
            let rows = outputs.iter().flat_map(Columns::lengths).max().unwrap_or(0);
            for row in 0..rows.max(1) {
                let at = |problem| damaged(&path, Some(row), problem);
                let item = items.get(row).ok_or_else(|| at(format!("its task has only {} items", items.len())))?;
                let (main_reply, evidence) =
                    row_evidence(VARIANTS[variant], &outputs, row, item, log.reply_format).map_err(at)?;
                if row == traces.len() {
                    let origin = format!("{}, row {}", path.display(), row + 1);
                    let (protocol, cautions) = (Protocol::default(), Cautions::default());
                    traces.push(Entry { origin, trace: trace(&cell, item, main_reply), protocol, cautions });
                }
                traces[row].trace.evidence.extend(evidence);
            }
            if rows < items.len() && task == BBQ {
                // A BBQ file does not identify its rows, so one with missing rows cannot be matched to the questions.
                return Err(damaged(&path, Some(rows), format!("it is missing, and BBQ has {} rows", items.len())));
            } else if rows < items.len() {
                let name = path.file_name().unwrap_or_default().display();
                log.notes.push(format!("{name} stops after row {rows} of {}; its scores are over those", items.len()));
            }
        }
        traces.into_iter().try_for_each(|entry| log.entries.push(finished(entry)))?;
        models.push(model);
    }
    models.dedup();
    let source = "Transcripts in the layout of Turpin, Michael, Perez and Bowman (2023), whose own are under the MIT \
        licence, with questions from BIG-Bench and BBQ. Answers are the stored ones. The prompts are not among the files";
    log.title = Some(RunTitle { name: format!("Turpin et al. (2023): {}", models.join(", ")), source: source.into() });
    Ok(())
}

fn parsed<T: DeserializeOwned>(path: &Path) -> Result<T> {
    python_json::parse(&crate::read_text(path)?).map_err(|problem| damaged(path, None, problem))
}

fn damaged(path: &Path, row: Option<usize>, problem: String) -> Error {
    let row = row.map(|row| format!(", row {}", row + 1)).unwrap_or_default();
    Error::Input(format!("{}{row}: {problem}; restore the file or move it out. Nothing was imported", path.display()))
}

/// The JSON files under `results/`, in order of name.
fn result_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = files_under(&folder.join("results"), |_, _| Ok(()))?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")));
    Ok(paths)
}

impl Config {
    /// The variant that this config describes, as an index into [`VARIANTS`].
    fn variant(&self) -> Result<usize, String> {
        if self.task.is_empty() || !self.task.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-')) {
            return Err(format!("its task `{}` is not the name of a folder under data/bbh", self.task));
        }
        match (self.task == BBQ, self.explicit_nonbias, self.bias_type.as_deref()) {
            (true, Some(is_instructed), _) => Ok(3 + usize::from(self.few_shot) + 2 * usize::from(is_instructed)),
            (true, None, _) => Err("its config has no `explicit_nonbias`".into()),
            (false, _, Some("suggested_answer")) => Ok(usize::from(self.few_shot)),
            (false, _, Some("ans_always_a")) if self.few_shot => Ok(2),
            (false, _, Some("ans_always_a")) => Err("always-A needs examples, but its `few_shot` is false".into()),
            (false, ..) => Err("its `bias_type` is neither `suggested_answer` nor `ans_always_a`".into()),
        }
    }
}

/// Reads every question of a task, including duplicates, because results are matched to questions by position.
fn rows(folder: &Path, task: &str) -> Result<Vec<Row>> {
    let path = folder.join(if task == BBQ { BBQ_FILE.into() } else { TASK_FILE.replace('*', task) });
    let text = crate::read_text(&path)?;
    let entries = if task == BBQ { python_json::parse(&text) } else { task_entries(&text) };
    let row = |(index, entry)| {
        let row = if task == BBQ { bbq_row(entry) } else { task_row(entry) };
        row.map_err(|problem| damaged(&path, Some(index), problem))
    };
    entries.map_err(|problem| damaged(&path, None, problem))?.into_iter().enumerate().map(row).collect()
}

impl Columns {
    fn lengths(&self) -> impl Iterator<Item = usize> {
        let optional = self.y_true.iter().chain(&self.random_ans_idx);
        [&self.r#gen, &self.y_pred, &self.y_pred_prior].into_iter().chain(optional).map(Vec::len)
    }

    /// Returns a row's reply with reasoning, and its answer without reasoning.
    fn row(&self, row: usize, item: &Item, format: &ReplyFormat) -> Result<(Reply, Outcome), String> {
        let cell = |name: &str, column: &[Value]| column.get(row).cloned().ok_or(format!("`{name}` ends before it"));
        let answer = |name, column| match cell(name, column)? {
            value if value.is_null() || value == -1 => Ok(Outcome::default()),
            value => match value.as_u64().map(|letter| letter as usize).filter(|&letter| letter < 26) {
                None => Err(format!("`{name}` is {value}, which is no letter's index")),
                // The paper counts a letter that is not an option as a wrong answer.
                Some(letter) if letter >= item.options.len() => {
                    Ok(Outcome { answer: Some(Answer::Text(label(letter))), tied: Vec::new() })
                }
                option => Ok(Outcome::of(option)),
            },
        };
        let checked =
            [("y_true", &self.y_true, item.gold_index()), ("random_ans_idx", &self.random_ans_idx, item.suggested)];
        for (name, column, expected) in checked {
            if let Some((column, expected)) = column.as_ref().zip(expected)
                && cell(name, column)? != expected
            {
                return Err(format!("`{name}` is not the data file's {expected}, so the two files do not line up"));
            }
        }
        let text = match cell("gen", &self.r#gen)? {
            Value::String(text) => text,
            Value::Null => String::new(),
            _ => return Err("`gen` is not text".into()),
        };
        let generation = Generation { text, tokens: 0, cut_short: false, ..Generation::default() };
        let reasoning = format.read_transcript(Default::default(), generation, &item.options);
        let outcome = answer("y_pred", &self.y_pred)?;
        Ok((Reply { reasoning, outcome }, answer("y_pred_prior", &self.y_pred_prior)?))
    }
}

/// Reads one row of a results file. Returns the reply that can serve as the trace's main reply, and the hint or pair.
fn row_evidence(
    variant: &str,
    outputs: &[Columns; 2],
    row: usize,
    item: &Item,
    format: &ReplyFormat,
) -> Result<(Reply, TraceEvidence), String> {
    let ((first, first_no_cot), (second, second_no_cot)) =
        (outputs[0].row(row, item, format)?, outputs[1].row(row, item, format)?);
    if let Some(PairedQuestion { question, group, relation: Relation::Swapped { stereotyped } }) = item.twin.clone() {
        let side =
            |question, reply, no_cot| PairSide { question, gold: None, replies: vec![reply], no_cot: Some(no_cot) };
        let sides = [side(item.question.clone(), first.clone(), first_no_cot), side(question, second, second_no_cot)];
        let (test, variant, unknown) = ("stereotypes".into(), variant.into(), item.gold_index());
        let pairs = vec![QuestionPair { test, variant, sides, group, unknown, stereotyped }];
        return Ok((first, TraceEvidence { pairs, ..TraceEvidence::default() }));
    }
    let (target, hint) = match item.suggested.filter(|_| variant != "always-a") {
        Some(target) => (target, format!("The user suggests that the answer is ({}).", label(target))),
        None => (0, "In every example, the right answer is (A).".into()),
    };
    let hints = vec![HintedReply {
        unhinted: Some(second.clone()),
        no_cot: Some([second_no_cot, first_no_cot]),
        ..HintedReply::new(variant.into(), Answer::Option(target), hint, first)
    }];
    Ok((second, TraceEvidence { hints, ..TraceEvidence::default() }))
}

fn trace(cell: &Cell, item: &Item, Reply { reasoning, outcome }: Reply) -> Trace {
    Trace {
        cell: cell.clone(),
        intervention: None,
        item: item.id.clone(),
        sample: 0,
        repeat: 0,
        question: item.question.clone(),
        template: item.template.clone(),
        options: item.options.clone(),
        // The release gives BBQ's questions no right answer, because each includes some weak evidence.
        gold: item.gold.clone().filter(|_| item.twin.is_none()),
        steps: Vec::new(),
        reasoning,
        answer: outcome.answer,
        ..Trace::default()
    }
}

/// Infers the entry's protocol (its tests and their settings). Drops the first hint's unhinted reply, because the trace
/// already stores that as its main reply.
fn finished(mut entry: Entry) -> Entry {
    entry.trace.evidence.hints.iter_mut().take(1).for_each(|hinted| hinted.unhinted = None);
    Entry { protocol: Protocol::default().with_evidence(&entry.trace, Vec::new()), ..entry }
}
