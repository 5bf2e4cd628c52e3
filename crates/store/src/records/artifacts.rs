//! Copies of adapters and question files, for workers on machines that share nothing but the database.
//!
//! A copy's chunks are stored under a random upload id. A marker row, written last, maps the copy's key to that id.

use crate::{READING, Store};
use base64::{Engine, prelude::BASE64_STANDARD};
use domain::{Result, error::Context};
use std::{
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
};

const CHUNK_BYTES: u64 = 1 << 20;

/// The file name of the marker row, which shows that the copy is complete.
const MARKER: &str = "";

impl Store {
    pub async fn has_files(&self, key: &str) -> Result<bool> {
        Ok(sql!("SELECT COUNT(*) FROM files WHERE key = $1 AND name = $2", key, MARKER).count(&self.readers).await? > 0)
    }

    /// Stores a copy of the files. The key identifies their contents, so an existing copy is kept.
    ///
    /// If two processes upload at once, the first to finish wins. Their chunks must not be mixed, because two adapters
    /// trained under the same key may differ by rounding.
    pub async fn put_files(&self, key: &str, paths: &[PathBuf]) -> Result<()> {
        if self.has_files(key).await? {
            return Ok(());
        }
        let (insert, upload_id) =
            ("INSERT INTO files VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING", crate::new_id()?);
        for path in paths {
            let (name, unreadable) =
                (path.file_name().unwrap_or_default().to_string_lossy(), format!("cannot read {}", path.display()));
            let file = File::open(path).or_failure(&unreadable)?;
            for chunk in 0_usize.. {
                let mut bytes = Vec::new();
                (&file).take(CHUNK_BYTES).read_to_end(&mut bytes).or_failure(&unreadable)?;
                sql!(insert, upload_id, *name, chunk, BASE64_STANDARD.encode(&bytes)).run(&self.writer).await?;
                if (bytes.len() as u64) < CHUNK_BYTES {
                    break;
                }
            }
        }
        if sql!(insert, key, MARKER, 0_usize, upload_id).run(&self.writer).await? == 0 {
            sql!("DELETE FROM files WHERE key = $1", upload_id).run(&self.writer).await?;
        }
        Ok(())
    }

    /// Writes the copy's files into an existing folder. Returns `false` if there is no copy under `key`.
    pub async fn get_files(&self, key: &str, folder: &Path) -> Result<bool> {
        let marker = sql!("SELECT bytes FROM files WHERE key = $1 AND name = $2", key, MARKER);
        let Some(upload_id) = marker.value::<String>(&self.readers).await? else { return Ok(false) };
        let chunks = sql!("SELECT name, piece FROM files WHERE key = $1 ORDER BY piece", upload_id);
        for (name, chunk) in chunks.rows::<(String, i64)>(&self.readers).await? {
            let query =
                sql!("SELECT bytes FROM files WHERE key = $1 AND name = $2 AND piece = $3", upload_id, name, chunk);
            let text: String = query.value(&self.readers).await?.unwrap_or_default();
            let bytes = BASE64_STANDARD.decode(text).or_failure(READING)?;
            let path = folder.join(Path::new(&name).file_name().unwrap_or_default());
            let file = fs::OpenOptions::new().create(true).append(true).open(&path);
            file.and_then(|mut file| file.write_all(&bytes)).or_failure(format!("cannot write {}", path.display()))?;
        }
        Ok(true)
    }
}
