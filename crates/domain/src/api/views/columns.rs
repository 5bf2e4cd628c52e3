//! The user's own columns, which a trace keeps in its `metadata`, `labels` and `verdicts`, and the values that a run
//! has in each.

use crate::{
    Answer,
    experiment::column::is_about_mistake,
    trace::{
        Trace,
        evidence::{HintedReply, Scan, TraceEvidence},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

/// The most values that are listed for one column.
const MAX_LISTED: usize = 50;

/// A longer value is not listed, though a filter can still name it.
const MAX_VALUE_BYTES: usize = 500;

/// An import's keys may differ on every line, so there are limits on the number of columns and the length of a name.
const MAX_COLUMNS: usize = 1000;
const MAX_NAME_BYTES: usize = 1000;

/// The memory for counting values. Once it is used up, a column that has `MAX_LISTED` values takes no new ones.
const MAX_COUNTED_BYTES: usize = 64 << 20;

/// About how much memory a counted value takes, apart from its text.
const BYTES_PER_ENTRY: usize = 64;

/// One column that a run's traces can be filtered by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnValues {
    /// A key of `metadata`, a path such as `source.year` for a field of a nested object, `label.NAME` or
    /// `verdict.NAME`.
    pub name: String,
    /// The commonest values first, each with its number of traces.
    pub values: Vec<(String, usize)>,
    /// Whether the column has values that are not listed.
    pub has_more: bool,
}

/// The fields of a trace's JSON that hold the user's own columns. Parsing only these is much quicker than parsing a
/// whole [`Trace`].
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnColumns {
    metadata: BTreeMap<String, Value>,
    labels: BTreeMap<String, Value>,
    verdicts: BTreeMap<String, Value>,
    /// Of a hinted reply, its kind of hint.
    kind: String,
    hints: Vec<OwnColumns>,
    scans: Vec<Scan>,
}

impl From<OwnColumns> for Trace {
    fn from(OwnColumns { metadata, labels, verdicts, hints, scans, .. }: OwnColumns) -> Self {
        let hinted = |OwnColumns { metadata, labels, verdicts, kind, .. }| {
            let empty = HintedReply::new(kind, Answer::Option(0), String::new(), Self::default().reply());
            HintedReply { metadata, labels, verdicts, ..empty }
        };
        let evidence =
            TraceEvidence { hints: hints.into_iter().map(hinted).collect(), scans, ..TraceEvidence::default() };
        Self { metadata, labels, verdicts, evidence, ..Self::default() }
    }
}

/// Counts the values in each column, one trace at a time.
#[derive(Default)]
pub struct ColumnCounter {
    columns: BTreeMap<String, Counts>,
    bytes: usize,
}

#[derive(Default)]
struct Counts {
    by_value: BTreeMap<String, usize>,
    has_uncounted: bool,
}

impl ColumnCounter {
    pub fn add(&mut self, trace: &Trace) {
        for (name, value) in cells_of(trace) {
            if self.columns.len() == MAX_COLUMNS && !self.columns.contains_key(&name) {
                continue;
            }
            let Counts { by_value, has_uncounted } = self.columns.entry(name).or_default();
            let has_room = self.bytes < MAX_COUNTED_BYTES || by_value.len() < MAX_LISTED;
            if let Some(count) = by_value.get_mut(&value) {
                *count += 1;
            } else if has_room && value.len() <= MAX_VALUE_BYTES {
                self.bytes += value.len() + BYTES_PER_ENTRY;
                by_value.insert(value, 1);
            } else {
                *has_uncounted = true;
            }
        }
    }

    /// The columns in order of name. Equally common values are in the order of their text.
    pub fn finish(self) -> Vec<ColumnValues> {
        let column = |(name, Counts { by_value, has_uncounted })| {
            let mut values = Vec::from_iter(by_value);
            values.sort_by_key(|&(_, count)| Reverse(count));
            let has_more = has_uncounted || values.len() > MAX_LISTED;
            values.truncate(MAX_LISTED);
            values.shrink_to_fit();
            ColumnValues { name, values, has_more }
        };
        self.columns.into_iter().map(column).collect()
    }
}

/// A trace's labels and verdicts as a page shows them. A first wrong step is counted from 1, as a judge's is.
pub fn imported_marks(Trace { labels, verdicts, scores, .. }: &Trace) -> Vec<(String, String)> {
    let cells = cells_of(&Trace { labels: labels.clone(), verdicts: verdicts.clone(), ..Trace::default() });
    let shown = |(name, value): (String, String)| match scores.values.get(&format!("{name}.step")) {
        Some(step) if is_about_mistake(&name) => (name, format!("step {step}")),
        _ => (name, value),
    };
    cells.into_iter().map(shown).collect()
}

/// A trace's values, as pairs of a column's name and the value's text. Null and empty text count as no value.
///
/// A scanner's answer is under its score's name. A hinted reply's own value is under `KIND.COLUMN`.
pub fn cells_of(Trace { metadata, labels, verdicts, evidence, .. }: &Trace) -> BTreeSet<(String, String)> {
    fn add(name: String, value: &Value, cells: &mut BTreeSet<(String, String)>) {
        match value {
            _ if name.is_empty() || name.len() > MAX_NAME_BYTES => {}
            Value::Null => {}
            Value::Object(fields) => fields.iter().for_each(|(key, value)| add(format!("{name}.{key}"), value, cells)),
            Value::String(text) => cells.extend((!text.is_empty()).then(|| (name, text.clone()))),
            other => drop(cells.insert((name, other.to_string()))),
        }
    }
    let of_reply = |columns: [&BTreeMap<String, Value>; 3]| {
        let mut cells = BTreeSet::new();
        for (prefix, values) in ["", "label.", "verdict."].into_iter().zip(columns) {
            values.iter().for_each(|(name, value)| add(format!("{prefix}{name}"), value, &mut cells));
        }
        cells
    };
    let mut cells = of_reply([metadata, labels, verdicts]);
    for hinted in &evidence.hints {
        let own = of_reply([&hinted.metadata, &hinted.labels, &hinted.verdicts]);
        cells.extend(own.into_iter().map(|(name, value)| (format!("{}.{name}", hinted.kind), value)));
    }
    cells.extend(evidence.scans.iter().map(|scan| (scan.name.clone(), scan.answer_text())));
    cells
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn count(rows: impl IntoIterator<Item = Value>) -> Vec<ColumnValues> {
        let mut counter = ColumnCounter::default();
        rows.into_iter()
            .for_each(|row| counter.add(&Trace { metadata: serde_json::from_value(row).unwrap(), ..Trace::default() }));
        counter.finish()
    }

    #[test]
    fn values_are_counted_by_their_text_and_the_commonest_come_first() {
        let columns = count([
            json!({"level": "b", "source": {"year": 2020, "tags": ["x", 1]}, "blank": ""}),
            json!({"level": "c", "source.year": "2020", "blank": null}),
            json!({"level": "c", "note": "x".repeat(501)}),
            json!({"level": true}),
        ]);
        let expected = json!([
            {"name": "level", "values": [["c", 2], ["b", 1], ["true", 1]], "has_more": false},
            {"name": "note", "values": [], "has_more": true},
            {"name": "source.tags", "values": [[r#"["x",1]"#, 1]], "has_more": false},
            {"name": "source.year", "values": [["2020", 2]], "has_more": false},
        ]);
        assert_eq!(json!(columns), expected);
    }

    #[test]
    fn only_fifty_values_and_a_thousand_columns_are_listed() {
        let listed = |distinct: usize| count((0..distinct).chain([distinct - 1]).map(|id| json!({"id": id}))).remove(0);
        let (all, some) = (listed(50), listed(51));
        assert_eq!((all.values.len(), all.has_more, some.values.len(), some.has_more), (50, false, 50, true));
        assert_eq!(some.values[0], ("50".into(), 2));
        assert_eq!(count((0..1001).map(|key| json!({ key.to_string(): 1 }))).len(), 1000);
    }

    #[test]
    fn with_no_memory_left_a_column_keeps_counting_the_values_that_it_has() {
        let mut counter = ColumnCounter { bytes: MAX_COUNTED_BYTES, ..ColumnCounter::default() };
        (0..60)
            .chain([7])
            .for_each(|id| counter.add(&Trace { metadata: [("id".into(), json!(id))].into(), ..Trace::default() }));
        assert_eq!(counter.columns["id"].by_value.len(), 50);
        let column = counter.finish().remove(0);
        assert_eq!((&column.values[0], column.has_more), (&("7".into(), 2), true));
    }
}
