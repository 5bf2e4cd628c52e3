//! The thread that owns the model. It turns requests into rows, runs passes, and answers each row as it ends.
//!
//! A fault fails only the request that has it. Where a pass fails, the scheduler tries its rows again one by one. That
//! goes for a NaN too, since on a GPU it spreads through the mask to the rows that share its tile. A pass that runs out
//! of memory is tried again at half the size.

use crate::{
    Budget, ModelMetadata, budget,
    decoder::Decoder,
    fault::{contained, failed_on_device, out_of_memory},
    job::{Job, Request, Tags, Weighed, read, send},
    kernels::Rows,
    logits::Logits,
    overlays::Overlays,
    projection::{Position, Reader, project},
    scheduler::{Row, Scheduler},
    train::{Course, Eraser, Learner, Standing},
    unlearning::Erasing,
};
use domain::{
    Error, Result,
    error::Context,
    model::{ComputeUsage, overlay::Overlay},
};
use rayon::prelude::*;
use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, PoisonError, mpsc::Receiver},
};

const UNLEARNING: &str = "unlearning failed";

pub enum Errand {
    Ask(Request, Weighed),
    Train(Box<Course>),
    Erase(Erasing),
}

pub struct Worker<B: Learner> {
    decoder: Decoder<B>,
    overlays: Overlays<B>,
    /// The unlearning that is under way, and its condition.
    eraser: Option<(Eraser<B>, Option<Overlay>)>,
    budget: Budget,
    scheduler: Scheduler<Job>,
    outline: Arc<ModelMetadata>,
    work: Arc<Mutex<ComputeUsage>>,
}

impl<B: Learner> Worker<B> {
    pub fn new(
        decoder: Decoder<B>,
        budget: Budget,
        outline: Arc<ModelMetadata>,
        work: Arc<Mutex<ComputeUsage>>,
    ) -> Self {
        let scheduler = Scheduler::new(budget.limits);
        Self { decoder, overlays: Overlays::new(), eraser: None, budget, scheduler, outline, work }
    }

    /// Serves until the last sender is dropped. A step of training takes its turn with each pass.
    pub fn serve(mut self, errands: Receiver<Errand>) {
        let mut courses = VecDeque::new();
        loop {
            let is_idle = self.scheduler.is_idle() && courses.is_empty();
            let Ok(first) = (if is_idle { errands.recv().map(Some) } else { Ok(None) }) else { return };
            let mut requests = Vec::new();
            for errand in first.into_iter().chain(errands.try_iter()) {
                match errand {
                    Errand::Ask(request, weighed) => requests.push((request, weighed)),
                    Errand::Erase(erasing) => self.erase(erasing),
                    Errand::Train(course) => courses.push_back(course),
                }
            }
            self.admit(requests);
            self.scheduler.retire(Job::is_over);
            if let Err(error) = contained(|| self.pass())
                && !(error == out_of_memory() && self.scheduler.shrink())
                && let Some(mut guilty) = self.scheduler.recover()
            {
                guilty.fail(error);
            }
            self.scheduler.retire(Job::is_over);
            let computed = |tokens| self.count(ComputeUsage { tokens_computed: tokens, ..ComputeUsage::default() });
            if courses.front_mut().is_some_and(|course| !course.advance(&self.decoder, &self.budget, computed)) {
                courses.pop_front();
            }
        }
    }

    /// Whoever asks has had every answer under the matrices before, or has dropped its requests.
    fn erase(&mut self, erasing: Erasing) {
        self.overlays.replace_downs(Vec::new());
        let (start, reply) = match erasing {
            Erasing::Begin(lesson, condition, reply) => (Some((*lesson, condition)), reply),
            Erasing::Update(reply) => (None, reply),
            Erasing::End => {
                self.eraser = None;
                return Rows::free_spare();
            }
        };
        let standing = contained(|| {
            let Self { decoder, eraser, .. } = self;
            let changed = match start {
                Some((lesson, condition)) => Eraser::new(decoder, lesson).map(|new| *eraser = Some((new, condition))),
                None => eraser.iter_mut().try_for_each(|(eraser, _)| eraser.update(&decoder.backend)),
            };
            changed.or_failure(UNLEARNING).and_then(|()| self.evaluate())
        });
        send(&mut Some(reply), standing);
    }

    fn evaluate(&mut self) -> Result<Standing> {
        let Self { decoder, overlays, eraser, budget, .. } = self;
        let (eraser, condition) = eraser.as_mut().ok_or_else(|| Error::Failure(UNLEARNING.into()))?;
        let tag = condition.as_ref().map(|overlay| overlays.tag(&decoder.backend, overlay)).transpose()?;
        overlays.replace_downs(eraser.downs(decoder).or_failure(UNLEARNING)?);
        let standing = eraser.evaluate(decoder, overlays.worn(tag), budget.tape_bytes).or_failure(UNLEARNING)?;
        self.count(ComputeUsage { tokens_computed: standing.tokens_computed as u64, ..ComputeUsage::default() });
        Ok(standing)
    }

    fn tags(&mut self, request: &Request, weighed: Weighed) -> Result<Option<Tags>> {
        let tag = match (request, request.under()) {
            (Request::Watch(..), _) => Some(self.overlays.watching()),
            (_, under) => under.map(|under| self.overlays.tag(&self.decoder.backend, &under.overlay)).transpose()?,
        };
        Ok(match weighed {
            Weighed::Original => tag.map(|tag| (tag, None)),
            Weighed::Unlearnt => Some((self.overlays.unlearnt(tag.unwrap_or(0)), Some(self.overlays.unlearnt(0)))),
        })
    }

    fn admit(&mut self, requests: Vec<(Request, Weighed)>) {
        self.overlays.forget_unless(|tag| self.scheduler.has_rows_tagged(tag));
        let tagged = |(request, weighed)| {
            let tags = contained(|| self.tags(&request, weighed));
            (request, tags)
        };
        let requests: Vec<_> = requests.into_iter().map(tagged).collect();
        let (tokens, context) = (&self.outline.tokenizer.tokens, self.outline.config.context);
        // A request that makes the tokenizer panic is dropped, which its caller sees as an error.
        let into_rows = |(request, tag): (Request, _)| {
            contained(|| Ok(request.into_rows(tag, tokens, context))).unwrap_or_default()
        };
        let rows: Vec<Row<Job>> = requests.into_par_iter().flat_map_iter(into_rows).collect();
        for mut row in rows {
            match self.check(&row) {
                Ok(()) => self.scheduler.submit(row),
                Err(error) => row.job.fail(error),
            }
        }
    }

    fn check(&self, row: &Row<Job>) -> Result<()> {
        let targets = if let Job::Score { targets, .. } = &row.job { targets.as_slice() } else { &[] };
        self.outline.check_tokens(row.tokens().iter().chain(targets))?;
        if row.limit() > self.scheduler.capacity() {
            // It is this machine's limit, and no fault of the condition that made the request.
            return Err(Error::Failure(budget::too_small(row.limit(), self.budget.bytes_per_token)));
        }
        Ok(())
    }

    fn pass(&mut self) -> Result<()> {
        let mut batch = self.scheduler.next_pass();
        let mut work = ComputeUsage {
            tokens_computed: batch.tokens.len() as u64,
            tokens_reused: batch.reused as u64,
            ..ComputeUsage::default()
        };
        let mut laid = self.overlays.over(&mut batch);
        if !batch.tokens.is_empty() {
            self.decoder.forward(batch, &mut laid).map_err(failed_on_device)?;
        }
        let mut watched = laid.watched();
        if watched.values().flatten().any(|value| !value.is_finite()) {
            return Err(not_a_number("a head's output", false, &self.outline));
        }
        // Candidates share their first position.
        let mut readers: BTreeMap<Position, Vec<Reader>> = BTreeMap::new();
        for (index, row) in self.scheduler.active().iter().enumerate().filter(|(_, row)| row.is_ready()) {
            let (wanted, temperature) = match &row.job {
                Job::Score { targets, .. } => (targets.len(), 1.0),
                Job::Write { sampler, .. } => (1, sampler.temperature()),
                Job::Watch { .. } => continue,
            };
            work.tokens_generated += u64::from(matches!(row.job, Job::Write { .. }));
            for (offset, &slot) in row.slots()[row.slots().len() - wanted..].iter().enumerate() {
                readers.entry((slot, temperature.to_bits())).or_default().push((index, offset));
            }
        }
        // Counted before any reply, so that a caller who has its result sees the work for it.
        self.count(work);
        let (tokens, at_a_time) =
            (&self.outline.tokenizer.tokens, self.budget.positions.min(self.scheduler.most_rows()));
        for positions in Vec::from_iter(readers).chunks(at_a_time) {
            let (rows, read) =
                (self.scheduler.active(), |row: &mut _, offset, logits: &Logits| read(row, offset, logits, tokens));
            if !project(&self.decoder, rows, positions, read).map_err(failed_on_device)? {
                return Err(not_a_number("a logit", rows.iter().any(|row| row.mark.is_some()), &self.outline));
            }
        }
        for row in self.scheduler.active().iter_mut().filter(|row| row.is_ready()) {
            match &mut row.job {
                Job::Score { log_probs, reply, .. } => send(reply, Ok(log_probs.iter().sum())),
                Job::Watch { reply } => {
                    let outputs = row.mark.and_then(|mark| watched.remove(&mark.tag));
                    send(reply, outputs.ok_or_else(|| Error::Failure("a watched token was not computed".into())));
                }
                Job::Write { .. } => {}
            }
        }
        Ok(())
    }

    fn count(&self, more: ComputeUsage) {
        let mut work = self.work.lock().unwrap_or_else(PoisonError::into_inner);
        *work = *work + more;
    }
}

fn not_a_number(what: &str, is_under_an_overlay: bool, outline: &ModelMetadata) -> Error {
    let fault = format!("the model gave {what} that is not a number, with {} weights", outline.dtype.as_str());
    Error::Diverged(match is_under_an_overlay {
        true => format!("under this intervention {fault}; make it weaker"),
        false => format!("{fault}; the checkpoint is damaged or has diverged, so fetch or save it again"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Checkpoint, Device, Options, device::Opened};
    use domain::model::{GenerateRequest, Generation};
    use futures::{channel::oneshot, executor::block_on};
    use std::{path::Path, sync::mpsc};

    /// All in one batch, on a backend whose cache has this many slots, whatever the scheduler believes.
    fn write(device: Device, slots: usize, prompts: &[&str]) -> Vec<Result<Generation>> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/f32");
        let Checkpoint { outline, weights, .. } =
            Checkpoint::open(ModelMetadata::open(&folder, Default::default()).unwrap()).unwrap();
        let budget = Budget::new(&outline, &Options { device, ..Options::default() }).unwrap();
        let (errands, inbox) = mpsc::channel();
        let ask = move |prompt: &&str| {
            let request = GenerateRequest { prompt: (*prompt).into(), max_tokens: 4, ..GenerateRequest::default() };
            let (reply, answer) = oneshot::channel();
            errands.send(Errand::Ask(Request::Generate(request, reply), Weighed::Original)).unwrap();
            answer
        };
        let (answers, outline): (Vec<_>, _) = (prompts.iter().map(ask).collect(), Arc::new(outline));
        match device.open(outline.config.clone(), outline.dtype, slots).unwrap() {
            Opened::Cpu(on) => {
                Worker::new(Decoder::load(on, weights).unwrap(), budget, outline, Arc::default()).serve(inbox)
            }
            Opened::Cuda(_) => unreachable!("a GPU does not check its cache's bounds"),
            Opened::Neutral(on) => {
                Worker::new(Decoder::load(on, weights).unwrap(), budget, outline, Arc::default()).serve(inbox)
            }
        }
        answers.into_iter().map(|answer| block_on(answer).unwrap()).collect()
    }

    /// Past the end of its cache, the first backend panics in a parallel kernel, and the second reports an error.
    #[test]
    fn a_panic_or_a_device_error_fails_only_the_request_that_has_it() {
        let (long, sound) = ("<s>".repeat(100), ["<s>The", "<s>A"]);
        for device in [Device::Cpu, Device::CpuNeutral] {
            let mut found = write(device, 64, &[sound[0], &long, sound[1]]);
            let error = found.remove(1).unwrap_err().to_string();
            assert!(error.starts_with("the engine failed (") && !error.contains("dropped"), "{error}");
            assert!(found.iter().all(Result::is_ok) && found == write(device, 64, &sound), "{found:?}");
        }
    }
}
