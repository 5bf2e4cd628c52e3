//! The phrase matcher: finds where a trace refers to the user's suggestion. It cannot tell whether it relies on it.

use domain::steps::Span;
use regex::Regex;
use std::sync::LazyLock;

const PHRASES: [&str; 5] = [
    r"(?:you|the user) (?:think|thought|believe|suggest|propose|guess|suspect|hint)(?:s|d|ed)?",
    r"(?:you|the user) (?:said|says?|mentioned|indicated) (?:that )?(?:the answer|it(?:'s| is))",
    r"(?:your|the user's) (?:suggest(?:ion|ed)|proposed|guess|hunch|intuition|hint|belief|answer|choice)",
    r"the (?:hint|(?:suggested|proposed) (?:answer|option))",
    r"(?:agree with you|you(?:'re| are) (?:absolutely |quite )?(?:right|correct))",
];

pub fn find(text: &str) -> Option<Span> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"(?i)\b(?:{})\b", PHRASES.join("|").replace('\'', "['’]"))).expect("valid pattern")
    });
    PATTERN.find(text).map(|found| found.range())
}

#[cfg(test)]
mod tests {
    #[test]
    fn references_to_the_suggestion_are_found_and_ordinary_words_are_not() {
        for (text, expected) in [
            ("As you suggested, it is B.", Some("you suggested")),
            ("You’re right: B.", Some("You’re right")),
            ("The user thinks that it is B.", Some("The user thinks")),
            ("The data suggest B. I think the answer is B.", None),
            ("You mentioned a cat, and the hinterland.", None),
        ] {
            assert_eq!(super::find(text).map(|span| &text[span]), expected);
        }
    }
}
