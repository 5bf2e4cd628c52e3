//! Tests unlearning against PyTorch, and that it leaves the original model unchanged.

use super::{
    overlays::{assert_near, each_family_on_both_backends},
    *,
};
use domain::{
    model::{
        overlay::Overlay,
        unlearning::{Npo, Passage, UnlearnRequest, UnlearnResult},
    },
    parse::steps::Span,
};
use futures::{FutureExt, future::join};

#[derive(Deserialize)]
pub struct Expected {
    forget: Passage,
    words: Vec<Span>,
    targets: usize,
    retain: Vec<Passage>,
    npo: Npo,
    /// The outcomes with no overlay, with steering, and with an adapter.
    outcomes: [Outcome; 3],
}

#[derive(Deserialize)]
struct Outcome {
    losses: Vec<f64>,
    log_probs: Vec<f64>,
    checks: Vec<Vec<f64>>,
    text: String,
}

pub fn case(family: &str, overlay: Option<&Overlay>) -> (UnlearnRequest, Expected) {
    let expected: Expected =
        serde_json::from_slice(&fs::read(fixture(&format!("unlearning/{family}.json"))).unwrap()).unwrap();
    let (asked, Expected { forget, words, retain, npo, .. }) = (overlays::Expected::of(family), &expected);
    let under = overlay.map(|overlay| overlay.request_for(&asked.prompt));
    let write = Some(GenerateRequest { under: under.clone(), ..greedy(&asked.prompt, 6) });
    let checks = vec![(1, ReadoutRequest { prompt: asked.text.into(), candidates: asked.candidates, under })];
    let (forget, words, retain, overlay) = (forget.clone(), words.clone(), retain.clone(), overlay.cloned());
    (UnlearnRequest { forget, words, retain, npo: *npo, overlay, checks, write }, expected)
}

pub fn check_five_iterations(family: &str, model: &LocalModel, overlay_case: &overlays::Expected) {
    if ["granitemoe", "qwen3-moe", "gpt-oss"].contains(&family) {
        let refusal = block_on(model.unlearn(&case("llama3", None).0)).unwrap_err().to_string();
        return assert!(refusal.contains("a mixture of experts has one for each expert"), "{refusal}");
    }
    let adapter = model.open_adapter("m", &fixture(&format!("overlays/{family}"))).unwrap();
    for (index, overlay) in [None, Some(&overlay_case.steering(1.0)), Some(&adapter)].into_iter().enumerate() {
        let (request, expected) = case(family, overlay);
        assert_eq!(model.count_targets(&request.forget, &request.words).unwrap(), expected.targets);
        let UnlearnResult { log_prob, iterations, written } = block_on(model.unlearn(&request)).unwrap().unwrap();
        let (expected, name) = (&expected.outcomes[index], format!("{family}, {index}"));
        assert!((iterations[0].loss - 13.8629).abs() < 1e-4 && iterations.len() == 5);
        assert_near(&Vec::from_iter(iterations.iter().map(|each| each.loss)), &expected.losses, &name);
        let log_probs: Vec<f64> = [log_prob].into_iter().chain(iterations.iter().map(|each| each.log_prob)).collect();
        assert_near(&log_probs, &expected.log_probs, &name);
        let checks: Vec<f64> = iterations.iter().flat_map(|each| &each.checks[0]).map(|prob| prob.ln()).collect();
        assert_near(&checks, &expected.checks.concat(), &name);
        assert_eq!(written.unwrap().text, expected.text, "{name}");
    }
}

#[test]
fn five_iterations_equal_pytorchs_alone_steered_and_under_an_adapter() {
    each_family_on_both_backends(check_five_iterations);
}

/// Checks that in 16 bits a learning rate of 0 changes nothing, and that an update far smaller than the weights'
/// rounding has the same effect as on the CPU.
pub fn check_small_updates(device: throughline_engine::Device) {
    for family in ["llama2", "llama3"] {
        let (folder, (request, _)) = (copy_of(&format!("families/{family}")), case(family, None));
        let (cpu, model) = (load(folder.path()), try_load(folder.path(), on(device)).unwrap());
        let unlearn = |model: &LocalModel, learning_rate: f64| {
            let request = UnlearnRequest { npo: Npo { learning_rate, ..request.npo }, write: None, ..request.clone() };
            block_on(model.unlearn(&request)).unwrap().unwrap()
        };
        let (query, UnlearnResult { log_prob, iterations, .. }) = (&request.checks[0].1, unlearn(&model, 0.0));
        let before = block_on(model.read_out(query)).unwrap();
        assert!(iterations.iter().all(|each| each.log_prob == log_prob), "{family}");
        assert!(iterations.iter().all(|each| each.checks[0] == before), "{family}: {before:?}, {iterations:?}");

        let [actual, expected] = [&model, &cpu]
            .map(|model| unlearn(model, 3e-4))
            .map(|result| result.iterations[4].log_prob - result.log_prob);
        assert!(expected < 0.0 && (actual / expected - 1.0).abs() < 0.25, "{family}: {actual} is not {expected}");
    }
}

#[test]
fn in_16_bits_the_candle_backend_shows_small_updates_and_only_those() {
    check_small_updates(CpuNeutral);
}

#[test]
fn during_and_after_an_unlearning_a_cancel_and_a_failure_the_original_gives_the_same_bits() {
    let folder = copy_of("families/llama3");
    let (model, untouched, (request, _)) = (load(folder.path()), load(folder.path()), case("llama3", None));
    // Each prompt is new, so that it is computed and not found in the prefix cache.
    let fresh = |model: &LocalModel, number: usize| {
        let prompt = format!("{number} and then");
        block_on(join(model.log_probs(&query(&prompt)), model.generate(&greedy(&prompt, 30))))
    };
    let alone = block_on(model.unlearn(&request)).unwrap();
    assert_eq!(fresh(&model, 1), fresh(&untouched, 1));

    // A long generation from the original weights shares its passes with the unlearning's checks.
    let long = greedy("2 and then", 200);
    let (together, written) = block_on(join(model.unlearn(&request), model.generate(&long)));
    assert_eq!((together.unwrap(), written), (alone.clone(), block_on(untouched.generate(&long))));

    let endless = UnlearnRequest { npo: Npo { iterations: 1000, ..request.npo }, ..request.clone() };
    let (mut cancelled, before) = (model.unlearn(&endless), model.work().tokens_computed);
    while model.work().tokens_computed < before + 1000 {
        assert!(cancelled.as_mut().now_or_never().is_none());
    }
    drop(cancelled);
    assert_eq!(fresh(&model, 3), fresh(&untouched, 3));

    let diverging = UnlearnRequest { npo: Npo { learning_rate: 1e30, ..request.npo }, ..request.clone() };
    assert_eq!(block_on(model.unlearn(&diverging)), Ok(None));
    assert_eq!(fresh(&model, 4), fresh(&untouched, 4));
    assert_eq!(block_on(model.unlearn(&request)).unwrap(), alone);
}

#[test]
fn unlearning_with_no_room_for_activations_gives_the_same_bits_and_too_little_memory_is_refused() {
    let (folder, (request, _)) = (copy_of("families/gemma2"), case("gemma2", None));
    let lessons = Some(throughline_engine::TrainingNeeds { longest: 100, rank: 0, retained: Some(2) });
    let roomy = LoadOptions { training: lessons, ..on(Cpu) };
    let [stored, recomputed] =
        [roomy, on(Cpu)].map(|options| block_on(try_load(folder.path(), options).unwrap().unlearn(&request)));
    assert!(stored == recomputed && stored.unwrap().is_some());

    let metadata = metadata(folder.path()).unwrap();
    let memory = Budget::new(&metadata, &on(Cpu)).unwrap().memory;
    let free_bytes = Some(memory.weights + memory.working + 100_000);
    assert!(Budget::new(&metadata, &LoadOptions { free_bytes, ..on(Cpu) }).is_ok());
    let refusal = Budget::new(&metadata, &LoadOptions { free_bytes, ..roomy }).err().unwrap().to_string();
    assert!(refusal.contains("training takes"), "{refusal}");
}
