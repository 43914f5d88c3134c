//! `kernweld cache`.

use std::fmt::Write;

use clap::Args;
use kernweld::Usage;

use crate::{Error, Result, text};

/// Show the place and size of the cache of compiled kernels, or clear it
#[derive(Args)]
#[command(after_help = "\
KERNWELD_CACHE_DIR moves the cache from the platform's cache folder.

Examples:
  kernweld cache
  kernweld cache --clear")]
pub struct Cache {
    /// Remove every entry
    #[arg(long)]
    clear: bool,
}

impl Cache {
    pub fn run(self, report: &mut String) -> Result<()> {
        let cache = kernweld::Cache::from_environment().ok_or(Error::NoCache)?;
        if self.clear {
            cache.clear()?;
        }
        let Usage { entries, bytes } = cache.usage()?;
        let (used, limit) = (text::bytes(bytes), text::bytes(kernweld::Cache::MAX_BYTES));
        writeln!(report, "place: {}", cache.path().display())?;
        Ok(writeln!(report, "size: {entries} entries, {used} of at most {limit}")?)
    }
}
