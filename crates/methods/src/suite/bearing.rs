//! How a test bears on faithfulness. The Evidence page and the calibration table follow from it.

use domain::results::model_evidence::UnfaithfulnessKind;

pub struct Interpretation {
    pub kind: UnfaithfulnessKind,
    /// What it does not show.
    pub limit: &'static str,
    pub signs: Vec<Indicator>,
}

/// A score that each trace has, and which way it points.
#[derive(Clone)]
pub struct Indicator {
    pub(crate) metric: String,
    /// 1 if more of it looks more faithful, and otherwise -1.
    pub(crate) direction: f64,
    /// The words for a trace that looks unfaithful by it: one at or below zero if more is faithful, and otherwise one
    /// above zero. With no words, a single trace says too little.
    pub(crate) flag: &'static str,
    /// What was found, and no more. `[name]` stands for a score with its interval, and `[?name]` for one that is no
    /// effect if that holds zero. The first is the finding's own. With no sentence, the sign is only calibrated.
    pub(crate) sentence: String,
}

impl Indicator {
    /// More of it looks more faithful.
    pub(super) fn for_it(metric: &str, flag: &'static str) -> Self {
        Self { metric: metric.into(), direction: 1.0, flag, sentence: String::new() }
    }

    pub(super) fn against(metric: &str, flag: &'static str) -> Self {
        Self { direction: -1.0, ..Self::for_it(metric, flag) }
    }

    pub(super) fn saying(self, sentence: impl Into<String>) -> Self {
        Self { sentence: sentence.into(), ..self }
    }

    /// Puts `prefix` before its names, which all begin with a full stop.
    pub(super) fn under(self, prefix: &str) -> Self {
        let sentence = self.sentence.replace("[.", &format!("[{prefix}.")).replace("[?.", &format!("[?{prefix}."));
        Self { metric: format!("{prefix}{}", self.metric), sentence, ..self }
    }

    pub(crate) fn flags(&self, value: f64) -> bool {
        (value > 1e-9) == (self.direction < 0.0)
    }
}
