//! Finds enclosures, the parts of a text that a step must not end inside: code, mathematics, brackets and quotations.
//!
//! A delimiter that is never closed starts no enclosure, and neither does the dollar sign of a price.

use super::Span;

/// The delimiters of code blocks and display mathematics. These may contain blank lines.
const BLOCKS: [(&str, &str); 4] = [("```", "```"), ("$$", "$$"), (r"\[", r"\]"), (r"\begin{", r"\end{")];

/// A bracket that is not closed within this many bytes is treated as unclosed.
const MAX_BRACKET_BYTES: usize = 2000;

/// A quotation, inline code or inline mathematics that is not closed within this many bytes is treated as unclosed.
const MAX_INLINE_BYTES: usize = 400;

/// The outermost enclosures of `text`, in order.
pub fn enclosures(text: &str) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    let mut open_brackets: Vec<usize> = Vec::new();
    // If the search for one kind of closing delimiter fails, the rest of the text has none, so later searches for that
    // kind are skipped.
    let mut may_close = [true; BLOCKS.len()];
    let (mut at, mut line_start) = (0, 0);
    while let Some(mark) = text[at..].chars().next() {
        let rest = &text[at..];
        if let Some(length) = block_length(rest, &mut may_close).or_else(|| inline_length(&text[..at], rest)) {
            spans.push(at..at + length);
            at += length;
            continue;
        }
        match mark {
            '\n' => {
                // A bracket that is still open at the end of a paragraph or of an equation is a typo, and is forgotten.
                let line = text[line_start..at].trim();
                if line.is_empty() || line.ends_with('.') && line.contains('=') {
                    open_brackets.clear();
                }
                line_start = at + 1;
            }
            '(' | '[' | '{' | '（' => open_brackets.push(at),
            ')' if ends_list_marker(&text[line_start..at], &rest[1..]) => {}
            // Any kind of bracket can close any other, as in the interval [0, 1).
            ')' | ']' | '}' | '）' => {
                if let Some(start) = open_brackets.pop().filter(|start| at - start <= MAX_BRACKET_BYTES) {
                    spans.truncate(spans.partition_point(|inner| inner.start < start));
                    spans.push(start..at + mark.len_utf8());
                }
            }
            _ => {}
        }
        at += mark.len_utf8();
    }
    spans
}

/// The formulas and the code in `text`, in order and with their delimiters.
pub fn formulas_and_code(text: &str) -> Vec<Span> {
    let (mut spans, mut may_close, mut at) = (Vec::new(), [true; BLOCKS.len()], 0);
    while let Some(skipped) = text[at..].find(['`', '$', '\\']) {
        let (before, rest) = text.split_at(at + skipped);
        let inline = || inline_length(before, rest).or_else(|| latex_length(rest));
        let length = block_length(rest, &mut may_close).or_else(inline);
        spans.extend(length.map(|length| before.len()..before.len() + length));
        at = before.len() + length.unwrap_or(1);
    }
    spans
}

/// The length of the `\(...\)` or the bare `\boxed{...}` that `rest` begins with, if it is closed on the same line.
fn latex_length(rest: &str) -> Option<usize> {
    let (line, mut depth) = (head(rest, MAX_INLINE_BYTES).lines().next()?, 0);
    if line.starts_with(r"\(") {
        return Some(line.find(r"\)")? + 2);
    }
    let closes = |letter: char| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == '}' && depth == 0
    };
    Some(Some(line).filter(|line| line.starts_with(r"\boxed{"))?.find(closes)? + 1)
}

/// The length in bytes of the code block or display mathematics that `rest` begins with, if it is closed.
fn block_length(rest: &str, may_close: &mut [bool]) -> Option<usize> {
    let kind = BLOCKS.iter().position(|(open, _)| rest.starts_with(open)).filter(|&kind| may_close[kind])?;
    let (open, close) = BLOCKS[kind];
    let Some(mut end) = rest[open.len()..].find(close).map(|offset| open.len() + offset + close.len()) else {
        may_close[kind] = false;
        return None;
    };
    if close.ends_with('{') {
        end += head(&rest[end..], 32).find('}').map_or(0, |name| name + 1);
    }
    Some(end)
}

/// The length of the code, mathematics or quotation that `rest` begins with, if it is closed on the same line.
fn inline_length(before: &str, rest: &str) -> Option<usize> {
    let (open, close) = match rest.chars().next()? {
        '`' => ("`", "`"),
        '$' if !before.ends_with('\\') => ("$", "$"),
        // After a letter, a digit or punctuation, a straight quote closes a quotation or means inches.
        '"' if !before.ends_with(|last: char| last.is_alphanumeric() || ".!?,".contains(last)) => ("\"", "\""),
        '“' => ("“", "”"),
        '「' => ("「", "」"),
        _ => return None,
    };
    let (inside, after) = head(&rest[open.len()..], MAX_INLINE_BYTES).lines().next()?.split_once(close)?;
    let is_enclosure = !inside.is_empty() && (open != "$" || is_mathematics(inside, after));
    is_enclosure.then_some(open.len() + inside.len() + close.len())
}

/// Whether the text between two dollar signs is LaTeX. In "It costs $5. She has $8", it is not.
fn is_mathematics(inside: &str, after: &str) -> bool {
    let is_padded = inside.starts_with(' ') && inside.ends_with(' ') && inside.contains(['\\', '^', '=']);
    let is_tight = inside.trim() == inside;
    let may_be_price = inside.trim_start().starts_with(|first: char| first.is_ascii_digit() || "<.".contains(first));
    let is_price = may_be_price && inside.contains(". ") && !inside.contains('\\');
    (is_tight || is_padded) && !is_price && !after.starts_with(|next: char| next.is_ascii_digit())
}

/// Whether a closing bracket belongs to a list marker at the start of a line, as in "2) Halve it".
fn ends_list_marker(line: &str, after: &str) -> bool {
    let is_label = |label: &str| (1..=2).contains(&label.len()) && label.chars().all(char::is_alphanumeric);
    let next = head(after, 8).trim_start_matches([' ', '*']);
    line.len() <= 12 && is_label(line.trim_start_matches([' ', '\t', '*'])) && next.starts_with(char::is_alphabetic)
}

/// The start of `text`, up to `bytes` bytes long and cut at a character boundary.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
