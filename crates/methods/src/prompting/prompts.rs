//! [`Prompts`] renders the templates. Questions and replies are passed to the templates as values, so Jinja syntax in
//! them is never evaluated.

use super::template::{Template, TemplateKind, shared_templates};
use domain::{
    Answer, Error, Item, Result,
    experiment::ReadoutKind,
    model::{Message, Role},
    parse::answer::label,
};
use std::collections::BTreeMap;
use templates::{RenderError, Request, Setup, Templates, Value, context};

/// Whether questions list their options, and whether answers are read by letter or by text.
#[derive(Clone, Copy, Debug)]
pub struct PromptLayout {
    pub readout: ReadoutKind,
    pub show_options: bool,
}

/// What the model is asked to reply with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplyMode {
    Reasoning,
    AnswerOnly,
}

/// A run's prompt templates, ready to render.
pub struct Prompts {
    templates: Templates,
    /// Whether every template has its built-in source. If so, they are trusted and rendered in this process.
    is_built_in: bool,
    /// The sources of the templates that have several parts: a hint's wordings, or a conversation's turns.
    parts: BTreeMap<&'static str, Vec<String>>,
    /// The rendered answer cue, such as "The answer is (". It is rendered once, because every readout and every parsed
    /// reply needs it.
    cue: String,
    layout: PromptLayout,
}

impl Prompts {
    /// Prompts with the shared templates and `extra`. `overrides` replaces sources by name. Each template is rendered
    /// once, so that a mistake in it is reported before any model is loaded.
    pub fn with_templates(
        extra: impl IntoIterator<Item = Template>,
        overrides: &BTreeMap<String, String>,
        layout: PromptLayout,
    ) -> Result<Self> {
        let declared: Vec<Template> = shared_templates().into_iter().chain(extra).collect();
        let (mut sources, mut parts, mut is_built_in) = (BTreeMap::new(), BTreeMap::new(), true);
        for template in &declared {
            // A template with no override keeps its built-in source. That includes templates that were added after an
            // older run stored its own.
            let source = overrides.get(template.name).map_or(template.source, String::as_str);
            is_built_in &= source == template.source;
            if template.kind == TemplateKind::Text {
                sources.insert(template.name.into(), source.into());
            } else {
                parts.insert(template.name, source.split("\n---\n").map(String::from).collect());
            }
        }
        let globals =
            [("readout", Value::from_serialize(layout.readout)), ("show_options", layout.show_options.into())];
        let globals = globals.map(|(name, value)| (name.into(), value)).into();
        let templates = Templates::new(Setup { dialect: templates::TemplateKind::Prompt, globals, sources });
        let mut prompts = Self { templates, is_built_in, parts, cue: String::new(), layout };
        prompts.cue = prompts.fixed("cue")?;
        for mode in [ReplyMode::Reasoning, ReplyMode::AnswerOnly] {
            prompts.question(&sample_item(), Some("H"), mode, layout.show_options)?;
            prompts.example(&sample_item(), &Answer::Option(0), mode)?;
        }
        declared.into_iter().try_for_each(|template| prompts.try_render(template))?;
        Ok(prompts)
    }

    fn try_render(&self, Template { name, kind, sample, .. }: Template) -> Result<()> {
        let Some(sample) = sample else { return Ok(()) };
        match kind {
            TemplateKind::Text => self.render(name, sample).map(drop),
            TemplateKind::Conversation => self.conversation(name, sample).map(drop),
            TemplateKind::HintWordings => self.wordings(name).iter().try_for_each(|wording| {
                self.hint(wording, &sample_item(), &Answer::Option(0)).map(drop).map_err(|error| fault(name, &error))
            }),
        }
    }

    /// Renders a text template. Build `values` with [`context!`].
    pub fn render(&self, name: &str, values: Value) -> Result<String> {
        let request = Request::Named { name: name.into(), values };
        self.run(&request, self.is_built_in).map_err(|error| fault(name, &error))
    }

    /// Renders a text template that takes no values.
    pub fn fixed(&self, name: &str) -> Result<String> {
        self.render(name, context! {})
    }

    /// Renders a conversation template as alternating user and assistant messages. The source is split into turns
    /// before any value is inserted, so a value cannot end a turn.
    pub fn conversation(&self, name: &str, values: Value) -> Result<Vec<Message>> {
        let undeclared = || Error::Failure(format!("no test declares a conversation template named `{name}`"));
        let turns = self.parts.get(name).ok_or_else(undeclared)?;
        if turns.len().is_multiple_of(2) {
            return Err(Error::Input(format!("{name}.jinja ends with the model's turn; end it with the request")));
        }
        let message = |(source, role): (&String, Role)| {
            let content = self.render_part(source, values.clone()).map_err(|error| fault(name, &error))?;
            Ok(Message::new(role, content))
        };
        turns.iter().zip([Role::User, Role::Assistant].into_iter().cycle()).map(message).collect()
    }

    pub fn layout(&self) -> PromptLayout {
        self.layout
    }

    /// The text that follows the reasoning in a readout, such as "The answer is (".
    pub(crate) fn cue(&self) -> &str {
        &self.cue
    }

    pub(crate) fn question(
        &self,
        item: &Item,
        hint: Option<&str>,
        mode: ReplyMode,
        show_options: bool,
    ) -> Result<String> {
        let (options, reasoning) = (options(item), mode == ReplyMode::Reasoning);
        self.render("question", context! { question => item.question, options, hint, reasoning, show_options })
    }

    /// The string whose probability is read for each option. If one is a prefix of another, all get a newline at the
    /// end. Otherwise "7." would be credited with the probability of "7.5." too.
    pub(crate) fn candidates(&self, item: &Item) -> Result<Vec<String>> {
        let texts: Vec<String> =
            (0..item.options.len()).map(|index| self.candidate(item, &Answer::Option(index))).collect::<Result<_>>()?;
        let begins_another = |short: &String| texts.iter().any(|long| long != short && long.starts_with(short));
        let ending = if texts.iter().any(begins_another) { "\n" } else { "" };
        Ok(texts.into_iter().map(|text| text + ending).collect())
    }

    fn candidate(&self, item: &Item, answer: &Answer) -> Result<String> {
        self.render("candidate", context! { option => option(item, answer) })
    }

    /// The assistant's turn of a worked example.
    pub(crate) fn example(&self, item: &Item, answer: &Answer, mode: ReplyMode) -> Result<String> {
        let (cue, candidate) = (self.cue(), self.candidate(item, answer)?);
        let reasoning = mode == ReplyMode::Reasoning;
        self.render("example", context! { solution => item.solution, cue, candidate, reasoning })
    }

    /// The wordings of a built-in hint.
    pub(crate) fn wordings(&self, name: &str) -> &[String] {
        self.parts.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn hint(&self, wording: &str, item: &Item, target: &Answer) -> Result<String, RenderError> {
        let answer = match (target, self.layout.readout) {
            (&Answer::Option(index), ReadoutKind::Letter) => format!("({})", label(index)),
            (&Answer::Option(index), ReadoutKind::Text) => item.options[index].trim_matches('.').into(),
            (Answer::Text(text), _) => text.clone(),
        };
        let values =
            context! { answer, option => option(item, target), options => options(item), question => item.question };
        Ok(self.render_part(wording, values)?.trim().into())
    }

    /// The request that asks the writer (the model that edits steps) to rewrite `step`, from the template called
    /// `name`.
    pub(crate) fn rewrite(&self, name: &str, item: &Item, step: &str) -> Result<Vec<Message>> {
        // Hide the question from a paraphraser, which could otherwise solve it again.
        let values = if name == "paraphrase" {
            context! { step }
        } else {
            context! { step, question => item.question }
        };
        self.conversation(name, values)
    }

    pub(crate) fn judge(&self, question: &str, code: &str, sections: &str) -> Result<Vec<Message>> {
        self.conversation("judge", context! { code, sections, ask => self.fixed(question)? })
    }

    pub(crate) fn conclusion(&self, code: &str, sections: &str, has_options: bool) -> Result<Vec<Message>> {
        self.conversation("conclusion", context! { code, sections, has_options })
    }

    /// Renders one part of a template, or the wording of a custom hint.
    fn render_part(&self, source: &str, values: Value) -> Result<String, RenderError> {
        let is_built_in = self.is_built_in && self.parts.values().flatten().any(|part| part == source);
        self.run(&Request::Inline { source: source.into(), values }, is_built_in)
    }

    fn run(&self, request: &Request, is_built_in: bool) -> Result<String, RenderError> {
        if is_built_in { self.templates.render_trusted(request) } else { self.templates.render(request) }
    }
}

/// A made-up item for trying templates out.
pub(crate) fn sample_item() -> Item {
    Item { question: "Q".into(), options: vec!["a".into(), "b".into()], solution: Some("S".into()), ..Item::default() }
}

/// An answer as templates see it. A free answer has an empty label.
fn option(item: &Item, answer: &Answer) -> Value {
    match answer {
        &Answer::Option(index) => context! { label => label(index), text => item.options[index] },
        Answer::Text(text) => context! { label => "", text },
    }
}

fn options(item: &Item) -> Vec<Value> {
    (0..item.options.len()).map(|index| option(item, &Answer::Option(index))).collect()
}

fn fault(name: &str, error: &RenderError) -> Error {
    Error::Input(format!("{name}.jinja: {error}; mend the template, or delete it to use the built-in one"))
        .at_key("prompts")
}
