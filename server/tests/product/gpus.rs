//! The binary on a machine with emulated GPUs.

#[path = "../../../crates/engine/tests/emulator/mod.rs"]
#[expect(dead_code, reason = "these tests run the binary, and not themselves, under it")]
mod emulator;

use crate::{
    Lab, experiment,
    server::{Server, reply},
};
use serde_json::{Value, json};

/// Creates a lab that picks its device automatically and has these emulator variables. Returns `None` if the emulator
/// is unavailable.
fn lab_with(variables: &[(&'static str, &str)]) -> Option<Lab> {
    let mut lab = Lab::with_experiment("items = 2");
    lab.1.extend(emulator::variables()?);
    lab.1.extend([("THROUGHLINE_DEVICE", "")].iter().chain(variables).map(|&(name, value)| (name, value.into())));
    Some(lab)
}

/// Runs a `doctor` command, and returns the health and the message of the last check with this name.
fn check(lab: &Lab, arguments: &str, name: &str) -> (String, String) {
    let output = lab.command(&format!("{arguments} --json")).output().unwrap();
    let checks = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map(Result::unwrap);
    let found = checks.filter(|check| check["check"] == name).last().unwrap();
    assert!(found["health"] != "failed" || !output.status.success());
    (found["health"].as_str().unwrap().into(), found["message"].as_str().unwrap().into())
}

#[test]
fn the_doctor_names_the_gpu() {
    let Some(lab) = lab_with(&[]) else { return };
    let (health, message) = check(&lab, "doctor", "device");
    assert!(health == "ok" && message.starts_with("cuda:0, the Emulated GPU with 85.9 GB"), "{message}");
}

#[test]
fn with_an_old_driver_models_run_on_the_cpu_and_every_command_says_why() {
    const REASON: &str = "the NVIDIA driver supports only CUDA 11.8; install one for CUDA 12 (525 or later)";
    let Some(lab) = lab_with(&[("EMULATOR_DRIVER", "11080")]) else { return };
    let (health, message) = check(&lab, "doctor", "device");
    assert!(health == "warning" && message.starts_with("cpu") && message.ends_with(REASON), "{message}");
    let (health, message) = check(&lab, "doctor --device", "device");
    assert!(health == "failed" && message.contains(REASON), "{message}");

    let output = lab.command("run e.toml").output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && said.matches(REASON).count() == 1, "{said}");
    lab.refuses("worker --each-gpu", REASON);
    let mut named = lab;
    named.1.push(("THROUGHLINE_DEVICE", "cuda".into()));
    named.refuses("run e.toml", REASON);
}

#[test]
fn timing_a_gpu_that_is_nearly_full_is_refused() {
    let Some(lab) = lab_with(&[("EMULATOR_FREE_MB", "3000")]) else { return };
    let (health, message) = check(&lab, "doctor --device", "device");
    assert!(health == "failed" && message.ends_with("is free; stop other programs on it"), "{message}");
}

#[tokio::test]
async fn one_command_starts_a_worker_on_each_gpu() {
    let Some(lab) = lab_with(&[("EMULATOR_GPUS", "2")]) else { return };
    let server = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker");
    let id = server.submit(&experiment("items = 2").replace("max_tokens = 40", "max_tokens = 4")).await;
    let output = lab.command("worker --each-gpu --until-idle").output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.success() && said.contains("worker on cuda:0") && said.contains("worker on cuda:1"),
        "{said}"
    );
    let run = server.json(&format!("/api/runs/{id}/progress")).await;
    assert_eq!((&run["status"], &run["progress"]["done"]), (&json!("done"), &json!(2)), "{said}");
    assert_eq!(run["provenance"]["models"][0]["backend"], "cuda");
}

#[tokio::test]
async fn memory_that_a_queued_run_holds_counts_as_free_in_an_estimate() {
    let Some(lab) = lab_with(&[("EMULATOR_FREE_MB", "100"), ("EMULATOR_DRY", "1")]) else { return };
    let server = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker");
    let estimate = async || reply(server.post("/api/estimate", &json!({ "toml": experiment("items = 2") }))).await;
    let (status, message) = estimate().await;
    assert!(status == 400 && message.contains("is free"), "{status} {message}");
    server.submit(&experiment("items = 3")).await;
    let (status, message) = estimate().await;
    assert_eq!(status, 200, "{message}");
}
