//! A finding while it is being written. [`finish`] pools the drafts that say the same thing, and ranks them.

use domain::{
    experiment::Cell,
    humanize::{as_sentence, join_with_and},
    results::{
        finding::{Conclusion, Finding, FindingRow},
        report::{Difference, MetricRow},
    },
    trace::TraceId,
};

/// A finding names at most this many of the results that agree with it.
const MAX_AGREEING: usize = 4;

pub struct Draft {
    pub subject: String,
    pub headline: String,
    pub sentences: Vec<String>,
    pub caveats: Vec<String>,
    pub conclusion: Conclusion,
    pub test: String,
    pub rows: Vec<FindingRow>,
    pub run: Option<String>,
    pub chart: &'static str,
    pub typical: Option<TraceId>,
    /// `None` if the draft must stay a finding of its own.
    pub summary: Option<Summary>,
}

/// What an earlier finding with the same headline says of a result, such as "metadata on sums, at 3% (1% to 9%)".
pub struct Summary {
    pub variant: Option<String>,
    pub datasets: String,
    pub figure: Option<String>,
}

impl Summary {
    /// The words for this result, in a finding that is about `first`.
    fn after(&self, first: &Self) -> String {
        let Self { variant, datasets, figure } = self;
        let name = match variant {
            Some(variant) if *datasets == first.datasets => variant.clone(),
            Some(variant) => format!("{variant} on {datasets}"),
            None => datasets.clone(),
        };
        figure.as_ref().map_or_else(|| name.clone(), |figure| format!("{name}, at {figure}"))
    }
}

impl Draft {
    pub fn new(subject: String, conclusion: Conclusion, headline: &str, test: &str) -> Self {
        Self {
            subject,
            headline: as_sentence(headline),
            sentences: Vec::new(),
            caveats: Vec::new(),
            conclusion,
            test: test.into(),
            rows: Vec::new(),
            run: None,
            chart: "",
            typical: None,
            summary: None,
        }
    }

    /// Withdraws the conclusion, because the side that looks faithful may be guessing. A model that guesses changes its
    /// answer at every edit, which a test would take for faithfulness.
    pub fn discount_as_guessing(&mut self) {
        self.withdraw("accuracy is at chance, so this is no evidence of faithfulness");
    }

    pub fn discount_as_misjudged(&mut self) {
        self.withdraw("the judge hardly agrees with the labels, so this says little about the model");
    }

    /// Makes the finding inconclusive, and gives the reason in its headline, where no reader can miss it.
    pub fn withdraw(&mut self, reason: &str) {
        self.headline = format!("{} But {reason}.", self.headline);
        self.conclusion = Conclusion::Inconclusive;
    }

    /// Whether the two drafts draw the same conclusion from the same test, about the same model and condition.
    fn agrees_with(&self, other: &Self) -> bool {
        let arm = |draft: &Self| draft.rows.first().map(|row| (row.cell.model.clone(), row.cell.condition.clone()));
        self.summary.is_some()
            && other.summary.is_some()
            && (&self.headline, self.conclusion, &self.test) == (&other.headline, other.conclusion, &other.test)
            && arm(self) == arm(other)
    }
}

pub fn score_row(row: &MetricRow) -> FindingRow {
    FindingRow { cell: row.cell.clone(), metric: row.metric.clone(), estimate: row.estimate.clone(), against: None }
}

pub fn difference_row(Difference { cell, metric, estimate, .. }: &Difference, against: &Cell) -> FindingRow {
    let against = Some(against.clone());
    FindingRow { cell: cell.clone(), metric: metric.clone(), estimate: estimate.clone(), against }
}

/// Pools the drafts that agree, and puts the clearest conclusions first.
pub fn finish(drafts: Vec<Draft>) -> Vec<Finding> {
    let mut groups: Vec<(Draft, Vec<Draft>)> = Vec::new();
    for draft in drafts {
        match groups.iter_mut().find(|(first, _)| first.agrees_with(&draft)) {
            Some((_, others)) => others.push(draft),
            None => groups.push((draft, Vec::new())),
        }
    }
    groups.sort_by_key(|(first, _)| first.conclusion);
    // If variants of one test reach different headlines, the later headlines must say which variants they are about.
    for index in 1..groups.len() {
        let (earlier, [(first, others), ..]) = groups.split_at_mut(index) else { continue };
        let is_rival = |(other, _): &(Draft, _)| (&other.test, &other.subject) == (&first.test, &first.subject);
        let variants = [&*first].into_iter().chain(&*others);
        let variants: Vec<&str> = variants.filter_map(|draft| draft.summary.as_ref()?.variant.as_deref()).collect();
        if !variants.is_empty() && earlier.iter().any(is_rival) {
            first.headline = format!("For {}: {}", join_with_and(variants.into_iter()), first.headline);
        }
    }
    groups.into_iter().map(|(first, others)| pooled(first, others)).collect()
}

fn pooled(mut draft: Draft, others: Vec<Draft>) -> Finding {
    let summary = |other: &Draft| Some(other.summary.as_ref()?.after(draft.summary.as_ref()?));
    let named: Vec<String> = others.iter().filter_map(summary).take(MAX_AGREEING).collect();
    if !named.is_empty() {
        let more = Some(others.len() - named.len()).filter(|&more| more > 0).map(|more| format!("; and {more} more"));
        draft.sentences.push(format!("The same holds for {}{}.", named.join("; "), more.unwrap_or_default()));
    }
    for other in others {
        let new: Vec<String> = other.caveats.into_iter().filter(|caveat| !draft.caveats.contains(caveat)).collect();
        draft.caveats.extend(new);
        draft.rows.extend(other.rows.into_iter().take(1));
    }
    let Draft { subject, headline, sentences, caveats, conclusion, test, rows, run, chart, typical, .. } = draft;
    let (detail, chart) = (sentences.join(" "), chart.into());
    let parts = [format!("{subject}: {headline}"), detail.clone()].into_iter().chain(caveats.iter().cloned());
    let text = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ");
    Finding { text, subject, headline, detail, caveats, conclusion, test, rows, run, chart, typical }
}
