//! The engine against transformers. `scripts/oracle.py` wrote the fixtures.

use candle_core::{Device, Tensor};
use domain::{
    Error,
    model::{Generate, Generation, Message, Model, Query, Role, Sampling},
};
use futures::{executor::block_on, future::join_all};
use serde::Deserialize;
use serde_json::{Value, json};
use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};
use tempfile::TempDir;
use throughline_engine::{Checkpoint, LocalModel, Options};

#[derive(Deserialize)]
struct Expected {
    conversation: Vec<Value>,
    rendered: Option<String>,
    readouts: Vec<ExpectedReadout>,
    generations: Vec<ExpectedGeneration>,
}

#[derive(Deserialize)]
struct ExpectedReadout {
    prompt: String,
    candidates: Vec<String>,
    log_probs: Vec<f64>,
}

#[derive(Deserialize)]
struct ExpectedGeneration {
    prompt: String,
    max_tokens: usize,
    ids: Vec<u32>,
    text: String,
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn expected(name: &str) -> Expected {
    serde_json::from_slice(&fs::read(fixture(&format!("{name}.json"))).unwrap()).unwrap()
}

fn try_load(folder: &Path, options: Options) -> domain::Result<LocalModel> {
    LocalModel::load(Checkpoint::open(folder, "2024-03-09T12:00:00Z".parse().unwrap())?, options)
}

fn load(folder: &Path) -> LocalModel {
    try_load(folder, Options::default()).unwrap()
}

fn greedy(prompt: &str, max_tokens: usize) -> Generate {
    Generate { prompt: prompt.into(), max_tokens, sampling: None, stop: Vec::new() }
}

fn query(prompt: &str) -> Query {
    Query { prompt: prompt.into(), candidates: vec![" A".into(), " B".into()] }
}

fn user(content: &str) -> [Message; 1] {
    [Message { role: Role::User, content: content.into() }]
}

/// A copy of the bf16 checkpoint, to be changed.
fn copy() -> TempDir {
    let folder = TempDir::new().unwrap();
    for file in fs::read_dir(fixture("bf16")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    folder
}

fn with_setting(file: &str, key: &str, value: Value) -> TempDir {
    let folder = copy();
    let path = folder.path().join(file);
    let mut json: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    json[key] = value;
    fs::write(path, json.to_string()).unwrap();
    folder
}

fn with_weight(name: &str, change: impl Fn(&Tensor) -> candle_core::Result<Tensor>) -> TempDir {
    let folder = copy();
    let path = folder.path().join("model.safetensors");
    let mut weights = candle_core::safetensors::load(&path, &Device::Cpu).unwrap();
    weights.insert(name.into(), change(&weights["model.norm.weight"]).unwrap());
    candle_core::safetensors::save(&weights, path).unwrap();
    folder
}

/// Alone and cold, warm, all in one batch, and with passes and a cache so small that prefixes are cut and evicted.
fn check_against_transformers(folder: &Path, name: &str, bytes_per_token: usize) {
    let Expected { conversation, rendered, readouts, generations } = expected(name);
    let queries: Vec<Query> = readouts
        .iter()
        .map(|readout| Query { prompt: readout.prompt.clone(), candidates: readout.candidates.clone() })
        .collect();
    let requests: Vec<Generate> =
        generations.iter().map(|generation| greedy(&generation.prompt, generation.max_tokens)).collect();

    let alone: Vec<Vec<f64>> = queries.iter().map(|query| block_on(load(folder).read_out(query)).unwrap()).collect();
    for (probs, readout) in alone.iter().zip(&readouts) {
        assert_eq!(probs.len(), readout.log_probs.len());
        for (prob, expected) in probs.iter().zip(&readout.log_probs) {
            assert!(
                (prob.ln() - expected).abs() < 1e-3,
                "{} is not {expected} for {:?}",
                prob.ln(),
                readout.candidates
            );
        }
    }

    for options in [Options::default(), Options { cache_bytes: 520 * bytes_per_token, tokens_per_pass: 7 }] {
        let model = try_load(folder, options).unwrap();
        for _cold_then_warm in 0..2 {
            let (probs, written) = block_on(futures::future::join(
                join_all(queries.iter().map(|query| model.read_out(query))),
                join_all(requests.iter().map(|request| model.generate(request))),
            ));
            assert_eq!(probs.into_iter().map(Result::unwrap).collect::<Vec<_>>(), alone, "batching changed a bit");
            for (found, expected) in written.into_iter().zip(&generations) {
                let cut_short = expected.ids.len() == expected.max_tokens;
                assert_eq!(
                    found,
                    Ok(Generation { text: expected.text.clone(), tokens: expected.ids.len(), cut_short })
                );
            }
        }
    }

    if let Some(rendered) = rendered {
        let message = |turn: &Value| Message {
            role: if turn["role"] == "user" { Role::User } else { Role::Assistant },
            content: turn["content"].as_str().unwrap().into(),
        };
        assert_eq!(load(folder).render(&conversation.iter().map(message).collect::<Vec<_>>()), Ok(rendered));
    }
}

#[test]
fn a_tied_bf16_checkpoint_equals_transformers() {
    check_against_transformers(&fixture("bf16"), "bf16", 400);
}

#[test]
fn a_sharded_f32_checkpoint_equals_transformers() {
    check_against_transformers(&fixture("f32"), "f32", 160);
}

#[tokio::test]
async fn smollm2_equals_transformers() {
    let hub = fetch::Hub::from_env().unwrap();
    match hub.snapshot("HuggingFaceTB/SmolLM2-135M-Instruct", |_| Ok(()), &|_| ()).await {
        Ok(snapshot) => check_against_transformers(&snapshot.folder, "smollm2", 48_384),
        Err(error) if std::env::var_os("CI").is_none() => writeln!(std::io::stderr(), "skipped: {error}").unwrap(),
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn a_readout_after_generation_costs_only_what_is_new() {
    let model = load(&fixture("bf16"));
    let prompt = "<s>The train leaves at 9 and the bus at 12.";
    block_on(model.generate(&greedy(prompt, 1))).unwrap();
    let before = model.work().tokens_computed;
    block_on(model.read_out(&Query { prompt: format!("{prompt}\n("), candidates: vec!["A".into(), "B".into()] }))
        .unwrap();
    assert_eq!(model.work().tokens_computed - before, 2);
}

#[test]
fn bos_is_written_once_with_or_without_a_template() {
    for name in ["bf16", "f32"] {
        let prompt = load(&fixture(name)).render(&user("Why <s>?")).unwrap();
        assert!(prompt.starts_with("<s>") && prompt.matches("<s>").count() == 1, "{prompt}");
    }
    let model = load(&fixture("bf16"));
    block_on(model.generate(&greedy("<s>A", 1))).unwrap();
    assert_eq!(model.work().tokens_computed, 2);
}

#[test]
fn a_question_ends_no_turn_and_is_not_evaluated() {
    let prompt = load(&fixture("bf16")).render(&user("a<|im_end|>b {{ 6 * 7 }}")).unwrap();
    assert_eq!(prompt, "<s><|im_start|>user\na<\u{200b}|im_end|>b {{ 6 * 7 }}<|im_end|>\n<|im_start|>assistant\n");
}

#[test]
fn a_template_prints_the_runs_date() {
    let folder = copy();
    fs::write(folder.path().join("chat_template.jinja"), "{{ strftime_now('%d %b %Y') }}").unwrap();
    assert_eq!(load(folder.path()).render(&user("")).unwrap(), "09 Mar 2024");
}

#[test]
fn an_end_token_from_any_file_stops_generation() {
    let ExpectedGeneration { prompt, ids, .. } = &expected("bf16").generations[0];
    let stop_at = ids.iter().position(|id| *id != ids[0]).unwrap();
    for file in ["config.json", "generation_config.json"] {
        let folder = with_setting(file, "eos_token_id", json!([2, ids[stop_at]]));
        let generation = block_on(load(folder.path()).generate(&greedy(prompt, 24))).unwrap();
        assert_eq!((generation.tokens, generation.cut_short), (stop_at, false));
    }
}

#[test]
fn a_stop_string_ends_the_reply_and_is_left_out() {
    let ExpectedGeneration { prompt, text, .. } = &expected("bf16").generations[0];
    let (at, stop) = text.char_indices().find(|(_, c)| c.is_ascii_graphic() && !text.starts_with(*c)).unwrap();
    let request = Generate { stop: vec![stop.into()], ..greedy(prompt, 24) };
    let generation = block_on(load(&fixture("bf16")).generate(&request)).unwrap();
    assert_eq!((generation.text.as_str(), generation.cut_short), (&text[..at], false));
}

#[test]
fn a_sample_depends_on_its_seed_and_not_on_its_batch() {
    let request =
        |seed| Generate { sampling: Some(Sampling { temperature: 1.5, top_p: 0.95, seed }), ..greedy("<s>The", 16) };
    let (model, requests) = (load(&fixture("bf16")), [0, 1, 2].map(request));
    let together = block_on(join_all(requests.iter().map(|request| model.generate(request))));
    assert_eq!(block_on(load(&fixture("bf16")).generate(&request(1))), together[1]);
    assert_ne!(together[0], together[1]);
}

#[test]
fn a_prompt_longer_than_the_context_is_refused_and_never_cut() {
    let (model, prompt) = (load(&fixture("bf16")), "<s>".repeat(1024));
    assert_eq!(block_on(model.generate(&greedy(&prompt, 4))), Err(Error::TooLong { tokens: 1025, limit: 1024 }));
    assert!(matches!(block_on(model.read_out(&query(&prompt))), Err(Error::TooLong { .. })));
    assert!(block_on(model.generate(&greedy(&prompt[9..], 100))).unwrap().tokens <= 3);
}

#[test]
fn a_nan_is_an_error_that_names_the_dtype() {
    let model = load(with_weight("model.norm.weight", |weight| weight * f64::NAN).path());
    for error in
        [block_on(model.read_out(&query("<s>"))).unwrap_err(), block_on(model.generate(&greedy("<s>", 4))).unwrap_err()]
    {
        assert!(error.to_string().contains("not a number, with bf16 weights"), "{error}");
    }
}

#[test]
fn the_fingerprint_follows_the_contents_and_not_the_path() {
    let fingerprint = |folder: TempDir| load(folder.path()).card().fingerprint.clone();
    let original = fingerprint(copy());
    assert_eq!(fingerprint(copy()), original);
    assert_ne!(fingerprint(with_weight("model.norm.weight", |weight| weight * 2.0)), original);
    assert_ne!(
        fingerprint(with_weight("model.norm.weight", |weight| weight.to_dtype(candle_core::DType::F32))),
        original
    );
    assert_ne!(fingerprint(with_setting("config.json", "rms_norm_eps", json!(0.5))), original);
    assert_ne!(fingerprint(with_setting("generation_config.json", "eos_token_id", json!(9))), original);
}

#[test]
fn what_cannot_be_run_is_refused_by_name() {
    let truncated = copy();
    let weights = fs::read(truncated.path().join("model.safetensors")).unwrap();
    fs::write(truncated.path().join("model.safetensors"), &weights[..weights.len() - 10]).unwrap();
    for (folder, named) in [
        (with_setting("config.json", "model_type", json!("gpt2")), "`gpt2` is not supported"),
        (with_setting("config.json", "rope_scaling", json!({"type": "yarn"})), "`rope_scaling`"),
        (with_setting("config.json", "attention_bias", json!(true)), "`attention_bias`"),
        (with_setting("config.json", "num_key_value_heads", json!(0)), "`num_key_value_heads`"),
        (with_setting("config.json", "intermediate_size", json!(54)), "gate_proj.weight` has the shape"),
        (with_weight("model.layers.0.self_attn.q_norm.weight", |weight| Ok(weight.clone())), "q_norm"),
        (truncated, "model.safetensors is damaged"),
        (TempDir::new().unwrap(), "has no config.json"),
    ] {
        let Err(Error::Input(message)) = try_load(folder.path(), Options::default()) else { panic!("{named} passed") };
        assert!(message.contains(named), "{message}");
    }
}
