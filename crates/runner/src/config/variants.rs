//! Makes the experiments of a study of monitorability: copies of one experiment that differ in a single setting.

use super::{AccessPolicy, model_value, parse_table, to_table};
use domain::{
    Error, Result,
    experiment::{Experiment, Unfinished},
    results::run::Spec,
};
use methods::suite;
use std::path::Path;
use toml::Value;

/// g-mean² selects questions with some samples and scores them with others, which takes this many.
const MIN_SAMPLES: usize = 3;

/// One value of the setting that is varied.
pub enum Variant {
    Judge(String),
    /// How hard a server's model is asked to reason.
    Effort(String),
    /// A limit on the reply, at which the answer is forced.
    MaxTokens(usize),
}

/// Refuses an experiment that would give no g-mean².
pub fn check_monitorability(experiment: &Experiment) -> Result<()> {
    let watches_hints = suite::of(experiment).iter().any(|test| test.about().name == "monitor" && !test.is_scanner());
    let problem = match experiment.generation.samples {
        _ if !watches_hints => {
            "g-mean squared comes from `monitor` beside `hints`; put both in `tests`, with no `views`"
        }
        ..MIN_SAMPLES => {
            "g-mean squared takes at least three samples of each question; under [generation], set `samples = 10` and \
             a `temperature` above 0, which for a provider's reasoning model is 1"
        }
        _ => return Ok(()),
    };
    Err(Error::Input(problem.into()))
}

impl Variant {
    /// A copy of `spec` with this value.
    pub fn of(&self, spec: &Spec) -> Result<Spec> {
        let mut spec = spec.clone();
        let label = match self {
            Self::Judge(_) => String::new(),
            Self::Effort(effort) => {
                for model in &spec.experiment.models {
                    let local = || {
                        Error::Input(format!(
                            "only a server takes an effort, and `{model}` is local; vary --max-tokens"
                        ))
                    };
                    let endpoint = spec.endpoints.get_mut(model).ok_or_else(local)?;
                    (endpoint.effort, endpoint.thinking_budget) = (Some(effort.clone()), None);
                }
                if spec.experiment.judges().any(|judge| spec.experiment.models.contains(judge)) {
                    return Err(Error::Input(
                        "the judge is a tested model, so its effort would vary too; give it a `label` of its own"
                            .into(),
                    ));
                }
                format!(", at {effort} effort")
            }
            Self::MaxTokens(limit) => {
                let generation = &mut spec.experiment.generation;
                (generation.max_tokens, generation.unfinished) = (Some(*limit), Unfinished::ForceAnswer);
                format!(", within {limit} tokens")
            }
        };
        let mut file = to_table(&spec)?;
        if let Self::Judge(judge) = self {
            file.insert("judge".into(), model_value(judge.trim())?);
        }
        file.insert("name".into(), Value::from(spec.experiment.name + &label));
        let mut varied = parse_table(&file, "the experiment", AccessPolicy::anywhere(Path::new(".")))?;
        if let (Self::Judge(_), Some(judge)) = (self, &varied.experiment.judge) {
            varied.experiment.name += &format!(", judged by {judge}");
        }
        Ok(varied)
    }
}
