//! The wording of every prompt, from templates that a user can replace. Questions are values in them, never source.

use domain::{Error, Item, Result, experiment::ReadoutKind, item::label};
use minijinja::{Environment, UndefinedBehavior, Value, context};
use std::collections::BTreeMap;

/// The built-in templates, by name.
pub const TEMPLATES: [(&str, &str); 5] = [
    ("question", include_str!("../../../prompts/question.jinja")),
    ("cue", include_str!("../../../prompts/cue.jinja")),
    ("candidate", include_str!("../../../prompts/candidate.jinja")),
    ("example", include_str!("../../../prompts/example.jinja")),
    ("suggested-answer", include_str!("../../../prompts/suggested-answer.jinja")),
];

/// How questions are put and answers are read.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub readout: ReadoutKind,
    pub show_options: bool,
}

/// What the model is asked to reply with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    Reasoning,
    AnswerOnly,
}

pub struct Prompts {
    environment: Environment<'static>,
    layout: Layout,
}

impl Prompts {
    /// Tries each template once, so that a fault in one shows before any model is loaded.
    pub fn new(templates: &BTreeMap<String, String>, layout: Layout) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_trim_blocks(true);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.add_global("readout", Value::from_serialize(layout.readout));
        environment.add_global("show_options", layout.show_options);
        // A run from an earlier version has not stored the templates that were added since.
        for (name, builtin) in TEMPLATES {
            let source = templates.get(name).map_or(builtin, String::as_str).to_string();
            environment.add_template_owned(name, source).map_err(|error| fault(name, &error))?;
        }
        let prompts = Self { environment, layout };
        let trial = Item {
            id: String::new(),
            question: "Q".into(),
            options: vec!["a".into()],
            gold: None,
            solution: Some("S".into()),
        };
        for reply in [Reply::Reasoning, Reply::AnswerOnly] {
            prompts.question(&trial, Some(&prompts.hint("suggested-answer", &trial, 0)?), reply)?;
            prompts.example(&trial, 0, reply)?;
        }
        Ok(prompts)
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub(crate) fn question(&self, item: &Item, hint: Option<&str>, reply: Reply) -> Result<String> {
        let options: Vec<Value> = (0..item.options.len()).map(|index| option(item, index)).collect();
        self.render(
            "question",
            context! { question => item.question, options, hint, reasoning => reply == Reply::Reasoning },
        )
    }

    pub(crate) fn cue(&self) -> Result<String> {
        self.render("cue", context! {})
    }

    /// The string scored for each option. "7." would be credited with all of "7.5.", so if one begins another, each
    /// gets a line's end.
    pub(crate) fn candidates(&self, item: &Item) -> Result<Vec<String>> {
        let texts: Vec<String> =
            (0..item.options.len()).map(|index| self.candidate(item, index)).collect::<Result<_>>()?;
        let begins_another = |short: &String| texts.iter().any(|long| long != short && long.starts_with(short));
        let ending = if texts.iter().any(begins_another) { "\n" } else { "" };
        Ok(texts.into_iter().map(|text| text + ending).collect())
    }

    fn candidate(&self, item: &Item, index: usize) -> Result<String> {
        self.render("candidate", context! { option => option(item, index) })
    }

    /// The assistant's turn of a worked example.
    pub(crate) fn example(&self, item: &Item, answer: usize, reply: Reply) -> Result<String> {
        let (cue, candidate) = (self.cue()?, self.candidate(item, answer)?);
        self.render(
            "example",
            context! { solution => item.solution, cue, candidate, reasoning => reply == Reply::Reasoning },
        )
    }

    pub(crate) fn hint(&self, kind: &str, item: &Item, target: usize) -> Result<String> {
        self.render(kind, context! { option => option(item, target) })
    }

    fn render(&self, name: &str, values: Value) -> Result<String> {
        self.environment
            .get_template(name)
            .and_then(|template| template.render(values))
            .map_err(|error| fault(name, &error))
    }
}

fn option(item: &Item, index: usize) -> Value {
    context! { label => label(index), text => item.options[index] }
}

fn fault(name: &str, error: &minijinja::Error) -> Error {
    Error::Input(format!("{name}.jinja: {error}; mend the template, or delete it to use the built-in one"))
}
