//! The `ratings` command, which exports and imports people's ratings of unlearned steps, and correlates them with
//! `ff_soft`.

use super::{
    export,
    output::{self, note},
    setup::open,
    table,
};
use datasets::read_text;
use domain::{Result, humanize::pluralize};
use futures::{StreamExt, stream};
use runner::{Redactor, SheetKind};
use std::path::{Path, PathBuf};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a run's ratings as CSV, each with its step's ff_soft
    Export {
        /// The run's id
        run: String,
        /// Write a sheet for people to fill in: every unlearned step, with no score
        #[arg(long)]
        blank: bool,
        /// The file to write, in place of standard output
        #[arg(short, long, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// Add a sheet's ratings to a run
    Import {
        /// The run's id
        run: String,
        /// The CSV file
        sheet: PathBuf,
        /// The rater for rows that name none
        #[arg(long, value_name = "NAME")]
        rater: Option<String>,
    },
    /// Print the correlation between the ratings and ff_soft
    Correlate {
        /// A run's id, or a CSV file with the columns `rating` and `ff_soft`
        source: String,
        /// Print one JSON object for all raters together, then one for each rater
        #[arg(long)]
        json: bool,
    },
}

pub async fn execute(command: Command) -> Result<()> {
    match command {
        Command::Export { run, blank, output } => {
            let sheet = open()
                .await?
                .annotations
                .rating_sheet(&run, if blank { SheetKind::Blank } else { SheetKind::Rated }, Redactor::default())
                .await?;
            export::write(stream::iter([Ok(sheet)]).boxed(), output).await
        }
        Command::Import { run, sheet, rater } => {
            let (text, origin) = (read_text(&sheet)?, sheet.display().to_string());
            let count = open().await?.annotations.import_ratings(&run, &text, &origin, rater.as_deref()).await?;
            note(format!("Stored {}.", pluralize(count, "rating")));
            Ok(())
        }
        Command::Correlate { source, json } => {
            let is_file = Path::new(&source).exists() || source.contains(['.', '/']);
            let correlations = match is_file {
                true => runner::plausibility_of_sheet(&read_text(source.as_ref())?, &source)?,
                false => open().await?.results.rating_summary(&source).await?.plausibility,
            };
            if json {
                correlations.iter().try_for_each(output::print_json)
            } else {
                output::print(table::plausibility(&correlations))
            }
        }
    }
}
