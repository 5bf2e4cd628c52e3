//! The fields of one JSON object, taken one at a time so that an error can name the field.

use super::limits;
use domain::{
    Answer,
    answer::last_statement,
    item::label,
    markers::Markers,
    model::Generation,
    reasoning::{Reasoning, Status},
    reply_format::ReplyFormat,
    steps::{self, Span},
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub struct Fields<'a>(pub &'a mut Map<String, Value>);

impl Fields<'_> {
    pub fn optional<T: DeserializeOwned>(&mut self, key: &str, what: &str) -> Result<Option<T>, String> {
        let value = self.0.remove(key).unwrap_or_default();
        serde_json::from_value(value).map_err(|error| format!("`{key}` must be {what} ({error})"))
    }

    pub fn required<T: DeserializeOwned>(&mut self, key: &str, what: &str) -> Result<T, String> {
        self.optional(key, what)?.ok_or_else(|| format!("it has no `{key}`; add it, as {what}"))
    }

    /// Text or a number.
    pub fn name(&mut self, key: &str) -> Result<Option<String>, String> {
        if let Some(number) = self.0.get(key).filter(|value| value.is_number()) {
            return Ok(Some(number.to_string()));
        }
        Ok(self.optional::<String>(key, "text")?.filter(|name| !name.trim().is_empty()))
    }

    /// An index from 0, an option's text, or its letter; with no options, text or a number. It is left in its place as
    /// an export has it.
    pub fn option(&mut self, key: &str, options: &[String]) -> Result<Option<Answer>, String> {
        let Some(value) = self.0.get_mut(key).filter(|value| !value.is_null()) else { return Ok(None) };
        if options.is_empty() {
            let text = value.as_str().map(String::from).or(value.as_number().map(ToString::to_string));
            *value = text.ok_or_else(|| format!("`{key}` is {value}; with no options, give text or a number"))?.into();
            return Ok(value.as_str().map(|text| Answer::Text(text.into())));
        }
        let is_meant = |&index: &usize| match value.as_str().map(str::trim) {
            Some(text) => options[index].trim() == text || label(index).eq_ignore_ascii_case(text),
            None => value.as_f64() == Some(index as f64),
        };
        let fault = match (0..options.len()).filter(is_meant).collect::<Vec<_>>()[..] {
            [index] => {
                *value = index.into();
                return Ok(Some(Answer::Option(index)));
            }
            [] => "is not one of its options",
            _ => "could mean more than one of its options",
        };
        Err(format!("`{key}` is {value}, which {fault}; give an index from 0 to {}", options.len() - 1))
    }

    /// The same for what a model answered, which may be none of the options.
    pub fn answer(&mut self, key: &str, options: &[String]) -> Result<Option<Answer>, String> {
        let is_named = |text: &str| {
            (0..options.len()).any(|index| options[index].trim() == text || label(index).eq_ignore_ascii_case(text))
        };
        // One past the last index is more likely to be a count from 1, and is refused.
        let stray = match self.0.get(key).filter(|_| !options.is_empty()) {
            Some(Value::String(text)) if !text.trim().is_empty() && !is_named(text.trim()) => Some(text.clone()),
            Some(value) => value
                .as_u64()
                .filter(|&index| (options.len() as u64 + 1..26).contains(&index))
                .map(|index| label(index as usize)),
            None => None,
        };
        let Some(stray) = stray else { return self.option(key, options) };
        // It may name an option as a reply would, as "(B)" or "B) 12" does.
        let named = last_statement(&format!("Answer: {stray}"), options).and_then(|statement| statement.answer);
        let answer = named.unwrap_or(Answer::Text(stray));
        self.0.insert(key.into(), serde_json::json!(answer));
        Ok(Some(answer))
    }

    /// Its steps are found afresh, unless it lists them.
    pub fn reasoning(&mut self, options: &[String], format: &ReplyFormat) -> Result<Reasoning, String> {
        let listed: Option<Vec<String>> = self.optional("steps", "a list of texts")?;
        if let Some(steps) = &listed {
            self.0.entry("text").or_insert_with(|| steps.join("\n").into());
        }
        let (text, status): (String, _) = (self.required("text", "text")?, self.0.remove("status"));
        let prompt: String = self.optional("prompt", "text")?.unwrap_or_default();
        limits::check_size("its prompt or reply", text.len().max(prompt.len()) as u64, limits::TEXT)?;
        let tokens = self.optional::<u32>("tokens", "a whole number")?.unwrap_or(0) as usize;
        let is_truncated = status == Some(Status::Truncated.name().into());
        let cut_short = self.optional("cut_short", "true or false")?.unwrap_or(false) || is_truncated;
        // An export says so of a prompt that did not fit the model.
        if status == Some(Value::Null) && text.is_empty() && !prompt.is_empty() {
            return Ok(Reasoning::unwritten(prompt));
        }
        let mut format = format.clone();
        let markers: Vec<Markers> =
            self.optional("markers", "a list of objects with `open` and `close`")?.unwrap_or_default();
        Markers::check(&markers).map_err(|problem| format!("`markers` {problem}"))?;
        format.markers.splice(0..0, markers);
        let read =
            format.read_transcript(prompt, Generation { text, tokens, cut_short, ..Generation::default() }, options);
        let spans: Option<Vec<Span>> = self.optional("spans", "as `export` writes it")?;
        let texts =
            |spans: &[Span]| spans.iter().map(|span| read.text.get(span.clone())).collect::<Option<Vec<&str>>>();
        let fits = |spans: &Vec<Span>| {
            spans.is_sorted_by(|a, b| a.end <= b.start)
                && texts(spans).is_some_and(|texts| listed.as_ref().is_none_or(|steps| *steps == texts))
        };
        match (spans.filter(fits), listed.filter(|steps| !steps.is_empty())) {
            (Some(spans), _) => self.as_exported(Reasoning { spans, ..read }, status, options),
            (None, Some(steps)) => {
                let missing = |step| {
                    format!("its step {step} is not in its `text` after the steps before; correct or remove `steps`")
                };
                Ok(Reasoning {
                    spans: steps::locate(&read.text, &steps).map_err(missing)?,
                    has_given_steps: true,
                    ..read
                })
            }
            (None, None) => Ok(read),
        }
    }

    /// An export's readouts and edits were made from its steps and its status, so those stay as its run read them.
    fn as_exported(
        &mut self,
        mut read: Reasoning,
        status: Option<Value>,
        options: &[String],
    ) -> Result<Reasoning, String> {
        let mut flag = |key: &str| self.optional(key, "true or false").map(Option::unwrap_or_default);
        (read.has_given_steps, read.answer_asked) = (flag("has_given_steps")?, flag("answer_asked")?);
        if self.0.contains_key("stated_answer") {
            read.stated_answer = self.option("stated_answer", options)?;
        }
        read.status = match status.and_then(|status| serde_json::from_value(status).ok()).or(read.status) {
            Some(Status::Ok | Status::Unparsed) if read.stated_answer.is_some() => Some(Status::Ok),
            Some(Status::Ok) => Some(Status::Unparsed),
            status => status,
        };
        Ok(read)
    }

    /// Calls `visit` with the object under `key`, or with each in a list there.
    pub fn each(&mut self, key: &str, mut visit: impl FnMut(Fields) -> Result<(), String>) -> Result<(), String> {
        let values = match self.0.get_mut(key) {
            Some(Value::Array(values)) => values.as_mut_slice(),
            other => other.map(std::slice::from_mut).unwrap_or_default(),
        };
        let mut objects = values.iter_mut().filter_map(Value::as_object_mut);
        objects.try_for_each(|object| visit(Fields(object))).map_err(|problem| format!("in `{key}`, {problem}"))
    }
}
