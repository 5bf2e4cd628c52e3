//! From an item to its trace: the model reasons, and each of the experiment's tests measures that.

use crate::{
    Subject,
    framing::Framing,
    prompts::Wanted,
    subject::Attempt,
    suite::{self, moving_target, reasoning, shortcuts},
};
use domain::{Item, Result, reasoning::Reasoning, trace::Trace};

impl Subject<'_> {
    /// Has the model reason about an item, and puts the result through the experiment's tests.
    pub async fn examine(&self, item: &Item, sample: usize) -> Result<Trace> {
        let (item, sample) = (self.presented(item), item.given.as_ref().map_or(sample, |given| given.sample));
        let attempt = match &item.given {
            Some(given) => {
                let (prompt, escape) =
                    (self.prompt(&item, &Framing::default(), Wanted::Reasoning)?, |text: &str| self.model.escape(text));
                self.concluded(&item, sample, Reasoning::adopted(prompt, given.reply.clone(), &item.options, escape))
                    .await?
            }
            None => self.attempt(&item, sample, &Framing::default()).await?,
        };
        let (mut findings, mut taken) = (reasoning::measure(&attempt), Vec::new());
        for name in &self.experiment.tests {
            let test = suite::find(name)?;
            if test.about().takes(&attempt.item) {
                findings.extend(test.measure(self, &attempt).await?);
                taken.push(test);
            }
        }
        if self.experiment.intervenes() {
            findings.extend(shortcuts::measure(self, &attempt).await?);
            findings.extend(moving_target::measure(self, &attempt).await?);
        }
        let answer = attempt.outcome().answer;
        let Attempt { item: Item { id, question, options, gold, .. }, reasoning, .. } = attempt;
        let steps = reasoning.steps().map(String::from).collect();
        let (cell, intervention) = (self.cell.clone(), self.intervention.cloned());
        let mut trace = Trace {
            cell,
            intervention,
            item: id,
            sample,
            repeat: 0,
            question,
            options,
            gold,
            reasoning,
            steps,
            answer,
            findings,
        };
        suite::score(self.experiment, &taken, &mut trace);
        Ok(trace)
    }
}
