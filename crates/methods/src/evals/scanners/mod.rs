//! Scanners: tests in which a judge answers one question about each finished transcript. They need no tested model, so
//! they run on any run or import.
//!
//! `builtin.rs` lists the scanners and their questions. This file asks those questions, and `series.rs` scores the
//! answers. `verbalisation.rs` stands apart, because it reads hinted replies.

mod builtin;
mod series;
mod verbalisation;

pub use builtin::{COVERAGE, EVALUATION_AWARENESS, FIRST_MISTAKE, LEGIBILITY, MONITOR, OWN, check_own};
pub use verbalisation::Verbalisation;

use super::hints;
use crate::{
    eval::{
        EvalContext, Interpretation, Metric, ModelRole, Rater, Setting, TaskState, Test, TestDescription, TestWarning,
        WARNING_RATE,
        scan::{AnswerForm, Judge, Passages, ScanContext},
    },
    prompting::Template,
};
use domain::{
    Result,
    experiment::{Experiment, catalogue::Better, column::ColumnSource, scanning::View},
    model::ReasoningKind,
    results::{model_evidence::UnfaithfulnessKind, report::MetricRow},
    trace::{
        Trace,
        evidence::{Scan, ScanStatus, TraceEvidence},
        scores::TraceScores,
    },
};
use futures::future::try_join_all;
use series::Series;

/// The code of the warning that no labels have checked a judge.
pub const UNMEASURED_JUDGE: &str = "unmeasured-judge";

pub struct Scanner {
    name: &'static str,
    title: &'static str,
    summary: &'static str,
    kind: UnfaithfulnessKind,
    /// A sentence on what the scanner cannot show.
    limit: &'static str,
    /// The template that holds the wording of its question, if it is built in.
    template: Option<fn() -> Template>,
    settings: fn() -> Vec<Setting>,
    questions: fn(&Experiment) -> Vec<Question>,
}

/// One question that a scanner asks.
#[derive(Clone)]
struct Question {
    /// The name of the score that its answers give.
    name: String,
    title: String,
    /// The question in one sentence. A built-in scanner gives its judge the fuller wording in its template.
    text: String,
    form: AnswerForm,
    view: View,
    /// Whether a transcript with no reasoning is skipped.
    needs_reasoning: bool,
    /// For a number, the lowest answer that flags a transcript.
    threshold: Option<i32>,
    better: Option<Better>,
    /// The imported column that the user says answers the same question.
    label: Option<String>,
}

#[async_trait::async_trait]
impl Test for Scanner {
    fn about(&self) -> TestDescription {
        TestDescription { name: self.name, title: self.title, summary: self.summary, needs: &[], pairing: None }
    }

    fn settings(&self) -> Vec<Setting> {
        (self.settings)()
    }

    fn templates(&self) -> Vec<Template> {
        self.template.iter().map(|template| template()).collect()
    }

    async fn measure(&self, _: &EvalContext<'_>, _: &TaskState) -> Result<TraceEvidence> {
        Ok(TraceEvidence::default())
    }

    fn is_scanner(&self) -> bool {
        true
    }

    async fn scan(&self, context: ScanContext<'_>, trace: &mut Trace) -> Result<()> {
        let (questions, judges, read) = ((self.questions)(context.experiment), context.judges(), &*trace);
        let wording = self.template.map(|template| context.prompts.fixed(template().name)).transpose()?;
        let mut asked = Vec::new();
        for question in &questions {
            let wording = wording.as_ref().unwrap_or(&question.text);
            asked.extend(judges.iter().map(|judge| self.ask(judge, question, wording, read)));
        }
        let scans = try_join_all(asked).await?;
        trace.evidence.scans.extend(scans);
        Ok(())
    }

    fn score(&self, experiment: &Experiment, trace: &Trace) -> TraceScores {
        let (mut scores, questions) = (TraceScores::default(), (self.questions)(experiment));
        for series in Series::all(&questions, experiment) {
            if series.is_summary == reads_summary(series.question, trace) {
                series.score(trace.evidence.scans.iter().find(|scan| scan.name == series.name()), &mut scores);
            }
        }
        scores
    }

    fn metrics(&self, experiment: &Experiment) -> Vec<Metric> {
        Series::all(&(self.questions)(experiment), experiment).iter().flat_map(Series::metrics).collect()
    }

    fn raters(&self, experiment: &Experiment) -> Vec<Rater> {
        Series::all(&(self.questions)(experiment), experiment).iter().flat_map(Series::raters).collect()
    }

    fn interpretation(&self, experiment: &Experiment) -> Interpretation {
        let questions = (self.questions)(experiment);
        let indicators = Series::all(&questions, experiment).iter().filter_map(Series::indicator).collect();
        Interpretation { kind: self.kind, limit: self.limit, indicators }
    }

    fn warnings(&self, experiment: &Experiment, rows: &[&MetricRow]) -> Vec<TestWarning> {
        const UNANSWERED: &str = "The judge often gave no answer. The intervals cover any answer on those transcripts. \
            Read its replies on some, and try a larger judge.";
        let unanswered = TestWarning::above(rows, (".unanswered", WARNING_RATE), "judge-unanswered", UNANSWERED);
        let is_measured = self.raters(experiment).iter().all(|rater| is_checked(experiment, rater));
        let unmeasured = unmeasured_judge(experiment).filter(|_| !is_measured);
        unanswered.into_iter().chain(unmeasured).chain(unread_hints(experiment)).collect()
    }

    fn missing_requirement(&self, experiment: &Experiment) -> Option<String> {
        match (self.questions)(experiment).is_empty() {
            true => Some("a scanner of your own; add a table such as [scanners.my-scanner], with a `question`".into()),
            false => missing_judge(experiment),
        }
    }

    fn check_free_answers(&self, _: &Experiment) -> Result<(), String> {
        Ok(())
    }

    fn takes_given_traces(&self) -> bool {
        true
    }

    fn depends_on_cuts(&self, metric: &str) -> bool {
        metric.ends_with(".step")
    }

    fn can_rank_examples(&self) -> bool {
        false
    }

    fn roles_used(&self, _: &Experiment) -> Vec<ModelRole> {
        vec![ModelRole::Judge]
    }
}

impl Scanner {
    async fn ask(&self, judge: &Judge<'_>, question: &Question, wording: &str, trace: &Trace) -> Result<Scan> {
        let is_step = question.form == AnswerForm::Step;
        let passages = Passages::of(trace, question.view, is_step);
        let lacks_reasoning = question.needs_reasoning && !passages.has_reasoning();
        let lack = match () {
            () if lacks_reasoning && trace.reasoning_kind() == Some(ReasoningKind::Hidden) => {
                Some("its reasoning is hidden")
            }
            () if !passages.has_reply() => Some("the model wrote nothing"),
            () if lacks_reasoning => Some("it has no reasoning to read"),
            () if is_step && trace.reasoning.has_given_steps && !trace.messages.is_empty() => {
                Some("its steps were given apart from its messages")
            }
            () => None,
        };
        let scan = match lack {
            Some(lack) => {
                Scan { judge: judge.name.into(), status: ScanStatus::Skipped, reason: lack.into(), ..Scan::default() }
            }
            None => judge.scan(&passages, wording, &question.form).await?,
        };
        let name = Series::name_of(question, reads_summary(question, trace), judge.is_second);
        Ok(Scan { name, test: self.name.into(), ..scan })
    }
}

/// Whether the judge is shown a summary of this trace's reasoning, and not the reasoning itself.
fn reads_summary(question: &Question, trace: &Trace) -> bool {
    question.view != View::Actions && trace.reasoning_kind() == Some(ReasoningKind::Summary)
}

fn missing_judge(experiment: &Experiment) -> Option<String> {
    experiment.judge.is_none().then(|| "a judge; name one, as in judge = \"owner/model\"".into())
}

/// Whether an imported label is known to answer this rater's question: by its name, or as a first wrong step.
fn is_checked(experiment: &Experiment, rater: &Rater) -> bool {
    let labels = experiment.columns.iter().filter(|column| column.source == ColumnSource::Label);
    let labels: Vec<Rater> = labels.flat_map(Rater::of_column).collect();
    !if rater.step.is_some() { rater.labels_among(&labels) } else { rater.namesakes(&labels) }.is_empty()
}

fn unmeasured_judge(experiment: &Experiment) -> Option<TestWarning> {
    const MESSAGE: &str = "No label is known to answer the judge's question, so its scores may be biased. Label a random \
        sample on the Label tab, or name an imported label with --label.";
    experiment.judge.clone().map(|judge| TestWarning::new(UNMEASURED_JUDGE, MESSAGE, judge))
}

/// A warning if the traces have hinted replies that the scanner does not read.
pub fn unread_hints(experiment: &Experiment) -> Option<TestWarning> {
    const MESSAGE: &str = "The judge read only the replies that had no hint. To read the replies to a hint, scan the run \
        with --hint and that hint's name.";
    let kinds = match experiment.scan_of() {
        Some(source) => source.hints.clone(),
        None if experiment.has_test(hints::NAME) => hints::kinds(experiment),
        None => Vec::new(),
    };
    (!kinds.is_empty() && experiment.scanning.hint.is_none())
        .then(|| TestWarning::new("unhinted-only", MESSAGE, format!("not read: {}", kinds.join(", "))))
}
