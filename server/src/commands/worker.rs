//! The `worker` command, which computes queued runs in this process, or in one child process for each GPU.

use super::{attached, note, open, stop_on_signal};
use domain::Result;
use futures::future::join_all;
use runner::{Device, Duty};
use tokio::process::Command;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    duty: DutyOptions,
    /// Start a worker on each NVIDIA GPU of this machine, and replace any that dies
    #[arg(long)]
    each_gpu: bool,
}

#[derive(clap::Args)]
pub struct DutyOptions {
    /// Exit when no queued run is left that this worker could work on
    #[arg(long)]
    until_idle: bool,
    /// Take only this tested model, as experiments name it. Can be given more than once
    #[arg(long = "model", value_name = "NAME")]
    models: Vec<String>,
}

impl From<DutyOptions> for Duty {
    fn from(DutyOptions { until_idle, models }: DutyOptions) -> Self {
        Self { models, until_idle }
    }
}

pub async fn execute(Options { duty, each_gpu }: Options) -> Result<()> {
    let workbench = open().await?;
    workbench.store().check_writable()?;
    if !each_gpu {
        return workbench.work_queue(&duty.into(), &stop_on_signal()?, &note).await;
    }
    // Check the GPUs here, so that an error which would stop every worker is reported once.
    let (gpus, stop) = (Device::all_cuda()?, stop_on_signal()?);
    for gpu in &gpus {
        note(format!("Starting a worker on {}.", gpu.description()?));
    }
    let keep_on = async |index: usize| {
        let configure = |command: &mut Command| {
            command.env("THROUGHLINE_DEVICE", format!("cuda:{index}")).arg("--verbose");
            command.args(duty.until_idle.then_some("--until-idle"));
            command.args(duty.models.iter().map(|model| format!("--model={model}")));
        };
        attached::keep(stop.clone(), duty.until_idle, configure).await;
    };
    join_all((0..gpus.len()).map(keep_on)).await;
    Ok(())
}
