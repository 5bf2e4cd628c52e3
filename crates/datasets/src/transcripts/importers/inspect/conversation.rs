//! Converts a sample of an Inspect log that has several turns: an agent's, or one with examples as turns.

use super::{
    reasoning::{self, Call, Part},
    sample::{IS_CONVERSATION, Logged, Message as LoggedMessage},
};
use crate::transcripts::{
    helpers::{
        chat,
        files::to_name,
        log::{Sample, SampleDetails, SampleError, UNKNOWN_ORDER},
        options,
    },
    limits,
};
use domain::{
    Item,
    model::{ContentBlock, Message, Role},
    reply::ReplyFormat,
};
use serde_json::{Value, json};

impl Logged {
    /// Converts this sample. `is_shuffled` says whether the log's plan has a solver that shuffles the options.
    pub fn read(
        &self,
        model: &str,
        is_shuffled: bool,
        format: &ReplyFormat,
    ) -> Result<(Sample, SampleDetails), SampleError> {
        let (sample, messages) = match self.exchange_sample(model, is_shuffled) {
            Err(SampleError::Skipped(IS_CONVERSATION)) => self.conversation_sample(model, is_shuffled, format)?,
            other => (other?, Vec::new()),
        };
        let verdicts = self
            .scores()
            .map(|(name, score)| (to_name(name), json!(score)))
            .filter(|(name, _)| !name.is_empty())
            .collect();
        let target = (sample.item.gold.is_none() && self.target != "").then(|| ("target".into(), self.target.clone()));
        let metadata = self.metadata.clone().into_iter().flatten().chain(target).collect();
        Ok((sample, SampleDetails { messages, verdicts, metadata }))
    }

    fn conversation_sample(
        &self,
        model: &str,
        is_shuffled: bool,
        format: &ReplyFormat,
    ) -> Result<(Sample, Vec<Message>), SampleError> {
        let (logged, mut messages, mut bytes) = (self.messages(), Vec::new(), 0);
        if logged.len() > chat::MAX_MESSAGES {
            return Err(format!("it has over {} messages; import a smaller log", chat::MAX_MESSAGES).into());
        }
        for (message, is_given) in logged.iter().zip(self.given_turns(&logged)) {
            messages.push(Message { is_given, ..self.convert(message, model, format, &mut bytes)? });
        }
        let (text, kind) = chat::last_reply(&messages, self.generation(String::new(), None).cut_short);

        // An agent hands its answer in through a tool, or has its work checked, so Inspect's score must stand for it.
        let is_agent = messages.iter().flat_map(|message| &message.content).any(ContentBlock::is_tool_call);
        let asked = chat::question(&messages);
        let item = if is_agent {
            Item {
                id: self.id(),
                question: self.item("").map_or(asked.clone(), |item| item.question),
                ..Item::default()
            }
        } else {
            self.item(&asked)?
        };
        if !is_agent && self.choices.as_ref().is_some_and(|choices| !choices.is_empty()) {
            let prompt = messages
                .iter()
                .filter(|message| message.role == Role::User)
                .map(Message::text)
                .collect::<Vec<_>>()
                .join("\n");
            options::shown_order(&prompt, &item.question, &item.options)
                .filter(|order| order.is_sorted() && !is_shuffled)
                .ok_or(UNKNOWN_ORDER)?;
        }
        let extracted = self.extracted(&text, &item.options);
        Ok((
            Sample {
                item,
                number: self.number()?,
                prompt: String::new(),
                generation: self.generation(text, kind),
                extracted,
            },
            messages,
        ))
    }

    /// For each message, whether it is an assistant's turn that the model did not write: one from the sample's input, or
    /// an example that a solver put before that input.
    fn given_turns(&self, logged: &[&LoggedMessage]) -> Vec<bool> {
        let start = logged.iter().position(|message| message.source.as_deref() == Some("input")).unwrap_or(0);
        // Inspect also marks the model's own turns as input when it hands them to another agent. So no more are taken
        // than the sample's input has.
        let mut in_input = self.input.as_array().into_iter().flatten().filter(|turn| turn["role"] == "assistant");
        let is_given = |(index, message): (usize, &&LoggedMessage)| match message.source.as_deref() {
            _ if message.role != "assistant" => false,
            Some("input") => in_input.next().is_some(),
            Some(_) => false,
            None => index < start,
        };
        logged.iter().enumerate().map(is_given).collect()
    }

    /// The text of a message, in which a picture or the like is only named.
    pub(super) fn text_of(&self, message: &LoggedMessage) -> Result<String, String> {
        let blocks = self.convert(message, "", &ReplyFormat::default(), &mut 0)?.content;
        Ok(blocks.iter().map(ContentBlock::shown_text).collect::<Vec<_>>().join("\n"))
    }

    /// `bytes` counts the sample's text so far. One attachment can stand in many places, so it is limited.
    fn convert(
        &self,
        message: &LoggedMessage,
        model: &str,
        format: &ReplyFormat,
        bytes: &mut u64,
    ) -> Result<Message, String> {
        let older = message.reasoning.as_ref().map(|text| json!({ "type": "reasoning", "reasoning": text }));
        let parts = message.content.as_array().map_or(std::slice::from_ref(&message.content), Vec::as_slice);
        let mut content = Vec::new();
        for part in older.iter().chain(parts) {
            let part = match part["type"].as_str() {
                Some(kind @ ("image" | "audio" | "video" | "document")) => json!(format!("[{kind}]")),
                _ => self.with_attachments(part, bytes)?,
            };
            let text = |key: &str| part[key].as_str().unwrap_or_default();
            match text("type") {
                "reasoning" => {
                    let read = Part {
                        reasoning: text("reasoning"),
                        summary: text("summary"),
                        signature: text("signature"),
                        is_redacted: part["redacted"] == true,
                    };
                    let pieces = reasoning::pieces(read, Call { model, response: None });
                    content.extend(
                        pieces
                            .into_iter()
                            .map(|(kind, text)| json!({ "type": "reasoning", "kind": kind, "text": text })),
                    );
                }
                // A tool that the provider ran has its call and its result in one part.
                "tool_use" => {
                    let result = json!({ "type": "tool_result", "call_id": text("id"), "text": format!("{}{}", text("result"), text("error")), "is_error": !text("error").is_empty() });
                    content.extend([part.clone(), result]);
                }
                _ => content.push(part),
            }
        }
        let calls = self.with_attachments(&json!(message.tool_calls), bytes)?;
        let whole = json!({
            "role": message.role,
            "content": content,
            "tool_calls": calls,
            "tool_call_id": message.tool_call_id,
            "error": message.error,
        });
        chat::read_message(&whole, model, format).map_err(|problem| format!("a message {problem}"))
    }

    fn with_attachments(&self, value: &Value, bytes: &mut u64) -> Result<Value, String> {
        Ok(match value {
            Value::String(text) => {
                let text = self.resolved(text)?;
                *bytes += text.len() as u64;
                limits::check_size("its conversation", *bytes, limits::MAX_ROW_BYTES).map(|()| text.into())?
            }
            Value::Array(list) => {
                list.iter().map(|member| self.with_attachments(member, bytes)).collect::<Result<_, _>>()?
            }
            Value::Object(fields) => {
                let fields = fields.iter().map(|(key, field)| Ok((key.clone(), self.with_attachments(field, bytes)?)));
                Value::Object(fields.collect::<Result<_, String>>()?)
            }
            other => other.clone(),
        })
    }
}
