//! Opens a SQLite store that cannot be written, such as a backup on a read-only disk. Its folder is never changed.

use super::{
    open::{pool, refuse_if_newer},
    sql::db_error,
    writer::Writer,
};
use crate::{
    OnOldSchema, Store,
    home::{self, DATABASE_FILE},
};
use domain::{Result, error::Context};
use sqlx::{ConnectOptions, sqlite::SqliteConnectOptions};
use std::{fs, io, path::Path, sync::Arc};

/// SQLite's write-ahead log and rollback journal. If a killed process left one, the store needs recovery.
const LOGS: [&str; 2] = ["throughline.db-wal", "throughline.db-journal"];

impl Store {
    /// Reads the store in place if possible. A store that must first be recovered, migrated or rescored is read from a
    /// temporary copy.
    pub(crate) async fn open_read_only(home: &Path, on_old_schema: OnOldSchema) -> Result<Self> {
        let path = home.join(DATABASE_FILE);
        let unreadable = format!("cannot read the store {}", path.display());
        let logs = LOGS.into_iter().filter(|name| fs::metadata(home.join(name)).is_ok_and(|log| log.len() > 0));
        let logs: Vec<&str> = logs.collect();
        if logs.is_empty() {
            // Without `immutable`, SQLite would try to create its shared-memory file beside the database.
            let options = SqliteConnectOptions::new().filename(&path).read_only(true).immutable(true);
            let connecting = pool(8, "").connect(options.to_url_lossy().as_str()).await;
            let readers = connecting.map_err(db_error(&unreadable))?;
            refuse_if_newer(&readers, &path.display().to_string()).await?;
            let mut writer = Writer::new(readers.clone(), Some(&path));
            writer.is_read_only = true;
            let store = Self { readers, writer, is_shared: false, clock_skew: 0, temporary_copy: None };
            if on_old_schema == OnOldSchema::Leave
                || store.schema_version().await == Self::latest_schema_version()
                    && store.runs_to_rescore().await?.is_empty()
            {
                return Ok(store);
            }
            store.close().await;
        }
        let doing = format!("{unreadable}, which is read-only and needs a temporary copy (TMPDIR chooses where)");
        let copy = tempfile::tempdir().or_failure(&doing)?;
        home::make_tree_private(copy.path());
        for name in logs.into_iter().chain([DATABASE_FILE]) {
            // `fs::copy` would make the copy read-only too.
            let (from, to) = (fs::File::open(home.join(name)), fs::File::create(copy.path().join(name)));
            from.and_then(|mut from| io::copy(&mut from, &mut to?)).or_failure(&doing)?;
        }
        let mut store = Self::open_writable(copy.path(), on_old_schema).await?;
        (store.writer.is_read_only, store.temporary_copy) = (true, Some(Arc::new(copy)));
        Ok(store)
    }

    pub fn is_read_only(&self) -> bool {
        self.writer.is_read_only
    }

    /// A handle for bringing old runs up to date. If a read-only store has a temporary copy, this handle can write to
    /// that copy.
    pub fn for_upgrade(&self) -> Self {
        let mut store = self.clone();
        store.writer.is_read_only &= self.temporary_copy.is_none();
        store
    }
}
