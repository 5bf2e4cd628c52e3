//! A plot as data: its axes, series and points. The dashboard draws it, and a pin stores it as JSON.

mod axis;

pub use axis::Axis;

use super::report::Estimate;
use crate::experiment::catalogue::Scale;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    /// Chooses its colour and its shape.
    pub style: usize,
    pub is_baseline: bool,
    pub form: Form,
    pub points: Vec<Point>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Default, Serialize, Deserialize)]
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
    /// For a plot that is built on the server, which knows no page addresses: the dashboard makes `href` from this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<ScoreLink>,
}

/// The traces behind one score of the cell on show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScoreLink {
    pub metric: String,
    /// One of the groups that the metric is split by, or empty for all of its traces.
    pub group: String,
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

    /// The points that get a marker.
    pub fn marked(&self) -> &[Point] {
        match self.form {
            Form::Line => &self.points[self.points.len().saturating_sub(1)..],
            Form::Shades => &[],
            _ => &self.points,
        }
    }

    pub fn is_tiled(&self) -> bool {
        matches!(self.form, Form::Tiles | Form::Shades)
    }
}

impl Plot {
    pub fn new(title: impl Into<String>, (x, y): (Axis, Axis), series: Vec<Series>, columns: &[&str]) -> Self {
        let columns = columns.iter().map(|&name| name.into()).collect();
        Self { title: title.into(), scope: String::new(), x, y, series, guide: None, columns }
    }
}
