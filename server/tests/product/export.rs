//! `export`: the status and warnings that it carries, escaping for terminals, and failures half way.

use crate::{
    Lab,
    remote::lab_for,
    scripted::{Kind, Refusal, Script, Scripted},
    server::Server,
};
use parquet::{
    file::reader::{FileReader, SerializedFileReader},
    record::Field,
};
use reqwest::Method;
use serde_json::{Value, json};
use std::{collections::BTreeMap, fs};

type Row = BTreeMap<String, String>;

/// Exports a run as CSV and as Parquet, and returns the text columns of each one's rows.
fn tables(lab: &Lab, id: &str) -> [Vec<Row>; 2] {
    let csv = lab.output(&format!("export {id} --format csv"));
    lab.output(&format!("export {id} -o run.parquet"));
    let file = SerializedFileReader::new(fs::File::open(lab.0.path().join("run.parquet")).unwrap()).unwrap();
    let text = |(name, field): (String, Field)| if let Field::Str(text) = field { Some((name, text)) } else { None };
    let rows =
        file.get_row_iter(None).unwrap().map(|row| row.unwrap().into_columns().into_iter().filter_map(text).collect());
    [csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect(), rows.collect()]
}

fn warning<'a>(report: &'a Value, code: &str) -> &'a Value {
    report["warnings"].as_array().unwrap().iter().find(|warning| warning["code"] == code).expect(code)
}

fn only_run(lab: &Lab) -> String {
    lab.output("runs").lines().nth(1).unwrap().split_whitespace().next().unwrap().into()
}

#[test]
fn a_runs_warnings_are_in_every_export_and_survive_an_import() {
    let server = Scripted::start(Script::of(Kind::OpenAi));
    let lab = lab_for(&server, "concurrency = 1", "");
    let spent = lab.run().0["usage"]["toy"].clone();
    let most = 9 * (spent["prompt_tokens"].as_u64().unwrap() + spent["completion_tokens"].as_u64().unwrap()) / 10;
    let paused = lab_for(&server, &format!("concurrency = 1, budget = {most}"), "");
    paused.fails("run e.toml");
    // This run first pauses with some traces stored, and then fails when it is resumed.
    let failed = lab_for(&server, &format!("concurrency = 1, budget = {most}"), "");
    failed.fails("run e.toml");
    crate::remote::write_experiment(&failed, &server, "concurrency = 1", "");
    server.script().refusals = vec![Refusal { status: 401, code: "invalid_api_key", retry_after: None }; 100];
    failed.fails("run e.toml");

    for (lab, status) in [(lab, "done"), (paused, "paused"), (failed, "failed")] {
        let id = only_run(&lab);
        let before = lab.json(&format!("report {id} --json")).remove(0);
        assert_eq!((&before["status"], before["message"].is_string()), (&json!(status), status != "done"));
        for rows in tables(&lab, &id) {
            let cautions: Value = rows[0]["cautions"].parse().unwrap();
            assert_eq!((&*rows[0]["run_status"], &cautions["message"]), (status, &before["message"]));
            assert_eq!(warning(&cautions, "chat-protocol")["message"], warning(&before, "chat-protocol")["message"]);
        }
        for file in ["run.jsonl", "run.throughline"] {
            // The second pass imports what the first pass exported.
            let mut from = (lab.neighbour(), id.clone());
            lab.output(&format!("export {id} -o {}", from.0.0.path().join(file).display()));
            for _ in 0..2 {
                let (after, next) = (from.0.json(&format!("import {file} --json")).remove(0), lab.neighbour());
                assert_eq!([&after["status"], &after["message"]], [&before["status"], &before["message"]], "{file}");
                assert_eq!(warning(&after, "chat-protocol"), warning(&before, "chat-protocol"));
                let count = |code| {
                    after["warnings"].as_array().unwrap().iter().filter(|warning| warning["code"] == code).count()
                };
                assert_eq!([count("chat-protocol"), count("incomplete")], [1, usize::from(status != "done")], "{file}");
                from.1 = after["run"].as_str().unwrap().into();
                from.0.output(&format!("export {} -o {}", from.1, next.0.path().join(file).display()));
                from.0 = next;
            }
        }
    }
}

#[test]
fn a_logs_notes_and_each_traces_reasoning_kind_survive_an_export() {
    let (lab, other) = (Lab::new(), Lab::new());
    let (report, traces) = lab.import(&format!("{}/../logs/inspect/odd.eval", crate::QUESTIONS));
    for rows in tables(&lab, report["run"].as_str().unwrap()) {
        let kinds = rows.iter().map(|row| row.get("reasoning_kind").map_or("", String::as_str));
        assert_eq!(Vec::from_iter(kinds), ["", "", "summary", "", "summary", "full", ""]);
    }
    other.write_lines("t.jsonl", traces.clone());
    let said = String::from_utf8(other.command("import t.jsonl").output().unwrap().stderr).unwrap();
    assert!(said.contains("odd.eval: 1 sample is left out because it ended in an error"), "{said}");
    assert_eq!(other.import("t.jsonl").1, traces);
}

/// ESC, BEL, a carriage return, DEL and the C1 form of ESC-bracket.
const CODES: &str = "\u{1b}]0;x\u{7}\r\u{7f}\u{9b}2J";

#[cfg(target_os = "linux")]
#[test]
fn control_codes_are_escaped_for_a_terminal_and_kept_for_a_pipe() {
    let (lab, text) = (Lab::new(), format!("a{CODES}b"));
    let line = json!({"model": text, "dataset": text, "question": text, "options": [text, "y"], "text": text, text.clone(): text});
    lab.write_lines("t\u{1b}.jsonl", [line.clone()]);
    lab.write_lines("q.jsonl", [json!({"question": "Q", "options": ["x", "y"], "answer": "A", "id": text})]);
    let (report, traces) = lab.import("t\u{1b}.jsonl");
    let id = report["run"].as_str().unwrap();
    let on_terminal = |arguments: &str| {
        let (ours, mut script) = (lab.command(""), std::process::Command::new("script"));
        script.args(["-qec", &format!("'{}' {arguments}", ours.get_program().display()), "/dev/null"]);
        script.current_dir(&lab.0).env_remove("THROUGHLINE_DATABASE_URL").env("TERM", "dumb");
        let output = script.envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?)))).output().unwrap();
        let shown = String::from_utf8(output.stdout).unwrap().replace("\r\n", "\n");
        assert!(output.status.success() && !shown.is_empty(), "{arguments}: {shown}");
        assert!(!shown.contains(|letter: char| letter.is_control() && letter != '\n'), "{arguments}: {shown:?}");
        shown
    };
    assert_eq!(on_terminal(&format!("export {id}")).parse::<Value>().unwrap(), traces[0]);
    for rest in ["--format csv", "--format csv -o /dev/tty"] {
        assert!(on_terminal(&format!("export {id} {rest}")).contains(r"a\u001b]0;x\u0007\u000d\u007f\u009b2Jb"));
    }
    for rest in ["", "--json", "--format csv", "--format latex"] {
        on_terminal(&format!("report {id} {rest}"));
    }
    for rest in ["", "--json"] {
        on_terminal(&format!("trace {id} 0-0 {rest}"));
    }
    for command in ["runs", "evidence", "evidence --json", "datasets show q.jsonl", "datasets show q.jsonl --json"] {
        on_terminal(command);
    }
    assert_eq!((&traces[0]["text"], &traces[0]["metadata"][&text]), (&json!(text), &json!(text)));
    assert!(tables(&lab, id).iter().all(|rows| rows[0]["text"] == text));
    assert!(lab.output(&format!("report {id} --format csv")).contains(&text));
}

#[tokio::test]
async fn an_export_that_fails_half_way_never_looks_complete() {
    let lab = Lab::new();
    let line = |item: usize| json!({"question": format!("Question {item}?"), "options": ["x", "y"], "text": "B"});
    lab.write_lines("t.jsonl", (0..200).map(line));
    let id = lab.json("import t.jsonl --json")[0]["run"].as_str().unwrap().to_string();
    let (store, sound) = (lab.0.path().join("home/throughline.db"), br#""question":"Question 199?""#);
    let mut bytes = fs::read(&store).unwrap();
    let places: Vec<usize> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(sound)).collect();
    places.into_iter().for_each(|at| bytes[at] = b'!');
    fs::write(store, bytes).unwrap();

    let server = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker");
    for format in ["jsonl", "csv", "parquet", "bundle", "html"] {
        lab.write("out", "earlier");
        assert!(lab.fails(&format!("export {id} --format {format} -o out")).contains("cannot read the store"));
        assert_eq!(fs::read_to_string(lab.0.path().join("out")).unwrap(), "earlier");
        assert!(!lab.0.path().join("out.partial").exists());
        let download = server.request(Method::GET, &format!("/api/runs/{id}/export?format={format}")).send().await;
        assert!(async { download?.error_for_status()?.bytes().await }.await.is_err(), "{format}");
    }
    let written = |format: &str| lab.command(&format!("export {id} --format {format}")).output().unwrap().stdout;
    fs::write(lab.0.path().join("cut.jsonl"), written("jsonl")).unwrap();
    lab.refuses("import cut.jsonl", "line 129: its JSON is cut off");
    assert!(csv::Reader::from_reader(&written("csv")[..]).records().any(|row| row.is_err()));
}

#[test]
fn parquet_has_every_row_of_a_run_that_needs_several_row_groups() {
    let (lab, long) = (Lab::new(), "x".repeat(2 << 20));
    let line = |item: usize| json!({"item": item, "question": "Q", "options": ["x", "y"], "text": "B", "note": long});
    lab.write_lines("t.jsonl", (0..9).map(line));
    let id = lab.json("import t.jsonl --json")[0]["run"].as_str().unwrap().to_string();
    let [_, rows] = tables(&lab, &id);
    assert!(rows.iter().map(|row| row["item"].clone()).eq((0..9).map(|item| item.to_string())));
    assert!(rows.iter().all(|row| row["metadata"].parse::<Value>().unwrap() == json!({"note": long})));
    let file = SerializedFileReader::new(fs::File::open(lab.0.path().join("run.parquet")).unwrap()).unwrap();
    assert_eq!(Vec::from_iter(file.metadata().row_groups().iter().map(|group| group.num_rows())), [4, 4, 1]);
}
