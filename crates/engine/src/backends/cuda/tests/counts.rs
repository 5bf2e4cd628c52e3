//! Counts the launches, bytes and memory of published models' shapes. The emulator computes nothing here, but it
//! refuses memory past its limit.

use super::*;
use crate::{
    Budget, LoadOptions, ModelMetadata, TrainingNeeds,
    benchmark::{Benchmark, WORKLOADS, slots_for},
    kernels::cuda::Traffic,
    model::Decoder,
    overlays::{Adapter, BaseModel, TrainingOverlays},
    training::{FineTuner, UnlearnData, Unlearner},
    weights::WeightSource,
};
use domain::{
    model::{
        overlay::{FineTuneRequest, Lora},
        unlearning::{Npo, Passage, UnlearnRequest},
    },
    parse::steps::Span,
};
use std::{fs, path::Path};

const DRY: [(&str, &str); 1] = [("EMULATOR_DRY", "1")];

/// Weights of any shape that take no time to load, because they have no values.
struct Hollow;

struct HollowMatrix((usize, usize));

impl WeightSource for Hollow {
    type Matrix = HollowMatrix;

    fn stacked(&mut self, parts: &[(String, usize)], inputs: usize) -> domain::Result<HollowMatrix> {
        Ok(HollowMatrix((parts.iter().map(|(_, outputs)| outputs).sum(), inputs)))
    }

    fn vector(&mut self, _: &str, length: usize) -> domain::Result<Vec<f32>> {
        Ok(vec![0.0; length])
    }

    fn finish(self) -> domain::Result<()> {
        Ok(())
    }
}

impl MatrixSource for HollowMatrix {
    fn dtype(&self) -> DType {
        DType::BF16
    }

    fn dims(&self) -> (usize, usize) {
        self.0
    }

    fn rows(&self, _: Range<usize>) -> Result<Tensor> {
        Tensor::zeros(0, DType::BF16, &Device::Cpu)
    }
}

fn decoder(config: &Config, slots: usize) -> Decoder<CudaBackend> {
    let unchecked = CudaBackend::unchecked(Gpu::find(0).unwrap(), config.clone(), DType::BF16).unwrap();
    Decoder::load(unchecked.with_cache(config.clone(), slots).unwrap(), Hollow).unwrap()
}

/// The mean traffic of a decoding step, other than the first.
fn step(config: &Config, workload: Workload) -> Traffic {
    let slots = slots_for(&[workload]);
    let mut bench = Benchmark { decoder: decoder(config, slots), slots };
    let (mut scheduler, _) = bench.prefill(workload).unwrap();
    bench.decode(&mut scheduler, (1, 32)).unwrap().1
}

/// With `--nocapture`, it prints the counts that docs/reference/gpus.md gives.
#[test]
fn a_step_of_llama_8b_moves_at_most_1_15_times_the_weights_and_the_distinct_keys_and_values() {
    let counts = on_a_gpu(&DRY, || {
        let config = shapes::LLAMA_8B.with_layers(32).unwrap();
        for workload @ Workload { rows, length, .. } in WORKLOADS {
            let Traffic { launches, bytes, uploaded } = step(&config, workload);
            let ratio = bytes as f64 / workload.min_bytes(&config);
            eprintln!("{rows} x {length}: {launches} launches, {ratio:.3} times the least bytes, {uploaded} uploaded");
            assert!((1.0..1.15).contains(&ratio), "{ratio}");
            // Uploading the slot tables would take 4 bytes for every cached token.
            assert!(uploaded < rows * 600, "{uploaded}");
        }
    });
    print!("{}", counts.unwrap_or_default());
}

/// The one long row is split, so attention's merge is counted too.
#[test]
fn a_dense_layer_takes_10_launches_and_one_with_experts_12() {
    on_a_gpu(&DRY, || {
        let launches = |config: Config| step(&config, Workload { rows: 1, length: 1000, sharing: (1, 0) }).launches;
        let per_layer =
            |with_layers: &dyn Fn(usize) -> Config| (launches(with_layers(8)) - launches(with_layers(4))) as f64 / 4.0;
        let published = shapes::ALL.map(|shape| per_layer(&|layers| shape.with_layers(layers).unwrap()));
        // Every second layer of gpt-oss has a window, which is too short to split.
        assert_eq!(published, [10.0, 12.0, 11.5, 10.0, 10.0]);
        // Qwen 2 has biases, and Granite scales its updates.
        let small = |family| per_layer(&|layers| config(family, (2, 1, 64), json!({"num_hidden_layers": layers})));
        assert_eq!(["qwen2", "granitemoe"].map(small), [10.0, 12.0]);
    });
}

#[test]
fn any_number_of_adapters_or_steering_edits_takes_the_same_launches() {
    on_a_gpu(&DRY, || {
        let Decoder { backend, .. } = &decoder(&config("llama", (2, 1, 64), json!({})), 1);
        let adapter = Adapter::new(&backend.config, &Lora::default(), 0).unwrap().to_backend(backend).unwrap();
        let (low_rank, shift) = (adapter.values().next().unwrap(), backend.zeros(1, 256).unwrap());
        let x = backend.norm(&backend.zeros(20, 256).unwrap(), &shift).unwrap();
        let tokens = Vec::from_iter(0..20);
        for overlays in [1, 20] {
            let (groups, before) = (tokens.chunks(20 / overlays), backend.stream.traffic());
            let adapters = Vec::from_iter(groups.clone().map(|tokens| (low_rank, tokens)));
            let y = backend.add_low_ranks(Product { rows: x.clone(), bias: Some(&shift) }, &x, 20, &adapters).unwrap();
            // Each takes one upload, and the shift also a conversion from the adapter's f32.
            assert_eq!(backend.stream.traffic().launches - before.launches, 3);
            backend.add_shifts(y, &Vec::from_iter(groups.map(|tokens| (&shift, tokens)))).unwrap();
            assert_eq!(backend.stream.traffic().launches - before.launches, 6);
        }
    });
}

/// This also loads the random experts that `doctor --device` times, at their real size.
#[test]
fn a_layer_of_gpt_oss_takes_the_memory_of_its_experts_in_mxfp4() {
    on_a_gpu(&DRY, || {
        let config = Config { vocabulary: 256, ..shapes::GPT_OSS_20B.with_layers(1).unwrap() };
        let (gpu, backend) =
            (Gpu::find(0).unwrap(), CudaBackend::unchecked(Gpu::find(0).unwrap(), config, DType::BF16));
        let (before, _loaded) = (gpu.free_bytes().unwrap(), Benchmark::new(backend.unwrap(), 1).unwrap());
        // 32 experts × 3 × 2880² weights at 17 bytes for every 32, and 53 MB for attention.
        assert!((476e6..482e6).contains(&((before - gpu.free_bytes().unwrap()) as f64)));
    });
}

/// The tokens of a reasoning model's longest trace by default, with its prompt.
const LONGEST: usize = 16_384 + 1000;

/// Loads a model for training on an H100, which has about 83 GB free. The GPU is left with only the memory that the
/// budget plans to use, less the share of cuBLAS, which the emulator does not take.
fn with_planned_memory(
    (shape, layers): (shapes::Shape, usize),
    (rank, retained): (usize, Option<usize>),
    work: impl FnOnce(&Decoder<CudaBackend>, &ModelMetadata, usize),
) {
    let (folder, fixture) =
        (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/bf16"));
    for name in ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"] {
        fs::copy(fixture.join(name), folder.path().join(name)).unwrap();
    }
    let mut json = shape.json(layers);
    json["max_position_embeddings"] = 32_768.into();
    fs::write(folder.path().join("config.json"), json.to_string()).unwrap();
    let metadata = ModelMetadata::open(folder.path(), Default::default()).unwrap();
    let options = LoadOptions {
        device: crate::Device::Cuda(0),
        free_bytes: Some(83_000_000_000),
        longest: LONGEST,
        training: Some(TrainingNeeds { longest: LONGEST, rank, retained }),
        ..LoadOptions::default()
    };
    let (budget, free) = (Budget::new(&metadata, &options).unwrap(), Gpu::find(0).unwrap().free_bytes().unwrap());
    let decoder = decoder(&metadata.config, budget.limits.slots);
    let _unplanned = decoder.backend.stream.buffer((free - budget.memory.total() + 500_000_000) as usize).unwrap();
    work(&decoder, &metadata, budget.tape_bytes);
}

#[test]
fn fine_tuning_on_the_longest_traces_stays_within_its_plan_on_80_gb() {
    on_a_gpu(&DRY, || {
        for model in [(shapes::LLAMA_8B, 32), (shapes::QWEN3_30B, 48)] {
            with_planned_memory(model, (Lora::default().rank, None), |decoder, metadata, planned_tape| {
                let examples = vec![("<s>".repeat(1000), "<s>".repeat(LONGEST - 1001)); 2];
                let request = FineTuneRequest { examples, lora: Lora::default(), ..Default::default() };
                let base = BaseModel { name: "m".into(), weights: String::new(), has_vision_tower: false };
                let (folder, mut tape) = (tempfile::tempdir().unwrap(), planned_tape);
                let [adapter, state, last_good] = [(); 3].map(|()| folder.path().into());
                let folders = crate::training::Folders { adapter, state, last_good };
                let (mut tuner, mut reports) = FineTuner::new(metadata, base, request, folders).unwrap();
                tuner.advance(decoder, &mut tape, drop);
                assert_eq!((reports.try_recv().unwrap().unwrap().losses.len(), tape), (1, planned_tape));
            });
        }
    });
}

#[test]
fn unlearning_the_last_step_of_the_longest_trace_stays_within_its_plan_on_80_gb() {
    on_a_gpu(&DRY, || {
        with_planned_memory((shapes::LLAMA_8B, 32), (0, Some(4)), |decoder, metadata, tape| {
            let (reply, start) = ("<s>".repeat(LONGEST - 1000), "<s>".len() * (LONGEST - 1300));
            let words = vec![Span { start, end: reply.len() }];
            let forget = Passage { prompt: "<s>".repeat(999), reply, start };
            let npo = Npo { learning_rate: 1e-5, iterations: 5, beta: 0.1, retain_weight: 1.0, weight_decay: 0.0 };
            let retain = vec![forget.clone(); 4];
            let request = UnlearnRequest { forget, words, retain, npo, overlay: None, checks: Vec::new(), write: None };
            let mut unlearner = Unlearner::new(decoder, UnlearnData::new(metadata, &request).unwrap()).unwrap();
            for _ in 0..2 {
                let downs = unlearner.downs(decoder).unwrap();
                let overlays = TrainingOverlays { low_ranks: None, shifts: None, downs: Some(&downs) };
                unlearner.evaluate(decoder, overlays, tape).unwrap();
                unlearner.update(&decoder.backend).unwrap();
            }
        });
    });
}
