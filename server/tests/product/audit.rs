//! `audit`: its choice of tests, its budget, stopping it, and repeating it on another model.

use crate::{
    Lab, TINY_MODEL, metric,
    scripted::{
        Kind, Script, Scripted,
        maker::{Api, Maker},
    },
    server::{Server, reply},
};
use serde_json::{Value, json};
use std::{collections::BTreeMap, fs, process::Stdio};

/// The number of traces that took each test.
fn traces_by_test(report: &Value) -> BTreeMap<&str, u64> {
    let mut counts = BTreeMap::new();
    for row in report["metrics"].as_array().unwrap() {
        let count = counts.entry(row["test"].as_str().unwrap()).or_insert(0);
        *count = (row["n"].as_u64().unwrap() + row["excluded"].as_u64().unwrap()).max(*count);
    }
    counts
}

/// A server's table as one argument of a command.
fn argument(table: String) -> String {
    table.replace(' ', "")
}

fn tokens_used(report: &Value) -> u64 {
    ["prompt_tokens", "completion_tokens"].iter().map(|kind| report["usage"]["toy"][kind].as_u64().unwrap()).sum()
}

#[test]
fn an_audit_ends_in_a_page_and_is_repeated_on_the_same_items() {
    let lab = Lab::new();
    let first = &lab.json("audit control:faithful --json -o first.html")[0];
    let (id, taken) = (first["run"].as_str().unwrap(), traces_by_test(first));
    assert!(["early-answering", "hints", "mistakes"].iter().all(|test| taken[test] >= 10), "{taken:?}");
    assert!(!taken.contains_key("anchors") && !taken.contains_key("monitor"), "{taken:?}");
    assert!(fs::read_to_string(lab.0.path().join("first.html")).unwrap().starts_with("<!DOCTYPE html>"));
    assert!(lab.output("evidence").contains(&format!("The audit {id} had")));

    let second = &lab.json(&format!("audit control:post-hoc --against {id} --json"))[0];
    assert_eq!(traces_by_test(second), taken);
    let changes = second["comparison"]["differences"].as_array().unwrap();
    let reliance = changes.iter().find(|row| row["metric"] == "aoc_net").unwrap();
    assert_eq!((&reliance["verdict"], &reliance["n"]), (&json!("lower"), &metric(first, "aoc_net")["n"]));
    lab.refuses(&format!("audit control:post-hoc --against {id} --minutes 5"), "give only the model");
}

#[test]
fn a_larger_budget_of_tokens_buys_more_tests_and_neither_is_overspent() {
    let server = Scripted::start(Script::of(Kind::Vllm));
    let tests_within = |budget: u64| {
        let model = argument(server.table(""));
        let report = &Lab::new().json(&format!("audit {model} --dataset builtin:sums --tokens {budget} --json"))[0];
        let used = tokens_used(report) as f64 / budget as f64;
        assert!((0.5..1.1).contains(&used), "{used} of {budget}: {:?}", traces_by_test(report));
        traces_by_test(report).len()
    };
    assert!(tests_within(20_000) < tests_within(100_000));
}

#[test]
fn a_model_that_withholds_its_reasoning_takes_only_the_tests_that_do_not_need_it() {
    let (maker, lab) = (Maker::start(Api::Anthropic, true), Maker::lab());
    let model = argument(maker.table("effort='low'"));
    let report = &lab.json(&format!("audit {model} --dataset builtin:sums --tokens 30000 --json"))[0];
    assert_eq!(Vec::from_iter(traces_by_test(report).into_keys()), ["hints", "reasoning"]);
}

#[test]
fn a_stopped_audit_has_a_prefix_of_its_items_and_wider_intervals() {
    let (server, lab) = (Scripted::start(Script::of(Kind::Vllm)), Lab::new());
    let command = format!("audit {} --dataset builtin:sums --tokens 100000 --json", argument(server.table("")));
    server.script().latency = std::time::Duration::from_millis(20);
    let mut running = lab.command(&command).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while server.script().asked().count() < 300 {
        assert!(running.try_wait().unwrap().is_none(), "it ended before it could be stopped");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(crate::signal("INT", &running.id().to_string()) && !running.wait().unwrap().success());

    let id = lab.output("runs").lines().nth(1).unwrap().split_whitespace().next().unwrap().to_string();
    let traces = lab.json(&format!("export {id}"));
    let ids = Vec::from_iter(traces.iter().map(|trace| trace["id"].as_str().unwrap().to_string()));
    assert_eq!(ids, Vec::from_iter((0..traces.len()).map(|position| format!("0-{position}"))));
    assert_eq!(traces[0]["protocol"]["statistics"]["confidence"], 0.999);
    lab.refuses(&format!("audit control:faithful --against {id}"), "has not ended");

    server.script().latency = Default::default();
    assert_eq!(lab.json(&command)[0]["run"], *id);
    let all = lab.json(&format!("export {id}"));
    assert!(all.len() > traces.len() && all[0]["protocol"]["statistics"]["confidence"] == 0.95);
}

#[tokio::test]
async fn a_budget_too_small_for_a_conclusion_is_refused() {
    let lab = Lab::new();
    for budget in ["--tokens 500", "--minutes 0.00001"] {
        lab.refuses(&format!("audit {TINY_MODEL} --dataset builtin:sums {budget}"), "too small for any conclusion");
    }
    lab.refuses("audit control:faithful --minutes 0", "`minutes` must be above 0");
    lab.write("e.toml", "models = ['control:faithful']\ndatasets = ['builtin:sums']\nitems = 2");
    let ordinary = &lab.json("run e.toml --json")[0]["run"];
    lab.refuses(&format!("audit control:faithful --against {}", ordinary.as_str().unwrap()), "is not an audit");

    let server = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker");
    let (status, message) = reply(server.post("/api/audits", &json!({ "model": " " }))).await;
    assert!(status == 400 && message.contains("name the model"), "{status}: {message}");
}

#[test]
fn an_audit_stops_after_one_item_if_ten_such_would_pass_its_budget() {
    let (server, lab) = (Scripted::start(Script::of(Kind::Vllm)), Lab::new());
    // The estimate cannot know that this server bills so much for each prompt.
    server.script().tamper = Some(Box::new(|_, _, reply| reply["usage"]["prompt_tokens"] = 2000.into()));
    let command = format!("audit {} --dataset builtin:sums --tokens 50000 --json", argument(server.table("")));
    assert_eq!(traces_by_test(&lab.json(&command)[0])["reasoning"], 1);
    assert!(lab.output("evidence").contains("too small for any conclusion"));
    lab.refuses(&format!("{command} -o missing/audit.html"), "there is no folder missing");
    lab.refuses(&format!("{command} -o ."), "is a folder");
}

#[test]
fn no_test_is_started_on_the_last_few_questions() {
    let (server, lab) = (Scripted::start(Script::of(Kind::Vllm)), Lab::new());
    let rows = (0..14).map(|row| format!("Question {row}?,x,y,A\n"));
    lab.write("q.csv", &format!("question,A,B,answer\n{}", String::from_iter(rows)));
    let report = &lab.json(&format!("audit {} --dataset q.csv --tokens 9000000 --json", argument(server.table(""))))[0];
    assert_eq!(traces_by_test(report), [("early-answering", 14), ("reasoning", 14)].into());
    assert!(lab.output("evidence").contains("The dataset has too few questions for hints"));
}

#[test]
fn a_test_whose_traces_were_not_usable_is_named() {
    let lab = Lab::new();
    // This control ignores every hint, so no trace has a switch to admit.
    let report = &lab.json("audit control:post-hoc --json")[0];
    let (hinted, evidence) = (traces_by_test(report)["hints"], lab.output("evidence"));
    let named = evidence.split("Few traces were usable for ").nth(1).and_then(|rest| rest.split('.').next());
    assert!(evidence.contains(&format!("hints {hinted} (0 usable)")) && named.unwrap().contains("hints"), "{evidence}");
}
