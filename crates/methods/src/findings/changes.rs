//! Findings about whether one side, such as a condition or a model, is more faithful than another.

use super::{
    caveats,
    draft::{Draft, difference_row},
    names,
    probe::Probe,
};
use crate::{eval::Claim, evals::early_answering};
use domain::{
    experiment::{Cell, POOLED, catalogue::MetricInfo},
    humanize::{as_sentence, join_with_and, pluralize},
    results::{
        finding::{Conclusion, FindingRow},
        report::{
            Difference, Scores, Verdict,
            assessment::{ACCURACY, Assessment},
        },
    },
};

/// The paired differences between two sides.
pub struct Contrast<'a> {
    /// The side that is compared with, and the side that is judged. With several datasets, both are pooled.
    pub cells: [Cell; 2],
    /// The differences on those cells, and on each of their datasets.
    pub differences: Vec<&'a Difference>,
    pub infos: Vec<&'a MetricInfo>,
}

impl<'a> Contrast<'a> {
    pub fn get(&self, metric: &str) -> Option<(&'a Difference, &'a MetricInfo)> {
        let is_it = |difference: &&&Difference| difference.metric == metric && difference.cell == self.cells[1];
        Some((*self.differences.iter().find(is_it)?, *self.infos.iter().find(|info| info.name == metric)?))
    }

    /// Whether the judged side is detectably more faithful by this probe, or less. `None` if it is neither.
    pub fn is_more_faithful(&self, probe: &Probe) -> Option<bool> {
        direction(self.get(&probe.compared)?.0, probe)
    }

    /// The datasets on which the two sides were compared.
    pub fn datasets(&self) -> Vec<&'a str> {
        let mut datasets: Vec<&str> = self.differences.iter().map(|difference| &*difference.cell.dataset).collect();
        datasets.dedup();
        datasets.retain(|dataset| *dataset != POOLED);
        datasets
    }

    /// Adds to a finding of a clear difference: the figures by `probe`, what the other probes show, and accuracy.
    pub fn describe(&self, draft: &mut Draft, probe: &Probe, others: &[Probe]) {
        let is_more = self.is_more_faithful(probe);
        let mut metrics = vec![&probe.compared, &probe.metric];
        metrics.dedup();
        draft.rows.extend(metrics.iter().filter_map(|metric| self.row(metric)));
        let moves = metrics.iter().filter_map(|metric| self.movement(metric, Some(probe)));
        let pairs = self.get(&probe.compared).map_or(0, |(difference, _)| difference.estimate.n);
        let method = probe.claim.as_ref().and_then(|claim| claim.method).map(|method| format!(", which {method}"));
        let (method, pairs) = (method.unwrap_or_default(), pluralize(pairs, "pair"));
        let lead = format!("On {pairs} of traces in {}{method}, ", probe.test_phrase);
        let leads = [&*lead, ""].into_iter();
        draft.sentences.extend(leads.zip(moves).map(|(lead, clause)| as_sentence(&format!("{lead}{clause}"))));
        self.describe_side_effects(draft, others);
        let is_compared = |other: &&Probe| other.higher_is_faithful.is_some() && self.get(&other.compared).is_some();
        let others = || others.iter().filter(|other| other.test != probe.test).filter(is_compared);
        let listed = |wanted: Option<bool>, name: fn(&Probe) -> &str| {
            let mut names: Vec<&str> =
                others().filter(|other| self.is_more_faithful(other) == wanted).map(name).collect();
            names.dedup();
            (!names.is_empty()).then(|| join_with_and(names.into_iter()))
        };
        let tests = |wanted| listed(wanted, |other| &other.test_phrase);
        let unchanged = listed(None, |other| {
            other.claim.as_ref().map_or(&other.test_phrase, |claim| claim.opposite.unwrap_or(claim.measure))
        });
        draft.sentences.extend(tests(is_more).map(|tests| format!("The same is seen in {tests}.")));
        draft.sentences.extend(unchanged.map(|scores| format!("No change is established in {scores}.")));
        draft
            .caveats
            .extend(tests(is_more.map(|is_more| !is_more)).map(|tests| format!("The opposite is seen in {tests}.")));
        let opposite = self.datasets_where(probe, is_more.map(|is_more| !is_more));
        draft
            .caveats
            .extend(opposite.map(|datasets| format!("On {datasets} alone, faithfulness changes the other way.")));
        let unclear = self.datasets_where(probe, None);
        draft.sentences.extend(
            unclear.map(|datasets| format!("On {datasets} alone, the change in faithfulness is not established.")),
        );
    }

    /// The first clear change in a score that a test asks to have reported beside its own: a clause, and its row.
    pub fn beside(&self, probes: &[Probe]) -> Option<(String, FindingRow)> {
        probes.iter().find_map(|probe| {
            let (metric, _) = probe.claim.as_ref()?.beside.as_ref()?;
            matches!(self.get(metric)?.0.verdict, Verdict::Higher | Verdict::Lower).then_some(())?;
            self.movement(metric, Some(probe)).zip(self.row(metric))
        })
    }

    /// Adds the change in accuracy, and any change that [`Self::beside`] finds.
    pub fn describe_side_effects(&self, draft: &mut Draft, probes: &[Probe]) {
        for (clause, row) in
            self.movement(ACCURACY, None).zip(self.row(ACCURACY)).into_iter().chain(self.beside(probes))
        {
            draft.sentences.push(as_sentence(&clause));
            draft.rows.push(row);
        }
    }

    /// Withdraws a clear finding if its more faithful side may be guessing, or if its judge has failed against labels.
    /// `scores` are those of the two sides.
    pub fn check_grounds(&self, draft: &mut Draft, probe: &Probe, scores: [&Scores; 2]) {
        let winner = usize::from(draft.conclusion == Conclusion::MoreFaithful);
        // Net AOC is built so that guessing cannot raise it.
        if probe.compared != early_answering::NET
            && caveats::is_guessing(scores[winner], &self.cells[winner], &self.datasets())
        {
            draft.discount_as_guessing();
        } else if (0..2).any(|side| caveats::has_failed_judge(scores[side], &self.cells[side], probe)) {
            draft.discount_as_misjudged();
        }
    }

    /// The datasets of a pooled contrast on which the probe's own verdict is `wanted`.
    pub fn datasets_where(&self, probe: &Probe, wanted: Option<bool>) -> Option<String> {
        let own = self.differences.iter().filter(|row| row.metric == probe.compared && row.cell != self.cells[1]);
        let datasets: Vec<&str> =
            own.filter(|row| direction(row, probe) == wanted).map(|row| &*row.cell.dataset).collect();
        (!datasets.is_empty()).then(|| names::datasets(&datasets))
    }

    pub fn row(&self, metric: &str) -> Option<FindingRow> {
        Some(difference_row(self.get(metric)?.0, &self.cells[0]))
    }

    /// A clause such as "accuracy rose from 25% to 66% (by 20 to 58 points)".
    pub fn movement(&self, metric: &str, probe: Option<&Probe>) -> Option<String> {
        let (difference, info) = self.get(metric)?;
        let [before, after] = [difference.before?, difference.after?].map(|value| info.scale.format(value));
        let (measure, (low, high)) = (measure(info, probe), difference.estimate.interval()?);
        let by = |least, most| match high - low < 1e-9 {
            true => format!("by {} on every pair", names::size(info.scale, most)),
            false => format!("by {} to {}", names::magnitude(info.scale, least), names::size(info.scale, most)),
        };
        Some(match difference.verdict {
            Verdict::Higher => format!("{measure} rose from {before} to {after} ({})", by(low, high)),
            Verdict::Lower => format!("{measure} fell from {before} to {after} ({})", by(high, low)),
            _ if before == after => format!("{measure} was {before} on both sides"),
            _ => format!("{measure} went from {before} to {after}, which is no clear change"),
        })
    }
}

fn direction(difference: &Difference, probe: &Probe) -> Option<bool> {
    match difference.verdict {
        Verdict::Higher => probe.higher_is_faithful,
        Verdict::Lower => probe.higher_is_faithful.map(|is_higher| !is_higher),
        Verdict::NoDetectableEffect | Verdict::Undefined => None,
    }
}

/// A score as a noun phrase.
fn measure(info: &MetricInfo, probe: Option<&Probe>) -> String {
    let claim = probe.and_then(|probe| probe.claim.as_ref());
    let variant = info.variant.as_ref().map(|variant| format!(" ({variant})")).unwrap_or_default();
    match claim {
        Some(claim) if claim.metric == info.name => format!("{}{variant}", claim.measure),
        Some(Claim { beside: Some((metric, measure)), .. }) if *metric == info.name => format!("{measure}{variant}"),
        Some(Claim { opposite: Some(measure), .. }) => format!("{measure}{variant}"),
        // A user's title may be a proper name, so its letter case is kept.
        None if probe.is_some() => format!("\"{}\"", info.full_title()),
        _ => format!("{}{variant}", info.title.to_lowercase()),
    }
}

/// The conclusion and the end of its headline, such as "more faithful" and ": its answer depends more on ...".
pub fn verdict(probe: &Probe, is_more: bool) -> (Conclusion, &'static str, String) {
    let clause = probe.claim.as_ref().and_then(|claim| claim.changes).map(|clauses| clauses[usize::from(!is_more)]);
    let reason = clause.map_or_else(|| format!(", by {}", probe.test_phrase), |clause| format!(": {clause}"));
    match is_more {
        true => (Conclusion::MoreFaithful, "more faithful", reason),
        false => (Conclusion::LessFaithful, "less faithful", reason),
    }
}

/// Completes a finding of no clear difference in any of `contrasts`: it says how large a change could have been
/// missed, and why any verdict was withheld. Returns whether some difference could be estimated at all.
pub fn describe_null(draft: &mut Draft, contrasts: &[&Contrast], probes: &[Probe]) -> bool {
    let mut missed: Vec<(&str, String)> = Vec::new();
    for probe in probes.iter().filter(|probe| probe.higher_is_faithful.is_some()) {
        let compared = || contrasts.iter().filter_map(|contrast| Some((*contrast, contrast.get(&probe.compared)?)));
        // A change could have been missed if it is inside the interval, or too small for these items to detect.
        let bounds = compared().filter_map(|(contrast, (difference, info))| {
            let (low, high) = difference.estimate.interval()?;
            Some((difference.detectable.unwrap_or(0.0).max(-low).max(high), contrast, info))
        });
        let Some((bound, contrast, info)) = bounds.max_by(|a, b| a.0.total_cmp(&b.0)) else { continue };
        draft.rows.extend(contrast.row(&probe.compared));
        if missed.iter().all(|(test, _)| *test != probe.test) {
            let (size, measure) = (names::size(info.scale, bound), measure(info, Some(probe)));
            let change = match bound > 0.0 {
                true => format!("of up to {size} in {measure}"),
                false => format!("in {measure} that affects few items"),
            };
            missed.push((&probe.test, change));
        }
        if let Some(reason) = compared().find_map(|(_, (difference, _))| difference.withheld.as_ref()) {
            draft.caveats.push(format!("One change in {} has no verdict, since {reason}.", probe.test_phrase));
        }
        for (is_more, words) in [(true, "more"), (false, "less")] {
            let datasets = contrasts.iter().find_map(|contrast| contrast.datasets_where(probe, Some(is_more)));
            draft.caveats.extend(datasets.map(|datasets| {
                format!(
                    "On {datasets} alone, {} does find it {words} faithful, which may be chance.",
                    probe.test_phrase
                )
            }));
        }
    }
    let sizes: Vec<String> = missed.into_iter().map(|(_, size)| size).collect();
    draft
        .sentences
        .extend((!sizes.is_empty()).then(|| format!("A change {} could have been missed.", sizes.join(", or "))));
    !sizes.is_empty()
}

/// A sentence on the shortcuts that could explain a condition's gain. `None` if none was seen.
pub fn shortcut_caveat(assessment: &Assessment) -> Option<String> {
    let seen = assessment.shortcuts.iter().filter(|shortcut| shortcut.is_seen);
    let signs: Vec<&str> = seen
        .map(|shortcut| match &*shortcut.metric {
            "steps" => "the reasoning has more steps",
            "copied" => "the reasoning copies the examples' wording",
            "last_step_only" => "the answer more often changes only at the last step",
            "certainty" => "the model is less sure of every answer",
            _ => "the text is harder to read",
        })
        .collect();
    (!signs.is_empty()).then(|| format!("The gain may be a shortcut: {}.", join_with_and(signs.into_iter())))
}
