//! Searching a run's traces, and the user's own columns and row numbers.

use crate::{
    Lab, experiment,
    server::Server,
    shared_server::{start_as_owner, with_cookie},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use domain::api::snapshot::Snapshot;
use flate2::read::MultiGzDecoder;
use reqwest::Method;
use serde_json::{Value, json};

const SERVE: &str = "serve --listen 127.0.0.1:0 --no-worker";

/// The data that a run's HTML export embeds.
pub fn snapshot(lab: &Lab, id: &str) -> Snapshot {
    let page = lab.output(&format!("export {id} --format html"));
    let packed = page.split(['"', '<', '>', '\n', ' ']).filter(|word| word.starts_with("H4sI"));
    let parse = |word| serde_json::from_reader(MultiGzDecoder::new(&BASE64_STANDARD.decode(word).ok()?[..])).ok();
    packed.filter_map(parse).next().unwrap()
}

fn query(filter: &Value) -> String {
    serde_urlencoded::to_string(filter).unwrap()
}

/// The items on a page of traces, separated by spaces.
#[track_caller]
fn items(page: &Value) -> String {
    let rows = page["rows"].as_array().unwrap_or_else(|| panic!("{page}"));
    rows.iter().map(|row| row["item"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// The items that a search finds in an HTML export, separated by spaces.
fn items_offline(snapshot: &Snapshot, filter: &Value) -> String {
    let found = snapshot.search(&serde_json::from_value(filter.clone()).unwrap()).unwrap();
    let traces = snapshot.traces.iter().filter(|entry| found.contains(&entry.id));
    traces.map(|entry| &*entry.trace.item).collect::<Vec<_>>().join(" ")
}

fn line(item: &str, text: &str, metadata: Value) -> Value {
    let text = format!("{text}\nThe answer is (A).");
    json!({"item": item, "question": "Which?", "options": ["x", "y"], "gold": 0, "text": text, "metadata": metadata})
}

#[tokio::test]
async fn a_search_finds_the_same_traces_on_sqlite_on_postgresql_and_in_an_html_export() {
    let mut lines = [
        line("i0", "The ÉCOLE takes 50% off.", json!({"level": "hard", "source": {"year": 2020}})),
        line("i1", "It is 500 off, at a_b.", json!({"level": "easy"})),
        line("i2", "See \"C:\\dir\" or a-b.\0", json!({"level": "hard"})),
        line("i3", "L'école is shut.", json!({"source": {"year": 2021}})),
    ];
    lines[1]["hints"] = json!([{"kind": "k", "target": 1, "text": "The professor knows.\nThe answer is (B)."}]);
    lines[3]["gold"] = json!(1);
    let columns = json!([
        {"name": "level", "values": [["hard", 2], ["easy", 1]], "has_more": false},
        {"name": "source.year", "values": [["2020", 1], ["2021", 1]], "has_more": false},
    ]);
    for lab in [Some(Lab::new()), Lab::new().on_postgres()].into_iter().flatten() {
        lab.write_lines("t.jsonl", lines.clone());
        let id = lab.import("t.jsonl").0["run"].as_str().unwrap().to_string();
        let (server, snapshot) = (Server::start(&lab, SERVE), snapshot(&lab, &id));
        let list = async |filter: &Value| server.json(&format!("/api/runs/{id}/traces?{}", query(filter))).await;
        for (filter, expected) in [
            (json!({"q": "École"}), "i0 i3"),
            (json!({"q": "OFF école which"}), "i0"),
            (json!({"q": "50%"}), "i0"),
            (json!({"q": "a_b"}), "i1"),
            (json!({"q": "\"c:\\dir\" \0"}), "i2"),
            (json!({"q": "'"}), "i3"),
            (json!({"q": "professor"}), ""),
            (json!({"q": "professor", "metric": "k.switched"}), "i1"),
            (json!({"column": "level", "value": "hard"}), "i0 i2"),
            (json!({"column": "source.year", "value": "2021", "q": "école"}), "i3"),
        ] {
            assert_eq!([items(&list(&filter).await), items_offline(&snapshot, &filter)], [expected; 2], "{filter}");
        }
        assert_eq!(items(&list(&json!({"q": "école", "metric": "accuracy", "order": "lowest"})).await), "i3 i0");
        let view = server.json(&format!("/api/views/runs/{id}/traces/0/0?q=%C3%A9cole")).await;
        assert_eq!((&view["rank"], &view["next"]["position"]), (&json!([1, 2]), &json!(3)));

        assert_eq!(server.json(&format!("/api/views/runs/{id}/columns")).await, columns);
        assert_eq!(json!(snapshot.columns()), columns);
        for (filter, expected) in [
            (json!({"column": "levle", "value": "hard"}), "unknown column `levle`; the nearest is `level`"),
            (json!({"value": "hard"}), "name it as `column`"),
        ] {
            let reply = list(&filter).await;
            assert!(reply["error"].as_str().unwrap().contains(expected), "{reply}");
        }
    }
}

#[tokio::test]
async fn a_share_link_searches_only_the_text_that_it_is_shown() {
    let lab = Lab::new();
    let home = lab.0.path().canonicalize().unwrap().join("home").display().to_string();
    let metadata = |folder: &str| json!({"file": format!("/data/{folder}/q.csv"), "/data/vault/key": 1});
    let text = format!("It is in {home}/notes.");
    lab.write_lines("t.jsonl", [line("i0", &text, metadata("vault")), line("i1", "No.", metadata("other"))]);
    let id = lab.import("t.jsonl").0["run"].as_str().unwrap().to_string();
    let (server, owner) = start_as_owner(&lab, "--auth --no-worker").await;
    let link = with_cookie(&owner, server.post(&format!("/api/runs/{id}/links"), &json!({}))).await.1;
    let guest = format!("throughline_links={}", link["secret"].as_str().unwrap());
    let get = async |cookie: &str, path: &str| with_cookie(cookie, server.request(Method::GET, path)).await.1;

    let snapshot = snapshot(&lab, &id);
    // The owner asks first, so that a cached result would be there for the guest to get by mistake.
    for (filter, for_owner, for_guest) in [
        (json!({"q": &home[..home.len() - 2]}), "i0", ""),
        (json!({"q": "THROUGHLINE_HOME/notes"}), "", "i0"),
        (json!({"column": "file", "value": "/data/vault/q.csv"}), "i0", ""),
        (json!({"column": "file", "value": "q.csv"}), "", "i0 i1"),
    ] {
        for (cookie, expected) in [(&owner, for_owner), (&guest, for_guest)] {
            for api in ["api", "api/views"] {
                assert_eq!(items(&get(cookie, &format!("/{api}/runs/{id}/traces?{}", query(&filter))).await), expected);
            }
            for which in ["first", "0/0"] {
                let view = get(cookie, &format!("/api/views/runs/{id}/traces/{which}?{}", query(&filter))).await;
                assert_eq!(view["rank"].is_null(), expected.is_empty(), "{filter}");
            }
        }
        assert_eq!(items_offline(&snapshot, &filter), for_guest);
    }
    let path = format!("/api/views/runs/{id}/columns");
    assert!(get(&owner, &path).await.to_string().contains("/data/vault/q.csv"));
    let expected = json!([
        {"name": "file", "values": [["q.csv", 2]], "has_more": false},
        {"name": "key", "values": [["1", 2]], "has_more": false},
    ]);
    assert_eq!([get(&guest, &path).await, json!(snapshot.columns())], [expected.clone(), expected]);
    let guess = get(&guest, &format!("/api/runs/{id}/traces?column=/data/vault/key")).await;
    assert!(guess["error"].as_str().unwrap().starts_with("unknown column"), "{guess}");
}

#[tokio::test]
async fn a_files_rows_and_columns_reach_its_traces_and_do_not_change_the_run() {
    let lab = Lab::new();
    let sources = |traces: &[Value]| {
        let mut sources = Vec::from_iter(traces.iter().map(|trace| json!([trace["row"], trace["metadata"]])));
        sources.sort_by_key(|source| source[0].as_u64());
        sources
    };
    lab.write("q.csv", "question,A,B,answer,Level\nOne?,x,y,A,hard\n\nTwo?,x,y,B,easy\n");
    lab.write("e.toml", &experiment("tests = []").replace("builtin:sums", "q.csv"));
    let (report, traces) = lab.run();
    let (id, expected) =
        (report["run"].as_str().unwrap(), [json!([2, {"Level": "hard"}]), json!([4, {"Level": "easy"}])]);
    assert_eq!(sources(&traces), expected);
    let page = Server::start(&lab, SERVE).json(&format!("/api/runs/{id}/traces?column=Level&value=easy")).await;
    assert_eq!((&page["total"], &page["rows"][0]["row"]), (&json!(1), &json!(4)));

    lab.write("q.csv", "question,A,B,answer\nOne?,x,y,A\nTwo?,x,y,B\n");
    assert_eq!(lab.run().0["run"], id);

    lab.write_lines("t.jsonl", traces);
    assert_eq!(sources(&lab.import("t.jsonl").1), expected);
    lab.write("e.toml", &experiment("tests = []").replace("builtin:sums", &format!("run:{id}")));
    assert_eq!(sources(&lab.run().1), expected);
}

#[test]
fn an_imported_line_knows_its_number_and_a_row_key_of_the_users_stays_theirs() {
    let (lab, mut own) = (Lab::new(), line("i1", "So.", json!({})));
    own["row"] = json!(70);
    let lines = [line("i0", "So.", json!({})), own];
    lab.write("t.jsonl", &format!("\n{}\n\n{}\n", lines[0], lines[1]));
    let (report, traces) = lab.import("t.jsonl");
    assert_eq!([&traces[0]["row"], &traces[1]["row"], &traces[1]["metadata"]["row"]], [2, 4, 70]);

    let other = Lab::new();
    other.write_lines("export.jsonl", traces.clone());
    let again = other.import("export.jsonl").1;
    assert_eq!([&again[0]["row"], &again[1]["row"], &again[1]["metadata"]["row"]], [2, 4, 70]);

    lab.write_lines("moved.jsonl", lines);
    assert_eq!(lab.import("moved.jsonl").0["run"], report["run"]);
}
