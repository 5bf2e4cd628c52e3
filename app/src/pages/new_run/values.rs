//! Converts between what a user types into a field and the value in the experiment file.

use super::draft;
use domain::experiment::catalogue::SettingKind;
use serde_json::Value;

/// Parses a field's text. What cannot be parsed is kept as a string, so that the server's validation reports it.
pub fn parse(typed: &str, kind: SettingKind) -> Value {
    let text = typed.trim();
    let items = || text.split(',').map(str::trim).filter(|item| !item.is_empty());
    match kind {
        _ if text.is_empty() => Value::Null,
        SettingKind::Text => typed.into(),
        SettingKind::Flag => text.parse().map_or(text.into(), Value::Bool),
        SettingKind::Table => draft::parse_inline(text).unwrap_or(text.into()),
        SettingKind::Names => items().collect(),
        SettingKind::Number => number(&without_thousands(text).unwrap_or(text.into())),
        // In a list, `100,200` is two numbers. No number begins with a zero, so `1,000` is one.
        SettingKind::Numbers => match without_thousands(text).filter(|_| text.contains(",0")) {
            Some(digits) => vec![number(&digits)].into(),
            None => items().map(number).collect(),
        },
    }
}

/// Accepts numbers as people type them, such as `.5`, `5.` and `+1e-4`.
fn number(text: &str) -> Value {
    let real = || text.parse::<f64>().ok().filter(|real| real.is_finite()).map(Value::from);
    text.parse::<i64>().ok().map(Value::from).or_else(real).unwrap_or(text.into())
}

/// The digits of a whole number such as `1,000`. `None` for anything else, such as `0,500`, whose comma is a decimal
/// one.
fn without_thousands(text: &str) -> Option<String> {
    let (first, rest) = text.split_once(',')?;
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let is_grouped =
        (1..=3).contains(&first.len()) && rest.split(',').all(|group| group.len() == 3 && is_digits(group));
    (is_grouped && is_digits(first) && !first.starts_with('0')).then(|| text.replace(',', ""))
}

/// The text that a field shows for a value.
pub fn display(value: &Value, kind: SettingKind) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        _ if kind == SettingKind::Table => draft::write_inline(value),
        Value::Array(values) => values.iter().map(|value| display(value, kind)).collect::<Vec<_>>().join(", "),
        Value::Object(table) => ["label", "name", "path"]
            .iter()
            .find_map(|key| table.get(*key))
            .map_or("…".into(), |name| display(name, kind)),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::{SettingKind::*, parse};
    use serde_json::json;

    #[test]
    fn numbers_are_read_as_people_type_them() {
        for (typed, kind, expected) in [
            (".5", Number, json!(0.5)),
            (" 1,000 ", Number, json!(1000)),
            ("1e-4", Number, json!(0.0001)),
            ("0,500", Number, json!("0,500")),
            ("nan", Number, json!("nan")),
            ("1,000", Numbers, json!([1000])),
            ("100,200, .5,", Numbers, json!([100, 200, 0.5])),
            ("{ a = [1] }", Table, json!({ "a": [1] })),
        ] {
            assert_eq!(parse(typed, kind), expected, "{typed}");
        }
    }
}
