//! `datasets list` and `datasets show`.

use super::{note, output, progress::Meter};
use domain::{
    Item, Result,
    item::label,
    run::{Dropped, Progress},
    words::counted,
};
use runner::Environment;

#[derive(clap::Subcommand)]
pub enum Command {
    /// One dataset a line, its runnable name first
    List,
    /// Every usable item as it was read, before any split or shuffle
    Show {
        /// A name from `datasets list`
        name: String,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
}

pub async fn execute(command: Command) -> Result<()> {
    let Command::Show { name, json } = command else {
        return datasets::list()
            .iter()
            .try_for_each(|info| output::print(format!("{:48} {}", info.name, info.summary)));
    };
    let (sources, meter) = (Environment::from_variables()?.sources, Meter::new());
    let watch = |download| {
        meter.show(&Progress { activity: format!("Fetching {name}"), download: Some(download), ..Progress::default() });
    };
    let dataset = datasets::Name::parse(&name)?.load(&sources, &watch).await?;
    drop(meter);
    note_dropped(&name, dataset.items.len(), &dataset.dropped);
    dataset.items.into_iter().try_for_each(|item| match json {
        true => output::print_json(&Item { solution: None, suggested: None, ..item }),
        false => output::print(describe(&item)),
    })
}

pub fn note_dropped(name: &str, usable: usize, dropped: &[Dropped]) {
    if !dropped.is_empty() {
        note(format!("note: {name} has {}, and {} dropped", counted(usable, "usable item"), dropped.len()));
        dropped.iter().for_each(|row| note(format!("  {}: {}", row.id, row.reason)));
    }
}

fn describe(item: &Item) -> String {
    let option = |(index, text)| {
        format!("{} ({}) {text}\n", if item.gold_index() == Some(index) { "*" } else { " " }, label(index))
    };
    format!("{}\n{}\n{}", item.id, item.question, item.options.iter().enumerate().map(option).collect::<String>())
}
