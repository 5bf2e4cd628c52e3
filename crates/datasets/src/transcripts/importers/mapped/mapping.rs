//! The user's `--field OURS=THEIRS` options, and the values that they take from a row.

use super::path;
use crate::transcripts::{helpers::files::field_list, importers::jsonl::keys::canonical_name};
use domain::{
    Error, Result,
    error::unknown_name,
    experiment::column::{MAX_NAME_LENGTH, is_name},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// What a field can hold, apart from `label.NAME` and `verdict.NAME`.
const OURS: &str = "question options gold text reasoning steps answer messages item model hint target";
/// Further fields of our JSON Lines, which cannot be mapped but are found under their usual names.
const ONLY_BY_NAME: &str = "dataset condition sample prompt finish_reason stop_reason reasoning_kind labels verdicts";
/// The fields of which a row needs one to hold a reply.
pub const REPLY: [&str; 4] = ["text", "reasoning", "steps", "messages"];

/// For each of our names, the path of the user's field.
#[derive(Clone, Debug, Default)]
pub struct Mapping(BTreeMap<String, String>);

/// One row, divided into the values that Throughline reads and all the rest.
#[derive(Default, Serialize, Deserialize)]
pub struct MappedRow {
    /// By our name for each.
    pub values: BTreeMap<String, Value>,
    pub metadata: Map<String, Value>,
    /// The paths of all of the row's fields, for errors.
    pub fields: Vec<String>,
    /// Each field that was recognised under another name, as a phrase.
    pub renamed: Vec<String>,
}

impl Mapping {
    pub fn parse(fields: &[String]) -> Result<Self> {
        let mut mapping = BTreeMap::new();
        for field in fields {
            let fault = |problem: String| Error::Input(format!("--field {field:.200}: {problem}"));
            let parts = field.split_once('=').map(|(ours, theirs)| (ours.trim(), theirs.trim()));
            let (ours, theirs) = parts.filter(|(_, theirs)| !theirs.is_empty()).ok_or_else(|| {
                fault("write our name, `=` and the file's, as in --field text=result.response".into())
            })?;
            let ours = match ours.split_once('.').map(|(source, name)| (source.to_lowercase(), name)) {
                Some((source, name)) if ["label", "verdict"].contains(&&*source) && is_name(name) => {
                    format!("{source}.{name}")
                }
                Some((source, _)) if ["label", "verdict"].contains(&&*source) => {
                    return Err(fault(format!(
                        "name the {source} with up to {MAX_NAME_LENGTH} letters, digits, `-` and `_`"
                    )));
                }
                _ if OURS.split(' ').any(|known| known == ours.to_lowercase()) => ours.to_lowercase(),
                _ => {
                    return Err(fault(unknown_name(
                        "field",
                        ours,
                        OURS.split(' ').chain(["label.NAME", "verdict.NAME"]),
                    )));
                }
            };
            if mapping.insert(ours.clone(), theirs.to_string()).is_some_and(|earlier| earlier != theirs) {
                return Err(fault(format!("`{ours}` is mapped twice; remove one")));
            }
        }
        Ok(Self(mapping))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn path_of(&self, ours: &str) -> Option<&str> {
        self.0.get(ours).map(String::as_str)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(String::as_str)
    }

    /// Takes the mapped values from a row, and then those that have their usual names.
    pub(super) fn apply(&self, mut row: Value) -> Result<MappedRow, String> {
        if !row.is_object() {
            return Err("it is not an object with named fields".into());
        }
        let mut mapped = MappedRow::default();
        path::for_each_field(&row, false, &mut |path, _| mapped.fields.push(path.into()));
        mapped.values = self
            .0
            .iter()
            .filter_map(|(ours, path)| Some((ours.clone(), path::find(&row, path)?.into_owned())))
            .collect();
        self.add_beside_reply(&row, &mut mapped.values);
        self.paths().for_each(|path| path::remove(&mut row, path));

        let maps_reply = REPLY.iter().any(|ours| self.0.contains_key(*ours));
        for (key, value) in std::mem::take(row.as_object_mut().unwrap_or(&mut Map::new())) {
            let is_conversation = ["conversation", "conversations", "transcript"].contains(&&*key.to_lowercase())
                && (value[0]["role"].is_string() || value[0]["from"].is_string());
            let ours = canonical_name(&key, &value).or(is_conversation.then_some("messages"));
            // Once the user has said where the reply is, only its reasoning may still be found by name.
            let is_free = |ours: &&str| {
                let is_taken = self.0.contains_key(*ours) || mapped.values.contains_key(*ours);
                let is_known = OURS.split(' ').chain(ONLY_BY_NAME.split(' ')).any(|known| known == *ours);
                let is_other_reply = maps_reply && ["steps", "messages"].contains(ours);
                // In other people's files, `answer` is as often the right answer as the model's.
                is_known && !(is_taken || is_other_reply || key.trim().eq_ignore_ascii_case("answer"))
            };
            match ours.filter(is_free) {
                Some(ours) => {
                    mapped.renamed.extend((key.to_lowercase() != ours).then(|| format!("`{key:.60}` as `{ours}`")));
                    mapped.values.insert(ours.into(), value);
                }
                None => drop(mapped.metadata.insert(key, value)),
            }
        }
        Ok(mapped)
    }

    /// In an API's response, the finish reason and the reasoning lie beside the reply, or further out along its path.
    fn add_beside_reply(&self, row: &Value, values: &mut BTreeMap<String, Value>) {
        let Some(path) = self.path_of("text") else { return };
        let outer = path.rmatch_indices('.').map(|(dot, _)| &path[..dot]);
        for within in [path]
            .into_iter()
            .filter(|_| values.get("text").is_some_and(Value::is_object))
            .chain(outer)
            .collect::<Vec<_>>()
        {
            let text_at = |key: &str| path::find(row, &format!("{within}.{key}")).filter(|found| found.is_string());
            let found = [
                (
                    "finish_reason",
                    ["finish_reason", "stop_reason", "incomplete_details.reason"].into_iter().find_map(text_at),
                ),
                ("reasoning", text_at("reasoning_content").filter(|_| self.path_of("reasoning").is_none())),
            ];
            for (ours, value) in found.into_iter().filter_map(|(ours, value)| Some((ours, value?))) {
                values.entry(ours.into()).or_insert(value.into_owned());
            }
        }
    }

    /// The error for a row that lacks one of our fields.
    pub(super) fn missing(&self, ours: &str, row: &MappedRow) -> String {
        let fields = field_list(row.fields.iter());
        match self.path_of(ours) {
            Some(path) => format!("it has no `{path:.200}`, which --field {ours} names. Its fields are {fields}"),
            None => format!(
                "nothing in it is known to be its `{ours}`; name one with --field {ours}=NAME. Its fields are {fields}"
            ),
        }
    }
}

impl MappedRow {
    /// A name or an id, which may be text or a number. Blank text counts as absent.
    pub fn name(&self, ours: &str) -> Option<String> {
        let text = match self.values.get(ours)? {
            Value::String(text) => text.trim().to_string(),
            Value::Number(number) => number.to_string(),
            _ => return None,
        };
        // pandas writes the id 12 as 12.0 if any id in its column is missing.
        let whole = text.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok());
        Some(whole.unwrap_or(&text).to_string()).filter(|name| !name.is_empty())
    }

    pub fn has_reply(&self) -> bool {
        REPLY.iter().any(|ours| self.values.contains_key(*ours))
    }
}
