//! Serialises a run, with everything that its pages read, as the JSON of a [`Snapshot`]. An HTML export embeds it.

use super::{Results, charts};
use crate::{output::ByteStream, redaction::Redactor};
use domain::{
    Error, Result,
    api::{
        people::ShareTarget,
        snapshot::{Snapshot, SnapshotTrace},
    },
    error::Context,
    results::{
        comparison::{Comparison, ComparisonQuery},
        model_evidence::{EvidenceQuery, ModelEvidence},
        run::Run,
    },
};
use futures::{StreamExt, stream};
use methods::suite;

const CANNOT_WRITE: &str = "cannot write JSON";

/// The limits below which an export compares every pair of arms.
const MAX_ARMS: usize = 8;
const MAX_PAIRED_TRACES: usize = 20_000;

impl Results {
    /// Streams the snapshot. The traces come last, a few at a time, so the whole run is never in memory.
    ///
    /// The caller redacts the stream. `redactor` only decides which traces can have their prompts compact.
    pub async fn snapshot(&self, id: &str, redactor: Redactor) -> Result<ByteStream> {
        let mut overview = self.overview(id).await?;
        overview.latest.iter_mut().try_for_each(|(_, trace)| redactor.compact_prompts(trace))?;
        let (measurements, cells) = (self.measurements(&overview.run).await?, overview.run.spec.experiment.cells());
        let conditions = overview.run.spec.experiment.conditions();
        let snapshot = Snapshot {
            baselines: (0..cells.len()).flat_map(|cell| measurements.baselines((&cells, &conditions), cell)).collect(),
            curves: self.curves(id).await?.to_vec(),
            charts: suite::charts().map(|chart| (chart.about().id.into(), charts::view(chart, None))).collect(),
            chart_contents: charts::build_all(&overview.run.spec.experiment, &overview.scores),
            preparations: self.preparations(id).await?,
            comments: self.context.store.comments(&ShareTarget::Run(id.into())).await?,
            labels: self.label_summary(id).await?,
            ratings: self.rating_summary(id).await?,
            evidence: self.evidence_of_each_arm(&overview.run).await?,
            comparisons: self.comparisons_within(&overview.run).await?,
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

    async fn evidence_of_each_arm(&self, run: &Run) -> Result<Vec<ModelEvidence>> {
        let (experiment, mut all) = (&run.spec.experiment, Vec::new());
        for model in &experiment.models {
            for condition in experiment.conditions() {
                all.push(
                    self.evidence_in(run, EvidenceQuery { model: model.clone(), condition: condition.name }).await?,
                );
            }
        }
        Ok(all)
    }

    /// Compares the run's arms, each of which is a model under a condition. A run with many arms or traces would take
    /// too long, so there each arm is compared only with its own baseline and with the first model.
    async fn comparisons_within(&self, run: &Run) -> Result<Vec<([(usize, usize); 2], Comparison)>> {
        let (models, conditions) = (&run.spec.experiment.models, run.spec.experiment.conditions());
        let arms: Vec<_> = (0..models.len())
            .flat_map(|model| (0..conditions.len()).map(move |condition| (model, condition)))
            .collect();
        let (has_every_pair, mut all) =
            (arms.len() <= MAX_ARMS && arms.len() * run.progress.done <= MAX_PAIRED_TRACES, Vec::new());
        let pairs: Vec<_> = arms.iter().flat_map(|&a| arms.iter().map(move |&b| (a, b))).collect();
        for (a, b) in pairs {
            if a != b && (has_every_pair || a == (b.0, 0) || a == (0, b.1)) {
                let ([a_model, b_model], id) = ([a, b].map(|arm| models[arm.0].clone()), run.id.clone());
                let [a_condition, b_condition] = [a, b].map(|arm| conditions[arm.1].name.clone());
                match self
                    .compare(&ComparisonQuery { a: id.clone(), b: id, a_model, b_model, a_condition, b_condition })
                    .await
                {
                    // The two arms have no item in common.
                    Err(Error::Input(_)) => {}
                    comparison => all.push(([a, b], Comparison::clone(&*comparison?))),
                }
            }
        }
        Ok(all)
    }
}
