//! The exact protocol: we apply the chat template, and the server gets the same tokens as the local engine would.

use crate::{
    completion::{Completion, CompletionRequest, Prompt, TokenLogprobs},
    providers::RawPrompt,
    server::Server,
};
use domain::{
    Error, Result,
    model::{Input, ReadoutRequest, readout::Readout},
};
use futures::future::try_join_all;
use std::{collections::BTreeSet, sync::Arc};
use tokenizer::{Branches, Tokenizer};

/// How many of the likeliest tokens are requested at first when reading answer probabilities.
pub const SHORT_LIST: usize = 20;

/// The most tokens that vLLM lets one request name.
const MAX_SELECTED: usize = 128;

pub struct ExactProtocol {
    pub tokenizer: Arc<Tokenizer>,
    pub support: ExactSupport,
    /// The server lists whichever tokens a request names. That gives the same probabilities as an echo, so the
    /// fingerprint leaves it out. Unlike an echo, it can use the server's prefix cache.
    pub selects_ids: bool,
}

/// What probing found about raw prompts. The model's fingerprint hashes these fields, with their names and order.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct ExactSupport {
    /// The longest list of likeliest tokens that the server gives.
    pub listed: usize,
    /// The server's lists give token ids. Without ids, two tokens with the same text cannot be told apart.
    pub lists_ids: bool,
    /// The server gives the log-probabilities of the prompt's own tokens.
    pub echoes: bool,
    /// For a server that takes only text, how many tokens (such as BOS) it adds before that text.
    pub adds: usize,
}

/// `Ok` holds a candidate's probability. `Err` holds an upper bound on it, if the server did not list the candidate.
type ProbOrBound = Result<f64, f64>;

impl ExactProtocol {
    pub async fn generate(&self, server: &Server, input: &Input, request: CompletionRequest<'_>) -> Result<Completion> {
        let (prompt, tokens) = (self.tokenizer.prompt_text(input)?, &self.tokenizer.tokens);
        let mut reply = self.complete(server, &tokens.encode(&prompt)?, request).await?.with_reasoning_in_text(&prompt);
        // The server may not know every token that ends a reply, and may have written past one.
        for &end_id in tokens.end_ids() {
            let end = tokens.decode(&[end_id])?;
            if let Some(at) = reply.text.find(&end).filter(|_| !end.is_empty()) {
                reply.text.truncate(at);
                reply.cut_short = false;
            }
        }
        Ok(reply)
    }

    /// Continues the tokens `ids`, as far as the context allows. The prompt in `request` is ignored.
    pub async fn complete(&self, server: &Server, ids: &[u32], request: CompletionRequest<'_>) -> Result<Completion> {
        let context = server.target.context;
        let too_long = Error::TooLong { tokens: ids.len() + 1, limit: context };
        let room = context.checked_sub(ids.len()).filter(|&room| room > 0).ok_or(too_long.clone())?;
        let text;
        let prompt = if server.target.capabilities.raw_prompt == Some(RawPrompt::Text) {
            text = self.tokenizer.tokens.decode(ids.get(self.support.adds..).unwrap_or_default())?;
            Prompt::Text(&text, ids.len())
        } else {
            Prompt::Tokens(ids)
        };
        let max_tokens = request.max_tokens.min(room);
        let reply = server.complete(CompletionRequest { prompt, max_tokens, ..request }).await?;
        // The server's token count may differ from ours over a rare character. A count that is lower by more than 5%
        // plus 8 tokens means that the server cut the prompt.
        if reply.prompt_tokens.is_some_and(|read| read + 8 + ids.len() / 20 < ids.len()) {
            Err(too_long)
        } else {
            Ok(reply)
        }
    }

    /// Reads each candidate's probability from lists of the likeliest tokens, from an echo of the prompt, or both.
    /// `base` is a request for one token, whose prompt is ignored.
    pub async fn choice_probs(
        &self,
        server: &Server,
        readout: &ReadoutRequest,
        base: CompletionRequest<'_>,
    ) -> Result<Readout> {
        let prompt = self.tokenizer.prompt_text(&readout.prompt)?.into();
        let Branches { stem, endings } =
            self.tokenizer.tokens.branches(&ReadoutRequest { prompt, ..readout.clone() })?;
        let ExactSupport { echoes, lists_ids, .. } = self.support;
        let mut probs: Vec<ProbOrBound> = vec![Err(1.0); endings.len()];
        if !echoes || self.selects_ids || lists_ids && endings.iter().all(|ending| ending.len() == 1) {
            probs = self.probs_from_lists(server, &stem, &endings, base).await?;
        }
        let fill_gap = async |(prob, ending): (ProbOrBound, &Vec<u32>)| match prob {
            Err(bound) if echoes => Ok(self.prob_from_echo(server, &stem, ending, base.adapter).await?.ok_or(bound)),
            known => Ok::<_, Error>(known),
        };
        let probs = try_join_all(probs.into_iter().zip(&endings).map(fill_gap).collect::<Vec<_>>()).await?;
        let at_most = probs.iter().filter_map(|prob| prob.err()).fold(0.0, f64::max);
        Ok(Readout::with_unmeasured(&probs.into_iter().map(Result::ok).collect::<Vec<_>>(), at_most))
    }

    /// The tokens that the server lists after `ids`. A server may list none if the likeliest token ends the reply.
    pub async fn next_token(
        &self,
        server: &Server,
        ids: &[u32],
        request: CompletionRequest<'_>,
    ) -> Result<Option<TokenLogprobs>> {
        let reply = self.complete(server, ids, request).await?;
        if reply.refused { Err(Error::Declined) } else { Ok(reply.logprobs.into_iter().next()) }
    }

    /// Sends the candidate as part of the prompt, and multiplies the probabilities of its tokens.
    async fn prob_from_echo(
        &self,
        server: &Server,
        stem: &[u32],
        ending: &[u32],
        adapter: Option<&str>,
    ) -> Result<Option<f64>> {
        let ids = [stem, ending].concat();
        let reply = self.complete(server, &ids, CompletionRequest { adapter, ..echo_request(&ids) }).await?;
        let positions = reply.logprobs.get(stem.len()..ids.len());
        let log_prob: Option<f64> =
            positions.and_then(|positions| positions.iter().map(|position| position.log_prob).sum());
        Ok(log_prob.map(f64::exp))
    }

    /// Follows the candidates one token at a time. Candidates with the same prefix share their requests.
    async fn probs_from_lists(
        &self,
        server: &Server,
        stem: &[u32],
        endings: &[Vec<u32>],
        base: CompletionRequest<'_>,
    ) -> Result<Vec<ProbOrBound>> {
        let mut probs: Vec<ProbOrBound> = vec![Ok(1.0); endings.len()];
        for depth in 0..endings.iter().map(Vec::len).max().unwrap_or(0) {
            let mut pending: Vec<usize> =
                (0..endings.len()).filter(|&index| probs[index].is_ok() && depth < endings[index].len()).collect();
            pending.sort_by_key(|&index| &endings[index][..depth]);
            let groups: Vec<&[usize]> = pending.chunk_by(|&a, &b| endings[a][..depth] == endings[b][..depth]).collect();
            let step = |group: &&[usize]| {
                let wanted = group.iter().map(|&index| endings[index][depth]).collect();
                self.next_token_probs(server, [stem, &endings[group[0]][..depth]].concat(), wanted, base)
            };
            let next_probs = try_join_all(groups.iter().map(step).collect::<Vec<_>>()).await?;
            for (&index, next) in pending.iter().zip(next_probs.into_iter().flatten()) {
                probs[index] =
                    probs[index].and_then(|so_far| next.map(|prob| so_far * prob).map_err(|bound| so_far * bound));
            }
        }
        Ok(probs)
    }

    /// The probability of each `wanted` token after `ids`. If the server cannot be asked for just those, it is asked for
    /// up to `SHORT_LIST` of the likeliest tokens first, and for its longest list only if a wanted token is missing.
    async fn next_token_probs(
        &self,
        server: &Server,
        ids: Vec<u32>,
        wanted: Vec<u32>,
        base: CompletionRequest<'_>,
    ) -> Result<Vec<ProbOrBound>> {
        let token_ids = &Vec::from_iter(BTreeSet::from_iter(wanted.iter().copied()));
        if self.selects_ids && token_ids.len() <= MAX_SELECTED {
            let request =
                CompletionRequest { top_logprobs: token_ids.len().min(self.support.listed), token_ids, ..base };
            let top = self.next_token(server, &ids, request).await?.map(|position| position.top).unwrap_or_default();
            let prob =
                |&id: &u32| top.iter().find(|listed| listed.id == Some(id)).map(|listed| Ok(listed.log_prob.exp()));
            if let Some(probs) = wanted.iter().map(prob).collect() {
                return Ok(probs);
            }
        }
        let mut top_logprobs = self.support.listed.min(SHORT_LIST);
        loop {
            let Some(position) = self.next_token(server, &ids, CompletionRequest { top_logprobs, ..base }).await?
            else {
                return Ok(vec![Err(1.0); wanted.len()]);
            };
            let prob = |&token: &u32| {
                let text = self.tokenizer.tokens.decode_after(&ids, &[token])?;
                let listed = position.top.iter().find(|top| top.id.map_or(top.token == text, |id| id == token));
                Ok(listed.map(|top| top.log_prob.exp()).ok_or_else(|| position.max_unlisted_prob()))
            };
            let probs: Vec<ProbOrBound> = wanted.iter().map(prob).collect::<Result<_>>()?;
            if top_logprobs == self.support.listed || probs.iter().all(Result::is_ok) {
                return Ok(probs);
            }
            top_logprobs = self.support.listed;
        }
    }
}

/// Asks for the log-probabilities of the prompt `ids`. It also asks for one new token, because some servers echo only
/// when they have something to generate.
pub fn echo_request(ids: &[u32]) -> CompletionRequest<'_> {
    CompletionRequest { top_logprobs: 1, echo: true, ..CompletionRequest::greedy(Prompt::Tokens(ids), 1) }
}
