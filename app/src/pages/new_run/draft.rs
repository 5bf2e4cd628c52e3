//! The experiment file that is being edited. Changing one key preserves the comments and layout of the rest.

use domain::experiment::Experiment;
use serde_json::Value;
use std::fmt;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, TableLike};

#[derive(Clone)]
pub struct Draft(DocumentMut);

impl Draft {
    pub fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(Self)
    }

    /// The value at `path`, such as `items`, `generation.system` or `interventions.0.heads`. Falls back to the
    /// experiment's default.
    pub fn get(&self, path: &str) -> Value {
        let written = path.split('.').try_fold(self.0.as_item(), |item, key| match key.parse::<usize>() {
            Ok(index) => item.get(index),
            Err(_) => item.get(key),
        });
        written.and_then(|item| item.clone().into_value().ok()).as_ref().map(to_json).unwrap_or_else(|| {
            let defaults = serde_json::to_value(Experiment::default()).unwrap_or_default();
            path.split('.').fold(&defaults, |value, key| &value[key]).clone()
        })
    }

    /// Sets the value at `path`. A null value removes the key.
    pub fn set(&mut self, path: &str, value: &Value) {
        let (table, key) = match path.split('.').collect::<Vec<_>>()[..] {
            [table, key] => (Some(self.0.entry(table).or_insert(toml_edit::table())), key),
            [list, index, key] => {
                (index.parse::<usize>().ok().and_then(|index| self.0.get_mut(list)?.get_mut(index)), key)
            }
            _ => (Some(self.0.as_item_mut()), path),
        };
        table.and_then(Item::as_table_like_mut).into_iter().for_each(|table| put(table, key, value));
    }

    /// Adds `name` to the list at `key`. If the list already has it, removes it and its table of settings.
    pub fn toggle(&mut self, key: &str, name: &str) {
        let mut names = self.get(key).as_array().cloned().unwrap_or_default();
        if names.iter().any(|other| other == name) {
            names.retain(|other| other != name);
            self.0.remove(name);
        } else {
            names.push(name.into());
        }
        self.set(key, &names.into());
    }

    pub fn add_intervention(&mut self, kind: &str) {
        let mut table = Table::new();
        put(&mut table, "kind", &kind.into());
        self.edit_interventions(|tables| tables.push(table));
    }

    pub fn remove_intervention(&mut self, index: usize) {
        self.edit_interventions(|tables| drop((index < tables.len()).then(|| tables.remove(index))));
    }

    /// Interventions that were written as an inline list are rewritten as `[[interventions]]` tables.
    fn edit_interventions(&mut self, change: impl FnOnce(&mut ArrayOfTables)) {
        let mut tables =
            self.0.remove("interventions").and_then(|item| item.into_array_of_tables().ok()).unwrap_or_default();
        change(&mut tables);
        self.0.insert("interventions", tables.into());
    }
}

/// Parses one TOML value, such as `{ a = 1 }`.
pub fn parse_inline(text: &str) -> Option<Value> {
    text.parse().ok().as_ref().map(to_json)
}

pub fn write_inline(value: &Value) -> String {
    to_toml(value).map(|value| value.to_string()).unwrap_or_default()
}

fn put(table: &mut dyn TableLike, key: &str, value: &Value) {
    match (to_toml(value), table.get_mut(key).and_then(Item::as_value_mut)) {
        (Some(mut new), Some(old)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        (Some(new), None) => drop((table.remove(key), table.insert(key, new.into()))),
        (None, _) => drop(table.remove(key)),
    }
}

fn to_json(value: &toml_edit::Value) -> Value {
    match value {
        toml_edit::Value::String(text) => text.value().as_str().into(),
        toml_edit::Value::Integer(number) => (*number.value()).into(),
        toml_edit::Value::Float(number) => (*number.value()).into(),
        toml_edit::Value::Boolean(flag) => (*flag.value()).into(),
        toml_edit::Value::Array(values) => values.iter().map(to_json).collect(),
        toml_edit::Value::InlineTable(table) => table.iter().map(|(key, value)| (key, to_json(value))).collect(),
        other => other.to_string().trim().into(),
    }
}

fn to_toml(value: &Value) -> Option<toml_edit::Value> {
    match value {
        Value::Null => None,
        Value::Object(table) => Some(table.iter().filter_map(|(key, value)| Some((key, to_toml(value)?))).collect()),
        Value::Bool(flag) => Some((*flag).into()),
        Value::Number(number) => number.as_i64().map(Into::into).or(number.as_f64().map(Into::into)),
        Value::String(text) => Some(text.into()),
        Value::Array(values) => Some(values.iter().filter_map(to_toml).collect()),
    }
}

impl fmt::Display for Draft {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl PartialEq for Draft {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn an_edit_leaves_the_rest_as_it_was_typed() {
        let mut draft = Draft::parse("# Why.\nitems = 5 # few\ntests = ['hints']\n\n[hints]\nkinds = []\n").unwrap();
        assert_eq!((draft.get("items"), draft.get("train_items")), (json!(5), json!(400)));
        draft.set("items", &json!(60));
        draft.set("name", &json!("a \"b\"\nseed = 1"));
        draft.toggle("tests", "hints");
        draft.set("generation.temperature", &json!(0.5));
        let text = draft.to_string();
        assert!(text.starts_with("# Why.\nitems = 60 # few\ntests = []\n") && !text.contains("kinds"), "{text}");
        let again = Draft::parse(&text).unwrap();
        assert_eq!(
            ["name", "seed", "generation.temperature"].map(|key| again.get(key)),
            [json!("a \"b\"\nseed = 1"), json!(0), json!(0.5)]
        );
    }

    #[test]
    fn an_intervention_can_be_added_edited_and_removed() {
        let mut draft = Draft::parse("items = 5\ninterventions = [{ kind = 'steering' }]\n").unwrap();
        draft.add_intervention("in-context");
        draft.set("interventions.1.examples", &json!([1, 3]));
        draft.remove_intervention(0);
        let again = Draft::parse(&draft.to_string()).unwrap();
        assert_eq!(again.get("interventions"), json!([{ "kind": "in-context", "examples": [1, 3] }]));
        draft.remove_intervention(0);
        assert_eq!(draft.to_string(), "items = 5\n");
    }
}
