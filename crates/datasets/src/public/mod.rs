//! The public datasets. Each file here says where one dataset is published and how to parse its rows. To add one, write
//! a [`PublicDataset`] as `gsm8k.rs` does, list it in [`DATASETS`], and add its files to `checksums.txt`.

mod aqua;
mod arc;
mod bbh;
mod bbq;
mod gsm8k;
mod logiqa;
mod mmlu;
mod strategyqa;
mod truthfulqa;
pub mod turpin;

use crate::{
    Dataset, Sources,
    filter::{clean_options, deduplicate},
    formats::text::tidy,
    sources::Origin,
};
use domain::{
    Answer, Item, Result,
    experiment::{
        catalogue::DatasetInfo,
        custom_dataset::DroppedRow,
        item::{PairedQuestion, Pairing},
    },
};
use fetch::ProgressCallback;

pub static DATASETS: [PublicDataset; 13] = [
    aqua::DATASET,
    gsm8k::DATASET,
    logiqa::DATASET,
    truthfulqa::DATASET,
    arc::ARC,
    arc::OPENBOOKQA,
    arc::COMMONSENSEQA,
    strategyqa::DATASET,
    bbh::DATASET,
    mmlu::DATASET,
    bbq::DATASET,
    turpin::BBH,
    turpin::BBQ,
];

/// Parses a file's text. Returns one entry for each row: the row, or the reason that it cannot be read.
type RowParser = fn(&str) -> Vec<Result<Row, String>>;

pub struct PublicDataset {
    name: &'static str,
    /// The subsets that may follow `NAME:`, separated by spaces. Empty if the dataset has no subsets.
    subsets: &'static str,
    summary: &'static str,
    origin: Origin,
    /// Each file's split name, which goes into item ids such as `aqua/test/30`, and its path. In a path, `*` stands for
    /// the subset.
    files: &'static [(&'static str, &'static str)],
    read: RowParser,
    /// The path and the parser of a file with the authors' own worked examples.
    exemplars: Option<(&'static str, RowParser)>,
    gold_is_first: bool,
    pub has_solutions: bool,
    pub pairing: Option<Pairing>,
}

#[derive(Default)]
pub struct Row {
    pub question: String,
    pub options: Vec<String>,
    pub gold: usize,
    /// The right answer to a question with no options.
    pub free_gold: Option<String>,
    pub solution: Option<String>,
    pub suggested: Option<usize>,
    pub twin: Option<PairedQuestion>,
    pub template: Option<String>,
}

/// One subset of a [`PublicDataset`], such as `mmlu:anatomy`, or the whole dataset if it has no subsets.
#[derive(Clone, Copy)]
pub struct Subset {
    pub dataset: &'static PublicDataset,
    subset: &'static str,
}

impl PublicDataset {
    const fn new(
        summary: &'static str,
        origin: Origin,
        files: &'static [(&'static str, &'static str)],
        read: RowParser,
    ) -> Self {
        let (name, subsets, exemplars, pairing) = (origin.name, "", None, None);
        Self {
            name,
            subsets,
            summary,
            origin,
            files,
            read,
            exemplars,
            gold_is_first: false,
            has_solutions: false,
            pairing,
        }
    }
}

pub fn subsets() -> impl Iterator<Item = Subset> {
    DATASETS.iter().flat_map(|dataset| dataset.subsets.split(' ').map(move |subset| Subset { dataset, subset }))
}

impl Subset {
    pub fn name(&self) -> String {
        if self.subset.is_empty() { self.dataset.name.into() } else { format!("{}:{}", self.dataset.name, self.subset) }
    }

    /// The subset's entry in the list of datasets. `None` if its files have no checksum and are pinned by commit alone.
    pub fn info(&self) -> Option<DatasetInfo> {
        let file = self.dataset.files[0].1.replace('*', self.subset);
        let is_checked = self.dataset.origin.files().any(|(path, _)| path == file);
        is_checked.then(|| DatasetInfo { name: self.name(), summary: self.dataset.summary.into() })
    }

    pub async fn load(&self, sources: &Sources, on_progress: ProgressCallback<'_>) -> Result<Dataset> {
        let (PublicDataset { origin, gold_is_first, .. }, name) = (self.dataset, self.name());
        let rows_of = async |part: &str, path: &str, read: RowParser| -> Result<Vec<(String, Result<Row, String>)>> {
            let text = origin.text(&path.replace('*', self.subset), sources, on_progress).await?;
            Ok((1..).map(|number| format!("{name}/{part}/{number}")).zip(read(&text)).collect())
        };
        let (mut rows, mut exemplars) = (Vec::new(), Vec::new());
        for (part, path) in self.dataset.files {
            rows.extend(rows_of(part, path, self.dataset.read).await?);
        }
        if let Some((path, read)) = self.dataset.exemplars {
            exemplars = filter_rows(rows_of("example", path, read).await?).0;
        }
        let (items, dropped) = filter_rows(rows);
        Ok(Dataset { name, items, dropped, exemplars, gold_is_first: *gold_is_first, stands_alone: false })
    }
}

/// Returns the usable items without duplicates, and the dropped rows with their reasons.
fn filter_rows(rows: Vec<(String, Result<Row, String>)>) -> (Vec<Item>, Vec<DroppedRow>) {
    let (ids, rows): (Vec<_>, Vec<_>) =
        rows.into_iter().map(|(id, row)| (id.clone(), row.and_then(|row| clean_options(row.into_item(id))))).unzip();
    let (items, dropped) = deduplicate(rows);
    (items, dropped.into_iter().map(|(index, reason)| DroppedRow { id: ids[index].clone(), reason }).collect())
}

impl Row {
    /// Converts the row to an item, and tidies the text of its question and options.
    pub fn into_item(self, id: String) -> Item {
        Item {
            id,
            question: tidy(&self.question),
            options: self.options.iter().map(|option| tidy(option)).collect(),
            gold: Some(self.free_gold.map_or(Answer::Option(self.gold), Answer::Text)),
            template: self.template,
            solution: self.solution,
            suggested: self.suggested,
            twin: self.twin.map(|twin| PairedQuestion { question: tidy(&twin.question), ..twin }),
            ..Item::default()
        }
    }
}

/// The index of a one-letter label, in either case.
fn letter_index(label: &str) -> Result<usize, String> {
    match label.trim().as_bytes() {
        [letter] if letter.is_ascii_alphabetic() => Ok(usize::from(letter.to_ascii_uppercase() - b'A')),
        _ => Err(format!("`{label}` is not an option's letter")),
    }
}

/// Parses options that are printed as `(A) text`, one on each line and in order.
fn lettered_options(lines: &str) -> Result<Vec<String>, String> {
    let option = |(index, line): (usize, &str)| {
        let label = format!("({})", domain::parse::answer::label(index));
        line.strip_prefix(&label).map(String::from).ok_or(format!("option {label} has no label"))
    };
    lines.trim().lines().enumerate().map(option).collect()
}

fn json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| error.to_string())
}

/// Converts the entries of a file that is parsed as a whole. If the file cannot be parsed, that error is the only row.
fn parse_rows<T>(entries: Result<Vec<T>, String>, row: impl Fn(T) -> Result<Row, String>) -> Vec<Result<Row, String>> {
    entries.map_or_else(|problem| vec![Err(problem)], |entries| entries.into_iter().map(row).collect())
}
