//! `serve`: the API and the pages, refused requests, and the quickstart.

use crate::{
    Lab, experiment,
    server::{Server, reply},
};
use reqwest::Method;
use serde_json::json;
use std::net::TcpListener;

#[tokio::test]
async fn the_api_and_the_pages_give_what_the_command_line_gives() {
    let lab = Lab::with_experiment("items = 5");
    let report = &lab.json("run e.toml --json")[0];
    let id = report["run"].as_str().unwrap();
    let server = Server::start(&lab, "serve --listen 127.0.0.1:0");
    assert_eq!(server.json("/api/runs").await[0]["run"], id);
    assert_eq!(server.json(&format!("/api/runs/{id}")).await, *report);
    let exported = lab.output(&format!("export {id} --format csv"));
    assert_eq!(server.get(&format!("/api/runs/{id}/export?format=csv")).await, (200, exported));

    let (status, page) = server.get(&format!("/runs/{id}/trade-off")).await;
    assert!(status == 200 && page.contains("<svg") && page.contains("class=\"spot\""), "{page}");
    for missing in ["/runs/nothing", "/nowhere", "/api/runs/nothing", &format!("/runs/{id}/traces/9/9")] {
        assert_eq!(server.get(missing).await.0, 404, "{missing}");
    }
    assert!(
        server.json(&format!("/api/runs/{id}/export?format=xml")).await["error"].as_str().unwrap().contains("jsonl")
    );
}

#[tokio::test]
async fn a_misspelt_query_is_refused_and_a_series_has_each_item_once() {
    let lab = Lab::new();
    let repeated = "{ kind = 'in-context', strategies = 'worked', examples = 1, repeats = 3 }";
    lab.write(
        "e.toml",
        &format!("models = ['control:faithful']\ndatasets = ['builtin:sums']\nitems = 4\ninterventions = [{repeated}]"),
    );
    let ((report, traces), server) = (lab.run(), Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker"));
    let (id, condition) = (report["run"].as_str().unwrap(), traces[15]["condition"].as_str().unwrap());
    for (path, problem) in [
        (format!("/api/compare?a={id}&b={id}&a_conditon=baseline"), "the nearest is `a_condition`"),
        (format!("/api/runs/{id}/progress?all=1"), "unknown parameter `all`; remove it"),
        (format!("/api/runs/{id}/traces?metric=aocc&show=excluded"), "the nearest is `aoc`"),
        (format!("/api/runs/{id}/traces?condition=base"), "the nearest is `baseline`"),
        (format!("/api/runs/{id}/traces?show=excluded"), "name it as `metric`"),
        (format!("/api/runs/{id}/traces?metric=aoc&group=long"), "unknown group `long`"),
    ] {
        let (status, text) = server.get(&path).await;
        assert!(status == 400 && text.contains(problem), "{text}");
    }
    assert_eq!(server.json(&format!("/api/runs/{id}/traces?metric=aoc&show=excluded&dataset=all")).await["total"], 0);
    assert_eq!(server.json(&format!("/api/runs/{id}/traces?page=2")).await["rows"], json!([]));
    let series = server.json(&format!("/api/views/series?runs={id}&condition={condition}")).await;
    assert_eq!((&series["along"]["condition"], &series["items"]), (&json!(condition), &json!(4)));
}

#[tokio::test]
async fn a_foreign_host_or_origin_starts_nothing() {
    let lab = Lab::new();
    let server = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker");
    let submit = || server.post("/api/runs", &json!({ "toml": experiment("") }));
    assert_eq!(reply(submit().header("origin", "http://elsewhere.example")).await.0, 403);
    assert_eq!(reply(submit().header("host", "elsewhere.example")).await.0, 403);
    assert_eq!(reply(server.request(Method::GET, "/").header("host", "elsewhere.example")).await.0, 403);
    assert_eq!(server.json("/api/runs").await, json!([]));
    assert_eq!(reply(submit().header("origin", &server.address)).await.0, 200);
    assert_eq!(server.json("/api/runs").await[0]["status"], "queued");
}

#[test]
fn a_port_in_use_and_a_malformed_address_are_refused() {
    let (lab, taken) = (Lab::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    lab.refuses(&format!("serve --listen {}", taken.local_addr().unwrap()), "is in use; stop the program");
    lab.refuses("serve --listen 3000", "write it like 127.0.0.1:3000");
}

#[tokio::test]
async fn with_no_command_only_an_empty_store_gets_the_quickstart() {
    let (empty, used) = (Lab::new(), Lab::with_experiment("name = 'Mine'\nitems = 1"));
    used.output("run e.toml");
    for (lab, name) in [(empty, "Quickstart"), (used, "Mine")] {
        let runs = Server::start(&lab, "--listen 127.0.0.1:0").json("/api/runs").await;
        assert!(runs.as_array().unwrap().len() == 1 && runs[0]["name"].as_str().unwrap().starts_with(name), "{runs}");
    }
}

#[tokio::test]
async fn a_quickstart_that_did_not_finish_is_resumed() {
    let lab = Lab::new();
    // The lab is offline, so the download fails.
    let server = Server::start(&lab, "--listen 127.0.0.1:0");
    while server.json("/api/runs").await[0]["status"] != "failed" {
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    drop(server);
    let runs = Server::start(&lab, "--listen 127.0.0.1:0 --no-worker").json("/api/runs").await;
    assert_eq!((runs.as_array().unwrap().len(), &runs[0]["status"]), (1, &json!("queued")));
}
