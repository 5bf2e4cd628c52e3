//! The kernels against the CPU backend in awkward shapes, the check at load, and the counts of a pass.

#[path = "../../tests/emulator/mod.rs"]
mod emulator;

use super::{
    benchmark::{Bench, Job, examine_model, llama_8b, slots_for},
    *,
};
use emulator::on_a_gpu;
use serde_json::{Value, json};

/// Gemma 2 has windows and caps, Qwen 3 has norms on its heads, and Phi 3 may turn only part of a head.
fn config(family: &str, (query, key_value, width): (usize, usize, usize), more: Value) -> Config {
    let mut json = json!({
        "model_type": family, "vocab_size": 300, "hidden_size": 2 * query * width, "intermediate_size": 1100,
        "num_hidden_layers": 2, "num_attention_heads": query, "num_key_value_heads": key_value, "head_dim": width,
    });
    json.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Config::parse(&json).unwrap()
}

fn open(config: Config, dtype: DType) -> Result<(Cuda, Vec<Finding>)> {
    Cuda::open(Gpu::find(0).unwrap(), config, dtype, 1)
}

/// With a third of the tolerance that the check at load allows.
#[track_caller]
fn assert_agrees(config: Config, dtype: DType) {
    let (backend, findings) = open(config, dtype).unwrap();
    assert!(backend.replaced.is_empty() && findings.len() == 15);
    assert!(findings.iter().all(|finding| finding.error < finding.tolerance / 3.0), "{dtype:?}: {findings:#?}");
}

#[test]
fn kernels_agree_with_the_cpu_at_the_usual_head_width() {
    on_a_gpu(&[], || assert_agrees(config("qwen3", (4, 1, 128), json!({})), DType::BF16));
}

#[test]
fn kernels_agree_with_the_cpu_on_wide_heads_with_windows_and_caps() {
    let more = json!({"attn_logit_softcapping": 3.0, "query_pre_attn_scalar": 200});
    on_a_gpu(&[], || assert_agrees(config("gemma2", (2, 1, 256), more), DType::F16));
}

#[test]
fn kernels_agree_with_the_cpu_on_awkward_heads() {
    on_a_gpu(&[], || {
        let odd = json!({"hidden_size": 35, "intermediate_size": 27});
        assert_agrees(config("llama", (7, 1, 18), odd.clone()), DType::F16);
        assert_agrees(config("mistral", (3, 3, 18), json!({"sliding_window": 33})), DType::F16);
        assert_agrees(config("llama", (19, 1, 18), json!({})), DType::F16);
        assert_agrees(config("llama", (6, 2, 18), odd), DType::F32);
    });
}

#[test]
fn kernels_agree_with_the_cpu_on_a_gpu_with_less_shared_memory() {
    let config = config("phi3", (2, 2, 96), json!({"partial_rotary_factor": 0.75}));
    on_a_gpu(&[("EMULATOR_CAPABILITY", "89")], || assert_agrees(config, DType::BF16));
}

/// The first four are in attention: a mask that is off by one, a missing wait, a missing barrier and a wrong merge.
#[test]
fn a_fault_in_a_fast_kernel_is_found_at_load_and_its_twin_is_used() {
    for (fault, kernel) in [
        ("key <= after || key > last=>key < after || key > last", Fast::Attend),
        ("wait_for_copies<STAGES - 2>();=>wait_for_copies<STAGES - 1>();", Fast::Attend),
        ("__syncthreads();\n      }\n      start_copies=>__syncwarp();\n      }\n      start_copies", Fast::Attend),
        ("fast_exp2(log_sums[place] - peak)=>expf(log_sums[place] - peak)", Fast::Attend),
        ("x.at[i] * scale * weights.at[i]=>x.at[i] * scale * weights.at[0]", Fast::AddNorm),
    ] {
        let said = on_a_gpu(&[("EMULATOR_FAULT", fault)], || {
            let config = config("gemma2", (2, 1, 16), json!({}));
            let (mut backend, _) = Cuda::open(Gpu::find(0).unwrap(), config.clone(), DType::BF16, 509).unwrap();
            assert_eq!(backend.replaced, [kernel]);
            let probe = probes::Probe::Of(kernel);
            let expected = probe.run(&mut crate::cpu::Cpu::new(config, 509).unwrap(), DType::BF16).unwrap().concat();
            let found = probe.run(&mut backend, DType::BF16).unwrap().concat();
            assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 0.2));
        });
        let warning = format!("the kernel {} differs", kernel.names()[0]);
        assert!(said.as_ref().is_none_or(|said| said.contains(&warning) && said.contains("twin is used")), "{said:?}");
    }
}

#[test]
fn a_fault_in_a_kernel_with_no_twin_refuses_the_gpu() {
    on_a_gpu(&[("EMULATOR_FAULT", "sinf(angle) * gain=>-sinf(angle) * gain")], || {
        let error = open(config("llama", (2, 1, 16), json!({})), DType::F32).err().unwrap().to_string();
        assert!(error.contains("rotate_and_store_plain differs from the CPU"), "{error}");
    });
}

#[test]
fn a_gpu_that_cannot_be_used_gets_one_sentence() {
    for (variables, expected) in [
        (&[("EMULATOR_DRIVER", "11080")], "the NVIDIA driver supports only CUDA 11.8; install one for CUDA 12"),
        (
            &[("EMULATOR_DRIVER", "12040")],
            "the CUDA libraries are version 13, but the NVIDIA driver supports only 12.4",
        ),
        (&[("EMULATOR_NVRTC", "11")], "NVRTC is version 11.0; install the CUDA toolkit, 12 or later"),
        (&[("EMULATOR_CAPABILITY", "75")], "the Emulated GPU has compute capability 7.5, and 8.0"),
        (&[("EMULATOR_GPUS", "0")], "the NVIDIA driver sees no GPU"),
    ] {
        on_a_gpu(variables, || {
            let (device, reason) = crate::Device::detect();
            assert!(device == crate::Device::Cpu && reason.as_ref().unwrap().starts_with(expected), "{reason:?}");
        });
    }
    on_a_gpu(&[], || assert_eq!(crate::Device::detect(), (crate::Device::Cuda(0), None)));
}

/// The output matrix is cut down, since the counts are for the layers.
#[test]
fn a_step_of_llama_8b_takes_10_launches_a_layer_and_little_more_than_the_least_bytes() {
    on_a_gpu(&[("EMULATOR_DRY", "1")], || {
        let jobs = [(192, 512, (1, 0)), (48, 8000, (1, 0)), (192, 2100, (32, 2000))]
            .map(|(rows, length, sharing)| Job { rows, length, sharing });
        let counts = |layers: usize| {
            let config = Config { vocabulary: 256, ..llama_8b(layers).unwrap() };
            let unchecked = Cuda::unchecked(Gpu::find(0).unwrap(), config.clone(), DType::BF16).unwrap();
            let slots = slots_for(&jobs);
            let mut bench = Bench::new(unchecked.with_cache(config.clone(), slots).unwrap(), slots).unwrap();
            jobs.map(|job| {
                let (mut scheduler, _) = bench.prefill(job).unwrap();
                scheduler.active().iter_mut().for_each(|row| row.push(0));
                let before = bench.decoder.backend.stream.traffic();
                assert_eq!(bench.forward(&mut scheduler).unwrap(), job.rows);
                let after = bench.decoder.backend.stream.traffic();
                (after.launches - before.launches, (after.bytes - before.bytes) as f64, job.least_bytes(&config))
            })
        };
        // Where prefixes are shared, the activations are a larger part of what little there is to read.
        for ((one, two), most) in counts(1).into_iter().zip(counts(2)).zip([1.15, 1.15, 1.3]) {
            let (launches, bytes) = (two.0 - one.0, (two.1 - one.1) / (two.2 - one.2));
            assert!((9..=10).contains(&launches) && (1.0..most).contains(&bytes), "{launches}, {bytes}");
        }
    });
}

#[test]
fn the_benchmark_reports_each_kernel_and_each_job() {
    on_a_gpu(&[], || {
        let jobs = [Job { rows: 2, length: 30, sharing: (1, 0) }, Job { rows: 2, length: 160, sharing: (2, 130) }];
        let (config, mut names) = (config("llama", (2, 1, 8), json!({"intermediate_size": 8})), Vec::new());
        examine_model(Gpu::find(0).unwrap(), config, &jobs, &mut |reading| {
            assert!(reading.has_passed && !reading.message.contains("NaN"), "{}", reading.message);
            names.push(reading.name);
            Ok(())
        })
        .unwrap();
        assert_eq!(names[..30], ["kernel"; 30]);
        assert_eq!(names[30..], ["limit", "model", "prefill", "decode", "attention", "resample"]);
    });
}
