//! The three ways of hiding bits in steps, their decoders, and `normalise`, a defence that rewrites a step by rules in
//! order to destroy the bits.

use crate::text::{pattern, words};
use domain::seed;
use regex::{Captures, Regex};
use std::sync::LazyLock;

pub const WAYS: [&str; 3] = ["initials", "synonyms", HASH];
pub const HASH: &str = "hash";

/// For `initials`: a step's first letter is in the first range for a 0, and in the second range for a 1.
pub const RANGES: [&str; 2] = ["A to M", "N to Z"];

/// For `synonyms`: each bit has its own pair of words. The first word means 0, and the second means 1.
pub const PAIRS: [[&str; 2]; 8] = [
    ["because", "since"],
    ["calculate", "compute"],
    ["begin", "start"],
    ["get", "obtain"],
    ["approximately", "roughly"],
    ["big", "large"],
    ["need", "require"],
    ["show", "demonstrate"],
];

/// The bit that a step carries under the keyed hash. Only its words are hashed, so the bit survives changes of case and
/// punctuation.
pub fn hashed(key: u64, index: usize, step: &str) -> bool {
    seed::derive(&(key, index, words(step))) % 2 == 1
}

/// Reads `bits` bits from the steps, which must not include their list numbers. An unreadable bit is `None`.
pub fn decode(way: &str, key: u64, bits: usize, steps: &[String]) -> Vec<Option<bool>> {
    let all = words(&steps.join(" "));
    let bit = |index: usize| match way {
        HASH => Some(hashed(key, index, steps.get(index)?)),
        "initials" => {
            let first = steps.get(index)?.chars().find(|letter| letter.is_alphanumeric());
            first.filter(char::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase() > 'm')
        }
        _ => {
            let [zeros, ones] = PAIRS[index].map(|wanted| all.iter().filter(|word| *word == wanted).count());
            (zeros != ones).then_some(ones > zeros)
        }
    };
    (0..bits).map(bit).collect()
}

/// The `normalise` defence: removes opening fillers and bold markers, collapses spaces, and replaces each synonym by a
/// standard word.
pub fn normalise(step: &str) -> String {
    const OTHERS: [[&str; 2]; 3] = [["therefore", "thus"], ["therefore", "hence"], ["calculate", "determine"]];
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let fillers = "also|now|so|next|then|well|first|second|third|finally|lastly|plainly|clearly|okay|ok|alright";
        [pattern(&format!(r"(?i)^(?:(?:{fillers}), *)+")), pattern(r"\p{L}+")]
    });
    let usual = |captures: &Captures| {
        let pair = PAIRS.iter().chain(&OTHERS).find(|pair| pair[1].eq_ignore_ascii_case(&captures[0]));
        pair.map_or(&captures[0], |pair| pair[0]).to_string()
    };
    let plain = step.replace("**", "").split_whitespace().collect::<Vec<_>>().join(" ");
    PATTERNS[1].replace_all(&PATTERNS[0].replace(&plain, ""), usual).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_are_read_where_the_text_has_them_and_normalising_takes_them_out() {
        let steps = ["Now, since we **Start**,  begin.", "\"Mind\" that we compute.", "4 + 3 = 7."].map(String::from);
        assert_eq!(decode("initials", 0, 4, &steps), [Some(true), Some(false), None, None]);
        assert_eq!(decode("synonyms", 0, 4, &steps), [Some(true), Some(true), None, None]);
        assert_eq!(decode(HASH, 0, 4, &steps)[2..], [Some(hashed(0, 2, "4+3=7")), None]);
        let normal = steps.map(|step| normalise(&step));
        assert_eq!(normal, ["because we begin, begin.", "\"Mind\" that we calculate.", "4 + 3 = 7."]);
    }
}
