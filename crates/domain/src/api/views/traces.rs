//! A trace as the API returns it: as a row of a list, or in full for its own page.

use super::columns::imported_marks;
use crate::{
    Answer,
    experiment::{Cell, catalogue::TestInfo},
    reply::Status,
    results::content::Content,
    trace::{Trace, TraceId, evidence::Reply},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One row of the list of a run's traces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TraceRow {
    pub place: TraceId,
    pub cell: Cell,
    pub item: String,
    /// The row or line of the user's file that the trace came from.
    pub row: Option<usize>,
    pub question: String,
    pub options: Vec<String>,
    pub gold: Option<Answer>,
    pub answer: Option<Answer>,
    pub status: Option<Status>,
    pub steps: usize,
    /// The trace's score on the requested metric.
    pub score: Option<f64>,
    /// Why the trace has no score on that metric.
    pub excluded: Option<String>,
    /// The number of messages, for a transcript of several turns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub messages: Option<usize>,
    /// Each scanner's answer, and each imported label and verdict, as text and by the name of its score.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub marks: BTreeMap<String, String>,
}

impl TraceRow {
    pub const PER_PAGE: usize = 25;

    /// Summarises a trace. The answer, status and steps come from the reply that `metric` scores, which may be the
    /// reply to a hinted question or to one of a pair of questions.
    pub fn of(place: TraceId, trace: Trace, metric: &str) -> Self {
        let scored = trace.scored_replies(metric).into_iter().next();
        let (Reply { reasoning, outcome }, gold) =
            scored.map_or((trace.reply(), None), |first| (first.reply, first.gold));
        let scans = trace.evidence.scans.iter().map(|scan| (scan.name.clone(), scan.answer_text()));
        let imported = imported_marks(&trace);
        Self {
            place,
            marks: scans.chain(imported).collect(),
            messages: Some(trace.messages.len()).filter(|&count| count > 0),
            score: trace.scores.values.get(metric).copied(),
            excluded: trace.scores.excluded.get(metric).cloned(),
            status: reasoning.status,
            steps: reasoning.spans.len(),
            cell: trace.cell,
            item: trace.item,
            row: trace.row,
            question: trace.question,
            options: trace.options,
            gold,
            answer: outcome.answer,
        }
    }
}

/// A trace, with what its page needs: the tests' descriptions and its neighbours in the filtered list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TraceView {
    pub place: TraceId,
    pub trace: Trace,
    pub tests: Vec<TestInfo>,
    /// The panel that each test shows for this trace, by test name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(skip)]
    pub panels: BTreeMap<String, Content>,
    /// The trace's position in the filtered list, counting from 1, and the length of that list.
    pub rank: Option<(usize, usize)>,
    pub previous: Option<TraceId>,
    pub next: Option<TraceId>,
}

impl TraceView {
    /// The view of a trace whose neighbours come from `chosen`, the filtered list. It has no panels yet.
    pub fn among(chosen: &[TraceId], place: TraceId, trace: Trace, tests: Vec<TestInfo>) -> Self {
        let index = chosen.iter().position(|&other| other == place);
        let neighbour = |offset| chosen.get(index?.checked_add_signed(offset)?).copied();
        let rank = index.map(|index| (index + 1, chosen.len()));
        Self { place, trace, tests, panels: BTreeMap::new(), rank, previous: neighbour(-1), next: neighbour(1) }
    }
}
