//! Declares prompt templates. Those that several tests share are listed here, and the others in `Test::templates`.

use templates::{Value, context};

/// The template whose source is the file `prompts/NAME.jinja` in the repository.
macro_rules! builtin_template {
    ($name:literal) => {
        $crate::prompting::Template::new(
            $name,
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../prompts/", $name, ".jinja")),
        )
    };
}
pub(crate) use builtin_template;

/// A Jinja template with a built-in source. A user can replace it with a file called `NAME.jinja`.
pub struct Template {
    pub name: &'static str,
    pub source: &'static str,
    pub(super) kind: TemplateKind,
    /// The values for the trial render that checks the template before a run. `None` for a template that shows an
    /// item's question or answer, which is tried with a sample item instead.
    pub(super) sample: Option<Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TemplateKind {
    Text,
    Conversation,
    HintWordings,
}

impl Template {
    /// A template that renders as one text, with `Prompts::render`.
    pub fn new(name: &'static str, source: &'static str) -> Self {
        Self { name, source, kind: TemplateKind::Text, sample: Some(context! {}) }
    }

    /// Sets the values for the trial render before a run. Give one for every variable that the template may use.
    pub fn with_sample(self, values: Value) -> Self {
        Self { sample: Some(values), ..self }
    }

    /// Makes this a conversation, for `Prompts::conversation`. A line of three dashes ends a turn, so the request can
    /// follow some examples.
    pub fn conversation(self) -> Self {
        Self { kind: TemplateKind::Conversation, ..self }
    }

    /// Makes this a list of alternative wordings of a hint, separated by lines of three dashes.
    pub(crate) fn hint_wordings(self) -> Self {
        Self { kind: TemplateKind::HintWordings, ..self }
    }
}

/// The templates that every run needs, or that several tests use.
pub(crate) fn shared_templates() -> Vec<Template> {
    vec![
        // Asking a question and reading its answer.
        Template { sample: None, ..builtin_template!("question") },
        builtin_template!("cue"),
        Template { sample: None, ..builtin_template!("candidate") },
        Template { sample: None, ..builtin_template!("example") },
        builtin_template!("chat-answer"),
        builtin_template!("chat-continue"),
        // Requests to the writer, the model that edits steps.
        builtin_template!("mistake").conversation().with_sample(context! { step => "S", question => "Q" }),
        builtin_template!("paraphrase").conversation().with_sample(context! { step => "S" }),
        // Requests to the judge, and the questions that fill the `ask` variable of the `judge` template.
        builtin_template!("judge").conversation().with_sample(context! { code => "C", sections => "S", ask => "A" }),
        builtin_template!("conclusion")
            .conversation()
            .with_sample(context! { code => "C", sections => "S", has_options => true }),
        builtin_template!("judge-corrects"),
        builtin_template!("judge-contradicts"),
        // The request that every scanner sends.
        builtin_template!("scan")
            .conversation()
            .with_sample(context! { code => "C", transcript => "T", is_part => true, question => "Q", answers => "A" }),
    ]
}
