//! A run as tidy tables in Parquet, which the Python package loads as data frames. Each file here is one table.

mod hints;
mod readouts;
mod traces;

use super::{Transfer, parquet};
use crate::output::ByteStream;
use domain::{Result, error::unknown_name, experiment::catalogue::MetricInfo};
use futures::TryStreamExt;
use std::{collections::HashSet, str::FromStr};

#[derive(Clone, Copy)]
pub enum Frame {
    Traces,
    Hints,
    Readouts,
}

impl FromStr for Frame {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "traces" => Ok(Self::Traces),
            "hints" => Ok(Self::Hints),
            "readouts" => Ok(Self::Readouts),
            _ => Err(unknown_name("frame", name, ["traces", "hints", "readouts"])),
        }
    }
}

impl Transfer {
    pub async fn export_frame(&self, id: &str, frame: Frame) -> Result<ByteStream> {
        let (store, run) = (&self.context.store, self.context.store.run(id).await?);
        let scores = self.results.scores(&run).await?;
        // The report is cached, so it names the run's metrics much more quickly than the traces would.
        let reported: HashSet<&str> = scores.metrics.iter().map(|row| row.metric.as_str()).collect();
        let is_per_trace = |info: &&MetricInfo| info.inputs.is_empty() && reported.contains(info.name.as_str());
        let metrics: Vec<&MetricInfo> = scores.infos().filter(is_per_trace).collect();
        match frame {
            Frame::Traces => traces::stream(store, id, &metrics).await,
            Frame::Hints => {
                parquet::stream(hints::columns(&run.spec.experiment, &metrics), store.traces(id).map_ok(hints::rows))
            }
            Frame::Readouts => parquet::stream(readouts::columns(), store.traces(id).map_ok(readouts::rows)),
        }
    }
}
