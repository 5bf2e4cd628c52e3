//! Times a decoder with random weights, and compares it with the GPU's measured limits.

use super::workload::{STEPS, Workload, flops_per_token, values_per_key};
use crate::{
    backends::{Backend, CudaBackend, Product, WeightStore},
    config::Quantisation,
    errors::failed_on_device,
    kernels::cuda::Traffic,
    layers::expert_weights,
    model::Decoder,
    overlays::Overlays,
    resources::{CUDA_POSITIONS, CUDA_TOKENS_PER_PASS, MXFP4_BYTES},
    sampling::{LogitsQuery, Reading, Sampler},
    scheduler::{Batch, Limits, Scheduler, Sequence},
    weights::RandomWeights,
};
use domain::{Error, Result, model::Sampling, seed::SeededRng};
use std::time::Instant;

pub struct Benchmark {
    pub decoder: Decoder<CudaBackend>,
    pub slots: usize,
}

/// The GPU's measured peak bandwidth and arithmetic rate.
#[derive(Clone, Copy)]
pub struct Ceiling {
    pub bytes_per_second: f64,
    pub flops: f64,
}

impl Benchmark {
    pub fn new(backend: CudaBackend, slots: usize) -> Result<Self> {
        let weights = RandomWeights::new(backend.config(), backend.dtype()).map_err(failed_on_device)?;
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
    pub fn ceiling(&self) -> candle_core::Result<Ceiling> {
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

    pub fn report(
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
        let counts =
            format!("by count, a step has {launches} launches and uploads, and moves {bytes:.2} times the least bytes");
        emit_passed("decode", format!("{rows} rows at {length} tokens: {decoding}; {counts}"))?;
        let read = self.attention(&mut scheduler).map_err(failed_on_device)?;
        let share = 100.0 * read / ceiling.bytes_per_second;
        emit_passed(
            "attention",
            format!("{rows} rows at {length} tokens: {:.2} TB/s, {share:.0}% of the limit", read / 1e12),
        )
    }

    /// Times the experts of a model with one layer, on a decoding step of `few` tokens and on a prompt of `many`.
    /// Distinct tokens' embeddings are the inputs, so the picks spread evenly over the experts.
    pub fn report_experts(&self, (few, many): (usize, usize), ceiling: Ceiling) -> candle_core::Result<String> {
        let (Decoder { backend, embed_tokens, layers, norm, .. }, overlays) = (&self.decoder, Overlays::new());
        let (config, hooks) = (backend.config(), overlays.for_pass(&mut Batch::default()));
        let seconds = |tokens: usize| {
            let x = backend.norm(&backend.embed(&Vec::from_iter(0..tokens as u32), embed_tokens)?, norm)?;
            self.time(10, || layers[0].mlp.forward(backend, &hooks, &x))
        };
        let weight_bytes = if config.quantisation == Some(Quantisation::Mxfp4) { MXFP4_BYTES } else { 2.0 };
        let used = config.layers[0].mlp.experts().map_or(0.0, |experts| experts.active as f64 / experts.count as f64);
        let read = weight_bytes * expert_weights(config) / seconds(few)?;
        let flops = 2.0 * many as f64 * used * expert_weights(config) / seconds(many)?;
        Ok(format!(
            "{few} tokens at {:.2} TB/s, {:.0}% of the limit; {many} tokens at {:.0} TFLOP/s, {:.0}% of the limit",
            read / 1e12,
            100.0 * read / ceiling.bytes_per_second,
            flops / 1e12,
            100.0 * flops / ceiling.flops
        ))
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
    pub fn decode(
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
        Ok(((ended - started).as_secs_f64() / timed as f64, after.per_step_since(before, timed)))
    }

    /// Times attention alone on one more step of these sequences. Returns the bytes of keys and values read per second.
    fn attention(&self, scheduler: &mut Scheduler<Sampler>) -> candle_core::Result<f64> {
        scheduler.active().iter_mut().for_each(|sequence| sequence.push(0));
        let (batch, Decoder { backend, layers, embed_tokens, .. }) = (scheduler.next_pass(), &self.decoder);
        let (pass, keys) =
            (backend.plan_pass(&batch)?, batch.segments.iter().map(|segment| segment.slots.len()).sum::<usize>());
        let x = backend
            .norm(&backend.embed(&batch.tokens, embed_tokens)?, layers[0].input_norm().unwrap_or(&self.decoder.norm))?;
        let projected = Product::without_bias(layers[0].attention.qkv_proj.base.apply(backend, &x)?);
        let stored = (0..layers.len()).map(|layer| backend.rotate_and_store(layer, &projected, None, &pass));
        let queries = stored.collect::<candle_core::Result<Vec<_>>>()?;
        let attend = |(layer, queries)| backend.attend_to_cache(layer, queries, None, &pass).map(drop);
        let seconds = self.time(10, || queries.iter().enumerate().try_for_each(attend))?;
        Ok(2.0 * (keys * layers.len()) as f64 * values_per_key(backend.config()) / seconds)
    }
}
