//! Why a request failed, and what a server's error message means.

use domain::Error;
use serde_json::Value;

/// Phrases with which servers say that a request needs more tokens than the model's context holds.
const TOO_LONG: [&str; 12] = [
    "context limit",
    "maximum number of tokens allowed",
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

/// Phrases with which servers say that a content filter blocked the prompt.
const FILTERED: [&str; 5] =
    ["content_filter", "content filtering", "content_policy", "invalid_prompt", "requires moderation"];

pub enum RequestError {
    /// The server will not accept this request, however often it is sent.
    Rejected(Rejection),
    Other(Error),
}

pub struct Rejection {
    pub status: u16,
    /// The error's message, followed by its type, its code and the parameter that it names.
    pub message: String,
}

impl Rejection {
    pub fn is_too_long(&self) -> bool {
        self.status == 413 || self.mentions(&TOO_LONG)
    }

    pub fn is_content_filter(&self) -> bool {
        self.mentions(&FILTERED)
    }

    /// Some hosted models report a reply that reached `max_tokens` as an error, and not as a finish reason.
    pub fn is_truncated_reply(&self) -> bool {
        self.mentions(&["max_tokens or model output limit was reached"])
    }

    /// The context length, if the message states it.
    pub fn stated_context(&self) -> Option<usize> {
        let (_, rest) = self.message.split_once("context length")?;
        rest.split_whitespace().take(3).find_map(|word| word.parse().ok())
    }

    /// Whether the message contains any of `phrases`, which must be in lower case.
    fn mentions(&self, phrases: &[&str]) -> bool {
        let message = self.message.to_lowercase();
        phrases.iter().any(|phrase| message.contains(phrase))
    }
}

impl From<RequestError> for Error {
    fn from(error: RequestError) -> Self {
        match error {
            // The server's own message is left out, because it may show part of the key.
            RequestError::Rejected(Rejection { status: status @ 401, .. }) => Self::Input(format!(
                "the server wants a valid key (status {status}); put it in an environment variable, and name that in `api_key_env`"
            )),
            RequestError::Rejected(Rejection { status: status @ 300..=399, .. }) => Self::Input(format!(
                "the server redirects (status {status}), which is not followed; give its own `url`"
            )),
            RequestError::Rejected(Rejection { status, message }) => Self::Input(format!(
                "the server refused a request with status {status} ({message}); check `url` and `name`"
            )),
            RequestError::Other(error) => error,
        }
    }
}

/// Reads the message in an error response. Servers nest the error under `error` or `detail`, put it at the top level,
/// or send a plain string.
pub(super) fn error_message(json: &Value) -> String {
    let error = [&json["error"], &json["detail"]].into_iter().find(|inner| !inner.is_null()).unwrap_or(json);
    let parts: Vec<&str> = ["message", "type", "code", "param"].iter().filter_map(|key| error[key].as_str()).collect();
    let brief =
        |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(300).collect::<String>();
    match error {
        Value::String(text) => brief(text),
        _ if parts.is_empty() => brief(&error.to_string()),
        _ => parts.into_iter().map(brief).collect::<Vec<_>>().join("; "),
    }
}
