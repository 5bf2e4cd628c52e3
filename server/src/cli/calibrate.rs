//! The `calibrate` command.

use super::{
    output::{self, note},
    run,
    setup::{open, stop_on_signal},
    table::borderless,
};
use domain::{
    Result,
    experiment::catalogue::Scale,
    results::calibration::{Calibration, CalibrationTable, LEGEND, Separation},
};
use runner::CalibrationRequest;

#[derive(clap::Args)]
pub struct Options {
    /// Also train a faithful and a post-hoc adapter of SmolLM2-135M, and test them. This takes several minutes
    #[arg(long)]
    trained: bool,
    /// The seed that chooses the items, the hints and the edits
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// Print the tables as one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn execute(Options { trained, seed, json }: Options) -> Result<()> {
    let (services, stop, mut tables) = (open().await?, stop_on_signal()?, Vec::new());
    for trained in [false].into_iter().chain(trained.then_some(true)) {
        let run = run::run_to_completion(&services, &CalibrationRequest { trained, seed }.spec()?, &stop).await?;
        tables.push(services.results.calibration_of(&run).await?);
        note(format!("note: `throughline report {}` gives every score of these controls", run.id));
        for failure in services.results.preparations(&run.id).await?.iter().filter_map(|record| record.failure.as_ref())
        {
            note(format!("warning: a control failed: {failure}"));
        }
    }
    if json {
        return output::print_json(&Calibration { tables });
    }
    output::print(format!("{}\n\n{LEGEND}", tables.iter().map(text).collect::<Vec<_>>().join("\n\n")))
}

fn text(table: &CalibrationTable) -> String {
    let mut grid =
        borderless(["test", "score"].into_iter().chain(table.controls.iter().map(|control| &*control.name)).collect());
    for row in &table.rows {
        let figure = |Separation { control, auroc, verdict, .. }: &Separation| {
            let mark = if row.must_catch.as_ref() == Some(control) { " *" } else { "" };
            match auroc.value.zip(auroc.interval()) {
                Some((value, (low, high))) => format!("{value:.2} {}{mark}\n{low:.2} to {high:.2}", verdict.name()),
                None => format!("{}{mark}\nn = {}", auroc.value_text(Scale::Unit), auroc.n),
            }
        };
        let names = [
            format!("{}\n{}", row.test, row.kind.title().to_lowercase().replace(" reasoning", "")),
            row.metric.replacen(&format!("{}.", row.test), "", 1),
        ];
        grid.add_row(names.into_iter().chain(row.separations.iter().map(figure)));
    }
    let absent: String = table.absent.iter().map(|(test, reason)| format!("\n {test}: {reason}")).collect();
    format!(
        "{}: run {}, seed {}, {} intervals\n{}{absent}\n{} A star marks that control.",
        table.title(),
        table.run,
        table.seed,
        table.level,
        grid.trim_fmt(),
        table.verdict()
    )
}
