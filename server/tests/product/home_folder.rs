//! The home folder: its permissions, and what happens when it is read-only or deleted.
#![cfg(unix)]

use crate::{
    Lab,
    server::{Server, reply},
};
use reqwest::Method;
use serde_json::json;
use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Command, Stdio},
};

const SERVE: &str = "serve --listen 127.0.0.1:0";

fn shell(lab: &Lab, line: &str) -> String {
    let output = Command::new("sh").args(["-c", line]).current_dir(&lab.0).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

/// Lists the paths in a folder, the folder included, on which another account has any permission.
fn not_private(folder: &Path) -> Vec<String> {
    let within = fs::read_dir(folder).into_iter().flatten().flat_map(|entry| not_private(&entry.unwrap().path()));
    (mode(folder) & 0o077 != 0).then(|| folder.display().to_string()).into_iter().chain(within).collect()
}

async fn upload(server: &Server) -> (u16, String) {
    reply(server.request(Method::POST, "/api/uploads?name=q.csv").body("question,answer\nWhy?,1\n")).await
}

#[tokio::test]
async fn the_home_and_its_backups_are_private_whichever_version_made_them() {
    let lab = Lab::new();
    let home = lab.0.path().join("home");
    let server = Server::start(&lab, &format!("{SERVE} --no-worker"));
    assert!(upload(&server).await.0 == 200 && home.join("throughline.db-wal").is_file());
    assert_eq!(not_private(&home), [""; 0]);

    lab.write("home/server.toml", "");
    shell(&lab, "chmod -R go+rX home");
    lab.output("backup backups/monday");
    assert_eq!([not_private(&home), not_private(&lab.0.path().join("backups/monday"))], [[""; 0]; 2]);
    assert_eq!([mode(&home), mode(home.join("throughline.db-shm"))], [0o700, 0o600]);
}

#[tokio::test]
async fn a_folder_that_has_other_uses_keeps_its_permissions() {
    for (setup, kept) in [("mkdir -p home/adapters/mine && touch home/thesis.tex", 0o755), ("mkdir home", 0o1777)] {
        let lab = Lab::new();
        shell(&lab, &format!("umask 022 && {setup} && chmod {kept:o} home"));
        let (home, server) = (lab.0.path().join("home"), Server::start(&lab, &format!("{SERVE} --no-worker")));
        let theirs = ["", "/adapters", "/adapters/mine", "/thesis.tex"].map(|name| format!("{}{name}", home.display()));
        assert_eq!((upload(&server).await.0, mode(&home)), (200, kept));
        let mut open = not_private(&home);
        open.sort();
        assert_eq!(open, theirs[..if kept == 0o755 { 4 } else { 1 }]);
    }
}

#[tokio::test]
async fn with_its_store_gone_the_server_is_unhealthy_and_acknowledges_no_write() {
    let replace = "cp home/throughline.db copy && mv copy home/throughline.db";
    for damage in ["rm -r home", "rm home/throughline.db", replace] {
        let lab = Lab::with_experiment("items = 1");
        let route = format!("/api/runs/{}/comments", lab.run().0["run"].as_str().unwrap());
        let server = Server::start(&lab, &format!("{SERVE} --no-worker"));
        let comment = async || reply(server.post(&route, &json!({"text": "Keep this."}))).await;
        assert_eq!([server.get("/healthz").await.0, comment().await.0], [200; 2]);
        shell(&lab, damage);
        for (status, text) in [server.get("/healthz").await, comment().await, upload(&server).await] {
            assert!(status == 503 && text.contains("restore a backup"), "{damage}: {text}");
        }
        assert_eq!(lab.0.path().join("home/throughline.db").exists(), damage == replace);
    }
}

#[test]
fn a_run_whose_home_is_deleted_stops_and_says_so() {
    let lab = Lab::with_experiment("items = 5000");
    lab.output("runs");
    let running = lab.command("run e.toml").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while !lab.output("runs").contains("running") {}
    shell(&lab, "rm -r home");
    let output = running.wait_with_output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && message.contains("has been deleted"), "{message}");
}

#[tokio::test]
async fn with_postgresql_the_server_needs_its_home_folder_too() {
    let Some(lab) = Lab::new().on_postgres() else { return };
    let server = Server::start(&lab, &format!("{SERVE} --no-worker"));
    assert_eq!((server.get("/healthz").await.0, mode(lab.0.path().join("home"))), (200, 0o700));
    shell(&lab, "rm -r home");
    assert_eq!([server.get("/healthz").await.0, upload(&server).await.0], [503; 2]);
}

/// Lists every file in the home folder with its permissions and its checksum.
fn listing(lab: &Lab) -> String {
    shell(lab, "ls -lR home && find home -type f -exec cksum {} +")
}

#[tokio::test]
async fn a_read_only_backup_can_be_read_and_is_not_changed() {
    let lab = Lab::with_experiment("items = 2");
    let id = lab.run().0["run"].as_str().unwrap().to_string();
    let [backup, copied, killed] = [(); 3].map(|()| Lab::new());
    let copy_to = |other: &Lab| shell(&lab, &format!("cp -r home {}", other.0.path().display()));
    let comments = format!("/api/runs/{id}/comments");
    let comment = async |server: &Server| reply(server.post(&comments, &json!({"text": "Seen."}))).await;
    lab.output(&format!("backup {}/home", backup.0.path().display()));
    copy_to(&copied);
    // This comment is only in the write-ahead log.
    comment(&Server::start(&lab, &format!("{SERVE} --no-worker"))).await;
    copy_to(&killed);

    for (mut other, count) in [(backup, 0), (copied, 0), (killed, 1)] {
        shell(&other, "chmod -R a-w home && mkdir scratch");
        other.1.push(("TMPDIR", other.0.path().join("scratch").display().to_string()));
        let before = listing(&other);
        for command in ["runs".into(), format!("report {id} --json"), format!("export {id}")] {
            assert_eq!(other.output(&command), lab.output(&command));
        }
        other.output("backup again");
        other.refuses(&format!("delete {id} --yes"), "this store is read-only");
        assert_eq!(shell(&other, "ls -A scratch"), "");
        let server = Server::start(&other, SERVE);
        for path in
            ["/healthz", "/metrics", "/", &format!("/runs/{id}"), &format!("/api/runs/{id}/export?format=bundle")]
        {
            assert_eq!(server.get(path).await.0, 200, "{path}");
        }
        for (status, text) in [comment(&server).await, upload(&server).await] {
            assert!(status == 403 && text.contains("read-only"), "{text}");
        }
        assert_eq!((server.json(&comments).await.as_array().unwrap().len(), listing(&other)), (count, before));
        shell(&other, "chmod -R u+w home");
    }
}

#[test]
fn a_read_only_store_with_an_old_schema_gives_the_same_results_as_a_migrated_one() {
    let [writable, read_only] = [Lab::new(), Lab::new()];
    for lab in [&writable, &read_only] {
        shell(lab, concat!("tar -xzf '", env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stores/8.tar.gz'"));
    }
    shell(&read_only, "chmod -R a-w home");
    let before = listing(&read_only);
    for command in ["runs", "report ed128d6baa --json"] {
        assert_eq!(read_only.output(command), writable.output(command));
    }
    assert_eq!(listing(&read_only), before);
    shell(&read_only, "chmod -R u+w home");
}
