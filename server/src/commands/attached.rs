//! A worker that the server or `worker --each-gpu` starts. It is a process of its own, so that nothing a model does can
//! take the dashboard or the other workers with it.
//!
//! Its standard input is its leash: that closes when its parent stops, however it stops.

use super::{note, open, stop_on_signal, worker::DutyOptions};
use domain::{Result, error::Context};
use runner::Stop;
use std::{
    io,
    process::{ExitStatus, Stdio},
    thread,
    time::Duration,
};
use tokio::{
    process::Command,
    sync::watch,
    time::{sleep, timeout},
};

pub const COMMAND: &str = "attached-worker";

const RESTART_AFTER: Duration = Duration::from_secs(3);

/// How long it may take to free its jobs once its parent has gone.
const GRACE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    duty: DutyOptions,
    /// Log its progress as well as its errors
    #[arg(long)]
    verbose: bool,
}

/// Keeps one running until told to stop or, if it `may_finish`, until it ends with no error.
pub async fn keep(mut stop: Stop, may_finish: bool, configure: impl Fn(&mut Command)) {
    while !*stop.borrow() {
        let ending = run(&mut stop, &configure).await;
        if *stop.borrow() {
            return;
        }
        match ending {
            Ok(status) if status.success() && may_finish => return,
            // Ctrl-C may reach it first.
            Ok(status) if status.success() => {}
            Ok(status) => note(format!("error: the worker ended ({status}), perhaps out of memory; starting another")),
            Err(error) => note(format!("error: {error}")),
        }
        tokio::select! { () = sleep(RESTART_AFTER) => {}, _ = stop.changed() => {} }
    }
}

async fn run(stop: &mut Stop, configure: impl Fn(&mut Command)) -> Result<ExitStatus> {
    const DOING: &str = "cannot start the worker (if the program has been replaced, restart the server)";
    let mut command = Command::new(std::env::current_exe().or_failure(DOING)?);
    configure(command.arg(COMMAND));
    let mut worker = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().or_failure(DOING)?;
    let leash = worker.stdin.take();
    tokio::select! { _ = worker.wait() => {}, _ = stop.wait_for(|&stopping| stopping) => {} }
    drop(leash);
    // One that is frozen cannot end itself.
    if timeout(2 * GRACE, worker.wait()).await.is_err() {
        worker.kill().await.or_failure("cannot end the worker")?;
    }
    worker.wait().await.or_failure("cannot wait for the worker")
}

/// Lets pages have the processor first, and the system end this process first when memory runs out. Only threads that
/// start later inherit the priority. Both are only advice.
pub fn give_way() {
    #[cfg(unix)]
    let _ = rustix::process::nice(10);
    #[cfg(target_os = "linux")]
    let _ = std::fs::write("/proc/self/oom_score_adj", "500");
}

pub async fn work(Options { duty, verbose }: Options) -> Result<()> {
    let (mut signalled, (sender, stop)) = (stop_on_signal()?, watch::channel(false));
    let on_leash = sender.clone();
    thread::spawn(move || {
        let _closed = io::copy(&mut io::stdin(), &mut io::sink());
        on_leash.send_replace(true);
        thread::sleep(GRACE);
        std::process::exit(1);
    });
    tokio::spawn(async move { signalled.changed().await.map(|()| sender.send_replace(true)) });
    let tell = |line: String| {
        if verbose || line.starts_with("error") {
            note(line);
        }
    };
    open().await?.work_queue(&duty.into(), &stop, &tell).await
}
