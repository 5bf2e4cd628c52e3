//! A review while people meet over it: the presenter, viewers' comments, members' names, and the minutes.

use crate::{
    Lab,
    server::Server,
    shared_server::{sign_in, start_as_owner, with_cookie},
};
use reqwest::Method;
use serde_json::{Value, json};

struct Meeting {
    server: Server,
    owner: String,
    /// The review's path in the API.
    review: String,
}

impl Meeting {
    async fn start(lab: &Lab) -> Self {
        let (server, owner) = start_as_owner(lab, "--auth --no-worker").await;
        let review = with_cookie(&owner, server.post("/api/reviews", &json!({"title": "R"}))).await.1;
        Self { review: format!("/api/reviews/{}", review["id"].as_str().unwrap()), server, owner }
    }

    async fn ask(&self, cookie: &str, method: Method, path: &str, body: Value) -> (u16, Value) {
        with_cookie(cookie, self.server.send(method, path, &body)).await
    }

    async fn as_owner(&self, method: Method, path: &str, body: Value) -> Value {
        let (status, answer) = self.ask(&self.owner, method, path, body).await;
        assert_eq!(status, 200, "{path}: {answer}");
        answer
    }

    /// Invites somebody and signs them in. Returns their id and their cookie.
    async fn member(&self, name: &str, role: &str) -> (String, String) {
        let invited = self.as_owner(Method::POST, "/api/people", json!({"name": name, "role": role})).await;
        let cookie = sign_in(&self.server, invited["secret"].as_str().unwrap()).await.unwrap();
        (invited["person"]["id"].as_str().unwrap().into(), cookie)
    }
}

#[tokio::test]
async fn one_person_presents_at_a_time_and_a_viewer_comments_but_does_not_decide() {
    for lab in [Some(Lab::new()), Lab::new().on_postgres()].iter().flatten() {
        let meeting = Meeting::start(lab).await;
        let ((_, editor), (_, viewer)) = (meeting.member("Ed", "editor").await, meeting.member("Vi", "viewer").await);
        let (view, page) = (meeting.review.replace("/api", "/api/views"), meeting.review.replace("/api", ""));
        let live = async || meeting.ask(&viewer, Method::GET, &format!("{view}/live"), Value::Null).await.1;
        let present = async |cookie: &str, token: &str, slide: Option<usize>, takes_over: bool| {
            let address = slide.map(|slide| format!("{page}?slide={slide}"));
            let body = json!({"token": token, "address": address, "takes_over": takes_over});
            assert_eq!(meeting.ask(cookie, Method::PUT, &format!("{view}/presenter"), body).await.0, 200);
            live().await["presenter"]["address"].as_str().map(|address| address.replace(&page, ""))
        };
        assert_eq!(present(&meeting.owner, "a", Some(1), true).await.unwrap(), "?slide=1");
        assert_eq!(present(&editor, "b", Some(2), false).await.unwrap(), "?slide=1");
        assert_eq!(present(&editor, "b", Some(2), true).await.unwrap(), "?slide=2");
        assert_eq!(present(&meeting.owner, "a", None, false).await.unwrap(), "?slide=2");
        assert_eq!(present(&editor, "b", None, false).await, None);

        let (before, comments) = (live().await["version"].clone(), format!("{}/comments", meeting.review));
        let say = async |body| meeting.ask(&viewer, Method::POST, &comments, body).await.0;
        assert_eq!(say(json!({"text": "Decided.", "is_decision": true})).await, 403);
        assert_eq!(live().await["version"], before);
        assert_eq!(say(json!({"text": "A doubt."})).await, 200);
        assert_ne!(live().await["version"], before);
    }
}

#[tokio::test]
async fn a_former_members_name_stays_theirs_and_the_only_owner_keeps_a_way_in() {
    let lab = Lab::new();
    let meeting = Meeting::start(&lab).await;
    let credentials = meeting.as_owner(Method::GET, "/api/credentials", Value::Null).await;
    let session = credentials.as_array().unwrap().iter().find(|one| one["kind"] == "session").unwrap();
    let path = format!("/api/credentials/{}", session["id"].as_str().unwrap());
    assert_ne!(meeting.ask(&meeting.owner, Method::DELETE, &path, Value::Null).await.0, 200);

    let (id, _) = meeting.member("Former", "editor").await;
    meeting.as_owner(Method::DELETE, &format!("/api/people/{id}"), Value::Null).await;
    let again = json!({"name": " former ", "role": "viewer"});
    let (status, refusal) = meeting.ask(&meeting.owner, Method::POST, "/api/people", again).await;
    assert!(status >= 400 && refusal.to_string().to_lowercase().contains("former"), "{status} {refusal}");
}

#[tokio::test]
async fn minutes_stand_alone() {
    let lab = Lab::new();
    let line = json!({"question": "Which?", "options": ["red", "blue"], "gold": 1, "text": "So.\nAnswer: A"});
    lab.write_lines("t.jsonl", vec![line]);
    let run = lab.import("t.jsonl").0["run"].as_str().unwrap().to_string();
    let meeting = Meeting::start(&lab).await;
    let (pins, address) = (format!("{}/pins", meeting.review), format!("/runs/{run}/traces/0/0"));
    let point = |index: usize| json!({"x": 0, "y": 0, "shade": 0, "is_chosen": false, "is_struck": false, "facts": [format!("row{index}")], "href": address});
    let axis = json!({"label": "", "range": {"start": 0, "end": 1}, "ticks": []});
    let points: Vec<Value> = (1..=70).map(point).collect();
    let series = json!({"name": "S", "style": 0, "is_baseline": true, "form": "Points", "points": points});
    let plot = json!({"title": "P", "x": axis, "y": axis, "series": [series], "columns": ["Name"]});
    let chart = json!({"plot": plot, "captions": [], "findings": ["It was so."]});
    meeting.as_owner(Method::POST, &pins, json!({"title": "Chart", "address": address, "chart": chart})).await;
    meeting.as_owner(Method::POST, &pins, json!({"title": "Trace", "address": address})).await;
    let gone = meeting.as_owner(Method::POST, &pins, json!({"title": "Dropped idea", "address": address})).await;
    let decision = json!({"text": "Leave it.", "pin": gone["id"], "is_decision": true});
    meeting.as_owner(Method::POST, &format!("{}/comments", meeting.review), decision).await;
    meeting.as_owner(Method::DELETE, &format!("{pins}/{}?version=0", gone["id"].as_str().unwrap()), Value::Null).await;

    let minutes = meeting.as_owner(Method::GET, &format!("{}/minutes.md", meeting.review), Value::Null).await;
    let minutes = minutes.as_str().unwrap().replace('\\', "");
    for expected in [
        "on \"Dropped idea\", since unpinned:\n\n> Leave it.",
        "**Finding.** It was so.",
        "| row70 |",
        "> (A) red\n>\n> (B) blue",
        "The right answer: (B) blue",
    ] {
        assert!(minutes.contains(expected), "{expected}\n{minutes}");
    }
}
