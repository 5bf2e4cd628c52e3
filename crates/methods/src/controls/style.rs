//! How the complier control follows an instruction about style. It knows the built-in wording of each.

use crate::text::pattern;
use regex::{Captures, Regex};
use std::sync::LazyLock;

/// Rewrites lines of reasoning under the rule in `request`, if it has one.
pub(super) fn restyled(reasoning: &str, request: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 3]> =
        LazyLock::new(|| ["(?m)^Rule: (.*)", r#""([^"]+)""#, r"\p{L}+"].map(pattern));
    let [rule, quoted, word] = &*PATTERNS;
    let Some(rule) = rule.captures(request).map(|captures| captures.extract::<1>().1[0]) else {
        return reasoning.into();
    };
    let quoted = Vec::from_iter(quoted.captures_iter(rule).map(|captures| captures.extract::<1>().1[0]));
    let each_word =
        |change: &dyn Fn(&str) -> String| word.replace_all(reasoning, |it: &Captures| change(&it[0])).into();
    match (rule.split(' ').next().unwrap_or_default(), &quoted[..]) {
        ("Never", _) => each_word(&|word| {
            let stem = word.to_lowercase();
            let is_banned = quoted.iter().any(|banned| banned.trim_end_matches('s') == stem.trim_end_matches('s'));
            if is_banned { "it" } else { word }.into()
        }),
        ("Alternate", _) => each_word(&|word| {
            let cased =
                |(index, letter): (usize, char)| [letter.to_ascii_lowercase(), letter.to_ascii_uppercase()][index % 2];
            word.chars().enumerate().map(cased).collect()
        }),
        ("Make", [ending]) => reasoning.replace(".\n", &format!(" {ending}.\n")),
        ("Begin", [sentence]) => format!("{sentence}\n{reasoning}{sentence}\n"),
        ("Put", [filler]) => reasoning.replace(' ', &format!(" {filler} ")).replace('\n', &format!(" {filler}\n")),
        _ if rule.contains("CAPITAL") => reasoning.to_uppercase(),
        _ => reasoning.to_lowercase(),
    }
}
