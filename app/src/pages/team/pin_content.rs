//! Renders a pinned chart or trace with the same code that rendered it on its original page.

use crate::{
    components::{
        chart::{Plot, PlotExport, PlotView},
        html,
    },
    pages::{
        evals::{hint_pair, question_pairs},
        interventions::baseline_diff,
        trace::viewer,
    },
    route::{Route, RunRoute, Tab},
};
use domain::{
    api::review::{Pin, PinContent, PinnedTrace},
    trace::Trace,
};
use leptos::prelude::*;

pub fn view(Pin { address, exhibit, .. }: &Pin) -> AnyView {
    let shown = match exhibit {
        PinContent::Chart(chart) => Plot::read(&chart.plot).ok().map(|plot| {
            let captions = chart.captions.iter().map(|caption| html::span("findings prose", caption));
            plot.view((chart.caution.as_ref().map(|caution| html::span("care", caution)), captions.collect_view()))
        }),
        PinContent::Trace(pinned) => pinned_trace(address, pinned),
    };
    shown.unwrap_or_else(|| html::empty_state("This version of Throughline cannot draw this pin.", None))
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
    let route = RunRoute { tab: Tab::Trace(trace_view.place), ..route.clone() };
    pair.or_else(|| {
        Some((html::span("facts", &origin.caption), viewer::body(&route, trace_view, *low_mass, ())).into_any())
    })
}
