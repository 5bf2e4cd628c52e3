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

    /// A plot with one named row for each point, whose value is its `x`. It suits scores with long names.
    pub fn rows(title: impl Into<String>, x: Axis, mut series: Vec<Series>, columns: &[&str]) -> Self {
        let count = series.iter().map(|series| series.points.len()).sum::<usize>() as f64;
        // Each point's `y` is its row, counted from the top.
        series.iter_mut().flat_map(|series| &mut series.points).for_each(|point| point.y = count - 1.0 - point.y);
        let y = Axis { label: String::new(), range: -0.5..count - 0.3, ticks: Vec::new(), full_scale: None };
        Self::new(title, (x, y), series, columns)
    }

    /// This plot with its axes narrowed to fit its points and their intervals. `None` if neither axis can be.
    pub fn fitted(&self) -> Option<Self> {
        let points = || self.series.iter().flat_map(|series| &series.points);
        // A reference line that does not start at an axis marks a value, which must stay in view.
        let guide = self.guide.iter().flat_map(|(_, corners)| corners);
        let marked = |value: &f64| *value > 0.0 && *value < 1.0;
        let x = self.x.fitted(points().flat_map(Point::x_extent).chain(guide.clone().map(|at| at.0).filter(marked)));
        let y = self.y.fitted(points().flat_map(Point::y_extent).chain(guide.map(|at| at.1).filter(marked)));
        // Cutting a slanted line to the narrower axes would change its slope.
        let is_slanted = |ends: &[(f64, f64)]| ends[0].0 != ends[1].0 && ends[0].1 != ends[1].1;
        let has_slant = self.guide.iter().any(|(_, corners)| corners.windows(2).any(is_slanted));
        let is_rows = self.series.iter().any(|series| series.form == Form::Rows);
        ((x.is_some() || y.is_some()) && !has_slant && !is_rows).then(|| Self {
            x: x.unwrap_or(self.x.clone()),
            y: y.unwrap_or(self.y.clone()),
            ..self.clone()
        })
    }
}

/// A set of points that are drawn in one style.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    /// An index that selects the colour and the marker shape.
    pub style: usize,
    pub is_baseline: bool,
    /// Whether the series is grey, because its values are neither better nor worse.
    #[serde(default)]
    pub is_neutral: bool,
    pub form: Form,
    pub points: Vec<Point>,
}

impl Series {
    pub fn new(name: impl Into<String>, style: usize, form: Form, points: Vec<Point>) -> Self {
        Self { name: name.into(), style, is_baseline: false, is_neutral: false, form, points }
    }

    /// A line through values of which some may be missing. The line breaks at each missing value.
    pub fn with_gaps(name: impl Into<String>, style: usize, values: impl Iterator<Item = Option<Point>>) -> Self {
        let (mut points, mut follows_gap) = (Vec::new(), false);
        for value in values {
            let is_missing = value.is_none();
            points.extend(value.map(|point| Point { follows_gap, ..point }));
            follows_gap = is_missing;
        }
        Self::new(name, style, Form::JoinedPoints, points)
    }

    /// The runs of points that a line joins. On an axis of categories, a category with no point is a gap too.
    pub fn unbroken_runs(&self, x: &Axis) -> impl Iterator<Item = &[Point]> {
        let is_categorical = x.is_categorical();
        self.points.chunk_by(move |a, b| !(b.follows_gap || is_categorical && b.x - a.x > 1.5))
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
    /// Points that each have a row of their own, with their label above them. See [`Plot::rows`].
    Rows,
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
    /// Further numbers for the plot's CSV, each with its column's name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub numbers: Vec<(String, f64)>,
    /// Whether a value is missing between this point and the one before it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_gap: bool,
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
        let numbers = vec![("n".into(), estimate.n as f64)];
        Some(Self { x, y: estimate.value?, y_interval: estimate.interval(), facts, numbers, href, ..Self::default() })
    }

    /// Like [`Self::of`], for row number `row` of [`Plot::rows`]. `name` is also its label.
    pub fn in_row(estimate: &Estimate, scale: Scale, row: usize, name: &str, href: String) -> Option<Self> {
        let upright = Self::of(estimate, scale, row as f64, name, href)?;
        let label = Some(format!("{name}: {}", estimate.value_text(scale)));
        Some(Self { x: upright.y, y: upright.x, x_interval: upright.y_interval, y_interval: None, label, ..upright })
    }

    /// The lowest and highest x values that the point covers, including its interval.
    pub fn x_extent(&self) -> [f64; 2] {
        self.x_interval.map_or([self.x; 2], Into::into)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_crosses_a_missing_value() {
        let at = |x: f64| Point { x, ..Point::default() };
        let lengths = |series: Series, axis| series.unbroken_runs(&axis).map(<[Point]>::len).collect::<Vec<_>>();
        let values = [Some(at(0.0)), Some(at(0.1)), None, Some(at(0.3))];
        assert_eq!(lengths(Series::with_gaps("", 0, values.into_iter()), Axis::unit("")), [2, 1]);
        let skipping = Series::new("", 0, Form::JoinedPoints, [0.1, 2.1, 3.1].map(at).into());
        assert_eq!(lengths(skipping, Axis::numbered("", 4)), [1, 2]);
    }
}
