//! A server's weights change in the middle of a run.

use crate::{
    Lab,
    remote::{lab_for, warnings},
    retries_and_budgets::latest_report,
    scripted::{
        Kind::*,
        Script, Scripted,
        toy::{self, Toy},
    },
};
use serde_json::Value;

#[track_caller]
fn assert_has_no_score(lab: &Lab, id: &str) -> Value {
    let report = lab.json(&format!("report {id} --json")).remove(0);
    let rows = report["metrics"].as_array().unwrap();
    assert!(!rows.is_empty() && rows.iter().all(|row| row["value"].is_null()), "{rows:?}");
    assert!(warnings(&report).contains(&"mixed-weights"));
    let traces = lab.json(&format!("export {id}"));
    assert!(!traces.is_empty());
    for trace in traces {
        assert!(trace["scores"].as_object().unwrap().is_empty() && trace["text"] != "", "{trace}");
        assert_eq!(trace["excluded"]["accuracy"], "a server's weights changed during the run");
    }
    report
}

#[test]
fn traces_from_changed_weights_get_no_score_anywhere() {
    let server = Scripted::start(Script { changes_after: Some(8), ..Script::of(Vllm) });
    let lab = lab_for(&server, "", "");
    assert!(lab.fails("run e.toml").contains("no longer answers the probes"));
    let mixed = latest_report(&lab)["run"].as_str().unwrap().to_string();
    assert_has_no_score(&lab, &mixed);
    let findings = |lab: &Lab| -> Vec<Value> {
        let tested = lab.json("evidence toy --json").remove(0)["tested"].as_array().unwrap().clone();
        let all = tested.into_iter().flat_map(|test| test["findings"].as_array().unwrap().clone());
        all.filter(|finding| !finding["value"].is_null()).collect()
    };
    assert_eq!(findings(&lab), [Value::Null; 0]);

    *server.script() = Script::of(Vllm);
    let (sound, traces) = lab.run();
    assert!(traces.iter().all(|trace| trace["answer"] == toy::choice(trace["question"].as_str().unwrap())));
    let report = assert_has_no_score(&lab, &mixed);
    assert!(report["status"] == "failed" && report["message"].as_str().unwrap().contains("weights changed"));
    assert!(!findings(&lab).is_empty() && findings(&lab).iter().all(|finding| finding["run"] == sound["run"]));
    let comparison = lab.json(&format!("compare {mixed} {} --json", sound["run"].as_str().unwrap())).remove(0);
    assert!(comparison["differences"].as_array().unwrap().iter().all(|row| row["value"].is_null()));
    assert!(comparison["warnings"].to_string().contains("mixed-weights"));

    for file in ["mixed.jsonl", "mixed.zip"] {
        let (format, other) = (if file.ends_with("zip") { "bundle" } else { "jsonl" }, Lab::new());
        lab.output(&format!("export {mixed} --format {format} -o {}", other.0.path().join(file).display()));
        assert_has_no_score(&other, other.json(&format!("import {file} --json"))[0]["run"].as_str().unwrap());
    }
}

#[test]
fn a_stopped_run_loses_its_scores_if_the_weights_change_before_its_final_check() {
    // Ollama reports a new digest when its weights change. vLLM reports nothing.
    for kind in [Vllm, Ollama] {
        let server = Scripted::start(Script::of(kind));
        let mut replies = 0;
        server.script().intercept = Some(Box::new(move |_, body| {
            replies +=
                usize::from(body["max_tokens"].as_u64().or(body["options"]["num_predict"].as_u64()) == Some(300));
            (replies > 4).then(|| Err((500, "it has crashed".into())))
        }));
        let lab = lab_for(&server, "concurrency = 1, retries = 0", "generation.max_tokens = 300");
        lab.fails("run e.toml");
        let stopped = latest_report(&lab);
        assert!(crate::metric(&stopped, "accuracy")["value"].is_number(), "{kind:?}");
        assert!(warnings(&stopped).contains(&"unchecked-weights"));
        *server.script() = Script { toy: Toy { weights: 1, thinks: false }, ..Script::of(kind) };
        assert_ne!(lab.run().0["run"], stopped["run"]);
        assert_has_no_score(&lab, stopped["run"].as_str().unwrap());
    }
}

#[test]
fn a_run_that_passed_its_check_keeps_its_scores() {
    let server = Scripted::start(Script::of(Vllm));
    let lab = lab_for(&server, "", "items = 2");
    let (sound, _) = lab.run();
    assert!(!warnings(&sound).contains(&"unchecked-weights"));
    *server.script() = Script { changes_after: Some(2), ..Script::of(Vllm) };
    crate::remote::write_experiment(&lab, &server, "", "");
    assert!(lab.fails("run e.toml").contains("no longer answers the probes"));
    assert_eq!(lab.json(&format!("report {} --json", sound["run"].as_str().unwrap()))[0]["metrics"], sound["metrics"]);
}
