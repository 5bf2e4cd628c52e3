//! Renders Jinja templates: a model's chat template, and the prompts.
//!
//! A template is a program, and may be a stranger's. minijinja counts its instructions, but one instruction can take any
//! amount of memory, stack or time, even while the template is compiled. Rust cannot recover from that, so every
//! template that is not built in runs in a child process.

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

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub dialect: Dialect,
    pub globals: BTreeMap<String, Value>,
    /// By name.
    pub sources: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Dialect {
    /// As transformers renders a chat template. `today` is the time that it prints, in microseconds since 1970.
    Chat { today: i64 },
    /// An undefined value is an error.
    Prompt,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Only reads the template of this name.
    Compile(String),
    /// Renders the template [`CHAT`], up to where the model's reply begins.
    /// Messages in the JSON shape that chat templates read.
    Chat(Vec<serde_json::Value>),
    Named {
        name: String,
        values: Value,
    },
    Inline {
        source: String,
        values: Value,
    },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    /// The template has a mistake, or raised an exception.
    Refused(String),
    /// It passed a limit, or its process could not be started.
    Stopped(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Refused(message) | Self::Stopped(message)) = self;
        formatter.write_str(message)
    }
}

/// Templates that can include each other. Each is compiled when it is first used.
pub struct Templates {
    /// As a line of JSON.
    setup: String,
    environment: minijinja::Environment<'static>,
}

impl Templates {
    pub fn new(setup: Setup) -> Self {
        Self { setup: json_line(&setup), environment: jinja::environment(setup) }
    }

    /// In a child process, once the program has called [`isolate`].
    pub fn render(&self, request: &Request) -> Result<String, Fault> {
        match pool::get() {
            Some(pool) => pool.render(&self.setup, &json_line(request)),
            None => self.render_trusted(request),
        }
    }

    /// In this process, which is quicker. It is only for sources that are part of Throughline.
    pub fn render_trusted(&self, request: &Request) -> Result<String, Fault> {
        jinja::render(&self.environment, request)
    }
}

fn json_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every map here has text keys") + "\n"
}
