//! Traces, each beside the small measurement that scores are derived from.

use crate::{
    Lease, READING, Store, from_json,
    shifts::fenced,
    sql::{Statement, commit},
    to_json,
};
use domain::{
    Error, Result,
    api::custom_test,
    error::Context,
    trace::{Measurement, Trace, TraceId},
};
use futures::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

/// A page of rows ends at either limit. So it holds at most one row more than that many bytes.
const ROWS_AT_ONCE: usize = 128;
const BYTES_AT_ONCE: usize = 4 << 20;

const REPLACE: &str = "UPDATE SET measurement = $4, trace = $5";

/// A cell and a position, as the table has them.
type Key = (i64, i64);

impl Store {
    /// A trace that is there already stays, and nothing is stored once the shift has ended.
    pub async fn add_trace(&self, shift: &Lease, place: TraceId, trace: Trace) -> Result<()> {
        insert(&shift.run, place, trace, Some(shift), "NOTHING")?.run(&self.writer).await?;
        revise(&shift.run).run(&self.writer).await.map(drop)
    }

    pub async fn replace_traces(&self, shift: &Lease, traces: Vec<(TraceId, Trace)>) -> Result<()> {
        for (place, trace) in traces {
            insert(&shift.run, place, trace, Some(shift), REPLACE)?.run(&self.writer).await?;
        }
        revise(&shift.run).run(&self.writer).await.map(drop)
    }

    /// For a run that no worker is computing.
    pub async fn rewrite_traces(&self, run: &str, traces: Vec<(TraceId, Trace)>) -> Result<()> {
        let mut transaction = self.begin().await?;
        for (place, trace) in traces {
            insert(run, place, trace, None, REPLACE)?.run(&mut transaction).await?;
        }
        commit(transaction).await
    }

    /// In order of place, a few at a time.
    pub fn traces(&self, run: &str) -> BoxStream<'static, Result<Vec<(TraceId, Trace)>>> {
        let (store, id) = (self.clone(), run.to_string());
        let join = move |mut traces: Vec<(TraceId, Trace)>| {
            let (store, run) = (store.clone(), id.clone());
            async move {
                if !store.own_metrics(&run).await?.is_empty() {
                    for (place, trace) in &mut traces {
                        store.join_to_trace(&run, *place, &mut trace.scores).await?;
                    }
                }
                Ok(traces)
            }
        };
        self.pages(run, "trace").map_ok(restored).try_flatten().and_then(join).boxed()
    }

    /// The same for their measurements, without users' own scores.
    pub fn bare_measurements(&self, run: &str) -> BoxStream<'static, Result<Vec<(TraceId, Measurement)>>> {
        let read = |(place, json): (TraceId, String)| Ok((place, from_json(&json)?));
        self.pages(run, "measurement").map(move |rows| rows?.into_iter().map(read).collect()).boxed()
    }

    /// In order of place.
    pub async fn measurements(&self, run: &str) -> Result<Vec<(TraceId, Measurement)>> {
        let mut rows = self.bare_measurements(run).try_concat().await?;
        self.join_to_measurements(run, &mut rows).await.map(|()| rows)
    }

    /// Each page is a query of its own, so a slow reader holds no connection and a long run keeps no page waiting.
    fn pages(&self, run: &str, column: &'static str) -> impl Stream<Item = Result<Vec<(TraceId, String)>>> + use<> {
        let (store, run) = (self.clone(), run.to_string());
        stream::try_unfold((-1, -1), move |after| {
            let (store, run) = (store.clone(), run.clone());
            async move { store.page(&run, column, after).await }
        })
    }

    /// The rows that follow a cell and a position, and those of the last of them.
    async fn page(&self, run: &str, column: &str, after: Key) -> Result<Option<(Vec<(TraceId, String)>, Key)>> {
        let select = |what: &str, more: &str| {
            let text = format!(
                "SELECT cell, position, {what} FROM traces WHERE run = $1 AND (cell, position) > ($2, $3) {more}
                 ORDER BY cell, position LIMIT {ROWS_AT_ONCE}"
            );
            sql!(text, run, after.0, after.1)
        };
        let sizes = select(&format!("CAST(octet_length({column}) AS BIGINT)"), "");
        let (sizes, mut bytes): (Vec<(i64, i64, i64)>, _) = (sizes.rows(&self.readers).await?, 0);
        let fills_it = |&&(.., size): &&(i64, i64, i64)| {
            bytes += size as usize;
            bytes >= BYTES_AT_ONCE
        };
        let Some(&(cell, position, _)) = sizes.iter().find(fills_it).or(sizes.last()) else {
            // What has been read of a run that is removed meanwhile must not pass for all of it.
            let is_there = sql!("SELECT COUNT(*) FROM runs WHERE id = $1", run).count(&self.readers).await? == 1;
            return is_there
                .then_some(None)
                .ok_or_else(|| Error::NotFound(format!("the run `{run}` has been removed")));
        };
        let rows = select(column, "AND (cell, position) <= ($4, $5)").with(&cell).with(&position);
        let rows: Vec<(i64, i64, String)> = rows.rows(&self.readers).await?;
        let last = rows.last().map_or((cell, position), |row| (row.0, row.1));
        Ok(Some((rows.into_iter().map(|(cell, position, json)| (place(cell, position), json)).collect(), last)))
    }

    /// In order.
    pub async fn places(&self, run: &str) -> Result<Vec<TraceId>> {
        let query = sql!("SELECT cell, position FROM traces WHERE run = $1 ORDER BY cell, position", run);
        Ok(query.rows(&self.readers).await?.into_iter().map(|(cell, position)| place(cell, position)).collect())
    }

    pub async fn trace(&self, run: &str, place: TraceId) -> Result<Trace> {
        let text = "SELECT trace FROM traces WHERE run = $1 AND cell = $2 AND position = $3";
        let json: Option<String> = sql!(text, run, place.cell, place.position).value(&self.readers).await?;
        let json = json.ok_or_else(|| {
            Error::NotFound(format!("the run `{run}` has no such trace yet; choose one from its Items page"))
        })?;
        let mut trace = read_trace(&json)?;
        self.join_to_trace(run, place, &mut trace.scores).await.map(|()| trace)
    }
}

pub(crate) fn insert(
    run: &str,
    place: TraceId,
    mut trace: Trace,
    by: Option<&Lease>,
    on_conflict: &str,
) -> Result<Statement> {
    trace.scores.values.retain(|metric, _| custom_test::name_of(metric).is_none());
    trace.scores.excluded.retain(|metric, _| custom_test::name_of(metric).is_none());
    let text = format!(
        "INSERT INTO traces (run, cell, position, measurement, trace) SELECT $1, $2, $3, $4, $5
         WHERE $6 IS NULL OR {} ON CONFLICT (run, cell, position) DO {on_conflict}",
        fenced(6)
    );
    let (measurement, shift) = (to_json(&trace.measurement())?, by.map(|shift| &shift.id));
    Ok(sql!(text, run, place.cell, place.position, measurement, to_json(&shorten(trace))?, shift))
}

pub(crate) fn revise(run: &str) -> Statement {
    sql!("UPDATE runs SET revision = revision + 1 WHERE id = $1", run)
}

pub(crate) fn place(cell: i64, position: i64) -> TraceId {
    TraceId { cell: cell as usize, position: position as usize }
}

/// Readouts repeat the trace up to their cut. Each one's prompt is stored as `BYTES:REST`: how much it shares with the
/// trace's own prompt and text, then the rest.
fn shorten(mut trace: Trace) -> Trace {
    let whole = format!("{}{}", trace.reasoning.prompt, trace.reasoning.text);
    for readout in &mut trace.evidence.readouts {
        let shared: usize =
            whole.chars().zip(readout.prompt.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
        readout.prompt = format!("{shared}:{}", &readout.prompt[shared..]);
    }
    trace
}

/// A page's traces, a few at a time. With their readouts' prompts in full, they can be a hundred times its size.
fn restored(rows: Vec<(TraceId, String)>) -> impl Stream<Item = Result<Vec<(TraceId, Trace)>>> {
    let mut rows = rows.into_iter();
    let mut next = move || {
        let (mut traces, mut bytes) = (Vec::new(), 0);
        while let Some((place, json)) = (bytes < BYTES_AT_ONCE).then(|| rows.next()).flatten() {
            let trace = read_trace(&json)?;
            bytes += json.len() + trace.evidence.readouts.iter().map(|readout| readout.prompt.len()).sum::<usize>();
            traces.push((place, trace));
        }
        Ok((!traces.is_empty()).then_some(traces))
    };
    stream::iter(std::iter::from_fn(move || next().transpose()))
}

fn read_trace(json: &str) -> Result<Trace> {
    restore(from_json(json)?).ok_or("a readout's prompt is damaged").or_failure(READING)
}

fn restore(mut trace: Trace) -> Option<Trace> {
    let whole = format!("{}{}", trace.reasoning.prompt, trace.reasoning.text);
    for readout in &mut trace.evidence.readouts {
        let (shared, rest) = readout.prompt.split_once(':')?;
        readout.prompt = format!("{}{rest}", whole.get(..shared.parse().ok()?)?);
    }
    Some(trace)
}
