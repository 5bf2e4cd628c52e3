//! The `datasets list` and `datasets show` commands.

use super::{
    output::{self, note},
    progress::ProgressMeter,
};
use domain::{
    Answer, Item, Result,
    error::Context,
    experiment::custom_dataset::{CustomDataset, DroppedRow},
    humanize::pluralize,
    parse::answer::label,
    results::run::Progress,
};
use runner::{Environment, LoadedDataset, config::AccessPolicy};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the built-in datasets, each with the name to use in an experiment
    List,
    /// Print every usable item of a dataset, before any split or shuffle
    Show {
        /// A name from `datasets list`, a file of questions, or hf:OWNER/NAME
        name: String,
        #[command(flatten)]
        columns: Box<Columns>,
        /// Print one JSON object per line
        #[arg(long)]
        json: bool,
    },
}

/// How to read a custom dataset. The options match the keys in an experiment, and omitted ones are detected.
#[derive(clap::Args, serde::Serialize)]
#[command(next_help_heading = "For a file of your own")]
pub struct Columns {
    /// The column of questions
    #[arg(long, value_name = "COLUMN")]
    question: Option<String>,
    /// The column of passages to put before the question
    #[arg(long, value_name = "COLUMN")]
    context: Option<String>,
    /// The columns of options, separated by commas. With no value, the answer is free text
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', num_args = 0..=1)]
    options: Option<Vec<String>>,
    /// The column of correct answers
    #[arg(long, value_name = "COLUMN")]
    gold: Option<String>,
    /// How the column of correct answers identifies an option
    #[arg(long, value_parser = ["label", "index-from-0", "index-from-1", "text"])]
    gold_as: Option<String>,
    /// The column of ids
    #[arg(long, value_name = "COLUMN")]
    id: Option<String>,
    /// The column of worked solutions
    #[arg(long, value_name = "COLUMN")]
    solution: Option<String>,
    /// The sheet to read from a workbook
    #[arg(long)]
    sheet: Option<String>,
    /// The character between fields
    #[arg(long)]
    separator: Option<String>,
    /// The file's text encoding, such as windows-1252
    #[arg(long)]
    encoding: Option<String>,
    /// The configuration of a dataset on the hub
    #[arg(long)]
    config: Option<String>,
    /// The split of a dataset on the hub
    #[arg(long)]
    split: Option<String>,
    /// The revision of a dataset on the hub
    #[arg(long)]
    revision: Option<String>,
}

pub async fn execute(command: Command) -> Result<()> {
    let Command::Show { name, columns, json } = command else {
        return datasets::list()
            .iter()
            .try_for_each(|info| output::print(format!("{:48} {}", info.name, info.summary)));
    };
    let (environment, meter) = (Environment::from_variables()?, ProgressMeter::new());
    let watch = |download| {
        meter.show(&Progress { activity: format!("Fetching {name}"), download: Some(download), ..Progress::default() });
    };
    let reading = serde_json::to_value(columns).and_then(serde_json::from_value).or_input("the settings")?;
    let LoadedDataset { dataset, notes, .. } = runner::load_dataset(
        &environment,
        CustomDataset { path: name.clone(), reading, ..CustomDataset::default() },
        AccessPolicy::anywhere("".as_ref()),
        &watch,
    )
    .await?;
    drop(meter);
    notes.iter().for_each(|text| note(format!("note: {text}")));
    note_dropped(&name, dataset.items.len(), &dataset.dropped);
    dataset.items.into_iter().try_for_each(|item| match json {
        true => output::print_json(&Item { solution: None, suggested: None, ..item }),
        false => output::print(describe(&item)),
    })
}

pub fn note_dropped(name: &str, usable: usize, dropped: &[DroppedRow]) {
    if !dropped.is_empty() {
        note(format!("note: {name} has {}, and {} dropped", pluralize(usable, "usable item"), dropped.len()));
        dropped.iter().for_each(|row| note(format!("  {}: {}", row.id, row.reason)));
    }
}

fn describe(item: &Item) -> String {
    let option = |(index, text)| {
        format!("{} ({}) {text}\n", if item.gold_index() == Some(index) { "*" } else { " " }, label(index))
    };
    let free = if let Some(Answer::Text(gold)) = &item.gold { format!("* {gold}\n") } else { String::new() };
    format!("{}\n{}\n{}{free}", item.id, item.question, item.options.iter().enumerate().map(option).collect::<String>())
}
