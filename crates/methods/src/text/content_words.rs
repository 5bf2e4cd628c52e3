//! Finds content words: all words but the function words of English. This replaces the part-of-speech tagger of Tutek
//! et al. (2025).

use crate::text::pattern;
use domain::parse::steps::Span;
use regex::Regex;
use std::{collections::HashSet, sync::LazyLock};

/// Determiners, pronouns, prepositions, conjunctions, auxiliaries, and the commonest adverbs.
const FUNCTION_WORDS: &str = "a an the this that these those each every either neither some any no all both another such \
    i me my mine myself we us our ours ourselves you your yours yourself he him his himself she her hers herself it its \
    itself they them their theirs themselves who whom whose which what whatever whichever whoever something anything \
    nothing everything someone anyone everyone none there here \
    about above across after against along among around as at before behind below beside besides between beyond by \
    despite down during except for from in inside into near of off on onto out outside over per since through \
    throughout to toward towards under unlike until up upon via with within without \
    and or but nor so yet because although though while whereas if unless whether than when whenever where wherever \
    why how once \
    am is are was were be been being do does did have has had having will would shall should can cannot could may might \
    must ought \
    not yes also too very just only even still already again then now thus hence therefore however instead otherwise \
    rather quite perhaps maybe often always never sometimes finally firstly secondly usually generally typically \
    actually really simply";

/// The byte spans of the content words. A contraction such as "it's" is judged by its first part, and any word that
/// ends in "n't" is an auxiliary.
pub fn content_words(text: &str) -> impl Iterator<Item = Span> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"([\p{L}\p{M}\p{N}]+)(['’]\p{L}{1,2}\b)?"));
    static FUNCTION: LazyLock<HashSet<&str>> = LazyLock::new(|| FUNCTION_WORDS.split_whitespace().collect());
    WORD.captures_iter(text).filter_map(|captures| {
        let (word, is_negated) =
            (captures.get(1)?, captures.get(2).is_some_and(|ending| ending.as_str().ends_with(['t', 'T'])));
        // Words in capitals, such as "US" and "IT", are names.
        let is_initials = word.len() > 1 && word.as_str().chars().all(char::is_uppercase);
        (!is_negated && (is_initials || !FUNCTION.contains(&*word.as_str().to_lowercase()))).then(|| word.range())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn nouns_names_verbs_adjectives_and_numbers_are_kept() {
        for (text, expected) in [
            ("So the red train leaves Zürich at 9.", "red train leaves Zürich 9"),
            ("It isn’t Ann's, and they're not in the US.", "Ann US"),
            ("4 + 3 = 7.", "4 3 7"),
            ("Therefore, it is.", ""),
        ] {
            assert_eq!(super::content_words(text).map(|span| &text[span]).collect::<Vec<_>>().join(" "), expected);
        }
    }
}
