//! The experiments that come with Throughline.

use super::setting_info;
use domain::experiment::catalogue::{Catalogue, Preset};
use methods::suite;

pub const QUICKSTART: &str = include_str!("../../../../experiments/quickstart.toml");
pub(crate) const QUICKSTART_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
pub(crate) const CONTROLS: &str = include_str!("../../../../experiments/controls.toml");
pub(crate) const TRAINED_CONTROLS: &str = include_str!("../../../../experiments/trained-controls.toml");

macro_rules! presets {
    ($($name:literal: $title:literal),*) => {
        &[$(($name, $title, include_str!(concat!("../../../../experiments/", $name, ".toml")))),*]
    };
}

const PRESETS: &[(&str, &str, &str)] = presets![
    "quickstart": "Quickstart",
    "smollm3-thinking": "SmolLM3, thinking",
    "smollm3-no-thinking": "SmolLM3, not thinking",
    "every-edit": "Every edit",
    "depth": "Depth",
    "public-datasets": "Public datasets",
    "tanneru-laptop": "Tanneru, on a laptop",
    "tanneru": "Tanneru",
    "unlearning-laptop": "Unlearning, on a laptop",
    "tutek": "Tutek",
    "lanham": "Lanham",
    "turpin": "Turpin",
    "turpin-bbq": "Turpin's BBQ",
    "chen": "Chen",
    "reversed-pairs": "Reversed pairs",
    "hidden": "Hidden reasoning",
    "anchors": "Anchors",
    "verbalise-before-rl": "Verbalising before RL",
    "monitor-in-the-reward": "A monitor in the reward",
    "faithfulness-recipe": "Training for faithfulness",
    "controls": "Controls",
    "trained-controls": "Trained controls"
];

pub fn catalogue() -> Catalogue {
    let presets =
        PRESETS.iter().map(|&(name, title, toml)| Preset { name: name.into(), title: title.into(), toml: toml.into() });
    Catalogue {
        tests: suite::catalogue(),
        interventions: setting_info::interventions(),
        generation: setting_info::generation(),
        statistics: setting_info::statistics(),
        datasets: datasets::list(),
        presets: presets.collect(),
        offered: None,
    }
}
