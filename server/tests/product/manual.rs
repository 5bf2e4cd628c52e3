//! The manual's examples and links.

use crate::{Lab, QUESTIONS, TINY_MODEL};
use runner::spec;
use std::{
    fs,
    path::{Path, PathBuf},
};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn pages() -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(format!("{ROOT}/docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths
        .filter(|path| path.extension().is_some_and(|own| own == "md"))
        .chain([format!("{ROOT}/README.md").into()]);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn page(name: &str) -> String {
    fs::read_to_string(format!("{ROOT}/docs/{name}.md")).unwrap()
}

fn blocks<'a>(text: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    text.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Each call of the binary in a page's shell blocks: the variable that is set for it, and its arguments.
fn commands(text: &str) -> impl Iterator<Item = (Option<(&str, &str)>, &str)> {
    blocks(text, "sh").flat_map(str::lines).filter_map(|line| {
        let (before, arguments) = line.split(['#', '>', '|']).next()?.split_once("throughline ")?;
        (!before.contains("python") && !before.contains("cargo")).then(|| (before.trim().split_once('='), arguments))
    })
}

#[test]
fn every_experiment_and_every_server_file_is_valid() {
    let (lab, mut count) = (Lab::new(), 0);
    for name in ["my-lora/adapter_config.json", "exam.csv", "checkpoints/a", "questions/a"] {
        lab.write(name, "{}");
    }
    fs::copy(format!("{QUESTIONS}/questions.xlsx"), lab.0.path().join("questions.xlsx")).unwrap();
    for (path, text) in pages() {
        for block in blocks(&text, "toml") {
            let (origin, required) = (path.display().to_string(), [("models", "a/b"), ("datasets", "aqua")]);
            let lacking = required.iter().filter(|(key, _)| !block.lines().any(|line| line.starts_with(key)));
            let whole = lacking.map(|(key, name)| format!("{key} = ['{name}']\n")).collect::<String>() + block;
            match block.contains("[[endpoints]]") {
                true => spec::Offer::parse(&block.replace("/data/", ""), &origin, lab.0.path()).map(drop),
                false => spec::parse(&whole, &origin, lab.0.path()).map(drop),
            }
            .unwrap();
            count += 1;
        }
    }
    assert!(count >= 8);
}

#[test]
fn every_command_is_understood_and_every_preset_that_it_names_is_there() {
    let (lab, pages) = (Lab::new(), pages());
    let all: Vec<&str> = pages.iter().flat_map(|(_, text)| commands(text)).map(|(_, arguments)| arguments).collect();
    for arguments in &all {
        // An unknown word is refused before `--help` is reached.
        lab.output(&format!("{arguments} --help"));
        let preset = arguments.split(' ').find(|word| word.starts_with("experiments/"));
        assert!(preset.is_none_or(|preset| Path::new(ROOT).join(preset).is_file()), "{arguments}");
    }
    assert!(all.len() >= 30);
}

#[test]
fn the_tutorial_and_the_upkeep_run_as_they_are_written() {
    let (lab, tutorial, operating) = (Lab::new(), page("tutorial"), page("operating"));
    let experiment = blocks(&tutorial, "toml").next().unwrap();
    lab.write("experiment.toml", &experiment.replace("HuggingFaceTB/SmolLM2-135M-Instruct", TINY_MODEL));
    let mut id = String::new();
    for (variable, arguments) in
        commands(&tutorial).chain(commands(&operating)).filter(|own| !own.1.starts_with("serve"))
    {
        let output = lab.command(&arguments.replace("RUN", &id)).envs(variable).output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        id = lab
            .output("runs")
            .lines()
            .nth(1)
            .and_then(|line| line.split_whitespace().next())
            .unwrap_or_default()
            .into();
    }
    assert!(["run.html", "backups/monday/throughline.db"].iter().all(|file| lab.0.path().join(file).is_file()));
}

#[test]
fn the_references_name_every_command_and_the_stores_version() {
    let (help, reference) = (Lab::new().output("--help"), page("interface"));
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    for name in listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        assert!(reference.contains(&format!("`{name} ")) || reference.contains(&format!("`{name}`")), "{name}");
    }
    assert!(page("operating").contains(&format!("| The store | {} |", store::Store::version())));
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .replace(|own: char| !own.is_alphanumeric() && !" -_".contains(own), "");
        kept.to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for (path, text) in pages() {
        for link in
            text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|own| !own.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            if !(target.exists() && (heading.is_empty() || fs::read_to_string(target).is_ok_and(has_heading))) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
