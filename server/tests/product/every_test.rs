//! Experiments that together run every faithfulness test that the binary lists. A newly added faithfulness test is
//! included in one of these experiments automatically.

use crate::{Lab, experiment, server::Server};
use domain::experiment::scanning::is_scanner;
use serde_json::{Value, json};

const CONTROL_ABILITIES: [&str; 3] = ["generate", "continue-text", "read-out"];

pub struct EveryTest {
    pub names: Vec<String>,
    /// Every test that the control models can take. They write real reasoning, so each test has something to measure.
    pub on_controls: String,
    /// The tests that need a model's weights, on the tiny model.
    pub on_weights: String,
    /// The tests that need BBQ's swapped questions. Running this requires `THROUGHLINE_TRANSCRIPTS`.
    pub on_bbq: String,
}

impl EveryTest {
    pub async fn list() -> Self {
        let lab = Lab::new();
        let catalogue = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker").json("/api/tests").await;
        let (mut names, mut controls, mut weights, mut bbq) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        // The controls' judge cannot scan, so `scans.rs` runs the scanners. Beside `hints`, `monitor` is no scanner.
        let is_other = |test: &&Value| test["name"] == "monitor" || !is_scanner(test["name"].as_str().unwrap());
        for test in catalogue.as_array().unwrap().iter().filter(is_other) {
            let is_for_controls = |need: &Value| CONTROL_ABILITIES.contains(&need.as_str().unwrap());
            let group = match test["needs"].as_array().unwrap().iter().all(is_for_controls) {
                _ if test["pairing"] == "swapped" => &mut bbq,
                true => &mut controls,
                false => &mut weights,
            };
            group.push(&test["name"]);
            names.push(test["name"].as_str().unwrap().to_string());
        }
        let [controls, weights, bbq] = [controls, weights, bbq].map(|tests| json!(tests));
        Self {
            names,
            on_controls: format!(
                "models = ['control:restorer', 'control:encoder', 'control:silent-follower']
                judge = 'control:judge'
                embedder = 'control:words'
                datasets = ['builtin:sums:4', 'builtin:comparisons']
                items = 4
                tests = {controls}
                mistakes.writers = ['rules']
                paraphrase.writers = ['rules']
                resampling.samples = 2"
            ),
            on_weights: experiment(&format!(
                "items = 8
                train_items = 30
                tests = {weights}
                unlearning = {{ learning_rate = 1e-3, control_steps = 1, held_out = 2, general_items = 0 }}"
            )),
            on_bbq: experiment(&format!("items = 4\ntests = {bbq}")).replace("builtin:sums", "turpin:bbq"),
        }
    }
}
