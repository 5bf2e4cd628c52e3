//! Some servers cut a reply off where the context ends. Others refuse a request whose `max_tokens` could pass it.

use crate::{
    link::{Fault, Refusal},
    server::{Call, Reply, Server},
};

/// How vLLM, SGLang, llama-server and OpenAI say that a request needs more tokens than the model has room for.
const TOO_LONG: [&str; 10] = [
    "context length",
    "context_length",
    "context size",
    "context window",
    "maximum model length",
    "max_model_len",
    "maximum allowed length",
    "too long",
    "max_tokens is too large",
    "tokens' is too large",
];

impl Refusal {
    pub fn is_too_long(&self) -> bool {
        self.status == 413 || self.mentions(&TOO_LONG)
    }

    /// The size of the context, if the message gives it.
    fn stated_context(&self) -> Option<usize> {
        let (_, rest) = self.message.split_once("context length")?;
        rest.split_whitespace().take(3).find_map(|word| word.parse().ok())
    }
}

impl Server {
    /// A request is refused as too long only if its prompt is. Otherwise its reply gets the room that is left.
    pub async fn call_within_context(&self, call: Call<'_>) -> Result<Reply, Fault> {
        let most = self.upstream.as_ref().and_then(|upstream| upstream.longest_reply).unwrap_or(usize::MAX);
        let call = Call { max_tokens: call.max_tokens.min(most), ..call };
        let context = match self.call(call).await {
            Err(Fault::Refused(refusal)) if refusal.is_too_long() && call.max_tokens > 1 => {
                refusal.stated_context().unwrap_or(self.context)
            }
            answer => return answer,
        };
        // Messages differ in whether they count the prompt's tokens, and a reply's usage always does.
        let shortest = self.call(Call { max_tokens: 1, ..call }).await?;
        // Some versions of SGLang refuse to fill the context to its last token.
        let room = shortest.prompt_tokens.map(|prompt| context.saturating_sub(prompt + 1));
        let mut max_tokens = room.filter(|&room| room < call.max_tokens).unwrap_or(call.max_tokens / 2);
        while max_tokens > 1 {
            match self.call(Call { max_tokens, ..call }).await {
                Err(Fault::Refused(refusal)) if refusal.is_too_long() => max_tokens /= 2,
                answer => return answer,
            }
        }
        Ok(shortest)
    }
}
