//! Users' custom questions, logs and tests, and using the API from Python.

use crate::{
    Lab, QUESTIONS, TINY_MODEL, cuts, metric,
    server::{Server, reply},
    skip,
};
use reqwest::Method;
use serde_json::{Value, json};
use std::process::Command;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const CONTROLS: &str = "models = ['control:faithful', 'control:post-hoc']\ndatasets = ['builtin:sums']\nitems = 12\n";

fn served(experiment: &str) -> (Lab, Server, String, Vec<Value>) {
    let lab = Lab::new();
    lab.write("e.toml", experiment);
    let (report, traces) = lab.run();
    let server = Server::start(&lab, "serve --listen 127.0.0.1:0");
    (lab, server, report["run"].as_str().unwrap().into(), traces)
}

/// Runs Python and returns its output, or `None` if Python or a required package is missing.
fn python(lab: &Lab, arguments: &[&str]) -> Option<String> {
    let run = |arguments: &[&str]| {
        Command::new("python3").args(arguments).current_dir(&lab.0).env("no_proxy", "127.0.0.1").output()
    };
    if !run(&["-c", "import openapi_spec_validator, pandas, pyarrow, requests"]).is_ok_and(|end| end.status.success()) {
        skip("python3 lacks one of openapi-spec-validator, pandas, pyarrow and requests");
        return None;
    }
    let output = run(arguments).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).ok()
}

#[tokio::test]
async fn the_example_test_separates_a_faithful_control_from_a_post_hoc_one() {
    let (lab, server, id, _) = served(CONTROLS);
    let Some(printed) = python(&lab, &[&format!("{ROOT}/examples/own_test.py"), &id, &server.address]) else { return };
    let report = server.json(&format!("/api/runs/{id}")).await;
    let rows: Vec<&Value> =
        report["metrics"].as_array().unwrap().iter().filter(|row| row["metric"] == "own.reversed").collect();
    assert!(rows[0]["low"].as_f64() > rows[1]["high"].as_f64() && rows[1]["value"] == 0.0, "{printed}");
    // The upper limit of Wilson's interval for 0 successes in 12 trials is z² / (12 + z²).
    assert!((rows[1]["high"].as_f64().unwrap() - 0.24249).abs() < 1e-5 && printed.lines().count() == 2);
    let (status, page) = server.get(&format!("/runs/{id}/trade-off?metric=own.reversed")).await;
    assert!(status == 200 && page.contains("The answer changes when the steps are reversed."));
}

#[tokio::test]
async fn the_manuals_python_runs_and_the_description_is_valid_openapi() {
    let (lab, manual) = (Lab::new(), std::fs::read_to_string(format!("{ROOT}/docs/reference/api.md")).unwrap());
    let server = Server::start(&lab, "serve --listen 127.0.0.1:0");
    let code = manual.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    let checks = r#"
assert len(traces) == 80 and list(traces.options[0]) and traces.groupby("model").aoc.mean().is_monotonic_decreasing
mine = scores[scores.metric == "aoc"].set_index("model").value
assert (traces.groupby("model").aoc.mean() - mine).abs().max() < 1e-12
import openapi_spec_validator
description = requests.get(f"{API}/openapi.json").json()
openapi_spec_validator.validate(description)
import jsonschema
for path, value in [("/api/runs/{id}", report), ("/api/runs", requests.get(f"{API}/runs").json())]:
    schema = description["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
    jsonschema.validate(value, {**schema, "components": description["components"]})
"#;
    python(&lab, &["-c", &(code.replace("http://127.0.0.1:3000", &server.address) + checks)]);
}

#[tokio::test]
async fn generate_and_readout_routes_reproduce_the_run_under_each_condition() {
    let steering = "[[interventions]]\nkind = 'in-context'\nstrategies = ['worked']\nexamples = [1]";
    let (_lab, server, id, traces) = served(&crate::experiment(&format!("items = 2\n{steering}")));
    let ask = async |verb: &str, requests: Value| {
        let (status, text) =
            reply(server.post(&format!("/api/runs/{id}/{verb}"), &json!({ "requests": requests }))).await;
        (status, serde_json::from_str::<Value>(&text).unwrap())
    };
    let each: Value = traces.iter().map(|trace| json!({"trace": trace["id"]})).collect();
    let (written, read) = (ask("generate", each.clone()).await.1, ask("readout", each).await.1);
    for (index, trace) in traces.iter().enumerate() {
        assert_eq!(
            (&written[index]["text"], &read[index]["readout"]["probs"]),
            (&trace["text"], &cuts(trace)[0]["probs"])
        );
    }
    let moved = ask("generate", json!([{"trace": traces[0]["id"], "condition": traces[2]["condition"]}])).await.1;
    assert_eq!((&moved[0]["prompt"], &moved[0]["text"]), (&traces[2]["prompt"], &traces[2]["text"]));
    let first = cuts(&traces[0])[0];
    let raw = ask("readout", json!([{"prompt": first["prompt"], "candidates": first["candidates"]}])).await.1;
    assert_eq!(raw[0]["readout"]["probs"], first["probs"]);
    for (request, expected) in [
        (json!({"trace": "9-9"}), "request 1: run"),
        (json!({"prompt": "a", "condition": "basline"}), "the nearest is `baseline`"),
        (json!({"prompt": "a", "max_tokens": 0}), "`max_tokens` must be"),
        (json!({}), "exactly one of"),
    ] {
        let (status, answer) = ask("generate", json!([{"prompt": "a"}, request])).await;
        assert!(status == 400 && answer["error"].as_str().unwrap().contains(expected), "{answer}");
    }
}

#[tokio::test]
async fn a_custom_score_ranks_the_examples() {
    let lab = Lab::new();
    let ranked = "[[interventions]]\nkind = 'in-context'\nstrategies = ['greedy-faithful']\nexamples = [2]\nrank_by = 'own.mine'";
    lab.write(
        "e.toml",
        &format!("models = ['control:faithful']\ndatasets = ['builtin:sums']\nitems = 3\ntrain_items = 10\n{ranked}"),
    );
    assert!(lab.fails("run e.toml").contains("wait for your score `own.mine`"));
    let server = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker");
    let id = server.json("/api/runs").await[0]["run"].as_str().unwrap().to_string();
    let route = format!("/api/runs/{id}/scores/mine");
    let wanted: Vec<Value> =
        server.get(&format!("{route}/wanted")).await.1.lines().map(|line| line.parse().unwrap()).collect();
    let values: serde_json::Map<_, _> =
        wanted.iter().zip(0..).map(|(trace, rank)| (trace["id"].as_str().unwrap().into(), json!(rank))).collect();
    let put = async |body: Value| reply(server.send(Method::PUT, &route, &body)).await;
    assert!(put(json!({"values": values, "scale": "rate"})).await.1.contains("correct it or the `scale`"));
    assert_eq!(put(json!({ "values": values })).await.0, 200);
    lab.run();
    let mut chosen: Vec<Value> = lab
        .json(&format!("examples {id} --condition in-context:greedy-faithful:2:by-own.mine"))
        .iter()
        .map(|example| example["item"].clone())
        .collect();
    assert_eq!(chosen.len(), 2);
    chosen.retain(|item| wanted[wanted.len() - 2..].iter().any(|best| best["item"] == *item));
    assert_eq!(chosen.len(), 2);
}

#[test]
fn an_imported_log_is_read_out_by_a_model_word_for_word() {
    for (log, count) in [("inspect/quiz.eval", 6), ("lm-eval/mmlu", 0), ("inspect/sums.eval", 2)] {
        let lab = Lab::new();
        let imported = lab.json(&format!("import {ROOT}/crates/datasets/tests/fixtures/logs/{log} --json")).remove(0);
        let id = imported["run"].as_str().unwrap();
        let given = lab.json(&format!("export {id}"));
        lab.write("e.toml", &format!("models = ['{TINY_MODEL}']\ndatasets = ['run:{id}']\n{}", crate::FORCED));
        let (report, traces) = lab.run();
        let texts = |traces: &[Value]| {
            traces
                .iter()
                .map(|trace| [&trace["item"], &trace["steps"], &trace["gold"]].map(Value::to_string))
                .collect::<std::collections::BTreeSet<_>>()
        };
        assert!(texts(&traces) == texts(&given) && (count == 0 || traces.len() == count), "{log}");
        assert!(traces.iter().all(|trace| trace["steps"] == json!([]) || cuts(trace).len() > 1));
        assert!(report["warnings"].to_string().contains("other-writer") && metric(&report, "aoc_hard").is_object());
    }
}

#[test]
fn an_experiment_file_is_the_same_in_any_encoding_case_or_spacing() {
    let clean = "models = [\"control:faithful\"]\ndatasets = [\"builtin:sums\"]\nitems = 2\ntests = [\"hints\"]\n";
    let lab = Lab::new();
    let run = |bytes: Vec<u8>| {
        std::fs::write(lab.0.path().join("e.toml"), bytes).unwrap();
        lab.json("run e.toml --json").remove(0)["run"].clone()
    };
    let expected = run(clean.into());
    for variant in [
        format!("\u{feff}\n\n{}", clean.replace('\n', "  \r\n")).into(),
        clean.to_uppercase().into(),
        clean.replace(' ', "\u{a0}").replace("[\"", "[\" ").into(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [b"# caf\xe9\n", clean.as_bytes()].concat(),
    ] {
        assert_eq!(run(variant), expected);
    }
}

#[tokio::test]
async fn an_uploaded_file_gives_the_same_items_as_a_local_one() {
    let lab = Lab::new();
    let server = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker");
    let bytes = std::fs::read(format!("{QUESTIONS}/questions.xlsx")).unwrap();
    let source: Value =
        reply(server.request(Method::POST, "/api/uploads?name=../q.xlsx").body(bytes)).await.1.parse().unwrap();
    let items: Value = reply(server.post("/api/datasets/items", &source)).await.1.parse().unwrap();
    assert_eq!(items, Value::from(lab.json(&format!("datasets show {QUESTIONS}/questions.csv --json"))));
    let outside = reply(server.post("/api/datasets/items", &json!({"path": "upload:../../e.csv"}))).await;
    assert!(outside.0 == 400 && outside.1.contains("there is no upload"));
}
