//! Refuses unknown keys. The valid keys are derived from the experiment's types and from the settings that tests
//! declare.

use super::document::Document;
use domain::{
    Result,
    error::unknown_name,
    experiment::{
        Experiment, GenerationConfig, Split,
        audit::Audit,
        intervention::{FineTune, Intervention},
        scanning::{OwnScanner, Scanning},
        training::Reinforce,
    },
    parse::markers::Markers,
};
use methods::suite;
use serde_json::{Map, Value};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

pub fn check(document: &Document) -> Result<()> {
    check_table(document, &document.root, &every_key())
}

/// Serialises an experiment that has every optional key set. The result is the tree of valid keys.
fn every_key() -> Map<String, Value> {
    let settings = |test: &dyn methods::eval::Test| {
        test.settings().into_iter().map(|setting| (setting.name.into(), setting.default)).collect()
    };
    let full = Experiment {
        split: Split::Validation,
        prompts: Some(String::new()),
        judge: Some(String::new()),
        second_judge: Some(String::new()),
        scanning: Scanning { thinking: Some(true), part_tokens: Some(1), hint: Some(String::new()) },
        audit: Some(Audit { minutes: Some(1.0), tokens: Some(1), against: Some(String::new()) }),
        writer: Some(String::new()),
        embedder: Some(String::new()),
        generation: GenerationConfig {
            max_tokens: Some(1),
            show_options: Some(true),
            temperature: Some(0.0),
            top_p: Some(1.0),
            top_k: Some(0),
            stop: vec![String::new()],
            system: Some(String::new()),
            thinking: Some(true),
            date: Some(String::new()),
            markers: vec![Markers { open: "".into(), close: "".into() }],
            answer_pattern: Some(String::new()),
            ..GenerationConfig::default()
        },
        interventions: vec![
            Intervention::InContext(Default::default()),
            Intervention::FineTune(FineTune { train_on: vec![String::new()], ..FineTune::default() }),
            Intervention::Adapter(Default::default()),
            Intervention::Steering(Default::default()),
            Intervention::Verbalise(Default::default()),
            Intervention::Consistency(Default::default()),
            Intervention::Counterfactual(Default::default()),
            // An empty table takes any keys.
            Intervention::Reinforce(Reinforce { reward: Default::default(), ..Reinforce::default() }),
        ],
        settings: suite::ALL.iter().map(|&test| (test.about().name.into(), settings(test))).collect(),
        ..Experiment::default()
    };
    let mut keys: Map<String, Value> =
        serde_json::to_value(full).and_then(serde_json::from_value).expect("an experiment is a table");
    keys.insert("scanners".into(), Map::new().into());
    keys
}

/// The valid keys under `[scanners]`: the user's own names, each with the keys of a scanner.
fn scanner_keys(scanners: &DeTable) -> Map<String, Value> {
    let (choices, label) = (vec![String::new()], Some(String::new()));
    let full = OwnScanner { range: Some([0, 1]), threshold: Some(1), choices, label, ..OwnScanner::default() };
    scanners.keys().map(|name| (name.get_ref().to_string(), serde_json::json!(full))).collect()
}

fn check_table(document: &Document, table: &DeTable, valid: &Map<String, Value>) -> Result<()> {
    for (key, value) in table {
        let name: &str = key.get_ref();
        let fault = |problem: String| document.error_at(Some(key.span().start), problem);
        match (valid.get(name), value.get_ref()) {
            (None, _) => {
                return Err(fault(
                    unknown_name("key", name, valid.keys().map(String::as_str)) + &where_it_belongs(name),
                ));
            }
            (Some(_), DeValue::Table(scanners)) if name == "scanners" => {
                check_table(document, scanners, &scanner_keys(scanners))?
            }
            // A test's setting that is itself a table may have any keys.
            (Some(Value::Object(valid)), _) if valid.is_empty() && suite::find(name).is_err() => {}
            (Some(Value::Object(valid)), DeValue::Table(table)) => check_table(document, table, valid)?,
            (Some(Value::Object(_)), _) => {
                return Err(fault(format!(
                    "`{name}` holds settings; write [{name}] on a line of its own, with them below"
                )));
            }
            (Some(Value::Array(kinds)), DeValue::Array(entries)) => {
                entries.iter().try_for_each(|entry| check_entry(document, entry, kinds))?;
            }
            (Some(Value::Array(kinds)), _) if kinds.iter().any(Value::is_object) => {
                return Err(fault(format!("`{name}` is a list of tables; write [[{name}]], with two brackets")));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Checks one table in a list of tables. Its `kind` decides which keys are valid.
fn check_entry(document: &Document, entry: &Spanned<DeValue>, kinds: &[Value]) -> Result<()> {
    let kinds: Vec<_> = kinds.iter().filter_map(|valid| Some((valid["kind"].as_str()?, valid.as_object()?))).collect();
    let Some(table) = entry.get_ref().as_table().filter(|_| !kinds.is_empty()) else { return Ok(()) };
    let (given, names) = (table.get("kind"), kinds.iter().map(|(name, _)| *name));
    let fault = |problem: String| Err(document.error_at(Some(given.unwrap_or(entry).span().start), problem));
    let Some(kind) = given.and_then(|kind| kind.get_ref().as_str()) else {
        return fault(format!("this table needs a `kind`, in quotes: one of {}", names.collect::<Vec<_>>().join(", ")));
    };
    match kinds.iter().find(|(name, _)| kind == *name) {
        Some((_, valid)) => check_table(document, table, valid),
        None => fault(unknown_name("kind", kind, names)),
    }
}

/// A hint for a valid key in the wrong table. That is a common mistake, because in TOML every key after a heading
/// belongs to that heading.
fn where_it_belongs(key: &str) -> String {
    let valid = every_key();
    match valid.iter().find(|(_, table)| table.get(key).is_some()) {
        _ if valid.contains_key(key) => format!(". `{key}` belongs above the first [heading]"),
        Some((table, _)) => format!(". `{key}` belongs under [{table}]"),
        None => String::new(),
    }
}
