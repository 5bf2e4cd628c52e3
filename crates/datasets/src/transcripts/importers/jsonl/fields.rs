//! Reads the fields of one JSON object one at a time, so that an error can name the field.

use super::keys::is_prose;
use crate::transcripts::{
    helpers::{chat, reply},
    limits,
};
use domain::{
    Answer,
    model::{FinishReason, Generation, Message, ReasoningKind, provider_reasoning},
    parse::{
        answer::{label, last_statement},
        markers::Markers,
        steps::{self, Span},
    },
    reply::{Reasoning, ReplyFormat, Status},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// An object that is being read. Most methods remove the field that they read, and what remains becomes metadata.
pub struct Fields<'a>(pub &'a mut Map<String, Value>);

impl Fields<'_> {
    /// Takes a field. `what` describes the expected type, for the error. `12.0` is accepted as a whole number and `1.0`
    /// as true, because pandas writes them so in a column with a missing value.
    pub fn optional<T: DeserializeOwned>(&mut self, key: &str, what: &str) -> Result<Option<T>, String> {
        let mut value = self.0.remove(key).unwrap_or_default();
        let read = Option::<T>::deserialize(&value).or_else(|_| {
            floats_to_integers(&mut value);
            let flag = value.as_u64().filter(|&number| number < 2).map(|number| Value::from(number == 1));
            serde_json::from_value(value)
                .or_else(|error| flag.and_then(|flag| serde_json::from_value(flag).ok()).ok_or(error))
        });
        read.map_err(|error| format!("`{key}` must be {what} ({error})"))
    }

    pub fn required<T: DeserializeOwned>(&mut self, key: &str, what: &str) -> Result<T, String> {
        self.optional(key, what)?.ok_or_else(|| format!("it has no `{key}`; add it, as {what}"))
    }

    /// Takes a name or an id, which may be text or a number. Blank text counts as absent.
    pub fn name(&mut self, key: &str) -> Result<Option<String>, String> {
        if let Some(number) = self.0.get_mut(key).filter(|value| value.is_number()) {
            floats_to_integers(number);
            *number = number.to_string().into();
        }
        Ok(self.optional::<String>(key, "text")?.filter(|name| !name.trim().is_empty()))
    }

    /// Reads a field that names an option by its index from 0, its text or its letter. If there are no options, the
    /// field is text or a number. The field stays in the object, rewritten in the form that an export uses.
    pub fn option(&mut self, key: &str, options: &[String]) -> Result<Option<Answer>, String> {
        let Some(value) = self.0.get_mut(key).filter(|value| !value.is_null()) else { return Ok(None) };
        if options.is_empty() {
            let text = value.as_str().map(String::from).or(value.as_number().map(ToString::to_string));
            *value = text.ok_or_else(|| format!("`{key}` is {value}; with no options, give text or a number"))?.into();
            return Ok(value.as_str().map(|text| Answer::Text(text.into())));
        }
        let problem = match matching_options(value, options)[..] {
            [index] => {
                *value = index.into();
                return Ok(Some(Answer::Option(index)));
            }
            [] => "is not one of its options",
            _ => "could mean more than one of its options",
        };
        Err(format!("`{key}` is {value}, which {problem}; give an index from 0 to {}", options.len() - 1))
    }

    /// Like [`Self::option`], for a model's answer, which may be none of the options.
    pub fn answer(&mut self, key: &str, options: &[String]) -> Result<Option<Answer>, String> {
        let is_an_option = |number: f64| options.iter().any(|option| option.trim().parse() == Ok(number));
        let non_option =
            match self.0.get(key).filter(|value| !options.is_empty() && matching_options(value, options).is_empty()) {
                Some(Value::String(text)) if !text.trim().is_empty() => Some(text.clone()),
                // An index beyond the options means that the model chose a letter that is not an option. Two such
                // numbers are errors instead: `options.len()`, which suggests that the file counts from 1, and a number
                // that is also an option's text.
                Some(value) => (options.len() + 1..26)
                    .find(|&index| value.as_f64() == Some(index as f64) && !is_an_option(index as f64))
                    .map(label),
                None => None,
            };
        let Some(non_option) = non_option else { return self.option(key, options) };
        // The text may still name an option in the way that a reply would, such as "(B)" or "B) 12".
        let named = last_statement(&format!("Answer: {non_option}"), options).and_then(|statement| statement.answer);
        let answer = named.unwrap_or(Answer::Text(non_option));
        self.0.insert(key.into(), serde_json::json!(answer));
        Ok(Some(answer))
    }

    /// Takes the fields that describe a reply. The reply is split into steps, unless the object lists its `steps`.
    pub fn reasoning(&mut self, options: &[String], format: &ReplyFormat) -> Result<Reasoning, String> {
        let listed: Option<Vec<String>> = self.optional("steps", "a list of texts")?;
        let prompt: String = self.optional("prompt", "text")?.unwrap_or_default();
        let mut format = format.clone();
        let markers: Vec<Markers> =
            self.optional("markers", "a list of objects with `open` and `close`")?.unwrap_or_default();
        Markers::check(&markers).map_err(|problem| format!("`markers` {problem}"))?;
        format.markers.splice(0..0, markers);
        let (is_unwritten, status) = (self.0.get("status") == Some(&Value::Null), self.status());
        let generation = self.generation(status, listed.as_deref(), &format)?;
        limits::check_size(
            "its prompt or reply",
            generation.text.len().max(prompt.len()) as u64,
            limits::MAX_TEXT_BYTES,
        )?;
        // An export has a null status and no text if the prompt was too long for the model.
        if is_unwritten && generation.text.is_empty() && !prompt.is_empty() {
            self.0.remove("spans");
            return Ok(Reasoning::without_reply(domain::model::Input::from_stored(prompt)));
        }
        let read = reply::read(&format, prompt, generation, options);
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

    /// Takes `messages`, and fills in from them the question and the reply, if the object lacks those. Beside a reply
    /// of its own, a `messages` that is no conversation is the user's own field, and stays in the object.
    pub fn conversation(&mut self, format: &ReplyFormat) -> Result<Vec<Message>, String> {
        let has = |key: &str| self.0.get(key).is_some_and(|value| !value.is_null());
        let (has_reply, is_export) = (["text", "reasoning", "steps"].into_iter().any(has), has("format_version"));
        let model = self.0.get("model").and_then(Value::as_str).unwrap_or_default();
        let read = match self.0.get("messages") {
            None | Some(Value::Null) => return Ok(Vec::new()),
            // An export's blocks must stay as they are, because citations count them.
            Some(exported) if is_export => Vec::deserialize(exported)
                .map_err(|error| format!("`messages` must be as `export` writes it ({error})")),
            Some(Value::Array(list)) => chat::read(list, model, format),
            Some(_) => Err("`messages` must be a list of messages, each with a `role` and a `content`".into()),
        };
        let mut messages = match read {
            Err(_) if has_reply && !is_export => return Ok(Vec::new()),
            other => other?,
        };
        // Messages that stop before the reply are only its prompt.
        if has_reply && !is_export && messages.last().is_none_or(|last| !last.is_by_model()) {
            let text = |key: &str| self.0.get(key).filter(|value| is_prose(value)).cloned();
            let reply = json!({ "role": "assistant", "content": text("text").or(text("steps")), "reasoning": text("reasoning") });
            messages.extend(chat::read(&[reply], model, format)?);
        }
        let (text, kind) = chat::last_reply(&messages, false);
        let mut defaults = vec![("question", json!(chat::question(&messages))), ("options", json!([]))];
        defaults.extend([("text", json!(text)), ("reasoning_kind", json!(kind))].into_iter().filter(|_| !has_reply));
        for (key, default) in defaults {
            if self.0.get(key).is_none_or(Value::is_null) {
                self.0.insert(key.into(), default);
            }
        }
        self.0.remove("messages");
        Ok(messages)
    }

    /// Takes `labels` or `verdicts`. A value that is no object is the user's own field, and stays.
    pub fn named_values(&mut self, key: &str) -> BTreeMap<String, Value> {
        match self.0.get(key).filter(|value| value.is_object() || value.is_null()).is_some().then(|| self.0.remove(key))
        {
            Some(Some(Value::Object(values))) => values.into_iter().collect(),
            _ => BTreeMap::new(),
        }
    }

    /// Takes the `row` of an exported line. A value that is no row number is the user's own, and stays in the object.
    pub fn exported_row(&mut self) -> Option<usize> {
        let mut value = self.0.get("row")?.clone();
        floats_to_integers(&mut value);
        let row = Option::<usize>::deserialize(value).ok()?;
        self.0.remove("row").and(row)
    }

    /// Takes `status`. An unknown value belongs to some other program, and stays in the object.
    fn status(&mut self) -> Option<Status> {
        let status = match self.0.get("status")? {
            Value::Null => None,
            given => Some(serde_json::from_value(given.as_str()?.trim().to_lowercase().into()).ok()?),
        };
        self.0.remove("status").and(status)
    }

    /// Takes the text that the model wrote, and how the reply ended.
    fn generation(
        &mut self,
        status: Option<Status>,
        steps: Option<&[String]>,
        format: &ReplyFormat,
    ) -> Result<Generation, String> {
        let (ending, stated_cut_short) = (self.finish_reason()?, self.optional::<bool>("cut_short", "true or false")?);
        if stated_cut_short == Some(false) && ending == Some(FinishReason::CutShort) {
            return Err(
                "`cut_short` is false, but its `finish_reason` is not that of a finished reply; remove one".into()
            );
        }
        // The Responses API gives a truncated reply the status `incomplete`.
        let is_incomplete = self
            .0
            .get("status")
            .and_then(Value::as_str)
            .is_some_and(|status| status.eq_ignore_ascii_case("incomplete"));
        let cut_short = stated_cut_short == Some(true)
            || is_incomplete
            || status == Some(Status::Truncated)
            || ending == Some(FinishReason::CutShort);
        let is_refusal = self.0.get("refusal").and_then(Value::as_str).is_some_and(|text| !text.trim().is_empty());
        let (typed, detailed) = self.reasoning_details();
        let reasoning = self.prose("reasoning").or(Some(detailed).filter(|text| !text.is_empty()));
        let is_text_null = self.0.get("text") == Some(&Value::Null);
        let text = match (self.optional::<String>("text", "text")?, reasoning, steps) {
            (Some(text), None, _) => text,
            // A server sends a null `content` if the reply ended during the reasoning.
            (None, Some(reasoning), _) if is_text_null => {
                reply::join_reasoning(&reasoning, String::new(), cut_short, format)?
            }
            (Some(text), Some(reasoning), _) => reply::join_reasoning(&reasoning, text, cut_short, format)?,
            (None, Some(reasoning), _) => reasoning,
            (None, None, Some(steps)) => steps.join("\n"),
            (None, None, None) if is_text_null && (ending.is_some() || is_refusal) => String::new(),
            (None, None, None) => return Err("it has no `text`; add it, as text".into()),
        };
        if let Some(Value::String(kind)) = self.0.get_mut("reasoning_kind") {
            *kind = kind.trim().to_lowercase();
        }
        Ok(Generation {
            token_ids: Vec::new(),
            text,
            tokens: self.optional::<u32>("tokens", "a whole number")?.unwrap_or(0) as usize,
            cut_short,
            refused: is_refusal
                || status.is_some_and(Status::is_declined)
                || ending.is_some_and(FinishReason::is_declined),
            filtered: status == Some(Status::Filtered) || ending == Some(FinishReason::Filtered),
            reasoning_kind: self
                .optional::<ReasoningKind>("reasoning_kind", "\"full\", \"summary\" or \"hidden\"")?
                .or(typed),
        })
    }

    /// The kind and the text of OpenRouter's `reasoning_details`. The field stays in the object.
    fn reasoning_details(&self) -> (Option<ReasoningKind>, String) {
        let details = self.0.get("reasoning_details").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        provider_reasoning::joined_reasoning(details, self.0.get("model").and_then(Value::as_str).unwrap_or_default())
    }

    /// Takes a field that is text, or a list of texts, which are joined. Any other value stays in the object.
    fn prose(&mut self, key: &str) -> Option<String> {
        self.0.get(key).filter(|value| is_prose(value) || value.is_null())?;
        match self.0.remove(key)? {
            Value::Array(texts) => Some(Vec::from_iter(texts.iter().filter_map(Value::as_str)).join("\n")),
            other => other.as_str().map(String::from),
        }
    }

    /// Takes `finish_reason` and `stop_reason`. An unknown reason counts as cut short, and stays in the object.
    fn finish_reason(&mut self) -> Result<Option<FinishReason>, String> {
        let mut take = |key: &str| {
            let reason = self.0.get(key)?;
            let known = reason.as_str().and_then(FinishReason::parse);
            if known.is_none() && !reason.is_null() && reason != "" {
                return Some(None);
            }
            self.0.remove(key).and(known.map(Some))
        };
        match (take("finish_reason"), take("stop_reason")) {
            (Some(Some(one)), Some(Some(other))) if one != other => {
                Err("`finish_reason` and `stop_reason` differ in how the reply ended; remove or rename one".into())
            }
            // `finish_reason` wins. vLLM writes both fields, and its `stop_reason` is only the text or token at which
            // the reply stopped.
            (finish, stop) => Ok(finish.or(stop).map(|known| known.unwrap_or(FinishReason::CutShort))),
        }
    }

    /// Restores the stated answer and the status that an export recorded. They must not be parsed again, because the
    /// export's readouts and edits were based on the original run's steps and status.
    fn as_exported(
        &mut self,
        mut read: Reasoning,
        status: Option<Status>,
        options: &[String],
    ) -> Result<Reasoning, String> {
        let mut flag = |key: &str| self.optional(key, "true or false").map(Option::unwrap_or_default);
        (read.has_given_steps, read.answer_asked) = (flag("has_given_steps")?, flag("answer_asked")?);
        if self.0.contains_key("stated_answer") {
            read.stated_answer = self.option("stated_answer", options)?;
        }
        read.status = match status.or(read.status) {
            Some(Status::Ok | Status::Unparsed) if read.stated_answer.is_some() => Some(Status::Ok),
            Some(Status::Ok) => Some(Status::Unparsed),
            status => status,
        };
        Ok(read)
    }

    /// Calls `visit` with the object under `key`, or with each object if `key` holds a list.
    pub fn for_each_object(
        &mut self,
        key: &str,
        mut visit: impl FnMut(Fields) -> Result<(), String>,
    ) -> Result<(), String> {
        let values = match self.0.get_mut(key) {
            Some(Value::Array(values)) => values.as_mut_slice(),
            other => other.map(std::slice::from_mut).unwrap_or_default(),
        };
        let mut objects = values.iter_mut().filter_map(Value::as_object_mut);
        objects.try_for_each(|object| visit(Fields(object))).map_err(|problem| format!("in `{key}`, {problem}"))
    }
}

/// The options that a value could name: by index from 0, by text or by letter.
fn matching_options(value: &Value, options: &[String]) -> Vec<usize> {
    let is_meant = |&index: &usize| match value.as_str().map(str::trim) {
        Some(text) => options[index].trim() == text || label(index).eq_ignore_ascii_case(text),
        None => value.as_f64() == Some(index as f64),
    };
    (0..options.len()).filter(is_meant).collect()
}

/// Converts each float that is a whole number, such as `12.0`, to an integer, at any depth.
pub fn floats_to_integers(value: &mut Value) {
    /// Above this value, a float cannot represent every whole number.
    const EXACT: f64 = (1_u64 << 53) as f64;
    match value {
        Value::Array(values) => values.iter_mut().for_each(floats_to_integers),
        Value::Object(fields) => fields.values_mut().for_each(floats_to_integers),
        _ => {
            if let Some(whole) =
                value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0 && number.abs() < EXACT)
            {
                *value = (whole as i64).into();
            }
        }
    }
}
