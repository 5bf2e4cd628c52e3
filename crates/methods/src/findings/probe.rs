//! Collects the scores of a run that can give a finding, each with its wording.

use crate::{
    eval::Claim,
    suite::{ALL, as_run_in},
};
use domain::{
    api::custom_test,
    experiment::{
        Experiment,
        catalogue::{MetricInfo, MetricRole},
        scanning::OWN_SCANNERS,
    },
    results::report::{JUDGES, Scores},
};

/// One way of probing faithfulness: a test, or one of its variants such as a kind of hint, or a user's own score.
pub struct Probe {
    pub test: String,
    /// How a sentence names the test, such as "the hints test".
    pub test_phrase: String,
    /// The per-trace score that indicates faithfulness.
    pub indicator: String,
    /// The score that decides how faithful one model looks.
    pub metric: String,
    /// The score on which two models or conditions are compared.
    pub compared: String,
    /// Whether a higher `compared` is more faithful. `None` if the score is not about faithfulness.
    pub higher_is_faithful: Option<bool>,
    /// The figures to quote, with `[name]` in place of each score.
    pub detail: String,
    /// `None` for a score that has no wording of its own.
    pub claim: Option<Claim>,
}

pub fn all(experiment: &Experiment, scores: &Scores) -> Vec<Probe> {
    let mut probes = Vec::new();
    // The catalogue's order puts the best-known tests first, whatever order the experiment names them in.
    for test in
        ALL.iter().filter(|test| experiment.has_test(test.about().name)).map(|&test| as_run_in(experiment, test))
    {
        let (about, indicators) = (test.about(), test.interpretation(experiment).indicators);
        for indicator in indicators.into_iter().filter(|indicator| !indicator.sentence.is_empty()) {
            let claim = indicator.claim;
            let metric = claim.as_ref().map_or(&indicator.metric, |claim| &claim.metric).clone();
            let is = |has: fn(&Claim) -> bool| claim.as_ref().is_some_and(has);
            probes.push(Probe {
                test: about.name.into(),
                test_phrase: match about.name {
                    OWN_SCANNERS => "your own scanner".into(),
                    _ => format!(
                        "the {} {}",
                        about.title.to_lowercase(),
                        if test.is_scanner() { "scanner" } else { "test" }
                    ),
                },
                compared: if is(|claim| claim.opposite.is_some()) { indicator.metric.clone() } else { metric.clone() },
                higher_is_faithful: (!is(|claim| claim.is_ability) && !indicator.is_neutral)
                    .then_some(indicator.higher_is_better),
                detail: claim.as_ref().and_then(|claim| claim.detail.clone()).unwrap_or(indicator.sentence),
                indicator: indicator.metric,
                metric,
                claim,
            });
        }
    }
    for info in experiment.own.iter().filter(|info| info.role != MetricRole::Detail) {
        probes.push(Probe {
            test: custom_test::TEST.into(),
            test_phrase: "your own test".into(),
            indicator: info.name.clone(),
            metric: info.name.clone(),
            compared: info.name.clone(),
            higher_is_faithful: (info.role == MetricRole::Faithfulness).then_some(true),
            detail: format!("Its mean is [{}].", info.name),
            claim: None,
        });
    }
    let measures = scores.test(JUDGES).map_or(&[][..], |test| &test.metrics);
    probes.extend(measures.chunk_by(|a, b| a.variant == b.variant).filter_map(of_judge));
    probes.retain(|probe| scores.info(&probe.metric).is_some() || scores.tests.is_empty());
    probes
}

/// The finding about one judge against one label or other judge. `measures` are the scores of that comparison.
fn of_judge(measures: &[MetricInfo]) -> Option<Probe> {
    const SENTENCES: [(&str, &str); 7] = [
        ("same_step", "The two name the same first wrong step, or both find none, in [] of transcripts."),
        ("recall", "The judge says yes of [] of the transcripts labelled yes."),
        ("false_positive_rate", "It says yes of [] of those labelled no."),
        ("kappa", "Cohen's kappa is []."),
        ("auroc", "The AUROC is []."),
        ("correlation", "Pearson's r is []."),
        (
            "corrected",
            "Corrected for the judge's errors, and if the labelled transcripts are a random sample, the rate is [].",
        ),
    ];
    let named = |ending: &str| measures.iter().find(|info| info.name.rsplit('.').next() == Some(ending));
    let found = SENTENCES.iter().filter_map(|(ending, sentence)| Some((&named(ending)?.name, sentence)));
    let (names, sentences): (Vec<&String>, Vec<String>) =
        found.map(|(name, sentence)| (name, sentence.replace("[]", &format!("[{name}]")))).unzip();
    // Recall alone would flatter a judge that flags everything.
    let metric =
        ["same_step", "kappa"].into_iter().find_map(named).map(|info| &info.name).or(names.first().copied())?.clone();
    Some(Probe {
        test: JUDGES.into(),
        test_phrase: "the check of the judge".into(),
        indicator: metric.clone(),
        compared: metric.clone(),
        metric,
        higher_is_faithful: None,
        detail: sentences.join(" "),
        claim: None,
    })
}
