//! Tests of the CUDA kernels against the CPU backend in awkward shapes, and of the check at load. `counts` has the
//! launches, bytes and memory of real models' shapes.

mod counts;
#[path = "../../../../tests/emulator/mod.rs"]
mod emulator;

use super::*;
use crate::{
    backends::CpuBackend,
    benchmark::{BenchmarkPlan, Workload, shapes},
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
    // In f32, attention has no fast kernel.
    let expected = 21 + 2 * usize::from(config.has_experts()) - usize::from(dtype == DType::F32);
    let (backend, checks) = open(config, dtype).unwrap();
    assert!(backend.replaced.is_empty() && checks.len() == expected, "{dtype:?}: {checks:#?}");
    let near = Vec::from_iter(checks.iter().filter(|check| check.error >= check.tolerance / 3.0));
    assert!(near.is_empty(), "{} in {dtype:?}: {near:?}", backend.config.model_type);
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

/// gpt-oss has sinks, biases, a clamped gate, and a softmax over the chosen experts alone. With sizes that are
/// multiples of 64, the check also tries MXFP4.
fn small_gpt_oss(hidden: usize) -> Config {
    config("gpt_oss", (2, 1, 16), json!({"hidden_size": hidden, "intermediate_size": 64, "num_local_experts": 40}))
}

#[test]
fn kernels_agree_with_the_cpu_on_experts_sinks_and_norms_over_all_heads() {
    on_a_gpu(&[], || {
        assert_agrees(small_gpt_oss(192), DType::BF16);
        let odd = json!({"hidden_size": 35, "moe_intermediate_size": 83, "num_experts": 7, "num_experts_per_tok": 3});
        assert_agrees(config("qwen3_moe", (2, 1, 18), odd), DType::F16);
        assert_agrees(config("olmo3", (18, 2, 18), json!({"hidden_size": 32})), DType::F16);
    });
}

#[test]
#[ignore = "slow"]
fn kernels_agree_with_the_cpu_in_the_shapes_of_published_models() {
    on_a_gpu(&[], || {
        for shape in shapes::ALL {
            [DType::BF16, DType::F16].into_iter().for_each(|dtype| assert_agrees(shape.with_layers(4).unwrap(), dtype));
        }
    });
}

/// Each rank must still get an expert, or the pick's row would be whatever its memory held before.
#[test]
fn a_nan_in_the_router_reaches_only_its_own_tokens_output() {
    on_a_gpu(&[], || {
        let backend = CudaBackend::unchecked(Gpu::find(0).unwrap(), small_gpt_oss(64), DType::BF16).unwrap();
        let decoder = crate::benchmark::Benchmark::new(backend, 1).unwrap().decoder;
        let x = decoder.backend.upload_rows(&[vec![f32::NAN], vec![0.5; 127]].concat(), 2, 64).unwrap();
        let overlays = crate::overlays::Overlays::new();
        let output = decoder.layers[0].mlp.forward(&decoder.backend, &overlays.for_pass(&mut Batch::default()), &x);
        let output: Vec<Vec<f32>> = decoder.backend.tensor(&output.unwrap()).unwrap().to_vec2().unwrap();
        assert!(output[0].iter().all(|value| value.is_nan()) && output[1].iter().all(|value| value.is_finite()));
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

/// Asserts that with these emulator variables only `kernel` is replaced, that the user is told, and that its twin is
/// right.
fn assert_replaced(variables: &[(&str, &str)], config: &Config, kernel: FastKernel, finding: &str) {
    let stderr = on_a_gpu(variables, || {
        let (mut backend, _) = CudaBackend::open(Gpu::find(0).unwrap(), config.clone(), DType::BF16, 509).unwrap();
        assert_eq!(backend.replaced, [kernel]);
        let probe = probes::Probe::Of(kernel);
        let expected = probe.run(&mut CpuBackend::new(config.clone(), 509).unwrap(), DType::BF16).unwrap().concat();
        let actual = probe.run(&mut backend, DType::BF16).unwrap().concat();
        assert!(actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() < 0.2));
    });
    let warning = format!("the kernel {} {finding}", kernel.names()[0]);
    assert!(
        stderr.as_ref().is_none_or(|stderr| stderr.contains(&warning) && stderr.contains("twin is used")),
        "{stderr:?}"
    );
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
        ("__syncthreads();\n    values[column]=>values[column]", FastKernel::AdaptUp),
    ] {
        assert_replaced(&[("EMULATOR_FAULT", fault)], &config("gemma2", (2, 1, 16), json!({})), kernel, "differs");
    }
}

/// The faults are a sink that is counted in every part of a split row, and MXFP4 codes in the wrong order.
#[test]
fn a_fault_in_sinks_or_experts_is_found_at_load_and_its_twin_is_used() {
    for (fault, kernel) in [
        ("if (is_whole && all.sinks)=>if (all.sinks)", FastKernel::Attend),
        ("codes >> 8 * i,=>codes >> 4 * i,", FastKernel::MultiplyExperts),
    ] {
        assert_replaced(&[("EMULATOR_FAULT", fault)], &small_gpt_oss(64), kernel, "differs");
    }
}

#[test]
fn a_kernel_that_cannot_be_launched_is_replaced_and_one_that_crashes_is_named() {
    let refusal = "cannot run (the GPU reports CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES on launching gather_experts)";
    let variables = [("EMULATOR_FAILS", "gather_experts:701:,1,")];
    assert_replaced(&variables, &small_gpt_oss(64), FastKernel::MultiplyExperts, refusal);
    for (fails, kernel) in [("merge:700:,1,", "attend"), ("shift_heads:700:,1,", "copying rows")] {
        on_a_gpu(&[("EMULATOR_FAILS", fails)], || {
            let error = open(small_gpt_oss(64), DType::BF16).err().unwrap().to_string();
            let expected = format!("the check of {kernel} failed (the GPU reports CUDA_ERROR_ILLEGAL_ADDRESS)");
            assert!(error.contains(&expected), "{error}");
        });
    }
}

/// The last two faults show only in a prompt of over 1,024 tokens, and in a training example past its window.
#[test]
fn a_fault_in_a_kernel_with_no_twin_refuses_the_gpu() {
    for (fault, kernel) in [
        ("sinf(angle) * gain=>-sinf(angle) * gain", "rotate_and_store_plain"),
        ("(Index)of * tokens + token]=>(Index)of * tokens + token % 1024]", "multiply_experts_plain"),
        ("first = max(0, end - window)=>first = 0 * window", "training's attention"),
    ] {
        on_a_gpu(&[("EMULATOR_FAULT", fault)], || {
            let error = open(small_gpt_oss(64), DType::F32).err().unwrap().to_string();
            assert!(error.contains(&format!("{kernel} differs from the CPU")), "{error}");
        });
    }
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

#[test]
fn the_benchmark_reports_each_kernel_and_each_workload() {
    on_a_gpu(&[], || {
        let workloads =
            [Workload { rows: 2, length: 30, sharing: (1, 0) }, Workload { rows: 2, length: 160, sharing: (2, 130) }];
        let (dense, mut names) = (config("llama", (2, 1, 16), json!({"intermediate_size": 8})), Vec::new());
        let checked = vec![("dense", dense.clone()), ("mixture", small_gpt_oss(64))];
        let plan =
            BenchmarkPlan { checked, timed: (String::new(), dense), workloads: &workloads, expert_tokens: (2, 5) };
        plan.run(&Gpu::find(0).unwrap(), &mut |line| {
            assert!(line.has_passed && !line.message.contains("NaN"), "{}", line.message);
            names.push(line.name);
            Ok(())
        })
        .unwrap();
        assert_eq!(names[..46], ["kernel"; 46]);
        assert_eq!(names[46..], ["limit", "model", "prefill", "decode", "attention", "resample", "experts"]);
    });
}
