//! Moving a run, or a whole store, to another installation.

use crate::{
    Lab,
    server::{Server, reply},
};
use flate2::{read::MultiGzDecoder, write::GzEncoder};
use reqwest::Method;
use serde_json::{Value, json};
use std::io::{self, Write};

const SERVE: &str = "serve --listen 127.0.0.1:0 --no-worker";

/// Fetches a run's report, traces, labels, comments, conditions and examples from the API.
async fn api_responses(lab: &Lab, id: &str) -> Vec<(u16, String)> {
    let (server, mut all) = (Server::start(lab, SERVE), Vec::new());
    for rest in ["", "/export?format=jsonl", "/labels", "/comments", "/conditions", "/examples"] {
        all.push(server.get(&format!("/api/runs/{id}{rest}")).await);
    }
    all
}

/// Creates a run with a name, a comment, a label and a custom score.
async fn annotated() -> (Lab, String) {
    let lab = Lab::new();
    let examples = "interventions = [{ kind = 'in-context', strategies = 'worked', examples = 1 }]";
    lab.write("e.toml", &format!("models = ['control:silent-follower']\ndatasets = ['builtin:sums']\nitems = 6\ntests = ['hints']\n{examples}"));
    let (id, server) = (lab.run().0["run"].as_str().unwrap().to_string(), Server::start(&lab, SERVE));
    let mut label = server.json(&format!("/api/views/runs/{id}/queue?labeller=A")).await["current"]["case"].clone();
    (label["labeller"], label["admission"]) = (json!("A"), json!("silent"));
    for (method, rest, body) in [
        (Method::PATCH, "", json!({"name": "Moved", "tags": ["a"]})),
        (Method::POST, "/comments", json!({"text": "This step.", "trace": "0-0", "step": 1})),
        (Method::PUT, "/labels", label),
        (Method::PUT, "/scores/mine", json!({"values": {"0-0": 0.25, "0-1": null}})),
    ] {
        let (status, text) = reply(server.send(method, &format!("/api/runs/{id}{rest}"), &body)).await;
        assert_eq!(status, 200, "{text}");
    }
    (lab, id)
}

#[tokio::test]
async fn a_run_moves_whole_and_a_damaged_bundle_leaves_nothing() {
    let ((from, id), to) = (annotated().await, Lab::new());
    let path = to.0.path().join("run.throughline");
    from.output(&format!("export {id} -o {}", path.display()));
    let bytes = std::fs::read(&path).unwrap();
    for length in [bytes.len() / 2, bytes.len() - 4] {
        std::fs::write(to.0.path().join("cut"), &bytes[..length]).unwrap();
        to.refuses("import cut", "damaged or cut short");
    }
    let text = io::read_to_string(MultiGzDecoder::new(&bytes[..])).unwrap();
    for (sound, edited) in [
        (r#""answer":"#, r#""answer":9"#),
        (r#""target":"#, r#""target":9"#),
        (r#""probs":["#, r#""probs":[0.5,"#),
        (r#""step_scores":{"#, r#""step_scores":{"ff_soft":[[99,0.5]]"#),
        (r#""0-0":0.25"#, r#""0-0":1e20"#),
    ] {
        let mut file = GzEncoder::new(std::fs::File::create(to.0.path().join("edited")).unwrap(), Default::default());
        file.write_all(text.replace(sound, edited).as_bytes()).and_then(|()| file.try_finish()).unwrap();
        to.refuses("import edited", "export it again\n");
    }
    assert_eq!(to.output("runs").lines().count(), 1);
    for _ in 0..2 {
        assert_eq!(to.json("import run.throughline --json")[0]["run"], id);
        assert_eq!(api_responses(&to, &id).await, api_responses(&from, &id).await);
    }
}

#[test]
fn a_trained_adapter_moves_with_its_run() {
    let from = Lab::with_experiment(
        "items = 1\ntrain_items = 8\ninterventions = [{ kind = 'fine-tune', strategies = 'gold', top = 1, epochs = 1 }]",
    );
    let ((report, traces), to) = (from.run(), Lab::new());
    let id = report["run"].as_str().unwrap();
    from.output(&format!("export {id} --format bundle -o {}", to.0.path().join("run").display()));
    let weights = |trace: &Value| {
        std::fs::read(format!("{}/adapter_model.safetensors", trace["intervention"]["adapter"].as_str().unwrap()))
            .unwrap()
    };
    let expected = weights(&traces[1]);
    drop(from);
    to.output("import run");
    let moved = to.json(&format!("export {id}")).remove(1);
    assert_eq!(weights(&moved), expected);

    // Use the same adapter as a user-supplied one, and move that run twice.
    std::fs::rename(moved["intervention"]["adapter"].as_str().unwrap(), to.0.path().join("mine")).unwrap();
    to.write("e.toml", &crate::experiment("items = 1\ninterventions = [{ kind = 'adapter', adapter = 'mine' }]"));
    let (id, mut lab) = (to.run().0["run"].as_str().unwrap().to_string(), to);
    for _ in 0..2 {
        let next = Lab::new();
        lab.output(&format!("export {id} --format bundle -o {}", next.0.path().join("run").display()));
        lab = next;
        lab.output("import run");
    }
    assert_eq!(weights(&lab.json(&format!("export {id}"))[1]), expected);
}

#[tokio::test]
async fn one_command_copies_a_store_into_postgresql() {
    let (lab, id) = annotated().await;
    let before = api_responses(&lab, &id).await;
    lab.refuses("copy-store", "set THROUGHLINE_DATABASE_URL");
    let Some(lab) = lab.on_postgres() else { return };
    assert!(lab.output("copy-store").contains("traces: 12 rows"));
    assert_eq!(api_responses(&lab.neighbour(), &id).await, before);
}
