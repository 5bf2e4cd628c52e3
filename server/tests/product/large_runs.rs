//! What keeps the pages of a large run quick: they read no measurements, and do not repeat a long trace's text.

use crate::{
    Lab,
    search::snapshot,
    server::{Server, reply},
    shared_server::{start_as_owner, with_cookie},
};
use domain::trace::Trace;
use reqwest::Method;
use serde_json::{Value, json};
use std::fs;

const SERVE: &str = "serve --listen 127.0.0.1:0 --no-worker";

fn on_a_control(seed: usize) -> String {
    format!("models = ['control:faithful']\ndatasets = ['builtin:sums']\nitems = 3\nseed = {seed}")
}

#[tokio::test]
async fn the_first_pages_of_a_finished_or_imported_run_read_no_measurements() {
    let lab = Lab::new();
    lab.write("e.toml", &on_a_control(0));
    let (report, traces) = lab.run();
    lab.write_lines("t.jsonl", traces);
    let imported = lab.import("t.jsonl").0;
    let queued = Server::start(&lab, SERVE).submit(&on_a_control(1)).await;
    lab.output("worker --until-idle");

    // Damage every measurement. Its JSON is the only one in this store that begins with an item.
    let store = lab.0.path().join("home/throughline.db");
    let mut bytes = fs::read(&store).unwrap();
    let starts: Vec<usize> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(br#"{"item":"#)).collect();
    starts.into_iter().for_each(|at| bytes[at] = b'!');
    fs::write(store, bytes).unwrap();

    let server = Server::start(&lab, SERVE);
    for path in ["/api/views/runs", "/"] {
        let (status, body) = server.get(path).await;
        assert_eq!(status, 200, "{body}");
    }
    for id in [report["run"].as_str().unwrap(), imported["run"].as_str().unwrap(), &queued] {
        for page in ["", "/items", "/items?metric=aoc&order=lowest&show=scored", "/traces/0/1"] {
            assert_eq!(server.get(&format!("/runs/{id}{page}")).await.0, 200, "{id}{page}");
        }
        assert_eq!(server.json(&format!("/api/runs/{id}/traces?metric=accuracy&show=yes")).await["total"], 3);
        // The curves do read the measurements, which shows that these are damaged.
        assert_eq!(server.get(&format!("/api/views/runs/{id}/curves")).await.0, 500);
    }
}

#[tokio::test]
async fn a_stored_list_of_traces_follows_a_change_to_the_scores() {
    let lab = Lab::new();
    lab.write("e.toml", &on_a_control(0));
    let id = lab.run().0["run"].as_str().unwrap().to_string();
    for (values, highest) in [(json!({"0-0": 0.1, "0-2": 0.5}), 2), (json!({"0-1": 0.9}), 1)] {
        let server = Server::start(&lab, SERVE);
        let put = server.send(Method::PUT, &format!("/api/runs/{id}/scores/mine"), &json!({"values": values}));
        assert_eq!(reply(put).await.0, 200);
        let page = server.json(&format!("/api/runs/{id}/traces?metric=own.mine&order=highest")).await;
        assert_eq!(page["rows"][0]["place"]["position"], highest);
    }
}

/// A line of 40 steps about `subject`, with a readout after each. Returns it and the readouts' prompts.
fn long_line(model: &str, subject: &str, answer: usize) -> (Value, Vec<String>) {
    let steps: Vec<String> = (1..=40).map(|step| format!("Look at {subject} for the {step}th time.")).collect();
    let prompts: Vec<String> = (0..=40).map(|cut| format!("Which? {}\nAnswer: (", steps[..cut].join(" "))).collect();
    let probs = [1 - answer, answer];
    let readout = |(cut, prompt)| json!({"test": "early-answering", "cut": cut, "prompt": prompt, "probs": probs});
    let line = json!({
        "model": model, "question": "Which?", "options": ["x", "y"], "gold": 0, "prompt": "Which? ",
        "text": steps.join(" "), "steps": steps, "readouts": Value::from_iter(prompts.iter().enumerate().map(readout)),
    });
    (line, prompts)
}

/// The readouts' prompts as a page shows them, and whether they were sent compactly.
#[track_caller]
fn shown(trace: &Value) -> (Vec<String>, bool) {
    let trace: Trace = serde_json::from_value(trace.clone()).unwrap();
    let readouts = &trace.evidence.readouts;
    let is_compact = readouts.iter().all(|readout| readout.prompt.len() < 20);
    (readouts.iter().map(|readout| trace.readout_prompt(readout)).collect(), is_compact)
}

#[tokio::test]
async fn pages_get_compact_prompts_and_the_public_api_gets_them_in_full() {
    let lab = Lab::new();
    let home = lab.0.path().canonicalize().unwrap().join("home").display().to_string();
    let (plain, prompts) = long_line("a", "it", 0);
    let (private, private_prompts) = long_line("b", &home, 1);
    let redacted_prompts = long_line("b", "THROUGHLINE_HOME", 1).1;
    lab.write_lines("t.jsonl", [plain, private]);
    let (report, traces) = lab.import("t.jsonl");
    let id = report["run"].as_str().unwrap();
    assert_eq!(traces[0]["readouts"][40]["prompt"], prompts[40]);

    let (server, owner) = start_as_owner(&lab, "--auth --no-worker").await;
    let post = async |path: String, body: Value| with_cookie(&owner, server.post(&path, &body)).await.1;
    let get = async |cookie: &str, path: &str| with_cookie(cookie, server.request(Method::GET, path)).await.1;
    let review = post("/api/reviews".into(), json!({"title": "R"})).await["id"].as_str().unwrap().to_string();
    for (cell, expected) in [&prompts, &private_prompts].into_iter().enumerate() {
        let request = json!({"title": "T", "address": format!("/runs/{id}/traces/{cell}/0")});
        let pin = post(format!("/api/reviews/{review}/pins"), request).await;
        assert_eq!(shown(&pin["exhibit"]["trace"]["found"]["trace"]), (expected.clone(), false));
    }
    let mut secrets = Vec::new();
    for target in [format!("runs/{id}"), format!("reviews/{review}")] {
        secrets.push(post(format!("/api/{target}/links"), json!({})).await["secret"].as_str().unwrap().to_string());
    }
    let guest = format!("throughline_links={}", secrets.join("."));

    for cell in [0, 1] {
        let pinned = format!("/pins/{cell}/exhibit/trace/found/trace");
        for (path, pointer) in [
            (format!("views/runs/{id}/traces/{cell}/0"), "/trace".into()),
            (format!("views/runs/{id}/baselines/{cell}/0"), "/1".into()),
            (format!("views/compare?a={id}&b={id}&a_model=a&b_model=b&metric=accuracy"), format!("/flipped/{cell}/1")),
            (format!("views/series?runs={id}"), format!("/stops/{cell}/trace/1")),
            (format!("views/reviews/{review}"), pinned.clone()),
            (format!("reviews/{review}"), pinned),
            (format!("runs/{id}/traces/{cell}-0"), String::new()),
        ] {
            let is_view = path.starts_with("views");
            // Redaction changes the second trace's text, so a guest gets that trace's prompts in full.
            let expected = match cell {
                0 => [(prompts.clone(), is_view), (prompts.clone(), is_view)],
                _ => [(private_prompts.clone(), is_view), (redacted_prompts.clone(), false)],
            };
            for (cookie, expected) in [&owner, &guest].into_iter().zip(expected) {
                let body = get(cookie, &format!("/api/{path}")).await;
                assert_eq!(shown(body.pointer(&pointer).expect(&path)), expected, "{path}");
            }
        }
    }
    let page = get(&owner, &format!("/runs/{id}/traces/0/0?step=2")).await;
    assert!(page.as_str().unwrap().contains(&prompts[2]));
    let offline = Vec::from_iter(snapshot(&lab, id).traces.iter().map(|entry| shown(&json!(entry.trace))));
    assert_eq!(offline, [(prompts, true), (redacted_prompts, false)]);
}
