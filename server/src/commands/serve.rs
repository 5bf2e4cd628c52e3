//! `serve`: the dashboard, the API and one worker.

use super::{note, open, output, stop_on_signal};
use domain::{Error, Result, error::Context, run::RunStatus};
use runner::{Workbench, spec};
use std::{io::ErrorKind, net::SocketAddr, path::Path};
use tokio::net::{TcpListener, lookup_host};

const DEFAULT_ADDRESS: &str = "127.0.0.1:3000";

#[derive(clap::Args)]
pub struct Options {
    /// A loopback address and a port; port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    listen: String,
    /// Serve pages only; runs that are started here stay queued
    #[arg(long)]
    no_worker: bool,
}

pub async fn execute(options: Options) -> Result<()> {
    let listener = listen(&options.listen).await?;
    serve(listener, open().await?, &options).await
}

pub async fn with_quickstart(options: Options) -> Result<()> {
    let listener = listen(&options.listen).await?;
    let workbench = open().await?;
    let quickstart = spec::parse(spec::QUICKSTART, "the quickstart", Path::new(""))?;
    let opening = match &workbench.runs().await?[..] {
        [] => Some("There are no runs yet, so the quickstart is starting."),
        [only] if only.spec == quickstart && matches!(only.status, RunStatus::Interrupted | RunStatus::Failed) => {
            Some("The quickstart did not finish, so it is resuming.")
        }
        _ => None,
    };
    if let Some(opening) = opening {
        workbench.submit(&quickstart).await?;
        note(format!("{opening} Open the dashboard to watch it."));
    }
    serve(listener, workbench, &options).await
}

async fn listen(text: &str) -> Result<TcpListener> {
    let address = lookup_host(text).await.ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    let address = address.ok_or_else(|| {
        Error::Input(format!("--listen {text} is not an address with a port; write it like {DEFAULT_ADDRESS}"))
    })?;
    if !address.ip().is_loopback() {
        return Err(Error::Input(format!(
            "--listen {text} would open the dashboard to other machines, and it has no sign-in; listen on \
             {DEFAULT_ADDRESS}, and reach it from elsewhere with `ssh -L 3000:{DEFAULT_ADDRESS} HOST`"
        )));
    }
    TcpListener::bind(address).await.map_err(|error| {
        let other = SocketAddr::new(address.ip(), address.port().checked_add(1).unwrap_or(3000));
        Error::Input(match error.kind() {
            ErrorKind::AddrInUse => {
                format!("the port of {address} is in use; stop the program that has it, or add `--listen {other}`")
            }
            _ => format!("cannot listen on {address} ({error}); choose another address with --listen"),
        })
    })
}

async fn serve(listener: TcpListener, workbench: Workbench, options: &Options) -> Result<()> {
    let stop = stop_on_signal()?;
    let address = listener.local_addr().or_failure("cannot read the address")?;
    output::print(format!("Throughline is at http://{address}"))?;
    let working = async {
        if !options.no_worker {
            workbench.work_queue(&stop, |error| note(format!("error: {error}"))).await;
        }
        drop(stop.clone().wait_for(|&stopping| stopping).await);
    };
    tokio::select! {
        served = axum::serve(listener, crate::http::router(workbench.clone())) => served.or_failure("the server stopped"),
        () = working => Ok(()),
    }
}
