//! Exports a run's traces as JSON Lines, CSV or Parquet, and as data frames. Each export is a stream that holds a few
//! traces at a time.

mod cautions;
mod csv;
pub mod frames;
pub mod line;
mod parquet;
mod trace_columns;

use super::Transfer;
use crate::{
    output::{ByteStream, to_json},
    redaction::{Redaction, Redactor},
};
use domain::{
    Error, Result,
    api::{custom_test, people::ShareTarget},
    results::run::Run,
    trace::{Trace, TraceId},
};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use line::{ExportLine, LineWriter};
use methods::suite;
use std::{collections::HashSet, sync::Arc};
use trace_columns::ExportRow;

impl Transfer {
    pub async fn export_jsonl(&self, id: &str, redactor: Redactor) -> Result<ByteStream> {
        Ok(corrupt_on_failure(
            self.encode_lines(self.context.store.run(id).await?, redactor, json_line),
            r#"{"error": "#,
        ))
    }

    pub async fn export_csv(&self, id: &str, redactor: Redactor) -> Result<ByteStream> {
        let run = self.context.store.run(id).await?;
        let metrics = self.exported_metrics(&run).await?;
        let header = csv::header(&metrics);
        let rows = self.encode_lines(run, redactor, move |line| csv::row(line, &metrics));
        Ok(corrupt_on_failure(stream::iter([header]).chain(rows).boxed(), ""))
    }

    pub async fn export_parquet(&self, id: &str, redactor: Redactor) -> Result<ByteStream> {
        let run = self.context.store.run(id).await?;
        let columns = ExportRow::columns(&self.exported_metrics(&run).await?);
        parquet::stream(
            columns,
            self.lines(run, redactor).map(|lines| lines?.into_iter().map(ExportRow::new).collect()),
        )
    }

    /// Exports, as JSON Lines, the training traces that are waiting for the custom score `name`. The run stays paused
    /// until a script sends their values.
    pub async fn export_unscored(&self, id: &str, name: &str) -> Result<ByteStream> {
        custom_test::check_name(name).map_err(Error::Input)?;
        let ids = self.context.store.unscored_pool_ids(id, &format!("{}.{name}", custom_test::TEST)).await?;
        let writer = LineWriter::new(self.context.clone(), self.context.store.run(id).await?, Redactor::default());
        let results = self.results.clone();
        let line = move |id: String| {
            let (writer, results) = (Arc::clone(&writer), results.clone());
            async move {
                let trace = results.trace_by_id(&writer.run.id, &id).await?;
                json_line(&writer.line(id, trace).await?)
            }
        };
        Ok(stream::iter(ids).then(line).boxed())
    }

    /// A run's snapshot, redacted so that it can go into a file that people pass around.
    pub async fn export_snapshot(&self, id: &str) -> Result<ByteStream> {
        let redaction = Redaction::for_targets(&self.context, &[ShareTarget::Run(id.into())]).await?;
        let snapshot = self.results.snapshot(id, Redactor::new(Arc::clone(&redaction))).await?;
        Ok(redaction.json(snapshot))
    }

    fn encode_lines(
        &self,
        run: Run,
        redactor: Redactor,
        write: impl Fn(&ExportLine) -> Result<Vec<u8>> + Send + 'static,
    ) -> ByteStream {
        self.lines(run, redactor)
            .map(move |lines| Ok(lines?.iter().map(&write).collect::<Result<Vec<_>>>()?.concat()))
            .boxed()
    }

    fn lines(&self, run: Run, redactor: Redactor) -> BoxStream<'static, Result<Vec<ExportLine>>> {
        let (traces, writer) =
            (self.context.store.traces(&run.id), LineWriter::new(self.context.clone(), run, redactor));
        let lines = move |traces: Vec<(TraceId, Trace)>| {
            let writer = Arc::clone(&writer);
            async move {
                let mut lines = Vec::new();
                for (trace_id, trace) in traces {
                    lines.push(writer.line(trace_id.id(), trace).await?);
                }
                Ok(lines)
            }
        };
        traces.and_then(lines).boxed()
    }

    /// The metrics that get a column, in the report's order: those for which some trace has a value or an exclusion
    /// reason. If there are no traces, every metric gets a column.
    async fn exported_metrics(&self, run: &Run) -> Result<Vec<String>> {
        let (mut taken, mut pages) = (HashSet::new(), self.context.store.builtin_measurements(&run.id));
        while let Some(rows) = pages.try_next().await? {
            taken.extend(rows.into_iter().flat_map(|(_, row)| row.scores.into_keys().chain(row.excluded.into_keys())));
        }
        let is_taken =
            |name: &String| taken.is_empty() || taken.contains(name) || custom_test::custom_metric_name(name).is_some();
        let infos = suite::infos(&run.spec.experiment).into_iter().flat_map(|test| test.metrics);
        Ok(infos.filter(|info| info.inputs.is_empty()).map(|info| info.name).filter(is_taken).collect())
    }
}

/// Makes a failed export unparseable. A file that stops after a whole line looks complete to anyone who does not see
/// the error, for example behind a proxy or when output is redirected to a file. So we end the file with an unclosed
/// quote, which no JSON or CSV reader accepts.
fn corrupt_on_failure(lines: ByteStream, opening: &'static str) -> ByteStream {
    let chunks = lines.flat_map(move |chunk| {
        let mark =
            chunk.is_err().then(|| Ok(format!("{opening}\"The export failed here. Export the run again.").into()));
        stream::iter(mark.into_iter().chain([chunk]))
    });
    // When a response body fails, the HTTP server drops whatever it has not sent yet. Yielding before the error lets
    // the server send the unclosed quote.
    let after_sending = async |chunk: Result<Vec<u8>>| {
        if chunk.is_err() {
            tokio::task::yield_now().await;
        }
        chunk
    };
    chunks.then(after_sending).boxed()
}

fn json_line(line: &ExportLine) -> Result<Vec<u8>> {
    Ok((to_json(line)? + "\n").into())
}
