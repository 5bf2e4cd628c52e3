//! The Compare page: which of two models, conditions or runs is more faithful, their paired differences, the items
//! whose score flipped, and the settings that differ.

use crate::{
    components::{
        answers, buttons,
        chart::{Axis, Form, Plot, PlotView, Point, Scope, Series},
        choices::{self, Choice},
        findings::{self, ShownFindings},
        html, score,
        sides::{self, Side},
        stepper, table,
    },
    pages::{run::layout, trace::perturbations},
    route::{Route, RunRoute, Tab},
    state::AppState,
};
use domain::{
    experiment::{
        Cell,
        catalogue::{MetricInfo, Scale},
    },
    humanize::{as_sentence, pluralize},
    results::{
        comparison::{Comparison, ComparisonQuery, ComparisonView, FlipCursor, ScoreDifference},
        finding::Finding,
        run::Run,
        warning::warning_summary,
    },
    trace::{Trace, TraceId},
};
use leptos::prelude::*;

const NAMES: [&str; 2] = ["A", "B"];

/// The most scores in the chart of changes. The table has them all.
const MAX_CHARTED: usize = 7;

pub fn page(query: &ComparisonQuery, data: &ComparisonView) -> AnyView {
    let ComparisonQuery { a, b, a_model, b_model, a_condition, b_condition } = query.clone();
    let swapped = ComparisonQuery {
        a: b,
        b: a,
        a_model: b_model,
        b_model: a_model,
        a_condition: b_condition,
        b_condition: a_condition,
    };
    let (summary, body) = match &data.comparison {
        Err(reason) => (None, html::empty_state(as_sentence(reason.split(" (with --").next().unwrap_or(reason)), None)),
        Ok(comparison) => {
            let body = (differences(query, data, comparison), flipped(query, data, comparison), settings(comparison));
            (Some(summary(query, data, comparison)), body.into_any())
        }
    };
    view! {
        <div class="heading">
            <h1>"Compare"</h1>
            <a class="button" href=Route::Compare(swapped, FlipCursor::default()).href()>"Swap A and B"</a>
        </div>
        {summary}
        <div class="pair">{[0, 1].map(|side| run_card(query, side, &data.runs[side]))}</div>
        {body}
    }
    .into_any()
}

/// The findings, beside a chart of every change from A to B.
fn summary(
    query: &ComparisonQuery,
    ComparisonView { runs, flipping: cursor, .. }: &ComparisonView,
    comparison: &Comparison,
) -> AnyView {
    let blocks = comparison.blocks();
    let href = |block: usize, metric: &str| {
        Route::Compare(query.clone(), FlipCursor { block, metric: metric.into(), flip: 0 }).href()
    };
    let links = |finding: &Finding| {
        let Some(row) = finding.rows.first() else { return Vec::new() };
        let is_its_block = |block: &&[ScoreDifference]| {
            block[0].difference.cell == row.cell && Some(&block[0].against) == row.against.as_ref()
        };
        let href = href(blocks.iter().position(is_its_block).unwrap_or(0), &row.metric);
        let typical = findings::links(&runs[1].id, finding).pop().filter(|_| finding.typical.is_some());
        let links = [("See the chart", href.clone() + "#changes"), ("See an item that flipped", href + "#pairs")];
        let has_flips = row.estimate.interval() != Some((0.0, 0.0));
        links
            .into_iter()
            .take(1 + usize::from(has_flips))
            .chain(typical.map(|(_, href)| ("See a typical trace of B", href)))
            .collect()
    };
    ShownFindings::provide(&runs[1].spec.experiment, &comparison.findings);
    let rows = blocks[cursor.block];
    let drawn = rows.iter().filter_map(|row| Some((&row.difference, info(comparison, &row.difference.metric)?)));
    let drawn = drawn.filter(|(difference, info)| {
        difference.estimate.value.is_some() && !matches!(info.scale, Scale::Count | Scale::Number)
    });
    // The scores that the findings rest on come first, and the other variants of AOC last.
    let mut drawn: Vec<_> = drawn.collect();
    drawn.sort_by_key(|(_, info)| {
        let is_quoted = comparison.findings.iter().flat_map(|finding| &finding.rows).any(|row| row.metric == info.name);
        (!is_quoted, info.scale == Scale::Unit)
    });
    let named = |style, name: &str| Series::new(name, style, Form::Rows, Vec::new());
    let mut series = [
        named(0, "B is better"),
        named(1, "B is worse"),
        Series { is_neutral: true, ..named(2, "No verdict of better or worse") },
    ];
    for (row, (difference, info)) in drawn.into_iter().take(MAX_CHARTED).enumerate() {
        let [before, after] = [difference.before, difference.after]
            .map(|value| value.map(|value| info.scale.format(value)).unwrap_or_default());
        let point = Point::in_row(
            &difference.estimate,
            if info.scale == Scale::Unit { Scale::Number } else { Scale::Change },
            row,
            &info.full_title(),
            href(cursor.block, &info.name) + "#pairs",
        );
        let label = Some(format!("{}: {before} to {after}", info.full_title()));
        let group = difference.is_better(info).map_or(2, |is_better| usize::from(!is_better));
        series[group].points.extend(point.map(|point| Point { label, ..point }));
    }
    let ends = series.iter().flat_map(|series| &series.points).flat_map(Point::x_extent);
    let (x, [a, b]) = (Axis::spanning("Change from A to B (0.1 is 10 points)", Scale::Number, ends), &rows[0].sides);
    let mut plot = Plot::rows(format!("From {a} (A) to {b} (B)"), x, series.into(), &["Score", "Change", "Pairs"]);
    plot.guide = Some(("No change".into(), vec![(0.0, plot.y.range.start), (0.0, plot.y.range.end)]));
    let scope = |side: usize, cell: &Cell| {
        Scope::of(&runs[side].spec.experiment, &Cell { condition: String::new(), ..cell.clone() }).0
    };
    let (of_a, of_b) = (scope(0, &rows[0].against), scope(1, &rows[0].difference.cell));
    plot.scope = if of_a == of_b { of_a } else { format!("A: {of_a}. B: {of_b}") };
    let list = findings::list(&comparison.findings, &runs[1].spec.experiment.statistics.level(), &links);
    html::div("summary", (list, view! { <div id="changes">{plot.view(())}</div> }))
}

/// The card for side A or B: its run, and the choice of that run's model and condition.
fn run_card(query: &ComparisonQuery, side: usize, run: &Run) -> AnyView {
    type Field = fn(&mut ComparisonQuery) -> [&mut String; 2];
    let experiment = &run.spec.experiment;
    let pills = |label, field: Field, names: Vec<(String, String)>| {
        let choice = |(label, name)| {
            let mut changed = query.clone();
            *field(&mut changed)[side] = name;
            Choice::new(label, Route::Compare(changed.clone(), FlipCursor::default()).href(), changed == *query)
        };
        let each = (names.len() > 1 && !AppState::get().is_offline).then(|| ("Each".to_string(), String::new()));
        choices::collapsible_pills(label, each.into_iter().chain(names).map(choice).collect())
    };
    let models = experiment.models.iter().map(|model| (experiment.short_model(model).into(), model.clone()));
    let conditions = experiment.conditions().into_iter().map(|condition| (condition.name.clone(), condition.name));
    view! {
        <div class="card stack">
            <h2>{NAMES[side]}": "{html::link(&run.labels.name, RunRoute::new(&run.id, Tab::Scores).href())}</h2>
            <p class="facts">{layout::summary(run)}</p>
            {pills("Model", |query| [&mut query.a_model, &mut query.b_model], models.collect())}
            {pills("Condition", |query| [&mut query.a_condition, &mut query.b_condition], conditions.collect())}
        </div>
    }
    .into_any()
}

fn info<'a>(comparison: &'a Comparison, metric: &str) -> Option<&'a MetricInfo> {
    comparison.metrics.iter().find(|info| info.name == metric)
}

fn differences(
    query: &ComparisonQuery,
    ComparisonView { runs, flipping: cursor, .. }: &ComparisonView,
    comparison: &Comparison,
) -> AnyView {
    let (blocks, href) = (comparison.blocks(), |cursor| Route::Compare(query.clone(), cursor).href());
    let arms = |row: &ScoreDifference| row.sides.clone();
    let has_one_pair = blocks.iter().all(|rows| {
        let arms = |row: &ScoreDifference| {
            [&row.against, &row.difference.cell].map(|cell| (cell.model.clone(), cell.condition.clone()))
        };
        arms(&rows[0]) == arms(&blocks[0][0])
    });
    let choice = |(block, rows): (usize, &&[ScoreDifference])| {
        let ([a, b], cell) = (arms(&rows[0]), &rows[0].difference.cell);
        let (arm, dataset) = (runs[1].spec.experiment.arm_label(cell), &cell.dataset);
        let label = match has_one_pair {
            true => dataset.clone(),
            false if b.contains(&arm) => format!("{dataset}, {a} to {b}"),
            false => format!("{dataset}, {arm}"),
        };
        Choice::new(label, href(FlipCursor { block, flip: 0, ..cursor.clone() }), block == cursor.block)
    };
    let rows = blocks[cursor.block];
    let row = |ScoreDifference { difference, .. }: &ScoreDifference| {
        let info = info(comparison, &difference.metric)?;
        let flips = href(FlipCursor { metric: info.name.clone(), flip: 0, ..cursor.clone() }) + "#pairs";
        let [a, b] = [difference.before, difference.after].map(|value| {
            view! {
                <a class="value" href=flips.clone()>
                    {value.map_or("undefined".into(), |value| info.scale.format(value))}
                </a>
            }
            .into_any()
        });
        Some(vec![score::meaning(info), a, b, score::verdict(difference, info)])
    };
    let cautions = [&rows[0].against, &rows[0].difference.cell].into_iter().enumerate().map(|(side, cell)| {
        let caution = warning_summary(comparison.warnings[side].iter().filter(|warning| warning.cell.is_within(cell)));
        caution.map(|text| {
            view! {
                <a class="care" href=RunRoute::new(&runs[side].id, Tab::Scores).href()>
                    {format!("{}: {text}.", NAMES[side])}
                </a>
            }
        })
    });
    let ([a, b], shared) = (arms(&rows[0]), pluralize(rows[0].shared, "trace"));
    let head = table::texts(["Score".into(), format!("A: {a}"), format!("B: {b}"), "From A to B".into()]);
    let body = (
        choices::collapsible_pills("On", blocks.iter().enumerate().map(choice).collect()),
        cautions.collect_view(),
        html::div("card flush scores", table::table("Differences", head, rows.iter().filter_map(row).collect())),
    );
    html::section(
        "Paired differences",
        format!("On the {shared} that both have. Select a value for the items that flipped."),
        body,
    )
}

fn flipped(query: &ComparisonQuery, data: &ComparisonView, comparison: &Comparison) -> AnyView {
    let ComparisonView { runs, flipping: cursor, flips, flipped, .. } = data;
    let Some(info) = info(comparison, &cursor.metric) else { return ().into_any() };
    let blocks = comparison.blocks();
    let Some(row) = blocks[cursor.block].iter().find(|row| row.difference.metric == info.name) else {
        return ().into_any();
    };
    let href = |flip| Route::Compare(query.clone(), FlipCursor { flip, ..cursor.clone() }).href();
    let side = |side: usize, (trace_id, trace): &(TraceId, Trace)| {
        let (run, score) = (&runs[side], trace.scores.values.get(info.per_trace()).copied());
        let link = html::link("Its own page", RunRoute::new(&run.id, Tab::Trace(*trace_id)).href());
        let score_tag = info.inputs.is_empty().then(
            || view! { <span class="tag">{info.title.clone()}": "{score::trace_value(info.scale, score, None)}</span> },
        );
        let title = format!("{}: {}", NAMES[side], row.sides[side]);
        let card = Side::scored_by(
            info.per_trace(),
            &title,
            view! { <p class="facts">{link}{score_tag}</p> }.into_any(),
            trace,
        );
        Side { more: Some((card.more, perturbations::evidence_for(trace, &row.test, info)).into_any()), ..card }
    };
    let shown = flipped.as_ref().map(|[a, b]| {
        let stepper = stepper::numbered("Flipped items", cursor.flip + 1, *flips, |number| href(number - 1));
        let pair =
            (html::div("card stack", answers::question(&a.1)), sides::side_by_side([side(0, a), side(1, b)], None));
        (html::div("actions", (buttons::copy_link(href(cursor.flip) + "#pairs"), stepper)), pair.into_any())
    });
    let (stepper, pair) = shown.unzip();
    view! {
        <section id="pairs" class="stage">
            <div class="toolbar"><h2>{format!("Flipped items: {}", info.full_title())}</h2>{stepper}</div>
            {pair.unwrap_or_else(|| {
                html::empty_state("No item that has this score in both has another value of it.", None)
            })}
        </section>
    }
    .into_any()
}

fn settings(comparison: &Comparison) -> AnyView {
    let rows = comparison.settings.iter().map(|setting| {
        table::texts(
            [&*setting.key].into_iter().chain(setting.values.iter().map(|value| value.as_deref().unwrap_or("unset"))),
        )
    });
    let table = (!comparison.settings.is_empty()).then(|| {
        html::div(
            "card flush settings-table",
            table::table("Settings", table::texts(["Setting", "A", "B"]), rows.collect()),
        )
    });
    html::section(
        "What differs in their settings",
        if table.is_some() { "" } else { "Nothing, beyond the models and conditions chosen above." },
        table,
    )
}
