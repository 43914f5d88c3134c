//! What can go wrong in a launch.

use std::fmt;

use crate::MemoryError;

/// A launch that was refused or that failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum RunError {
    #[error("a launch has {blocks} blocks, and needs a multiple of {cluster} up to {limit}")]
    Blocks { blocks: u32, cluster: u32, limit: u32 },
    #[error("a block asks for {shared_bytes} bytes of shared memory, and the limit is {limit}")]
    Shared { shared_bytes: u32, limit: u32 },
    #[error("a launch has {given} bytes of arguments, and its kernel takes {expected}")]
    Arguments { given: usize, expected: usize },
    #[error(transparent)]
    Memory(#[from] MemoryError),
    #[error(transparent)]
    Fault(#[from] Box<Fault>),
}

/// Something a kernel did that is undefined on a GPU.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("kernel `{kernel}`, {site}: {kind}")]
pub struct Fault {
    /// The kernel's name.
    pub kernel: String,
    /// Who did it, and where.
    pub site: Site,
    /// What it was.
    pub kind: FaultKind,
}

/// A thread at a statement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// The block's position in the grid.
    pub block: u32,
    /// The thread's position in the block.
    pub thread: u32,
    /// The statement, printed.
    pub statement: String,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "block {}, thread {} at `{}`", self.block, self.thread, self.statement)
    }
}

/// The kinds of [`Fault`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum FaultKind {
    #[error(transparent)]
    OutOfBounds(#[from] MemoryError),
    #[error("offset {offset} is not aligned to the access's {bytes} bytes")]
    Misaligned { offset: usize, bytes: usize },
    #[error("the {what} is {index}, and must lie in 0..{limit}")]
    Index { what: &'static str, index: i32, limit: u32 },
    #[error("an integer is divided by zero, or the least one by -1")]
    Division,
    #[error("not all threads of the block reach this barrier together")]
    DivergentBarrier,
    #[error("arrivals at the cluster's barrier and waits for it do not alternate")]
    UnpairedClusterBarrier,
    #[error("not all lanes of the group run this statement together")]
    DivergentGroup,
    #[error("deadlock: all {resident} resident blocks wait, and no other can start")]
    Deadlock { resident: u32 },
    #[error("the bytes at offset {offset} are read before they are written")]
    Unwritten { offset: usize },
    #[error("the access at offset {offset} races with {other}")]
    Race { offset: usize, other: Site },
    #[error("the bytes at offset {offset} belong to a copy that has not been awaited, by {other}")]
    CopyInFlight { offset: usize, other: Site },
    #[error("block {peer} may not have started")]
    PeerNotStarted { peer: u32 },
    #[error("block {peer} may have ended")]
    PeerEnded { peer: u32 },
    #[error("global memory is touched before the previous launch has been awaited")]
    BeforePrevious,
}
