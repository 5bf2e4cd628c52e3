//! Linear axes with labelled ticks. Each has a margin, so that the plot's frame does not cut off a marker.

use super::{Point, Series};
use crate::experiment::catalogue::Scale;
use std::ops::Range;

/// The number of characters of tick labels that fit along an axis.
const MAX_LABEL_CHARS: usize = 40;

/// One axis of a plot.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Axis {
    pub label: String,
    pub range: Range<f64>,
    /// Each tick's position and label.
    pub ticks: Vec<(f64, String)>,
    /// Set if the axis shows a score from 0 to 1 in full, and so can be narrowed to fit its data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub full_scale: Option<Scale>,
}

impl Axis {
    /// An axis from 0 to 1.
    pub fn unit(label: impl Into<String>) -> Self {
        Self::quarters(label.into(), Scale::Unit)
    }

    /// An axis from 0% to 100%.
    pub fn percent(label: impl Into<String>) -> Self {
        Self::quarters(label.into(), Scale::Rate)
    }

    /// An axis that ends at 100%, and starts at a round percentage no higher than the share `least`.
    pub fn percent_from(label: impl Into<String>, least: f64) -> Self {
        let step = [2.0, 5.0, 10.0].into_iter().find(|step| 100.0 - 4.0 * step <= 100.0 * least).unwrap_or(25.0);
        let ticks =
            [4.0, 3.0, 2.0, 1.0, 0.0].map(|steps| 100.0 - steps * step).map(|tick| (tick / 100.0, format!("{tick}%")));
        Self {
            label: label.into(),
            range: 1.0 - 0.0416 * step..1.0 + 0.0016 * step,
            ticks: ticks.into(),
            full_scale: None,
        }
    }

    /// An axis of whole numbers from 0 to `max`.
    pub fn count(label: impl Into<String>, max: usize) -> Self {
        let mut steps = (0..9).flat_map(|power| [1, 2, 5].map(|step| step * 10_usize.pow(power)));
        let step = steps.find(|step| max / step <= 8).unwrap_or(max);
        let ticks = (0..=max).step_by(step).map(|tick| (tick as f64, tick.to_string())).collect();
        Self::over(label.into(), max.max(1) as f64, ticks)
    }

    /// A logarithmic axis of model sizes. Positions on it, including `low` and `high`, are logarithms to base 10.
    pub fn parameters(label: impl Into<String>, low: f64, high: f64) -> Self {
        let (first, last) = (low.floor(), high.ceil());
        let tick = |power: i32| {
            let (unit, letter) = [(12, "T"), (9, "B"), (6, "M"), (3, "K")]
                .into_iter()
                .find(|(unit, _)| power >= *unit)
                .unwrap_or((0, ""));
            (f64::from(power), format!("{}{letter}", 10_f64.powi(power - unit)))
        };
        let ticks = (first as i32..=last as i32).map(tick).collect();
        Self { label: label.into(), range: first - 0.1..last + 0.1, ticks, full_scale: None }
    }

    /// An axis of `count` categories, numbered from 0.
    pub fn numbered(label: impl Into<String>, count: usize) -> Self {
        Self { range: -0.5..count as f64 - 0.5, ..Self::count(label, count.saturating_sub(1)) }
    }

    /// An axis of named categories at positions 0, 1 and so on. If the names would overlap, only some are shown.
    pub fn named(label: impl Into<String>, names: &[impl AsRef<str>]) -> Self {
        let names: Vec<String> =
            names.iter().map(|name| name.as_ref().chars().take(MAX_LABEL_CHARS / 2 - 2).collect()).collect();
        let every = label_width(&names).div_ceil(MAX_LABEL_CHARS);
        let range = -0.5..names.len() as f64 - 0.5;
        Self {
            label: label.into(),
            range,
            ticks: (0..).map(f64::from).zip(names).step_by(every.max(1)).collect(),
            full_scale: None,
        }
    }

    /// Whether an axis of categories can show all of these names in full.
    pub fn has_room(names: &[String]) -> bool {
        label_width(names) <= MAX_LABEL_CHARS
    }

    /// An axis for the scores in `series`. If `scale` runs from 0 to 1, the axis shows that whole range. Otherwise it
    /// covers zero and all the points' intervals.
    pub fn around(label: impl Into<String>, scale: Scale, series: &[Series]) -> Self {
        Self::spanning(label, scale, series.iter().flat_map(|one| &one.points).flat_map(Point::y_extent))
    }

    /// An axis for scores on this scale that covers zero and all of `ends`. A scale from 0 to 1 is shown in full.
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
            full_scale: None,
        }
    }

    fn quarters(label: String, scale: Scale) -> Self {
        let ticks = [0, 25, 50, 75, 100].map(|hundredths| tick(scale, hundredths));
        Self { full_scale: Some(scale), ..Self::over(label, 1.0, ticks.into()) }
    }

    /// This axis, narrowed to the round values that enclose all of `ends`. `None` if it cannot be narrowed, or if the
    /// data fill most of it.
    pub fn fitted(&self, ends: impl Iterator<Item = f64>) -> Option<Self> {
        let (scale, ends) = (self.full_scale?, ends.map(|end| 100.0 * end));
        let (low, high) = ends.fold((f64::MAX, f64::MIN), |(low, high), end| (low.min(end), high.max(end)));
        (0.0 <= low && low <= high && high <= 100.0).then_some(())?;
        // A step of at least 5 points keeps a trivial difference from filling the plot.
        let step = [5.0, 10.0, 20.0].into_iter().find(|step| (high / step).ceil() - (low / step).floor() <= 5.0)?;
        let first = ((low / step).floor() * step).min(100.0 - 2.0 * step);
        let last = ((high / step).ceil() * step).max(first + 2.0 * step);
        let ticks = (first as u32..=last as u32).step_by(step as usize).map(|hundredths| tick(scale, hundredths));
        let margin = 0.04 * (last - first);
        let (label, range) = (self.label.clone(), (first - margin) / 100.0..(last + margin) / 100.0);
        (last - first <= 80.0).then(|| Self { label, range, ticks: ticks.collect(), full_scale: None })
    }

    /// Whether the positions 0, 1 and so on stand for categories.
    pub fn is_categorical(&self) -> bool {
        self.range.start == -0.5
    }

    fn over(label: String, max: f64, ticks: Vec<(f64, String)>) -> Self {
        Self { label, range: -0.04 * max..1.04 * max, ticks, full_scale: None }
    }

    /// The position of a value along the axis, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        (value - self.range.start) / (self.range.end - self.range.start)
    }
}

fn tick(scale: Scale, hundredths: u32) -> (f64, String) {
    let value = f64::from(hundredths) / 100.0;
    (value, if scale == Scale::Rate { format!("{hundredths}%") } else { value.to_string() })
}

/// The width in characters that the names need, if each gets as much space as the longest.
fn label_width(names: &[String]) -> usize {
    names.len() * names.iter().map(|name| name.chars().count() + 2).max().unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::Axis;

    #[test]
    fn an_axis_is_narrowed_to_round_values_around_its_data() {
        let ticks = |ends: &[f64]| {
            let fitted = Axis::percent("").fitted(ends.iter().copied())?;
            Some(fitted.ticks.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(" "))
        };
        assert_eq!(ticks(&[0.12, 0.27]).unwrap(), "10% 15% 20% 25% 30%");
        assert_eq!(ticks(&[0.05, 0.62]).unwrap(), "0% 20% 40% 60% 80%");
        assert_eq!(ticks(&[1.0]).unwrap(), "90% 95% 100%");
        assert_eq!([ticks(&[0.02, 0.9]), ticks(&[]), ticks(&[-0.1, 0.1])], [None, None, None]);
    }
}
