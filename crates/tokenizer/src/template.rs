//! A model's chat template, rendered as transformers renders it.

use chrono::{DateTime, Utc};
use domain::{
    Error, Result,
    model::{Message, Role, ToolArguments},
};
use std::collections::BTreeMap;
use templates::{CHAT, RenderError, Request, Setup, TemplateKind, Templates, Value};

/// Begins a user's turn when the model has no chat template. It is also the stop string, because a reply would
/// otherwise run on into the next turn.
const PLAIN_USER: &str = "\n\nQuestion:";

const ADVICE: &str = "put a simpler one in chat_template.jinja";

pub enum Template {
    Chat(Box<Templates>),
    /// A question-and-answer format for a model with no chat template. `opening` is what the tokenizer would put before
    /// a text: BOS, or nothing.
    Plain {
        opening: String,
    },
}

impl Template {
    /// `special` maps names such as `bos_token` to their spellings.
    pub fn new(
        source: Option<String>,
        special: &BTreeMap<&str, String>,
        opening: String,
        today: DateTime<Utc>,
    ) -> Result<Self> {
        let Some(source) = source else { return Ok(Self::Plain { opening }) };
        let tokens = special.iter().map(|(name, token)| (name.to_string(), Value::from(token.as_str())));
        let absent = ["tools", "documents"].map(|name| (name.to_string(), Value::from(())));
        // `{% generation %}` is a tag of transformers that marks the assistant's text for training. It only prints its
        // contents, so `{% with %}` can stand in for it.
        let tag = regex::Regex::new(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})").expect("a valid pattern");
        let templates = Templates::new(Setup {
            dialect: TemplateKind::Chat { today: today.timestamp_micros() },
            globals: tokens.chain(absent).collect(),
            sources: [(CHAT.into(), tag.replace_all(&source, "${1}${2}with${3}").into_owned())].into(),
        });
        match templates.render(&Request::Compile(CHAT.into())) {
            Ok(_) => Ok(Self::Chat(Box::new(templates))),
            Err(fault) => Err(Error::Input(format!("the chat template cannot be read; {ADVICE}: {fault}"))),
        }
    }

    /// `thinking` sets the template's switch for thinking, if it has one.
    pub fn render(&self, messages: &[Message], thinking: Option<bool>) -> Result<String> {
        self.render_with_system(messages, thinking).map_err(|fault| {
            Error::Input(match fault {
                RenderError::Refused(why) => format!("the model's chat template refused the conversation: {why}"),
                RenderError::Stopped(why) => format!("the model's chat template was stopped, because {why}; {ADVICE}"),
            })
        })
    }

    /// If the template rejects or drops a system message, its text is put at the start of the first user turn.
    fn render_with_system(&self, messages: &[Message], thinking: Option<bool>) -> Result<String, RenderError> {
        let rendered = self.render_as_given(messages, thinking);
        let [system @ Message { role: Role::System, .. }, first, rest @ ..] = messages else { return rendered };
        let system = system.text();
        // To detect a template that drops the system message, change the message and see whether the output changes.
        let other = Message::new(Role::System, format!("Not {system}"));
        if matches!(rendered, Err(RenderError::Stopped(_)))
            || rendered.is_ok() && rendered != self.render_as_given(&[&[other], &messages[1..]].concat(), thinking)
        {
            return rendered;
        }
        let mut opening = Message::new(first.role, format!("{system}\n\n"));
        opening.content.extend_from_slice(&first.content);
        self.render_as_given(&[&[opening], rest].concat(), thinking)
    }

    fn render_as_given(&self, messages: &[Message], thinking: Option<bool>) -> Result<String, RenderError> {
        match self {
            Self::Chat(templates) => {
                let messages = messages.iter().flat_map(|message| message.to_chat_json(ToolArguments::Object));
                templates.render(&Request::Chat { messages: messages.collect(), thinking })
            }
            Self::Plain { opening } => {
                let turns = messages.iter().map(|message| match message.role {
                    Role::User => format!("{PLAIN_USER} {}\n\n", message.text()),
                    Role::System | Role::Assistant | Role::Tool => message.text(),
                });
                Ok(format!("{opening}{}", turns.collect::<String>().trim_start()))
            }
        }
    }

    pub fn stop(&self) -> Option<String> {
        matches!(self, Self::Plain { .. }).then(|| PLAIN_USER.into())
    }
}
