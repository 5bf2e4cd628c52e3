//! A model's chat template, rendered as transformers renders it.

use chrono::{DateTime, Utc};
use domain::{
    Result,
    error::Context,
    model::{Message, Role},
};
use minijinja::{Environment, ErrorKind, context};
use std::{collections::BTreeMap, fmt::Write};

/// With no template, this begins a user's turn. It also ends a reply, which would otherwise run on into the next.
const PLAIN_USER: &str = "\n\nQuestion:";

/// A template is a program. Real ones take a few hundred instructions for each turn, and hardly nest.
const MOST_INSTRUCTIONS: u64 = 10_000_000;
const DEEPEST: usize = 100;

pub enum Template {
    Chat(Box<Environment<'static>>),
    /// `opening` is what the tokenizer would put before a text: BOS, or nothing.
    Plain {
        opening: String,
    },
}

impl Template {
    /// `special` holds `bos_token` and its like.
    pub fn new(
        source: Option<String>,
        special: &BTreeMap<&str, String>,
        opening: String,
        today: DateTime<Utc>,
    ) -> Result<Self> {
        let Some(source) = source else { return Ok(Self::Plain { opening }) };
        let mut environment = Environment::new();
        environment.set_fuel(Some(MOST_INSTRUCTIONS));
        environment.set_recursion_limit(DEEPEST);
        environment.set_trim_blocks(true);
        environment.set_lstrip_blocks(true);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        for (name, token) in special {
            environment.add_global(name.to_string(), token.clone());
        }
        for absent in ["tools", "documents"] {
            environment.add_global(absent, ());
        }
        environment.add_function("raise_exception", |message: String| Err::<(), _>(refusal(message)));
        environment.add_function("strftime_now", move |format: String| {
            let mut date = String::new();
            write!(date, "{}", today.format(&format))
                .map(|()| date)
                .map_err(|_| refusal(format!("bad date format {format}")))
        });
        // transformers' own tag, which marks the assistant's text for training and prints what is inside it.
        let tag = regex::Regex::new(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})").expect("a valid pattern");
        environment
            .add_template_owned("chat", tag.replace_all(&source, "${1}${2}with${3}").into_owned())
            .or_input("the chat template cannot be read; put a simpler one in chat_template.jinja")?;
        Ok(Self::Chat(Box::new(environment)))
    }

    /// Where the template refuses a system message, or drops it, its text opens the first user's turn.
    pub fn render(&self, messages: &[Message]) -> Result<String> {
        let rendered = self.render_as_given(messages);
        let [Message { role: Role::System, content: system }, first, rest @ ..] = messages else { return rendered };
        // A template that drops it writes the same for any other.
        let other = Message { role: Role::System, content: format!("Not {system}") };
        if rendered.is_ok() && rendered != self.render_as_given(&[&[other], &messages[1..]].concat()) {
            return rendered;
        }
        let opening = Message { role: first.role, content: format!("{system}\n\n{}", first.content) };
        self.render_as_given(&[&[opening], rest].concat())
    }

    fn render_as_given(&self, messages: &[Message]) -> Result<String> {
        match self {
            Self::Chat(environment) => environment
                .get_template("chat")
                .and_then(|template| template.render(context! { messages, add_generation_prompt => true }))
                .or_input("the model's chat template refused the conversation"),
            Self::Plain { opening } => {
                let turns = messages.iter().map(|message| match message.role {
                    Role::User => format!("{PLAIN_USER} {}\n\n", message.content),
                    Role::System | Role::Assistant => message.content.clone(),
                });
                Ok(format!("{opening}{}", turns.collect::<String>().trim_start()))
            }
        }
    }

    pub fn stop(&self) -> Option<String> {
        matches!(self, Self::Plain { .. }).then(|| PLAIN_USER.into())
    }
}

fn refusal(message: String) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message)
}
