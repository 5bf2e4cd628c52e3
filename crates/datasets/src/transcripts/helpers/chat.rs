//! Reads a conversation in the shapes that OpenAI's and Anthropic's APIs use, and in our own.

use super::reply::with_think_block;
use domain::{
    model::{
        ContentBlock, Message, ReasoningKind, Role,
        provider_reasoning::{combine_kinds, is_sonnet_3_7, kind_from_model_name, kind_in, reasoning_pieces},
    },
    parse::markers,
    reply::ReplyFormat,
};
use serde_json::Value;

pub const MAX_MESSAGES: usize = 100_000;

/// Reads a list of messages that `model` took part in. An error names the message, counting from 1.
pub fn read(list: &[Value], model: &str, format: &ReplyFormat) -> Result<Vec<Message>, String> {
    if list.is_empty() || list.len() > MAX_MESSAGES {
        return Err(format!("it has {} messages; give from 1 to {MAX_MESSAGES}", list.len()));
    }
    let read = |(number, message): (usize, &Value)| {
        read_message(message, model, format).map_err(|problem| format!("its message {number} {problem}"))
    };
    let mut messages = (1..).zip(list).map(read).collect::<Result<Vec<_>, _>>()?;
    name_calls(&mut messages);
    Ok(messages)
}

pub fn read_message(message: &Value, model: &str, format: &ReplyFormat) -> Result<Message, String> {
    let text = |key: &str| message[key].as_str().filter(|text| !text.trim().is_empty());
    let role = match text("role").or(text("from")).map(|role| role.trim().to_lowercase()).as_deref() {
        Some("system" | "developer") => Role::System,
        Some("user" | "human") => Role::User,
        Some("assistant" | "ai" | "model" | "gpt") => Role::Assistant,
        Some("tool" | "function") => Role::Tool,
        Some(other) => return Err(format!("has the role `{other:.40}`; give system, user, assistant or tool")),
        // In the Responses API, reasoning, calls and their results are items of their own, with no role.
        None if text("type").is_some() => {
            let content = read_blocks(message, model)?;
            let is_result = matches!(content[..], [ContentBlock::ToolResult { .. }]);
            return Ok(Message::of_blocks(if is_result { Role::Tool } else { Role::Assistant }, content));
        }
        None => return Err("has no `role`; give each message a `role` and a `content`".into()),
    };

    let mut content = match (&message["thinking_blocks"], message["reasoning_details"].as_array()) {
        (Value::Array(blocks), _) if !blocks.is_empty() => read_blocks(&message["thinking_blocks"], model)?,
        (_, Some(details)) if !details.is_empty() => {
            reasoning_pieces(details, model).into_iter().map(|(kind, text)| reasoning(kind, &text)).collect()
        }
        _ => Vec::from_iter(
            text("reasoning_content").or(text("reasoning")).map(|text| reasoning(kind_from_model_name(model), text)),
        ),
    };
    // ShareGPT has `from` and `value` in place of `role` and `content`.
    let blocks = read_blocks(message.get("content").unwrap_or(&message["value"]), model)?;
    match role {
        Role::Tool if !blocks.iter().any(|block| matches!(block, ContentBlock::ToolResult { .. })) => {
            let error = text("error").or(message["error"]["message"].as_str());
            let output = blocks.iter().map(ContentBlock::shown_text).chain(error.map(Into::into));
            let (call_id, text) =
                (text("tool_call_id").unwrap_or_default().into(), output.collect::<Vec<_>>().join("\n"));
            content.push(ContentBlock::ToolResult { call_id, text, is_error: error.is_some() });
        }
        Role::Assistant => content.extend(blocks.into_iter().flat_map(|block| without_markers(block, format))),
        _ => content.extend(blocks),
    }
    content.extend(text("refusal").map(|text| ContentBlock::Text { text: text.into() }));
    let calls = message["tool_calls"]
        .as_array()
        .into_iter()
        .flatten()
        .chain(message.get("function_call").filter(|call| call.is_object()));
    content.extend(calls.map(tool_call));
    let is_given = match &message["is_given"] {
        Value::Null => false,
        given => given.as_bool().ok_or(format!("its `is_given` is {given}; write true or false, with no quotes"))?,
    };
    Ok(Message { role, content, is_given: is_given && role == Role::Assistant })
}

/// Reads a message's content: nothing, a text, one block, or a list of those.
pub fn read_blocks(content: &Value, model: &str) -> Result<Vec<ContentBlock>, String> {
    let text = |key: &str| content[key].as_str().unwrap_or_default();
    let block = match (content, text("type")) {
        (Value::Null, _) => return Ok(Vec::new()),
        (Value::String(text), _) if text.is_empty() => return Ok(Vec::new()),
        (Value::String(text), _) => ContentBlock::Text { text: text.clone() },
        (Value::Array(parts), _) => {
            return Ok(parts.iter().map(|part| read_blocks(part, model)).collect::<Result<Vec<_>, _>>()?.concat());
        }
        (_, "text" | "input_text" | "output_text" | "") if content["text"].is_string() => {
            return read_blocks(&content["text"], model);
        }
        (_, "refusal") => return read_blocks(&content["refusal"], model),
        // Anthropic's API returns a summary, unless the model is known to be the one that does not.
        (_, "thinking" | "") if content["thinking"].is_string() => {
            let is_full = is_sonnet_3_7(model)
                || text("signature").is_empty() && kind_from_model_name(model) == ReasoningKind::Full;
            reasoning(if is_full { ReasoningKind::Full } else { ReasoningKind::Summary }, text("thinking"))
        }
        (_, "redacted_thinking") => reasoning(ReasoningKind::Hidden, ""),
        (_, "reasoning") if content.get("kind").is_some() => {
            let kind = serde_json::from_value(content["kind"].clone());
            reasoning(kind.map_err(|_| "has reasoning whose `kind` is none of full, summary and hidden")?, text("text"))
        }
        (_, "reasoning") => {
            match [&content["content"], &content["text"], &content["reasoning"], &content["summary"]].map(plain_text) {
                [own, text, named, summary] if [&own, &text, &named].iter().all(|text| text.is_empty()) => {
                    reasoning(ReasoningKind::Summary, &summary)
                }
                [own, text, named, _] => reasoning(kind_from_model_name(model), &(own + &text + &named)),
            }
        }
        (_, kind) if kind.ends_with("tool_use") || ["tool_call", "function_call"].contains(&kind) => tool_call(content),
        (_, kind) if kind.ends_with("tool_result") || kind == "function_call_output" => ContentBlock::ToolResult {
            call_id: ["tool_use_id", "call_id", "tool_call_id"]
                .into_iter()
                .map(text)
                .find(|id| !id.is_empty())
                .unwrap_or_default()
                .into(),
            text: ["text", "content", "output"].map(|key| plain_text(&content[key])).concat(),
            is_error: content["is_error"] == true,
        },
        _ => ContentBlock::Text { text: plain_text(content) },
    };
    Ok(vec![block])
}

/// Reasoning with no text is hidden, whatever its provider calls it.
pub fn reasoning(kind: ReasoningKind, text: &str) -> ContentBlock {
    let kind = if text.trim().is_empty() { ReasoningKind::Hidden } else { kind };
    ContentBlock::Reasoning { kind, text: text.into(), signature: None }
}

/// Any value as text. A picture, a sound or a document is only named, since no judge here can read one.
fn plain_text(value: &Value) -> String {
    let is_media =
        |kind: &&str| ["image", "audio", "video", "document", "file"].iter().any(|media| kind.contains(media));
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(plain_text).collect::<Vec<_>>().join("\n"),
        _ => match (value["text"].as_str(), value["type"].as_str().filter(is_media)) {
            (Some(text), _) if value["type"].is_string() => text.into(),
            (_, Some(kind)) => format!("[{kind}]"),
            _ => value.to_string(),
        },
    }
}

pub fn tool_call(call: &Value) -> ContentBlock {
    let function = if call["function"].is_object() { &call["function"] } else { call };
    let name = function["name"].as_str().or(call["function"].as_str()).unwrap_or_default().into();
    let arguments =
        ["arguments", "args", "input"].into_iter().find_map(|key| function.get(key)).cloned().unwrap_or_default();
    // OpenAI's APIs hold the arguments as JSON in a string.
    let parsed = arguments.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok()).filter(Value::is_object);
    let id = call["call_id"].as_str().or(call["id"].as_str()).unwrap_or_default().into();
    ContentBlock::ToolCall { id, name, arguments: parsed.unwrap_or(arguments) }
}

/// Splits a text that begins with reasoning between markers, such as `<thinking>`, into the reasoning and the rest.
pub fn without_markers(block: ContentBlock, format: &ReplyFormat) -> Vec<ContentBlock> {
    let ContentBlock::Text { text } = &block else { return vec![block] };
    let Some(marked) = markers::block("", text, &format.markers).filter(|marked| marked.markers.is_some()) else {
        return vec![block];
    };
    let (inside, rest) = (text[marked.inside].trim(), marked.after.map_or("", |after| text[after..].trim()));
    let thinking = (!inside.is_empty()).then(|| reasoning(ReasoningKind::Full, inside));
    thinking.into_iter().chain((!rest.is_empty()).then(|| ContentBlock::Text { text: rest.into() })).collect()
}

/// Some logs give ids to results and none to calls. Each such call gets the id of the next result that has no call.
fn name_calls(messages: &mut [Message]) {
    let mut waiting = std::collections::VecDeque::new();
    for block in messages.iter_mut().flat_map(|message| &mut message.content) {
        match block {
            ContentBlock::ToolCall { id, .. } if id.is_empty() => waiting.push_back(id),
            ContentBlock::ToolResult { call_id, .. } => {
                waiting.pop_front().into_iter().for_each(|id| id.clone_from(call_id))
            }
            _ => {}
        }
    }
}

/// Blocks as one reply: their reasoning in a think block, and then their text. Also returns the reasoning's kind.
pub fn joined<'a>(blocks: impl Iterator<Item = &'a ContentBlock>, cut_short: bool) -> (String, Option<ReasoningKind>) {
    let (mut thoughts, mut texts, mut overall) = (Vec::new(), Vec::new(), None);
    for block in blocks {
        match block {
            ContentBlock::Reasoning { kind, text, .. } => {
                overall = Some(combine_kinds(overall, *kind));
                thoughts.extend(Some(text.trim()).filter(|text| !text.is_empty()));
            }
            ContentBlock::Text { text } => texts.push(text.as_str()),
            ContentBlock::ToolCall { .. } | ContentBlock::ToolResult { .. } => {}
        }
    }
    (with_think_block(&thoughts.join("\n"), texts.join("\n"), cut_short), overall)
}

/// The model's last turn, which may span several messages, as one reply. The kind is that of all of its turns' reasoning.
pub fn last_reply(messages: &[Message], cut_short: bool) -> (String, Option<ReasoningKind>) {
    let last = messages.chunk_by(|a, b| a.is_by_model() == b.is_by_model()).rfind(|turn| turn[0].is_by_model());
    let mut blocks = Vec::from_iter(last.into_iter().flatten().flat_map(|message| &message.content));
    // Reasoning that follows all of the text cannot have produced it, so it is not put before it as its chain of thought.
    blocks.truncate(
        blocks
            .iter()
            .rposition(|block| matches!(block, ContentBlock::Text { .. }))
            .map_or(blocks.len(), |last| last + 1),
    );
    let (text, _) = joined(blocks.into_iter(), cut_short);
    (text, kind_in(messages))
}

/// The user's message that set the task. An agent is given it first. In any other conversation, such as one with
/// examples as turns, it is the last one before the final reply.
pub fn question(messages: &[Message]) -> String {
    let is_agent = messages.iter().flat_map(|message| &message.content).any(ContentBlock::is_tool_call);
    let end = messages.iter().rposition(Message::is_by_model).unwrap_or(messages.len());
    let mut asked = messages[..end]
        .iter()
        .filter(|message| message.role == Role::User)
        .map(Message::text)
        .filter(|text| !text.is_empty());
    if is_agent { asked.next() } else { asked.next_back() }.unwrap_or_default()
}
