//! Writes a bundle as a stream, a few traces at a time.

use super::{Record, VERSION};
use crate::{artifacts::adapter_files, config::AccessPolicy, files::name_of, output::ByteStream, transfer::Transfer};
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
const CHUNK_BYTES: u64 = 3 << 20;

impl Transfer {
    pub async fn export_bundle(&self, id: &str) -> Result<ByteStream> {
        let run = self.context.store.run(id).await?;
        let (store, id, copies) =
            (&self.context.store, run.id.clone(), self.context.artifacts().with_local_copies(&run).await?.spec.folders);
        // Maps each adapter's folder, as the run records it, to its folder on this machine.
        let folders = |name: &String| Some((run.spec.folders.get(name)?.clone(), copies.get(name)?.clone()));
        let mut adapters: BTreeMap<String, String> = run.spec.experiment.adapters().filter_map(folders).collect();
        let from_bundle = run.spec.from_bundle;
        let mut records = vec![Record::ThroughlineRun(VERSION), Record::Run(Box::new(run))];
        for (cell, record) in store.preparations(&id, None).await? {
            adapters.extend(
                record.training.as_ref().and_then(|training| training.adapter.clone().zip(training.adapter.clone())),
            );
            let examples = store.training_examples(&id, cell, record.repeat).await?;
            records.push(Record::Preparation(cell, Box::new(record), examples));
        }
        for metric in store.custom_metric_names(&id).await? {
            records.push(Record::Scores(metric.clone(), store.custom_scores(&id, &metric).await?));
        }
        records.extend(
            store
                .pool_traces(&id)
                .await?
                .into_iter()
                .map(|(metric, name, trace)| Record::Pooled(metric, name, trace.into())),
        );
        records.extend(store.usage(&id).await?.into_iter().map(|(model, usage)| Record::Usage(model, usage)));
        records.extend(store.labels(&id).await?.into_iter().map(Record::Label));
        records.extend(store.ratings(&id).await?.into_iter().map(Record::Rating));
        records.extend(store.comments(&ShareTarget::Run(id.clone())).await?.into_iter().map(Record::Comment));

        let transfer = self.clone();
        let adapters =
            stream::iter(adapters).then(move |folder| transfer.clone().pack_adapter(folder, from_bundle)).try_flatten();
        // An active run gains traces during the export, so we count the traces as we write them.
        let mut count = 0;
        let traces = store.traces(&id).map(Some).chain(stream::iter([None])).map(move |page| {
            let Some(traces) = page.transpose()? else { return compress(&[Record::End(count)]) };
            count += traces.len();
            compress(
                &traces.into_iter().map(|(trace_id, trace)| Record::Trace(trace_id, trace.into())).collect::<Vec<_>>(),
            )
        });
        Ok(stream::iter([compress(&records)]).chain(adapters).chain(traces).boxed())
    }

    /// Streams one adapter's files. The path is untrusted if it came from a bundle or from a user of a shared server.
    /// So the folder is read only if Throughline manages it, or if the run is not from a bundle and the access policy
    /// allows it.
    async fn pack_adapter(self, (name, mut folder): (String, String), from_bundle: bool) -> Result<ByteStream> {
        self.context.artifacts().relocate(&mut folder).await?;
        let root = Path::new(&folder).parent();
        let is_managed = root.is_some_and(|root| {
            root == self.context.environment.trained_adapters() || root == self.context.environment.received()
        });
        let may_read =
            is_managed || !from_bundle && AccessPolicy::of_server(self.allowlist.as_deref()).find(&folder).is_some();
        let files = adapter_files(folder.as_ref()).into_iter().filter(move |_| may_read);
        Ok(stream::iter(files).map(move |path| adapter_chunks(name.clone(), path)).try_flatten().boxed())
    }
}

fn adapter_chunks(adapter: String, path: PathBuf) -> Result<ByteStream> {
    let unreadable = format!("cannot read {}", path.display());
    let mut file = Some(File::open(&path).or_failure(&unreadable)?);
    let next = move || {
        let mut bytes = Vec::new();
        let length = file.as_ref()?.take(CHUNK_BYTES).read_to_end(&mut bytes).or_failure(&unreadable);
        file.take_if(|_| length != Ok(CHUNK_BYTES as usize));
        let piece = Record::AdapterPiece(adapter.clone(), name_of(&path), BASE64_STANDARD.encode(bytes));
        Some(length.and_then(|_| compress(&[piece])))
    };
    Ok(stream::iter(std::iter::from_fn(next)).boxed())
}

/// Compresses records into one gzip member. A gzip file may hold any number of members in a row.
fn compress(records: &[Record]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    for record in records {
        let line = serde_json::to_string(record).or_failure("cannot write JSON")? + "\n";
        encoder.write_all(line.as_bytes()).or_failure("cannot compress")?;
    }
    encoder.finish().or_failure("cannot compress")
}
