//! Runs a worker as a child process of `serve` or `worker --each-gpu`. A model that crashes or runs out of memory then
//! cannot take the dashboard or the other workers down.

use super::{
    attached::{GRACE, when_parent_exits},
    output::note,
    setup::{open, stop_on_signal},
};
use domain::{Result, error::Context};
use runner::{StopSignal, WorkerOptions};
use std::{
    process::{ExitStatus, Stdio},
    time::Duration,
};
use tokio::{
    process::Command,
    sync::watch,
    time::{sleep, timeout},
};

pub const COMMAND: &str = "attached-worker";

const RESTART_AFTER: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    work: WorkArgs,
    /// Log progress as well as errors
    #[arg(long)]
    verbose: bool,
}

/// Runs a child worker, and restarts it whenever it exits, until `stop` is set. If `may_finish` is true, a child that
/// exits successfully is not restarted.
pub async fn supervise(mut stop: StopSignal, may_finish: bool, configure: impl Fn(&mut Command)) {
    while !*stop.borrow() {
        let exit = run(&mut stop, &configure).await;
        if *stop.borrow() {
            return;
        }
        match exit {
            Ok(status) if status.success() && may_finish => return,
            // Ctrl-C may reach the child before this process, so a clean exit is not reported.
            Ok(status) if status.success() => {}
            Ok(status) => note(format!("error: the worker ended ({status}), perhaps out of memory; starting another")),
            Err(error) => note(format!("error: {error}")),
        }
        tokio::select! { () = sleep(RESTART_AFTER) => {}, _ = stop.changed() => {} }
    }
}

async fn run(stop: &mut StopSignal, configure: impl Fn(&mut Command)) -> Result<ExitStatus> {
    const DOING: &str = "cannot start the worker (if the program has been replaced, restart the server)";
    let mut command = Command::new(std::env::current_exe().or_failure(DOING)?);
    configure(command.arg(COMMAND));
    let mut worker = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().or_failure(DOING)?;
    let stdin = worker.stdin.take();
    tokio::select! { _ = worker.wait() => {}, _ = stop.wait_for(|&stopping| stopping) => {} }
    drop(stdin);
    // A child that is frozen would never exit, so it is killed if it is still running after twice `GRACE`.
    if timeout(2 * GRACE, worker.wait()).await.is_err() {
        worker.kill().await.or_failure("cannot end the worker")?;
    }
    worker.wait().await.or_failure("cannot wait for the worker")
}

/// Lowers this process's CPU priority, and makes it the first to be killed when memory runs out. Only threads that
/// start later inherit the priority. Both settings are best effort.
pub fn lower_priority() {
    #[cfg(unix)]
    let _ = rustix::process::nice(10);
    #[cfg(target_os = "linux")]
    let _ = std::fs::write("/proc/self/oom_score_adj", "500");
}

/// The child's entry point.
pub async fn execute(Options { work, verbose }: Options) -> Result<()> {
    let (mut signalled, (sender, stop)) = (stop_on_signal()?, watch::channel(false));
    let on_stdin_closed = sender.clone();
    when_parent_exits(move || _ = on_stdin_closed.send_replace(true));
    tokio::spawn(async move { signalled.changed().await.map(|()| sender.send_replace(true)) });
    let log = |line: String| {
        if verbose || line.starts_with("error") {
            note(line);
        }
    };
    open().await?.worker.work_queue(&work.into(), &stop, &log).await
}

// The arguments that `worker` and its child processes share.
#[derive(clap::Args)]
pub struct WorkArgs {
    /// Exit when no queued run is left that this worker could work on
    #[arg(long)]
    pub until_idle: bool,
    /// Take only this tested model, as experiments name it. Can be given more than once
    #[arg(long = "model", value_name = "NAME")]
    pub models: Vec<String>,
}

impl From<WorkArgs> for WorkerOptions {
    fn from(WorkArgs { until_idle, models }: WorkArgs) -> Self {
        Self { models, until_idle }
    }
}
