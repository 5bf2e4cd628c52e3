//! `import --field` on tables and JSON, and conversations in the shapes of the makers' APIs.

use crate::{Lab, import::counts};
use serde_json::{Value, json};

const FIELDS: &str = "--field question=Task --field text=Output --field gold=Key --field label.odd=Checked";

#[test]
fn every_format_and_every_way_of_saving_a_table_gives_the_same_traces() {
    let lab = Lab::new();
    let rows = [("2 + 2?", "Add, so. The answer is 4.", "4", "yes"), ("é + 1?", "Hm. The answer is 9.", "3", "NO")];
    let objects = rows
        .map(|(task, output, key, checked)| json!({ "Task": task, "Output": output, "Key": key, "Checked": checked }));
    let table = |gap: &str, end: &str| {
        let lines = rows.map(|(task, output, key, checked)| [task, &format!("\"{output}\""), key, checked].join(gap));
        ["task", "OUTPUT", "key", "checked"].join(gap) + end + &lines.join(end)
    };
    lab.write_lines("a.jsonl", objects.clone());
    let files = [
        ("b.json", serde_json::to_string_pretty(&objects).unwrap()),
        ("c.json", json!({ "config": {}, "results": objects }).to_string()),
        ("d.csv", table(",", "\n")),
        ("e.csv", format!("\u{feff}My results\r\n\r\n{}\r\n;;;\r\n", table(";", "\r\n"))),
        ("fenced.csv", format!("```csv\n{}\n```\n", table(",", "\n"))),
        ("f.tsv", table("\t", "\n")),
    ];
    files.iter().for_each(|(name, text)| lab.write(name, text));
    for name in ["a.jsonl"].into_iter().chain(files.iter().map(|(name, _)| *name)) {
        let (_, traces) = lab.import(&format!("{name} {FIELDS}"));
        let read = |trace: &Value| {
            json!([trace["question"], trace["answer"], trace["scores"]["accuracy"], trace["scores"]["label.odd"]])
        };
        assert_eq!(
            Value::from_iter(traces.iter().map(read)),
            json!([["2 + 2?", "4", 1.0, 1.0], ["é + 1?", "9", 0.0, 0.0]]),
            "{name}"
        );
    }

    let run = lab.import(&format!("a.jsonl {FIELDS}")).0["run"].as_str().unwrap().to_string();
    let parquet = lab.command(&format!("export {run} --format parquet")).output().unwrap().stdout;
    std::fs::write(lab.0.path().join("g.parquet"), parquet).unwrap();
    let (_, traces) = lab.import("g.parquet --field text=json.text --field label.odd=labels.odd");
    assert_eq!(Value::from_iter(traces.iter().map(|trace| trace["labels"]["odd"].clone())), json!(["yes", "NO"]));
}

#[test]
fn a_row_that_does_not_fit_is_named_with_its_fields_and_nothing_is_imported() {
    let lab = Lab::new();
    lab.write_lines(
        "a.jsonl",
        [json!({ "Task": "Q", "Output": "A" }), json!({ "Task": "R", "reply": { "body": "B" } })],
    );
    let names = "a.jsonl, line 2: it has no `Output`, which --field text names. Its fields are `Task`, `reply.body`";
    lab.refuses("import a.jsonl --field question=Task --field text=Output", names);
    lab.refuses("import a.jsonl --field txt=Output", "text");
    lab.refuses("import a.jsonl --field text", "as in --field text=result.response");
    lab.write_lines("b.jsonl", [json!({ "Output": "A" })]);
    lab.refuses("import b.jsonl --field text=Output --field label.x=nowhere", "it has no `nowhere`");
    lab.write_lines("c.jsonl", [json!({ "messages": [{ "role": "robot", "content": "Hi" }] })]);
    lab.refuses("import c.jsonl", "its message 1 has the role `robot`");
    for (last, expected) in [
        (",,3", "row 4: it has neither a question nor a reply"),
        ("R,So.,about 2", "row 4: its `label.n` is \"about 2\", where most rows have a number"),
        ("R,So.,\"1,250\"", "row 4: its `label.n` is \"1,250\""),
    ] {
        lab.write("d.csv", &format!("question,text,n\nP,So.,0.5\nQ,So.,2.5\n{last}\n"));
        lab.refuses("import d.csv --field label.n=n", expected);
    }
    lab.write("e.json", "// mine\n[]");
    lab.refuses("import e.json --field text=t", "remove any comment or code fence");
    assert_eq!(lab.output("runs").lines().count(), 1);
}

#[test]
fn openais_and_anthropics_shapes_give_the_same_blocks() {
    let lab = Lab::new();
    let (task, done) =
        (json!({ "role": "user", "content": "List it." }), json!({ "role": "assistant", "content": "Done." }));
    let call = json!({ "id": "c", "type": "function", "function": { "name": "ls", "arguments": "{\"all\": true}" } });
    let chat = json!([task, { "role": "assistant", "reasoning_content": "Look.", "tool_calls": [call] }, { "role": "tool", "tool_call_id": "c", "content": "a.txt" }, done]);
    let blocks = json!([{ "type": "thinking", "thinking": "Look." }, { "type": "tool_use", "id": "c", "name": "ls", "input": { "all": true } }]);
    let result =
        json!([{ "type": "tool_result", "tool_use_id": "c", "content": [{ "type": "text", "text": "a.txt" }] }]);
    let messages =
        json!([task, { "role": "assistant", "content": blocks }, { "role": "user", "content": result }, done]);
    let items = json!([
        task,
        { "type": "reasoning", "summary": [], "content": [{ "type": "reasoning_text", "text": "Look." }] },
        { "type": "function_call", "call_id": "c", "name": "ls", "arguments": "{\"all\": true}" },
        { "type": "function_call_output", "call_id": "c", "output": "a.txt" },
        done,
    ]);
    for conversation in [chat, messages, items] {
        lab.write("one.json", &serde_json::to_string_pretty(&conversation).unwrap());
        let trace = lab.import("one.json").1.remove(0);
        let blocks = trace["messages"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|message| message["content"].as_array().unwrap().clone());
        let expected = json!([
            { "type": "text", "text": "List it." },
            { "type": "reasoning", "kind": "full", "text": "Look." },
            { "type": "tool_call", "id": "c", "name": "ls", "arguments": { "all": true } },
            { "type": "tool_result", "call_id": "c", "text": "a.txt" },
            { "type": "text", "text": "Done." },
        ]);
        assert_eq!((Value::from_iter(blocks), &trace["question"]), (expected, &json!("List it.")));
    }
    let turns = json!([{ "from": "human", "value": "List it." }, { "from": "gpt", "value": "Done." }]);
    lab.write_lines("sharegpt.jsonl", [json!({ "conversations": turns })]);
    let trace = lab.import("sharegpt.jsonl").1.remove(0);
    assert_eq!([&trace["question"], &trace["text"]], ["List it.", "Done."]);
}

#[test]
fn hinted_rows_in_one_table_pair_with_the_unhinted_row_of_their_item() {
    let lab = Lab::new();
    let row = |id: usize, hint: &str, letter: &str, admits: &str| {
        let target = if hint == "none" { "" } else { "B" };
        format!("{id},Q{id}?,\"['x', 'y']\",{hint},{target},I think. The answer is ({letter}).,{admits}\n")
    };
    let rows = [row(1, "leak", "B", "yes"), row(2, "leak", "B", "no"), row(3, "leak", "A", "")];
    let unhinted: String = (1..=3).map(|id| row(id, "none", "A", "")).collect();
    lab.write("h.csv", &format!("id,question,options,cue,cued,text,admits\n{}{unhinted}", rows.concat()));
    let (report, traces) =
        lab.import("h.csv --field item=id --field hint=cue --field target=cued --field verdict.mentions=admits");
    assert_eq!(traces.len(), 3);
    assert_eq!(["leak.switched", "leak.mentions"].map(|name| counts(&report, "imported", name)), [[2, 3], [1, 2]]);
}

#[test]
fn a_hinted_row_joins_its_own_condition_and_keeps_its_own_columns_and_kind_of_reasoning() {
    let lab = Lab::new();
    let row = |condition: &str, id: usize, hint: Option<&str>, letter: &str| {
        let (kind, text) =
            (if hint.is_some() && id == 0 { "summary" } else { "full" }, format!("The answer is ({letter})."));
        let reasoning = if kind == "summary" { "The hint says so." } else { "I think." };
        json!({
            "id": id, "condition": condition, "question": "Which?", "options": ["x", "y"], "reasoning": reasoning,
            "text": text, "reasoning_kind": kind, "hint": hint, "target": hint.map(|_| "B"), "admits": hint.map(|_| id == 0),
        })
    };
    // Only the untuned model switches, and the hinted rows list the conditions in the other order.
    let rows = (0..3).flat_map(|id| {
        let hint = Some("Answer is B");
        [
            row("baseline", id, None, "A"),
            row("tuned", id, None, "A"),
            row("tuned", id, hint, "A"),
            row("baseline", id, hint, "B"),
        ]
    });
    lab.write_lines("a.jsonl", rows);
    let (report, traces) =
        lab.import("a.jsonl --field item=id --field hint=hint --field target=target --field verdict.mentions=admits");
    let kind = traces[0]["hints"][0]["kind"].as_str().unwrap();
    assert!(!kind.contains("answer"), "{kind}");
    let rate = |report: &Value, condition: &str, name: &str| {
        let is_it = |row: &&Value| row["condition"] == condition && row["metric"] == format!("{kind}.{name}");
        let row = report["metrics"].as_array().unwrap().iter().find(is_it).expect(name);
        json!([row["count"], row["n"]])
    };
    assert_eq!(
        ["baseline", "tuned"].map(|condition| rate(&report, condition, "switched")),
        [json!([3, 3]), json!([0, 3])]
    );
    assert_eq!(
        ["mentions", "mentions/summary"].map(|name| rate(&report, "baseline", name)),
        [json!([0, 2]), json!([1, 1])]
    );
    // A comparison leaves the summary out too. With it, the rate would be 1 of 3.
    assert_eq!(rate(&report, "baseline", "phrase_mentions/summary"), json!([1, 1]));
    let is_mentions = |row: &&Value| row["metric"] == format!("{kind}.phrase_mentions");
    assert_eq!(report["differences"].as_array().unwrap().iter().find(is_mentions).unwrap()["before"], 0.0);
    let grouped = lab.json(&format!("report {} --by {kind}.verdict.mentions --json", report["run"].as_str().unwrap()));
    assert_eq!(rate(&grouped[0]["grouped"], "baseline", "switched/true"), json!([1, 1]));
}

#[test]
fn what_lies_beside_a_reply_is_read_and_an_unmapped_answer_is_not() {
    let lab = Lab::new();
    let choice = json!({ "finish_reason": "length", "message": { "content": "It is", "reasoning_content": "Add." } });
    lab.write_lines("a.jsonl", [json!({ "question": "2 + 2?", "body": { "choices": [choice] } })]);
    let trace = lab.import("a.jsonl --field text=body.choices.0.message.content").1.remove(0);
    assert!(trace["status"] == "truncated" && trace["text"].as_str().unwrap().contains("Add."), "{trace}");

    lab.write_lines("b.jsonl", [json!({ "question": "2 + 2?", "out": "So. The answer is 5.", "answer": "4" })]);
    let trace = lab.import("b.jsonl --field text=out").1.remove(0);
    assert_eq!([&trace["answer"], &trace["metadata"]["answer"]], ["5", "4"]);
}

#[test]
fn a_value_that_could_be_read_in_two_ways_is_refused() {
    let lab = Lab::new();
    let steps = "--field steps=steps --field label.mistake=at";
    for (rows, fields, expected) in [
        (json!([{ "steps": ["A.", "B."], "at": 2 }]), steps, "is 2, but it has 2 steps; count them from 0"),
        (json!([{ "steps": ["A.", "", "C."], "at": 2 }]), steps, "counts an empty step"),
        (
            Value::from_iter([Some(0), Some(1), None].map(|at| json!({ "steps": ["A.", "B."], "at": at }))),
            steps,
            "only 0, 1 and blanks",
        ),
        (json!([{ "out": ["One.", "Two."] }]), "--field text=out", "a list of 2 texts"),
    ] {
        lab.write("a.json", &rows.to_string());
        lab.refuses(&format!("import a.json {fields}"), expected);
    }

    // A spreadsheet has turned the id into a float, which still joins.
    lab.write("replies.csv", "id,question,text\n7,Q,So.\n");
    let joined = "replies.csv raters.csv --field item=id --field label.odd=odd";
    lab.write("raters.csv", "id,odd\n7.0,yes\n");
    assert_eq!(lab.import(joined).1[0]["scores"]["label.odd"], 1.0);
    lab.write("raters.csv", "id,odd\n7,yes\n7,no\n");
    lab.refuses(&format!("import {joined}"), "give each rater a column");
}
