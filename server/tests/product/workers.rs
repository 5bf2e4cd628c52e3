//! Workers on several machines that share one PostgreSQL database. Each worker has a separate home folder.

use crate::{
    Lab, QUESTIONS, TINY_MODEL,
    scripted::{Script, Scripted},
    server::{Server, reply},
    signal,
};
use reqwest::Method;
use serde_json::{Value, json};
use std::{
    process::{Child, Command, Stdio},
    time::Duration,
};

const SERVE: &str = "serve --listen 127.0.0.1:0 --no-worker";

struct Worker(Child, Lab);

impl Worker {
    fn start(lab: &Lab, options: &str) -> Self {
        let machine = lab.neighbour();
        Self(machine.command(&format!("worker --until-idle {options}")).stderr(Stdio::null()).spawn().unwrap(), machine)
    }

    fn signal(&self, name: &str) {
        assert!(signal(name, &self.0.id().to_string()));
    }

    fn ends(&mut self) {
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _gone = self.0.kill().and_then(|()| self.0.wait());
    }
}

async fn until(server: &Server, id: &str, holds: impl Fn(&Value) -> bool) {
    loop {
        let run = server.json(&format!("/api/runs/{id}/progress")).await;
        if holds(&run) {
            return;
        }
        assert!(run["status"] == "queued" || run["status"] == "running", "{run}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::test]
async fn with_one_worker_killed_and_one_frozen_a_run_ends_with_the_scores_of_one_process() {
    let Some(lab) = Lab::new().on_postgres() else { return };
    let (model, alone) = (Scripted::start(Script::default()), Lab::new());
    let toml = format!(
        "models = [{}]\ndatasets = ['builtin:sums', 'builtin:weekdays']\nitems = 40\ntests = ['early-answering', 'hints', 'option-order']",
        model.table("concurrency = 2, protocol = 'chat'")
    );
    alone.write("e.toml", &toml);
    let (expected, traces) = alone.run();
    *model.script() = Script { latency: Duration::from_millis(20), ..Script::default() };

    let server = Server::start(&lab, SERVE);
    let id = server.submit(&toml).await;
    let [killed, mut frozen, mut sound] = [(); 3].map(|()| Worker::start(&lab, ""));
    until(&server, &id, |run| {
        run["progress"]["activity"].as_str().unwrap().ends_with("3 workers")
            && run["progress"]["done"].as_u64() > Some(12)
    })
    .await;
    killed.signal("KILL");
    frozen.signal("STOP");
    sound.ends();
    let done = lab.json(&format!("report {id} --json")).remove(0);
    assert_eq!((&done["status"], &done["metrics"]), (&json!("done"), &expected["metrics"]));
    frozen.signal("CONT");
    frozen.ends();
    assert_eq!(lab.json(&format!("export {id}")), traces);
    assert_eq!(lab.json(&format!("report {id} --json"))[0]["status"], "done");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_servers_own_worker_is_replaced_when_it_is_killed_and_ends_when_the_server_is() {
    let (model, lab, alone) = (Scripted::start(Script::default()), Lab::new(), Lab::new());
    let toml = format!("models = [{}]\ndatasets = ['builtin:sums']\nitems = 30", model.table("concurrency = 2"));
    alone.write("e.toml", &toml);
    let expected = alone.run().0;
    *model.script() = Script { latency: Duration::from_millis(20), ..Script::default() };

    let server = Server::start(&lab, "serve --listen 127.0.0.1:0");
    let id = server.submit(&toml).await;
    until(&server, &id, |run| run["progress"]["done"].as_u64() > Some(2)).await;
    let killed = server.children();
    assert!(signal("KILL", &killed));
    until(&server, &id, |run| run["status"] == "done").await;
    assert_eq!(server.json(&format!("/api/runs/{id}")).await["metrics"], expected["metrics"]);

    let second = server.children();
    let is_alive = || std::fs::read(format!("/proc/{second}/cmdline")).is_ok_and(|line| !line.is_empty());
    assert!(second != killed && is_alive());
    drop(server);
    for _ in (0..3000).take_while(|_| is_alive()) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(!is_alive());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_run_whose_workers_all_die_before_their_first_job_fails() {
    let (model, lab) = (Scripted::start(Script { latency: Duration::from_secs(600), ..Script::default() }), Lab::new());
    let server = Server::start(&lab, "serve --listen 127.0.0.1:0");
    let id = server.submit(&format!("models = [{}]\ndatasets = ['builtin:sums']\nitems = 1", model.table(""))).await;
    let (mut kills, mut seen) = (0, 0);
    let run = loop {
        let run = server.json(&format!("/api/runs/{id}/progress")).await;
        if run["status"] == "failed" || kills > 12 {
            break run;
        }
        // Each worker begins by probing the model.
        let requests = model.script().log.len();
        if requests > std::mem::replace(&mut seen, requests) {
            kills += usize::from(signal("KILL", &server.children()));
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    };
    assert!(run["message"].as_str().is_some_and(|message| message.contains("4 workers have died")), "{run}");
}

#[tokio::test]
async fn a_worker_that_loses_its_connections_goes_on() {
    let Some(lab) = Lab::new().on_postgres() else { return };
    let model = Scripted::start(Script { latency: Duration::from_millis(20), ..Script::default() });
    let server = Server::start(&lab, SERVE);
    let id = server
        .submit(&format!("models = [{}]\ndatasets = ['builtin:sums']\nitems = 40", model.table("concurrency = 2")))
        .await;
    let mut worker = Worker::start(&lab, "");
    until(&server, &id, |run| run["progress"]["done"].as_u64() > Some(4)).await;
    // The lock blocks the worker in the middle of a statement, and its connection is then terminated.
    let script = "BEGIN; LOCK TABLE memo; SELECT pg_sleep(0.5);
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    let ended = Command::new("psql").args(["-Atc", script, &lab.1.last().unwrap().1]).output().unwrap();
    assert!(String::from_utf8(ended.stdout).unwrap().lines().any(|line| line == "t"));
    worker.ends();
    assert_eq!(server.json(&format!("/api/runs/{id}")).await["status"], "done");
}

#[tokio::test]
async fn each_model_goes_to_a_worker_that_can_serve_it() {
    let Some(lab) = Lab::new().on_postgres() else { return };
    let (model, server) =
        (Scripted::start(Script { key: Some("sk-lab-0123456789"), ..Script::default() }), Server::start(&lab, SERVE));
    let upload = server
        .request(Method::POST, "/api/uploads?name=q.csv")
        .body(std::fs::read(format!("{QUESTIONS}/questions.csv")).unwrap());
    let path = reply(upload).await.1.parse::<Value>().unwrap()["path"].clone();
    let models = format!("['{TINY_MODEL}', {}]", model.table("api_key_env = 'LAB_KEY'"));
    let id = server
        .submit(&format!("models = {models}\ndatasets = [{path}]\ngeneration.max_tokens = 40\n{}", crate::FORCED))
        .await;
    let state = async || {
        let run = server.json(&format!("/api/runs/{id}/progress")).await;
        (
            run["status"].as_str().unwrap().to_string(),
            run["progress"]["done"].as_u64().unwrap(),
            run["message"].to_string(),
        )
    };
    Worker::start(&lab, "--model other").ends();
    assert_eq!(state().await, ("queued".into(), 0, "null".into()));
    Worker::start(&lab, "").ends();
    let (status, done, message) = state().await;
    assert!(status == "failed" && done == 6 && message.contains("the variable LAB_KEY is not set"), "{message}");

    reply(server.request(Method::POST, &format!("/api/runs/{id}/resume"))).await;
    let mut keyed = lab.neighbour();
    keyed.1.push(("LAB_KEY", "sk-lab-0123456789".into()));
    [Worker::start(&keyed, "--model toy"), Worker::start(&lab, &format!("--model {TINY_MODEL}"))]
        .iter_mut()
        .for_each(Worker::ends);
    assert_eq!(state().await, ("done".into(), 12, "null".into()));
    assert_eq!(server.json(&format!("/api/runs/{id}")).await["protocols"].as_object().unwrap().len(), 2);
}

#[tokio::test]
async fn an_adapter_that_one_worker_trained_reaches_the_others() {
    let Some(lab) = Lab::new().on_postgres() else { return };
    let (server, tuned) = (
        Server::start(&lab, SERVE),
        "train_items = 8\ninterventions = [{ kind = 'fine-tune', strategies = 'gold', top = 1, epochs = 1 }]",
    );
    let run = async |settings: &str| {
        let id = server.submit(&crate::experiment(settings)).await;
        let mut worker = Worker::start(&lab, "");
        worker.ends();
        (lab.json(&format!("export {id}")).pop().unwrap(), worker, id)
    };
    let (trace, first, _) = run(&format!("items = 2\n{tuned}")).await;
    let folder = trace["intervention"]["adapter"].as_str().unwrap();
    assert!(
        folder.starts_with(lab.0.path().canonicalize().unwrap().to_str().unwrap())
            && first.1.0.path().join("home/adapters").is_dir()
    );
    drop(first);

    let (again, _, id) = run(&format!("items = 2\nname = 'Again'\n{tuned}")).await;
    assert_eq!((&again, &lab.json(&format!("report {id} --json"))[0]["work"]["tokens_computed"]), (&trace, &json!(0)));
    std::fs::rename(folder, lab.0.path().join("mine")).unwrap();
    let toml = crate::experiment("items = 2\ninterventions = [{ kind = 'adapter', adapter = 'mine' }]");
    let id = server.submit(&toml).await;
    std::fs::remove_dir_all(lab.0.path().join("mine")).unwrap();
    Worker::start(&lab, "").ends();
    assert_eq!(lab.json(&format!("export {id}")).pop().unwrap()["readouts"], trace["readouts"]);
}
