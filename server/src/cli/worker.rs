//! The `worker` command, which computes queued runs in this process, or in one child process for each GPU.

use super::{
    child_worker::{self, WorkArgs},
    output::note,
    setup::{open, stop_on_signal},
};
use domain::Result;
use futures::future::join_all;
use runner::Device;
use tokio::process::Command;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    work: WorkArgs,
    /// Start a worker on each NVIDIA GPU of this machine, and replace any that dies
    #[arg(long)]
    each_gpu: bool,
}

pub async fn execute(Options { work, each_gpu }: Options) -> Result<()> {
    let services = open().await?;
    services.store().check_writable()?;
    if !each_gpu {
        return services.worker.work_queue(&work.into(), &stop_on_signal()?, &note).await;
    }
    // Check the GPUs here, so that an error which would stop every worker is reported once.
    let (gpus, stop) = (Device::all_cuda()?, stop_on_signal()?);
    for gpu in &gpus {
        note(format!("Starting a worker on {}.", gpu.description()?));
    }
    let supervise_gpu = async |index: usize| {
        let configure = |command: &mut Command| {
            command.env("THROUGHLINE_DEVICE", format!("cuda:{index}")).arg("--verbose");
            command.args(work.until_idle.then_some("--until-idle"));
            command.args(work.models.iter().map(|model| format!("--model={model}")));
        };
        child_worker::supervise(stop.clone(), work.until_idle, configure).await;
    };
    join_all((0..gpus.len()).map(supervise_gpu)).await;
    Ok(())
}
