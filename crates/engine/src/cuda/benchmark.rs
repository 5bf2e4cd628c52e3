//! `doctor --device`: checks the kernels, and times a model of Llama-3-8B's shape with random weights.
//!
//! The scheduler, the decoder and the sampler are those of a run. Only the tokenizer and the store are left out.

use super::{Cuda, Finding};
use crate::{
    backend::Backend,
    budget::{CUDA_POSITIONS, CUDA_TOKENS_PER_PASS},
    config::Config,
    decoder::Decoder,
    device::Device,
    fault::failed_on_device,
    kernels::cuda::{Gpu, Traffic},
    logits::Logits,
    overlays::Overlays,
    projection::{Reader, project},
    random_weights::RandomWeights,
    sampling::Sampler,
    scheduler::{Limits, Row, Scheduler},
};
use candle_core::DType;
use domain::{Error, Result, model::Sampling, seed::SeededRng, words::size};
use serde_json::json;
use std::time::Instant;

/// The decoding steps that come before the timed ones, and those that are timed.
const STEPS: (usize, usize) = (4, 32);

/// One line of the report.
pub struct ReportLine {
    pub name: String,
    pub has_passed: bool,
    pub message: String,
}

/// Rows that decode together when they are about `length` tokens long.
#[derive(Clone, Copy)]
pub(super) struct Job {
    pub rows: usize,
    pub length: usize,
    /// Each this many rows have one prefix, of this many tokens.
    pub sharing: (usize, usize),
}

/// Short traces, long traces, and resampling: 32 continuations of each of six traces.
const JOBS: [Job; 3] = [
    Job { rows: 192, length: 512, sharing: (1, 0) },
    Job { rows: 48, length: 8000, sharing: (1, 0) },
    Job { rows: 192, length: 2100, sharing: (32, 2000) },
];

pub(super) struct Bench {
    pub decoder: Decoder<Cuda>,
    slots: usize,
}

/// The most that the GPU has been seen to do.
#[derive(Clone, Copy)]
struct Ceiling {
    bytes_per_second: f64,
    flops: f64,
}

pub(super) fn llama_8b(layers: usize) -> Result<Config> {
    Config::parse(&json!({
        "model_type": "llama", "vocab_size": 128_256, "hidden_size": 4096, "intermediate_size": 14_336,
        "num_hidden_layers": layers, "num_attention_heads": 32, "num_key_value_heads": 8,
        "max_position_embeddings": 8192, "rope_theta": 500_000.0,
    }))
}

/// Tells each reading as it is made. On a GPU that is too small for all 32 layers, the model has fewer.
pub fn examine(device: Device, tell: &mut dyn FnMut(ReportLine) -> Result<()>) -> Result<()> {
    let Device::Cuda(index) = device else {
        return Err(Error::Input(format!("this checks CUDA's kernels, but the device is {}", device.backend())));
    };
    let (gpu, whole) = (Gpu::find(index).map_err(Error::Input)?, llama_8b(32)?);
    let (free, slots) = (gpu.free_bytes().map_err(Error::Input)?, slots_for(&JOBS));
    let layer = 2.0 * (whole.layer_matrices().iter().sum::<f64>() + slots as f64 * values_per_key(&whole));
    let others = 2e9 + 2.0 * ((2 * whole.vocabulary + slots) * whole.hidden) as f64;
    match (((free as f64 - others) / layer) as usize).min(32) {
        0 => Err(Error::Input(format!(
            "timing the GPU needs {} of its memory, but {} is free; stop other programs on it",
            size((others + layer) as u64),
            size(free)
        ))),
        layers => examine_model(gpu, llama_8b(layers)?, &JOBS, tell),
    }
}

pub(super) fn examine_model(
    gpu: Gpu,
    config: Config,
    jobs: &[Job],
    tell: &mut dyn FnMut(ReportLine) -> Result<()>,
) -> Result<()> {
    let mut tell_findings = |dtype: DType, findings: Vec<Finding>| {
        let reading = |finding: Finding| ReportLine {
            name: "kernel".into(),
            has_passed: finding.has_passed(),
            message: format!("in {}, {}", dtype.as_str(), finding.sentence()),
        };
        findings.into_iter().map(reading).try_for_each(&mut *tell)
    };
    let open = |dtype, slots| Cuda::open(gpu.clone(), config.clone(), dtype, slots).map_err(failed_on_device);
    tell_findings(DType::F16, open(DType::F16, 1)?.1)?;
    let (backend, findings) = open(DType::BF16, slots_for(jobs))?;
    tell_findings(DType::BF16, findings)?;

    let mut say = |name: &str, message: String| tell(ReportLine { name: name.into(), has_passed: true, message });
    let mut bench = Bench::new(backend, slots_for(jobs))?;
    let ceiling @ Ceiling { bytes_per_second, flops } = bench.ceiling().map_err(failed_on_device)?;
    say(
        "limit",
        format!("cuBLAS reads {:.2} TB/s and multiplies at {:.0} TFLOP/s", bytes_per_second / 1e12, flops / 1e12),
    )?;
    say(
        "model",
        format!("Llama-3-8B's shape with {} of its 32 layers, in bf16, with random weights", config.layers.len()),
    )?;
    jobs.iter().try_for_each(|&job| bench.report(job, ceiling, &mut say))
}

pub(super) fn slots_for(jobs: &[Job]) -> usize {
    let each = |&Job { rows, length, sharing: (together, prefix) }: &Job| {
        rows.div_ceil(together) * prefix + rows * (length - prefix + STEPS.0 + STEPS.1)
    };
    jobs.iter().map(each).max().unwrap_or(1)
}

/// In one layer's keys and values.
fn values_per_key(config: &Config) -> f64 {
    (2 * config.heads.key_value * config.heads.width) as f64
}

impl Job {
    /// The keys that all its rows have between them.
    fn distinct_keys(self) -> usize {
        let (together, prefix) = self.sharing;
        self.rows.div_ceil(together) * prefix + self.rows * (self.length - prefix)
    }

    /// What one step must read: the weights, and each key and value once.
    pub fn least_bytes(self, config: &Config) -> f64 {
        let layer = config.layer_matrices().iter().sum::<f64>() + self.distinct_keys() as f64 * values_per_key(config);
        2.0 * (config.layers.len() as f64 * layer + (config.vocabulary * config.hidden) as f64)
    }

    /// The rows are as much short of `length` before the timed steps as they are past it afterwards.
    fn prompt_length(self) -> usize {
        self.length - STEPS.0 - STEPS.1 / 2
    }
}

/// For one token that sees this many keys, without its logits.
fn flops_per_token(config: &Config, seen: f64) -> f64 {
    let attention = 2.0 * seen * (config.heads.query * config.heads.width) as f64;
    2.0 * config.layers.len() as f64 * (config.layer_matrices().iter().sum::<f64>() + attention)
}

impl Bench {
    pub fn new(backend: Cuda, slots: usize) -> Result<Self> {
        let weights = RandomWeights::new(backend.variant.dtype).map_err(failed_on_device)?;
        Ok(Self { decoder: Decoder::load(backend, weights)?, slots })
    }

    /// The seconds that `work` takes on average.
    fn time<T>(&self, repeats: usize, work: impl Fn() -> candle_core::Result<T>) -> candle_core::Result<f64> {
        let stream = &self.decoder.backend.stream;
        let started = work().and_then(|_| stream.wait()).map(|()| Instant::now())?;
        (0..repeats).try_for_each(|_| work().map(drop))?;
        stream.wait().map(|()| started.elapsed().as_secs_f64() / repeats as f64)
    }

    /// From products with the output matrix: of a few rows, which wait for it, and of many.
    fn ceiling(&self) -> candle_core::Result<Ceiling> {
        let (Decoder { backend: on, norm, embed_tokens, .. }, head) = (&self.decoder, self.decoder.head());
        let (weights, many) = ((on.config.vocabulary * on.config.hidden) as f64, on.config.vocabulary.min(2048));
        let seconds = |rows: usize| {
            let x = on.norm(&on.embed(&Vec::from_iter(0..rows as u32), embed_tokens)?, norm)?;
            self.time(50, || on.product(&x, head))
        };
        Ok(Ceiling {
            bytes_per_second: 2.0 * weights / seconds(8)?,
            flops: 2.0 * many as f64 * weights / seconds(many)?,
        })
    }

    fn report(&mut self, job: Job, ceiling: Ceiling, say: &mut dyn FnMut(&str, String) -> Result<()>) -> Result<()> {
        let (config, Job { rows, length, sharing: (together, prefix) }) = (self.decoder.backend.config.clone(), job);
        let rate = |tokens: usize, seconds: f64, least_seconds: f64| {
            format!(
                "{:.0} tokens a second, {:.0}% of the limit",
                tokens as f64 / seconds,
                100.0 * least_seconds / seconds
            )
        };
        let flops =
            rows as f64 * (flops_per_token(&config, length as f64) + 2.0 * (config.vocabulary * config.hidden) as f64);
        let least_step = (job.least_bytes(&config) / ceiling.bytes_per_second).max(flops / ceiling.flops);

        let (mut scheduler, prefill) = self.prefill(job)?;
        let (step, traffic) = self.decode(&mut scheduler, STEPS)?;
        let decoding = rate(rows, step, least_step);
        if together > 1 {
            self.decoder.backend.shares_prefixes = false;
            let apart = self.prefill(job).and_then(|(mut scheduler, _)| self.decode(&mut scheduler, STEPS));
            self.decoder.backend.shares_prefixes = true;
            let (name, gain) =
                (format!("{rows} rows at {length} tokens, each {together} sharing {prefix}"), apart?.0 / step);
            return say("resample", format!("{name}: {decoding}; {gain:.2} times as fast as reading each row's own"));
        }
        let tokens = rows * job.prompt_length();
        let least = tokens as f64 * flops_per_token(&config, job.prompt_length() as f64 / 2.0) / ceiling.flops;
        say("prefill", format!("{rows} rows of {} tokens: {}", job.prompt_length(), rate(tokens, prefill, least)))?;
        let (launches, bytes) = (traffic.launches, traffic.bytes as f64 / job.least_bytes(&config));
        let counts = format!("a step has {launches} launches, and moves {bytes:.2} times the least bytes");
        say("decode", format!("{rows} rows at {length} tokens: {decoding}; {counts}"))?;
        let read = self.attention(&mut scheduler).map_err(failed_on_device)?;
        let share = 100.0 * read / ceiling.bytes_per_second;
        say("attention", format!("{rows} rows at {length} tokens: {:.2} TB/s, {share:.0}% of the limit", read / 1e12))
    }

    /// Computes the job's prompts, and gives the seconds that took.
    pub fn prefill(&mut self, job: Job) -> Result<(Scheduler<Sampler>, f64)> {
        let limits = Limits { slots: self.slots, tokens_per_pass: CUDA_TOKENS_PER_PASS, long_after: usize::MAX };
        let (mut scheduler, vocabulary) = (Scheduler::new(limits), self.decoder.backend.config.vocabulary);
        let random = |key: (&str, usize), count: usize| {
            let mut stream = SeededRng::new(&key);
            Vec::from_iter((0..count).map(|_| stream.below(vocabulary) as u32))
        };
        for row in 0..job.rows {
            let (together, prefix) = job.sharing;
            let prompt =
                [random(("prefix", row / together), prefix), random(("own", row), job.prompt_length() - prefix)];
            // As reasoning models are usually sampled.
            let sampling = Sampling { temperature: 0.6, top_p: 0.95, top_k: None, seed: row as u64 };
            let limit = job.prompt_length() + STEPS.0 + STEPS.1 + 1;
            scheduler.submit(Row::new(Sampler::new(Some(sampling)), prompt.concat(), limit));
        }
        let started = Instant::now();
        while self.forward(&mut scheduler)? > 0 {}
        self.decoder.backend.stream.wait().map_err(failed_on_device)?;
        Ok((scheduler, started.elapsed().as_secs_f64()))
    }

    /// One pass. It gives the tokens that it computed.
    pub fn forward(&mut self, scheduler: &mut Scheduler<Sampler>) -> Result<usize> {
        let (mut batch, overlays) = (scheduler.next_pass(), Overlays::new());
        let (tokens, mut laid) = (batch.tokens.len(), overlays.over(&mut batch));
        if tokens > 0 {
            self.decoder.forward(batch, &mut laid).map_err(failed_on_device)?;
        }
        Ok(tokens)
    }

    /// Gives every row its next token.
    fn sample(&self, scheduler: &mut Scheduler<Sampler>) -> Result<()> {
        let position = |(index, row): (usize, &Row<Sampler>)| {
            let reader: Reader = (index, 0);
            ((row.slots()[row.slots().len() - 1], row.job.temperature().to_bits()), vec![reader])
        };
        for positions in Vec::from_iter(scheduler.active().iter().enumerate().map(position)).chunks(CUDA_POSITIONS) {
            let choose =
                |row: &mut Row<Sampler>, _, logits: &Logits| row.job.choose(logits).map(|token| row.push(token));
            if !project(&self.decoder, scheduler.active(), positions, choose).map_err(failed_on_device)? {
                return Err(Error::Failure("the GPU gave a logit that is not a number; please report this".into()));
            }
        }
        Ok(())
    }

    /// The seconds and the traffic of one step.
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

    /// The bytes of keys and values that attention alone reads in a second, for one more step of these rows.
    fn attention(&self, scheduler: &mut Scheduler<Sampler>) -> candle_core::Result<f64> {
        scheduler.active().iter_mut().for_each(|row| row.push(0));
        let (batch, Decoder { backend: on, layers, embed_tokens, .. }) = (scheduler.next_pass(), &self.decoder);
        let (pass, keys) = (on.plan_pass(&batch)?, batch.runs.iter().map(|run| run.slots.len()).sum::<usize>());
        let x = on.norm(&on.embed(&batch.tokens, embed_tokens)?, &layers[0].attention_norms.before)?;
        let projected = layers[0].linears[0].apply(on, &x)?;
        let stored = (0..layers.len()).map(|layer| on.rotate_and_store(layer, &projected, None, &pass));
        let queries = stored.collect::<candle_core::Result<Vec<_>>>()?;
        let attend = |(layer, queries)| on.attend_to_cache(layer, queries, &pass).map(drop);
        let seconds = self.time(10, || queries.iter().enumerate().try_for_each(attend))?;
        Ok(2.0 * (keys * layers.len()) as f64 * values_per_key(&on.config) / seconds)
    }
}
