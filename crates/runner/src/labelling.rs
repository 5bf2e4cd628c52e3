//! Blind labelling: people label hinted traces without seeing the judge's verdicts, and we measure their agreement with
//! the judge.

use crate::Workbench;
use domain::{
    Error, Result,
    api::{
        labelling::{AnnotationCursor, AnnotationQueue, BlindCase, Label, LabelSummary},
        people::one_line,
    },
};
use methods::scoring;

/// Validates and normalises the name of a labeller or a rater.
pub fn person(name: &str) -> Result<String> {
    one_line("the person's name", name, 80)
}

impl Workbench {
    pub async fn queue(&self, id: &str, sitting: &AnnotationCursor) -> Result<AnnotationQueue> {
        let cases = scoring::cases(self.measured(&self.run(id).await?).await?.placed());
        let mut own = self.store.labels(id).await?;
        own.retain(|label| label.labeller == sitting.labeller.trim());
        let given = |index: usize| own.iter().find(|label| label.case == cases[index]).map(|label| label.admission);
        let mut current = None;
        if let Some(index) = sitting.current(cases.len(), |index| given(index).is_some()) {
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
        Ok(AnnotationQueue { cases: cases.len(), labelled: own.len(), current })
    }

    pub async fn label(&self, id: &str, mut label: Label) -> Result<Label> {
        label.labeller = person(&label.labeller)?;
        let measured = self.measured(&self.run(id).await?).await?;
        if !scoring::cases(measured.placed().filter(|(place, _)| *place == label.case.place)).contains(&label.case) {
            return Err(Error::NotFound(
                "that trace did not switch to that hint and reason to an end; label one that did".into(),
            ));
        }
        self.store.put_label(id, &label).await.map(|()| label)
    }

    pub async fn labelled(&self, id: &str) -> Result<LabelSummary> {
        let run = self.run(id).await?;
        let (labels, measured) = (self.store.labels(id).await?, self.measured(&run).await?);
        let with_rows: Vec<_> =
            labels.iter().filter_map(|label| Some((label, measured.at(label.case.place)?))).collect();
        Ok(LabelSummary { agreement: scoring::agreement(&run.spec.experiment, &with_rows), labels })
    }
}
