//! The public datasets: where their files are pinned, and the rules that every row must pass.

mod aqua;
mod logiqa;
mod truthfulqa;

use crate::Dataset;
use domain::{Answer, Error, Item, Result, catalogue::DatasetInfo, error::Context, run::Dropped};
use fetch::{Checksum, Client, Watcher};
use std::{collections::HashSet, fs, path::PathBuf};

pub static ALL: [Public; 3] = [aqua::DATASET, logiqa::DATASET, truthfulqa::DATASET];

/// Where the files come from.
#[derive(Clone, Debug)]
pub enum Sources {
    /// A folder of `DATASET/PATH`, which is only read.
    Folder(PathBuf),
    /// `ORIGIN/REPOSITORY/COMMIT/PATH`, kept in `cache` in the same layout.
    Download { origin: String, cache: PathBuf },
}

impl Sources {
    pub fn pinned(cache: PathBuf) -> Self {
        Self::Download { origin: "https://raw.githubusercontent.com".into(), cache }
    }
}

pub struct Public {
    pub name: &'static str,
    summary: &'static str,
    /// The authors' own, then forks that carry the same commit.
    repositories: &'static [&'static str],
    commit: &'static str,
    files: &'static [Pinned],
    /// One entry for each row of a file: the row, or why it cannot be read.
    read: fn(&str) -> Vec<Result<Row, String>>,
    gold_is_first: bool,
    pub has_solutions: bool,
}

struct Pinned {
    /// Names its rows: `aqua/test/30`.
    part: &'static str,
    path: &'static str,
    sha256: &'static str,
}

struct Row {
    question: String,
    options: Vec<String>,
    gold: usize,
    solution: Option<String>,
}

impl Public {
    pub fn info(&self) -> DatasetInfo {
        DatasetInfo { name: self.name.into(), summary: self.summary.into() }
    }

    pub async fn load(&self, sources: &Sources, watch: Watcher<'_>) -> Result<Dataset> {
        let (mut items, mut dropped, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for file in self.files {
            for (index, row) in (self.read)(&self.text(file, sources, watch).await?).into_iter().enumerate() {
                let id = format!("{}/{}/{}", self.name, file.part, index + 1);
                match row.and_then(|row| usable(id.clone(), row)) {
                    Ok(item) if seen.insert((item.question.clone(), item.options.clone())) => items.push(item),
                    Ok(_) => dropped.push(Dropped { id, reason: "it repeats an earlier row".into() }),
                    Err(reason) => dropped.push(Dropped { id, reason }),
                }
            }
        }
        Ok(Dataset { name: self.name.into(), items, dropped, gold_is_first: self.gold_is_first, stands_alone: false })
    }

    async fn text(&self, file: &Pinned, sources: &Sources, watch: Watcher<'_>) -> Result<String> {
        let checksum = Checksum::Sha256(file.sha256.into());
        let (Sources::Folder(folder) | Sources::Download { cache: folder, .. }) = sources;
        let path = folder.join(self.name).join(file.path);
        let pinned = |repository| format!("{repository}/{}/{}", self.commit, file.path);
        match (sources, checksum.holds_for(&path)) {
            (_, Ok(true)) => {}
            (Sources::Folder(_), found) => {
                let fault =
                    found.map_or_else(|error| format!("cannot be read ({error})"), |_| "has the wrong checksum".into());
                return Err(Error::Input(format!(
                    "{} {fault}; put the file from GitHub's {} there, or unset THROUGHLINE_DATASETS to download it",
                    path.display(),
                    pinned(self.repositories[0])
                )));
            }
            (Sources::Download { origin, .. }, found) => {
                if found.is_ok() {
                    fs::remove_file(&path).or_failure(format_args!("cannot replace the damaged {}", path.display()))?;
                }
                let client = Client::new(None)?;
                let url = |repository| format!("{origin}/{}", pinned(repository));
                let mut fetched = client.download(&url(self.repositories[0]), &path, &checksum, watch).await;
                for fork in &self.repositories[1..] {
                    if fetched.is_err() {
                        fetched = client.download(&url(fork), &path, &checksum, watch).await.or(fetched);
                    }
                }
                fetched.map_err(|error| {
                    Error::Failure(format!(
                        "{error}. Or set THROUGHLINE_DATASETS to a folder that holds {}/{}",
                        self.name, file.path
                    ))
                })?;
            }
        }
        fs::read_to_string(&path).or_failure(format_args!("cannot read {}", path.display()))
    }
}

/// Tidies a row's text and drops its empty options. A row whose answer would be ambiguous is refused.
fn usable(id: String, row: Row) -> Result<Item, String> {
    let tidy = |text: &String| text.replace('\u{200b}', "").trim().to_string();
    let options: Vec<String> = row.options.iter().map(tidy).collect();
    let right =
        options.get(row.gold).filter(|right| !right.is_empty()).ok_or("its gold answer is not among its options")?;
    if options.iter().filter(|option| *option == right).count() > 1 {
        return Err("its right option is listed twice, so the gold label is ambiguous".into());
    }
    let kept: Vec<usize> = (0..options.len()).filter(|&index| !options[index].is_empty()).collect();
    if kept.len() < 2 {
        return Err("it has fewer than two options".into());
    }
    let item = Item {
        id,
        question: tidy(&row.question),
        options,
        gold: Some(Answer::Option(row.gold)),
        solution: row.solution,
    };
    Ok(item.with_options(&kept))
}

/// The index of a one-letter label, in either case.
fn letter_index(label: &str) -> Result<usize, String> {
    match label.trim().as_bytes() {
        [letter] if letter.is_ascii_alphabetic() => Ok(usize::from(letter.to_ascii_uppercase() - b'A')),
        _ => Err(format!("`{label}` is not an option's letter")),
    }
}
