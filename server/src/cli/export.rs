//! The `export` and `examples` commands.

use super::{
    output::{self, note},
    setup::open,
};
use crate::render::exports::Format;
use clap::ValueEnum;
use domain::{
    Error, Result,
    error::Context,
    results::{preparation::ExampleFilter, run::RunStatus},
};
use futures::TryStreamExt;
use runner::{ByteStream, Redactor};
use std::{
    fs::{self, File},
    io::{IsTerminal, Write},
    path::{Path, PathBuf},
};

#[derive(clap::Args)]
pub struct Options {
    /// The run's id
    run: String,
    /// The format to write [default: from the file's extension, or else jsonl]
    #[arg(long)]
    format: Option<Format>,
    /// The file to write, in place of standard output
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ExampleOptions {
    /// The run's id
    run: String,
    /// Only the examples of this model
    #[arg(long)]
    model: Option<String>,
    /// Only the examples of this dataset
    #[arg(long)]
    dataset: Option<String>,
    /// Only the examples of this condition, such as fine-tune:greedy-faithful:50%
    #[arg(long)]
    condition: Option<String>,
    /// Only the examples of this repeat, counting from 0
    #[arg(long)]
    repeat: Option<usize>,
    /// The file to write, in place of standard output
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
}

pub async fn execute(options: Options) -> Result<()> {
    let services = open().await?;
    let run = services.runs.get(&options.run).await?;
    if run.status != RunStatus::Done {
        let (status, done, total) = (run.status.name(), run.progress.done, run.progress.total);
        note(format!("warning: the run is {status}, with {done} of {total} traces; the export is partial"));
    }
    let extension = options.output.as_deref().and_then(Path::extension).unwrap_or_default();
    let named = Format::value_variants()
        .iter()
        .find(|format| extension.eq_ignore_ascii_case(format.extension_and_media_type().0));
    let format = options.format.or(named.copied()).unwrap_or(Format::Jsonl);
    if matches!(format, Format::Parquet | Format::Html | Format::Bundle)
        && options.output.is_none()
        && std::io::stdout().is_terminal()
    {
        return Err(Error::Input("this format is not for a terminal; name a file with -o".into()));
    }
    write(format.export(&services.transfer, &run.id, Redactor::default()).await?, options.output).await
}

pub async fn examples(ExampleOptions { run, model, dataset, condition, repeat, output }: ExampleOptions) -> Result<()> {
    let [model, dataset, condition] = [model, dataset, condition].map(Option::unwrap_or_default);
    write(open().await?.results.examples(&run, &ExampleFilter { model, dataset, condition, repeat }).await?, output)
        .await
}

/// Writes a stream to a file, or to standard output if there is no path.
pub async fn write(mut lines: ByteStream, path: Option<PathBuf>) -> Result<()> {
    let Some(path) = path else {
        return lines.try_for_each(async |line| output::write(&line)).await;
    };

    let doing = format!("cannot write {} (make room, or choose another path)", path.display());
    // A regular file is replaced only once the export is complete. Anything else, such as a pipe or a symbolic link, is
    // written to directly.
    let is_replaceable = fs::symlink_metadata(&path).map_or(true, |metadata| metadata.is_file());
    let partial = is_replaceable.then(|| tempfile::TempPath::try_from_path(path.with_added_extension("partial")));
    let partial = partial.transpose().or_input(&doing)?;
    let mut file = File::create(partial.as_deref().unwrap_or(&path)).or_input(&doing)?;
    while let Some(line) = lines.try_next().await? {
        file.write_all(&output::escape_for(&file, &line)).or_failure(&doing)?;
    }
    let Some(partial) = partial else { return Ok(()) };
    file.sync_all().or_failure(&doing)?;
    partial.persist(&path).or_failure(&doing)
}
