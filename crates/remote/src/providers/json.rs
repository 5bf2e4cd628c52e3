//! Pieces of JSON that several APIs share.

use crate::completion::{TokenLogprobs, TopLogprob};
use serde_json::Value;

/// The log-probability with which vLLM says that there is no value, and OpenAI that the value is too small to report.
const PLACEHOLDER_LOG_PROB: f64 = -9999.0;

/// A count of tokens, capped so that sums of counts cannot overflow.
pub fn count(json: &Value) -> Option<usize> {
    json.as_u64().map(|count| count.min(u32::MAX.into()) as usize)
}

/// A string's text, or an empty one for any other value.
pub fn text(json: &Value) -> String {
    json.as_str().unwrap_or_default().into()
}

/// An array of the values under `keys`, with null for a missing key.
pub fn pick(json: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|key| json[key].clone()).collect()
}

/// The members of an array, or none for any other value.
pub fn members(json: &Value) -> &[Value] {
    json.as_array().map_or(&[], Vec::as_slice)
}

/// Reads log-probabilities in the shape of Chat Completions: an array of `{token, logprob, top_logprobs}`.
pub fn chat_logprobs(json: &Value) -> Vec<TokenLogprobs> {
    let alternative = |entry: &Value| {
        let id = entry["id"].as_u64().and_then(|id| id.try_into().ok());
        Some(TopLogprob { id, ..top_logprob(entry["token"].as_str()?, &entry["logprob"])? })
    };
    let position = |entry: &Value| {
        let top = entry["top_logprobs"].as_array().into_iter().flatten().map(alternative);
        token_logprobs(&entry["token"], &entry["logprob"], top)
    };
    json.as_array().into_iter().flatten().map(position).collect()
}

/// Reads one position. `top` yields `None` for an alternative that has no valid log-probability.
pub fn token_logprobs(token: &Value, log_prob: &Value, top: impl Iterator<Item = Option<TopLogprob>>) -> TokenLogprobs {
    let top: Vec<Option<TopLogprob>> = top.collect();
    let is_complete = log_prob.is_number() && top.iter().all(Option::is_some);
    let mut top: Vec<TopLogprob> = top.into_iter().flatten().filter(|listed| listed.log_prob.is_finite()).collect();
    top.sort_by(|a, b| b.log_prob.total_cmp(&a.log_prob));
    TokenLogprobs { token: text(token), log_prob: valid_log_prob(log_prob), is_complete, top }
}

/// Reads one of the likeliest tokens. Returns `None` if the log-probability is null or above zero. A value that is too
/// small to report becomes minus infinity.
pub fn top_logprob(token: &str, log_prob: &Value) -> Option<TopLogprob> {
    let is_too_small = log_prob.as_f64()? <= PLACEHOLDER_LOG_PROB;
    let log_prob = if is_too_small { f64::NEG_INFINITY } else { valid_log_prob(log_prob)? };
    let id = token.strip_prefix("token_id:").and_then(|id| id.parse().ok());
    Some(TopLogprob { token: token.into(), id, log_prob })
}

/// A value that rounding has put just above zero counts as zero.
fn valid_log_prob(log_prob: &Value) -> Option<f64> {
    log_prob.as_f64().filter(|&value| value > PLACEHOLDER_LOG_PROB && value < 1e-3).map(|value| value.min(0.0))
}
