//! Fuzzes the parsers that find the steps and the answer in a model's reply.

use crate::Target;
use domain::{
    Answer,
    model::Generation,
    parse::{
        answer::{label, last_statement, leading_answer},
        free_answer,
        steps::{self, Span, StepRule},
    },
    reply::{Reasoning, ReplyFormat, Status},
};
use regex::Regex;
use std::sync::LazyLock;

pub const STEPS: Target = Target {
    name: "steps",
    check: check_steps,
    shared_seeds: Vec::new,
    words: "<think>¦</think>¦\n\n¦\n1. ¦\n2) ¦\n   3. ¦\n**Step 1:** ¦\nStep 2¦. ¦? ¦...¦ i.e. ¦ Dr. ¦ approx.¦\
        (¦)¦“¦”¦\n---\n¦The answer is ¦\nAnswer: ¦(B)¦\\boxed{¦}¦\n#### ¦\nFinal answer:\n¦\
        \nHope this helps!¦ is correct.",
};

/// The first line of an input lists the options, separated by `|`. The rest is the reply.
pub const ANSWERS: Target = Target {
    name: "answers",
    check: check_answers,
    shared_seeds: Vec::new,
    words: "|¦The answer is ¦Answer:¦ best option would be ¦wrong ¦ to the question '¦\\boxed{¦\\text{¦}¦**¦\
        $¦(A)¦B¦I¦z¦ or ¦, and ¦ because ¦ is correct.¦\nThe result is ¦\n#### ¦Not known¦ = ¦1,000¦\
        \\frac{1}{2}¦/¦e¦-¦minus ¦ million¦ dozen¦twenty-¦one¦ half¦%¦ km¦the ¦π¦999999999999999999999999",
};

fn check_steps(bytes: &[u8]) -> bool {
    static FORMALITY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)answer|step|hope|let me know").expect("valid pattern"));
    let text = &*String::from_utf8_lossy(bytes);
    for gap in gaps(text, &steps::sentences(text)) {
        assert_eq!(gap.trim(), "", "this is in no sentence");
    }
    for gap in gaps(text, &steps::split(text, StepRule::Sentences, None)) {
        assert!(!gap.contains(char::is_alphanumeric) || FORMALITY.is_match(gap), "{gap:?} is in no step");
    }
    let options = ["7", "8", "none of these"].map(String::from);
    let replies = [("Q", &options[..]), ("Q\n<think>\n", &[])].map(|(prompt, options)| {
        let generation = || Generation { text: text.into(), tokens: 1, cut_short: false, ..Generation::default() };
        check_reasoning(
            &ReplyFormat::default().read_from_other_model(prompt.into(), generation(), options, str::to_string),
            options,
        );
        let reasoning = ReplyFormat::default().read_transcript(prompt.into(), generation(), options);
        check_reasoning(&reasoning, options);
        reasoning
    });
    replies.iter().any(|reasoning| reasoning.status == Some(Status::Ok))
}

pub(crate) fn check_reasoning(reasoning: &Reasoning, options: &[String]) {
    let (Reasoning { prompt, text, spans, stated_answer, status, .. }, chain) = (reasoning, reasoning.chain());
    gaps(text, spans);
    for (count, step) in (1..).zip(reasoning.steps()) {
        let span = &spans[count - 1];
        assert!(chain.start <= span.start && span.end <= chain.end, "{step:?} is outside the chain of thought");
        assert!(step[steps::body_start(step)..].contains(|letter: char| !letter.is_whitespace()), "{step:?}");
        assert!(reasoning.steps_without_markers(count).ends_with(step));
        assert!(reasoning.prompt_after_step(count).text().starts_with(&format!("{prompt}{}", &text[..span.end])));
    }
    assert_eq!(reasoning.steps_without_markers(0), "");
    assert!(stated_answer.is_some() || *status != Some(Status::Ok));
    assert!(stated_answer.is_none() || reasoning.after_thinking().is_some(), "an open block states nothing");
    assert_fits(stated_answer.as_ref(), options);
}

/// Asserts that the spans are in order, do not overlap and are trimmed. Returns the text before, between and after
/// them.
fn gaps<'a>(text: &'a str, spans: &[Span]) -> Vec<&'a str> {
    let (mut gaps, mut end) = (Vec::new(), 0);
    for span in spans {
        let inside = &text[span.clone()];
        assert!(end <= span.start && !inside.is_empty() && inside == inside.trim(), "{spans:?}");
        gaps.push(&text[end..span.start]);
        end = span.end;
    }
    gaps.push(&text[end..]);
    gaps
}

/// Asserts that an answer is one of the options, or is free text if the question has no options.
#[track_caller]
pub(crate) fn assert_fits(answer: Option<&Answer>, options: &[String]) {
    match answer {
        Some(Answer::Option(index)) => assert!(*index < options.len(), "option {index} of {options:?}"),
        Some(Answer::Text(text)) => assert!(options.is_empty(), "{text:?} among {options:?}"),
        None => {}
    }
}

fn check_answers(bytes: &[u8]) -> bool {
    let input = String::from_utf8_lossy(bytes);
    let (listed, text) = input.split_once('\n').unwrap_or(("", &input));
    let options: Vec<String> = listed.split_terminator('|').map(String::from).collect();
    let [chosen, written] = [&options[..], &[]].map(|options| {
        let statement = last_statement(text, options)?;
        assert!(text.get(statement.span).is_some());
        assert_fits(statement.answer.as_ref(), options);
        statement.answer
    });
    if let Some(last) = options.len().min(26).checked_sub(1) {
        let restated = last_statement(&format!("{text}\nFinal answer: {}", label(last)), &options);
        assert_eq!(
            restated.and_then(|statement| statement.answer),
            Some(Answer::Option(last)),
            "the last statement wins"
        );
    }
    let stated = if let Some(Answer::Text(value)) = written { Some(value) } else { None };
    let values: Vec<String> = stated.into_iter().chain(leading_answer(text)).collect();
    for value in &values {
        // Several boxes are joined by commas.
        assert!(value.split(", ").all(|part| text.contains(part)), "{value:?}");
        assert!(value.contains(char::is_alphanumeric) && !value.contains('\n'), "{value:?}");
    }
    for value in values.iter().chain(options.first()) {
        assert!(free_answer::same(value, value), "{value:?} is not itself");
        assert!(!(free_answer::same(value, "1") && free_answer::same(value, "2")), "{value:?} is two numbers");
        assert!(
            free_answer::number(value)
                .is_none_or(|number| free_answer::same(value, &number.to_string()) || number.abs() > 1e15),
            "{value:?}"
        );
        for other in options.iter().take(2) {
            assert_eq!(free_answer::same(value, other), free_answer::same(other, value), "{value:?} and {other:?}");
        }
    }
    chosen.is_some()
}
