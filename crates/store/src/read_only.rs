//! Opens a SQLite store that cannot be written, such as a backup on a read-only disk. Its folder is never changed.

use crate::{
    OnOldSchema, Store, home,
    open::{FILE, pool, refuse_if_newer},
    sql::fault,
    writer::Writer,
};
use domain::{Result, error::Context};
use sqlx::{ConnectOptions, sqlite::SqliteConnectOptions};
use std::{fs, io, path::Path, sync::Arc};

/// Where a process that was killed leaves its last writes, or what undoes them.
const LOGS: [&str; 2] = ["throughline.db-wal", "throughline.db-journal"];

impl Store {
    /// In place if that can be done. A store that must first be recovered or migrated is read from a temporary copy.
    pub(crate) async fn open_read_only(home: &Path, older: OnOldSchema) -> Result<Self> {
        let path = home.join(FILE);
        let unreadable = format!("cannot read the store {}", path.display());
        let logs = LOGS.into_iter().filter(|name| fs::metadata(home.join(name)).is_ok_and(|log| log.len() > 0));
        let logs: Vec<&str> = logs.collect();
        if logs.is_empty() {
            // Otherwise SQLite would want to create its shared memory beside the file.
            let options = SqliteConnectOptions::new().filename(&path).read_only(true).immutable(true);
            let connecting = pool(8, "").connect(options.to_url_lossy().as_str()).await;
            let readers = connecting.map_err(fault(&unreadable))?;
            refuse_if_newer(&readers, &path.display().to_string()).await?;
            let mut writer = Writer::new(readers.clone(), Some(&path));
            writer.is_read_only = true;
            let store = Self { readers, writer, is_shared: false, skew: 0, copy: None };
            if older == OnOldSchema::Leave
                || store.found_version().await == Self::version() && store.runs_to_rescore().await?.is_empty()
            {
                return Ok(store);
            }
            store.close().await;
        }
        let doing = format!("{unreadable}, which is read-only and needs a temporary copy (TMPDIR chooses where)");
        let copy = tempfile::tempdir().or_failure(&doing)?;
        home::close_all(copy.path());
        for name in logs.into_iter().chain([FILE]) {
            // `fs::copy` would make the copy read-only too.
            let (from, to) = (fs::File::open(home.join(name)), fs::File::create(copy.path().join(name)));
            from.and_then(|mut from| io::copy(&mut from, &mut to?)).or_failure(&doing)?;
        }
        let mut store = Self::open_writable(copy.path(), older).await?;
        (store.writer.is_read_only, store.copy) = (true, Some(Arc::new(copy)));
        Ok(store)
    }

    pub fn is_read_only(&self) -> bool {
        self.writer.is_read_only
    }

    /// The same store, for bringing old runs up to date. A read-only one's temporary copy takes these writes.
    pub fn for_upgrade(&self) -> Self {
        let mut store = self.clone();
        store.writer.is_read_only &= self.copy.is_none();
        store
    }
}
