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
use std::path::Path;

/// How to parse replies whose layout is not detected automatically.
#[derive(clap::Args)]
pub struct Replies {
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

pub async fn execute(path: &Path, replies: Replies, style: Style) -> Result<()> {
    let (services, meter) = (open().await?, ProgressMeter::new());
    let watch = |download| {
        meter.show(&Progress {
            activity: format!("Fetching {RELEASE}"),
            download: Some(download),
            ..Progress::default()
        });
    };
    let path = match path.as_os_str() == RELEASE && !path.exists() {
        true => transcripts::fetch(RELEASE, &services.environment().sources, &watch).await?,
        false => path.into(),
    };
    let (run, is_new) = services.transfer.import_with(&path, replies.into()).await?;
    drop(meter);
    run::report(&services, &run.id, style).await?;
    if !is_new {
        note(format!(
            "note: these traces were imported before, as run {}; nothing was added but any new comments, labels and ratings",
            run.id
        ));
    }
    Ok(())
}
