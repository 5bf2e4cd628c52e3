//! A question, an answer, and a model's text with parts of it marked.

use super::span;
use domain::{
    Answer,
    model::readout::Outcome,
    parse::{answer::value::label, steps::Span},
    reply::reasoning::Status,
    trace::Trace,
};
use leptos::prelude::*;

pub type Marks = Vec<(Span, &'static str)>;

pub fn question(trace: &Trace) -> AnyView {
    let answers = match &trace.gold {
        Some(Answer::Text(gold)) => view! { <p>{gold.clone()}" "{span("tag right", "gold")}</p> }.into_any(),
        _ => options(&trace.options, trace.gold_index()),
    };
    (view! { <p class="question">{trace.question.clone()}</p> }, answers).into_any()
}

pub fn options(options: &[String], gold: Option<usize>) -> AnyView {
    let option = |(index, text): (usize, &String)| {
        let is_gold = gold == Some(index);
        view! {
            <li class:gold=is_gold>
                <b>{label(index)}</b>
                <span>{text.clone()}</span>
                {is_gold.then(|| span("tag right", "gold"))}
            </li>
        }
    };
    view! { <ul class="options">{options.iter().enumerate().map(option).collect_view()}</ul> }.into_any()
}

/// How often each answer was given, as in "(A) Yes × 7, (B) No × 3".
pub fn tally<'a>(outcomes: impl Iterator<Item = &'a Outcome>, options: &[String]) -> String {
    let mut answers: Vec<String> = outcomes.map(|outcome| answer_text(outcome.answer.as_ref(), options)).collect();
    answers.sort();
    let counted =
        |same: &[String]| if answers.len() > 1 { format!("{} × {}", same[0], same.len()) } else { same[0].clone() };
    answers.chunk_by(|a, b| a == b).map(counted).collect::<Vec<_>>().join(", ")
}

/// Marks the words of `text` that are not in a longest sequence of words that it shares with `other`.
pub fn unlike(text: &str, other: &str, class: &'static str) -> Marks {
    /// Beyond this many pairs of words, nothing is marked, so that a page never waits.
    const MOST: usize = 1_000_000;
    let words: Vec<&str> = text.split_inclusive(char::is_whitespace).collect();
    let others: Vec<&str> = other.split_inclusive(char::is_whitespace).map(str::trim).collect();
    if words.len().saturating_mul(others.len()) > MOST {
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

pub fn answer_text(answer: Option<&Answer>, options: &[String]) -> String {
    match answer {
        Some(Answer::Option(index)) => {
            format!("({}) {}", label(*index), options.get(*index).map_or("", String::as_str))
        }
        Some(Answer::Text(text)) => text.clone(),
        None => "none".into(),
    }
}

/// An answer, and whether it is right.
pub fn answer(answer: Option<&Answer>, gold: Option<&Answer>, options: &[String]) -> AnyView {
    let judged = gold.map(|gold| {
        if answer.is_some_and(|answer| answer.is(gold)) {
            span("tag right", "right")
        } else {
            span("tag wrong", "wrong")
        }
    });
    view! { <span class="answer">{answer_text(answer, options)}" "{judged}</span> }.into_any()
}

/// A trace's own answer, on a line by itself.
pub fn outcome(trace: &Trace) -> AnyView {
    super::paragraph("outcome", ("Answer: ", answer(trace.answer.as_ref(), trace.gold.as_ref(), &trace.options)))
}

pub fn status(status: Option<Status>) -> AnyView {
    span(if status == Some(Status::Ok) { "tag" } else { "tag caution" }, status.map_or("too long", Status::name))
}

/// `text` in pieces, each with the classes of the marks that cover it.
pub fn marked(text: &str, marks: &[(Span, &'static str)]) -> AnyView {
    marked_as("written", text, marks)
}

pub fn marked_as(class: &'static str, text: &str, marks: &[(Span, &'static str)]) -> AnyView {
    let piece = |(text, class): (&str, String)| view! { <span class=class>{text.to_string()}</span> };
    view! { <div class=class>{pieces(text, marks).into_iter().map(piece).collect_view()}</div> }.into_any()
}

fn pieces<'a>(text: &'a str, marks: &[(Span, &str)]) -> Vec<(&'a str, String)> {
    let mut bounds: Vec<usize> =
        marks.iter().flat_map(|(span, _)| [span.start, span.end]).chain([0, text.len()]).collect();
    bounds.retain(|&bound| text.is_char_boundary(bound));
    bounds.sort_unstable();
    bounds.dedup();
    let piece = |pair: &[usize]| {
        let classes: Vec<&str> = marks.iter().filter(|(span, _)| span.contains(&pair[0])).map(|mark| mark.1).collect();
        (&text[pair[0]..pair[1]], classes.join(" "))
    };
    bounds.windows(2).map(piece).collect()
}

/// The length of the whole words that both texts begin with.
pub fn shared_start(first: &str, second: &str) -> usize {
    let words = first.split_inclusive(char::is_whitespace).zip(second.split_inclusive(char::is_whitespace));
    words.take_while(|(a, b)| a == b).map(|(word, _)| word.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_marks_lose_no_text() {
        let found = pieces("é one two", &[(0..6, "a"), (3..10, "b"), (1..99, "broken")]);
        let expected = [("é ", "a"), ("one", "a b broken"), (" two", "b broken")];
        assert_eq!(found, expected.map(|(text, class)| (text, class.to_string())));
    }

    #[test]
    fn only_the_words_that_differ_are_marked() {
        let text = "Ann ran far and Bé sat. Who ran?";
        let marks = unlike(text, "Bé ran far and Ann sat. Who ran?", "");
        assert_eq!(marks.into_iter().map(|(span, _)| &text[span]).collect::<Vec<_>>(), ["Ann", "Bé"]);
    }

    #[test]
    fn texts_part_at_the_start_of_a_word() {
        assert_eq!(shared_start("So 4 + 12 = 16", "So 4 + 13 = 17"), "So 4 + ".len());
        assert_eq!((shared_start("a b", "a b"), shared_start("é", "è")), (3, 0));
    }
}
