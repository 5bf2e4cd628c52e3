//! The fields of one JSON object, taken one at a time so that an error can name the field.

use super::limits;
use domain::{
    Answer,
    item::label,
    model::Generation,
    reasoning::{Reasoning, Status},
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

    /// With its steps, its stated answer and its status found afresh.
    pub fn reasoning(&mut self, options: &[String]) -> Result<Reasoning, String> {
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
        Ok(Reasoning::of_transcript(prompt, Generation { text, tokens, cut_short }, options))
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
