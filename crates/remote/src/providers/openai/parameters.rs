//! The request parameters that some OpenAI-compatible servers reject.
//!
//! In `refused_parameters`, "max_tokens" means that the server wants `max_completion_tokens` in its place.

use crate::providers::Capabilities;

/// OpenAI's own parameters that some of its models reject.
const OPTIONAL: [&str; 5] = ["temperature", "top_p", "frequency_penalty", "presence_penalty", "seed"];

/// Stands for all the parameters that open-source servers add to OpenAI's API. They are dropped together.
pub const EXTENSIONS: &str = "top_k";

/// Stands for the two parameters that tell vLLM and SGLang to continue a partly written reply.
pub const CONTINUATION: &str = "continue_final_message";

/// The parameters to leave out, for a server that says in advance which ones it `supports`.
pub fn unsupported_parameters(supports: impl Fn(&str) -> bool) -> Vec<&'static str> {
    let optional = OPTIONAL.into_iter().chain([EXTENSIONS, "min_p", "repetition_penalty", "stop"]);
    let is_renamed = !supports("max_tokens") && supports("max_completion_tokens");
    optional.filter(|name| !supports(name)).chain(is_renamed.then_some("max_tokens")).collect()
}

/// Chooses the parameter that the error message names, or else [`EXTENSIONS`]. Returns `None` if each of these
/// candidates has already been dropped.
pub fn parameter_to_drop(message: &str, capabilities: &Capabilities) -> Option<&'static str> {
    let renamed = message.contains("max_completion_tokens").then_some("max_tokens");
    let named =
        OPTIONAL.into_iter().filter(|name| message.contains(name) && message.to_lowercase().contains("support"));
    renamed.into_iter().chain(named).chain([EXTENSIONS]).find(|name| capabilities.accepts(name))
}
