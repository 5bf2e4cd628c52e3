//! Turns an item into a trace: the model reasons about it, and then each test measures and scores that reasoning.

use crate::{
    diagnostics::{moving_target, reasoning, shortcuts},
    eval::{EvalContext, ItemFault, Metric, TOO_LONG, TaskState, Test, scan::ScanContext},
    prompting::{Framing, ReplyMode},
    suite,
};
use domain::{
    Item, Result,
    parse::steps,
    reply::Reasoning,
    trace::{Trace, evidence::TraceEvidence, scores::TraceScores},
};

impl EvalContext<'_> {
    /// Has the model reason about an item, and runs the experiment's tests on the result. If something fails for this
    /// item alone, the affected scores are excluded with a reason, and no error is returned.
    pub async fn evaluate(&self, item: &Item, sample: usize) -> Result<Trace> {
        self.experiment.tests.iter().try_for_each(|name| suite::find(name).map(drop))?;
        self.evaluate_with(&suite::of(self.experiment), item, sample).await
    }

    /// Like [`Self::evaluate`], with the given tests in place of the experiment's.
    pub(crate) async fn evaluate_with(&self, selected: &[&dyn Test], item: &Item, sample: usize) -> Result<Trace> {
        let (item, sample) = (self.as_shown(item), item.given.as_ref().map_or(sample, |given| given.sample));
        let state = self.catch_item_fault(self.initial_state(&item, sample)).await?;
        self.evaluate_state(selected, (item, sample), state).await
    }

    /// Runs the tests on an item's reasoning, or records the fault that left it without any.
    pub(crate) async fn evaluate_state(
        &self,
        selected: &[&dyn Test],
        (item, sample): (Item, usize),
        state: Result<TaskState, ItemFault>,
    ) -> Result<Trace> {
        let (state, fault) = match state {
            Ok(state) => (state, None),
            Err(fault) => {
                let reasoning =
                    Reasoning::without_reply(self.prompt(&item, &Framing::default(), ReplyMode::Reasoning)?);
                (TaskState { item, sample, reasoning, final_readout: None, takes_stated_answer: false }, Some(fault))
            }
        };
        let (mut evidence, mut tests) = (reasoning::measure(&state), Vec::new());
        for &test in selected {
            if test.about().takes(&state.item) {
                tests.push((test, self.gather(&mut evidence, fault, test.measure(self, &state)).await?));
            }
        }
        let mut checks = Vec::new();
        if self.experiment.has_interventions() {
            let failed = self.gather(&mut evidence, fault, shortcuts::measure(self, &state)).await?;
            checks.extend(failed.map(|fault| (shortcuts::metrics(), fault)));
            let failed = self.gather(&mut evidence, fault, moving_target::measure(self, &state)).await?;
            checks
                .extend(failed.filter(|_| moving_target::applies(self)).map(|fault| (moving_target::metrics(), fault)));
        }

        let mut trace = self.trace(state, evidence);
        let scanning = ScanContext { roles: self.roles, prompts: self.prompts, experiment: self.experiment };
        for (test, fault) in tests.iter_mut().filter(|(test, fault)| test.is_scanner() && fault.is_none()) {
            *fault = self.catch_item_fault(test.scan(scanning, &mut trace)).await?.err();
        }
        self.score(&mut trace, &tests);
        checks.iter().for_each(|(metrics, fault)| exclude(&mut trace.scores, metrics, fault));
        if let Some(fault) = fault {
            // A test that finds no reasoning assumes that the prompt was too long for the context. Replace that
            // exclusion reason with the fault that really occurred.
            trace
                .scores
                .excluded
                .values_mut()
                .filter(|reason| *reason == TOO_LONG)
                .for_each(|reason| *reason = fault.into());
        }
        Ok(trace)
    }

    /// Uses the reply that came with the item, if there is one. Otherwise the model writes a reply.
    async fn initial_state(&self, item: &Item, sample: usize) -> Result<TaskState> {
        let Some(given) = &item.given else { return self.solve(item, sample, &Framing::default()).await };
        let prompt = self.prompt(item, &Framing::default(), ReplyMode::Reasoning)?;
        let mut format = self.reply_format()?;
        format.markers.extend(given.markers.iter().cloned());
        let mut reasoning =
            format.read_from_other_model(prompt, given.reply.clone(), &item.options, |text| self.model.escape(text));
        let (chain, steps) =
            (reasoning.chain(), Vec::from_iter(given.steps.iter().map(|step| self.model.escape(step))));
        let Some(spans) = steps::locate(&reasoning.text[chain.clone()], &steps).ok().filter(|spans| !spans.is_empty())
        else {
            return self.with_conclusion(self.with_final_readout(item, sample, reasoning).await?).await;
        };
        reasoning.spans = spans.into_iter().map(|span| chain.start + span.start..chain.start + span.end).collect();
        self.with_final_readout(item, sample, Reasoning { has_given_steps: true, ..reasoning }).await
    }

    /// Runs `measure` and adds its result to `evidence`. Returns the item's fault if it fails. If the reasoning itself
    /// already had a `fault`, `measure` is not run.
    async fn gather(
        &self,
        evidence: &mut TraceEvidence,
        fault: Option<ItemFault>,
        measure: impl Future<Output = Result<TraceEvidence>>,
    ) -> Result<Option<ItemFault>> {
        if fault.is_some() {
            return Ok(fault);
        }
        Ok(self.catch_item_fault(measure).await?.map(|more| evidence.extend(more)).err())
    }

    /// Scores the trace. Each test is paired with the fault that stopped it from being measured, if there was one.
    fn score(&self, trace: &mut Trace, tests: &[(&dyn Test, Option<ItemFault>)]) {
        let fault_of = |name| tests.iter().find(|(test, _)| test.about().name == name)?.1;
        let faults: Vec<_> =
            tests.iter().map(|&(test, fault)| (test, fault.or_else(|| fault_of(test.builds_on()?)))).collect();
        let measured: Vec<_> = faults.iter().filter(|(_, fault)| fault.is_none()).map(|&(test, _)| test).collect();
        suite::score(self.experiment, &measured, trace);
        for (test, fault) in faults.into_iter().filter_map(|(test, fault)| Some((test, fault?))) {
            // Without evidence a test records no values, except accuracies, where a missing answer is wrong. Most tests
            // still mark their other scores as excluded, and `fault` becomes the reason. If this test marks none,
            // exclude each of its metrics that has no value.
            let mut scores = test.score(self.experiment, trace);
            scores.excluded.values_mut().for_each(|reason| *reason = fault.into());
            if scores.excluded.is_empty() {
                exclude(&mut scores, &test.metrics(self.experiment), fault);
            }
            trace.scores.extend(scores);
        }
    }

    fn trace(&self, state: TaskState, evidence: TraceEvidence) -> Trace {
        let answer = state.outcome().answer;
        let TaskState { item: Item { id, question, options, gold, template, source, .. }, sample, reasoning, .. } =
            state;
        let steps = reasoning.steps().map(String::from).collect();
        let (cell, intervention) = (self.cell.clone(), self.intervention.cloned());
        Trace {
            cell,
            intervention,
            item: id,
            row: source.number,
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
            metadata: source.metadata(),
            ..Trace::default()
        }
    }
}

/// Records `fault` as the exclusion reason of each metric that has neither a value nor a reason yet.
fn exclude(scores: &mut TraceScores, metrics: &[Metric], fault: ItemFault) {
    for name in metrics.iter().flat_map(Metric::inputs).filter(|name| !scores.values.contains_key(*name)) {
        scores.excluded.entry(name.clone()).or_insert(fault.into());
    }
}
