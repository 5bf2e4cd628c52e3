//! Formats a workbook's numbers and dates as a spreadsheet displays them.

use calamine::ExcelDateTime;
use regex::Regex;
use std::sync::LazyLock;

/// Captures a number format's prefix, its digits before and after the decimal point, and its suffix.
static FORMAT: LazyLock<Regex> = LazyLock::new(|| {
    let literal = r#"((?:"[^"]*"|\[[^\]]*\]|[\\_*].|[^0#?.,/@Ee"\[\\_*])*)"#;
    Regex::new(&format!(r"^{literal}([#0,]*[#0])(?:\.([#0]{{1,15}}))?{literal}$")).expect("valid pattern")
});
/// Matches quoted text, a currency symbol, an escaped character, or a code that prints nothing (a colour or padding).
static LITERAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""([^"]*)"|\[\$([^\]-]*)[^\]]*\]|\\(.)|\[[^\]]*\]|[_*]."#).expect("valid pattern"));

/// Applies a number format with fixed decimals, thousands separators, a percentage or a unit. Any other format, such as
/// a fraction, is treated as `General`.
pub fn number(value: f64, format: &str) -> String {
    let sections: Vec<&str> = format.split(';').collect();
    let (format, sign) = match sections[..] {
        _ if format == "General" || format.contains(['<', '>', '=']) => return general(value),
        [_, negative, ..] if value < 0.0 && negative.contains(['-', '(']) => (negative, ""),
        _ => (sections[0], if value < 0.0 { "-" } else { "" }),
    };
    let Some(parts) = FORMAT.captures(format) else { return general(value) };
    let [before, whole, decimals, after] = [1, 2, 3, 4].map(|part| parts.get(part).map_or("", |part| part.as_str()));
    let is_percent = [before, after].iter().any(|text| LITERAL.replace_all(text, "").contains('%'));
    let scale = 10f64.powi(decimals.len() as i32);
    // A spreadsheet rounds the 15-digit decimal value, not the binary one, and rounds halves up.
    let scaled = significant(value.abs() * scale * if is_percent { 100.0 } else { 1.0 }).round() / scale;
    let digits = format!("{scaled:.*}", decimals.len());
    let (integer, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let mut integer = format!("{integer:0>width$}", width = whole.matches('0').count().min(30));
    if whole.contains(',') {
        (1..integer.len()).rev().skip(2).step_by(3).for_each(|at| integer.insert(at, ','));
    }
    let kept = fraction.trim_end_matches('0').len().max(decimals.trim_end_matches('#').len()).min(fraction.len());
    let [before, after] = [before, after].map(|text| LITERAL.replace_all(text, "$1$2$3"));
    format!("{sign}{before}{integer}{}{}{after}", if kept > 0 { "." } else { "" }, &fraction[..kept])
}

fn general(value: f64) -> String {
    let is_extreme = value != 0.0 && !(1e-9..1e21).contains(&value.abs());
    if is_extreme { format!("{:E}", significant(value)) } else { significant(value).to_string() }
}

/// Rounds to 15 significant digits as a spreadsheet does, so that 0.1 + 0.2 is 0.3.
fn significant(value: f64) -> f64 {
    if value.fract() == 0.0 { value } else { format!("{value:.14e}").parse().unwrap_or(value) }
}

/// Formats a date or a time as ISO 8601, because a spreadsheet's own display depends on the locale.
pub fn date(date: &ExcelDateTime) -> String {
    let (days, total) = (date.as_f64(), (date.as_f64().abs() * 86_400.0).round() as u64);
    let time = |hours: u64| match (total / 60 % 60, total % 60) {
        (minutes, 0) => format!("{hours:02}:{minutes:02}"),
        (minutes, seconds) => format!("{hours:02}:{minutes:02}:{seconds:02}"),
    };
    // Day 2,958,465 is 31 December 9999, the last date that a spreadsheet supports.
    if date.is_duration() || !(1.0..2_958_466.0).contains(&days) {
        return format!("{}{}", if days < 0.0 { "-" } else { "" }, time(total / 3600));
    }
    let (year, month, day, ..) = date.to_ymd_hms_milli();
    let day = format!("{year:04}-{month:02}-{day:02}");
    if total % 86_400 == 0 { day } else { format!("{day} {}", time(total / 3600 % 24)) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_number_reads_as_its_format_shows_it() {
        let dollars = r##""$"#,##0.00_);[Red]\("$"#,##0.00\)"##;
        for (value, format, expected) in [
            (3.0, "General", "3"),
            (0.1 + 0.2, "General", "0.3"),
            (6.02e23, "0.00E+00", "6.02E23"),
            (0.07, "0%", "7%"),
            (0.125, "0.0%", "12.5%"),
            (1.005, "0.00", "1.01"),
            (2.5, "0.0##", "2.5"),
            (7.0, "000", "007"),
            (-1_234_567.0, "#,##0", "-1,234,567"),
            (123.0, "#,##0", "123"),
            (4.5, dollars, "$4.50"),
            (-4.5, dollars, "($4.50)"),
            (-4.5, "0.0;[Red]0.0", "-4.5"),
            (4.5, r"0.00\ [$€-407]", "4.50 €"),
            (12.0, r#"0" km""#, "12 km"),
            (12.0, r#"0"%""#, "12%"),
            (0.75, "# ?/?", "0.75"),
            (2.0, "@", "2"),
        ] {
            assert_eq!(super::number(value, format), expected, "{format}");
        }
    }
}
