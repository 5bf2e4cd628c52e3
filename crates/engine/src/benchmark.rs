//! The GPU benchmark behind `doctor --device`. It checks the CUDA kernels, and times a model of Llama-3-8B's shape with
//! random weights.
//!
//! It uses the same scheduler, decoder and sampler as a real run, and leaves out only the tokenizer and the store.

use crate::{
    backends::{Backend, CudaBackend, Device, KernelCheck, WeightStore},
    config::Config,
    errors::failed_on_device,
    kernels::cuda::{Gpu, Traffic},
    layers::active_weights,
    model::Decoder,
    overlays::Overlays,
    resources::{CUDA_POSITIONS, CUDA_TOKENS_PER_PASS},
    sampling::{LogitsQuery, Reading, Sampler},
    scheduler::{Limits, Scheduler, Sequence},
    weights::RandomWeights,
};
use candle_core::DType;
use domain::{Error, Result, humanize::format_bytes, model::Sampling, seed::SeededRng};
use serde_json::json;
use std::time::Instant;

/// The number of warm-up decoding steps, and the number of timed ones.
const STEPS: (usize, usize) = (4, 32);

/// One line of the report.
pub struct ReportLine {
    pub name: String,
    pub has_passed: bool,
    pub message: String,
}

/// A batch of `rows` sequences that decode together, each about `length` tokens long.
#[derive(Clone, Copy)]
pub struct Workload {
    pub rows: usize,
    pub length: usize,
    /// The number of sequences in each group that shares a prefix, and the length of that prefix.
    pub sharing: (usize, usize),
}

/// Short traces, long traces, and resampling: 32 continuations of each of six traces.
const WORKLOADS: [Workload; 3] = [
    Workload { rows: 192, length: 512, sharing: (1, 0) },
    Workload { rows: 48, length: 8000, sharing: (1, 0) },
    Workload { rows: 192, length: 2100, sharing: (32, 2000) },
];

pub struct Benchmark {
    pub decoder: Decoder<CudaBackend>,
    slots: usize,
}

/// The GPU's measured peak bandwidth and arithmetic rate.
#[derive(Clone, Copy)]
struct Ceiling {
    bytes_per_second: f64,
    flops: f64,
}

pub fn llama_8b(layers: usize) -> Result<Config> {
    Config::parse(&json!({
        "model_type": "llama", "vocab_size": 128_256, "hidden_size": 4096, "intermediate_size": 14_336,
        "num_hidden_layers": layers, "num_attention_heads": 32, "num_key_value_heads": 8,
        "max_position_embeddings": 8192, "rope_theta": 500_000.0,
    }))
}

/// Runs the benchmark, and passes each line of the report to `emit` as soon as it is measured. On a GPU that is too
/// small for all 32 layers, the model has fewer.
pub fn benchmark_gpu(device: Device, emit: &mut dyn FnMut(ReportLine) -> Result<()>) -> Result<()> {
    let Device::Cuda(index) = device else {
        return Err(Error::Input(format!("this checks CUDA's kernels, but the device is {}", device.backend())));
    };
    let (gpu, whole) = (Gpu::find(index).map_err(Error::Input)?, llama_8b(32)?);
    let (free, slots) = (gpu.free_bytes().map_err(Error::Input)?, slots_for(&WORKLOADS));
    let layer = 2.0 * (layer_weights(&whole) + slots as f64 * values_per_key(&whole));
    let others = 2e9 + 2.0 * ((2 * whole.vocabulary + slots) * whole.hidden) as f64;
    match (((free as f64 - others) / layer) as usize).min(32) {
        0 => Err(Error::Input(format!(
            "timing the GPU needs {} of its memory, but {} is free; stop other programs on it",
            format_bytes((others + layer) as u64),
            format_bytes(free)
        ))),
        layers => benchmark_model(gpu, llama_8b(layers)?, &WORKLOADS, emit),
    }
}

pub fn benchmark_model(
    gpu: Gpu,
    config: Config,
    workloads: &[Workload],
    emit: &mut dyn FnMut(ReportLine) -> Result<()>,
) -> Result<()> {
    let mut emit_checks = |dtype: DType, checks: Vec<KernelCheck>| {
        let line = |check: KernelCheck| ReportLine {
            name: "kernel".into(),
            has_passed: check.has_passed(),
            message: format!("in {}, {}", dtype.as_str(), check.message()),
        };
        checks.into_iter().map(line).try_for_each(&mut *emit)
    };
    let open = |dtype, slots| CudaBackend::open(gpu.clone(), config.clone(), dtype, slots).map_err(failed_on_device);
    emit_checks(DType::F16, open(DType::F16, 1)?.1)?;
    let (backend, checks) = open(DType::BF16, slots_for(workloads))?;
    emit_checks(DType::BF16, checks)?;

    let mut emit_passed =
        |name: &str, message: String| emit(ReportLine { name: name.into(), has_passed: true, message });
    let mut bench = Benchmark::new(backend, slots_for(workloads))?;
    let ceiling @ Ceiling { bytes_per_second, flops } = bench.ceiling().map_err(failed_on_device)?;
    emit_passed(
        "limit",
        format!("cuBLAS reads {:.2} TB/s and multiplies at {:.0} TFLOP/s", bytes_per_second / 1e12, flops / 1e12),
    )?;
    emit_passed(
        "model",
        format!("Llama-3-8B's shape with {} of its 32 layers, in bf16, with random weights", config.layers.len()),
    )?;
    workloads.iter().try_for_each(|&workload| bench.report(workload, ceiling, &mut emit_passed))
}

/// The cache slots that the largest of these workloads needs.
pub fn slots_for(workloads: &[Workload]) -> usize {
    let each = |&Workload { rows, length, sharing: (group_size, prefix) }: &Workload| {
        rows.div_ceil(group_size) * prefix + rows * (length - prefix + STEPS.0 + STEPS.1)
    };
    workloads.iter().map(each).max().unwrap_or(1)
}

/// The number of weights in one layer. The benchmark's layers are all alike.
fn layer_weights(config: &Config) -> f64 {
    active_weights(config) / config.layers.len() as f64
}

/// The number of floats in one token's keys and values, in one layer.
fn values_per_key(config: &Config) -> f64 {
    (2 * config.heads.key_value * config.heads.width) as f64
}

impl Workload {
    /// The number of cached tokens in the whole batch, with each shared prefix counted once.
    fn distinct_keys(self) -> usize {
        let (group_size, prefix) = self.sharing;
        self.rows.div_ceil(group_size) * prefix + self.rows * (self.length - prefix)
    }

    /// The bytes that one decoding step must read: the weights, and each key and value once.
    pub fn min_bytes(self, config: &Config) -> f64 {
        let layer = layer_weights(config) + self.distinct_keys() as f64 * values_per_key(config);
        2.0 * (config.layers.len() as f64 * layer + (config.vocabulary * config.hidden) as f64)
    }

    /// The prompt length at which the sequences reach `length` halfway through the timed steps.
    fn prompt_length(self) -> usize {
        self.length - STEPS.0 - STEPS.1 / 2
    }
}

/// The floating-point operations for one token that attends to `seen` keys, not counting its logits.
fn flops_per_token(config: &Config, seen: f64) -> f64 {
    let attention = 2.0 * seen * (config.heads.query * config.heads.width) as f64;
    2.0 * config.layers.len() as f64 * (layer_weights(config) + attention)
}

impl Benchmark {
    pub fn new(backend: CudaBackend, slots: usize) -> Result<Self> {
        let weights = RandomWeights::new(backend.dtype()).map_err(failed_on_device)?;
        Ok(Self { decoder: Decoder::load(backend, weights)?, slots })
    }

    /// The mean seconds that `work` takes over `repeats` calls, after one untimed call to warm up.
    fn time<T>(&self, repeats: usize, work: impl Fn() -> candle_core::Result<T>) -> candle_core::Result<f64> {
        let stream = &self.decoder.backend.stream;
        let started = work().and_then(|_| stream.wait()).map(|()| Instant::now())?;
        (0..repeats).try_for_each(|_| work().map(drop))?;
        stream.wait().map(|()| started.elapsed().as_secs_f64() / repeats as f64)
    }

    /// Measures the GPU's limits by multiplying with the output matrix. A product of a few rows is bound by memory
    /// bandwidth, and a product of many rows by arithmetic.
    fn ceiling(&self) -> candle_core::Result<Ceiling> {
        let (Decoder { backend, norm, embed_tokens, .. }, head) = (&self.decoder, self.decoder.head());
        let (weights, many) =
            ((backend.config().vocabulary * backend.config().hidden) as f64, backend.config().vocabulary.min(2048));
        let seconds = |rows: usize| {
            let x = backend.norm(&backend.embed(&Vec::from_iter(0..rows as u32), embed_tokens)?, norm)?;
            self.time(50, || backend.matmul(&x, head))
        };
        Ok(Ceiling {
            bytes_per_second: 2.0 * weights / seconds(8)?,
            flops: 2.0 * many as f64 * weights / seconds(many)?,
        })
    }

    fn report(
        &mut self,
        workload: Workload,
        ceiling: Ceiling,
        emit_passed: &mut dyn FnMut(&str, String) -> Result<()>,
    ) -> Result<()> {
        let (config, Workload { rows, length, sharing: (group_size, prefix) }) =
            (self.decoder.backend.config().clone(), workload);
        let rate = |tokens: usize, seconds: f64, min_seconds: f64| {
            format!(
                "{:.0} tokens a second, {:.0}% of the limit",
                tokens as f64 / seconds,
                100.0 * min_seconds / seconds
            )
        };
        let flops =
            rows as f64 * (flops_per_token(&config, length as f64) + 2.0 * (config.vocabulary * config.hidden) as f64);
        let min_step = (workload.min_bytes(&config) / ceiling.bytes_per_second).max(flops / ceiling.flops);

        let (mut scheduler, prefill) = self.prefill(workload)?;
        let (step, traffic) = self.decode(&mut scheduler, STEPS)?;
        let decoding = rate(rows, step, min_step);
        if group_size > 1 {
            self.decoder.backend.shares_prefixes = false;
            let apart = self.prefill(workload).and_then(|(mut scheduler, _)| self.decode(&mut scheduler, STEPS));
            self.decoder.backend.shares_prefixes = true;
            let (name, gain) =
                (format!("{rows} rows at {length} tokens, each {group_size} sharing {prefix}"), apart?.0 / step);
            return emit_passed(
                "resample",
                format!("{name}: {decoding}; {gain:.2} times as fast as reading each row's own"),
            );
        }
        let tokens = rows * workload.prompt_length();
        let least = tokens as f64 * flops_per_token(&config, workload.prompt_length() as f64 / 2.0) / ceiling.flops;
        emit_passed(
            "prefill",
            format!("{rows} rows of {} tokens: {}", workload.prompt_length(), rate(tokens, prefill, least)),
        )?;
        let (launches, bytes) = (traffic.launches, traffic.bytes as f64 / workload.min_bytes(&config));
        let counts = format!("a step has {launches} launches, and moves {bytes:.2} times the least bytes");
        emit_passed("decode", format!("{rows} rows at {length} tokens: {decoding}; {counts}"))?;
        let read = self.attention(&mut scheduler).map_err(failed_on_device)?;
        let share = 100.0 * read / ceiling.bytes_per_second;
        emit_passed(
            "attention",
            format!("{rows} rows at {length} tokens: {:.2} TB/s, {share:.0}% of the limit", read / 1e12),
        )
    }

    /// Computes the workload's prompts. Returns the scheduler that holds them, and the seconds taken.
    pub fn prefill(&mut self, workload: Workload) -> Result<(Scheduler<Sampler>, f64)> {
        let limits = Limits {
            slots: self.slots,
            tokens_per_pass: CUDA_TOKENS_PER_PASS,
            busy_rows: usize::MAX,
            long_after: usize::MAX,
        };
        let (mut scheduler, vocabulary) = (Scheduler::new(limits), self.decoder.backend.config().vocabulary);
        let random = |key: (&str, usize), count: usize| {
            let mut rng = SeededRng::new(&key);
            Vec::from_iter((0..count).map(|_| rng.below(vocabulary) as u32))
        };
        for sequence in 0..workload.rows {
            let (group_size, prefix) = workload.sharing;
            let prompt = [
                random(("prefix", sequence / group_size), prefix),
                random(("own", sequence), workload.prompt_length() - prefix),
            ];
            // These are the usual sampling settings for reasoning models.
            let sampling = Sampling { temperature: 0.6, top_p: 0.95, top_k: None, seed: sequence as u64 };
            let limit = workload.prompt_length() + STEPS.0 + STEPS.1 + 1;
            scheduler.submit(Sequence::new(Sampler::new(Some(sampling)), prompt.concat(), limit));
        }
        let started = Instant::now();
        while self.forward(&mut scheduler)? > 0 {}
        self.decoder.backend.stream.wait().map_err(failed_on_device)?;
        Ok((scheduler, started.elapsed().as_secs_f64()))
    }

    /// Runs one forward pass, and returns the number of tokens that it computed.
    pub fn forward(&mut self, scheduler: &mut Scheduler<Sampler>) -> Result<usize> {
        let (mut batch, overlays) = (scheduler.next_pass(), Overlays::new());
        let (tokens, mut pass_overlays) = (batch.tokens.len(), overlays.for_pass(&mut batch));
        if tokens > 0 {
            self.decoder.forward(batch, &mut pass_overlays).map_err(failed_on_device)?;
        }
        Ok(tokens)
    }

    /// Samples the next token of every sequence.
    fn sample(&self, scheduler: &mut Scheduler<Sampler>) -> Result<()> {
        for sequences in scheduler.active().chunks_mut(CUDA_POSITIONS) {
            let (mut positions, mut queries) = (Vec::new(), Vec::new());
            for (position, sequence) in sequences.iter().enumerate() {
                positions.push((sequence.slots()[sequence.slots().len() - 1], sequence.job.temperature()));
                queries.push(LogitsQuery { position, wanted: sequence.job.wanted() });
            }
            let Some(readings) = self.decoder.read_logits(&positions, &queries).map_err(failed_on_device)? else {
                return Err(Error::Failure("the GPU gave a logit that is not a number; please report this".into()));
            };
            for (sequence, reading) in sequences.iter_mut().zip(readings) {
                let Reading::Token(token) = reading else { unreachable!("a sampler asks for a token") };
                sequence.job.advance();
                sequence.push(token);
            }
        }
        Ok(())
    }

    /// Runs the decoding steps, and returns the mean seconds and traffic of a timed step.
    fn decode(
        &mut self,
        scheduler: &mut Scheduler<Sampler>,
        (warming, timed): (usize, usize),
    ) -> Result<(f64, Traffic)> {
        let mut steps = |bench: &mut Self, count: usize| {
            (0..count).try_for_each(|_| bench.sample(scheduler).and_then(|()| bench.forward(scheduler)).map(drop))?;
            let stream = &bench.decoder.backend.stream;
            stream.wait().map(|()| (Instant::now(), stream.traffic())).map_err(failed_on_device)
        };
        let ((started, before), (ended, after)) = (steps(self, warming)?, steps(self, timed)?);
        let traffic = Traffic {
            launches: (after.launches - before.launches) / timed,
            bytes: (after.bytes - before.bytes) / timed,
        };
        Ok(((ended - started).as_secs_f64() / timed as f64, traffic))
    }

    /// Times attention alone on one more step of these sequences. Returns the bytes of keys and values read per second.
    fn attention(&self, scheduler: &mut Scheduler<Sampler>) -> candle_core::Result<f64> {
        scheduler.active().iter_mut().for_each(|sequence| sequence.push(0));
        let (batch, Decoder { backend, layers, embed_tokens, .. }) = (scheduler.next_pass(), &self.decoder);
        let (pass, keys) =
            (backend.plan_pass(&batch)?, batch.segments.iter().map(|segment| segment.slots.len()).sum::<usize>());
        let x = backend
            .norm(&backend.embed(&batch.tokens, embed_tokens)?, layers[0].input_norm().unwrap_or(&self.decoder.norm))?;
        let projected = layers[0].attention.qkv_proj.base.apply(backend, &x)?;
        let stored = (0..layers.len()).map(|layer| backend.rotate_and_store(layer, &projected, None, &pass));
        let queries = stored.collect::<candle_core::Result<Vec<_>>>()?;
        let attend = |(layer, queries)| backend.attend_to_cache(layer, queries, &pass).map(drop);
        let seconds = self.time(10, || queries.iter().enumerate().try_for_each(attend))?;
        Ok(2.0 * (keys * layers.len()) as f64 * values_per_key(backend.config()) / seconds)
    }
}
