//! The program that a command works on.

use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use clap::Args;
use kernweld::ops::language::limits;
use kernweld::{Argument, Device, Executable, Graph, Options, Tuning};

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

/// A program for a command that has a device and inputs.
#[derive(Args)]
pub struct Runnable {
    #[command(flatten)]
    program: Program,
    /// Time several schedules on the GPU and keep the fastest, which may change the order of sums
    #[arg(long, help_heading = "Compiling")]
    autotune: bool,
}

impl Runnable {
    pub fn graph(&self) -> Result<Graph> {
        self.program.graph()
    }

    /// Its `graph`, with the kernels for `inputs` loaded.
    pub fn compile(
        &self,
        device: &Device,
        graph: &Graph,
        inputs: &[&dyn Argument],
        report: &mut String,
    ) -> Result<Executable> {
        let executable = device.compile_with(graph, &self.program.options())?;
        if !self.autotune {
            executable.prepare(inputs)?;
            return Ok(executable);
        }
        let tuned = executable.autotune(inputs)?;
        let outcome = if !device.is_gpu() {
            "kept the default, as only a GPU is timed"
        } else if tuned.tuning() == Tuning::default() {
            "kept the default, as no other tuning is clearly faster"
        } else {
            "took a tuning that is faster than the default"
        };
        writeln!(report, "autotune: {outcome}")?;
        Ok(tuned)
    }
}
