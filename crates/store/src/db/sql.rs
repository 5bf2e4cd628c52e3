//! SQL statements and their arguments, limited to the types that both databases have: TEXT, BIGINT and DOUBLE
//! PRECISION.

use super::writer::Writer;
use crate::{READING, WRITING};
use domain::{Error, Result, error::Context};
use sqlx::{
    Any, AnyPool, Arguments, AssertSqlSafe, FromRow,
    any::{AnyArguments, AnyRow},
};
use std::fmt::Display;

/// Builds a [`Statement`] from its text and the values of `$1`, `$2` and so on.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::db::sql::Statement::new($text)$(.with(&$value))*
    };
}

pub type Transaction = sqlx::Transaction<'static, Any>;

pub async fn commit(transaction: Transaction) -> Result<()> {
    transaction.commit().await.map_err(db_error(WRITING))
}

/// Converts a database error. A database that cannot be reached gives `Error::Outage`, and a full disk or a damaged
/// store adds advice. `doing` opens the message.
pub fn db_error(doing: impl Display) -> impl Fn(sqlx::Error) -> Error {
    // PostgreSQL's codes for a lost connection, too many connections, a shutdown and a transaction left idle.
    const TRANSIENT_CODES: [&str; 4] = ["08", "53300", "57P0", "25P03"];
    move |error| {
        let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
        let (postgres, sqlite) = if code.len() == 5 { (&*code, 0) } else { ("", code.parse().unwrap_or(0) & 0xff) };
        if TRANSIENT_CODES.iter().any(|start| postgres.starts_with(start))
            || matches!(error, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut)
        {
            return Error::Outage(format!(
                "the database does not answer ({error}); all finished work is kept, so try again when it does"
            ));
        }
        let advice = match (postgres, sqlite, &error) {
            // SQLite's IOERR and FULL.
            ("53100", ..) | (_, 10 | 13, _) => "; if the disk is full, make room and try again: finished work is kept",
            // SQLite's CORRUPT and NOTADB.
            (_, 11 | 26, _) | (.., sqlx::Error::ColumnDecode { .. }) => {
                "; it is damaged, so keep a copy of it and restore a backup"
            }
            _ => "",
        };
        Error::Failure(format!("{doing}: {error}{advice}"))
    }
}

pub struct Statement {
    text: String,
    arguments: AnyArguments,
}

/// Where a statement is executed.
pub enum Executor<'a> {
    Pool(&'a AnyPool),
    Writer(&'a Writer),
    Transaction(&'a mut Transaction),
}

impl<'a> From<&'a AnyPool> for Executor<'a> {
    fn from(pool: &'a AnyPool) -> Self {
        Self::Pool(pool)
    }
}

impl<'a> From<&'a Writer> for Executor<'a> {
    fn from(writer: &'a Writer) -> Self {
        Self::Writer(writer)
    }
}

impl<'a> From<&'a mut Transaction> for Executor<'a> {
    fn from(transaction: &'a mut Transaction) -> Self {
        Self::Transaction(transaction)
    }
}

impl Statement {
    /// `text` must never contain user input. Pass that as an argument.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), arguments: AnyArguments::default() }
    }

    pub fn with<T: Argument + ?Sized>(mut self, value: &T) -> Self {
        T::add(Some(value), &mut self.arguments);
        self
    }

    /// Executes the statement, and returns how many rows it changed.
    pub async fn run(self, executor: impl Into<Executor<'_>>) -> Result<u64> {
        let query = sqlx::query_with(AssertSqlSafe(self.text), self.arguments);
        let done = match executor.into() {
            Executor::Pool(pool) => query.execute(pool).await,
            Executor::Writer(writer) => {
                writer.check_writable()?;
                let done = query.execute(&writer.pool).await;
                writer.check_file().map(|()| done)?
            }
            Executor::Transaction(transaction) => query.execute(&mut **transaction).await,
        };
        done.map(|done| done.rows_affected()).map_err(db_error(WRITING))
    }

    pub async fn fetch_all(self, executor: impl Into<Executor<'_>>) -> Result<Vec<AnyRow>> {
        let query = sqlx::query_with(AssertSqlSafe(self.text), self.arguments);
        match executor.into() {
            Executor::Pool(pool) => query.fetch_all(pool).await,
            Executor::Writer(writer) => {
                writer.check_file()?;
                query.fetch_all(&writer.pool).await
            }
            Executor::Transaction(transaction) => query.fetch_all(&mut **transaction).await,
        }
        .map_err(db_error(READING))
    }

    pub async fn rows<T: for<'r> FromRow<'r, AnyRow>>(self, executor: impl Into<Executor<'_>>) -> Result<Vec<T>> {
        self.fetch_all(executor).await?.iter().map(|row| T::from_row(row).or_failure(READING)).collect()
    }

    pub async fn row<T: for<'r> FromRow<'r, AnyRow>>(self, executor: impl Into<Executor<'_>>) -> Result<Option<T>> {
        Ok(self.rows(executor).await?.pop())
    }

    /// The values of a query that selects a single column.
    pub async fn values<T>(self, executor: impl Into<Executor<'_>>) -> Result<Vec<T>>
    where
        (T,): for<'r> FromRow<'r, AnyRow>,
    {
        Ok(self.rows::<(T,)>(executor).await?.into_iter().map(|(value,)| value).collect())
    }

    pub async fn value<T>(self, executor: impl Into<Executor<'_>>) -> Result<Option<T>>
    where
        (T,): for<'r> FromRow<'r, AnyRow>,
    {
        Ok(self.values(executor).await?.pop())
    }

    pub async fn count(self, executor: impl Into<Executor<'_>>) -> Result<usize> {
        Ok(self.value::<i64>(executor).await?.unwrap_or(0) as usize)
    }
}

pub trait Argument {
    /// Adds the value, or a NULL of this type, since PostgreSQL requires even a NULL to have a type.
    fn add(value: Option<&Self>, arguments: &mut AnyArguments);
}

macro_rules! arguments {
    ($($type:ty: $convert:expr;)*) => {$(
        impl Argument for $type {
            fn add(value: Option<&Self>, arguments: &mut AnyArguments) {
                arguments.add(value.map($convert)).expect("text and numbers can be encoded");
            }
        }
    )*};
}

arguments! {
    // PostgreSQL refuses a NUL character, so it is replaced. Inside JSON a NUL is escaped, and so survives.
    str: |text| text.replace('\0', "\u{fffd}");
    String: |text| text.replace('\0', "\u{fffd}");
    i64: |number| *number;
    u64: |number| *number as i64;
    usize: |number| *number as i64;
    bool: |flag| i64::from(*flag);
    f64: |number| *number;
}

impl<T: Argument + ?Sized> Argument for &T {
    fn add(value: Option<&Self>, arguments: &mut AnyArguments) {
        T::add(value.copied(), arguments);
    }
}

impl<T: Argument> Argument for Option<T> {
    fn add(value: Option<&Self>, arguments: &mut AnyArguments) {
        T::add(value.and_then(Option::as_ref), arguments);
    }
}
