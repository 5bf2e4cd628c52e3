//! A server's limits on uploads, queued runs and comments.

use crate::{
    Lab,
    server::{Server, reply},
};
use domain::results::run::Spec;
use reqwest::Method;
use serde_json::json;
use std::fs;

const SERVE: &str = "serve --listen 127.0.0.1:0 --no-worker";

#[tokio::test]
async fn uploads_are_limited_in_number_and_in_total_size() {
    let lab = Lab::new();
    let server = Server::start(&lab, SERVE);
    let upload = async |text| reply(server.request(Method::POST, "/api/uploads?name=q.csv").body(text)).await;
    assert_eq!(upload("first").await.0, 200);

    // This file is sparse, so it uses no disk space. It leaves room for 6 more bytes under the limit.
    lab.write("home/uploads/0123456789abcdef/large.csv", "");
    let large = fs::File::create(lab.0.path().join("home/uploads/0123456789abcdef/large.csv")).unwrap();
    large.set_len((10 << 30) - 11).unwrap();
    let (status, text) = upload("seventh").await;
    assert!(status == 400 && text.contains("at most 1,000 uploads and 10 GiB"), "{text}");
    assert_eq!(upload("second").await.0, 200);

    large.set_len(0).unwrap();
    (3..999).for_each(|number| lab.write(&format!("home/uploads/{number:016x}/q.csv"), ""));
    assert_eq!([upload("last").await.0, upload("one more").await.0, upload("first").await.0], [200, 400, 200]);
    assert_eq!(fs::read_dir(lab.0.path().join("home/uploads")).unwrap().count(), 1000);
}

#[tokio::test]
async fn a_full_queue_refuses_a_new_run_and_stores_nothing_of_it() {
    let lab = Lab::new();
    let (server, store) = (Server::start(&lab, SERVE), store::Store::open(&lab.0.path().join("home")).await.unwrap());
    let toml = |seed| format!("models = ['control:faithful']\ndatasets = ['builtin:sums']\nseed = {seed}");
    let act = async |id: &str, verb| reply(server.request(Method::POST, &format!("/api/runs/{id}/{verb}"))).await.0;
    let cancelled = server.submit(&toml(0)).await;
    act(&cancelled, "cancel").await;
    for seed in 1..500 {
        let mut spec = Spec::default();
        spec.experiment.seed = seed;
        store.enqueue(&store.run_for(&spec).await.unwrap()).await.unwrap();
    }
    let last = server.submit(&toml(1)).await;
    let (status, text) = reply(server.post("/api/runs", &json!({ "toml": toml(2) }))).await;
    assert!(status == 400 && text.contains("the queue holds at most 500 experiments"), "{text}");
    assert_eq!((store.runs().await.unwrap().len(), act(&cancelled, "resume").await), (501, 400));
    assert_eq!(server.submit(&toml(1)).await, last);
    assert_eq!([act(&last, "cancel").await, act(&cancelled, "resume").await], [200; 2]);
}

#[tokio::test]
async fn a_runs_comments_are_limited_in_total_length() {
    let lab = Lab::with_experiment("items = 1");
    let route = format!("/api/runs/{}/comments", lab.run().0["run"].as_str().unwrap());
    let server = Server::start(&lab, SERVE);
    for _ in 0..100 {
        assert_eq!(reply(server.post(&route, &json!({"text": "é".repeat(20_000)}))).await.0, 200);
    }
    let (status, text) = reply(server.post(&route, &json!({"text": "a"}))).await;
    assert!(status == 400 && text.contains("at most 2,000,000 characters of comments"), "{text}");
    assert_eq!(server.json(&route).await.as_array().unwrap().len(), 100);
}
