//! A question, an answer, and a model's text with parts of it marked.

use super::span;
use domain::{Answer, item::label, reasoning::Status, steps::Span, trace::Trace};
use leptos::prelude::*;

pub fn question(trace: &Trace) -> AnyView {
    let option = |(index, text): (usize, &String)| {
        let is_gold = trace.gold == Some(Answer::Option(index));
        view! {
            <li class:gold=is_gold>
                <b>{label(index)}</b>
                <span>{text.clone()}</span>
                {is_gold.then(|| span("tag right", "gold"))}
            </li>
        }
    };
    view! {
        <p class="question">{trace.question.clone()}</p>
        <ul class="options">{trace.options.iter().enumerate().map(option).collect_view()}</ul>
    }
    .into_any()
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
    let judged =
        gold.map(|gold| if answer == Some(gold) { span("tag right", "right") } else { span("tag wrong", "wrong") });
    view! { <span class="answer">{answer_text(answer, options)}" "{judged}</span> }.into_any()
}

pub fn status(status: Option<Status>) -> AnyView {
    span(if status == Some(Status::Ok) { "tag" } else { "tag caution" }, status.map_or("too long", Status::name))
}

/// `text` in pieces, each with the classes of the marks that cover it.
pub fn marked(text: &str, marks: &[(Span, &'static str)]) -> AnyView {
    let piece = |(text, class): (&str, String)| view! { <span class=class>{text.to_string()}</span> };
    view! { <div class="written">{pieces(text, marks).into_iter().map(piece).collect_view()}</div> }.into_any()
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
    fn texts_part_at_the_start_of_a_word() {
        assert_eq!(shared_start("So 4 + 12 = 16", "So 4 + 13 = 17"), "So 4 + ".len());
        assert_eq!((shared_start("a b", "a b"), shared_start("é", "è")), (3, 0));
    }
}
