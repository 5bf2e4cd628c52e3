//! What a sequence does with its logits until it can reply: generate text, score a candidate, or report activations.

use crate::{
    errors::catch_panic,
    sampling::{Reading, Sampler, Wanted},
    scheduler::Sequence,
};
use domain::{
    Error, Result,
    model::{GenerateRequest, Generation},
    parse::{loops::is_stuck, markers::find_stop},
};
use futures::channel::oneshot;
use tokenizer::Tokens;

pub type Reply<T> = oneshot::Sender<Result<T>>;

pub enum Job {
    Generate {
        request: Box<GenerateRequest>,
        sampler: Sampler,
        reply: Option<Reply<Generation>>,
    },
    /// Scores one candidate. The sequence's last positions predict `targets`.
    Score {
        targets: Vec<u32>,
        log_probs: Vec<f64>,
        reply: Option<Reply<f64>>,
    },
    Capture {
        reply: Option<Reply<Vec<f32>>>,
    },
}

/// Gives a sequence the answer to its query number `index`, as listed by [`Job::queries`].
pub fn receive(sequence: &mut Sequence<Job>, index: usize, reading: Reading, tokens: &Tokens) {
    match (&mut sequence.job, reading) {
        (Job::Score { log_probs, .. }, Reading::LogProb(log_prob)) => log_probs[index] = log_prob,
        (Job::Generate { sampler, .. }, Reading::Token(token)) => {
            sampler.advance();
            // The random draw has been used, so a failure from here on must end the sequence. A retry would draw a
            // different token.
            match (catch_panic(|| finished_generation(sequence, token, tokens)).transpose(), &mut sequence.job) {
                (Some(generation), Job::Generate { reply, .. }) => send(reply, generation),
                _ => sequence.push(token),
            }
        }
        _ => unreachable!("a reading has the kind that its query asked for"),
    }
}

/// Returns the finished generation if `token` ends it.
fn finished_generation(sequence: &Sequence<Job>, token: u32, tokens: &Tokens) -> Result<Option<Generation>> {
    let Job::Generate { request, .. } = &sequence.job else { return Ok(None) };
    let ended = tokens.end_ids().contains(&token);
    let (prompt, written) = sequence.prompt_and_generated();
    let full = sequence.tokens().len() == sequence.limit() || request.stops_loops && is_stuck(written);
    if !ended && !full && !may_stop(written, token, &request.stop, tokens)? {
        return Ok(None);
    }
    let token_ids = if request.returns_token_ids { [written, &[token]].concat() } else { Vec::new() };
    let written: Vec<u32> = written.iter().copied().chain((!ended).then_some(token)).collect();
    let mut text = tokens.decode_after(prompt, &written)?;
    let stop = find_stop(&request.prompt.text(), &text, &request.stop, &request.markers);
    text.truncate(stop.unwrap_or(text.len()));
    let chose_to_end = ended || stop.is_some();
    Ok((chose_to_end || full).then_some(Generation {
        text,
        tokens: written.len(),
        cut_short: !chose_to_end,
        token_ids,
        ..Generation::default()
    }))
}

/// Whether the reply's latest tokens may contain a stop string. Only enough tokens to span the longest stop string are
/// decoded, because decoding a whole long reply at every step would take longer than the forward pass.
fn may_stop(written: &[u32], token: u32, stops: &[String], tokens: &Tokens) -> Result<bool> {
    // A stop string of n bytes spans at most n tokens. Four more cover a character that the window cuts in two.
    let Some(window) = stops.iter().map(|stop| stop.len() + 4).max() else { return Ok(false) };
    let Some(start) = written.len().checked_sub(window + 1) else { return Ok(true) };
    let recent = tokens.decode_after(&written[start..=start], &[&written[start + 1..], &[token]].concat())?;
    Ok(stops.iter().any(|stop| recent.contains(stop)))
}

impl Job {
    /// What the job wants from each of its sequence's last positions, in order, and the temperature to read them at.
    pub fn queries(&self) -> (Vec<Wanted>, f32) {
        match self {
            Self::Generate { sampler, .. } => (vec![sampler.wanted()], sampler.temperature()),
            Self::Score { targets, .. } => (targets.iter().copied().map(Wanted::LogProb).collect(), 1.0),
            Self::Capture { .. } => (Vec::new(), 1.0),
        }
    }

    /// Whether the job has been answered, or abandoned by its caller.
    pub fn is_over(&self) -> bool {
        match self {
            Self::Generate { reply, .. } => reply.as_ref().is_none_or(Reply::is_canceled),
            Self::Score { reply, .. } => reply.as_ref().is_none_or(Reply::is_canceled),
            Self::Capture { reply } => reply.as_ref().is_none_or(Reply::is_canceled),
        }
    }

    pub fn fail(&mut self, error: Error) {
        match self {
            Self::Generate { reply, .. } => send(reply, Err(error)),
            Self::Score { reply, .. } => send(reply, Err(error)),
            Self::Capture { reply } => send(reply, Err(error)),
        }
    }
}

pub fn send<T>(reply: &mut Option<Reply<T>>, result: Result<T>) {
    // If the caller has dropped its receiver, nobody needs the answer.
    let _ = reply.take().map(|reply| reply.send(result));
}
