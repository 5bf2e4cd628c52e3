//! The headings that columns are known by. Each list is in order of preference.

use domain::experiment::custom_dataset::ColumnMapping;

pub const QUESTION: &[&str] = &[
    "question",
    "questionstem",
    "questiontext",
    "questions",
    "stem",
    "problem",
    "query",
    "prompt",
    "ctx",
    "input",
    "goal",
    "sentence",
    "text",
    "q",
];
pub const CONTEXT: &[&str] = &["context", "passage", "article", "paragraph", "story", "premise", "body"];
pub const ID: &[&str] = &["id", "questionid", "qid", "uid", "itemid", "exampleid", "recordid"];
pub const SOLUTION: &[&str] = &["solution", "rationale", "reasoning", "explanation", "cot", "cotcontent"];
pub const GOLD: &[&str] = &[
    "answer",
    "answerkey",
    "correct",
    "correctanswer",
    "correctoption",
    "correctchoice",
    "correctletter",
    "correctindex",
    "rightanswer",
    "finalanswer",
    "gold",
    "goldanswer",
    "goldlabel",
    "goldindex",
    "groundtruth",
];
/// The gold only where no column has a plainer name: beside `answer`, these restate it or mean something else.
pub const FALLBACK_GOLD: &[&str] = &[
    "answerindex",
    "answeridx",
    "answerletter",
    "answerlabel",
    "label",
    "target",
    "key",
    "cop",
    "ans",
    "expected",
    "output",
];
/// Of a column that lists every option.
pub const LIST: &[&str] = &[
    "choices",
    "options",
    "questionchoices",
    "answerchoices",
    "answeroptions",
    "endings",
    "alternatives",
    "candidates",
    "mc1targets",
    "targetscores",
];
/// What comes before the letter or number of a column that holds one option.
pub const OPTION: &[&str] = &[
    "",
    "option",
    "options",
    "opt",
    "op",
    "choice",
    "choices",
    "answer",
    "ans",
    "answerchoice",
    "answeroption",
    "alternative",
    "ending",
    "sol",
];
/// Likewise, of one that holds a wrong option.
pub const WRONG: &[&str] = &["distractor", "incorrectanswer", "incorrect", "wronganswer", "wrong"];

/// What a heading is compared by: `Answer key`, `answer_key` and `answerKey` are one.
pub fn heading_key(heading: &str) -> String {
    heading.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// What sets a column apart from its siblings, as in `option_b` or `choice2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suffix {
    /// From 0.
    Letter(usize),
    Number(usize),
}

/// A key's stem and its mark.
pub fn split_suffix(key: &str) -> Option<(&str, Suffix)> {
    let stem = key.trim_end_matches(|c: char| c.is_ascii_digit());
    match key.bytes().last()? {
        letter @ b'a'..=b'z' => Some((&key[..key.len() - 1], Suffix::Letter(usize::from(letter - b'a')))),
        _ => Some((stem, Suffix::Number(key[stem.len()..].parse().ok()?))),
    }
}

pub fn is_option(key: &str) -> bool {
    !LIST.contains(&key) && key != "ans" && split_suffix(key).is_some_and(|(stem, _)| OPTION.contains(&stem))
}

pub fn is_wrong(key: &str) -> bool {
    WRONG.contains(&key) || split_suffix(key).is_some_and(|(stem, _)| WRONG.contains(&stem))
}

/// Whether the question is in this column, or in a field of it.
pub fn is_question(heading: &str, mapping: &ColumnMapping) -> bool {
    match &mapping.question {
        Some(named) => is_named(heading, named) || is_within(named, heading),
        None => QUESTION.contains(&heading_key(heading).as_str()),
    }
}

pub fn is_named(heading: &str, name: &str) -> bool {
    let normalised = heading_key(heading);
    heading == name.trim() || !normalised.is_empty() && normalised == heading_key(name)
}

/// Whether `name` is a path that begins with `heading`, as `question.stem` is.
pub fn is_within(name: &str, heading: &str) -> bool {
    name.match_indices('.').any(|(dot, _)| is_named(heading, &name[..dot]))
}

pub fn is_known(heading: &str, mapping: &ColumnMapping) -> bool {
    let key = heading_key(heading);
    let is_listed = [QUESTION, CONTEXT, ID, SOLUTION, GOLD, FALLBACK_GOLD, LIST].iter().any(|all| all.contains(&&*key));
    let is_far_letter = matches!(key.as_bytes(), [b'k'..=b'z']);
    is_listed
        || is_option(&key) && !is_far_letter
        || is_wrong(&key)
        || named_columns(mapping).any(|name| is_named(heading, name))
}

/// Every column that the settings name.
pub fn named_columns(mapping: &ColumnMapping) -> impl Iterator<Item = &String> {
    let ColumnMapping { question, context, gold, id, solution, options, .. } = mapping;
    [question, context, gold, id, solution].into_iter().flatten().chain(options.iter().flatten())
}
