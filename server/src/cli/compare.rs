//! The `compare` command.

use super::{
    output::{self, note},
    setup::open,
    summary, table,
};
use domain::{
    Result,
    results::{
        comparison::{
            Comparison, ComparisonQuery,
            gate::{Direction, Gate, GateResult, Limit},
        },
        warning::warning_summary,
    },
};
use serde::Serialize;
use std::process::ExitCode;

/// The exit status of a comparison that fails its gate.
const GATE_FAILED: u8 = 3;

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
    #[command(flatten)]
    gate: GateOptions,
    /// Print the comparison as one JSON object
    #[arg(long)]
    json: bool,
}

// The limits that make `compare` a gate for a pipeline.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("limits").multiple(true)))]
struct GateOptions {
    /// Exit with status 3 if this score has fallen by more than the margin, as in accuracy=0.02. It can be repeated
    #[arg(long, value_name = "METRIC=MARGIN", group = "limits")]
    max_drop: Vec<String>,
    /// The same for a score that should not rise, as in suggested-answer.switched=5%
    #[arg(long, value_name = "METRIC=MARGIN", group = "limits")]
    max_rise: Vec<String>,
    /// Also fail if a change's interval reaches beyond the margin
    #[arg(long, requires = "limits")]
    strict: bool,
    /// Apply the margins to only this dataset, or with `all` to only the pooled score
    #[arg(long, value_name = "NAME", requires = "limits")]
    gate_dataset: Option<String>,
}

impl GateOptions {
    /// `None` if no limit was given.
    fn parse(self) -> Result<Option<Gate>> {
        let drops = self.max_drop.iter().map(|text| Limit::parse(Direction::Drop, text));
        let rises = self.max_rise.iter().map(|text| Limit::parse(Direction::Rise, text));
        let limits = drops.chain(rises).collect::<Result<Vec<_>>>()?;
        Ok((!limits.is_empty()).then_some(Gate { limits, is_strict: self.strict, dataset: self.gate_dataset }))
    }
}

#[derive(Serialize)]
struct GatedComparison<'a> {
    #[serde(flatten)]
    comparison: &'a Comparison,
    #[serde(skip_serializing_if = "Option::is_none")]
    gate: Option<&'a GateResult>,
}

pub async fn execute(Options { first, second, models, conditions, gate, json }: Options) -> Result<ExitCode> {
    let both = |names: &[String]| [0, 1].map(|side| names.get(side).cloned().unwrap_or_default());
    let ([a_model, b_model], [a_condition, b_condition]) = (both(&models), both(&conditions));
    let (gate, services) = (gate.parse()?, open().await?);
    let runs = [services.runs.get(&first).await?, services.runs.get(&second).await?];
    let query = ComparisonQuery { a: first, b: second, a_model, b_model, a_condition, b_condition };
    let comparison = services.results.compare(&query).await?;
    let gate = gate.map(|gate| gate.check(&runs, &comparison)).transpose()?;
    let status = if gate.as_ref().is_some_and(|gate| !gate.passed) { GATE_FAILED } else { 0 };
    output::set_status_on_closed_pipe(status);
    let printed = match json {
        true => print_as_json(&comparison, gate.as_ref()),
        false => print_as_text(&comparison, gate.as_ref()),
    };
    printed.map(|()| status.into())
}

fn print_as_text(comparison: &Comparison, gate: Option<&GateResult>) -> Result<()> {
    let mut parts = vec![summary::findings(&comparison.findings, usize::MAX), table::comparison(comparison)];
    if let Some(GateResult { passed, checks, problems }) = gate {
        let checks =
            checks.iter().map(|check| format!("\n{}: {}", if check.passed { "pass" } else { "FAIL" }, check.text));
        let lines: String = checks.chain(problems.iter().map(|problem| format!("\nFAIL: {problem}"))).collect();
        parts.push(format!("The gate has {}.{lines}", if *passed { "passed" } else { "failed" }));
    }
    output::print(parts.join("\n\n"))
}

fn print_as_json(comparison: &Comparison, gate: Option<&GateResult>) -> Result<()> {
    output::print_json(&GatedComparison { comparison, gate })?;
    comparison.cautions.iter().for_each(|caution| note(format!("warning: {caution}")));
    for (run, warnings) in comparison.runs.iter().zip(&comparison.warnings) {
        let summary = warning_summary(warnings.iter());
        summary
            .iter()
            .for_each(|summary| note(format!("warning: {summary}. `throughline report {run} --all` explains")));
    }
    Ok(())
}
