//! Tests residual streams, masked attention, attention weights and residual steering against transformers' hooks.
//! `scripts/inspection.py` computed the expected values.

use super::{overlays::each_family_on_both_backends, *};
use domain::{
    model::{
        inspection::{InspectRequest, InspectableModel},
        overlay::Overlay,
    },
    parse::steps::Span,
};

#[derive(Deserialize)]
struct Expected {
    prompt: String,
    text: String,
    spans: Vec<Span>,
    /// `residuals` has every number whose index is a multiple of this.
    stride: usize,
    residuals: Vec<Vec<f64>>,
    effects: Vec<Vec<f64>>,
    gap: usize,
    received: Vec<Vec<Vec<f64>>>,
    shift: Vec<f32>,
    candidates: Vec<String>,
    steered: Vec<f64>,
}

impl Expected {
    fn of(name: &str) -> Self {
        serde_json::from_slice(&fs::read(fixture(&format!("inspection/{name}.json"))).unwrap()).unwrap()
    }

    fn request(&self, overlay: Option<&Overlay>) -> InspectRequest {
        let under = overlay.map(|overlay| overlay.request_for(&self.prompt));
        InspectRequest { text: self.text.clone(), spans: self.spans.clone(), under }
    }
}

/// Each value must be within 0.2% of the expected one, or within `floor` of it.
#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], floor: f64, name: &str) {
    assert_eq!(actual.len(), expected.len(), "{name}");
    for (actual, expected) in actual.iter().zip(expected) {
        assert!((actual - expected).abs() <= floor.max(2e-3 * expected.abs()), "{name}: {actual} is not {expected}");
    }
}

/// Sends every kind of request together. A family's values are under its adapter, and so test that too.
pub fn check(name: &str, model: &LocalModel) {
    let (expected, folder) = (Expected::of(name), fixture(&format!("overlays/{name}")));
    let adapter = folder.is_dir().then(|| model.open_adapter("m", &folder).unwrap());
    let (request, all) = (expected.request(adapter.as_ref()), Vec::from_iter(0..expected.spans.len()));
    let steered = ReadoutRequest {
        prompt: expected.text.as_str().into(),
        candidates: expected.candidates.clone(),
        under: Some(Overlay::residual_shift(0, expected.shift.clone(), adapter).request_for(&expected.prompt)),
    };
    let (residuals, effects, received, steered) = block_on(futures::future::join4(
        model.residuals(&request),
        model.masking_effects(&request, &all),
        model.attention_received(&request, expected.gap),
        model.log_probs(&steered),
    ));
    let sampled = residuals.unwrap().into_iter().flat_map(|values| values.into_iter().step_by(expected.stride));
    assert_close(&Vec::from_iter(sampled.map(f64::from)), &expected.residuals.concat(), 1e-3, name);
    assert_close(&effects.unwrap().concat(), &expected.effects.concat(), 2e-5, name);
    assert_close(&received.unwrap().concat().concat(), &expected.received.concat().concat(), 1e-7, name);
    assert_close(&steered.unwrap(), &expected.steered, 1e-3, name);
}

/// Compares masking in the checkpoint's own 16 bits with the CPU's.
pub fn check_masking_on(device: throughline_engine::Device, family: &str) {
    let (folder, request) = (copy_of(&format!("families/{family}")), Expected::of(family).request(None));
    let [actual, expected] = [device, Cpu].map(|device| {
        block_on(try_load(folder.path(), on(device)).unwrap().masking_effects(&request, &[0, 4])).unwrap().concat()
    });
    let largest = expected.iter().copied().fold(0.0, f64::max);
    assert_close(&actual, &expected, 0.03 * largest, family);
}

#[test]
fn every_family_equals_transformers() {
    each_family_on_both_backends(|family, model, _| check(family, model));
}

#[test]
fn masking_changes_nothing_for_other_requests_and_shares_each_prefix() {
    let (folder, expected) = (copy_of("families/mistral"), Expected::of("mistral"));
    let (request, write) = (expected.request(None), greedy(&expected.text, 30));
    let tokens = load(folder.path()).count_tokens(&expected.text).unwrap() as u64;
    let memory = Budget::new(&metadata(folder.path()).unwrap(), &on(Cpu)).unwrap().memory;
    // The cache cannot hold both requests, so the generation is preempted.
    let cache_bytes = Some((tokens + 40) * memory.cache / memory.cache_tokens);
    let tight = try_load(folder.path(), LoadOptions { cache_bytes, ..on(Cpu) }).unwrap();
    let mask_later = async {
        tight.residuals(&request).await?;
        tight.masking_effects(&request, &[1, 6]).await
    };
    let (written, effects) = block_on(futures::future::join(tight.generate(&write), mask_later));

    let roomy = load(folder.path());
    let all = block_on(roomy.masking_effects(&request, &Vec::from_iter(0..8))).unwrap();
    let after = |span: &Span| tokens - roomy.count_tokens(&expected.text[..span.end]).unwrap() as u64;
    let suffixes: u64 = expected.spans.iter().map(|span| after(span).saturating_sub(1)).sum();
    assert_eq!(roomy.work().tokens_computed, tokens - 1 + suffixes);
    assert_eq!(effects.unwrap(), [all[1].clone(), all[6].clone()]);
    assert_eq!(written.unwrap(), block_on(roomy.generate(&write)).unwrap());
}

#[test]
fn a_text_past_the_context_is_too_long() {
    let (model, text) = (load(&fixture("bf16")), "<s>".repeat(5000));
    let request = InspectRequest { spans: vec![3..6, 6..text.len()], text, under: None };
    assert!(matches!(block_on(model.residuals(&request)), Err(Error::TooLong { .. })));
    assert!(matches!(block_on(model.masking_effects(&request, &[0])), Err(Error::TooLong { .. })));
    assert!(matches!(block_on(model.attention_received(&request, 1)), Err(Error::TooLong { .. })));
}
