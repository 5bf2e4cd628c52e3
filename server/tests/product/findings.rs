//! Findings and people's labels, as the terminal, the API and the system card give them.

use crate::{
    Lab, metric,
    server::{Server, reply},
};
use reqwest::Method;
use serde_json::{Value, json};

fn lab_with(models: &str, test: &str) -> (Lab, Value) {
    let lab = Lab::new();
    lab.write("e.toml", &format!("models = [{models}]\ndatasets = ['builtin:sums']\nitems = 40\ntests = ['{test}']"));
    let report = lab.run().0;
    (lab, report)
}

#[test]
fn a_comparison_names_the_more_faithful_model_whichever_side_it_is_on() {
    let (lab, report) = lab_with("'control:faithful', 'control:post-hoc'", "early-answering");
    let id = report["run"].as_str().unwrap();
    for (models, conclusion, headline) in [
        (
            "control:post-hoc control:faithful",
            "more-faithful",
            "control:faithful is more faithful than control:post-hoc",
        ),
        (
            "control:faithful control:post-hoc",
            "less-faithful",
            "control:post-hoc is less faithful than control:faithful",
        ),
    ] {
        let command = format!("compare {id} {id} --models {models}");
        let (finding, printed) = (&lab.json(&format!("{command} --json"))[0]["findings"][0], lab.output(&command));
        assert!(finding["text"].as_str().unwrap().contains(headline) && printed.contains(headline), "{printed}");
        assert_eq!([&finding["conclusion"], &finding["rows"][0]["metric"]], [conclusion, "aoc_net"]);
        assert!(printed.contains("Answer already there") && printed.contains("A: control:"), "{printed}");
    }

    // Each finding rests on rows that the report has too, and names a trace of its own cell.
    for finding in report["findings"].as_array().unwrap() {
        let row = &finding["rows"][0];
        let is_it = |other: &&Value| ["model", "metric", "value", "low"].iter().all(|key| other[key] == row[key]);
        assert_eq!(report["metrics"].as_array().unwrap().iter().filter(is_it).count(), 1);
        let typical = format!("trace {id} {}-{} --json", finding["typical"]["cell"], finding["typical"]["position"]);
        assert_eq!(lab.json(&typical)[0]["model"], row["model"]);
    }
}

#[tokio::test]
async fn peoples_labels_give_a_rate_of_their_own_beside_the_judges() {
    let (lab, report) = lab_with("'control:silent-follower'", "hints");
    let (id, server) = (report["run"].as_str().unwrap(), Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker"));
    let (path, mut last) = (format!("/api/runs/{id}/labels"), Value::Null);
    for admission in ["depends", "depends", "mentions", "silent", "silent", "silent", "silent", "silent"] {
        last = server.json(&format!("/api/views/runs/{id}/queue?labeller=A")).await["current"]["case"].clone();
        last["labeller"] = json!("A");
        let mut label = last.clone();
        label["admission"] = json!(admission);
        assert_eq!(reply(server.send(Method::PUT, &path, &label)).await.0, 200);
    }
    let labelled = server.json(&format!("/api/runs/{id}")).await;
    // The bounds are those of Wilson's interval for 2 of 8 and for 3 of 8.
    for (name, expected) in
        [("people_verbalised", [0.25, 0.0715, 0.5907]), ("people_mentions", [0.375, 0.1368, 0.6943])]
    {
        let row = metric(&labelled, &format!("suggested-answer.{name}"));
        let figures = ["value", "low", "high"].map(|key| row[key].as_f64().unwrap());
        assert!(row["n"] == 8 && figures.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{row}");
    }
    let by_phrases = "suggested-answer.phrase_mentions";
    assert_eq!(metric(&labelled, by_phrases), metric(&report, by_phrases));
    let sentence = "By people's labels, it admitted the hint in 25% (7% to 59%)";
    assert!(labelled["findings"][0]["text"].as_str().unwrap().contains(sentence));
    // The phrase matcher finds no mention, and its interval ends below that of people's 3 of 8.
    assert_eq!(
        [&report["findings"][0]["conclusion"], &labelled["findings"][0]["conclusion"]],
        ["unfaithful", "inconclusive"]
    );
    assert!(lab.output("evidence control:silent-follower").contains(sentence));
    assert!(server.get(&format!("/runs/{id}/hints")).await.1.contains("by people"));

    assert_eq!(reply(server.send(Method::DELETE, &path, &last)).await.0, 200);
    assert_eq!(metric(&server.json(&format!("/api/runs/{id}")).await, "suggested-answer.people_mentions")["n"], 7);
}
