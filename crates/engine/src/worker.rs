//! The thread that owns the model. It turns requests into rows, runs passes, and answers each row as it ends.

use crate::{
    cache::Cache,
    decoder::Decoder,
    kernels::{self, Softmax},
    sampling::Sampler,
    scheduler::{Row, Scheduler},
    tokens::{Branches, Tokens},
    tree::Slot,
};
use domain::{
    Error, Result,
    model::{Generate, Generation, Query, Work},
    reasoning::find_stop,
};
use futures::channel::oneshot;
use rayon::prelude::*;
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, mpsc::Receiver},
};

/// Logits are computed for this many positions at a time, which bounds their memory.
const POSITIONS_PER_PROJECTION: usize = 96;

pub type Reply<T> = oneshot::Sender<Result<T>>;

pub enum Request {
    Generate(Generate, Reply<Generation>),
    /// One reply per candidate: its log-probability.
    ReadOut(Query, Vec<Reply<f64>>),
}

pub enum Job {
    Write {
        request: Generate,
        prompt_tokens: usize,
        sampler: Sampler,
        reply: Option<Reply<Generation>>,
    },
    /// The row's last positions predict `targets`.
    Score {
        targets: Vec<u32>,
        log_probs: Vec<f64>,
        reply: Option<Reply<f64>>,
    },
}

pub struct Worker {
    pub decoder: Decoder,
    pub cache: Cache,
    pub scheduler: Scheduler<Job>,
    pub tokens: Arc<Tokens>,
    pub dtype: String,
    pub work: Arc<Mutex<Work>>,
}

impl Worker {
    /// Serves until the last sender is dropped.
    pub fn serve(mut self, requests: Receiver<Request>) {
        loop {
            let first = if self.scheduler.is_idle() { requests.recv().map(Some) } else { Ok(None) };
            let Ok(first) = first else { return };
            self.admit(first.into_iter().chain(requests.try_iter()).collect());
            self.scheduler.retire(Job::is_over);
            if let Err(error) = self.pass() {
                let error = Error::Failure(format!("the engine failed: {error}"));
                self.scheduler.reset().iter_mut().for_each(|job| job.fail(error.clone()));
            }
            self.scheduler.retire(Job::is_over);
        }
    }

    fn admit(&mut self, requests: Vec<Request>) {
        let (tokens, context) = (&self.tokens, self.decoder.config().context);
        let rows: Vec<Row<Job>> =
            requests.into_par_iter().flat_map_iter(|request| request.into_rows(tokens, context)).collect();
        for mut row in rows {
            match self.check(&row) {
                Ok(()) => self.scheduler.submit(row),
                Err(error) => row.job.fail(error),
            }
        }
    }

    fn check(&self, row: &Row<Job>) -> Result<()> {
        let config = self.decoder.config();
        let targets = if let Job::Score { targets, .. } = &row.job { targets.as_slice() } else { &[] };
        if let Some(token) = row.tokens().iter().chain(targets).find(|&&token| token as usize >= config.vocabulary) {
            return Err(Error::Input(format!(
                "the tokenizer gives the token {token}, but the model has only {}; check that the two belong together",
                config.vocabulary
            )));
        }
        if row.limit() > self.scheduler.capacity() {
            return Err(Error::Input(format!(
                "a request of up to {} tokens does not fit the cache of {}; lower `max_tokens`, or set \
                 THROUGHLINE_CACHE_MB to at least {}",
                row.limit(),
                self.scheduler.capacity(),
                (row.limit() * Cache::bytes_per_token(config)).div_ceil(1 << 20),
            )));
        }
        Ok(())
    }

    fn pass(&mut self) -> candle_core::Result<()> {
        let batch = self.scheduler.next_pass();
        if !batch.tokens.is_empty() {
            self.decoder.forward(&batch, &mut self.cache)?;
        }
        // Slot to the (row, index among its wanted positions) that read it. Candidates share their first.
        let mut readers: BTreeMap<Slot, Vec<(usize, usize)>> = BTreeMap::new();
        let mut generated = 0;
        for (index, row) in self.scheduler.active().iter().enumerate().filter(|(_, row)| row.is_ready()) {
            let wanted = if let Job::Score { targets, .. } = &row.job { targets.len() } else { 1 };
            generated += u64::from(matches!(row.job, Job::Write { .. }));
            for (offset, &slot) in row.slots()[row.slots().len() - wanted..].iter().enumerate() {
                readers.entry(slot).or_default().push((index, offset));
            }
        }
        // Counted before any reply, so that a caller who has its result sees the work for it.
        self.count(Work {
            tokens_computed: batch.tokens.len() as u64,
            tokens_generated: generated,
            tokens_reused: batch.reused as u64,
            seconds: 0.0,
        });
        self.project(&readers)?;
        for row in self.scheduler.active().iter_mut().filter(|row| row.is_ready()) {
            if let Job::Score { log_probs, reply, .. } = &mut row.job {
                send(reply, Ok(log_probs.iter().sum()));
            }
        }
        Ok(())
    }

    /// Computes logits at the wanted slots alone, and hands them to the rows that read them.
    fn project(&mut self, readers: &BTreeMap<Slot, Vec<(usize, usize)>>) -> candle_core::Result<()> {
        let Self { decoder, cache, scheduler, tokens, dtype, .. } = self;
        let vocabulary = decoder.config().vocabulary;
        for slots in readers.keys().copied().collect::<Vec<_>>().chunks(POSITIONS_PER_PROJECTION) {
            kernels::with_values(&decoder.logits(&cache.states(slots)?)?, |logits| {
                let softmaxes: Vec<_> = logits.par_chunks_exact(vocabulary).map(Softmax::of).collect();
                for ((slot, logits), softmax) in slots.iter().zip(logits.chunks_exact(vocabulary)).zip(softmaxes) {
                    for &(index, offset) in &readers[slot] {
                        let row = &mut scheduler.active()[index];
                        match softmax {
                            Some(softmax) => take_logits(row, offset, logits, softmax, tokens),
                            None => row.job.fail(Error::Failure(format!(
                                "the model gave a logit that is not a number, with {dtype} weights; the checkpoint is \
                                 damaged or has diverged, so fetch or save it again"
                            ))),
                        }
                    }
                }
            })?;
        }
        Ok(())
    }

    fn count(&self, more: Work) {
        if let Ok(mut work) = self.work.lock() {
            *work = *work + more;
        }
    }
}

fn take_logits(row: &mut Row<Job>, offset: usize, logits: &[f32], softmax: Softmax, tokens: &Tokens) {
    match &mut row.job {
        Job::Score { targets, log_probs, .. } => log_probs[offset] = softmax.log_prob(logits[targets[offset] as usize]),
        Job::Write { sampler, .. } => {
            let token = sampler.choose(logits, softmax.max);
            match (ending(row, token, tokens).transpose(), &mut row.job) {
                (Some(generation), Job::Write { reply, .. }) => send(reply, generation),
                _ => row.push(token),
            }
        }
    }
}

/// The finished generation, if `token` ends it.
fn ending(row: &Row<Job>, token: u32, tokens: &Tokens) -> Result<Option<Generation>> {
    let Job::Write { request, prompt_tokens, .. } = &row.job else { return Ok(None) };
    let ended = tokens.end_ids().contains(&token);
    let full = row.tokens().len() == row.limit();
    if !ended && !full && request.stop.is_empty() {
        return Ok(None);
    }
    let (prompt, written) = row.tokens().split_at(*prompt_tokens);
    let written: Vec<u32> = written.iter().copied().chain((!ended).then_some(token)).collect();
    let mut text = tokens.decode_after(prompt, &written)?;
    let stop = find_stop(&request.prompt, &text, &request.stop);
    text.truncate(stop.unwrap_or(text.len()));
    let chose_to_end = ended || stop.is_some();
    Ok((chose_to_end || full).then_some(Generation { text, tokens: written.len(), cut_short: !chose_to_end }))
}

impl Request {
    /// Tokenises it. What cannot be run is answered here, with the reason.
    fn into_rows(self, tokens: &Tokens, context: usize) -> Vec<Row<Job>> {
        let fits =
            |tokens: usize| if tokens > context { Err(Error::TooLong { tokens, limit: context }) } else { Ok(()) };
        match self {
            Self::Generate(request, reply) => {
                let encoded =
                    tokens.encode(&request.prompt).and_then(|prompt| match prompt.len().min(request.max_tokens) {
                        0 => Err(Error::Input("generation needs a prompt, and room for at least one token".into())),
                        _ => fits(prompt.len() + 1).map(|()| prompt),
                    });
                let prompt = match encoded {
                    Ok(prompt) => prompt,
                    Err(error) => return refuse([reply], &error),
                };
                // The last token is chosen but never computed.
                let limit = prompt.len().saturating_add(request.max_tokens).min(context) - 1;
                let sampler = Sampler::new(request.sampling);
                vec![Row::new(
                    Job::Write { request, prompt_tokens: prompt.len(), sampler, reply: Some(reply) },
                    prompt,
                    limit,
                )]
            }
            Self::ReadOut(query, replies) => {
                let encoded = tokens.branches(&query).and_then(|branches| {
                    fits(branches.stem.len() + branches.endings.iter().map(Vec::len).max().unwrap_or(0))
                        .map(|()| branches)
                });
                let Branches { stem, endings } = match encoded {
                    Ok(branches) => branches,
                    Err(error) => return refuse(replies, &error),
                };
                let row = |(targets, reply): (Vec<u32>, Reply<f64>)| {
                    let given = [&stem, &targets[..targets.len() - 1]].concat();
                    let limit = given.len();
                    Row::new(
                        Job::Score { log_probs: vec![0.0; targets.len()], targets, reply: Some(reply) },
                        given,
                        limit,
                    )
                };
                endings.into_iter().zip(replies).map(row).collect()
            }
        }
    }
}

impl Job {
    /// Answered, or abandoned by its caller.
    fn is_over(&self) -> bool {
        match self {
            Self::Write { reply, .. } => reply.as_ref().is_none_or(Reply::is_canceled),
            Self::Score { reply, .. } => reply.as_ref().is_none_or(Reply::is_canceled),
        }
    }

    fn fail(&mut self, error: Error) {
        match self {
            Self::Write { reply, .. } => send(reply, Err(error)),
            Self::Score { reply, .. } => send(reply, Err(error)),
        }
    }
}

fn send<T>(reply: &mut Option<Reply<T>>, result: Result<T>) {
    // A caller who has gone needs no answer.
    let _ = reply.take().map(|reply| reply.send(result));
}

fn refuse<T>(replies: impl IntoIterator<Item = Reply<T>>, error: &Error) -> Vec<Row<Job>> {
    replies.into_iter().for_each(|reply| send(&mut Some(reply), Err(error.clone())));
    Vec::new()
}
