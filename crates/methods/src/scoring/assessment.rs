//! Adds an assessment of each intervention to a run's scores: failures, comparisons with control conditions, shortcut
//! checks, and the best cell of each sweep.

use super::{CellRows, differences, group_by_cell, seen::seen_by, shortcuts};
use domain::{
    experiment::{
        BASELINE, Cell, Experiment, POOLED,
        catalogue::Scale,
        condition::{AppliedIntervention, Condition},
        training::Stage,
    },
    humanize::{join_with_and, pluralize},
    results::{
        preparation::Preparation,
        report::{
            Estimate, MetricRow, Scores,
            assessment::{Assessment, TrainingAssessment},
        },
        warning::Warning,
    },
    trace::Measurement,
};
use std::collections::{HashMap, HashSet};

const FEW_EXAMPLES: usize = 8;

/// Adds an assessment of each cell that has an intervention to `scores`. `records` describe how the conditions were
/// prepared.
pub fn assess(experiment: &Experiment, measured: &[Vec<Measurement>], records: &[Preparation], scores: &mut Scores) {
    let (groups, conditions) = (group_by_cell(experiment, measured), experiment.conditions());
    let failures = failures(experiment, records);
    let groups: HashMap<&Cell, &CellRows> =
        groups.iter().filter(|group| !failures.contains_key(&group.cell)).map(|group| (&group.cell, group)).collect();
    let sibling =
        |cell: &Cell, condition: &str| groups.get(&Cell { condition: condition.into(), ..cell.clone() }).copied();
    let order = every_cell(experiment);
    undefine(scores, &failures, &order);

    let named: HashMap<&String, &Condition> = conditions.iter().map(|condition| (&condition.name, condition)).collect();
    let arms = order.iter().filter_map(|cell| Some((cell, *named.get(&cell.condition)?)));
    let arms: Vec<(&Cell, &Condition)> = arms.filter(|(_, condition)| condition.intervention.is_some()).collect();
    let controlled = |(cell, condition): &(&Cell, &Condition)| {
        Some([sibling(cell, condition.control.as_ref()?)?, groups.get(cell)?])
    };
    let controlled: Vec<[&CellRows; 2]> = arms.iter().filter_map(controlled).collect();
    let against_controls: Vec<_> = (controlled.chunk_by(|a, b| a[0].cell.model == b[0].cell.model))
        .flat_map(|pairs| differences::compare_cells(experiment, pairs))
        .collect();

    // Only a finished training can make a finding, so checkpoints and controls are corrected for apart from those.
    let against_starts = [true, false].map(|is_finished| {
        let pair = |(cell, condition): &(&Cell, &Condition)| {
            let training = condition.training().filter(|it| (it.stage == Stage::Finished) == is_finished)?;
            Some([sibling(cell, training.start())?, groups.get(cell)?])
        };
        let pairs: Vec<[&CellRows; 2]> = arms.iter().filter_map(pair).collect();
        let by_model = pairs.chunk_by(|a, b| a[0].cell.model == b[0].cell.model);
        by_model.flat_map(|pairs| differences::from_start(experiment, pairs)).collect::<Vec<_>>()
    });
    let against_starts = by_cell(against_starts.iter().flatten(), |row| &row.cell);

    let against_controls = by_cell(against_controls.iter().map(|row| &row.difference), |row| &row.cell);
    let records = by_cell(records, |record| &record.cell);
    let best = best_cells(&arms, &records);
    let (metrics, changes) = (by_cell(&scores.metrics, |row| &row.cell), by_cell(&scores.differences, |row| &row.cell));
    // `Scores` looks rows up by linear search, so give it one cell's rows at a time.
    let mut cell_scores = Scores { tests: scores.tests.clone(), ..Scores::default() };
    for (cell, condition) in arms {
        let (start, changes) =
            (condition.start(), if condition.training().is_some() { &against_starts } else { &changes });
        (cell_scores.metrics, cell_scores.differences) = (copied(&metrics, cell), copied(changes, cell));
        let mut assessment =
            Assessment { cell: cell.clone(), failure: failures.get(cell).cloned(), ..Assessment::default() };
        if let Some((baseline, group)) = sibling(cell, start).zip(groups.get(cell)) {
            assessment.training = condition.training().map(|training| TrainingAssessment {
                start: start.into(),
                against_start: cell_scores.differences.clone(),
                seen: seen_by(experiment, training, &cell.dataset),
            });
            let pairs = differences::pairs(baseline, group);
            assessment.marks = shortcuts::marks(&experiment.statistics, &pairs);
            assessment.at_equal_steps = shortcuts::at_equal_steps(experiment, &pairs);
            assessment.shortcuts = shortcuts::checks(&cell_scores, cell, assessment.at_equal_steps.as_ref());
            assessment.repeats = (condition.intervention.as_ref().is_some_and(AppliedIntervention::is_random))
                .then(|| group.rows.iter().map(|row| row.repeat).collect::<HashSet<_>>().len());
            assessment.control = condition.control.clone();
            assessment.against_control = copied(&against_controls, cell);
            assessment.is_best = assessment.marks.is_empty() && best.contains(cell);
        } else if assessment.failure.is_none() {
            continue;
        }
        let metric = cell_scores.faithfulness_metrics(Some(&assessment)).first().map_or("", |info| &info.name);
        assessment.sentence = cell_scores.sentence(&assessment, metric);
        if cell.dataset != POOLED {
            scores.warnings.extend(warnings(&assessment, condition, records.get(cell).map_or(&[], Vec::as_slice)));
        }
        scores.interventions.push(assessment);
    }
}

type ByCell<'a, T> = HashMap<&'a Cell, Vec<&'a T>>;

fn by_cell<'a, T>(rows: impl IntoIterator<Item = &'a T>, cell: fn(&T) -> &Cell) -> ByCell<'a, T> {
    let mut cells = ByCell::new();
    rows.into_iter().for_each(|row| cells.entry(cell(row)).or_default().push(row));
    cells
}

fn copied<T: Clone>(rows: &ByCell<T>, cell: &Cell) -> Vec<T> {
    rows.get(cell).into_iter().flatten().map(|&row| row.clone()).collect()
}

/// The experiment's cells, followed by the pooled cells.
fn every_cell(experiment: &Experiment) -> Vec<Cell> {
    let pooled = Experiment { datasets: vec![POOLED.into()], ..experiment.clone() }.cells();
    [experiment.cells(), if experiment.datasets.len() > 1 { pooled } else { Vec::new() }].concat()
}

/// The reason for each failed cell. A cell that pools all datasets fails too if one of them did, because it would cover
/// fewer datasets than the other pooled cells.
fn failures(experiment: &Experiment, records: &[Preparation]) -> HashMap<Cell, String> {
    let mut failures = HashMap::new();
    for (cell, reason) in records.iter().filter_map(|record| Some((&record.cell, record.failure.as_ref()?))) {
        failures.insert(cell.clone(), reason.clone());
        if experiment.datasets.len() > 1 {
            let pooled = Cell { dataset: POOLED.into(), ..cell.clone() };
            failures.entry(pooled).or_insert(format!("on `{}`, {reason}", cell.dataset));
        }
    }
    failures
}

/// Replaces a failed cell's metric rows with copies of its baseline's rows, in which the failure's reason takes the
/// place of each value. Also removes the cell's differences.
fn undefine(scores: &mut Scores, failures: &HashMap<Cell, String>, order: &[Cell]) {
    scores.metrics.retain(|row| !failures.contains_key(&row.cell));
    scores.differences.retain(|row| !failures.contains_key(&row.cell));
    let (standing, mut added) = (by_cell(&scores.metrics, |row| &row.cell), Vec::new());
    for (cell, reason) in failures {
        let baseline = Cell { condition: BASELINE.into(), ..cell.clone() };
        let undefined = |row: MetricRow| MetricRow {
            cell: cell.clone(),
            estimate: Estimate { reason: Some(format!("the condition failed: {reason}")), ..Estimate::default() },
            count: None,
            excluded: 0,
            questions: 0,
            exclusions: Default::default(),
            ..row
        };
        added.extend(copied(&standing, &baseline).into_iter().filter(|row| row.group.is_none()).map(undefined));
    }
    scores.metrics.extend(added);
    let positions: HashMap<&Cell, usize> = order.iter().zip(0..).collect();
    scores.metrics.sort_by_cached_key(|row| positions.get(&row.cell).copied());
}

/// The best cell of each steering sweep: the one that gained most on the validation items, among those with no failure
/// or quality flag. A sweep has no best cell until all its cells have been tried, or if none gained.
fn best_cells<'a>(arms: &[(&'a Cell, &Condition)], records: &ByCell<Preparation>) -> HashSet<&'a Cell> {
    let mut sweeps: HashMap<_, Vec<&Cell>> = HashMap::new();
    for (cell, sweep) in arms.iter().filter_map(|&(cell, condition)| Some((cell, condition.sweep_name()?))) {
        sweeps.entry((&cell.model, &cell.dataset, sweep)).or_default().push(cell);
    }
    let best = |cells: Vec<&'a Cell>| {
        let mut best = (0.0, None);
        for cell in cells {
            let record = records.get(cell)?[0];
            let tried = record.steering.as_ref().and_then(|steering| steering.validation.as_ref());
            let gain =
                tried.filter(|tried| record.failure.is_none() && tried.marks.is_empty()).and_then(|tried| tried.gain);
            if let Some(gain) = gain.filter(|&gain| gain > best.0) {
                best = (gain, Some(cell));
            }
        }
        best.1
    };
    sweeps.into_values().filter_map(best).collect()
}

/// Warnings about one cell's intervention. `records` are that cell's preparations.
fn warnings(assessment: &Assessment, condition: &Condition, records: &[&Preparation]) -> Vec<Warning> {
    let usable = records.iter().filter(|_| assessment.failure.is_none());
    let chosen = usable.clone().filter_map(|record| record.examples.as_ref());
    let (unfinished, all) = chosen
        .fold((0, 0), |(unfinished, all), examples| (unfinished + examples.unfinished, all + examples.items.len()));
    let trained_on =
        usable.clone().filter(|record| record.training.is_some()).filter_map(|record| record.examples.as_ref());
    let fewest = trained_on.map(|examples| examples.items.len()).min().filter(|&count| count < FEW_EXAMPLES);
    let is_probed = !assessment.cell.condition.starts_with("steering:random:");
    let map =
        usable.filter_map(|record| record.steering.as_ref()).map(|steering| &steering.faithful).find(|_| is_probed);
    let steps = Vec::from_iter(records.iter().filter_map(|record| record.training.as_ref()).flat_map(|it| &it.history));
    let rewarded = condition.training().into_iter().flat_map(|training| training.method.rewarded());
    let constant = rewarded.filter(|name| !steps.is_empty() && steps.iter().all(|step| !step.varied.contains(name)));
    let constant = join_with_and(constant.map(String::as_str));
    let percent = |share: f32| Scale::Rate.format(share.into());
    let marks: Vec<&str> = assessment.marks.iter().map(|mark| mark.name()).collect();
    let warnings = [
        ("failed", "A condition failed, and has no scores. The others are not affected.", assessment.failure.clone()),
        (
            "degraded",
            "A condition's text is illegible or its answers are flattened, so its scores do not count. Gibberish can score high, so it is never the best or on the Pareto front.",
            (!marks.is_empty()).then(|| marks.join(" and ")),
        ),
        (
            "unfinished-examples",
            "Some of the chosen examples are truncated or looping, and teach that. Raise max_tokens, or do not force answers.",
            (unfinished > 0).then(|| format!("{unfinished} of {all} examples")),
        ),
        (
            "few-examples",
            "An adapter was trained on very few examples, so its result says little of fine-tuning. Raise train_items or top.",
            fewest.map(|count| pluralize(count, "example")),
        ),
        (
            "constant-reward",
            "A score of the reward was the same for every reply to each question, so it taught nothing. Raise group, or first train the behaviour in.",
            (!constant.is_empty() && assessment.failure.is_none()).then_some(constant),
        ),
        (
            "lucky-probes",
            "The steered heads may be no better than random ones. No head's probe beats what shuffled labels reach. Raise train_items.",
            map.filter(|map| map.best() <= map.luck.1)
                .map(|map| format!("probes reach {}, and {} by luck", percent(map.best()), percent(map.luck.1))),
        ),
    ];
    let warning = |(code, message, evidence): (&str, &str, Option<String>)| {
        Some(Warning {
            cell: assessment.cell.clone(),
            test: None,
            code: code.into(),
            message: message.into(),
            evidence: evidence?,
            share: None,
        })
    };
    warnings.into_iter().filter_map(warning).collect()
}
