//! Writes a bundle as a stream, a few traces at a time.

use super::{Part, VERSION};
use crate::{
    Workbench,
    export::Bytes,
    parcels::{adapter_files, name_of},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use domain::{Result, api::people::ShareTarget, error::Context};
use flate2::{Compression, write::GzEncoder};
use futures::{StreamExt, TryStreamExt, stream};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{Read, Write},
    path::{Path, PathBuf},
};

/// The most bytes of an adapter's file that go into one line.
const PIECE_BYTES: u64 = 3 << 20;

impl Workbench {
    pub async fn export_bundle(&self, id: &str) -> Result<Bytes> {
        let run = self.run(id).await?;
        let (store, id, copies) = (&self.store, run.id.clone(), self.with_copies(&run).await?.spec.folders);
        // Maps each adapter's folder, as the run records it, to its folder on this machine.
        let folders = |name: &String| Some((run.spec.folders.get(name)?.clone(), copies.get(name)?.clone()));
        let mut adapters: BTreeMap<String, String> = run.spec.experiment.adapters().filter_map(folders).collect();
        let from_bundle = run.spec.from_bundle;
        let mut parts = vec![Part::ThroughlineRun(VERSION), Part::Run(Box::new(run))];
        for (cell, record) in store.preparations(&id, None).await? {
            adapters.extend(
                record.training.as_ref().and_then(|training| training.adapter.clone().zip(training.adapter.clone())),
            );
            let chats = store.training_examples(&id, cell, record.repeat).await?;
            parts.push(Part::Preparation(cell, Box::new(record), chats));
        }
        for metric in store.custom_metric_names(&id).await? {
            parts.push(Part::Scores(metric.clone(), store.custom_scores(&id, &metric).await?));
        }
        parts.extend(
            store.pool(&id).await?.into_iter().map(|(metric, name, trace)| Part::Pooled(metric, name, trace.into())),
        );
        parts.extend(store.usage(&id).await?.into_iter().map(|(model, usage)| Part::Usage(model, usage)));
        parts.extend(store.labels(&id).await?.into_iter().map(Part::Label));
        parts.extend(store.ratings(&id).await?.into_iter().map(Part::Rating));
        parts.extend(store.comments(&ShareTarget::Run(id.clone())).await?.into_iter().map(Part::Comment));

        let workbench = self.clone();
        let adapters = stream::iter(adapters)
            .then(move |folder| workbench.clone().pack_adapter(folder, from_bundle))
            .try_flatten();
        // An active run gains traces during the export, so we count the traces as we write them.
        let mut count = 0;
        let traces = store.traces(&id).map(Some).chain(stream::iter([None])).map(move |page| {
            let Some(traces) = page.transpose()? else { return packed(&[Part::End(count)]) };
            count += traces.len();
            packed(&traces.into_iter().map(|(place, trace)| Part::Trace(place, trace.into())).collect::<Vec<_>>())
        });
        Ok(stream::iter([packed(&parts)]).chain(adapters).chain(traces).boxed())
    }

    /// Streams one adapter's files. The path is untrusted if it came from a bundle or from a user of a shared server,
    /// so it is read only if Throughline manages the folder or the access policy allows it.
    async fn pack_adapter(self, (name, mut folder): (String, String), from_bundle: bool) -> Result<Bytes> {
        self.relocate(&mut folder).await?;
        let root = Path::new(&folder).parent();
        let is_ours = root.is_some_and(|root| root == self.trained_adapters() || root == self.received());
        let may_read = is_ours || !from_bundle && self.reach().find(&folder).is_some();
        let files = adapter_files(folder.as_ref()).into_iter().filter(move |_| may_read);
        Ok(stream::iter(files).map(move |path| pieces(name.clone(), path)).try_flatten().boxed())
    }
}

fn pieces(adapter: String, path: PathBuf) -> Result<Bytes> {
    let unreadable = format!("cannot read {}", path.display());
    let mut file = Some(File::open(&path).or_failure(&unreadable)?);
    let next = move || {
        let mut bytes = Vec::new();
        let length = file.as_ref()?.take(PIECE_BYTES).read_to_end(&mut bytes).or_failure(&unreadable);
        file.take_if(|_| length != Ok(PIECE_BYTES as usize));
        let piece = Part::AdapterPiece(adapter.clone(), name_of(&path), BASE64_STANDARD.encode(bytes));
        Some(length.and_then(|_| packed(&[piece])))
    };
    Ok(stream::iter(std::iter::from_fn(next)).boxed())
}

/// Compresses records into one gzip member. A gzip file may hold any number of members in a row.
fn packed(parts: &[Part]) -> Result<Vec<u8>> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    for part in parts {
        let line = serde_json::to_string(part).or_failure("cannot write JSON")? + "\n";
        packer.write_all(line.as_bytes()).or_failure("cannot compress")?;
    }
    packer.finish().or_failure("cannot compress")
}
