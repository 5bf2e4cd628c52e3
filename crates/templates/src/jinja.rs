//! Configures minijinja for chat templates and for prompts, and renders a request in this process.

use crate::{CHAT, RenderError, Request, Setup, TemplateKind};
use chrono::DateTime;
use domain::humanize::format_count;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value, context};
use std::fmt::Write;

/// These limits are generous: real templates take a few hundred instructions for each turn, and hardly nest.
const MAX_INSTRUCTIONS: u64 = 10_000_000;
const MAX_DEPTH: usize = 100;

/// Error messages are cut to this many characters, because a template can raise an exception of any length.
const MAX_MESSAGE_CHARS: usize = 1000;

pub fn environment(Setup { dialect, globals, sources }: Setup) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_fuel(Some(MAX_INSTRUCTIONS));
    environment.set_recursion_limit(MAX_DEPTH);
    environment.set_trim_blocks(true);
    environment.set_loader(move |name| Ok(sources.get(name).cloned()));
    globals.into_iter().for_each(|(name, value)| environment.add_global(name, value));
    match dialect {
        TemplateKind::Prompt => environment.set_undefined_behavior(UndefinedBehavior::Strict),
        TemplateKind::Chat { today } => {
            let today = DateTime::from_timestamp_micros(today).unwrap_or_default();
            environment.set_lstrip_blocks(true);
            environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
            environment.add_function("raise_exception", |message: String| Err::<(), _>(refusal(message)));
            environment.add_function("strftime_now", move |format: String| {
                let mut date = String::new();
                write!(date, "{}", today.format(&format))
                    .map(|()| date)
                    .map_err(|_| refusal(format!("bad date format {format}")))
            });
        }
    }
    environment
}

pub fn render(environment: &Environment, request: &Request) -> Result<String, RenderError> {
    let named = |name: &str, values| environment.get_template(name)?.render(values);
    let rendered = match request {
        Request::Compile(name) => environment.get_template(name).map(|_| String::new()),
        Request::Chat { messages, thinking } => {
            // Qwen 3 and SmolLM3 call the switch `enable_thinking`. Granite and DeepSeek call it `thinking`.
            let thinking = thinking.map_or(Value::UNDEFINED, Value::from);
            named(CHAT, context! { messages, add_generation_prompt => true, enable_thinking => thinking, thinking })
        }
        Request::Named { name, values } => named(name, values.clone()),
        Request::Inline { source, values } => environment.render_str(source, values),
    };
    rendered.map_err(|error| match error.kind() {
        ErrorKind::OutOfFuel => {
            RenderError::Stopped(format!("it takes more than {} steps", format_count(MAX_INSTRUCTIONS)))
        }
        _ => RenderError::Refused(error.to_string().chars().take(MAX_MESSAGE_CHARS).collect()),
    })
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}
