//! A table as CSV or LaTeX, in which text stays text.

/// The first row is the header.
pub type Rows = Vec<Vec<String>>;

/// Text that a spreadsheet would run as a formula gets an apostrophe in front. A NUL, at which many readers stop, is
/// replaced.
pub fn inert(text: &str) -> String {
    let is_live =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    format!("{}{}", if is_live { "'" } else { "" }, text.replace('\0', "\u{fffd}"))
}

/// A negative number stays a number.
pub fn csv(rows: &Rows) -> String {
    let field = |text: &String| match if text.parse().is_ok_and(f64::is_finite) { text.clone() } else { inert(text) } {
        text if text.contains([',', ';', '"', '\n', '\r', '\t']) => format!("\"{}\"", text.replace('"', "\"\"")),
        text => text,
    };
    rows.iter().map(|row| row.iter().map(field).collect::<Vec<_>>().join(",") + "\n").collect()
}

pub fn latex(rows: &Rows) -> String {
    // The braces keep a `[` or a `*` from being read as a part of the command before it.
    let cell = |text: &String| format!("{{{}}}", text.chars().map(tex).collect::<String>());
    let mut lines = rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join(" & ") + " \\\\\n");
    let (columns, header) = (rows.iter().map(Vec::len).max().unwrap_or(1), lines.next().unwrap_or_default());
    format!(
        "% Needs \\usepackage{{booktabs}}.\n\\begin{{tabular}}{{{}}}\n\\toprule\n{header}\\midrule\n{}\\bottomrule\n\\end{{tabular}}\n",
        "l".repeat(columns),
        lines.collect::<String>()
    )
}

fn tex(character: char) -> String {
    match character {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{character}"),
        '\\' => "\\textbackslash{}".into(),
        '~' => "\\textasciitilde{}".into(),
        '^' => "\\textasciicircum{}".into(),
        '<' | '>' | '|' => format!("${character}$"),
        '−' => "$-$".into(),
        '≤' => "$\\le$".into(),
        '≥' => "$\\ge$".into(),
        'α' => "$\\alpha$".into(),
        other if other.is_control() => " ".into(),
        other => other.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_run_as_a_formula() {
        let texts = ["=1+1", " @SUM(A1)", "-2 + 3", "+x", "\tx", "1 = 1"];
        assert_eq!(texts.map(inert), ["'=1+1", "' @SUM(A1)", "'-2 + 3", "'+x", "'\tx", "1 = 1"]);
        let rows = vec![["-0.5", "=A1,\"b\"", "a;=1"].map(String::from).into()];
        assert_eq!(csv(&rows), "-0.5,\"'=A1,\"\"b\"\"\",\"a;=1\"\n");
    }

    #[test]
    fn text_cannot_run_as_latex() {
        let rows = vec![vec!["a".into()], vec!["[1] \\input{x} 5% a_b\n\n^^5c".into()]];
        let expected = r"{[1] \textbackslash{}input\{x\} 5\% a\_b  \textasciicircum{}\textasciicircum{}5c} \\";
        assert_eq!(latex(&rows).lines().nth(5), Some(expected));
    }
}
