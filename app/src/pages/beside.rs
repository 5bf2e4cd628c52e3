//! One condition: what it did, and its traces beside the baseline's.

use super::pair;
use crate::{
    parts::{
        self, assessment, choices, reasoning,
        sides::{self, Side},
    },
    route::{At, Tab},
};
use domain::{
    api::{
        review::TraceOrigin,
        views::{Overview, TraceView},
    },
    experiment::catalogue::MetricInfo,
    results::preparation::Preparation,
    trace::{Trace, TraceId},
};
use leptos::prelude::*;
use serde::{Deserialize, Serialize};

/// What the Sweep and Training pages know of the chosen cell.
#[derive(Clone, Serialize, Deserialize)]
pub struct Opened {
    /// One for each repeat that has been set up.
    pub records: Vec<Preparation>,
    pub found: Option<Box<TraceView>>,
    pub baseline: Option<Box<(TraceId, Trace)>>,
}

pub fn verdict(at: &At, Overview { run, scores, .. }: &Overview, metric: &str) -> AnyView {
    let found = scores.assessment(&at.filter.cell());
    let body = found.map(|found| assessment::view(&run.id, scores, found, metric));
    view! {
        <div class="card stack assessed">
            <h3>{at.filter.condition.clone()}" "{found.map(assessment::tags)}</h3>
            {body.unwrap_or_else(|| parts::span("quiet", "It has no traces yet."))}
        </div>
    }
    .into_any()
}

pub fn section(
    at: &At,
    tab: fn(Option<TraceId>) -> Tab,
    overview: &Overview,
    opened: &Opened,
    info: Option<&MetricInfo>,
) -> AnyView {
    let shown = opened.found.as_deref().zip(opened.baseline.as_deref()).map(|(found, baseline)| {
        pair(&TraceOrigin::of(&overview.run, &found.trace.cell), found, baseline, info, opened.records.len() > 1)
    });
    let shown =
        shown.unwrap_or_else(|| parts::empty("This condition has no trace to set beside the baseline's.", None));
    pair::section(at, tab, choices::order_pills(at), opened.found.as_deref(), Some(shown))
}

pub fn pair(
    origin: &TraceOrigin,
    found: &TraceView,
    (place, baseline): &(TraceId, Trace),
    info: Option<&MetricInfo>,
    is_repeated: bool,
) -> AnyView {
    let side = |title: &str, place: TraceId, trace: &Trace| {
        let score = info.and_then(|info| {
            Some(format!("{} {}", info.title, info.scale.format(*trace.scores.values.get(&info.name)?)))
        });
        let lead = (
            score.map(|score| parts::span("tag", score)),
            parts::link("Its steps", At::new(&origin.run, Tab::Trace(place)).href()),
        );
        Side::scored_by(info.map_or("", MetricInfo::per_trace), title, parts::boxed("facts", lead), trace)
    };
    let trace = &found.trace;
    let repeat = if is_repeated { format!(", repeat {}", trace.repeat) } else { String::new() };
    let both =
        [side("Baseline", *place, baseline), side(&format!("{}{repeat}", trace.cell.condition), found.place, trace)];
    (pair::heading(origin, found, reasoning::question(trace)), sides::side_by_side(both, None)).into_any()
}
