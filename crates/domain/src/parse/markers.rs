//! Finds a reply's reasoning block: the text between markers such as `<think>` and `</think>`, or in a JSON field.

use super::steps::Span;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{borrow::Cow, sync::LazyLock};

// The full `regex` crate would add a seventh to the dashboard's download. The patterns here use only ASCII classes, which
// the two crates read alike.
#[cfg(not(target_arch = "wasm32"))]
use regex::{Captures, Regex};
#[cfg(target_arch = "wasm32")]
use regex_lite::{Captures, Regex};

pub const THINK_OPEN: &str = "<think>";
pub const THINK_CLOSE: &str = "</think>";

/// The strings that open and close a model's reasoning block.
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

/// The markers of the `analysis` channel, the part of a gpt-oss reply that holds the reasoning. The header of the
/// `final` channel, which holds the answer, serves as the closing marker.
const HARMONY: Markers =
    markers("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>");

/// Matches every spelling of the header of gpt-oss's final channel.
static FINAL_CHANNEL: LazyLock<Regex> = LazyLock::new(|| {
    let header =
        r"(?:<\|end\|>\s*)?(?:<\|start\|>assistant\s*)?<\|channel\|>final(?:\s*<\|constrain\|>\w*)?\s*<\|message\|>";
    pattern(header)
});

/// gpt-oss's markers as they appear when special tokens are dropped in decoding.
const BARE_HARMONY: Markers = markers("analysis", "assistantfinal");

/// The markers in reasoning models' chat templates. [`expected_after`] refers to the first two by index.
static TEMPLATE_MARKERS: [Markers; 7] = [
    THINK,
    HARMONY,
    markers("[THINK]", "[/THINK]"),
    markers("<|channel>thought", "<channel|>"),
    markers("<seed:think>", "</seed:think>"),
    markers("◁think▷", "◁/think▷"),
    markers("<|START_THINKING|>", "<|END_THINKING|>"),
];

/// Markers that appear only in replies, such as those that a prompt or a fine-tune teaches.
static REPLY_MARKERS: [Markers; 5] = [
    markers("<thinking>", "</thinking>"),
    markers("<thought>", "</thought>"),
    markers("<reasoning>", "</reasoning>"),
    markers("<|begin_of_thought|>", "<|end_of_thought|>"),
    BARE_HARMONY,
];

/// The part of a reply that is set apart as reasoning.
pub struct ReasoningBlock<'a> {
    /// The byte span of the reasoning, without the markers.
    pub inside: Span,
    /// The byte at which the reply continues after the block. `None` if the block is never closed.
    pub after: Option<usize>,
    /// `None` if the reasoning is a field of a JSON object.
    pub markers: Option<&'a Markers>,
}

impl Markers {
    /// Checks a user's custom markers. `open` and `close` must differ, and neither may be blank.
    pub fn check(custom: &[Self]) -> Result<(), String> {
        let is_invalid =
            |pair: &Self| pair.open.trim().is_empty() || pair.close.trim().is_empty() || pair.open == pair.close;
        match custom.iter().any(is_invalid) {
            true => Err("needs two different texts for `open` and `close`, such as \"<plan>\" and \"</plan>\"".into()),
            false => Ok(()),
        }
    }

    /// The text that closes the block after a step, so that an answer can follow.
    pub fn closing(&self) -> String {
        if self.is_on_own_lines() { format!("\n{}\n\n", self.close) } else { self.close.to_string() }
    }

    /// The text that opens the block, with a line break if the markers stand on their own lines.
    pub fn opening(&self) -> String {
        if self.is_on_own_lines() { format!("{}\n", self.open) } else { self.open.to_string() }
    }

    /// Whether models put these markers on their own lines. They do for tags such as `</think>`, and not for other
    /// markers.
    pub fn is_on_own_lines(&self) -> bool {
        self.close.starts_with("</")
    }

    /// Where the reasoning begins in `text`, if the end of the prompt or the start of the reply has this opening
    /// marker.
    fn start_in(&self, prompt: &str, text: &str) -> Option<usize> {
        let rest = text.trim_start().trim_start_matches("<|start|>assistant").strip_prefix(&*self.open);
        if *self == BARE_HARMONY {
            // "analysis" is also an ordinary word. It counts as a marker only if a capital letter directly follows it,
            // or if the closing marker comes later.
            let is_marker = |rest: &&str| rest.starts_with(char::is_uppercase) || rest.contains(&*self.close);
            return rest.filter(is_marker).map(|rest| text.len() - rest.len());
        }
        rest.map(|rest| text.len() - rest.len()).or(prompt.trim_end().ends_with(&*self.open).then_some(0))
    }

    /// The block whose reasoning begins at `start`. A nested pair of markers does not close it, and nor does a marker
    /// in quotation marks.
    fn find_block(&self, text: &str, start: usize) -> ReasoningBlock<'_> {
        if *self == HARMONY {
            let close = FINAL_CHANNEL.find_at(text, start);
            let inside = start..close.map_or(text.len(), |close| close.start());
            return ReasoningBlock { inside, after: close.map(|close| close.end()), markers: Some(self) };
        }
        const QUOTES: [char; 5] = ['`', '"', '\'', '“', '”'];
        let is_quoted =
            |at: usize, marker: &str| text[..at].ends_with(QUOTES) && text[at + marker.len()..].starts_with(QUOTES);
        let positions = |marker: &str| -> Vec<usize> {
            text[start..].match_indices(marker).map(|(at, _)| start + at).filter(|&at| !is_quoted(at, marker)).collect()
        };
        let (opens, closes) =
            (if *self == BARE_HARMONY { Vec::new() } else { positions(&self.open) }, positions(&self.close));
        let is_matching = |(earlier, close): &(usize, &usize)| opens.partition_point(|open| open < close) <= *earlier;
        // A closing marker in the middle of a sentence is only being talked about, so it does not close the block
        // unless it is the reply's last closing marker.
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
    /// The block's text, with channel headers and JSON syntax replaced by whitespace. The length in bytes is unchanged,
    /// so offsets in the result still line up with the reply.
    pub(crate) fn masked_text(&self, text: &str) -> String {
        static BETWEEN_MESSAGES: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?s)<\|(?:end|call)\|>.{0,200}?<\|message\|>"));
        static BETWEEN_STRINGS: LazyLock<Regex> = LazyLock::new(|| pattern(r#""\s*,\s*""#));
        let (inside, blank) = (&text[self.inside.clone()], |separator: &Captures| "\n".repeat(separator[0].len()));
        if self.markers.is_some() {
            return BETWEEN_MESSAGES.replace_all(inside, blank).into();
        }
        let escaped = inside.replace(r"\\", r" \").replace(r"\n", " \n").replace(r#"\""#, "\u{1}\u{1}");
        BETWEEN_STRINGS.replace_all(&escaped, blank).replace("\u{1}\u{1}", " \"")
    }

    /// Where the block ends, if it is empty and more text follows it.
    fn end_if_empty(&self, text: &str) -> Option<usize> {
        let is_empty = self.markers.is_some() && text[self.inside.clone()].trim().is_empty();
        self.after.filter(|&after| is_empty && !text[after..].trim().is_empty())
    }

    /// The text that closes this block, or its JSON object, so that an answer can follow.
    pub fn closing(&self) -> String {
        self.markers.map_or("\"}\n".into(), Markers::closing)
    }
}

/// Finds the reasoning block of the reply `text`. The `custom` markers are tried before the built-in ones.
///
/// An empty block that is followed by more text does not count, because the model then reasons in that text.
pub fn block<'a>(prompt: &str, text: &str, custom: &'a [Markers]) -> Option<ReasoningBlock<'a>> {
    any_block(prompt, text, custom).filter(|block| block.end_if_empty(text).is_none())
}

/// Where the text begins in a reply that has no reasoning block. This skips an empty block, or the header of gpt-oss's
/// final channel.
pub fn plain_start(prompt: &str, text: &str, custom: &[Markers]) -> usize {
    let channel = || {
        FINAL_CHANNEL.find(text).filter(|header| text[..header.start()].trim().is_empty()).map(|header| header.end())
    };
    let end = any_block(prompt, text, custom).and_then(|block| block.end_if_empty(text)).or_else(channel);
    end.map_or(0, |end| text.len() - text[end..].trim_start().len())
}

/// Finds the reasoning block, even if it is empty.
fn any_block<'a>(prompt: &str, text: &str, custom: &'a [Markers]) -> Option<ReasoningBlock<'a>> {
    let all = || custom.iter().chain(&TEMPLATE_MARKERS).chain(&REPLY_MARKERS);
    let opened = all().find_map(|markers| Some(markers.find_block(text, markers.start_in(prompt, text)?)));
    // If no block opens at the start of the reply, a closing marker is enough to show one. An imported transcript may
    // lack the prompt that opened its block, or some words may come before the opening marker.
    let closed = || {
        let markers = all().find(|markers| text.contains(&*markers.close))?;
        let open = text
            .find(&*markers.open)
            .filter(|&open| *markers != BARE_HARMONY && Some(open) < text.find(&*markers.close));
        Some(markers.find_block(text, open.map_or(0, |open| open + markers.open.len())))
            .filter(|block| block.after.is_some())
    };
    opened.or_else(|| json_field(text)).or_else(closed)
}

/// The reasoning in a JSON reply such as `{"reasoning": "We add them.", "answer": "B"}`. The field may also be a list
/// of strings.
fn json_field(text: &str) -> Option<ReasoningBlock<'static>> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        let names = "reasoning|thoughts?|thinking|explanation|rationale|analysis|chain_of_thought|steps";
        let (opening, string) = (r"\A(?:[^\n{]*:)?\s*(?:```(?:json)?\s*)?\{", r#"(?:[^"\\]|\\.)*"#);
        let value = format!(r#"(?:"({string})|\[\s*"({string}(?:"\s*,\s*"{string})*))(")?"#);
        pattern(&format!(r#"(?is){opening}.*?"(?:{names})"\s*:\s*{value}"#))
    });
    let captures = FIELD.captures(text)?;
    Some(ReasoningBlock {
        inside: captures.get(1).or(captures.get(2))?.range(),
        after: captures.get(3).map(|quote| quote.end()),
        markers: None,
    })
}

/// The markers that a model would use after this prompt, and whether the prompt has already opened the block.
pub fn expected_after<'a>(prompt: &str, custom: &'a [Markers]) -> (&'a Markers, bool) {
    match block(prompt, "", custom).and_then(|block| block.markers) {
        Some(markers) => (markers, true),
        None if prompt.ends_with("<|start|>assistant") => (&TEMPLATE_MARKERS[1], false),
        None => (custom.first().unwrap_or(&TEMPLATE_MARKERS[0]), false),
    }
}

/// Whether `text` contains a reasoning model's marker. A chat template that does belongs to a reasoning model.
pub fn mentions_think_block(text: &str) -> bool {
    TEMPLATE_MARKERS.iter().any(|markers| text.contains(&*markers.open) || text.contains(&*markers.close))
}

/// The markers of a block that the reply closes but never opens. This happens when the chat template opens the block in
/// the prompt.
pub fn closed_without_opening(text: &str) -> Option<&'static Markers> {
    TEMPLATE_MARKERS.iter().find(|markers| text.contains(&*markers.close) && !text.contains(&*markers.open))
}

/// `text` with all reasoning markers removed.
pub fn strip_markers(text: &str, custom: &[Markers]) -> String {
    let all = custom.iter().chain(&TEMPLATE_MARKERS).chain(&REPLY_MARKERS).filter(|markers| **markers != BARE_HARMONY);
    all.fold(text.into(), |text, markers| text.replace(&*markers.close, "").replace(&*markers.open, ""))
}

/// The part of a reply after its reasoning block, or the whole reply if it has none. `None` while the block is open.
pub fn after_thinking<'a>(prompt: &str, text: &'a str, custom: &[Markers]) -> Option<&'a str> {
    block(prompt, text, custom)
        .filter(|block| block.markers.is_some())
        .map_or_else(|| Some(&text[plain_start(prompt, text, custom)..]), |block| Some(&text[block.after?..]))
}

/// The byte at which the first stop string begins. Stop strings inside the reasoning block are ignored.
pub fn find_stop(prompt: &str, text: &str, stops: &[String], custom: &[Markers]) -> Option<usize> {
    let from = text.len() - after_thinking(prompt, text, custom)?.len();
    stops.iter().filter_map(|stop| text[from..].find(stop)).min().map(|offset| from + offset)
}

/// Compiles a constant pattern, in which `\s` and `\w` stand for ASCII characters only.
fn pattern(text: &str) -> Regex {
    Regex::new(&text.replace(r"\s", "[[:space:]]").replace(r"\w", "[[:word:]]")).expect("valid pattern")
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
