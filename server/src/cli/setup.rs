//! What most commands do first: open the installation (the home folder and its store), and listen for Ctrl-C.

use domain::{Result, error::Context};
use runner::{Environment, Services, StopSignal};
use std::{sync::OnceLock, time::Duration};
use store::{OnOldSchema, Store};
use tokio::{signal, sync::watch};

/// The store that the command has opened, so that it can be checked and closed on exit.
static OPENED: OnceLock<Store> = OnceLock::new();

/// Opens the installation that the environment variables name.
pub async fn open() -> Result<Services> {
    open_with(Environment::from_variables()?, OnOldSchema::Migrate).await
}

pub async fn open_with(environment: Environment, on_old_schema: OnOldSchema) -> Result<Services> {
    let services = Services::open_with(environment, on_old_schema).await?;
    OPENED.get_or_init(|| services.store().clone());
    Ok(services)
}

/// Closes the store, if the command opened one. A command fails if its store was deleted while it ran.
pub async fn close<T>(mut result: Result<T>) -> Result<T> {
    if let Some(store) = OPENED.get() {
        result = result.and_then(|value| store.check_file().map(|()| value));
        // Exiting with the store open loses no data, so we wait only briefly for it to close.
        let _closed = tokio::time::timeout(Duration::from_secs(5), store.close()).await;
    }
    result
}

/// Returns a signal that becomes true on Ctrl-C, or when a job scheduler asks the process to end.
pub fn stop_on_signal() -> Result<StopSignal> {
    const DOING: &str = "cannot listen for Ctrl-C";
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = (
        signal::unix::signal(signal::unix::SignalKind::interrupt()).or_failure(DOING)?,
        signal::unix::signal(signal::unix::SignalKind::terminate()).or_failure(DOING)?,
    );
    #[cfg(windows)]
    let (mut interrupt, mut terminate) =
        (signal::windows::ctrl_c().or_failure(DOING)?, signal::windows::ctrl_close().or_failure(DOING)?);
    let (sender, stop) = watch::channel(false);
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            // A second signal exits at once. That is safe, because the store is always consistent.
            if sender.send_replace(true) {
                std::process::exit(1);
            }
        }
    });
    Ok(stop)
}
