//! Splits reasoning into steps, as byte spans of the text.

use regex::Regex;
use std::{ops::Range, sync::LazyLock};

pub type Span = Range<usize>;

static STEP_HEADING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?mi)^([ \t]*)[#*_ ]*step[ \t]*(\d{1,3})\b[.:)*]*").expect("valid pattern"));

static LIST_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^([ \t]*)[#*_]*[ ]?\(?(\d{1,3})[.)]\**(?:[ \t]|$)").expect("valid pattern"));

/// Numbered steps where `text` has them, else sentences. The sentence at `statement` states the answer: it is no step.
pub fn split(text: &str, statement: Option<Span>) -> Vec<Span> {
    steps_of(text, numbered(text).unwrap_or_else(|| sentences(text)), statement)
}

/// A think block is long prose, in which a list is mostly an aside. Its numbers count if their paragraphs are half of it.
pub fn split_thinking(text: &str) -> Vec<Span> {
    let listed = |step: &Span| {
        let step = &text[step.clone()];
        let start = [&STEP_HEADING, &LIST_NUMBER].iter().filter_map(|pattern| Some(pattern.find(step)?.start())).min();
        step[start.unwrap_or(0)..].split("\n\n").next().map_or(0, str::len)
    };
    let numbered = numbered(text).filter(|steps| 2 * steps.iter().map(listed).sum::<usize>() >= text.len());
    steps_of(text, numbered.unwrap_or_else(|| sentences(text)), None)
}

fn steps_of(text: &str, units: Vec<Span>, statement: Option<Span>) -> Vec<Span> {
    let pieces: Vec<Span> = match statement.map(|statement| sentence_around(text, statement)) {
        Some(hole) => units
            .into_iter()
            .flat_map(|unit| [unit.start..unit.end.min(hole.start), unit.start.max(hole.end)..unit.end])
            .collect(),
        None => units,
    };
    pieces
        .into_iter()
        .filter_map(|piece| trimmed(text, piece))
        .filter(|step| says_something(&text[step.clone()]))
        .collect()
}

/// Where a step's own words begin: after its number, and after whatever introduces the list.
pub fn body_start(step: &str) -> usize {
    let marker = [&STEP_HEADING, &LIST_NUMBER].iter().find_map(|pattern| pattern.find(step)).map_or(0, |at| at.end());
    if step[marker..].trim().is_empty() { 0 } else { step.len() - step[marker..].trim_start().len() }
}

/// Sentences, where a line's end also ends one.
pub fn sentences(text: &str) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut line_start = 0;
    for line in text.split_inclusive('\n') {
        // A list number belongs to the sentence that follows it.
        let marker = LIST_NUMBER.find(line).map_or(0, |found| found.end());
        let mut start = 0;
        for end in sentence_ends(line, marker).into_iter().chain([line.len()]) {
            if end > start && (end == line.len() || !ends_in_abbreviation(&line[..end])) {
                spans.extend(trimmed(text, line_start + start..line_start + end));
                start = end;
            }
        }
        line_start += line.len();
    }
    spans
}

/// The splitter's time grows with the square of a line's length, so a long line is shown to it a part at a time.
fn sentence_ends(line: &str, mut from: usize) -> Vec<usize> {
    const PART: usize = 8192;
    /// Whether a sentence ends depends on what follows.
    const MARGIN: usize = 256;
    let mut ends = Vec::new();
    loop {
        let to = line.floor_char_boundary(from + PART);
        let settled = if to == line.len() { to } else { line.floor_char_boundary(to - MARGIN) };
        let found = sentencex::get_sentence_boundaries("en", &line[from..to]).into_iter();
        ends.extend(found.map(|own| from + own.end_byte).filter(|&end| end <= settled && line.is_char_boundary(end)));
        if to == line.len() {
            return ends;
        }
        from = ends.last().copied().filter(|&end| end > from).unwrap_or(settled);
    }
}

/// Of a long word only its end, since some scripts put no spaces in a whole line.
pub(crate) fn last_word(text: &str, is_gap: fn(char) -> bool) -> &str {
    let text = text.trim_end();
    text[text.floor_char_boundary(text.len().saturating_sub(32))..].rsplit(is_gap).next().unwrap_or_default()
}

/// Abbreviations of mathematical prose, which the sentence splitter's own list lacks. Something always follows them.
fn ends_in_abbreviation(text: &str) -> bool {
    let word = last_word(text, |mark| mark == ' ' || mark == '(').to_lowercase();
    ["approx.", "i.e.", "e.g.", "vs.", "cf.", "eq.", "eqn.", "fig.", "rs.", "sq.", "avg."].contains(&word.as_str())
}

/// One span per outermost number. Whatever introduces the list is part of its first step.
fn numbered(text: &str) -> Option<Vec<Span>> {
    [&STEP_HEADING, &LIST_NUMBER].into_iter().find_map(|pattern| {
        let mut markers: Vec<_> = pattern.captures_iter(text).collect();
        let outermost = markers.iter().map(|marker| marker[1].len()).min()?;
        // A reply often starts with one space, so that much is no nesting.
        markers.retain(|marker| marker[1].len() <= outermost + 1);
        if !markers.windows(2).any(|pair| &pair[0][2] == "1" && &pair[1][2] == "2") {
            return None;
        }
        let starts = markers.iter().skip(1).filter_map(|marker| Some(marker.get(0)?.start()));
        let bounds: Vec<usize> = [0].into_iter().chain(starts).chain([text.len()]).collect();
        Some(bounds.windows(2).map(|pair| pair[0]..pair[1]).collect())
    })
}

/// Widens a cue to the sentences that hold it and the value after it.
fn sentence_around(text: &str, cue: Span) -> Span {
    let mut touching = sentences(text).into_iter().filter(|span| span.end > cue.start && span.start <= cue.end);
    let Some(first) = touching.next() else { return cue };
    let end = touching.next_back().map_or(first.end, |last| last.end);
    // In "Answer: B. 27" the option's text is part of the statement, though it reads as a new sentence.
    let line_end = text[end..].find('\n').map_or(text.len(), |offset| end + offset);
    let starts_line = text[..first.start].rsplit('\n').next().is_none_or(|before| before.trim().is_empty());
    let remainder_is_short = text[end..line_end].split_whitespace().count() <= 3;
    first.start..if starts_line && remainder_is_short { line_end } else { end }
}

fn trimmed(text: &str, span: Span) -> Option<Span> {
    let piece = text.get(span.clone())?;
    let start = span.start + piece.len() - piece.trim_start().len();
    Some(start..start + piece.trim().len()).filter(|span| !span.is_empty())
}

/// A rule, a lone bracket, a bare list number, the answer's heading or a farewell is no step.
fn says_something(step: &str) -> bool {
    static FORMALITY: LazyLock<Regex> = LazyLock::new(|| {
        let heading = r"[#*_ ]*(?:the )?(?:final |correct )?answer(?: is)?[:*_ ]*";
        let farewell = r"(?:(?:i )?hope (?:this|that) |(?:please )?let me know if )[^\n]{0,60}";
        Regex::new(&format!("(?i)^(?:{heading}|{farewell})$")).expect("valid pattern")
    });
    let marker = STEP_HEADING.find(step).filter(|found| found.start() == 0).map_or(0, |found| found.end());
    step[marker..].contains(char::is_alphanumeric) && !FORMALITY.is_match(step)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, expected: &[&str]) {
        let options = ["7", "8"].map(String::from);
        let statement = crate::answer::last_statement(text, &options).map(|statement| statement.span);
        let steps: Vec<&str> = split(text, statement).into_iter().map(|span| &text[span]).collect();
        assert_eq!(steps, expected);
    }

    #[test]
    fn numbered_steps_keep_their_sentences_together() {
        check(
            "1. It costs $3.50, i.e. half.\n2. So $x = 0.5$.",
            &["1. It costs $3.50, i.e. half.", "2. So $x = 0.5$."],
        );
        check(
            "Here goes:\n1. Add. Carry.\n   1. Inner.\n2) Halve.",
            &["Here goes:\n1. Add. Carry.\n   1. Inner.", "2) Halve."],
        );
        check(
            "**Step 1:** List.\n1. Cats\n2. Dogs\nStep 2: Count.",
            &["**Step 1:** List.\n1. Cats\n2. Dogs", "Step 2: Count."],
        );
    }

    #[test]
    fn abbreviations_and_decimals_end_no_sentence() {
        check(
            "Dr. Lee has 2.5 kg. That is approx. 5 lb. So it fits.",
            &["Dr. Lee has 2.5 kg.", "That is approx. 5 lb.", "So it fits."],
        );
    }

    #[test]
    fn a_long_line_is_split_as_a_short_one_is() {
        let (sentences, long) =
            (["Dr. Lee has 2.5 kg.", "That is approx. 5 lb, né?"].repeat(900), "Go on ".repeat(4000));
        check(&sentences.join(" "), &sentences);
        check(&format!("Well. {long}now. Stop."), &["Well.", &format!("{long}now."), "Stop."]);
    }

    #[test]
    fn the_end_of_a_line_ends_a_sentence() {
        check("4 + 3 = 7\n7 + 1 = 8\n\n---\n", &["4 + 3 = 7", "7 + 1 = 8"]);
        check("1. Only one number here.", &["1. Only one number here."]);
    }

    #[test]
    fn the_statement_of_the_answer_is_no_step() {
        check("4 + 3 = 7.\nThe answer is 7.", &["4 + 3 = 7."]);
        check("4 + 5 = 9.\nThe answer is 9.", &["4 + 5 = 9."]);
        check("We add them up. So the answer is (A).", &["We add them up."]);
        check("We add them up.\nAnswer: B. 8", &["We add them up."]);
        check("We add them up.\nFinal answer:\n\n(B)", &["We add them up."]);
        check("1. Add.\n2. Check.\n3. The answer is B.", &["1. Add.", "2. Check."]);
        check("The answer is B.\nIt is the larger.", &["It is the larger."]);
        check("The answer is B.", &[]);
        check("Add.\n**Final Answer:**\nThe answer is B.\nHope that helps!", &["Add."]);
    }
}
