//! The JSON of the makers' APIs. `scripts/check_shapes.py` checks it against their own SDKs.

use super::maker::{
    Api::{self, *},
    Ending::*,
    Said,
};
use serde_json::{Value, json};

/// Every reply counts this many tokens read and written. Of those written, 7 are reasoning if the model reasons.
pub const TOKENS: [u64; 2] = [100, 12];
const TIME: &str = "2026-01-01T00:00:00Z";

/// The text of each of a request's turns.
pub fn turns(api: Api, body: &Value) -> Vec<String> {
    let turns = body[["messages", "input", "contents"][api as usize]].as_array().unwrap().iter();
    turns.map(|turn| turn.get("content").unwrap_or(&turn["parts"][0]["text"]).as_str().unwrap().into()).collect()
}

/// Why the real service would refuse a request.
pub fn objection(api: Api, reasons: bool, body: &Value) -> Option<&'static str> {
    let (has, config) = (|key: &str| !body[key].is_null(), &body["generationConfig"]);
    let is_prefilled = body["messages"].as_array().is_some_and(|turns| turns[turns.len() - 1]["role"] == "assistant");
    let objections: &[(bool, &str)] = match api {
        Anthropic => &[
            (reasons && has("temperature"), "`temperature` is deprecated for this model."),
            (reasons && has("top_p"), "`top_p` is deprecated for this model."),
            (reasons && has("top_k"), "`top_k` is deprecated for this model."),
            (has("temperature") && has("top_p"), "`temperature` and `top_p` cannot both be specified for this model."),
            (reasons && is_prefilled, "This model does not support assistant message prefill."),
            (body["thinking"]["budget_tokens"].as_u64() >= body["max_tokens"].as_u64(), "`max_tokens` must be greater"),
        ],
        Responses => &[
            (reasons && has("temperature"), "Unsupported parameter: 'temperature'."),
            (reasons && has("top_p"), "Unsupported parameter: 'top_p'."),
            (!reasons && has("reasoning"), "Unsupported parameter: 'reasoning.summary'."),
            (body["max_output_tokens"].as_u64() < Some(16), "Invalid 'max_output_tokens': below the minimum of 16."),
            (body["store"] != false, "This test server stores nothing."),
        ],
        Gemini => &[
            (!reasons && config["thinkingConfig"].is_object(), "Thinking is not enabled for this model."),
            (reasons && config["responseLogprobs"] == true, "Logprobs is not enabled for this model."),
        ],
    };
    objections.iter().find(|(applies, _)| *applies).map(|(_, message)| *message)
}

pub fn error(api: Api, message: &str) -> Value {
    match api {
        Anthropic => json!({ "type": "error", "error": { "type": "invalid_request_error", "message": message } }),
        Responses => json!({ "error": { "message": message, "type": "invalid_request_error", "code": null } }),
        Gemini => json!({ "error": { "code": 400, "message": message, "status": "INVALID_ARGUMENT" } }),
    }
}

pub fn model(api: Api, reasons: bool) -> Value {
    match api {
        Gemini => json!({ "name": "models/toy", "version": "1", "inputTokenLimit": 100_000, "thinking": reasons }),
        _ => json!({
            "type": "model", "id": "toy", "display_name": "Toy", "created_at": TIME, "lifecycle": "active",
            "max_input_tokens": 100_000, "max_tokens": 64_000,
        }),
    }
}

pub fn reply(api: Api, body: &Value, Said { thought, mut text, ending }: Said) -> (u16, Value) {
    let ([read, written], thinking) = (TOKENS, if thought.is_some() { 7 } else { 0 });
    text.truncate(match ending {
        Finished => text.len(),
        CutOff => 8,
        Refused | Filtered => 0,
    });
    let reply = match api {
        Anthropic if ending == Filtered => return (400, error(api, "Output blocked by content filtering policy")),
        Anthropic => {
            let is_shown = body["thinking"]["display"] == "summarized";
            let thought = thought.filter(|_| body["thinking"]["type"] != "disabled").map(|thought| {
                json!({ "type": "thinking", "thinking": if is_shown { &thought } else { "" }, "signature": "c2lnbmVk" })
            });
            let reason = ["end_turn", "refusal", "", "max_tokens"][ending as usize];
            json!({
                "id": "msg_1", "type": "message", "role": "assistant", "model": "toy", "stop_reason": reason,
                "content": Value::from_iter(thought.into_iter().chain([json!({ "type": "text", "text": text })])),
                "usage": { "input_tokens": read - 30, "cache_read_input_tokens": 30, "output_tokens": written },
            })
        }
        Responses => {
            let thought = thought.map(|thought| {
                let summary = (body["reasoning"]["summary"] == "auto")
                    .then(|| json!({ "type": "summary_text", "text": thought }));
                json!({ "type": "reasoning", "id": "rs_1", "summary": Vec::from_iter(summary) })
            });
            let part = match ending {
                Refused => json!({ "type": "refusal", "refusal": "I cannot help with that." }),
                _ => {
                    json!({ "type": "output_text", "text": text, "annotations": [], "logprobs": listed(body["top_logprobs"].as_u64(), &text, false) })
                }
            };
            let message = json!({ "type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part] });
            let reason = [None, None, Some("content_filter"), Some("max_output_tokens")][ending as usize];
            json!({
                "id": "resp_1", "object": "response", "created_at": 0, "model": "toy", "error": null,
                "parallel_tool_calls": false, "tool_choice": "auto", "tools": [],
                "status": if reason.is_some() { "incomplete" } else { "completed" },
                "incomplete_details": reason.map(|reason| json!({ "reason": reason })),
                "output": Value::from_iter(thought.into_iter().chain([message])),
                "usage": {
                    "input_tokens": read, "output_tokens": written, "total_tokens": read + written,
                    "input_tokens_details": { "cached_tokens": 0, "cache_write_tokens": 0 },
                    "output_tokens_details": { "reasoning_tokens": thinking },
                },
            })
        }
        Gemini => {
            let config = &body["generationConfig"];
            let thought = thought.filter(|_| config["thinkingConfig"]["includeThoughts"] == true);
            let parts = thought
                .map(|thought| json!({ "text": thought, "thought": true }))
                .into_iter()
                .chain([json!({ "text": text })]);
            let candidate = json!({
                "content": { "role": "model", "parts": Value::from_iter(parts) },
                "finishReason": (["STOP", "STOP", "SAFETY", "MAX_TOKENS"][ending as usize]),
                "logprobsResult": listed(config["logprobs"].as_u64(), &text, true),
            });
            let usage = json!({ "promptTokenCount": read, "candidatesTokenCount": written - thinking, "thoughtsTokenCount": thinking });
            // This API has no refusal of the model's own, so the prompt is blocked instead.
            match ending {
                Refused => json!({ "promptFeedback": { "blockReason": "PROHIBITED_CONTENT" }, "usageMetadata": usage }),
                _ => json!({ "candidates": [candidate], "usageMetadata": usage, "modelVersion": "toy" }),
            }
        }
    };
    (200, reply)
}

/// The log-probabilities of a reply's first token: 0.7 for it, and 0.1 for each of the other letters.
fn listed(asked: Option<u64>, text: &str, is_gemini: bool) -> Value {
    let Some((_, first)) = asked.zip(text.get(..1)) else { return Value::Null };
    let token = |(token, prob): (&str, f64)| match is_gemini {
        true => json!({ "token": token, "logProbability": prob.ln() }),
        false => json!({ "token": token, "logprob": prob.ln(), "bytes": token.as_bytes() }),
    };
    let others = ["A", "B", "C", "D"].into_iter().filter(|letter| *letter != first).take(3).map(|letter| (letter, 0.1));
    let top: Vec<Value> = [(first, 0.7)].into_iter().chain(others).map(token).collect();
    let mut chosen = top[0].clone();
    if is_gemini {
        return json!({ "chosenCandidates": [chosen], "topCandidates": [{ "candidates": top }] });
    }
    chosen["top_logprobs"] = top.into();
    json!([chosen])
}

pub fn batch(api: Api, number: usize, has_ended: bool) -> Value {
    let id = number.to_string();
    match api {
        Anthropic => json!({
            "id": id, "type": "message_batch", "created_at": TIME, "expires_at": TIME,
            "processing_status": if has_ended { "ended" } else { "in_progress" },
            "request_counts": { "canceled": 0, "errored": 0, "expired": 0, "processing": 0, "succeeded": 0 },
        }),
        _ => json!({
            "id": id, "object": "batch", "completion_window": "24h", "created_at": 0, "endpoint": "/v1/responses",
            "input_file_id": "file-1", "status": if has_ended { "completed" } else { "in_progress" },
            "output_file_id": has_ended.then_some(&id),
        }),
    }
}

/// One line of a batch's results. `outcome` is `None` for a request that expired.
pub fn batch_result(api: Api, id: &str, outcome: Option<(u16, Value)>) -> Value {
    match (api, outcome) {
        (Anthropic, Some((200, message))) => {
            json!({ "custom_id": id, "result": { "type": "succeeded", "message": message } })
        }
        (Anthropic, Some((_, error))) => json!({ "custom_id": id, "result": { "type": "errored", "error": error } }),
        (Anthropic, None) => json!({ "custom_id": id, "result": { "type": "expired" } }),
        (_, Some((status, body))) => {
            json!({ "custom_id": id, "response": { "status_code": status, "body": body }, "error": null })
        }
        (_, None) => json!({ "custom_id": id, "response": null, "error": { "code": "batch_expired" } }),
    }
}
