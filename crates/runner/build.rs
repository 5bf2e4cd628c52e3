//! Computes the build id: the version, plus a hash of the source code that decides a trace's evidence and scores.

use sha2::{Digest, Sha256};
use std::{fs, io, path::Path};

fn main() -> io::Result<()> {
    let mut hash = Sha256::new();
    for name in [
        "cpu-kernels",
        "datasets",
        "domain",
        "engine",
        "methods",
        "remote",
        "runner",
        "stats",
        "templates",
        "tokenizer",
    ] {
        let folder = format!("../{name}/src");
        println!("cargo::rerun-if-changed={folder}");
        add(Path::new(&folder), &mut hash)?;
    }
    let hash = format!("{:x}", hash.finalize());
    println!("cargo::rustc-env=THROUGHLINE_BUILD={}+{}", env!("CARGO_PKG_VERSION"), &hash[..10]);
    Ok(())
}

fn add(folder: &Path, hash: &mut Sha256) -> io::Result<()> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            add(&path, hash)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            hash.update(fs::read_to_string(path)?.replace("\r\n", "\n"));
        }
    }
    Ok(())
}
