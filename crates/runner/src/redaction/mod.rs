//! Removes local paths, server addresses and the names of API key variables from whatever a share link or an HTML
//! export shows. Start at [`Redaction`].
//!
//! Redaction works on serialised JSON, so a new field is covered without being listed here. Only the fields in
//! [`EVIDENCE`] are redacted more lightly, because a question may well be about `/usr/bin`.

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

/// The fields that hold what a model read or wrote, or what a person said. In these fields and everything nested in
/// them, only the run's known paths, addresses and variables are replaced.
const EVIDENCE: &str = "question options prompt text steps step_texts reply reasoning hint written continuation \
    instruction candidates said would_say content truth gold answer stated_answer solution templates note item items \
    markers answer_pattern";

/// The fields whose whole value is one name or one path, even if it contains spaces.
const NAMES: &str = "model models dataset datasets adapter path prompts tokenizer judge writer embedder written_by \
    base_model_name_or_path";

/// The fields that hold the URL of a dashboard page. Its query may name models and datasets.
const PAGES: &str = "address href";

/// The rules for redacting some runs. The default value knows no run, and recognises paths and addresses only by
/// pattern.
#[derive(Default)]
pub struct Redaction {
    /// Searches a text for the values in `replacements`.
    finder: Option<AhoCorasick>,
    replacements: Vec<Replacement>,
    /// Maps each alias back to the real name of its model or dataset.
    names: BTreeMap<String, String>,
}

/// The kind of field that a string is in, which decides how the string is redacted.
#[derive(Clone, Copy, Default, PartialEq)]
enum Field {
    #[default]
    Other,
    Evidence,
    /// Metadata imported from another program. Its keys tell us nothing about its values.
    Foreign,
    Name,
    Page,
    Variable,
    /// A bundle's record of an adapter's folder, the name of one of its files, and a chunk of that file.
    AdapterPiece,
    /// An adapter's settings in a bundle, which are JSON in base64.
    AdapterSettings,
    /// An adapter's weights in a bundle, which are passed through unchanged.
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
    /// Builds the redaction for a reader of these runs and reviews.
    pub async fn redaction(&self, subjects: &[ShareTarget]) -> Result<Arc<Redaction>> {
        let mut runs = Vec::new();
        if subjects.iter().any(|subject| matches!(subject, ShareTarget::Review(_))) {
            // A pinned chart does not record which runs it came from, so every run's paths are redacted.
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
                // Traces read from another run carry that run's model name. The run may have been deleted since.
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

    /// A run's snapshot, redacted so that it can go into a file that people pass around.
    pub async fn redacted_snapshot(&self, id: &str) -> Result<Bytes> {
        Ok(self.redaction(&[ShareTarget::Run(id.into())]).await?.json(self.snapshot(id).await?))
    }
}

const REDACTING: &str = "cannot remove local paths from the result";

impl Redaction {
    /// Redacts a stream of JSON or JSON Lines. The chunks may be split anywhere.
    pub fn json(self: Arc<Self>, pieces: Bytes) -> Bytes {
        let mut rewriter = json::Rewriter::default();
        pieces.map(move |piece| rewriter.feed(&self, &piece?)).boxed()
    }

    /// Redacts an error or another message.
    pub fn message(&self, text: &str) -> String {
        self.string(text, Field::Other)
    }

    /// Redacts the URL of a dashboard page.
    pub fn page(&self, address: &str) -> String {
        with_query_values(address, |value| self.string(value, Field::Name))
    }

    /// Reverses [`Self::page`]: turns the aliases in a request's query back into the real names.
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
            // A match inside a longer path or word is left alone. The patterns then judge that text as a whole.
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
