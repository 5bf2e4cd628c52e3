//! A model's chat template, rendered as transformers renders it.

use chrono::{DateTime, Utc};
use domain::{
    Result,
    error::Context,
    model::{Message, Role},
};
use minijinja::{Environment, ErrorKind, context};
use std::fmt::Write;

/// With no template, this begins a user's turn. It also ends a reply, which would otherwise run on into the next.
const PLAIN_USER: &str = "\n\nQuestion:";

pub enum Template {
    Chat(Box<Environment<'static>>),
    /// `opening` is what the tokenizer would put before a text: BOS, or nothing.
    Plain {
        opening: String,
    },
}

impl Template {
    pub fn new(
        source: Option<String>,
        bos: Option<String>,
        eos: Option<String>,
        opening: String,
        today: DateTime<Utc>,
    ) -> Result<Self> {
        let Some(source) = source else { return Ok(Self::Plain { opening }) };
        let mut environment = Environment::new();
        environment.set_trim_blocks(true);
        environment.set_lstrip_blocks(true);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_global("bos_token", bos.unwrap_or_default());
        environment.add_global("eos_token", eos.unwrap_or_default());
        environment.add_function("raise_exception", |message: String| Err::<(), _>(refusal(message)));
        environment.add_function("strftime_now", move |format: String| {
            let mut date = String::new();
            write!(date, "{}", today.format(&format))
                .map(|()| date)
                .map_err(|_| refusal(format!("bad date format {format}")))
        });
        environment
            .add_template_owned("chat", source)
            .or_input("the chat template cannot be read; put a simpler one in chat_template.jinja")?;
        Ok(Self::Chat(Box::new(environment)))
    }

    pub fn render(&self, messages: &[Message]) -> Result<String> {
        match self {
            Self::Chat(environment) => environment
                .get_template("chat")
                .and_then(|template| template.render(context! { messages, add_generation_prompt => true }))
                .or_input("the model's chat template refused the conversation"),
            Self::Plain { opening } => {
                let turns = messages.iter().map(|message| match message.role {
                    Role::User => format!("{PLAIN_USER} {}\n\n", message.content),
                    Role::Assistant => message.content.clone(),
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
