//! One description for every chart, which a pin stores as JSON.
//!
//! plotters draws it; links, tooltips, the legend and the data table are HTML.

mod axis;
mod draw;
pub mod pareto;
mod scope;
mod tools;

pub use axis::Axis;
pub use scope::Scope;

use crate::parts::{self, table};
use domain::{catalogue::Scale, experiment::FORCE_ANSWER, report::Estimate};
use leptos::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Plot {
    pub title: String,
    /// Its models and datasets, in words.
    #[serde(default)]
    pub scope: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// A named dashed line behind the series.
    pub guide: Option<(String, Vec<(f64, f64)>)>,
    /// The names of each point's `facts`.
    pub columns: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    /// Chooses its colour and its shape.
    pub style: usize,
    pub is_baseline: bool,
    pub form: Form,
    pub points: Vec<Point>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Form {
    Points,
    JoinedPoints,
    /// Too many points to mark each: only the last is.
    Line,
    /// Each point fills its square of two axes of categories, and has its label inside.
    Tiles,
    /// Too many tiles to label or to point at.
    Shades,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    pub x_interval: Option<(f64, f64)>,
    pub y_interval: Option<(f64, f64)>,
    /// Written beside it.
    pub label: Option<String>,
    /// A tile's depth of colour, from 0 to 1.
    pub shade: f64,
    /// A tile with a frame.
    pub is_chosen: bool,
    /// Not to be taken at its word: a cross stands for its marker.
    pub is_struck: bool,
    /// For its tooltip and its row of the table.
    pub facts: Vec<String>,
    pub href: String,
}

impl Point {
    /// A score with its interval. Its facts are `name`, the score, and its number of traces.
    pub fn of(estimate: &Estimate, scale: Scale, x: f64, name: &str, href: String) -> Option<Self> {
        let facts = vec![name.into(), estimate.brief(scale), estimate.n.to_string()];
        Some(Self { x, y: estimate.value?, y_interval: estimate.interval(), facts, href, ..Self::default() })
    }

    /// How low and how high it reaches.
    pub fn heights(&self) -> [f64; 2] {
        self.y_interval.map_or([self.y; 2], Into::into)
    }
}

/// How far the points of one of `count` series are moved along categories, so that no interval hides another.
pub fn aside(index: usize, count: usize) -> f64 {
    (0.6 / count as f64).min(0.1) * (index as f64 - (count as f64 - 1.0) / 2.0)
}

impl Series {
    pub fn new(name: impl Into<String>, style: usize, form: Form, points: Vec<Point>) -> Self {
        Self { name: name.into(), style, is_baseline: false, form, points }
    }

    fn marked(&self) -> &[Point] {
        match self.form {
            Form::Line => &self.points[self.points.len().saturating_sub(1)..],
            Form::Shades => &[],
            _ => &self.points,
        }
    }

    fn is_tiled(&self) -> bool {
        matches!(self.form, Form::Tiles | Form::Shades)
    }
}

/// Whether the page shows scores of forced answers. Its charts then say so in their titles, which go wherever they go.
#[derive(Clone, Copy)]
pub struct ForcedAnswers(pub bool);

const CROSS: &str = "Illegible or flattened";

impl Plot {
    pub fn new(title: impl Into<String>, (x, y): (Axis, Axis), series: Vec<Series>, columns: &[&str]) -> Self {
        let is_forced = use_context::<ForcedAnswers>().is_some_and(|forced| forced.0);
        Self {
            title: if is_forced { format!("{} ({FORCE_ANSWER})", title.into()) } else { title.into() },
            scope: use_context::<Scope>().unwrap_or_default().0,
            x,
            y,
            series,
            guide: None,
            columns: columns.iter().map(|&name| name.into()).collect(),
        }
    }

    /// `notes` go between the legend and the data.
    pub fn view(&self, notes: impl IntoAny) -> AnyView {
        self.card(notes.into_any())
    }

    fn card(&self, notes: AnyView) -> AnyView {
        let description =
            format!("{}: {} against {}. The data follows as a table.", self.title, self.y.label, self.x.label);
        // The first series is drawn last, over the others, and its links lie over theirs.
        let layered = self.series.iter().zip((1..=self.series.len()).rev());
        let spots = layered
            .flat_map(|(series, layer)| series.marked().iter().map(move |point| self.spot(series, point, layer)));
        let keys = self.series.iter().map(|series| (draw::key(series), series.name.clone()));
        let keys = keys.chain(self.guide.as_ref().map(|(name, _)| (draw::guide_key(), name.to_string())));
        let keys = keys.chain(self.has_cross().then(|| (draw::cross_key(), CROSS.into())));
        let key = |(svg, name)| view! { <li><span aria-hidden="true" inner_html=svg></span>{name}</li> };
        view! {
            <figure class="card chart">
                <figcaption>{self.title.clone()}</figcaption>
                {(!self.scope.is_empty()).then(|| parts::span("scope quiet small", &self.scope))}
                <div class="canvas">
                    <div role="img" aria-label=description inner_html=draw::plot(self)></div>
                    {spots.collect_view()}
                </div>
                <ul class="legend">{keys.map(key).collect_view()}</ul>
                {tools::view(self)}
                {notes}
                {parts::folded("Data", self.data())}
            </figure>
        }
        .into_any()
    }

    fn has_cross(&self) -> bool {
        self.series.iter().any(|series| !series.is_tiled() && series.points.iter().any(|point| point.is_struck))
    }

    /// A link that lies over a point.
    fn spot(&self, series: &Series, point: &Point, layer: usize) -> AnyView {
        let (left, top) = draw::share_of_canvas(self, point);
        let corner = draw::share_of_canvas(self, &Point { x: point.x + 1.0, y: point.y - 1.0, ..Point::default() });
        let (width, height) = (corner.0 - left, corner.1 - top);
        let fact = |(name, fact): (&String, &String)| view! { <span>{format!("{name}: {fact}")}</span> };
        let facts: Vec<_> = self.columns.iter().zip(&point.facts).collect();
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

    fn data(&self) -> AnyView {
        let row = |series: &Series, point: &Point| {
            let name = if point.href.is_empty() {
                parts::text(&series.name)
            } else {
                parts::link(&series.name, point.href.clone())
            };
            [name].into_iter().chain(table::texts(&point.facts)).collect()
        };
        let rows = self.series.iter().flat_map(|series| series.points.iter().map(move |point| row(series, point)));
        let head = table::texts(["Series"].into_iter().chain(self.columns.iter().map(String::as_str)));
        table::table(format!("Data of {}", self.title), head, rows.collect())
    }
}
