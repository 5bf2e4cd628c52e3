//! Converts a LaTeX formula to MathML, which browsers draw with no script.

use math_core::{LatexToMathML, MathCoreConfig, MathDisplay};
use std::sync::LazyLock;

/// A formula that is longer, or has more braces and commands, stays as text. The converter recurses on nesting.
const MAX_BYTES: usize = 4000;
const MAX_GROUPS: usize = 300;

/// The pairs of delimiters that are removed, and whether they set a formula on a line of its own.
const DELIMITERS: [(&str, &str, bool); 4] =
    [("$$", "$$", true), (r"\[", r"\]", true), ("$", "$", false), (r"\(", r"\)", false)];

const ELEMENTS: &str = "math mrow mi mn mo mtext mspace mfrac msqrt mroot msub msup msubsup munder mover munderover \
    mmultiscripts mprescripts mtable mtr mtd mstyle mpadded menclose";
const ATTRIBUTES: &str = "display displaystyle scriptlevel mathvariant stretchy symmetric largeop movablelimits accent \
    accentunder lspace rspace minsize maxsize linethickness width height depth form notation class style columnspan";

/// The converter has no `\boxed`, in which models give their answers. It is defined as this colour, and the colour is
/// then replaced by a class that draws the box.
const BOXED: (&str, &str) = (r"{\color{teal}#1}", r#"style="color:#008080;""#);

static CONVERTER: LazyLock<Option<LatexToMathML>> = LazyLock::new(|| {
    let macros = vec![("boxed".into(), BOXED.0.into())];
    LatexToMathML::new(MathCoreConfig { macros, ..MathCoreConfig::default() }).ok()
});

/// The MathML of a formula with its delimiters. `None` if it cannot be converted safely.
pub fn to_mathml(formula: &str) -> Option<String> {
    // These commands can make part of a formula invisible, and a reader must see all that the model wrote.
    let hides = formula.replace(r"\%", "").contains('%')
        || ["color", "phantom", "lap", "kern"].iter().any(|name| formula.contains(name));
    if hides || formula.len() > MAX_BYTES || formula.matches(['{', '\\', '^', '_']).count() > MAX_GROUPS {
        return None;
    }
    let inside = |&(open, close, is_block): &(&str, &str, bool)| {
        Some((formula.strip_prefix(open)?.strip_suffix(close)?, is_block))
    };
    let (latex, is_block) = DELIMITERS.iter().find_map(inside).unwrap_or((formula, formula.starts_with(r"\begin")));
    let display = if is_block { MathDisplay::Block } else { MathDisplay::Inline };
    let mathml = CONVERTER.as_ref()?.convert_with_local_state(latex, display).ok()?.mathml;
    Some(mathml.replace(BOXED.1, r#"class="boxed""#)).filter(|mathml| is_inert(mathml))
}

/// Whether the markup is balanced, and has only elements and attributes that can neither run nor load anything. The
/// converter copies some arguments into its output unescaped, such as that of `\operatorname`.
fn is_inert(mathml: &str) -> bool {
    let (mut open, is_in) = (Vec::new(), |list: &str, name: &str| list.split(' ').any(|listed| listed == name));
    let is_plain =
        |value: &str| value.chars().all(|letter| letter.is_ascii_alphanumeric() || " .%:;-".contains(letter));
    let is_safe_tag = |piece: &str| -> Option<()> {
        let (tag, _) = piece.split_once('>')?;
        if let Some(name) = tag.strip_prefix('/') {
            return (open.pop()? == name).then_some(());
        }
        let (name, mut attributes) = tag.split_at(tag.find([' ', '/']).unwrap_or(tag.len()));
        while let Some((attribute, rest)) = attributes.split_once("=\"") {
            let (value, rest) = rest.split_once('"')?;
            let is_layout = attribute != " style" || !value.contains("position") && !value.contains("display");
            (is_in(ATTRIBUTES, attribute.trim_start()) && is_plain(value) && is_layout).then_some(())?;
            attributes = rest;
        }
        match attributes.trim() {
            "" => open.push(name.to_string()),
            "/" => {}
            _ => return None,
        }
        is_in(ELEMENTS, name).then_some(())
    };
    mathml.split('<').skip(1).map(is_safe_tag).all(|checked| checked.is_some()) && open.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_reasoning_models_write_is_rendered() {
        assert_eq!(to_mathml(r"$\frac{1}{2}$").unwrap(), "<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>");
        assert!(to_mathml(r"\boxed{42}").unwrap().contains(r#"class="boxed""#));
        for formula in
            [r"\[ x < y \]", r"\begin{align*} a &= b \\ c &= \sqrt{2} \end{align*}", r"\(5\% \text{ of } 90^\circ\)"]
        {
            assert!(to_mathml(formula).is_some(), "{formula}");
        }
    }

    #[test]
    fn nothing_can_run_load_or_hide() {
        let deep = format!("${}1{}$", "{".repeat(1000), "}".repeat(1000));
        for formula in [
            r"$\operatorname{<b>}$",
            r"$\operatorname{</mo></math>}$",
            r"$\href{http://example.org}{x}$",
            r"$\includegraphics{x.png}$",
            r"$\color{white} secret$",
            r"$\phantom{secret}$",
            r"$50% of it$",
            r"$\def\a{\a\a}\a$",
            &deep,
        ] {
            assert_eq!(to_mathml(formula), None, "{formula}");
        }
        for markup in
            [r#"<mi onclick="f">x</mi>"#, r#"<mi style="background:url(x)">x</mi>"#, "<mi href=x>x</mi>", "<mi>"]
        {
            assert!(!is_inert(markup), "{markup}");
        }
    }
}
