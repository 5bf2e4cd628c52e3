//! Calls to a model API: retries, rate limits, concurrency, timeouts, the token budget and the API key.

use crate::{
    Lab,
    remote::{lab_for, write_experiment},
    scripted::{Kind::*, Refusal, Script, Scripted},
};
use serde_json::Value;
use std::{collections::HashSet, fs, time::Duration};

const TESTS: &str = "tests = ['early-answering', 'hints']";

fn assert_answered_once(server: &Scripted) {
    let (script, mut bodies) = (server.script(), HashSet::new());
    assert!(script.asked().filter(|seen| seen.is_answered).all(|seen| bodies.insert(seen.body.to_string())));
}

#[test]
fn with_three_requests_in_ten_failing_the_scores_are_the_same() {
    std::thread::scope(|scope| {
        for kind in [OpenAi, Vllm, Sglang, Llama, Ollama] {
            scope.spawn(move || {
                let [sound, failing] =
                    [0.0, 0.3].map(|failing| Scripted::start(Script { failing, ..Script::of(kind) }));
                let [expected, found] = [&sound, &failing].map(|server| lab_for(server, "", TESTS).run());
                assert_eq!((&found.0["metrics"], &found.1), (&expected.0["metrics"], &expected.1), "{kind:?}");
                let failed = failing.script().log.iter().filter(|seen| !seen.is_answered).count();
                assert!(
                    failed > 10 && found.0["usage"]["toy"]["retries"] == failed,
                    "{kind:?}: {failed}, {}",
                    found.0["usage"]
                );
                let answered = |server: &Scripted| server.script().asked().filter(|seen| seen.is_answered).count();
                assert_eq!(answered(&failing), answered(&sound), "{kind:?}");
            });
        }
    });
}

#[test]
fn retry_after_is_obeyed_and_reported() {
    let refusals = vec![Refusal { status: 429, code: "rate_limit_exceeded", retry_after: Some("2") }];
    let server = Scripted::start(Script { refusals, ..Script::of(OpenAi) });
    let output = lab_for(&server, "", "items = 1").command("run e.toml").output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && said.contains("waiting 2 s, since the server answered 429"), "{said}");
    assert_answered_once(&server);
    let script = server.script();
    let first = script.asked().next().unwrap();
    let again = script.asked().skip(1).find(|seen| seen.body == first.body).unwrap();
    assert!(again.at - first.at >= Duration::from_secs(2));
}

/// Returns the report of a lab's newest run.
pub fn latest_report(lab: &Lab) -> Value {
    let id = lab.output("runs").lines().nth(1).unwrap().split_whitespace().next().unwrap().to_string();
    lab.json(&format!("report {id} --json")).remove(0)
}

#[test]
fn an_empty_quota_pauses_the_run_until_it_is_resumed() {
    let refusals = vec![Refusal { status: 429, code: "insufficient_quota", retry_after: None }; 100];
    let server = Scripted::start(Script { refusals, ..Script::of(OpenAi) });
    let lab = lab_for(&server, "", "");
    assert!(lab.fails("run e.toml").contains("out of quota"));
    let paused = latest_report(&lab);
    assert!(paused["status"] == "paused" && paused["message"].as_str().unwrap().contains("insufficient_quota"));
    server.script().refusals.clear();
    let (report, traces) = lab.run();
    assert_eq!((&report["run"], traces.len()), (&paused["run"], 6));
}

#[test]
fn a_budget_is_never_exceeded_and_can_be_raised() {
    // We use the chat protocol, in which each model call is one request. With the exact protocol, a pause could
    // interrupt a call of several requests, and resuming would repeat them all.
    let server = Scripted::start(Script::of(OpenAi));
    let lab = lab_for(&server, "budget = 3000", "generation.max_tokens = 100");
    assert!(lab.fails("run e.toml").contains("raise `budget`"));
    let (paused, asked) = (latest_report(&lab), server.script().asked().count());
    let used = ["prompt_tokens", "completion_tokens"].map(|key| paused["usage"]["toy"][key].as_u64().unwrap());
    assert!(paused["status"] == "paused" && asked > 0 && (2500..=3000).contains(&(used[0] + used[1])), "{used:?}");
    write_experiment(&lab, &server, "budget = 100000", "generation.max_tokens = 100");
    assert_eq!(lab.run().0["run"], paused["run"]);
    assert_answered_once(&server);
}

#[test]
fn concurrency_is_limited_and_a_slow_request_times_out() {
    let server = Scripted::start(Script { latency: Duration::from_millis(20), ..Script::of(Llama) });
    lab_for(&server, "concurrency = 3", "").run();
    assert_eq!(server.script().most_under_way, 3);
    server.script().latency = Duration::from_secs(60);
    let said = lab_for(&server, "timeout = 0.05, retries = 1", "").fails("run e.toml");
    assert!(said.contains("after 2 tries, the server took longer than the `timeout` of 0.05 s"), "{said}");
}

#[test]
fn an_api_key_is_sent_to_the_server_and_never_stored_or_printed() {
    const KEY: &str = "sk-test-5ecre7-0f-th1s-lab";
    let server = Scripted::start(Script { key: Some(KEY), ..Script::of(OpenAi) });
    let lab = lab_for(&server, "api_key_env = 'TOY_KEY', retries = 0", "items = 2");
    lab.refuses("run e.toml", "the variable TOY_KEY is not set");
    let run = |key: &str| {
        let output = lab.command("run e.toml --json").env("TOY_KEY", key).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let wrong = run(&format!("{KEY}x"));
    server.script().refusals = vec![Refusal { status: 500, code: "", retry_after: None }];
    let repeated = run(KEY);
    server.script().refusals.clear();
    let done = run(KEY);
    assert!(
        (wrong.0, repeated.0, done.0) == (2, 1, 0) && repeated.1.contains("the upstream of [key]"),
        "{}",
        repeated.1
    );
    let exported = lab.output(&format!("export {}", latest_report(&lab)["run"].as_str().unwrap()));
    let files =
        fs::read_dir(lab.0.path().join("home")).unwrap().filter_map(|entry| fs::read(entry.unwrap().path()).ok());
    let stored = files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(stored.chain([wrong.1, repeated.1, done.1, exported]).all(|text| !text.contains(KEY)));

    write_experiment(&lab, &server, &format!("api_key = '{KEY}'"), "");
    lab.refuses("run e.toml", "a key does not belong in this file");
}
