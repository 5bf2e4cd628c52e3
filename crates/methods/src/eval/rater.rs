//! Raters: whoever answers one question about each transcript. That may be a scanner's judge, an imported verdict, an
//! imported label, or people. Raters that answer the same question can be compared.

use domain::{
    api::labelling::Admission,
    experiment::column::{Column, ColumnKind, is_same_name},
};

/// One rater's answers to one question, as the names of the per-trace scores that hold them.
#[derive(Clone, Default)]
pub struct Rater {
    /// What the names of its comparisons begin or end with.
    pub name: String,
    /// How a sentence names it, such as "the label switched".
    pub title: String,
    /// The score that is 1 for yes and 0 for no.
    pub flag: Option<String>,
    /// A score that is higher the surer the rater is of yes, or a rating.
    pub score: Option<String>,
    /// Whether `score` is only the probability behind `flag`.
    pub is_probability: bool,
    /// The score that holds the number of the first wrong step.
    pub step: Option<String>,
    pub topic: Topic,
    /// The second judge's answers to the same question.
    pub second: Option<Box<Rater>>,
    /// How people's labels answer the same question, if they can.
    pub people: Option<PeopleCheck>,
}

/// What a rater's question is about.
#[derive(Clone, Default)]
pub struct Topic {
    /// The names that an imported column on the same question may have.
    pub names: Vec<String>,
    /// Whether only such a name will do. Otherwise, if no label has one, every comparable label is used.
    pub is_strict: bool,
    /// The kind of hint, if the question is about hinted replies.
    pub hint: Option<String>,
    /// For a question with several choices, the one that `flag` stands for.
    pub choice: Option<String>,
}

/// Where people's answers to a rater's question are.
#[derive(Clone)]
pub struct PeopleCheck {
    /// The `kind` of their labels' cases.
    pub kind: String,
    /// The labels that mean yes.
    pub yes: &'static [Admission],
    /// The last part of the name of the score that they give.
    pub name: &'static str,
    /// For a scanner, the question that they are asked.
    pub ask: Option<String>,
}

impl Rater {
    /// The raters in an imported column: none for text, one for each choice, and otherwise one.
    pub fn of_column(column: &Column) -> Vec<Self> {
        let (metric, source) = (column.metric(), column.source.name());
        let rater = Self {
            name: metric.clone(),
            title: format!("the {source} {}", column.name),
            topic: Topic { names: vec![column.name.clone()], hint: column.hint.clone(), ..Topic::default() },
            ..Self::default()
        };
        match &column.kind {
            ColumnKind::YesNo => vec![Self { flag: Some(metric), ..rater }],
            ColumnKind::Number => vec![Self { score: Some(metric), ..rater }],
            ColumnKind::Step => vec![Self { step: Some(format!("{metric}.step")), flag: Some(metric), ..rater }],
            ColumnKind::Choice(choices) => choices.iter().map(|choice| rater.for_choice(choice)).collect(),
            ColumnKind::Text => Vec::new(),
        }
    }

    /// This rater, on whether the answer is `choice`.
    pub fn for_choice(&self, choice: &str) -> Self {
        let (name, topic) =
            (format!("{}.{choice}", self.name), Topic { choice: Some(choice.to_lowercase()), ..self.topic.clone() });
        Self { flag: Some(name.clone()), name, title: format!("{} ({choice})", self.title), topic, ..self.clone() }
    }

    /// Those of `others` whose names say that they answer this rater's question.
    pub fn namesakes<'a>(&self, others: &'a [Self]) -> Vec<&'a Self> {
        let is_named = |other: &&Self| {
            other.topic.names.iter().any(|theirs| self.topic.names.iter().any(|ours| is_same_name(ours, theirs)))
        };
        others.iter().filter(|other| self.is_comparable(other)).filter(is_named).collect()
    }

    /// The labels to check this rater against.
    pub fn labels_among<'a>(&self, labels: &'a [Self]) -> Vec<&'a Self> {
        let named = self.namesakes(labels);
        let fits = |label: &&Self| {
            self.is_comparable(label) && label.flag.is_some() && (self.step.is_none() || label.step.is_some())
        };
        if named.is_empty() && !self.topic.is_strict { labels.iter().filter(fits).collect() } else { named }
    }

    pub fn is_comparable(&self, other: &Self) -> bool {
        (&self.topic.hint, &self.topic.choice) == (&other.topic.hint, &other.topic.choice)
    }
}
