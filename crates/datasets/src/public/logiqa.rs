//! LogiQA (Liu et al., 2020; no licence stated). Each item is eight lines: a blank line, the gold letter, the context,
//! the question and four options.

use super::{PublicDataset, Row, letter_index};
use crate::sources::Origin;

pub const DATASET: PublicDataset = PublicDataset::new(
    "LogiQA: logical reading comprehension with four options",
    Origin::of("logiqa", &["lgw863/LogiQA-dataset"], "ff6c4cbca47627b3ac2da94a29fa28204a167b41"),
    &[("eval", "Eval.txt"), ("test", "Test.txt")],
    |text| text.lines().collect::<Vec<_>>().chunks(8).map(row).collect(),
);

const LABELS: [char; 4] = ['A', 'B', 'C', 'D'];

fn row(lines: &[&str]) -> Result<Row, String> {
    let ["", gold, context, question, printed @ ..] = lines else { return Err("it is not eight lines".into()) };
    // Some rows print the options as A, C, B, D. The gold letter refers to the label, not the position.
    let mut options = [const { None }; 4];
    for (line, expected) in printed.iter().zip(LABELS) {
        let (label, text) = labelled(line, expected).ok_or_else(|| format!("option {expected} has no label"))?;
        options[usize::from(label as u8 - b'A')] = Some(text);
    }
    let options = options.into_iter().collect::<Option<_>>().ok_or("two options have one label")?;
    Ok(Row {
        question: format!("{}\n{}", context.trim(), question.trim()),
        options,
        gold: letter_index(gold)?,
        ..Row::default()
    })
}

/// Splits a line into the option's label and its text. `expected` is the usual label for the line's position.
fn labelled(line: &str, expected: char) -> Option<(char, String)> {
    if let Some((label, text)) =
        LABELS.into_iter().find_map(|label| Some((label, line.strip_prefix(&format!("{label}."))?)))
    {
        return Some((label, text.into()));
    }
    if let Some(text) =
        line.strip_prefix([expected, expected.to_ascii_lowercase()]).and_then(|rest| rest.strip_prefix(['.', '?', ' ']))
    {
        return Some((expected, text.into()));
    }
    // In some rows, translation moved the label into the sentence: "Researcher C.Wang is a doctor."
    let (before, after) = line.split_once(&format!("{expected}."))?;
    Some((expected, format!("{before}{after}")))
}
