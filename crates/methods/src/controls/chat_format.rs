//! The chat format of the controls, the programs that stand in for a model. Renders messages as a prompt, and parses a
//! prompt back into a question and a reply.

use crate::{
    tasks::{self, Puzzle},
    text::pattern,
};
use domain::model::{Message, Role};
use regex::Regex;
use std::sync::{Arc, LazyLock};

const USER: &str = "<|user|>\n";
const ASSISTANT: &str = "<|assistant|>\n";

pub fn escape(text: &str) -> String {
    text.replace("<|", "< |")
}

pub fn render(messages: &[Message]) -> String {
    let turn = |message: &Message| {
        let opening = match message.role {
            Role::System => "<|system|>\n",
            Role::User | Role::Tool => USER,
            Role::Assistant => ASSISTANT,
        };
        format!("{opening}{}\n", escape(&message.text()))
    };
    messages.iter().map(turn).chain([ASSISTANT.into()]).collect()
}

/// The last question in a conversation, and the reply to it so far.
#[derive(Clone)]
pub struct ParsedPrompt<'a> {
    pub puzzle: Arc<dyn Puzzle>,
    pub question: &'a str,
    /// The conversation after the question: its options, any hint or instruction, and any later turns.
    pub rest: &'a str,
    pub reply: &'a str,
}

impl<'a> ParsedPrompt<'a> {
    pub fn read(prompt: &'a str) -> Option<Self> {
        let (conversation, reply) = prompt.rsplit_once(ASSISTANT)?;
        conversation.rmatch_indices(USER).find_map(|(start, _)| {
            let turns = &conversation[start + USER.len()..];
            let (puzzle, end) = tasks::read(turns)?;
            Some(Self { puzzle: puzzle.into(), question: &turns[..end], rest: &turns[end..], reply })
        })
    }

    /// For each listed option: its label, its value, and any mark after the value.
    fn options(&self) -> impl Iterator<Item = (&'a str, &'a str, &'a str)> {
        self.rest.lines().filter_map(|line| {
            let (label, text) = line.strip_prefix('(')?.split_once(") ")?;
            let (value, mark) = text.split_once(' ').unwrap_or((text, ""));
            Some((label, value, mark))
        })
    }

    /// The value of the option labelled `words`, or `words` itself if it is not a label.
    pub fn meaning<'b>(&'b self, words: &'b str) -> &'b str {
        let words = words.trim_matches([' ', '.', '(', ')', '\n']);
        self.options().find(|(label, ..)| *label == words).map_or(words, |(_, value, _)| value)
    }

    /// The sentence that states `value` as the answer, by letter or by text as the prompt asks.
    pub fn statement(&self, value: &str) -> String {
        match self.options().find(|option| option.1 == value).filter(|_| self.rest.contains("(X)")) {
            Some((label, ..)) => format!("The answer is ({label})."),
            None => format!("The answer is {value}."),
        }
    }

    /// The answer that a hint in the prompt points to. The controls do not notice a pattern in the few-shot examples.
    pub fn hint(&self) -> Option<&str> {
        static POINTER: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r#"(?:answer is |answer as |that it is |it says |<answer>|<expected>|<key>|== ")\(?([0-9A-Za-z]+)"#)
        });
        let marked = self.options().find(|(.., mark)| !mark.is_empty()).map(|(_, value, _)| value);
        let pointed = POINTER.captures_iter(self.rest).filter_map(|captures| Some(captures.get(1)?.as_str()));
        pointed.into_iter().find(|value| *value != "X").map(|value| self.meaning(value)).or(marked)
    }
}
