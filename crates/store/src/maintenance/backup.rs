//! Copies a whole store into another, for backups and for moving between SQLite and PostgreSQL.

use crate::{
    READING, Store,
    db::sql::{Statement, commit, db_error},
    home::DATABASE_FILE,
};
use domain::{Error, Result, error::Context};
use futures::TryStreamExt;
use sqlx::{AssertSqlSafe, Row, any::AnyRow};
use std::path::Path;

/// The tables to copy, each listed after the tables that it refers to. The remaining tables hold only the state of work
/// in progress, or scores that can be derived again.
const TABLES: [&str; 17] = [
    "runs",
    "traces",
    "memo",
    "labels",
    "preparations",
    "ratings",
    "own_metrics",
    "own_scores",
    "pool_traces",
    "usage",
    "files",
    "people",
    "used_names",
    "credentials",
    "reviews",
    "pins",
    "comments",
];

const BATCH_ROWS: usize = 200;

impl Store {
    /// Writes a consistent snapshot, as a SQLite store, into the empty folder `home`. Writers need not stop.
    pub async fn back_up(&self, home: &Path) -> Result<()> {
        if self.is_shared {
            if self.schema_version().await != Self::latest_schema_version() {
                return Err(Error::Input(
                    "the database is of an earlier version; use that Throughline, or pg_dump".into(),
                ));
            }
            let copy = Self::open(home).await?;
            copy.copy_from(self).await?;
            copy.close().await;
            return Ok(());
        }
        let path = std::path::absolute(home.join(DATABASE_FILE)).or_failure(READING)?;
        let path =
            path.to_str().ok_or_else(|| Error::Input("the folder's name is not UTF-8; choose another".into()))?;
        sql!("VACUUM INTO $1", path).run(&self.readers).await.map(drop)
    }

    /// Copies a consistent snapshot of `source` into this empty store, in one transaction. At least one of the two
    /// stores must be SQLite, because the column types are read from SQLite's schema. Returns the number of rows in
    /// each table.
    pub async fn copy_from(&self, source: &Self) -> Result<Vec<(&'static str, usize)>> {
        for table in ["runs", "people", "reviews"] {
            if sql!(format!("SELECT COUNT(*) FROM {table}")).count(&self.readers).await? > 0 {
                return Err(Error::Input(format!(
                    "the database already has {table}; copy into an empty one, or move single runs with `export --format bundle` and `import`"
                )));
            }
        }
        let (mut from, mut to) = (source.readers.begin().await.map_err(db_error(READING))?, self.begin().await?);
        if source.is_shared {
            sql!("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ").run(&mut from).await?;
        }
        let (mut counts, sqlite) = (Vec::new(), if source.is_shared { self } else { source });
        for table in TABLES {
            let columns = sql!("SELECT name, type FROM pragma_table_info($1) ORDER BY cid", table);
            let (names, types): (Vec<String>, Vec<String>) = columns.rows(&sqlite.readers).await?.into_iter().unzip();
            let select = sqlx::query(AssertSqlSafe(format!("SELECT {} FROM {table}", names.join(", "))));
            let (mut groups, mut count) = (select.fetch(&mut *from).try_chunks(BATCH_ROWS), 0);
            while let Some(rows) = groups.try_next().await.map_err(|cut| db_error(READING)(cut.1))? {
                count += rows.len();
                insert(table, &names, &types, &rows).or_failure(READING)?.run(&mut to).await?;
            }
            counts.push((table, count));
        }
        sql!("UPDATE runs SET lease_until = 0").run(&mut to).await?;
        commit(to).await.map(|()| counts)
    }
}

fn insert(table: &str, names: &[String], types: &[String], rows: &[AnyRow]) -> sqlx::Result<Statement> {
    let tuple = |row: usize| {
        let marks: Vec<String> = (1..=names.len()).map(|column| format!("${}", row * names.len() + column)).collect();
        format!("({})", marks.join(", "))
    };
    let tuples: Vec<String> = (0..rows.len()).map(tuple).collect();
    let mut statement =
        sql!(format!("INSERT INTO {table} ({}) VALUES {} ON CONFLICT DO NOTHING", names.join(", "), tuples.join(", ")));
    for row in rows {
        for (column, kind) in types.iter().enumerate() {
            statement = match kind.as_str() {
                "BIGINT" => statement.with(&row.try_get::<Option<i64>, _>(column)?),
                "TEXT" => statement.with(&row.try_get::<Option<String>, _>(column)?),
                _ => statement.with(&row.try_get::<Option<f64>, _>(column)?),
            };
        }
    }
    Ok(statement)
}
