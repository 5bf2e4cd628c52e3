//! Custom scores, which users' scripts send. They are stored apart from the traces, and joined to them on reading.
//!
//! A custom metric can also score a pool of candidate traces, from which an intervention then chooses its examples.

use super::traces::bump_revision;
use crate::{
    Store,
    db::sql::{Statement, Transaction, commit},
    from_json, to_json,
};
use domain::{
    Result,
    experiment::catalogue::MetricInfo,
    trace::{Measurement, Trace, TraceId, scores::TraceScores},
};
use std::collections::{BTreeMap, HashMap};

/// One custom metric's values, by trace id.
pub type CustomScoreValues = BTreeMap<String, Option<f64>>;

const NO_VALUE_SENT: &str = "the script sent no value for it";

impl Store {
    /// Stores the values in one transaction. If `info` is `None`, the values score only a pool of candidate examples,
    /// and the run's report gains no metric.
    pub async fn put_custom_scores(
        &self,
        run: &str,
        metric: &str,
        info: Option<&MetricInfo>,
        values: &CustomScoreValues,
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        write(&mut transaction, run, metric, info, values).await?;
        bump_revision(run).run(&mut transaction).await?;
        commit(transaction).await
    }

    /// Removes a custom metric and its values. Its values for candidate training examples (`pool_traces`) stay, because
    /// those values decided which examples the run chose.
    pub async fn remove_custom_metric(&self, run: &str, metric: &str) -> Result<()> {
        let mut transaction = self.begin().await?;
        for text in [
            "DELETE FROM own_metrics WHERE run = $1 AND metric = $2",
            "DELETE FROM own_scores WHERE run = $1 AND metric = $2 AND trace NOT IN (SELECT id FROM pool_traces WHERE run = $1)",
        ] {
            sql!(text, run, metric).run(&mut transaction).await?;
        }
        bump_revision(run).run(&mut transaction).await?;
        commit(transaction).await
    }

    pub async fn custom_scores(&self, run: &str, metric: &str) -> Result<CustomScoreValues> {
        let query = sql!("SELECT trace, value FROM own_scores WHERE run = $1 AND metric = $2", run, metric);
        Ok(query.rows(&self.readers).await?.into_iter().collect())
    }

    /// The name of every custom metric that has stored values, whether for the run's traces or for a pool.
    pub async fn custom_metric_names(&self, run: &str) -> Result<Vec<String>> {
        sql!("SELECT DISTINCT metric FROM own_scores WHERE run = $1", run).values(&self.readers).await
    }

    /// Stores candidate traces, each with its id, for the custom `metric` to score.
    pub async fn put_pool_traces(&self, run: &str, metric: &str, traces: &[(String, Trace)]) -> Result<()> {
        let mut transaction = self.begin().await?;
        for (id, trace) in traces {
            insert_pool_trace(run, metric, id, trace)?.run(&mut transaction).await?;
        }
        commit(transaction).await
    }

    /// The run's pool traces, as (metric, trace id, trace).
    pub async fn pool_traces(&self, run: &str) -> Result<Vec<(String, String, Trace)>> {
        let query = sql!("SELECT metric, id, trace FROM pool_traces WHERE run = $1 ORDER BY metric, id", run);
        let rows: Vec<(String, String, String)> = query.rows(&self.readers).await?;
        rows.into_iter().map(|(metric, id, json)| Ok((metric, id, from_json(&json)?))).collect()
    }

    /// The ids of the pool traces that this metric has not yet scored.
    pub async fn unscored_pool_ids(&self, run: &str, metric: &str) -> Result<Vec<String>> {
        let text = "SELECT id FROM pool_traces WHERE run = $1 AND metric = $2
            AND id NOT IN (SELECT trace FROM own_scores WHERE run = $1 AND metric = $2) ORDER BY id";
        sql!(text, run, metric).values(&self.readers).await
    }

    pub async fn pool_trace(&self, run: &str, id: &str) -> Result<Option<Trace>> {
        let query = sql!("SELECT trace FROM pool_traces WHERE run = $1 AND id = $2", run, id);
        query.value::<String>(&self.readers).await?.as_deref().map(from_json).transpose()
    }

    /// The names of the custom metrics that are reported for the run.
    pub(crate) async fn custom_metrics(&self, run: &str) -> Result<Vec<String>> {
        sql!("SELECT metric FROM own_metrics WHERE run = $1", run).values(&self.readers).await
    }

    pub(crate) async fn add_custom_scores_to_trace(
        &self,
        run: &str,
        trace_id: TraceId,
        scores: &mut TraceScores,
    ) -> Result<()> {
        let text = "SELECT own_metrics.metric, value FROM own_metrics LEFT JOIN own_scores
            ON own_scores.run = $1 AND trace = $2 AND own_scores.metric = own_metrics.metric WHERE own_metrics.run = $1";
        let rows: Vec<(String, Option<f64>)> = sql!(text, run, trace_id.id()).rows(&self.readers).await?;
        rows.into_iter().for_each(|(metric, value)| scores.record(&metric, value.ok_or(NO_VALUE_SENT)));
        Ok(())
    }

    pub(crate) async fn add_custom_scores_to_measurements(
        &self,
        run: &str,
        rows: &mut [(TraceId, Measurement)],
    ) -> Result<()> {
        for metric in self.custom_metrics(run).await? {
            let values = self.custom_scores(run, &metric).await?;
            let values: HashMap<TraceId, f64> =
                values.into_iter().filter_map(|(id, value)| TraceId::parse(&id).zip(value)).collect();
            for (trace_id, row) in rows.iter_mut() {
                match (&row.void, values.get(trace_id)) {
                    (None, Some(&value)) => drop(row.scores.insert(metric.clone(), value)),
                    (void, _) => {
                        drop(row.excluded.insert(metric.clone(), void.clone().unwrap_or(NO_VALUE_SENT.into())))
                    }
                }
            }
        }
        Ok(())
    }
}

pub(crate) fn insert_pool_trace(run: &str, metric: &str, id: &str, trace: &Trace) -> Result<Statement> {
    let text = "INSERT INTO pool_traces (run, id, metric, trace) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    Ok(sql!(text, run, id, metric, to_json(trace)?))
}

pub(crate) async fn write(
    transaction: &mut Transaction,
    run: &str,
    metric: &str,
    info: Option<&MetricInfo>,
    values: &CustomScoreValues,
) -> Result<()> {
    if let Some(info) = info {
        let text = "INSERT INTO own_metrics (run, metric, info) VALUES ($1, $2, $3)
            ON CONFLICT (run, metric) DO UPDATE SET info = $3";
        sql!(text, run, metric, to_json(info)?).run(&mut *transaction).await?;
    }
    for (trace, value) in values {
        let text = "INSERT INTO own_scores (run, trace, metric, value) VALUES ($1, $2, $3, $4)
            ON CONFLICT (run, trace, metric) DO UPDATE SET value = $4";
        sql!(text, run, trace, metric, value).run(&mut *transaction).await?;
    }
    Ok(())
}
