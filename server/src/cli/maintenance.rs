//! The `backup`, `disk` and `doctor` commands.

use super::{
    output::{self, note},
    setup::open_with,
    table::borderless,
};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use domain::{
    Error, Result,
    humanize::{format_bytes, pluralize},
};
use runner::{Check, DiskUsage, Environment, Health, Prunable, Services, config};
use std::path::{Path, PathBuf};
use store::OnOldSchema;

const LARGEST_RUNS: usize = 10;

#[derive(clap::Args)]
pub struct DiskOptions {
    /// The kinds of data to remove permanently, separated by commas. Asks for confirmation first
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = prunable())]
    prune: Vec<Prunable>,
    /// Do not ask
    #[arg(long, requires = "prune")]
    yes: bool,
    /// Print one JSON object, with sizes in bytes and every run
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct DoctorOptions {
    /// An experiment whose servers should be probed too
    experiment: Option<PathBuf>,
    /// Skip the usual checks. Check each GPU kernel against the CPU, and time decoding and prefill
    #[arg(long, conflicts_with = "experiment")]
    device: bool,
    /// Print one JSON object for each check
    #[arg(long)]
    json: bool,
}

fn prunable() -> impl TypedValueParser<Value = Prunable> {
    PossibleValuesParser::new(Prunable::ALL.map(|kind| PossibleValue::new(kind.name()).help(kind.meaning())))
        .try_map(|name| Prunable::ALL.into_iter().find(|kind| kind.name() == name).ok_or("there is no such kind"))
}

/// Opens the store only if it exists. Otherwise a mistyped `THROUGHLINE_HOME` would give an empty backup that looks
/// like a good one.
async fn open_existing(on_old_schema: OnOldSchema) -> Result<Services> {
    let environment = Environment::from_variables()?;
    if !environment.has_store() {
        let home = environment.home.display();
        return Err(Error::Input(format!(
            "there is no store in {home}; set THROUGHLINE_HOME to the folder that has one"
        )));
    }
    open_with(environment, on_old_schema).await
}

pub async fn back_up(folder: &Path) -> Result<()> {
    let services = open_existing(OnOldSchema::Leave).await?;
    services.admin.back_up(folder).await?;
    let (from, to) = (services.environment().home.display(), folder.display());
    note(format!("Backed up {from} to {to}. To restore it, set THROUGHLINE_HOME to a copy of that."));
    Ok(())
}

pub async fn disk(DiskOptions { prune, yes, json }: DiskOptions) -> Result<()> {
    let services = open_existing(OnOldSchema::Migrate).await?;
    let mut disk = services.admin.disk_usage().await?;
    if !prune.is_empty() {
        let chosen = disk.prunable.iter().filter(|share| prune.contains(&share.kind));
        let lines: String =
            chosen.map(|share| format!("\n  {} ({})", share.kind.meaning(), format_bytes(share.bytes))).collect();
        if !yes && !output::ask(&format!("Remove these for good?{lines}\n"))? {
            return Ok(());
        }
        services.admin.prune(&prune).await?;
        let before = std::mem::replace(&mut disk, services.admin.disk_usage().await?).used;
        note(format!("Pruned. The home folder is {} smaller.", format_bytes(before.saturating_sub(disk.used))));
    }
    if json { output::print_json(&disk) } else { output::print(tables(&disk)) }
}

fn tables(disk: &DiskUsage) -> String {
    let free = disk.free.map(|free| format!(", and its disk has {} free", format_bytes(free))).unwrap_or_default();
    let (mut parts, mut runs) = (borderless(vec!["part", "size"]), borderless(vec!["largest runs", "size", "name"]));
    parts.add_row(["the store", &format_bytes(disk.store)]);
    parts.add_row(["adapters and uploads", &format_bytes(disk.adapters)]);
    parts.add_row(["models, in Hugging Face's shared cache", &format_bytes(disk.models)]);
    for run in disk.runs.iter().take(LARGEST_RUNS) {
        runs.add_row([&run.run, &format_bytes(run.bytes), &run.name]);
    }
    let mut prunable = borderless(vec!["--prune", "size", "removes"]);
    for share in &disk.prunable {
        prunable.add_row([share.kind.name(), &format_bytes(share.bytes), share.kind.meaning()]);
    }
    let tables = [parts, runs, prunable].into_iter().filter(|table| !table.is_empty());
    let tables: String = tables.map(|table| format!("\n\n{}", table.trim_fmt())).collect();
    format!("{} takes {}{free}.{tables}", disk.home.display(), format_bytes(disk.used))
}

pub async fn doctor(DoctorOptions { experiment, device, json }: DoctorOptions) -> Result<()> {
    let (spec, mut failures) = (experiment.as_deref().map(config::read).transpose()?, 0);
    let report = |check: Check| {
        failures += usize::from(check.health == Health::Failed);
        let verdict = match check.health {
            Health::Ok => "ok",
            Health::Warning => "warning",
            Health::Failed => "FAILED",
        };
        match json {
            true => output::print_json(&check),
            false => output::print(format!("{verdict:<8} {:<10} {}", check.check, check.message)),
        }
    };
    if device { runner::check_device(report) } else { runner::check_installation(spec.as_ref(), report).await }?;
    if failures == 0 { Ok(()) } else { Err(Error::Failure(format!("{} failed", pluralize(failures, "check")))) }
}
