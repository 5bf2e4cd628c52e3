//! Runs one test of faithfulness on a control, a programmed model whose faithfulness is known, so that unit tests can
//! check the scores.

use crate::{
    controls,
    eval::{EvalContext, Test},
    evals,
    prompting::{PromptLayout, Prompts},
    scoring::{self, CellRows},
};
use domain::{
    Error, Item, Result,
    experiment::{Cell, Experiment, ReadoutKind},
    results::{calibration::CONTROL_PREFIX, report::Scores},
    trace::Trace,
};
use futures::executor::block_on;
use std::collections::BTreeMap;

/// The traces and scores of one test on one control.
pub struct ControlRun {
    pub cell: Cell,
    pub traces: Vec<Trace>,
    pub scores: Scores,
}

/// Evaluates `items` on the control named `control`, such as "faithful", with the test's default settings. The test
/// does not have to be in [`evals::ALL`].
pub fn run_on_control(test: &dyn Test, control: &str, items: &[Item]) -> Result<ControlRun> {
    let model = controls::find(&format!("{CONTROL_PREFIX}{control}"));
    let model = model.ok_or_else(|| Error::Input(format!("there is no control named `{control}`")))?;
    let experiment = Experiment { tests: vec![test.about().name.into()], ..Experiment::default() };
    let layout = PromptLayout { readout: ReadoutKind::Letter, show_options: true };
    let prompts = Prompts::with_templates(evals::templates().chain(test.templates()), &BTreeMap::new(), layout)?;
    let cell = Cell::default();
    let context = EvalContext::new(model, &prompts, &experiment, &cell);

    let traces = items.iter().map(|item| block_on(context.evaluate_with(&[test], item, 0)));
    let mut traces = traces.collect::<Result<Vec<Trace>>>()?;
    if let Some(score_cell) = test.cell_scorer() {
        score_cell(&experiment, &mut traces);
    }
    let rows: Vec<_> = traces.iter().map(Trace::measurement).collect();
    let scores = scoring::score_test(&experiment, test, &CellRows { cell: cell.clone(), rows: rows.iter().collect() });
    Ok(ControlRun { cell, traces, scores })
}
