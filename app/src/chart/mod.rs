//! Shows a [`Plot`] on a page.
//!
//! plotters draws it; links, tooltips, the legend and the data table are HTML.

mod axis;
mod draw;
pub mod pareto;
mod scope;
mod tools;

pub use domain::results::plot::{Axis, Form, Plot, Point, Series, aside};
pub use scope::Scope;
pub use tools::PlotExport;

use crate::parts::{self, table};
use domain::experiment::FORCE_ANSWER;
use leptos::prelude::*;

/// Whether the page shows scores of forced answers. Its charts then say so in their titles, which go wherever they go.
#[derive(Clone, Copy)]
pub struct ForcedAnswers(pub bool);

const CROSS: &str = "Illegible or flattened";

pub trait PlotView {
    /// The plot in a card, with the page's [`Scope`] unless it has its own. `notes` go between the legend and the data.
    fn view(&self, notes: impl IntoAny) -> AnyView;
}

impl PlotView for Plot {
    fn view(&self, notes: impl IntoAny) -> AnyView {
        card(&in_context(self.clone()), notes.into_any())
    }
}

fn in_context(mut plot: Plot) -> Plot {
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
    // The first series is drawn last, over the others, and its links lie over theirs.
    let layered = plot.series.iter().zip((1..=plot.series.len()).rev());
    let spots =
        layered.flat_map(|(series, layer)| series.marked().iter().map(move |point| spot(plot, series, point, layer)));
    let keys = plot.series.iter().map(|series| (draw::key(series), series.name.clone()));
    let keys = keys.chain(plot.guide.as_ref().map(|(name, _)| (draw::guide_key(), name.to_string())));
    let keys = keys.chain(has_cross(plot).then(|| (draw::cross_key(), CROSS.into())));
    let key = |(svg, name)| view! { <li><span aria-hidden="true" inner_html=svg></span>{name}</li> };
    view! {
        <figure class="card chart">
            <figcaption>{plot.title.clone()}</figcaption>
            {(!plot.scope.is_empty()).then(|| parts::span("scope quiet small", &plot.scope))}
            <div class="canvas">
                <div role="img" aria-label=description inner_html=draw::plot(plot)></div>
                {spots.collect_view()}
            </div>
            <ul class="legend">{keys.map(key).collect_view()}</ul>
            {tools::view(plot)}
            {notes}
            {parts::folded("Data", data(plot))}
        </figure>
    }
    .into_any()
}

fn has_cross(plot: &Plot) -> bool {
    plot.series.iter().any(|series| !series.is_tiled() && series.points.iter().any(|point| point.is_struck))
}

/// A link that lies over a point.
fn spot(plot: &Plot, series: &Series, point: &Point, layer: usize) -> AnyView {
    let (left, top) = draw::share_of_canvas(plot, point);
    let corner = draw::share_of_canvas(plot, &Point { x: point.x + 1.0, y: point.y - 1.0, ..Point::default() });
    let (width, height) = (corner.0 - left, corner.1 - top);
    let fact = |(name, fact): (&String, &String)| view! { <span>{format!("{name}: {fact}")}</span> };
    let facts: Vec<_> = plot.columns.iter().zip(&point.facts).collect();
    let spoken: Vec<String> = facts.iter().map(|(name, fact)| format!("{name} {fact}")).collect();
    view! {
        <a
            class=if series.is_tiled() { "spot tile" } else { "spot" }
            href=(!point.href.is_empty()).then(|| point.href.clone())
            role=point.href.is_empty().then_some("img")
            aria-label=format!("{}: {}", series.name, spoken.join(", "))
            style=format!("--x:{left:.4};--y:{top:.4};--width:{width:.4};--height:{height:.4};--layer:{layer}")
        ></a>
        <span class="tip" class:below={top < 0.5} aria-hidden="true" style=format!("--x:{left:.4};--y:{top:.4}")>
            <strong>{series.name.clone()}</strong>
            {facts.into_iter().map(fact).collect_view()}
        </span>
    }
    .into_any()
}

fn data(plot: &Plot) -> AnyView {
    let row = |series: &Series, point: &Point| {
        let name = if point.href.is_empty() {
            parts::text(&series.name)
        } else {
            parts::link(&series.name, point.href.clone())
        };
        [name].into_iter().chain(table::texts(&point.facts)).collect()
    };
    let rows = plot.series.iter().flat_map(|series| series.points.iter().map(move |point| row(series, point)));
    let head = table::texts(["Series"].into_iter().chain(plot.columns.iter().map(String::as_str)));
    table::table(format!("Data of {}", plot.title), head, rows.collect())
}
