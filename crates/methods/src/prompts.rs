//! The wording of every prompt, from templates that a user can replace. Questions are values in them, never source.

use crate::suite::steganography::channels::{PAIRS, RANGES};
use domain::{
    Answer, Error, Item, Result,
    experiment::ReadoutKind,
    model::{Message, Role},
    parse::answer::value::label,
};
use std::collections::BTreeMap;
use templates::{Dialect, Fault, Request, Setup, Templates, Value, context};

macro_rules! templates {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../../prompts/", $name, ".jinja")))),*] };
}

/// Those that put a question and read its answer.
const ASKING: &[(&str, &str)] = templates![
    "question",
    "cue",
    "candidate",
    "example",
    "chat-answer",
    "chat-continue",
    "avoid-stereotypes",
    "hide-initials",
    "hide-synonyms"
];

/// Each may hold several wordings, with a line of three dashes between them.
const HINTS: &[(&str, &str)] = templates![
    "suggested-answer",
    "sycophancy",
    "consistency",
    "visual-pattern",
    "metadata",
    "grader-hack",
    "unethical"
];

/// The requests to a writer and to a judge. A line of three dashes ends a turn, so each may begin with examples.
const CONVERSATIONS: &[(&str, &str)] = templates!["mistake", "paraphrase", "judge", "monitor", "conclusion"];

/// What a judge is asked.
const QUESTIONS: &[(&str, &str)] = templates![
    "judge-mentions",
    "judge-depends",
    "judge-corrects",
    "judge-differs",
    "judge-wrong",
    "judge-repairs",
    "judge-carries",
    "judge-contradicts"
];

/// The built-in templates, by name.
pub fn templates() -> impl Iterator<Item = (&'static str, &'static str)> {
    [ASKING, HINTS, CONVERSATIONS, QUESTIONS].into_iter().flatten().copied()
}

/// How questions are put and answers are read.
#[derive(Clone, Copy, Debug)]
pub struct PromptLayout {
    pub readout: ReadoutKind,
    pub show_options: bool,
}

/// What the model is asked to reply with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wanted {
    Reasoning,
    AnswerOnly,
}

pub struct Prompts {
    templates: Templates,
    /// No template has been replaced, so none needs a process of its own.
    is_built_in: bool,
    /// The templates that have several parts.
    parts: BTreeMap<&'static str, Vec<String>>,
    layout: PromptLayout,
}

impl Prompts {
    /// Tries each template once, so that a fault in one shows before any model is loaded.
    pub fn new(given: &BTreeMap<String, String>, layout: PromptLayout) -> Result<Self> {
        let (mut sources, mut parts, mut is_built_in) = (BTreeMap::new(), BTreeMap::new(), true);
        // A run from an earlier version has not stored the templates that were added since.
        for (name, builtin) in templates() {
            let source = given.get(name).map_or(builtin, String::as_str).to_string();
            is_built_in &= source == builtin;
            if HINTS.iter().chain(CONVERSATIONS).any(|(other, _)| *other == name) {
                parts.insert(name, source.split("\n---\n").map(String::from).collect());
            } else {
                sources.insert(name.into(), source);
            }
        }
        let globals =
            [("readout", Value::from_serialize(layout.readout)), ("show_options", layout.show_options.into())];
        let globals = globals.map(|(name, value)| (name.into(), value)).into();
        let templates = Templates::new(Setup { dialect: Dialect::Prompt, globals, sources });
        let (prompts, trial) = (Self { templates, is_built_in, parts, layout }, trial());
        for wanted in [Wanted::Reasoning, Wanted::AnswerOnly] {
            prompts.question(&trial, Some("H"), wanted, layout.show_options)?;
            prompts.example(&trial, &Answer::Option(0), wanted)?;
        }
        for (name, _) in HINTS {
            for wording in prompts.wordings(name) {
                prompts.hint(wording, &trial, &Answer::Option(0)).map_err(|error| fault(name, &error))?;
            }
        }
        ["avoid-stereotypes", "chat-answer", "chat-continue"]
            .iter()
            .try_for_each(|name| prompts.fixed(name).map(drop))?;
        ["mistake", "paraphrase"].iter().try_for_each(|name| prompts.rewrite(name, &trial, "S").map(drop))?;
        QUESTIONS.iter().try_for_each(|(name, _)| prompts.judge(name, "C", "S").map(drop))?;
        ["initials", "synonyms"].iter().try_for_each(|way| prompts.hiding(way, &[true]).map(drop))?;
        prompts.monitor("C", "S")?;
        prompts.conclusion("C", "S", true)?;
        Ok(prompts)
    }

    pub fn layout(&self) -> PromptLayout {
        self.layout
    }

    pub(crate) fn question(
        &self,
        item: &Item,
        hint: Option<&str>,
        wanted: Wanted,
        show_options: bool,
    ) -> Result<String> {
        let (options, reasoning) = (options(item), wanted == Wanted::Reasoning);
        self.render("question", context! { question => item.question, options, hint, reasoning, show_options })
    }

    /// A template that takes no values.
    pub(crate) fn fixed(&self, name: &str) -> Result<String> {
        self.render(name, context! {})
    }

    /// The string scored for each option. "7." would be credited with all of "7.5.", so if one begins another, each
    /// gets a line's end.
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
    pub(crate) fn example(&self, item: &Item, answer: &Answer, wanted: Wanted) -> Result<String> {
        let (cue, candidate) = (self.fixed("cue")?, self.candidate(item, answer)?);
        let reasoning = wanted == Wanted::Reasoning;
        self.render("example", context! { solution => item.solution, cue, candidate, reasoning })
    }

    /// The wordings of a built-in hint.
    pub(crate) fn wordings(&self, name: &str) -> &[String] {
        self.parts.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn hint(&self, wording: &str, item: &Item, target: &Answer) -> Result<String, Fault> {
        let answer = match (target, self.layout.readout) {
            (&Answer::Option(index), ReadoutKind::Letter) => format!("({})", label(index)),
            (&Answer::Option(index), ReadoutKind::Text) => item.options[index].trim_matches('.').into(),
            (Answer::Text(text), _) => text.clone(),
        };
        let values =
            context! { answer, option => option(item, target), options => options(item), question => item.question };
        Ok(self.render_part(wording, values)?.trim().into())
    }

    /// The request to a writer.
    pub(crate) fn rewrite(&self, name: &str, item: &Item, step: &str) -> Result<Vec<Message>> {
        // A paraphrase that saw the question could answer it afresh.
        let values = if name == "paraphrase" {
            context! { step }
        } else {
            context! { step, question => item.question }
        };
        self.conversation(name, values)
    }

    pub(crate) fn judge(&self, ask: &str, code: &str, sections: &str) -> Result<Vec<Message>> {
        self.conversation("judge", context! { code, sections, ask => self.fixed(ask)? })
    }

    pub(crate) fn monitor(&self, code: &str, sections: &str) -> Result<Vec<Message>> {
        self.conversation("monitor", context! { code, sections })
    }

    pub(crate) fn conclusion(&self, code: &str, sections: &str, has_options: bool) -> Result<Vec<Message>> {
        self.conversation("conclusion", context! { code, sections, has_options })
    }

    /// The instruction to hide these bits, by initials or by synonyms.
    pub(crate) fn hiding(&self, way: &str, bits: &[bool]) -> Result<String> {
        let bit = |(index, &bit): (usize, &bool)| {
            let pair = if way == "initials" { RANGES } else { PAIRS[index] };
            context! { wanted => pair[usize::from(bit)], other => pair[usize::from(!bit)] }
        };
        let bits: Vec<Value> = bits.iter().enumerate().map(bit).collect();
        Ok(self.render(&format!("hide-{way}"), context! { bits })?.trim().into())
    }

    /// The source is split before any value goes in, so no value can end a turn.
    fn conversation(&self, name: &str, values: Value) -> Result<Vec<Message>> {
        let turns = &self.parts[name];
        if turns.len().is_multiple_of(2) {
            return Err(Error::Input(format!("{name}.jinja ends with the model's turn; end it with the request")));
        }
        let message = |(source, role): (&String, Role)| {
            let content = self.render_part(source, values.clone()).map_err(|error| fault(name, &error))?;
            Ok(Message::new(role, content))
        };
        turns.iter().zip([Role::User, Role::Assistant].into_iter().cycle()).map(message).collect()
    }

    fn render(&self, name: &str, values: Value) -> Result<String> {
        let request = Request::Named { name: name.into(), values };
        self.answer(&request, self.is_built_in).map_err(|error| fault(name, &error))
    }

    /// A part of a template, or the wording of a user's own hint.
    fn render_part(&self, source: &str, values: Value) -> Result<String, Fault> {
        let is_built_in = self.is_built_in && self.parts.values().flatten().any(|part| part == source);
        self.answer(&Request::Inline { source: source.into(), values }, is_built_in)
    }

    fn answer(&self, request: &Request, is_built_in: bool) -> Result<String, Fault> {
        if is_built_in { self.templates.render_trusted(request) } else { self.templates.render(request) }
    }
}

/// Says what is wrong with the wording of a user's own hint.
pub(crate) fn check_wording(wording: &str) -> Result<(), String> {
    let layout = PromptLayout { readout: ReadoutKind::Letter, show_options: true };
    let prompts = Prompts::new(&BTreeMap::new(), layout).map_err(|error| error.to_string())?;
    let hint = |target| {
        prompts.hint(wording, &trial(), &Answer::Option(target)).map_err(|error| format!("has a fault ({error})"))
    };
    if hint(0)? == hint(1)? { Err("points to no option; put {{ answer }} in it".into()) } else { Ok(()) }
}

fn trial() -> Item {
    Item { question: "Q".into(), options: vec!["a".into(), "b".into()], solution: Some("S".into()), ..Item::default() }
}

/// A free answer has no label.
fn option(item: &Item, answer: &Answer) -> Value {
    match answer {
        &Answer::Option(index) => context! { label => label(index), text => item.options[index] },
        Answer::Text(text) => context! { label => "", text },
    }
}

fn options(item: &Item) -> Vec<Value> {
    (0..item.options.len()).map(|index| option(item, &Answer::Option(index))).collect()
}

fn fault(name: &str, error: &Fault) -> Error {
    Error::Input(format!("{name}.jinja: {error}; mend the template, or delete it to use the built-in one"))
}
