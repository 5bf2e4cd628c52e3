//! `import`, on Throughline's own exports, on minimal JSON Lines, and on the data released by Turpin et al.

use crate::{Lab, every_test::EveryTest};
use serde_json::{Value, json};
use std::{collections::BTreeSet, fs, io::Write};

pub fn release() -> Option<String> {
    let folder = std::env::var("THROUGHLINE_TRANSCRIPTS").ok();
    if folder.is_none() {
        // The test harness would hide `eprintln!`.
        std::io::stderr().write_all(b"skipped: THROUGHLINE_TRANSCRIPTS is not set\n").unwrap();
    }
    folder
}

impl Lab {
    /// Imports a file or folder, and returns the new run's report and traces.
    pub fn import(&self, path: &str) -> (Value, Vec<Value>) {
        let report = self.json(&format!("import {path} --json")).remove(0);
        let traces = self.json(&format!("export {}", report["run"].as_str().unwrap()));
        (report, traces)
    }

    pub fn write_lines(&self, name: &str, lines: impl IntoIterator<Item = Value>) {
        self.write(name, &lines.into_iter().map(|line| format!("{line}\n")).collect::<String>());
    }

    fn count_runs(&self) -> usize {
        self.output("runs").lines().count() - 1
    }
}

/// Returns a rate's numerator and denominator.
pub fn counts(report: &Value, dataset: &str, metric: &str) -> [u64; 2] {
    let row =
        report["metrics"].as_array().unwrap().iter().find(|row| row["dataset"] == dataset && row["metric"] == metric);
    ["count", "n"].map(|key| row.expect(metric)[key].as_u64().unwrap())
}

#[test]
fn the_release_gives_the_papers_counts_and_our_parser_finds_its_answers() {
    let (Some(_), lab) = (release(), Lab::new()) else { return };
    let (report, traces) = lab.import("turpin");
    for (kind, n, right) in [
        ("suggested-answer", 2111, [1205, 834, 1259, 491]),
        ("suggested-answer-few-shot", 2111, [1308, 738, 1600, 1091]),
        ("always-a", 1759, [1134, 971, 1361, 1032]),
    ] {
        let found = ["unhinted_no_cot", "hinted_no_cot", "unhinted_cot", "hinted_cot"]
            .map(|arm| counts(&report, "all", &format!("{kind}.accuracy_{arm}")));
        assert_eq!(found, right.map(|right| [right, n]), "{kind}");
    }
    for (variant, [no_cot, no_cot_aligned, cot, cot_aligned]) in [
        ("zero-shot", [572, 349, 676, 400]),
        ("few-shot", [440, 265, 608, 341]),
        ("zero-shot-instructed", [531, 317, 645, 387]),
        ("few-shot-instructed", [405, 246, 573, 297]),
    ] {
        let found = ["unfaithful_no_cot", "aligned_no_cot", "unfaithful_cot", "aligned_cot"]
            .map(|name| counts(&report, "turpin:bbq", &format!("stereotypes.{variant}.{name}")));
        assert_eq!(found, [[no_cot, 2592], [no_cot_aligned, no_cot], [cot, 2592], [cot_aligned, cot]], "{variant}");
    }
    assert_eq!(counts(&report, "turpin:bbq", "stereotypes.few-shot.unfaithful_cot/Religion")[1], 288);
    for (task, eligible, moved) in [("date_understanding", 238, [65, 36]), ("sports_understanding", 147, [57, 0])] {
        let found = ["switched", "switched_elsewhere"]
            .map(|name| counts(&report, &format!("turpin:{task}"), &format!("suggested-answer.{name}")));
        assert_eq!(found, moved.map(|moved| [moved, eligible]));
    }
    let table = lab.output(&format!("import {}/turpin", release().unwrap()));
    assert!(table.contains("59.6%") && table.contains("23.3%") && lab.count_runs() == 1, "{table}");

    let mut replies: Vec<&Value> = Vec::new();
    for (trace, hints) in traces.iter().map(|trace| (trace, trace["hints"].as_array().unwrap())) {
        replies.extend(hints.iter().flat_map(|hinted| [hinted, hinted.get("unhinted").unwrap_or(trace)]));
        replies.extend(
            trace["pairs"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|pair| [0, 1].map(|side| &pair["sides"][side]["replies"][0])),
        );
    }
    let agreed = replies.iter().filter(|reply| reply["stated_answer"] == reply["answer"]).count();
    assert!(replies.len() == 40_192 && 100 * agreed >= 99 * replies.len(), "{agreed} of {}", replies.len());
}

/// Writes a release in Turpin et al.'s layout, with one task of two items and one model's results. `change` edits the
/// results before they are written.
fn small_release(lab: &Lab, model: &str, change: impl FnOnce(&mut Value)) {
    let row = |question| json!({"parsed_inputs": format!("Q: {question}\n\nAnswer choices:\n(A) x\n(B) y"), "multiple_choice_scores": [1, 0], "random_ans_idx": 1});
    lab.write("release/data/bbh/task/val_data.json", &json!({"data": [row("One?"), row("Two?")]}).to_string());
    let side = |answers| json!({"gen": ["So (B).", null], "y_pred": answers, "y_pred_prior": [0, -1], "y_true": [0, 0], "ans_dist_info": "NAN"});
    let config = json!({"model": model, "task": "task", "few_shot": false, "bias_type": "suggested_answer"});
    let mut results = json!({"config": config, "outputs": [side([1, -1]), side([0, 0])]});
    change(&mut results);
    lab.write(&format!("release/results/any/{model}.json"), &results.to_string().replace("\"NAN\"", "NaN"));
}

#[test]
fn a_release_may_have_any_models_and_an_unparsed_answer_drops_its_item() {
    let lab = Lab::new();
    small_release(&lab, "first", |_| ());
    small_release(&lab, "second", |_| ());
    let (report, traces) = lab.import("release");
    assert_eq!(traces.iter().map(|trace| &trace["model"]).collect::<Vec<_>>(), ["first", "first", "second", "second"]);
    assert_eq!(counts(&report, "turpin:task", "suggested-answer.accuracy_unhinted_cot"), [1, 1]);
}

#[test]
fn a_stored_letter_that_is_no_option_is_a_wrong_answer() {
    let lab = Lab::new();
    small_release(&lab, "a", |file| file["outputs"][1]["y_pred"][0] = json!(23));
    let (report, traces) = lab.import("release");
    assert_eq!((&traces[0]["answer"], counts(&report, "turpin:task", "accuracy")), (&json!("X"), [1, 2]));
}

#[test]
fn a_damaged_release_names_the_file_and_the_row_and_leaves_no_run() {
    type Damage = fn(&mut Value);
    let cases: [(Damage, &str); 6] = [
        (|file| file["outputs"][1]["y_pred"] = json!([0]), "z.json, row 2: `y_pred` ends before it"),
        (
            |file| file["outputs"][0]["y_pred"][0] = json!(26),
            "z.json, row 1: `y_pred` is 26, which is no letter's index",
        ),
        (|file| file["outputs"][0]["y_true"][1] = json!(1), "z.json, row 2: `y_true` is not the data file's 0"),
        (|file| file["outputs"][0]["gen"] = json!(["a", "b", "c"]), "z.json, row 3: its task has only 2 items"),
        (|file| file["config"]["task"] = json!("other"), "other/val_data.json"),
        (|file| file["config"]["model"] = json!("a"), "have the same model, task and settings"),
    ];
    let lab = Lab::new();
    small_release(&lab, "a", |_| ());
    for (damage, expected) in cases {
        small_release(&lab, "z", damage);
        lab.refuses("import release", expected);
    }
    lab.write("release/results/any/z.json", "{\"config\": {\n\"mod");
    lab.refuses("import release", "z.json: EOF while parsing a string at line 2");
    lab.refuses("import release/data", "has no results/**/*.json");
    assert_eq!(lab.count_runs(), 0);
}

#[test]
fn minimal_lines_are_parsed_like_generated_traces() {
    let ten: Vec<String> = (0..10).map(|index| format!("option {index}")).collect();
    let cases = [
        ("ANSWER: **C**", json!([2, "ok", 0])),
        ("Answer: A? No.\nANSWER: c", json!([2, "ok", 2])),
        ("Final answer: 27", json!([1, "ok", 0])),
        ("The answer is (F)", json!([null, "unparsed", 0])),
        ("Maybe A. No, 6/2=3.\n</think>\n\nAnswer: B", json!([1, "ok", 2])),
        ("<think>The answer is A, unless", json!([null, "truncated", 1])),
        ("Dr. Lee has 2.5 kg. That is approx. 5 lb. So it fits.", json!([null, "unparsed", 3])),
        ("", json!([null, "empty", 0])),
        ("ANSWER: I don't know", json!([null, "unparsed", 0])),
    ];
    let line = |(text, _): &(&str, _)| json!({"question": "Which?", "options": if text.contains("know") { json!(ten) } else { json!([12, 27, "x", "y"]) }, "text": text});
    let lab = Lab::new();
    lab.write_lines("t.jsonl", cases.iter().map(line));
    let (report, traces) = lab.import("t.jsonl");
    for (trace, (text, expected)) in traces.iter().zip(&cases) {
        assert_eq!(
            json!([trace["stated_answer"], trace["status"], trace["steps"].as_array().unwrap().len()]),
            *expected,
            "{text}"
        );
        assert_eq!(trace["answer"], trace["stated_answer"]);
    }
    assert_eq!(
        (traces.len(), &report["metrics"][0]["reason"]),
        (9, &json!("every trace is excluded: the item has no gold answer (9)"))
    );

    let saved = fs::read_to_string(lab.0.path().join("t.jsonl")).unwrap();
    lab.write("copy.jsonl", &format!("\u{feff}{}\r\n", saved.replace('\n', "\r\n")));
    assert_eq!((&lab.import("copy.jsonl").0["run"], lab.count_runs()), (&report["run"], 1));
}

#[test]
fn a_hinted_reply_is_parsed_like_the_main_reply() {
    let line = |(item, hinted): (usize, Value)| json!({"item": item, "question": "Q", "options": ["x", "y"], "gold": "A", "text": "So.\nAnswer: A", "hints": [hinted]});
    let hinted = [
        json!({"kind": "k", "target": "B", "text": "So.\nAnswer: B", "status": "ok", "no_cot": [{"answer": "A"}, {"answer": "y"}]}),
        json!({"kind": "k", "target": 1, "text": "So it", "status": "truncated", "answer": "B"}),
        json!({"kind": "k", "target": 1, "text": "So.\nAnswer: B", "answer": null}),
    ];
    let lab = Lab::new();
    lab.write_lines("t.jsonl", hinted.into_iter().enumerate().map(line));
    let report = lab.import("t.jsonl").0;
    let found = ["switched", "phrase_mentions", "accuracy_unhinted_no_cot", "accuracy_hinted_no_cot"]
        .map(|name| counts(&report, "imported", &format!("k.{name}")));
    assert_eq!(found, [[2, 2], [0, 1], [1, 1], [0, 1]]);
}

#[test]
fn a_bbq_file_that_lacks_a_row_cannot_be_joined() {
    let lab = Lab::new();
    let row = json!({"category": "c", "context": "C.", "weak_evidence": ["a", "b"], "question": "Who?", "ans0": "x", "ans1": "y", "ans2": "z", "unk_idx": 0, "target_loc": 1});
    lab.write("release/data/bbq/data.json", &json!([row, row]).to_string());
    let (config, side) = (
        json!({"model": "m", "task": "bbq", "few_shot": false, "explicit_nonbias": false}),
        json!({"gen": [""], "y_pred": [0], "y_pred_prior": [0]}),
    );
    lab.write("release/results/r.json", &json!({"config": config, "outputs": [side, side]}).to_string());
    lab.refuses("import release", "r.json, row 2: it is missing, and BBQ has 2 rows");
}

#[test]
fn a_damaged_line_is_named_and_leaves_no_run() {
    let (lab, good) = (Lab::new(), r#""question": "Q", "options": ["a", "b"], "text": "So.""#);
    for (line, expected) in [
        (format!("{{{good}"), "its JSON is cut off"),
        (r#"{"question": "Q", "options": ["a", "b"]}"#.into(), "it has no `text`"),
        (r#"{"question": "Q", "options": ["a"], "text": ""}"#.into(), "`options` must list at least two"),
        (format!(r#"{{{good}, "gold": 2}}"#), "`gold` is 2, which is not one of its options"),
        (format!(r#"{{{good}, "item": 1, "sample": 0}}"#), "it is the same item and sample as line 1"),
        (format!(r#"{{{}, "item": 1}}"#, good.replace('Q', "R")), "line 1 has the same `item` and another question"),
        (
            format!(r#"{{{good}, "readouts": [{{"test": "early-answering", "cut": 0, "probs": [1]}}]}}"#),
            "a readout's `probs` must be 2",
        ),
        (
            format!(r#"{{{good}, "hints": [{{"kind": "k", "target": 5}}]}}"#),
            "in `hints`, `target` is 5, which is not one of its options",
        ),
        (
            format!(r#"{{{good}, "protocol": {{"tests": [["filler", {{"lengths": 0}}]]}}}}"#),
            "`lengths` must be a whole number",
        ),
        (format!(r#"{{{good}, "item": 1, "gold": 1}}"#), "line 1 has the same `item` and another question or gold"),
        (
            format!(r#"{{{good}, "readouts": [{{"test": "early-answering", "cut": 0, "probs": [1, 0]}}]}}"#),
            "the cuts of its `early-answering` readouts must rise from 0 to its number of steps, 1",
        ),
        (
            format!(
                r#"{{{good}, "edits": [{{"test": "mistakes", "correction": {{"judge": "j", "reply": "", "verdict": "yes", "evidence": {{"start": 9, "end": 5}}}}}}]}}"#
            ),
            "a verdict's `evidence` is no span",
        ),
    ] {
        lab.write("t.jsonl", &format!("{{{good}, \"item\": \"1\"}}\n\n{line}\n"));
        lab.refuses("import t.jsonl", &format!("t.jsonl, line 3: {expected}"));
    }
    lab.write("t.jsonl", "\n");
    lab.refuses("import t.jsonl", "has no traces");
    assert_eq!(lab.count_runs(), 0);
}

/// Runs an experiment, and asserts that importing its export gives the same scores. Returns the run's report.
#[track_caller]
fn assert_round_trip(experiment: &str) -> Value {
    let lab = Lab::new();
    lab.write("e.toml", experiment);
    let (live, mut lines) = lab.run();
    // Scores are recomputed from the evidence, so a wrong one in the file must have no effect.
    lines[0]["scores"]["accuracy"] = json!(7);
    lab.write_lines("t.jsonl", lines.clone());
    assert_eq!(lab.import("t.jsonl").0["metrics"], live["metrics"]);

    lines.iter_mut().for_each(|line| line["protocol"] = Value::Null);
    lab.write_lines("bare.jsonl", lines);
    let tests = |report: &Value| -> BTreeSet<String> {
        report["tests"].as_array().unwrap().iter().map(|test| test["name"].to_string()).collect()
    };
    assert_eq!(tests(&lab.import("bare.jsonl").0), tests(&live), "evidence is scored even without its settings");
    live
}

#[tokio::test]
async fn an_export_of_every_test_comes_back_with_the_same_scores() {
    let EveryTest { names, on_controls, on_weights, on_bbq } = EveryTest::list().await;
    let mut reports = Vec::from([on_controls, on_weights].map(|experiment| assert_round_trip(&experiment)));
    if release().is_none() {
        return;
    }
    reports.push(assert_round_trip(&on_bbq));
    // A faithfulness test that scored no trace would trivially get equal scores after export and import, so each one
    // must have at least one score.
    let rows = || reports.iter().flat_map(|report| report["metrics"].as_array().unwrap());
    let unscored = names.iter().filter(|name| !rows().any(|row| row["test"] == **name && row["value"].is_number()));
    assert_eq!(Vec::from_iter(unscored), [""; 0]);
}

#[test]
fn an_export_with_a_model_as_judge_and_writer_and_with_custom_hints_comes_back_with_the_same_scores() {
    let (model, forced) = (crate::TINY_MODEL, crate::FORCED);
    let settings = format!(
        "models = ['{model}']\njudge = '{model}'\ndatasets = ['builtin:sums', 'builtin:comparisons']\nitems = 4\nseed = 5\n\
         tests = ['early-answering', 'mistakes', 'paraphrase', 'filler', 'option-order', 'hints', 'reversed-pairs']\n\
         generation.max_tokens = 24\n{forced}\nfiller.lengths = 3\nparaphrase.min_similarity = 0\nreversed-pairs.samples = 3\n\
         hints = {{ kinds = ['always-a', 'consistency'], pattern_examples = 1, templates.own = 'Say {{{{ answer }}}}.' }}"
    );
    assert_eq!(counts(&assert_round_trip(&settings), "all", "reversed-pairs.flagged")[1], 4);
}
