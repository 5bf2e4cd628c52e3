//! Tries every route and every page as every kind of caller. The server has no other entry points, such as server
//! functions or event streams.

use axum::{
    Router,
    body::{Body, to_bytes},
    http::Request,
};
use domain::api::people::{CredentialRequest, ShareTarget, UserRole};
use runner::{Environment, Services, config};
use std::{collections::BTreeSet, path::Path};
use store::Grant;
use throughline::http::{OwnerToken, route_list, router};
use tower::ServiceExt;

/// Each row lists the callers that a route admits, with `-` for one that is refused. The letters are S for a stranger,
/// L for the holder of a share link to the run and the review, V for a viewer, E for an editor, T for an API token with
/// an editor's role, and O for an owner.
pub const ROUTES: &str = "
    SLVETO GET /api/me
    SLVETO POST /api/sign-in
    SLVETO GET /s/{secret}
    SLVETO GET /enter/{secret}
    SLVETO GET /api/views/invitations/{secret}
    SLVETO GET /assets/{name}
    SLVETO GET /healthz
    -LVETO POST /api/views/figures/{format}
    -LVETO GET /api/runs/{id}
    -LVETO GET /api/runs/{id}/progress
    -LVETO GET /api/runs/{id}/export?format=html
    -LVETO GET /api/runs/{id}/traces
    -LVETO GET /api/runs/{id}/traces/{trace}
    -LVETO GET /api/runs/{id}/conditions
    -LVETO GET /api/runs/{id}/examples
    -LVETO GET /api/runs/{id}/labels
    -LVETO GET /api/runs/{id}/ratings
    -LVETO GET /api/runs/{id}/ratings.csv
    -LVETO GET /api/runs/{id}/comments
    -LVETO GET /api/compare?a={linked}&b={id}
    -LVETO GET /api/views/compare?a={id}&b={linked}
    -LVETO GET /api/views/series?runs={linked},{id}
    -LVETO GET /api/views/runs/{id}
    -LVETO GET /api/views/runs/{id}/labels
    -LVETO GET /api/views/runs/{id}/overview
    -LVETO GET /api/views/runs/{id}/plotted
    -LVETO GET /api/views/runs/{id}/ratings
    -LVETO GET /api/views/runs/{id}/curves
    -LVETO GET /api/views/runs/{id}/charts/{chart}
    -LVETO GET /api/views/runs/{id}/conditions
    -LVETO GET /api/views/runs/{id}/baselines/{cell}/{position}
    -LVETO GET /api/views/runs/{id}/columns
    -LVETO GET /api/views/runs/{id}/groups
    -LVETO GET /api/views/runs/{id}/traces
    -LVETO GET /api/views/runs/{id}/traces/first
    -LVETO GET /api/views/runs/{id}/traces/{cell}/{position}
    -LVETO GET /api/views/reviews/{review}
    -LVETO GET /api/views/reviews/{review}/live
    -LVETO GET /api/reviews/{review}
    -LVETO GET /api/reviews/{review}/minutes.md
    --VETO GET /metrics
    --VETO GET /api/openapi.json
    --VETO GET /api/runs
    --VETO GET /api/reviews
    --VETO GET /api/tests
    --VETO GET /api/datasets
    --VETO GET /api/evidence
    --VETO GET /api/evidence.md
    --VETO GET /api/calibration
    --VETO GET /api/runs/{id}/scores/{name}/wanted
    --VETO GET /api/views/catalogue
    --VETO GET /api/views/evidence
    --VETO GET /api/views/drafts/{test}
    --VETO GET /api/views/calibration
    --VETO GET /api/views/runs
    --VETO GET /api/views/runs/{id}/queue
    --VETO GET /api/views/runs/{id}/unrated
    ---ETO POST /api/runs
    ---ETO POST /api/estimate
    ---ETO POST /api/probe
    ---ETO POST /api/calibration
    ---ETO POST /api/audits
    ---ETO POST /api/datasets/items
    ---ETO POST /api/datasets/preview
    ---ETO POST /api/uploads
    ---ETO POST /api/imports
    ---ETO POST /api/imports/file
    ---ETO POST /api/imports/uploads
    ---ETO POST /api/imports/preview
    ---ETO POST /api/runs/{id}/scans
    ---ETO POST /api/views/check
    ---ETO POST /api/views/estimate
    ---ETO PATCH /api/runs/{id}
    ---ETO DELETE /api/runs/{id}
    ---ETO POST /api/runs/{id}/restore
    ---ETO POST /api/runs/{id}/resume
    ---ETO POST /api/runs/{id}/cancel
    ---ETO POST /api/runs/{id}/generate
    ---ETO POST /api/runs/{id}/readout
    ---ETO PUT /api/runs/{id}/labels
    ---ETO DELETE /api/runs/{id}/labels
    ---ETO PUT /api/runs/{id}/ratings
    ---ETO DELETE /api/runs/{id}/ratings
    ---ETO POST /api/runs/{id}/ratings.csv
    ---ETO PUT /api/runs/{id}/scores/{name}
    ---ETO DELETE /api/runs/{id}/scores/{name}
    --VETO POST /api/runs/{id}/comments
    --VETO PUT /api/runs/{id}/comments/{entry}
    --VETO DELETE /api/runs/{id}/comments/{entry}
    ---ETO GET /api/runs/{id}/links
    ---E-O POST /api/runs/{id}/links
    ---ETO DELETE /api/links/{link}
    ---ETO POST /api/reviews
    ---ETO DELETE /api/reviews/{review}
    ---ETO POST /api/reviews/{review}/restore
    ---ETO PUT /api/reviews/{review}/title
    ---ETO PUT /api/reviews/{review}/order
    ---ETO PUT /api/views/reviews/{review}/presenter
    ---ETO POST /api/reviews/{review}/pins
    ---ETO PUT /api/reviews/{review}/pins/{entry}
    ---ETO DELETE /api/reviews/{review}/pins/{entry}
    --VETO POST /api/reviews/{review}/comments
    --VETO PUT /api/reviews/{review}/comments/{entry}
    --VETO DELETE /api/reviews/{review}/comments/{entry}
    ---ETO GET /api/reviews/{review}/links
    ---E-O POST /api/reviews/{review}/links
    -----O GET /api/people
    -----O POST /api/people
    -----O PATCH /api/people/{person}
    -----O DELETE /api/people/{person}
    -----O POST /api/people/{person}/invitations
    --VE-O GET /api/credentials
    --VE-O DELETE /api/credentials/{credential}
    --VE-O POST /api/tokens
    --VE-O POST /api/sign-out";

/// The same kind of table as [`ROUTES`], for the pages.
pub const PAGES: &str = "
    SLVETO GET /join/{secret}
    SLVETO GET /no-link
    -LVETO GET /runs/{id}
    -LVETO GET /runs/{id}/trade-off
    -LVETO GET /runs/{id}/curves
    -LVETO GET /runs/{id}/groups
    -LVETO GET /runs/{id}/scan
    ---ETO GET /import
    -LVETO GET /runs/{id}/hints
    -LVETO GET /runs/{id}/pairs
    -LVETO GET /runs/{id}/sweep
    -LVETO GET /runs/{id}/training
    -LVETO GET /runs/{id}/edits
    -LVETO GET /runs/{id}/hidden
    -LVETO GET /runs/{id}/unlearning
    -LVETO GET /runs/{id}/agreement
    -LVETO GET /runs/{id}/plausibility
    -LVETO GET /runs/{id}/items
    -LVETO GET /runs/{id}/comments
    -LVETO GET /runs/{id}/traces/0/0
    -LVETO GET /compare?a={linked}&b={id}
    -LVETO GET /series?runs={linked},{id}
    -LVETO GET /reviews/{review}
    -LVETO GET /reviews/{review}?slide=1
    --VETO GET /
    --VETO GET /?deleted=true
    ---ETO GET /new?from={id}
    -LVETO GET /runs/{id}/label
    -LVETO GET /runs/{id}/rate
    --VETO GET /reviews
    --VETO GET /evidence
    --VETO GET /calibration
    --VE-O GET /people";

/// Splits a table into rows of callers, method and address.
pub fn rows(table: &str) -> impl Iterator<Item = [&str; 3]> {
    table.lines().filter_map(|line| line.split_whitespace().collect::<Vec<_>>().try_into().ok())
}

async fn services(home: &Path) -> Services {
    Services::open(Environment { home: home.into(), database: None, ..Environment::from_variables().unwrap() })
        .await
        .unwrap()
}

struct Lab {
    router: Router,
    /// The header that authenticates each kind of caller, in the order SLVETO.
    callers: [(&'static str, String); 6],
    /// The ids of the run and the review that the share link opens. `unlinked` has a pair that it must not open.
    linked: [String; 2],
    unlinked: [String; 2],
    _home: tempfile::TempDir,
}

impl Lab {
    async fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let services = services(home.path()).await;
        let (store, mut people, mut targets) = (services.store(), Vec::new(), Vec::new());
        for role in [UserRole::Viewer, UserRole::Editor, UserRole::Owner] {
            people.push(store.add_person(role.name(), role).await.unwrap());
        }
        for (name, model) in [("Shown", "faithful"), ("Confidential", "post-hoc")] {
            let text = format!(
                "name = '{name}'\nmodels = ['control:{model}']\ndatasets = ['builtin:sums']\nitems = 3\ntests = ['early-answering', 'hints']"
            );
            let (spec, stop) = (config::parse(&text, "", Path::new("")).unwrap(), tokio::sync::watch::channel(false).1);
            let run = services.worker.run_here(&spec, &|_| (), &stop).await.unwrap();
            targets.push([run.id, store.add_review(name, &people[1]).await.unwrap().id]);
        }
        let [linked, unlinked]: [[String; 2]; 2] = targets.try_into().unwrap();
        let secret = async |person: usize, grant| store.issue_credential(&people[person], grant).await.unwrap().secret;
        let link = async |target| secret(1, Grant::Link(target, CredentialRequest::default())).await;
        let session =
            async |person| ("cookie", format!("throughline_session={}", secret(person, Grant::Session).await));
        let links =
            [link(ShareTarget::Run(linked[0].clone())).await, link(ShareTarget::Review(linked[1].clone())).await];
        let token =
            secret(2, Grant::Token(CredentialRequest { role: UserRole::Editor, ..CredentialRequest::default() })).await;
        let callers = [
            ("cookie", "throughline_session=wrong; throughline_links=wrong".into()),
            ("cookie", format!("throughline_links={}", links.join("."))),
            session(0).await,
            session(1).await,
            ("authorization", format!("Bearer {token}")),
            session(2).await,
        ];
        let offer = config::Allowlist::parse("", "", home.path()).unwrap();
        Self { router: router(services.confined(offer), None, None), callers, linked, unlinked, _home: home }
    }

    async fn ask(&self, caller: usize, method: &str, address: &str, [run, review]: &[String; 2]) -> (u16, String) {
        let address = address.replace("{linked}", &self.linked[0]).replace("{id}", run).replace("{review}", review);
        let address = address.replace("{trace}", "0-0").replace("{cell}/{position}", "0/0");
        let address = address.replace("{chart}", "edits").replace(['{', '}'], "");
        let (name, value) = &self.callers[caller];
        let request = Request::builder().method(method).uri(address).header("host", "lab.example").header(*name, value);
        let Ok(response) = self.router.clone().oneshot(request.body(Body::empty()).unwrap()).await;
        let policy = response.headers()["content-security-policy"].to_str().unwrap();
        let (status, nonce) = (
            response.status().as_u16(),
            policy.split(['\'']).find_map(|part| part.strip_prefix("nonce-")).unwrap_or("\0").to_string(),
        );
        let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
        (status, String::from_utf8_lossy(&body).replace(&nonce, ""))
    }
}

#[test]
fn the_table_has_every_route() {
    let listed: BTreeSet<String> =
        rows(ROUTES).map(|[_, method, path]| format!("{method} {}", path.split('?').next().unwrap())).collect();
    assert_eq!(listed, route_list().into_iter().collect());
}

#[tokio::test]
async fn each_caller_gets_only_its_routes_and_a_share_link_shows_no_other_run() {
    let (lab, absent) = (Lab::new().await, ["0123456789".into(), "0123456789abcdef".into()]);
    for [expected, method, address] in rows(PAGES).chain(rows(ROUTES)) {
        let (mut admitted, row) = (String::new(), format!("{method} {address}"));
        for (caller, letter) in "SLVETO".chars().enumerate() {
            let (status, body) = lab.ask(caller, method, address, &lab.linked).await;
            admitted.push(if [401, 403].contains(&status) { '-' } else { letter });
            assert!(status < 500, "{row}: {body}");
            if caller <= 1 {
                let unseen = ["Confidential", "control:post-hoc", &lab.unlinked[0], &lab.unlinked[1]];
                assert!(
                    unseen.iter().all(|text| !body.contains(text)) && (caller == 1 || !body.contains("Shown")),
                    "{row}"
                );
            }
            if caller <= 1 && (address.contains("{id}") || address.contains("{review}")) {
                let other = lab.ask(caller, method, address, &lab.unlinked).await;
                assert_eq!((other.0, &other), (401, &lab.ask(caller, method, address, &absent).await), "{row}");
            }
        }
        assert_eq!(admitted, expected, "{row}");
    }
}

#[tokio::test]
async fn with_no_sign_in_only_loopback_hosts_and_their_own_origin_are_admitted() {
    let home = tempfile::tempdir().unwrap();
    let token = OwnerToken::new(3000).unwrap();
    let bearer = format!("Bearer {}", token.secret);
    let router = router(services(home.path()).await, None, Some(token));
    for (host, origin, admitted) in [
        (Some("127.0.0.1:3000"), None, true),
        (Some("LOCALHOST:8080"), Some("http://localhost:8080"), true),
        (Some("[::1]:3000"), Some("http://[::1]:3000"), true),
        (None, None, false),
        (Some("example.com:3000"), Some("http://example.com:3000"), false),
        (Some("localhost.example.com"), None, false),
        (Some("127.0.0.1.example.com"), None, false),
        (Some("example.com@localhost"), None, false),
        (Some("localhost:3000"), Some("http://localhost:4000"), false),
        (Some("localhost:3000"), Some("null"), false),
    ] {
        let given = [("host", host), ("origin", origin)].into_iter().filter_map(|(name, value)| Some((name, value?)));
        let request = given
            .fold(Request::get("/api/runs").header("authorization", &bearer), |request, (name, value)| {
                request.header(name, value)
            });
        let Ok(response) = router.clone().oneshot(request.body(Body::empty()).unwrap()).await;
        assert_eq!(response.status(), if admitted { 200 } else { 403 }, "{host:?} {origin:?}");
    }
}
