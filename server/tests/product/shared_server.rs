//! A shared server with sign-in: its secrets, its rate limits, and its allowlist of models and files.

use crate::{
    Lab, QUESTIONS, TINY_MODEL,
    scripted::{Script, Scripted},
    server::{Server, reply},
};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

/// Redeems an invitation. Returns the `Set-Cookie` header, or `None` if it is refused.
pub async fn sign_in(server: &Server, secret: &str) -> Option<String> {
    let response = server.post("/api/sign-in", &json!({ "secret": secret })).send().await.unwrap();
    response.headers().get("set-cookie").map(|cookie| cookie.to_str().unwrap().into())
}

/// Sends a request with a cookie. Returns the status, and the body as JSON or else as a string.
pub async fn with_cookie(cookie: &str, request: RequestBuilder) -> (u16, Value) {
    let (status, text) = reply(request.header("cookie", cookie.split(';').next().unwrap())).await;
    (status, text.parse().unwrap_or(text.into()))
}

/// Starts a server and signs in as its owner. Returns the server and the session cookie.
pub async fn start_as_owner(lab: &Lab, options: &str) -> (Server, String) {
    let mut server = Server::start(lab, &format!("serve --listen 127.0.0.1:0 {options}"));
    let secret = server.invitation();
    let cookie = sign_in(&server, &secret).await.unwrap();
    (server, cookie)
}

#[tokio::test]
async fn beyond_loopback_the_owner_signs_in_once_and_no_secret_is_stored() {
    let lab = Lab::new();
    let mut server = Server::start(&lab, "serve --listen 0.0.0.0:0 --no-worker");
    let (secret, address) = (server.invitation(), server.address.replace("0.0.0.0", "127.0.0.1"));
    server.address = address;
    assert_eq!(server.get("/api/runs").await.0, 401);
    let cookie = sign_in(&server, &secret).await.unwrap();
    assert!(
        cookie.contains("HttpOnly; SameSite=Lax")
            && !cookie.contains("Secure")
            && sign_in(&server, &secret).await.is_none()
    );

    let token = with_cookie(&cookie, server.post("/api/tokens", &json!({"label": "script"}))).await.1;
    let as_script = async |method| {
        reply(server.request(method, "/api/runs").bearer_auth(token["secret"].as_str().unwrap())).await.0
    };
    assert_eq!([as_script(Method::GET).await, as_script(Method::POST).await], [200, 403]);
    let files = std::fs::read_dir(lab.0.path().join("home"))
        .unwrap()
        .filter_map(|entry| std::fs::read(entry.unwrap().path()).ok());
    let stored = String::from_utf8_lossy(&files.flatten().collect::<Vec<u8>>()).into_owned();
    let session = cookie.split(['=', ';']).nth(1).unwrap();
    assert!(
        stored.contains("script")
            && [&secret, session, token["secret"].as_str().unwrap()].iter().all(|secret| !stored.contains(secret))
    );
    with_cookie(
        &cookie,
        server.request(Method::DELETE, &format!("/api/credentials/{}", token["id"].as_str().unwrap())),
    )
    .await;
    assert_eq!(as_script(Method::GET).await, 401);

    with_cookie(&cookie, server.request(Method::POST, "/api/sign-out")).await;
    assert_eq!(with_cookie(&cookie, server.request(Method::GET, "/api/runs")).await.0, 401);
    let again = sign_in(&server, lab.output("invite owner").trim().trim_start_matches("/join/")).await.unwrap();
    assert_eq!(with_cookie(&again, server.request(Method::GET, "/api/me")).await.1["person"]["role"], "owner");
}

#[tokio::test]
async fn behind_a_proxy_cookies_are_secure_and_attempts_are_counted_for_each_client() {
    let lab = Lab::new();
    let (server, cookie) = start_as_owner(&lab, "--public-url https://lab.example/ --no-worker").await;
    let begin = |origin| server.post("/api/reviews", &json!({"title": "R"})).header("origin", origin);
    assert!(cookie.contains("Secure"));
    assert_eq!(
        [
            with_cookie(&cookie, begin("https://lab.example")).await.0,
            with_cookie(&cookie, begin("https://other.example")).await.0
        ],
        [200, 403]
    );

    let attempt = async |from: &str| {
        reply(server.post("/api/sign-in", &json!({"secret": "a"})).header("x-forwarded-for", from)).await.0
    };
    let mut statuses = Vec::new();
    for claimed in 0..40 {
        statuses.push(attempt(&format!("198.51.100.{claimed}, 192.0.2.1")).await);
    }
    assert!(
        statuses[..20] == [403; 20] && statuses.contains(&429) && attempt("192.0.2.2").await == 403,
        "{statuses:?}"
    );
    assert_eq!(reply(server.post("/api/sign-in", &json!({"secret": "a".repeat(5000)}))).await.0, 413);
}

#[tokio::test]
async fn a_link_that_is_wrong_expired_or_revoked_gives_the_same_answer() {
    let lab = Lab::with_experiment("items = 1");
    let id = lab.run().0["run"].as_str().unwrap().to_string();
    let (server, cookie) = start_as_owner(&lab, "--auth --no-worker").await;
    let (route, view) = (format!("/api/runs/{id}/links"), format!("/runs/{id}/traces/0/0?step=0"));
    let make = async |terms: Value| with_cookie(&cookie, server.post(&route, &terms)).await;
    let open = async |link: &Value| {
        let mut response = server.request(Method::GET, link["path"].as_str().unwrap()).send().await.unwrap();
        response.headers_mut().remove("date");
        (response.status(), response.headers().clone(), response.text().await.unwrap())
    };
    let (link, brief) = (make(json!({ "address": view })).await.1, make(json!({"days": 1e-9})).await.1);
    let (_, headers, _) = open(&link).await;
    let held =
        async || with_cookie(headers["set-cookie"].to_str().unwrap(), server.request(Method::GET, &view)).await.0;
    assert!(headers["location"] == view && held().await == 200);
    with_cookie(&cookie, server.request(Method::DELETE, &format!("/api/links/{}", link["id"].as_str().unwrap()))).await;
    let wrong = open(&json!({"path": "/s/0"})).await;
    assert!(open(&link).await == wrong && open(&brief).await == wrong && held().await == 401);
    for address in ["//other.example", "https://other.example", &format!("/runs/{id}-2")] {
        assert_eq!(make(json!({ "address": address })).await.0, 400);
    }
}

#[tokio::test]
async fn a_shared_server_uses_only_what_its_allowlist_names() {
    let (offered, other, mut lab) = (
        Scripted::start(Script { key: Some("sk-lab-0123456789"), ..Script::default() }),
        Scripted::start(Script::default()),
        Lab::new(),
    );
    lab.1.push(("LAB_KEY", "sk-lab-0123456789".into()));
    let questions = std::fs::read_to_string(format!("{QUESTIONS}/questions.csv")).unwrap();
    ["home/open/q.csv", "closed/q.csv"].iter().for_each(|name| lab.write(name, &questions));
    let closed = lab.0.path().join("closed").display().to_string();
    #[cfg(unix)]
    std::os::unix::fs::symlink(&closed, lab.0.path().join("home/open/out")).unwrap();
    lab.write(
        "home/server.toml",
        &format!(
            "folders = ['open']\nendpoints = [{}]",
            offered.table("label = 'ours', api_key_env = 'LAB_KEY', budget = 900000")
        ),
    );
    lab.write("e.toml", &format!("models = [{}]\ndatasets = ['closed/q.csv']\nitems = 1", other.table("")));
    let foreign = lab.run().0["run"].as_str().unwrap().to_string();
    other.script().log.clear();
    let (server, cookie) = start_as_owner(&lab, "--auth").await;
    let post = async |route: &str, body: Value| with_cookie(&cookie, server.post(route, &body)).await;

    let table = |server: &Scripted, more: &str| format!("{{ url = '{}', name = 'toy', {more} }}", server.url);
    let on = |dataset: &str| format!("models = ['ours']\ndatasets = ['{dataset}']");
    for toml in [
        format!("models = [{}]\ndatasets = ['q.csv']", table(&other, "api_key_env = 'LAB_KEY', budget = 1")),
        format!("models = [{}]\ndatasets = ['q.csv']", table(&offered, "api_key_env = 'HF_TOKEN', budget = 1")),
        format!("models = [{}]\ndatasets = ['q.csv']", table(&offered, "api_key_env = 'LAB_KEY'")),
        format!("{}\ntests = ['hints']\njudge = {}", on("q.csv"), table(&other, "label = 'judge'")),
        format!("models = ['{TINY_MODEL}']\ndatasets = ['q.csv']"),
        "models = ['some/model']\ndatasets = ['q.csv']".into(),
        format!("{}\nprompts = '{closed}'", on("q.csv")),
        format!(
            "models = ['HuggingFaceTB/SmolLM2-135M-Instruct']\ndatasets = ['q.csv']\ninterventions = [{{ kind = 'adapter', adapter = '{closed}' }}]"
        ),
        on(&format!("{closed}/q.csv")),
        on("../../closed/q.csv"),
        on("out/q.csv"),
        on("hf:some/dataset"),
    ] {
        for route in ["/api/runs", "/api/estimate", "/api/probe"] {
            let (status, answer) = post(route, json!({ "toml": toml })).await;
            assert!(
                [400, 403].contains(&status) && answer["error"].as_str().unwrap().contains("offer"),
                "{toml}: {answer}"
            );
        }
    }
    for route in ["/api/datasets/items", "/api/datasets/preview"] {
        let asked = async |name: &str| {
            post(route, json!({ "path": format!("{closed}/{name}") })).await.1.to_string().replace(name, "")
        };
        assert!(
            asked("q.csv").await == asked("none.csv").await && post(route, json!({"path": "q.csv"})).await.0 == 200
        );
    }
    for (verb, body) in [("resume", json!({})), ("generate", json!({"requests": [{"prompt": "a"}]}))] {
        assert_eq!(post(&format!("/api/runs/{foreign}/{verb}"), body).await.0, 403);
    }
    assert!(other.script().log.is_empty() && offered.script().log.is_empty());

    let id = post("/api/runs", json!({ "toml": on("q.csv") })).await.1["run"].as_str().unwrap().to_string();
    let status = async || {
        with_cookie(&cookie, server.request(Method::GET, &format!("/api/runs/{id}/progress"))).await.1["status"].clone()
    };
    while ["queued", "running"].contains(&status().await.as_str().unwrap()) {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    let metrics = with_cookie(&cookie, server.request(Method::GET, "/metrics")).await.1;
    assert!(metrics.as_str().unwrap().contains("throughline_runs{status=\"done\"} 2\n"), "{metrics}");
}

#[tokio::test]
async fn nobody_labels_under_the_name_of_another_member() {
    let lab = Lab::new();
    lab.write(
        "e.toml",
        "models = ['control:silent-follower']\ndatasets = ['builtin:sums']\nitems = 4\ntests = ['hints']",
    );
    let id = lab.run().0["run"].as_str().unwrap().to_string();
    let (server, owner) = start_as_owner(&lab, "--auth --no-worker").await;
    lab.output("invite Ann");
    let queue =
        with_cookie(&owner, server.request(Method::GET, &format!("/api/views/runs/{id}/queue?labeller=A"))).await.1;
    for (name, status) in [(" ann", 403), ("Owner", 200), ("A visitor", 200)] {
        let mut label = queue["current"]["case"].clone();
        (label["labeller"], label["admission"]) = (json!(name), json!("silent"));
        assert_eq!(
            with_cookie(&owner, server.send(Method::PUT, &format!("/api/runs/{id}/labels"), &label)).await.0,
            status
        );
    }
    let rating = json!({"cell": 0, "position": 0, "step": 1, "rater": "Ann", "rating": 1});
    assert_eq!(with_cookie(&owner, server.send(Method::PUT, &format!("/api/runs/{id}/ratings"), &rating)).await.0, 403);
}

#[tokio::test]
async fn an_imported_comment_is_not_attributed_to_a_local_member() {
    let (from, to) = (Lab::with_experiment("items = 1"), Lab::new());
    let route = format!("/api/runs/{}", from.run().0["run"].as_str().unwrap());
    let ((theirs, author), (ours, owner)) =
        (start_as_owner(&from, "--auth").await, start_as_owner(&to, "--auth").await);
    with_cookie(&author, theirs.post(&format!("{route}/comments"), &json!({"text": "Ship it."}))).await;
    from.output(&format!("export {} -o run.throughline", &route["/api/runs/".len()..]));
    let bundle = std::fs::read(from.0.path().join("run.throughline")).unwrap();
    with_cookie(&owner, ours.request(Method::POST, "/api/imports/file?name=run.throughline").body(bundle)).await;
    let comment = &with_cookie(&owner, ours.request(Method::GET, &format!("{route}/comments"))).await.1[0];
    assert_eq!([&comment["text"], &comment["author"], &comment["person"]], ["Ship it.", "Owner (imported)", ""]);
}

#[tokio::test]
async fn a_pin_keeps_showing_what_was_pinned() {
    let lab = Lab::with_experiment("items = 1");
    let (report, traces) = lab.run();
    let (server, id) = (Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker"), report["run"].as_str().unwrap());
    let review: Value = reply(server.post("/api/reviews", &json!({"title": "R"}))).await.1.parse().unwrap();
    let page = format!("/reviews/{}", review["id"].as_str().unwrap());
    let pin = async |address: &str| {
        reply(server.post(&format!("/api{page}/pins"), &json!({"title": "P", "address": address}))).await.0
    };
    assert_eq!(
        [pin(&format!("/runs/{id}/traces/0/0")).await, pin("javascript:1").await, pin("/").await],
        [200, 400, 400]
    );
    reply(server.post(&format!("/api{page}/comments"), &json!({"text": "# a <b>\n\n    1. [x](y)\n---\n12"}))).await;
    let inert = "> \\# a \\<b\\>\n>\n> 1\\. \\[x\\](y)\n>\n> \\---\n>\n> 12\n";
    assert!(server.get(&format!("/api{page}/minutes.md")).await.1.ends_with(inert));
    lab.refuses(&format!("delete {id}"), "add --yes");
    lab.output(&format!("delete {id} --yes"));
    lab.refuses(&format!("report {id}"), "there is no run");
    for address in [page.clone(), format!("/api{page}/minutes.md")] {
        assert!(server.get(&address).await.1.contains(traces[0]["question"].as_str().unwrap()), "{address}");
    }
    lab.output(&format!("restore {id}"));
    assert_eq!(lab.json(&format!("export {id}")), traces);
}
