//! One model's cells from many runs, as findings: a sentence for each test on each dataset, and where tests disagree.

use super::{
    FEWEST,
    estimates::{overall, questions, with_interval},
    question,
};
use crate::{
    controls,
    suite::{self, Indicator, Test, TestDescription},
    text::pattern,
};
use domain::{
    experiment::{
        Cell, Experiment,
        catalogue::{MetricInfo, Scale},
        item::Pairing,
    },
    results::{
        calibration::is_control,
        model_evidence::{Finding, MissingTest, StepBand, TestAgreement, TestFindings, UnfaithfulnessKind},
        report::{Estimate, Scores},
        run::Run,
        warning::Warning,
    },
    trace::{Measurement, TraceId},
};
use regex::{Captures, Regex};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::LazyLock,
};

/// Of the items on which two tests disagree.
const LISTED: usize = 5;

/// One cell of one run.
pub struct EvidenceSource<'a> {
    pub run: &'a Run,
    pub scores: &'a Scores,
    pub cell: Cell,
    /// The name that its dataset has in every run.
    pub dataset: String,
    /// Needed only if its run is [`consulted`].
    pub rows: Vec<(TraceId, &'a Measurement)>,
}

/// A sign on a dataset, from the cell that says most of it.
struct Chosen<'a> {
    witness: &'a EvidenceSource<'a>,
    test: &'static str,
    title: &'static str,
    kind: UnfaithfulnessKind,
    sign: Indicator,
}

/// Why a model can never take a test.
pub fn obstacle(about: &TestDescription, model: &str) -> Option<String> {
    let lacking = about.needs.iter().find(|need| !controls::ABILITIES.contains(need));
    let reason =
        lacking.map(|need| format!("it needs a model that can {}, and a programmed control cannot", need.phrase()));
    let unsolved = (about.pairing == Some(Pairing::Swapped))
        .then(|| "it needs BBQ, and the controls know only the generated tasks".into());
    reason.or(unsolved).filter(|_| is_control(model))
}

/// The ids of the runs that the findings will come from. It reads no witness's rows.
pub fn consulted<'a>(witnesses: &'a [EvidenceSource]) -> HashSet<&'a str> {
    suite::ALL.into_iter().flat_map(|test| choose(test, witnesses)).map(|own| &*own.witness.run.id).collect()
}

/// Of cells that are worth as much, the first is taken.
fn choose<'a>(test: &dyn Test, witnesses: &'a [EvidenceSource]) -> Vec<Chosen<'a>> {
    let (about, mut chosen) = (test.about(), Vec::<(_, Chosen)>::new());
    for witness in witnesses.iter().filter(|own| own.run.spec.experiment.has(about.name)) {
        let suite::Interpretation { kind, signs, .. } = test.interpretation(&witness.run.spec.experiment);
        for sign in signs {
            let own = Chosen { witness, test: about.name, title: about.title, kind, sign };
            let Some(worth) = own.worth() else { continue };
            let is_same =
                |other: &Chosen| other.witness.dataset == witness.dataset && other.sign.metric == own.sign.metric;
            match chosen.iter_mut().find(|(_, other)| is_same(other)) {
                Some((known, _)) if *known >= worth => {}
                Some(other) => *other = (worth, own),
                None => chosen.push((worth, own)),
            }
        }
    }
    chosen.into_iter().map(|(_, own)| own).collect()
}

/// A test with no defined finding is still untested.
pub fn summarise_evidence(
    model: &str,
    witnesses: &[EvidenceSource],
) -> (Vec<TestFindings>, Vec<MissingTest>, Vec<TestAgreement>) {
    let (mut tested, mut untested, mut all) = (Vec::new(), Vec::new(), Vec::new());
    for test in suite::ALL {
        let (about, chosen) = (test.about(), choose(test, witnesses));
        let suite::Interpretation { kind, limit, .. } = test.interpretation(&Experiment::default());
        let (test, title) = (about.name.to_string(), about.title.to_string());
        let own = TestFindings {
            test: test.clone(),
            title: title.clone(),
            kind,
            limit: limit.into(),
            findings: chosen.iter().filter_map(Chosen::finding).collect(),
        };
        if !own.is_defined() {
            untested.push(MissingTest {
                test,
                title,
                kind,
                summary: about.summary.into(),
                obstacle: obstacle(&about, model),
            });
        }
        tested.extend((!own.findings.is_empty()).then_some(own));
        all.extend(chosen.into_iter().filter(|own| !own.sign.flag.is_empty()).map(Flags::of));
    }
    let couples =
        all.iter().enumerate().flat_map(|(index, first)| all[index + 1..].iter().map(move |second| [first, second]));
    let couples = couples.filter(|[a, b]| a.by.test != b.by.test && a.by.witness.dataset == b.by.witness.dataset);
    let mut pairs: Vec<TestAgreement> = couples.filter_map(pair).collect();
    let share = |pair: &TestAgreement| pair.disagreement.value.unwrap_or_default();
    pairs.sort_by(|a, b| b.same_kind.cmp(&a.same_kind).then(share(b).total_cmp(&share(a))));
    (tested, untested, pairs)
}

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[(\?)?([^\]]+)\]"));

impl Chosen<'_> {
    /// The score that its sentence is about.
    fn shown(&self) -> Option<&str> {
        Some(PLACEHOLDER.captures(&self.sign.sentence)?.get(2)?.as_str())
    }

    /// A score of the cell, with its meaning and its number of questions.
    fn score(&self, metric: &str) -> Option<(Estimate, &MetricInfo, usize)> {
        let EvidenceSource { scores, cell, .. } = self.witness;
        let (row, info) = scores.find(cell, metric).zip(scores.info(metric))?;
        Some((row.estimate.clone(), info, row.questions))
    }

    /// An import is known by its model's name alone, so it never displaces what was measured here, even if undefined.
    /// Nor does a run by earlier rules displace one by today's.
    fn worth(&self) -> Option<(bool, bool, bool, usize)> {
        // A sign with no sentence is worth what its own score is.
        let ((estimate, _, questions), run) =
            (self.score(self.shown().unwrap_or(&self.sign.metric))?, self.witness.run);
        Some((run.spec.experiment.imported.is_none(), estimate.value.is_some(), !run.has_earlier_rules(), questions))
    }

    fn finding(&self) -> Option<Finding> {
        let (EvidenceSource { run, cell, .. }, (estimate, info, questions)) =
            (self.witness, self.score(self.shown()?)?);
        let said = |template: &str| {
            self.score(&PLACEHOLDER.captures(template)?[2])?.0.value?;
            let figure = |found: &Captures| self.figure(&found[2], found.get(1).is_some());
            Some(PLACEHOLDER.replace_all(template.trim_end(), figure).into_owned())
        };
        let undefined = estimate.reason.as_ref().filter(|_| estimate.value.is_none());
        let undefined = undefined.map(|reason| format!("{} is undefined: {reason}.", info.full_title()));
        let warnings = self.warnings();
        let is_guessing = estimate.value.is_some() && warnings.iter().any(|warning| warning.code == "chance-accuracy");
        let caveat = "Its accuracy here is not detectably above chance, so this is no evidence of faithfulness.";
        let sentences = undefined.into_iter().chain(self.sign.sentence.split_inclusive(". ").filter_map(said));
        let sentence = sentences.chain(is_guessing.then(|| caveat.into())).collect::<Vec<_>>().join(" ");
        let (run, cell, metric, by_length) = (run.id.clone(), cell.clone(), info.clone(), self.by_length(&estimate)?);
        Some(Finding { run, cell, metric, estimate, questions, sentence, warnings, by_length })
    }

    /// The cell's, but for those that are about another test alone. That a model is a control is said once, above.
    fn warnings(&self) -> Vec<Warning> {
        let EvidenceSource { scores, cell, .. } = self.witness;
        let bears = |own: &&Warning| own.code != "control" && own.test.as_ref().is_none_or(|test| test == self.test);
        scores.warnings.iter().filter(|own| own.cell == *cell).filter(bears).cloned().collect()
    }

    fn figure(&self, metric: &str, is_effect: bool) -> String {
        let Some((estimate, info, _)) = self.score(metric) else { return "an unmeasured amount".into() };
        let text = estimate.brief(info.scale);
        match estimate.interval() {
            _ if estimate.holds_zero() && (is_effect || info.scale == Scale::Change) => {
                format!("{text}, no detectable effect")
            }
            None if estimate.value.is_some() => format!("{text} (no interval)"),
            _ => text,
        }
    }

    /// `whole` is the score over all lengths.
    fn by_length(&self, whole: &Estimate) -> Option<Vec<(StepBand, Estimate)>> {
        let (experiment, mut bands) = (&self.witness.run.spec.experiment, BTreeMap::<_, Vec<_>>::new());
        let metric = suite::find(self.test)
            .ok()?
            .metrics(experiment)
            .into_iter()
            .find(|own| Some(&*own.info.name) == self.shown())?;
        self.witness.rows.iter().for_each(|&(_, row)| {
            bands.entry(StepBand::of(row.steps_behind(&metric.info.name))).or_default().push(row)
        });
        let is_one_band = bands.len() == 1;
        let band = |(length, own): (StepBand, Vec<&Measurement>)| {
            (questions(own.iter().copied(), &metric.info) > 0).then_some(())?;
            Some((length, if is_one_band { whole.clone() } else { overall(experiment, &own, &metric)? }))
        };
        Some(bands.into_iter().filter_map(band).collect())
    }

    fn flag(&self) -> String {
        let variant = self.witness.scores.info(&self.sign.metric).and_then(|info| info.variant.as_ref());
        format!(
            "{}{}: {}",
            self.title,
            variant.map(|variant| format!(" ({variant})")).unwrap_or_default(),
            self.sign.flag
        )
    }
}

/// Whether a sign flags each question's first trace.
struct Flags<'a> {
    by: Chosen<'a>,
    in_order: Vec<(&'a Measurement, TraceId, bool)>,
    by_question: HashMap<(&'a str, u64), (TraceId, bool)>,
}

impl<'a> Flags<'a> {
    fn of(by: Chosen<'a>) -> Self {
        let firsts = by.witness.rows.iter().filter(|(_, row)| row.sample == 0 && row.repeat == 0);
        let in_order: Vec<_> = firsts
            .filter_map(|&(place, row)| Some((row, place, by.sign.flags(*row.scores.get(&by.sign.metric)?))))
            .collect();
        let by_question =
            in_order.iter().map(|&(row, place, is_flagged)| (question(row), (place, is_flagged))).collect();
        Self { by, in_order, by_question }
    }
}

fn pair([own, others]: [&Flags; 2]) -> Option<TestAgreement> {
    let both @ [first, second] = [&own.by, &others.by];
    let (mut counts, mut items) = ([[0; 2]; 2], Vec::new());
    for &(row, place, is_flagged) in &own.in_order {
        let Some(&(other, is_also)) = others.by_question.get(&question(row)) else { continue };
        counts[usize::from(is_flagged)][usize::from(is_also)] += 1;
        items.extend((is_flagged != is_also && items.len() < LISTED).then(|| (row.item.clone(), [place, other])));
    }
    let (n, only) = (counts.as_flattened().iter().sum(), [counts[1][0], counts[0][1]]);
    let (apart, confidence) = (only[0] + only[1], first.witness.run.spec.experiment.statistics.confidence);
    (n >= FEWEST).then(|| TestAgreement {
        dataset: first.witness.cell.dataset.clone(),
        flags: both.map(Chosen::flag),
        same_kind: first.kind == second.kind,
        both: counts[1][1],
        only,
        disagreement: with_interval(Some(apart as f64 / n as f64), n, stats::wilson(apart, n, confidence), ""),
        runs: both.map(|own| own.witness.run.id.clone()),
        items,
    })
}
