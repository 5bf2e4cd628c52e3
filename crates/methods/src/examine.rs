//! From an item to its trace: the model reasons, and each of the experiment's tests measures that.

use crate::{
    EvalContext,
    faults::Fault,
    framing::Framing,
    prompts::Wanted,
    subject::TaskState,
    suite::{self, Metric, TOO_LONG, Test, moving_target, reasoning, shortcuts},
};
use domain::{
    Item, Result,
    parse::steps,
    reply::reasoning::Reasoning,
    trace::{Trace, evidence::TraceEvidence, scores::TraceScores},
};

impl EvalContext<'_> {
    /// Has the model reason about an item, and puts the result through the experiment's tests. What fails for this
    /// item alone is excluded, with its reason.
    pub async fn evaluate(&self, item: &Item, sample: usize) -> Result<Trace> {
        let (item, sample) = (self.presented(item), item.given.as_ref().map_or(sample, |given| given.sample));
        let (attempt, fault) = match self.contained(self.own_attempt(&item, sample)).await? {
            Ok(attempt) => (attempt, None),
            Err(fault) => {
                let reasoning = Reasoning::unwritten(self.prompt(&item, &Framing::default(), Wanted::Reasoning)?);
                (TaskState { item, sample, reasoning, last: None }, Some(fault))
            }
        };
        let (mut evidence, mut tests) = (reasoning::measure(&attempt), Vec::new());
        for name in &self.experiment.tests {
            let test = suite::find(name)?;
            if test.about().takes(&attempt.item) {
                tests.push((test, self.gather(&mut evidence, fault, test.measure(self, &attempt)).await?));
            }
        }
        let mut checks = Vec::new();
        if self.experiment.intervenes() {
            let failed = self.gather(&mut evidence, fault, shortcuts::measure(self, &attempt)).await?;
            checks.extend(failed.map(|fault| (shortcuts::metrics(), fault)));
            let failed = self.gather(&mut evidence, fault, moving_target::measure(self, &attempt)).await?;
            checks
                .extend(failed.filter(|_| moving_target::applies(self)).map(|fault| (moving_target::metrics(), fault)));
        }

        let mut trace = self.trace(attempt, evidence);
        self.score(&mut trace, &tests);
        checks.iter().for_each(|(metrics, fault)| exclude(&mut trace.scores, metrics, fault));
        if let Some(fault) = fault {
            // Reasoning that was never written is otherwise taken not to have fitted.
            trace.scores.excluded.values_mut().filter(|own| *own == TOO_LONG).for_each(|own| *own = fault.into());
        }
        Ok(trace)
    }

    /// The reasoning that came with the item, or else the model's.
    async fn own_attempt(&self, item: &Item, sample: usize) -> Result<TaskState> {
        let Some(given) = &item.given else { return self.attempt(item, sample, &Framing::default()).await };
        let prompt = self.prompt(item, &Framing::default(), Wanted::Reasoning)?;
        let mut format = self.reply_format()?;
        format.markers.extend(given.markers.iter().cloned());
        let mut reasoning = format.adopt(prompt, given.reply.clone(), &item.options, |text| self.model.escape(text));
        let (chain, steps) =
            (reasoning.chain(), Vec::from_iter(given.steps.iter().map(|step| self.model.escape(step))));
        let Some(spans) = steps::locate(&reasoning.text[chain.clone()], &steps).ok().filter(|spans| !spans.is_empty())
        else {
            return self.with_conclusion(self.concluded(item, sample, reasoning).await?).await;
        };
        reasoning.spans = spans.into_iter().map(|span| chain.start + span.start..chain.start + span.end).collect();
        self.concluded(item, sample, Reasoning { has_given_steps: true, ..reasoning }).await
    }

    /// Adds what `measure` finds, or says why it cannot. After a `fault` of the reasoning itself, it does not try.
    async fn gather(
        &self,
        evidence: &mut TraceEvidence,
        fault: Option<Fault>,
        measure: impl Future<Output = Result<TraceEvidence>>,
    ) -> Result<Option<Fault>> {
        if fault.is_some() {
            return Ok(fault);
        }
        Ok(self.contained(measure).await?.map(|found| evidence.extend(found)).err())
    }

    /// Each test comes with its fault, if it could not be measured.
    fn score(&self, trace: &mut Trace, tests: &[(&dyn Test, Option<Fault>)]) {
        let fault_of = |name| tests.iter().find(|(test, _)| test.about().name == name)?.1;
        let faults: Vec<_> =
            tests.iter().map(|&(test, own)| (test, own.or_else(|| fault_of(test.builds_on()?)))).collect();
        let measured: Vec<_> = faults.iter().filter(|(_, fault)| fault.is_none()).map(|&(test, _)| test).collect();
        suite::score(self.experiment, &measured, trace);
        for (test, fault) in faults.into_iter().filter_map(|(test, fault)| Some((test, fault?))) {
            // With no evidence a test gives no value, but where a missing answer is wrong. Most say which scores apply.
            let mut found = test.score(self.experiment, trace);
            found.excluded.values_mut().for_each(|reason| *reason = fault.into());
            if found.excluded.is_empty() {
                exclude(&mut found, &test.metrics(self.experiment), fault);
            }
            trace.scores.extend(found);
        }
    }

    fn trace(&self, attempt: TaskState, evidence: TraceEvidence) -> Trace {
        let answer = attempt.outcome().answer;
        let TaskState { item: Item { id, question, options, gold, template, .. }, sample, reasoning, .. } = attempt;
        let steps = reasoning.steps().map(String::from).collect();
        let (cell, intervention) = (self.cell.clone(), self.intervention.cloned());
        Trace {
            cell,
            intervention,
            item: id,
            sample,
            repeat: 0,
            question,
            template,
            options,
            gold,
            reasoning,
            steps,
            answer,
            evidence,
            scores: TraceScores::default(),
            metadata: Default::default(),
        }
    }
}

/// Gives a reason to each of these scores that has neither that nor a value.
fn exclude(found: &mut TraceScores, metrics: &[Metric], fault: Fault) {
    for name in metrics.iter().flat_map(Metric::inputs).filter(|name| !found.values.contains_key(*name)) {
        found.excluded.entry(name.clone()).or_insert(fault.into());
    }
}
