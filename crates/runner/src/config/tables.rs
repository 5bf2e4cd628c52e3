//! Handles inline tables in an experiment. A remote model or a custom dataset can be written as a table in place of a
//! name. Parsing replaces each table with its name, so the rest of Throughline deals only in names.

use super::{access::AccessPolicy, document::Document};
use domain::{
    Result,
    error::unknown_name,
    experiment::{
        POOLED,
        custom_dataset::{CellSelector, ColumnMapping, CustomDataset, Location},
    },
    model::endpoint::{DEFAULT_CONCURRENCY, Endpoint, Protocol, ProviderApi},
    results::{calibration::is_control, run::Spec},
};
use fetch::Hub;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;
use toml::{
    Spanned,
    de::{DeTable, DeValue, ValueDeserializer},
};

const ENDPOINT_KEYS: &str = "url name label provider tokenizer revision upstream protocol samples context effort \
    thinking_budget api_key_env concurrency timeout retries budget tolerance batch prices";

const SOURCE_KEYS: &str = "path name question context options gold gold_as id solution sheet separator encoding config \
    split revision model dataset condition";

const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/// The keys whose values can be a remote model's table.
const ROLES: [&str; 4] = ["models", "judge", "second_judge", "writer"];

#[derive(Default, Serialize, Deserialize)]
struct EndpointTable {
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(flatten)]
    endpoint: Endpoint,
}

#[derive(Default, Serialize, Deserialize)]
struct DatasetTable {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(flatten)]
    source: CustomDataset,
}

/// Replaces each inline table in the document with its name. Returns a spec that has only the extracted `endpoints` and
/// `sources`.
pub fn extract(document: &mut Document, policy: AccessPolicy) -> Result<Spec> {
    let (mut spec, mut root) = (Spec::default(), document.root.clone());
    for (key, value) in root.iter_mut() {
        let key: &str = key.get_ref();
        let entries: Vec<&mut Spanned<DeValue>> = match value.get_ref().is_array() {
            false => vec![value],
            true => {
                if let DeValue::Array(entries) = value.get_mut() {
                    entries.iter_mut().collect()
                } else {
                    Vec::new()
                }
            }
        };
        for entry in entries {
            let fault = |problem: String| document.error_at(Some(entry.span().start), problem);
            let (name, is_clash) = match entry.get_ref() {
                DeValue::Table(table) if ROLES.contains(&key) => {
                    let EndpointTable { label, endpoint } = read(document, table, ENDPOINT_KEYS)?;
                    let (name, mut endpoint) = check_endpoint(label, endpoint, policy).map_err(fault)?;
                    // Where the owner has limited a server's concurrency, it must not climb.
                    let mut listed = policy.allowlist.into_iter().flat_map(|allowlist| allowlist.endpoints.values());
                    if listed.any(|listed| listed.url == endpoint.url && listed.connection.concurrency.is_some()) {
                        endpoint.connection.concurrency.get_or_insert(DEFAULT_CONCURRENCY);
                    }
                    (name.clone(), spec.endpoints.insert(name, endpoint.clone()).is_some_and(|other| other != endpoint))
                }
                DeValue::String(label) if ROLES.contains(&key) => {
                    let offered =
                        policy.allowlist.and_then(|allowlist| allowlist.endpoints.get_key_value(label.trim()));
                    let Some((label, endpoint)) = offered else { continue };
                    (
                        label.clone(),
                        spec.endpoints.insert(label.clone(), endpoint.clone()).is_some_and(|other| other != *endpoint),
                    )
                }
                value if key == "datasets" => {
                    let DatasetTable { name, source } = match value {
                        DeValue::Table(table) => read(document, table, SOURCE_KEYS)?,
                        DeValue::String(path) if is_custom(path, policy) => DatasetTable {
                            name: None,
                            source: CustomDataset { path: path.to_string(), ..CustomDataset::default() },
                        },
                        _ => continue,
                    };
                    let name = name.unwrap_or_else(|| default_name(&source));
                    if name.is_empty() || name == POOLED || datasets::Name::parse(&name).is_ok() {
                        return Err(fault(format!(
                            "a dataset of your own needs a `path`, and cannot have the `name` \"{name}\""
                        )));
                    }
                    let source = located(source, policy).map_err(fault)?;
                    (name.clone(), spec.sources.insert(name, source.clone()).is_some_and(|other| other != source))
                }
                _ => continue,
            };
            if is_clash {
                let key = if key == "datasets" { "name" } else { "label" };
                return Err(fault(format!(
                    "two different tables are both known as `{name}`; give one a `{key}` of its own"
                )));
            }
            *entry.get_mut() = DeValue::String(name.into());
        }
    }
    document.root = root;
    Ok(spec)
}

/// Reads the `[[endpoints]]` of `server.toml`, by label.
pub fn endpoints(document: &Document, policy: AccessPolicy) -> Result<BTreeMap<String, Endpoint>> {
    let (mut all, listed) =
        (BTreeMap::new(), document.root.get("endpoints").and_then(|list| list.get_ref().as_array()));
    for entry in listed.into_iter().flatten() {
        let fault = |problem: String| document.error_at(Some(entry.span().start), problem);
        let table = entry
            .get_ref()
            .as_table()
            .ok_or_else(|| fault("write each under [[endpoints]], with a `url` and a `name`".into()))?;
        let EndpointTable { label, endpoint } = read(document, table, ENDPOINT_KEYS)?;
        let (label, endpoint) = check_endpoint(label, endpoint, policy).map_err(fault)?;
        if all.insert(label.clone(), endpoint).is_some() {
            return Err(fault(format!("two endpoints are both known as `{label}`; give one a `label` of its own")));
        }
    }
    Ok(all)
}

/// Reverses [`extract`]: replaces names with their tables in an experiment that is being written.
pub fn embed(spec: &Spec, file: &mut toml::Table) -> Result<(), toml::ser::Error> {
    for (key, value) in file.iter_mut() {
        let entries =
            if let toml::Value::Array(entries) = value { &mut entries[..] } else { std::slice::from_mut(value) };
        for entry in entries {
            let name = entry.as_str().unwrap_or_default().to_string();
            if let Some(endpoint) = spec.endpoints.get(&name).filter(|_| ROLES.contains(&key.as_str())).cloned() {
                *entry =
                    toml::Value::try_from(EndpointTable { label: (name != endpoint.name).then_some(name), endpoint })?;
            } else if let Some(source) = spec.sources.get(&name).filter(|_| key == "datasets").cloned() {
                *entry = toml::Value::try_from(DatasetTable {
                    name: (name != default_name(&source)).then_some(name),
                    source,
                })?;
            }
        }
    }
    Ok(())
}

/// Deserialises a table that may have only these keys. Errors never quote a value, because it could be a pasted API
/// key.
fn read<T: DeserializeOwned>(document: &Document, table: &DeTable, keys: &str) -> Result<T> {
    let parse = |table: DeTable| T::deserialize(ValueDeserializer::from(Spanned::new(0..0, DeValue::Table(table))));
    for (key, value) in table {
        let (name, fault) = (key.get_ref(), |problem: String| document.error_at(Some(key.span().start), problem));
        if ["api_key", "key", "token", "apikey"].contains(&&**name) {
            return Err(fault(
                "a key does not belong in this file; put it in an environment variable, and name that in `api_key_env`"
                    .into(),
            ));
        } else if keys.split(' ').all(|key| key != name) {
            return Err(fault(unknown_name("key", name, keys.split(' '))));
        }
        let alone = DeTable::from_iter([(key.clone(), value.clone())]);
        parse(alone).map_err(|error| fault(format!("`{name}`: {}", Document::plain_message(&error))))?;
    }
    parse(table.clone()).map_err(|error| document.error_at(None, Document::plain_message(&error)))
}

/// Validates an endpoint, normalises its URL and resolves its tokenizer. Returns it with its label.
pub(super) fn check_endpoint(
    label: Option<String>,
    mut endpoint: Endpoint,
    policy: AccessPolicy,
) -> Result<(String, Endpoint), String> {
    if let Some(provider) = endpoint.provider.filter(|_| endpoint.url.is_empty()) {
        endpoint.url = provider.makers_url().into();
    }
    endpoint.url = remote::normalise_url(&endpoint.url).map_err(|rule| format!("`url` {rule}"))?;
    // The maker's usual key goes to the maker alone. Any other server gets one only if the experiment names it.
    if let Some(provider) = endpoint.provider.filter(|_| endpoint.is_at_maker()) {
        endpoint.connection.api_key_env.get_or_insert(provider.key_variable().into());
    }
    let is_price = |price: f64| (0.0..=1e6).contains(&price);
    let (Endpoint { name, connection, .. }, label) = (&endpoint, label.unwrap_or_else(|| endpoint.name.clone()));
    let is_variable = |name: &String| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_uppercase() || letter.is_ascii_digit() || letter == '_')
    };
    let rules = [
        ("name", !name.is_empty(), "must give the model's name on the server"),
        ("label", !label.is_empty() && !is_control(&label), "must be a name, and not a control's"),
        (
            "api_key_env",
            connection.api_key_env.iter().all(is_variable),
            "must be a variable's name in capitals, such as \"OPENAI_API_KEY\", and not the key",
        ),
        ("concurrency", connection.concurrency.is_none_or(|most| (1..=1024).contains(&most)), "must be from 1 to 1024"),
        (
            "prices",
            connection.prices.iter().all(|prices| {
                is_price(prices.input) && is_price(prices.output) && (1..=8).contains(&prices.currency.chars().count())
            }),
            "must give what a million tokens cost, as in { input = 3.0, output = 15.0, currency = \"USD\" }",
        ),
        (
            "batch",
            !connection.batch
                || matches!(endpoint.provider, Some(ProviderApi::Anthropic | ProviderApi::OpenaiResponses)),
            "needs provider = \"anthropic\" or \"openai-responses\"",
        ),
        (
            "effort",
            endpoint.effort.iter().all(|effort| endpoint.provider.is_some() && EFFORTS.contains(&effort.as_str())),
            "needs a `provider`, and must be one of none, minimal, low, medium, high, xhigh and max",
        ),
        (
            "effort",
            endpoint.effort.is_none() || endpoint.thinking_budget.is_none(),
            "and `thinking_budget` are alternatives; remove one",
        ),
        (
            "thinking_budget",
            endpoint.thinking_budget.is_none_or(|tokens| match endpoint.provider {
                Some(ProviderApi::Anthropic) => (1024..=1_000_000).contains(&tokens),
                Some(ProviderApi::Gemini) => tokens <= 1_000_000,
                Some(ProviderApi::OpenaiResponses) | None => false,
            }),
            "is for Anthropic, from 1024 tokens, and for Gemini; OpenAI's models take an `effort`",
        ),
        (
            "tokenizer",
            endpoint.provider.is_none() || endpoint.tokenizer.is_none(),
            "has no use with a `provider`, whose API takes only messages; remove it",
        ),
        (
            "upstream",
            endpoint.provider.is_none() || endpoint.upstream.is_none(),
            "is for OpenRouter, which needs no `provider`; remove one",
        ),
        ("timeout", (0.01..=86_400.0).contains(&connection.timeout), "must be from 0.01 to 86400 seconds"),
        ("retries", connection.retries <= 1000, "must be at most 1000"),
        ("tolerance", connection.tolerance.is_none_or(|nats| (0.0..=10.0).contains(&nats)), "must be from 0 to 10"),
        ("samples", endpoint.samples.is_none_or(|count| (1..=1000).contains(&count)), "must be from 1 to 1000"),
        (
            "context",
            endpoint.context.is_none_or(|count| (16..=100_000_000).contains(&count)),
            "must be from 16 to 100000000",
        ),
        (
            "protocol",
            endpoint.protocol != Some(Protocol::Exact) || endpoint.tokenizer.is_some(),
            "can be \"exact\" only with a `tokenizer`",
        ),
    ];
    if let Some((key, _, rule)) = rules.iter().find(|(_, is_satisfied, _)| !is_satisfied) {
        return Err(format!("`{key}` {rule}"));
    }
    if let Some(tokenizer) = &mut endpoint.tokenizer {
        match policy.folder(tokenizer) {
            Ok(folder) => *tokenizer = folder,
            Err(_) if Hub::is_name(tokenizer) => {}
            Err(path) => {
                return Err(format!("`tokenizer` is neither a hub name nor a folder (there is none at {path})"));
            }
        }
    }
    Ok((label, endpoint))
}

/// Whether a dataset's name refers to a custom dataset, and not to a built-in one.
pub fn is_custom(name: &str, policy: AccessPolicy) -> bool {
    let source = CustomDataset { path: name.into(), ..CustomDataset::default() };
    let is_file = || {
        datasets::custom::is_file_name(name)
            || name.contains(['/', '\\'])
            || policy.find(name).is_some_and(|path| path.is_file())
    };
    datasets::Name::parse(name).is_err() && (!matches!(source.location(), Location::File(_)) || is_file())
}

fn default_name(CustomDataset { path, reading, from }: &CustomDataset) -> String {
    let parts = [&reading.sheet, &reading.config, &reading.split, &from.model, &from.dataset, &from.condition];
    parts.into_iter().flatten().fold(path.clone(), |name, part| format!("{name}:{part}"))
}

/// Resolves a custom dataset's path, and checks it against the policy. `owner/name` refers to the hub unless such a
/// file exists.
pub fn located(mut source: CustomDataset, policy: AccessPolicy) -> Result<CustomDataset, String> {
    let is_run = matches!(source.location(), Location::Run(_));
    if is_run && source.reading != ColumnMapping::default() {
        return Err("a run's traces have no columns to name; give only `model`, `dataset` and `condition`".into());
    } else if !is_run && source.from != CellSelector::default() {
        return Err("`model`, `dataset` and `condition` choose among the traces of a `run:ID`; remove them".into());
    }
    if let Location::File(name) = source.location() {
        let existing = policy.find(name).filter(|path| path.exists());
        source.path = match existing {
            // Symbolic links are not resolved, because the link's target may lack the file extension. Files in Hugging
            // Face's cache are such links.
            Some(path) if !path.is_dir() => std::path::absolute(&path).unwrap_or(path).display().to_string(),
            None if name.contains('/') && Hub::is_name(name) && !datasets::custom::is_file_name(name) => {
                format!("hf:{name}")
            }
            _ => return Err(format!("there is no file at {}; check the `path`", policy.describe_location(name))),
        };
    }
    policy.admit_source(&source).map(|()| source)
}
