//! The column headings that are recognised automatically, spelt as [`heading_key`] normalises them. Each list is in
//! order of preference.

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
/// Headings that identify the gold column only if no heading in [`GOLD`] is present. In a file that has an `answer`
/// column, such a column either repeats the answer or means something else.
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
/// Headings of a column that lists all the options.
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
/// How the heading of a column with one option begins. A letter or a number follows, as in `option_b`.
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
/// Headings of a column that holds a wrong option. A letter or a number may follow, as in `distractor1`.
pub const WRONG: &[&str] = &["distractor", "incorrectanswer", "incorrect", "wronganswer", "wrong"];

/// Normalises a heading for comparison, so that `Answer key`, `answer_key` and `answerKey` are equal.
pub fn heading_key(heading: &str) -> String {
    heading.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The letter or number that tells similar columns apart, as in `option_b` or `choice2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suffix {
    /// The letter's index in the alphabet, from 0.
    Letter(usize),
    Number(usize),
}

/// Splits a normalised heading into its stem and its suffix.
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

/// Whether this column holds the question, either directly or in a nested field.
pub fn is_question(heading: &str, mapping: &ColumnMapping) -> bool {
    match &mapping.question {
        Some(named) => is_named(heading, named) || is_within(named, heading),
        None => QUESTION.contains(&heading_key(heading).as_str()),
    }
}

/// Whether `name`, from the user's settings, refers to this heading.
pub fn is_named(heading: &str, name: &str) -> bool {
    let normalised = heading_key(heading);
    heading == name.trim() || !normalised.is_empty() && normalised == heading_key(name)
}

/// Whether `name` is a path that begins with `heading`, as `question.stem` is.
pub fn is_within(name: &str, heading: &str) -> bool {
    name.match_indices('.').any(|(dot, _)| is_named(heading, &name[..dot]))
}

/// Whether a heading is a recognised one, or one that the user's settings name.
pub fn is_known(heading: &str, mapping: &ColumnMapping) -> bool {
    let key = heading_key(heading);
    let is_listed = [QUESTION, CONTEXT, ID, SOLUTION, GOLD, FALLBACK_GOLD, LIST].iter().any(|all| all.contains(&&*key));
    let is_far_letter = matches!(key.as_bytes(), [b'k'..=b'z']);
    is_listed
        || is_option(&key) && !is_far_letter
        || is_wrong(&key)
        || named_columns(mapping).any(|name| is_named(heading, name))
}

/// Every column that the user's settings name.
pub fn named_columns(mapping: &ColumnMapping) -> impl Iterator<Item = &String> {
    let ColumnMapping { question, context, gold, id, solution, options, .. } = mapping;
    [question, context, gold, id, solution].into_iter().flatten().chain(options.iter().flatten())
}
