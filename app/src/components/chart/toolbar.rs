//! The buttons under a chart, which pin it to a review or save it as a figure or as data.

use super::{Plot, PlotExport};
use crate::{
    client::ApiRequest,
    components::{findings::ShownFindings, html},
    dom::{download, elements, location},
    state::{AppState, Dialog},
};
use domain::{
    api::review::{PinRequest, PinnedChart},
    humanize::as_sentence,
};
use leptos::{prelude::*, web_sys::HtmlElement};
use std::sync::Arc;

/// `plot` gives the plot as it is shown at the moment. `more` is a further button.
pub fn view(plot: Arc<dyn Fn() -> Plot + Send + Sync>, more: Option<AnyView>) -> AnyView {
    let (state, findings) = (AppState::get(), use_context::<ShownFindings>().unwrap_or_default());
    let button = |label, on_click: fn(AppState, &Plot)| {
        let plot = Arc::clone(&plot);
        html::button(label, move || on_click(state, &plot()))
    };
    let svg = button("SVG", |_, plot| download::text(&plot.file_name(), "svg", "image/svg+xml", &plot.figure()));
    let server_rendered = (
        button("PNG", |state, plot| save_server_rendered(state, plot, "png")),
        button("PDF", |state, plot| save_server_rendered(state, plot, "pdf")),
    );
    let csv = button("CSV", |_, plot| download::csv(&plot.file_name(), &plot.exact_rows()));
    let pin = move |event: leptos::ev::MouseEvent| {
        state.open(Dialog::Pin(pin_request(&plot(), &findings, &event_target(&event))))
    };
    view! {
        <div class="tools">
            {state.may_edit().then(|| view! { <button type="button" class="pin" on:click=pin>"Pin"</button> })}
            {more}{svg}{(!state.is_offline).then_some(server_rendered)}{csv}
        </div>
    }
    .into_any()
}

/// Saves the plot as PNG or PDF. The server renders these formats, because it has the font.
fn save_server_rendered(state: AppState, plot: &Plot, format: &'static str) {
    let (name, call) = (plot.file_name(), ApiRequest::with("POST", format!("/api/views/figures/{format}"), plot));
    state.send_then(call, move |address: String| download::data_url(&name, format, &address));
}

/// Builds the request that pins a chart to a review. The verdicts under the chart and the chart's warnings (or the
/// page's, if the chart has none) are read from the DOM, so that the pin says what the page said.
fn pin_request(plot: &Plot, findings: &ShownFindings, button: &HtmlElement) -> PinRequest {
    let within = |outer: &str, inner: &str| {
        button.closest(outer).ok().flatten().map(|ancestor| elements::select_all(&ancestor, inner)).unwrap_or_default()
    };
    let cautions = [("figure", ".cautions .warning > p"), ("main", ":scope > .cautions .warning > p")];
    let warnings = cautions.into_iter().map(|(outer, inner)| within(outer, inner)).find(|all| !all.is_empty());
    // A warning's first sentence says what is wrong. The advice after it is of no use in a meeting.
    let problem = |warning: &HtmlElement| {
        as_sentence(warning.text_content().unwrap_or_default().split(". ").next().unwrap_or_default())
    };
    let caution = warnings.map(|all| all.iter().map(problem).collect::<Vec<_>>().join(" "));
    let captions = within("figure", ".notes > .score-list").iter().map(score_list_text).collect();
    let page = within("main", "h1").first().map(elements::visible_text).unwrap_or_default();
    let separator = if page.is_empty() {
        ""
    } else if page.ends_with(['?', '!', '.']) {
        " "
    } else {
        ": "
    };
    let chart = PinnedChart {
        plot: serde_json::to_value(plot).unwrap_or_default(),
        caution,
        captions,
        findings: findings.about(&plot.scope),
    };
    PinRequest {
        title: page + separator + &plot.title,
        note: String::new(),
        address: location::current_href(),
        chart: Some(chart),
    }
}

/// The text of a score list: one line for its heading, then one for each score with its value and remark.
fn score_list_text(element: &HtmlElement) -> String {
    let texts =
        |selector| elements::select_all(element, selector).iter().map(elements::visible_text).collect::<Vec<_>>();
    let cells = texts(":scope > dl > *");
    let scores = cells.as_chunks().0.iter().map(|[name, value, remark]| format!("{name}: {value} ({remark})"));
    texts(":scope > strong, :scope > .tag").into_iter().chain(scores).collect::<Vec<_>>().join("\n")
}
