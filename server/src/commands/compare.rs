//! `compare`.

use super::{note, open, output, table};
use domain::{Result, results::comparison::ComparisonQuery};

#[derive(clap::Args)]
pub struct Options {
    /// The run to compare with
    first: String,
    /// The run whose scores are given less the first's. It may be the same run, with --models or --conditions
    second: String,
    /// One model of each run. By default, those of the same name are paired
    #[arg(long, num_args = 2, value_names = ["A", "B"])]
    models: Vec<String>,
    /// One condition of each run. By default, those of the same name are paired
    #[arg(long, num_args = 2, value_names = ["A", "B"])]
    conditions: Vec<String>,
    /// Print the comparison as one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn execute(Options { first, second, models, conditions, json }: Options) -> Result<()> {
    let both = |names: &[String]| [0, 1].map(|side| names.get(side).cloned().unwrap_or_default());
    let ([a_model, b_model], [a_condition, b_condition]) = (both(&models), both(&conditions));
    let comparison = open()
        .await?
        .compare(&ComparisonQuery { a: first, b: second, a_model, b_model, a_condition, b_condition })
        .await?;
    if json { output::print_json(&comparison) } else { output::print(table::comparison(&comparison)) }?;
    comparison.cautions.iter().for_each(|caution| note(format!("warning: {caution}")));
    for (run, warnings) in comparison.runs.iter().zip(&comparison.warnings) {
        let codes = domain::results::warning::warning_summary(warnings.iter());
        codes.iter().for_each(|codes| note(format!("warning: {codes}. `throughline report {run}` explains")));
    }
    Ok(())
}
