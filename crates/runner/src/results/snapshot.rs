//! Serialises a run, with everything that its pages read, as the JSON of a [`Snapshot`]. An HTML export embeds it.

use super::{Results, charts};
use crate::{output::ByteStream, redaction::Redactor};
use domain::{
    Result,
    api::{
        people::ShareTarget,
        snapshot::{Snapshot, SnapshotTrace},
    },
    error::Context,
};
use futures::{StreamExt, stream};
use methods::suite;

const CANNOT_WRITE: &str = "cannot write JSON";

impl Results {
    /// Streams the snapshot. The traces come last, a few at a time, so the whole run is never in memory.
    ///
    /// The caller redacts the stream. `redactor` only decides which traces can have their prompts compact.
    pub async fn snapshot(&self, id: &str, redactor: Redactor) -> Result<ByteStream> {
        let mut overview = self.overview(id).await?;
        overview.latest.iter_mut().try_for_each(|(_, trace)| redactor.compact_prompts(trace))?;
        let (measurements, cells) = (self.measurements(&overview.run).await?, overview.run.spec.experiment.cells());
        let snapshot = Snapshot {
            baselines: (0..cells.len()).flat_map(|cell| measurements.baselines(&cells, cell)).collect(),
            curves: self.curves(id).await?.to_vec(),
            charts: suite::charts().map(|chart| (chart.about().id.into(), charts::view(chart, None))).collect(),
            chart_contents: charts::build_all(&overview.run.spec.experiment, &overview.scores),
            preparations: self.preparations(id).await?,
            comments: self.context.store.comments(&ShareTarget::Run(id.into())).await?,
            overview,
            traces: Vec::new(),
        };
        let mut opening = serde_json::to_vec(&snapshot).or_failure(CANNOT_WRITE)?;
        assert!(opening.ends_with(br#""traces":[]}"#), "the traces are a snapshot's last field");
        let closing = opening.split_off(opening.len() - "]}".len());
        let mut separator = "";
        let traces = self.context.store.traces(id).map(move |page| {
            let mut bytes = Vec::new();
            for (id, trace) in page? {
                bytes.extend(std::mem::replace(&mut separator, ",").as_bytes());
                let mut entry = SnapshotTrace { id, panels: suite::panels(&trace), trace };
                redactor.compact_prompts(&mut entry.trace)?;
                serde_json::to_writer(&mut bytes, &entry).or_failure(CANNOT_WRITE)?;
            }
            Ok(bytes)
        });
        Ok(stream::iter([Ok(opening)]).chain(traces).chain(stream::iter([Ok(closing)])).boxed())
    }
}
