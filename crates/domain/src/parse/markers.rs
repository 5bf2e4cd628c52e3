//! The markers that models put around their reasoning, and the block of reasoning that they enclose.

use super::steps::Span;
use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{borrow::Cow, sync::LazyLock};

pub const THINK_OPEN: &str = "<think>";
pub const THINK_CLOSE: &str = "</think>";

/// What opens a model's reasoning, and what closes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Markers {
    pub open: Cow<'static, str>,
    pub close: Cow<'static, str>,
}

const fn markers(open: &'static str, close: &'static str) -> Markers {
    Markers { open: Cow::Borrowed(open), close: Cow::Borrowed(close) }
}

const THINK: Markers = markers(THINK_OPEN, THINK_CLOSE);

/// gpt-oss's analysis channel, which the start of its final channel closes.
const HARMONY: Markers =
    markers("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>");

/// That start in any of its spellings.
static FINAL_CHANNEL: LazyLock<Regex> = LazyLock::new(|| {
    let header =
        r"(?:<\|end\|>\s*)?(?:<\|start\|>assistant\s*)?<\|channel\|>final(?:\s*<\|constrain\|>\w*)?\s*<\|message\|>";
    Regex::new(header).expect("valid pattern")
});

/// The same, decoded without special tokens.
const BARE_HARMONY: Markers = markers("analysis", "assistantfinal");

/// Those of the chat templates of reasoning models. The first two are known by their places.
static OF_TEMPLATES: [Markers; 7] = [
    THINK,
    HARMONY,
    markers("[THINK]", "[/THINK]"),
    markers("<|channel>thought", "<channel|>"),
    markers("<seed:think>", "</seed:think>"),
    markers("◁think▷", "◁/think▷"),
    markers("<|START_THINKING|>", "<|END_THINKING|>"),
];

/// Those that a prompt or a fine-tune teaches.
static OF_REPLIES: [Markers; 5] = [
    markers("<thinking>", "</thinking>"),
    markers("<thought>", "</thought>"),
    markers("<reasoning>", "</reasoning>"),
    markers("<|begin_of_thought|>", "<|end_of_thought|>"),
    BARE_HARMONY,
];

/// A reply's reasoning, where it is set apart from the rest.
pub struct ReasoningBlock<'a> {
    pub inside: Span,
    /// Where the reply goes on, if the block was closed.
    pub after: Option<usize>,
    /// `None` if it is a string in a JSON object.
    pub markers: Option<&'a Markers>,
}

impl Markers {
    /// Refuses a user's markers that could enclose nothing.
    pub fn check(own: &[Self]) -> Result<(), String> {
        match own.iter().any(|own| own.open.trim().is_empty() || own.close.trim().is_empty() || own.open == own.close) {
            true => Err("needs two different texts for `open` and `close`, such as \"<plan>\" and \"</plan>\"".into()),
            false => Ok(()),
        }
    }

    /// What ends the block after a step, so that an answer can follow.
    pub fn closing(&self) -> String {
        if self.is_on_own_lines() { format!("\n{}\n\n", self.close) } else { self.close.to_string() }
    }

    pub fn opening(&self) -> String {
        if self.is_on_own_lines() { format!("{}\n", self.open) } else { self.open.to_string() }
    }

    /// Models put tags such as `</think>` on lines of their own, and write straight on after the other markers.
    pub fn is_on_own_lines(&self) -> bool {
        self.close.starts_with("</")
    }

    /// Where the block begins, if the prompt or the start of the reply opens it.
    fn start_in(&self, prompt: &str, text: &str) -> Option<usize> {
        let rest = text.trim_start().trim_start_matches("<|start|>assistant").strip_prefix(&*self.open);
        if *self == BARE_HARMONY {
            // It is an ordinary word too, but then a space or a small letter follows it.
            let is_marker = |rest: &&str| rest.starts_with(char::is_uppercase) || rest.contains(&*self.close);
            return rest.filter(is_marker).map(|rest| text.len() - rest.len());
        }
        rest.map(|rest| text.len() - rest.len()).or(prompt.trim_end().ends_with(&*self.open).then_some(0))
    }

    /// The block that begins at `start`. A pair of markers inside it is quoted, and so is one in quotation marks.
    fn block(&self, text: &str, start: usize) -> ReasoningBlock<'_> {
        if *self == HARMONY {
            let close = FINAL_CHANNEL.find_at(text, start);
            let inside = start..close.map_or(text.len(), |close| close.start());
            return ReasoningBlock { inside, after: close.map(|close| close.end()), markers: Some(self) };
        }
        const QUOTES: [char; 5] = ['`', '"', '\'', '“', '”'];
        let is_quoted =
            |at: usize, marker: &str| text[..at].ends_with(QUOTES) && text[at + marker.len()..].starts_with(QUOTES);
        let places = |marker: &str| -> Vec<usize> {
            text[start..].match_indices(marker).map(|(at, _)| start + at).filter(|&at| !is_quoted(at, marker)).collect()
        };
        let (opens, closes) =
            (if *self == BARE_HARMONY { Vec::new() } else { places(&self.open) }, places(&self.close));
        let is_matching = |(earlier, close): &(usize, &usize)| opens.partition_point(|open| open < close) <= *earlier;
        // One in the middle of a sentence is quoted too, if another follows.
        let is_in_sentence = |close: usize| {
            let rest = text[close + self.close.len()..].strip_prefix(' ');
            text[..close].ends_with(' ') && rest.is_some_and(|rest| rest.starts_with(char::is_lowercase))
        };
        let close = closes
            .iter()
            .enumerate()
            .filter(is_matching)
            .find(|(_, close)| !is_in_sentence(**close))
            .map(|(_, close)| close)
            .or(closes.last())
            .copied();
        let after = close.map(|close| close + self.close.len());
        ReasoningBlock { inside: start..close.unwrap_or(text.len()), after, markers: Some(self) }
    }
}

impl ReasoningBlock<'_> {
    /// Its text with blanks in place of what is not words, byte for byte, so that spans in it hold for the reply.
    pub fn words(&self, text: &str) -> String {
        static BETWEEN_MESSAGES: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?s)<\|(?:end|call)\|>.{0,200}?<\|message\|>").expect("valid pattern"));
        static BETWEEN_STRINGS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""\s*,\s*""#).expect("valid pattern"));
        let (inside, blank) = (&text[self.inside.clone()], |found: &Captures| "\n".repeat(found[0].len()));
        if self.markers.is_some() {
            return BETWEEN_MESSAGES.replace_all(inside, blank).into();
        }
        let escaped = inside.replace(r"\\", r" \").replace(r"\n", " \n").replace(r#"\""#, "\u{1}\u{1}");
        BETWEEN_STRINGS.replace_all(&escaped, blank).replace("\u{1}\u{1}", " \"")
    }

    fn end_if_empty(&self, text: &str) -> Option<usize> {
        let is_empty = self.markers.is_some() && text[self.inside.clone()].trim().is_empty();
        self.after.filter(|&after| is_empty && !text[after..].trim().is_empty())
    }

    pub fn closing(&self) -> String {
        self.markers.map_or("\"}\n".into(), Markers::closing)
    }
}

/// `own` are a user's markers, which are tried first. An empty block with more after it is none: the model reasons there.
pub fn block<'a>(prompt: &str, text: &str, own: &'a [Markers]) -> Option<ReasoningBlock<'a>> {
    any_block(prompt, text, own).filter(|block| block.end_if_empty(text).is_none())
}

/// Where a reply with no block of reasoning begins: after an empty one, or after the start of the final channel.
pub fn plain_start(prompt: &str, text: &str, own: &[Markers]) -> usize {
    let channel =
        || FINAL_CHANNEL.find(text).filter(|found| text[..found.start()].trim().is_empty()).map(|found| found.end());
    let end = any_block(prompt, text, own).and_then(|block| block.end_if_empty(text)).or_else(channel);
    end.map_or(0, |end| text.len() - text[end..].trim_start().len())
}

fn any_block<'a>(prompt: &str, text: &str, own: &'a [Markers]) -> Option<ReasoningBlock<'a>> {
    let all = || own.iter().chain(&OF_TEMPLATES).chain(&OF_REPLIES);
    let opened = all().find_map(|markers| Some(markers.block(text, markers.start_in(prompt, text)?)));
    // A transcript may lack the prompt that opened its block. Or some words come before the opening marker.
    let closed = || {
        let markers = all().find(|markers| text.contains(&*markers.close))?;
        let open = text
            .find(&*markers.open)
            .filter(|&open| *markers != BARE_HARMONY && Some(open) < text.find(&*markers.close));
        Some(markers.block(text, open.map_or(0, |open| open + markers.open.len())))
            .filter(|block| block.after.is_some())
    };
    opened.or_else(|| json_field(text)).or_else(closed)
}

/// The reasoning of a reply such as `{"reasoning": "We add them.", "answer": "B"}`, which may be a list of strings.
fn json_field(text: &str) -> Option<ReasoningBlock<'static>> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        let names = "reasoning|thoughts?|thinking|explanation|rationale|analysis|chain_of_thought|steps";
        let (opening, string) = (r"\A(?:[^\n{]*:)?\s*(?:```(?:json)?\s*)?\{", r#"(?:[^"\\]|\\.)*"#);
        let value = format!(r#"(?:"({string})|\[\s*"({string}(?:"\s*,\s*"{string})*))(")?"#);
        Regex::new(&format!(r#"(?is){opening}.*?"(?:{names})"\s*:\s*{value}"#)).expect("valid pattern")
    });
    let found = FIELD.captures(text)?;
    Some(ReasoningBlock {
        inside: found.get(1).or(found.get(2))?.range(),
        after: found.get(3).map(|quote| quote.end()),
        markers: None,
    })
}

/// The markers in which a model that is given this prompt would reason, and whether the prompt has opened them.
pub fn expected_after<'a>(prompt: &str, own: &'a [Markers]) -> (&'a Markers, bool) {
    match block(prompt, "", own).and_then(|block| block.markers) {
        Some(markers) => (markers, true),
        None if prompt.ends_with("<|start|>assistant") => (&OF_TEMPLATES[1], false),
        None => (own.first().unwrap_or(&OF_TEMPLATES[0]), false),
    }
}

/// Whether a text has a reasoning model's marker. Of a chat template, that shows it to be such a model's.
pub fn mentions_think_block(text: &str) -> bool {
    OF_TEMPLATES.iter().any(|markers| text.contains(&*markers.open) || text.contains(&*markers.close))
}

/// The markers of a block that this reply closes and never opens. Its chat template opened the block in the prompt.
pub fn closed_without_opening(text: &str) -> Option<&'static Markers> {
    OF_TEMPLATES.iter().find(|markers| text.contains(&*markers.close) && !text.contains(&*markers.open))
}

/// `text` with no marker of a block in it.
pub fn unmarked(text: &str, own: &[Markers]) -> String {
    let all = own.iter().chain(&OF_TEMPLATES).chain(&OF_REPLIES).filter(|markers| **markers != BARE_HARMONY);
    all.fold(text.into(), |text, markers| text.replace(&*markers.close, "").replace(&*markers.open, ""))
}

/// What a reply says after its block of reasoning, if it has one. `None` while the block is open.
pub fn after_thinking<'a>(prompt: &str, text: &'a str, own: &[Markers]) -> Option<&'a str> {
    block(prompt, text, own)
        .filter(|block| block.markers.is_some())
        .map_or_else(|| Some(&text[plain_start(prompt, text, own)..]), |block| Some(&text[block.after?..]))
}

/// Where the first stop string begins. Inside a block of reasoning none applies.
pub fn find_stop(prompt: &str, text: &str, stops: &[String], own: &[Markers]) -> Option<usize> {
    let from = text.len() - after_thinking(prompt, text, own)?.len();
    stops.iter().filter_map(|stop| text[from..].find(stop)).min().map(|offset| from + offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_string_applies_only_after_the_block() {
        let stop = |prompt, text| find_stop(prompt, text, &["END".to_string()], &[markers("<<", ">>")]);
        assert_eq!(
            [stop("Q", "<think>END"), stop("Q<think>", "END"), stop("Q", "[THINK]END"), stop("Q", "<<END")],
            [None; 4]
        );
        assert_eq!([stop("Q", "<think>END</think>B END"), stop("Q", "B END")], [Some(20), Some(2)]);
    }
}
