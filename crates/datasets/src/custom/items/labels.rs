//! L

/// A label without what is put around it: `(B)`, `B.` and `Option B` are `B`.
pub fn bare_label(label: &str) -> &str {
    let after = |word: &str| {
        let rest = label.get(word.len()..).filter(|rest| rest.starts_with([' ', '_', ':']))?;
        label[..word.len()].eq_ignore_ascii_case(word).then_some(rest)
    };
    let label = ["option", "choice", "answer"].into_iter().find_map(after).unwrap_or(label);
    label.trim_start_matches([' ', '_', ':', '(', '[']).trim_end_matches([' ', ')', ']', '.', ':'])
}

/// A whole number, which pandas writes as `2.0` in a column with a gap.
pub fn whole_number(text: &str) -> Option<usize> {
    let (number, fraction) = text.split_once('.').unwrap_or((text, ""));
    number.parse().ok().filter(|_| ["", "0", "00"].contains(&fraction))
}
