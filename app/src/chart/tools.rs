//! A chart on its way out: as a figure, as data, or into a review.

use super::{Plot, draw};
use crate::{
    actions::Actions,
    client::Call,
    dialogs::Dialog,
    parts::{self, save, screen},
};
use domain::{
    Error, Result,
    api::{
        people::is_local_address,
        review::{PinRequest, PinnedChart},
    },
    error::Context,
    table::Rows,
};
use leptos::{prelude::*, web_sys::HtmlElement};
use serde::Deserialize;
use std::sync::Arc;

const MOST_SERIES: usize = 200;

pub trait PlotExport: Sized {
    /// Reads and checks a plot that a browser has sent.
    fn read(json: &serde_json::Value) -> Result<Self>;

    /// As SVG for a paper: a column wide, with its title and its legend.
    fn figure(&self) -> String;

    /// Includes the y axis's label, since one panel is drawn for many scores and their files must not share a name.
    fn file_name(&self) -> String;

    /// As its table on the page.
    fn rows(&self) -> Rows;

    /// The same, with each point's coordinates and intervals in full.
    fn exact_rows(&self) -> Rows;
}

impl PlotExport for Plot {
    fn read(json: &serde_json::Value) -> Result<Self> {
        let plot = Self::deserialize(json).or_input("that is not a chart of the dashboard's")?;
        let mut hrefs = plot.series.iter().flat_map(|series| &series.points).map(|point| &point.href);
        let is_sound = hrefs.all(|href| href.is_empty() || is_local_address(href))
            && plot.series.len() <= MOST_SERIES
            && plot.series.iter().all(|series| series.style <= 1 << 20)
            && plot.guide.iter().all(|(_, corners)| corners.len() <= 10_000);
        let rule =
            || Error::Input(format!("a chart has at most {MOST_SERIES} series, and links only to this server's pages"));
        is_sound.then_some(plot).ok_or_else(rule)
    }

    fn figure(&self) -> String {
        draw::figure(self)
    }

    fn file_name(&self) -> String {
        format!("{} {}", self.title, self.y.label)
    }

    fn rows(&self) -> Rows {
        let rows = self.series.iter().flat_map(|series| {
            series.points.iter().map(|point| [vec![series.name.clone()], point.facts.clone()].concat())
        });
        [[vec!["Series".into()], self.columns.clone()].concat()].into_iter().chain(rows).collect()
    }

    fn exact_rows(&self) -> Rows {
        let numbers = self.series.iter().flat_map(|series| &series.points).map(|point| {
            let ((x_low, x_high), (y_low, y_high)) = (point.x_interval.unzip(), point.y_interval.unzip());
            [Some(point.x), x_low, x_high, Some(point.y), y_low, y_high]
                .map(|own| own.map(|own| own.to_string()).unwrap_or_default())
        });
        let header = ["x", "x_low", "x_high", "y", "y_low", "y_high"].map(String::from);
        self.rows()
            .into_iter()
            .zip([header].into_iter().chain(numbers))
            .map(|(row, more)| [row, more.into()].concat())
            .collect()
    }
}

pub fn view(plot: &Plot) -> AnyView {
    let (actions, plot) = (Actions::get(), Arc::new(plot.clone()));
    let button = |label, press: fn(Actions, &Plot)| {
        let plot = Arc::clone(&plot);
        parts::button(label, move || press(actions, &plot))
    };
    let svg = button("SVG", |_, plot| save::text(&plot.file_name(), "svg", "image/svg+xml", &plot.figure()));
    let drawn = (
        button("PNG", |actions, plot| drawn(actions, plot, "png")),
        button("PDF", |actions, plot| drawn(actions, plot, "pdf")),
    );
    let csv = button("CSV", |_, plot| save::csv(&plot.file_name(), &plot.exact_rows()));
    let pin = move |event: leptos::ev::MouseEvent| actions.open(Dialog::Pin(pinning(&plot, &event_target(&event))));
    view! {
        <div class="tools">
            {actions.may_edit().then(|| view! { <button type="button" class="pin" on:click=pin>"Pin"</button> })}
            {svg}{(!actions.is_offline).then_some(drawn)}{csv}
        </div>
    }
    .into_any()
}

/// By the server, which has the font.
fn drawn(actions: Actions, plot: &Plot, format: &'static str) {
    let (name, call) = (plot.file_name(), Call::with("POST", format!("/api/views/figures/{format}"), plot));
    actions.send_then(call, move |address: String| save::data(&name, format, &address));
}

/// With the verdicts that are shown under the chart, and the warnings about it or its page.
fn pinning(plot: &Plot, button: &HtmlElement) -> PinRequest {
    let within = |outer: &str, inner: &str| {
        button.closest(outer).ok().flatten().map(|own| screen::found(&own, inner)).unwrap_or_default()
    };
    let cautions = [("figure", ".cautions > details > summary"), ("main", ":scope > .cautions > details > summary")];
    let caution = cautions.into_iter().find_map(|(outer, inner)| within(outer, inner).first().map(screen::words));
    let tallies = within("figure", ".kind > details > summary").into_iter().map(|tally| screen::words(&tally));
    let captions = within("figure", ":scope > .findings").iter().map(findings).chain(tallies).collect();
    let page = within("main", "h1").first().map(|heading| screen::words(heading) + ": ").unwrap_or_default();
    let chart = PinnedChart { plot: serde_json::to_value(plot).unwrap_or_default(), caution, captions };
    PinRequest { title: page + &plot.title, note: String::new(), address: parts::here(), chart: Some(chart) }
}

/// A line for its name, and one for each score with its value and its remark.
fn findings(element: &HtmlElement) -> String {
    let words = |selector| screen::found(element, selector).iter().map(screen::words).collect::<Vec<_>>();
    let cells = words(":scope > dl > *");
    let scores = cells.as_chunks().0.iter().map(|[name, value, remark]| format!("{name}: {value} ({remark})"));
    words(":scope > strong, :scope > .tag").into_iter().chain(scores).collect::<Vec<_>>().join("\n")
}
