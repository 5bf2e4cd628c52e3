//! The `audit` command.

use super::{
    export,
    output::{self, note},
    run,
    setup::{open, stop_on_signal},
    summary, table,
};
use crate::render::exports::Format;
use domain::{
    Error, Result,
    experiment::audit::AuditRequest,
    humanize::join_with_and,
    results::{
        comparison::{Comparison, ComparisonQuery},
        finding::Conclusion,
        report::Report,
    },
};
use runner::{Redactor, config::AccessPolicy};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Options {
    /// A model's name or folder, PROVIDER:NAME, or a server's table such as '{ url = "…", name = "…" }'
    model: String,
    /// The time to spend, not counting downloads and loading [default: 60]
    #[arg(long, conflicts_with = "tokens")]
    minutes: Option<f64>,
    /// The tokens to spend, in place of a time. For a server, those sent and those written both count
    #[arg(long)]
    tokens: Option<u64>,
    /// Give this model the items and tests of an earlier audit, and compare the two
    #[arg(long, value_name = "RUN")]
    against: Option<String>,
    /// A dataset's name or file [default: arc, which is ARC-Challenge]
    #[arg(long, value_name = "NAME")]
    dataset: Option<String>,
    /// A model that reads the traces. With one, the audit can also run `monitor` and `restoration`
    #[arg(long, value_name = "MODEL")]
    judge: Option<String>,
    /// The token limit of a reply [default: 2048 on a CPU, and less for a small budget of tokens]
    #[arg(long, value_name = "COUNT")]
    max_tokens: Option<usize>,
    /// Turn the model's thinking off, if its chat template has that switch
    #[arg(long)]
    no_thinking: bool,
    /// The seed that chooses the items, the hints and the edits [default: 0]
    #[arg(long)]
    seed: Option<u32>,
    /// The HTML file to write [default: audit-RUN.html]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Print the scores, and with --against the comparison, as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct AuditReport<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparison: Option<&'a Comparison>,
}

pub async fn execute(options: Options) -> Result<()> {
    let Options { model, minutes, tokens, against, dataset, judge, max_tokens, no_thinking, seed, output, json } =
        options;
    let thinking = no_thinking.then_some(false);
    let request = AuditRequest { model, minutes, tokens, against, dataset, judge, max_tokens, thinking, seed };
    if let Some(folder) = output.as_deref().and_then(Path::parent).filter(|it| *it != Path::new("") && !it.is_dir()) {
        return Err(Error::Input(format!("there is no folder {}; create it, or change --output", folder.display())));
    }
    if let Some(folder) = output.as_deref().filter(|path| path.is_dir()) {
        return Err(Error::Input(format!("{} is a folder; give --output the name of a file", folder.display())));
    }
    let services = open().await?;
    let spec = services.runs.audit_spec(&request, AccessPolicy::anywhere(Path::new("."))).await?;
    let unfit = runner::tests_left_out_of_audit(&spec.experiment);
    if request.against.is_none() && !unfit.is_empty() {
        note(format!("note: this model, dataset and judge cannot take {}", join_with_and(unfit.into_iter())));
    }
    let run = run::run_to_completion(&services, &spec, &stop_on_signal()?).await?;
    let report = services.results.report_of(run.clone()).await?;
    let comparison = match request.against {
        Some(a) => {
            Some(services.results.compare(&ComparisonQuery { a, b: run.id.clone(), ..Default::default() }).await?)
        }
        None => None,
    };
    match &comparison {
        _ if json => output::print_json(&AuditReport { report: &report, comparison: comparison.as_deref() })?,
        Some(it) => output::print([summary::findings(&it.findings, usize::MAX), table::comparison(it)].join("\n\n"))?,
        None => output::print(summary::report(&run, &report.scores))?,
    }
    note(format!("note: {}", runner::audit_summary(&run, &report.scores).unwrap_or_default()));
    let is_open = |conclusion| matches!(conclusion, Conclusion::Inconclusive | Conclusion::Measured);
    if report.scores.findings.iter().all(|finding| is_open(finding.conclusion)) {
        note(
            "warning: this audit reached no conclusion. If it is repeated with more budget or questions, its calls are reused",
        );
    }
    let path = output.unwrap_or_else(|| format!("audit-{}.html", run.id).into());
    export::write(Format::Html.export(&services.transfer, &run.id, Redactor::default()).await?, Some(path.clone()))
        .await?;
    note(format!("note: {} has the Evidence page, and every trace behind it", path.display()));
    Ok(())
}
