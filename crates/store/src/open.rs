//! Connecting to either database, and bringing its schema up to date.

use crate::Store;
use domain::{Error, Result, error::Context};
use sqlx::{
    AnyPool, ConnectOptions,
    any::{AnyPoolOptions, install_default_drivers},
    migrate::Migrator,
    sqlite::SqliteConnectOptions,
};
use std::{fs, path::Path, time::Duration};

pub(crate) const FILE: &str = "throughline.db";

static MIGRATIONS: Migrator = sqlx::migrate!("../../migrations");

/// How long a write to SQLite waits for another, which may be a large import.
const PATIENCE: Duration = Duration::from_secs(600);

impl Store {
    /// Of the schema that this build writes.
    pub fn version() -> i64 {
        MIGRATIONS.iter().map(|migration| migration.version).max().unwrap_or(0)
    }

    /// Opens the SQLite store in `home`, and creates both on first use.
    pub async fn open(home: &Path) -> Result<Self> {
        let path = home.join(FILE);
        let unusable = format!(
            "cannot open the store {} (if its disk is not full, restore a backup, or choose another folder with THROUGHLINE_HOME)",
            path.display()
        );
        // Two processes that start together would otherwise both create the tables.
        let guard = fs::create_dir_all(home)
            .and_then(|()| fs::File::create(home.join("throughline.lock")))
            .or_failure(&unusable)?;
        let _guard = tokio::task::spawn_blocking(move || guard.lock().map(|()| guard)).await;

        let file = SqliteConnectOptions::new().filename(std::path::absolute(&path).or_failure(&unusable)?);
        let waiting = format!("PRAGMA busy_timeout = {}", PATIENCE.as_millis());
        if let Ok(look) = pool(1, &waiting).connect(file.clone().read_only(true).to_url_lossy().as_str()).await {
            let verdict = refuse_if_newer(&look, &path.display().to_string()).await;
            look.close().await;
            verdict?;
        }
        let url = file.create_if_missing(true).to_url_lossy();
        let settings = format!("{waiting}; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = {}", 64 << 20);
        let connect =
            |most| pool(most, &settings).acquire_timeout(PATIENCE).test_before_acquire(false).connect(url.as_str());
        let writer = connect(1).await.or_failure(&unusable)?;
        sqlx::query("PRAGMA journal_mode = WAL").execute(&writer).await.or_failure(&unusable)?;
        MIGRATIONS.run(&writer).await.or_failure(&unusable)?;
        Ok(Self { readers: connect(8).await.or_failure(&unusable)?, writer, is_shared: false, skew: 0 })
    }

    pub fn exists_in(home: &Path) -> bool {
        home.join(FILE).is_file()
    }

    /// Opens a PostgreSQL database. No error repeats the URL, which may hold a password.
    pub async fn connect(url: &str) -> Result<Self> {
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
        MIGRATIONS.run(&writer).await.or_failure(UNUSABLE)?;
        let clock = sql!("SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)").value(&writer).await?;
        let skew = clock.map_or(0, |clock: i64| clock - chrono::Utc::now().timestamp_millis());
        Ok(Self { readers: writer.clone(), writer, is_shared: true, skew })
    }

    /// Reads all of a SQLite store, and says what is damaged in it.
    pub async fn damage(&self) -> Result<Option<String>> {
        if self.is_shared {
            return self.ping().await.map(|()| None);
        }
        let found: Option<String> = sql!("PRAGMA quick_check(1)").value(&self.readers).await?;
        Ok(found.filter(|found| found != "ok"))
    }
}

fn pool(most: u32, settings: &str) -> AnyPoolOptions {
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

/// It only reads. A store that has no version yet is an empty one.
async fn refuse_if_newer(pool: &AnyPool, name: &str) -> Result<()> {
    let (found, own) =
        (sql!("SELECT MAX(version) FROM _sqlx_migrations").count(pool).await.unwrap_or(0), Store::version());
    if found as i64 > own {
        return Err(Error::Failure(format!(
            "{name} has version {found} of the store, from a newer Throughline, and this one knows up to {own}; it is \
             untouched, so upgrade to open it"
        )));
    }
    Ok(())
}
