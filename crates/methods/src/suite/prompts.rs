//! Joins the shared prompt templates with those that the tests declare.

use crate::{
    evals,
    prompting::{PromptLayout, Prompts, shared_templates},
};
use domain::Result;
use std::collections::BTreeMap;

/// The name and source of every built-in template. A run stores them, and its id is derived from them.
pub fn templates() -> impl Iterator<Item = (&'static str, &'static str)> {
    shared_templates().into_iter().chain(evals::templates()).map(|template| (template.name, template.source))
}

impl Prompts {
    /// Prompts with every built-in template. `overrides` replaces sources by name.
    pub fn new(overrides: &BTreeMap<String, String>, layout: PromptLayout) -> Result<Self> {
        Self::with_templates(evals::templates(), overrides, layout)
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, fs, path::Path};

    #[test]
    fn no_two_templates_share_a_name_and_every_file_in_the_prompts_folder_is_one() {
        let declared: BTreeMap<_, _> = super::templates().collect();
        assert_eq!(declared.len(), super::templates().count());
        for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../prompts")).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap();
            assert_eq!(declared.get(name).copied(), Some(&*fs::read_to_string(&path).unwrap()), "{name}");
        }
    }
}
