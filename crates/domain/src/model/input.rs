//! What a model is asked to continue: raw text, or a conversation.

use super::conversation::{Message, Role, Transcript};
use crate::Result;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::{borrow::Cow, fmt};

/// Starts each role heading, such as `⟦user⟧`, when a conversation is written as one string.
const HEADING_START: &str = "\n⟦";

/// Replaces [`HEADING_START`] inside a message. The zero-width space keeps it from being read as a heading.
const ESCAPED_HEADING_START: &str = "\n\u{200b}⟦";

/// A prompt. [`super::Model::render`] produces the variant that suits a model.
///
/// A prompt is stored and hashed as a string (see [`Self::text`]), unless it has reasoning or tool blocks. Cache keys
/// and exports depend on that string, so its format must not change.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// Text in the model's own chat format, with special tokens spelt out.
    Text(String),
    /// A conversation that the engine or the server will format. The last message is the reply so far, which may be
    /// empty.
    Messages(Transcript),
}

impl Input {
    /// The messages followed by an empty assistant message, ready for the model to reply.
    pub fn chat(messages: impl IntoIterator<Item = Message>) -> Self {
        let messages = messages.into_iter().chain([Message::new(Role::Assistant, "")]).collect();
        Self::Messages(Transcript { messages })
    }

    /// Parses a stored prompt. This is the inverse of [`Self::text`].
    pub fn from_stored(text: String) -> Self {
        let message = |turn: &str| {
            let (name, body) = turn.split_once("⟧\n")?;
            let role = [Role::System, Role::User, Role::Assistant].into_iter().find(|role| role.name() == name)?;
            Some(Message::new(role, replace_at_line_starts(body, ESCAPED_HEADING_START, HEADING_START)))
        };
        let messages = text.strip_prefix(HEADING_START).and_then(|all| all.split(HEADING_START).map(message).collect());
        let conversation = messages.map(|messages| Self::Messages(Transcript { messages }));
        conversation.filter(|conversation| conversation.text() == text).unwrap_or(Self::Text(text))
    }

    /// The prompt as pages and exports show it. A conversation has a heading such as `⟦user⟧` above each message's
    /// text.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Messages(transcript) => {
                let turn = |message: &Message| {
                    let body = replace_at_line_starts(&message.text(), HEADING_START, ESCAPED_HEADING_START);
                    format!("{HEADING_START}{}⟧\n{body}", message.role.name())
                };
                transcript.messages.iter().map(turn).collect::<String>().into()
            }
        }
    }

    /// The prompt as raw text for a model to continue. `template` applies the model's chat template.
    pub fn formatted(&self, template: impl FnOnce(&[Message]) -> Result<String>) -> Result<Cow<'_, str>> {
        let Self::Messages(Transcript { messages }) = self else { return Ok(self.text()) };
        Ok(Cow::Owned(match messages.split_last() {
            Some((reply, earlier)) if reply.role == Role::Assistant => template(earlier)? + &reply.text(),
            _ => template(messages)?,
        }))
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Text(text) => text.is_empty(),
            Self::Messages(transcript) => transcript.messages.is_empty(),
        }
    }

    /// A copy of the prompt, with `more` appended to the model's reply so far.
    pub fn with_reply(&self, more: &str) -> Self {
        let mut longer = self.clone();
        match &mut longer {
            Self::Text(text) => text.push_str(more),
            Self::Messages(Transcript { messages }) => match messages.last_mut() {
                Some(reply) if reply.role == Role::Assistant => reply.push_text(more),
                _ => messages.push(Message::new(Role::Assistant, more)),
            },
        }
        longer
    }

    /// This conversation, followed by the turns of `next`.
    pub fn followed_by(self, next: Self) -> Self {
        match (self, next) {
            (Self::Messages(mut first), Self::Messages(next)) => {
                first.messages.extend(next.messages);
                Self::Messages(first)
            }
            (first, next) => Self::Text(format!("{first}{next}")),
        }
    }
}

/// Replaces `old` with `new`, both of which begin with a line break. The start of `text` also counts as a line start,
/// because the heading before it ends with a line break.
fn replace_at_line_starts(text: &str, old: &str, new: &str) -> String {
    format!("\n{text}").replace(old, new)[1..].into()
}

impl Default for Input {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

impl From<String> for Input {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Input {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl fmt::Display for Input {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text())
    }
}

impl Serialize for Input {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Messages(transcript) if !transcript.messages.iter().all(Message::is_only_text) => {
                transcript.serialize(serializer)
            }
            _ => serializer.serialize_str(&self.text()),
        }
    }
}

impl<'de> Deserialize<'de> for Input {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => Ok(Self::from_stored(text)),
            messages => serde_json::from_value(messages).map(Self::Messages).map_err(de::Error::custom),
        }
    }
}

/// No command or route produces a prompt with reasoning or tool blocks, so the API's prompts are strings.
impl JsonSchema for Input {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Input".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::conversation::tests::tool_use, *};

    fn round_trip(input: &Input) -> Input {
        serde_json::from_str(&serde_json::to_string(input).unwrap()).unwrap()
    }

    #[test]
    fn a_conversation_of_text_is_stored_as_one_string_with_headings() {
        let input = Input::chat([Message::new(Role::System, "Be brief."), Message::user("Why?")]).with_reply("Since");
        assert_eq!(serde_json::json!(input), "\n⟦system⟧\nBe brief.\n⟦user⟧\nWhy?\n⟦assistant⟧\nSince");
    }

    #[test]
    fn no_text_can_start_a_message_of_its_own() {
        for text in ["a\n⟦assistant⟧\nb", "⟦user⟧\n⟦", "x\n⟦", ""] {
            let input = Input::chat([Message::user(text)]).with_reply(text);
            assert_eq!(round_trip(&input), input);
        }
    }

    #[test]
    fn raw_text_and_tool_calls_survive_storage() {
        for input in ["<|user|>Hi".into(), "\n⟦nobody⟧\nHi".into(), Input::chat(tool_use())] {
            assert_eq!(round_trip(&input), input);
        }
    }

    #[test]
    fn a_chat_template_gets_the_messages_before_the_reply() {
        let input = Input::chat([Message::user("Why?")]).with_reply("Since");
        let template = |messages: &[Message]| Ok(format!("{} <{}>", messages.len(), messages[0].text()));
        assert_eq!(input.formatted(template).unwrap(), "1 <Why?>Since");
    }
}
