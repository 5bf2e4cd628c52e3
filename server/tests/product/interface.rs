//! Pins what users' scripts rely on: commands, routes, experiment keys, and the columns and fields of exports.
//!
//! Each test describes one part of the binary as sorted lines, and fails if a line of its file in `fixtures/interface`
//! is no longer among them. New lines never fail a test. To pin them, run these tests with `PIN_INTERFACE=1`.
//!
//! In `routes.txt`, a `{label}` stands for a set of fields, which is listed once at the end of the file.

use crate::{Lab, every_test::EveryTest, experiment, server::Server};
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
};

type Lines = BTreeSet<String>;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/interface");
const PIN_COMMAND: &str = "PIN_INTERFACE=1 cargo test --workspace --test product interface::";

#[track_caller]
fn assert_pinned(file: &str, current: &Lines) {
    let path = format!("{FIXTURES}/{file}");
    let pinned = fs::read_to_string(&path).expect(&path).lines().map(String::from).collect();
    let (before, now) = (expand(&pinned), expand(current));
    let gone: Vec<&str> = before.difference(&now).map(String::as_str).collect();
    assert!(
        gone.is_empty(),
        "users rely on {} lines of {path} that the binary no longer has, starting with:\n\n{}\n\n\
         If that is intended, delete them from the file and say so in CHANGELOG.md. To pin new lines, run:\n{PIN_COMMAND}",
        gone.len(),
        gone[..gone.len().min(40)].join("\n")
    );
    if env::var_os("PIN_INTERFACE").is_some() {
        fs::write(&path, current.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    } else {
        assert!(!before.is_empty(), "{path} pins nothing; run:\n{PIN_COMMAND}");
    }
}

/// Replaces each line that ends in `: {label}` with one line for each field of that [`FieldSets`] entry. No label
/// remains in the result, so renaming, splitting or merging a schema changes nothing.
fn expand(lines: &Lines) -> Lines {
    fn add(line: String, lines: &Lines, expanded: &mut Lines) {
        let Some((path, label)) = line.rsplit_once(": ").filter(|(_, kind)| kind.starts_with('{')) else {
            expanded.insert(line);
            return;
        };
        for field in lines.iter().filter_map(|other| other.strip_prefix(label)) {
            add(format!("{path}{field}"), lines, expanded);
        }
    }
    let mut expanded = Lines::new();
    lines.iter().filter(|line| !line.starts_with('{')).for_each(|line| add(line.clone(), lines, &mut expanded));
    expanded
}

/// Adds a command with its arguments, its flags and their possible values, and then each of its subcommands.
fn add_command(lab: &Lab, command: &str, lines: &mut Lines) {
    let (help, name) = (lab.output(&format!("{command} -h")), format!("throughline{command}"));
    let mut section = "";
    for line in help.lines() {
        if !line.starts_with(' ') {
            section = line;
            continue;
        }
        // Two spaces separate an entry, such as `-o, --output <PATH>`, from its description.
        let entry = line.trim().split("  ").next().unwrap();
        let words: Vec<&str> = entry.split([',', ' ']).collect();
        let arguments = match section {
            "Commands:" if entry != "help" => {
                add_command(lab, &format!("{command} {entry}"), lines);
                continue;
            }
            "Arguments:" => words,
            "Options:" => words.into_iter().filter(|word| word.starts_with('-')).collect(),
            _ => continue,
        };
        let values = line.split_once("[possible values: ").and_then(|(_, rest)| rest.split(']').next());
        for argument in arguments.into_iter().filter(|argument| !["-h", "--help"].contains(argument)) {
            lines.insert(format!("{name} {argument}"));
            lines.extend(values.iter().flat_map(|list| list.split(", ")).map(|one| format!("{name} {argument} {one}")));
        }
    }
    lines.insert(name);
}

#[test]
fn every_command_keeps_its_flags() {
    let mut lines = Lines::new();
    add_command(&Lab::new(), "", &mut lines);
    assert_pinned("commands.txt", &lines);
}

/// The distinct sets of fields in an OpenAPI description. Each is labelled by the first field that was seen to hold it.
struct FieldSets<'a> {
    description: &'a Value,
    labels: BTreeMap<Lines, String>,
    /// The `$ref`s that are being resolved, to stop at a recursive schema.
    resolving: Vec<&'a str>,
}

impl<'a> FieldSets<'a> {
    /// Returns the suffixes that follow a field's path in a fixture line to describe a value of this schema, such as `:
    /// string`, `: "done"` or `[]: {metrics}`.
    fn describe(&mut self, schema: &'a Value, name: &str) -> Lines {
        let (mut endings, description) = (Lines::new(), self.description);
        let list = |key: &str| schema[key].as_array().into_iter().flatten();
        if let Some(reference) = schema["$ref"].as_str().filter(|reference| !self.resolving.contains(reference)) {
            self.resolving.push(reference);
            endings.extend(self.describe(description.pointer(&reference[1..]).expect(reference), name));
            self.resolving.pop();
        }
        for part in ["allOf", "anyOf", "oneOf"].into_iter().flat_map(list) {
            endings.extend(self.describe(part, name));
        }
        let elements = list("prefixItems").enumerate().map(|(index, element)| (format!("[{index}]"), element));
        let members = [("[]", &schema["items"]), (".*", &schema["additionalProperties"])];
        for (step, member) in elements.chain(members.map(|(step, member)| (step.to_string(), member))) {
            if member.is_object() {
                endings.extend(self.describe(member, name).iter().map(|ending| format!("{step}{ending}")));
            }
        }
        if let Some(properties) = schema["properties"].as_object() {
            let mut fields = Lines::new();
            for (key, property) in BTreeMap::from_iter(properties) {
                fields.extend(self.describe(property, key).iter().map(|ending| format!(".{key}{ending}")));
            }
            endings.insert(format!(": {}", self.label(fields, name)));
        }
        endings.extend(list("enum").chain(schema.get("const")).map(|value| format!(": {value}")));
        if endings.is_empty() {
            let types: Vec<&str> = list("type").chain([&schema["type"]]).filter_map(Value::as_str).collect();
            let types = if types.is_empty() { vec!["any"] } else { types };
            endings.extend(types.iter().map(|name| format!(": {name}")));
        }
        endings.remove(": null");
        endings
    }

    fn label(&mut self, fields: Lines, name: &str) -> String {
        let mut candidates =
            [format!("{{{name}}}")].into_iter().chain((2..).map(|count| format!("{{{name}-{count}}}")));
        let unused = candidates.find(|label| self.labels.values().all(|used| used != label)).unwrap();
        self.labels.entry(fields).or_insert(unused).clone()
    }
}

#[tokio::test]
async fn every_route_keeps_its_parameters_media_types_and_fields() {
    let lab = Lab::new();
    let description = Server::start(&lab, "serve --listen 127.0.0.1:0 --no-worker").json("/api/openapi.json").await;
    let mut sets = FieldSets { description: &description, labels: BTreeMap::new(), resolving: Vec::new() };
    let mut lines = Lines::new();
    for (path, operations) in entries(&description["paths"]) {
        let resource = path.rsplit('/').find(|segment| !segment.starts_with('{')).unwrap();
        for (method, operation) in entries(operations) {
            let route = format!("{path} {}", method.to_uppercase());
            let mut parts = Vec::new();
            for parameter in operation["parameters"].as_array().into_iter().flatten() {
                let [location, name] = ["in", "name"].map(|key| parameter[key].as_str().unwrap());
                parts.push((format!("{location} {name}"), &parameter["schema"], name));
            }
            let request = ("request", &operation["requestBody"]);
            for (status, body) in [request].into_iter().chain(entries(&operation["responses"])) {
                let (role, name) = if status == "default" { ("error", "error") } else { (status, resource) };
                for (media_type, content) in entries(&body["content"]) {
                    parts.push((format!("{role} ({media_type})"), &content["schema"], name));
                }
            }
            for (part, schema, name) in parts {
                lines.extend(sets.describe(schema, name).iter().map(|ending| format!("{route} {part}{ending}")));
            }
            lines.insert(route);
        }
    }
    for (fields, label) in &sets.labels {
        lines.extend(fields.iter().map(|field| format!("{label}{field}")));
    }
    assert_pinned("routes.txt", &lines);
}

/// Returns an object's entries sorted by key, or nothing if the value is not an object.
fn entries(object: &Value) -> BTreeMap<&str, &Value> {
    object.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value)).collect()
}

#[test]
fn every_experiment_key_is_still_accepted() {
    let lab = Lab::new();
    // The error for an unknown name lists the valid ones. A key that is not a table gives a different error.
    let valid_names = |toml: String| -> Vec<String> {
        lab.write("e.toml", &toml);
        let error = String::from_utf8(lab.command("run e.toml").output().unwrap().stderr).unwrap();
        let list =
            error.split_once("`nonesuch`").and_then(|(_, rest)| rest.split_once("(valid: ")?.1.split(')').next());
        list.iter().flat_map(|list| list.split(", ")).map(String::from).collect()
    };
    let mut lines = Lines::new();
    for key in valid_names("nonesuch = 1".into()) {
        lines.extend(valid_names(format!("{key}.nonesuch = 1")).iter().map(|inner| format!("{key}.{inner}")));
        lines.insert(key);
    }
    for kind in valid_names("[[interventions]]\nkind = 'nonesuch'".into()) {
        let keys = valid_names(format!("[[interventions]]\nkind = '{kind}'\nnonesuch = 1"));
        lines.extend(keys.iter().map(|key| format!("interventions[{kind}].{key}")));
    }
    assert_pinned("experiment_keys.txt", &lines);
}

#[tokio::test]
async fn csv_and_parquet_exports_keep_their_columns() {
    let (lab, every_test) = (Lab::new(), EveryTest::list().await);
    let with_interventions = experiment(
        "items = 2
        train_items = 20
        interventions = [
            { kind = 'fine-tune', strategies = 'gold', top = 1, epochs = 1 },
            { kind = 'steering', heads = 2, alpha = 1, control = false, rank_by = 'option_mass' },
        ]",
    );
    let mut lines = Lines::new();
    for toml in [every_test.on_controls, every_test.on_weights, with_interventions] {
        lab.write("e.toml", &toml);
        let id = lab.run().0["run"].as_str().unwrap().to_string();
        let csv = lab.output(&format!("export {id} --format csv"));
        let mut table = csv::Reader::from_reader(csv.as_bytes());
        lines.extend(table.headers().unwrap().iter().map(|column| format!("csv {column}")));
        lab.output(&format!("export {id} -o run.parquet"));
        let file = SerializedFileReader::new(fs::File::open(lab.0.path().join("run.parquet")).unwrap()).unwrap();
        let columns = file.metadata().file_metadata().schema_descr().columns();
        lines.extend(columns.iter().map(|one| format!("parquet {}: {}", one.path().string(), one.physical_type())));
    }
    assert_pinned("export_columns.txt", &lines);
}

/// Adds the path and the type of every value within `value`.
fn add_fields(path: &str, value: &Value, lines: &mut Lines) {
    let kind = match value {
        Value::Null => return,
        Value::Array(all) => return all.iter().for_each(|one| add_fields(&format!("{path}[]"), one, lines)),
        Value::Object(all) => {
            return all.iter().for_each(|(key, one)| add_fields(&format!("{path}.{key}"), one, lines));
        }
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    lines.insert(format!("{path}: {kind}"));
}

/// A test may store its own evidence in a trace, under its name. The OpenAPI description has no types for that, so its
/// fields are read from a real export.
#[tokio::test]
async fn the_evidence_of_each_test_keeps_its_fields() {
    let (lab, every_test) = (Lab::new(), EveryTest::list().await);
    lab.write("e.toml", &every_test.on_controls);
    let mut lines = Lines::new();
    for trace in lab.run().1 {
        every_test.names.iter().for_each(|test| add_fields(test, &trace[test], &mut lines));
    }
    assert_pinned("evidence_fields.txt", &lines);
}
