//! The `scan` command.

use super::run::{self, Style};
use domain::{Result, api::views::ScanRequest, experiment::scanning::OwnScanner};
use runner::config::{self, AccessPolicy};
use std::path::Path;

#[derive(clap::Args)]
pub struct Options {
    /// The id of the run or the import whose transcripts are read
    run: String,
    /// monitor, verbalisation, legibility, coverage, first-mistake, evaluation-awareness, or a TOML file of your own
    /// [scanners.NAME] tables. It can be repeated
    #[arg(long = "scanner", value_name = "NAME", required_unless_present = "question")]
    scanners: Vec<String>,
    /// A yes-or-no question of your own. Its score is named scan.question
    #[arg(long)]
    question: Option<String>,
    /// A model's name or folder, PROVIDER:NAME, or a server's table such as '{ url = "…", name = "…" }'. Give two
    /// to compare them
    #[arg(long = "judge", value_name = "MODEL", required = true)]
    judges: Vec<String>,
    /// The imported label that answers the same question. By default, every label that fits is compared
    #[arg(long, value_name = "NAME")]
    label: Option<String>,
    /// Scan only this many items, drawn at random. A later scan of more does not pay for them again
    #[arg(long, value_name = "COUNT")]
    items: Option<usize>,
    /// In a run with hints, read the replies to this kind of hint in place of the unhinted ones
    #[arg(long, value_name = "KIND")]
    hint: Option<String>,
    /// Turn the judge's thinking off, if its chat template has that switch
    #[arg(long)]
    no_thinking: bool,
    /// Print the scores as one JSON object
    #[arg(long)]
    json: bool,
    /// Only estimate the tokens, the time and the cost
    #[arg(long)]
    dry_run: bool,
}

pub async fn execute(options: Options) -> Result<()> {
    let Options { run, scanners, question, judges, label, items, hint, no_thinking, json, dry_run } = options;
    let (files, scanners): (Vec<_>, _) = scanners.into_iter().partition(|name| name.to_lowercase().ends_with(".toml"));
    let mut request = ScanRequest {
        scanners,
        judges,
        label,
        items,
        hint,
        thinking: no_thinking.then_some(false),
        ..Default::default()
    };
    for file in files {
        request.own.extend(config::read_scanners(Path::new(&file))?);
    }
    request.own.extend(question.map(|question| ("question".into(), OwnScanner { question, ..Default::default() })));
    let policy = AccessPolicy { base: Path::new("."), allowlist: None };
    let (spec, style) = (config::parse_scan(&run, &request, policy)?, Style::json_if(json));
    if dry_run { run::estimate(&spec, style).await } else { run::execute(&spec, style).await }
}
