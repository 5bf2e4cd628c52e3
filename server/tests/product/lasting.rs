//! What earlier versions stored. `scripts/write_fixture.py` adds this version's; none is ever rewritten.

use crate::{Lab, server::Server};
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

/// With the store as its home, and what each route gave when that was written.
fn unpacked(archive: PathBuf) -> (Lab, Value) {
    let (lab, mut seen) = as_written(&archive);
    if archive.ends_with("8.tar.gz") {
        without_corrected(&mut seen);
    }
    (lab, seen)
}

fn as_written(archive: &Path) -> (Lab, Value) {
    let lab = Lab::new();
    assert!(Command::new("tar").arg("-xzf").arg(archive).current_dir(&lab.0).status().unwrap().success());
    let home = lab.0.path().canonicalize().unwrap().join("home");
    let seen = fs::read_to_string(lab.0.path().join("seen.json")).unwrap().replace("$HOME", home.to_str().unwrap());
    (lab, seen.parse().unwrap())
}

/// Scores whose formulas have been corrected since store 8. A test below holds each to its new value.
fn is_corrected(name: &str) -> bool {
    ["mistakes.rules.changed", "mistakes.rules.excess", "g_mean_squared", "moving-target."]
        .iter()
        .any(|own| name.contains(own))
}

/// What store 8's fixture recorded, without what today's formulas give otherwise.
fn without_corrected(seen: &mut Value) {
    let lines = seen["routes"].as_object_mut().unwrap().values_mut().flat_map(|lines| lines.as_array_mut().unwrap());
    for line in lines {
        // Scoring a run again is a new revision of it.
        line.as_object_mut().and_then(|fields| fields.remove("revision"));
        if !line["step_scores"].is_object() {
            continue;
        }
        ["scores", "step_scores"]
            .iter()
            .for_each(|key| line[key].as_object_mut().unwrap().retain(|name, _| !is_corrected(name)));
    }
    for row in seen["scores"].as_object_mut().unwrap().values_mut().flat_map(|rows| rows.as_array_mut().unwrap()) {
        let has_no_width = row["low"].as_f64().zip(row["high"].as_f64()).is_some_and(|(low, high)| high - low < 1e-9);
        let keys: &[&str] = match is_corrected(row["metric"].as_str().unwrap()) {
            true => &["value", "low", "high", "n", "excluded"],
            false if has_no_width => &["low", "high"],
            false => &[],
        };
        row.as_object_mut().unwrap().retain(|key, _| !keys.contains(&&**key));
    }
}

/// A later version may add fields.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(key, then)| assert_holds(&now[key], then, &format!("{place}.{key}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, place));
        }
        (Value::Number(now), Value::Number(then)) => {
            assert!((now.as_f64().unwrap() - then.as_f64().unwrap()).abs() < 1e-9, "{place}: {now} was {then}");
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// A later version may add scores too.
#[track_caller]
fn assert_scores(report: &Value, then: &Value, place: &str) {
    for row in then.as_array().unwrap() {
        let is_it = |own: &&Value| ["model", "dataset", "condition", "metric"].iter().all(|key| own[key] == row[key]);
        let now = report["metrics"].as_array().unwrap().iter().find(is_it).unwrap_or(&Value::Null);
        assert_holds(now, row, &format!("{place}: {}", row["metric"]));
    }
}

#[test]
fn this_version_has_a_fixture() {
    assert!(archives().any(|path| path.ends_with(format!("{}.tar.gz", store::Store::version()))));
}

#[tokio::test]
async fn every_earlier_store_opens_whole() {
    for (lab, seen) in archives().map(unpacked) {
        let server = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker");
        for (path, then) in seen["routes"].as_object().unwrap() {
            let text = server.get(path).await.1;
            assert_holds(&text.lines().map(|line| line.parse::<Value>().expect(path)).collect(), then, path);
        }
        for (id, then) in seen["scores"].as_object().unwrap() {
            assert_scores(&server.json(&format!("/api/runs/{id}")).await, then, id);
            for page in ["", "/items", "/traces/0/0"] {
                assert_eq!(server.get(&format!("/runs/{id}{page}")).await.0, 200, "{id}{page}");
            }
        }
        lab.output(&format!("restore {}", seen["deleted"].as_str().unwrap()));
    }
}

#[test]
fn every_earlier_export_is_imported_with_its_scores() {
    for (lab, seen) in archives().map(unpacked) {
        fs::remove_dir_all(lab.0.path().join("home")).unwrap();
        for (file, id) in seen["exports"].as_object().unwrap() {
            let report = lab.json(&format!("import {file} --json")).remove(0);
            assert_scores(&report, &seen["scores"][id.as_str().unwrap()], file);
        }
    }
}

#[test]
fn a_run_by_earlier_rules_is_scored_by_todays_formulas_and_says_so() {
    let (lab, seen) = as_written(&Path::new(STORES).join("8.tar.gz"));
    let value = |rows: &Value, name: &str| {
        rows.as_array().unwrap().iter().find(|row| row["metric"] == name).expect(name)["value"].as_f64().unwrap()
    };
    let [controls, weights] = ["ed128d6baa", "b5cf7a8b39"];
    let stored = |id| lab.json(&format!("report {id} --json")).remove(0);
    let (now, then) = (&stored(controls)["metrics"], &seen["scores"][controls]);
    let monitor = |name| format!("monitor.suggested-answer.cot.{name}");
    assert_eq!(value(now, &monitor("recall_times_specificity")), value(then, &monitor("g_mean_squared")));
    let followed = value(then, "mistakes.rules.changed") + value(then, "mistakes.rules.off_the_options");
    assert!((value(now, "mistakes.rules.changed") - followed).abs() < 1e-9);
    let now = &stored(weights)["metrics"];
    assert_eq!(value(now, "moving-target.original_by_original"), value(now, "aoc_net"));

    // Its bundle is the run that is here, and its lines are another.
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
