//! Infers what lm-evaluation-harness does not log about a reply: whether it was truncated, and whether hidden reasoning
//! came before it.

use domain::{
    model::{Generation, ReasoningKind},
    parse::markers,
    reply::ReplyFormat,
};
use regex::Regex;
use serde_json::Value;
use std::{ops::RangeInclusive, sync::LazyLock};

/// The harness's limit on a reply's tokens, unless the task or the model's arguments give another.
pub const DEFAULT_LIMIT: u64 = 256;

/// A reply is near the token limit if its estimated tokens, divided by the limit, are in this range. The range is wide
/// because the log has no count and no tokenizer, and the estimate is low for text with many numbers.
const NEAR_LIMIT: RangeInclusive<f64> = 0.6..=1.6;

/// How the harness called the model.
pub struct RequestSettings<'a> {
    pub model: &'a str,
    /// Whether it used a chat API. The harness then logs only a reply's `content`, without any separate reasoning.
    pub is_chat_api: bool,
    pub limit: u64,
}

impl RequestSettings<'_> {
    /// Builds the generation for one reply. `settings` are the generation settings of that reply's request.
    pub fn generation(&self, text: &str, settings: &Value, options: &[String], format: &ReplyFormat) -> Generation {
        let has_block = markers::block("", text, &format.markers).is_some_and(|block| block.markers.is_some());
        let is_off = |settings: &Value| settings["chat_template_kwargs"]["enable_thinking"] == false;
        let may_reason = !is_off(settings) && !is_off(&settings["extra_body"]) && !never_reasons(self.model);
        let keys = ["max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens"];
        let limit = keys.iter().find_map(|key| settings[key].as_f64()).unwrap_or(self.limit as f64);
        let mut generation = Generation {
            text: text.into(),
            reasoning_kind: (self.is_chat_api && may_reason && !has_block).then_some(ReasoningKind::Hidden),
            ..Generation::default()
        };
        generation.cut_short =
            NEAR_LIMIT.contains(&(estimated_tokens(text) / limit)) && !ends_with_answer(&generation, options, format);
        generation
    }
}

/// Whether the reply states an answer, and does not then continue and break off in the middle of a sentence.
fn ends_with_answer(generation: &Generation, options: &[String], format: &ReplyFormat) -> bool {
    let text = generation.text.trim_end();
    let ending = &text[text.floor_char_boundary(text.len().saturating_sub(120))..];
    let breaks_off = text.ends_with(|last: char| last.is_alphanumeric() || last == ',');
    format.read_transcript(Default::default(), generation.clone(), options).stated_answer.is_some()
        && (!breaks_off || format.cues.last_statement(ending, options).is_some())
}

/// Estimates one token for each eight letters of a word, each two digits, each line ending and each other symbol.
fn estimated_tokens(text: &str) -> f64 {
    static PIECE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[A-Za-z]{1,8}|[0-9]{1,2}|[\p{Latin}\p{Cyrillic}\p{Greek}]{1,3}|\n+|[[:punct:]]{1,2}|\S")
            .expect("valid pattern")
    });
    PIECE.find_iter(text).count() as f64
}

/// Whether the model is from a family that is known to have no hidden reasoning. The log itself cannot show this.
fn never_reasons(model: &str) -> bool {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
        let names =
            r"gpt-3\.?5|gpt-4|claude-2|claude-3|llama-?[234]|gemma-?[23]|qwen2|smollm2|phi-3|mistral-7b|mixtral";
        Regex::new(&format!("(?i){names}")).expect("valid pattern")
    });
    static TUNED_TO_REASON: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)claude-3[-.]7|r1|distill|think|reason|nemotron|hermes|cogito").expect("valid pattern")
    });
    PLAIN.is_match(model) && !TUNED_TO_REASON.is_match(model)
}
