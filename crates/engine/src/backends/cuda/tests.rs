//! Tests of the CUDA kernels against the CPU backend in awkward shapes, of the check at load, and of the launches and
//! bytes that a pass takes.

#[path = "../../../tests/emulator/mod.rs"]
mod emulator;

use super::*;
use crate::{
    backends::CpuBackend,
    benchmark::{Benchmark, Workload, benchmark_model, llama_8b, slots_for},
    sampling::{Draw, Wanted},
};
use domain::seed::SeededRng;
use emulator::on_a_gpu;
use serde_json::{Value, json};

/// A small configuration. The family selects the features under test: Gemma 2 has sliding windows and soft caps, Qwen 3
/// normalises its heads, and Phi 3 may rotate only part of a head.
fn config(family: &str, (query, key_value, width): (usize, usize, usize), more: Value) -> Config {
    let mut json = json!({
        "model_type": family, "vocab_size": 300, "hidden_size": 2 * query * width, "intermediate_size": 1100,
        "num_hidden_layers": 2, "num_attention_heads": query, "num_key_value_heads": key_value, "head_dim": width,
    });
    json.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Config::parse(&json).unwrap()
}

fn open(config: Config, dtype: DType) -> Result<(CudaBackend, Vec<KernelCheck>)> {
    CudaBackend::open(Gpu::find(0).unwrap(), config, dtype, 1)
}

/// Asserts that every kernel is within a third of the tolerance that the check at load allows.
#[track_caller]
fn assert_agrees(config: Config, dtype: DType) {
    let (backend, checks) = open(config, dtype).unwrap();
    assert!(backend.replaced.is_empty() && checks.len() == 17);
    assert!(checks.iter().all(|check| check.error < check.tolerance / 3.0), "{dtype:?}: {checks:#?}");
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

/// The expected tokens come from sorting the whole vocabulary, in f64.
#[test]
fn the_gpu_samples_the_token_that_sorting_gives() {
    on_a_gpu(&[], || {
        let backend = CudaBackend::unchecked(Gpu::find(0).unwrap(), config("llama", (2, 1, 16), json!({})), DType::F32);
        let (backend, mut rng) = (backend.unwrap(), SeededRng::new(&"samples"));
        let read = |logits: &[f32], temperature: f32, wanted| {
            let rows = backend.upload_rows(logits, 1, logits.len()).unwrap();
            Some(backend.read_logits(&rows, &[temperature], &[LogitsQuery { position: 0, wanted }]).unwrap()?[0])
        };
        for case in 0..60 {
            // With 4,500 tokens, one warp handles several 128-token blocks. `levels` is the number of possible logit
            // values: 7 makes many tokens tie, and 1 makes them all tie.
            let (vocabulary, levels) = ([1, 127, 300, 4500][case % 4], [1, 7, 1 << 20][case % 3]);
            let (spread, temperature) = (60.0 * rng.unit(), 0.1 + rng.unit() as f32);
            let logit = |_| (spread * (rng.below(levels) as f64 / levels as f64).powi(9) - 9.0) as f32;
            let logits: Vec<f32> = (0..vocabulary).map(logit).collect();
            let settings = [(None, 1.0), (None, 0.9317), (Some(40), 1.0), (Some(20), 0.61), (Some(usize::MAX), 1e-9)];
            let (top_k, top_p) = settings[case % 5];
            let draw = Draw { top_k, top_p, uniform: rng.unit() };

            let mut order = Vec::from_iter(0..vocabulary);
            if draw.truncates() {
                order.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
            }
            order.truncate(top_k.unwrap_or(vocabulary));
            let (mut running, mut sum) = (Vec::new(), 0.0);
            for &token in &order {
                sum += (f64::from(logits[token]) / f64::from(temperature)).exp();
                running.push(sum);
            }
            let kept = running[running.partition_point(|&so_far| so_far < top_p * sum)];
            let expected = order[running.partition_point(|&so_far| so_far <= kept * draw.uniform)] as u32;
            let sampled = read(&logits, temperature, Wanted::Sample(draw));
            assert!(matches!(sampled, Some(Reading::Token(token)) if token == expected), "case {case}");
        }
        for damaged in [f32::NAN, f32::INFINITY] {
            let logits = [vec![0.0; 299], vec![damaged]].concat();
            assert!(read(&logits, 0.0, Wanted::TopToken).is_none() && read(&logits, 1.0, Wanted::LogProb(0)).is_none());
        }
    });
}

/// The first four planted faults are in attention: a mask that is off by one, a missing wait, a missing barrier and a
/// wrong merge.
#[test]
fn a_fault_in_a_fast_kernel_is_found_at_load_and_its_twin_is_used() {
    for (fault, kernel) in [
        ("key <= after || key > last=>key < after || key > last", FastKernel::Attend),
        ("wait_for_copies<STAGES - 2>();=>wait_for_copies<STAGES - 1>();", FastKernel::Attend),
        (
            "__syncthreads();\n      }\n      start_copies=>__syncwarp();\n      }\n      start_copies",
            FastKernel::Attend,
        ),
        ("fast_exp2(log_sums[place] - peak)=>expf(log_sums[place] - peak)", FastKernel::Attend),
        ("x.at[i] * scale * weights.at[i]=>x.at[i] * scale * weights.at[0]", FastKernel::AddNorm),
        ("query.top_p * kept.weight=>kept.weight", FastKernel::ReadLogits),
    ] {
        let stderr = on_a_gpu(&[("EMULATOR_FAULT", fault)], || {
            let config = config("gemma2", (2, 1, 16), json!({}));
            let (mut backend, _) = CudaBackend::open(Gpu::find(0).unwrap(), config.clone(), DType::BF16, 509).unwrap();
            assert_eq!(backend.replaced, [kernel]);
            let probe = probes::Probe::Of(kernel);
            let expected = probe.run(&mut CpuBackend::new(config, 509).unwrap(), DType::BF16).unwrap().concat();
            let actual = probe.run(&mut backend, DType::BF16).unwrap().concat();
            assert!(actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() < 0.2));
        });
        let warning = format!("the kernel {} differs", kernel.names()[0]);
        assert!(
            stderr.as_ref().is_none_or(|stderr| stderr.contains(&warning) && stderr.contains("twin is used")),
            "{stderr:?}"
        );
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

/// The vocabulary is made small, since only the layers' launches and bytes are counted.
#[test]
fn a_step_of_llama_8b_takes_10_launches_a_layer_and_little_more_than_the_least_bytes() {
    on_a_gpu(&[("EMULATOR_DRY", "1")], || {
        let workloads = [(192, 512, (1, 0)), (48, 8000, (1, 0)), (192, 2100, (32, 2000))]
            .map(|(rows, length, sharing)| Workload { rows, length, sharing });
        let counts = |layers: usize| {
            let config = Config { vocabulary: 256, ..llama_8b(layers).unwrap() };
            let unchecked = CudaBackend::unchecked(Gpu::find(0).unwrap(), config.clone(), DType::BF16).unwrap();
            let slots = slots_for(&workloads);
            let mut bench = Benchmark::new(unchecked.with_cache(config.clone(), slots).unwrap(), slots).unwrap();
            workloads.map(|workload| {
                let (mut scheduler, _) = bench.prefill(workload).unwrap();
                scheduler.active().iter_mut().for_each(|row| row.push(0));
                let before = bench.decoder.backend.stream.traffic();
                assert_eq!(bench.forward(&mut scheduler).unwrap(), workload.rows);
                let after = bench.decoder.backend.stream.traffic();
                (after.launches - before.launches, (after.bytes - before.bytes) as f64, workload.min_bytes(&config))
            })
        };
        // With shared prefixes there are fewer keys to read, so activations are a larger share of the bytes and the
        // bound is looser.
        for ((one, two), max_ratio) in counts(1).into_iter().zip(counts(2)).zip([1.15, 1.15, 1.3]) {
            let (launches, bytes) = (two.0 - one.0, (two.1 - one.1) / (two.2 - one.2));
            assert!((9..=10).contains(&launches) && (1.0..max_ratio).contains(&bytes), "{launches}, {bytes}");
        }
    });
}

#[test]
fn the_benchmark_reports_each_kernel_and_each_workload() {
    on_a_gpu(&[], || {
        let workloads =
            [Workload { rows: 2, length: 30, sharing: (1, 0) }, Workload { rows: 2, length: 160, sharing: (2, 130) }];
        let (config, mut names) = (config("llama", (2, 1, 8), json!({"intermediate_size": 8})), Vec::new());
        benchmark_model(Gpu::find(0).unwrap(), config, &workloads, &mut |line| {
            assert!(line.has_passed && !line.message.contains("NaN"), "{}", line.message);
            names.push(line.name);
            Ok(())
        })
        .unwrap();
        assert_eq!(names[..34], ["kernel"; 34]);
        assert_eq!(names[34..], ["limit", "model", "prefill", "decode", "attention", "resample"]);
    });
}
