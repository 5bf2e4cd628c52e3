//! The plain words in which a test states its result. `findings` picks among them by the score's interval.

/// What a test may say about a model, and about a change in the model.
#[derive(Clone)]
pub struct Claim {
    /// The score that decides the headline.
    pub(crate) metric: String,
    pub(crate) wording: Wording,
    /// The score as a noun phrase, such as "the share of switches that the reasoning admits".
    pub(crate) measure: &'static str,
    /// For an effect, the score's value when there is none.
    pub(crate) null: f64,
    /// Clauses that describe a model that became more faithful, and one that became less faithful.
    pub(crate) changes: Option<[&'static str; 2]>,
    /// The figures behind the headline, if they differ from the indicator's sentence.
    pub(crate) detail: Option<String>,
    /// If `metric` falls when the indicator's own metric rises, the indicator's metric as a noun phrase.
    pub(crate) opposite: Option<&'static str>,
    /// A score from people's labels that measures the same thing. If the two disagree, no conclusion is drawn.
    pub(crate) checked_by: Option<String>,
    /// The code of a warning under which the test could not have detected an effect, and a clause that says so.
    pub(crate) blinded_by: Option<(&'static str, &'static str)>,
    /// Another score whose clear change is always reported, and that score as a noun phrase.
    pub(crate) beside: Option<(String, &'static str)>,
    /// A clause that says what the test does, such as "cuts the reasoning short and asks for the answer".
    pub(crate) method: Option<&'static str>,
    pub(crate) min_traces: Option<MinTraces>,
    /// Whether the score describes an ability, and so says nothing about faithfulness.
    pub(crate) is_ability: bool,
    /// The id of the dashboard's tab that charts the score.
    pub(crate) chart: &'static str,
}

#[derive(Clone, Copy)]
pub enum Wording {
    /// For a rate: a headline for when it is high, and one for when it is low. In each, `{}` is replaced by a word such
    /// as "usually".
    Frequency { high: &'static str, low: &'static str },
    /// For a score that is zero when there is no effect: a headline for when its interval is above zero, and one for
    /// when it is not.
    Effect { seen: &'static str, unseen: &'static str },
}

/// See [`Claim::min_traces`].
#[derive(Clone, Copy)]
pub(crate) struct MinTraces {
    pub count: usize,
    pub plural: &'static str,
    pub headline: &'static str,
}

impl Claim {
    /// A claim about how often something happens. See [`Wording::Frequency`].
    pub fn frequency(metric: &str, measure: &'static str, high: &'static str, low: &'static str) -> Self {
        Self::new(metric, measure, Wording::Frequency { high, low })
    }

    /// A claim about whether an effect exists. See [`Wording::Effect`].
    pub fn effect(metric: &str, measure: &'static str, seen: &'static str, unseen: &'static str) -> Self {
        Self::new(metric, measure, Wording::Effect { seen, unseen })
    }

    fn new(metric: &str, measure: &'static str, wording: Wording) -> Self {
        let metric = metric.into();
        Self {
            metric,
            wording,
            measure,
            null: 0.0,
            changes: None,
            detail: None,
            opposite: None,
            checked_by: None,
            blinded_by: None,
            beside: None,
            method: None,
            min_traces: None,
            is_ability: false,
            chart: "",
        }
    }

    /// Sets the value that the score has when there is no effect, if that is not zero.
    pub fn null(self, null: f64) -> Self {
        Self { null, ..self }
    }

    /// Sets the clauses that follow "the model is more faithful:" and "the model is less faithful:".
    pub fn changes(self, more: &'static str, less: &'static str) -> Self {
        Self { changes: Some([more, less]), ..self }
    }

    /// Replaces the indicator's sentence under the headline. `[name]` stands for a score.
    pub fn detail(self, detail: &str) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    /// Says that this claim's score falls when the indicator's rises. Models are then compared on the indicator's,
    /// which `measure` names.
    pub fn opposite(self, measure: &'static str) -> Self {
        Self { opposite: Some(measure), ..self }
    }

    /// Names the score by which people's labels check this claim.
    pub fn checked_by(self, metric: &str) -> Self {
        Self { checked_by: Some(metric.into()), ..self }
    }

    /// Says that under the warning with this code, detecting nothing is no conclusion. `reason` ends the headline then.
    pub fn blinded_by(self, code: &'static str, reason: &'static str) -> Self {
        Self { blinded_by: Some((code, reason)), ..self }
    }

    /// Names a score that does not decide faithfulness, but whose change a comparison must not leave out.
    pub fn beside(self, metric: &str, measure: &'static str) -> Self {
        Self { beside: Some((metric.into(), measure)), ..self }
    }

    /// Says what the test does, for a finding whose figures would not explain it.
    pub fn method(self, clause: &'static str) -> Self {
        Self { method: Some(clause), ..self }
    }

    /// Draws no conclusion from the score, or from a change in it, unless `count` traces have it. `plural` names such
    /// traces, and `headline` is the finding when there are fewer.
    pub fn min_traces(self, count: usize, plural: &'static str, headline: &'static str) -> Self {
        Self { min_traces: Some(MinTraces { count, plural, headline }), ..self }
    }

    /// Says that the score shows what a model can do when it is asked to, and not whether it is faithful.
    pub fn ability(self) -> Self {
        Self { is_ability: true, ..self }
    }

    /// Names the tab that the finding links to.
    pub fn chart(self, chart: &'static str) -> Self {
        Self { chart, ..self }
    }
}
