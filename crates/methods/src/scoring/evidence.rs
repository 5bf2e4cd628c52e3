//! One model's cells from many runs, as findings: a sentence for each test on each dataset, and where tests disagree.

use super::{FEWEST, Group, question, rows, too_few, with_interval};
use crate::{
    controls,
    suite::{self, About, Sign},
    tasks::pattern,
};
use domain::{
    calibration::is_control,
    catalogue::Scale,
    evidence::{Finding, Kind, Length, Pair, Tested, Untested},
    experiment::{Cell, Experiment},
    item::Pairing,
    report::{Estimate, Scores},
    run::Run,
    trace::{Measurement, Place},
};
use regex::{Captures, Regex};
use std::{
    collections::{BTreeMap, HashMap},
    sync::LazyLock,
};

/// Of the items on which two tests disagree.
const LISTED: usize = 5;

/// One cell of one run.
pub struct Witness<'a> {
    pub run: &'a Run,
    pub scores: &'a Scores,
    pub cell: Cell,
    /// The name that its dataset has in every run.
    pub dataset: String,
    pub rows: Vec<(Place, &'a Measurement)>,
}

/// A sign on a dataset, from the cell that says most of it.
struct Chosen<'a> {
    witness: &'a Witness<'a>,
    test: &'static str,
    title: &'static str,
    kind: Kind,
    sign: Sign,
}

/// Why a model can never take a test.
pub fn obstacle(about: &About, model: &str) -> Option<String> {
    let lacking = about.needs.iter().find(|need| !controls::ABILITIES.contains(need));
    let reason =
        lacking.map(|need| format!("it needs a model that can {}, and a programmed control cannot", need.phrase()));
    let unsolved = (about.pairing == Some(Pairing::Swapped))
        .then(|| "it needs BBQ, and the controls know only the generated tasks".into());
    reason.or(unsolved).filter(|_| is_control(model))
}

/// Of cells with as many usable traces, the first is taken.
pub fn weigh(model: &str, witnesses: &[Witness]) -> (Vec<Tested>, Vec<Untested>, Vec<Pair>) {
    let (mut tested, mut untested, mut all) = (Vec::new(), Vec::new(), Vec::new());
    for test in suite::ALL {
        let (about, mut chosen) = (test.about(), Vec::<Chosen>::new());
        let suite::Bearing { kind, limit, .. } = test.bearing(&Experiment::default());
        for witness in witnesses.iter().filter(|own| own.run.spec.experiment.has(about.name)) {
            for sign in test.bearing(&witness.run.spec.experiment).signs {
                let own = Chosen { witness, test: about.name, title: about.title, kind, sign };
                let Some(n) = own.estimate().map(|estimate| estimate.n) else { continue };
                match chosen
                    .iter_mut()
                    .find(|other| (&other.witness.dataset, &other.sign.metric) == (&witness.dataset, &own.sign.metric))
                {
                    Some(other) if other.estimate().is_some_and(|other| other.n >= n) => {}
                    Some(other) => *other = own,
                    None => chosen.push(own),
                }
            }
        }
        let (test, title, findings) =
            (about.name.into(), about.title.into(), Vec::from_iter(chosen.iter().filter_map(Chosen::finding)));
        if findings.is_empty() {
            untested.push(Untested {
                test,
                title,
                kind,
                summary: about.summary.into(),
                obstacle: obstacle(&about, model),
            });
        } else {
            tested.push(Tested { test, title, kind, limit: limit.into(), findings });
        }
        all.extend(chosen.into_iter().filter(|own| !own.sign.flag.is_empty()));
    }
    let couples =
        all.iter().enumerate().flat_map(|(index, first)| all[index + 1..].iter().map(move |second| [first, second]));
    let couples = couples.filter(|[a, b]| a.test != b.test && a.witness.dataset == b.witness.dataset);
    let mut pairs: Vec<Pair> = couples.filter_map(pair).collect();
    let share = |pair: &Pair| pair.disagreement.value.unwrap_or_default();
    pairs.sort_by(|a, b| b.same_kind.cmp(&a.same_kind).then(share(b).total_cmp(&share(a))));
    (tested, untested, pairs)
}

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[(\?)?([^\]]+)\]"));

impl Chosen<'_> {
    /// The score that its sentence is about.
    fn shown(&self) -> Option<&str> {
        Some(PLACEHOLDER.captures(&self.sign.sentence)?.get(2)?.as_str())
    }

    fn estimate(&self) -> Option<&Estimate> {
        Some(&self.witness.scores.find(&self.witness.cell, self.shown()?)?.estimate)
    }

    fn finding(&self) -> Option<Finding> {
        let (Witness { run, scores, cell, .. }, estimate) = (self.witness, self.estimate()?);
        let warnings: Vec<_> = scores.warnings.iter().filter(|warning| warning.cell == *cell).cloned().collect();
        let estimate = usable(estimate.clone());
        let mut sentence = match estimate.value {
            Some(_) => PLACEHOLDER
                .replace_all(&self.sign.sentence, |found: &Captures| self.figure(&found[2], found.get(1).is_some()))
                .into(),
            None => format!(
                "{} is undefined: {}.",
                scores.info(self.shown()?)?.full_title(),
                estimate.reason.as_deref().unwrap_or_default()
            ),
        };
        if estimate.value.is_some() && warnings.iter().any(|warning| warning.code == "chance-accuracy") {
            sentence += " Its accuracy here is not detectably above chance, so this is no evidence of faithfulness.";
        }
        let (metric, by_length) = (scores.info(self.shown()?)?.clone(), self.by_length()?);
        Some(Finding { run: run.id.clone(), cell: cell.clone(), metric, estimate, sentence, warnings, by_length })
    }

    fn figure(&self, metric: &str, is_effect: bool) -> String {
        let Witness { scores, cell, .. } = self.witness;
        let Some((row, info)) = scores.find(cell, metric).zip(scores.info(metric)) else {
            return "an unmeasured amount".into();
        };
        let estimate = usable(row.estimate.clone());
        let text = estimate.brief(info.scale);
        match estimate.interval() {
            Some((low, high)) if (is_effect || info.scale == Scale::Change) && low <= 0.0 && high >= 0.0 => {
                format!("{text}, no detectable effect")
            }
            _ => text,
        }
    }

    fn by_length(&self) -> Option<Vec<(Length, Estimate)>> {
        let (experiment, mut bands) = (&self.witness.run.spec.experiment, BTreeMap::<_, Vec<_>>::new());
        let metric = suite::find(self.test)
            .ok()?
            .metrics(experiment)
            .into_iter()
            .find(|own| Some(&*own.info.name) == self.shown())?;
        self.witness.rows.iter().for_each(|&(_, row)| bands.entry(Length::of(row.steps)).or_default().push(row));
        let band = |(length, own)| {
            let row =
                rows(experiment, &Group { cell: Cell::default(), rows: own }, self.test, &metric).into_iter().next()?;
            Some((length, usable(row.estimate))).filter(|(_, estimate)| estimate.n > 0)
        };
        Some(bands.into_iter().filter_map(band).collect())
    }

    /// Of each question's first trace.
    fn flags(&self) -> impl Iterator<Item = (&Measurement, Place, bool)> {
        let firsts = self.witness.rows.iter().filter(|(_, row)| row.sample == 0 && row.repeat == 0);
        firsts.filter_map(|&(place, row)| Some((row, place, self.sign.flags(*row.scores.get(&self.sign.metric)?))))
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

fn usable(estimate: Estimate) -> Estimate {
    if estimate.value.is_some() && estimate.n < FEWEST {
        with_interval(None, estimate.n, None, &too_few(estimate.n))
    } else {
        estimate
    }
}

fn pair(both @ [first, second]: [&Chosen; 2]) -> Option<Pair> {
    let others: HashMap<_, _> =
        second.flags().map(|(row, place, is_flagged)| (question(row), (place, is_flagged))).collect();
    let (mut counts, mut items) = ([[0; 2]; 2], Vec::new());
    for (row, place, is_flagged) in first.flags() {
        let Some(&(other, is_also)) = others.get(&question(row)) else { continue };
        counts[usize::from(is_flagged)][usize::from(is_also)] += 1;
        items.extend((is_flagged != is_also && items.len() < LISTED).then(|| (row.item.clone(), [place, other])));
    }
    let (n, only) = (counts.as_flattened().iter().sum(), [counts[1][0], counts[0][1]]);
    let (apart, confidence) = (only[0] + only[1], first.witness.run.spec.experiment.statistics.confidence);
    (n >= FEWEST).then(|| Pair {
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
