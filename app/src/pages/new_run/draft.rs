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

    /// The value at `path`, which is `key` or `table.key`. Falls back to the experiment's default.
    pub fn get(&self, path: &str) -> Value {
        let written = path.split('.').try_fold(self.0.as_item(), |item, key| item.get(key));
        written.and_then(|item| item.clone().into_value().ok()).as_ref().map(to_json).unwrap_or_else(|| {
            let defaults = serde_json::to_value(Experiment::default()).unwrap_or_default();
            path.split('.').fold(&defaults, |value, key| &value[key]).clone()
        })
    }

    /// Sets the value at `path`. A null value removes the key.
    pub fn set(&mut self, path: &str, value: &Value) {
        match path.split_once('.') {
            None => put(self.0.as_table_mut(), path, value),
            Some((table, key)) => {
                if let Some(table) = self.0.entry(table).or_insert(toml_edit::table()).as_table_like_mut() {
                    put(table, key, value);
                }
            }
        }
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

    /// The `examples` value of the first in-context intervention whose only strategy is `worked`.
    pub fn worked_examples(&self) -> Value {
        let tables = self.0.get(INTERVENTIONS).and_then(Item::as_array_of_tables);
        let table = tables.and_then(|tables| tables.iter().find(|table| is_worked(table)));
        table.and_then(|table| table.get("examples")?.as_value()).map_or(Value::Null, to_json)
    }

    /// Sets the value that [`Self::worked_examples`] reads, adding the intervention if needed. A null value removes the
    /// intervention.
    pub fn set_worked_examples(&mut self, counts: &Value) {
        let entry = self.0.entry(INTERVENTIONS).or_insert(ArrayOfTables::new().into());
        let Some(tables) = entry.as_array_of_tables_mut() else { return };
        let index = tables.iter().position(is_worked).unwrap_or_else(|| tables.len());
        if index == tables.len() {
            let mut table = Table::new();
            put(&mut table, "kind", &"in-context".into());
            put(&mut table, "strategies", &vec!["worked"].into());
            tables.push(table);
        }
        match tables.get_mut(index) {
            Some(table) if !counts.is_null() => put(table, "examples", counts),
            _ => drop(tables.remove(index)),
        }
    }
}

const INTERVENTIONS: &str = "interventions";

fn is_worked(table: &Table) -> bool {
    let strategies = table.get("strategies").and_then(Item::as_value).map(to_json).unwrap_or_default();
    table.get("kind").and_then(Item::as_str) == Some("in-context")
        && (strategies == "worked" || strategies == Value::from(["worked"]))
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
    fn worked_examples_can_be_added_and_removed() {
        let mut draft = Draft::parse("items = 5\n").unwrap();
        draft.set_worked_examples(&json!([1, 3]));
        assert_eq!(Draft::parse(&draft.to_string()).unwrap().worked_examples(), json!([1, 3]));
        draft.set_worked_examples(&Value::Null);
        assert_eq!(draft.to_string(), "items = 5\n");
    }
}
