//! Shows what some files' first rows hold, and what a mapping takes from them, before anything is imported.

use super::{files, line::convert, mapping::Mapping, path};
use domain::{
    Result,
    api::views::{FieldExample, ImportPreview},
};
use serde_json::Value;
use std::path::{Path, PathBuf};

const MAX_FIELDS: usize = 300;
const EXAMPLE_CHARS: usize = 160;

/// `fields` are the mapping's `OURS=THEIRS`. A file that cannot be read is an error, and a mapping that does not fit is
/// the preview's `problem`.
pub fn preview(paths: &[PathBuf], fields: &[String], scratch: &Path) -> Result<ImportPreview> {
    let (mut preview, parsed) = (ImportPreview::default(), Mapping::parse(fields));
    preview.problem = parsed.as_ref().err().map(ToString::to_string);
    let mapping = parsed.unwrap_or_default();
    for file in files::survey(paths, &mapping, scratch)? {
        let (name, mut is_first) = (file.path.file_name().unwrap_or_default().display().to_string(), true);
        files::for_first_rows(&file.path, &mapping, scratch, |row| {
            path::for_each_field(&row.value, true, &mut |path, value| match preview
                .fields
                .iter()
                .position(|known| known.name == path)
            {
                Some(known) if preview.fields[known].example.is_empty() => preview.fields[known] = example(path, value),
                None if preview.fields.len() < MAX_FIELDS => preview.fields.push(example(path, value)),
                _ => {}
            });
            let place = format!("{name}, {}", row.place);
            let checked = mapping.apply(row.value).and_then(|mapped| {
                if std::mem::take(&mut is_first) {
                    let taken = mapped
                        .values
                        .iter()
                        .filter(|(ours, _)| !file.is_extra || *ours == "item" || ours.contains('.'));
                    preview.rows.push((place.clone(), taken.map(|(ours, value)| example(ours, value)).collect()));
                }
                // A reply may get its other fields from a file that is joined to it.
                if file.is_extra || paths.len() > 1 && mapped.has_reply() {
                    Ok(())
                } else {
                    convert(&mapping, mapped, String::new(), None).map(drop)
                }
            });
            preview.problem = preview.problem.take().or(checked.err().map(|problem| format!("{place}: {problem}")));
            Ok(())
        })?;
    }
    Ok(preview)
}

fn example(name: &str, value: &Value) -> FieldExample {
    let text =
        value.as_str().map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, String::from);
    let more = if text.chars().nth(EXAMPLE_CHARS).is_some() { "…" } else { "" };
    FieldExample { name: name.into(), example: format!("{text:.EXAMPLE_CHARS$}{more}") }
}
