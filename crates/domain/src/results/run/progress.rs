//! The progress of a run, as the terminal and the dashboard show it.

use crate::{humanize::format_rough_duration, model::ComputeUsage, trace::TraceId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How far a run has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// A description of what the run is doing.
    pub activity: String,
    pub download: Option<Download>,
    /// The number of traces that have been measured and stored.
    pub done: usize,
    pub total: usize,
    /// Whether all work is done. Work can remain after all traces are stored, such as drawing more items or computing
    /// scores across traces.
    #[serde(default)]
    pub complete: bool,
    /// The most recently stored trace.
    pub latest: Option<TraceId>,
    /// The compute used since the run was last started or resumed.
    pub work: ComputeUsage,
    /// The compute used before the run was last resumed.
    pub earlier_work: ComputeUsage,
    /// Why requests to a server are being delayed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<String>,
    /// A rough estimate of the time until the run ends. Null until enough work has been timed, and whenever the run is
    /// not running.
    #[serde(default)]
    pub seconds_left: Option<f64>,
}

impl Progress {
    pub fn total_work(&self) -> ComputeUsage {
        self.earlier_work + self.work
    }

    /// The progress from 0 to 1. It measures the download while there is one, and otherwise the traces.
    pub fn share(&self) -> f64 {
        match &self.download {
            Some(Download { bytes, total, .. }) => total.map_or(0.0, |total| *bytes as f64 / total.max(1) as f64),
            None => self.done as f64 / self.total.max(1) as f64,
        }
    }

    /// The progress as one line of text.
    pub fn sentence(&self) -> String {
        let Self { activity, done, total, work, .. } = self;
        if let Some(waiting) = &self.waiting {
            return format!("{activity}: {waiting}");
        }
        let megabytes = |bytes: u64| format!("{:.1}", bytes as f64 / 1e6);
        match &self.download {
            Some(Download { file, bytes, total }) => {
                let whole = total.map(|total| format!(" of {}", megabytes(total))).unwrap_or_default();
                format!("{activity}: {file}, {}{whole} MB", megabytes(*bytes))
            }
            None if activity.is_empty() => "Starting".into(),
            None if work.seconds < 1.0 => activity.clone(),
            None => {
                let rate = work.tokens_computed as f64 / work.seconds;
                let left = self.seconds_left.map(|seconds| format!(", {} left", format_rough_duration(seconds)));
                format!("{activity}: {done} of {total} traces, {rate:.0} tokens a second{}", left.unwrap_or_default())
            }
        }
    }
}

/// The progress of a file download.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Download {
    pub file: String,
    pub bytes: u64,
    /// The file's size in bytes, if it is known.
    pub total: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sentence_ends_with_the_time_left_once_it_is_known() {
        let work = ComputeUsage { tokens_computed: 5000, seconds: 10.0, ..ComputeUsage::default() };
        let mut progress = Progress { activity: "Measuring".into(), done: 3, total: 9, work, ..Progress::default() };
        assert_eq!(progress.sentence(), "Measuring: 3 of 9 traces, 500 tokens a second");
        progress.seconds_left = Some(250.0);
        assert_eq!(progress.sentence(), "Measuring: 3 of 9 traces, 500 tokens a second, about 4 min left");
    }
}
