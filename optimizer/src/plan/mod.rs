//! The compiler's result: kernels, and how to launch them for a class of calls.

mod explanation;
mod resolved;
mod signature;

use kernweld_ir::Kernel;

pub use explanation::{Boundary, Explanation, LaunchReport};
pub use resolved::{Launch, Patch, Resolved, Source};
pub use signature::{Layout, Passing, Signature, Strides};

/// A call that the target cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum PlanError {
    #[error("a launch needs {blocks} blocks, and the target's limit is {limit}")]
    TooManyBlocks { blocks: i64, limit: u32 },
}

/// Kernels and launches for every call in one class. The classes of a program do not overlap, so
/// the plan that a call gets never depends on the calls before it.
#[derive(Clone, Debug)]
pub struct Plan {
    kernels: Vec<Kernel>,
}

impl Plan {
    /// The distinct kernels. Their names differ.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// Whether `signature` is in this plan's class. It does not allocate.
    pub fn accepts(&self, _signature: &Signature) -> bool {
        unimplemented!("the planner")
    }

    /// Fills `resolved` with the launches for an accepted `signature`, reusing its memory.
    pub fn resolve(
        &self,
        _signature: &Signature,
        _resolved: &mut Resolved,
    ) -> Result<(), PlanError> {
        unimplemented!("the planner")
    }

    /// Whether `output` may be the very memory of `input`: the same address, element size, shape
    /// and strides. Any other overlap with an output is unsafe.
    pub fn may_overwrite(&self, _output: usize, _input: usize) -> bool {
        false
    }

    /// Describes the launches for an accepted `signature`.
    pub fn explain(&self, _signature: &Signature) -> Explanation {
        unimplemented!("the planner")
    }
}
