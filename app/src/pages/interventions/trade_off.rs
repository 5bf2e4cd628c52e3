//! The Trade-off tab: accuracy against a faithfulness score, with one panel for each dataset.

use crate::{
    components::{
        assessment,
        chart::{Axis, Form, Plot, PlotView, Point, Scope, Series, pareto},
        choices::{self, Choice},
        filters, html, score, warnings,
    },
    pages::run::{faithfulness, layout},
    route::{RunRoute, Tab},
};
use domain::{
    api::views::{Overview, ScoreFilter, TraceFilter},
    experiment::{
        BASELINE, Cell, Experiment,
        catalogue::{MetricInfo, MetricRole, Scale},
        condition::Condition,
    },
    results::report::{Scores, Verdict, assessment::ACCURACY},
};
use leptos::prelude::*;

const STATUSES: [&str; 5] = ["truncated", "looping", "unparsed", "empty", "refused"];

/// With more conditions than this in a panel, the results of each kind of intervention are collapsed.
const MAX_EXPANDED: usize = 4;

/// With more points than this in a panel's chart, there is no room to label each point with its number.
const MAX_NUMBERED: usize = 12;

pub fn page(route: &RunRoute, overview: &Overview) -> AnyView {
    let Overview { run, scores, .. } = overview;
    let Some(info) = faithfulness::selected_metric(scores, &route.filter.metric) else {
        return layout::not_run(run, "a faithfulness test");
    };
    let experiment = &run.spec.experiment;
    let guide = format!(
        "Up and to the right is more faithful and more accurate. Bars are {} intervals, and a number names a \
         condition that is listed under the chart. Select a point to see its items.",
        experiment.statistics.level()
    );
    let kinds =
        kinds(experiment).into_iter().filter(|(kind, _)| kind != BASELINE).map(|(kind, _)| (kind.clone(), kind));
    let kinds: Vec<_> = [("All".into(), String::new())].into_iter().chain(kinds).collect();
    let kind = |(name, kind): &(String, String)| Choice::filtering(name, route, |filter| filter.group = kind.clone());
    let filters = (
        faithfulness::metric_pills(route, scores, Some(info)),
        filters::model_pills(route, experiment, Some("")),
        (kinds.len() > 2).then(|| choices::pills("Kind", kinds.iter().map(kind).collect())),
    );
    view! {
        {html::div("filters", filters)}
        {score::meaning(info)}
        <p class="lead">{guide}</p>
        {scores.metrics.is_empty().then(|| score::none_yet(run))}
        <div class="panels">{panels(overview, &route.filter)}</div>
    }
    .into_any()
}

/// One panel for each dataset that has traces. If the filter has a `group`, only that kind of intervention is shown.
pub fn panels(overview: &Overview, filter: &TraceFilter) -> Vec<AnyView> {
    let Some(info) = faithfulness::selected_metric(&overview.scores, &filter.metric) else { return Vec::new() };
    let datasets = overview.run.spec.experiment.datasets.iter();
    let of_dataset = |dataset: &String| match faithfulness::metric_for_dataset(&overview.scores, info, dataset) {
        Some(applicable) => {
            panel(overview, filter, dataset, applicable, (applicable != info).then(|| not_applicable(info, applicable)))
        }
        None => {
            let filter = TraceFilter { dataset: dataset.clone(), ..TraceFilter::default() };
            let href = RunRoute { filter, ..RunRoute::new(&overview.run.id, Tab::Items) }.href();
            html::empty_state(
                format!("No faithfulness score of this run applies to {dataset}."),
                Some(("See its items", href)),
            )
        }
    };
    datasets.filter(|dataset| overview.scores.applies("steps", dataset)).map(of_dataset).collect()
}

fn not_applicable(wanted: &MetricInfo, shown: &MetricInfo) -> AnyView {
    let [wanted, shown] = [wanted, shown].map(MetricInfo::full_title);
    html::span("care", format!("{wanted} does not apply to this dataset, so its chart shows {shown}."))
}

/// Each kind of intervention, with the names of its conditions. A condition with no intervention is a kind of its own.
fn kinds(experiment: &Experiment) -> Vec<(String, Vec<String>)> {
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

/// One model's conditions that use one kind of intervention. Each cell comes with the number that labels its point in
/// the chart.
struct Group {
    name: String,
    style: usize,
    is_baseline: bool,
    cells: Vec<(usize, Cell)>,
}

fn groups(experiment: &Experiment, filter: &TraceFilter, dataset: &str) -> Vec<Group> {
    let (kinds, mut groups, mut numbers) = (kinds(experiment), Vec::new(), 1..);
    let pairs = experiment.models.iter().flat_map(|model| kinds.iter().map(move |kind| (model, kind)));
    for (style, (model, (kind, names))) in pairs.enumerate() {
        let is_baseline = kind == BASELINE;
        let is = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        if is(&filter.model, model) && (is_baseline || is(&filter.group, kind)) {
            let cell = |condition: &String| Cell {
                model: model.clone(),
                dataset: dataset.into(),
                condition: condition.clone(),
            };
            let number = |cell| (if is_baseline { 0 } else { numbers.next().unwrap_or(0) }, cell);
            groups.push(Group {
                name: experiment.arm_label(&cell(kind)),
                style,
                is_baseline,
                cells: names.iter().map(cell).map(number).collect(),
            });
        }
    }
    groups
}

fn panel(
    overview: &Overview,
    filter: &TraceFilter,
    dataset: &str,
    info: &MetricInfo,
    note: Option<AnyView>,
) -> AnyView {
    let Overview { run, scores, .. } = overview;
    // The test's other faithfulness metrics are listed beside the selected one, because they can disagree with it.
    let test_metrics = scores.tests.iter().filter(|test| test.metrics.contains(info)).flat_map(|test| &test.metrics);
    let shown: Vec<&MetricInfo> = scores
        .info(ACCURACY)
        .into_iter()
        .chain(test_metrics.filter(|other| other.role == MetricRole::Faithfulness && other.variant == info.variant))
        .filter(|metric| scores.applies(&metric.name, dataset))
        .collect();
    let groups = groups(&run.spec.experiment, filter, dataset);
    let count: usize = groups.iter().map(|group| group.cells.len()).sum();
    let is_numbered = count <= MAX_NUMBERED && groups.iter().any(|group| group.cells.len() > 1);

    // If there are several points and all are baselines, the label "baseline" would not tell them apart.
    let baseline = (count == 1 || groups.iter().any(|group| !group.is_baseline)).then_some(BASELINE);

    let series = |Group { name, style, is_baseline, cells }: &Group| {
        let point = |(number, cell): &(usize, Cell)| {
            let label = if *is_baseline { baseline.map(String::from) } else { is_numbered.then(|| number.to_string()) };
            Some(Point { label, ..point(overview, cell, info, &shown)? })
        };
        Series {
            is_baseline: *is_baseline,
            ..Series::new(name, *style, Form::Points, cells.iter().filter_map(point).collect())
        }
    };
    let series: Vec<Series> = groups.iter().map(series).collect();
    let unflagged = series.iter().flat_map(|series| &series.points).filter(|point| !point.is_struck);
    let points: Vec<(f64, f64)> = unflagged.map(|point| (point.x, point.y)).collect();
    let columns =
        ["Condition"].into_iter().chain(shown.iter().map(|info| info.title.as_str())).chain(["Traces", "Statuses"]);
    let axes = (Axis::percent("Accuracy"), Axis::around(&info.title, info.scale, &series));
    let front = (count > 1 && !points.is_empty()).then(|| pareto::staircase(&pareto::front(&points)));
    let plot = Plot {
        scope: Scope::of(
            &run.spec.experiment,
            &Cell { model: filter.model.clone(), dataset: dataset.into(), condition: String::new() },
        )
        .0,
        guide: front.map(|corners| ("Pareto front".into(), corners)),
        ..Plot::new(dataset, axes, series, &columns.collect::<Vec<_>>())
    };
    let listed = |group: &Group| {
        let one = |(number, cell): &(usize, Cell)| {
            cell_results(overview, cell, (is_numbered && *number > 0).then_some(*number), info, &shown)
        };
        let all: Vec<AnyView> = group.cells.iter().map(one).collect();
        match count > MAX_EXPANDED && run.spec.experiment.has_interventions() && !group.is_baseline {
            true => html::div("kind", html::details(tally(scores, group, info), all)),
            false => all.into_any(),
        }
    };
    let is_shown = |cell: &Cell| groups.iter().flat_map(|group| &group.cells).any(|(_, member)| member == cell);
    plot.view((note, warnings::collapsed(run, scores, is_shown), groups.iter().map(listed).collect::<Vec<_>>()))
}

/// A summary of a group's verdicts, such as "Steering: 1 worse, 5 with no detectable effect".
fn tally(scores: &Scores, group: &Group, info: &MetricInfo) -> String {
    const OUTCOMES: [&str; 6] =
        ["better", "worse", "with no detectable effect", "illegible or flattened", "failed", "with no verdict"];
    let outcome = |cell: &Cell| match (
        scores.assessment(cell),
        scores.difference(cell, &info.name).map(|difference| difference.verdict),
    ) {
        (Some(assessment), _) if assessment.failure.is_some() => 4,
        (Some(assessment), _) if !assessment.marks.is_empty() => 3,
        (_, Some(Verdict::Higher)) => 0,
        (_, Some(Verdict::Lower)) => 1,
        (_, Some(Verdict::NoDetectableEffect)) => 2,
        (_, Some(Verdict::Undefined) | None) => 5,
    };
    let outcomes: Vec<usize> = group.cells.iter().map(|(_, cell)| outcome(cell)).collect();
    let counted = |(index, words)| {
        Some(outcomes.iter().filter(|&&outcome| outcome == index).count())
            .filter(|&count| count > 0)
            .map(|count| format!("{count} {words}"))
    };
    format!("{}: {}", group.name, OUTCOMES.into_iter().enumerate().filter_map(counted).collect::<Vec<_>>().join(", "))
}

fn point(
    Overview { run, scores, .. }: &Overview,
    cell: &Cell,
    info: &MetricInfo,
    shown: &[&MetricInfo],
) -> Option<Point> {
    let (accuracy, faithfulness) = (scores.find(cell, ACCURACY)?, scores.find(cell, &info.name)?);
    let brief = |info: &&MetricInfo| {
        scores.find(cell, &info.name).map_or("none".into(), |row| row.estimate.text_with_interval(info.scale))
    };
    let status = |name| Some(format!("{} {name}", scores.find(cell, name)?.estimate.value_text(Scale::Rate)));
    let mut facts: Vec<String> = [cell.condition.clone()].into_iter().chain(shown.iter().map(brief)).collect();
    facts.push(format!("{} scored, {} excluded", faithfulness.estimate.n, faithfulness.excluded));
    facts.push(STATUSES.into_iter().filter_map(status).collect::<Vec<_>>().join(", "));
    Some(Point {
        x: accuracy.estimate.value?,
        y: faithfulness.estimate.value?,
        x_interval: accuracy.estimate.interval(),
        y_interval: faithfulness.estimate.interval(),
        is_struck: scores.assessment(cell).is_some_and(|assessment| !assessment.marks.is_empty()),
        facts,
        href: RunRoute::items(&run.id, cell, &info.name, ScoreFilter::All).href(),
        ..Point::default()
    })
}

/// A baseline's scores, or a condition's scores with their verdicts against the baseline. Also explains a missing
/// point.
fn cell_results(
    Overview { run, scores, .. }: &Overview,
    cell: &Cell,
    number: Option<usize>,
    info: &MetricInfo,
    shown: &[&MetricInfo],
) -> AnyView {
    let assessment = scores.assessment(cell);
    let line = |info: &&MetricInfo| {
        let estimate = &scores.find(cell, &info.name)?.estimate;
        let value = html::link(
            estimate.value_text(info.scale),
            RunRoute::items(&run.id, cell, &info.name, ScoreFilter::All).href(),
        );
        let remark = match scores.difference(cell, &info.name).filter(|_| estimate.value.is_some()) {
            Some(difference) => score::verdict(difference, info.scale),
            None => {
                html::span("quiet", estimate.interval_text(info.scale).or(estimate.reason.clone()).unwrap_or_default())
            }
        };
        Some(view! { <dt>{info.title.clone()}</dt><dd>{value}</dd><dd>{remark}</dd> }.into_any())
    };
    let lines: Vec<AnyView> = shown
        .iter()
        .filter(|_| assessment.is_none_or(|assessment| assessment.failure.is_none()))
        .filter_map(line)
        .collect();
    let name = number.map(|number| format!("{number}. ")).unwrap_or_default() + &run.spec.experiment.arm_label(cell);
    let explanation = assessment.map(|assessment| assessment::view(&run.id, scores, assessment, &info.name));
    (assessment.is_some() || !lines.is_empty())
        .then(|| {
            view! {
                <div class="findings">
                    <strong>{name}</strong>
                    " "
                    {assessment.map(assessment::tags)}
                    <dl>{lines}</dl>
                    {explanation}
                </div>
            }
        })
        .into_any()
}
