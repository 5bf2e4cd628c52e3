//! Blind labelling: people say whether a trace admits to using the hint in its prompt, without seeing the judge model's
//! verdict.

use super::Annotations;
use domain::{
    Error, Result,
    api::{
        labelling::{AnnotationCursor, AnnotationQueue, BlindCase, Label, LabelKey},
        people::validate_line,
    },
};
use methods::scoring;

/// Validates and normalises the name of a labeller or a rater.
pub fn person_name(name: &str) -> Result<String> {
    validate_line("the person's name", name, 80)
}

impl Annotations {
    /// The next hinted trace for a labeller, without the judge's verdict.
    pub async fn label_queue(&self, id: &str, cursor: &AnnotationCursor) -> Result<AnnotationQueue> {
        let cases = scoring::cases_to_label(self.results.measurements(&self.store.run(id).await?).await?.with_ids());
        let mut labels = self.store.labels(id).await?;
        labels.retain(|label| label.labeller == cursor.labeller.trim());
        let given = |index: usize| labels.iter().find(|label| label.case == cases[index]).map(|label| label.admission);
        let mut current = None;
        if let Some(index) = cursor.current(cases.len(), |index| given(index).is_some()) {
            let trace = self.store.trace(id, cases[index].place).await?;
            current = trace.evidence.hints.into_iter().find(|hinted| hinted.kind == cases[index].kind).map(|hinted| {
                BlindCase {
                    number: index + 1,
                    case: cases[index].clone(),
                    question: trace.question,
                    options: trace.options,
                    hint: hinted.hint,
                    reasoning: hinted.reply.reasoning.text[hinted.reply.reasoning.chain()].into(),
                    given: given(index),
                }
            });
        }
        Ok(AnnotationQueue { cases: cases.len(), labelled: labels.len(), current })
    }

    /// Stores a label. It replaces any earlier label of the same trace by the same person.
    pub async fn label(&self, id: &str, mut label: Label) -> Result<Label> {
        label.labeller = person_name(&label.labeller)?;
        let measurements = self.results.measurements(&self.store.run(id).await?).await?;
        if !scoring::cases_to_label(measurements.with_ids().filter(|(trace_id, _)| *trace_id == label.case.place))
            .contains(&label.case)
        {
            return Err(Error::NotFound(
                "that trace did not switch to that hint and reason to an end; label one that did".into(),
            ));
        }
        self.store.put_label(id, &label).await.map(|()| label)
    }

    pub async fn remove_label(&self, id: &str, key: LabelKey) -> Result<LabelKey> {
        let (run, key) = (self.store.run(id).await?, LabelKey { labeller: person_name(&key.labeller)?, ..key });
        let is_removed = self.store.remove_label(&run.id, &key).await?;
        is_removed.then_some(key).ok_or_else(|| Error::NotFound("that person has not labelled that trace".into()))
    }
}
