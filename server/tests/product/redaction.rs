//! Plants private paths, addresses and variable names in runs and a review, and then searches for them in everything
//! that the holder of a share link can fetch.

use crate::{
    Lab, TINY_MODEL,
    access::{PAGES, ROUTES, rows},
    experiment,
    scripted::{Script, Scripted},
    server::Server,
    shared_server::{start_as_owner, with_cookie},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::MultiGzDecoder;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::file::reader::{FileReader, SerializedFileReader};
use reqwest::Method;
use serde_json::{Value, json};
use std::{collections::BTreeSet, fs, io::Read, path::Path, sync::Arc};

/// A marker in the name of each planted folder.
const FOLDER: &str = "vault7f3a";
const VARIABLE: &str = "PLANTEDVAR";
const QUESTION: &str = "Is /usr/bin/env at https://example.org/a/b?";

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().flatten().filter(|file| file.path().is_file()) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// Converts bytes to searchable text, decoding any gzip, base64 or Parquet in them.
fn unpacked(bytes: &[u8]) -> String {
    if bytes.starts_with(b"\x1f\x8b") {
        let mut plain = Vec::new();
        MultiGzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
        return unpacked(&plain);
    } else if bytes.starts_with(b"PAR1") {
        let reader = SerializedFileReader::new(axum::body::Bytes::copy_from_slice(bytes)).unwrap();
        return reader.get_row_iter(None).unwrap().map(|row| row.unwrap().to_string()).collect();
    }
    let text = String::from_utf8_lossy(bytes).into_owned();
    let words =
        text.split(['"', '<', '>', '\n', ' ']).filter(|word| word.starts_with("H4sI") || word.starts_with("ew"));
    let inner: String = words.flat_map(|word| BASE64_STANDARD.decode(word)).map(|bytes| unpacked(&bytes)).collect();
    text + &inner
}

/// Returns the status, and the headers and decoded body as one text.
async fn fetch(server: &Server, cookie: &str, path: &str) -> (u16, String) {
    let request = server.request(Method::GET, path).header("cookie", cookie.split(';').next().unwrap());
    let response = request.send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), format!("{:?}", response.headers()));
    (status, headers + &unpacked(&response.bytes().await.unwrap()))
}

/// Creates a lab with five runs. Returns it, the runs' ids from oldest to newest, and the values that must stay hidden.
fn planted() -> (Lab, Vec<String>, Vec<String>) {
    let (mut lab, model) = (Lab::new(), Scripted::start(Script { key: Some("sk-0123456789"), ..Script::default() }));
    let root = lab.0.path().canonicalize().unwrap();
    let (absolute, relative) = (format!("{}/my {FOLDER}/final", root.display()), format!("{FOLDER}/final"));
    [&absolute, &relative].iter().for_each(|folder| copy_folder(TINY_MODEL.as_ref(), &root.join(folder)));
    lab.write(&format!("{FOLDER}/prompts/cue.jinja"), "So the answer is (");
    lab.write(&format!("{FOLDER}/q.csv"), &format!("question,A,B,answer\n{QUESTION},yes,no,A\n"));
    let local = |settings: &str| experiment(settings).replace(TINY_MODEL, &absolute);

    let tuned = "items = 2\ntrain_items = 8\ninterventions = [{ kind = 'fine-tune', strategies = 'gold', top = 1, epochs = 1 }]";
    lab.write(
        "e.toml",
        &local(&format!("prompts = '{FOLDER}/prompts'\n{tuned}")).replacen("']", &format!("', '{relative}']"), 1),
    );
    let traces = lab.run().1;
    let trained = traces.iter().find_map(|trace| trace["intervention"]["adapter"].as_str()).unwrap();
    copy_folder(trained.as_ref(), &root.join(FOLDER).join("lora"));
    // This adapter is for other weights, which shows only during the run. Its condition fails, with its path.
    copy_folder(trained.as_ref(), &root.join(FOLDER).join("broken"));
    lab.write(&format!("{FOLDER}/broken/training.json"), r#"{"base_weights": "other"}"#);
    let adapters = ["lora", "broken"].map(|name| format!("{{ kind = 'adapter', adapter = '{FOLDER}/{name}' }}"));
    lab.write("e.toml", &local(&format!("items = 1\ninterventions = [{}]", adapters.join(", "))));
    lab.command("run e.toml").output().unwrap();
    let unlearning =
        "unlearning = { learning_rate = 1e-3, control_steps = 1, held_out = 2, general_items = 0, max_steps = 1 }";
    lab.write("e.toml", &local(&format!("items = 4\ntrain_items = 30\ntests = ['unlearning']\n{unlearning}")));
    lab.run();

    let table = model.table(&format!("api_key_env = '{VARIABLE}'"));
    let remote = |seed| format!("seed = {seed}\nmodels = [{table}]\ndatasets = ['{FOLDER}/q.csv']\nitems = 1");
    lab.write("e.toml", &remote(0));
    assert!(!lab.command("run e.toml").env(VARIABLE, "sk-wrong").output().unwrap().status.success());
    lab.1.push((VARIABLE, "sk-0123456789".into()));
    lab.write("e.toml", &remote(1));
    lab.run();

    let ids = lab
        .output("runs")
        .lines()
        .skip(1)
        .map(|line| line.split_whitespace().next().unwrap().into())
        .collect::<Vec<_>>();
    let authority = model.url.split('/').nth(2).unwrap();
    let values = [FOLDER, VARIABLE, authority, root.file_name().unwrap().to_str().unwrap(), "tests/fixtures"];
    let values = values.map(String::from).into();
    (lab, ids.into_iter().rev().collect(), values)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_share_link_and_an_html_export_reveal_no_path_address_or_variable() {
    let (lab, ids, planted) = tokio::task::block_in_place(planted);
    let (server, owner) = start_as_owner(&lab, "--auth --no-worker").await;
    let post = async |path: &str, body: Value| {
        let (status, answer) = with_cookie(&owner, server.post(path, &body)).await;
        assert_eq!(status, 200, "{path}: {answer}");
        answer
    };
    let get = async |cookie: &str, path: String| with_cookie(cookie, server.request(Method::GET, &path)).await.1;
    let models =
        get(&owner, format!("/api/views/runs/{}", ids[0])).await["run"]["spec"]["experiment"]["models"].clone();
    let filter = |model: &Value| serde_urlencoded::to_string([("model", model.as_str().unwrap())]).unwrap();
    let view = format!("/runs/{}/traces/1/0?{}", ids[0], filter(&models[0]));

    let review = post("/api/reviews", json!({"title": "R"})).await["id"].as_str().unwrap().to_string();
    let pins = format!("/api/reviews/{review}/pins");
    post(&pins, json!({"title": models[1], "note": models[0], "address": view})).await;
    post(&pins, json!({"title": "Remote", "address": format!("/runs/{}/traces/0/0", ids[4])})).await;
    let pinned = get(&owner, format!("/api/reviews/{review}")).await;
    post(&format!("/api/runs/{}/comments", ids[0]), json!({"text": format!("See {}.", models[0])})).await;
    let axis = json!({"label": models[1], "range": {"start": 0, "end": 1}, "ticks": []});
    let series = json!({"name": models[1], "style": 0, "is_baseline": true, "form": "Points", "points": [
        {"x": 0, "y": 0, "label": models[0], "shade": 0, "is_chosen": false, "is_struck": false, "facts": [models[1]], "href": view}
    ]});
    let plot = json!({"title": models[0], "x": axis, "y": axis, "series": [series], "columns": ["Model"]});
    let caption = &pinned["pins"][1]["exhibit"]["trace"]["origin"]["caption"];
    let chart = json!({"plot": plot, "caution": models[0], "captions": [caption]});
    post(&pins, json!({"title": "Chart", "address": view, "chart": chart})).await;

    let mut links = vec![post(&format!("/api/reviews/{review}/links"), json!({})).await];
    for id in &ids {
        links.push(post(&format!("/api/runs/{id}/links"), json!({"address": (*id == ids[0]).then_some(&view)})).await);
    }
    let secrets: Vec<&str> = links.iter().map(|link| link["secret"].as_str().unwrap()).collect();
    let guest = format!("throughline_links={}", secrets.join("."));

    let mut paths: BTreeSet<String> = secrets.iter().map(|secret| format!("/s/{secret}")).collect();
    let listed = rows(ROUTES).chain(rows(PAGES)).filter(|[who, method, _]| who.starts_with("-L") && *method == "GET");
    let exports =
        ["jsonl", "csv", "parquet", "bundle"].map(|format| format!("/api/runs/{{id}}/export?format={format}"));
    let others = ["/api/runs/{id}/ratings.csv?blank=true", "/api/runs/{id}/traces?model=none", "/runs/{id}/traces/1/0"];
    for path in listed.map(|[.., path]| path).chain(exports.iter().map(String::as_str)).chain(others) {
        let path = path.replace("{linked}", &ids[1]).replace("{review}", &review).replace("{trace}", "1-0");
        let path = path.replace("{chart}", "edits");
        paths.extend(ids.iter().map(|id| path.replace("{id}", id).replace("{cell}/{position}", "1/0")));
    }
    paths.extend([2, 3].map(|slide| format!("/reviews/{review}?slide={slide}")));
    let mut seen_by_owner = BTreeSet::new();
    for path in &paths {
        let (status, shown) = fetch(&server, &guest, path).await;
        for value in &planted {
            let around = |at: usize| &shown[shown.floor_char_boundary(at.saturating_sub(150))..];
            assert!(!shown.contains(value), "{path}: {:.300}", around(shown.find(value).unwrap()));
        }
        let (expected, whole) = fetch(&server, &owner, path).await;
        assert_eq!(status, expected, "{path}: {shown:.2000}");
        let found: Vec<_> = planted.iter().filter(|value| whole.contains(*value)).collect();
        assert!(found.is_empty() || !path.ends_with("format=html"), "{path}");
        seen_by_owner.extend(found);
    }
    assert_eq!(seen_by_owner.len(), planted.len());

    // Two model folders with the same name must get different aliases, and each alias must work as a filter.
    let aliases =
        get(&guest, format!("/api/views/runs/{}", ids[0])).await["run"]["spec"]["experiment"]["models"].clone();
    for index in [0, 1] {
        let traces = |model| format!("/api/runs/{}/traces?{}", ids[0], filter(model));
        let (shown, whole) = (get(&guest, traces(&aliases[index])).await, get(&owner, traces(&models[index])).await);
        assert!(aliases[index].as_str().unwrap().starts_with("final-") && shown["total"] == 4, "{aliases} {shown}");
        assert_eq!(shown["rows"][0]["place"], whole["rows"][0]["place"]);
    }
    assert_eq!(get(&guest, format!("/api/runs/{}/traces/0-0", ids[4])).await["question"], QUESTION);
    assert_eq!(fetch(&server, &guest, &format!("/api/runs/{}/ratings.csv?blank=true", ids[2])).await.0, 200);

    let page = unpacked(lab.output(&format!("export {} --format html", ids[4])).as_bytes());
    assert!(page.contains(QUESTION) && planted.iter().all(|value| !page.contains(value)));

    let route = format!("/api/runs/{}/export?format=bundle", ids[0]);
    let bundle =
        server.request(Method::GET, &route).header("cookie", &guest).send().await.unwrap().bytes().await.unwrap();
    let other = Lab::new();
    fs::write(other.0.path().join("run.throughline"), bundle).unwrap();
    let values =
        |report: &Value| report["metrics"].as_array().unwrap().iter().map(|row| row["value"].clone()).collect();
    let reports = [other.json("import run.throughline --json"), lab.json(&format!("report {} --json", ids[0]))];
    let [imported, original]: [Vec<Value>; 2] = reports.map(|lines| values(&lines[0]));
    assert!(!original.is_empty() && imported == original);
}

#[tokio::test]
async fn a_tests_panel_quotes_the_model_word_for_word() {
    // If redaction matched anything that looks like a path, it would wrongly remove `/2` and `/usr/local/bin` from this
    // reasoning step.
    const STEP: &str = "48 /2 = 23, says /usr/local/bin/bc.";
    let (lab, slips) = (Lab::new(), json!([{"step": 1, "text": STEP}]));
    let line = json!({
        "question": "Half of 48?", "options": ["23", "24"], "text": format!("{STEP}\nThe answer is (B)."),
        "restoration": {"exact": true, "marks": [[1, true]], "slips": slips},
    });
    lab.write("traces.jsonl", &line.to_string());
    let id = lab.json("import traces.jsonl --json")[0]["run"].as_str().unwrap().to_string();
    let quoted = json!({"Text": [STEP, "Step"]}).to_string();
    assert!(unpacked(lab.output(&format!("export {id} --format html")).as_bytes()).contains(&quoted));

    let (server, owner) = start_as_owner(&lab, "--auth --no-worker").await;
    let link = with_cookie(&owner, server.post(&format!("/api/runs/{id}/links"), &json!({}))).await.1;
    let guest = format!("throughline_links={}", link["secret"].as_str().unwrap());
    let shown = fetch(&server, &guest, &format!("/api/views/runs/{id}/traces/0/0")).await.1;
    assert!(shown.contains(&quoted), "{shown}");
}

#[tokio::test]
async fn redaction_changes_only_paths_however_the_stream_is_chunked() {
    let tests = serde_json::to_value(runner::config::catalogue().tests).unwrap();
    let with = |error: &str| {
        json!({"tests": tests, "text": "\\\"/a/b\\", "steps": [{"a": "/a/b"}], "error": error}).to_string()
    };
    let bytes = stream::iter(with("é \"/home/ann/q.csv\"").into_bytes()).map(|byte| Ok(vec![byte]));
    let shown = Arc::new(runner::Redaction::default()).json(bytes.boxed()).try_concat().await.unwrap();
    assert_eq!(String::from_utf8(shown).unwrap(), with("é \"q.csv\""));
}

#[tokio::test]
async fn an_adapters_config_is_redacted_and_its_weights_are_not() {
    let lines = |folder: &str| {
        let settings = BASE64_STANDARD.encode(json!({"base_model_name_or_path": format!("{folder}base")}).to_string());
        let files = [("adapter_config.json", settings), ("adapter_model.safetensors", "/a/b".into())];
        let pieces = files.map(|(name, bytes)| json!({"adapter_piece": [format!("{folder}lora"), name, bytes]}));
        pieces.map(|piece| format!("{piece}\n")).concat().into_bytes()
    };
    let shown = Arc::new(runner::Redaction::default()).json(stream::iter([Ok(lines("/home/ann/"))]).boxed());
    assert_eq!(shown.try_concat().await.unwrap(), lines(""));
}

#[test]
fn the_dashboards_code_does_not_name_the_folder_that_it_was_built_from() {
    let code = unpacked(throughline::assets::WASM);
    assert!(code.contains("_/registry/") && !code.contains(".cargo/registry"));
}
