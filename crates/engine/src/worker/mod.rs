//! The worker: the one thread that owns the model. It turns requests into sequences, runs forward passes, and answers
//! each sequence as it finishes. Start at [`Worker::serve`].
//!
//! A failure affects only the request that caused it. When a pass fails, the scheduler retries its sequences one by
//! one. A NaN counts as a failure of the whole pass, since on a GPU it spreads through the mask to the other sequences
//! in its tile. A pass that runs out of memory is retried at half the size.

mod command;
mod inspect;
mod job;
mod request;

pub use command::{Command, Inspection, UnlearnCommand, WeightVersion};
pub use job::Reply;
pub use request::Request;

use crate::{
    backends::TrainingBackend,
    errors::{catch_panic, failed_in, failed_on_device, out_of_memory},
    model::{Decoder, ModelMetadata},
    overlays::Overlays,
    resources::{Budget, too_small},
    sampling::LogitsQuery,
    scheduler::{Scheduler, Sequence},
    training::{UnlearnStatus, Unlearner, shrinking_tape},
};
use cpu_kernels::Rows;
use domain::{
    Error, Result,
    model::{ComputeUsage, overlay::Overlay},
};
use job::{Job, receive, send};
use rayon::prelude::*;
use request::Tags;
use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, PoisonError, mpsc::Receiver},
};

const UNLEARNING: &str = "unlearning failed";

pub struct Worker<B: TrainingBackend> {
    decoder: Decoder<B>,
    overlays: Overlays<B>,
    /// The current unlearning, and the overlay that it runs under.
    unlearner: Option<(Unlearner<B>, Option<Overlay>)>,
    budget: Budget,
    scheduler: Scheduler<Job>,
    metadata: Arc<ModelMetadata>,
    work: Arc<Mutex<ComputeUsage>>,
}

impl<B: TrainingBackend> Worker<B> {
    pub fn new(
        decoder: Decoder<B>,
        budget: Budget,
        metadata: Arc<ModelMetadata>,
        work: Arc<Mutex<ComputeUsage>>,
    ) -> Self {
        let scheduler = Scheduler::new(budget.limits);
        Self { decoder, overlays: Overlays::new(), unlearner: None, budget, scheduler, metadata, work }
    }

    /// Serves commands until every sender is dropped. Each turn of the loop runs one forward pass and one step of any
    /// fine-tuning.
    pub fn serve(mut self, commands: Receiver<Command>) {
        let mut fine_tuners = VecDeque::new();
        loop {
            let is_idle = self.scheduler.is_idle() && fine_tuners.is_empty();
            let Ok(first) = (if is_idle { commands.recv().map(Some) } else { Ok(None) }) else { return };
            let mut requests = Vec::new();
            for command in first.into_iter().chain(commands.try_iter()) {
                match command {
                    Command::Infer(request, version) => requests.push((request, version)),
                    Command::Unlearn(command) => self.unlearn(command),
                    Command::Inspect(text, inspection) => self.inspect(&text, inspection),
                    Command::FineTune(fine_tuner) => fine_tuners.push_back(fine_tuner),
                    Command::UpdatePolicy(update, reply) => {
                        let computed = |tokens| count_training(&self.work, tokens);
                        let policy = catch_panic(|| update.take(&self.decoder, &mut self.budget.tape_bytes, computed));
                        Rows::free_spare();
                        send(&mut Some(reply), policy);
                    }
                }
            }
            self.admit(requests);
            self.scheduler.retire(Job::is_over);
            if let Err(error) = catch_panic(|| self.pass())
                && !(error == out_of_memory() && self.shrink())
                && let Some(mut culprit) = self.scheduler.recover()
            {
                culprit.fail(error);
            }
            self.scheduler.retire(Job::is_over);
            let computed = |tokens| count_training(&self.work, tokens);
            if fine_tuners
                .front_mut()
                .is_some_and(|fine_tuner| !fine_tuner.advance(&self.decoder, &mut self.budget.tape_bytes, computed))
            {
                fine_tuners.pop_front();
            }
        }
    }

    /// Makes passes smaller after one ran out of memory, and tells the user. Returns whether they could be smaller.
    fn shrink(&mut self) -> bool {
        let has_shrunk = self.scheduler.shrink();
        if has_shrunk {
            let size = self.scheduler.max_pass_size();
            eprintln!("warning: the GPU ran out of memory, so passes are limited to {size} tokens for a while");
        }
        has_shrunk
    }

    /// Handles one step of an unlearning. The caller has already received or dropped every request that uses the
    /// previous step's unlearned matrices, so those matrices can be freed.
    fn unlearn(&mut self, command: UnlearnCommand) {
        self.overlays.replace_downs(Vec::new());
        let (start, reply) = match command {
            UnlearnCommand::Begin(data, condition, reply) => (Some((*data, condition)), reply),
            UnlearnCommand::Update(reply) => (None, reply),
            UnlearnCommand::End => {
                self.unlearner = None;
                return Rows::free_spare();
            }
        };
        let status = catch_panic(|| {
            let Self { decoder, unlearner, .. } = self;
            let changed = match start {
                Some((data, condition)) => Unlearner::new(decoder, data).map(|new| *unlearner = Some((new, condition))),
                None => unlearner.iter_mut().try_for_each(|(unlearner, _)| unlearner.update(&decoder.backend)),
            };
            changed.map_err(failed_in(UNLEARNING)).and_then(|()| self.evaluate())
        });
        send(&mut Some(reply), status);
    }

    /// Installs the unlearner's current matrices for inference, and evaluates its loss.
    fn evaluate(&mut self) -> Result<UnlearnStatus> {
        let Self { decoder, overlays, unlearner, budget, .. } = self;
        let (unlearner, condition) = unlearner.as_mut().ok_or_else(|| Error::Failure(UNLEARNING.into()))?;
        let tag = condition.as_ref().map(|overlay| overlays.tag(&decoder.backend, overlay)).transpose()?;
        overlays.replace_downs(unlearner.downs(decoder).map_err(failed_in(UNLEARNING))?);
        let evaluate = |tape_bytes| unlearner.evaluate(decoder, overlays.for_training(tag), tape_bytes);
        let status = shrinking_tape(&mut budget.tape_bytes, evaluate).map_err(failed_in(UNLEARNING))?;
        count_training(&self.work, status.tokens_computed as u64);
        Ok(status)
    }

    /// Loads the request's overlay, and returns the tags that its tokens take in the prefix cache.
    fn tags(&mut self, request: &Request, version: WeightVersion) -> Result<Option<Tags>> {
        let tag = request.under().map(|under| self.overlays.tag(&self.decoder.backend, &under.overlay)).transpose()?;
        Ok(match version {
            WeightVersion::Original => tag.map(|tag| (tag, self.overlays.tag_before(tag))),
            WeightVersion::Unlearned => {
                Some((self.overlays.unlearned(tag.unwrap_or(0)), Some(self.overlays.unlearned(0))))
            }
        })
    }

    /// Tokenises requests in parallel, and submits their sequences to the scheduler.
    fn admit(&mut self, requests: Vec<(Request, WeightVersion)>) {
        self.overlays.unload_idle(|tag| self.scheduler.has_sequences_tagged(tag));
        let tagged = |(request, version)| {
            let tags = catch_panic(|| self.tags(&request, version));
            (request, tags)
        };
        let requests: Vec<_> = requests.into_iter().map(tagged).collect();
        let (tokens, context) = (&self.metadata.tokenizer.tokens, self.metadata.config.context);
        // A request that makes the tokenizer panic is dropped, which its caller sees as an error.
        let into_sequences = |(request, tag): (Request, _)| {
            catch_panic(|| Ok(request.into_sequences(tag, tokens, context))).unwrap_or_default()
        };
        let sequences: Vec<Sequence<Job>> = requests.into_par_iter().flat_map_iter(into_sequences).collect();
        for mut sequence in sequences {
            match self.check(&sequence) {
                Ok(()) => self.scheduler.submit(sequence),
                Err(error) => sequence.job.fail(error),
            }
        }
    }

    fn check(&self, sequence: &Sequence<Job>) -> Result<()> {
        let targets = if let Job::Score { targets, .. } = &sequence.job { targets.as_slice() } else { &[] };
        self.metadata.check_tokens(sequence.tokens().iter().chain(targets))?;
        if sequence.limit() > self.scheduler.capacity() {
            // This is a `Failure` and not an `Input` error, because the cache's size is a limit of this machine, and
            // not a fault in the experiment that made the request.
            return Err(Error::Failure(too_small(sequence.limit(), self.budget.bytes_per_token)));
        }
        Ok(())
    }

    /// Runs one forward pass, and then lets each fully computed sequence read its logits.
    fn pass(&mut self) -> Result<()> {
        let mut batch = self.scheduler.next_pass();
        let mut work = ComputeUsage {
            tokens_computed: batch.tokens.len() as u64,
            tokens_reused: batch.reused as u64,
            ..ComputeUsage::default()
        };
        let mut pass_overlays = self.overlays.for_pass(&mut batch);
        if !batch.tokens.is_empty() {
            self.decoder.forward(batch, &mut pass_overlays).map_err(failed_on_device)?;
        }
        let mut captured = pass_overlays.captured();
        if captured.values().flatten().any(|value| !value.is_finite()) {
            let has_overlay = self.scheduler.active().iter().any(|sequence| sequence.mark.is_some());
            return Err(not_a_number("an activation", has_overlay, &self.metadata));
        }
        let generates = |sequence: &&Sequence<Job>| sequence.is_ready() && matches!(sequence.job, Job::Generate { .. });
        work.tokens_generated = self.scheduler.active().iter().filter(generates).count() as u64;
        // Usage is counted before any reply is sent, so that a caller who has a result also sees its cost.
        count(&self.work, work);
        self.read_logits()?;
        for sequence in self.scheduler.active().iter_mut().filter(|sequence| sequence.is_ready()) {
            let last_slot = sequence.slots().last().copied();
            match &mut sequence.job {
                Job::Score { log_probs, reply, .. } => send(reply, Ok(log_probs.iter().sum())),
                Job::Capture { reply } => {
                    let outputs = last_slot.and_then(|slot| captured.remove(&slot));
                    send(reply, outputs.ok_or_else(|| Error::Failure("a watched token was not computed".into())));
                }
                Job::Generate { .. } => {}
            }
        }
        Ok(())
    }

    /// Answers the queries of each fully computed sequence.
    fn read_logits(&mut self) -> Result<()> {
        let at_a_time = self.budget.positions.min(self.scheduler.max_pass_size());
        let sequences = self.scheduler.active();
        // A readout's candidates share their first position, so its logits are computed once for all of them. The key
        // is a slot and the bits of a temperature. Each reader is a sequence's index, a query's index, and that query.
        let mut readers = BTreeMap::<_, Vec<_>>::new();
        for (reader, sequence) in sequences.iter().enumerate().filter(|(_, sequence)| sequence.is_ready()) {
            let (queries, temperature) = sequence.job.queries();
            let slots = &sequence.slots()[sequence.slots().len() - queries.len()..];
            for (index, (&slot, wanted)) in slots.iter().zip(queries).enumerate() {
                readers.entry((slot, temperature.to_bits())).or_default().push((reader, index, wanted));
            }
        }
        let mut received = vec![Vec::new(); sequences.len()];
        for chunk in Vec::from_iter(readers).chunks(at_a_time) {
            let (mut positions, mut queries) = (Vec::new(), Vec::new());
            for (position, ((slot, temperature), readers)) in chunk.iter().enumerate() {
                positions.push((*slot, f32::from_bits(*temperature)));
                queries.extend(readers.iter().map(|&(.., wanted)| LogitsQuery { position, wanted }));
            }
            let Some(readings) = self.decoder.read_logits(&positions, &queries).map_err(failed_on_device)? else {
                let has_overlay = sequences.iter().any(|sequence| sequence.mark.is_some());
                return Err(not_a_number("a logit", has_overlay, &self.metadata));
            };
            for (&(reader, index, _), reading) in chunk.iter().flat_map(|(_, readers)| readers).zip(readings) {
                received[reader].push((index, reading));
            }
        }
        // Checking a reply for stop strings decodes text, so sequences do it in parallel.
        let tokens = &self.metadata.tokenizer.tokens;
        sequences.par_iter_mut().zip(received).for_each(|(sequence, readings)| {
            readings.into_iter().for_each(|(index, reading)| receive(sequence, index, reading, tokens));
        });
        Ok(())
    }
}

fn count(work: &Mutex<ComputeUsage>, more: ComputeUsage) {
    let mut work = work.lock().unwrap_or_else(PoisonError::into_inner);
    *work = *work + more;
}

fn count_training(work: &Mutex<ComputeUsage>, tokens_computed: u64) {
    count(work, ComputeUsage { tokens_computed, ..ComputeUsage::default() });
}

fn not_a_number(what: &str, is_under_an_overlay: bool, metadata: &ModelMetadata) -> Error {
    let fault = format!("the model gave {what} that is not a number, with {} weights", metadata.dtype.as_str());
    Error::Diverged(match is_under_an_overlay {
        true => format!("under this intervention {fault}; make it weaker"),
        false => format!("{fault}; the checkpoint is damaged or has diverged, so fetch or save it again"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Checkpoint, Device, LoadOptions, backends::AnyBackend};
    use domain::model::{GenerateRequest, Generation};
    use futures::{channel::oneshot, executor::block_on};
    use std::{path::Path, sync::mpsc};

    /// Generates from all the prompts in one batch. The backend's cache has only `slots` slots, although the scheduler
    /// believes that it has more.
    fn write(device: Device, slots: usize, prompts: &[&str]) -> Vec<Result<Generation>> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/f32");
        let Checkpoint { metadata, weights, .. } =
            Checkpoint::open(ModelMetadata::open(&folder, Default::default()).unwrap()).unwrap();
        let budget = Budget::new(&metadata, &LoadOptions { device, ..LoadOptions::default() }).unwrap();
        let (commands, inbox) = mpsc::channel();
        let ask = move |prompt: &&str| {
            let request = GenerateRequest { prompt: (*prompt).into(), max_tokens: 4, ..GenerateRequest::default() };
            let (reply, answer) = oneshot::channel();
            commands.send(Command::Infer(Request::Generate(request, reply), WeightVersion::Original)).unwrap();
            answer
        };
        let (answers, metadata): (Vec<_>, _) = (prompts.iter().map(ask).collect(), Arc::new(metadata));
        match device.open(metadata.config.clone(), metadata.dtype, slots).unwrap() {
            AnyBackend::Cpu(backend) => {
                Worker::new(Decoder::load(backend, weights).unwrap(), budget, metadata, Arc::default()).serve(inbox)
            }
            AnyBackend::Cuda(_) => unreachable!("a GPU does not check its cache's bounds"),
            AnyBackend::Candle(backend) => {
                Worker::new(Decoder::load(backend, weights).unwrap(), budget, metadata, Arc::default()).serve(inbox)
            }
        }
        answers.into_iter().map(|answer| block_on(answer).unwrap()).collect()
    }

    /// Past the end of its cache, the CPU backend panics in a parallel kernel, and the candle backend returns an error.
    #[test]
    fn a_panic_or_a_device_error_fails_only_the_request_that_has_it() {
        let (long, short) = ("<s>".repeat(100), ["<s>The", "<s>A"]);
        for device in [Device::Cpu, Device::CpuNeutral] {
            let mut results = write(device, 64, &[short[0], &long, short[1]]);
            let error = results.remove(1).unwrap_err().to_string();
            assert!(error.starts_with("the engine failed (") && !error.contains("dropped"), "{error}");
            assert!(results.iter().all(Result::is_ok) && results == write(device, 64, &short), "{results:?}");
        }
    }
}
