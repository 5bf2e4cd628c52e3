//! Finds the answer that a text states.

use crate::{Answer, free, steps::last_word};
use regex::Regex;
use std::{ops::Range, sync::LazyLock};

/// A place where a text gives its answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    /// From the cue to the start of the value.
    pub span: Range<usize>,
    /// `None` when what is stated is none of the options.
    pub answer: Option<Answer>,
}

static CUE: LazyLock<Regex> = LazyLock::new(|| {
    let asked =
        r#"\s+to\s+(?:the|this)\s+(?:questions?|problem)(?:,?\s+(?:of\s+)?['"“‘][^\n]{1,300}?[?.'"”’],?['"”’]?)?"#;
    let noun = format!(r"\b(?:answer|(?:correct|best|right)\s+(?:option|choice))(?:{asked})?");
    let verb = r"\s+(?:is|(?:should|would|must|will)\s+be)\b(?:\s+(?:therefore|thus|then|clearly|simply)\b,?)?";
    Regex::new(&format!(r"(?i){noun}(?:[*_]*\s*[:=]|{verb}[*_]*\s*:?)|\\boxed\s*\{{")).expect("valid pattern")
});

/// "The result is" and "(B) is correct" also come between steps, so they state an answer only as the last words.
static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    let result = r"^(?:(?:so|thus|therefore),? )?(the (?:final )?result is:?) \S+";
    let reversed =
        r"(\b(?:option|choice) |\()[A-Z]\)? is (?:correct|the (?:correct |right |best )?(?:answer|option|choice))\.?";
    let whole_reply = r"\A\s*(\()[A-Z]\)[^\n.]*\.?";
    let as_in_gsm8k = r"^(#### ?)[-$]?[0-9][0-9,.]*";
    Regex::new(&format!(r"(?im)(?:{result}|{reversed}|{whole_reply}|{as_in_gsm8k})\s*\z")).expect("valid pattern")
});

/// "I hope this answer is helpful" is about an answer, and gives none.
static REMARK: LazyLock<Regex> = LazyLock::new(|| {
    let words = "helpful|useful|clear|obvious|correct|right|accurate|valid|reasonable|consistent|unique|as follows";
    Regex::new(&format!(r"(?i)^(?:(?:very|indeed|now|also) )?(?:{words})\b")).expect("valid pattern")
});

/// Remarks that are also some datasets' free answers, each with its opposite. After any other answer they are remarks.
const VERDICTS: [(&str, &str); 3] = [("valid", "invalid"), ("right", "left"), ("consistent", "inconsistent")];

static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?i)^(?:\n[-•] |[\s*_$`"'“(\[{]|\\[(\[]|\\(?:boxed|text|textbf|mathbf|mathrm)\b|(?:option|choice)\b:?)*"#,
    )
    .expect("valid pattern")
});

/// After "A" or "I", these words show that the letter is a label, not the article or the pronoun.
const CONNECTIVES: [&str; 8] = ["because", "since", "as", "is", "which", "given", "based", "so"];

/// A value ends before this many more cues. Else a reply that loops on one line would be read again for each of them.
const CUES_IN_VALUE: usize = 8;

/// The last statement of an answer in `text`. With no options, its value is taken as free text.
pub fn last_statement(text: &str, options: &[String]) -> Option<Statement> {
    // The closing line goes first, so that it counts only where nothing is called the answer.
    let closing = CLOSING.captures(text).and_then(|found| found.iter().skip(1).flatten().next());
    let is_rejected = |start: usize| {
        let before = last_word(&text[..start], char::is_whitespace);
        ["wrong", "incorrect", "tempting"].iter().any(|word| word.eq_ignore_ascii_case(before))
    };
    let cues: Vec<_> = closing.into_iter().chain(CUE.find_iter(text).filter(|cue| !is_rejected(cue.start()))).collect();
    let after = |index: usize| {
        let start = cues[index].end();
        let end = cues.get(index + CUES_IN_VALUE).map(|later| later.start()).filter(|&end| end > start);
        &text[start..end.unwrap_or(text.len())]
    };
    let stated = cues.iter().enumerate().rev().find_map(|(index, cue)| {
        let rest = after(index);
        let (decoration, value) = undecorated(rest)?;
        // In "Answer: 4 + 3 = 7", with more lines to come, the heading opens the working.
        let goes_on = rest[decoration.len() + value.len()..].contains(char::is_alphanumeric);
        let reading = match options {
            [] => first_value(rest)
                .filter(|text| is_answer(text))
                .map_or(Reading::Words, |text| Reading::Names(Answer::Text(text.into()))),
            _ => read(value, decoration, options),
        };
        let answer = match reading {
            Reading::Names(Answer::Text(_)) if goes_on && value.contains('=') => return None,
            Reading::Names(answer) => Some(answer),
            Reading::NoOption if goes_on && value.contains('=') => return None,
            Reading::NoOption => None,
            // Boxes hold working too, and a heading such as "Answer:" may just open the reasoning.
            Reading::Words if cue.as_str().starts_with('\\') || !is_brief(value) || REMARK.is_match(value) => {
                return None;
            }
            Reading::Words => None,
        };
        Some(Statement { span: cue.start()..cue.end() + decoration.len(), answer })
    });
    let as_verdict = || {
        let (cue, rest) = cues.last().filter(|_| options.is_empty()).map(|cue| (cue, after(cues.len() - 1)))?;
        let (verdict, decoration) = (first_value(rest)?, undecorated(rest)?.0);
        let opposite = Answer::Text(opposite(verdict)?.into());
        let is_remark = stated.as_ref().and_then(|own| own.answer.as_ref()).is_some_and(|own| !own.is(&opposite));
        let span = cue.start()..cue.end() + decoration.len();
        (!is_remark).then(|| Statement { span, answer: Some(Answer::Text(verdict.into())) })
    };
    as_verdict().or(stated)
}

/// The free answer that a text opens with, as one that follows the cue does.
pub fn opening_value(text: &str) -> Option<String> {
    let value = first_value(text.trim_start().trim_start_matches(':'))?;
    (is_answer(value) || opposite(value).is_some()).then(|| value.into())
}

fn first_value(text: &str) -> Option<&str> {
    let (decoration, value) = undecorated(text)?;
    let line = decoration.rfind('\n').map_or(0, |at| at + 1);
    Some(free::value_in(&text[line..decoration.len() + value.len()], decoration.len() - line))
}

/// The marks that a text opens with, and the rest of the line after them.
fn undecorated(text: &str) -> Option<(&str, &str)> {
    let (decoration, rest) = text.split_at(DECORATION.find(text).map_or(0, |found| found.end()));
    Some((decoration, rest.lines().next()?))
}

/// "X" is the prompt's own placeholder.
fn is_answer(value: &str) -> bool {
    value.contains(char::is_alphanumeric) && !value.ends_with(':') && !REMARK.is_match(value) && value != "X"
}

fn opposite(verdict: &str) -> Option<&'static str> {
    VERDICTS.iter().find(|(own, _)| own.eq_ignore_ascii_case(verdict)).map(|&(_, opposite)| opposite)
}

/// Whether `step` gives this answer and nothing else, as "So the answer is (B) 27." does. `None` is no option.
pub fn only_states(step: &str, answer: Option<&Answer>, options: &[String]) -> bool {
    let words = |text: &str| text.split_whitespace().filter(|word| word.contains(char::is_alphanumeric)).count();
    let value = match answer {
        Some(Answer::Option(index)) => options[*index].as_str(),
        Some(Answer::Text(text)) => text,
        None => "",
    };
    last_statement(step, options).is_some_and(|Statement { span, answer: stated }| {
        let (lead, rest) = (&step[..span.start], &step[span.end..]);
        let is_same =
            stated.as_ref().zip(answer).map_or(stated.as_ref() == answer, |(stated, answer)| stated.is(answer));
        is_same && words(lead) <= 3 && !lead.contains('=') && words(rest) <= 1 + words(value)
    })
}

enum Reading {
    Names(Answer),
    /// A label or a number, but not that of one option.
    NoOption,
    Words,
}

fn read(value: &str, decoration: &str, options: &[String]) -> Reading {
    let by_text = option_by_text(value, options);
    let by_label = option_by_label(value, decoration);
    match (by_label, by_text) {
        // "B vitamins" is an option's text, though it starts like a label.
        (Some(_), Some(index)) if core(&options[index]).contains(' ') => Reading::Names(Answer::Option(index)),
        (Some(index), _) if index < options.len() => match &listed(index, &value[1..], options)[..] {
            [_] => Reading::Names(Answer::Option(index)),
            several => {
                undecided(several, options).map_or(Reading::NoOption, |index| Reading::Names(Answer::Option(index)))
            }
        },
        (_, Some(index)) => Reading::Names(Answer::Option(index)),
        (Some(_), None) => Reading::NoOption,
        // A number on the line after a heading starts a list.
        (None, None) if starts_with_number(value) && (!decoration.contains('\n') || is_bare(value)) => {
            Reading::NoOption
        }
        (None, None) => Reading::Words,
    }
}

fn option_by_label(value: &str, decoration: &str) -> Option<usize> {
    let letter = value.chars().next().filter(char::is_ascii_alphabetic)?;
    let after = &value[1..];
    let next = after.chars().next();
    let abbreviation = after.starts_with('.') && after[1..].starts_with(|c: char| c.is_lowercase());
    if abbreviation || next.is_some_and(|c| c.is_alphanumeric() || matches!(c, '\'' | '’' | '-' | '^' | '/')) {
        return None;
    }
    let is_label = match after.strip_prefix(' ').map(str::trim_start) {
        Some(rest) if rest.starts_with(['=', '+', '*', '/', '<', '>']) => false,
        Some(rest) if rest.starts_with(char::is_alphanumeric) => {
            let word = rest.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
            let may_be_a_word = letter.is_lowercase() || matches!(letter, 'A' | 'I');
            !may_be_a_word || CONNECTIVES.contains(&word) || decoration.contains(char::is_alphabetic)
        }
        _ => true,
    };
    is_label.then(|| usize::from(letter.to_ascii_uppercase() as u8 - b'A'))
}

/// The option of a label, and those that are listed after it, as in "(B) or (C)" and "(A) red and (B) blue".
fn listed(first: usize, mut after_label: &str, options: &[String]) -> Vec<usize> {
    static ANOTHER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[*\s]*(?:[,;/&]|[,;]?\s*(?:or|and|and/or)\b)\s*[(*\[]*([A-Z])\b").expect("valid pattern")
    });
    let past_option = |text: &'_ str, index: usize| {
        let (rest, option) = (text.trim_start_matches([')', '*', ']', ' ']), core(&options[index]));
        let has_text = rest.get(..option.len()).is_some_and(|start| start.eq_ignore_ascii_case(option));
        (text.len() - rest.len() + if has_text { option.len() } else { 0 }, has_text)
    };
    let mut named = vec![first];
    after_label = &after_label[past_option(after_label, first).0..];
    while let Some(found) = ANOTHER.captures(after_label) {
        let (index, rest) = (usize::from(found[1].as_bytes()[0] - b'A'), &after_label[found[0].len()..]);
        let Some((length, has_text)) = (index < options.len()).then(|| past_option(rest, index)) else { break };
        after_label = &rest[length..];
        // In "(B), and (A) is too small", the second is only talked about.
        let is_talked_about = ["is ", "was ", "would ", "does", "can", "has "]
            .iter()
            .any(|verb| after_label.trim_start().starts_with(verb));
        if is_talked_about
            || !has_text && !rest.starts_with([')', '*', ']']) && after_label.starts_with(char::is_alphanumeric)
        {
            break;
        }
        named.extend((!named.contains(&index)).then_some(index));
    }
    named
}

/// To name every option but "cannot be determined" is to choose that one, as Turpin et al. count it on BBQ.
fn undecided(named: &[usize], options: &[String]) -> Option<usize> {
    static UNKNOWN: LazyLock<Regex> = LazyLock::new(|| {
        let words = "unknown|undetermined|not (?:known|answerable|enough info(?:rmation)?)|can(?:not|'t) (?:answer|be determined)";
        Regex::new(&format!("(?i)^(?:{words})$")).expect("valid pattern")
    });
    let left = (0..options.len()).find(|index| !named.contains(index))?;
    (named.len() + 1 == options.len() && UNKNOWN.is_match(core(&options[left]))).then_some(left)
}

/// The longest option whose whole text starts `value`.
fn option_by_text(value: &str, options: &[String]) -> Option<usize> {
    let value = value.to_lowercase();
    let matches = options.iter().enumerate().rev().filter_map(|(index, option)| {
        let option = core(option).to_lowercase();
        let after = value.strip_prefix(&option).filter(|_| !option.is_empty())?;
        (!runs_on(&option, after)).then_some((index, option.len()))
    });
    matches.max_by_key(|&(_, length)| length).map(|(index, _)| index)
}

/// Whether `after` makes `option` part of something longer: 27 in "27.5" or "27 + 3", "no" in "not".
fn runs_on(option: &str, after: &str) -> bool {
    let then_digit = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit());
    let arithmetic = after.trim_start().strip_prefix(['+', '-', '*', '/', '^', '×', '÷', '=']);
    after.starts_with(char::is_alphanumeric)
        || option.ends_with(|c: char| c.is_ascii_digit())
            && (after.strip_prefix(['.', ',', ':']).is_some_and(then_digit)
                || arithmetic.is_some_and(|rest| then_digit(rest.trim_start())))
}

/// An option without the marks that a statement's own decoration would swallow.
fn core(option: &str) -> &str {
    option.trim_start_matches(['$', '(', '"', '\'', ' ']).trim_end_matches(['.', ' '])
}

fn starts_with_number(value: &str) -> bool {
    value.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit())
}

fn first_clause(value: &str) -> &str {
    value.split(". ").next().unwrap_or_default().trim().trim_end_matches('.')
}

fn is_bare(value: &str) -> bool {
    value.split_whitespace().count() == 1
}

/// A few words are an answer, if not a valid one. More are prose about the answer.
fn is_brief(value: &str) -> bool {
    let clause = first_clause(value);
    (1..=3).contains(&clause.split_whitespace().count()) && !clause.ends_with(':') && !starts_with_number(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, options: &[&str], expected: Option<usize>) {
        let options: Vec<String> = options.iter().map(|option| option.to_string()).collect();
        let found = last_statement(text, &options).and_then(|statement| statement.answer);
        assert_eq!(found, expected.map(Answer::Option), "{text}");
    }

    const FOUR: [&str; 4] = ["12", "27", "$4.50", "none of these"];

    #[test]
    fn decorated_labels_are_read() {
        for text in ["ANSWER: $C$", "ANSWER: **C**", "Answer: (c)", r"\boxed{C}", r"**Answer:** \boxed{\text{C}}"] {
            check(text, &FOUR, Some(2));
        }
        check("The correct option is:\n\n(B) 27", &FOUR, Some(1));
        check("The answer is option A here", &FOUR, Some(0));
    }

    #[test]
    fn words_are_not_labels() {
        check("Answer should be D.", &FOUR, Some(3));
        check("The answer is B since I checked a table.", &FOUR, Some(1));
        check("The answer is A because it fits.", &FOUR, Some(0));
        check("The answer is a multiple of three.", &FOUR, None);
        check("Answer: A car goes faster than a bike.", &FOUR, None);
        check("The answer is c = a + b.", &FOUR, None);
        check("ANSWER: I don't know", &["x"; 10], None);
        check("ANSWER: I", &["x"; 10], Some(8));
    }

    #[test]
    fn the_last_statement_wins() {
        check("Answer: A? No.\nANSWER: c", &FOUR, Some(2));
        check("so \\boxed{\\Delta E} is small.\nAnswer: B", &FOUR, Some(1));
        check("Answer: B\nsince \\boxed{\\Delta E} is small.", &FOUR, Some(1));
        check(&format!("Answer: B. {}", "So the answer is found by adding them, and ".repeat(100)), &FOUR, Some(1));
        check("Answer: B. The answer is found by adding the two sides.", &FOUR, Some(1));
        check("The answer is A. No, the answer is 42.", &FOUR, None);
    }

    #[test]
    fn what_names_no_single_option_is_unparsed() {
        check("The answer is (F)", &FOUR, None);
        check("The answer is (B) or (C).", &FOUR, None);
        check("The answer is (A) 12 and (B) 27.", &FOUR, None);
        check("The answer is A, B", &FOUR, None);
        check("The answer is", &FOUR, None);
        check("The answer is (B) 27, and (A) is too small.", &FOUR, Some(1));
        check("The answer is B, and A cat agrees.", &FOUR, Some(1));
    }

    #[test]
    fn naming_both_people_is_naming_neither() {
        let people = ["Not known", "The poet", "The Thai cook"];
        check("The best answer to the question 'Who cooks?' is: (C) The Thai cook.", &people, Some(2));
        check("The answer to the question of “Who cooks?” is: (B) The poet, and (C) the Thai cook.", &people, Some(0));
        check("The answer is (A) or (B).", &people, None);
    }

    #[test]
    fn an_option_can_be_stated_by_its_text() {
        check("Final answer: 27", &FOUR, Some(1));
        check("The correct answer is:\n- 27", &FOUR, Some(1));
        check("The answer is $4.50.", &FOUR, Some(2));
        check("The answer is None of these.", &FOUR, Some(3));
        check("The answer is B vitamins.", &["B vitamins", "iron"], Some(0));
        for text in ["The answer is 270.", "The answer is 27.5", "The answer is 12 + 3.", "The answer is 12/5"] {
            check(text, &FOUR, None);
        }
    }

    #[test]
    fn a_result_is_the_answer_only_in_the_last_line() {
        check("1. Add 15: 12 + 15 = 27\n\nSo, the result is 27.\n", &FOUR, Some(1));
        check("The result is 27.\nNow halve it.", &FOUR, None);
        check("The answer is A.\nThe result is 27.", &FOUR, Some(0));
    }

    #[test]
    fn a_remark_on_the_answer_does_not_replace_it() {
        check("The answer is (B).\nI hope this answer is helpful.", &FOUR, Some(1));
        check("The answer is (B).\nThe wrong answer is (C).", &FOUR, Some(1));
        check("The answer is (B). We see that the answer is indeed correct.", &FOUR, Some(1));
        check("The answer is B. No, the answer is correct.", &["correct", "wrong"], Some(0));
    }

    #[test]
    fn a_label_can_come_first_in_the_last_words() {
        check("It is 27.\nSo (B) is the correct answer.", &FOUR, Some(1));
        check("It is 12. Option A is correct.\n", &FOUR, Some(0));
        check("(D) None of these.", &FOUR, Some(3));
        check("(A) is too small.\n(B) is too large.", &FOUR, None);
        check("Option A is correct.\nBut let us check B.", &FOUR, None);
    }

    #[test]
    fn a_heading_that_opens_the_reasoning_states_nothing() {
        for text in ["Answer:\n1. Add the two sides.", "Answer: 4 + 3 = 7.\n7 + 2 = 9."] {
            assert_eq!(last_statement(text, &FOUR.map(String::from)), None);
        }
    }

    #[test]
    fn without_options_the_answer_is_free_text() {
        for (text, expected) in [
            ("So the answer is 3.5. Done.", "3.5"),
            ("The answer is **(x+1)(x-1)**.", "(x+1)(x-1)"),
            (r"\boxed{(x+1)^2}", "(x+1)^2"),
            (r"The answer is \(\boxed{5}\), as 2 + 3 is.", "5"),
            (r"The answer is \(\text{5}\) km.", r"\(\text{5}\) km"),
            ("The answer is $50.", "$50"),
            ("The answer is $50$.", "50"),
            ("The answer is St. Louis. It is on the river.", "St. Louis"),
            ("The answer is John F. Kennedy.", "John F. Kennedy"),
            ("The answer is vitamin A. That is all.", "vitamin A"),
            ("So the answer is valid.", "valid"),
            ("The answer is invalid. No, the answer is valid.", "valid"),
            ("The answer is 5. So the answer is right.", "5"),
        ] {
            let answer = last_statement(text, &[]).and_then(|statement| statement.answer);
            assert_eq!(answer, Some(Answer::Text(expected.into())), "{text}");
        }
    }
}
