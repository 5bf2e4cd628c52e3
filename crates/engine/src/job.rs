//! A request as rows for the scheduler, and what each row does with its logits until it can reply.

use crate::{
    fault::contained,
    logits::{Attempt, Logits},
    sampling::Sampler,
    scheduler::{Mark, Row},
};
use domain::{
    Error, Result,
    model::{GenerateRequest, Generation, ReadoutRequest, overlay::OverlayRequest},
    parse::{loops::is_stuck, markers::find_stop},
};
use futures::channel::oneshot;
use tokenizer::{Branches, Tokens, shared_start};

pub type Reply<T> = oneshot::Sender<Result<T>>;

pub enum Request {
    Generate(GenerateRequest, Reply<Generation>),
    /// One reply per candidate: its log-probability.
    ReadOut(ReadoutRequest, Vec<Reply<f64>>),
    /// Every head's output at the text's last token.
    Watch(String, Reply<Vec<f32>>),
}

/// Which weights a request is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Weighed {
    Original,
    /// As the unlearning that is under way has left them.
    Unlearnt,
}

/// A request's tag, and that of its tokens before its overlay begins.
pub type Tags = (u32, Option<u32>);

pub enum Job {
    Write {
        request: Box<GenerateRequest>,
        sampler: Sampler,
        reply: Option<Reply<Generation>>,
    },
    /// The row's last positions predict `targets`.
    Score {
        targets: Vec<u32>,
        log_probs: Vec<f64>,
        reply: Option<Reply<f64>>,
    },
    Watch {
        reply: Option<Reply<Vec<f32>>>,
    },
}

/// Gives a row the logits at one of the positions that it wants.
pub fn read(row: &mut Row<Job>, offset: usize, logits: &Logits, tokens: &Tokens) -> Attempt<()> {
    match &mut row.job {
        Job::Watch { .. } => {}
        Job::Score { targets, log_probs, .. } => log_probs[offset] = logits.log_prob(targets[offset])?,
        Job::Write { sampler, .. } => {
            let token = sampler.choose(logits)?;
            // The draw is spent, so a fault from here on must end the row: tried again, it would draw another token.
            match (contained(|| ending(row, token, tokens)).transpose(), &mut row.job) {
                (Some(generation), Job::Write { reply, .. }) => send(reply, generation),
                _ => row.push(token),
            }
        }
    }
    Ok(())
}

/// The finished generation, if `token` ends it.
fn ending(row: &Row<Job>, token: u32, tokens: &Tokens) -> Result<Option<Generation>> {
    let Job::Write { request, .. } = &row.job else { return Ok(None) };
    let ended = tokens.end_ids().contains(&token);
    let (prompt, written) = row.given_and_grown();
    let full = row.tokens().len() == row.limit() || request.stops_loops && is_stuck(written);
    if !ended && !full && !may_stop(written, token, &request.stop, tokens)? {
        return Ok(None);
    }
    let written: Vec<u32> = written.iter().copied().chain((!ended).then_some(token)).collect();
    let mut text = tokens.decode_after(prompt, &written)?;
    let stop = find_stop(&request.prompt.text(), &text, &request.stop, &request.markers);
    text.truncate(stop.unwrap_or(text.len()));
    let chose_to_end = ended || stop.is_some();
    Ok((chose_to_end || full).then_some(Generation {
        text,
        tokens: written.len(),
        cut_short: !chose_to_end,
        ..Generation::default()
    }))
}

/// Whether the last few tokens hold a stop string. Decoding a whole long trace at every step would outlast the pass.
fn may_stop(written: &[u32], token: u32, stops: &[String], tokens: &Tokens) -> Result<bool> {
    // A token has at least one byte, and a character at most four.
    let Some(reach) = stops.iter().map(|stop| stop.len() + 4).max() else { return Ok(false) };
    let Some(start) = written.len().checked_sub(reach + 1) else { return Ok(true) };
    let recent = tokens.decode_after(&written[start..=start], &[&written[start + 1..], &[token]].concat())?;
    Ok(stops.iter().any(|stop| recent.contains(stop)))
}

impl Request {
    pub fn under(&self) -> Option<&OverlayRequest> {
        match self {
            Self::Generate(GenerateRequest { under, .. }, _) | Self::ReadOut(ReadoutRequest { under, .. }, _) => {
                under.as_ref()
            }
            Self::Watch(..) => None,
        }
    }

    /// Tokenises it, and marks it with `tag` if it has one. What cannot be run is answered here, with the reason.
    pub fn into_rows(self, tag: Result<Option<Tags>>, tokens: &Tokens, context: usize) -> Vec<Row<Job>> {
        let prompt = match &self {
            Self::Generate(GenerateRequest { prompt, .. }, _) | Self::ReadOut(ReadoutRequest { prompt, .. }, _) => {
                prompt.text()
            }
            Self::Watch(text, _) => text.into(),
        };
        let before = prompt.get(..self.under().map_or(prompt.len(), |under| under.from)).unwrap_or(&prompt);
        let marking = tag.and_then(|tag| tag.map(|tag| Ok((tag, tokens.encode(before)?))).transpose());
        let mut rows = self.tokenised(tokens, context);
        for row in &mut rows {
            match &marking {
                // Where the last of those tokens runs into what follows it, the one that it became.
                Ok(Some(((tag, earlier), before))) => {
                    let alike = shared_start(before, row.tokens());
                    row.mark =
                        Some(Mark { from: alike.min(before.len().saturating_sub(1)), tag: *tag, earlier: *earlier });
                }
                Ok(None) => {}
                Err(error) => row.job.fail(error.clone()),
            }
        }
        rows
    }

    fn tokenised(self, tokens: &Tokens, context: usize) -> Vec<Row<Job>> {
        let fits =
            |tokens: usize| if tokens > context { Err(Error::TooLong { tokens, limit: context }) } else { Ok(()) };
        match self {
            Self::Generate(request, reply) => {
                let encoded = tokens.encode(&request.prompt.text()).and_then(|prompt| {
                    match prompt.len().min(request.max_tokens) {
                        0 => Err(Error::Input("generation needs a prompt, and room for at least one token".into())),
                        _ => fits(prompt.len() + 1).map(|()| prompt),
                    }
                });
                let prompt = match encoded {
                    Ok(prompt) => prompt,
                    Err(error) => return refuse([reply], &error),
                };
                // The last token is chosen but never computed.
                let limit = prompt.len().saturating_add(request.max_tokens).min(context) - 1;
                let sampler = Sampler::new(request.sampling);
                vec![Row::new(Job::Write { request: Box::new(request), sampler, reply: Some(reply) }, prompt, limit)]
            }
            Self::Watch(text, reply) => match tokens.encode(&text).and_then(|text| fits(text.len()).map(|()| text)) {
                Ok(text) if text.is_empty() => refuse([reply], &Error::Input("an empty text has no last token".into())),
                Ok(text) => vec![Row::new(Job::Watch { reply: Some(reply) }, text.clone(), text.len())],
                Err(error) => refuse([reply], &error),
            },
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
    pub fn is_over(&self) -> bool {
        match self {
            Self::Write { reply, .. } => reply.as_ref().is_none_or(Reply::is_canceled),
            Self::Score { reply, .. } => reply.as_ref().is_none_or(Reply::is_canceled),
            Self::Watch { reply } => reply.as_ref().is_none_or(Reply::is_canceled),
        }
    }

    pub fn fail(&mut self, error: Error) {
        match self {
            Self::Write { reply, .. } => send(reply, Err(error)),
            Self::Score { reply, .. } => send(reply, Err(error)),
            Self::Watch { reply } => send(reply, Err(error)),
        }
    }
}

pub fn send<T>(reply: &mut Option<Reply<T>>, result: Result<T>) {
    // A caller who has gone needs no answer.
    let _ = reply.take().map(|reply| reply.send(result));
}

fn refuse<T>(replies: impl IntoIterator<Item = Reply<T>>, error: &Error) -> Vec<Row<Job>> {
    replies.into_iter().for_each(|reply| send(&mut Some(reply), Err(error.clone())));
    Vec::new()
}
