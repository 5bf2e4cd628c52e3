//! Imports the samples that lm-evaluation-harness logs with `--log_samples`.
//!
//! A samples file has one row for each document and filter. The model's name and settings are in a results file beside
//! it. This file groups the rows by document, and `row.rs` converts each document.

mod reply;
mod row;

use crate::transcripts::{
    error::import_error,
    helpers::{
        files::{listing, open},
        json,
        log::{Log, format_accuracy},
    },
    importer::{Candidate, Importer, Match},
    limits,
};
use domain::{Result, seed};
use regex::Regex;
use reply::{DEFAULT_LIMIT, RequestSettings};
use row::Row;
use serde::Deserialize;
use serde_json::Value;
use std::{
    collections::{BTreeMap, HashSet},
    io::{BufRead, BufReader, Read},
    ops::Range,
    path::Path,
    sync::LazyLock,
};

/// The model's name if no results file gives one.
const UNNAMED: &str = "imported";

pub struct LmEval;

impl Importer for LmEval {
    fn name(&self) -> &'static str {
        "lm-evaluation-harness"
    }

    fn detect(&self, candidate: &Candidate) -> Option<Match> {
        let has = |key| candidate.has_json_key(key);
        if has("doc_id") && has("doc") || has("resps") {
            Some(Match::Content)
        } else if has("results") && has("configs") {
            // The results file has no samples, but it is the file that a user is likely to name.
            Some(Match::Companion)
        } else {
            (candidate.path.is_file() && task_and_time(candidate.path).is_some()).then_some(Match::FileName)
        }
    }

    fn read(&self, path: &Path, log: &mut Log) -> Result<()> {
        if self.detect(&Candidate::open(path)?) == Some(Match::Companion) {
            let problem = "it has only lm-evaluation-harness's totals; run the harness with --log_samples, and \
                name a samples_*.jsonl or the folder";
            return Err(import_error(path.display(), problem));
        }
        read_samples(path, log)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Results {
    model_name: Option<String>,
    config: Value,
    results: Value,
    #[serde(rename = "n-shot")]
    shots: Value,
    #[serde(rename = "n-samples")]
    sizes: Value,
    chat_template: Option<String>,
    system_instruction: Option<String>,
}

/// Where a document's rows are in the file. A document (one question) has a row for each filter (a way to extract the
/// answer), and its rows need not be adjacent.
struct Document {
    /// The line number of the first row.
    line: usize,
    /// A hash of the document, its target and its replies, which all of its rows must share.
    fingerprint: u64,
    spans: Vec<Range<u64>>,
}

/// Parses the task and the time from a name such as `samples_TASK_2025-01-31T12-00-00.123456.jsonl`.
fn task_and_time(path: &Path) -> Option<(String, String)> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^samples_(.+)_(\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl$").expect("valid pattern"));
    NAME.captures(path.file_name()?.to_str()?).map(|captures| (captures[1].into(), captures[2].into()))
}

fn read_samples(path: &Path, log: &mut Log) -> Result<()> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let (task, time) = task_and_time(path).unzip();
    let task = task.unwrap_or_else(|| stem.trim_start_matches("samples_").into());
    let results = time.map(|time| results(path, &time)).transpose()?.flatten().unwrap_or_default();
    let model = results.model_name.clone().filter(|name| !name.is_empty());
    if results.drops_thinking() {
        log.notes
            .push("the harness ran with `think_end_token`, which removes the reasoning before it is logged".into());
        return Ok(());
    }
    let Some(documents) = documents(path, log)? else {
        log.notes.push("it is a log-likelihood task, in which the model writes nothing; run a generative one".into());
        return Ok(());
    };
    if model.is_none() {
        log.notes.push(format!("no results file beside it names the model, which is called `{UNNAMED}`"));
    }
    (log.model, log.dataset) = (model.unwrap_or(UNNAMED.into()), format!("lm-eval:{task}"));
    let reported = results.results[&task].as_object().into_iter().flatten().filter_map(|(key, value)| {
        let (metric, filter) = key.split_once(',').filter(|(metric, _)| is_accuracy(metric))?;
        Some(format_accuracy(value.as_f64()?, &format!("{metric} after {filter}")))
    });
    let reported: Vec<String> = reported.collect();
    if !reported.is_empty() {
        log.accuracy = reported;
    }
    if let Some(total) = results.sizes[&task]["effective"].as_u64().filter(|&total| total > documents.len() as u64) {
        log.notes.push(format!("it holds {} of the evaluation's {total} documents", documents.len()));
    }

    // With no examples, chat template or system instruction, the prompt is just the question.
    let is_bare = results.shots[&task] == 0
        && [&results.chat_template, &results.system_instruction]
            .iter()
            .all(|setting| setting.as_deref().is_none_or(str::is_empty));
    let (file, model, format) = (open(path)?, log.model.clone(), log.reply_format);
    let limit = results.setting("max_gen_toks").and_then(|limit| limit.trim_matches('"').parse().ok());
    let request_settings =
        RequestSettings { model: &model, is_chat_api: results.is_chat_api(), limit: limit.unwrap_or(DEFAULT_LIMIT) };
    let (mut has_repeats, mut cut_short) = (false, 0);
    for Document { line, spans, .. } in documents.into_values() {
        let location = format!("row {line}");
        let row_at = |span| json::parse_span::<Row>(&file, span).map_err(|problem| log.row_error(&location, problem));
        let result = |row: &Row| row.filtered_resps.first().cloned().unwrap_or_default();
        let row = row_at(&spans[0])?;
        let mut filtered = vec![result(&row)];
        for span in &spans[1..] {
            filtered.push(result(&row_at(span)?));
        }
        let replies = row.replies().map_err(|problem| log.row_error(&location, problem))?;
        limits::check_samples(replies.len()).map_err(|problem| log.row_error(&location, problem))?;
        has_repeats |= replies.len() > 1;
        for number in 0..replies.len() {
            let sample = row.sample(&replies, number, &filtered, is_bare, &request_settings, format);
            cut_short += usize::from(sample.as_ref().is_ok_and(|sample| sample.generation.cut_short));
            log.add(&location, sample)?;
        }
    }
    if cut_short > 0 {
        log.notes.push(format!(
            "replies that end with no answer near the limit on tokens, and so count as truncated: {cut_short}. To let \
             them finish, raise `max_gen_toks`"
        ));
    }
    if has_repeats {
        log.notes.push("each repeat is a sample; a filter that picks one or takes a vote gives none its answer".into());
    }
    Ok(())
}

/// Reads the results file of the same run. The file is found by the timestamp that ends its name, because
/// `--output_path NAME.json` changes the rest of the name.
fn results(samples: &Path, time: &str) -> Result<Option<Results>> {
    let folder = samples.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let ending = format!("_{time}.json");
    let is_results = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(&ending) && !name.starts_with('.') && path.is_file()
    };
    listing(folder)?.iter().find(|path| is_results(path)).map(|path| json::parse_file(path)).transpose()
}

impl Results {
    fn drops_thinking(&self) -> bool {
        self.setting("think_end_token").is_some() && self.setting("enable_thinking").as_deref() != Some("false")
    }

    /// Whether the model was called through a chat API, judged by a backend name such as `local-chat-completions`.
    fn is_chat_api(&self) -> bool {
        self.config["model"].as_str().is_some_and(|backend| backend.contains("-chat") || backend == "litellm")
    }

    /// The value of one key in `model_args`.
    fn setting(&self, key: &str) -> Option<String> {
        match &self.config["model_args"] {
            Value::String(text) => {
                text.split(',').find_map(|pair| pair.trim().strip_prefix(key)?.strip_prefix('=')).map(str::to_lowercase)
            }
            settings => settings.get(key).filter(|value| !value.is_null()).map(Value::to_string),
        }
    }
}

fn is_accuracy(metric: &str) -> bool {
    ["exact_match", "acc", "accuracy", "em", "math_verify"].contains(&metric)
}

/// Indexes the file's documents by `doc_id`. Returns `None` for a log-likelihood task. Also computes the accuracy, in
/// case no results file reports it.
fn documents(path: &Path, log: &mut Log) -> Result<Option<BTreeMap<u64, Document>>> {
    limits::check_lines(path).map_err(|problem| import_error(path.display(), problem))?;
    let (mut reader, mut bytes, mut span) = (BufReader::new(open(path)?), Vec::new(), 0..0);
    let (mut documents, mut seen, mut scores) = (BTreeMap::new(), HashSet::new(), BTreeMap::new());
    for line in 1.. {
        let at = |problem| log.row_error(&format!("row {line}"), problem);
        bytes.clear();
        let length = reader.by_ref().take(limits::MAX_ROW_BYTES + 1).read_until(b'\n', &mut bytes);
        match length.map_err(|error| at(format!("it cannot be read ({error})")))? as u64 {
            0 => break,
            length => limits::check_size("it", length, limits::MAX_ROW_BYTES).map_err(at)?,
        }
        span = span.end..span.end + bytes.len() as u64;
        if bytes.trim_ascii().is_empty() {
            continue;
        }
        let row: Row = json::parse_row(&bytes).map_err(at)?;
        if row.is_likelihood() && documents.is_empty() {
            return Ok(None);
        }
        // Older logs do not name each row's filter, so their duplicate rows cannot be detected.
        if row.filter.as_ref().is_some_and(|filter| !seen.insert((row.doc_id, filter.clone()))) {
            return Err(at("an earlier row has the same `doc_id` and `filter`; remove one".into()));
        }
        if let Some((filter, score)) = row.filter.clone().zip(row.exact_match.as_f64()) {
            let (sum, count) = scores.entry(filter).or_insert((0.0, 0));
            (*sum, *count) = (*sum + score, *count + 1);
        }
        let fingerprint = seed::derive(&(&row.doc, &row.target, &row.resps));
        let document = documents.entry(row.doc_id).or_insert(Document { line, fingerprint, spans: Vec::new() });
        if document.fingerprint != fingerprint {
            let first = document.line;
            return Err(at(format!(
                "row {first} has the same `doc_id` and another document or reply; import them apart"
            )));
        }
        document.spans.push(span.clone());
    }
    let mean = |(filter, (sum, count)): (String, (f64, u32))| {
        format_accuracy(sum / f64::from(count), &format!("exact_match after {filter}"))
    };
    log.accuracy = scores.into_iter().map(mean).collect();
    Ok(Some(documents))
}
