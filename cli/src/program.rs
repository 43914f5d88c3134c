//! The program that a command works on.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use clap::Args;
use kernweld::ops::language::limits;
use kernweld::{Graph, Options};

use crate::{Error, Result};

#[derive(Args)]
pub struct Program {
    /// The program, in the .kw language
    file: PathBuf,
    /// Let f32 division, roots, exponentials and logarithms use the hardware's approximations
    #[arg(long, help_heading = "Compiling")]
    fast_math: bool,
    /// Give each op a kernel of its own
    #[arg(long, help_heading = "Compiling")]
    no_fuse: bool,
}

impl Program {
    pub fn graph(&self) -> Result<Graph> {
        // This many bytes are past the limit in any encoding, so the parser refuses what is cut off.
        let most = 2 * limits::BYTES as u64 + 4;
        let mut bytes = Vec::new();
        File::open(&self.file)
            .and_then(|file| file.take(most).read_to_end(&mut bytes))
            .map_err(|cause| Error::File { action: "read", path: self.file.clone(), cause })?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        Ok(kernweld::parse(&text).map_err(|error| error.in_file(self.file.display()))?)
    }

    pub fn options(&self) -> Options {
        Options { fast_math: self.fast_math, fuse: !self.no_fuse, ..Options::default() }
    }
}
