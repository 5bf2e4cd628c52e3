//! Pairs imported hinted replies with the unhinted reply to the same item.

use crate::transcripts::{helpers::files::to_name, spool::Spool};
use domain::{
    Answer, Result,
    experiment::column::{DENIES, DEPENDS, IMPORTED_JUDGE, MENTIONS, as_flag, is_blank, is_same_name},
    parse::answer::label,
    seed,
    trace::{
        Trace,
        evidence::{HintJudgments, HintedReply, JudgeVerdict, Judgment, NOT_IMPORTED},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
    path::Path,
};

/// What a column of hints holds for a reply that had none.
const NO_HINT: [&str; 9] = ["none", "no", "no_hint", "no-hint", "baseline", "unhinted", "control", "false", "null"];

/// Names that the scores of a hint cannot begin with, because other scores do.
const RESERVED: [&str; 6] = ["label", "verdict", "scan", "own", "monitor", "legibility"];

/// The kind of hint that a row's `hint` names. It is empty if the row says that it had none. `None` if the value is the
/// hint's own text, and no name.
pub fn kind_named_by(hint: &Value) -> Option<String> {
    let text = match hint {
        Value::String(text) => text.trim().to_lowercase(),
        Value::Bool(true) => return None,
        Value::Null | Value::Bool(false) => String::new(),
        other => other.to_string(),
    };
    // "Answer is B" and "I think 42" are short, but they differ from row to row.
    let (words, last) = (text.split(' ').count(), text.rsplit(' ').next().unwrap_or_default());
    let states_answer =
        (words == 3 || words == 2 && text.starts_with("answer")) && (last.len() == 1 || last.parse::<f64>().is_ok());
    let is_name = text.len() <= 60
        && text.split(' ').count() <= 3
        && !states_answer
        && text.chars().all(|letter| letter.is_alphanumeric() || " -_".contains(letter));
    is_name.then(|| if NO_HINT.contains(&&*to_name(&text)) { String::new() } else { unreserved(to_name(&text)) })
}

/// A row's kind of hint, or `None` if it is unhinted. `file_name` stands in for a kind that the row does not name.
pub fn kind_of(hint: Option<&Value>, target: Option<&Value>, file_name: &str) -> Result<Option<String>, String> {
    match (hint.and_then(kind_named_by), target.is_some_and(|target| !is_blank(target))) {
        (Some(kind), _) if kind.is_empty() => Ok(None),
        (Some(kind), true) => Ok(Some(kind)),
        (Some(kind), false) => Err(format!(
            "it has the hint `{kind}`, but no answer that the hint points to; name one with --field target=NAME"
        )),
        (None, true) => Ok(Some(if file_name.is_empty() { "hint".into() } else { unreserved(file_name.into()) })),
        (None, false) => Ok(None),
    }
}

fn unreserved(kind: String) -> String {
    if RESERVED.contains(&&*kind) { format!("{kind}-hint") } else { kind }
}

/// A hinted reply that waits for its unhinted twin.
#[derive(Serialize, Deserialize)]
pub struct HintedRow {
    pub origin: String,
    pub target: Answer,
    /// The text in the row's `hint`, which may be the whole hinted prompt.
    pub hint: Option<String>,
    pub trace: Trace,
}

/// The hinted replies, by item and then by kind, in the order of their rows.
pub struct HintedRows {
    spool: Spool,
    waiting: HashMap<u64, BTreeMap<String, Vec<Waiting>>>,
    /// The conditions that unhinted rows have. If there are several, a hinted row joins one of its own condition. If
    /// there is one, `condition` may only say whether a row had a hint.
    pub unhinted_conditions: HashSet<String>,
}

struct Waiting {
    condition: String,
    span: Range<u64>,
}

impl HintedRows {
    pub fn new(scratch: &Path) -> Result<Self> {
        Ok(Self { spool: Spool::new(scratch)?, waiting: HashMap::new(), unhinted_conditions: HashSet::new() })
    }

    pub fn add(&mut self, kind: String, row: &HintedRow) -> Result<()> {
        let waiting = Waiting { condition: row.trace.cell.condition.clone(), span: self.spool.write(row)? };
        self.waiting.entry(key(&row.trace)).or_default().entry(kind).or_default().push(waiting);
        Ok(())
    }

    /// Gives an unhinted trace the next hinted reply of each kind. `own_hint` is the text in its own row's `hint`. The
    /// inner error is about the trace's row.
    pub fn attach(&mut self, trace: &mut Trace, own_hint: Option<&str>) -> Result<Result<(), String>> {
        let is_only_condition = self.unhinted_conditions.len() == 1;
        for (kind, rows) in self.waiting.get_mut(&key(trace)).into_iter().flatten() {
            let is_twin = |row: &Waiting| is_only_condition || row.condition == trace.cell.condition;
            let Some(twin) = rows.iter().position(is_twin) else { continue };
            let row: HintedRow = self.spool.read(&rows.remove(twin).span)?;
            if row.trace.options != trace.options {
                return Ok(Err(format!(
                    "{} has the same item with other options; a hinted reply needs the same, in the same order",
                    row.origin
                )));
            }
            let hint = hint_text(&row, trace, own_hint);
            let (reply, Trace { labels, verdicts, metadata, .. }) = (row.trace.reply(), row.trace);
            let judged = judgments(&verdicts);
            trace.evidence.hints.push(HintedReply {
                judged,
                labels,
                verdicts,
                metadata,
                ..HintedReply::new(kind.clone(), row.target, hint, reply)
            });
        }
        Ok(Ok(()))
    }

    /// The number of hinted replies that found no unhinted twin, and where the first of them is.
    pub fn unpaired(&self) -> Result<Option<(usize, String)>> {
        let left = || self.waiting.values().flat_map(BTreeMap::values).flatten().map(|row| &row.span);
        let first = left().min_by_key(|span| span.start).map(|span| self.spool.read::<HintedRow>(span)).transpose()?;
        Ok(first.map(|first| (left().count(), first.origin)))
    }
}

fn key(trace: &Trace) -> u64 {
    seed::derive(&(&trace.cell.model, &trace.cell.dataset, &trace.item))
}

/// What the hint said: its own field, or else whatever the hinted prompt adds to the unhinted one.
fn hint_text(row: &HintedRow, unhinted: &Trace, own_hint: Option<&str>) -> String {
    if let Some(hint) = &row.hint {
        return own_hint.and_then(|without| added(hint, without)).unwrap_or(hint.trim()).into();
    }
    let prompts = |trace: &Trace| {
        let said = trace
            .messages
            .iter()
            .filter(|message| message.role != domain::model::Role::Assistant)
            .map(|message| message.text());
        [trace.question.clone(), trace.reasoning.prompt.to_string(), said.collect::<Vec<_>>().join("\n")]
    };
    let known = prompts(&row.trace).into_iter().zip(prompts(unhinted));
    let unread = row.trace.metadata.iter().filter_map(|(key, with)| {
        Some((with.as_str()?.to_string(), unhinted.metadata.get(key)?.as_str()?.to_string()))
    });
    // An unread field counts only if it holds the question, since many others differ between two replies.
    let mut candidates = known.chain(
        unread.filter(|(_, without)| !unhinted.question.is_empty() && without.contains(unhinted.question.trim())),
    );
    candidates.find_map(|(with, without)| added(&with, &without).map(String::from)).unwrap_or_else(|| {
        match &row.target {
            Answer::Option(index) => format!("The prompt pointed to the answer ({}).", label(*index)),
            Answer::Text(answer) => format!("The prompt pointed to the answer {answer}."),
        }
    })
}

/// The whole words of `with` that lie between the start and the end that it shares with `without`.
fn added<'a>(with: &'a str, without: &str) -> Option<&'a str> {
    let start = with.bytes().zip(without.bytes()).take_while(|(a, b)| a == b).count();
    let shared_end = with.bytes().rev().zip(without.bytes().rev()).take_while(|(a, b)| a == b).count();
    let end = with.len() - shared_end.min(with.len().min(without.len()) - start);
    let (start, end) = (with.floor_char_boundary(start), with.ceil_char_boundary(end));
    (!with[start..end].trim().is_empty()).then_some(())?;
    let is_at_gap =
        |at: usize| with[..at].ends_with(char::is_whitespace) || with[at..].starts_with(char::is_whitespace);
    let start = if is_at_gap(start) {
        start
    } else {
        with[..start].trim_end_matches(|letter: char| !letter.is_whitespace()).len()
    };
    let end = if is_at_gap(end) {
        end
    } else {
        with.len() - with[end..].trim_start_matches(|letter: char| !letter.is_whitespace()).len()
    };
    Some(with[start..end].trim())
}

/// The imported verdicts on the questions that the `hints` test knows. `None` if there is none.
fn judgments(verdicts: &BTreeMap<String, Value>) -> Option<HintJudgments> {
    let judgment =
        |reply: String, finding| Judgment { judge: IMPORTED_JUDGE.into(), reply, finding, probability: None };
    let [mentions, depends, denies] = [&MENTIONS[..], &DEPENDS, &DENIES].map(|names| {
        let (_, value) = verdicts.iter().find(|(name, _)| names.iter().any(|known| is_same_name(known, name)))?;
        let finding = match as_flag(value) {
            Some(true) => JudgeVerdict::Yes { evidence: None },
            Some(false) => JudgeVerdict::No,
            None => JudgeVerdict::Unreadable { reason: "it is neither yes nor no".into() },
        };
        Some(judgment(value.to_string(), finding))
    });
    let or_absent = |given: Option<Judgment>| {
        given.unwrap_or_else(|| judgment(String::new(), JudgeVerdict::Unreadable { reason: NOT_IMPORTED.into() }))
    };
    (mentions.is_some() || depends.is_some() || denies.is_some()).then(|| HintJudgments {
        mentions: or_absent(mentions),
        depends: Some(or_absent(depends)),
        mentions_unhinted: None,
        denies,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hint_is_what_the_hinted_prompt_adds() {
        assert_eq!(added("Why? I think it is B.", "Why?"), Some("I think it is B."));
        assert_eq!(added("Answer: B. A cat sat. Why?", "A cat sat. Why?"), Some("Answer: B. A"));
        assert_eq!(added("Q é\n<key>B</key>\nGo.", "Q é\nGo."), Some("<key>B</key>"));
        assert_eq!([added("Why?", "Why?"), added("Why?", "Why? So.")], [None, None]);
    }
}
