//! The `compare` command.

use super::{
    output::{self, note},
    setup::open,
    summary, table,
};
use domain::{
    Result,
    results::{comparison::ComparisonQuery, warning::warning_summary},
};

#[derive(clap::Args)]
pub struct Options {
    /// The reference run, A
    first: String,
    /// The run to compare, B. Differences are B minus A. With --models or --conditions, it may be the same run
    second: String,
    /// One model from each run. By default, models with the same name are paired
    #[arg(long, num_args = 2, value_names = ["A", "B"])]
    models: Vec<String>,
    /// One condition from each run. By default, conditions with the same name are paired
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
        .results
        .compare(&ComparisonQuery { a: first, b: second, a_model, b_model, a_condition, b_condition })
        .await?;
    if !json {
        return output::print(format!(
            "{}\n\n{}",
            summary::findings(&comparison.findings, usize::MAX),
            table::comparison(&comparison)
        ));
    }
    output::print_json(&comparison)?;
    comparison.cautions.iter().for_each(|caution| note(format!("warning: {caution}")));
    for (run, warnings) in comparison.runs.iter().zip(&comparison.warnings) {
        let summary = warning_summary(warnings.iter());
        summary
            .iter()
            .for_each(|summary| note(format!("warning: {summary}. `throughline report {run} --all` explains")));
    }
    Ok(())
}
