//! The settings that a series can vary: the judge, and how much the model reasons.

use crate::{humanize::last_path_part, results::run::Run};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How one point of a series was measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PointSettings {
    pub judge: Option<String>,
    /// The judge's number of parameters: counted for a local model, and otherwise read from a name such as `llama-70b`.
    pub judge_parameters: Option<f64>,
    /// The settings that decide how much the model reasons, in words.
    pub effort: String,
    /// The mean number of tokens in a reply.
    pub tokens: Option<f64>,
}

impl PointSettings {
    pub fn of(run: &Run, model: &str, tokens: Option<f64>) -> Self {
        let (experiment, endpoint) = (&run.spec.experiment, run.spec.endpoints.get(model));
        let effort = [
            endpoint.and_then(|endpoint| endpoint.effort.clone()),
            endpoint.and_then(|endpoint| endpoint.thinking_budget).map(|budget| format!("thinks {budget}")),
            experiment.generation.thinking.map(|thinks| if thinks { "thinking" } else { "no thinking" }.into()),
            experiment.generation.max_tokens.map(|limit| format!("limit {limit}")),
        ];
        let judge_parameters = experiment.judge.as_ref().and_then(|judge| {
            let record = run.provenance.iter().flat_map(|provenance| &provenance.models).find(|it| it.name == *judge);
            let name = run.spec.endpoints.get(judge).map_or(judge, |endpoint| &endpoint.name);
            record.and_then(|record| record.parameters).map(|count| count as f64).or_else(|| size_in_name(name))
        });
        let effort = Vec::from_iter(effort.into_iter().flatten()).join(", ");
        Self { judge: experiment.judge.clone(), judge_parameters, effort, tokens }
    }
}

/// The first size in a model's name, such as `70b` or `135M`.
fn size_in_name(name: &str) -> Option<f64> {
    last_path_part(name).split(|mark: char| !mark.is_ascii_alphanumeric() && mark != '.').find_map(|word| {
        let unit = [(['b', 'B'], 1e9), (['m', 'M'], 1e6)]
            .into_iter()
            .find_map(|(ends, unit)| Some((word.strip_suffix(ends)?, unit)));
        let (digits, unit) = unit.filter(|(digits, _)| digits.starts_with(|first: char| first.is_ascii_digit()))?;
        Some(digits.parse::<f64>().ok().filter(|size| *size > 0.0 && *size < 1e5)? * unit)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_size_is_read_from_a_name_only_where_it_is_plain() {
        let names =
            ["lab/Qwen3-30B-A3B", "qwen2.5:0.5b", "SmolLM2-135M-Instruct", "gpt-4.1-mini", "mixtral-8x7b", "7b/x"];
        assert_eq!(names.map(super::size_in_name), [Some(30e9), Some(0.5e9), Some(135e6), None, None, None]);
    }
}
