//! Adapts an [`Axis`] to the traits that plotters needs in order to draw it.

use domain::results::plot::Axis;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use std::ops::Range;

#[derive(Clone)]
pub struct PlottersAxis(pub Axis);

impl Ranged for PlottersAxis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        // A pinned chart can hold any number. Without the clamp, a huge value would give a line so long that plotters
        // would never finish drawing it.
        start + (self.0.share(*value).clamp(-2.0, 3.0) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.0.ticks.iter().map(|&(value, _)| value).collect()
    }

    fn range(&self) -> Range<f64> {
        self.0.range.clone()
    }
}

impl ValueFormatter<f64> for PlottersAxis {
    fn format_ext(&self, value: &f64) -> String {
        self.0.ticks.iter().find(|(tick, _)| tick == value).map(|(_, text)| text.clone()).unwrap_or_default()
    }
}
