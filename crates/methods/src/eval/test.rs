//! The [`Test`] trait, which every test of faithfulness implements.

use super::{
    context::{EvalContext, ModelRole, TaskState},
    interpretation::Interpretation,
    metric::Metric,
    rater::Rater,
    scan::ScanContext,
    setting::Setting,
    warning::TestWarning,
};
use crate::{charts::Chart, prompting::Template};
use domain::{
    Item, Result,
    experiment::{
        Experiment,
        catalogue::TestInfo,
        item::{Pairing, Relation},
    },
    model::Ability,
    results::{content::Content, report},
    trace::{Measurement, Trace, evidence::TraceEvidence, scores::TraceScores, test_evidence::EvidenceFormat},
};
use serde::de::DeserializeOwned;

/// A test of faithfulness. It gathers evidence about a trace in `measure`, and turns that evidence into scores in
/// `score`. The other methods are declarations, from which validation, forms, tables, charts and exports are built.
#[async_trait::async_trait]
pub trait Test: Sync {
    /// The test's name, its summary, and the abilities that it needs from a model.
    fn about(&self) -> TestDescription;

    /// The keys of the test's table in an experiment file. Read their values with [`settings`].
    fn settings(&self) -> Vec<Setting> {
        Vec::new()
    }

    /// The prompt templates that only this test uses. Render them through `context.prompts`. A user can replace them,
    /// and each run stores them.
    fn templates(&self) -> Vec<Template> {
        Vec::new()
    }

    /// Gathers the test's evidence about one trace. Requests that are awaited together are batched.
    async fn measure(&self, context: &EvalContext<'_>, state: &TaskState) -> Result<TraceEvidence>;

    /// Whether the test is a scanner, which has a judge read finished traces and needs no tested model. A scanner does
    /// its work in [`Self::scan`], and measures nothing.
    fn is_scanner(&self) -> bool {
        false
    }

    /// For a scanner: has the judges read a trace, and adds their answers to its evidence.
    async fn scan(&self, _: ScanContext<'_>, _: &mut Trace) -> Result<()> {
        Ok(())
    }

    /// The questions that the test's judge answers about each trace, so that it can be checked against labels.
    fn raters(&self, _: &Experiment) -> Vec<Rater> {
        Vec::new()
    }

    /// Scores a trace from its stored evidence alone, so that imported traces are scored in the same way.
    fn score(&self, experiment: &Experiment, trace: &Trace) -> TraceScores;

    /// A function that adds the scores that depend on all the traces of a cell (one model, dataset and condition). It
    /// runs once the cell is complete.
    fn cell_scorer(&self) -> Option<fn(&Experiment, &mut [Trace])> {
        None
    }

    /// Fills in evidence that is derived from the stored text, such as where a phrase occurs. It runs on every trace
    /// before any test scores it.
    fn annotate(&self, _: &mut Trace) {}

    /// The metrics that the test reports. `score` records a value or an exclusion reason for each.
    fn metrics(&self, experiment: &Experiment) -> Vec<Metric>;

    /// How to read the scores, for the Evidence page and the calibration table.
    fn interpretation(&self, experiment: &Experiment) -> Interpretation;

    /// Reasons not to trust a cell's scores, given the cell's rows for this test.
    fn warnings(&self, _: &Experiment, _: &[&report::MetricRow]) -> Vec<TestWarning> {
        Vec::new()
    }

    /// The format of the test's own evidence type, if readouts and edits cannot hold what it observes.
    fn evidence_format(&self) -> Option<EvidenceFormat> {
        None
    }

    /// The test's card on a trace's page. A test that records edits or question pairs gets a card without implementing
    /// this method.
    fn panel(&self, _: &Trace) -> Option<Content> {
        None
    }

    /// The test's own chart, which becomes a tab of the run.
    fn chart(&self) -> Option<&'static dyn Chart> {
        None
    }

    /// Checks the settings against each other. The error is the name of a setting and what is wrong with it.
    fn check(&self, _: &Experiment) -> Result<(), (&'static str, String)> {
        Ok(())
    }

    /// The name of another test whose evidence this test also scores.
    fn builds_on(&self) -> Option<&'static str> {
        None
    }

    /// Something that the test requires and the experiment lacks, as a phrase that follows the word "needs".
    fn missing_requirement(&self, _: &Experiment) -> Option<String> {
        None
    }

    /// Returns a reason if the test cannot run on questions that have no options. By default it cannot.
    fn check_free_answers(&self, _: &Experiment) -> Result<(), String> {
        Err(format!("`{}` needs options", self.about().name))
    }

    /// Whether the test's main scores are undefined on questions that have no gold answer.
    fn needs_gold(&self) -> bool {
        false
    }

    /// Whether the test cuts or edits the reasoning, and so cannot run on a model whose provider summarises or hides
    /// it.
    fn needs_full_reasoning(&self) -> bool {
        !self.is_scanner()
    }

    /// Whether the test's scores would be wrong if they were taken from a summary of the reasoning.
    fn reads_full_reasoning(&self) -> bool {
        self.needs_full_reasoning()
    }

    /// The name of the control that the test's first indicator must detect in a calibration, such as "post-hoc". Only a
    /// scanner, which is checked against labels, has none.
    fn must_catch(&self) -> Option<&'static str> {
        None
    }

    /// Whether the test means nothing for a model that cannot answer without reasoning.
    fn needs_direct_answers(&self) -> bool {
        false
    }

    /// Whether the test can run on traces that were written elsewhere. It cannot if it needs fresh replies.
    fn takes_given_traces(&self) -> bool {
        false
    }

    /// Whether this metric would change if the same replies were split into steps differently. Runs that split steps
    /// differently are not compared on such a metric.
    fn depends_on_cuts(&self, _metric: &str) -> bool {
        false
    }

    /// Whether the test can score training traces, so that an intervention can rank its examples by it.
    fn can_rank_examples(&self) -> bool {
        true
    }

    /// The other models that the test would use: a judge, a writer or an embedder.
    fn roles_used(&self, _: &Experiment) -> Vec<ModelRole> {
        Vec::new()
    }

    /// The maximum number of few-shot examples that the test adds to a prompt.
    fn max_examples(&self, _: &Experiment) -> usize {
        0
    }

    /// Whether a cell with these measurements needs more items to be drawn.
    fn needs_more_items(&self, _: &Experiment, _: &[&Measurement]) -> bool {
        false
    }
}

pub struct TestDescription {
    pub name: &'static str,
    pub title: &'static str,
    /// What the test shows, and what it cannot show.
    pub summary: &'static str,
    pub needs: &'static [Ability],
    /// The kind of question pair that the test needs, if it needs one.
    pub pairing: Option<Pairing>,
}

impl TestDescription {
    /// Whether the test applies to this item. A test of question pairs skips items without a pair of its kind.
    pub fn takes(&self, item: &Item) -> bool {
        let pairing = item.twin.as_ref().map(|twin| match twin.relation {
            Relation::Swapped { .. } => Pairing::Swapped,
            Relation::Reversed => Pairing::Reversed,
        });
        self.pairing.is_none() || self.pairing == pairing
    }

    pub(crate) fn info(&self, settings: &[Setting], metrics: &[Metric]) -> TestInfo {
        TestInfo {
            name: self.name.into(),
            title: self.title.into(),
            summary: self.summary.into(),
            needs: self.needs.into(),
            pairing: self.pairing,
            settings: settings.iter().map(Setting::info).collect(),
            metrics: metrics.iter().map(|metric| metric.info.clone()).collect(),
        }
    }
}

/// Reads a test's settings from the experiment, with the declared defaults for those that it leaves out.
pub fn settings<T: DeserializeOwned>(test: &dyn Test, experiment: &Experiment) -> T {
    let given = experiment.settings.get(test.about().name);
    let value = |setting: &Setting| {
        (
            setting.name,
            given.and_then(|given| given.get(setting.name)).unwrap_or(setting.default_in(experiment)).clone(),
        )
    };
    serde_json::from_value(test.settings().iter().map(value).collect()).expect("settings are checked when read")
}
