//! Names the setting at a place in an experiment file by its dotted path, such as `generation.max_tokens`.

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

/// The dotted path of the setting that `path` leads into. A setting is the most that a form has one field for, so the
/// path stops there: `models`, and not `models.0.url`.
pub fn dotted(path: &[impl AsRef<str>]) -> String {
    let parts: Vec<String> = path.iter().map(|part| part.as_ref().trim().to_lowercase()).collect();
    let is_index = |part: &String| part.is_empty() || part.parse::<usize>().is_ok();
    let depth = match &parts[..] {
        [first, ..] if first == "interventions" => 3,
        [first, ..] if ["models", "judge", "writer", "datasets"].contains(&first.as_str()) => 1,
        [_, second, ..] if is_index(second) => 1,
        _ => 2,
    };
    parts[..depth.min(parts.len())].join(".")
}

/// The dotted path of the setting that is written at this byte of `text`. `root` is what was parsed from that text.
pub fn at_offset(root: &DeTable, text: &str, offset: usize) -> Option<String> {
    let mut search = Search { text, offset, path: Vec::new(), found: None };
    search.table(root);
    search.found.map(|(_, path)| dotted(&path))
}

/// Looks for the entry that starts last among those that cover `offset`. An entry reaches from its key to the end of
/// the line on which its value ends, because a syntax error may lie after the part of the value that could be read.
struct Search<'a> {
    text: &'a str,
    offset: usize,
    path: Vec<String>,
    /// Where the best entry so far starts, and its path.
    found: Option<(usize, Vec<String>)>,
}

impl Search<'_> {
    fn table(&mut self, table: &DeTable) {
        table.iter().for_each(|(key, value)| self.entry(key.get_ref().to_string(), key.span().start, value));
    }

    fn entry(&mut self, name: String, start: usize, value: &Spanned<DeValue>) {
        self.path.push(name);
        let after_value = self.text.get(value.span().end.max(start)..self.offset);
        let covers = start <= self.offset && after_value.is_none_or(|between| !between.contains('\n'));
        if covers && self.found.as_ref().is_none_or(|(best, _)| *best <= start) {
            self.found = Some((start, self.path.clone()));
        }
        match value.get_ref() {
            DeValue::Table(table) => self.table(table),
            DeValue::Array(values) => {
                values
                    .iter()
                    .enumerate()
                    .for_each(|(index, value)| self.entry(index.to_string(), value.span().start, value));
            }
            _ => {}
        }
        self.path.pop();
    }
}
