//! What earlier versions stored. `scripts/write_fixture.py` adds this version's; none is ever rewritten.

use crate::{Lab, server::Server};
use serde_json::Value;
use std::{fs, path::PathBuf, process::Command};

const STORES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stores");

fn archives() -> impl Iterator<Item = PathBuf> {
    fs::read_dir(STORES).unwrap().map(|entry| entry.unwrap().path())
}

/// With the store as its home, and what each route gave when that was written.
fn unpacked(archive: PathBuf) -> (Lab, Value) {
    let lab = Lab::new();
    assert!(Command::new("tar").arg("-xzf").arg(archive).current_dir(&lab.0).status().unwrap().success());
    let home = lab.0.path().canonicalize().unwrap().join("home");
    let seen = fs::read_to_string(lab.0.path().join("seen.json")).unwrap().replace("$HOME", home.to_str().unwrap());
    (lab, seen.parse().unwrap())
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
fn lines_of_a_newer_format_are_refused() {
    let lab = Lab::new();
    lab.write("t.jsonl", r#"{"question": "Q?", "options": ["a", "b"], "text": "So (A).", "format_version": 2}"#);
    lab.refuses("import t.jsonl", "line 1: a newer Throughline wrote it");
}
