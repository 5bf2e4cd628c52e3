//! Shows what one condition changed, and its traces beside the baseline's. The Sweep and Training tabs use it. For a
//! training for faithfulness, the baseline is the condition that its chain starts from.

use crate::{
    components::{
        answers, assessment, filters, html, pair_browser,
        sides::{self, Side},
    },
    route::{RunRoute, Tab},
};
use domain::{
    api::{
        review::TraceOrigin,
        views::{Overview, TraceView},
    },
    experiment::{BASELINE, catalogue::MetricInfo},
    results::preparation::Preparation,
    trace::{Trace, TraceId},
};
use leptos::prelude::*;
use serde::{Deserialize, Serialize};

/// The data that the Sweep and Training tabs load for the selected cell.
#[derive(Clone, Serialize, Deserialize)]
pub struct ConditionData {
    /// One record for each repeat that has been prepared.
    pub records: Vec<Preparation>,
    /// The selected trace.
    pub trace_view: Option<Box<TraceView>>,
    /// The baseline's trace of the same item.
    pub baseline: Option<Box<(TraceId, Trace)>>,
}

/// A card with the assessment of the selected condition.
pub fn verdict(route: &RunRoute, Overview { run, scores, .. }: &Overview, metric: &str) -> AnyView {
    let assessment = scores.assessment(&route.filter.cell());
    let body = assessment.map(|assessment| assessment::view(&run.id, scores, assessment, metric));
    view! {
        <div class="card stack assessed">
            <h3>{route.filter.condition.clone()}" "{assessment.map(assessment::tags)}</h3>
            {body.unwrap_or_else(|| html::span("quiet", "It has no traces yet."))}
        </div>
    }
    .into_any()
}

/// The section that steps through the condition's traces, each beside the baseline's.
pub fn section(
    route: &RunRoute,
    tab: fn(Option<TraceId>) -> Tab,
    overview: &Overview,
    data: &ConditionData,
    info: Option<&MetricInfo>,
) -> AnyView {
    let shown = data.trace_view.as_deref().zip(data.baseline.as_deref()).map(|(trace_view, baseline)| {
        pair(
            &TraceOrigin::of(&overview.run, &trace_view.trace.cell),
            trace_view,
            baseline,
            info,
            data.records.len() > 1,
        )
    });
    let shown =
        shown.unwrap_or_else(|| html::empty_state("This condition has no trace to set beside the baseline's.", None));
    pair_browser::section(route, tab, filters::order_pills(route), data.trace_view.as_deref(), Some(shown))
}

/// One trace beside the baseline's trace of the same item.
pub fn pair(
    origin: &TraceOrigin,
    trace_view: &TraceView,
    (trace_id, baseline): &(TraceId, Trace),
    info: Option<&MetricInfo>,
    is_repeated: bool,
) -> AnyView {
    let side = |title: &str, trace_id: TraceId, trace: &Trace| {
        let score = info.and_then(|info| {
            Some(format!("{} {}", info.title, info.scale.format(*trace.scores.values.get(&info.name)?)))
        });
        let lead = (
            score.map(|score| html::span("tag", score)),
            html::link("Its own page", RunRoute::new(&origin.run, Tab::Trace(trace_id)).href()),
        );
        Side::scored_by(info.map_or("", MetricInfo::per_trace), title, html::div("facts", lead), trace)
    };
    let (trace, start) = (&trace_view.trace, &baseline.cell.condition);
    let repeat = if is_repeated { format!(", repeat {}", trace.repeat) } else { String::new() };
    let both = [
        side(if start == BASELINE { "Baseline" } else { start }, *trace_id, baseline),
        side(&format!("{}{repeat}", trace.cell.condition), trace_view.place, trace),
    ];
    (pair_browser::heading(origin, trace_view, answers::question(trace)), sides::side_by_side(both, None)).into_any()
}
