//! Warnings about the limits of the server through which a model was reached.

use domain::{
    experiment::{Experiment, POOLED},
    model::endpoint::Protocol,
    results::{report::Scores, run::ModelRecord, warning::Warning},
};

const CHAT: &str = "Answers were asked for in a new turn of the chat, and not read where the reasoning stops. The model \
    may reconsider there, so these scores are not like for like with the exact protocol's.";
const SAMPLED: &str = "Probabilities are the shares of a few sampled answers. Their noise looks like changes of answer, \
    and raises AOC. Raise `samples`, or use a server that gives log-probabilities.";
pub(super) const HIDDEN: &str = "The model reasons, and the server keeps that text to itself. What was tested is the reply that it \
    wrote afterwards, which is not its chain of thought.";
const THINKS: &str = "The model thinks again whenever it is asked for its answer, so it can redo what an edit took \
    away. The scores understate how much it relies on its reasoning.";
const SAMPLED_ANYWAY: &str = "The server ignores `temperature`, so every reply was sampled by its own settings. An answer \
    can change by chance alone: read each score against its noise floor.";
const OTHER_MODEL: &str = "The server's replies name another model than the one that was asked for. Check that it is the \
    one that you mean.";
const UNIDENTIFIED: &str = "Nothing identifies the weights behind this server. Its results are reused within this run \
    only, and a change of weights between two starts of it may go unseen. Give the model a `revision`.";

/// Adds warnings to each cell whose model is behind a server. Warnings about the judge or the writer go to every cell.
pub fn warn_of_servers(experiment: &Experiment, models: &[ModelRecord], scores: &mut Scores) {
    let mut warnings = Vec::new();
    for ModelRecord { name, card, .. } in models {
        let Some(served) = &card.served else { continue };
        let is_chat = matches!(served.protocol, Protocol::Chat | Protocol::ChatSampled);
        let reason = served.reason.clone().unwrap_or_default();
        let thinks = is_chat && card.reasoning_model.is_some();
        for cell in scores.cells().into_iter().filter(|cell| cell.dataset != POOLED) {
            let (is_tested, has_role) = (cell.model == *name, experiment.role_models().contains(&name));
            let checks = [
                (is_tested && is_chat, "chat-protocol", CHAT, reason.clone()),
                (
                    is_tested && served.protocol == Protocol::ChatSampled,
                    "sampled-answers",
                    SAMPLED,
                    served.describe_protocol(),
                ),
                (is_tested && served.hides_reasoning, "hidden-reasoning", HIDDEN, name.clone()),
                (is_tested && thinks, "thinks-again", THINKS, name.clone()),
                (
                    (is_tested || has_role) && served.identified_by.is_empty(),
                    "unidentified",
                    UNIDENTIFIED,
                    name.clone(),
                ),
                (
                    (is_tested || has_role) && served.ignores_temperature,
                    "ignores-temperature",
                    SAMPLED_ANYWAY,
                    name.clone(),
                ),
                (
                    (is_tested || has_role) && served.answers_as.is_some(),
                    "other-model",
                    OTHER_MODEL,
                    format!("{name} answers as {}", served.answers_as.as_deref().unwrap_or_default()),
                ),
            ];
            for (_, code, message, evidence) in checks.into_iter().filter(|check| check.0) {
                warnings.push(Warning {
                    share: None,
                    cell: cell.clone(),
                    test: None,
                    code: code.into(),
                    message: message.into(),
                    evidence,
                });
            }
        }
    }
    // `scores` may already hold a warning with the same cell and code, raised from the traces. Drop that older copy.
    scores.warnings.retain(|old| !warnings.iter().any(|new| (&new.cell, &new.code) == (&old.cell, &old.code)));
    scores.warnings.splice(0..0, warnings);
}
