//! A linear axis with named ticks, and a margin so that no marker is cut by the frame.

use super::{Point, Series};
use crate::experiment::catalogue::Scale;
use std::ops::Range;

/// How many letters fit along an axis.
const ROOM: usize = 40;

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Axis {
    pub label: String,
    pub range: Range<f64>,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// From 0 to 1.
    pub fn unit(label: impl Into<String>) -> Self {
        Self::quarters(label.into(), |value| value.to_string())
    }

    /// From 0% to 100%.
    pub fn percent(label: impl Into<String>) -> Self {
        Self::quarters(label.into(), |value| format!("{}%", 100.0 * value))
    }

    /// From some way below `least` to 100%.
    pub fn percent_from(label: impl Into<String>, least: f64) -> Self {
        let step = [2.0, 5.0, 10.0].into_iter().find(|step| 100.0 - 4.0 * step <= 100.0 * least).unwrap_or(25.0);
        let ticks =
            [4.0, 3.0, 2.0, 1.0, 0.0].map(|steps| 100.0 - steps * step).map(|tick| (tick / 100.0, format!("{tick}%")));
        Self { label: label.into(), range: 1.0 - 0.0416 * step..1.0 + 0.0016 * step, ticks: ticks.into() }
    }

    /// Whole numbers from 0.
    pub fn count(label: impl Into<String>, most: usize) -> Self {
        let mut steps = (0..9).flat_map(|power| [1, 2, 5].map(|step| step * 10_usize.pow(power)));
        let step = steps.find(|step| most / step <= 8).unwrap_or(most);
        let ticks = (0..=most).step_by(step).map(|tick| (tick as f64, tick.to_string())).collect();
        Self::over(label.into(), most.max(1) as f64, ticks)
    }

    /// So many categories, numbered from 0.
    pub fn numbered(label: impl Into<String>, count: usize) -> Self {
        Self { range: -0.5..count as f64 - 0.5, ..Self::count(label, count.saturating_sub(1)) }
    }

    /// Categories, at 0, 1 and so on. Where their names would run together, only some are written.
    pub fn named(label: impl Into<String>, names: &[impl AsRef<str>]) -> Self {
        let names: Vec<String> = names.iter().map(|name| name.as_ref().chars().take(ROOM / 2 - 2).collect()).collect();
        let every = letters(&names).div_ceil(ROOM);
        let range = -0.5..names.len() as f64 - 0.5;
        Self { label: label.into(), range, ticks: (0..).map(f64::from).zip(names).step_by(every.max(1)).collect() }
    }

    /// Whether [`Self::named`] writes all of these in full.
    pub fn has_room(names: &[String]) -> bool {
        letters(names) <= ROOM
    }

    /// For a score on this scale: all of it if it runs from 0 to 1, or else from zero to beyond the points' intervals.
    pub fn around(label: impl Into<String>, scale: Scale, series: &[Series]) -> Self {
        Self::spanning(label, scale, series.iter().flat_map(|own| &own.points).flat_map(Point::heights))
    }

    /// The same for these values.
    pub fn spanning(label: impl Into<String>, scale: Scale, ends: impl Iterator<Item = f64>) -> Self {
        match scale {
            Scale::Rate | Scale::Share => return Self::percent(label),
            Scale::Unit => return Self::unit(label),
            Scale::Change | Scale::Count | Scale::Number => {}
        }
        let (low, high) = ends.fold((0.0_f64, 0.04_f64), |(low, high), end| (low.min(end), high.max(end)));
        let mut steps = (0..12).flat_map(|power| [1.0, 2.0, 5.0].map(|step| step * 10_f64.powi(power)));
        let hundredths = steps.find(|step| 100.0 * (high - low) / step <= 5.0).unwrap_or(100.0 * (high - low));
        let (first, last) = ((100.0 * low / hundredths).floor() as i32, (100.0 * high / hundredths).ceil() as i32);
        let tick = |index| {
            let value = f64::from(index) * hundredths / 100.0;
            (
                value,
                if scale == Scale::Change { format!("{:+}", f64::from(index) * hundredths) } else { value.to_string() },
            )
        };
        let (low, high) = (tick(first).0, tick(last).0);
        let label = label.into() + if scale == Scale::Change { ", in points" } else { "" };
        Self {
            label,
            range: low - 0.04 * (high - low)..high + 0.04 * (high - low),
            ticks: (first..=last).map(tick).collect(),
        }
    }

    fn quarters(label: String, text: fn(f64) -> String) -> Self {
        Self::over(label, 1.0, [0.0, 0.25, 0.5, 0.75, 1.0].map(|tick| (tick, text(tick))).into())
    }

    fn over(label: String, most: f64, ticks: Vec<(f64, String)>) -> Self {
        Self { label, range: -0.04 * most..1.04 * most, ticks }
    }

    /// How far along the axis a value lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        (value - self.range.start) / (self.range.end - self.range.start)
    }
}

/// With each name given the room of the longest.
fn letters(names: &[String]) -> usize {
    names.len() * names.iter().map(|name| name.chars().count() + 2).max().unwrap_or(1)
}
