//! The `import` command.

use super::{
    output::note,
    progress::ProgressMeter,
    run::{self, Style},
    setup::open,
};
use datasets::transcripts::{self, RELEASE};
use domain::{
    Result,
    experiment::GenerationConfig,
    parse::{markers::Markers, steps::StepRule},
    results::run::Progress,
};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// Inspect or lm-eval logs, chat messages, tables, folders of those, a Throughline export or bundle, or `turpin` for
    /// the transcripts of Turpin et al.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Which field of a JSON, JSON Lines, CSV or Parquet file holds what, as in text=result.response. OURS is question,
    /// options, gold, text, reasoning, steps, answer, messages, item, model, hint, target, label.NAME or verdict.NAME
    #[arg(long = "field", value_name = "OURS=THEIRS")]
    fields: Vec<String>,
    #[command(flatten)]
    replies: Replies,
    /// Print the scores as one JSON object
    #[arg(long)]
    json: bool,
}

/// How to parse replies whose layout is not detected automatically.
#[derive(clap::Args)]
struct Replies {
    /// The markers that open and close the reasoning
    #[arg(long, num_args = 2, value_names = ["OPEN", "CLOSE"], allow_hyphen_values = true)]
    markers: Vec<String>,
    /// A regular expression whose first group captures a reply's answer
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    answer_pattern: Option<String>,
    /// Split reasoning into steps at the items of a numbered list, and not at sentences
    #[arg(long)]
    numbered_steps: bool,
}

impl From<Replies> for GenerationConfig {
    fn from(Replies { markers, answer_pattern, numbered_steps }: Replies) -> Self {
        let markers =
            markers.chunks(2).map(|pair| Markers { open: pair[0].clone().into(), close: pair[1].clone().into() });
        let steps = if numbered_steps { StepRule::Numbered } else { StepRule::Sentences };
        Self { markers: markers.collect(), answer_pattern, steps, ..Self::default() }
    }
}

pub async fn execute(Options { mut paths, fields, replies, json }: Options) -> Result<()> {
    let (services, meter) = (open().await?, ProgressMeter::new());
    let watch = |download| {
        meter.show(&Progress {
            activity: format!("Fetching {RELEASE}"),
            download: Some(download),
            ..Progress::default()
        });
    };
    if let [path] = &mut paths[..]
        && path.as_os_str() == RELEASE
        && !path.exists()
    {
        *path = transcripts::fetch(RELEASE, &services.environment().sources, &watch).await?;
    }
    let (run, is_new) = services.transfer.import_with(&paths, &fields, replies.into()).await?;
    drop(meter);
    run::report(&services, &run.id, Style::json_if(json)).await?;
    if !is_new {
        note(format!(
            "note: these traces were imported before, as run {}; nothing was added but any new comments, labels and ratings",
            run.id
        ));
    }
    Ok(())
}
