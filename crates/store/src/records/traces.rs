//! Traces. Each is stored with its measurement, the small summary that a run's scores are derived from.

use crate::{
    Lease, READING, Store,
    db::sql::{Statement, commit},
    from_json,
    queue::leases::lease_is_live,
    to_json,
};
use domain::{
    Error, Result,
    api::custom_test,
    error::Context,
    trace::{Measurement, Trace, TraceId, scores::TraceScores},
};
use futures::{
    Stream, StreamExt, TryStreamExt,
    channel::mpsc,
    stream::{self, BoxStream},
};
use serde::de::DeserializeOwned;
use std::{collections::BTreeSet, sync::Arc};

/// Traces are read in pages of rows. A page ends when it reaches `BATCH_ROWS` or `BATCH_BYTES`, so it exceeds
/// `BATCH_BYTES` by at most one row.
const BATCH_ROWS: usize = 128;
const BATCH_BYTES: usize = 4 << 20;

/// How many pages [`Store::map_trace_fields`] reads before they are wanted.
const PAGES_AHEAD: usize = 32;

const REPLACE: &str = "UPDATE SET measurement = $4, trace = $5";

/// A trace's cell and position, as the table stores them.
type Key = (i64, i64);

impl Store {
    /// Stores a trace, unless one with its id exists already or the lease has ended.
    pub async fn add_trace(&self, lease: &Lease, trace_id: TraceId, trace: Trace) -> Result<()> {
        insert(&lease.run, trace_id, trace, Some(lease), "NOTHING")?.run(&self.writer).await?;
        bump_revision(&lease.run).run(&self.writer).await.map(drop)
    }

    pub async fn replace_traces(&self, lease: &Lease, traces: Vec<(TraceId, Trace)>) -> Result<()> {
        for (trace_id, trace) in traces {
            insert(&lease.run, trace_id, trace, Some(lease), REPLACE)?.run(&self.writer).await?;
        }
        bump_revision(&lease.run).run(&self.writer).await.map(drop)
    }

    /// Replaces traces in one transaction, without a lease. Use it only for a run that no worker is computing.
    pub async fn rewrite_traces(&self, run: &str, traces: Vec<(TraceId, Trace)>) -> Result<()> {
        let mut transaction = self.begin().await?;
        for (trace_id, trace) in traces {
            insert(run, trace_id, trace, None, REPLACE)?.run(&mut transaction).await?;
        }
        commit(transaction).await
    }

    /// Streams the run's traces with their custom scores, in order of trace id and a few at a time.
    pub fn traces(&self, run: &str) -> BoxStream<'static, Result<Vec<(TraceId, Trace)>>> {
        let (store, id) = (self.clone(), run.to_string());
        let join = move |mut traces: Vec<(TraceId, Trace)>| {
            let (store, run) = (store.clone(), id.clone());
            async move {
                if !store.custom_metrics(&run).await?.is_empty() {
                    for (trace_id, trace) in &mut traces {
                        store.add_custom_scores_to_trace(&run, *trace_id, &mut trace.scores).await?;
                    }
                }
                Ok(traces)
            }
        };
        self.pages(run, "trace").map_ok(parse_in_batches).try_flatten().and_then(join).boxed()
    }

    /// Streams the run's measurements in order of trace id, without custom scores.
    pub fn builtin_measurements(&self, run: &str) -> BoxStream<'static, Result<Vec<(TraceId, Measurement)>>> {
        self.parsed_pages(run, "measurement")
    }

    /// Streams some fields of each trace, in order of trace id. `T` is a struct with the wanted fields of the JSON.
    /// The other fields are skipped, which is much quicker than parsing them.
    pub fn trace_fields<T: DeserializeOwned + 'static>(
        &self,
        run: &str,
    ) -> BoxStream<'static, Result<Vec<(TraceId, T)>>> {
        self.parsed_pages(run, "trace")
    }

    /// Like [`Self::trace_fields`], but parses several pages at once on other threads, and converts each trace there.
    pub fn map_trace_fields<T: DeserializeOwned, U: Send + 'static>(
        &self,
        run: &str,
        convert: impl Fn(TraceId, T) -> Result<U> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<Vec<U>>> {
        let read = Arc::new(move |(trace_id, json): (TraceId, String)| convert(trace_id, from_json(&json)?));
        let parse = move |rows: Vec<(TraceId, String)>| {
            let read = Arc::clone(&read);
            let parsing = tokio::task::spawn_blocking(move || rows.into_iter().map(&*read).collect());
            async { parsing.await.or_failure(READING)? }
        };
        // A task of its own keeps reading while the caller is busy. It ends when the caller drops the stream.
        let (sender, pages) = mpsc::channel(PAGES_AHEAD);
        let reading = tokio::spawn(self.pages(run, "trace").map_ok(parse).map(Ok).forward(sender));
        let ending = stream::once(async { reading.await.map(|_| Vec::new()).or_failure(READING) });
        pages.and_then(|parsed| parsed).chain(ending).boxed()
    }

    fn parsed_pages<T: DeserializeOwned + 'static>(
        &self,
        run: &str,
        column: &'static str,
    ) -> BoxStream<'static, Result<Vec<(TraceId, T)>>> {
        let read = |(trace_id, json): (TraceId, String)| Ok((trace_id, from_json(&json)?));
        self.pages(run, column).map(move |rows| rows?.into_iter().map(read).collect()).boxed()
    }

    /// All of the run's measurements with their custom scores, in order of trace id.
    pub async fn measurements(&self, run: &str) -> Result<Vec<(TraceId, Measurement)>> {
        let mut rows = self.builtin_measurements(run).try_concat().await?;
        self.add_custom_scores_to_measurements(run, &mut rows).await.map(|()| rows)
    }

    /// The measurements of only these traces, with their custom scores, in order of trace id. An id that is given twice
    /// counts once, and one that the run does not have is left out.
    pub async fn measurements_at(&self, run: &str, trace_ids: &[TraceId]) -> Result<Vec<(TraceId, Measurement)>> {
        let trace_ids = Vec::from_iter(trace_ids.iter().copied().collect::<BTreeSet<_>>());
        let batches: Vec<&[TraceId]> =
            trace_ids.chunk_by(|a, b| a.cell == b.cell).flat_map(|cell| cell.chunks(BATCH_ROWS)).collect();
        // A short batch is padded with NULLs, so that every batch uses the same prepared statement.
        let marks: Vec<String> = (3..3 + BATCH_ROWS).map(|number| format!("${number}")).collect();
        let text = format!(
            "SELECT cell, position, measurement FROM traces WHERE run = $1 AND cell = $2 AND position IN ({})
             ORDER BY position",
            marks.join(", ")
        );
        let (has_custom_metrics, mut measurements) = (!self.custom_metrics(run).await?.is_empty(), Vec::new());
        for batch in batches {
            let query = (0..BATCH_ROWS).fold(sql!(&text, run, batch[0].cell), |query, index| {
                query.with(&batch.get(index).map(|trace_id| trace_id.position))
            });
            for (cell, position, json) in query.rows::<(i64, i64, String)>(&self.readers).await? {
                let (trace_id, mut row) = (to_trace_id(cell, position), from_json::<Measurement>(&json)?);
                if has_custom_metrics {
                    let mut custom = TraceScores { void: row.void.clone(), ..TraceScores::default() };
                    self.add_custom_scores_to_trace(run, trace_id, &mut custom).await?;
                    row.scores.extend(custom.values);
                    row.excluded.extend(custom.excluded);
                }
                measurements.push((trace_id, row));
            }
        }
        Ok(measurements)
    }

    /// Streams one column in pages. Each page is a separate query, so a slow reader holds no connection, and reading a
    /// long run does not hold up other requests.
    fn pages(&self, run: &str, column: &'static str) -> impl Stream<Item = Result<Vec<(TraceId, String)>>> + use<> {
        let (store, run) = (self.clone(), run.to_string());
        stream::try_unfold((-1, -1), move |after| {
            let (store, run) = (store.clone(), run.clone());
            async move { store.page(&run, column, after).await }
        })
    }

    /// The page of rows that follows the key `after`, and the key of its last row. Returns `None` at the end of the
    /// run.
    async fn page(&self, run: &str, column: &str, after: Key) -> Result<Option<(Vec<(TraceId, String)>, Key)>> {
        let select = |what: &str, more: &str| {
            let text = format!(
                "SELECT cell, position, {what} FROM traces WHERE run = $1 AND (cell, position) > ($2, $3) {more}
                 ORDER BY cell, position LIMIT {BATCH_ROWS}"
            );
            sql!(text, run, after.0, after.1)
        };
        let sizes = select(&format!("CAST(octet_length({column}) AS BIGINT)"), "");
        let (sizes, mut bytes): (Vec<(i64, i64, i64)>, _) = (sizes.rows(&self.readers).await?, 0);
        let fills_page = |&&(.., size): &&(i64, i64, i64)| {
            bytes += size as usize;
            bytes >= BATCH_BYTES
        };
        let Some(&(cell, position, _)) = sizes.iter().find(fills_page).or(sizes.last()) else {
            // If the run was purged while we read it, the part already read must not be mistaken for the whole run.
            let run_exists = sql!("SELECT COUNT(*) FROM runs WHERE id = $1", run).count(&self.readers).await? == 1;
            return run_exists
                .then_some(None)
                .ok_or_else(|| Error::NotFound(format!("the run `{run}` has been removed")));
        };
        let rows = select(column, "AND (cell, position) <= ($4, $5)").with(&cell).with(&position);
        let rows: Vec<(i64, i64, String)> = rows.rows(&self.readers).await?;
        let last = rows.last().map_or((cell, position), |row| (row.0, row.1));
        Ok(Some((rows.into_iter().map(|(cell, position, json)| (to_trace_id(cell, position), json)).collect(), last)))
    }

    /// The ids of the run's traces, in order.
    pub async fn trace_ids(&self, run: &str) -> Result<Vec<TraceId>> {
        let query = sql!("SELECT cell, position FROM traces WHERE run = $1 ORDER BY cell, position", run);
        Ok(query.rows(&self.readers).await?.into_iter().map(|(cell, position)| to_trace_id(cell, position)).collect())
    }

    /// The ids of the run's traces in order, each with its stored size in bytes.
    pub async fn trace_sizes(&self, run: &str) -> Result<Vec<(TraceId, usize)>> {
        let text = "SELECT cell, position, CAST(octet_length(trace) AS BIGINT) FROM traces WHERE run = $1 ORDER BY cell, position";
        let rows: Vec<(i64, i64, i64)> = sql!(text, run).rows(&self.readers).await?;
        Ok(rows.into_iter().map(|(cell, position, bytes)| (to_trace_id(cell, position), bytes as usize)).collect())
    }

    pub async fn trace(&self, run: &str, trace_id: TraceId) -> Result<Trace> {
        let text = "SELECT trace FROM traces WHERE run = $1 AND cell = $2 AND position = $3";
        let json: Option<String> = sql!(text, run, trace_id.cell, trace_id.position).value(&self.readers).await?;
        let json = json.ok_or_else(|| {
            Error::NotFound(format!("the run `{run}` has no such trace yet; choose one from its Items page"))
        })?;
        let mut trace = read_trace(&json)?;
        self.add_custom_scores_to_trace(run, trace_id, &mut trace.scores).await.map(|()| trace)
    }
}

/// Inserts a trace without its custom scores, which are stored separately. With a `lease`, the statement has no effect
/// once that lease has ended.
pub(crate) fn insert(
    run: &str,
    trace_id: TraceId,
    mut trace: Trace,
    lease: Option<&Lease>,
    on_conflict: &str,
) -> Result<Statement> {
    trace.scores.values.retain(|metric, _| custom_test::custom_metric_name(metric).is_none());
    trace.scores.excluded.retain(|metric, _| custom_test::custom_metric_name(metric).is_none());
    let text = format!(
        "INSERT INTO traces (run, cell, position, measurement, trace) SELECT $1, $2, $3, $4, $5
         WHERE $6 IS NULL OR {} ON CONFLICT (run, cell, position) DO {on_conflict}",
        lease_is_live(6)
    );
    let (measurement, lease_id) = (to_json(&trace.measurement())?, lease.map(|lease| &lease.id));
    Ok(sql!(text, run, trace_id.cell, trace_id.position, measurement, write_trace(trace)?, lease_id))
}

/// Raises the run's revision, which invalidates everything derived from it.
pub(crate) fn bump_revision(run: &str) -> Statement {
    sql!("UPDATE runs SET revision = revision + 1 WHERE id = $1", run)
}

pub(crate) fn to_trace_id(cell: i64, position: i64) -> TraceId {
    TraceId { cell: cell as usize, position: position as usize }
}

/// Parses a page's traces in smaller batches. With their readouts' prompts expanded, they can be a hundred times the
/// size of the page.
fn parse_in_batches(rows: Vec<(TraceId, String)>) -> impl Stream<Item = Result<Vec<(TraceId, Trace)>>> {
    let mut rows = rows.into_iter();
    let mut next = move || {
        let (mut traces, mut bytes) = (Vec::new(), 0);
        while let Some((trace_id, json)) = (bytes < BATCH_BYTES).then(|| rows.next()).flatten() {
            let trace = read_trace(&json)?;
            bytes += json.len() + trace.evidence.readouts.iter().map(|readout| readout.prompt.len()).sum::<usize>();
            traces.push((trace_id, trace));
        }
        Ok((!traces.is_empty()).then_some(traces))
    };
    stream::iter(std::iter::from_fn(move || next().transpose()))
}

/// Serialises a trace with its readouts' prompts compact. All stored traces have that form, so none is marked as such.
fn write_trace(mut trace: Trace) -> Result<String> {
    trace.compact_prompts();
    to_json(&Trace { has_compact_prompts: false, ..trace })
}

fn read_trace(json: &str) -> Result<Trace> {
    let mut trace = Trace { has_compact_prompts: true, ..from_json(json)? };
    trace.expand_prompts().or_failure(READING).map(|()| trace)
}
