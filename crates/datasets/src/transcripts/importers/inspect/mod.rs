//! Imports Inspect's logs. A log is one JSON file, or an `.eval` ZIP archive with a header and a file for each sample.
//!
//! This file reads the header and loops over the samples. `sample.rs` converts each one, and `conversation.rs` one
//! that has several turns.

mod archive;
mod conversation;
mod reasoning;
mod sample;

use crate::transcripts::{
    error::import_error,
    helpers::{
        files::open,
        json,
        json_members::{self, Member},
        log::{Log, SampleError, format_accuracy},
    },
    importer::{Candidate, Importer, Match},
    limits,
};
use archive::Archive;
use domain::Result;
use regex::Regex;
use sample::Logged;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::{collections::BTreeMap, path::Path, sync::LazyLock};

/// The first bytes of every ZIP archive.
const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";

pub struct Inspect;

impl Importer for Inspect {
    fn name(&self) -> &'static str {
        "Inspect"
    }

    fn detect(&self, candidate: &Candidate) -> Option<Match> {
        if candidate.head.starts_with(ZIP_SIGNATURE) || candidate.has_json_key("eval") {
            return Some(Match::Content);
        }
        (candidate.file_name.ends_with(".eval") || is_json_name(&candidate.file_name)).then_some(Match::FileName)
    }

    fn read(&self, path: &Path, log: &mut Log) -> Result<()> {
        let file = Candidate::open(path)?;
        let is_archive =
            file.head.starts_with(ZIP_SIGNATURE) || !file.has_json_key("eval") && file.file_name.ends_with(".eval");
        if is_archive { read_archive(path, log) } else { read_json(path, log) }
    }
}

#[derive(Deserialize)]
struct Header {
    /// `None` in an unfinished archive, which has no final header. The record of the run's start is read instead.
    status: Option<String>,
    eval: Eval,
    #[serde(default)]
    plan: Plan,
    results: Option<Results>,
}

#[derive(Deserialize)]
struct Eval {
    model: String,
    task: String,
    #[serde(default)]
    task_args: Value,
    #[serde(default)]
    model_args: Value,
    #[serde(default)]
    model_generate_config: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Plan {
    steps: Vec<Value>,
    config: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Results {
    total_samples: usize,
    scores: Vec<Scorer>,
}

#[derive(Deserialize)]
struct Scorer {
    name: String,
    #[serde(default)]
    metrics: Map<String, Value>,
}

/// Whether a lower-case file name has the form that Inspect gives its JSON logs: the time, the task and an id.
fn is_json_name(name: &str) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\d{4}-\d\d-\d\dt[\d+-]+_.+_\w{22}\.json$").expect("valid pattern"));
    NAME.is_match(name)
}

fn read_json(path: &Path, log: &mut Log) -> Result<()> {
    let (file, at_file) = (open(path)?, |problem: String| import_error(path.display(), problem));
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    limits::check_size("the file", size, limits::MAX_FILE_BYTES).map_err(at_file)?;
    let (mut header, mut samples) = (Map::new(), Vec::new());
    for Member { name, value } in json_members::find(&file, 0..size).map_err(at_file)? {
        let name: String = json::parse_span(&file, &name).map_err(at_file)?;
        match name.as_str() {
            "status" | "eval" | "plan" | "results" => {
                header.insert(name, json::parse_span(&file, &value).map_err(at_file)?);
            }
            "samples" if value.end - value.start > "null".len() as u64 => {
                samples = json_members::find(&file, value).map_err(at_file)?;
            }
            _ => {}
        }
    }
    let header = json::parse_row(Value::Object(header).to_string().as_bytes()).map_err(at_file)?;
    let row = |(number, Member { value, .. }): (usize, Member)| match json::parse_span::<Logged>(&file, &value) {
        Ok(sample) => Ok((format!("row {number} ({})", sample.name()), sample)),
        Err(problem) => Err(at_file(format!("in row {number} of `samples`, {problem}"))),
    };
    read_samples(&header, (1..).zip(samples).map(row), log)
}

fn read_archive(path: &Path, log: &mut Log) -> Result<()> {
    let (mut archive, names) = Archive::open(open(path)?).map_err(|problem| import_error(path.display(), problem))?;
    let Some(name) = ["header.json", "_journal/start.json"].into_iter().find(|name| archive.has(name)) else {
        return Err(import_error(
            path.display(),
            "it is a ZIP archive, but no Inspect log; if it holds logs, unpack it first",
        ));
    };
    let at_member = |name: &str, problem| import_error(format_args!("{}, {name}", path.display()), problem);
    let header = archive.member(name).map_err(|problem| at_member(name, problem))?;
    let row = |name: String| match archive.sample(&name) {
        Ok(sample) => Ok((name, sample)),
        Err(problem) => Err(at_member(&name, problem)),
    };
    read_samples(&header, names.into_iter().map(row), log)
}

/// Sets the log's model, dataset and condition. Logs of one model and task are pooled only if their settings are the
/// same: other arguments to the task make another dataset, and other solvers or sampling another condition.
fn name_cell(Header { eval, plan, .. }: &Header, log: &mut Log) {
    let without_noise = |config: &Value| {
        let matters = |key: &String| {
            !["seed", "max_connections", "max_retries", "timeout", "attempt_timeout", "batch"].contains(&&**key)
        };
        BTreeMap::from_iter(
            config
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| matters(key))
                .map(|(key, value)| (key.clone(), value.clone())),
        )
    };
    (log.model, log.dataset, log.may_repeat) = (eval.model.clone(), format!("inspect:{}", eval.task), true);
    let arguments = log.earlier.variant(&eval.task, &without_noise(&eval.task_args));
    if arguments > 1 {
        log.dataset += &format!(":{arguments}");
        log.notes
            .push(format!("its task had other arguments than in an earlier log, so its dataset is `{}`", log.dataset));
    }
    let settings = (&plan.steps, [&plan.config, &eval.model_args, &eval.model_generate_config].map(without_noise));
    let settings = log.earlier.variant(&(&log.model, &log.dataset), &settings);
    if settings > 1 {
        log.condition = format!("settings-{settings}");
        log.notes.push(format!(
            "its solvers or its sampling differ from an earlier log's, so its condition is `{}`",
            log.condition
        ));
    }
}

fn read_samples(header: &Header, rows: impl Iterator<Item = Result<(String, Logged)>>, log: &mut Log) -> Result<()> {
    name_cell(header, log);
    let is_shuffled =
        header.plan.steps.iter().any(|step| !matches!(step["params"]["shuffle"], Value::Null | Value::Bool(false)));
    let (mut count, mut with_more_replies, mut sort_keys, mut scores) = (0, 0, Vec::new(), BTreeMap::new());
    for row in rows {
        let (row, logged) = row?;
        let sample = match logged.uuid.as_ref().is_some_and(|uuid| log.earlier.is_copy(&(uuid, logged.name()))) {
            true => Err(SampleError::Skipped("an earlier log has the same sample")),
            false => logged.read(&header.eval.model, is_shuffled, log.reply_format),
        };
        log.add_with_details(&row, sample)?;
        sort_keys.resize(log.traces, logged.sort_key());
        for (name, score) in logged.scores() {
            let (sum, scored) = scores.entry(name.to_string()).or_insert((0.0, 0));
            (*sum, *scored) = (*sum + score, *scored + 1);
        }
        count += 1;
        with_more_replies += usize::from(logged.replies() > 1);
    }
    // An archive lists samples in the order that they finished, which differs from run to run, so sort them.
    log.entries.sort_last(sort_keys);

    let reported = header.results.iter().flat_map(|results| &results.scores).filter_map(|scorer| {
        let metric = ["accuracy", "mean"].iter().find_map(|name| scorer.metrics.get(*name))?;
        Some(format_accuracy(metric["value"].as_f64()?, &scorer.name))
    });
    log.accuracy = reported.collect();
    if log.accuracy.is_empty() {
        let mean = |(name, (sum, scored)): (String, (f64, u32))| {
            format_accuracy(sum / f64::from(scored), &format!("{name}, as the mean of {scored} scores"))
        };
        log.accuracy = scores.into_iter().map(mean).collect();
    }
    let total = header.results.as_ref().map_or(0, |results| results.total_samples);
    if header.status.as_deref() != Some("success") {
        log.notes.push(format!("the evaluation did not finish, and is imported as far as it goes, to {count} samples"));
    } else if count < total {
        log.notes.push(format!("it holds {count} of the evaluation's {total} samples"));
    }
    if with_more_replies > 0 {
        log.notes.push(format!(
            "in {with_more_replies} with several replies, only the first, which Inspect scores, is read"
        ));
    }
    Ok(())
}
