//! Starts the binary as a server, and sends requests to it.

use crate::Lab;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use std::{
    io::{BufRead, BufReader, Lines},
    process::{Child, ChildStdout, Stdio},
};

pub struct Server {
    process: Child,
    pub address: String,
    /// The server's standard output, after the line with its address.
    lines: Lines<BufReader<ChildStdout>>,
}

impl Server {
    pub fn start(lab: &Lab, arguments: &str) -> Self {
        let mut process = lab.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // Through `eprintln!`, so that a failing test shows what its server said.
        let errors = BufReader::new(process.stderr.take().unwrap()).lines();
        std::thread::spawn(|| errors.map_while(Result::ok).for_each(|line| eprintln!("server: {line}")));
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, address: lines.next().unwrap().unwrap().rsplit(' ').next().unwrap().into(), lines }
    }

    /// Returns the secret in the sign-in link that the server prints for its owner.
    pub fn invitation(&mut self) -> String {
        self.lines.next().unwrap().unwrap().rsplit_once("/join/").unwrap().1.into()
    }

    /// Returns the ids of the server's child processes, separated by spaces.
    #[cfg(target_os = "linux")]
    pub fn children(&self) -> String {
        let parent = format!("\nPPid:\t{}\n", self.process.id());
        let is_child = |id: &String| {
            std::fs::read_to_string(format!("/proc/{id}/status")).is_ok_and(|status| status.contains(&parent))
        };
        let names = std::fs::read_dir("/proc").unwrap().flatten().flat_map(|entry| entry.file_name().into_string());
        names.filter(is_child).collect::<Vec<_>>().join(" ")
    }

    /// Queues an experiment, and returns the run's id.
    pub async fn submit(&self, toml: &str) -> String {
        let (status, text) = reply(self.post("/api/runs", &serde_json::json!({ "toml": toml }))).await;
        assert_eq!(status, 200, "{text}");
        text.parse::<Value>().unwrap()["run"].as_str().unwrap().into()
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        fetch::http_client_builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .build()
            .unwrap()
            .request(method, format!("{}{path}", self.address))
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        reply(self.request(Method::GET, path)).await
    }

    pub async fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get(path).await.1).unwrap()
    }

    pub fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        self.send(Method::POST, path, body)
    }

    pub fn send(&self, method: Method, path: &str, body: &Value) -> RequestBuilder {
        self.request(method, path).header("content-type", "application/json").body(body.to_string())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

pub async fn reply(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}
