//! A server without sign-in admits only the operating-system account that started it.
#![cfg(target_os = "linux")]

use crate::{Lab, server::Server, skip};
use domain::api::people::{CredentialRequest, ShareTarget, UserRole};
use serde_json::json;
use std::{
    fs,
    net::{TcpListener, TcpStream},
    os::unix::process::CommandExt,
    process::Command,
};
use store::{Grant, Store};

/// The user id of a second account. It does not have to be in /etc/passwd.
const OTHER: u32 = 61_001;

fn can_be_another_account() -> bool {
    let can = rustix::process::geteuid().is_root() && Command::new("curl").arg("-V").output().is_ok();
    if !can {
        skip("a second account's requests need root and curl");
    }
    can
}

/// Sends a request as the given user id. Returns the status, and the headers and body as one text.
fn curl(account: u32, url: &str, options: &[&str]) -> (u16, String) {
    let mut command = Command::new("curl");
    command.args(["-q", "-sig", "--noproxy", "*", url]).args(options).uid(account).gid(account).current_dir("/");
    let text = String::from_utf8(command.output().unwrap().stdout).unwrap();
    (text.split(' ').nth(1).expect(url).parse().unwrap(), text)
}

#[tokio::test]
async fn only_the_account_that_started_the_server_gets_in() {
    if !can_be_another_account() {
        return;
    }
    let lab = Lab::with_experiment("name = 'Confidential'\nitems = 1");
    let id = lab.run().0["run"].as_str().unwrap().to_string();
    let has_ipv6 = TcpListener::bind("[::1]:0").is_ok();
    let ways = [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "[::ffff:127.0.0.1]"), ("[::1]", "[::1]")];
    for (listening, called) in ways.into_iter().take(if has_ipv6 { 3 } else { 1 }) {
        let server = Server::start(&lab, &format!("serve --listen {listening}:0 --no-worker"));
        let ask = |account, path: &str, options: &[&str]| {
            let options = [&["-H", "host: localhost", "-H", "content-type: application/json"], options].concat();
            curl(account, &(server.address.replace(listening, called) + path), &options)
        };
        for path in ["/", "/api/runs", "/metrics", &format!("/runs/{id}"), &format!("/api/runs/{id}/export?format=csv")]
        {
            let (status, text) = ask(OTHER, path, &[]);
            assert!(status == 403 && text.contains("only the account that started it"), "{called}{path}: {text}");
            assert!(!text.contains("Confidential") && ask(0, path, &[]).0 == 200, "{called}{path}");
        }
        assert_eq!(ask(OTHER, "/api/reviews", &["-d", r#"{"title": "R"}"#]).0, 403);
        assert_eq!((server.json("/api/reviews").await, ask(OTHER, "/healthz", &[]).0), (json!([]), 200));
    }
}

#[tokio::test]
async fn the_owner_token_admits_any_account_and_a_share_link_opens_only_its_run() {
    if !can_be_another_account() {
        return;
    }
    let lab = Lab::with_experiment("items = 1");
    let (id, home) = (lab.run().0["run"].as_str().unwrap().to_string(), lab.0.path().join("home"));
    let store = Store::open(&home).await.unwrap();
    let person = store.add_person("Ann", UserRole::Owner).await.unwrap();
    let link = store
        .issue_credential(&person, Grant::Link(ShareTarget::Run(id.clone()), CredentialRequest::default()))
        .await
        .unwrap()
        .secret;
    let session = store.issue_credential(&person, Grant::Session).await.unwrap().secret;
    let start = || {
        let server = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker");
        (server, fs::read_to_string(home.join("owner-token")).unwrap())
    };
    let (earlier, (server, token)) = (start().1, start());
    let ask = |path: &str, header: &str| curl(OTHER, &format!("{}{path}", server.address), &["-H", header]);

    let entered = ask(&format!("/enter/{token}"), "a: b").1;
    let cookie = entered.lines().find_map(|line| line.strip_prefix("set-cookie: ")?.split(';').next()).unwrap();
    for (header, status) in [
        (format!("authorization: Bearer {token}"), 200),
        (format!("cookie: {cookie}"), 200),
        (format!("authorization: Bearer {earlier}"), 403),
        (format!("cookie: {}", cookie.replace(&token, "")), 403),
        (format!("cookie: throughline_session={session}"), 403),
        (format!("cookie: throughline_links={link}"), 403),
    ] {
        assert_eq!(ask("/api/runs", &header).0, status, "{header}");
    }
    assert_eq!(ask(&format!("/enter/{earlier}"), "a: b").0, 404);
    assert_eq!(ask(&format!("/runs/{id}"), &format!("cookie: throughline_links={link}")).0, 200);
}

/// Linux lists a closed socket as belonging to root. A server run by root could therefore mistake any account's last
/// request for its own.
#[test]
fn a_closed_socket_belongs_to_no_account() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = listener.local_addr().unwrap();
    let client = TcpStream::connect(server).unwrap();
    let (_accepted, address) = listener.accept().unwrap();
    assert!(throughline::http::can_identify_accounts(server) && throughline::http::is_own_socket(address, server));
    drop(client);
    // A child process that another test is starting may briefly hold a copy of the socket.
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert!(!throughline::http::is_own_socket(address, server));
}
