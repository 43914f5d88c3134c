//! Fingerprints the source that turns a kernel into a binary, so that a change to it never meets a
//! stale cache entry.

use std::path::Path;
use std::{fs, io};

/// A published crate has no neighbours, and its version number identifies them instead.
const SOURCES: [&str; 4] =
    ["src/driver", "../ir/src", "../codegen-ptx/src", "../codegen-amdgcn/src"];

fn main() -> io::Result<()> {
    let mut hasher = blake3::Hasher::new();
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    for source in SOURCES.map(Path::new).into_iter().filter(|source| source.exists()) {
        println!("cargo::rerun-if-changed={}", source.display());
        absorb(source, &mut hasher)?;
    }
    println!("cargo::rustc-env=KERNWELD_FINGERPRINT={}", hasher.finalize());
    Ok(())
}

fn absorb(path: &Path, hasher: &mut blake3::Hasher) -> io::Result<()> {
    if path.is_file() {
        hasher.update(&fs::read(path)?);
        return Ok(());
    }
    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| absorb(entry, hasher))
}
