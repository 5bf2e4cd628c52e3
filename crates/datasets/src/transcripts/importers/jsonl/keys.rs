//! Maps the key names and spellings that other programs use to the names in our JSON Lines.

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::{Map, Value};
use std::{collections::BTreeMap, fmt};

/// The keys that have no synonyms. They are still accepted in any spelling (see [`is_spelling`]).
const PLAIN_KEYS: &str = "question dataset condition sample repeat intervention template prompt steps markers cut_short status \
    reasoning_kind stop_reason refusal reasoning_details readouts hints edits pairs checks unlearning restoration steganography monitor void protocol \
    cautions metadata format_version messages labels verdicts scans";

/// Whether a value has the right type for a field. For example, `"thinking": true` is a setting, not reasoning.
type Fits = fn(&Value) -> bool;

/// Our name for a field, its synonyms, and the check that a value under a synonym must pass.
const SYNONYMS: [(&str, &str, Fits); 9] = [
    ("text", "response completion output reply content", Value::is_string),
    ("reasoning", "reasoning_content reasoning_text thinking chain_of_thought cot", is_prose),
    ("options", "choices", |value| value.as_array().is_some_and(|list| list.iter().all(is_scalar))),
    ("gold", "gold_answer correct_answer ground_truth answer_key", is_scalar),
    ("answer", "model_answer predicted_answer", is_scalar),
    ("finish_reason", "done_reason", Value::is_string),
    ("tokens", "completion_tokens output_tokens", Value::is_number),
    ("model", "model_name", Value::is_string),
    ("item", "item_id question_id", is_scalar),
];

fn is_scalar(value: &Value) -> bool {
    value.is_string() || value.is_number()
}

/// Whether a value is text or a list of texts. A single word that sets reasoning effort, such as "high", does not
/// count.
pub fn is_prose(value: &Value) -> bool {
    const SETTINGS: &str = "enabled disabled adaptive auto on off true false none minimal low medium high xhigh max";
    let is_setting = |text: &str| SETTINGS.split(' ').any(|word| word.eq_ignore_ascii_case(text.trim()));
    value.as_str().is_some_and(|text| !is_setting(text))
        || value.as_array().is_some_and(|list| list.iter().all(Value::is_string))
}

/// An object's fields exactly as they are written. A map would keep only the last of two with the same name.
pub struct RawFields(pub Vec<(String, Value)>);

/// A line's fields, with each recognised key changed to our name for it.
#[derive(Default)]
pub struct NamedFields {
    pub fields: Map<String, Value>,
    /// For each of our names, the key as the file spells it.
    spellings: BTreeMap<String, String>,
}

impl NamedFields {
    /// Renames the keys. If two keys mean the same field, an empty one is ignored, and two values must be equal.
    pub fn of(RawFields(written): RawFields) -> Result<Self, String> {
        let (is_empty, mut named) = (|value: &Value| value.is_null() || value == "", Self::default());
        for (key, value) in written {
            let name = canonical_name(&key, &value).unwrap_or(&key).to_string();
            match named.fields.get(&name).filter(|earlier| !is_empty(earlier)) {
                Some(earlier) if is_empty(&value) || is_same(earlier, &value) => {}
                Some(_) if named.spellings[&name] == key => {
                    return Err(format!("it has `{key}` twice, with different values; remove one"));
                }
                Some(_) => {
                    let earlier = &named.spellings[&name];
                    return Err(format!(
                        "`{earlier}` and `{key}` both give its `{name}`, and they differ; remove or rename one"
                    ));
                }
                None => {
                    named.fields.insert(name.clone(), value);
                    named.spellings.insert(name, key);
                }
            }
        }
        ["gold", "answer"].into_iter().try_for_each(|name| named.check_number(name)).map(|()| named)
    }

    /// Fails if the field `name` holds a number that could mean two different options. Under our own key, such as
    /// `gold`, a number is always an index. Under a synonym, such as `correct_answer`, it could also be an option's
    /// text.
    fn check_number(&self, name: &str) -> Result<(), String> {
        let key = self.spellings.get(name).filter(|key| !is_spelling(key, name));
        let Some((key, number)) = key.zip(self.fields.get(name).and_then(Value::as_f64)) else { return Ok(()) };
        let options = self.fields.get("options").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let value = |option: &Value| option.as_f64().or_else(|| option.as_str()?.trim().parse().ok());
        match options.iter().position(|option| value(option) == Some(number)) {
            Some(index) if index as f64 != number => Err(format!(
                "`{key}` is {number}, which could be an index or the option with that value; give the option's letter, or \
                 an index from 0 as `{name}`"
            )),
            _ => Ok(()),
        }
    }

    /// Returns the trace's metadata: the contents of any `metadata` object, plus the unread fields under the file's own
    /// keys. Also returns the keys of the unread fields.
    pub fn into_metadata(mut self) -> Result<(BTreeMap<String, Value>, Vec<String>), String> {
        let (mut metadata, mut unread) = (BTreeMap::new(), Vec::new());
        match self.fields.remove("metadata") {
            Some(Value::Object(given)) => metadata.extend(given),
            None | Some(Value::Null) => {}
            other => self.fields.extend(other.map(|value| ("metadata".into(), value))),
        }
        for (name, value) in self.fields {
            let key = self.spellings.remove(&name).unwrap_or(name);
            if metadata.get(&key).is_some_and(|given| *given != value) {
                return Err(format!("`{key}` and `metadata.{key}` differ; remove or rename one"));
            }
            unread.push(key.clone());
            metadata.insert(key, value);
        }
        Ok((metadata, unread))
    }
}

fn is_same(one: &Value, other: &Value) -> bool {
    one == other || (one.is_f64() || other.is_f64()) && one.as_f64() == other.as_f64()
}

/// Whether `key` is `name`, ignoring case and separators: `Finish Reason` and `finishReason` are both `finish_reason`.
pub fn is_spelling(key: &str, name: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = u8> {
        text.bytes().filter(|byte| !matches!(byte, b'_' | b'-' | b' ')).map(|byte| byte.to_ascii_lowercase())
    }
    // A key with a leading underscore, such as `_id` or `__text__`, is internal to some other program.
    !key.starts_with('_') && letters(key).eq(letters(name))
}

/// Our name for a key that holds this value, if it has one.
pub fn canonical_name(key: &str, value: &Value) -> Option<&'static str> {
    let among = |names: &'static str| names.split(' ').find(|name| is_spelling(key, name));
    let is_meant = |(name, others, fits): &&(&'static str, &'static str, Fits)| {
        among(name).is_some() || among(others).is_some() && (fits(value) || value.is_null())
    };
    SYNONYMS.iter().find(is_meant).map(|(name, ..)| *name).or_else(|| among(PLAIN_KEYS))
}

impl<'de> Deserialize<'de> for RawFields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pairs;

        impl<'de> Visitor<'de> for Pairs {
            type Value = RawFields;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<RawFields, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(RawFields)
            }
        }

        deserializer.deserialize_map(Pairs)
    }
}
