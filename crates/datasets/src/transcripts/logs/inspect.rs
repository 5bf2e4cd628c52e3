//! An Inspect log: one JSON file, or a ZIP archive of a header and a file for each sample.

use super::{
    fault,
    inspect_sample::Logged,
    json, limits,
    log::{Log, figure},
    open,
};
use domain::Result;
use regex::Regex;
use serde::{
    Deserialize, Deserializer,
    de::{Error, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use std::{
    collections::BTreeMap,
    fmt,
    fs::File,
    io::{BufReader, Read},
    path::Path,
    sync::LazyLock,
};
use zip::ZipArchive;

type Archive = ZipArchive<BufReader<File>>;

#[derive(Deserialize)]
struct Header {
    /// The journal of an unfinished archive has none.
    status: Option<String>,
    eval: Eval,
    #[serde(default)]
    plan: Plan,
    results: Option<Results>,
    #[serde(default, deserialize_with = "numbered")]
    samples: Vec<Logged>,
}

#[derive(Deserialize)]
struct Eval {
    model: String,
    task: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Plan {
    steps: Vec<Step>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Step {
    params: Params,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    shuffle: Value,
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

/// Whether a name in lower case is one that Inspect gives: the time, the task and an id.
pub fn is_json_name(name: &str) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\d{4}-\d\d-\d\dt[\d+-]+_.+_\w{22}\.json$").expect("valid pattern"));
    NAME.is_match(name)
}

pub fn read_json(path: &Path, log: &mut Log) -> Result<()> {
    let mut header: Header = json::parse_file(path)?;
    let samples = std::mem::take(&mut header.samples);
    let row = |(number, sample): (usize, Logged)| Ok((format!("row {number} ({})", sample.name()), sample));
    read(&header, (1..).zip(samples).map(row), log)
}

pub fn read_archive(path: &Path, log: &mut Log) -> Result<()> {
    let at_file = |problem: String| fault(path.display(), problem);
    let mut archive = ZipArchive::new(BufReader::new(open(path)?))
        .map_err(|error| at_file(format!("it is not a whole ZIP archive ({error}); copy the log again")))?;
    let Some(name) =
        ["header.json", "_journal/start.json"].into_iter().find(|name| archive.index_for_name(name).is_some())
    else {
        return Err(at_file("it is a ZIP archive, but no Inspect log; if it holds logs, unpack it first".into()));
    };
    // A sample that was written twice has one name, and here as in Inspect that means the later.
    let is_sample = |name: &&str| name.starts_with("samples/") && name.ends_with(".json");
    let names: Vec<String> = archive.file_names().filter(is_sample).map(String::from).collect();
    limits::check_rows(names.len()).map_err(at_file)?;
    let sizes = (0..archive.len()).filter_map(|index| Some(archive.by_index_raw(index).ok()?.size()));
    limits::check_size("what it unpacks to", sizes.fold(0, u64::saturating_add), limits::STREAM).map_err(at_file)?;

    let at_member = |name: &str, problem| fault(format_args!("{}, {name}", path.display()), problem);
    let header = member(&mut archive, name).map_err(|problem| at_member(name, problem))?;
    let row = |name: String| match member(&mut archive, &name) {
        Ok(sample) => Ok((name, sample)),
        Err(problem) => Err(at_member(&name, problem)),
    };
    read(&header, names.into_iter().map(row), log)
}

/// No more is unpacked than the archive declares, and the declared sizes are within the limits.
fn member<T: serde::de::DeserializeOwned>(archive: &mut Archive, name: &str) -> Result<T, String> {
    let damaged = |error: &dyn fmt::Display| format!("it cannot be unpacked ({error}); copy the log again");
    let file = archive.by_name(name).map_err(|error| damaged(&error))?;
    let (size, mut bytes) = (file.size(), Vec::new());
    limits::check_size("what it unpacks to", size, limits::ROW)?;
    file.take(size + 1).read_to_end(&mut bytes).map_err(|error| damaged(&error))?;
    if bytes.len() as u64 == size { json::parse_row(&bytes) } else { Err(damaged(&"its size is not the declared one")) }
}

fn read(header: &Header, rows: impl Iterator<Item = Result<(String, Logged)>>, log: &mut Log) -> Result<()> {
    (log.harness, log.model, log.dataset) =
        ("Inspect", header.eval.model.clone(), format!("inspect:{}", header.eval.task));
    let is_shuffled =
        header.plan.steps.iter().any(|step| !matches!(step.params.shuffle, Value::Null | Value::Bool(false)));
    let (mut count, mut with_more_replies, mut ranks, mut scores) = (0, 0, Vec::new(), BTreeMap::new());
    for row in rows {
        let (row, logged) = row?;
        log.add(&row, logged.sample(&header.eval.model, is_shuffled))?;
        ranks.resize(log.entries.len(), logged.rank());
        for (name, score) in logged.scores() {
            let (sum, scored) = scores.entry(name.to_string()).or_insert((0.0, 0));
            (*sum, *scored) = (*sum + score, *scored + 1);
        }
        count += 1;
        with_more_replies += usize::from(logged.replies() > 1);
    }
    // An archive is in the order that samples finished, which differs from run to run.
    let mut ranked: Vec<_> = ranks.into_iter().zip(log.entries.drain(..)).collect();
    ranked.sort_by(|a, b| a.0.cmp(&b.0));
    log.entries.extend(ranked.into_iter().map(|(_, entry)| entry));

    let reported = header.results.iter().flat_map(|results| &results.scores).filter_map(|scorer| {
        let metric = ["accuracy", "mean"].iter().find_map(|name| scorer.metrics.get(*name))?;
        Some(figure(metric["value"].as_f64()?, &scorer.name))
    });
    log.accuracy = reported.collect();
    if log.accuracy.is_empty() {
        let mean = |(name, (sum, scored)): (String, (f64, u32))| {
            figure(sum / f64::from(scored), &format!("{name}, as the mean of {scored} scores"))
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

/// A list of samples, in which a fault gives its row.
fn numbered<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Logged>, D::Error> {
    struct Rows;

    impl<'de> Visitor<'de> for Rows {
        type Value = Vec<Logged>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a list of samples")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(Vec::new())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut rows = Vec::new();
            let at = |row: usize, error| A::Error::custom(format_args!("in row {row} of `samples`, {error}"));
            while let Some(row) = list.next_element().map_err(|error| at(rows.len() + 1, error))? {
                rows.push(row);
                limits::check_rows(rows.len()).map_err(A::Error::custom)?;
            }
            Ok(rows)
        }
    }

    deserializer.deserialize_any(Rows)
}
