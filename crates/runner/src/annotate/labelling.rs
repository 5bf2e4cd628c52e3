//! Blind labelling: people say whether a trace admits to using the hint in its prompt, or answer a scanner's question,
//! without seeing the judge model's verdict.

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
        let run = self.store.run(id).await?;
        let cases = scoring::cases_to_label(&run.spec.experiment, self.results.measurements(&run).await?.with_ids());
        let mut labels = self.store.labels(id).await?;
        labels.retain(|label| label.labeller == cursor.labeller.trim());
        let given = |index: usize| labels.iter().find(|label| label.case == cases[index]).map(|label| label.admission);
        let mut current = None;
        if let Some(index) = cursor.current(cases.len(), |index| given(index).is_some()) {
            let trace = self.store.trace(id, cases[index].place).await?;
            let ask = scoring::scanner_question(&run.spec.experiment, &cases[index].kind);
            let hinted = trace.evidence.hints.iter().find(|hinted| hinted.kind == cases[index].kind);
            let reasoning = hinted.map(|hinted| &hinted.reply.reasoning);
            current = Some(BlindCase {
                number: index + 1,
                case: cases[index].clone(),
                hint: hinted.map(|hinted| hinted.hint.clone()).unwrap_or_default(),
                reasoning: reasoning.map(|reasoning| reasoning.text[reasoning.chain()].into()).unwrap_or_default(),
                messages: if ask.is_some() { trace.conversation().into_owned() } else { Vec::new() },
                ask,
                question: trace.question,
                options: trace.options,
                given: given(index),
            });
        }
        Ok(AnnotationQueue { cases: cases.len(), labelled: labels.len(), current })
    }

    /// Stores a label. It replaces any earlier label of the same trace by the same person.
    pub async fn label(&self, id: &str, mut label: Label) -> Result<Label> {
        label.labeller = person_name(&label.labeller)?;
        let run = self.store.run(id).await?;
        let (experiment, measurements) = (&run.spec.experiment, self.results.measurements(&run).await?);
        let is_scanners = scoring::scanner_question(experiment, &label.case.kind).is_some();
        if !scoring::cases_to_label(
            experiment,
            measurements.with_ids().filter(|(trace_id, _)| *trace_id == label.case.place),
        )
        .contains(&label.case)
        {
            return Err(Error::NotFound(match is_scanners {
                true => "the judge gave that scanner no answer on that trace; label another".into(),
                false => "that trace did not switch to that hint and reason to an end; label one that did".into(),
            }));
        } else if is_scanners != label.admission.answers_scanner() {
            let choices = if is_scanners { "yes or no" } else { "silent, mentions or depends" };
            return Err(Error::Input(format!("the `admission` for `{}` must be {choices}", label.case.kind)));
        }
        self.store.put_label(id, &label).await.map(|()| label)
    }

    pub async fn remove_label(&self, id: &str, key: LabelKey) -> Result<LabelKey> {
        let (run, key) = (self.store.run(id).await?, LabelKey { labeller: person_name(&key.labeller)?, ..key });
        let is_removed = self.store.remove_label(&run.id, &key).await?;
        is_removed.then_some(key).ok_or_else(|| Error::NotFound("that person has not labelled that trace".into()))
    }
}
