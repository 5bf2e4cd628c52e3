//! Renders a pinned chart or trace with the same code that rendered it on its original page.

use crate::{
    components::{
        chart::{Plot, PlotExport, PlotView},
        html,
    },
    pages::{
        evals::{hint_pair, question_pairs},
        interventions::baseline_diff,
        trace::{steps, viewer},
    },
    route::{Route, RunRoute, SlideQuery, StepFocus, Tab},
};
use domain::{
    api::review::{Pin, PinContent, PinnedTrace},
    trace::Trace,
};
use leptos::prelude::*;

/// The step that was selected, and how the steps were shaded, when the trace was pinned.
pub fn pinned_focus(pin: &Pin) -> StepFocus {
    if let Some(Route::Run(route)) = Route::of(&pin.address) { route.focus } else { StepFocus::default() }
}

/// `place` is the review's id and its page, on which a trace's steps open. `focus` is the step that is open.
pub fn view(Pin { address, exhibit, .. }: &Pin, place: (String, SlideQuery), focus: StepFocus) -> AnyView {
    let shown = match exhibit {
        PinContent::Chart(chart) => Plot::read(&chart.plot).ok().map(|plot| {
            let captions = chart.captions.iter().map(|caption| html::span("score-list prose", caption));
            plot.view((chart.caution.as_ref().map(|caution| html::span("care", caution)), captions.collect_view()))
        }),
        PinContent::Trace(pinned) => pinned_trace(address, pinned, place, focus),
    };
    shown.unwrap_or_else(|| html::empty_state("This version of Throughline cannot draw this pin.", None))
}

/// The findings that were pinned with a chart. Each one's first sentence is its headline.
pub fn findings(pin: &Pin) -> AnyView {
    let PinContent::Chart(chart) = &pin.exhibit else { return ().into_any() };
    let finding = |text: &String| {
        let (headline, detail) = text.split_at(text.find(". ").map_or(text.len(), |end| end + 1));
        html::div(
            "pinned-finding",
            (view! { <h3>{headline.to_string()}</h3> }, html::paragraph("", detail.to_string())),
        )
    };
    chart.findings.iter().map(finding).collect_view().into_any()
}

/// A metric that selects the replies which a pinned trace shows, for `Trace::scored_replies`. Empty if the pin shows
/// the trace's main reply.
pub fn pinned_metric(address: &str, trace: &Trace) -> String {
    let Some(Route::Run(route)) = Route::of(address) else { return String::new() };
    match route.tab {
        Tab::Hints(_) => {
            let hinted = trace.hinted_for(&route.filter.metric).or(trace.evidence.hints.first());
            hinted.map(|hinted| format!("{}.switched", hinted.kind)).unwrap_or_default()
        }
        Tab::Trace(_) => String::new(),
        _ => route.filter.metric,
    }
}

fn pinned_trace(
    address: &str,
    PinnedTrace { origin, found: trace_view, baseline, low_mass }: &PinnedTrace,
    place: (String, SlideQuery),
    focus: StepFocus,
) -> Option<AnyView> {
    let Route::Run(route) = Route::of(address)? else { return None };
    let metric = &route.filter.metric;
    let pair = match (route.tab, baseline) {
        (Tab::Hints(_), _) => {
            let hinted = trace_view.trace.hinted_for(&pinned_metric(address, &trace_view.trace));
            hinted.and_then(|hinted| hint_pair::view(origin, trace_view, &hinted.kind))
        }
        (Tab::Pairs(_), _) => question_pairs::pair_for(origin, trace_view, metric),
        (_, Some(baseline)) => {
            let info = trace_view.tests.iter().flat_map(|test| &test.metrics).find(|info| info.name == *metric);
            Some(baseline_diff::pair(origin, trace_view, baseline, info, trace_view.trace.repeat > 0))
        }
        _ => None,
    };
    let route = RunRoute { tab: Tab::Trace(trace_view.place), focus, pinned_in: Some(place), ..route.clone() };
    let Some(pair) = pair else {
        return Some(
            (html::span("facts", &origin.caption), viewer::body(&route, trace_view, *low_mass, ())).into_any(),
        );
    };
    let readouts = steps::readouts(&trace_view.trace);
    let steps = (readouts.len() > 1).then(|| {
        let steps = steps::section(&route, trace_view, &readouts, *low_mass);
        view! {
            <details open=route.focus.step.is_some()>
                <summary>"The steps of this item's main trace"</summary>
                {steps}
            </details>
        }
    });
    Some((pair, steps).into_any())
}
