//! Runs kernels on the CPU, a whole warp per instruction, and reports what a GPU would get wrong.
//!
//! A kernel is flattened once into a [`program`]. A launch is a [`grid`] of resident [`cluster`]s,
//! each of which takes its [`warp`]s in turn. Their loads and stores go through [`access`], which
//! tells the [`race`] detector.

mod access;
mod cluster;
mod fault;
mod grid;
mod lanes;
mod program;
mod race;
mod slots;
mod warp;

use kernweld_ir::kernel::VerifyError;
use kernweld_ir::{Kernel, Target};

use crate::Memory;
pub use fault::{Fault, FaultKind, RunError, Site};
use grid::Grid;
use program::Program;

/// A kernel, ready to be simulated.
#[derive(Debug)]
pub struct Executable {
    kernel: Kernel,
    target: Target,
    program: Program,
}

/// What a launch is given.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// Blocks in the grid.
    pub blocks: u32,
    /// Bytes of shared memory for each block.
    pub shared_bytes: u32,
    /// The arguments, as [`Kernel::param_layout`] lays them out.
    pub arguments: &'a [u8],
}

/// How closely a launch is watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checks {
    /// Bounds, alignment, divergence, division and deadlock, which cost next to nothing.
    Basic,
    /// Also races and reads of unwritten memory. Blocks start, and overtake one another, in a
    /// scrambled order.
    Full {
        /// Picks that order.
        seed: u64,
    },
}

impl Executable {
    /// Verifies `kernel` and prepares it.
    pub fn new(kernel: &Kernel, target: &Target) -> Result<Self, VerifyError> {
        kernel.verify(target)?;
        Ok(Self { kernel: kernel.clone(), target: *target, program: Program::flatten(kernel) })
    }

    /// Runs one launch to its end, or to its first fault.
    pub fn run(&self, memory: &Memory, launch: Launch, checks: Checks) -> Result<(), RunError> {
        let Launch { blocks, shared_bytes, arguments } = launch;
        let (cluster, expected) = (self.kernel.cluster, self.kernel.param_layout().bytes);
        let limit = self.target.max_blocks(self.kernel.threads);
        if blocks > limit || !blocks.is_multiple_of(cluster) {
            return Err(RunError::Blocks { blocks, cluster, limit });
        }
        if shared_bytes > self.target.shared_per_block {
            return Err(RunError::Shared { shared_bytes, limit: self.target.shared_per_block });
        }
        if arguments.len() != expected {
            return Err(RunError::Arguments { given: arguments.len(), expected });
        }
        Grid::new(self, memory, launch, checks).run()
    }

    /// Describes a thread at the statement that comes `statement`th in a walk of the kernel.
    fn site(&self, block: u32, thread: u32, statement: u32) -> Site {
        let mut statements = Vec::new();
        self.kernel.body.walk(&mut |stmt| statements.push(stmt));
        Site { block, thread, statement: statements[statement as usize].to_string() }
    }

    fn fault(&self, block: u32, thread: u32, statement: u32, kind: FaultKind) -> Box<Fault> {
        let site = self.site(block, thread, statement);
        Box::new(Fault { kernel: self.kernel.name.clone(), site, kind })
    }
}
