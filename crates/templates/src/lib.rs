//! Renders Jinja templates: a model's chat template, and the prompts. Start at [`Templates`].
//!
//! A template is a program, and may come from an untrusted source. minijinja counts its instructions, but a single
//! instruction can take any amount of memory, stack or time, even during compilation. Rust cannot recover from that, so
//! every template that is not built in runs in a child process.

mod child;
mod jinja;
mod pool;

pub use child::serve;
pub use minijinja::{Value, context};
pub use pool::isolate;

use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};

/// The name of a chat template among a [`Setup`]'s sources.
pub const CHAT: &str = "chat";

/// A set of templates, and the values that all of them can use.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub dialect: TemplateKind,
    pub globals: BTreeMap<String, Value>,
    /// Each template's source, by name.
    pub sources: BTreeMap<String, String>,
}

/// Which Jinja settings and functions the templates get.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum TemplateKind {
    /// The settings with which transformers renders a chat template. `today` is the time that `strftime_now` prints, in
    /// microseconds since 1970.
    Chat { today: i64 },
    /// Strict settings for prompts, in which an undefined value is an error.
    Prompt,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Compiles the template with this name to check its syntax, and renders nothing.
    Compile(String),
    /// Renders the template [`CHAT`], up to where the model's reply begins. The messages are in the JSON shape that
    /// chat templates read. `thinking` sets the template's switch for thinking, which is otherwise undefined.
    Chat {
        messages: Vec<serde_json::Value>,
        thinking: Option<bool>,
    },
    Named {
        name: String,
        values: Value,
    },
    Inline {
        source: String,
        values: Value,
    },
}

/// Why a template was not rendered.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum RenderError {
    /// The template has a mistake, or raised an exception.
    Refused(String),
    /// The template exceeded a limit, or the child process could not be started.
    Stopped(String),
}

impl fmt::Display for RenderError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Refused(message) | Self::Stopped(message)) = self;
        formatter.write_str(message)
    }
}

/// Templates that can include each other. Each is compiled when it is first used.
pub struct Templates {
    /// The [`Setup`] as one line of JSON, ready to send to a child process.
    setup: String,
    environment: minijinja::Environment<'static>,
}

impl Templates {
    pub fn new(setup: Setup) -> Self {
        Self { setup: json_line(&setup), environment: jinja::environment(setup) }
    }

    /// Renders in a child process if the program has called [`isolate`], and otherwise in this process.
    pub fn render(&self, request: &Request) -> Result<String, RenderError> {
        match pool::get() {
            Some(pool) => pool.render(&self.setup, &json_line(request)),
            None => self.render_trusted(request),
        }
    }

    /// Renders in this process, which is quicker. Use it only for templates that are built into Throughline.
    pub fn render_trusted(&self, request: &Request) -> Result<String, RenderError> {
        jinja::render(&self.environment, request)
    }
}

fn json_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every map here has text keys") + "\n"
}
