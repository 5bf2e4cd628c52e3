//! Checks that a server can support the exact protocol: that it reads a raw prompt as our tokenizer does, and gives
//! log-probabilities for it.

use super::requests::{longest_list, negotiate, try_send};
use crate::{
    completion::{CompletionRequest, Prompt, TopLogprob},
    http::Rejection,
    protocols::exact::{ExactProtocol, ExactSupport, SHORT_LIST, echo_request},
    providers::RawPrompt,
    server::Server,
};
use domain::{Error, Result};
use std::sync::Arc;
use tokenizer::{Tokenizer, Tokens};

/// A text that two different tokenizers are unlikely to split into the same number of tokens.
const TEST_TEXT: &str =
    "Zoë's 12,345.678 naïve    widgets\n\n\tcost €90 (≈ 日本語); snake_case(x) == camelCase[0]. So the total is";

/// The longest list of likeliest tokens that we ask for. Any token outside it has a probability of at most 0.001.
const LONG_LIST: usize = 1000;

const APPLIES_TEMPLATE: &str = "it wraps a raw prompt in its chat template";

/// The inner error says why the exact protocol cannot be used. The outer error ends the probing.
type Checked<T> = Result<Result<T, String>>;

/// Returns the protocol, and the model's name as replies give it.
pub async fn probe(server: &mut Server, tokenizer: &Arc<Tokenizer>) -> Checked<(ExactProtocol, String)> {
    let tokens = &tokenizer.tokens;
    let (text_ids, opening) = (tokens.encode(TEST_TEXT)?, tokens.encode(&tokens.opening()?)?);
    let ids = [&opening[..], &text_ids].concat();
    server.target.end_ids = tokens.end_ids().iter().copied().collect();

    let raw_prompt = server.target.capabilities.raw_prompt;
    let (prompt, checked) = match raw_prompt {
        Some(RawPrompt::Tokens) => {
            (Prompt::Tokens(&ids), check_token_prompts(server, &ids, text_ids.len()).await?.map(|()| 0))
        }
        Some(RawPrompt::Text) => (
            Prompt::Text(TEST_TEXT, text_ids.len()),
            check_text_prompts(server, tokens, text_ids.len(), opening.len()).await?,
        ),
        None => return Ok(Err("it takes no raw prompt".into())),
    };
    let adds = match checked {
        Ok(adds) => adds,
        Err(reason) => return Ok(Err(reason)),
    };

    let request = CompletionRequest::greedy(prompt, 1);
    let Some((listed, reply)) = longest_list(server, request, &[LONG_LIST, SHORT_LIST, 5]).await? else {
        return Ok(Err("it gives no log-probabilities for a raw prompt".into()));
    };
    let top = &reply.logprobs[0].top;
    check_vocabulary(tokens, &ids, top)?;
    let support = ExactSupport { listed, lists_ids: top.iter().all(|token| token.id.is_some()), echoes: false, adds };
    let mut exact = ExactProtocol { tokenizer: Arc::clone(tokenizer), support, selects_ids: false };
    exact.support.echoes = raw_prompt == Some(RawPrompt::Tokens) && echoes(server, &exact, &ids).await?;
    exact.selects_ids = server.target.capabilities.is_vllm && selects_ids(server, &ids, top).await?;
    Ok(Ok((exact, reply.model)))
}

/// Checks that the server reads `ids` as they are, and splits the test text into `text_tokens` tokens, as we do.
async fn check_token_prompts(server: &mut Server, ids: &[u32], text_tokens: usize) -> Checked<()> {
    match negotiate(server, CompletionRequest::greedy(Prompt::Tokens(ids), 1)).await?.map(|reply| reply.prompt_tokens) {
        Err(Rejection { message, .. }) => return Ok(Err(format!("it takes no raw tokens ({message})"))),
        Ok(None) => return Ok(Err("it does not count a prompt's tokens, so a raw one cannot be checked".into())),
        Ok(Some(read)) if read != ids.len() => return Ok(Err(APPLIES_TEMPLATE.into())),
        Ok(Some(_)) => {}
    }
    match added_tokens(server, TEST_TEXT, text_tokens).await? {
        // The server may add BOS, or may take no text at all.
        Some(0 | 1) | None => Ok(Ok(())),
        Some(_) => Err(wrong_tokenizer()),
    }
}

/// Checks that the server splits the test text into `text_tokens` tokens, as we do, and adds either nothing or the
/// tokenizer's own `opening_tokens`. Returns how many tokens it adds.
async fn check_text_prompts(
    server: &Server,
    tokens: &Tokens,
    text_tokens: usize,
    opening_tokens: usize,
) -> Checked<usize> {
    match added_tokens(server, TEST_TEXT, text_tokens).await? {
        Some(added) if added == 0 || added == opening_tokens as i64 => Ok(Ok(added as usize)),
        None => Ok(Err("it takes no raw text".into())),
        Some(1) => Ok(Err("it adds a token that the tokenizer does not".into())),
        Some(added) => {
            // Either a chat template or a different tokenizer explains the difference. To tell which, we send the text
            // doubled: a template adds the same number of tokens as before, and a different tokenizer does not.
            let twice = format!("{TEST_TEXT} {TEST_TEXT}");
            if added_tokens(server, &twice, tokens.encode(&twice)?.len()).await? == Some(added) {
                Ok(Err(APPLIES_TEMPLATE.into()))
            } else {
                Err(wrong_tokenizer())
            }
        }
    }
}

/// The server's count of the tokens in `text`, minus `our_count`. `None` if it rejects the text or gives no count.
async fn added_tokens(server: &Server, text: &str, our_count: usize) -> Result<Option<i64>> {
    let reply = try_send(server, CompletionRequest::greedy(Prompt::Text(text, our_count), 1)).await?;
    Ok(reply.ok().and_then(|reply| reply.prompt_tokens).map(|read| read as i64 - our_count as i64))
}

/// Fails if the server has a different vocabulary: for most of the likeliest tokens after `ids`, our tokenizer decodes
/// the token's id to a different text than the server gave.
fn check_vocabulary(tokens: &Tokens, ids: &[u32], top: &[TopLogprob]) -> Result<()> {
    let with_text = top.iter().take(SHORT_LIST).filter(|listed| !listed.token.starts_with("token_id:"));
    let mismatches = with_text.filter(|listed| {
        listed.id.is_some_and(|id| tokens.decode_after(ids, &[id]).is_ok_and(|text| text != listed.token))
    });
    if 2 * mismatches.count() > top.len().min(SHORT_LIST) { Err(wrong_tokenizer()) } else { Ok(()) }
}

/// Whether the server can echo a prompt, giving the log-probabilities of the prompt's own tokens. The echo is trusted
/// only if it agrees with an ordinary request about the probability of the likeliest token at the last position.
async fn echoes(server: &Server, exact: &ExactProtocol, ids: &[u32]) -> Result<bool> {
    let echo = try_send(server, echo_request(ids)).await?;
    let Some(positions) = echo.ok().map(|reply| reply.logprobs).filter(|positions| positions.len() >= ids.len()) else {
        return Ok(false);
    };
    let (stem, echoed) = (&ids[..ids.len() - 1], &positions[ids.len() - 1]);
    let generated = exact
        .next_token(
            server,
            stem,
            CompletionRequest { top_logprobs: 1, ..CompletionRequest::greedy(Prompt::Tokens(stem), 1) },
        )
        .await?;
    let likeliest = echoed.top.first().zip(generated.as_ref().and_then(|generated| generated.top.first()));
    Ok(echoed.log_prob.is_some() && likeliest.is_none_or(|(a, b)| (a.log_prob - b.log_prob).abs() < 0.5))
}

/// Whether the server lists the tokens that a request names. `top` is its ordinary list after `ids`. An older vLLM
/// ignores the parameter, so the test is a token from outside that list, beside the likeliest one.
async fn selects_ids(server: &Server, ids: &[u32], top: &[TopLogprob]) -> Result<bool> {
    let unlikely = ids.iter().copied().find(|&id| top.iter().take(2).all(|listed| listed.id != Some(id)));
    let (Some(likeliest), Some(unlikely)) = (top[0].id, unlikely) else { return Ok(false) };
    let token_ids = &[likeliest, unlikely];
    let request = CompletionRequest { top_logprobs: 2, token_ids, ..CompletionRequest::greedy(Prompt::Tokens(ids), 1) };
    let position = try_send(server, request).await?.ok().and_then(|reply| reply.logprobs.into_iter().next());
    let listed = |id: u32| position.iter().flat_map(|position| &position.top).find(|listed| listed.id == Some(id));
    Ok(listed(unlikely).is_some()
        && listed(likeliest).is_some_and(|same| (same.log_prob - top[0].log_prob).abs() < 0.5))
}

fn wrong_tokenizer() -> Error {
    Error::Input("the server's model does not read text as its `tokenizer` does; name the model's own".into())
}
