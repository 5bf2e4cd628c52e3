//! Connecting to either database, and bringing its schema up to date.

use crate::{Store, home, migrations, sql::fault, writer::Writer};
use domain::{Error, Result, error::Context};
use sqlx::{
    AnyPool, ConnectOptions,
    any::{AnyPoolOptions, install_default_drivers},
    migrate::MigrateError,
    sqlite::SqliteConnectOptions,
};
use std::{fs, path::Path, time::Duration};

pub(crate) const FILE: &str = "throughline.db";

/// How long a write to SQLite waits for another, which may be a large import.
const PATIENCE: Duration = Duration::from_secs(600);

/// What to do with a store of an earlier version.
#[derive(Clone, Copy, PartialEq)]
pub enum OnOldSchema {
    Migrate,
    /// It can then only be checked and backed up.
    Leave,
}

impl Store {
    /// Of the schema that this build writes.
    pub fn version() -> i64 {
        migrations::LATEST_VERSION
    }

    /// Opens the SQLite store in `home`, and creates both on first use.
    pub async fn open(home: &Path) -> Result<Self> {
        Self::open_with(home, OnOldSchema::Migrate).await
    }

    pub async fn open_with(home: &Path, older: OnOldSchema) -> Result<Self> {
        let home = &std::path::absolute(home).or_failure("cannot find the home folder; set THROUGHLINE_HOME")?;
        if Self::exists_in(home) && (home::is_read_only(home) || home::is_read_only(&home.join(FILE))) {
            Self::open_read_only(home, older).await
        } else {
            Self::open_writable(home, older).await
        }
    }

    pub(crate) async fn open_writable(home: &Path, older: OnOldSchema) -> Result<Self> {
        let (path, lock) = (home.join(FILE), home.join(home::LOCK_FILE));
        let unusable = format!("cannot open the store {} (THROUGHLINE_HOME chooses another folder)", path.display());
        // Two processes that start together would otherwise both create the tables.
        let guard = home::prepare(home)
            .and_then(|()| home::create_file(&lock))
            .and_then(|()| fs::File::create(&lock))
            .or_failure(&unusable)?;
        let _guard = tokio::task::spawn_blocking(move || guard.lock().map(|()| guard)).await;

        // SQLite gives its other files this one's permissions. It is never left to create it, even after a deletion.
        home::create_file(&path).or_failure(&unusable)?;
        let file = SqliteConnectOptions::new().filename(std::path::absolute(&path).or_failure(&unusable)?);
        let waiting = format!("PRAGMA busy_timeout = {}", PATIENCE.as_millis());
        if let Ok(look) = pool(1, &waiting).connect(file.clone().read_only(true).to_url_lossy().as_str()).await {
            let verdict = refuse_if_newer(&look, &path.display().to_string()).await;
            look.close().await;
            verdict?;
        }
        let url = file.to_url_lossy();
        let settings = format!("{waiting}; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = {}", 64 << 20);
        let connect =
            |most| pool(most, &settings).acquire_timeout(PATIENCE).test_before_acquire(false).connect(url.as_str());
        let writer = connect(1).await.map_err(fault(&unusable))?;
        if older == OnOldSchema::Migrate {
            sqlx::query("PRAGMA journal_mode = WAL").execute(&writer).await.map_err(fault(&unusable))?;
            migrate(&writer, &unusable).await?;
        }
        let (readers, writer) = (connect(8).await.or_failure(&unusable)?, Writer::new(writer, Some(&path)));
        Ok(Self { readers, writer, is_shared: false, skew: 0, copy: None })
    }

    pub fn exists_in(home: &Path) -> bool {
        fs::metadata(home.join(FILE)).is_ok_and(|file| file.is_file() && file.len() > 0)
    }

    /// Opens a PostgreSQL database. No error repeats the URL, which may hold a password.
    pub async fn connect(url: &str, older: OnOldSchema) -> Result<Self> {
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
        if older == OnOldSchema::Migrate {
            migrate(&writer, UNUSABLE).await?;
        }
        let clock = sql!("SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)").value(&writer).await?;
        let skew = clock.map_or(0, |clock: i64| clock - chrono::Utc::now().timestamp_millis());
        Ok(Self { readers: writer.clone(), writer: Writer::new(writer, None), is_shared: true, skew, copy: None })
    }

    /// Of the schema that it has.
    pub async fn found_version(&self) -> i64 {
        version_of(&self.readers).await
    }

    /// The last process to close a SQLite store leaves all of it in its one file.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.pool.close().await;
        // The process may end while a clone of the store is still held.
        self.copy.iter().for_each(|copy| drop(fs::remove_dir_all(copy.path())));
    }

    /// Reads all of a SQLite store, and says what is damaged in it.
    pub async fn damage(&self) -> Result<Option<String>> {
        if self.is_shared {
            return Ok(None);
        }
        let found: Option<String> = sql!("PRAGMA quick_check(1)").value(&self.readers).await?;
        Ok(found.filter(|found| found != "ok"))
    }
}

pub(crate) fn pool(most: u32, settings: &str) -> AnyPoolOptions {
    install_default_drivers();
    let settings = settings.to_string();
    AnyPoolOptions::new().max_connections(most).after_connect(move |connection, _| {
        let settings = sqlx::AssertSqlSafe(settings.clone());
        Box::pin(async move {
            // The pool would swallow an error here, and try again until it timed out. The next statement reports it.
            let _set = sqlx::Executor::execute(connection, settings).await;
            Ok(())
        })
    })
}

async fn migrate(pool: &AnyPool, unusable: &str) -> Result<()> {
    match migrations::migrator().run(pool).await {
        Err(MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _)) => Err(fault(unusable)(error)),
        other => other.or_failure(unusable),
    }
}

/// 0 for an empty one.
async fn version_of(pool: &AnyPool) -> i64 {
    sql!("SELECT MAX(version) FROM _sqlx_migrations").value(pool).await.ok().flatten().unwrap_or(0)
}

pub(crate) async fn refuse_if_newer(pool: &AnyPool, name: &str) -> Result<()> {
    let (found, own) = (version_of(pool).await, Store::version());
    if found > own {
        return Err(Error::Failure(format!(
            "{name} has version {found} of the store, from a newer Throughline, and this one knows up to {own}; it is \
             untouched, so upgrade to open it"
        )));
    }
    Ok(())
}
