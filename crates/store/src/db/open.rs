//! Connects to SQLite or PostgreSQL, and brings the schema up to date.

use super::{migrations, sql::db_error, writer::Writer};
use crate::{
    Store,
    home::{self, DATABASE_FILE},
};
use domain::{Error, Result, error::Context};
use sqlx::{
    AnyPool, ConnectOptions,
    any::{AnyPoolOptions, install_default_drivers},
    migrate::MigrateError,
    sqlite::SqliteConnectOptions,
};
use std::{fs, path::Path, time::Duration};

/// How long a write to SQLite waits for another write, which may be a large import.
const BUSY_TIMEOUT: Duration = Duration::from_secs(600);

/// What to do with a store whose schema is older than this build's.
#[derive(Clone, Copy, PartialEq)]
pub enum OnOldSchema {
    Migrate,
    /// Leaves the schema as it is. The store can then only be checked and backed up.
    Leave,
}

impl Store {
    /// The schema version that this build writes.
    pub fn latest_schema_version() -> i64 {
        migrations::LATEST_VERSION
    }

    /// Opens the SQLite store in `home`, creating the folder and the store on first use.
    pub async fn open(home: &Path) -> Result<Self> {
        Self::open_with(home, OnOldSchema::Migrate).await
    }

    pub async fn open_with(home: &Path, on_old_schema: OnOldSchema) -> Result<Self> {
        let home = &std::path::absolute(home).or_failure("cannot find the home folder; set THROUGHLINE_HOME")?;
        if Self::exists_in(home) && (home::is_read_only(home) || home::is_read_only(&home.join(DATABASE_FILE))) {
            Self::open_read_only(home, on_old_schema).await
        } else {
            Self::open_writable(home, on_old_schema).await
        }
    }

    pub(crate) async fn open_writable(home: &Path, on_old_schema: OnOldSchema) -> Result<Self> {
        let (path, lock) = (home.join(DATABASE_FILE), home.join(home::LOCK_FILE));
        let unusable = format!("cannot open the store {} (THROUGHLINE_HOME chooses another folder)", path.display());
        // Take a file lock, or two processes that start together would both create the tables.
        let guard = home::prepare(home)
            .and_then(|()| home::create_file(&lock))
            .and_then(|()| fs::File::create(&lock))
            .or_failure(&unusable)?;
        let _guard = tokio::task::spawn_blocking(move || guard.lock().map(|()| guard)).await;

        // We create the file ourselves so that it is private, and SQLite gives its other files the same permissions.
        // SQLite is never allowed to create it, even after it has been deleted.
        home::create_file(&path).or_failure(&unusable)?;
        let file = SqliteConnectOptions::new().filename(std::path::absolute(&path).or_failure(&unusable)?);
        let busy_timeout = format!("PRAGMA busy_timeout = {}", BUSY_TIMEOUT.as_millis());
        if let Ok(inspection) =
            pool(1, &busy_timeout).connect(file.clone().read_only(true).to_url_lossy().as_str()).await
        {
            let verdict = refuse_if_newer(&inspection, &path.display().to_string()).await;
            inspection.close().await;
            verdict?;
        }
        let url = file.to_url_lossy();
        let settings = format!("{busy_timeout}; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = {}", 64 << 20);
        let connect = |max_connections| {
            pool(max_connections, &settings)
                .acquire_timeout(BUSY_TIMEOUT)
                .test_before_acquire(false)
                .connect(url.as_str())
        };
        let writer = connect(1).await.map_err(db_error(&unusable))?;
        if on_old_schema == OnOldSchema::Migrate {
            sqlx::query("PRAGMA journal_mode = WAL").execute(&writer).await.map_err(db_error(&unusable))?;
            migrate(&writer, &unusable).await?;
        }
        let (readers, writer) = (connect(8).await.or_failure(&unusable)?, Writer::new(writer, Some(&path)));
        Ok(Self { readers, writer, is_shared: false, clock_skew: 0, temporary_copy: None })
    }

    pub fn exists_in(home: &Path) -> bool {
        fs::metadata(home.join(DATABASE_FILE)).is_ok_and(|file| file.is_file() && file.len() > 0)
    }

    /// Opens a PostgreSQL database. No error repeats the URL, which may hold a password.
    pub async fn connect(url: &str, on_old_schema: OnOldSchema) -> Result<Self> {
        const UNUSABLE: &str =
            "cannot use the database in THROUGHLINE_DATABASE_URL (is it running, and does it exist?)";
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err(Error::Input(
                "THROUGHLINE_DATABASE_URL must be like postgres://USER@HOST/DATABASE; unset it to use SQLite".into(),
            ));
        }
        // A process that is frozen in a transaction must not keep its locks.
        let options = pool(5, "SET idle_in_transaction_session_timeout = '30s'");
        let writer = options.idle_timeout(Duration::from_secs(60)).connect(url).await.or_failure(UNUSABLE)?;
        refuse_if_newer(&writer, "the database").await?;
        if on_old_schema == OnOldSchema::Migrate {
            migrate(&writer, UNUSABLE).await?;
        }
        let clock = sql!("SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)").value(&writer).await?;
        let clock_skew = clock.map_or(0, |clock: i64| clock - chrono::Utc::now().timestamp_millis());
        Ok(Self {
            readers: writer.clone(),
            writer: Writer::new(writer, None),
            is_shared: true,
            clock_skew,
            temporary_copy: None,
        })
    }

    /// The schema version that the database has.
    pub async fn schema_version(&self) -> i64 {
        version_of(&self.readers).await
    }

    /// Closes every connection. When the last process closes a SQLite store, all of its data is moved into the main
    /// file.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.pool.close().await;
        // Remove the temporary copy now, because the process may end while a clone of the store still holds it.
        self.temporary_copy.iter().for_each(|copy| drop(fs::remove_dir_all(copy.path())));
    }

    /// Checks the integrity of a whole SQLite store, and describes the first problem found. PostgreSQL is not checked.
    pub async fn check_integrity(&self) -> Result<Option<String>> {
        if self.is_shared {
            return Ok(None);
        }
        let report: Option<String> = sql!("PRAGMA quick_check(1)").value(&self.readers).await?;
        Ok(report.filter(|report| report != "ok"))
    }
}

/// Options for a pool that runs the SQL in `settings` on each new connection.
pub(crate) fn pool(max_connections: u32, settings: &str) -> AnyPoolOptions {
    install_default_drivers();
    let settings = settings.to_string();
    AnyPoolOptions::new().max_connections(max_connections).after_connect(move |connection, _| {
        let settings = sqlx::AssertSqlSafe(settings.clone());
        Box::pin(async move {
            // If we returned an error here, the pool would swallow it and retry until it timed out. So we ignore the
            // error, and the next statement on this connection reports the problem.
            let _set = sqlx::Executor::execute(connection, settings).await;
            Ok(())
        })
    })
}

async fn migrate(pool: &AnyPool, unusable: &str) -> Result<()> {
    match migrations::migrator().run(pool).await {
        Err(MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _)) => Err(db_error(unusable)(error)),
        other => other.or_failure(unusable),
    }
}

/// The latest migration that has been applied, or 0 for an empty database.
async fn version_of(pool: &AnyPool) -> i64 {
    sql!("SELECT MAX(version) FROM _sqlx_migrations").value(pool).await.ok().flatten().unwrap_or(0)
}

pub(crate) async fn refuse_if_newer(pool: &AnyPool, name: &str) -> Result<()> {
    let (stored, latest) = (version_of(pool).await, Store::latest_schema_version());
    if stored > latest {
        return Err(Error::Failure(format!(
            "{name} has version {stored} of the store, from a newer Throughline, and this one knows up to {latest}; it is \
             untouched, so upgrade to open it"
        )));
    }
    Ok(())
}
