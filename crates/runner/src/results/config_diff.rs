//! Lists the settings in which two runs differ.

use domain::{
    results::{comparison::DifferingSetting, run::Run},
    seed::digest,
};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

pub fn config_diff(first: &Run, second: &Run) -> Vec<DifferingSetting> {
    let [first, second] = [first, second].map(settings);
    // A key with a space, such as "weights of MODEL", describes one model, dataset or template. If only one run has the
    // key, it is not listed, because the runs' lists of models, datasets or tests already show the difference.
    let is_record = |key: &str| key.contains(' ');
    let setting = |key: &String| {
        let values = [&first, &second].map(|settings| settings.get(key).cloned());
        (values[0] != values[1] && !(is_record(key) && values.contains(&None)))
            .then(|| DifferingSetting { key: key.clone(), values })
    };
    first.keys().chain(second.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(setting).collect()
}

/// Flattens a run's settings and provenance into dotted keys with text values.
fn settings(Run { spec, provenance, .. }: &Run) -> BTreeMap<String, String> {
    fn flatten(key: &str, value: &Value, settings: &mut BTreeMap<String, String>) {
        match value {
            Value::Object(table) => {
                table.iter().for_each(|(inner, value)| flatten(&format!("{key}.{inner}"), value, settings))
            }
            _ => drop(settings.insert(key[1..].into(), value.as_str().map_or_else(|| value.to_string(), String::from))),
        }
    }
    let (mut settings, short) = (BTreeMap::new(), |hash: &str| hash.chars().take(12).collect::<String>());
    flatten("", &serde_json::to_value(&spec.experiment).unwrap_or_default(), &mut settings);
    // An imported run does not know how its traces were sampled or generated, so its defaults would mislead.
    let is_unknown =
        |key: &str| spec.experiment.imported.is_some() && (key.starts_with("generation.") || key.ends_with("items"));
    settings.retain(|key, _| {
        key != "name" && key != "own" && key != "columns" && !key.starts_with("imported.") && !is_unknown(key)
    });
    settings.extend(spec.templates.iter().map(|(name, source)| (format!("template {name}"), short(&digest(source)))));
    if let Some(provenance) = provenance {
        settings.insert("build".into(), provenance.build.clone());
        settings.insert("rules".into(), if provenance.earlier_rules { "earlier" } else { "today's" }.into());
        settings.extend(
            provenance.protocols.iter().map(|(model, protocol)| (format!("protocol of {model}"), protocol.clone())),
        );
        settings.extend(provenance.source.clone().map(|source| ("source".into(), source)));
        settings.extend(
            provenance
                .models
                .iter()
                .map(|model| (format!("weights of {}", model.name), short(&model.card.fingerprint))),
        );
        settings.extend(
            provenance.datasets.iter().map(|dataset| (format!("items of {}", dataset.name), short(&dataset.checksum))),
        );
    }
    settings
}
