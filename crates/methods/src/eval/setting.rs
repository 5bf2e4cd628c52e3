//! The settings that a test accepts in an experiment file, and their validation.

use domain::{
    error::unknown_name,
    experiment::{
        Experiment,
        catalogue::{SettingInfo, SettingKind},
    },
};
use serde_json::Value;

/// One key of a test's table in an experiment file.
pub struct Setting {
    pub name: &'static str,
    pub default: Value,
    /// The default to use instead if the experiment names a `writer`.
    pub(crate) default_with_writer: Option<Value>,
    pub(crate) rule: SettingRule,
    pub(crate) meaning: &'static str,
}

impl Setting {
    pub fn new(name: &'static str, default: impl Into<Value>, rule: SettingRule, meaning: &'static str) -> Self {
        Self { name, default: default.into(), default_with_writer: None, rule, meaning }
    }

    pub fn default_in(&self, experiment: &Experiment) -> &Value {
        self.default_with_writer.as_ref().filter(|_| experiment.writer.is_some()).unwrap_or(&self.default)
    }

    pub(crate) fn info(&self) -> SettingInfo {
        let (kind, choices): (_, &[&str]) = match self.rule {
            SettingRule::Integer(..) | SettingRule::Number(..) => (SettingKind::Number, &[]),
            SettingRule::Flag => (SettingKind::Flag, &[]),
            SettingRule::OneOf(names) => (SettingKind::Text, names),
            SettingRule::Names(names) => (SettingKind::Names, names),
            SettingRule::Custom(kind, choices, _) => (kind, choices),
        };
        SettingInfo {
            name: self.name.into(),
            meaning: self.meaning.into(),
            default: self.default.clone(),
            kind,
            choices: choices.iter().map(|&name| name.into()).collect(),
        }
    }
}

/// The values that a setting accepts. Ranges include both ends.
pub enum SettingRule {
    Integer(u64, u64),
    Number(f64, f64),
    Flag,
    /// One of these names.
    OneOf(&'static [&'static str]),
    /// A list of one or more of these names.
    Names(&'static [&'static str]),
    /// Whatever the function accepts. The kind and the names tell a form which field to show, and what to offer in it.
    Custom(SettingKind, &'static [&'static str], fn(&Value) -> Result<(), String>),
}

impl SettingRule {
    /// Checks a value. The error is a phrase that follows the setting's name, such as "must be true or false".
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let require = |holds: bool, rule: String| if holds { Ok(()) } else { Err(rule) };
        match *self {
            Self::Integer(min, max) => require(
                value.as_u64().is_some_and(|value| (min..=max).contains(&value)),
                format!("must be a whole number from {min} to {max}"),
            ),
            Self::Number(min, max) => require(
                value.as_f64().is_some_and(|value| (min..=max).contains(&value)),
                format!("must be a number from {min} to {max}"),
            ),
            Self::Flag => require(value.is_boolean(), "must be true or false".into()),
            Self::OneOf(known) => require(
                value.as_str().is_some_and(|name| known.contains(&name)),
                format!("must be one of {}", known.join(", ")),
            ),
            Self::Names(known) => match &unique_names(value, known[0])?[..] {
                [] => Err(format!("must name at least one of {}", known.join(", "))),
                given => given.iter().try_for_each(|name| {
                    require(
                        known.contains(&name.as_str()),
                        format!("has an {}", unknown_name("name", name, known.to_vec())),
                    )
                }),
            },
            Self::Custom(.., check) => check(value),
        }
    }
}

/// Parses a list of names with no duplicates. `example` is shown in the error message.
pub fn unique_names(value: &Value, example: &str) -> Result<Vec<String>, String> {
    let names: Vec<String> =
        serde_json::from_value(value.clone()).map_err(|_| format!("must be a list, such as [\"{example}\"]"))?;
    match (0..names.len()).find(|&index| names[..index].contains(&names[index])) {
        Some(index) => Err(format!("lists `{}` twice; remove one", names[index])),
        None => Ok(names),
    }
}
