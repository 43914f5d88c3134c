//! Runs Kernweld kernels and evaluates Kernweld graphs on the CPU.

mod interpret;
mod memory;

pub use interpret::{Checks, Executable, Fault, FaultKind, Launch, RunError, Site};
pub use memory::{Fill, Memory, MemoryError};
