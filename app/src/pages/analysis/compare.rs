//! The Compare page: the paired differences between two runs or conditions, the items whose score flipped, and the
//! settings that differ.

use crate::{
    components::{
        answers, buttons,
        choices::{self, Choice},
        html, score,
        sides::{self, Side},
        stepper, table,
    },
    pages::run::layout,
    route::{Route, RunRoute, Tab},
};
use domain::{
    experiment::catalogue::MetricInfo,
    humanize::{as_sentence, pluralize},
    results::{
        comparison::{Comparison, ComparisonQuery, ComparisonView, FlipCursor, ScoreDifference},
        run::Run,
        warning::warning_summary,
    },
    trace::{Trace, TraceId},
};
use leptos::prelude::*;

const NAMES: [&str; 2] = ["A", "B"];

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
    let body = match &data.comparison {
        Err(reason) => html::empty_state(as_sentence(reason.split(" (with --").next().unwrap_or(reason)), None),
        Ok(comparison) => {
            let cautions =
                comparison.cautions.iter().map(|caution| html::div("card", html::span("line unlike", caution)));
            (
                cautions.collect_view(),
                differences(query, data, comparison),
                flipped(query, data, comparison),
                settings(comparison),
            )
                .into_any()
        }
    };
    view! {
        <div class="heading">
            <h1>"Compare"</h1>
            <a class="button" href=Route::Compare(swapped, FlipCursor::default()).href()>"Swap A and B"</a>
        </div>
        <div class="pair">{[0, 1].map(|side| run_card(query, side, &data.runs[side]))}</div>
        {body}
    }
    .into_any()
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
        let each = (names.len() > 1).then(|| ("Each".to_string(), String::new()));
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
    let arms = |row: &ScoreDifference| {
        [runs[0].spec.experiment.arm_label(&row.against), runs[1].spec.experiment.arm_label(&row.difference.cell)]
    };
    let has_one_pair = blocks.iter().all(|rows| arms(&rows[0]) == arms(&blocks[0][0]));
    let choice = |(block, rows): (usize, &&[ScoreDifference])| {
        let ([a, b], dataset) = (arms(&rows[0]), &rows[0].difference.cell.dataset);
        let label = if has_one_pair {
            dataset.clone()
        } else if a == b {
            format!("{dataset}, {a}")
        } else {
            format!("{dataset}, {a} to {b}")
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
        Some(vec![score::meaning(info), a, b, score::verdict(difference, info.scale)])
    };
    let cautions = [&rows[0].against, &rows[0].difference.cell].into_iter().enumerate().map(|(side, cell)| {
        let caution = warning_summary(comparison.warnings[side].iter().filter(|warning| warning.cell.is_within(cell)));
        caution.map(|text| {
            view! {
                <a class="care" href=RunRoute::new(&runs[side].id, Tab::Scores).href()>
                    {format!("{}. {text}", NAMES[side])}
                </a>
            }
        })
    });
    let ([a, b], shared) = (arms(&rows[0]), pluralize(rows[0].shared, "trace"));
    let head = table::texts(["Score".into(), format!("A: {a}"), format!("B: {b}"), "B less A".into()]);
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
    let href = |flip| Route::Compare(query.clone(), FlipCursor { flip, ..cursor.clone() }).href();
    let side = |side: usize, (trace_id, trace): &(TraceId, Trace)| {
        let (run, score) = (&runs[side], trace.scores.values.get(info.per_trace()).copied());
        let link = html::link(
            run.spec.experiment.arm_label(&trace.cell),
            RunRoute::new(&run.id, Tab::Trace(*trace_id)).href(),
        );
        let score_tag = info.inputs.is_empty().then(
            || view! { <span class="tag">{info.title.clone()}": "{score::trace_value(info.scale, score, None)}</span> },
        );
        Side::scored_by(
            info.per_trace(),
            NAMES[side],
            view! { <p class="facts">{link}{score_tag}</p> }.into_any(),
            trace,
        )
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
