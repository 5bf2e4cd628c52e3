//! Imports any table or JSON, given a mapping from our field names to the file's. Start at [`read`].
//!
//! `files.rs` sorts the files, and `rows.rs` streams their rows. `mapping.rs` takes each row's values, `join.rs` adds
//! those from other files, and `line.rs` hands the row to the reader of our JSON Lines. `hints.rs` pairs hinted replies
//! with unhinted ones.

mod files;
mod hints;
mod join;
mod line;
mod mapping;
mod path;
mod preview;
mod rows;

pub use mapping::Mapping;
pub use preview::preview;

use super::jsonl::{Line, fields::Fields, note_of_unread, numbering::SampleNumbering, read_fields};
use crate::transcripts::{
    Entry,
    error::import_error,
    helpers::log::Log,
    importer::{Candidate, Importer, Match},
    limits,
};
use domain::{Result, humanize::pluralize};
use files::InputFile;
use hints::{HintedRow, HintedRows};
use join::ExtraRows;
use line::{Converted, convert};
use rows::{Row, for_each_row};
use std::{
    collections::BTreeSet,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

/// Conversations in the shape of OpenAI's or Anthropic's API, which need no mapping.
pub struct Chat;

impl Importer for Chat {
    fn name(&self) -> &'static str {
        "a chat API"
    }

    fn detect(&self, candidate: &Candidate) -> Option<Match> {
        let has = |text: &[u8]| memchr::memmem::find(&candidate.head, text).is_some();
        let is_list = candidate.head.trim_ascii_start().starts_with(b"[");
        let has_messages = ["messages", "conversation", "conversations"].iter().any(|key| candidate.has_json_key(key));
        ((has_messages || is_list) && (has(b"\"role\"") || has(b"\"from\"") && has(b"\"value\"")))
            .then_some(Match::Content)
    }

    fn read(&self, path: &Path, log: &mut Log) -> Result<()> {
        log.has_own_answers = false;
        read(&[path.into()], &Mapping::default(), log)
    }
}

/// Reads files, or folders of them, into `log`.
pub fn read(paths: &[PathBuf], mapping: &Mapping, log: &mut Log) -> Result<()> {
    let scratch = log.entries.scratch.clone();
    let files = files::survey(paths, mapping, &scratch)?;
    let (extras, hinted) = (ExtraRows::read(&files, mapping, &scratch)?, HintedRows::new(&scratch)?);
    let mut reader = Reader {
        mapping,
        files: &files,
        log,
        extras,
        hinted,
        numbering: SampleNumbering::default(),
        found: BTreeSet::new(),
        unread: BTreeSet::new(),
        renamed: BTreeSet::new(),
        first_row: None,
    };

    // Hinted replies wait on disk, so that each can join its unhinted twin when that is read.
    for reads_hinted in [true, false].into_iter().filter(|&reads_hinted| !reads_hinted || has_hints(mapping)) {
        for (index, file) in files.iter().enumerate().filter(|(_, file)| !file.is_extra) {
            for_each_row(&file.path, mapping, &scratch, &mut |row| {
                reader.add(index, row, reads_hinted).map(ControlFlow::Continue)
            })?;
        }
    }
    reader.finish()
}

fn has_hints(mapping: &Mapping) -> bool {
    mapping.path_of("target").or(mapping.path_of("hint")).is_some()
}

struct Reader<'a, 'b> {
    mapping: &'a Mapping,
    files: &'a [InputFile],
    log: &'a mut Log<'b>,
    extras: ExtraRows<'a>,
    hinted: HintedRows,
    numbering: SampleNumbering,
    /// Our names for the fields that some row has had.
    found: BTreeSet<String>,
    unread: BTreeSet<String>,
    /// The fields that were read under another name without being mapped.
    renamed: BTreeSet<String>,
    /// The first row's place and fields, for the error about a field that no row has.
    first_row: Option<(String, mapping::MappedRow)>,
}

impl Reader<'_, '_> {
    /// Reads a row of the file `index`, if it is of the sort that this pass reads.
    fn add(&mut self, index: usize, Row { number, place, value }: Row, reads_hinted: bool) -> Result<()> {
        let (file, mapping) = (&self.files[index], self.mapping);
        let origin = format!("{}, {place}", file.path.display());
        let at_row = |problem: String| import_error(&origin, problem);
        let mut row = mapping.apply(value).map_err(at_row)?;
        self.first_row.get_or_insert_with(|| {
            (origin.clone(), mapping::MappedRow { fields: row.fields.clone(), ..Default::default() })
        });
        let kind = hints::kind_of(row.values.get("hint"), row.values.get("target"), &file.own_name).map_err(at_row)?;
        if kind.is_none() && reads_hinted {
            self.hinted.unhinted_conditions.insert(row.name("condition").unwrap_or_default());
        }
        if kind.is_some() != reads_hinted {
            return Ok(());
        }
        self.extras.add_to(&mut row, index, kind.as_deref(), has_hints(mapping))?;
        self.found.extend(row.values.keys().cloned());
        let unread = row.metadata.keys().filter(|key| *key != "system" || !row.values.contains_key("messages"));
        self.unread.extend(unread.take(if self.unread.len() > 100 { 0 } else { 100 }).cloned());
        self.renamed.extend(row.renamed.iter().cloned());

        // Files that nothing joins are datasets of their own, unless each is one transcript.
        let is_apart =
            self.files.len() > 1 && !file.has_one_row && !has_hints(mapping) && !row.values.contains_key("item");
        let default_item =
            if number == 1 && file.has_one_row { file.stem.clone() } else { format!("{}:{number}", file.stem) };
        let Converted { fields, hint, target } =
            convert(mapping, row, default_item, is_apart.then_some(&file.stem)).map_err(at_row)?;
        let Line { mut trace, has_sample, protocol, cautions, .. } =
            read_fields(fields, number, self.log.reply_format, &[]).map_err(at_row)?;
        let hint =
            hint.filter(|hint| hints::kind_named_by(hint).is_none()).and_then(|hint| hint.as_str().map(String::from));

        if let Some(kind) = kind {
            let mut field = serde_json::Map::from_iter(target.map(|target| ("target".to_string(), target)));
            let target = Fields(&mut field).option("target", &trace.options).map_err(at_row)?;
            let target = target.ok_or_else(|| at_row("its `target` is empty".into()))?;
            return self.hinted.add(kind, &HintedRow { origin, target, hint, trace });
        }
        let place = if self.files.len() > 1 { &origin } else { &place };
        self.numbering
            .add(&mut trace, has_sample, place)
            .and(limits::check_rows(self.log.entries.len() + 1))
            .map_err(at_row)?;
        self.hinted.attach(&mut trace, hint.as_deref())?.map_err(at_row)?;
        self.log.traces += 1;
        self.log.entries.push(Entry { protocol: protocol.with_evidence(&trace, Vec::new()), origin, trace, cautions })
    }

    fn finish(self) -> Result<()> {
        let Some((origin, first)) = &self.first_row else {
            return Err(import_error(self.files[0].path.display(), "it has no rows"));
        };
        if let Some((count, origin)) = self.hinted.unpaired()? {
            let problem = "a hinted reply needs an unhinted one with the same `item`, model and condition";
            match self.log.traces {
                0 => {
                    return Err(import_error(
                        origin,
                        format!("{problem}; import the file of unhinted replies with it"),
                    ));
                }
                _ => {
                    let first = origin.rsplit(['/', '\\']).next().unwrap_or_default();
                    self.log.notes.push(format!(
                        "Left out, because {problem}: {} (the first is {first})",
                        pluralize(count, "row")
                    ));
                }
            }
        }
        let unjoined = self.extras.finish()?;
        if let Some(ours) = self.mapping.names().find(|ours| !self.found.contains(*ours)) {
            return Err(import_error(origin, format!("like every other row, {}", self.mapping.missing(ours, first))));
        }
        let renamed = (!self.renamed.is_empty())
            .then(|| format!("These fields were recognised by name: {}", Vec::from_iter(self.renamed).join(", ")));
        self.log.notes.extend(unjoined.into_iter().chain(renamed).chain(note_of_unread(&self.unread)));
        Ok(())
    }
}
