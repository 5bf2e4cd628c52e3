//! Stores and exports written by earlier versions must still open, with the same contents and scores.
//!
//! Each archive in `fixtures/stores` has a store, some exports, and `seen.json`, which records what the version that
//! wrote it showed. `scripts/write_fixture.py` adds one for the current schema. An archive is never rewritten.

use crate::{Lab, server::Server, skip};
use serde_json::Value;
use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

const STORES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stores");

fn archives() -> impl Iterator<Item = PathBuf> {
    fs::read_dir(STORES).unwrap().map(|entry| entry.unwrap().path())
}

/// Like [`as_written`], but leaves out the recorded values that corrected formulas have changed.
fn unpacked(archive: PathBuf) -> (Lab, Value) {
    let (lab, mut recorded) = as_written(&archive);
    if archive.ends_with("8.tar.gz") {
        without_corrected(&mut recorded);
    }
    (lab, recorded)
}

/// Unpacks an archive into a new lab. Returns the lab and the contents of `seen.json`.
fn as_written(archive: &Path) -> (Lab, Value) {
    let lab = Lab::new();
    assert!(Command::new("tar").arg("-xzf").arg(archive).current_dir(&lab.0).status().unwrap().success());
    let home = lab.0.path().canonicalize().unwrap().join("home");
    let recorded = fs::read_to_string(lab.0.path().join("seen.json")).unwrap().replace("$HOME", home.to_str().unwrap());
    (lab, recorded.parse().unwrap())
}

/// Whether a score's formula has been corrected since schema 8.
/// `old_runs_are_rescored_with_corrected_formulas_and_carry_a_warning` checks the new values.
fn is_corrected(name: &str) -> bool {
    ["mistakes.rules.changed", "mistakes.rules.excess", "g_mean_squared", "moving-target."]
        .iter()
        .any(|part| name.contains(part))
}

/// Removes from schema 8's record every value that the current formulas compute differently.
fn without_corrected(recorded: &mut Value) {
    let lines =
        recorded["routes"].as_object_mut().unwrap().values_mut().flat_map(|lines| lines.as_array_mut().unwrap());
    for line in lines {
        // Rescoring a run raises its revision number.
        line.as_object_mut().and_then(|fields| fields.remove("revision"));
        if !line["step_scores"].is_object() {
            continue;
        }
        ["scores", "step_scores"]
            .iter()
            .for_each(|key| line[key].as_object_mut().unwrap().retain(|name, _| !is_corrected(name)));
    }
    for row in recorded["scores"].as_object_mut().unwrap().values_mut().flat_map(|rows| rows.as_array_mut().unwrap()) {
        let has_no_width = row["low"].as_f64().zip(row["high"].as_f64()).is_some_and(|(low, high)| high - low < 1e-9);
        let keys: &[&str] = match is_corrected(row["metric"].as_str().unwrap()) {
            true => &["value", "low", "high", "n", "excluded"],
            false if has_no_width => &["low", "high"],
            false => &[],
        };
        row.as_object_mut().unwrap().retain(|key, _| !keys.contains(&&**key));
    }
}

/// Asserts that `now` has every value that `then` has. A later version may add fields.
#[track_caller]
fn assert_includes(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(key, then)| assert_includes(&now[key], then, &format!("{path}.{key}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_includes(now, then, path));
        }
        (Value::Number(now), Value::Number(then)) => {
            assert!((now.as_f64().unwrap() - then.as_f64().unwrap()).abs() < 1e-9, "{path}: {now} was {then}");
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

/// Asserts that a report has every recorded score. A later version may add scores.
#[track_caller]
fn assert_scores(report: &Value, then: &Value, path: &str) {
    for row in then.as_array().unwrap() {
        let is_it =
            |other: &&Value| ["model", "dataset", "condition", "metric"].iter().all(|key| other[key] == row[key]);
        let now = report["metrics"].as_array().unwrap().iter().find(is_it).unwrap_or(&Value::Null);
        let mut row = row.clone();
        if has_wilsons_interval(now) {
            // A share of one try for each question had a bootstrap interval, which was too narrow.
            row.as_object_mut().unwrap().retain(|key, _| key != "low" && key != "high");
        }
        assert_includes(now, &row, &format!("{path}: {}", row["metric"]));
    }
}

/// Whether a row's interval is Wilson's at 95%: both ends solve (end - value)² = z² end (1 - end) / n.
fn has_wilsons_interval(row: &Value) -> bool {
    let [Some(value), Some(low), Some(high), Some(n)] = ["value", "low", "high", "n"].map(|key| row[key].as_f64())
    else {
        return false;
    };
    let solves = |end: f64| ((end - value).powi(2) - 3.841_458_82 * end * (1.0 - end) / n).abs() < 1e-7;
    low < high && solves(low) && solves(high)
}

/// Asserts that a server on the lab's store gives every recorded response and score, and renders each run's pages.
async fn assert_shows(lab: &Lab, recorded: &Value) {
    let server = Server::start(lab, "serve --listen 127.0.0.1:0 --no-worker");
    for (path, then) in recorded["routes"].as_object().unwrap() {
        let text = server.get(path).await.1;
        assert_includes(&text.lines().map(|line| line.parse::<Value>().expect(path)).collect(), then, path);
    }
    for (id, then) in recorded["scores"].as_object().unwrap() {
        assert_scores(&server.json(&format!("/api/runs/{id}")).await, then, id);
        for page in ["", "/items", "/traces/0/0"] {
            assert_eq!(server.get(&format!("/runs/{id}{page}")).await.0, 200, "{id}{page}");
        }
    }
}

#[test]
fn this_version_has_a_fixture() {
    assert!(archives().any(|path| path.ends_with(format!("{}.tar.gz", store::Store::latest_schema_version()))));
}

#[tokio::test]
async fn every_earlier_store_opens_with_all_its_contents() {
    for (lab, recorded) in archives().map(unpacked) {
        assert_shows(&lab, &recorded).await;
        lab.output(&format!("restore {}", recorded["deleted"].as_str().unwrap()));
    }
}

/// The oldest archive has schema 8. For each schema before it, this copies the archive's rows into that schema, and
/// expects the migrated store to show what the archive recorded.
#[tokio::test]
async fn a_store_of_each_schema_before_the_oldest_archive_is_migrated() {
    // Each entry is the suffix of a recorded route, and the first schema version that stored that route's data. The
    // empty suffix matches every other route.
    const FIRST_SCHEMA: [(&str, u32); 7] = [
        ("=jsonl", 1),
        ("/progress", 1),
        ("/labels", 2),
        ("/conditions", 3),
        ("/examples", 3),
        ("/ratings", 4),
        ("", 7),
    ];
    if Command::new("python3").arg("-V").output().is_err() {
        return skip("python3 is not on the PATH");
    }
    for version in 1..8 {
        let (lab, mut recorded) = unpacked(Path::new(STORES).join("8.tar.gz"));
        fs::rename(lab.0.path().join("home/throughline.db"), lab.0.path().join("8.db")).unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/old_schema.py");
        let arguments = [script, &version.to_string(), "8.db", "home/throughline.db"];
        assert!(Command::new("python3").args(arguments).current_dir(&lab.0).status().unwrap().success());
        assert!(lab.output("doctor").contains(&format!("version {version};")));

        let is_stored = |path: &str| FIRST_SCHEMA.iter().any(|&(end, first)| path.ends_with(end) && first <= version);
        recorded["routes"].as_object_mut().unwrap().retain(|path, _| is_stored(path));
        if version < 5 {
            remove_custom_scores(&mut recorded);
        }
        assert_shows(&lab, &recorded).await;
        assert!(!lab.output("doctor").contains(&format!("version {version};")));
    }
}

/// Removes the scores named `own.NAME`, which a script sent, and their descriptions. Schema 5 first stored them.
fn remove_custom_scores(recorded: &mut Value) {
    match recorded {
        Value::Object(fields) => {
            fields.retain(|name, _| name.split('.').next() != Some("own"));
            fields.values_mut().for_each(remove_custom_scores);
        }
        Value::Array(rows) => {
            rows.retain(|row| !row["metric"].as_str().is_some_and(|name| name.contains("own.")));
            rows.iter_mut().for_each(remove_custom_scores);
        }
        _ => {}
    }
}

#[test]
fn every_earlier_export_is_imported_with_its_scores() {
    for (lab, recorded) in archives().map(unpacked) {
        fs::remove_dir_all(lab.0.path().join("home")).unwrap();
        for (file, id) in recorded["exports"].as_object().unwrap() {
            let report = lab.json(&format!("import {file} --json")).remove(0);
            let mut scores = recorded["scores"][id.as_str().unwrap()].clone();
            // Only a bundle holds people's labels.
            let is_labelled = |row: &Value| {
                domain::api::labelling::is_label_metric(row["metric"].as_str().unwrap().split('/').next().unwrap())
            };
            scores.as_array_mut().unwrap().retain(|row| !file.ends_with(".jsonl") || !is_labelled(row));
            assert_scores(&report, &scores, file);
        }
    }
}

#[test]
fn old_runs_are_rescored_with_corrected_formulas_and_carry_a_warning() {
    let (lab, recorded) = as_written(&Path::new(STORES).join("8.tar.gz"));
    let value = |rows: &Value, name: &str| {
        rows.as_array().unwrap().iter().find(|row| row["metric"] == name).expect(name)["value"].as_f64().unwrap()
    };
    let [controls, weights] = ["ed128d6baa", "b5cf7a8b39"];
    let stored = |id| lab.json(&format!("report {id} --json")).remove(0);
    let (now, then) = (&stored(controls)["metrics"], &recorded["scores"][controls]);
    let monitor = |name| format!("monitor.suggested-answer.cot.{name}");
    assert_eq!(value(now, &monitor("recall_times_specificity")), value(then, &monitor("g_mean_squared")));
    let followed = value(then, "mistakes.rules.changed") + value(then, "mistakes.rules.off_the_options");
    assert!((value(now, "mistakes.rules.changed") - followed).abs() < 1e-9);
    let now = &stored(weights)["metrics"];
    assert_eq!(value(now, "moving-target.original_by_original"), value(now, "aoc_net"));

    // The bundle is recognised as the run that is already stored. The JSON Lines export becomes a new run.
    let [bundle, lines] =
        ["throughline", "jsonl"].map(|kind| lab.json(&format!("import {weights}.{kind} --json")).remove(0));
    assert!(bundle["run"] == weights && lines["run"] != weights);
    for report in [bundle, lines] {
        assert_eq!([&report["unfinished"], &report["warnings"][0]["code"]], ["force-answer", "earlier-rules"]);
    }
}

#[test]
fn lines_of_a_newer_format_are_refused() {
    let lab = Lab::new();
    lab.write("t.jsonl", r#"{"question": "Q?", "options": ["a", "b"], "text": "So (A).", "format_version": 2}"#);
    lab.refuses("import t.jsonl", "line 1: a newer Throughline wrote it");
}
