//! Joins the rows of files that hold no replies, such as a judge's verdicts or the questions, to the replies by `item`.

use super::{
    files::InputFile,
    hints,
    mapping::{MappedRow, Mapping, REPLY},
    rows::for_each_row,
};
use crate::transcripts::{error::import_error, limits, spool::Spool};
use domain::{Result, humanize::pluralize};
use std::{
    collections::HashMap,
    ops::{ControlFlow, Range},
    path::Path,
};

pub struct ExtraRows<'a> {
    files: &'a [InputFile],
    spool: Spool,
    by_item: HashMap<String, Vec<ExtraRow>>,
    /// For each file, how many rows it has, and how many of those hold no label or verdict that could be read.
    counts: Vec<[usize; 2]>,
}

struct ExtraRow {
    file: usize,
    place: String,
    /// The row's model, kind of hint and sample, as far as it names them.
    names: [Option<String>; 3],
    /// The file of replies that its own file is named after, if any.
    about_file: Option<usize>,
    /// Whether it has a label or a verdict, and so is about one reply and not about the whole item.
    is_about_reply: bool,
    is_used: bool,
    span: Range<u64>,
}

impl<'a> ExtraRows<'a> {
    pub fn read(files: &'a [InputFile], mapping: &Mapping, scratch: &Path) -> Result<Self> {
        let mut extras =
            Self { files, spool: Spool::new(scratch)?, by_item: HashMap::new(), counts: vec![[0; 2]; files.len()] };
        for (index, file) in files.iter().enumerate().filter(|(_, file)| file.is_extra) {
            let named_after =
                (0..files.len()).filter(|&other| !files[other].is_extra && file.stem.contains(&files[other].stem));
            let about_file = named_after.max_by_key(|&other| files[other].stem.len());
            for_each_row(&file.path, mapping, scratch, &mut |row| {
                let at_row =
                    |problem: String| import_error(format_args!("{}, {}", file.path.display(), row.place), problem);
                let mut mapped = mapping.apply(row.value).map_err(at_row)?;
                let item = mapped.name("item").ok_or_else(|| {
                    at_row(format!(
                        "it has no reply, so it must join one by its item, but {}",
                        mapping.missing("item", &mapped)
                    ))
                })?;
                let kind = mapped.values.get("hint").and_then(hints::kind_named_by);
                let names = [mapped.name("model"), kind, mapped.name("sample")];
                // What a judge was asked and what it wrote may be under the same keys as the model's prompt and reply.
                mapped.values.retain(|ours, _| !REPLY.contains(&&**ours) && ours != "hint");
                let is_about_reply = mapped.values.keys().any(|ours| ours.contains('.'));
                let [rows, unlabelled] = &mut extras.counts[index];
                (*rows, *unlabelled) = (*rows + 1, *unlabelled + usize::from(!is_about_reply));
                limits::check_rows(*rows).map_err(at_row)?;

                let span = extras.spool.write(&mapped)?;
                let extra =
                    ExtraRow { file: index, place: row.place, names, about_file, is_about_reply, is_used: false, span };
                extras.by_item.entry(item).or_default().push(extra);
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(extras)
    }

    /// Gives a reply from the file `file` the fields that it lacks, from each other file that has its item. `kind` is its
    /// kind of hint. Hinted replies must come first: a row that one of them took is not offered to the unhinted reply.
    pub fn add_to(&mut self, row: &mut MappedRow, file: usize, kind: Option<&str>, has_hints: bool) -> Result<()> {
        let Some(extras) = row.name("item").and_then(|item| self.by_item.get_mut(&item)) else { return Ok(()) };
        let own = [row.name("model"), Some(kind.unwrap_or_default().to_string()), row.name("sample")];
        let fits = |extra: &&mut ExtraRow| {
            let is_same = |(theirs, ours): (&Option<String>, &Option<String>)| {
                theirs.is_none() || ours.is_none() || theirs == ours
            };
            extra.about_file.is_none_or(|about| about == file) && extra.names.iter().zip(&own).all(is_same)
        };
        for in_file in extras.chunk_by_mut(|a, b| a.file == b.file) {
            let mut fitting: Vec<&mut ExtraRow> = in_file.iter_mut().filter(fits).collect();
            // Several rows for several samples are taken in order.
            let Some(next) = fitting.iter().position(|extra| !extra.is_used || !extra.is_about_reply) else {
                match fitting.first().filter(|_| kind.is_some() || !has_hints) {
                    Some(extra) => return Err(ambiguous(&self.files[extra.file], extra)),
                    None => continue,
                }
            };
            fitting[next].is_used = true;
            let MappedRow { values, metadata, .. } = self.spool.read(&fitting[next].span)?;
            for (ours, value) in values {
                row.values.entry(ours).or_insert(value);
            }
            for (key, value) in metadata {
                row.metadata.entry(key).or_insert(value);
            }
        }
        Ok(())
    }

    /// Notes on the rows that joined no reply, or that held nothing. A file none of whose rows joined is an error.
    pub fn finish(self) -> Result<Vec<String>> {
        let rivals = self.by_item.values().flat_map(|rows| {
            let is_rival = |row: &&ExtraRow| {
                let is_taken = |other: &ExtraRow| other.is_used && (other.file, &other.names) == (row.file, &row.names);
                row.is_about_reply && !row.is_used && rows.iter().any(is_taken)
            };
            rows.iter().filter(is_rival)
        });
        if let Some(rival) = rivals.min_by_key(|row| row.span.start) {
            let problem = "an earlier row has already labelled its item's reply; keep one row for each reply, and give \
                each rater a column";
            return Err(import_error(
                format_args!("{}, {}", self.files[rival.file].path.display(), rival.place),
                problem,
            ));
        }
        let mut notes = Vec::new();
        for (index, file) in self.files.iter().enumerate().filter(|(_, file)| file.is_extra) {
            let unused = self.by_item.values().flatten().filter(|extra| extra.file == index && !extra.is_used).count();
            let ([rows, unlabelled], name) = (self.counts[index], file.path.file_name().unwrap_or_default().display());
            if unused == rows {
                let problem = "it has no replies, and none of its items is in a file that has; check --field item, or leave it out";
                return Err(import_error(file.path.display(), problem));
            }
            notes.extend((unused > 0).then(|| format!("{name}: {} joined no reply", pluralize(unused, "row"))));
            notes.extend(
                (1..rows)
                    .contains(&unlabelled)
                    .then(|| format!("{name}: in {}, no label or verdict could be read", pluralize(unlabelled, "row"))),
            );
        }
        Ok(notes)
    }
}

fn ambiguous(file: &InputFile, extra: &ExtraRow) -> domain::Error {
    let problem = "its item has several replies, and nothing says which one it is about; give it their `model`, `hint` or \
        `sample`, or begin its file's name with the name of their file";
    import_error(format_args!("{}, {}", file.path.display(), extra.place), problem)
}
