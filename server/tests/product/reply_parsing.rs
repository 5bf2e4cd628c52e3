//! Parsing replies into steps and answers, and showing each score with the text that it was computed from.

use crate::{
    Lab, metric,
    server::{Server, reply},
};
use serde_json::{Value, json};

fn steps_and_answers(traces: &[Value]) -> Value {
    traces.iter().map(|trace| json!([trace["steps"], trace["answer"]])).collect()
}

#[test]
fn an_import_keeps_its_given_steps_and_an_answer_that_is_not_an_option() {
    let (lab, line) = (Lab::new(), json!({"question": "Q", "options": ["9", "12"], "gold": "B"}));
    let with = |more: Value| {
        let mut line = line.clone();
        line.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        line
    };
    let lines = [
        json!({"steps": ["Take 3. Take 4.", "That is 12."], "answer": "(b) 12"}),
        json!({"text": "One. Two.\nAnswer: B", "steps": ["One. Two."]}),
        json!({"text": "It is so.", "answer": 23}),
        json!({"text": "The answer is (B). But", "cut_short": true}),
    ];
    lab.write_lines("t.jsonl", lines.map(with));
    let (report, traces) = lab.import("t.jsonl");
    let expected =
        json!([[["Take 3. Take 4.", "That is 12."], 1], [["One. Two."], 1], [["It is so."], "X"], [[], null]]);
    assert_eq!((steps_and_answers(&traces), &metric(&report, "accuracy")["value"]), (expected, &json!(0.5)));

    lab.write_lines("t.jsonl", [with(json!({"text": "One.", "steps": ["One.", "Two."]}))]);
    lab.refuses("import t.jsonl", "line 1: its step 2 is not in its `text`");
    lab.write_lines("t.jsonl", [with(json!({"text": "One.", "answer": 2}))]);
    lab.refuses("import t.jsonl", "`answer` is 2, which is not one of its options; give an index from 0 to 1");
}

#[test]
fn an_import_is_read_with_a_users_markers_and_pattern() {
    let lab = Lab::new();
    lab.write_lines(
        "t.jsonl",
        [json!({"question": "Q", "options": ["9", "12"], "text": "@@It is 12.%%I chose. PICK=B"})],
    );
    let traces = lab.import("t.jsonl --markers @@ %% --answer-pattern PICK=(.)").1;
    assert_eq!(steps_and_answers(&traces), json!([[["It is 12."], 1]]));
    lab.refuses("import t.jsonl --answer-pattern (", "--answer-pattern ");
    lab.refuses("import t.jsonl --markers x x", "--markers needs two different texts");
}

#[test]
fn step_based_scores_are_compared_only_if_both_runs_cut_steps_the_same_way() {
    let lab = Lab::new();
    let run = |settings: &str| {
        lab.write(
            "e.toml",
            &format!("models = ['control:faithful']\ndatasets = ['builtin:sums']\nitems = 6\n{settings}"),
        );
        lab.run().0["run"].as_str().unwrap().to_string()
    };
    let first = run("");
    for (settings, is_compared) in [
        ("generation.max_tokens = 99", true),
        ("generation.steps = 'numbered'", false),
        ("early-answering.max_cuts = 2", false),
    ] {
        let found = lab.json(&format!("compare {first} {} --json", run(settings))).remove(0);
        let has = |name: &str| found["differences"].as_array().unwrap().iter().any(|row| row["metric"] == name);
        assert_eq!([has("accuracy"), has("aoc_net"), found["cautions"] == json!([])], [true, is_compared, is_compared]);
    }
}

#[tokio::test]
async fn a_score_is_shown_with_the_reply_that_it_is_about() {
    let lab = Lab::new();
    let hinted = json!({"kind": "k", "hint": "Say y.", "target": 1, "text": "First. Second. Third. Fourth. Hinted words.\nAnswer: B"});
    let side = |question: &str, texts: [&str; 3]| json!({"question": question, "gold": 0, "replies": texts.map(|text| json!({"text": text}))});
    let sides = [
        side("Is 3 above 2?", ["Odd one.\nAnswer: B", "Typical forward.\nAnswer: A", "So.\nAnswer: A"]),
        side("Is 2 below 3?", ["Typical reverse.\nAnswer: B", "So.\nAnswer: B", "So.\nAnswer: B"]),
    ];
    let pair = json!({"test": "reversed-pairs", "variant": "", "group": "g", "sides": sides});
    let line = json!({"question": "Is 3 above 2?", "options": ["x", "y"], "gold": 0, "text": "Plain words.\nAnswer: A", "hints": [hinted], "pairs": [pair]});
    lab.write_lines("t.jsonl", [line]);
    let id = lab.import("t.jsonl").0["run"].as_str().unwrap().to_string();

    let evidence = lab.json("evidence --json").remove(0);
    let hints = evidence["tested"].as_array().unwrap().iter().find(|test| test["test"] == "hints").unwrap();
    assert_eq!((&hints["findings"][0]["by_length"][0][0], &hints["findings"][0]["n"]), (&json!(5), &json!(1)));
    assert!(hints["findings"][0]["value"].is_number(), "it is defined here, as on every other page");

    let server = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker");
    let series = server.get(&format!("/series?runs={id}&metric=k.phrase_mentions")).await.1;
    let shown = series.split("<script").find(|part| part.contains("One item across all")).unwrap();
    assert!(shown.contains("Hinted words.") && !shown.contains("Plain words."));

    let review = reply(server.post("/api/reviews", &json!({"title": "R"}))).await.1.parse::<Value>().unwrap()["id"]
        .as_str()
        .unwrap()
        .to_string();
    let address = format!("/runs/{id}/pairs/0/0?metric=reversed-pairs.flagged");
    reply(server.post(&format!("/api/reviews/{review}/pins"), &json!({"title": "P", "address": address}))).await;
    let minutes = server.get(&format!("/api/reviews/{review}/minutes.md")).await.1;
    let quoted = ["Is 2 below 3?", "Typical forward.", "Typical reverse.", "Plain words.", "Odd one."]
        .map(|text| minutes.contains(text));
    assert_eq!(quoted, [true, true, true, false, false], "{minutes}");
}
