//! A plot described as data: its axes, series and points. The dashboard draws the plot, and stores it as JSON when a
//! user pins it to a review.

mod axis;

pub use axis::Axis;

use super::report::Estimate;
use crate::experiment::catalogue::Scale;
use serde::{Deserialize, Serialize};

/// A plot with two axes and any number of series.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plot {
    pub title: String,
    /// A description of the models and datasets that the plot covers.
    #[serde(default)]
    pub scope: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// A dashed reference line behind the series: its name and its points.
    pub guide: Option<(String, Vec<(f64, f64)>)>,
    /// The column headings for each point's `facts`.
    pub columns: Vec<String>,
}

impl Plot {
    pub fn new(title: impl Into<String>, (x, y): (Axis, Axis), series: Vec<Series>, columns: &[&str]) -> Self {
        let columns = columns.iter().map(|&name| name.into()).collect();
        Self { title: title.into(), scope: String::new(), x, y, series, guide: None, columns }
    }
}

/// A set of points that are drawn in one style.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    /// An index that selects the colour and the marker shape.
    pub style: usize,
    pub is_baseline: bool,
    pub form: Form,
    pub points: Vec<Point>,
}

impl Series {
    pub fn new(name: impl Into<String>, style: usize, form: Form, points: Vec<Point>) -> Self {
        Self { name: name.into(), style, is_baseline: false, form, points }
    }

    /// The points that are drawn with a marker.
    pub fn marked(&self) -> &[Point] {
        match self.form {
            Form::Line => &self.points[self.points.len().saturating_sub(1)..],
            Form::Shades => &[],
            _ => &self.points,
        }
    }

    /// Whether the series is drawn as a heatmap.
    pub fn is_tiled(&self) -> bool {
        matches!(self.form, Form::Tiles | Form::Shades)
    }
}

/// How a series is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Form {
    Points,
    JoinedPoints,
    /// A line with too many points to mark each one. Only the last point gets a marker.
    Line,
    /// A heatmap on two category axes. Each point fills its square, and has its label inside.
    Tiles,
    /// A heatmap with too many tiles to label or to hover over.
    Shades,
}

/// One point or tile of a plot.
#[derive(Clone, Debug, PartialEq, Default, Serialize, Deserialize)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    pub x_interval: Option<(f64, f64)>,
    pub y_interval: Option<(f64, f64)>,
    /// Text that is drawn next to the point.
    pub label: Option<String>,
    /// A tile's colour intensity, from 0 to 1.
    pub shade: f64,
    /// Whether a tile is selected, and so drawn with a frame.
    pub is_chosen: bool,
    /// Whether the point's score is untrustworthy. It is then drawn as a cross.
    pub is_struck: bool,
    /// The values for the point's tooltip and for its row in the plot's table.
    pub facts: Vec<String>,
    /// The page that the point links to.
    pub href: String,
    /// The score that the point links to. The server does not know page addresses, so for a plot that the server made,
    /// the dashboard builds `href` from this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<ScoreLink>,
}

impl Point {
    /// A point for a score and its interval, or `None` if the score is undefined. Its facts are `name`, the score and
    /// the number of traces.
    pub fn of(estimate: &Estimate, scale: Scale, x: f64, name: &str, href: String) -> Option<Self> {
        let facts = vec![name.into(), estimate.text_with_interval(scale), estimate.n.to_string()];
        Some(Self { x, y: estimate.value?, y_interval: estimate.interval(), facts, href, ..Self::default() })
    }

    /// The lowest and highest y values that the point covers, including its interval.
    pub fn y_extent(&self) -> [f64; 2] {
        self.y_interval.map_or([self.y; 2], Into::into)
    }
}

/// A link to the traces behind one score of the current cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScoreLink {
    pub metric: String,
    /// One of the groups that the metric is split by, or empty for all of its traces.
    pub group: String,
}

/// The horizontal offset for series `index` of `count` on a category axis. It keeps the series' intervals from
/// overlapping.
pub fn dodge_offset(index: usize, count: usize) -> f64 {
    (0.6 / count as f64).min(0.1) * (index as f64 - (count as f64 - 1.0) / 2.0)
}
