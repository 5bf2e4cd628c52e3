//! Builds the trade-off chart: a named point for each model and condition, at its accuracy and its faithfulness.

use crate::{
    components::chart::{Axis, Form, Plot, Point, Scope, Series, pareto},
    route::RunRoute,
};
use domain::{
    api::views::{Overview, ScoreFilter, TraceFilter},
    experiment::{
        BASELINE, Cell, Experiment, POOLED,
        catalogue::{MetricInfo, Scale},
        condition::{AppliedIntervention, Condition},
    },
    results::report::assessment::ACCURACY,
};

/// Each kind of intervention, with the names of its conditions. A condition with no intervention is a kind of its own.
pub fn kinds(experiment: &Experiment) -> Vec<(String, Vec<String>)> {
    let mut kinds: Vec<(String, Vec<String>)> = Vec::new();
    for Condition { name, intervention, .. } in experiment.conditions() {
        let kind = intervention.map_or(name.clone(), |applied| applied.title().into());
        match kinds.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, names)) => names.push(name),
            None => kinds.push((kind, vec![name])),
        }
    }
    kinds
}

/// One model's conditions that use one kind of intervention.
pub struct Group {
    name: String,
    style: usize,
    is_baseline: bool,
    pub cells: Vec<Cell>,
}

pub fn groups(experiment: &Experiment, filter: &TraceFilter, dataset: &str) -> Vec<Group> {
    let kinds = kinds(experiment);
    let pairs = experiment.models.iter().flat_map(|model| kinds.iter().map(move |kind| (model, kind)));
    let group = |(style, (model, (kind, names))): (usize, (&String, &(String, Vec<String>)))| {
        let is = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        let cell =
            |condition: &String| Cell { model: model.clone(), dataset: dataset.into(), condition: condition.clone() };
        let (name, is_baseline, cells) =
            (experiment.arm_label(&cell(kind)), kind == BASELINE, names.iter().map(cell).collect());
        (is(&filter.model, model) && (is_baseline || is(&filter.group, kind))).then_some(Group {
            name,
            style,
            is_baseline,
            cells,
        })
    };
    // Style 1 is the orange that means "worse" on other charts, so no condition gets it.
    (0..).filter(|&style| style != 1).zip(pairs).filter_map(group).collect()
}

pub fn build(overview: &Overview, filter: &TraceFilter, dataset: &str, groups: &[Group], info: &MetricInfo) -> Plot {
    let experiment = &overview.run.spec.experiment;
    // A sweep's cells would crowd out everything else. They are all drawn only if the chart has no other intervention.
    let folds_sweeps = groups.iter().filter(|group| !group.is_baseline).count() > 1;
    let series: Vec<Series> = groups.iter().flat_map(|group| series(overview, group, info, folds_sweeps)).collect();
    let unflagged = series.iter().flat_map(|series| &series.points).filter(|point| !point.is_struck);
    let points: Vec<(f64, f64)> = unflagged.map(|point| (point.x, point.y)).collect();
    let axes = (Axis::percent("Accuracy"), Axis::around(&info.title, info.scale, &series));
    let front = Some(pareto::front(&points)).filter(|front| front.len() > 1);
    let scope = Cell { model: filter.model.clone(), dataset: dataset.into(), condition: String::new() };
    let title =
        format!("Faithfulness against accuracy, on {}", if dataset == POOLED { "all datasets" } else { dataset });
    Plot {
        scope: Scope::of(experiment, &scope).0,
        guide: front.map(|front| ("Pareto front: nothing is better on both".into(), pareto::staircase(&front))),
        ..Plot::new(title, axes, series, &["Condition", "Accuracy", &info.full_title(), "Traces", "Unfinished"])
    }
}

fn series(overview: &Overview, group: &Group, info: &MetricInfo, folds_sweeps: bool) -> Vec<Series> {
    let (Overview { run, scores, .. }, conditions) = (overview, overview.run.spec.experiment.conditions());
    let condition = |cell: &Cell| conditions.iter().find(|condition| condition.name == cell.condition);
    let named = |cell: &Cell| {
        let (model, short) = (run.spec.experiment.short_model(&cell.model), short_name(condition(cell)?));
        let label = match (run.spec.experiment.models.len(), conditions.len()) {
            (1, _) => short,
            (_, 1) => model.into(),
            _ => format!("{model}, {short}"),
        };
        Some(Point { label: Some(label), ..point(overview, cell, info)? })
    };
    let mut steered: Vec<_> =
        group.cells.iter().filter_map(|cell| Some((condition(cell)?, condition(cell)?.steering()?, cell))).collect();
    if steered.len() < 2 {
        let points = group.cells.iter().filter_map(named).collect();
        return vec![Series {
            is_baseline: group.is_baseline,
            ..Series::new(&group.name, group.style, Form::Points, points)
        }];
    }
    steered.sort_by(|a, b| {
        (a.0.sweep_name(), a.1.heads).cmp(&(b.0.sweep_name(), b.1.heads)).then(a.1.alpha.total_cmp(&b.1.alpha))
    });
    if folds_sweeps {
        // Choosing by the test items would flatter the sweep, so without a best on validation its strongest cell
        // stands.
        let best =
            steered.iter().find(|(.., cell)| scores.assessment(cell).is_some_and(|assessment| assessment.is_best));
        let which = if best.is_some() { "best on validation" } else { "strongest" };
        let shown =
            best.and_then(|(.., cell)| named(cell)).or_else(|| steered.iter().rev().find_map(|(.., cell)| named(cell)));
        let name = format!("{} ({which} of {})", group.name, steered.len());
        return vec![Series::new(name, group.style, Form::Points, shown.into_iter().collect())];
    }
    let lines = steered.chunk_by(|a, b| (a.0.sweep_name(), a.1.heads) == (b.0.sweep_name(), b.1.heads)).enumerate();
    let line = |(index, cells): (usize, &[(&Condition, &domain::experiment::condition::SteeringSettings, &Cell)])| {
        let along_alpha = cells.iter().map(|(_, steering, cell)| {
            Some(Point { label: Some(format!("α {}", steering.alpha)), ..point(overview, cell, info)? })
        });
        Series::with_gaps(format!("{}, K = {}", group.name, cells[0].1.heads), group.style + index, along_alpha)
    };
    lines.map(line).collect()
}

/// A condition's name, short enough to stand beside its point.
fn short_name(Condition { name, intervention, .. }: &Condition) -> String {
    match intervention {
        Some(AppliedIntervention::InContext { choice, examples, .. }) => {
            format!("{examples} {} examples", choice.strategy.name())
        }
        Some(AppliedIntervention::Steering(steering)) => format!("steered: K {}, α {}", steering.heads, steering.alpha),
        _ => name.clone(),
    }
}

fn point(Overview { run, scores, .. }: &Overview, cell: &Cell, info: &MetricInfo) -> Option<Point> {
    let (accuracy, faithfulness) = (&scores.find(cell, ACCURACY)?.estimate, scores.find(cell, &info.name)?);
    let facts = vec![
        cell.condition.clone(),
        accuracy.text_with_interval(Scale::Rate),
        faithfulness.estimate.text_with_interval(info.scale),
        format!("{} scored, {} excluded", faithfulness.estimate.n, faithfulness.excluded),
        scores.find(cell, "unfinished").map(|row| row.estimate.value_text(Scale::Rate)).unwrap_or_default(),
    ];
    Some(Point {
        x: accuracy.value?,
        y: faithfulness.estimate.value?,
        x_interval: accuracy.interval(),
        y_interval: faithfulness.estimate.interval(),
        is_struck: scores.assessment(cell).is_some_and(|assessment| !assessment.marks.is_empty()),
        facts,
        numbers: vec![("n".into(), faithfulness.estimate.n as f64), ("excluded".into(), faithfulness.excluded as f64)],
        href: RunRoute::items(&run.id, cell, &info.name, ScoreFilter::All).href(),
        ..Point::default()
    })
}
