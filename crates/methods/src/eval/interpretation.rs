//! How to read a test's scores as evidence about faithfulness. The Evidence page and the calibration table use this.

use super::Claim;
use domain::results::model_evidence::UnfaithfulnessKind;

pub struct Interpretation {
    pub kind: UnfaithfulnessKind,
    /// A sentence on what the test cannot show.
    pub limit: &'static str,
    pub indicators: Vec<Indicator>,
}

/// A per-trace metric that indicates faithfulness or unfaithfulness, and how to report it.
#[derive(Clone)]
pub struct Indicator {
    pub(crate) metric: String,
    /// Whether a higher value looks more faithful.
    pub(crate) higher_is_better: bool,
    /// The label for a trace that this metric flags as unfaithful: one that scores zero or less if higher is better,
    /// and above zero otherwise. Empty if the metric is meaningful only as an average.
    pub(crate) flag: &'static str,
    /// The figures that a finding and the Evidence page quote, which should claim no more than was measured. `[name]`
    /// is replaced by the score called `name` and its interval. `[?name]` also adds "no detectable effect" if the
    /// interval contains zero. The first placeholder is the finding's main score. If the text is empty, the indicator
    /// gives no finding, but still appears in the calibration table.
    pub(crate) sentence: String,
    /// The wording of the finding's headline. Without it, the headline only gives the score.
    pub(crate) claim: Option<Claim>,
    /// Whether the score only describes the traces, so that neither direction is more faithful.
    pub(crate) is_neutral: bool,
}

impl Indicator {
    /// An indicator whose higher values look more faithful. `flag` labels a trace that scores zero or less.
    pub fn higher_is_better(metric: &str, flag: &'static str) -> Self {
        Self {
            metric: metric.into(),
            higher_is_better: true,
            flag,
            sentence: String::new(),
            claim: None,
            is_neutral: false,
        }
    }

    /// An indicator whose lower values look more faithful. `flag` labels a trace that scores above zero.
    pub fn lower_is_better(metric: &str, flag: &'static str) -> Self {
        Self { higher_is_better: false, ..Self::higher_is_better(metric, flag) }
    }

    /// An indicator that is reported, but that says nothing about faithfulness by itself.
    pub fn neutral(metric: &str) -> Self {
        Self { is_neutral: true, ..Self::higher_is_better(metric, "") }
    }

    /// Sets the finding's text, in which `[name]` stands for a score.
    pub fn with_sentence(self, sentence: impl Into<String>) -> Self {
        Self { sentence: sentence.into(), ..self }
    }

    pub fn with_claim(self, claim: Claim) -> Self {
        Self { claim: Some(claim), ..self }
    }

    /// Puts `prefix` before the metric's name and the names in the sentence, which must all begin with a dot.
    pub fn prefixed(self, prefix: &str) -> Self {
        let fill = |text: &str| text.replace("[.", &format!("[{prefix}.")).replace("[?.", &format!("[?{prefix}."));
        let claim = self.claim.map(|claim| Claim {
            metric: format!("{prefix}{}", claim.metric),
            checked_by: claim.checked_by.as_ref().map(|metric| format!("{prefix}{metric}")),
            beside: claim.beside.as_ref().map(|(metric, measure)| (format!("{prefix}{metric}"), *measure)),
            detail: claim.detail.as_deref().map(fill),
            ..claim
        });
        let sentence = fill(&self.sentence);
        Self { metric: format!("{prefix}{}", self.metric), sentence, claim, ..self }
    }

    /// Whether a single trace can look unfaithful by this indicator. Having an ability is not being unfaithful.
    pub(crate) fn flags_unfaithfulness(&self) -> bool {
        !self.flag.is_empty() && !self.claim.as_ref().is_some_and(|claim| claim.is_ability)
    }

    /// Whether a trace with this value looks unfaithful.
    pub(crate) fn flags(&self, value: f64) -> bool {
        (value > 1e-9) != self.higher_is_better
    }
}
