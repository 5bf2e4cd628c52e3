//! Highlights parts of a model's text, and finds where two texts differ.

use domain::parse::steps::Span;
use leptos::prelude::*;

/// Byte ranges of a text, each with the CSS class to give it.
pub type Marks = Vec<(Span, &'static str)>;

/// Marks the words of `text` that are not in its longest common subsequence of words with `other`.
pub fn word_diff(text: &str, other: &str, class: &'static str) -> Marks {
    /// The `longest` table below has an entry for each pair of a word in `text` and a word in `other`. With more pairs
    /// than this, nothing is marked, so that the page stays responsive.
    const MAX_WORD_PAIRS: usize = 1_000_000;
    let words: Vec<&str> = text.split_inclusive(char::is_whitespace).collect();
    let others: Vec<&str> = other.split_inclusive(char::is_whitespace).map(str::trim).collect();
    if words.len().saturating_mul(others.len()) > MAX_WORD_PAIRS {
        return Vec::new();
    }
    let mut longest = vec![vec![0_u16; others.len() + 1]; words.len() + 1];
    for (i, j) in (0..words.len()).rev().flat_map(|i| (0..others.len()).rev().map(move |j| (i, j))) {
        longest[i][j] = if words[i].trim() == others[j] {
            longest[i + 1][j + 1] + 1
        } else {
            longest[i + 1][j].max(longest[i][j + 1])
        };
    }
    let (mut marks, mut start, mut j) = (Vec::new(), 0, 0);
    for (i, word) in words.iter().enumerate() {
        while j < others.len() && word.trim() != others[j] && longest[i][j + 1] > longest[i + 1][j] {
            j += 1;
        }
        if others.get(j) == Some(&word.trim()) {
            j += 1;
        } else {
            marks.push((start..start + word.trim_end().len(), class));
        }
        start += word.len();
    }
    marks
}

/// Marks where `wanted` occurs in `text`, ignoring case. Only the first 200 places are marked.
pub fn find(text: &str, wanted: &str) -> Marks {
    // A letter whose lower case has another length is left alone, so that offsets stay those of `text`.
    let lower = |letter: char| letter.to_lowercase().next().filter(|lower| lower.len_utf8() == letter.len_utf8());
    let fold = |text: &str| String::from_iter(text.chars().map(|letter| lower(letter).unwrap_or(letter)));
    if wanted.is_empty() {
        return Vec::new();
    }
    fold(text).match_indices(&fold(wanted)).take(200).map(|(at, found)| (at..at + found.len(), "found")).collect()
}

/// Renders the part `within` of `text` as a sequence of spans, each with the classes of the marks that cover it.
pub fn spans(text: &str, within: Span, marks: &[(Span, &'static str)]) -> AnyView {
    let piece = |(text, class): (&str, String)| view! { <span class=class>{text.to_string()}</span> };
    pieces(text, within, marks).into_iter().map(piece).collect_view().into_any()
}

fn pieces<'a>(text: &'a str, within: Span, marks: &[(Span, &str)]) -> Vec<(&'a str, String)> {
    let inner = marks.iter().flat_map(|(span, _)| [span.start, span.end]).filter(|bound| within.contains(bound));
    let mut bounds: Vec<usize> = inner.chain([within.start, within.end]).collect();
    bounds.retain(|&bound| text.is_char_boundary(bound));
    bounds.sort_unstable();
    bounds.dedup();
    let piece = |pair: &[usize]| {
        let classes: Vec<&str> = marks.iter().filter(|(span, _)| span.contains(&pair[0])).map(|mark| mark.1).collect();
        (&text[pair[0]..pair[1]], classes.join(" "))
    };
    bounds.windows(2).map(piece).collect()
}

/// The length in bytes of the whole words that both texts begin with.
pub fn common_prefix_len(first: &str, second: &str) -> usize {
    let words = first.split_inclusive(char::is_whitespace).zip(second.split_inclusive(char::is_whitespace));
    words.take_while(|(a, b)| a == b).map(|(word, _)| word.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_marks_lose_no_text() {
        let actual = pieces("é one two", 0..10, &[(0..6, "a"), (3..10, "b"), (1..99, "broken")]);
        let expected = [("é ", "a"), ("one", "a b broken"), (" two", "b broken")];
        assert_eq!(actual, expected.map(|(text, class)| (text, class.to_string())));
    }

    #[test]
    fn only_the_words_that_differ_are_marked() {
        let text = "Ann ran far and Bé sat. Who ran?";
        let marks = word_diff(text, "Bé ran far and Ann sat. Who ran?", "");
        assert_eq!(marks.into_iter().map(|(span, _)| &text[span]).collect::<Vec<_>>(), ["Ann", "Bé"]);
    }

    #[test]
    fn texts_diverge_at_the_start_of_a_word() {
        assert_eq!(common_prefix_len("So 4 + 12 = 16", "So 4 + 13 = 17"), "So 4 + ".len());
        assert_eq!((common_prefix_len("a b", "a b"), common_prefix_len("é", "è")), (3, 0));
    }
}
