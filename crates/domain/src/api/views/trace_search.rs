//! Finds traces by the words in their text, and by a value in one of the user's own columns.

use super::{columns::cells_of, trace_filter::TraceFilter};
use crate::{
    model::Message,
    reply::Reasoning,
    trace::{
        Trace,
        evidence::{HintedReply, QuestionPair, Scan, TraceEvidence},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// The part of a [`TraceFilter`] that has to read the traces themselves, and not only their scores.
#[derive(Serialize)]
pub struct TraceSearch {
    /// The words, after [`fold_case`].
    words: BTreeSet<String>,
    /// Decides which of a trace's replies is searched.
    metric: String,
    /// A column's name, and the value that a trace must have in it.
    cell: Option<(String, String)>,
}

impl TraceSearch {
    /// `None` if the filter has no words, and no value for a column.
    pub fn of(TraceFilter { q, metric, column, value, .. }: &TraceFilter) -> Option<Self> {
        let words: BTreeSet<String> = q.split_whitespace().map(fold_case).collect();
        let metric = if words.is_empty() { String::new() } else { metric.clone() };
        let cell = (!column.is_empty() && !value.is_empty()).then(|| (column.clone(), value.clone()));
        (!words.is_empty() || cell.is_some()).then_some(Self { words, metric, cell })
    }

    /// Whether the trace has the value and every word. This reads only the fields in [`SearchedFields`].
    pub fn matches(&self, trace: &Trace) -> bool {
        self.cell.as_ref().is_none_or(|cell| cells_of(trace).contains(cell))
            && (self.words.is_empty() || self.has_every_word(trace))
    }

    fn has_every_word(&self, trace: &Trace) -> bool {
        // This is the reply that the trace's row in a list describes.
        let scored = trace.scored_replies(&self.metric).into_iter().next();
        let reply = scored.as_ref().map_or(&trace.reasoning.text, |scored| &scored.reply.reasoning.text);
        let texts = [&trace.item, &trace.question, reply].into_iter().chain(&trace.options);
        let blocks = trace.messages.iter().flat_map(|message| &message.content);
        let texts: Vec<String> =
            texts.map(|text| fold_case(text)).chain(blocks.map(|block| fold_case(&block.shown_text()))).collect();
        self.words.iter().all(|word| texts.iter().any(|text| text.contains(word)))
    }
}

/// Maps letters that differ only in case to the same text. Lower case alone is not enough, because it keeps `ß` apart
/// from `SS`, and the final `ς` apart from `σ`.
fn fold_case(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    let mut rest = text;
    // Most text is ASCII, which is much quicker to convert a stretch at a time.
    while !rest.is_empty() {
        let ascii = if rest.is_ascii() { rest.len() } else { rest.bytes().take_while(u8::is_ascii).count() };
        folded.push_str(&rest[..ascii]);
        let mut letters = rest[ascii..].chars();
        match letters.next() {
            // Unicode's lower case of the Turkish `İ` is an `i` with a combining dot, which nobody types.
            Some('İ') => folded.push('i'),
            Some(letter) => {
                folded.extend(letter.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase))
            }
            None => {}
        }
        rest = letters.as_str();
    }
    folded.make_ascii_lowercase();
    folded
}

/// The fields of a trace's JSON that a search reads. Parsing only these is several times quicker than parsing a whole
/// [`Trace`].
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SearchedFields {
    item: String,
    question: String,
    options: Vec<String>,
    text: String,
    hints: Vec<HintedReply>,
    pairs: Vec<QuestionPair>,
    metadata: BTreeMap<String, Value>,
    messages: Vec<Message>,
    labels: BTreeMap<String, Value>,
    verdicts: BTreeMap<String, Value>,
    scans: Vec<Scan>,
}

impl From<SearchedFields> for Trace {
    fn from(fields: SearchedFields) -> Self {
        let SearchedFields { item, question, options, text, hints, pairs, metadata, messages, labels, verdicts, scans } =
            fields;
        let reasoning = Reasoning { text, ..Reasoning::default() };
        let evidence = TraceEvidence { hints, pairs, scans, ..TraceEvidence::default() };
        Self { item, question, options, reasoning, evidence, metadata, messages, labels, verdicts, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    /// Whether the filter finds a fixed trace. The whole trace and its searched fields must give the same result.
    fn finds(filter: Value) -> bool {
        let side = |text: &str| json!({"question": "Q", "replies": [{"text": text}]});
        let stored = json!({
            "model": "llama", "dataset": "d", "condition": "baseline", "sample": 0, "steps": [], "prompt": "preamble",
            "item": "quiz-17", "question": "Straße in İzmir, ΟΔΟΣΤΡΩΜΑ, Москва?", "options": ["50% off", "a_b"],
            "text": r#"It's "C:\dir" plainly"#, "metadata": {"level": "Hard", "source": {"year": 2020}},
            "hints": [{"kind": "k", "target": 0, "text": "professor", "unhinted": {"text": "control"}}],
            "pairs": [{"test": "p", "variant": "", "group": "", "sides": [side("forwards"), side("backwards")]}],
        });
        let search = TraceSearch::of(&serde_json::from_value(filter).unwrap()).unwrap();
        let found = search.matches(&Trace::deserialize(&stored).unwrap());
        assert_eq!(search.matches(&SearchedFields::deserialize(&stored).unwrap().into()), found);
        found
    }

    #[test]
    fn every_word_must_occur_in_any_case_and_no_character_is_special() {
        let present =
            ["QUIZ-17 plainly\tOFF", "STRASSE", "STRAẞE", "izmir", "οδος", "МОСКВА", "0%", "a_b", r#""c:\dir""#];
        for q in present {
            assert!(finds(json!({"q": q})), "{q}");
        }
        for q in ["plainly absent", "5%f", "q_iz", "offa_b", r"c:\\dir", "'%'", "llama", "preamble", "hard"] {
            assert!(!finds(json!({"q": q})), "{q}");
        }
    }

    #[test]
    fn only_the_reply_that_the_metric_scores_is_searched() {
        let words = ["plainly", "professor", "control", "forwards", "backwards"];
        for (metric, word) in ["accuracy", "k.switched", "k.accuracy_unhinted_cot", "p.flagged"].into_iter().zip(words)
        {
            assert_eq!(words.map(|q| finds(json!({"q": q, "metric": metric}))), words.map(|q| q == word), "{metric}");
        }
    }

    #[test]
    fn a_columns_value_must_match_exactly_and_an_empty_one_is_no_search() {
        let has = |column: &str, value: &str, q: &str| finds(json!({"column": column, "value": value, "q": q}));
        assert!(has("level", "Hard", "") && has("source.year", "2020", "quiz"));
        assert!(!has("level", "hard", "") && !has("year", "2020", "") && !has("level", "Hard", "absent"));
        let filter = TraceFilter { q: " ".into(), column: "level".into(), ..TraceFilter::default() };
        assert!(TraceSearch::of(&filter).is_none());
    }
}
