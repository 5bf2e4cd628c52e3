//! Splits a model's text into blocks, such as list items, and those into runs of text, bold, code and mathematics.

use domain::parse::steps::{Span, formulas_and_code};

/// A line that is a heading or a list item, or a run of ordinary lines.
#[derive(Debug, PartialEq)]
pub struct Block {
    pub class: &'static str,
    /// A list item's bullet, or its number as the model wrote it.
    pub marker: String,
    /// How deeply a list item is nested.
    pub indent: usize,
    pub inlines: Vec<Inline>,
}

#[derive(Debug, PartialEq)]
pub struct Inline {
    pub kind: InlineKind,
    /// The bytes to show. A formula's span includes its delimiters.
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InlineKind {
    Text,
    Bold,
    Code,
    Formula,
}

const LINES: &str = "line";

impl Block {
    pub fn is_plain(&self) -> bool {
        self.class == LINES && self.inlines.iter().all(|inline| inline.kind == InlineKind::Text)
    }
}

pub fn blocks(text: &str) -> Vec<Block> {
    let atoms = formulas_and_code(text);
    let is_free =
        |at: &usize| atoms.get(atoms.partition_point(|atom| atom.end <= *at)).is_none_or(|atom| atom.start > *at);
    let ends = text.match_indices('\n').map(|(at, _)| at).filter(is_free).map(|at| at + 1).chain([text.len()]);
    let (mut blocks, mut start) = (Vec::<Block>::new(), 0);
    for end in ends {
        let (class, marker, indent, skipped) = opening(&text[start..end]);
        let within =
            &atoms[atoms.partition_point(|atom| atom.end <= start)..atoms.partition_point(|atom| atom.start < end)];
        let inlines = inlines(text, start + skipped..end, within);
        match blocks.last_mut() {
            Some(last) if class == LINES && last.class == LINES => last.inlines.extend(inlines),
            _ => blocks.push(Block { class, marker, indent, inlines }),
        }
        start = end;
    }
    blocks
}

/// A line's class, list marker and depth, and the number of bytes that they take at its start.
fn opening(line: &str) -> (&'static str, String, usize, usize) {
    let rest = line.trim_start_matches([' ', '\t']);
    let Some((first, after)) = rest.split_once(' ').filter(|(_, after)| !after.trim().is_empty()) else {
        return (LINES, String::new(), 0, 0);
    };
    let (indent, skipped) = (((line.len() - rest.len()) / 2).min(4), line.len() - after.len());
    let is_number = |digits: &str| (1..=3).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit());
    match first {
        "#" | "##" | "###" | "####" if after.starts_with(|first: char| !first.is_lowercase()) => {
            ("title", String::new(), 0, skipped)
        }
        // Before a number or a formula, the sign may be an operator, so it stays.
        "-" | "*" if after.starts_with(|first: char| first.is_alphabetic() || first == '*') => {
            ("item", "•".into(), indent, skipped)
        }
        "-" | "*" | "•" => ("item", first.into(), indent, skipped),
        _ if first.strip_suffix(['.', ')']).is_some_and(is_number) => ("item", first.into(), indent, skipped),
        _ => (LINES, String::new(), 0, 0),
    }
}

fn inlines(text: &str, line: Span, atoms: &[Span]) -> Vec<Inline> {
    let is_free =
        |at: &usize| atoms.get(atoms.partition_point(|atom| atom.end <= *at)).is_none_or(|atom| atom.start > *at);
    let stars = text[line.clone()].match_indices("**").map(|(at, _)| line.start + at).filter(is_free);
    // Each boundary is a span to skip or to set apart, with the kind of text that follows it.
    let (mut boundaries, mut open) = (Vec::new(), None);
    for at in stars {
        let (before, after) =
            (text[..at].chars().next_back().unwrap_or(' '), text[at + 2..].chars().next().unwrap_or(' '));
        // In `2**3**4` and `(a)**2`, the asterisks are powers.
        match open {
            Some(start) if !before.is_whitespace() && !after.is_ascii_alphanumeric() => {
                boundaries.extend([(start..start + 2, Some(InlineKind::Bold)), (at..at + 2, Some(InlineKind::Text))]);
                open = None;
            }
            _ if !after.is_whitespace() && !before.is_ascii_alphanumeric() && !")]".contains(before) => open = Some(at),
            _ => {}
        }
    }
    boundaries.extend(atoms.iter().map(|atom| (atom.clone(), None)));
    boundaries.sort_by_key(|(span, _)| span.start);
    let (mut inlines, mut at, mut kind) = (Vec::new(), line.start, InlineKind::Text);
    for (span, next_kind) in boundaries {
        inlines.push(Inline { kind, span: at..span.start });
        at = span.end;
        match next_kind {
            Some(next_kind) => kind = next_kind,
            None => inlines.push(atom(text, span)),
        }
    }
    inlines.push(Inline { kind, span: at..line.end });
    inlines.retain(|inline| !inline.span.is_empty());
    inlines
}

fn atom(text: &str, span: Span) -> Inline {
    match &text[span.clone()] {
        fenced if fenced.starts_with("```") => Inline { kind: InlineKind::Code, span: span.start + 3..span.end - 3 },
        code if code.starts_with('`') => Inline { kind: InlineKind::Code, span: span.start + 1..span.end - 1 },
        _ => Inline { kind: InlineKind::Formula, span },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The blocks as text, with brackets around whatever is rendered.
    fn outline(text: &str) -> String {
        let inline = |Inline { kind, span }: &Inline| match kind {
            InlineKind::Text => text[span.clone()].to_string(),
            _ => format!("[{kind:?} {}]", &text[span.clone()]),
        };
        let block = |block: Block| {
            let body: String = block.inlines.iter().map(inline).collect();
            if block.class == LINES { body } else { format!("<{} {}>{body}", block.class, block.marker) }
        };
        blocks(text).into_iter().map(block).collect()
    }

    #[test]
    fn lists_headings_bold_code_and_mathematics_are_found() {
        for (text, expected) in [
            ("### Step 1\n3. Add **both**, é", "<title >Step 1\n<item 3.>Add [Bold both], é"),
            ("- Half of \\(x^2\\)\n- 5 = 3", "<item •>Half of [Formula \\(x^2\\)]\n<item ->5 = 3"),
            ("So\n$$\n- a**b**\n$$ and `f(x)`", "So\n[Formula $$\n- a**b**\n$$] and [Code f(x)]"),
            (
                "**It is $x$ then** \\boxed{\\frac{1}{2}}.",
                "[Bold It is ][Formula $x$][Bold  then] [Formula \\boxed{\\frac{1}{2}}].",
            ),
        ] {
            assert_eq!(outline(text), expected);
        }
    }

    #[test]
    fn arithmetic_prices_links_and_html_stay_as_they_were_written() {
        for text in [
            "2*3*4 and 2**3**2 and (a)**2 + (b)**2",
            "It costs $5. She has $8, or $5 and $10.",
            "![x](http://example.org/x.png) <img src=x> a_b_c",
            "# of apples is 3\n-5 is less\n\n**unclosed $x",
        ] {
            assert!(blocks(text).iter().all(Block::is_plain), "{text}");
            assert_eq!(outline(text), text);
        }
    }

    #[test]
    fn no_mixture_of_delimiters_loses_a_letter_or_panics() {
        let parts = [
            "**", "$", "$$", "`", "```", "\\(", "\\)", "\\[", "\\]", "\n", "- ", "1. ", "é", " ", "\\boxed{", "}", "# ",
        ];
        for seed in 0..20_000_u64 {
            let pick = |index: u64| parts[(domain::seed::derive(&(seed, index)) % parts.len() as u64) as usize];
            let text: String = (0..8).map(pick).collect();
            assert_eq!(outline(&text).matches('é').count(), text.matches('é').count(), "{text:?}");
        }
    }
}
