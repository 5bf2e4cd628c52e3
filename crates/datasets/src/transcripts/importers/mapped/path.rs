//! Finds a value in a row by its dotted path, such as `result.response.hint_present`.

use crate::{formats::python_json, transcripts::importers::jsonl::keys::is_spelling};
use serde_json::Value;
use std::borrow::Cow;

/// Paths are listed down to this depth.
const MAX_DEPTH: usize = 4;

/// The value at `path`. A part of the path is a key in any case, or an index into a list, where -1 is the last. A key
/// may itself hold dots, and a path may go on into JSON that a string holds.
pub fn find<'a>(value: &'a Value, path: &str) -> Option<Cow<'a, Value>> {
    if let Value::String(text) = value {
        return find(&json_in(text)?, path).map(|found| Cow::Owned(found.into_owned()));
    }
    splits(path).find_map(|(head, rest)| {
        let child = child(value, head)?;
        rest.map_or(Some(Cow::Borrowed(child)), |rest| find(child, rest))
    })
}

/// Removes the value at `path`, unless it is within a string or a list.
pub fn remove(value: &mut Value, path: &str) {
    let Value::Object(fields) = value else { return };
    for (head, rest) in splits(path) {
        let Some(key) = key_for(fields, head).cloned() else { continue };
        match rest {
            None => drop(fields.shift_remove(&key)),
            Some(rest) if find(&fields[&key], rest).is_some() => remove(&mut fields[&key], rest),
            Some(_) => continue,
        }
        return;
    }
}

/// Every way to split a path into a first key and the rest, with the longest key first.
fn splits(path: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    [(path, None)].into_iter().chain(path.rmatch_indices('.').map(|(dot, _)| (&path[..dot], Some(&path[dot + 1..]))))
}

fn child<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    match value {
        Value::Object(fields) => fields.get(key_for(fields, key)?),
        Value::Array(list) => {
            let index: isize = key.parse().ok()?;
            list.get(if index < 0 { list.len().checked_add_signed(index)? } else { index as usize })
        }
        _ => None,
    }
}

/// The key that is written as `wanted`, or else the only one that differs from it in case and separators alone.
fn key_for<'a>(fields: &'a serde_json::Map<String, Value>, wanted: &str) -> Option<&'a String> {
    let mut alike = fields.keys().filter(|key| is_spelling(key.trim(), wanted));
    fields.get_key_value(wanted).map(|(key, _)| key).or_else(|| alike.next().filter(|_| alike.next().is_none()))
}

/// The list or object that a text holds: all of the text, or the inside of its last code fence. Python's way of printing
/// one is understood too.
pub fn json_in(text: &str) -> Option<Value> {
    let parse = |text: &str| {
        let text = Some(text.trim()).filter(|text| text.starts_with(['{', '[']))?;
        python_json::parse(text).ok().or_else(|| crate::custom::printed_value(text))
    };
    parse(text).or_else(|| {
        let fenced: Vec<&str> = text.split("```").skip(1).step_by(2).collect();
        fenced.into_iter().rev().find_map(|block| parse(block.trim_start_matches(char::is_alphanumeric)))
    })
}

/// Calls `visit` with the path and the value of every field of a row, at any depth up to a limit. A list counts as one
/// field. With `enters_strings`, the fields of JSON in a string are visited too.
pub fn for_each_field(row: &Value, enters_strings: bool, visit: &mut dyn FnMut(&str, &Value)) {
    fn walk(value: &Value, path: &str, depth: usize, enters_strings: bool, visit: &mut dyn FnMut(&str, &Value)) {
        let held = value.as_str().filter(|_| enters_strings).and_then(json_in);
        if depth > 0 && (!value.is_object() || depth == MAX_DEPTH) {
            visit(path, value);
        }
        for (key, child) in
            held.as_ref().unwrap_or(value).as_object().filter(|_| depth < MAX_DEPTH).into_iter().flatten()
        {
            walk(
                child,
                &if depth == 0 { key.clone() } else { format!("{path}.{key}") },
                depth + 1,
                enters_strings,
                visit,
            );
        }
    }
    walk(row, "", 0, enters_strings, visit);
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_path_finds_keys_indexes_and_json_in_strings() {
        let row = json!({
            "Meta Data": { "list": [1, { "deep": 2 }] },
            "a.b": 3,
            "fenced": "It is so.\n```json\n{\"yes\": true}\n```",
            "bare": "{\"score\": NaN, \"inner\": \"[4, 5]\"}",
        });
        let found = |path| find(&row, path).map(Cow::into_owned);
        assert_eq!(found("meta_data.list.-1.deep"), Some(json!(2)));
        assert_eq!(found("a.b"), Some(json!(3)));
        assert_eq!(found("fenced.yes"), Some(json!(true)));
        assert_eq!(found("bare.score"), Some(Value::Null));
        assert_eq!(found("bare.inner.1"), Some(json!(5)));
        assert_eq!([found("a"), found("fenced.no"), found("meta_data.list.2"), found("")], [None, None, None, None]);
    }
}
