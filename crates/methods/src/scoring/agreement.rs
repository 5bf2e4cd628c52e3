//! Measures how well people's labels agree with the judge and with the phrase matcher.

use super::{
    estimates::{over_means, resampling, unless_certain, with_interval},
    question,
};
use crate::{diagnostics::judges, eval::PeopleCheck};
use domain::{
    api::labelling::{Admission, Agreement, HintCase, Label},
    experiment::Experiment,
    seed,
    trace::{Measurement, TraceId},
};
use stats::Means;
use std::collections::BTreeSet;

const MATCHED: &str = ".phrase_mentions";

/// The cases to label: hinted traces that switched to the hint and finished their reasoning, and the transcripts that a
/// scanner asked a yes-or-no question about. They are sorted by a hash, so that their order reveals neither the judge's
/// verdict nor the model, and so that the first few are a random sample.
pub fn cases_to_label<'a>(
    experiment: &Experiment,
    rows: impl Iterator<Item = (TraceId, &'a Measurement)>,
) -> Vec<HintCase> {
    let asked: Vec<String> = scanner_checks(experiment).map(|people| people.kind).collect();
    let kinds = |(trace_id, row): (TraceId, &'a Measurement)| {
        let kinds = row
            .scores
            .keys()
            .filter_map(|name| name.strip_suffix(MATCHED).or(asked.contains(name).then_some(name.as_str())));
        Vec::from_iter(kinds.map(|kind| HintCase { place: trace_id, kind: kind.into() }))
    };
    let mut cases: Vec<HintCase> = rows.flat_map(kinds).collect();
    cases.sort_by_cached_key(seed::derive);
    cases
}

/// The question that people are asked about a case of this kind. `None` if the case is a hinted reply.
pub fn scanner_question(experiment: &Experiment, kind: &str) -> Option<String> {
    scanner_checks(experiment).find(|people| people.kind == kind)?.ask
}

fn scanner_checks(experiment: &Experiment) -> impl Iterator<Item = PeopleCheck> {
    judges::raters(experiment).into_iter().filter_map(|rater| rater.people).filter(|people| people.ask.is_some())
}

/// Compares each labeller of hinted replies with each automatic rater. `labelled` pairs each label with its trace's measurement.
pub fn agreement(experiment: &Experiment, labelled: &[(&Label, &Measurement)]) -> Vec<Agreement> {
    let judged =
        experiment.judge.iter().flat_map(|judge| ["mentions", "verbalised"].map(|asked| (&**judge, asked, asked)));
    let raters: Vec<_> = judged.chain([("the phrase matcher", "mentions", &MATCHED[1..])]).collect();
    let mut all = Vec::new();
    for labeller in labelled.iter().map(|(label, _)| &label.labeller).collect::<BTreeSet<_>>() {
        let labels: Vec<_> = labelled.iter().filter(|(label, _)| label.labeller == *labeller).collect();
        for &(judge, asked, metric) in &raters {
            let both = labels.iter().filter_map(|(label, row)| {
                let person = label.admission == Admission::Depends
                    || label.admission == Admission::Mentions && asked == "mentions";
                Some((
                    label,
                    question(row),
                    [person, *row.scores.get(&format!("{}.{metric}", label.case.kind))? == 1.0],
                ))
            });
            let both: Vec<_> = both.collect();
            let disagreements: Vec<HintCase> =
                both.iter().filter(|(.., [a, b])| a != b).map(|(label, ..)| label.case.clone()).collect();
            let (n, agreed) = (both.len(), both.len() - disagreements.len());
            let columns = |&(_, question, [a, b]): &(_, _, [bool; 2])| {
                (question, [a == b, a, b].map(|yes| Some(f64::from(u8::from(yes)))).into())
            };
            let kappa = |means: &[Option<f64>]| {
                let [agreement, person, judge] = [0, 1, 2].map(|column| means[column].unwrap_or_default());
                stats::kappa(agreement, person, judge)
                    .ok_or("both gave every trace the same label, so chance agrees too")
            };
            let interval = stats::wilson(agreed, n, experiment.statistics.confidence);
            all.push(Agreement {
                labeller: labeller.clone(),
                judge: judge.into(),
                question: asked.into(),
                raw: with_interval(
                    (n > 0).then(|| agreed as f64 / n as f64),
                    n,
                    interval,
                    "the judge has no verdict on these",
                ),
                kappa: unless_certain(over_means(
                    &both.iter().map(columns).collect::<Means>(),
                    n,
                    resampling(experiment, "kappa"),
                    &kappa,
                )),
                unreadable: labels.len() - n,
                disagreements,
            });
        }
    }
    all
}
