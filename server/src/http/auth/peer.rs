//! Finds out which local account a connection comes from. This works only on Linux, which lists each socket's owner.

use axum::{extract::connect_info::Connected, serve::IncomingStream};
use std::{net::SocketAddr, sync::Arc};
use tokio::{net::TcpListener, sync::OnceCell};

/// The client's end of a connection.
#[derive(Clone)]
pub struct Peer {
    pub address: SocketAddr,
    /// The server's end of the connection.
    server: Option<SocketAddr>,
    is_own_account: Arc<OnceCell<bool>>,
}

impl Connected<IncomingStream<'_, TcpListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        Self { address: *stream.remote_addr(), server: stream.io().local_addr().ok(), is_own_account: Arc::default() }
    }
}

impl Peer {
    /// Whether the connection was made by the account that runs this server. `false` if that cannot be determined.
    pub async fn is_own_account(&self) -> bool {
        let (client, Some(server)) = (self.address, self.server) else { return false };
        let look_up =
            async || tokio::task::spawn_blocking(move || is_own_socket(client, server)).await.unwrap_or(false);
        *self.is_own_account.get_or_init(look_up).await
    }
}

/// Whether this system reveals who owns a socket. We test that on the server's own listening socket.
pub fn can_identify_accounts(listening: SocketAddr) -> bool {
    let nobody = if listening.is_ipv4() { SocketAddr::from(([0; 4], 0)) } else { SocketAddr::from(([0_u16; 8], 0)) };
    is_own_socket(listening, nobody)
}

#[cfg(not(target_os = "linux"))]
pub fn is_own_socket(_local: SocketAddr, _remote: SocketAddr) -> bool {
    false
}

/// Whether this account owns the open socket with these two addresses.
#[cfg(target_os = "linux")]
pub fn is_own_socket(local: SocketAddr, remote: SocketAddr) -> bool {
    use procfs_core::{ExplicitSystemInfo, FromReadSI, net::TcpNetEntries};

    /// In a user namespace, every account from outside the namespace is listed under this uid.
    const UNMAPPED: u32 = 65534;
    /// How many times to read the socket tables in `/proc/net`. The kernel serves them in pages, so one read can miss a
    /// row while other sockets open and close.
    const TRIES: usize = 3;

    let is_little_endian = cfg!(target_endian = "little");
    let system = ExplicitSystemInfo { boot_time_secs: 0, ticks_per_second: 0, page_size: 0, is_little_endian };
    // An IPv6 socket reaches an IPv4 server through a mapped address, and is listed in `tcp6`.
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].repeat(TRIES).into_iter();
    let mut sockets = tables.filter_map(|table| TcpNetEntries::from_file(table, &system).ok()).flat_map(|rows| rows.0);
    // A closed socket has no inode, and is listed as root's no matter who opened it.
    let socket = sockets.find(|socket| {
        socket.inode != 0
            && (plain(socket.local_address), plain(socket.remote_address)) == (plain(local), plain(remote))
    });
    socket.is_some_and(|socket| socket.uid == rustix::process::geteuid().as_raw() && socket.uid != UNMAPPED)
}
