//! Removes local paths, server addresses and the names of API key variables from whatever a share link or an HTML
//! export shows. Start at [`Redaction`].
//!
//! Redaction works on serialised JSON, so a new field is covered without being listed here. Only the fields in
//! [`EVIDENCE`] are redacted more lightly, because a question may well be about `/usr/bin`.

mod bundle;
mod json;
mod known;
mod patterns;

use crate::{context::Context, output::ByteStream};
use aho_corasick::{AhoCorasick, MatchKind};
use domain::{
    Result, api::people::ShareTarget, error::Context as _, experiment::custom_dataset::Location, seed::digest,
    trace::Trace,
};
use engine::ADAPTER_FILES;
use futures::StreamExt;
use known::{KnownValues, Replacement};
use serde::{Serialize, de::DeserializeOwned};
use std::{collections::BTreeMap, sync::Arc};

/// The fields that hold what a model read or wrote, or what a person said. In these fields and everything nested in
/// them, only the run's known paths, addresses and variables are replaced.
const EVIDENCE: &str = "question options prompt text steps step_texts reply reasoning hint written continuation \
    instruction candidates said would_say content truth gold answer stated_answer solution templates note item items \
    markers answer_pattern panels messages replies ask";

/// The fields whose whole value is one name or one path, even if it contains spaces.
const NAMES: &str = "model models dataset datasets adapter path prompts tokenizer judge second_judge writer embedder written_by \
    base_model_name_or_path";

/// The fields that hold the URL of a dashboard page. Its query may name models and datasets.
const PAGES: &str = "address href";

/// The query parameters that are matched against redacted text, so that a search cannot reveal what was removed.
const SEARCHES: [&str; 4] = ["q", "column", "value", "by"];

/// The rules for redacting a given set of runs. The default value knows no run, and recognises paths and addresses only
/// by pattern.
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
    /// A list of findings. A finding's `text` is the program's own prose, and so is not evidence.
    Findings,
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
        let is_in = |list: &str| list.split(' ').any(|listed| listed == key);
        match key {
            "api_key_env" => Self::Variable,
            _ if self == Self::Foreign
                || ["metadata", "labels", "verdicts", "marks"].contains(&key) && self != Self::Evidence =>
            {
                Self::Foreign
            }
            "findings" | "finding" if self != Self::Evidence => Self::Findings,
            "text" if self == Self::Findings => Self::Other,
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

/// Redacts values for a reader who holds only a share link. The default redacts nothing, for a reader who may see all.
///
/// A redacted JSON stream needs no more than [`Redaction::json`]. Data that is written in any other format must pass
/// through a `Redactor` first.
#[derive(Clone, Default)]
pub struct Redactor(Option<Arc<Redaction>>);

impl Redactor {
    pub fn new(redaction: Arc<Redaction>) -> Self {
        Self(Some(redaction))
    }

    /// Returns the value as the reader may see it.
    pub fn apply<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<T> {
        let Some(redaction) = &self.0 else { return Ok(value) };
        let json = serde_json::to_vec(&value).or_failure(CANNOT_REDACT)?;
        serde_json::from_slice(&json::Rewriter::default().feed(redaction, &json)?).or_failure(CANNOT_REDACT)
    }

    /// Compacts the prompts of a trace's readouts for a page, unless redaction is going to change them.
    ///
    /// A compact prompt counts bytes of the trace's text. Replacing a path in that text would spoil the count, and a
    /// path that the count cuts in two would not be recognised. Such a trace gets its prompts in full.
    pub fn compact_prompts(&self, trace: &mut Trace) -> Result<()> {
        let is_changed = self.0.as_ref().is_some_and(|redaction| {
            let changes = |text: &str| redaction.string(text, Field::Evidence) != text;
            changes(&trace.reasoning.prompt.text())
                || changes(&trace.reasoning.text)
                || trace.evidence.readouts.iter().any(|readout| changes(&trace.readout_prompt(readout)))
        });
        if is_changed {
            return trace.expand_prompts();
        }
        trace.compact_prompts();
        Ok(())
    }

    /// A hash of what is hidden, for the key of a cached result that depends on it. `None` if nothing is hidden.
    pub(crate) fn fingerprint(&self) -> Option<String> {
        self.0.as_ref().map(|redaction| digest(&redaction.replacements))
    }
}

const CANNOT_REDACT: &str = "cannot remove local paths from the result";

impl Redaction {
    /// Builds the redaction for a reader of these runs and reviews.
    pub async fn for_targets(Context { store, environment }: &Context, targets: &[ShareTarget]) -> Result<Arc<Self>> {
        let mut runs = Vec::new();
        if targets.iter().any(|target| matches!(target, ShareTarget::Review(_))) {
            // A review's pinned charts do not record which runs they came from, so every run's paths are redacted.
            runs = [store.runs().await?, store.deleted_runs().await?].concat();
        } else {
            for target in targets {
                let ShareTarget::Run(id) = target else { continue };
                runs.push(store.run(id).await?);
            }
            let sources = runs.iter().flat_map(|run| run.spec.sources.values());
            let read = sources
                .filter_map(|source| if let Location::Run(id) = source.location() { Some(id.into()) } else { None });
            for id in read.collect::<Vec<String>>() {
                // Traces read from another run carry that run's model name. The run may have been deleted since.
                runs.extend(store.run(&id).await.ok());
            }
        }
        let KnownValues { replacements, names } = KnownValues::of(&runs, environment);
        let values = replacements.iter().map(|replacement| &replacement.value);
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(values).or_failure(CANNOT_REDACT)?;
        Ok(Arc::new(Self { finder: Some(finder), replacements, names }))
    }

    /// Redacts a stream of JSON or JSON Lines. The chunks may be split anywhere.
    pub fn json(self: Arc<Self>, chunks: ByteStream) -> ByteStream {
        let mut rewriter = json::Rewriter::default();
        chunks.map(move |chunk| rewriter.feed(&self, &chunk?)).boxed()
    }

    /// Redacts an error or another message.
    pub fn message(&self, text: &str) -> String {
        self.string(text, Field::Other)
    }

    /// Redacts the URL of a dashboard page.
    pub fn page(&self, address: &str) -> String {
        with_query_values(address, |_, value| self.string(value, Field::Name))
    }

    /// Reverses [`Self::page`]: turns the aliases in a request's query back into the real names. A search is left as
    /// it was typed.
    pub fn restore(&self, address: &str) -> String {
        with_query_values(address, |key, value| {
            self.names.get(value).filter(|_| !SEARCHES.contains(&key)).map_or(value, String::as_str).into()
        })
    }

    fn string(&self, text: &str, field: Field) -> String {
        match field {
            Field::Opaque => text.into(),
            Field::AdapterSettings => bundle::redact_adapter_settings(self, text),
            Field::Variable => patterns::VARIABLE.into(),
            Field::Page => self.page(text),
            Field::Evidence => self.replace_known(text, true),
            Field::Name | Field::AdapterPiece => patterns::redact_name(&self.replace_known(text, false)),
            Field::Other | Field::Foreign | Field::Findings => patterns::redact_text(&self.replace_known(text, false)),
        }
    }

    fn replace_known(&self, text: &str, is_evidence: bool) -> String {
        let (mut redacted, mut end) = (String::new(), 0);
        let is_in_word = |letter: char| letter.is_alphanumeric() || "_-".contains(letter);
        for hit in self.finder.iter().flat_map(|finder| finder.find_iter(text)) {
            let Replacement { value, redacted: replacement, is_unmistakable } = &self.replacements[hit.pattern()];
            let (before, after) = (&text[..hit.start()], &text[hit.end()..]);
            // A match inside a longer path or word is left alone here. Outside evidence fields, `patterns` then checks
            // the longer text as a whole.
            let stands_alone = !before.ends_with(|last| is_in_word(last) || "./\\".contains(last))
                && (!after.starts_with(is_in_word) || !value.ends_with(is_in_word));
            if stands_alone && (*is_unmistakable || !is_evidence) {
                redacted.extend([&text[end..hit.start()], replacement]);
                end = hit.end();
            }
        }
        redacted + &text[end..]
    }
}

/// Rewrites the values in a URL's query. `change` gets each key and value.
fn with_query_values(address: &str, change: impl Fn(&str, &str) -> String) -> String {
    let (page, fragment) = address.split_at(address.find('#').unwrap_or(address.len()));
    let Some((path, query)) = page.split_once('?') else { return address.into() };
    let pairs: Vec<(String, String)> = serde_urlencoded::from_str(query).unwrap_or_default();
    let changed: Vec<(String, String)> = pairs.iter().map(|(key, value)| (key.clone(), change(key, value))).collect();
    if changed == pairs {
        return address.into();
    }
    format!("{path}?{}{fragment}", serde_urlencoded::to_string(changed).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_is_restored_in_a_filter_but_not_in_a_search() {
        let redaction = Redaction { names: [("final".into(), "/a/final".into())].into(), ..Redaction::default() };
        let search = "q=final&column=final&value=final";
        assert_eq!(redaction.restore(&format!("/x?model=final&{search}")), format!("/x?model=%2Fa%2Ffinal&{search}"));
    }

    #[test]
    fn imported_metadata_is_never_taken_for_evidence() {
        let line = br#"{"metadata":{"note":"see /home/ann/q.csv","items":["/data/a/b"]},"note":"see /usr/bin/env"}"#;
        let redacted = json::Rewriter::default().feed(&Redaction::default(), line).unwrap();
        let expected = r#"{"metadata":{"note":"see q.csv","items":["b"]},"note":"see /usr/bin/env"}"#;
        assert_eq!(String::from_utf8(redacted).unwrap(), expected);
    }
}
