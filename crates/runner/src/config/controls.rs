//! Checks that each programmed control (a scripted stand-in for a model) is used only in a role and on a dataset that
//! it supports.

use super::document::Document;
use domain::{Result, error::unknown_name, experiment::Experiment, results::calibration::is_control};
use methods::{controls, tasks};

pub fn check(document: &Document, experiment: &Experiment) -> Result<()> {
    for model in experiment.models.iter().filter(|model| is_control(model)) {
        let fault = |problem: String| document.error_at_text("models", model, problem);
        if controls::names().all(|name| name != model) {
            return Err(fault(unknown_name("control", model, controls::names())));
        } else if let Some(dataset) = experiment.datasets.iter().find(|name| !tasks::is_generated(name)) {
            return Err(fault(format!(
                "`{model}` knows only the generated tasks, and not `{dataset}`; use \"builtin:sums\", for example"
            )));
        }
    }
    // A scan has no models of its own, and reads what any model wrote.
    let has_real_model = experiment.models.is_empty() || experiment.models.iter().any(|model| !is_control(model));
    for (key, name, supported) in [
        ("judge", &experiment.judge, Some(controls::JUDGE)),
        ("second_judge", &experiment.second_judge, None),
        ("writer", &experiment.writer, None),
        ("embedder", &experiment.embedder, Some(controls::WORDS)),
    ] {
        let Some(name) = name.as_deref().filter(|name| is_control(name)) else { continue };
        let problem = match supported {
            Some(supported) if name != supported => {
                format!("`{name}` cannot be the {key}; name \"{supported}\" or a model")
            }
            Some(_) if has_real_model => {
                format!("`{name}` serves the controls alone, and would miss what a real model writes; name a model")
            }
            Some(_) => continue,
            None if key == "second_judge" => "no control can be the second judge; name a model".into(),
            None => format!("no control can be the {key}; name a model, or set writers = [\"rules\"]"),
        };
        return Err(document.error(&[key], problem));
    }
    Ok(())
}
