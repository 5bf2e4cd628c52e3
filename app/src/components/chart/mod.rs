//! Shows a [`Plot`] on a page. Start at [`PlotView`].
//!
//! [`draw`] renders the plot itself as SVG. The links, tooltips, legend and data table around it are HTML.

mod axis;
mod draw;
mod export;
mod labels;
pub mod pareto;
mod toolbar;

pub use super::scope::Scope;
pub use domain::results::plot::{Axis, Form, Plot, Point, Series, dodge_offset};
pub use export::PlotExport;

use super::{buttons, html, table};
use crate::state::AppState;
use domain::experiment::FORCE_ANSWER;
use leptos::prelude::*;
use std::sync::Arc;

/// Leptos context that says whether the page's scores come from a run that forces an answer out of unfinished
/// reasoning. If so, each chart's title says so, and the warning stays with a chart that is exported or pinned.
#[derive(Clone, Copy)]
pub struct ForcedAnswers(pub bool);

/// Leptos context that collects the plots of a page as it is rendered, so that a notebook can show or save each one.
#[cfg(feature = "ssr")]
#[derive(Clone, Copy, Default)]
pub struct PlotSink(pub StoredValue<Vec<Plot>>);

/// The legend's label for the points that are drawn as a cross.
const CROSS: &str = "Illegible or flattened";

pub trait PlotView {
    /// Shows the plot in a card. A plot with no subtitle of its own takes the page's [`Scope`]. `notes` go between the
    /// legend and the data table.
    fn view(&self, notes: impl IntoAny) -> AnyView;
}

impl PlotView for Plot {
    fn view(&self, notes: impl IntoAny) -> AnyView {
        card(&with_page_context(self.clone()), notes.into_any())
    }
}

fn with_page_context(mut plot: Plot) -> Plot {
    if use_context::<ForcedAnswers>().is_some_and(|forced| forced.0) {
        plot.title += &format!(" ({FORCE_ANSWER})");
    }
    if plot.scope.is_empty() {
        plot.scope = use_context::<Scope>().unwrap_or_default().0;
    }
    plot
}

fn card(plot: &Plot, notes: AnyView) -> AnyView {
    let description =
        format!("{}: {} against {}. The data follows as a table.", plot.title, plot.y.label, plot.x.label);
    let (shows_full_range, fitted) = (AppState::get().shows_full_range, plot.fitted());
    let range_button = fitted.is_some().then(|| buttons::toggle("Full range", shows_full_range));
    let plots = Arc::new((plot.clone(), fitted));
    let shown = move || plots.1.as_ref().filter(|_| !shows_full_range.get()).unwrap_or(&plots.0).clone();
    #[cfg(feature = "ssr")]
    if let Some(PlotSink(plots)) = use_context() {
        plots.write_value().push(untrack(&shown));
    }
    let canvas = {
        let shown = shown.clone();
        move || canvas(&shown(), description.clone())
    };
    let legend = plot
        .series
        .iter()
        .filter(|series| !series.name.is_empty() && !series.points.is_empty())
        .map(|series| (draw::legend_icon(series), series.name.clone()));
    let legend = legend.chain(plot.guide.as_ref().map(|(name, _)| (draw::guide_legend_icon(), name.to_string())));
    let legend = legend.chain(has_cross(plot).then(|| (draw::cross_legend_icon(), CROSS.into())));
    let legend_entry = |(svg, name)| view! { <li><span aria-hidden="true" inner_html=svg></span>{name}</li> };
    view! {
        <figure class="card chart">
            <figcaption>{plot.title.clone()}</figcaption>
            {(!plot.scope.is_empty()).then(|| html::span("scope quiet small", &plot.scope))}
            <div class="canvas">{canvas}</div>
            <ul class="legend">{legend.map(legend_entry).collect_view()}</ul>
            {toolbar::view(Arc::new(move || untrack(&shown)), range_button)}
            <div class="notes">{notes}{html::details("Data", data_table(plot))}</div>
        </figure>
    }
    .into_any()
}

/// The drawing, with a link over each point.
fn canvas(plot: &Plot, description: String) -> AnyView {
    // The first series is drawn on top of the others, so its links get the highest layer too.
    let layered = plot.series.iter().zip((1..=plot.series.len()).rev());
    let point_links = layered
        .flat_map(|(series, layer)| series.marked().iter().map(move |point| point_link(plot, series, point, layer)));
    view! {
        <div role="img" aria-label=description inner_html=draw::plot(plot)></div>
        {point_links.collect_view()}
    }
    .into_any()
}

fn has_cross(plot: &Plot) -> bool {
    plot.series.iter().any(|series| !series.is_tiled() && series.points.iter().any(|point| point.is_struck))
}

/// An invisible link over a point, and the point's tooltip.
fn point_link(plot: &Plot, series: &Series, point: &Point, layer: usize) -> AnyView {
    let (left, top) = draw::share_of_canvas(plot, point);
    let corner = draw::share_of_canvas(plot, &Point { x: point.x + 1.0, y: point.y - 1.0, ..Point::default() });
    let (width, height) = (corner.0 - left, corner.1 - top);
    let fact = |(name, fact): (&String, &String)| view! { <span>{format!("{name}: {fact}")}</span> };
    let href = Some(point.href.clone()).filter(|href| !href.is_empty() && AppState::get().can_open(href));
    let role = href.is_none().then_some("img");
    let facts: Vec<_> = plot.columns.iter().zip(&point.facts).collect();
    let aria_facts: Vec<String> = facts.iter().map(|(name, fact)| format!("{name} {fact}")).collect();
    view! {
        <a
            class=if series.is_tiled() { "spot tile" } else { "spot" }
            href=href
            role=role
            aria-label=format!("{}: {}", series.name, aria_facts.join(", "))
            style=format!("--x:{left:.4};--y:{top:.4};--width:{width:.4};--height:{height:.4};--layer:{layer}")
        ></a>
        <span class="tip" class:below={top < 0.5} aria-hidden="true" style=format!("--x:{left:.4};--y:{top:.4}")>
            <strong>{series.name.clone()}</strong>
            {facts.into_iter().map(fact).collect_view()}
        </span>
    }
    .into_any()
}

fn data_table(plot: &Plot) -> AnyView {
    let row = |series: &Series, point: &Point| {
        let name =
            if point.href.is_empty() { html::text(&series.name) } else { html::link(&series.name, point.href.clone()) };
        [name].into_iter().chain(table::texts(&point.facts)).collect()
    };
    let rows = plot.series.iter().flat_map(|series| series.points.iter().map(move |point| row(series, point)));
    let head = table::texts(["Series"].into_iter().chain(plot.columns.iter().map(String::as_str)));
    table::table(format!("Data of {}", plot.title), head, rows.collect())
}
