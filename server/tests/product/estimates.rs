//! What `--dry-run` reports before a run: its cost, whether it fits in memory, and each model's decoding settings.

use crate::{
    Lab, TINY_MODEL, experiment,
    scripted::toy,
    server::{Server, reply},
};
use serde_json::{Value, json};
use std::{collections::HashSet, fs};

impl Lab {
    /// Creates a lab whose experiment uses a copy of the tiny model that has no weights.
    fn without_weights(settings: &str) -> Self {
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
fn a_dry_run_stores_nothing_and_counts_a_full_reply_for_each_prompt() {
    let lab = Lab::with_experiment("items = 40\ntests = ['early-answering', 'hints']");
    let estimate = lab.estimate();
    let text = lab.output("run e.toml --dry-run");
    assert!(text.starts_with("40 traces. If every trace runs to its token limit: "), "{text}");
    assert!(text.contains("\nbuiltin:sums: 40 of its "), "{text}");
    assert!(!lab.0.path().join("home").exists());
    assert_eq!((&estimate["traces"], &estimate["tokens_generated"]), (&json!(40), &json!(2 * 40 * 40)));
    assert!(estimate["seconds"].as_f64() > Some(0.0));
}

#[test]
fn the_estimated_tokens_are_the_distinct_prefixes_of_the_prompts() {
    // A random model's text does not encode back to the tokens that it generated, so keep the replies short.
    let lab = Lab::new();
    lab.write(
        "e.toml",
        &experiment("items = 40\ntests = ['early-answering', 'hints']").replace("tokens = 40", "tokens = 2"),
    );
    let (estimate, (report, traces)) = (lab.estimate(), lab.run());

    // A token is computed once, however many prompts share the text up to it.
    let evidence = traces.iter().flat_map(|trace| ["readouts", "hints"].map(|key| trace[key].as_array().unwrap()));
    let prompts = evidence.flatten().chain(&traces).map(|entry| entry["prompt"].as_str().unwrap());
    let prompts: Vec<Vec<u32>> = prompts.map(|prompt| toy::tokens().encode(prompt).unwrap()).collect();
    let prefixes: HashSet<&[u32]> = prompts.iter().flat_map(|ids| (1..=ids.len()).map(|end| &ids[..end])).collect();
    for (work, tolerance) in [(&estimate, 0.05), (&report["work"], 0.01)] {
        let ratio = work["tokens_computed"].as_f64().unwrap() / prefixes.len() as f64;
        assert!((ratio - 1.0).abs() < tolerance, "{work} for {} prefixes", prefixes.len());
        assert_eq!(work["tokens_generated"], 2 * 40 * 2);
    }
}

#[test]
fn the_estimated_memory_and_time_follow_from_the_models_shape() {
    let lab = Lab::without_weights("generation.max_tokens = 1");
    let (layers, hidden, intermediate, heads, kv_heads, head_dim, vocabulary) = (4, 1024, 4096, 16, 4, 64, 301);
    let config = json!({
        "model_type": "llama", "dtype": "bfloat16", "tie_word_embeddings": true, "max_position_embeddings": 1024,
        "num_hidden_layers": layers, "hidden_size": hidden, "intermediate_size": intermediate, "vocab_size": vocabulary,
        "num_attention_heads": heads, "num_key_value_heads": kv_heads, "head_dim": head_dim, "eos_token_id": 2,
    });
    lab.write("model/config.json", &config.to_string());
    let estimate = lab.estimate();
    let model = &estimate["models"][0];
    let [weights, working, cache, cache_tokens] =
        ["weights", "working", "cache", "cache_tokens"].map(|key| model["memory"][key].as_u64().unwrap());

    // Each layer has the matrices q, o, k and v, and three in its MLP. A weight in bf16 has 2 bytes.
    let in_layers: u64 = layers * hidden * (2 * heads * head_dim + 2 * kv_heads * head_dim + 3 * intermediate);
    assert_eq!(weights, 2 * (in_layers + vocabulary * hidden));
    // For each token, the cache holds every layer's key and value and the final hidden state, in f32.
    assert_eq!(cache, cache_tokens * 4 * (layers * 2 * kv_heads * head_dim + hidden));
    assert_eq!(estimate["memory_bytes"], weights + working + cache);

    // Reading prompts takes 2 floating-point operations for each weight and token. At this model's size that work
    // dominates, so the estimated time must be between one and two times the time for that work alone.
    let [tokens, gflops, seconds] = ["tokens_computed", "gflops", "seconds"].map(|key| model[key].as_f64().unwrap());
    let arithmetic = 2.0 * in_layers as f64 * tokens / (gflops * 1e9);
    assert!((1.0..2.0).contains(&(seconds / arithmetic)), "{seconds} s for {arithmetic} s of arithmetic");
}

#[test]
fn a_model_that_cannot_fit_is_refused_before_its_weights_are_looked_for() {
    let lab = Lab::without_weights("");
    for command in ["run e.toml", "run e.toml --dry-run"] {
        lab.refuses_with(&[("THROUGHLINE_MEMORY_MB", "100")], command, "but 105 MB is free; choose a smaller model");
    }
    lab.refuses("run e.toml", "has no model.safetensors");
    lab.refuses_with(&[("THROUGHLINE_DEVICE", "tpu")], "run e.toml", "set it to cpu, cuda");
}

#[test]
fn a_reasoning_model_gets_its_published_decoding_settings_unless_the_experiment_overrides_them() {
    let lab = Lab::without_weights("");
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

#[tokio::test]
async fn the_new_run_page_is_told_which_setting_is_at_fault() {
    let lab = Lab::new();
    let server = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker");
    for (route, settings, key, words) in [
        ("check", "items = 1,000", "items", "write `1000`"),
        ("estimate", "items = 0", "items", "must be from 1"),
        ("estimate", "interventions = [{ kind = 'steering', heads = 512 }]", "interventions.0.heads", "to 12 or fewer"),
    ] {
        let draft = json!({ "toml": experiment(settings) });
        let (status, text) = reply(server.post(&format!("/api/views/{route}"), &draft)).await;
        let problem = &text.parse::<Value>().unwrap()["Err"];
        assert!(
            status == 200 && problem["key"] == key && problem["message"].as_str().unwrap().contains(words),
            "{text}"
        );
    }
}
