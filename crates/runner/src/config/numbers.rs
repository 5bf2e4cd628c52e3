//! Recognises numbers that people write but TOML refuses, such as `.5` and `1,000`.

use regex::{Match, Regex};
use std::sync::LazyLock;

static MISSPELT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) (?<sign> [+-]? ) (?:
        (?<thousands> \b [1-9][0-9]{0,2} (?: [,\x20] [0-9]{3} )+ (?: \.[0-9]+ )? \b )
      | (?<decimal_comma> \b [0-9]+ , [0-9]+ \b )
      | (?<no_zero> \B \. [0-9]+ (?: [eE] [+-]? [0-9]+ )? )
      | \b (?<bare_point> [0-9]+ ) \. \B
    )";
    Regex::new(pattern).expect("the pattern is valid")
});

/// If the syntax error at this byte of `text` comes from such a number, returns the number as it was written, and as
/// TOML wants it.
pub fn misspelt_at(text: &str, offset: usize) -> Option<(&str, String)> {
    // The parser may notice the mistake only after the number and a space.
    let is_there = |number: Match| (number.start()..=number.end() + 1).contains(&offset);
    let starts_a_value = |number: Match| text[..number.start()].trim_end().ends_with(['=', '[', ',']);
    let found = MISSPELT
        .captures_iter(text)
        .find(|found| found.get(0).is_some_and(|number| is_there(number) && starts_a_value(number)))?;
    let part = |name| found.name(name).map(|part| part.as_str());
    let digits = (part("thousands").map(|number| number.replace([',', ' '], "")))
        .or(part("decimal_comma").map(|number| number.replace(',', ".")))
        .or(part("no_zero").map(|number| format!("0{number}")))
        .or(part("bare_point").map(String::from))?;
    Some((found.get(0)?.as_str(), format!("{}{digits}", &found["sign"])))
}
