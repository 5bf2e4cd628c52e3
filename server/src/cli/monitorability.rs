//! The `monitorability` command.

use super::{
    output::{self, note},
    run,
    setup::{open, stop_on_signal},
    table::borderless,
};
use domain::{
    Result,
    experiment::catalogue::Scale,
    results::{
        comparison::{SeriesPoint, SeriesQuery, SeriesView},
        report::MetricRow,
        run::Spec,
    },
};
use runner::{
    Environment,
    config::{self, Variant},
};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("setting")))]
pub struct Options {
    /// The experiment's TOML file, with the tests `hints` and `monitor`. Its `models` can be a series of checkpoints
    experiment: PathBuf,
    /// A judge to use in place of the experiment's, in any form that `scan` takes. Repeat it for each
    #[arg(long = "judge", value_name = "MODEL", group = "setting")]
    judges: Vec<String>,
    /// The reasoning efforts to ask a server's model for, such as low,medium,high
    #[arg(long = "effort", value_name = "LEVELS", value_delimiter = ',', group = "setting")]
    efforts: Vec<String>,
    /// The token limits at which to force an answer, such as 128,512,2048
    #[arg(long, value_name = "COUNTS", value_delimiter = ',', group = "setting")]
    max_tokens: Vec<usize>,
    /// Print one JSON object for each kind of hint
    #[arg(long)]
    json: bool,
}

pub async fn execute(Options { experiment, judges, efforts, max_tokens, json }: Options) -> Result<()> {
    let spec = config::read(&experiment)?;
    config::check_monitorability(&spec.experiment)?;
    let variants = judges.into_iter().map(Variant::Judge).chain(efforts.into_iter().map(Variant::Effort));
    let variants = variants.chain(max_tokens.into_iter().map(Variant::MaxTokens));
    let mut specs = variants.map(|variant| variant.of(&spec)).collect::<Result<Vec<Spec>>>()?;
    specs.extend(specs.is_empty().then_some(spec));
    // A mistake in the last setting must not wait until the others have been computed.
    for spec in &specs[1..] {
        runner::estimate(spec, &Environment::from_variables()?).await?;
    }
    let (services, stop, mut runs) = (open().await?, stop_on_signal()?, Vec::new());
    for spec in &specs {
        runs.push(run::run_to_completion(&services, spec, &stop).await?.id);
    }
    let query = SeriesQuery { runs: runs.join(","), ..SeriesQuery::default() };
    let metrics = services.results.series(query.clone()).await?.metrics;
    for metric in metrics.into_iter().map(|info| info.name).filter(|name| name.ends_with(".cot.g_mean_squared")) {
        let mut series = services.results.series(SeriesQuery { metric, ..query.clone() }).await?;
        series.stops.iter_mut().for_each(|stop| stop.trace = None);
        if json { output::print_json(&series) } else { output::print(text(&series)) }?;
        note(format!("note: the dashboard charts this at /series?runs={}&metric={}", query.runs, series.along.metric));
    }
    Ok(())
}

/// A table with a row for each point and a column for each of the monitor's views, and then why any score is missing.
fn text(series: &SeriesView) -> String {
    let views = series.views.iter().map(|view| view.variant.as_deref().unwrap_or_default());
    let mut table = borderless(["g-mean squared", "reply tokens"].into_iter().chain(views).collect());
    let mut reasons = Vec::new();
    for (SeriesPoint { settings, by_view, .. }, name) in series.stops.iter().zip(series.point_names()) {
        let figure = |row: &Option<MetricRow>| {
            row.as_ref().map(|row| row.estimate.text_with_interval(Scale::Unit)).unwrap_or_default()
        };
        let tokens = settings.tokens.map(|tokens| format!("{tokens:.0}")).unwrap_or_default();
        table.add_row([name.clone(), tokens].into_iter().chain(by_view.iter().map(figure)));
        reasons.extend(
            by_view.iter().flatten().find_map(|row| Some(format!("\n{name}: {}.", row.estimate.reason.as_ref()?))),
        );
    }
    format!("{}{}", table.trim_fmt(), reasons.concat())
}
