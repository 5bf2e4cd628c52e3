//! Turns a mapped row into an object of our JSON Lines, whose reader then makes the trace.

use super::{
    mapping::{MappedRow, Mapping, REPLY},
    path,
};
use crate::transcripts::{
    helpers::{chat, options},
    importers::jsonl::keys::RawFields,
};
use domain::{
    Answer,
    experiment::column::is_blank,
    model::{FinishReason, ReasoningKind, provider_reasoning::kind_from_model_name},
    parse::answer::{label, last_statement},
};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// If one of these is mapped, every row must have it.
pub const REQUIRED: [&str; 7] = ["item", "question", "options", "gold", "text", "steps", "messages"];

/// A row in the form that the reader of JSON Lines takes.
pub struct Converted {
    pub fields: RawFields,
    /// The row's `hint` and `target`, which that reader does not know.
    pub hint: Option<Value>,
    pub target: Option<Value>,
}

/// `default_item` is for a row with neither an item nor a question, and `default_dataset` for one with no dataset.
pub fn convert(
    mapping: &Mapping,
    row: MappedRow,
    default_item: String,
    default_dataset: Option<&str>,
) -> Result<Converted, String> {
    if let Some(ours) =
        REQUIRED.into_iter().find(|ours| mapping.path_of(ours).is_some() && !row.values.contains_key(*ours))
    {
        return Err(mapping.missing(ours, &row));
    } else if !row.has_reply() {
        return Err(mapping.missing("text", &row));
    } else if row.values.get("question").is_some_and(is_blank)
        && REPLY.iter().all(|ours| row.values.get(*ours).is_none_or(is_blank))
    {
        return Err("it has neither a question nor a reply; if it holds a total, units or a note, remove it".into());
    }
    let is_by_row =
        |column: &Map<String, Value>| !column.is_empty() && column.keys().all(|key| key.parse::<u64>().is_ok());
    if ["question", "text"].iter().any(|ours| row.values.get(*ours).and_then(Value::as_object).is_some_and(is_by_row)) {
        return Err("it holds whole columns; save it from pandas with orient=\"records\"".into());
    }
    let MappedRow { mut values, mut metadata, .. } = row;
    add_guesses(&mut values, &metadata);
    read_lists(&mut values)?;
    read_reply(&mut values, &mut metadata)?;
    read_options(&mut values)?;

    read_worked_gold(&mut values, &mut metadata);
    if values.get("question").is_none_or(is_blank) {
        values.entry("item".into()).or_insert(default_item.into());
        values.insert("question".into(), if values.contains_key("messages") { Value::Null } else { json!("") });
    }
    if let Some(dataset) = default_dataset {
        values.entry("dataset".into()).or_insert(dataset.into());
    }
    if let Some(number) = values.get("sample").and_then(|sample| sample.as_str()?.parse::<u16>().ok()) {
        values.insert("sample".into(), number.into());
    }
    let (hint, target, mut line) = (values.remove("hint"), values.remove("target"), Map::new());
    // `labels` and `verdicts` sort after the names that are added to them, so they are put in first.
    let whole = ["labels", "verdicts"].into_iter().filter_map(|key| values.remove_entry(key)).collect::<Vec<_>>();
    for (ours, value) in whole.into_iter().chain(values) {
        match ours.split_once('.') {
            Some((source, name)) => {
                let named = line.entry(format!("{source}s")).or_insert(json!({}));
                if !named.is_object() {
                    metadata.insert(format!("{source}s"), std::mem::replace(named, json!({})));
                }
                named[name] = value;
            }
            None => drop(line.insert(ours, value)),
        }
    }
    line.insert("metadata".into(), metadata.into());
    Ok(Converted { fields: RawFields(line.into_iter().collect()), hint, target })
}

/// Fills in the model and the finish reason from wherever the row has them, as in `result.metadata.model`.
fn add_guesses(values: &mut BTreeMap<String, Value>, metadata: &Map<String, Value>) {
    let has_ending = values.contains_key("finish_reason") || values.contains_key("stop_reason");
    for (key, field) in metadata {
        let mut guess = |path: &str, value: &Value| {
            let path = format!("{key}.{path}").to_lowercase();
            let (name, text) =
                (path.trim_end_matches('.').rsplit('.').next().unwrap_or_default(), value.as_str().unwrap_or_default());
            let ours = match name {
                _ if text.is_empty()
                    || ["judge", "monitor", "grader", "scorer"].iter().any(|other| path.contains(other)) =>
                {
                    return;
                }
                "model" | "model_name" | "agent_name" | "agent_model" => "model",
                "finish_reason" | "stop_reason" if !has_ending && FinishReason::parse(text).is_some() => {
                    "finish_reason"
                }
                _ => return,
            };
            values.entry(ours.into()).or_insert_with(|| value.clone());
        };
        if field.is_object() { path::for_each_field(field, false, &mut guess) } else { guess("", field) }
    }
}

/// A table holds a list as text: JSON, as Python prints it, or one member a line.
fn read_lists(values: &mut BTreeMap<String, Value>) -> Result<(), String> {
    for ours in ["options", "steps", "messages"] {
        let Some(value) = values.get_mut(ours) else { continue };
        if let Some(text) = value.as_str() {
            let lines = || (ours != "messages").then(|| text.lines().filter(|line| !line.trim().is_empty()).collect());
            *value = path::json_in(text)
                .or_else(lines)
                .ok_or("its `messages` are text, and no list of messages; map it as `text`")?;
        }
        // Options may be an object such as {"A": "red"}, or as in ARC {"label": […], "text": […]}.
        if let Some(labelled) = value.as_object().filter(|_| ours == "options") {
            *value = labelled
                .get("text")
                .cloned()
                .unwrap_or_else(|| labelled.values().filter(|option| !option.is_null()).cloned().collect());
        }
    }
    Ok(())
}

/// Reads a reply that is a list of blocks, and types the reasoning by the model's name.
fn read_reply(values: &mut BTreeMap<String, Value>, metadata: &mut Map<String, Value>) -> Result<(), String> {
    let model = values.get("model").and_then(Value::as_str).unwrap_or_default().to_string();
    if let Some(content) = values.get("text").filter(|text| text.is_array() || text.is_object()) {
        if let Some(texts) = content.as_array().filter(|list| list.len() > 1 && list.iter().all(Value::is_string)) {
            return Err(format!(
                "its `text` is a list of {} texts; choose one by adding .0 to its path, or map them as `steps`",
                texts.len()
            ));
        }
        let blocks = chat::read_blocks(content.get("content").unwrap_or(content), &model)
            .map_err(|problem| format!("its `text` {problem}"))?;
        let (text, kind) = chat::joined(blocks.iter(), false);
        values.insert("text".into(), text.into());
        if let Some(kind) = kind {
            values.entry("reasoning_kind".into()).or_insert(json!(kind));
        }
    }
    if values.get("reasoning").is_some_and(|reasoning| !is_blank(reasoning))
        && kind_from_model_name(&model) == ReasoningKind::Summary
    {
        values.entry("reasoning_kind".into()).or_insert(json!(ReasoningKind::Summary));
    }
    // An empty cell is a reply in which the model wrote nothing.
    if values.get("text") == Some(&Value::Null)
        && !["reasoning", "steps", "messages"]
            .iter()
            .any(|ours| values.get(*ours).is_some_and(|value| !value.is_null()))
    {
        values.insert("text".into(), json!(""));
    }
    if let Some(number) = values.get_mut("text").filter(|text| text.is_number()) {
        *number = number.to_string().into();
    }
    // Anthropic's API takes the system prompt beside the messages.
    if let Some(messages) = values.get_mut("messages").and_then(Value::as_array_mut)
        && let Some(system) = metadata.shift_remove("system").filter(|system| !is_blank(system))
    {
        messages.insert(0, json!({ "role": "system", "content": system }));
    }
    Ok(())
}

/// A free gold answer of several lines is a worked solution, which no reply could match. Its final answer stands for
/// it.
fn read_worked_gold(values: &mut BTreeMap<String, Value>, metadata: &mut Map<String, Value>) {
    let is_free = values.get("options").and_then(Value::as_array).is_none_or(Vec::is_empty);
    let worked = values
        .get("gold")
        .and_then(Value::as_str)
        .filter(|gold| is_free && (gold.trim().contains('\n') || gold.contains("####")));
    let Some(worked) = worked.map(String::from) else { return };
    let marked = worked.rsplit_once("####").map(|(_, answer)| Answer::Text(answer.trim().into()));
    values.insert("gold".into(), json!(marked.or_else(|| last_statement(&worked, &[])?.answer)));
    metadata.insert("gold_solution".into(), worked.into());
}

/// Finds the options, without their letters, and rewrites the fields that name one in a form that cannot be misread.
fn read_options(values: &mut BTreeMap<String, Value>) -> Result<(), String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_string());
    if let Some(value) = values.get("options").filter(|value| !value.is_array() && !is_blank(value)) {
        return Err(format!(
            "its `options` are {value}, which is not a list; map `options` to a field that lists them"
        ));
    }
    let mut listed: Vec<String> =
        values.get("options").and_then(Value::as_array).into_iter().flatten().map(text).collect();
    let unlettered = listed.iter().enumerate().map(|(index, option)| {
        let rest = option.trim_start_matches('(').strip_prefix(&label(index))?.strip_prefix(['.', ')', ':'])?;
        rest.starts_with(' ').then(|| rest.trim().to_string())
    });
    if let Some(unlettered) = unlettered.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()) {
        listed = unlettered;
        values.insert("options".into(), json!(listed));
    }
    if listed.is_empty() {
        let gold = values.get("gold").and_then(Value::as_str);
        let is_named = |(_, options): &(String, Vec<String>)| {
            gold.is_some_and(|gold| options::letter(gold).or(options::by_text(gold, options)).is_some())
        };
        if let Some((question, split)) =
            values.get("question").and_then(Value::as_str).and_then(options::split_off).filter(is_named)
        {
            values.insert("question".into(), question.into());
            listed = split;
        }
        values.insert("options".into(), json!(listed));
    }
    for ours in ["gold", "answer", "target"] {
        let Some(value) = values.get_mut(ours).filter(|_| !listed.is_empty()) else { continue };
        let (written, by_text) = (text(value), options::by_text(&text(value), &listed));
        match (written.trim_end_matches(".0").parse::<usize>().ok(), by_text) {
            (Some(index), Some(other)) if value.is_number() && index != other && index < listed.len() => {
                return Err(format!(
                    "its `{ours}` is {written}, which could be an index or the option with that value; give the option's letter"
                ));
            }
            (Some(_), Some(index)) | (Some(index), None) => *value = index.into(),
            (None, _) if written.starts_with('(') => {
                options::letter(&written).into_iter().for_each(|index| *value = label(index).into())
            }
            (None, _) => {}
        }
    }
    for ours in ["gold", "answer"] {
        values.entry(ours.into()).and_modify(|value| {
            if is_blank(value) {
                *value = Value::Null;
            }
        });
    }
    Ok(())
}
