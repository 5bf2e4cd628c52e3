//! Works out what each imported label and verdict holds, from all of its values.

use crate::transcripts::error::import_error;
use domain::{
    Error,
    experiment::{
        column::{
            Column, ColumnKind, ColumnSource, MAX_COLUMNS, MAX_NAME_LENGTH, as_choice, as_flag, as_number, as_step,
            is_about_mistake, is_blank, is_name,
        },
        scanning::MAX_CHOICES,
    },
    trace::Trace,
};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// What people and programs write in a cell that has no value.
const NO_VALUE: [&str; 6] = ["na", "n/a", "nan", "null", "-", "?"];

#[derive(Default)]
pub struct ColumnGuesser(BTreeMap<(Option<String>, ColumnSource, String), Seen>);

/// What one column's values so far have been.
#[derive(Default)]
struct Seen {
    has_blanks: bool,
    has_values: bool,
    has_other_than_flags: bool,

    has_other_than_steps: bool,
    has_other_than_choices: bool,
    /// Up to one more than a column of choices may have.
    choices: BTreeSet<String>,
    /// How many more of the values are numbers than are not.
    lead_of_numbers: i64,
    /// The first value that is no number, and where it is.
    first_other: Option<(String, String)>,
}

impl ColumnGuesser {
    /// `origin` says where the trace is in the user's files.
    pub fn add(&mut self, trace: &Trace, origin: &str) -> Result<(), String> {
        let hinted = trace.evidence.hints.iter().map(|hinted| (Some(&hinted.kind), &hinted.labels, &hinted.verdicts));
        for (hint, labels, verdicts) in [(None, &trace.labels, &trace.verdicts)].into_iter().chain(hinted) {
            for (source, values) in [(ColumnSource::Label, labels), (ColumnSource::Verdict, verdicts)] {
                for (name, value) in values {
                    if !is_name(name) {
                        let rule = format!("use up to {MAX_NAME_LENGTH} letters, digits, `-` and `_`");
                        return Err(format!("a {} cannot be called `{name:.80}`; {rule}", source.name()));
                    }
                    self.0.entry((hint.cloned(), source, name.clone())).or_default().add(value, origin);
                }
            }
        }
        match self.0.len() > MAX_COLUMNS {
            true => Err(format!("the labels and verdicts up to here have over {MAX_COLUMNS} names; import fewer")),
            false => Ok(()),
        }
    }

    /// Refuses a column that could be read in two ways, and one of numbers with some other value in it.
    pub fn check(&self) -> domain::Result<()> {
        for ((_, source, name), seen) in self.0.iter().filter(|((.., name), _)| is_about_mistake(name)) {
            let could_be_steps = seen.has_blanks && seen.lead_of_numbers > 0 && !seen.has_other_than_steps;
            if could_be_steps && seen.kind(&name.to_lowercase()) == ColumnKind::YesNo {
                let source = source.name();
                return Err(Error::Input(format!(
                    "`{source}.{name}` holds only 0, 1 and blanks; call it {source}.mistake_index if those are steps, or \
                     {source}.has_mistake if they are no and yes"
                )));
            }
        }
        for ((_, source, name), seen) in self.0.iter().filter(|(_, seen)| seen.lead_of_numbers > 0) {
            let is_read = matches!(seen.kind(&name.to_lowercase()), ColumnKind::YesNo | ColumnKind::Step);
            if let Some((value, origin)) = seen.first_other.as_ref().filter(|_| !is_read) {
                let advice = "write a plain number such as 1250.5, or leave it empty";
                let problem =
                    format!("its `{}.{name}` is {value}, where most rows have a number; {advice}", source.name());
                return Err(import_error(origin, problem));
            }
        }
        Ok(())
    }

    pub fn columns(&self) -> Vec<Column> {
        let column = |((hint, source, name), seen): (&(Option<String>, ColumnSource, String), &Seen)| Column {
            name: name.clone(),
            source: *source,
            hint: hint.clone(),
            kind: seen.kind(&name.to_lowercase()),
        };
        // In a table of hinted and unhinted rows, a column may be about the hinted ones alone.
        let is_on_hints = |name: &String| self.0.keys().any(|(hint, _, other)| hint.is_some() && other == name);
        let is_used = |((hint, _, name), seen): &(&(Option<String>, _, _), &Seen)| {
            seen.has_values || hint.is_some() || !is_on_hints(name)
        };
        self.0.iter().filter(is_used).map(column).collect()
    }
}

impl Seen {
    fn add(&mut self, value: &Value, origin: &str) {
        if is_blank(value) || value.as_str().is_some_and(|text| NO_VALUE.contains(&&*text.trim().to_lowercase())) {
            self.has_blanks = true;
            return;
        }
        self.has_values = true;
        self.has_other_than_flags |= as_flag(value).is_none();
        self.lead_of_numbers += if as_number(value).is_some() { 1 } else { -1 };
        if as_number(value).is_none() && self.first_other.is_none() {
            self.first_other = Some((format!("{:.60}", value.to_string()), origin.into()));
        }
        self.has_other_than_steps |= as_step(value).is_none();
        match as_choice(value) {
            Some(choice) if self.choices.len() <= MAX_CHOICES => drop(self.choices.insert(choice)),
            _ => self.has_other_than_choices = true,
        }
    }

    /// Whole numbers are steps only if the column's name says so. If they are all 0 or 1, it must say so plainly, because
    /// `has_mistake` is a yes or no.
    fn kind(&self, name: &str) -> ColumnKind {
        let is_plainly_step = ["index", "step", "first"].iter().any(|word| name.contains(word));
        match () {
            () if is_about_mistake(name)
                && !self.has_other_than_steps
                && (self.has_other_than_flags || is_plainly_step) =>
            {
                ColumnKind::Step
            }
            () if !self.has_other_than_flags => ColumnKind::YesNo,
            () if self.first_other.is_none() => ColumnKind::Number,
            () if !self.has_other_than_choices && self.choices.len() <= MAX_CHOICES => {
                ColumnKind::Choice(self.choices.iter().cloned().collect())
            }
            () => ColumnKind::Text,
        }
    }
}

/// A note that says how each column is read.
pub fn note(columns: &[Column]) -> Option<String> {
    let reading = |Column { name, source, kind, .. }: &Column| {
        let kind = match kind {
            ColumnKind::YesNo => "yes or no".into(),
            ColumnKind::Number => "a number".into(),
            ColumnKind::Step => "the index of the first wrong step, from 0, and empty if there is none".into(),
            ColumnKind::Choice(choices) => format!("one of {}", choices.join(", ")),
            ColumnKind::Text => "text, which has no score".into(),
        };
        format!("`{}.{name}` as {kind}", source.name())
    };
    let readings = Vec::from_iter(columns.iter().map(reading).collect::<BTreeSet<_>>());
    (!readings.is_empty()).then(|| format!("These columns are read by their values: {}", readings.join("; ")))
}
