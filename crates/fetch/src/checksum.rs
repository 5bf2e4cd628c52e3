//! Verifies a file against its expected checksum.

use sha2::Digest;
use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

/// The expected hash of a file, in hexadecimal.
#[derive(Clone, Debug)]
pub enum Checksum {
    Sha256(String),
    /// The SHA-1 that git gives the file's contents. The hub uses it for files that are not in Git LFS.
    GitBlob(String),
    /// No checksum is known, so any contents match.
    Unknown,
}

impl Checksum {
    pub fn matches(&self, path: &Path) -> io::Result<bool> {
        let mut file = File::open(path)?;
        Ok(match self {
            Self::Unknown => true,
            Self::Sha256(expected) => hash(sha2::Sha256::new(), &mut file)? == *expected,
            Self::GitBlob(expected) => {
                hash(sha1::Sha1::new_with_prefix(format!("blob {}\0", file.metadata()?.len())), &mut file)? == *expected
            }
        })
    }
}

fn hash(mut hasher: impl Digest + Write, file: &mut File) -> io::Result<String> {
    io::copy(file, &mut hasher)?;
    Ok(hex::encode(hasher.finalize()))
}
