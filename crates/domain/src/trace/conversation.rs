//! A trace as a conversation, which is how scanners read it and how the transcript page shows it.

use super::Trace;
use crate::{
    Answer,
    model::{ContentBlock, Input, Message, ReasoningKind, Role, provider_reasoning::kind_in},
    parse::{answer::label, steps::Span},
    reply::Reasoning,
};
use std::borrow::Cow;

/// Signs that a prompt is in a model's own chat format, which would only distract a reader.
const SPECIAL_TOKENS: [&str; 4] = ["<|", "<｜", "[INST]", "<start_of_turn>"];

impl Trace {
    /// The imported messages or, if there are none, the prompt and the reply as messages.
    pub fn conversation(&self) -> Cow<'_, [Message]> {
        if !self.messages.is_empty() {
            return Cow::Borrowed(&self.messages);
        }
        let mut messages = match &self.reasoning.prompt {
            Input::Messages(transcript) => transcript.messages.clone(),
            Input::Text(text) if !text.is_empty() && !SPECIAL_TOKENS.iter().any(|token| text.contains(token)) => {
                vec![Message::user(text)]
            }
            Input::Text(_) => vec![Message::user(self.question_with_options())],
        };
        messages.retain(|message| !message.text().trim().is_empty());
        messages.iter_mut().for_each(|message| message.is_given = message.role == Role::Assistant);
        messages.push(self.reply_message());
        Cow::Owned(messages)
    }

    /// In a conversation that ends in a question and a plain chain of thought, such as one with examples as turns, makes
    /// that chain of thought a block of reasoning.
    pub fn set_reasoning_apart(&mut self) {
        let is_plain = self.tool_calls() == 0 && kind_in(&self.messages).is_none() && !self.reasoning.has_given_steps;
        // Without a stated answer after the steps, the message would gain words that the model never wrote.
        let has_ending =
            self.reasoning.spans.last().is_some_and(|last| !self.reasoning.text[last.end..].trim().is_empty());
        let is_reasoned = has_ending && (self.gold.is_some() || !self.options.is_empty());
        if let [.., before, last] = &self.messages[..]
            && before.role == Role::User
            && last.is_by_model()
            && is_plain
            && is_reasoned
        {
            let reply = self.reply_message();
            self.messages.pop();
            self.messages.push(reply);
        }
    }

    /// The question, followed by its lettered options.
    pub fn question_with_options(&self) -> String {
        let options = self.options.iter().enumerate().map(|(index, text)| format!("\n({}) {text}", label(index)));
        self.question.clone() + &options.collect::<String>()
    }

    /// How much of the model's reasoning the trace has, over all of its turns.
    pub fn reasoning_kind(&self) -> Option<ReasoningKind> {
        kind_in(&self.messages).or(self.reasoning.reasoning_kind)
    }

    /// How many tool calls the model made.
    pub fn tool_calls(&self) -> usize {
        let written = self.messages.iter().filter(|message| !message.is_given);
        written.flat_map(|message| &message.content).filter(|block| block.is_tool_call()).count()
    }

    /// The reply as a block of reasoning and a block of text. The reasoning's text is [`Reasoning::thinking`].
    fn reply_message(&self) -> Message {
        let (reasoning, thinking) = (&self.reasoning, self.reasoning.thinking());
        let kind = reasoning.reasoning_kind.unwrap_or(ReasoningKind::Full);
        let mut content = Vec::new();
        if !thinking.is_empty() || kind == ReasoningKind::Hidden {
            content.push(ContentBlock::Reasoning {
                kind,
                text: reasoning.text[thinking.clone()].into(),
                signature: None,
            });
        }
        let said = match reasoning.is_plain() {
            true => &reasoning.text[thinking.end..],
            false => reasoning.after_thinking().unwrap_or_default(),
        };
        let text = match (said.trim(), &self.answer) {
            ("", Some(Answer::Option(index))) => format!("The answer is ({}).", label(*index)),
            ("", Some(Answer::Text(answer))) => format!("The answer is {answer}."),
            (said, _) => said.into(),
        };
        content.extend((!text.is_empty()).then_some(ContentBlock::Text { text }));
        Message::of_blocks(Role::Assistant, content)
    }
}

impl Reasoning {
    /// The part of the reply that a reader takes for its reasoning: the reasoning block or, in a reply that has none,
    /// everything up to the end of the last step. It is empty if the provider hid the reasoning.
    pub fn thinking(&self) -> Span {
        let chain = self.chain();
        match self.is_plain() {
            true if self.reasoning_kind == Some(ReasoningKind::Hidden) => chain.start..chain.start,
            true if self.reasoning_kind == Some(ReasoningKind::Summary) => chain,
            true => chain.start..self.spans.last().map_or(chain.start, |last| last.end.max(chain.start)),
            false => chain,
        }
    }
}
