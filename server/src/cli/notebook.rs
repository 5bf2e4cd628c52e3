//! The hidden `notebook` commands, which serve the Python package. They may change with it.

use super::{
    export, output,
    run::{self, Style},
    setup::open,
};
use crate::{
    http::owner_client,
    render::{excerpts, figures},
};
use app::{Excerpt, Plot, PlotExport};
use datasets::read_text;
use domain::{Result, error::Context};
use futures::stream;
use runner::{Frame, config};
use std::{
    fs,
    path::{Path, PathBuf},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// As `run --json`, for a temporary file whose paths are relative to the current folder
    Run {
        experiment: PathBuf,
        #[arg(long)]
        dry_run: bool,
    },
    /// Store a file of questions as an upload, and print its entry for `datasets`
    Upload { file: PathBuf },
    /// Print every run as JSON
    Runs,
    /// Write a run's `traces`, `hints` or `readouts` as Parquet
    Frame { run: String, frame: Frame },
    /// Print the dashboard's page at this address as JSON: its `html`, and its `charts`
    Page { address: String },
    /// Write one of those charts' `plot`, from a JSON file, as `png` or `pdf`
    Figure {
        plot: PathBuf,
        #[arg(value_parser = ["png", "pdf"])]
        format: String,
    },
}

pub async fn execute(command: Command) -> Result<()> {
    match command {
        Command::Run { experiment, dry_run } => {
            let spec = config::parse(&read_text(&experiment)?, "the experiment", Path::new(""))?;
            if dry_run { run::estimate(&spec, Style::Json).await } else { run::execute(&spec, Style::Json).await }
        }
        Command::Upload { file } => {
            let (transfer, name) = (open().await?.transfer, file.file_name().unwrap_or_default().to_string_lossy());
            let bytes = fs::read(&file).or_input(format!("cannot read {}", file.display()));
            output::print_json(&transfer.save_upload(transfer.receive(&name, stream::iter([bytes])).await?).await?)
        }
        Command::Runs => output::print_json(&open().await?.runs.list().await?),
        Command::Frame { run, frame } => {
            export::write(open().await?.transfer.export_frame(&run, frame).await?, None).await
        }
        Command::Page { address } => {
            output::print_json(&excerpts::Page::from(Excerpt::load(owner_client(open().await?), &address).await?))
        }
        Command::Figure { plot, format } => {
            let svg = Plot::read(&serde_json::from_str(&read_text(&plot)?).or_input("cannot read the plot")?)?.figure();
            output::write(&if format == "png" { figures::png(&svg)? } else { figures::pdf(&svg)? })
        }
    }
}
