//! A request for inference, and how it is tokenised into sequences for the scheduler.

use super::job::{Job, Reply, send};
use crate::{
    sampling::Sampler,
    scheduler::{OverlayMark, Sequence, Site},
};
use domain::{
    Error, Result,
    model::{GenerateRequest, Generation, ReadoutRequest, inspection::InspectRequest, overlay::OverlayRequest},
    parse::steps::Span,
};
use tokenizer::{Branches, Tokens, common_prefix_len};

/// A request for inference, with the channel for its reply.
pub enum Request {
    Generate(GenerateRequest, Reply<Generation>),
    /// Each candidate gets its own reply, which is its log-probability.
    ReadOut(ReadoutRequest, Vec<Reply<f64>>),
    /// Each span gets its own reply, which is the activations of its last token in every layer.
    Capture(Site, InspectRequest, Vec<Reply<Vec<f32>>>),
}

/// The tags, which identify overlays in the prefix cache, for a request's tokens: first for the tokens from the start
/// of its overlay on, and second, if any, for the tokens before that start.
pub type Tags = (u32, Option<u32>);

impl Request {
    pub fn under(&self) -> Option<&OverlayRequest> {
        match self {
            Self::Generate(GenerateRequest { under, .. }, _) | Self::ReadOut(ReadoutRequest { under, .. }, _) => {
                under.as_ref()
            }
            Self::Capture(_, request, _) => request.under.as_ref(),
        }
    }

    /// Tokenises the request into sequences, and marks them with `tag` if there is one. A request that cannot be run is
    /// answered here with an error.
    pub fn into_sequences(self, tag: Result<Option<Tags>>, tokens: &Tokens, context: usize) -> Vec<Sequence<Job>> {
        let prompt = match &self {
            Self::Generate(GenerateRequest { prompt, .. }, _) | Self::ReadOut(ReadoutRequest { prompt, .. }, _) => {
                prompt.text()
            }
            Self::Capture(_, request, _) => request.text.as_str().into(),
        };
        let before = prompt.get(..self.under().map_or(prompt.len(), |under| under.from)).unwrap_or(&prompt);
        let marking = tag.and_then(|tag| tag.map(|tag| Ok((tag, tokens.encode(before)?))).transpose());
        let mut sequences = self.tokenised(tokens, context);
        for sequence in &mut sequences {
            match &marking {
                // The overlay begins at the last token of `before`. If that token merges with the text after it, the
                // overlay begins at the merged token.
                Ok(Some(((tag, earlier), before))) => {
                    let alike = common_prefix_len(before, sequence.tokens());
                    sequence.mark = Some(OverlayMark {
                        from: alike.min(before.len().saturating_sub(1)),
                        tag: *tag,
                        earlier: *earlier,
                    });
                }
                Ok(None) => {}
                Err(error) => sequence.job.fail(error.clone()),
            }
        }
        sequences
    }

    fn tokenised(self, tokens: &Tokens, context: usize) -> Vec<Sequence<Job>> {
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
                // The last token is sampled but never goes through the model, so it needs no slot.
                let limit = prompt.len().saturating_add(request.max_tokens).min(context) - 1;
                let sampler = Sampler::new(request.sampling);
                vec![Sequence::new(
                    Job::Generate { request: Box::new(request), sampler, reply: Some(reply) },
                    prompt,
                    limit,
                )]
            }
            Self::Capture(site, InspectRequest { text, spans, .. }, replies) => {
                let (all, bytes) = match tokens.encode_with_spans(&text) {
                    Ok(encoded) => encoded,
                    Err(error) => return refuse(replies, &error),
                };
                let sequence = |(span, reply): (&Span, Reply<Vec<f32>>)| {
                    let count = bytes.partition_point(|token| token.start < span.end);
                    let mut sequence = Sequence::new(Job::Capture { reply: Some(reply) }, all[..count].into(), count);
                    sequence.capture = Some(site);
                    match fits(count) {
                        Ok(()) if count > 0 => return Some(sequence),
                        Ok(()) => sequence.job.fail(Error::Input("an empty text has no last token".into())),
                        Err(error) => sequence.job.fail(error),
                    }
                    None
                };
                spans.iter().zip(replies).filter_map(sequence).collect()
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
                let sequence = |(targets, reply): (Vec<u32>, Reply<f64>)| {
                    let given = [&stem, &targets[..targets.len() - 1]].concat();
                    let limit = given.len();
                    Sequence::new(
                        Job::Score { log_probs: vec![0.0; targets.len()], targets, reply: Some(reply) },
                        given,
                        limit,
                    )
                };
                endings.into_iter().zip(replies).map(sequence).collect()
            }
        }
    }
}

fn refuse<T>(replies: impl IntoIterator<Item = Reply<T>>, error: &Error) -> Vec<Sequence<Job>> {
    replies.into_iter().for_each(|reply| send(&mut Some(reply), Err(error.clone())));
    Vec::new()
}
