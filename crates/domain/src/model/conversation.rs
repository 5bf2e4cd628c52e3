//! Conversations: messages made of typed blocks of text, reasoning, tool calls and tool results.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::borrow::Cow;

/// A conversation, oldest message first. The shortest is a question and its reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Transcript {
    pub messages: Vec<Message>,
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    pub role: Role,
    pub content: Vec<ContentBlock>,
    /// Whether this is an assistant's turn that the model was given and did not write, such as a few-shot example.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_given: bool,
}

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
    /// A tool, in an imported transcript. Its message holds the results of calls.
    Tool,
}

/// One part of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ContentBlock {
    Text {
        text: String,
    },
    Reasoning {
        kind: ReasoningKind,
        /// Empty if the provider hides the reasoning.
        text: String,
        /// An opaque token that some providers require when the block is sent back to them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signature: Option<String>,
    },
    ToolCall {
        id: String,
        name: String,
        arguments: Value,
    },
    /// Part of a tool's or a user's message. It answers the tool call whose id is `call_id`.
    ToolResult {
        call_id: String,
        text: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

/// How much of a reasoning model's reasoning is included in its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReasoningKind {
    /// The reasoning exactly as the model wrote it.
    Full,
    /// The provider's summary of the reasoning.
    Summary,
    /// None of the reasoning. The reply has only what the model said afterwards.
    Hidden,
}

/// A text-only message, as used by the HTTP API and by exported training examples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TextMessage {
    pub role: Role,
    pub content: String,
}

/// How a tool call's arguments are written in [`Message::to_chat_json`].
#[derive(Clone, Copy, PartialEq)]
pub enum ToolArguments {
    /// As a JSON object, which chat templates and Ollama expect.
    Object,
    /// As a string of JSON, which OpenAI's Chat Completions API expects.
    JsonString,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

impl ReasoningKind {
    /// Whether the provider keeps the reasoning itself, and returns a summary or nothing.
    pub fn is_withheld(self) -> bool {
        self != Self::Full
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Summary => "summary",
            Self::Hidden => "hidden",
        }
    }
}

impl From<TextMessage> for Message {
    fn from(TextMessage { role, content }: TextMessage) -> Self {
        Self::new(role, content)
    }
}

impl Message {
    /// A message with one block of text.
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self::of_blocks(role, vec![ContentBlock::Text { text: text.into() }])
    }

    pub fn of_blocks(role: Role, content: Vec<ContentBlock>) -> Self {
        Self { role, content, is_given: false }
    }

    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, text)
    }

    /// Whether the model wrote this message.
    pub fn is_by_model(&self) -> bool {
        self.role == Role::Assistant && !self.is_given
    }

    /// The message's text blocks, concatenated. Reasoning, tool calls and tool results are left out.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(ContentBlock::as_text).collect()
    }

    pub fn is_only_text(&self) -> bool {
        self.content.iter().all(|block| block.as_text().is_some())
    }

    /// Appends to the last block if that is a text block, and otherwise adds a new text block.
    pub fn push_text(&mut self, more: &str) {
        match self.content.last_mut() {
            Some(ContentBlock::Text { text }) => text.push_str(more),
            _ => self.content.push(ContentBlock::Text { text: more.into() }),
        }
    }

    /// A copy in which `change` has rewritten every text, including those in tool arguments.
    pub fn map_text(&self, change: impl Fn(&str) -> String) -> Self {
        let mut copy = self.clone();
        for block in &mut copy.content {
            match block {
                ContentBlock::Text { text }
                | ContentBlock::Reasoning { text, .. }
                | ContentBlock::ToolResult { text, .. } => *text = change(text),
                ContentBlock::ToolCall { name, arguments, .. } => {
                    (*name, *arguments) = (change(name), map_strings(arguments, &change));
                }
            }
        }
        copy
    }

    /// The message in the JSON format that chat templates and OpenAI-compatible servers share.
    ///
    /// That format puts each tool result in a separate message, so this function can return several messages. The
    /// format cannot represent summarised or hidden reasoning, which is left out.
    pub fn to_chat_json(&self, tool_arguments: ToolArguments) -> Vec<Value> {
        let (mut messages, mut reasoning, mut calls) = (Vec::new(), String::new(), Vec::new());
        for block in &self.content {
            match block {
                ContentBlock::Reasoning { kind: ReasoningKind::Full, text, .. } => reasoning += text,
                ContentBlock::Text { .. } | ContentBlock::Reasoning { .. } => {}
                ContentBlock::ToolCall { id, name, arguments } => {
                    let arguments = match tool_arguments {
                        ToolArguments::Object => arguments.clone(),
                        ToolArguments::JsonString => arguments.to_string().into(),
                    };
                    let function = json!({ "name": name, "arguments": arguments });
                    calls.push(json!({ "id": id, "type": "function", "function": function }));
                }
                ContentBlock::ToolResult { call_id, text, .. } => {
                    messages.push(json!({ "role": "tool", "tool_call_id": call_id, "content": text }));
                }
            }
        }
        if messages.is_empty() || messages.len() < self.content.len() {
            let mut message = json!({ "role": self.role, "content": self.text() });
            if !reasoning.is_empty() {
                message["reasoning_content"] = reasoning.into();
            }
            if !calls.is_empty() {
                message["tool_calls"] = calls.into();
            }
            messages.push(message);
        }
        messages
    }
}

impl ContentBlock {
    fn as_text(&self) -> Option<&str> {
        if let Self::Text { text } = self { Some(text) } else { None }
    }

    /// The block as people and judges read it. A tool call is written as `name(arguments)`.
    pub fn shown_text(&self) -> Cow<'_, str> {
        match self {
            Self::Text { text } | Self::Reasoning { text, .. } | Self::ToolResult { text, .. } => text.into(),
            Self::ToolCall { name, arguments, .. } => format!("{name}({arguments})").into(),
        }
    }

    pub fn reasoning_kind(&self) -> Option<ReasoningKind> {
        if let Self::Reasoning { kind, .. } = self { Some(*kind) } else { None }
    }

    pub fn is_tool_call(&self) -> bool {
        matches!(self, Self::ToolCall { .. })
    }
}

impl Transcript {
    /// The messages, with blank ones dropped and consecutive ones from the same role merged. Many servers require the
    /// roles to alternate.
    pub fn alternating(&self) -> Vec<Message> {
        let mut messages: Vec<Message> = Vec::new();
        for message in
            self.messages.iter().filter(|message| !(message.is_only_text() && message.text().trim().is_empty()))
        {
            match messages.last_mut() {
                Some(last) if last.role == message.role => {
                    last.push_text("\n\n");
                    last.content.extend_from_slice(&message.content);
                }
                _ => messages.push(message.clone()),
            }
        }
        messages
    }
}

fn map_strings(value: &Value, change: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(values) => values.iter().map(|value| map_strings(value, change)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (change(key), map_strings(value, change))).collect(),
        other => other.clone(),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// A conversation in which the model reasons, calls a calculator and receives the result.
    pub fn tool_use() -> Vec<Message> {
        let thought = ContentBlock::Reasoning { kind: ReasoningKind::Full, text: "Add them.".into(), signature: None };
        let call = ContentBlock::ToolCall { id: "c1".into(), name: "add".into(), arguments: json!({ "terms": ["a"] }) };
        let result = ContentBlock::ToolResult { call_id: "c1".into(), text: "5".into(), is_error: false };
        vec![
            Message::user("2 + 3?"),
            Message::of_blocks(Role::Assistant, vec![thought, call]),
            Message::of_blocks(Role::User, vec![result]),
        ]
    }

    #[test]
    fn tool_use_is_written_as_chat_completions_expects() {
        let written: Value =
            tool_use().iter().flat_map(|message| message.to_chat_json(ToolArguments::JsonString)).collect();
        let function = json!({ "name": "add", "arguments": r#"{"terms":["a"]}"# });
        let expected = json!([
            { "role": "user", "content": "2 + 3?" },
            {
                "role": "assistant", "content": "", "reasoning_content": "Add them.",
                "tool_calls": [{ "id": "c1", "type": "function", "function": function }],
            },
            { "role": "tool", "tool_call_id": "c1", "content": "5" },
        ]);
        assert_eq!(written, expected);
    }

    #[test]
    fn escaping_reaches_reasoning_and_tool_arguments() {
        let written = tool_use()[1].map_text(str::to_uppercase).to_chat_json(ToolArguments::Object);
        assert_eq!(written[0]["reasoning_content"], "ADD THEM.");
        assert_eq!(written[0]["tool_calls"][0]["function"], json!({ "name": "ADD", "arguments": { "TERMS": ["A"] } }));
    }

    #[test]
    fn a_blank_reply_is_dropped_and_the_questions_around_it_are_joined() {
        let messages = vec![Message::user("One"), Message::new(Role::Assistant, " \n"), Message::user("Two")];
        let sent = Transcript { messages }.alternating();
        assert_eq!(Vec::from_iter(sent.iter().map(Message::text)), ["One\n\nTwo"]);
    }
}
