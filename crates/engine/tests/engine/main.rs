//! The engine's integration tests, and their shared helpers. `scripts/oracle.py` wrote the fixtures with transformers.

mod behaviour;
mod cuda;
#[path = "../emulator/mod.rs"]
mod emulator;
mod faults;
mod inspection;
mod oracle;
mod overlays;
mod quantised;
mod refusals;
mod resuming;
mod unlearning;

use candle_core::{Device, Tensor};
use domain::{
    Error,
    model::{GenerateRequest, Generation, Message, Model, ReadoutRequest, Role, Sampling, TrainableModel},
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
use throughline_engine::{
    Budget, Checkpoint,
    Device::{Cpu, CpuNeutral, Cuda},
    LoadOptions, LocalModel, ModelMetadata,
};

#[derive(Deserialize)]
struct Expected {
    conversation: Vec<Value>,
    rendered: Option<String>,
    readouts: Vec<ExpectedReadout>,
    generations: Vec<ExpectedGeneration>,
    /// The largest error of transformers itself, computing in the checkpoint's own type.
    rounding: f64,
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

fn families() -> Vec<String> {
    let folders = fs::read_dir(fixture("families")).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir());
    let families: Vec<String> = folders.map(|entry| entry.file_name().display().to_string()).collect();
    assert!(families.len() >= 18);
    families
}

fn expected(name: &str) -> Expected {
    serde_json::from_slice(&fs::read(fixture(&format!("{name}.json"))).unwrap()).unwrap()
}

fn try_load(folder: &Path, options: LoadOptions) -> domain::Result<LocalModel> {
    LocalModel::load(Checkpoint::open(metadata(folder)?)?, options)
}

fn metadata(folder: &Path) -> domain::Result<ModelMetadata> {
    ModelMetadata::open(folder, "2024-03-09T12:00:00Z".parse().unwrap())
}

fn on(device: throughline_engine::Device) -> LoadOptions {
    LoadOptions { device, ..LoadOptions::default() }
}

fn load(folder: &Path) -> LocalModel {
    try_load(folder, on(Cpu)).unwrap()
}

fn greedy(prompt: &str, max_tokens: usize) -> GenerateRequest {
    GenerateRequest { prompt: prompt.into(), max_tokens, ..GenerateRequest::default() }
}

fn query(prompt: &str) -> ReadoutRequest {
    ReadoutRequest { prompt: prompt.into(), candidates: vec![" A".into(), " B".into()], under: None }
}

fn user(content: &str) -> [Message; 1] {
    [Message::user(content)]
}

/// A temporary copy of the bf16 checkpoint, which a test may change.
fn copy() -> TempDir {
    copy_of("bf16")
}

/// A temporary copy of a fixture. The families' checkpoints have no tokenizer, so they get the bf16 checkpoint's.
fn copy_of(name: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::copy(fixture("bf16/tokenizer.json"), folder.path().join("tokenizer.json")).unwrap();
    for file in fs::read_dir(fixture(name)).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    folder
}

fn with_template(source: &str) -> TempDir {
    let folder = copy();
    fs::write(folder.path().join("chat_template.jinja"), source).unwrap();
    folder
}

fn with_setting(file: &str, key: &str, value: Value) -> TempDir {
    set(copy(), file, key, value)
}

fn set(folder: TempDir, file: &str, key: &str, value: Value) -> TempDir {
    let path = folder.path().join(file);
    let mut json: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    json[key] = value;
    fs::write(path, json.to_string()).unwrap();
    folder
}

/// A copy of the bf16 checkpoint whose tensor `name` is the result of `change` on the final norm's weight.
fn with_weight(name: &str, change: impl Fn(&Tensor) -> candle_core::Result<Tensor>) -> TempDir {
    let folder = copy();
    let path = folder.path().join("model.safetensors");
    let mut weights = candle_core::safetensors::load(&path, &Device::Cpu).unwrap();
    weights.insert(name.into(), change(&weights["model.norm.weight"]).unwrap());
    candle_core::safetensors::save(&weights, path).unwrap();
    folder
}

/// Converts a checkpoint to f32. The GPU backends compute in the checkpoint's type, so tight comparisons need f32
/// weights.
fn widen(folder: &Path) {
    for file in fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "safetensors") {
            let mut weights = candle_core::safetensors::load(&file, &Device::Cpu).unwrap();
            weights.values_mut().for_each(|weight| *weight = weight.to_dtype(candle_core::DType::F32).unwrap());
            candle_core::safetensors::save(&weights, file).unwrap();
        }
    }
}
