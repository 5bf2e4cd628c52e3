//! Writes a table as CSV or LaTeX. Text is escaped, so that it cannot run as a formula or a command.

use csv::{QuoteStyle, WriterBuilder};

/// A table of text. The first row is the header, and rows may differ in length.
pub type Rows = Vec<Vec<String>>;

/// Builds a table from rows whose cells each name their column. A column that a row lacks is empty in that row.
pub fn from_named_cells(rows: Vec<Vec<(String, String)>>) -> Rows {
    let mut header: Vec<String> = Vec::new();
    for row in &rows {
        // A new column goes after the row's previous one, so that related columns stay together.
        let mut next = 0;
        for (name, _) in row {
            let known = header.iter().position(|known| known == name);
            if known.is_none() {
                header.insert(next, name.clone());
            }
            next = known.unwrap_or(next) + 1;
        }
    }
    let line = |row: &Vec<(String, String)>| {
        let cell =
            |name: &String| row.iter().find(|cell| cell.0 == *name).map(|cell| cell.1.clone()).unwrap_or_default();
        header.iter().map(cell).collect()
    };
    [header.clone()].into_iter().chain(rows.iter().map(line)).collect()
}

/// Makes text safe for a spreadsheet. Text that would run as a formula gets an apostrophe in front. NUL characters are
/// replaced, because many CSV readers stop at one.
pub fn escape_formula(text: &str) -> String {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    format!("{}{}", if is_formula { "'" } else { "" }, text.replace('\0', "\u{fffd}"))
}

/// Writes the rows as CSV, with text made safe for a spreadsheet. A negative number is left as a number.
pub fn csv(rows: &Rows) -> String {
    rows.iter().map(|row| row.iter().map(|text| csv_field(text)).collect::<Vec<_>>().join(",") + "\n").collect()
}

/// Escapes one CSV field. Besides the usual cases, it quotes a field that contains `;` or a tab. Some spreadsheets
/// split on those, and could then run the rest of the field as a formula. The `csv` crate has no setting for this, so
/// the choice is made here for each field.
fn csv_field(text: &str) -> String {
    let field = if text.parse().is_ok_and(f64::is_finite) { text.into() } else { escape_formula(text) };
    if field.contains([',', ';', '"', '\n', '\r', '\t']) { quote(&field) } else { field }
}

fn quote(field: &str) -> String {
    let mut writer = WriterBuilder::new().quote_style(QuoteStyle::Always).from_writer(Vec::new());
    writer.write_record([field]).expect("writing to memory cannot fail");
    let record = writer.into_inner().expect("writing to memory cannot fail");
    String::from_utf8_lossy(record.trim_ascii_end()).into()
}

/// Writes the rows as a LaTeX `tabular` in the booktabs style.
pub fn latex(rows: &Rows) -> String {
    // The braces keep a leading `[` or `*` from being read as an argument of the preceding command.
    let cell = |text: &String| format!("{{{}}}", text.chars().map(escape_latex).collect::<String>());
    let mut lines = rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join(" & ") + " \\\\\n");
    let (columns, header) = (rows.iter().map(Vec::len).max().unwrap_or(1), lines.next().unwrap_or_default());
    format!(
        "% Needs \\usepackage{{booktabs}}.\n\\begin{{tabular}}{{{}}}\n\\toprule\n{header}\\midrule\n{}\\bottomrule\n\\end{{tabular}}\n",
        "l".repeat(columns),
        lines.collect::<String>()
    )
}

fn escape_latex(character: char) -> String {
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
        assert_eq!(texts.map(escape_formula), ["'=1+1", "' @SUM(A1)", "'-2 + 3", "'+x", "'\tx", "1 = 1"]);
        let rows = vec![["-0.5", "=A1,\"b\"", "a;=1"].map(String::from).into()];
        assert_eq!(csv(&rows), "-0.5,\"'=A1,\"\"b\"\"\",\"a;=1\"\n");
    }

    #[test]
    fn csv_keeps_ragged_rows_and_quotes_only_where_needed() {
        let rows: [&[&str]; 5] = [&["a", "", "é b "], &[""], &[], &["a\tb", "c\r\n"], &["\"", "a\0\\"]];
        let rows = rows.map(|row| row.iter().map(|&text| text.into()).collect()).into();
        assert_eq!(csv(&rows), "a,,é b \n\n\n\"a\tb\",\"c\r\n\"\n\"\"\"\",a\u{fffd}\\\n");
    }

    #[test]
    fn text_cannot_run_as_latex() {
        let rows = vec![vec!["a".into()], vec!["[1] \\input{x} 5% a_b\n\n^^5c".into()]];
        let expected = r"{[1] \textbackslash{}input\{x\} 5\% a\_b  \textasciicircum{}\textasciicircum{}5c} \\";
        assert_eq!(latex(&rows).lines().nth(5), Some(expected));
    }
}
