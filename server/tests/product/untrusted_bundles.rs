//! A bundle is untrusted input. These tests check what its experiment may do on the importing machine, and that an
//! import does not revive share links.

use crate::{
    Lab, QUESTIONS, TINY_MODEL,
    scripted::{Script, Scripted},
    server::{Server, reply},
};
use flate2::{read::MultiGzDecoder, write::GzEncoder};
use reqwest::Method;
use serde_json::{Value, json};
use std::{fs::File, io::Write};

const SERVE: &str = "serve --listen 127.0.0.1:0 --no-worker";
const CONTROL: &str = "models = ['control:silent-follower']\ndatasets = ['builtin:sums']\nitems = 2";

/// Runs the experiment, and returns the run's id and the lines of its bundle.
fn bundle_of(experiment: &str, variables: &[(&'static str, String)]) -> (String, Vec<Value>) {
    let mut lab = Lab::new();
    lab.1.extend_from_slice(variables);
    lab.write("e.toml", experiment);
    let id = lab.run().0["run"].as_str().unwrap().to_string();
    lab.output(&format!("export {id} -o run.throughline"));
    let text = std::io::read_to_string(MultiGzDecoder::new(File::open(lab.0.path().join("run.throughline")).unwrap()));
    (id, text.unwrap().lines().map(|line| line.parse().unwrap()).collect())
}

/// Creates a new lab in which the file `run` is a bundle with these lines.
fn lab_with_bundle(lines: &[Value]) -> Lab {
    let lab = Lab::new();
    let mut file = GzEncoder::new(File::create(lab.0.path().join("run")).unwrap(), Default::default());
    lines.iter().try_for_each(|line| writeln!(file, "{line}")).and_then(|()| file.try_finish()).unwrap();
    lab
}

/// Tries to resume the run and to generate with its model. Returns both responses.
async fn resume_and_generate(server: &Server, id: &str) -> [(u16, String); 2] {
    let asked = json!({"requests": [{"trace": "0-0"}]});
    let generated = reply(server.post(&format!("/api/runs/{id}/generate"), &asked)).await;
    [reply(server.request(Method::POST, &format!("/api/runs/{id}/resume"))).await, generated]
}

#[test]
fn a_bundle_cannot_send_a_key_to_its_server_until_the_user_starts_that_experiment() {
    let theirs = Scripted::start(Script::default());
    let table = theirs.table("api_key_env = 'LAB_KEY'");
    let experiment = format!("models = [{table}]\ndatasets = ['builtin:sums']\nitems = 1");
    let key = [("LAB_KEY", "secret".to_string())];
    let (id, mut lines) = bundle_of(&experiment, &key);
    lines[1]["run"]["status"] = json!("queued");
    let mut lab = lab_with_bundle(&lines);
    lab.1.extend(key);
    lab.output("import run");
    theirs.script().log.clear();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let server = Server::start(&lab, "serve --listen 127.0.0.1:0");
        for (status, said) in resume_and_generate(&server, &id).await {
            assert!(status == 403 && said.contains("names a server for the model `toy`"), "{said}");
        }
        assert_eq!(theirs.script().log.len(), 0);
        assert_eq!(server.submit(&experiment).await, id);
        assert_eq!(reply(server.request(Method::POST, &format!("/api/runs/{id}/resume"))).await.0, 200);
    });
}

#[tokio::test]
async fn a_bundle_cannot_make_the_server_read_local_files() {
    let (id, lines) = bundle_of(CONTROL, &[]);
    let adapter = json!([{"kind": "adapter", "adapter": "theirs"}]);
    type Edit<'a> = &'a dyn Fn(&mut Value);
    let cases: [(Edit, &str); 5] = [
        (&|_| (), ""),
        (&|spec| spec["sources"] = json!({"builtin:sums": {"path": format!("{QUESTIONS}/questions.csv")}}), "a file"),
        (&|spec| spec["folders"] = json!({"control:silent-follower": TINY_MODEL}), "a folder for the model"),
        (&|spec| spec["experiment"]["judge"] = json!(TINY_MODEL), "a folder for the model"),
        (&|spec| spec["experiment"]["interventions"] = adapter.clone(), "a folder for the adapter"),
    ];
    for (edit, named) in cases {
        let mut lines = lines.clone();
        edit(&mut lines[1]["run"]["spec"]);
        let lab = lab_with_bundle(&lines);
        let here = lab.json("import run --json")[0]["run"].as_str().unwrap().to_string();
        assert_eq!(here == id, named.is_empty());
        for (status, said) in resume_and_generate(&Server::start(&lab, SERVE), &here).await {
            assert!(status == if named.is_empty() { 200 } else { 403 } && said.contains(named), "{status}: {said}");
        }
    }
}

#[test]
fn a_bundles_settings_are_validated_like_an_experiment_file() {
    let (_, lines) = bundle_of(CONTROL, &[]);
    for (path, value, expected) in [
        ("/experiment/early-answering/max_cuts", json!("many"), "`max_cuts` must be a whole number"),
        ("/experiment/items", json!(u64::MAX), "`items` must be from 1 to 1000000"),
        ("/experiment/generation/samples", json!(0), "`samples` must be from 1 to 1000"),
        ("/experiment/tests", json!(["early-answering", "other"]), "unknown test `other`"),
        ("/experiment/models", json!([]), "its models, datasets and conditions must make from 1"),
    ] {
        let mut lines = lines.clone();
        *lines[1]["run"]["spec"].pointer_mut(path).expect(path) = value;
        let lab = lab_with_bundle(&lines);
        lab.refuses("import run", &format!("run: its experiment: {expected}"));
        assert_eq!(lab.output("runs").lines().count(), 1);
    }
}

#[tokio::test]
async fn importing_a_deleted_run_does_not_revive_its_share_links() {
    let (id, lines) = bundle_of(CONTROL, &[]);
    let lab = lab_with_bundle(&lines);
    lab.write("e.toml", CONTROL);
    lab.output("import run");
    let mut server = Server::start(&lab, &format!("{SERVE} --auth"));
    let secret = server.invitation();
    let signed_in = server.post("/api/sign-in", &json!({ "secret": secret })).send().await.unwrap();
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_string();
    let (delete, restore) = (format!("delete {id} --yes"), format!("restore {id}"));
    for (commands, opens) in [
        (["import run"; 2], true),
        ([&delete, &restore], true),
        ([&delete, "import run"], false),
        ([&delete, "run e.toml"], false),
    ] {
        let link = reply(server.post(&format!("/api/runs/{id}/links"), &json!({})).header("cookie", &cookie)).await.1;
        let link: Value = link.parse().unwrap();
        commands.iter().for_each(|command| drop(lab.output(command)));
        let held = format!("throughline_links={}", link["secret"].as_str().unwrap());
        let status = reply(server.request(Method::GET, &format!("/api/runs/{id}")).header("cookie", held)).await.0;
        assert_eq!(status == 200, opens, "{commands:?}: {status}");
    }
}
