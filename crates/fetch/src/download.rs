//! Downloads one file, resuming after an interruption.

use crate::{
    checksum::Checksum,
    http::{http_client_builder, root_cause},
    retry::send_with_retries,
};
use domain::{Error, Result, error::Context, results::run::Download};
use reqwest::{RequestBuilder, StatusCode, header::RANGE};
use std::{
    fs::{self, File},
    io::{self, Seek, Write},
    path::{Path, PathBuf},
    time::Duration,
};

const MAX_ATTEMPTS: usize = 3;

/// A callback that receives a download's progress.
pub type ProgressCallback<'a> = &'a (dyn Fn(Download) + Sync);

/// Downloads files, using the system's certificates and proxy.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    token: Option<String>,
}

impl Client {
    /// The bearer token is sent to the requested URL, but not to another host that the URL redirects to.
    pub fn new(token: Option<String>) -> Result<Self> {
        Ok(Self { http: build_client(reqwest::redirect::Policy::default())?, token })
    }

    /// A client that follows redirects only on the same host.
    pub(crate) fn same_host_only(&self) -> Result<Self> {
        let policy = reqwest::redirect::Policy::custom(|attempt| match attempt.previous() {
            [first, ..] if attempt.previous().len() < 10 && first.origin() == attempt.url().origin() => {
                attempt.follow()
            }
            _ => attempt.stop(),
        });
        Ok(Self { http: build_client(policy)?, token: self.token.clone() })
    }

    pub(crate) fn request(&self, method: reqwest::Method, url: &str) -> RequestBuilder {
        let request = self.http.request(method, url);
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    /// Downloads to `TARGET.partial`, resuming from whatever an earlier attempt left there. The file is renamed to
    /// `target` once its checksum matches.
    pub async fn download(
        &self,
        url: &str,
        target: &Path,
        checksum: &Checksum,
        on_progress: ProgressCallback<'_>,
    ) -> Result<()> {
        let partial = PathBuf::from(format!("{}.partial", target.display()));
        let unwritable = format!("cannot write {}; free some space or choose another folder", partial.display());
        let mut file = open_locked(&partial).await.or_failure(&unwritable)?;
        if target.exists() {
            // Another process finished the download while this one waited for the lock.
            let _ = fs::remove_file(&partial);
            return Ok(());
        }
        for attempt in 1.. {
            match self.append(url, &mut file, on_progress).await {
                Ok(()) => break,
                Err(DownloadError::Disk(error)) => return Err(error).or_failure(&unwritable),
                // `send_with_retries` has already retried an error status, so only connection errors are retried here.
                Err(DownloadError::Network(error)) if attempt >= MAX_ATTEMPTS || error.is_status() => {
                    return Err(Error::Failure(format!(
                        "cannot download {url} ({}); check the connection and run again, which carries on from here",
                        root_cause(&error)
                    )));
                }
                Err(DownloadError::Network(_)) => tokio::time::sleep(Duration::from_millis(300 * attempt as u64)).await,
            }
        }
        let (path, checksum) = (partial.clone(), checksum.clone());
        let checked = tokio::task::spawn_blocking(move || checksum.matches(&path)).await;
        if !checked.or_failure("cannot check the download")?.or_failure(&unwritable)? {
            fs::remove_file(&partial).or_failure(&unwritable)?;
            return Err(Error::Failure(format!(
                "the download of {url} is damaged (its checksum is wrong) and was discarded; run again to fetch it anew"
            )));
        }
        file.sync_all().and_then(|()| fs::rename(&partial, target)).or_failure(&unwritable)
    }

    /// Returns at most the first `bytes` of a file. A server that ignores the range is not read any further.
    pub(crate) async fn download_start(&self, url: &str, bytes: u64) -> reqwest::Result<Vec<u8>> {
        let request = || self.request(reqwest::Method::GET, url).header(RANGE, format!("bytes=0-{}", bytes - 1));
        let (mut response, mut start) = (send_with_retries(request).await?.error_for_status()?, Vec::new());
        while (start.len() as u64) < bytes
            && let Some(chunk) = response.chunk().await?
        {
            start.extend_from_slice(&chunk);
        }
        Ok(start)
    }

    async fn append(&self, url: &str, file: &mut File, on_progress: ProgressCallback<'_>) -> Result<(), DownloadError> {
        let mut bytes = file.seek(io::SeekFrom::End(0))?;
        let whole = || self.request(reqwest::Method::GET, url);
        let response =
            send_with_retries(|| if bytes > 0 { whole().header(RANGE, format!("bytes={bytes}-")) } else { whole() })
                .await?;
        if response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
            // The server has no more bytes to send. The checksum will show whether the partial file is complete.
            return Ok(());
        }
        let mut response = response.error_for_status()?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            file.set_len(0)?;
            bytes = file.seek(io::SeekFrom::Start(0))?;
        }
        let name = url.rsplit('/').next().unwrap_or(url);
        let total = response.content_length().map(|rest| bytes + rest);
        while let Some(chunk) = response.chunk().await? {
            file.write_all(&chunk)?;
            bytes += chunk.len() as u64;
            on_progress(Download { file: name.into(), bytes, total });
        }
        Ok(())
    }
}

enum DownloadError {
    Disk(io::Error),
    Network(reqwest::Error),
}

impl From<io::Error> for DownloadError {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

impl From<reqwest::Error> for DownloadError {
    fn from(error: reqwest::Error) -> Self {
        Self::Network(error)
    }
}

async fn open_locked(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    loop {
        // The file is reopened each time, because the lock's holder may have renamed or removed it.
        let file = File::options().create(true).write(true).truncate(false).open(path)?;
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(200)).await,
            // Some network file systems have no locks. The checksum still guards the result.
            Ok(()) | Err(fs::TryLockError::Error(_)) => return Ok(file),
        }
    }
}

fn build_client(redirects: reqwest::redirect::Policy) -> Result<reqwest::Client> {
    http_client_builder()
        .user_agent(concat!("throughline/", env!("CARGO_PKG_VERSION")))
        .redirect(redirects)
        .connect_timeout(Duration::from_secs(15))
        .read_timeout(Duration::from_secs(120))
        .build()
        .or_failure("cannot set up downloads; check the system's certificates and proxy")
}
