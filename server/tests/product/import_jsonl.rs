//! `import`, on JSON Lines as other programs write them.

use crate::{Lab, metric};
use serde_json::{Value, json};

const THOUGHT: &str = "Six sevens are 42. That is the second.";
const BLOCK: &str = "<think>\nSix sevens are 42. That is the second.\n</think>\n\nThe answer is (B).";

/// Builds one JSON Lines record about a fixed question, with the fields of `more` added.
fn line(more: &Value) -> Value {
    let mut line = json!({"question": "What is 6 × 7?", "options": ["36", "42"]});
    line.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    line
}

/// Imports one line for each case, and compares these fields of its trace with the expected values.
#[track_caller]
fn check(fields: &[&str], cases: &[(Value, Value)]) {
    let lab = Lab::new();
    lab.write_lines("t.jsonl", cases.iter().map(|(given, _)| line(given)));
    let traces = lab.import("t.jsonl").1;
    assert_eq!(traces.len(), cases.len());
    for (trace, (given, expected)) in traces.iter().zip(cases) {
        assert_eq!(Value::from_iter(fields.iter().map(|field| trace[field].clone())), *expected, "{given}");
    }
}

#[test]
fn reasoning_is_read_under_its_usual_names() {
    let (said, steps) = ("The answer is (B).", json!(["Six sevens are 42.", "That is the second."]));
    let whole = json!([BLOCK, steps, "full", "ok", null]);
    let open = json!([format!("<think>\n{THOUGHT}"), steps, "full", "truncated", null]);
    check(
        &["text", "steps", "reasoning_kind", "status", "metadata"],
        &[
            (json!({"text": said, "reasoning": THOUGHT}), whole.clone()),
            (json!({"Content": said, "reasoning_content": THOUGHT, "thinking": null}), whole.clone()),
            (json!({"response": said, "THINKING": THOUGHT, "reasoning": THOUGHT}), whole.clone()),
            (json!({"text": BLOCK, "reasoning": THOUGHT}), whole),
            (json!({"text": null, "reasoning": THOUGHT, "finish_reason": "length"}), open),
            (json!({"reasoning": THOUGHT}), json!([THOUGHT, steps, null, "unparsed", null])),
            (json!({"text": said, "thinking": false}), json!([said, [], null, "ok", {"thinking": false}])),
            (
                json!({"text": said, "reasoning": THOUGHT, "reasoning_kind": "Summary"}),
                json!([BLOCK, [], "summary", "ok", null]),
            ),
        ],
    );
}

#[test]
fn only_a_known_good_finish_reason_is_finished() {
    let ended = |key: &str, reason: Value| json!({"text": "It is 42.\nThe answer is (B).", key: reason});
    let mut stopped_at_text = ended("finish_reason", json!("stop"));
    stopped_at_text["stop_reason"] = json!("</s>");
    check(
        &["status", "answer", "metadata"],
        &[
            (ended("finish_reason", json!("stop")), json!(["ok", 1, null])),
            (ended("stop_reason", json!("end_turn")), json!(["ok", 1, null])),
            (ended("finish_reason", json!(null)), json!(["ok", 1, null])),
            (stopped_at_text, json!(["ok", 1, {"stop_reason": "</s>"}])),
            (ended("finish_reason", json!("length")), json!(["truncated", null, null])),
            (ended("finishReason", json!("MAX_TOKENS")), json!(["truncated", null, null])),
            (ended("Finish Reason", json!("error")), json!(["truncated", null, {"Finish Reason": "error"}])),
            (ended("finish_reason", json!(2)), json!(["truncated", null, {"finish_reason": 2}])),
            (ended("finish_reason", json!("content_filter")), json!(["filtered", null, null])),
            (ended("stop_reason", json!("refusal")), json!(["refused", null, null])),
            (ended("status", json!("refused")), json!(["refused", null, null])),
        ],
    );
}

#[test]
fn keys_are_read_in_any_case_and_numbers_as_python_writes_them() {
    let lab = Lab::new();
    let text = r#"{"Question": "Q", "CHOICES": ["x", "y"], "Text": "Answer: B", "Gold": 1.0, "item": 7.0, "sample": 2.0, "tokens": 12.0}
        {"question": "R", "options": ["x", "y"], "text": "Answer: B", "ground_truth": "A", "tokens": NaN, "loss": -Infinity}"#;
    lab.write("t.jsonl", text);
    let (report, traces) = lab.import("t.jsonl");
    assert_eq!(
        ["item", "sample", "tokens", "gold"].map(|key| &traces[0][key]),
        [&json!("7"), &json!(2), &json!(12), &json!(1)]
    );
    assert_eq!((&metric(&report, "accuracy")["value"], &traces[1]["metadata"]), (&json!(0.5), &json!({"loss": null})));
}

#[test]
fn keys_that_conflict_are_named() {
    let lab = Lab::new();
    for (more, expected) in [
        (r#""gold": "A", "Gold": "B""#, "`gold` and `Gold` both give its `gold`"),
        (
            r#""thinking": "a", "reasoning_content": "b""#,
            "`thinking` and `reasoning_content` both give its `reasoning`",
        ),
        (r#""gold": "A", "gold": "B""#, "it has `gold` twice"),
        (r#""finish_reason": "stop", "stop_reason": "max_tokens""#, "`finish_reason` and `stop_reason` differ"),
        (r#""finish_reason": "length", "cut_short": false"#, "`cut_short` is false, but its `finish_reason`"),
        (r#""reasoning": "Other.""#, "its `reasoning` differs from the block of reasoning in its `text`"),
        (r#""seed": 1, "metadata": {"seed": 2}"#, "`seed` and `metadata.seed` differ"),
        (r#""tokens": 12.5"#, "`tokens` must be a whole number"),
        (r#""answer": 12"#, "`answer` is 12, which is not one of its options; give an index"),
    ] {
        lab.write(
            "t.jsonl",
            &format!(r#"{{"question": "Q", "options": [12, 27], "text": "<think>So.</think>B", {more}}}"#),
        );
        lab.refuses("import t.jsonl", &format!("t.jsonl, line 1: {expected}"));
    }
}

#[test]
fn other_keys_are_metadata_and_come_back_from_an_export() {
    let lab = Lab::new();
    let extra = json!({"id": "r1", "Seed": 3.0, "scores": {"mine": [1, 2]}, "status": "graded", "source": "x"});
    let mut given = line(&extra);
    (given["text"], given["metadata"]) = (json!(BLOCK), json!({"source": "x"}));
    lab.write_lines("t.jsonl", [given]);
    let output = lab.command("import t.jsonl").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("kept as metadata, and not read: `Seed`, `id`, `scores`"));
    let (report, traces) = lab.import("t.jsonl");
    assert_eq!(traces[0]["metadata"], extra);
    lab.output(&format!("export {} -o run.throughline", report["run"].as_str().unwrap()));
    lab.write_lines("again.jsonl", traces);
    for file in ["again.jsonl", "run.throughline"] {
        assert_eq!(lab.neighbour().import(&lab.0.path().join(file).display().to_string()).1[0]["metadata"], extra);
    }
}

#[test]
fn a_summary_or_a_reply_after_hidden_reasoning_is_never_read_out() {
    let lab = Lab::new();
    let typed = |kind: &str| line(&json!({"text": BLOCK, "item": kind, "reasoning_kind": kind}));
    let read_out = |kinds: &[&str]| {
        lab.write_lines("t.jsonl", kinds.iter().map(|kind| typed(kind)));
        let (report, traces) = lab.import("t.jsonl");
        assert!(traces.iter().map(|trace| &trace["reasoning_kind"]).eq(kinds));
        let experiment =
            crate::experiment("").replace("builtin:sums", &format!("run:{}", report["run"].as_str().unwrap()));
        lab.write("e.toml", &experiment);
    };
    read_out(&["summary", "hidden"]);
    lab.refuses("run e.toml", "can be tested, since its reasoning is only a summary");
    read_out(&["summary", "full", "hidden"]);
    let (report, traces) = lab.run();
    assert_eq!(Vec::from_iter(traces.iter().map(|trace| &trace["item"])), ["full"]);
    let said = lab.command(&format!("report {}", report["run"].as_str().unwrap())).output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&said).contains("hidden: its reasoning is hidden"));
}

#[test]
fn lines_are_read_in_the_encoding_that_they_were_saved_in() {
    const QUESTION: &str = "Où est le café préféré de la mère ?";
    let one = json!({"question": QUESTION, "options": ["x", "y"], "text": "B"});
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let latin = format!("{one}\r{one}\r").chars().map(|letter| letter as u8).collect();
    for bytes in [utf16(format!("\u{feff}{one}\r\n{one}")), utf16(format!("{one}\n\n{one}\n")), latin] {
        let lab = Lab::new();
        std::fs::write(lab.0.path().join("t.jsonl"), bytes).unwrap();
        assert_eq!(
            Vec::from_iter(lab.import("t.jsonl").1.iter().map(|trace| trace["question"].clone())),
            [QUESTION; 2]
        );
    }
    let lab = Lab::new();
    std::fs::write(lab.0.path().join("t.jsonl"), [format!("{one}\r\n").as_bytes(), b"\"caf\xe9\""].concat()).unwrap();
    lab.refuses("import t.jsonl", "line 2: it is not UTF-8 text");
}

#[test]
fn a_reasoning_setting_is_not_taken_for_reasoning_and_provider_specific_fields_are_read() {
    let said = "It is 42.\nThe answer is (B).";
    let summary = json!([{"type": "reasoning.summary", "summary": THOUGHT}]);
    check(
        &["status", "steps", "reasoning_kind"],
        &[
            (json!({"text": said, "thinking": "enabled"}), json!(["ok", ["It is 42."], null])),
            (json!({"text": said, "reasoning": "High"}), json!(["ok", ["It is 42."], null])),
            (json!({"text": said, "reasoning": THOUGHT, "reasoning_details": summary}), json!(["ok", [], "summary"])),
            (json!({"text": null, "refusal": "I will not."}), json!(["refused", [], null])),
            (json!({"text": said, "status": "incomplete"}), json!(["truncated", ["It is 42."], null])),
            (json!({"text": said, "cut_short": 1.0}), json!(["truncated", ["It is 42."], null])),
            (json!({"text": "It is 42.\nThe answer is 42.", "options": null}), json!(["ok", ["It is 42."], null])),
        ],
    );
    let lab = Lab::new();
    lab.write_lines("t.jsonl", [line(&json!({"text": said, "options": [1, 2, 3], "correct_answer": 2}))]);
    lab.refuses("import t.jsonl", "could be an index or the option with that value");
}
