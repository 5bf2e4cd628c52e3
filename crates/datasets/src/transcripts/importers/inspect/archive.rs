//! Reads the members of an Inspect archive. A sample is one member or, in a chunked log, a folder of members.

use super::sample::Logged;
use crate::transcripts::{helpers::json, limits};
use regex::Regex;
use serde::de::DeserializeOwned;
use std::{
    collections::HashMap,
    fmt::Display,
    fs::File,
    io::{BufReader, Read},
    sync::LazyLock,
};
use zip::ZipArchive;

/// The member of a chunked sample's folder that holds everything but its messages, events and attachments.
const MAIN_MEMBER: &str = "/sample.json";

pub struct Archive {
    zip: ZipArchive<BufReader<File>>,
    /// For each sample's folder, how many chunks of messages, events and attachments it has.
    chunks: HashMap<String, usize>,
    /// The bytes unpacked so far for the current sample.
    unpacked: u64,
}

impl Archive {
    /// Opens an archive, and returns it with the names of its samples. If a sample was written twice, the later copy is
    /// read, as in Inspect.
    pub fn open(file: File) -> Result<(Self, Vec<String>), String> {
        static IN_FOLDER: LazyLock<Regex> = LazyLock::new(|| {
            let member = r"(?:(?:messages|events|attachments)/([0-9]+)|(?:calls|events)/\w+|sample|metadata|skeleton)";
            Regex::new(&format!(r"(?s)^(samples/.*_epoch_[0-9]+)/{member}\.json$")).expect("valid pattern")
        });
        let mut zip = ZipArchive::new(BufReader::new(file))
            .map_err(|error| format!("it is not a whole ZIP archive ({error}); copy the log again"))?;
        let (mut names, mut chunks) = (Vec::new(), HashMap::<String, usize>::new());
        let listed = zip.file_names().collect::<Result<Vec<_>, _>>();
        let listed =
            listed.map_err(|error| format!("a name in the archive is damaged ({error}); copy the log again"))?;
        for name in listed.into_iter().filter(|name| name.starts_with("samples/") && name.ends_with(".json")) {
            let Some(captures) = IN_FOLDER.captures(&name) else {
                names.push(name.into());
                continue;
            };
            names.extend((!chunks.contains_key(&captures[1])).then(|| format!("{}{MAIN_MEMBER}", &captures[1])));
            *chunks.entry(captures[1].into()).or_default() += usize::from(captures.get(2).is_some());
        }
        limits::check_rows(names.len())?;
        let sizes = (0..zip.len()).filter_map(|index| Some(zip.by_index_raw(index).ok()?.size()));
        limits::check_size("what it unpacks to", sizes.fold(0, u64::saturating_add), limits::MAX_FILE_BYTES)?;
        Ok((Self { zip, chunks, unpacked: 0 }, names))
    }

    pub fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(name).is_some()
    }

    pub fn sample(&mut self, name: &str) -> Result<Logged, String> {
        self.unpacked = 0;
        let mut sample: Logged = self.member(name)?;
        let Some((folder, &count)) =
            name.strip_suffix(MAIN_MEMBER).and_then(|folder| Some((folder, self.chunks.get(folder)?)))
        else {
            return Ok(sample);
        };
        let mut read = 0;
        let messages = self.list(&format!("{folder}/messages"), &mut read)?;
        let events = self.list(&format!("{folder}/events"), &mut read)?;
        let attachments = self.list(&format!("{folder}/attachments"), &mut read)?;
        if read != count {
            return Err("a chunk of its messages, events or attachments is missing; copy the log again".into());
        }
        let metadata = format!("{folder}/metadata.json");
        if self.has(&metadata) {
            sample.metadata = self.member(&metadata)?;
        }
        sample.join_chunks(messages, events, attachments).map(|()| sample)
    }

    /// Unpacks and parses one member. Unpacking stops at the declared size, which is checked against the limits first.
    pub fn member<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, String> {
        let damaged = |error: &dyn Display| format!("it cannot be unpacked ({error}); copy the log again");
        let file = self.zip.by_name(name).map_err(|error| damaged(&error))?;
        let (size, mut bytes) = (file.size(), Vec::new());
        self.unpacked += size;
        limits::check_size("what it unpacks to", self.unpacked, limits::MAX_ROW_BYTES)?;
        file.take(size + 1).read_to_end(&mut bytes).map_err(|error| damaged(&error))?;
        if bytes.len() as u64 != size {
            return Err(damaged(&"its size is not the declared one"));
        }
        json::parse_row(&bytes)
    }

    /// Joins the files ("chunks") in `folder` into one list, and adds the number of files to `read`. Each file is named
    /// by the index of its first item.
    fn list<T: DeserializeOwned>(&mut self, folder: &str, read: &mut usize) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while let Some(name) = Some(format!("{folder}/{}.json", items.len())).filter(|name| self.has(name)) {
            let chunk: Vec<T> = self.member(&name)?;
            *read += 1;
            if chunk.is_empty() {
                break;
            }
            items.extend(chunk);
        }
        Ok(items)
    }
}
