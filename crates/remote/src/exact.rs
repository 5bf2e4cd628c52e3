//! The exact protocol: the template is applied here, and the server gets the very tokens that our engine would.

use crate::server::{Call, Dialect, Input, Position, Reply, Server};
use domain::{
    Error, Result,
    model::{ReadoutRequest, readout::Readout},
};
use futures::future::try_join_all;
use tokenizer::{Branches, Tokens};

/// A readout asks for this many of the likeliest tokens first.
pub const FEW: usize = 20;

#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct Exact {
    /// The most of the likeliest tokens that it lists.
    pub listed: usize,
    /// Its lists give tokens' ids. By their texts, two tokens can look alike.
    pub lists_ids: bool,
    /// It gives the log-probabilities of a prompt's own tokens.
    pub echoes: bool,
    /// It takes text alone, and puts this many tokens before it.
    pub adds: usize,
}

pub struct Raw<'a> {
    pub server: &'a Server,
    pub tokens: &'a Tokens,
    pub exact: Exact,
}

/// A candidate's probability, or the most that it can be.
type Weight = Result<f64, f64>;

impl Raw<'_> {
    /// `call` has all but its input. Its reply is no longer than the context allows.
    pub async fn complete(&self, ids: &[u32], call: Call<'_>) -> Result<Reply> {
        let too_long = Error::TooLong { tokens: ids.len() + 1, limit: self.server.context };
        let room = self.server.context.checked_sub(ids.len()).filter(|&room| room > 0).ok_or(too_long.clone())?;
        let text;
        let input = match self.server.dialect {
            Dialect::OpenAi(_) => Input::Tokens(ids),
            Dialect::Ollama => {
                text = self.tokens.decode(ids.get(self.exact.adds..).unwrap_or_default())?;
                Input::Text(&text, ids.len())
            }
        };
        let reply = self.server.ask(Call { input, max_tokens: call.max_tokens.min(room), ..call }).await?;
        // Two tokenizers may part over a rare character, but a much shorter prompt has been cut.
        if reply.prompt_tokens.is_some_and(|read| read + 8 + ids.len() / 20 < ids.len()) {
            Err(too_long)
        } else {
            Ok(reply)
        }
    }

    pub async fn weigh(&self, query: &ReadoutRequest) -> Result<Readout> {
        let Branches { stem, endings } = self.tokens.branches(query)?;
        let mut weights: Vec<Weight> = vec![Err(1.0); endings.len()];
        if !self.exact.echoes || self.exact.lists_ids && endings.iter().all(|ending| ending.len() == 1) {
            weights = self.by_lists(&stem, &endings).await?;
        }
        let score = async |(weight, ending): (Weight, &Vec<u32>)| match weight {
            Err(bound) if self.exact.echoes => Ok(self.by_echo(&stem, ending).await?.ok_or(bound)),
            known => Ok::<_, Error>(known),
        };
        let weights = try_join_all(weights.into_iter().zip(&endings).map(score).collect::<Vec<_>>()).await?;
        let at_most = weights.iter().filter_map(|weight| weight.err()).fold(0.0, f64::max);
        Ok(Readout::with_gaps(&weights.into_iter().map(Result::ok).collect::<Vec<_>>(), at_most))
    }

    /// The likeliest tokens after `ids`. A server may list none where the likeliest ends the reply.
    pub async fn next(&self, ids: &[u32], listed: usize) -> Result<Option<Position>> {
        let reply = self.complete(ids, Call { listed, ..Call::greedy(Input::Tokens(ids), 1) }).await?;
        if reply.refused { Err(Error::Declined) } else { Ok(reply.positions.into_iter().next()) }
    }

    async fn by_echo(&self, stem: &[u32], ending: &[u32]) -> Result<Option<f64>> {
        let ids = [stem, ending].concat();
        // SGLang echoes only if it has a token to write.
        let reply = self.complete(&ids, Call { listed: 1, echo: true, ..Call::greedy(Input::Tokens(&ids), 1) }).await?;
        let own = reply.positions.get(stem.len()..ids.len());
        Ok(own.and_then(|own| own.iter().map(|position| position.log_prob).sum::<Option<f64>>()).map(f64::exp))
    }

    /// Follows the candidates a token at a time. Those that begin alike share their requests.
    async fn by_lists(&self, stem: &[u32], endings: &[Vec<u32>]) -> Result<Vec<Weight>> {
        let mut weights: Vec<Weight> = vec![Ok(1.0); endings.len()];
        for depth in 0..endings.iter().map(Vec::len).max().unwrap_or(0) {
            let mut open: Vec<usize> =
                (0..endings.len()).filter(|&own| weights[own].is_ok() && depth < endings[own].len()).collect();
            open.sort_by_key(|&own| &endings[own][..depth]);
            let groups: Vec<&[usize]> = open.chunk_by(|&a, &b| endings[a][..depth] == endings[b][..depth]).collect();
            let step = |group: &&[usize]| {
                let wanted = group.iter().map(|&own| endings[own][depth]).collect();
                self.among_next([stem, &endings[group[0]][..depth]].concat(), wanted)
            };
            let found = try_join_all(groups.iter().map(step).collect::<Vec<_>>()).await?;
            for (&own, next) in open.iter().zip(found.into_iter().flatten()) {
                weights[own] =
                    weights[own].and_then(|so_far| next.map(|prob| so_far * prob).map_err(|most| so_far * most));
            }
        }
        Ok(weights)
    }

    /// A longer list is asked for only if a short one lacks a token.
    async fn among_next(&self, ids: Vec<u32>, wanted: Vec<u32>) -> Result<Vec<Weight>> {
        let mut listed = self.exact.listed.min(FEW);
        loop {
            let Some(position) = self.next(&ids, listed).await? else { return Ok(vec![Err(1.0); wanted.len()]) };
            let weight = |&token: &u32| {
                let text = self.tokens.decode_after(&ids, &[token])?;
                let found = position.likeliest.iter().find(|own| own.id.map_or(own.token == text, |id| id == token));
                Ok(found.map(|own| own.log_prob.exp()).ok_or_else(|| position.cutoff()))
            };
            let weights: Vec<Weight> = wanted.iter().map(weight).collect::<Result<_>>()?;
            if listed == self.exact.listed || weights.iter().all(Result::is_ok) {
                return Ok(weights);
            }
            listed = self.exact.listed;
        }
    }
}
