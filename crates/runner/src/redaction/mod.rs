//! Removes local paths, servers' addresses and the names of keys' variables from what a link's holder or an HTML export
//! is given.
//!
//! It works on serialised JSON, so a field that is added later is covered without being named here. Only the fields in
//! [`EVIDENCE`] are treated gently: a question may well be about `/usr/bin`.

mod bundle;
mod json;
mod known;
mod patterns;

use crate::{Bytes, Workbench};
use aho_corasick::{AhoCorasick, MatchKind};
use domain::{Result, api::people::ShareTarget, error::Context, experiment::custom_dataset::Location};
use engine::ADAPTER_FILES;
use futures::StreamExt;
use known::{Known, Replacement};
use serde::{Serialize, de::DeserializeOwned};
use std::{collections::BTreeMap, sync::Arc};

/// The fields, with all within them, that hold what a model read or wrote, or what a person said. They lose only the
/// run's own paths, addresses and variables.
const EVIDENCE: &str = "question options prompt text steps step_texts reply reasoning hint written continuation \
    instruction candidates said would_say content truth gold answer stated_answer solution templates note item items \
    markers answer_pattern";

/// The fields that are a name or a path as a whole, spaces and all.
const NAMES: &str = "model models dataset datasets adapter path prompts tokenizer judge writer embedder written_by \
    base_model_name_or_path";

/// The fields that are addresses of the dashboard's own pages, whose queries name models and datasets.
const PAGES: &str = "address href";

/// The default knows no run, and goes by the look of a path or an address alone.
#[derive(Default)]
pub struct Redaction {
    /// Finds the values of `replacements`.
    finder: Option<AhoCorasick>,
    replacements: Vec<Replacement>,
    /// The names of models and datasets, by the aliases that are shown for them.
    names: BTreeMap<String, String>,
}

/// What kind of field a string is in.
#[derive(Clone, Copy, Default, PartialEq)]
enum Field {
    #[default]
    Other,
    Evidence,
    /// Another program's fields, whose names say nothing of what they hold.
    Foreign,
    Name,
    Page,
    Variable,
    /// In a bundle, an adapter's folder, the name of one of its files, and a piece of that file.
    AdapterPiece,
    /// An adapter's settings in a bundle: JSON in base 64.
    AdapterSettings,
    /// Its weights.
    Opaque,
}

impl Field {
    fn within(self, key: &str) -> Self {
        let is_in = |list: &str| list.split(' ').any(|own| own == key);
        match key {
            "api_key_env" => Self::Variable,
            _ if self == Self::Foreign || key == "metadata" && self != Self::Evidence => Self::Foreign,
            _ if self == Self::Evidence || is_in(EVIDENCE) => Self::Evidence,
            _ if is_in(NAMES) => Self::Name,
            _ if is_in(PAGES) => Self::Page,
            "adapter_piece" => Self::AdapterPiece,
            _ if ADAPTER_FILES.contains(&key) && key.ends_with(".json") => Self::AdapterSettings,
            _ if ADAPTER_FILES.contains(&key) => Self::Opaque,
            _ => Self::Other,
        }
    }
}

impl Workbench {
    /// For whoever may see these runs and reviews.
    pub async fn redaction(&self, subjects: &[ShareTarget]) -> Result<Arc<Redaction>> {
        let mut runs = Vec::new();
        if subjects.iter().any(|subject| matches!(subject, ShareTarget::Review(_))) {
            // A pinned chart does not say which runs it was drawn from.
            runs = [self.store.runs().await?, self.store.deleted_runs().await?].concat();
        } else {
            for subject in subjects {
                let ShareTarget::Run(id) = subject else { continue };
                runs.push(self.run(id).await?);
            }
            let sources = runs.iter().flat_map(|run| run.spec.sources.values());
            let read =
                sources.filter_map(|own| if let Location::Run(id) = own.location() { Some(id.into()) } else { None });
            for id in read.collect::<Vec<String>>() {
                // Its model's name comes with its traces. It may have been deleted since.
                runs.extend(self.run(&id).await.ok());
            }
        }
        let Known { replacements, names } = Known::of(&runs, &self.environment);
        let values = replacements.iter().map(|own| &own.value);
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(values).or_failure(REDACTING)?;
        Ok(Arc::new(Redaction { finder: Some(finder), replacements, names }))
    }

    /// The same installation, whose exports are redacted.
    pub fn redacted(&self, redaction: Arc<Redaction>) -> Self {
        Self { redaction: Some(redaction), ..self.clone() }
    }

    /// A value as this workbench's caller may see it. Whatever is written as anything but JSON must pass here first.
    pub fn shown<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<T> {
        let Some(redaction) = &self.redaction else { return Ok(value) };
        let json = serde_json::to_vec(&value).or_failure(REDACTING)?;
        serde_json::from_slice(&json::Rewriter::default().feed(redaction, &json)?).or_failure(REDACTING)
    }

    /// A run's snapshot, as it may go into a file that is passed around.
    pub async fn redacted_snapshot(&self, id: &str) -> Result<Bytes> {
        Ok(self.redaction(&[ShareTarget::Run(id.into())]).await?.json(self.snapshot(id).await?))
    }
}

const REDACTING: &str = "cannot remove local paths from the result";

impl Redaction {
    /// JSON or JSON Lines, in pieces of any size.
    pub fn json(self: Arc<Self>, pieces: Bytes) -> Bytes {
        let mut rewriter = json::Rewriter::default();
        pieces.map(move |piece| rewriter.feed(&self, &piece?)).boxed()
    }

    /// An error or another message.
    pub fn message(&self, text: &str) -> String {
        self.string(text, Field::Other)
    }

    /// An address of one of the dashboard's pages.
    pub fn page(&self, address: &str) -> String {
        with_query_values(address, |value| self.string(value, Field::Name))
    }

    /// The reverse, for a request that filters by a name that it was shown.
    pub fn restore(&self, address: &str) -> String {
        with_query_values(address, |value| self.names.get(value).map_or(value, String::as_str).into())
    }

    fn string(&self, text: &str, field: Field) -> String {
        match field {
            Field::Opaque => text.into(),
            Field::AdapterSettings => bundle::adapter_settings(self, text),
            Field::Variable => patterns::VARIABLE.into(),
            Field::Page => self.page(text),
            Field::Evidence => self.without_known(text, true),
            Field::Name | Field::AdapterPiece => patterns::in_name(&self.without_known(text, false)),
            Field::Other | Field::Foreign => patterns::in_text(&self.without_known(text, false)),
        }
    }

    fn without_known(&self, text: &str, is_evidence: bool) -> String {
        let (mut shown, mut end) = (String::new(), 0);
        let is_in_word = |letter: char| letter.is_alphanumeric() || "_-".contains(letter);
        for found in self.finder.iter().flat_map(|finder| finder.find_iter(text)) {
            let Replacement { value, shown: replacement, is_unmistakable } = &self.replacements[found.pattern()];
            let (before, after) = (&text[..found.start()], &text[found.end()..]);
            // Otherwise it is a part of another path or word, which the patterns judge as a whole.
            let stands_alone = !before.ends_with(|last| is_in_word(last) || "./\\".contains(last))
                && (!after.starts_with(is_in_word) || !value.ends_with(is_in_word));
            if stands_alone && (*is_unmistakable || !is_evidence) {
                shown.extend([&text[end..found.start()], replacement]);
                end = found.end();
            }
        }
        shown + &text[end..]
    }
}

fn with_query_values(address: &str, change: impl Fn(&str) -> String) -> String {
    let (page, fragment) = address.split_at(address.find('#').unwrap_or(address.len()));
    let Some((path, query)) = page.split_once('?') else { return address.into() };
    let pairs: Vec<(String, String)> = serde_urlencoded::from_str(query).unwrap_or_default();
    let changed: Vec<(String, String)> = pairs.iter().map(|(key, value)| (key.clone(), change(value))).collect();
    if changed == pairs {
        return address.into();
    }
    format!("{path}?{}{fragment}", serde_urlencoded::to_string(changed).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imported_metadata_is_never_taken_for_evidence() {
        let line = br#"{"metadata":{"note":"see /home/ann/q.csv","items":["/data/a/b"]},"note":"see /usr/bin/env"}"#;
        let shown = json::Rewriter::default().feed(&Redaction::default(), line).unwrap();
        let expected = r#"{"metadata":{"note":"see q.csv","items":["b"]},"note":"see /usr/bin/env"}"#;
        assert_eq!(String::from_utf8(shown).unwrap(), expected);
    }
}
