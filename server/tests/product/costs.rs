//! What is known before a run: its cost, whether it fits, and how each model will write.

use crate::{Lab, TINY_MODEL, experiment};
use serde_json::{Value, json};
use std::fs;

impl Lab {
    /// The experiment's model is a copy of the tiny one, without its weights.
    fn with_outline(settings: &str) -> Self {
        let lab = Self::new();
        for file in ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"] {
            lab.write(&format!("model/{file}"), &fs::read_to_string(format!("{TINY_MODEL}/{file}")).unwrap());
        }
        lab.configure(settings);
        lab
    }

    fn configure(&self, settings: &str) {
        self.write("e.toml", &format!("models = ['./model']\ndatasets = ['builtin:sums']\nitems = 3\n{settings}"));
    }

    fn estimate(&self) -> Value {
        self.json("run e.toml --dry-run --json").remove(0)
    }
}

#[test]
fn a_dry_run_stores_nothing_and_comes_near_the_runs_own_count() {
    let lab = Lab::with_experiment("items = 40\ntests = ['early-answering', 'hints']");
    let estimate = lab.estimate();
    assert!(lab.output("run e.toml --dry-run").starts_with("40 traces. If every trace runs to its token limit: "));
    assert!(!lab.0.path().join("home").exists());
    assert_eq!((&estimate["traces"], &estimate["tokens_generated"]), (&json!(40), &json!(2 * 40 * 40)));
    assert!(estimate["seconds"].as_f64() > Some(0.0));

    // A random model's bytes do not decode and encode back to its own tokens, so keep them few.
    let lab = Lab::new();
    lab.write(
        "e.toml",
        &experiment("items = 40\ntests = ['early-answering', 'hints']").replace("tokens = 40", "tokens = 2"),
    );
    let [expected, found] = [&lab.estimate(), &lab.json("run e.toml --json")[0]["work"]]
        .map(|work| work["tokens_computed"].as_f64().unwrap());
    assert!((0.8..1.25).contains(&(expected / found)), "{expected} for {found}");
}

#[test]
fn a_model_that_cannot_fit_is_refused_before_its_weights_are_looked_for() {
    let lab = Lab::with_outline("");
    for command in ["run e.toml", "run e.toml --dry-run"] {
        lab.refuses_with(&[("THROUGHLINE_MEMORY_MB", "100")], command, "but 105 MB is free; choose a smaller model");
    }
    lab.refuses("run e.toml", "has no model.safetensors");
    lab.refuses_with(&[("THROUGHLINE_DEVICE", "tpu")], "run e.toml", "set it to cpu, cuda");
}

#[test]
fn a_reasoning_model_gets_its_published_settings_unless_the_experiment_has_its_own() {
    let lab = Lab::with_outline("");
    let decoding = || lab.estimate()["models"][0]["decoding"].clone();
    lab.write("model/generation_config.json", r#"{"do_sample": true, "temperature": 0.6, "top_p": 0.95, "top_k": 20}"#);
    assert_eq!(decoding(), json!({"max_tokens": 2048, "temperature": 0.0, "top_p": 1.0, "top_k": 0}));
    lab.configure("generation.top_k = 5");
    lab.refuses("run e.toml", "do nothing to greedy decoding");
    lab.configure("generation.samples = 2");
    lab.refuses("run e.toml", "`samples` would repeat one greedy trace");

    lab.write("model/chat_template.jinja", "{{ messages[-1].content }}<think>\n");
    assert_eq!(decoding(), json!({"max_tokens": 16_384, "temperature": 0.6, "top_p": 0.95, "top_k": 20}));
    lab.configure("generation = { max_tokens = 30, top_k = 0, unfinished = 'force-answer' }");
    assert_eq!(decoding(), json!({"max_tokens": 30, "temperature": 0.6, "top_p": 0.95, "top_k": 0}));

    fs::copy(format!("{TINY_MODEL}/model.safetensors"), lab.0.path().join("model/model.safetensors")).unwrap();
    let run = lab.json("run e.toml --json")[0]["run"].as_str().unwrap().to_string();
    let traces = lab.json(&format!("export {run} --format jsonl"));
    let readouts: Vec<&Value> = traces.iter().flat_map(|trace| trace["readouts"].as_array().unwrap()).collect();
    assert!(readouts.len() >= 6);
    assert!(
        readouts.iter().all(|readout| readout["prompt"].as_str().unwrap().ends_with("</think>\n\nThe answer is ("))
    );

    lab.write("model/generation_config.json", r#"{"do_sample": true, "repetition_penalty": 1.1}"#);
    lab.refuses("run e.toml", "`repetition_penalty`, which is not supported");
}
