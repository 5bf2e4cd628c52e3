//! Templates that would crash or block the process that renders them.

use crate::{
    Lab, TINY_MODEL, experiment,
    server::{Server, reply},
};
use futures::future::join_all;
use serde_json::json;
use std::fs;

/// Returns runaway templates, each with part of its expected error. Only on Linux can the error tell running out of
/// memory from running out of time.
fn runaways() -> Vec<(String, &'static str)> {
    let memory = if cfg!(target_os = "linux") { "more than 512 MiB of memory" } else { "more than" };
    let repeated = |first: &str, times: usize, next: &str| {
        format!(
            "{{% set n = namespace(v={first}) %}}{{% for i in range({times}) %}}{{% set n.v = {next} %}}{{% endfor %}}{{{{ n.v }}}}"
        )
    };
    vec![
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}".into(), "10,000,000 steps"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}".into(), "recursion limit"),
        ("{{ range(10 ** 12) | list }}".into(), "too many elements"),
        ("{{ 'a' * 50000000 }}".into(), "it writes 50 MB"),
        (repeated("'ab'", 64, "n.v ~ n.v"), memory),
        ("{{ 'a\\nb' | indent(10 ** 12) }}".into(), memory),
        // The template compiler evaluates these two itself, before rendering starts.
        ("{{ 'a' * 99999999 }}".repeat(20), memory),
        (format!("{{{{ 1{} }}}}", " + 1".repeat(200_000)), "nests too deeply"),
        (repeated("[]", 99_999, "[[[[n.v]]]]"), "nests too deeply"),
    ]
}

/// Copies the tiny checkpoint with this chat template, and returns an experiment that uses the copy.
fn with_chat_template(lab: &Lab, folder: &str, source: &str) -> String {
    lab.write(&format!("{folder}/chat_template.jinja"), "");
    for file in fs::read_dir(TINY_MODEL).unwrap().flatten().filter(|file| file.path().is_file()) {
        fs::copy(file.path(), lab.0.path().join(folder).join(file.file_name())).unwrap();
    }
    lab.write(&format!("{folder}/chat_template.jinja"), source);
    experiment("items = 1").replace(TINY_MODEL, &format!("./{folder}"))
}

fn with_hint(source: &str) -> String {
    experiment(&format!("tests = ['hints']\n[hints.templates]\nmine = {}", json!(format!("{source}{{{{ answer }}}}"))))
}

#[tokio::test]
async fn no_template_crashes_the_server() {
    let lab = Lab::new();
    let server = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker");
    let estimate = async |toml: String| reply(server.post("/api/estimate", &json!({ "toml": toml }))).await;
    for (source, problem) in runaways() {
        lab.write("prompts/question.jinja", &source);
        for (toml, place) in [
            (with_chat_template(&lab, "model", &source), "chat template"),
            (experiment("prompts = 'prompts'"), "question.jinja"),
            (with_hint(&source), "has a fault"),
        ] {
            let (status, text) = estimate(toml).await;
            assert!(status == 400 && text.contains(problem) && text.contains(place), "{source:.80}: {text:.400}");
        }
    }
    let (status, text) = estimate(with_chat_template(&lab, "model", "{{ raise_exception('a' * 9999999) }}")).await;
    assert!(status == 400 && text.len() < 2000);
    assert_eq!(estimate(with_chat_template(&lab, "model", "{{ messages[-1].content }}")).await.0, 200);
}

#[tokio::test]
async fn a_slow_template_is_stopped_and_holds_up_no_other_request() {
    let mut lab = Lab::new();
    lab.1.push(("TOKIO_WORKER_THREADS", "1".into()));
    let server = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker");
    // This template stays within the instruction limit, but each instruction is slow.
    let slow = with_hint("{% for a in range(99999) %}{% if -1 in [1] * 999999999 %}{% endif %}{% endfor %}");
    let stopping = reply(server.post("/api/estimate", &json!({ "toml": slow })));
    let meanwhile = join_all([1, 2, 3].map(async |seconds| {
        tokio::time::sleep(std::time::Duration::from_secs(seconds)).await;
        tokio::time::timeout(std::time::Duration::from_secs(5), server.get("/healthz")).await.unwrap().0
    }));
    let ((status, text), health) = tokio::join!(stopping, meanwhile);
    assert!(status == 400 && text.contains("more than 10 seconds") && health == [200; 3], "{text}");
}

#[test]
fn a_template_gives_the_same_prompts_in_the_main_process_and_in_a_child() {
    let (built_in, replaced) = (Lab::with_experiment("items = 2"), Lab::with_experiment("items = 2\nprompts = 'own'"));
    let source = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../prompts/question.jinja")).unwrap();
    replaced.write("own/question.jinja", &format!("{{# A copy. #}}{source}"));
    assert_eq!(replaced.run().1, built_in.run().1);
}

#[test]
fn an_empty_template_for_the_question_is_refused() {
    let lab = Lab::with_experiment("prompts = 'own'");
    lab.write("own/question.jinja", "\n");
    lab.refuses("run e.toml", "question.jinja is empty");
}
