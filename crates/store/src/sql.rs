//! A statement with its arguments, in the three types that both databases have.

use crate::{READING, WRITING, writer::Writer};
use domain::{Error, Result, error::Context};
use sqlx::{
    Any, AnyPool, Arguments, AssertSqlSafe, FromRow,
    any::{AnyArguments, AnyRow},
};
use std::fmt::Display;

macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::sql::Statement::new($text)$(.with(&$value))*
    };
}

pub type Transaction = sqlx::Transaction<'static, Any>;

pub async fn commit(transaction: Transaction) -> Result<()> {
    transaction.commit().await.map_err(fault(WRITING))
}

/// Tells a database that has gone away, is out of room or is damaged from one that refuses.
pub fn fault(doing: impl Display) -> impl Fn(sqlx::Error) -> Error {
    // PostgreSQL's codes for a lost connection, too many connections, a shutdown and a transaction left idle.
    const PASSING: [&str; 4] = ["08", "53300", "57P0", "25P03"];
    move |error| {
        let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
        let (postgres, sqlite) = if code.len() == 5 { (&*code, 0) } else { ("", code.parse().unwrap_or(0) & 0xff) };
        if PASSING.iter().any(|start| postgres.starts_with(start))
            || matches!(error, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut)
        {
            return Error::Outage(format!(
                "the database does not answer ({error}); all finished work is kept, so try again when it does"
            ));
        }
        let advice = match (postgres, sqlite, &error) {
            // SQLite's IOERR and FULL.
            ("53100", ..) | (_, 10 | 13, _) => "; if the disk is full, make room and try again: finished work is kept",
            // Its CORRUPT and NOTADB.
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

/// Where a statement goes.
pub enum On<'a> {
    Pool(&'a AnyPool),
    Writer(&'a Writer),
    Transaction(&'a mut Transaction),
}

impl<'a> From<&'a AnyPool> for On<'a> {
    fn from(pool: &'a AnyPool) -> Self {
        Self::Pool(pool)
    }
}

impl<'a> From<&'a Writer> for On<'a> {
    fn from(writer: &'a Writer) -> Self {
        Self::Writer(writer)
    }
}

impl<'a> From<&'a mut Transaction> for On<'a> {
    fn from(transaction: &'a mut Transaction) -> Self {
        Self::Transaction(transaction)
    }
}

impl Statement {
    /// The text is ours alone. Whatever comes from a user is an argument.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), arguments: AnyArguments::default() }
    }

    pub fn with<T: Argument + ?Sized>(mut self, value: &T) -> Self {
        T::add(Some(value), &mut self.arguments);
        self
    }

    /// How many rows it changed.
    pub async fn run(self, on: impl Into<On<'_>>) -> Result<u64> {
        let query = sqlx::query_with(AssertSqlSafe(self.text), self.arguments);
        let done = match on.into() {
            On::Pool(pool) => query.execute(pool).await,
            On::Writer(writer) => {
                writer.check_writable()?;
                let done = query.execute(&writer.pool).await;
                writer.check_file().map(|()| done)?
            }
            On::Transaction(transaction) => query.execute(&mut **transaction).await,
        };
        done.map(|done| done.rows_affected()).map_err(fault(WRITING))
    }

    pub async fn raw(self, on: impl Into<On<'_>>) -> Result<Vec<AnyRow>> {
        let query = sqlx::query_with(AssertSqlSafe(self.text), self.arguments);
        match on.into() {
            On::Pool(pool) => query.fetch_all(pool).await,
            On::Writer(writer) => {
                writer.check_file()?;
                query.fetch_all(&writer.pool).await
            }
            On::Transaction(transaction) => query.fetch_all(&mut **transaction).await,
        }
        .map_err(fault(READING))
    }

    pub async fn rows<T: for<'r> FromRow<'r, AnyRow>>(self, on: impl Into<On<'_>>) -> Result<Vec<T>> {
        self.raw(on).await?.iter().map(|row| T::from_row(row).or_failure(READING)).collect()
    }

    pub async fn row<T: for<'r> FromRow<'r, AnyRow>>(self, on: impl Into<On<'_>>) -> Result<Option<T>> {
        Ok(self.rows(on).await?.pop())
    }

    /// Of a statement that gives one column.
    pub async fn values<T>(self, on: impl Into<On<'_>>) -> Result<Vec<T>>
    where
        (T,): for<'r> FromRow<'r, AnyRow>,
    {
        Ok(self.rows::<(T,)>(on).await?.into_iter().map(|(value,)| value).collect())
    }

    pub async fn value<T>(self, on: impl Into<On<'_>>) -> Result<Option<T>>
    where
        (T,): for<'r> FromRow<'r, AnyRow>,
    {
        Ok(self.values(on).await?.pop())
    }

    pub async fn count(self, on: impl Into<On<'_>>) -> Result<usize> {
        Ok(self.value::<i64>(on).await?.unwrap_or(0) as usize)
    }
}

pub trait Argument {
    /// A NULL has a type too, which PostgreSQL insists on.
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
    // PostgreSQL refuses a NUL. In JSON it is an escape, and is kept.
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
