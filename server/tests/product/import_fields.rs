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
