//! What a pin keeps, drawn by the code that drew it on its own page.

use super::{beside, pair, trace, twins};
use crate::{
    chart::{Plot, PlotExport, PlotView},
    parts,
    route::{Route, Tab},
};
use domain::{
    api::review::{Pin, PinContent, PinnedTrace},
    trace::Trace,
};
use leptos::prelude::*;

pub fn view(Pin { address, exhibit, .. }: &Pin) -> AnyView {
    let shown = match exhibit {
        PinContent::Chart(chart) => Plot::read(&chart.plot).ok().map(|plot| {
            let captions = chart.captions.iter().map(|caption| parts::span("findings prose", caption));
            plot.view((chart.caution.as_ref().map(|caution| parts::span("care", caution)), captions.collect_view()))
        }),
        PinContent::Trace(kept) => of_trace(address, kept),
    };
    shown.unwrap_or_else(|| parts::empty("This version of Throughline cannot draw this pin.", None))
}

/// A metric whose replies are those that a pinned trace's slide shows. It is empty for the trace's own.
pub fn pinned_metric(address: &str, trace: &Trace) -> String {
    let Some(Route::Run(at)) = Route::of(address) else { return String::new() };
    match at.tab {
        Tab::Hints(_) => {
            let hinted = trace.hinted_for(&at.filter.metric).or(trace.evidence.hints.first());
            hinted.map(|hinted| format!("{}.switched", hinted.kind)).unwrap_or_default()
        }
        Tab::Trace(_) => String::new(),
        _ => at.filter.metric,
    }
}

fn of_trace(address: &str, PinnedTrace { origin, found, baseline, low_mass }: &PinnedTrace) -> Option<AnyView> {
    let Route::Run(at) = Route::of(address)? else { return None };
    let metric = &at.filter.metric;
    let pair = match (at.tab, baseline) {
        (Tab::Hints(_), _) => {
            let hinted = found.trace.hinted_for(&pinned_metric(address, &found.trace));
            hinted.and_then(|hinted| pair::view(origin, found, &hinted.kind))
        }
        (Tab::Pairs(_), _) => twins::pair_for(origin, found, metric),
        (_, Some(baseline)) => {
            let info = found.tests.iter().flat_map(|test| &test.metrics).find(|info| info.name == *metric);
            Some(beside::pair(origin, found, baseline, info, found.trace.repeat > 0))
        }
        _ => None,
    };
    let at = crate::route::At { tab: Tab::Trace(found.place), ..at.clone() };
    pair.or_else(|| Some((parts::span("facts", &origin.caption), trace::body(&at, found, *low_mass, ())).into_any()))
}
