//! The server's own worker. It is a process of its own, so that nothing a model does can take the dashboard with it.
//!
//! Its standard input is its leash: that closes when the server stops, however it stops.

use super::{note, open, stop_on_signal};
use domain::{Result, error::Context};
use runner::{Duty, Stop};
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

/// How long it may take to free its jobs once the server has gone.
const GRACE: Duration = Duration::from_secs(5);

/// Keeps one running until told to stop.
pub async fn keep(mut stop: Stop) {
    while !*stop.borrow() {
        let ending = run(&mut stop).await;
        if *stop.borrow() {
            return;
        }
        match ending {
            // Ctrl-C may reach it first.
            Ok(status) if status.success() => {}
            Ok(status) => note(format!("error: the worker ended ({status}), perhaps out of memory; starting another")),
            Err(error) => note(format!("error: {error}")),
        }
        tokio::select! { () = sleep(RESTART_AFTER) => {}, _ = stop.changed() => {} }
    }
}

async fn run(stop: &mut Stop) -> Result<ExitStatus> {
    const DOING: &str = "cannot start the worker (if the program has been replaced, restart the server)";
    let mut command = Command::new(std::env::current_exe().or_failure(DOING)?);
    let mut worker = command.arg(COMMAND).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().or_failure(DOING)?;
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

pub async fn work() -> Result<()> {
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
        if line.starts_with("error") {
            note(line);
        }
    };
    open().await?.work_queue(&Duty::default(), &stop, &tell).await
}
