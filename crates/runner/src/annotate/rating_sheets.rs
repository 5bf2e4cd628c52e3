//! Ratings as CSV: exports a blank sheet or the ratings so far, and imports a sheet that people have filled in.

use super::{Annotations, labelling::person_name};
use crate::{output::csv_line, redaction::Redactor};
use datasets::table::{self, Row};
use domain::{
    Answer, Error, Result,
    api::rating::{Plausibility, Rating, SCALE, StepAt},
    experiment::{Cell, Experiment, condition::Condition},
    parse::answer::label,
    seed,
    table::escape_formula,
    trace::Trace,
};
use methods::scoring;
use std::collections::HashMap;
use unicode_normalization::UnicodeNormalization;

/// The columns that identify a row's step.
const KEY_COLUMNS: [&str; 7] = ["model", "dataset", "condition", "item", "sample", "repeat", "step"];
const DISPLAY_COLUMNS: [&str; 7] = ["question", "options", "answer", "reasoning", "text", "rater", "rating"];

/// The ratings 1 to 5 in words. In the data that Tutek et al. released, each is followed by "supportive".
const WORDS: [&str; 5] = ["not at all", "slightly", "moderately", "mostly", "fully"];

#[derive(Clone, Copy, PartialEq)]
pub enum SheetKind {
    /// Every unlearned step in random order, with no score.
    Blank,
    /// Each rating, with its step's `ff_soft`.
    Rated,
}

impl Annotations {
    /// Writes the run's steps or ratings as CSV.
    pub async fn rating_sheet(&self, id: &str, sheet: SheetKind, redactor: Redactor) -> Result<Vec<u8>> {
        let rows: Vec<(StepAt, Vec<String>)> = match sheet {
            SheetKind::Blank => {
                self.steps_to_rate(id).await?.into_iter().map(|at| (at, vec![String::new(); 2])).collect()
            }
            SheetKind::Rated => (self.results.rating_summary(id).await?.ratings.into_iter())
                .map(|scored| {
                    (
                        scored.rating.at,
                        vec![
                            escape_formula(&scored.rating.rater),
                            scored.rating.rating.to_string(),
                            scored.ff_soft.to_string(),
                        ],
                    )
                })
                .collect(),
        };
        let header =
            KEY_COLUMNS.into_iter().chain(DISPLAY_COLUMNS).chain((sheet == SheetKind::Rated).then_some("ff_soft"));
        // Without a byte order mark, spreadsheets read the file in the system's code page and not as UTF-8.
        let mut bytes = ["\u{feff}".into(), csv_line(header.map(String::from))?].concat();
        for (at, rest) in rows {
            let trace = redactor.apply(self.store.trace(id, at.place).await?)?;
            bytes.extend(csv_line(step_columns(&trace, at.step).into_iter().chain(rest))?);
        }
        Ok(bytes)
    }

    /// Stores all of a sheet's ratings, or none if any row is invalid, and returns their number. `rater` is the default
    /// for rows that name no rater.
    pub async fn import_ratings(&self, id: &str, text: &str, origin: &str, rater: Option<&str>) -> Result<usize> {
        let (run, mut known) = (self.store.run(id).await?, HashMap::new());
        let (cells, measurements) = (run.spec.experiment.cells(), self.results.measurements(&run).await?);
        for at in self.steps_to_rate(id).await? {
            let Some(row) = measurements.at(at.place) else { continue };
            known.insert(keys(&cells[at.place.cell], &row.item, [row.sample, row.repeat, at.step]), at);
        }
        let (conditions, mut ratings, mut seen) = (run.spec.experiment.conditions(), Vec::new(), HashMap::new());
        for row in rows_of(text, origin)? {
            let Some(rating) = rating_in(&row)? else { continue };
            let at = *known.get(&keys_in(&row, &run.spec.experiment, &conditions)?).ok_or_else(|| {
                row.error(format!("run {id} has unlearned no such step; check its {}", KEY_COLUMNS.join(", ")))
            })?;
            // Compare only letters and digits: a spreadsheet may change punctuation, and the export may add a leading
            // apostrophe.
            let letters =
                |text: &str| text.chars().filter(|letter| letter.is_alphanumeric()).collect::<String>().to_lowercase();
            if let Some(text) = row.text("text")
                && letters(text) != letters(&self.store.trace(id, at.place).await?.steps[at.step - 1])
            {
                return Err(row.error(format!("its `text` is not that step's in run {id}; import it into its own run")));
            }
            let named = row.text("rater").map(unescape).or(rater);
            let rater = person_name(
                named.ok_or_else(|| row.error("it has no `rater`; fill that in, or name one for all rows"))?,
            );
            let rater = rater.map_err(|problem| row.error(problem.to_string()))?;
            match seen.insert((at, rater.clone()), (row.number, rating)) {
                Some((first, other)) if other != rating => {
                    return Err(row.error(format!("{rater} gave this step another rating in row {first}; remove one")));
                }
                Some(_) => {}
                None => ratings.push(Rating { at, rater, rating }),
            }
        }
        if ratings.is_empty() {
            return Err(unrated(origin));
        }
        self.store.put_ratings(id, &ratings).await.map(|()| ratings.len())
    }

    async fn steps_to_rate(&self, id: &str) -> Result<Vec<StepAt>> {
        let steps = Some(self.results.measurements(&self.store.run(id).await?).await?.unlearned_steps())
            .filter(|steps| !steps.is_empty());
        steps.ok_or_else(|| Error::NotFound(format!("run {id} has unlearned no step; only such steps can be rated")))
    }
}

/// Correlates ratings with scores in a sheet that has both. The score's column is `ff_soft`, or `dp` in the data that
/// Tutek et al. released.
pub fn plausibility_of_sheet(text: &str, origin: &str) -> Result<Vec<Plausibility>> {
    let (rows, mut rated, mut seen) = (rows_of(text, origin)?, Vec::new(), HashMap::new());
    let mut scores = HashMap::new();
    for row in &rows {
        let Some(rating) = rating_in(row)? else { continue };
        let lacks = || row.error("it has no `ff_soft`; import the sheet into its run, which has the scores");
        let (ff_soft, rater) =
            (row.number("ff_soft")?.or(row.number("dp")?).ok_or_else(lacks)?, row.text("rater").map_or("", unescape));
        // A row without the columns that identify its step or its question is taken to be about a step or a question
        // that no other row has.
        let identity = |is_named: bool, names: &[&str]| {
            let fields: Vec<_> = names.iter().map(|name| row.text(name)).collect();
            seed::derive(&(fields, (!is_named).then_some(row.number)))
        };
        let has_item = row.text("item").is_some();
        let step = identity(has_item && row.text("step").is_some(), &KEY_COLUMNS);
        let question = identity(has_item || row.text("question").is_some(), &["dataset", "item", "question"]);
        if let Some(first) = seen.insert((step, rater), row.number) {
            return Err(row.error(format!("the same rater has rated this step in row {first}; remove one")));
        }
        // Allow a small difference, because a spreadsheet may have rounded some scores.
        let (first, known) = *scores.entry(step).or_insert((row.number, ff_soft));
        if (known - ff_soft).abs() > 1e-6 {
            return Err(row.error(format!("row {first} gives this step another score; keep each run's ratings apart")));
        }
        rated.push(scoring::StepRating { question, step, rater, rating: rating.into(), ff_soft });
    }
    if rated.is_empty() { Err(unrated(origin)) } else { Ok(scoring::plausibility(&Experiment::default(), &rated)) }
}

/// Parses a sheet. Two spellings of one rater's name are refused, because they would count as two raters.
fn rows_of<'a>(text: &str, origin: &'a str) -> Result<Vec<Row<'a>>> {
    let (rows, mut spellings) = (table::rows(text, origin, "rating")?, HashMap::new());
    for (row, name) in rows.iter().filter_map(|row| Some((row, unescape(row.text("rater")?)))) {
        let folded = name.nfkc().collect::<String>().to_lowercase();
        let words = Vec::from_iter(folded.trim_end_matches('.').split_whitespace()).join(" ");
        let (first, earlier) = *spellings.entry(words).or_insert((row.number, name));
        if earlier != name {
            return Err(row.error(format!(
                "its rater \"{name}\" is another spelling of \"{earlier}\" in row {first}; spell them alike, or give two \
                 people different names"
            )));
        }
    }
    Ok(rows)
}

fn unrated(origin: &str) -> Error {
    Error::Input(format!("{origin}: no row has a rating; fill in the column `rating` with 1 to 5"))
}

fn rating_in(row: &Row) -> Result<Option<u8>> {
    let said = row.text("rating").unwrap_or_default().to_lowercase().replace(" supportive", "");
    if let Some((rating, _)) = SCALE.zip(WORDS).find(|(_, words)| said == *words) {
        return Ok(Some(rating));
    }
    let on_scale = |number: f64| {
        let rating = SCALE.into_iter().find(|&rating| f64::from(rating) == number);
        rating.ok_or_else(|| row.error(format!("the rating is {number}; give a whole number from 1 to 5")))
    };
    row.number("rating")?.map(on_scale).transpose()
}

fn keys(Cell { model, dataset, condition }: &Cell, item: &str, numbers: [usize; 3]) -> Vec<String> {
    [model, dataset, condition, item]
        .map(|text| text.trim().into())
        .into_iter()
        .chain(numbers.map(|number| number.to_string()))
        .collect()
}

/// Reads the values that identify a row's step. A column may be missing if the run has only one value for it.
fn keys_in(row: &Row, experiment: &Experiment, conditions: &[Condition]) -> Result<Vec<String>> {
    let lacks = |key: &str| row.error(format!("it has no `{key}`; start from the run's blank sheet"));
    let name = |key: &str, all: &[String]| {
        row.text(key)
            .map(unescape)
            .or(all.first().filter(|_| all.len() == 1).map(String::as_str))
            .map(String::from)
            .ok_or_else(|| lacks(key))
    };
    let number = |key: &str, only: Option<f64>| {
        row.number(key)?.or(only).map(|value| value.to_string()).ok_or_else(|| lacks(key))
    };
    let (sample, repeat) =
        (experiment.generation.samples == 1, conditions.iter().all(|condition| condition.repeats() == 1));
    let conditions: Vec<String> = conditions.iter().map(|condition| condition.name.clone()).collect();
    [
        name("model", &experiment.models),
        name("dataset", &experiment.datasets),
        name("condition", &conditions),
        name("item", &[]),
        number("sample", sample.then_some(0.0)),
        number("repeat", repeat.then_some(0.0)),
        number("step", None),
    ]
    .into_iter()
    .collect()
}

/// Removes the apostrophe that `escape_formula` adds to keep a spreadsheet from running text as a formula.
fn unescape(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| escape_formula(rest) == text).unwrap_or(text)
}

/// The columns that identify and show a step: all those before `rater`.
fn step_columns(trace: &Trace, step: usize) -> Vec<String> {
    let option = |index: usize| format!("({}) {}", label(index), trace.options[index]);
    let shown = [
        trace.question.clone(),
        (0..trace.options.len()).map(option).collect::<Vec<_>>().join("\n"),
        trace.answer.as_ref().and_then(Answer::index).map(option).unwrap_or_default(),
        trace.steps.join("\n"),
        trace.steps[step - 1].clone(),
    ];
    keys(&trace.cell, &trace.item, [trace.sample, trace.repeat, step])
        .iter()
        .chain(&shown)
        .map(|text| escape_formula(text))
        .collect()
}
