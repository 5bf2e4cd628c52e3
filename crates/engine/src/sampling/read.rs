//! Answers queries about logits on the host, fetching from the device only the 128-token blocks of the vocabulary that
//! the queries need.

use super::{
    logits::{BlockSummary, Logits, LogitsResult, VOCAB_BLOCK},
    nucleus::sample,
    query::{LogitsQuery, Reading, Wanted},
};
use candle_core::Result;
use rayon::prelude::*;
use std::collections::BTreeSet;

/// Returns one reading for each query, or `None` if any logit is NaN or infinite. `fetch` copies (position, block)
/// pairs from the device. A query that lacks some blocks is tried again once they have been fetched.
pub fn read_on_host(
    BlockSummary { peaks, sums }: &BlockSummary,
    temperatures: &[f32],
    queries: &[LogitsQuery],
    fetch: impl Fn(&[(usize, usize)]) -> Result<Vec<f32>>,
) -> Result<Option<Vec<Reading>>> {
    let blocks = peaks.len() / temperatures.len();
    let summaries = (peaks.par_chunks_exact(blocks), sums.par_chunks_exact(blocks), temperatures).into_par_iter();
    let known = summaries.map(|(peaks, sums, &temperature)| Logits::new(peaks, sums, temperature));
    let Some(mut known) = known.collect::<Option<Vec<_>>>() else { return Ok(None) };

    let mut readings: Vec<LogitsResult<Reading>> = vec![Err(Vec::new()); queries.len()];
    loop {
        let unread = readings.par_iter_mut().zip(queries).filter(|(reading, _)| reading.is_err());
        let missing = unread.flat_map_iter(|(reading, &LogitsQuery { position, wanted })| {
            *reading = read(&known[position], wanted);
            reading.as_ref().err().into_iter().flatten().map(move |&block| (position, block))
        });
        let missing = Vec::from_iter(missing.collect::<BTreeSet<_>>());
        if missing.is_empty() {
            return Ok(Some(readings.into_iter().flatten().collect()));
        }
        for (&(position, block), values) in missing.iter().zip(fetch(&missing)?.chunks(VOCAB_BLOCK)) {
            known[position].receive(block, values);
        }
    }
}

fn read(logits: &Logits, wanted: Wanted) -> LogitsResult<Reading> {
    match wanted {
        Wanted::TopToken => logits.top().map(Reading::Token),
        Wanted::Sample(draw) => sample(logits, &draw).map(Reading::Token),
        Wanted::LogProb(token) => logits.log_prob(token).map(Reading::LogProb),
    }
}
