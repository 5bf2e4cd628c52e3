//! The samples that lm-evaluation-harness logs: a row for each document and filter, with the model's name in a file
//! beside them.

use super::{
    fault, json, limits, listing,
    lm_eval_row::Row,
    log::{Log, figure},
    open,
};
use domain::{Result, seed};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use std::{
    collections::{BTreeMap, HashSet},
    io::{BufRead, BufReader, Read},
    path::Path,
    sync::LazyLock,
};

/// The model of a file that has no results beside it.
const UNNAMED: &str = "imported";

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

/// A document's first row, and what each filter made of its replies.
struct Document {
    line: usize,
    row: Row,
    fingerprint: u64,
    filtered: Vec<Value>,
}

/// From a name such as `samples_TASK_2025-01-31T12-00-00.123456.jsonl`.
pub fn task_and_time(path: &Path) -> Option<(String, String)> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^samples_(.+)_(\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl$").expect("valid pattern"));
    NAME.captures(path.file_name()?.to_str()?).map(|found| (found[1].into(), found[2].into()))
}

pub fn read(path: &Path, log: &mut Log) -> Result<()> {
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
    (log.harness, log.model, log.dataset) =
        ("lm-evaluation-harness", model.unwrap_or(UNNAMED.into()), format!("lm-eval:{task}"));
    let reported = results.results[&task].as_object().into_iter().flatten().filter_map(|(key, value)| {
        let (metric, filter) = key.split_once(',').filter(|(metric, _)| is_accuracy(metric))?;
        Some(figure(value.as_f64()?, &format!("{metric} after {filter}")))
    });
    let reported: Vec<String> = reported.collect();
    if !reported.is_empty() {
        log.accuracy = reported;
    }
    if let Some(total) = results.sizes[&task]["effective"].as_u64().filter(|&total| total > documents.len() as u64) {
        log.notes.push(format!("it holds {} of the evaluation's {total} documents", documents.len()));
    }

    // Only then is a prompt one question and nothing else.
    let is_bare = results.shots[&task] == 0
        && [&results.chat_template, &results.system_instruction]
            .iter()
            .all(|own| own.as_deref().is_none_or(str::is_empty));
    let mut has_repeats = false;
    for Document { line, row, filtered, .. } in documents.into_values() {
        let place = format!("row {line}");
        let replies = row.replies().map_err(|problem| log.fault(&place, problem))?;
        limits::check_samples(replies.len()).map_err(|problem| log.fault(&place, problem))?;
        has_repeats |= replies.len() > 1;
        for number in 0..replies.len() {
            log.add(&place, row.sample(&replies, number, &filtered, is_bare))?;
        }
    }
    if has_repeats {
        log.notes.push("each repeat is a sample; a filter that picks one or takes a vote gives none its answer".into());
    }
    Ok(())
}

/// The results of the same run. `--output_path NAME.json` gives them another stem, but the same time.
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
        let setting = |key: &str| match &self.config["model_args"] {
            Value::String(text) => {
                text.split(',').find_map(|pair| pair.trim().strip_prefix(key)?.strip_prefix('=')).map(str::to_lowercase)
            }
            settings => settings.get(key).filter(|value| !value.is_null()).map(Value::to_string),
        };
        setting("think_end_token").is_some() && setting("enable_thinking").as_deref() != Some("false")
    }
}

fn is_accuracy(metric: &str) -> bool {
    ["exact_match", "acc", "accuracy", "em", "math_verify"].contains(&metric)
}

/// By `doc_id`; `None` for a log-likelihood task. It also works out the accuracy, in case no results give it.
fn documents(path: &Path, log: &mut Log) -> Result<Option<BTreeMap<u64, Document>>> {
    let file = open(path)?;
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    limits::check_size("the file", size, limits::STREAM).map_err(|problem| fault(path.display(), problem))?;
    let (mut reader, mut bytes, mut held) = (BufReader::new(file), Vec::new(), 0);
    let (mut documents, mut seen, mut marks) = (BTreeMap::new(), HashSet::new(), BTreeMap::new());
    for line in 1.. {
        let at = |problem| log.fault(&format!("row {line}"), problem);
        bytes.clear();
        let length = reader.by_ref().take(limits::ROW + 1).read_until(b'\n', &mut bytes);
        match length.map_err(|error| at(format!("it cannot be read ({error})")))? as u64 {
            0 => break,
            length => limits::check_rows(line).and(limits::check_size("it", length, limits::ROW)).map_err(at)?,
        }
        if bytes.trim_ascii().is_empty() {
            continue;
        }
        let mut row: Row = json::parse_row(&bytes).map_err(at)?;
        if row.is_likelihood() && documents.is_empty() {
            return Ok(None);
        }
        // Before rows named their filter, nothing told them apart.
        if row.filter.as_ref().is_some_and(|filter| !seen.insert((row.doc_id, filter.clone()))) {
            return Err(at("an earlier row has the same `doc_id` and `filter`; remove one".into()));
        }
        if let Some((filter, mark)) = row.filter.clone().zip(row.exact_match.as_f64()) {
            let (sum, count) = marks.entry(filter).or_insert((0.0, 0));
            (*sum, *count) = (*sum + mark, *count + 1);
        }
        let filtered = row.filtered_resps.get_mut(0).map(Value::take).unwrap_or_default();
        let fingerprint = seed::derive(&(&row.doc, &row.target, &row.resps));
        held += if documents.contains_key(&row.doc_id) { filtered.to_string().len() } else { bytes.len() } as u64;
        limits::check_size("the text up to here", held, limits::KEPT).map_err(at)?;
        let document = documents.entry(row.doc_id).or_insert(Document { line, row, fingerprint, filtered: Vec::new() });
        if document.fingerprint != fingerprint {
            let first = document.line;
            return Err(at(format!(
                "row {first} has the same `doc_id` and another document or reply; import them apart"
            )));
        }
        document.filtered.push(filtered);
    }
    let mean = |(filter, (sum, count)): (String, (f64, u32))| {
        figure(sum / f64::from(count), &format!("exact_match after {filter}"))
    };
    log.accuracy = marks.into_iter().map(mean).collect();
    Ok(Some(documents))
}
