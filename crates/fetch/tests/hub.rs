//! Downloads from a small hub on loopback, which can be told to misbehave.

use axum::{
    Router,
    extract::{Path, State},
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
    routing::get,
};
use domain::{Error, Result};
use sha2::{Digest, Sha256};
use std::sync::{Arc, Mutex};
use tempfile::TempDir;
use throughline_fetch::{Hub, Snapshot};

const COMMIT: &str = "0123456789012345678901234567890123456789";
const WEIGHTS: &[u8] = b"0123456789abcdefghij";
/// The git blob id of `{}`, from `printf '{}' | git hash-object --stdin`.
const BRACES_BLOB: &str = "9e26dfeeb6e641a33dae4961196235bdb965b21b";

#[derive(Default)]
struct HubBehaviour {
    corrupt: bool,
    /// Sends eight bytes of the weights, then only errors.
    break_off: bool,
    down: bool,
    /// Error statuses for the next requests, taken from the end of the list.
    busy: Vec<u16>,
    /// With `Some(true)`, a request for the chat template gets a proxy's bare 404. With `Some(false)`, it is served.
    hides_template: Option<bool>,
    ranges: Vec<String>,
}

type Shared = Arc<Mutex<HubBehaviour>>;

async fn serve(
    State(behaviour): State<Shared>,
    method: Method,
    headers: HeaderMap,
    Path((model, _, file)): Path<(String, String, String)>,
) -> Response {
    let mut behaviour = behaviour.lock().unwrap();
    let listed = |etag: &str| [("x-repo-commit", COMMIT.to_string()), ("etag", format!("\"{etag}\""))];
    let failure = |status: u16| (StatusCode::from_u16(status).unwrap(), [("retry-after", "0")]).into_response();
    // An odd status answers a download (GET), and an even one a request for metadata (HEAD).
    if let Some(status) = behaviour.busy.pop_if(|status| (*status % 2 == 1) == (method == Method::GET)) {
        return failure(status);
    }
    match (model.as_str(), file.as_str()) {
        (_, "chat_template.jinja") if behaviour.hides_template == Some(true) => StatusCode::NOT_FOUND.into_response(),
        (_, "chat_template.jinja") if behaviour.hides_template == Some(false) => {
            (listed(BRACES_BLOB), "{}").into_response()
        }
        _ if behaviour.down => StatusCode::BAD_GATEWAY.into_response(),
        ("missing", _) => StatusCode::UNAUTHORIZED.into_response(),
        ("gated", _) if headers.get("authorization").is_none_or(|value| value != "Bearer secret") => {
            (StatusCode::UNAUTHORIZED, [("x-error-code", "GatedRepo")]).into_response()
        }
        (_, "config.json" | "tokenizer.json") => (listed(BRACES_BLOB), "{}").into_response(),
        (_, "q8.gguf") => {
            let range = headers.get("range").map(|range| range.to_str().unwrap().to_string());
            behaviour.ranges.extend((method == Method::GET).then(|| range.clone().unwrap_or_default()));
            (listed(&hex::encode(Sha256::digest(WEIGHTS))), if range.is_some() { &WEIGHTS[..8] } else { WEIGHTS })
                .into_response()
        }
        (_, "model.safetensors") => {
            let listed = listed(&hex::encode(Sha256::digest(WEIGHTS)));
            let range = headers.get("range").map(|range| range.to_str().unwrap().to_string());
            behaviour.ranges.extend((method == Method::GET).then(|| range.clone().unwrap_or_default()));
            match range {
                Some(_) if behaviour.break_off => failure(502),
                Some(_) => (StatusCode::PARTIAL_CONTENT, &WEIGHTS[8..]).into_response(),
                None if behaviour.break_off && method == Method::GET => {
                    let parts = futures::stream::unfold(true, async |first| {
                        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
                        Some((if first { Ok(&WEIGHTS[..8]) } else { Err("broken off") }, false))
                    });
                    (listed, axum::body::Body::from_stream(parts)).into_response()
                }
                None if behaviour.corrupt => (listed, "not the weights").into_response(),
                None => (listed, WEIGHTS).into_response(),
            }
        }
        _ => (StatusCode::NOT_FOUND, [("x-error-code", "EntryNotFound"), ("x-repo-commit", COMMIT)]).into_response(),
    }
}

async fn start(behaviour: HubBehaviour) -> (Hub, Shared, TempDir) {
    let (behaviour, cache) = (Arc::new(Mutex::new(behaviour)), TempDir::new().unwrap());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let routes =
        Router::new().route("/lab/{model}/resolve/{revision}/{file}", get(serve)).with_state(behaviour.clone());
    tokio::spawn(async { axum::serve(listener, routes).await });
    (Hub { endpoint, cache: cache.path().into(), token: None, offline: false }, behaviour, cache)
}

async fn fetch(hub: &Hub, name: &str) -> Result<Snapshot> {
    hub.snapshot(name, |_| Ok(()), &|_| ()).await
}

fn weights(snapshot: Result<Snapshot>) -> Vec<u8> {
    std::fs::read(snapshot.unwrap().folder.join("model.safetensors")).unwrap()
}

#[tokio::test]
async fn a_model_is_downloaded_once_with_progress_and_then_serves_offline() {
    let (hub, behaviour, cache) = start(HubBehaviour::default()).await;
    let seen = Mutex::new(None);
    let snapshot =
        hub.snapshot("lab/tiny", |_| Ok(()), &|download| *seen.lock().unwrap() = Some(download)).await.unwrap();
    assert_eq!(snapshot.folder, cache.path().join("models--lab--tiny/snapshots").join(COMMIT));
    assert_eq!(seen.into_inner().unwrap().map(|download| (download.bytes, download.total)), Some((20, Some(20))));

    assert_eq!(weights(fetch(&hub, "lab/tiny").await), WEIGHTS);
    assert_eq!(weights(fetch(&Hub { offline: true, ..hub.clone() }, "lab/tiny").await), WEIGHTS);
    behaviour.lock().unwrap().down = true;
    assert_eq!(weights(fetch(&hub, "lab/tiny").await), WEIGHTS);
    assert_eq!(behaviour.lock().unwrap().ranges.len(), 1);
}

#[tokio::test]
async fn a_partial_download_is_never_used_and_is_resumed() {
    let (hub, behaviour, _cache) = start(HubBehaviour { break_off: true, ..HubBehaviour::default() }).await;
    assert!(fetch(&hub, "lab/tiny").await.unwrap_err().to_string().contains("check the connection"));
    let offline = fetch(&Hub { offline: true, ..hub.clone() }, "lab/tiny").await.unwrap_err();
    assert!(offline.to_string().contains("HF_HUB_OFFLINE"));

    *behaviour.lock().unwrap() = HubBehaviour::default();
    assert_eq!(weights(fetch(&hub, "lab/tiny").await), WEIGHTS);
    assert_eq!(behaviour.lock().unwrap().ranges, ["bytes=8-"]);
}

#[tokio::test]
async fn a_cache_that_may_lack_the_chat_template_or_the_sampling_settings_is_not_whole() {
    let (hub, _, cache) = start(HubBehaviour::default()).await;
    let folder = fetch(&hub, "lab/tiny").await.unwrap().folder;
    std::fs::remove_dir_all(cache.path().join("models--lab--tiny/.no_exist")).unwrap();
    let offline = Hub { offline: true, ..hub };
    std::fs::write(folder.join("generation_config.json"), "{}").unwrap();
    for (config, is_whole) in [("{}", false), (r#"{"chat_template": "x"}"#, true)] {
        std::fs::write(folder.join("tokenizer_config.json"), config).unwrap();
        assert_eq!(fetch(&offline, "lab/tiny").await.is_ok(), is_whole);
    }
    std::fs::remove_file(folder.join("generation_config.json")).unwrap();
    assert!(fetch(&offline, "lab/tiny").await.is_err());
}

#[tokio::test]
async fn a_damaged_download_is_discarded() {
    let (hub, behaviour, _cache) = start(HubBehaviour { corrupt: true, ..HubBehaviour::default() }).await;
    assert!(fetch(&hub, "lab/tiny").await.unwrap_err().to_string().contains("damaged"));
    behaviour.lock().unwrap().corrupt = false;
    assert_eq!(weights(fetch(&hub, "lab/tiny").await), WEIGHTS);
}

#[tokio::test]
async fn a_missing_or_gated_model_says_what_to_do() {
    let (hub, _, _cache) = start(HubBehaviour::default()).await;
    for (name, advice) in
        [("lab/missing", "check the spelling"), ("lab/gated", "accept its terms"), ("lab/../x", "owner/model")]
    {
        let Err(Error::Input(message)) = fetch(&hub, name).await else { panic!("{name} was not refused") };
        assert!(message.contains(advice), "{message}");
    }
    assert_eq!(weights(fetch(&Hub { token: Some("secret".into()), ..hub }, "lab/gated").await), WEIGHTS);
}

#[tokio::test]
async fn a_rejected_config_stops_before_the_weights_are_downloaded() {
    let (hub, behaviour, _cache) = start(HubBehaviour::default()).await;
    assert!(hub.snapshot("lab/tiny", |_| Err(Error::Input("unsupported".into())), &|_| ()).await.is_err());
    assert!(behaviour.lock().unwrap().ranges.is_empty());
}

#[tokio::test]
async fn only_a_404_from_the_hub_itself_marks_a_file_as_permanently_absent() {
    let (hub, behaviour, cache) = start(HubBehaviour { hides_template: Some(true), ..HubBehaviour::default() }).await;
    let template = fetch(&hub, "lab/tiny").await.unwrap().folder.join("chat_template.jinja");
    let notes = cache.path().join("models--lab--tiny/.no_exist").join(COMMIT);
    assert!(notes.join("generation_config.json").exists() && !notes.join("chat_template.jinja").exists());
    // Mirrors also send bare 404s, and a model that came from a mirror must work offline.
    assert_eq!(weights(fetch(&Hub { offline: true, ..hub.clone() }, "lab/tiny").await), WEIGHTS);

    std::fs::write(notes.join("chat_template.jinja"), "").unwrap();
    behaviour.lock().unwrap().hides_template = Some(false);
    fetch(&hub, "lab/tiny").await.unwrap();
    assert!(template.exists() && !notes.join("chat_template.jinja").exists());
}

#[tokio::test]
async fn requests_to_a_busy_hub_are_retried() {
    let (hub, behaviour, _cache) =
        start(HubBehaviour { busy: vec![429, 503, 429, 503, 500, 502], ..HubBehaviour::default() }).await;
    assert_eq!(weights(fetch(&hub, "lab/tiny").await), WEIGHTS);
    assert!(behaviour.lock().unwrap().busy.is_empty());
}

#[test]
fn the_variables_of_the_hubs_own_client_are_read() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("saved"), "from-file\n").unwrap();
    let read = |pairs: &[(&str, &str)]| {
        let known = [pairs, &[("DATA", folder.path().to_str().unwrap())]].concat();
        Hub::from_variables(|name| known.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into())).unwrap()
    };
    let hub = read(&[("HF_HOME", "~/hf"), ("HF_TOKEN_PATH", "$DATA/saved"), ("TRANSFORMERS_OFFLINE", "1")]);
    let expected = dirs::home_dir().unwrap().join("hf/hub");
    assert_eq!((hub.cache, hub.token.as_deref(), hub.offline), (expected, Some("from-file"), true));
    let older = [("HUGGINGFACE_HUB_CACHE", "/old"), ("HUGGING_FACE_HUB_TOKEN", "old")];
    let hub = read(&older);
    assert_eq!((hub.cache, hub.token.as_deref(), hub.offline), ("/old".into(), Some("old"), false));
    let hub = read(&[older, [("HF_HUB_CACHE", "/new"), ("HF_TOKEN", "new")]].concat());
    assert_eq!((hub.cache, hub.token.as_deref()), ("/new".into(), Some("new")));
}

#[tokio::test]
async fn a_gguf_file_is_refused_by_its_header_or_downloaded_once_and_then_serves_offline() {
    let ((hub, behaviour, _cache), name) = (start(HubBehaviour::default()).await, "lab/tiny-GGUF/q8.gguf");
    let refuse = |path: &std::path::Path| {
        assert_eq!(std::fs::read(domain::model::gguf::header_path(path)).unwrap(), WEIGHTS[..8]);
        Err(Error::Input("no".into()))
    };
    assert_eq!(hub.snapshot(name, refuse, &|_| ()).await.unwrap_err(), Error::Input("no".into()));
    assert_eq!(behaviour.lock().unwrap().ranges, ["bytes=0-33554431"]);
    for hub in [&hub, &hub, &Hub { offline: true, ..hub.clone() }] {
        assert_eq!(std::fs::read(fetch(hub, name).await.unwrap().folder).unwrap(), WEIGHTS);
    }
    assert_eq!(behaviour.lock().unwrap().ranges, ["bytes=0-33554431", ""]);
    let missing = fetch(&hub, "lab/tiny-GGUF/q4.gguf").await.unwrap_err().to_string();
    assert!(missing.contains("no q4.gguf in `lab/tiny-GGUF`"), "{missing}");
    assert!(!Hub::is_model_name("lab/tiny/../../x.gguf") && !Hub::is_model_name("lab/tiny/notes.txt"));
}
