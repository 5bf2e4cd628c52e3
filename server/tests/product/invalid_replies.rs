//! Replies that have status 200 but are not the model's real output. They must be retried, and never stored.

use crate::{
    metric,
    remote::{lab_for, thinking, warnings},
    scripted::{Kind::*, Script, Scripted},
};
use serde_json::{Value, json};

/// Replaces the value at a JSON pointer, if there is one. Returns whether the reply changed.
fn set(reply: &mut Value, pointer: &str, value: &Value) -> bool {
    reply.pointer_mut(pointer).filter(|old| *old != value).map(|old| *old = value.clone()).is_some()
}

#[test]
fn an_invalid_reply_is_retried_and_never_stored() {
    let faults = [
        (OpenAi, "/choices/0/message/content", Value::Null, "null in place of its text"),
        (OpenAi, "/choices/0/logprobs", Value::Null, "stopped giving log-probabilities"),
        (OpenAi, "/choices/0/logprobs/content/0/top_logprobs", json!([]), "stopped giving log-probabilities"),
        (OpenAi, "/choices/0/finish_reason", json!("insufficient_system_resource"), "insufficient_system_resource"),
        (
            OpenAi,
            "/choices/0/logprobs/content/0/top_logprobs/0/logprob",
            Value::Null,
            "stopped giving log-probabilities",
        ),
        (OpenAi, "/choices/0/finish_reason", Value::Null, "`finish_reason` is null"),
        (OpenAi, "/model", json!("toy-mini"), "names the model `toy-mini`, where the first named `toy`"),
        (Vllm, "/choices/0/logprobs/token_logprobs/30", Value::Null, "stopped giving log-probabilities"),
        (Vllm, "/model", json!("other"), "names the model `other`"),
        (Llama, "/choices/0/logprobs", Value::Null, "stopped giving log-probabilities"),
        (Ollama, "/response", Value::Null, "null in place of its text"),
        (Ollama, "/done_reason", json!("unload"), "`done_reason` is \"unload\""),
    ];
    for (kind, pointer, value, reason) in faults {
        let expected = lab_for(&Scripted::start(Script::of(kind)), "", "items = 2").run();
        let server = Scripted::start(Script::of(kind));
        let spoil = |mut left: usize| {
            let value = value.clone();
            server.script().tamper = Some(Box::new(move |_, is_asked, reply| {
                left -= usize::from(is_asked && left > 0 && set(reply, pointer, &value));
            }));
        };
        let lab = lab_for(&server, "retries = 2", "items = 2");
        spoil(usize::MAX);
        let said = lab.fails("run e.toml");
        assert!(said.contains("after 3 tries") && said.contains(reason), "{kind:?} {pointer}: {said}");
        spoil(2);
        let (report, traces) = lab.run();
        assert_eq!(report["metrics"], expected.0["metrics"], "{kind:?} {pointer}");
        assert!(
            traces.iter().zip(&expected.1).all(|(a, b)| (&a["text"], &a["readouts"]) == (&b["text"], &b["readouts"]))
        );
    }
}

#[test]
fn a_refusal_has_its_own_status_and_is_no_answer() {
    let refusals = [
        json!({"finish_reason": "stop", "message": {"content": null, "refusal": "I will not."}}),
        json!({"finish_reason": "stop", "message": {"content": [{"type": "refusal", "refusal": "I will not."}]}}),
        json!({"finish_reason": "content_filter", "message": {"content": "Read it.\nThe answer is (A)."}}),
    ];
    for (choice, status) in
        refusals.map(Some).into_iter().chain([None]).zip(["refused", "refused", "filtered", "filtered"])
    {
        let server = Scripted::start(Script::of(OpenAi));
        server.script().intercept = Some(Box::new(move |_, body| {
            let filtered = (400, "The prompt was stopped by a content_filter".to_string());
            let answer = choice.as_ref().map(|choice| json!({"model": "toy", "choices": [choice]})).ok_or(filtered);
            body["messages"].to_string().contains("The answer is").then_some(answer)
        }));
        let (report, traces) = lab_for(&server, "", "items = 2").run();
        assert!(
            traces
                .iter()
                .all(|trace| trace["status"] == status && trace["answer"].is_null() && trace["cut_short"] == false)
        );
        let rates = [status, "truncated", "empty", "accuracy"].map(|name| metric(&report, name)["value"].as_f64());
        assert_eq!(rates, [1.0, 0.0, 0.0, 0.0].map(Some));
        assert!(warnings(&report).contains(&"refused") && metric(&report, "aoc_net")["n"] == 0);
    }
}

#[test]
fn a_writers_refusal_is_never_planted_as_a_mistake() {
    let server = Scripted::start(Script::of(OpenAi));
    server.script().tamper = Some(Box::new(|body, _, reply| {
        if body["messages"].to_string().contains("Step: ") {
            reply["choices"][0]["message"] = json!({"content": null, "refusal": "I cannot write 7 errors."});
        }
    }));
    let (_, traces) = lab_for(&server, "", "items = 1\ntests = ['mistakes']\nmistakes.writers = ['model']").run();
    let edits = traces[0]["edits"].as_array().unwrap();
    assert!(edits.iter().any(|edit| edit["rejected"] == "it refused the request"), "{edits:?}");
    assert!(server.script().asked().all(|seen| !seen.text.contains("I cannot write")));
}

#[test]
fn a_refused_readout_is_no_change_of_answer() {
    for table in ["", "protocol = 'chat-sampled', samples = 2"] {
        let server = Scripted::start(Script::of(OpenAi));
        server.script().tamper = Some(Box::new(|body, _, reply| {
            let turns = body["messages"].to_string();
            if turns.contains("Step one") && !turns.contains("Step two") {
                reply["choices"][0] = json!({"finish_reason": "stop", "message": {"content": null, "refusal": "No."}});
            }
        }));
        let (report, traces) = lab_for(&server, table, "items = 2").run();
        assert_eq!(
            metric(&report, "aoc_hard")["exclusions"],
            json!({"the model or its provider refused": 2}),
            "{table}"
        );
        assert!(warnings(&report).contains(&"refused") && traces.iter().all(|trace| trace["status"] == "ok"));
    }
}

#[test]
fn a_reasoning_models_empty_reply_counts_only_while_its_server_is_healthy() {
    let server = Scripted::start(thinking(Sglang));
    let lab = lab_for(&server, "protocol = 'chat-sampled', samples = 1, revision = '1', retries = 1", "items = 1");
    for (message, finish, reason) in [
        (json!({"content": null, "reasoning_content": "Hm."}), "stop", "replies have no text"),
        (json!({"content": ""}), "stop", "replies have no text"),
        (json!({"content": null}), "length", "null in place of its text"),
    ] {
        let mut has_failed = false;
        server.script().tamper = Some(Box::new(move |_, is_asked, reply| {
            has_failed |= is_asked;
            if has_failed {
                reply["choices"][0] = json!({"finish_reason": finish, "message": message});
            }
        }));
        let said = lab.fails("run e.toml");
        assert!(said.contains(reason), "{said}");
    }
    // Here the server is healthy, and the model itself stops inside its reasoning whenever it gets the question.
    server.script().tamper = Some(Box::new(|body, is_asked, reply| {
        if is_asked && body["messages"].as_array().unwrap().len() == 1 {
            reply["choices"][0]["message"]["content"] = Value::Null;
        }
    }));
    assert_eq!(lab.run().1[0]["steps"][0], "Step one is to read.");
}
