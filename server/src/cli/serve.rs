//! The `serve` command, which runs the dashboard, the API and one worker.

use super::{
    admin,
    attached::{self, Event},
    child_worker,
    output::{self, note},
    setup::{open, stop_on_signal},
};
use crate::http::{OwnerToken, Peer, can_identify_accounts, router};
use domain::{Error, Result, error::Context, results::run::RunStatus};
use runner::{Services, config};
use std::{io::ErrorKind, net::SocketAddr, path::Path};
use tokio::net::{TcpListener, lookup_host};

const DEFAULT_ADDRESS: &str = "127.0.0.1:3000";

#[derive(clap::Args)]
pub struct Options {
    /// The address and port to listen on. Port 0 takes any free port. On any address but loopback, people must sign in
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    listen: String,
    /// Require sign-in on loopback too. Experiments can then use only what server.toml in THROUGHLINE_HOME allows
    #[arg(long)]
    auth: bool,
    /// The URL of the reverse proxy, such as https://throughline.example.org. Implies --auth
    #[arg(long, value_name = "URL", value_parser = origin)]
    public_url: Option<String>,
    /// Start no worker. Runs that are started here wait for a `throughline worker`
    #[arg(long)]
    no_worker: bool,
}

fn origin(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_end_matches('/').to_lowercase();
    let host = text.strip_prefix("https://").or(text.strip_prefix("http://")).filter(|host| !host.contains('@'));
    let is_valid = host.is_some_and(|host| host.parse::<axum::http::uri::Authority>().is_ok());
    is_valid.then_some(text).ok_or("write it like https://throughline.example.org, with no path")
}

pub async fn execute(options: Options) -> Result<()> {
    let listener = listen(&options.listen).await?;
    serve(listener, open().await?, &options).await
}

/// Serves as [`execute`] does, but first queues the quickstart if there are no runs yet.
pub async fn with_quickstart(options: Options) -> Result<()> {
    let listener = listen(&options.listen).await?;
    let services = open().await?;
    let quickstart = config::parse(config::QUICKSTART, "the quickstart", Path::new(""))?;
    let opening = match &services.runs.list().await?[..] {
        _ if services.store().is_read_only() => None,
        [] if services.store().deleted_runs().await?.is_empty() => {
            Some("There are no runs yet, so the quickstart is starting.")
        }
        [only] if only.spec == quickstart && matches!(only.status, RunStatus::Interrupted | RunStatus::Failed) => {
            Some("The quickstart did not finish, so it is resuming.")
        }
        _ => None,
    };
    if let Some(opening) = opening {
        services.runs.submit(&quickstart).await?;
        note(format!("{opening} Open the dashboard to watch it."));
    }
    serve(listener, services, &options).await
}

async fn listen(text: &str) -> Result<TcpListener> {
    let address = lookup_host(text).await.ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    let address = address.ok_or_else(|| {
        Error::Input(format!("--listen {text} is not an address with a port; write it like {DEFAULT_ADDRESS}"))
    })?;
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

async fn serve(listener: TcpListener, services: Services, options: &Options) -> Result<()> {
    let stop = stop_on_signal()?;
    let address = listener.local_addr().or_failure("cannot read the address")?;
    let is_shared = options.auth || options.public_url.is_some() || !address.ip().is_loopback();
    let served = if is_shared { services.confined(services.environment().allowlist()?) } else { services.clone() };
    let (owner, is_read_only) = (OwnerToken::new(address.port())?, services.store().is_read_only());
    let url = format!("http://{address}");
    if attached::is_attached() {
        // A parent program is given the token directly, so that the token file of the user's own server stays valid.
        let needs_token = !can_identify_accounts(address);
        attached::send(&Event::Serving { url: &url, token: &owner.secret, needs_token });
    } else {
        // A full disk must not keep the dashboard from starting.
        let is_saved = !is_shared && !is_read_only && owner.save(&services.environment().home).is_ok();
        output::print(format!("Throughline is at {url}"))?;
        if !is_shared && !can_identify_accounts(address) {
            output::print(format!("Open it with this link, and keep the link private: {url}/enter/{}", owner.secret))?;
        } else if !is_shared && !is_read_only && !is_saved {
            note("warning: the file owner-token cannot be written in the home folder; see whether its disk is full");
        }
    }
    if is_read_only {
        note("The store is read-only, so its runs can be read and exported, and nothing can be changed.");
    } else if is_shared && let Some(path) = admin::first_invitation(services.store()).await? {
        let host =
            if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
        let origin = options.public_url.clone().unwrap_or(format!("http://{host}"));
        output::print(format!("Sign in as its owner with this link, which works once: {origin}{path}"))?;
    }
    if !address.ip().is_loopback() && options.public_url.is_none() {
        note(
            "warning: this is plain HTTP, so others on the network can read its secrets; put a TLS proxy in front, and give --public-url",
        );
    }
    let working = async {
        if !options.no_worker && !is_read_only {
            child_worker::supervise(stop.clone(), false, |_| ()).await;
        }
        drop(stop.clone().wait_for(|&stopping| stopping).await);
    };
    let router = router(served, options.public_url.clone(), Some(owner));
    let serving =
        tokio::spawn(axum::serve(listener, router.into_make_service_with_connect_info::<Peer>()).into_future());
    tokio::select! {
        served = serving => served.or_failure("the server stopped")?.or_failure("the server stopped"),
        () = working => Ok(()),
    }
}
