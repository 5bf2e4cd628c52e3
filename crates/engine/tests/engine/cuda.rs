//! Tests the CUDA backend against transformers, PEFT and PyTorch, for every family. `emulator` explains how they run
//! without a GPU.
//!
//! The f32 tests, in which rounding cannot hide a bug, use the plain attention kernel. The 16-bit tests use the tensor
//! cores.

use super::{emulator::on_a_gpu, overlays::each_family_in_f32, *};
use throughline_engine::TrainingNeeds;

#[test]
fn in_f32_every_family_equals_transformers() {
    on_a_gpu(&[], || {
        for name in families().iter().map(|family| format!("families/{family}")) {
            let folder = copy_of(&name);
            widen(folder.path());
            oracle::check(folder.path(), &name, on(Cuda(0)), &[7]);
        }
    });
}

#[test]
fn in_16_bits_the_cuda_backend_strays_about_as_far_as_transformers_does() {
    on_a_gpu(&[], || oracle::check_16_bits(Cuda(0)));
}

/// The first two keep their experts in MXFP4, and the others are widened.
#[test]
fn quantised_experts_stay_within_rounding() {
    on_a_gpu(&[], || quantised::check_16_bits(Cuda(0), &["mxfp4", "gguf-gpt-oss", "fp8-rows", "gguf-granitemoe"]));
}

#[test]
fn in_f32_steering_adapters_and_training_equal_pytorchs() {
    on_a_gpu(&[], || {
        each_family_in_f32(Cuda(0), |family, model, expected| {
            overlays::check_one_batch(family, model, expected);
            overlays::check_training(family, model, expected);
        });
    });
}

#[test]
fn in_f32_activations_and_masked_attention_equal_transformers() {
    on_a_gpu(&[], || {
        each_family_in_f32(Cuda(0), |family, model, _| {
            if ["llama3", "gemma3", "gpt-oss"].contains(&family) {
                inspection::check(family, model);
            }
        });
    });
}

/// Only 16 bits use the tensor cores, whose tiles must not show a masked step to a query with a sliding window.
#[test]
fn in_16_bits_masked_attention_stays_near_the_cpus() {
    on_a_gpu(&[], || {
        ["llama2", "mistral"].into_iter().for_each(|family| inspection::check_masking_on(Cuda(0), family))
    });
}

#[test]
fn in_f32_unlearning_equals_pytorchs() {
    on_a_gpu(&[], || each_family_in_f32(Cuda(0), unlearning::check_five_iterations));
}

#[test]
fn in_16_bits_unlearning_shows_small_updates_and_only_those() {
    on_a_gpu(&[], || unlearning::check_small_updates(Cuda(0)));
}

/// The bound is three times transformers' own largest error in the checkpoint's type.
#[test]
fn in_16_bits_steering_adapters_and_training_stay_within_rounding() {
    on_a_gpu(&[], || {
        for family in ["llama2", "gemma2", "qwen3", "olmo3", "gpt-oss"] {
            let (name, overlay_case) = (format!("families/{family}"), overlays::Expected::of(family));
            let model = try_load(copy_of(&name).path(), on(Cuda(0))).unwrap();
            let overlays =
                [overlay_case.steering(1.0), model.open_adapter("m", &fixture(&format!("overlays/{family}"))).unwrap()];
            let read = block_on(join_all(overlays.iter().map(|overlay| overlay_case.read(&model, Some(overlay)))));
            let actual = [read.concat(), overlays::three_steps(family, &model, &overlay_case).0].concat();
            let (wanted, bound) = (
                [overlay_case.steered, overlay_case.adapted, overlay_case.losses].concat(),
                3.0 * expected(&name).rounding,
            );
            assert_eq!(actual.len(), wanted.len());
            assert!(actual.iter().zip(&wanted).all(|(a, b)| (a - b).abs() < bound), "{family}: {actual:?}, {wanted:?}");
        }
    });
}

#[test]
fn running_out_of_memory_shrinks_the_passes_and_loses_no_token() {
    let stderr = on_a_gpu(&[("EMULATOR_MOST_ROWS", "40")], || {
        let sampled = |seed: u64| GenerateRequest {
            sampling: Some(Sampling { temperature: 1.0, top_p: 0.9, top_k: None, seed }),
            ..greedy(&format!("{seed} and then {}", "the train ".repeat(seed as usize % 4)), 4)
        };
        let requests = Vec::from_iter((0..60).map(sampled));
        let write = |device| {
            let model = try_load(&fixture("f32"), on(device)).unwrap();
            block_on(futures::future::try_join_all(requests.iter().map(|request| model.generate(request)))).unwrap()
        };
        assert_eq!(write(Cuda(0)), write(Cpu));
    });
    assert!(stderr.is_none_or(|stderr| stderr.contains("the GPU ran out of memory, so passes are limited")));
}

/// Llama 3's fixture in f32, with memory set aside to keep a training pass's activations.
fn loaded_for_training() -> LocalModel {
    let (folder, needs) = (copy_of("families/llama3"), TrainingNeeds { longest: 100, rank: 8, retained: Some(4) });
    widen(folder.path());
    try_load(folder.path(), LoadOptions { training: Some(needs), ..on(Cuda(0)) }).unwrap()
}

/// The check at load launches `gate_back` once, so the failure comes in the middle of a later backward pass.
#[test]
fn training_and_unlearning_that_run_out_of_memory_keep_fewer_activations_and_lose_nothing() {
    on_a_gpu(&[("EMULATOR_FAILS", "gate_back:2:,5,")], || {
        overlays::check_training("llama3", &loaded_for_training(), &overlays::Expected::of("llama3"));
    });
    on_a_gpu(&[("EMULATOR_FAILS", "gate_back:2:,3,")], || {
        unlearning::check_five_iterations("llama3", &loaded_for_training(), &overlays::Expected::of("llama3"));
    });
}

#[test]
fn training_that_cannot_shrink_says_what_to_do_and_resumes_from_its_last_step() {
    on_a_gpu(&[("EMULATOR_FAILS", "gate_back:2:,6,7,")], || {
        let (model, root, expected) =
            (loaded_for_training(), TempDir::new().unwrap(), overlays::Expected::of("llama3"));
        let request = || expected.fine_tune_request(Default::default());
        let error = overlays::train(&model, request(), root.path()).unwrap_err().to_string();
        assert!(error.starts_with("the GPU ran out of memory; stop other programs"), "{error}");
        let resumed = overlays::train(&model, request(), root.path()).unwrap();
        assert_eq!(resumed[0].losses.len(), 3, "two steps were done before the failure");
    });
}
