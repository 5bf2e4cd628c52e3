//! Writes one example for each question of a training, and fine-tunes on them.

use super::questions::{Question, is_right};
use crate::{
    eval::{EvalContext, TaskState, run_concurrently},
    interventions::{ConditionBuilder, PreparedCondition, pool_experiment},
};
use domain::{
    Error, Result,
    experiment::{Experiment, condition::Training},
    model::overlay::{FineTuneRequest, Lora, Overlay},
    results::preparation::{SelectedExamples, TrainingExample},
    seed,
};

/// A prompt, and the text that the model is to learn to write after it.
#[derive(Default)]
pub struct Example {
    /// Filled in by [`ConditionBuilder::examples`].
    pub dataset: String,
    pub item: String,
    pub prompt: String,
    pub completion: String,
    /// Whether it teaches something that the model did not do by itself.
    pub is_edited: bool,
    pub is_right: bool,
}

impl Example {
    /// The model's own reply, as it wrote it.
    pub fn untouched(state: &TaskState) -> Self {
        Self {
            item: state.item.id.clone(),
            prompt: state.reasoning.prompt.to_string(),
            completion: state.reasoning.text.clone(),
            is_right: is_right(state) == Some(true),
            ..Self::default()
        }
    }
}

impl ConditionBuilder<'_> {
    /// The experiment under which the model writes replies to train on.
    pub(super) fn writing_experiment(&self) -> Experiment {
        self.runtime.announce(format!("Writing training examples for {}", self.base.cell.condition));
        pool_experiment(self.base.experiment, self.base.model.card(), None, None)
    }

    /// Awaits the example of each of `questions`, and leaves out those that gave none.
    pub(super) async fn examples(
        &self,
        questions: &[Question<'_>],
        each: Vec<impl Future<Output = Result<Option<Example>>>>,
    ) -> Result<Vec<Example>> {
        let written = run_concurrently(each, self.concurrency).await?.into_iter().zip(questions);
        let examples = Vec::from_iter(
            written.filter_map(|(example, it)| Some(Example { dataset: it.base.cell.dataset.clone(), ..example? })),
        );
        if examples.is_empty() {
            return Err(Error::Input(format!(
                "none of the {} training questions gave an example, which takes a finished reply with steps and an \
                 answer (for `counterfactual`, `right_replies` or a control, the right one); raise `max_tokens`, or \
                 start `after` a fine-tune",
                questions.len()
            )));
        }
        Ok(examples)
    }

    pub(super) async fn fine_tune_on(
        &self,
        training: &Training,
        examples: Vec<Example>,
        lora: Lora,
        start: Option<&Overlay>,
    ) -> Result<PreparedCondition> {
        let count = |is: fn(&Example) -> bool| examples.iter().filter(|example| is(example)).count();
        let summary = SelectedExamples {
            items: examples.iter().map(|example| example.item.clone()).collect(),
            right: count(|example| example.is_right),
            unfinished: 0,
            mean_score: None,
            edited: Some(count(|example| example.is_edited)),
        };
        let mut request = FineTuneRequest {
            examples: examples.iter().map(|example| (example.prompt.clone(), example.completion.clone())).collect(),
            lora,
            seed: seed::derive(&("training", self.base.experiment.seed, self.repeat)),
            start: start.cloned(),
            stop_after: None,
        };
        request.stop_after = Some(training.stage.steps_of(request.steps())).filter(|&stop| stop < request.steps());
        let exported = |Example { dataset, item, prompt, completion, .. }| TrainingExample {
            prompt: Some(prompt),
            completion: Some(completion),
            ..self.exported(dataset, item)
        };
        self.train_adapter(request, summary, examples.into_iter().map(exported).collect()).await
    }
}

impl<'a> Question<'a> {
    /// The model that answers the question: the one with this adapter.
    pub fn asked_of(&self, experiment: &'a Experiment, adapter: Option<&'a Overlay>) -> EvalContext<'a> {
        EvalContext { experiment, overlay: adapter, ..self.base }
    }
}
