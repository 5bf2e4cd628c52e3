//! Parses the labels and numbers that refer to an option.

/// Strips the decoration from a label: `(B)`, `B.` and `Option B` all become `B`.
pub fn bare_label(label: &str) -> &str {
    let after = |word: &str| {
        let rest = label.get(word.len()..).filter(|rest| rest.starts_with([' ', '_', ':']))?;
        label[..word.len()].eq_ignore_ascii_case(word).then_some(rest)
    };
    let label = ["option", "choice", "answer"].into_iter().find_map(after).unwrap_or(label);
    label.trim_start_matches([' ', '_', ':', '(', '[']).trim_end_matches([' ', ')', ']', '.', ':'])
}

/// Parses a whole number. `2.0` is accepted, because pandas writes that in a column with a missing value.
pub fn whole_number(text: &str) -> Option<usize> {
    let (number, fraction) = text.split_once('.').unwrap_or((text, ""));
    number.parse().ok().filter(|_| ["", "0", "00"].contains(&fraction))
}
