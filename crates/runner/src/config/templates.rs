//! Loads the prompt templates: the built-in ones, overridden by any in the experiment's `prompts` folder.

use super::access::AccessPolicy;
use datasets::read_text;
use domain::{
    Error, Result,
    error::{Context, unknown_name},
    experiment::Experiment,
};
use methods::{PromptLayout, Prompts};
use std::{collections::BTreeMap, fs};

pub fn read(experiment: &Experiment, policy: AccessPolicy) -> Result<BTreeMap<String, String>> {
    let mut templates: BTreeMap<String, String> =
        methods::templates().map(|(name, source)| (name.into(), source.into())).collect();
    if let Some(name) = &experiment.prompts {
        let unreadable = format!("cannot read the folder of templates {}", policy.describe_location(name));
        let folder = policy.find(name).ok_or("there is none").or_input(&unreadable)?;
        let mut replaced = 0;
        for entry in fs::read_dir(&folder).or_input(&unreadable)? {
            let path = entry.or_input(&unreadable)?.path();
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            let Some(name) = file.strip_suffix(".jinja").filter(|name| !name.starts_with('.')) else { continue };
            let known = templates.get_mut(name).ok_or_else(|| {
                Error::Input(unknown_name("template", name, methods::templates().map(|(name, _)| name)))
            })?;
            *known = read_text(&path)?;
            // The `question` template must not be empty. Others may be, such as the cue that asks for the answer.
            if name == "question" && known.trim().is_empty() {
                return Err(Error::Input(format!("{file} is empty; write the question's wording in it, or delete it")));
            }
            replaced += 1;
        }
        if replaced == 0 {
            return Err(Error::Input(format!(
                "{} holds no template; name one question.jinja, for example",
                folder.display()
            )));
        }
    }
    Prompts::new(&templates, PromptLayout { readout: experiment.generation.readout, show_options: true })?;
    Ok(templates)
}
