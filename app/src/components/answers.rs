//! Renders questions, their options, a model's answers and a judge's verdicts.

use super::{html, markup};
use domain::{
    Answer,
    model::readout::Outcome,
    parse::answer::label,
    reply::Status,
    trace::{
        Trace,
        evidence::{JudgeVerdict, Judgment},
    },
};
use leptos::prelude::*;

pub fn question(trace: &Trace) -> AnyView {
    let answers = match &trace.gold {
        Some(Answer::Text(gold)) => view! { <p>{gold.clone()}" "{html::span("tag right", "gold")}</p> }.into_any(),
        _ => options(&trace.options, trace.gold_index()),
    };
    (markup::view("question", &trace.question, &[]), answers).into_any()
}

pub fn options(options: &[String], gold: Option<usize>) -> AnyView {
    let option = |(index, text): (usize, &String)| {
        let is_gold = gold == Some(index);
        view! {
            <li class:gold=is_gold>
                <b>{label(index)}</b>
                {markup::view("", text, &[])}
                {is_gold.then(|| html::span("tag right", "gold"))}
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

pub fn answer_text(answer: Option<&Answer>, options: &[String]) -> String {
    match answer {
        Some(Answer::Option(index)) => {
            format!("({}) {}", label(*index), options.get(*index).map_or("", String::as_str))
        }
        Some(Answer::Text(text)) => text.clone(),
        None => "none".into(),
    }
}

/// An answer, tagged as right or wrong if there is a gold answer.
pub fn answer(answer: Option<&Answer>, gold: Option<&Answer>, options: &[String]) -> AnyView {
    let judged = gold.map(|gold| {
        if answer.is_some_and(|answer| answer.is(gold)) {
            html::span("tag right", "right")
        } else {
            html::span("tag wrong", "wrong")
        }
    });
    view! { <span class="answer">{answer_text(answer, options)}" "{judged}</span> }.into_any()
}

/// The answer of a trace's main reply, as a paragraph.
pub fn outcome(trace: &Trace) -> AnyView {
    html::paragraph("outcome", ("Answer: ", answer(trace.answer.as_ref(), trace.gold.as_ref(), &trace.options)))
}

pub fn status(status: Option<Status>) -> AnyView {
    html::span(if status == Some(Status::Ok) { "tag" } else { "tag caution" }, status.map_or("too long", Status::name))
}

/// A question that the judge was asked, its verdict, and its full reply.
pub fn judgment(question: &str, judgment: &Judgment) -> AnyView {
    let verdict = match &judgment.finding {
        JudgeVerdict::Yes { .. } => "Yes.".into(),
        JudgeVerdict::No => "No.".into(),
        JudgeVerdict::Unreadable { reason } => format!("Unreadable: {reason}."),
    };
    (html::span("line", format!("{question} {verdict}")), html::verbatim(&judgment.reply)).into_any()
}
