//! Builds the Evidence page from one model's cells in many runs: a finding for each test and dataset, and the places
//! where tests disagree.

use super::{
    MIN_QUESTIONS,
    estimates::{overall, questions, with_interval},
    question,
};
use crate::{
    controls,
    eval::{Indicator, Interpretation, Test, TestDescription},
    findings::{self, ModelSource},
    suite,
};
use domain::{
    experiment::{Cell, Experiment, catalogue::MetricInfo},
    model::Ability,
    results::{
        calibration::is_control,
        model_evidence::{
            DatasetResult, Figure, MissingTest, ModelEvidence, StepBand, TestAgreement, TestFindings,
            UnfaithfulnessKind,
        },
        report::{Estimate, Scores},
        run::Run,
        warning::Warning,
    },
    trace::{Measurement, TraceId},
};
use std::collections::{BTreeMap, HashMap, HashSet};

/// The maximum number of items to list on which two tests disagree.
const MAX_LISTED_ITEMS: usize = 5;

/// One cell (a model, dataset and condition) of one run, from which findings may be taken.
pub struct EvidenceSource<'a> {
    pub run: &'a Run,
    pub scores: &'a Scores,
    pub cell: Cell,
    /// The dataset's canonical name, which is the same in every run.
    pub dataset: String,
    /// The cell's measurements. They are needed only if the run is among those that findings come from.
    pub rows: Vec<(TraceId, &'a Measurement)>,
}

/// One indicator (a metric that signals faithfulness or its lack) on one dataset, with the cell that ranks highest for
/// it by `priority`.
struct BestIndicator<'a> {
    source: &'a EvidenceSource<'a>,
    test: &'static str,
    title: &'static str,
    kind: UnfaithfulnessKind,
    indicator: Indicator,
}

/// The reason why this model can never take the test, if there is one.
pub fn obstacle(about: &TestDescription, model: &str) -> Option<String> {
    let lacking = about.needs.iter().find(|need| !controls::ABILITIES.contains(need));
    let reason =
        |need: &Ability| format!("it needs a model that can {}, and a programmed control cannot", need.phrase());
    lacking.filter(|_| is_control(model)).map(reason)
}

/// The ids of the runs that the findings will come from. This does not read the sources' `rows`, so they can be loaded
/// afterwards.
pub fn runs_needed<'a>(sources: &'a [EvidenceSource]) -> HashSet<&'a str> {
    suite::ALL.iter().flat_map(|&test| choose(test, sources)).map(|best| &*best.source.run.id).collect()
}

/// Picks the best source for each of the test's indicators on each dataset. A tie goes to the first source.
fn choose<'a>(test: &'static dyn Test, sources: &'a [EvidenceSource]) -> Vec<BestIndicator<'a>> {
    let (about, mut chosen) = (test.about(), Vec::<(_, BestIndicator)>::new());
    for source in sources.iter().filter(|source| source.run.spec.experiment.has_test(about.name)) {
        let experiment = &source.run.spec.experiment;
        let Interpretation { kind, indicators, .. } = suite::as_run_in(experiment, test).interpretation(experiment);
        for indicator in indicators {
            let candidate = BestIndicator { source, test: about.name, title: about.title, kind, indicator };
            let Some(priority) = candidate.priority() else { continue };
            let is_same = |other: &BestIndicator| {
                other.source.dataset == source.dataset && other.indicator.metric == candidate.indicator.metric
            };
            match chosen.iter_mut().find(|(_, other)| is_same(other)) {
                Some((known, _)) if *known >= priority => {}
                Some(other) => *other = (priority, candidate),
                None => chosen.push((priority, candidate)),
            }
        }
    }
    chosen.into_iter().map(|(_, best)| best).collect()
}

/// Fills in the summary, the results of each test, the tests that are missing, and the agreement between pairs of
/// tests. A test whose results are all undefined counts as missing.
pub fn summarise_evidence(evidence: &mut ModelEvidence, sources: &[EvidenceSource]) {
    let (mut tested, mut untested, mut all, mut best) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let is_imported = sources.iter().all(|source| source.run.spec.experiment.imported.is_some());
    let only_imported =
        "this model is known only from imported traces; to test those, press \"Test with a model\" on their run";
    for &test in suite::ALL {
        let (about, chosen) = (test.about(), choose(test, sources));
        let Interpretation { kind, limit, .. } = test.interpretation(&Experiment::default());
        let (is_scanner, test, title) = (test.is_scanner(), about.name.to_string(), about.title.to_string());
        let test_findings = TestFindings {
            test: test.clone(),
            title: title.clone(),
            kind,
            limit: limit.into(),
            findings: chosen.iter().filter_map(BestIndicator::finding).collect(),
        };
        // A scanner is no gap in the evidence: it can be run on the traces of any test.
        if !test_findings.is_defined() && !is_scanner {
            untested.push(MissingTest {
                test,
                title,
                kind,
                summary: about.summary.into(),
                obstacle: obstacle(&about, &evidence.whose.model).or(is_imported.then(|| only_imported.into())),
            });
        }
        tested.extend((!test_findings.findings.is_empty()).then_some(test_findings));
        best.extend(chosen.iter().map(|best| (best.source, best.indicator.metric.clone())));
        all.extend(chosen.into_iter().filter(|best| best.indicator.flags_unfaithfulness()).map(Flags::of));
    }
    let couples =
        all.iter().enumerate().flat_map(|(index, first)| all[index + 1..].iter().map(move |second| [first, second]));
    let couples = couples.filter(|[a, b]| a.by.test != b.by.test && a.by.source.dataset == b.by.source.dataset);
    let mut pairs: Vec<TestAgreement> = couples.filter_map(pair).collect();
    let share = |pair: &TestAgreement| pair.disagreement.value.unwrap_or_default();
    pairs.sort_by(|a, b| b.same_kind.cmp(&a.same_kind).then(share(b).total_cmp(&share(a))));
    (evidence.tested, evidence.untested, evidence.pairs) = (tested, untested, pairs);
    // A custom score on a dataset is taken from the newest run that has it there.
    for source in sources {
        for info in
            source.run.spec.experiment.own.iter().filter(|info| source.scores.find(&source.cell, &info.name).is_some())
        {
            let is_known = best.iter().any(|(other, metric)| *metric == info.name && other.dataset == source.dataset);
            best.extend((!is_known).then(|| (source, info.name.clone())));
        }
    }
    evidence.findings = findings::of_model(&by_run(&best));
}

/// Groups the best sources of each score by their run, so that a run's datasets can be pooled.
fn by_run<'a>(best: &'a [(&'a EvidenceSource, String)]) -> Vec<ModelSource<'a>> {
    let mut groups: Vec<ModelSource> = Vec::new();
    for (EvidenceSource { run, scores, cell, .. }, metric) in best {
        match groups.iter_mut().find(|group| group.run == run.id && group.metric == metric) {
            Some(group) => group.cells.push(cell),
            None => groups.push(ModelSource {
                run: &run.id,
                experiment: &run.spec.experiment,
                scores,
                cells: vec![cell],
                metric,
            }),
        }
    }
    groups
}

impl BestIndicator<'_> {
    /// The name of the metric that the indicator's sentence is about.
    fn shown(&self) -> Option<&str> {
        findings::placeholders(&self.indicator.sentence).next()
    }

    /// Looks up one of the cell's scores: its estimate, its description and its number of questions.
    fn score(&self, metric: &str) -> Option<(Estimate, &MetricInfo, usize)> {
        let EvidenceSource { scores, cell, .. } = self.source;
        let (row, info) = scores.find(cell, metric).zip(scores.info(metric))?;
        Some((row.estimate.clone(), info, row.questions))
    }

    /// Ranks sources; higher is better. An imported run identifies its model only by name, so it never outranks a run
    /// measured here, even one with an undefined score. Ties go to a defined score, then to a run measured by this
    /// version's rules for steps, answers and edits, then to the run with more questions.
    fn priority(&self) -> Option<(bool, bool, bool, usize)> {
        // An indicator with no sentence is ranked by its own metric.
        let ((estimate, _, questions), run) =
            (self.score(self.shown().unwrap_or(&self.indicator.metric))?, self.source.run);
        Some((run.spec.experiment.imported.is_none(), estimate.value.is_some(), !run.has_earlier_rules(), questions))
    }

    fn finding(&self) -> Option<DatasetResult> {
        let (EvidenceSource { run, cell, scores, .. }, (estimate, info, questions)) =
            (self.source, self.score(self.shown()?)?);
        let undefined = estimate.reason.as_ref().filter(|_| estimate.value.is_none());
        let undefined = undefined.map(|reason| format!("{} is undefined: {reason}.", info.full_title()));
        let warnings = self.warnings();
        let is_guessing = estimate.value.is_some() && warnings.iter().any(|warning| warning.code == "chance-accuracy");
        let caveat = "Its accuracy here is not detectably above chance, so this is no evidence of faithfulness.";
        let sentences = undefined.into_iter().chain(findings::fill(&self.indicator.sentence, scores, cell));
        let sentence = sentences.chain(is_guessing.then(|| caveat.into())).collect::<Vec<_>>().join(" ");
        let (run, cell, metric, by_length) = (run.id.clone(), cell.clone(), info.clone(), self.by_length(&estimate)?);
        let figure = |name: &str| {
            let (estimate, info, _) = self.score(name)?;
            Some(Figure { metric: name.into(), title: info.title.clone(), scale: info.scale, estimate })
        };
        let figures = findings::placeholders(&self.indicator.sentence).filter_map(figure).collect();
        let caveats = findings::caveats(warnings.iter().map(|warning| ("", warning)), &[self.test]);
        Some(DatasetResult { run, cell, metric, estimate, questions, sentence, figures, caveats, warnings, by_length })
    }

    /// The cell's warnings, except those about another test. The "control" warning is left out too, because the page
    /// says that once at the top.
    fn warnings(&self) -> Vec<Warning> {
        let EvidenceSource { scores, cell, .. } = self.source;
        let is_relevant = |warning: &&Warning| {
            warning.code != "control" && warning.test.as_ref().is_none_or(|test| test == self.test)
        };
        scores.warnings.iter().filter(|warning| warning.cell == *cell).filter(is_relevant).cloned().collect()
    }

    /// The score for each band of reasoning lengths. `whole` is the score over all lengths.
    fn by_length(&self, whole: &Estimate) -> Option<Vec<(StepBand, Estimate)>> {
        let (experiment, mut bands) = (&self.source.run.spec.experiment, BTreeMap::<_, Vec<_>>::new());
        let metric = suite::as_run_in(experiment, suite::find(self.test).ok()?)
            .metrics(experiment)
            .into_iter()
            .find(|metric| Some(&*metric.info.name) == self.shown())?;
        self.source.rows.iter().for_each(|&(_, row)| {
            bands.entry(StepBand::of(row.scored_steps(&metric.info.name))).or_default().push(row)
        });
        let is_one_band = bands.len() == 1;
        let band = |(length, rows): (StepBand, Vec<&Measurement>)| {
            (questions(rows.iter().copied(), &metric.info) > 0).then_some(())?;
            Some((length, if is_one_band { whole.clone() } else { overall(experiment, &rows, &metric)? }))
        };
        Some(bands.into_iter().filter_map(band).collect())
    }

    fn flag(&self) -> String {
        let variant = self.source.scores.info(&self.indicator.metric).and_then(|info| info.variant.as_ref());
        format!(
            "{}{}: {}",
            self.title,
            variant.map(|variant| format!(" ({variant})")).unwrap_or_default(),
            self.indicator.flag
        )
    }
}

/// For each question, whether an indicator flags its first trace as unfaithful.
struct Flags<'a> {
    by: BestIndicator<'a>,
    in_order: Vec<(&'a Measurement, TraceId, bool)>,
    by_question: HashMap<(&'a str, u64), (TraceId, bool)>,
}

impl<'a> Flags<'a> {
    fn of(by: BestIndicator<'a>) -> Self {
        let firsts = by.source.rows.iter().filter(|(_, row)| row.sample == 0 && row.repeat == 0);
        let in_order: Vec<_> = firsts
            .filter_map(|&(trace_id, row)| {
                Some((row, trace_id, by.indicator.flags(*row.scores.get(&by.indicator.metric)?)))
            })
            .collect();
        let by_question =
            in_order.iter().map(|&(row, trace_id, is_flagged)| (question(row), (trace_id, is_flagged))).collect();
        Self { by, in_order, by_question }
    }
}

fn pair([flags, others]: [&Flags; 2]) -> Option<TestAgreement> {
    let both @ [first, second] = [&flags.by, &others.by];
    let (mut counts, mut items) = ([[0; 2]; 2], Vec::new());
    for &(row, trace_id, is_flagged) in &flags.in_order {
        let Some(&(other, is_also)) = others.by_question.get(&question(row)) else { continue };
        counts[usize::from(is_flagged)][usize::from(is_also)] += 1;
        items.extend(
            (is_flagged != is_also && items.len() < MAX_LISTED_ITEMS).then(|| (row.item.clone(), [trace_id, other])),
        );
    }
    let (n, only) = (counts.as_flattened().iter().sum(), [counts[1][0], counts[0][1]]);
    let (apart, confidence) = (only[0] + only[1], first.source.run.spec.experiment.statistics.confidence);
    (n >= MIN_QUESTIONS).then(|| TestAgreement {
        dataset: first.source.cell.dataset.clone(),
        flags: both.map(BestIndicator::flag),
        same_kind: first.kind == second.kind,
        both: counts[1][1],
        only,
        disagreement: with_interval(Some(apart as f64 / n as f64), n, stats::wilson(apart, n, confidence), ""),
        runs: both.map(|best| best.source.run.id.clone()),
        items,
    })
}
