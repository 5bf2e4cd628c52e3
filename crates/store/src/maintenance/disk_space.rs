//! Measures what takes up the store's disk space, and frees it.

use crate::{PERMANENT_PREFIX, Store, db::sql::commit};
use domain::Result;
use futures::TryStreamExt;
use sqlx::Row;
use std::collections::{HashMap, HashSet};

/// Every table that has a `run` column.
pub(crate) const RUN_TABLES: [&str; 14] = [
    "traces",
    "labels",
    "preparations",
    "ratings",
    "own_metrics",
    "own_scores",
    "pool_traces",
    "usage",
    "shifts",
    "jobs",
    "passes",
    "failures",
    "kept_scores",
    "kept_views",
];

/// Sizes in bytes. Apart from the database's own size, they count the stored text before any compression.
pub struct DiskSpace {
    /// The size of the whole database.
    pub total: u64,
    /// The size of each run, by id.
    pub runs: HashMap<String, u64>,
    /// The size of the response cache, without the entries that are never pruned.
    pub response_cache: u64,
    /// The size of each adapter or question file that has been copied into the database, by the copy's key.
    pub copies: HashMap<String, u64>,
}

impl Store {
    pub async fn disk_space(&self) -> Result<DiskSpace> {
        let whole = match self.is_shared {
            true => "SELECT pg_database_size(current_database())",
            false => "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()",
        };
        let runs = "SELECT run, CAST(SUM(bytes) AS BIGINT) FROM (
            SELECT run, octet_length(measurement) + octet_length(trace) AS bytes FROM traces
            UNION ALL SELECT run, octet_length(preparation) + octet_length(chats) FROM preparations
            UNION ALL SELECT run, octet_length(trace) FROM pool_traces
            UNION ALL SELECT run, octet_length(scores) FROM kept_scores
            UNION ALL SELECT run, octet_length(value) FROM kept_views) AS parts GROUP BY run";
        let memo = "SELECT CAST(COALESCE(SUM(octet_length(key) + octet_length(value)), 0) AS BIGINT) FROM memo
            WHERE key NOT LIKE $1";
        // A copy's chunks are stored under an upload id. The copy's marker row, whose `name` is empty, maps the copy's
        // key to that id.
        let copies = "SELECT COALESCE(whole.key, files.key), CAST(SUM(octet_length(files.bytes)) AS BIGINT) FROM files
            LEFT JOIN (SELECT key, bytes FROM files WHERE name = '') AS whole ON whole.bytes = files.key GROUP BY 1";
        let by_name = async |text| -> Result<HashMap<String, u64>> {
            let rows: Vec<(String, i64)> = sql!(text).rows(&self.readers).await?;
            Ok(rows.into_iter().map(|(name, bytes)| (name, bytes as u64)).collect())
        };
        Ok(DiskSpace {
            total: sql!(whole).count(&self.readers).await? as u64,
            runs: by_name(runs).await?,
            response_cache: sql!(memo, format!("{PERMANENT_PREFIX}%")).count(&self.readers).await? as u64,
            copies: by_name(copies).await?,
        })
    }

    /// Calls `read` with every text in which a run, deleted or not, can refer to an adapter, an upload or a stored
    /// copy.
    pub async fn scan_file_references(&self, mut read: impl FnMut(&str)) -> Result<()> {
        let text =
            "SELECT spec FROM runs UNION ALL SELECT given FROM runs UNION ALL SELECT preparation FROM preparations";
        let mut rows = sqlx::query(text).fetch(&self.readers);
        while let Some(row) = rows.try_next().await.map_err(crate::db::sql::db_error(crate::READING))? {
            read(row.try_get(0).map_err(crate::db::sql::db_error(crate::READING))?);
        }
        Ok(())
    }

    /// Permanently removes deleted runs and reviews, with their comments and links. A deleted run stays while another
    /// run uses its traces as a dataset.
    pub async fn purge(&self) -> Result<()> {
        const RUNS: &str = "SELECT id FROM runs AS own WHERE is_deleted = 1
            AND NOT EXISTS (SELECT 1 FROM runs WHERE is_deleted = 0 AND spec LIKE '%\"run:' || own.id || '\"%')";
        const REVIEWS: &str = "SELECT id FROM reviews WHERE is_deleted = 1";
        let subjects =
            format!("SELECT 'run:' || id FROM ({RUNS}) AS a UNION ALL SELECT 'review:' || id FROM ({REVIEWS}) AS b");
        let mut transaction = self.begin().await?;
        // Lock the rows of the deleted runs and reviews first, so that none is restored while it is half removed.
        let mut texts = Vec::from(
            ["runs", "reviews"].map(|table| format!("UPDATE {table} SET is_deleted = 1 WHERE is_deleted = 1")),
        );
        texts.extend(RUN_TABLES.map(|table| format!("DELETE FROM {table} WHERE run IN ({RUNS})")));
        texts.extend(
            ["comments", "credentials"].map(|table| format!("DELETE FROM {table} WHERE subject IN ({subjects})")),
        );
        texts.extend(["pins", "presenters"].map(|table| format!("DELETE FROM {table} WHERE review IN ({REVIEWS})")));
        texts.extend(
            [("runs", RUNS), ("reviews", REVIEWS)]
                .map(|(table, ids)| format!("DELETE FROM {table} WHERE id IN ({ids})")),
        );
        for text in texts {
            sql!(text).run(&mut transaction).await?;
        }
        commit(transaction).await
    }

    pub async fn clear_response_cache(&self) -> Result<()> {
        sql!("DELETE FROM memo WHERE key NOT LIKE $1", format!("{PERMANENT_PREFIX}%")).run(&self.writer).await.map(drop)
    }

    pub async fn remove_copies(&self, keys: &HashSet<String>) -> Result<()> {
        for key in keys {
            let text =
                "DELETE FROM files WHERE key = $1 OR key IN (SELECT bytes FROM files WHERE key = $1 AND name = '')";
            sql!(text, key).run(&self.writer).await?;
        }
        Ok(())
    }

    /// Returns SQLite's free pages to the file system. PostgreSQL reuses its free space by itself.
    pub async fn compact(&self) -> Result<()> {
        if !self.is_shared {
            sql!("VACUUM").run(&self.writer).await?;
            sql!("PRAGMA wal_checkpoint(TRUNCATE)").run(&self.writer).await?;
        }
        Ok(())
    }
}
